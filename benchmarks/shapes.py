"""What the contenders of a benchmark have in common. This imports neither JAX nor PyTorch."""

import dataclasses
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np


@dataclasses.dataclass(frozen=True)
class Shape:
    frames: int
    size: int
    width: int
    heads: int
    activation: str
    depth: int = 12

    @property
    def tokens(self) -> int:
        return self.frames // 2 * (self.size // 16) ** 2 + 1

    @property
    def forward_flop(self) -> float:
        """The matrix products of the plain model, for one clip. Shortcuts do not lower it."""
        tokens = self.tokens
        block = 12 * tokens * self.width**2 + 2 * tokens**2 * self.width
        return 2 * (self.depth * block + (tokens - 1) * 2 * 16 * 16 * 3 * self.width)


SHAPES = {"paper": Shape(32, 224, 768, 12, "gelu_pytorch_tanh"), "small": Shape(8, 112, 192, 3, "gelu")}


@dataclasses.dataclass(frozen=True)
class Work:
    shape: Shape
    weights: Path  # a Hub folder of random weights
    clips: int  # a step
    train: bool
    dtype: str

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        size = (self.clips, self.shape.frames, self.shape.size, self.shape.size, 3)
        return np.random.default_rng(0).integers(0, 256, size, np.uint8), np.arange(self.clips) % 2


@dataclasses.dataclass(frozen=True)
class Contender:
    step: Callable[[], object]  # starts one, from uint8 clips on the host
    wait: Callable[[], object]  # until all have finished
    peak_device_bytes: Callable[[], int | None]  # None on a CPU


def flop_rate(multiply: Callable[[], object], size: int) -> float:
    """The best rate of a large matrix product, which stands for the device's limit."""
    return 2 * size**3 / min(timeit.repeat(multiply, number=1, repeat=15))
