"""Reads a whole video through an eye: a stretch at a time, with several parts of the video on several cores."""

import bisect
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Generator, Sequence

import numpy as np

from vivit_tackle.errors import InputError
from vivit_tackle.finder.eye import Eye
from vivit_tackle.finder.moments import Moments
from vivit_tackle.progress import Activity, check_stopped, cores, in_parallel, track_progress
from vivit_tackle.video import reel
from vivit_tackle.video.frame_differences import DifferenceTable, make_thumbnail
from vivit_tackle.video.reel import Reel

_STRETCH = 44  # frames, in which the athlete is one person
_OVERLAP = 2  # frames on either side, so that a stretch's first and last have neighbours
_LEAST_PART, _MOST_PART = 4, 24  # stretches. Each part starts with a seek, and the last leaves the other cores idle.


@dataclasses.dataclass(frozen=True)
class Companion:
    """Work to do on the frames while they are at hand."""

    behind: int  # how many frames from before a stretch it needs
    # It gets the reel, the indices of the frames that this part has read so far, and those of the latest stretch.
    visit: Callable[[Reel, range, range], None]


class Reading:
    """`motion` has a row for each of the moments' frames. Those that cannot be decoded are `lost`, and at rest.

    `differences`, if given, is filled from the same decoded frames, with one sample for each moment.
    """

    def __init__(self, eye: Eye, moments: Moments, differences: DifferenceTable | None = None) -> None:
        self._eye, self._moments, self._differences = eye, moments, differences
        self.motion = np.tile(eye.columns.rest.astype(np.float16), (len(moments.frames), 1))
        self._frozen = moments.frozen()
        self.lost = ~self._frozen
        self.faults: list[InputError] = []

    def read(self, companion: Companion | None = None) -> Reading:
        name, total = self._moments.video.path.name, len(self.motion)
        with track_progress(name, "frame", total, delay=3) as bar:
            parts = self._parts()
            if len(parts) == 1:
                self._read_part(parts[0], companion, bar)
                return self
            for _, outcome in in_parallel(lambda part: self._read_part(part, companion, bar), parts, ahead=len(parts)):
                outcome.result()
        return self

    def _parts(self) -> list[Sequence[range]]:
        """The stretches are the same however many cores there are. A part starts soon after a keyframe."""
        count = len(self.motion)
        starts = range(0, max(count - _STRETCH // 3, 1), _STRETCH)  # fewer frames could not tell who moves
        stretches = list(itertools.starmap(range, itertools.pairwise([*starts, count])))
        wanted = min(cores() * math.ceil(len(starts) / _MOST_PART / cores()), len(starts) // _LEAST_PART)
        possible = np.array([bisect.bisect_left(starts, start + _OVERLAP) for start in [0, *self._moments.starts]])
        even = np.arange(1, wanted) * len(starts) / max(wanted, 1)
        cuts = {int(possible[np.abs(possible - at).argmin()]) for at in even} - {1}
        return [stretches[first:last] for first, last in itertools.pairwise(sorted({0, *cuts, len(starts)}))]

    def _read_part(self, stretches: Sequence[range], companion: Companion | None, bar: Activity) -> None:
        numbers, video = self._moments.frames, Reel(self._moments.video)
        behind = max(companion.behind if companion else 0, _OVERLAP)
        size = video.bytes_of(behind + _STRETCH + _OVERLAP)
        # At a high frame rate, contact may lie between two moments. Its window is then of the frames between too.
        rate = len(video) / len(numbers)
        every_frame = bool(companion) and 1 < rate < reel.MOST_BYTES / 2 / max(size, 1)
        own = range(max(stretches[0].start - _OVERLAP, 0), min(stretches[-1].stop + _OVERLAP, len(numbers)))
        with (
            reel.room(round(size * rate) if every_frame else size),
            contextlib.closing(self._play(video, own, every_frame)) as played,
        ):
            reached = -1
            for stretch in stretches:
                check_stopped()
                video.forget_before(numbers[max(stretch.start - behind, 0)])
                around = range(max(stretch.start - _OVERLAP, 0), min(stretch.stop + _OVERLAP, len(numbers)))
                while reached < numbers[around[-1]]:
                    reached = next(played, numbers[-1])
                self._look(video, around, stretch)
                self._add_differences(video, stretch)
                if companion:
                    companion.visit(video, range(stretches[0].start, stretch.stop), stretch)
                bar.update(len(stretch))

    def _play(self, video: Reel, indices: range, every_frame: bool) -> Generator[int]:
        """The number of each frame as it is decoded. It skips what is frozen, and from damage to a keyframe."""
        numbers, index = self._moments.frames, indices.start
        while index < indices.stop:
            is_frozen = self._frozen[index : indices.stop]
            end = index + int(np.append(is_frozen != is_frozen[0], True).argmax())
            if is_frozen[0]:
                index = end
                continue
            wanted = numbers[index:end]
            try:
                for number in video.play(range(wanted[0], wanted[-1] + 1) if every_frame else wanted):
                    index += number == numbers[index]
                    yield number
            except InputError as error:
                self.faults.append(error)
                index = self._moments.next_start(index)

    def _add_differences(self, video: Reel, stretch: range) -> None:
        if self._differences is None:
            return
        indices = self._moments.indices
        for moment in range(*np.searchsorted(indices, [stretch.start, stretch.stop]).tolist()):
            if frame := video.held.get(self._moments.frames[indices[moment]]):
                self._differences.add_sample(moment, make_thumbnail(frame.decoded))

    def _look(self, video: Reel, around: range, stretch: range) -> None:
        numbers = self._moments.frames
        for is_held, members in itertools.groupby(around, lambda index: numbers[index] in video.held):
            run = np.array(list(members))
            is_own = (run >= stretch.start) & (run < stretch.stop)
            if is_held and is_own.any():
                self.motion[run[is_own]] = self._eye.rows([video.held[numbers[index]] for index in run])[is_own]
                self.lost[run[is_own]] = False
