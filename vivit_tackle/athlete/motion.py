"""What moves in a run of frames, once the camera's own movement is taken out."""

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Complex, Float, UInt8

from vivit_tackle.video.frame import Frame, Square

Changed = UInt8[np.ndarray, "... height width"]  # 1 where a pixel of the small picture has changed
Warp = Float[np.ndarray, "3 3"]  # of the small picture's pixels

_POINTS_ALONG = 24  # the longer side, that are tracked to find the camera's movement
_LEAST_POINTS = 6
_WELL_FITTED = 0.85  # of the points: if so many agree, no change of perspective is sought
_STILL = 0.15  # pixels: a camera that seems to move less has not moved
_APART = 2  # frames, so that a small athlete moves by more than a pixel
_CHANGE = 10  # of 255, beyond all that was around a pixel before
_SAMPLED = 6  # frames, from one to the next of those by which a stretch is told to be idle
_LEAST_ACTION = 3e-4  # of the pixels, that change between two of those if anyone does anything
_LEAST_STIR = 0.002  # of a square's pixels
_NEAR, _SAME = np.ones((3, 3), np.uint8), np.eye(3)


class Step(NamedTuple):
    """What the camera does to a still thing's place: z -> turn * z + shift."""

    turn: complex
    shift: complex


class _Look:
    """What is worked out of one frame, or of it and another. It is kept as long as the frame is."""

    def __init__(self, frame: Frame) -> None:
        # Without the blur, a thin line would change with how it falls on the pixels.
        self.picture = cv2.GaussianBlur(frame.small, (5, 5), 1.0)
        self.grey = cv2.cvtColor(self.picture, cv2.COLOR_RGB2GRAY)
        self._cameras = weakref.WeakKeyDictionary[_Look, tuple[Warp, Warp]]()
        self._changes = weakref.WeakKeyDictionary[_Look, dict[bytes, Changed]]()

    def camera_since(self, other: "_Look") -> tuple[Warp, Warp]:
        if other not in self._cameras:
            self._cameras[other] = (_SAME, _SAME) if self._is_like(other) else _camera(other.grey, self.grey)
        return self._cameras[other]

    def changed_since(self, other: "_Look", warp: Warp) -> Changed:
        known, key = self._changes.setdefault(other, {}), warp.tobytes()
        if key not in known:
            known[key] = 0 * self.grey if self._is_like(other) else _changed(other.picture, self.picture, warp)
        return known[key]

    def _is_like(self, other: "_Look") -> bool:
        return cv2.norm(self.picture, other.picture, cv2.NORM_INF) <= _CHANGE / 2


_looks = weakref.WeakKeyDictionary[Frame, _Look]()


def _look(frame: Frame) -> _Look:
    return _looks.get(frame) or _looks.setdefault(frame, _Look(frame))


def is_idle(frames: Sequence[Frame]) -> bool:
    """Whether nothing moves but the camera. It goes by a few of the frames, and converts no other."""
    for before, after in itertools.pairwise([*frames[:-1:_SAMPLED], frames[-1]]):
        if before.size != after.size:
            return False
        one, other = _look(before), _look(after)
        if other.changed_since(one, other.camera_since(one)[1]).mean() > _LEAST_ACTION:
            return False
    return True


class Motion:
    def __init__(self, frames: Sequence[Frame]) -> None:
        self.scale, looks = frames[0].small_scale, list(map(_look, frames))
        steps = [after.camera_since(before) for before, after in itertools.pairwise(looks)]
        rigid = list(itertools.accumulate(steps, lambda total, step: step[0] @ total, initial=_SAME))
        turns, shifts = (np.array(rigid)[:, :2, column] @ [1, 1j] for column in (0, 2))
        # From a place in the first frame to the same still thing's place in each. To OpenCV a pixel's middle is whole.
        self.cameras: Complex[np.ndarray, "time 2"] = np.stack(
            [turns, (shifts + (1 - turns) * (0.5 + 0.5j)) / self.scale], axis=1
        )

        def changed(index: int) -> Changed:
            other = index - _APART if index >= _APART else min(index + _APART, len(frames) - 1)
            between = steps[min(index, other) : max(index, other)]
            warp = functools.reduce(lambda total, step: step[1] @ total, between, _SAME)
            return looks[index].changed_since(looks[other], warp if other < index else np.linalg.pinv(warp))

        self.changed: Changed = np.stack(list(map(changed, range(len(frames)))))

    def stirs(self, index: int, square: Square) -> bool:
        """Whether anything moves in a square."""
        middle, reach = square.centre * self.scale, abs(square.reach) * self.scale
        (top, bottom), (left, right) = np.add.outer([middle.imag, middle.real], [-reach, reach]).clip(0).astype(int)
        return int(self.changed[index, top:bottom, left:right].sum()) > _LEAST_STIR * (2 * reach) ** 2

    def step(self, start: int, end: int) -> Step:
        (first_turn, first_shift), (last_turn, last_shift) = self.cameras[[start, end]]
        return Step(last_turn / first_turn, last_shift - first_shift * last_turn / first_turn)


def _camera(before: np.ndarray, after: np.ndarray) -> tuple[Warp, Warp]:
    """The turn, zoom and shift on which most points agree, and the same or a change of perspective if that is better.

    A plain scene's only corners may be the athlete's. So each is taken only if it explains more of the picture.
    """
    before, still = _exposed_like(before, after), _SAME
    for along, levels in ((_POINTS_ALONG // 2, 0), (_POINTS_ALONG, 3)):  # a few points show that a camera is fixed
        starts, ends = _tracked(before, after, along, levels)
        is_enough = len(starts) >= _LEAST_POINTS
        if is_enough and np.percentile(np.abs(ends - starts).max(axis=1), 60) < _STILL:
            return still, still
    if not is_enough:
        return still, still

    def left(warp: Warp) -> float:
        return cv2.norm(cv2.min(cv2.absdiff(_moved(before, warp, after), after), (8.0,) * 4), cv2.NORM_L1)

    needed = max(_LEAST_POINTS, len(starts) / 6)  # at a cut, fewer agree
    matrix, agreeing = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=0.7, maxIters=200)
    rigid = still if matrix is None or agreeing.sum() < needed else np.vstack([matrix, still[2]])
    error, rigid = min([(left(still), still), (left(rigid), rigid)], key=lambda each: each[0])
    if matrix is not None and agreeing.mean() > _WELL_FITTED:
        return rigid, rigid
    warp, agreeing = cv2.findHomography(starts, ends, cv2.RANSAC, 0.7, maxIters=200)
    return rigid, warp if warp is not None and agreeing.sum() >= 2 * needed and left(warp) < 0.9 * error else rigid


def _tracked(before: np.ndarray, after: np.ndarray, along: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The points of a grid that can be found again, and where they go."""
    gap = max(before.shape) / along
    rows, columns = np.mgrid[gap / 2 : before.shape[0] : gap, gap / 2 : before.shape[1] : gap]
    starts = np.stack([columns, rows], axis=-1).reshape(-1, 2).astype(np.float32)
    if not len(starts):
        return starts, starts
    enough = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, starts, starts.copy(), winSize=(13, 13), maxLevel=levels, criteria=enough, minEigThreshold=2e-4
    )
    return starts[found[:, 0] == 1], ends[found[:, 0] == 1]


def _moved(picture: np.ndarray, warp: Warp, behind: np.ndarray) -> np.ndarray:
    return cv2.warpPerspective(picture, warp, picture.shape[1::-1], behind.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def _exposed_like(picture: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Takes out a flicker of the lights, or the camera's own change of exposure."""
    own, wanted = (each[::8, ::8].astype(np.float32) for each in (picture, other))
    is_lit = (own > 16) & (own < 240)
    gain = float(np.median(wanted[is_lit] / own[is_lit])) if is_lit.any() else 1.0
    return picture if abs(gain - 1) < 0.01 else cv2.convertScaleAbs(picture, alpha=gain)


def _changed(before: np.ndarray, after: np.ndarray, warp: Warp) -> Changed:
    before = _exposed_like(before, after)
    changed = _beyond(before, after)  # a border or a caption does not move with the scene
    return changed if np.allclose(warp, np.eye(3)) else changed & _beyond(_moved(before, warp, after), after)


def _beyond(before: np.ndarray, after: np.ndarray) -> Changed:
    """An edge that is a pixel off, by the lens or by rounding, has not changed."""
    beyond = cv2.max(cv2.subtract(after, cv2.dilate(before, _NEAR)), cv2.subtract(cv2.erode(before, _NEAR), after))
    return (cv2.inRange(beyond, (0,) * 3, (_CHANGE,) * 3) == 0).view(np.uint8)
