"""Applies the slowed segments of a video to its timeline: which frames are slowed, and at which capture rate."""

import bisect
import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import scipy  # loads ndimage at first use, which keeps it out of the review server's start-up

from vivit_tackle.errors import InputError
from vivit_tackle.video.frame_differences import (
    MAX_SAMPLE_COUNT,
    MIN_FAST_TORTUOSITY,
    RUN_LENGTH,
    DifferenceTable,
    Thumbnail,
    make_thumbnail,
)
from vivit_tackle.video.slow_segments import SlowSegment, compute_slow_weights, find_slow_segments, select_segments
from vivit_tackle.video.timeline import Timeline
from vivit_tackle.video.window import FRAMES_PER_SECOND

Decode = Callable[[Sequence[int]], Iterator[tuple[int, av.VideoFrame]]]
GetSegments = Callable[[], list[SlowSegment]]  # it may decode the video, so it is called only where needed

_MIN_PARTIAL_FACTOR = 2.8  # a smaller change of speed cannot be told from natural motion


class WindowSpeed(NamedTuple):
    """What the frames around a contact show, in a video with no known capture rate."""

    capture_fps: float | None = None  # if they clearly are slow motion
    tortuosity: float | None = None  # otherwise their median, if anything moves


def analyse_video(timeline: Timeline, decode: Decode) -> list[SlowSegment]:
    """Returns the slowed segments, as far as the video decodes."""
    sample_count = round(to_step(timeline, -1)) + 1
    if sample_count > MAX_SAMPLE_COUNT:
        return []
    table, samples_of_frame = DifferenceTable(sample_count), collections.defaultdict(list)
    for sample in range(sample_count):
        samples_of_frame[to_frame(timeline, sample)].append(sample)
    with contextlib.suppress(InputError):  # a window that includes the damage reports it
        for number, frame in decode(list(samples_of_frame)):
            thumbnail = make_thumbnail(frame)
            for sample in samples_of_frame[number]:
                table.add_sample(sample, thumbnail)
    return find_slow_segments(table)


def measure_window_speed(
    timeline: Timeline, contact_frame: int, frames: Sequence[int], thumbnails: Mapping[int, Thumbnail], get: GetSegments
) -> WindowSpeed:
    """`frames` are those of a window. Only if they could be slow motion is `get` called, which decodes the video."""
    table = DifferenceTable(len(frames))
    for index, frame in enumerate(frames):
        table.add_sample(index, thumbnails[frame])
    tortuosity, contact_index = table.compute_tortuosity(), bisect.bisect_left(frames, contact_frame)
    # Movement slows down naturally after contact, so later runs do not count.
    has_slow_run = (tortuosity[: contact_index + 1][::-RUN_LENGTH] < MIN_FAST_TORTUOSITY).any()
    is_slow = has_slow_run or _has_repeated_frame(table.by_lag[1].mean(axis=1))
    if is_slow and (capture_fps := infer_capture_fps(timeline, get(), contact_frame)):
        return WindowSpeed(capture_fps=capture_fps)
    return WindowSpeed(tortuosity=float(np.nanmedian(tortuosity)) if np.isfinite(tortuosity).any() else None)


def _has_repeated_frame(magnitudes: np.ndarray) -> bool:
    """Whether a large single-step difference follows three steps with almost none."""
    jumps = np.flatnonzero(magnitudes > 0.1 * magnitudes.max(initial=0))
    return any(step >= 3 and 10 * magnitudes[step - 3 : step].max() < magnitudes[step] for step in jumps)


def infer_capture_fps(timeline: Timeline, segments: Sequence[SlowSegment], contact_frame: int | None) -> float | None:
    """Returns the capture rate that repeated frames show, or that clear transitions around `contact_frame` show."""
    step = -1 if contact_frame is None else to_step(timeline, contact_frame)
    candidates = [
        each
        for each in segments
        if each.evidence == "repeats" or (each.evidence == "transitions" and each.start <= step < each.stop)
    ]
    if not candidates:
        return None
    best = max(candidates, key=lambda each: (each.score, each.stop - each.start))
    return compute_capture_fps(timeline, best.factor, range(best.start, best.stop))


def compute_capture_fps(timeline: Timeline, factor: int, steps: range) -> float:
    """Returns the capture rate of the frames in `steps`, if they are slowed by `factor`."""
    intervals = np.diff(timeline.stamps[to_frame(timeline, steps.start) : to_frame(timeline, steps.stop) + 1])
    playback_fps = 1 / (np.median(intervals) * float(timeline.tick)) if intervals.size else FRAMES_PER_SECOND
    return float(max(round(factor * playback_fps), 1))


def select_known_segments(timeline: Timeline, capture_fps: float | None, get: GetSegments) -> list[SlowSegment]:
    """Returns the parts that were filmed at `capture_fps`. An empty list stands for the whole video."""
    if capture_fps is None or len(timeline) < 2:
        return []
    factors = capture_fps * float(timeline.tick) * np.diff(timeline.stamps)
    if (factor := float(np.median(factors))) >= _MIN_PARTIAL_FACTOR:
        return select_segments(get(), factor)
    # A part that is slowed by its timestamps has longer frame intervals, and its samples repeat each frame.
    has_long_intervals = scipy.ndimage.median_filter(factors, RUN_LENGTH).max() >= _MIN_PARTIAL_FACTOR
    return [each for each in get() if each.evidence == "repeats"] if has_long_intervals else []


def retime(timeline: Timeline, capture_fps: float | None, get: GetSegments) -> Timeline:
    """Returns the timeline in real time, if its slowed part was filmed at `capture_fps`."""
    segments = select_known_segments(timeline, capture_fps, get)
    if capture_fps is None or not segments:
        return timeline.captured_at(capture_fps)
    steps = (np.array(timeline.stamps) - timeline.stamps[0]) * float(timeline.tick * FRAMES_PER_SECOND)
    return timeline.captured_partly_at(capture_fps, compute_slow_weights(segments, (steps[:-1] + steps[1:]) / 2))


def overlaps_ramp(timeline: Timeline, segments: Sequence[SlowSegment], first_frame: int, last_frame: int) -> bool:
    steps = np.arange(round(to_step(timeline, first_frame)), round(to_step(timeline, last_frame)))
    weights = compute_slow_weights(segments, steps + 0.5)
    return bool(((weights > 0) & (weights < 1)).any())


def to_step(timeline: Timeline, frame: int) -> float:
    return float(timeline.seconds(frame) * FRAMES_PER_SECOND)


def to_frame(timeline: Timeline, step: int) -> int:
    return timeline.nearest(Fraction(step, FRAMES_PER_SECOND))
