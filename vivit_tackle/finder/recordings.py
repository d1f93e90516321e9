"""Reads each marked video once, as the motion that the finder's heads learn from."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from vivit_tackle.data.clips import Collection
from vivit_tackle.finder.eye import Eye, Motion, Views
from vivit_tackle.finder.moments import Moments
from vivit_tackle.finder.peaks import Times
from vivit_tackle.kept import keep
from vivit_tackle.progress import one_thread_each
from vivit_tackle.tackle import APART, Tackle
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND, Window

# More views stand in for more videos, so none is added past this many moments: 22 minutes of video.
_ENOUGH_MOMENTS = 40_000
_REACH = APART * FRAMES_PER_SECOND  # moments on either side of a tackle, in which there is no other
_WATCHED = 60 * FRAMES_PER_SECOND  # moments on either side of a ruling that a person may be taken to have seen


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """A video with its marked tackles, and with its motion once `read` has decoded it."""

    moments: Moments
    tackles: list[Tackle]
    ruled: Bool[np.ndarray, "moments"]  # where the sheet says or implies whether there is contact
    unchecked: Times  # the finder's guesses that nobody has ruled on
    views: Sequence[Motion] = ()  # as it is, and then mirrored or cropped
    cuts: Any = None  # rows of motion: of jumps to other times and other videos' scenes
    noise: Any = None  # of a scene in which only the sensor's noise or the camera moves
    dismissals: Times = dataclasses.field(default_factory=lambda: np.zeros(0))  # guesses that a person has removed

    @functools.cached_property
    def contacts(self) -> Times:
        return np.array([self.moments.video.moment_of(tackle.contact_frame or 0) for tackle in self.tackles])

    @functools.cached_property
    def ruled_moments(self) -> Int[np.ndarray, "ruled"]:
        return np.flatnonzero(self.ruled)

    @property
    def lesson(self) -> tuple[object, ...]:
        """What it teaches beyond its marks: nothing, if all of it is ruled on and no guess was removed."""
        edges = np.flatnonzero(np.diff(self.ruled, prepend=False, append=False)).tolist()
        lesson = () if self.ruled.all() and not len(self.unchecked) else (edges, self.unchecked.tolist())
        return (*lesson, self.dismissals.tolist()) if len(self.dismissals) else lesson

    def has_row_near(self, moment: float) -> bool:
        """Whether a mark, a dismissal or an unchecked guess is less than `APART` seconds from `moment`."""
        return bool((np.abs(np.concatenate([self.contacts, self.dismissals, self.unchecked]) - moment) < _REACH).any())

    def has_negative_at(self, detections: Sequence[Tackle]) -> bool:
        """Whether any of these unmarked detections is taught as no contact."""
        return bool(self.is_ruled(_compute_times(self.moments.video, detections)).any())

    def exclude_from_negatives(self, detections: Sequence[Tackle]) -> Recording:
        """Returns a copy that teaches nothing within `APART` seconds of `detections`, unless a ruling is nearer."""
        moments = np.arange(len(self.ruled))
        times = _compute_times(self.moments.video, detections)
        to_ruling = _distance(moments, np.append(self.contacts, self.dismissals))
        return dataclasses.replace(
            self, ruled=self.ruled & (_distance(moments, times) >= np.minimum(to_ruling, _REACH))
        )

    def candidates(self, times: Times) -> Bool[np.ndarray, "contacts"]:
        """Which peaks are not just those unchecked guesses again."""
        return self.is_ruled(times) | (_distance(times, self.unchecked) >= _REACH)

    def is_ruled(self, times: Times) -> Bool[np.ndarray, "contacts"]:
        return self.ruled[times.round().astype(int).clip(0, len(self.ruled) - 1)]


def survey(collection: Collection) -> list[Recording]:
    """Each video with its tackles. It raises all the problems that show without decoding."""

    rows = collection.rows_by_video()

    def checked(video: Video, tackles: list[Tackle]) -> Recording:
        for tackle in tackles:
            video.window_frames(tackle.contact_frame, Window())
        moments, video_rows = Moments(video), rows[tackles[0].filename]
        dismissals = _compute_times(video, (row for row in video_rows if row.is_dismissal))
        return Recording(moments, tackles, *_rulings(moments, video_rows), dismissals=dismissals)

    return collection.each_video(checked, "Checking videos")


def _rulings(moments: Moments, rows: Sequence[Tackle]) -> tuple[Bool[np.ndarray, "moments"], Times]:
    """A row that is still open says that nobody has been through the video. Then only what is near a ruling counts."""
    rulings = [row for row in rows if row.is_dismissal or (row.has_contact and not row.is_unchecked)]
    unchecked = _compute_times(moments.video, (row for row in rows if row.is_unchecked))
    everywhere = np.arange(len(moments))
    to_ruling, to_guess = (
        _distance(everywhere, _compute_times(moments.video, rulings)),
        _distance(everywhere, unchecked),
    )
    return (to_ruling < (_WATCHED if len(rulings) == len(rows) else _REACH)) & (to_ruling <= to_guess), unchecked


def _compute_times(video: Video, rows: Iterable[Tackle]) -> Times:
    return np.array([video.time_of(row) * FRAMES_PER_SECOND for row in rows])


def _distance(times: Times, others: Times) -> Times:
    return functools.reduce(np.minimum, (np.abs(times - other) for other in others), np.full(len(times), np.inf))


def read(eye: Eye, collection: Collection, surveyed: Sequence[Recording], views: int, seed: int) -> list[Recording]:
    views = int(np.clip(_ENOUGH_MOMENTS // sum(len(each.moments) for each in surveyed), 1, views))
    by_name = {recording.tackles[0].filename: recording for recording in surveyed}

    def with_motion(video: Video, tackles: list[Tackle]) -> Recording:
        recording, digest = by_name[tackles[0].filename], tackles[0].digest

        def rng_of(view: int) -> np.random.Generator:
            """By the video's bytes, so that what it gives does not depend on the sheet's other rows."""
            return np.random.default_rng([seed, int(digest, 16), view])

        key = "motion", eye.identity, digest, video.capture_fps, *(() if eye.columns.has_joints else (seed, views))
        seen = keep(key, lambda: eye.views(recording.moments, views, rng_of), Views)
        by_moment = [each[recording.moments.indices] for each in seen.each]
        return dataclasses.replace(recording, views=by_moment, cuts=seen.cuts, noise=seen.noise)

    # An eye on the athlete shares the cores out itself, and stops between two stretches. A ResNet fills them.
    with one_thread_each():
        return collection.each_video(with_motion, "Reading motion", at_once=16 if eye.columns.has_joints else 1)
