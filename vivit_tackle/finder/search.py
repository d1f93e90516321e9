"""Finds the tackles in one video."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vivit_tackle.errors import some
from vivit_tackle.finder import peaks
from vivit_tackle.finder.model import Finder
from vivit_tackle.finder.moments import Moments
from vivit_tackle.finder.playback_speed import select_playback_speed
from vivit_tackle.finder.reading import Companion, Reading
from vivit_tackle.kept import keep
from vivit_tackle.models.heads import CONTEXT
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.container import damaged
from vivit_tackle.video.frame_differences import MAX_SAMPLE_COUNT, DifferenceTable
from vivit_tackle.video.reel import Reel
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES

_BLOCK = 4096  # moments that are scored at once


@dataclasses.dataclass(frozen=True)
class Passing:
    """Work on each contact's window as the search passes it, so that it need not be decoded again.

    It is only a head start. A contact near the seam of two threads is left out, and a higher peak may yet undo one.
    """

    work: Callable[[Reel, int], object]  # it gets the contact frame, and may run on any thread
    before_contact: int
    marks: Sequence[int] = ()  # frames to work on besides those that are found


class _Damaged(Exception):
    """It carries the search's results past the cache, since the next reading may go better."""


@dataclasses.dataclass(frozen=True)
class SearchResult:
    tackles: list[Tackle]  # in order of time
    capture_fps: float | None  # as given, or as inferred from slow motion
    warning: str | None = None  # about slow motion. The tackles have it too.
    fault: str | None = None  # a damaged video is searched where it can be read


def search_video(finder: Finder, video: Video, name: str, passing: Passing | None = None) -> SearchResult:
    """Finds the tackles, at the playback speed or as slow motion. `name` is the `filename` that they get."""
    key = "search", finder.identity, finder.cut_off, video.identity
    try:
        result = keep(key, lambda: _search_at_any_speed(finder, video, passing), SearchResult, Tackle)
    except _Damaged as partly:
        [result] = partly.args
    shared: dict[str, Any] = {"filename": name, "capture_fps": result.capture_fps, "warning": result.warning}
    return dataclasses.replace(result, tackles=[dataclasses.replace(each, **shared) for each in result.tackles])


def _search_at_any_speed(finder: Finder, video: Video, passing: Passing | None) -> SearchResult:
    """Searches the video as it plays, and again at each capture rate that its frames suggest."""
    moments = Moments(video)
    is_analysed = not video.known_capture_fps and len(moments) <= MAX_SAMPLE_COUNT
    differences = DifferenceTable(len(moments)) if is_analysed else None
    tackles, fault = _Search(finder, moments, differences).find_tackles(passing)
    result = SearchResult(tackles, video.capture_fps, fault=fault)
    if differences:

        def search_at(capture_fps: float, cut_off: float) -> list[Tackle]:
            retimed = Moments(Video(video.path, capture_fps))
            return _Search(dataclasses.replace(finder, cut_off=cut_off), retimed).find_tackles(None)[0]

        choice = select_playback_speed(video, differences, tackles, finder.cut_off, search_at)
        result = SearchResult(*choice, fault=fault)
    if fault:
        raise _Damaged(result)
    return result


def contacts(video: Video, scores: np.ndarray, cut_off: float, first: int = 0) -> list[Tackle]:
    """The peaks that reach the cut-off, in order of time. The scores are of the moments from `first` on."""
    tackles = {}
    for moment, height in sorted(zip(*(each.tolist() for each in peaks.find(scores)), strict=True)):
        if height >= cut_off:
            frame = video.frame_at_moment(first + moment)
            at = round(video.seconds_of(frame), 3)
            tackles[frame] = Tackle("", frame, at, pred_fpoc_frame=frame, pred_seconds=at, confidence=height)
    return list(tackles.values())


class _Search:
    def __init__(self, finder: Finder, moments: Moments, differences: DifferenceTable | None = None) -> None:
        self._finder, self._video, self._moments = finder, moments.video, moments
        self._reading = Reading(finder.eye, moments, differences)

    def find_tackles(self, passing: Passing | None) -> tuple[list[Tackle], str | None]:
        """Returns the tackles, and a message if part of the video could not be searched."""
        self._reading.read(self._companion(passing) if passing else None)
        count = len(self._moments)
        scores = [self._scores(range(first, min(first + _BLOCK, count))) for first in range(0, count, _BLOCK)]
        tackles = contacts(self._video, np.concatenate(scores), self._finder.cut_off)
        if skipped := self._skipped():
            return tackles, str(damaged(self._video.path, f"frames {some(skipped, 3)} were not searched"))
        if self._video.timeline.ends_mid_group:
            return tackles, (
                f"{self._video.path} is cut short at {self._video.seconds_of(len(self._video)):.1f} s, so tackles "
                "may be missing. Copy it again from its source or, if you trimmed it, export it as MP4."
            )
        return tackles, None

    def _scores(self, moments: range) -> np.ndarray:
        first = max(moments.start - CONTEXT, 0)
        motion = self._reading.motion[self._moments.indices[first : moments.stop + CONTEXT]]
        return self._finder.scores(motion)[moments.start - first :][: len(moments)]

    def _companion(self, passing: Passing) -> Companion:
        """A contact is due once its score is final, and its whole window has been decoded."""
        lag, count = max(CONTEXT + 2, FRAMES - passing.before_contact), len(self._moments)
        marks = [(frame, self._video.moment_of(frame)) for frame in passing.marks]

        def visit(reel: Reel, read: range, latest: range) -> None:
            began, start, stop = np.searchsorted(
                self._moments.indices, [read.start, latest.start, latest.stop]
            ).tolist()
            first = max(start - lag, began and began + max(CONTEXT, passing.before_contact))
            last = count if stop == count else stop - lag
            due = [frame for frame, moment in marks if first <= moment < last]
            known = range(max(first - FRAMES, began), count if stop == count else stop - CONTEXT)
            if known and self._reading.motion[max(latest.start - 2 * FRAMES, 0) : latest.stop, 0].any():
                found = contacts(self._video, self._scores(known), self._finder.cut_off, known.start)
                frames = (each.contact_frame or 0 for each in found)
                due += [frame for frame in frames if first <= self._video.moment_of(frame) < last]
            for frame in dict.fromkeys(due):
                passing.work(reel, frame)

        return Companion(lag + passing.before_contact + 1, visit)

    def _skipped(self) -> list[str]:
        pairs = zip(self._moments.frames, self._reading.lost.tolist(), strict=True)
        runs = ([frame for frame, _ in run] for is_lost, run in itertools.groupby(pairs, lambda at: at[1]) if is_lost)
        after = [f"after {self._moments.frames[-1]}"] * self._video.timeline.cut
        return [*(f"{run[0]} to {run[-1]}" for run in runs), *after]
