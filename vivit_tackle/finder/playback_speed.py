"""Decides whether a video with no capture_fps is slow motion, from its frames and from the finder's confidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vivit_tackle.tackle import Tackle
from vivit_tackle.video import slow_motion
from vivit_tackle.video.frame_differences import RUN_LENGTH, SLOWDOWN_FACTORS, DifferenceTable
from vivit_tackle.video.slow_segments import find_slow_runs, find_slow_segments
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND

ESTIMATED_RATE = (
    "This seems to be slow motion, and was read as filmed at {:g} fps. Give capture_fps to confirm or correct that."
)
POSSIBLY_SLOWED = "This may be slow motion, which can hide a tackle. If so, give capture_fps."

_MIN_CONFIDENCE_GAIN = 0.05
_WEAK_PEAK_RATIO = 0.5  # of the cut-off: a peak above it is no tackle, but suggests slow motion
# In a longer recording some slow movement is natural, and it would nearly always be searched again.
_MAX_MIXED_STEPS = 2 * 60 * FRAMES_PER_SECOND
_MIN_MIXED_RUN_STEPS = 80


class SpeedChoice(NamedTuple):
    tackles: list[Tackle]
    capture_fps: float | None
    warning: str | None


def select_playback_speed(
    video: Video,
    differences: DifferenceTable,
    tackles: list[Tackle],
    cut_off: float,
    search_at: Callable[[float, float], list[Tackle]],
) -> SpeedChoice:
    """Returns the most plausible reading of the video.

    `tackles` are those found at the playback speed, and `search_at` searches again with a given capture_fps
    and cut-off.
    """
    timeline, segments, slow_runs = video.timeline, find_slow_segments(differences), find_slow_runs(differences)
    if capture_fps := slow_motion.infer_capture_fps(timeline, segments, None):
        retimed = search_at(capture_fps, cut_off)
        return SpeedChoice(retimed, capture_fps, None if retimed else POSSIBLY_SLOWED)

    def find_run(tackle: Tackle) -> range | None:
        step = round(slow_motion.to_step(timeline, tackle.contact_frame or 0))
        return next((run for run in slow_runs if run.start + RUN_LENGTH <= step < run.stop), None)

    def has_slow_contact(found: Sequence[Tackle]) -> bool:
        return any(map(find_run, found))

    def sum_confidence(found: Sequence[Tackle]) -> float:
        """A slow run counts once, since at too low a speed one tackle can give several peaks."""
        by_confidence = sorted(found, key=lambda each: each.confidence or 0)
        return sum({find_run(each) or each.contact_frame: each.confidence or 0 for each in by_confidence}.values())

    best = SpeedChoice(tackles, None, None)
    if not tackles and any(each.evidence == "transitions" for each in segments):
        best = best._replace(warning=POSSIBLY_SLOWED)
    if not slow_runs:
        return best
    longest_run = max(slow_runs, key=len)
    may_hide_another = (
        len(differences.by_lag[1]) <= _MAX_MIXED_STEPS
        and len(longest_run) >= _MIN_MIXED_RUN_STEPS
        and any(each.start > 0 or each.stop < len(differences.by_lag[1]) for each in segments)
    )
    if tackles and not has_slow_contact(tackles) and not may_hide_another:
        return best

    best_confidence = sum_confidence(tackles) + _MIN_CONFIDENCE_GAIN
    for factor in SLOWDOWN_FACTORS:
        capture_fps = slow_motion.compute_capture_fps(timeline, factor, longest_run)
        peaks = search_at(capture_fps, _WEAK_PEAK_RATIO * cut_off)
        retimed = [each for each in peaks if (each.confidence or 0) >= cut_off]
        if not best.tackles and has_slow_contact(peaks):
            best = best._replace(warning=POSSIBLY_SLOWED)
        if has_slow_contact(retimed) and (confidence := sum_confidence(retimed)) > best_confidence:
            best, best_confidence = SpeedChoice(retimed, capture_fps, ESTIMATED_RATE.format(capture_fps)), confidence
    return best
