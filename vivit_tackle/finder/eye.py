"""What a finder sees a video through. An eye learns nothing: it turns each frame into a row of numbers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Float

from vivit_tackle.finder.moments import Moments
from vivit_tackle.video.frame import Frame

Motion = Float[np.ndarray, "moments columns"]  # NaN where something could not be seen


@dataclasses.dataclass(frozen=True)
class Columns:
    """First come sizes of change: in the whole picture's pixels, in looks and in the joints. Then comes posture."""

    count: int
    looks: int  # those before it are of pixels and looks
    changes: int

    @property
    def has_joints(self) -> bool:
        return self.looks < self.count

    @property
    def rest(self) -> Float[np.ndarray, "columns"]:
        """The row of a moment in which nothing moves, and nobody is seen."""
        return np.where(np.arange(self.count) < self.changes, 0, np.nan).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Views:
    """What a head learns from one video."""

    each: Sequence[Motion]  # of each frame: as the video is, and then altered
    cuts: Motion  # rows as of jumps to other times and scenes
    noise: Motion  # rows as of a scene in which only the sensor's noise or the camera moves


class Eye(Protocol):
    @property
    def columns(self) -> Columns: ...

    @property
    def identity(self) -> tuple[object, ...]:
        """All that decides its rows."""

    def rows(self, frames: Sequence[Frame]) -> Motion:
        """One for each frame of a stretch. The first has no change."""

    def views(self, moments: Moments, count: int, rng_of: Callable[[int], np.random.Generator]) -> Views:
        """At most `count` views, each with its own randomness."""
