"""The eye on the athlete: the flow in a steady crop around them, and how their joints move and stand.

Nothing in its rows tells the field, the athlete's size or place, or left from right.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from vivit_tackle import missing
from vivit_tackle.athlete import posture
from vivit_tackle.athlete.follow import follow
from vivit_tackle.athlete.motion import is_idle
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.skeleton import HIPS, JOINTS
from vivit_tackle.athlete.track import Track
from vivit_tackle.finder.eye import Columns, Motion, Views
from vivit_tackle.finder.moments import Moments
from vivit_tackle.finder.reading import Reading
from vivit_tackle.video.flow import SHARES, flow_of
from vivit_tackle.video.frame import Frame, of_one_size

_STRIDE = 2  # frames between looks at the joints. The flow is of every frame, and places contact between them.
_CROP, _CELLS = 64, 4  # pixels and cells along each side
_LOOKS = 1 + 3 * _CELLS**2 + len(SHARES)
_CHANGES = _LOOKS + 5 * JOINTS
_OUTWARDS = np.append(0, np.tile([1, -1], JOINTS // 2))


@dataclasses.dataclass(frozen=True, eq=False)
class AthleteEye:
    network: PoseNetwork

    @property
    def columns(self) -> Columns:
        return Columns(_CHANGES + 5 * JOINTS + JOINTS // 2 + posture.ANGLES, _LOOKS, _CHANGES)

    @property
    def identity(self) -> tuple[object, ...]:
        return "athlete", self.network.digest

    def rows(self, frames: Sequence[Frame]) -> Motion:
        if is_idle(frames):
            return np.tile(self.columns.rest, (len(frames), 1))
        frames = of_one_size(frames)
        return _rows(frames, follow(frames, self.network, np.ones(len(frames)), _STRIDE, least=0))

    def views(self, moments: Moments, count: int, rng_of: Callable[[int], np.random.Generator]) -> Views:
        """One is enough, since a mirror or another framing would give the same rows."""
        reading = Reading(self, moments).read()
        if reading.faults:
            raise reading.faults[0]
        motion = reading.motion
        levels = np.nanpercentile(np.vstack([motion, self.columns.rest])[:, :_CHANGES], [10, 30, 99], axis=0)
        rows = np.tile(self.columns.rest, (3, 1))
        rows[:, :_CHANGES] = levels
        return Views([motion], cuts=rows[2:] * [[1], [3]], noise=rows[:2])


def _rows(frames: Sequence[Frame], track: Track) -> Motion:
    pairs = itertools.pairwise([frames[0], *frames])
    pixels = [cv2.norm(one.small, other.small, cv2.NORM_L1) / one.small.size / 255 for one, other in pairs]
    framing = track if track.is_followed else track.on_whole_picture()
    crops = [frame.cut(framing.square(index), _CROP) for index, frame in enumerate(frames)]
    return np.column_stack(
        [pixels, *_of_flow(flow_of([crops[0], *crops], _CROP, refine=False)), *_of_joints(track)]
    ).astype(np.float16)


def _of_flow(flow: np.ndarray) -> Iterator[np.ndarray]:
    """Its speed, fall and rise in each cell. Of two cells that mirror each other, the greater comes first."""
    for values in (np.abs(flow), np.maximum(flow.imag, 0), np.maximum(-flow.imag, 0)):
        cells = values.reshape(len(flow), _CELLS, -1, _CELLS, flow.shape[-1] // _CELLS).mean(axis=(2, 4))
        left, right = cells[..., : _CELLS // 2], cells[..., ::-1][..., : _CELLS // 2]
        yield from (each.reshape(len(flow), -1) for each in (np.maximum(left, right), np.minimum(left, right)))
    yield np.percentile(np.abs(flow), SHARES, axis=(1, 2)).T


def _of_joints(track: Track) -> Iterator[np.ndarray]:
    """Speeds, and then posture. Of a left and a right joint, the greater comes first."""
    views = posture.over_time(track)
    across, down, speed = np.split(views["speed"].values, 3, axis=1)
    moves = across + 1j * down
    about_hips = np.abs(moves - missing.mean(moves[:, HIPS], axis=1)[:, None])
    in_metres = np.linalg.norm(posture.speed(track.body), axis=-1)
    left, up, ahead = np.split(views["own"].values, 3, axis=1)
    heights: tuple[np.ndarray, ...] = views["picture"].values[:, JOINTS:], track.body[..., 1]
    speeds: tuple[np.ndarray, ...] = speed, about_hips, np.maximum(down, 0), np.maximum(-down, 0), in_metres
    for values in (*speeds, left * _OUTWARDS, up, ahead, *heights):
        sides: tuple[np.ndarray, np.ndarray] = values[:, 1::2], values[:, 2::2]
        yield from (values[:, :1], np.fmax(*sides), np.fmin(*sides))
    widths: np.ndarray = track.body[:, 1::2] - track.body[:, 2::2]
    yield np.linalg.norm(widths, axis=-1)
    yield views["angles"].values
