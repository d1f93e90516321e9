"""Finds the slowed segments of a video from its frame differences.

A phone exports slow motion at one frame rate throughout, so the timestamps do not show where playback is slowed.
Indices count the steps of `frame_differences`.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy  # loads ndimage at first use, which keeps it out of the review server's start-up
from jaxtyping import Bool, Float

from vivit_tackle.video.frame_differences import (
    MIN_DIFFERENCE,
    MIN_FAST_TORTUOSITY,
    MIN_REAL_TIME_TORTUOSITY,
    RUN_LENGTH,
    SLOWDOWN_FACTORS,
    Differences,
    DifferenceTable,
    compute_moving_average,
)

# "repeats": each frame is repeated. "transitions": the speed clearly changes at both ends. "weak": natural motion
# can look the same, so the segment counts only if the video is known to contain slow motion.
SegmentEvidence = Literal["repeats", "transitions", "weak"]

_MIN_REAL_FRAMES = 10  # that slow motion must span to be recognised without capture_fps
_MIN_REPEAT_PERIOD, _MAX_REPEAT_PERIOD, _MIN_REPEATED_FRAMES = 4, 16, 6
_MAX_CONTINUATION_DISSIMILARITY = 0.6  # between the cells that change on either side of a repeated segment's end
_MAX_SLOW_TORTUOSITY, _MIN_REAL_TIME_RUNS = 1.45, 4
_RAMP_LENGTHS = (0, 8, 16)  # steps
# A transition's score is a difference of two dissimilarities. An ideal change of speed by 4 scores 0.6.
_MIN_SCORE, _CLEAR_SCORE, _SHARP_SCORE, _REAL_TIME_SCORE, _CONCLUSIVE_SCORE = 0.2, 0.3, 0.35, 0.4, 0.5
_TRANSITION_COST, _RAMP_STEP_COST, _FAST_STEP_COST, _SLOW_STEP_GAIN = 0.25, 0.01, 0.04, 0.01
_DRIFT_WEIGHT = 10  # of the change in natural log speed between steps, against its variance
_DECELERATION_WEIGHT = 0.7  # of a ramp that follows no fast motion


@dataclasses.dataclass(frozen=True)
class SlowSegment:
    """Steps `start` to `stop` - 1 are slowed by `factor`. The ramps lie outside that range."""

    start: int
    stop: int
    factor: int
    evidence: SegmentEvidence
    score: float = 0.0  # of its two transitions together
    ramp_in: int = 0
    ramp_out: int = 0


class _Transitions(NamedTuple):
    """For each boundary between steps, the evidence that slow motion starts there."""

    scores: Float[np.ndarray, "boundaries"]
    is_ramp: Bool[np.ndarray, "boundaries"]
    leaves_real_time: bool  # some sharp transition follows fast motion, so the video is not wholly slowed


def find_slow_segments(table: DifferenceTable) -> list[SlowSegment]:
    """Returns the segments of repeated frames if there are any, or else the segments under each slowdown factor."""
    return _find_repeated_segments(table.by_lag[1]) or [
        segment for factor in SLOWDOWN_FACTORS for segment in _find_high_speed_segments(table, factor)
    ]


def find_slow_runs(table: DifferenceTable) -> list[range]:
    """Returns the ranges of steps with sustained slow movement, whether it is natural or slowed."""
    tortuosity, runs, start = table.compute_tortuosity(), [], 0
    for is_real_time, group in itertools.groupby(_find_real_time_runs(tortuosity)):
        stop = start + len(list(group))
        moving = start + np.flatnonzero(tortuosity[start:stop] < MIN_FAST_TORTUOSITY)
        if not is_real_time and len(moving) + RUN_LENGTH >= _MIN_REAL_FRAMES * min(SLOWDOWN_FACTORS):
            runs.append(range(int(moving[0]), int(moving[-1]) + RUN_LENGTH))
        start = stop
    return runs


def select_segments(segments: Sequence[SlowSegment], factor: float) -> list[SlowSegment]:
    """Returns the segments that apply if the slowed part of the video is known to be slowed by `factor`."""
    nearest = min(SLOWDOWN_FACTORS, key=lambda each: abs(np.log(each / factor)))
    return [each for each in segments if each.evidence == "repeats" or each.factor == nearest]


def compute_slow_weights(segments: Sequence[SlowSegment], positions: np.ndarray) -> Float[np.ndarray, "positions"]:
    """Returns 1 for a position (in steps) inside a segment, 0 outside, and a linear blend on a ramp."""
    weights = np.zeros(len(positions))
    for each in segments:
        corners = [each.start - each.ramp_in - 1e-6, each.start, each.stop, each.stop + each.ramp_out + 1e-6]
        weights = np.maximum(weights, np.interp(positions, corners, [0, 1, 1, 0]))
    return weights


def _find_real_time_runs(tortuosity: Float[np.ndarray, "runs"]) -> Bool[np.ndarray, "runs"]:
    """Marks motion that is too fast for slow motion, unless it is only a brief peak."""
    return scipy.ndimage.binary_opening(tortuosity > MIN_REAL_TIME_TORTUOSITY, np.ones(_MIN_REAL_TIME_RUNS, bool))


def _find_repeated_segments(single: Differences) -> list[SlowSegment]:
    """Finds where each frame is repeated a fixed number of times, next to footage at the full frame rate.

    Dropped frames look the same, except that each change is then larger than the adjacent full-rate ones. So does a
    still scene with keyframes or an on-screen clock, except that those do not change the cells that then move.
    """
    magnitudes = single.mean(axis=1)
    nearby_max = scipy.ndimage.maximum_filter1d(magnitudes, 2 * RUN_LENGTH + 1)
    is_change = magnitudes > np.maximum(0.15 * nearby_max, MIN_DIFFERENCE / 4)
    full_rate = np.flatnonzero(is_change[:-1] & is_change[1:]).tolist()  # the first steps of two changes in a row
    segments = []
    for before, after in itertools.pairwise([-2, *full_rate, len(magnitudes) - 1]):
        start, stop = before + 2, after + 1
        changes = start + np.flatnonzero(is_change[start:stop])
        if len(changes) < _MIN_REPEATED_FRAMES:
            continue
        period = int(np.median(gaps := np.diff(changes)))
        is_periodic = np.mean(np.abs(gaps - period) <= period // 5) >= 0.7
        if not is_periodic or not _MIN_REPEAT_PERIOD <= period <= _MAX_REPEAT_PERIOD:
            continue
        sides = [(changes[:3], single[max(start - 2, 0) : start]), (changes[::-1][:3], single[stop : stop + 2])]
        min_full_rate = 0.1 * magnitudes[changes].max()  # compression noise passes for full-rate motion below this
        if any(
            outside.size
            and outside.mean() > max(magnitudes[inside[:2]].mean() / 1.4, min_full_rate)
            and _is_same_motion(single[inside], outside)
            for inside, outside in sides
        ):
            segments.append(SlowSegment(start, stop, period, "repeats"))
    return segments


def _is_same_motion(inside: Differences, outside: Differences) -> bool:
    """The median discounts the outermost row of `inside`, which may be a step of the motion in `outside`."""
    dissimilarity = _compute_dissimilarity(np.median(inside, 0, keepdims=True), outside.mean(axis=0, keepdims=True))
    return dissimilarity.item() < _MAX_CONTINUATION_DISSIMILARITY


def _find_high_speed_segments(table: DifferenceTable, factor: int) -> list[SlowSegment]:
    """Finds the segments that were filmed `factor` times faster than they play. A wholly slowed video has none."""
    single, lagged, tortuosity = table.by_lag[1], table.by_lag[factor], table.compute_tortuosity()
    if not (tortuosity > MIN_FAST_TORTUOSITY).any():
        return []
    # Very fast motion keeps over half of its tortuosity when it is slowed by 4, so the threshold follows the peak.
    is_fast_run = tortuosity > np.clip(0.62 * np.nanmax(tortuosity), MIN_FAST_TORTUOSITY, 2.1)
    entries = _score_transitions(single, lagged, factor, is_fast_run)
    reversed_exits = _score_transitions(single[::-1], lagged[::-1], factor, is_fast_run[::-1])
    exit_scores = reversed_exits.scores[::-1]
    if not (_find_real_time_runs(tortuosity).any() or entries.leaves_real_time or reversed_exits.leaves_real_time):
        return []

    centring = RUN_LENGTH // 2, (RUN_LENGTH - 1) // 2
    is_slow, is_fast = (np.pad(each, centring, "edge") for each in (tortuosity < _MAX_SLOW_TORTUOSITY, is_fast_run))
    gains = _SLOW_STEP_GAIN * is_slow - _FAST_STEP_COST * is_fast
    # Flicker looks fast at any speed, so tortuosity does not count between two conclusive transitions.
    first, last = int(entries.scores.argmax()), int(exit_scores.argmax())
    if min(entries.scores[first], exit_scores[last]) > _CONCLUSIVE_SCORE:
        gains[first:last] = np.maximum(gains[first:last], 0)

    segments, magnitudes = [], single.mean(axis=1)
    for start, stop in _select_ranges(gains, entries.scores - _TRANSITION_COST, exit_scores - _TRANSITION_COST):
        scores = float(entries.scores[start]), float(exit_scores[stop])
        is_sustained = stop - start >= _MIN_REAL_FRAMES * factor and is_fast[start:stop].mean() < 0.1
        evidence: SegmentEvidence = "transitions" if is_sustained and min(scores) > _CLEAR_SCORE else "weak"
        slow_start, ramp_in = _refine_transition(magnitudes, entries, start, factor)
        from_end, ramp_out = _refine_transition(magnitudes[::-1], reversed_exits, len(single) - stop, factor)
        if (slow_stop := len(single) - from_end) - slow_start >= 4 * factor:
            segments.append(SlowSegment(slow_start, slow_stop, factor, evidence, sum(scores), ramp_in, ramp_out))
    return segments


def _score_transitions(
    single: Differences, lagged: Differences, factor: int, is_fast_run: Bool[np.ndarray, "runs"]
) -> _Transitions:
    """Where slow motion starts, a single step before it resembles `factor` steps after it more than it does one."""

    def score_windows(real_frame_count: int, slow_start: int, count: int) -> np.ndarray:
        slow_length = real_frame_count * factor
        before = compute_moving_average(single, real_frame_count)[RUN_LENGTH - real_frame_count :][:count]
        after = compute_moving_average(single, slow_length)[slow_start:][:count]
        after_lagged = compute_moving_average(lagged, slow_length - factor + 1)[slow_start:][:count]
        return _compute_dissimilarity(before, after) - _compute_dissimilarity(before, after_lagged)

    scores = np.zeros((len(_RAMP_LENGTHS), len(single) + 1))
    for row, ramp_length in zip(scores, _RAMP_LENGTHS, strict=True):
        first = RUN_LENGTH + ramp_length
        if (count := len(single) - first - 4 * factor + 1) <= 0:
            continue
        if ramp_length:
            weights = np.where(is_fast_run[:count], 1, _DECELERATION_WEIGHT)
            row[first : first + count] = weights * (score_windows(4, first, count) - _RAMP_STEP_COST * ramp_length)
        else:
            row[first : first + count] = np.mean([score_windows(each, first, count) for each in (1, 2, 4)], axis=0)
    # A ramp that contains a sharp transition scores well too, so the sharp one takes precedence.
    sharp_nearby = scipy.ndimage.maximum_filter1d(scores[0], 2 * (max(_RAMP_LENGTHS) + RUN_LENGTH) + 1)
    scores[1:, sharp_nearby > _SHARP_SCORE] = 0
    best = scores.max(axis=0)
    is_peak = best == scipy.ndimage.maximum_filter1d(best, 2 * RUN_LENGTH + 1)
    leaves_real_time = bool((scores[0, RUN_LENGTH:][is_fast_run] > _REAL_TIME_SCORE).any())
    return _Transitions(best * is_peak, scores.argmax(axis=0) > 0, leaves_real_time)


def _refine_transition(
    magnitudes: Float[np.ndarray, "steps"], transitions: _Transitions, estimate: int, factor: int
) -> tuple[int, int]:
    """Returns the start of slow motion near `estimate`, and the length of the ramp that leads to it.

    Unless the transition is sharp, both are fitted to the log magnitudes by least squares. A fitted ramp has at least
    one step, so that a window that crosses it is reported as an estimate.
    """
    if estimate == 0 or (transitions.scores[estimate] >= _MIN_SCORE and not transitions.is_ramp[estimate]):
        return estimate, 0
    steps = np.arange(max(estimate - 20, 0), min(estimate + 12, len(magnitudes)))
    steps = steps[magnitudes[steps] > MIN_DIFFERENCE]  # still frames say nothing of the speed
    if not steps.size:
        return estimate, 0
    observed = np.log(magnitudes[steps] + MIN_DIFFERENCE)

    def compute_residual(candidate: tuple[int, int]) -> float:
        start, ramp_length = candidate
        speeds = np.interp(steps + 0.5, [start - ramp_length - 1e-6, start], [1, 1 / factor])
        natural = observed - np.log(speeds)
        return float(np.var(natural) + _DRIFT_WEIGHT * np.sum(np.diff(natural) ** 2) / len(natural))

    starts = range(max(estimate - 12, 1), min(estimate + 13, len(magnitudes)))
    return min(itertools.product(starts, (1, 4, 8, 12, 16, 20)), key=compute_residual)


def _select_ranges(gains: np.ndarray, entry_gains: np.ndarray, exit_gains: np.ndarray) -> list[tuple[int, int]]:
    """The Viterbi algorithm over two states. Returns the ranges of steps with the greatest total gain.

    A range gains the sum of its `gains`, and the entry and exit gains at its ends, except at the ends of the video.
    """
    outside: tuple[float, tuple[int, ...]] = 0.0, ()  # the best total so far, and its boundaries
    inside: tuple[float, tuple[int, ...]] = gains[0], (0,)
    for index in range(1, len(gains)):
        entered = outside[0] + entry_gains[index], (*outside[1], index)
        exited = inside[0] + exit_gains[index], (*inside[1], index)
        inside, outside = max(inside, entered, key=lambda each: each[0]), max(outside, exited, key=lambda each: each[0])
        inside = inside[0] + gains[index], inside[1]
    boundaries = (*inside[1], len(gains)) if inside[0] >= outside[0] else outside[1]
    return list(zip(boundaries[::2], boundaries[1::2], strict=True))


def _compute_dissimilarity(first: Differences, second: Differences) -> Float[np.ndarray, "steps"]:
    """Bray-Curtis, damped where both rows are near the noise level."""
    return np.abs(first - second).mean(axis=1) / ((first + second).mean(axis=1) + 2 * MIN_DIFFERENCE)
