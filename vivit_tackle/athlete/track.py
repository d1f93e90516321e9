"""Where the athlete is in each frame of a window, and the crop that keeps them in view."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import scipy.ndimage
from jaxtyping import Bool, Complex, Float

from vivit_tackle.athlete.pose import Pose
from vivit_tackle.athlete.skeleton import JOINTS, MIRRORED
from vivit_tackle.video.frame import Square

# A joint is missing if it is less likely to be in view, if it is less sharp, or if the whole body is less clear.
_SEEN, _SHARP, _CLEAR = 0.2, 0.2, 0.38
_SMOOTHING = 3.0  # frames, for the crop's middle. Its size changes three times more slowly.
_MOST_GROWTH = 0.35  # of the crop's log size, from its median


@dataclasses.dataclass(frozen=True, eq=False)
class Track:
    """Places are as in `frame.py`. What is missing is NaN."""

    joints: Complex[np.ndarray, "time joints"]
    body: Float[np.ndarray, "time joints 3"]  # metres from the hips: across, down and away from the camera
    squares: Complex[np.ndarray, "time 2"]  # the crop's centre and reach
    cameras: Complex[np.ndarray, "time 2"]  # the turn and shift from a still thing's first place to its place now
    size: complex  # the picture's width plus i times its height, in pixels
    share: float = 1.0  # of all that moves, which is the athlete's; 1 if they were pointed out

    @classmethod
    def of(cls, poses: Mapping[int, Pose], squares: Mapping[int, Square], cameras: np.ndarray, size: complex) -> Self:
        joints, body = np.full((len(cameras), JOINTS), np.nan, complex), np.full((len(cameras), JOINTS, 3), np.nan)
        for index, pose in poses.items():
            seen = (pose.seen >= _SEEN) & (pose.heat >= _SHARP) & (pose.clarity >= _CLEAR)
            joints[index, seen], body[index, seen] = pose.joints[seen], pose.body[seen]
        crop = _steady(squares, cameras) if squares else np.full((len(cameras), 2), np.nan, complex)
        return cls(joints, body, crop, cameras, size)

    def __len__(self) -> int:
        return len(self.joints)

    def __getitem__(self, frames: slice | Sequence[int] | np.ndarray) -> Self:
        return dataclasses.replace(self, **{name: each[frames] for name, each in vars(self).items() if np.ndim(each)})

    @property
    def longest(self) -> float:
        return max(self.size.real, self.size.imag)

    @property
    def corner(self) -> complex:
        """The picture's bottom right one."""
        return self.size / self.longest

    @property
    def is_followed(self) -> bool:
        return bool(np.isfinite(self.squares).all())

    @property
    def posed(self) -> Bool[np.ndarray, "time"]:
        return np.isfinite(self.joints).any(axis=1)

    @property
    def has_joints(self) -> bool:
        return bool(self.posed.any())

    def square(self, index: int) -> Square:
        return Square(*self.squares[index].tolist())

    def steady_joints(self) -> Complex[np.ndarray, "time joints"]:
        """As a camera that had kept still would have seen them."""
        return (self.joints - self.cameras[:, 1:]) / self.cameras[:, :1]

    def without_joints(self) -> Self:
        return dataclasses.replace(self, joints=self.joints * np.nan, body=self.body * np.nan)

    def on_whole_picture(self) -> Self:
        """With a crop that is as steady as any, and holds about all of the picture."""
        whole = dict.fromkeys(range(len(self)), Square(self.corner / 2, 0.5))
        return dataclasses.replace(self, squares=_steady(whole, self.cameras))

    def mirrored(self) -> Self:
        """About the picture's left edge."""
        squares, cameras = np.conj(self.squares) * [-1, 1], np.conj(self.cameras) * [1, -1]
        joints, body = -np.conj(self.joints[:, MIRRORED]), self.body[:, MIRRORED] * [-1, 1, 1]
        return dataclasses.replace(self, joints=joints, body=body, squares=squares, cameras=cameras)


def _steady(squares: Mapping[int, Square], cameras: np.ndarray) -> Complex[np.ndarray, "time 2"]:
    """A square for every frame, that glides over the scene however the camera shakes."""
    known, (turns, shifts) = sorted(squares), cameras.T
    centres, reaches = np.array([squares[index] for index in known]).T
    sizes = np.log(np.abs(reaches / turns[known]))
    sizes = np.median(sizes) + (sizes - np.median(sizes)).clip(-_MOST_GROWTH, _MOST_GROWTH)

    def smooth(values: np.ndarray, sd: float) -> np.ndarray:
        return scipy.ndimage.gaussian_filter1d(np.interp(range(len(cameras)), known, values), sd, mode="nearest")

    centres = smooth((centres - shifts[known]) / turns[known], _SMOOTHING)
    roll = smooth(np.unwrap(np.angle(turns))[known], 3 * _SMOOTHING)  # a slow one is no shake, and is left as it is
    return np.stack([centres * turns + shifts, np.exp(smooth(sizes, 3 * _SMOOTHING) - 1j * roll) * turns], axis=1)
