"""The eye on the whole picture: how much each channel of a frozen ResNet changes from frame to frame."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from vivit_tackle.classifiers.model import digest_of
from vivit_tackle.finder.eye import Columns, Motion, Views
from vivit_tackle.finder.moments import Moments
from vivit_tackle.models.resnet import ResNet
from vivit_tackle.models.vivit import Params
from vivit_tackle.progress import progress_bar
from vivit_tackle.video.frame import Frame
from vivit_tackle.video.picture import Picture, to_square
from vivit_tackle.video.window import squash

_FRAMES_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Architecture:
    image_size: int
    widths: tuple[int, ...]  # of the ResNet's stages
    blocks: int

    def __post_init__(self) -> None:
        sizes = (self.image_size, *self.widths)
        if not (all(8 <= size <= 1024 for size in sizes) and 1 <= len(self.widths) <= 4 and 1 <= self.blocks <= 8):
            raise ValueError(f"no finder has these sizes: {self}")

    def random_backbone(self, key: Array) -> Params:
        return ResNet(self.widths, self.blocks).init(key, jnp.zeros((1, 32, 32, 3), jnp.uint8))["params"]

    @property
    def shapes(self) -> Params:
        return jax.eval_shape(self.random_backbone, jax.random.key(0))


@dataclasses.dataclass(frozen=True, eq=False)
class SceneEye:
    architecture: Architecture
    backbone: Params = dataclasses.field(repr=False)

    @property
    def columns(self) -> Columns:
        return Columns(*[1 + sum(self.architecture.widths)] * 3)

    @functools.cached_property
    def identity(self) -> tuple[object, ...]:
        return self.architecture, digest_of(self.backbone), jax.default_backend()

    def rows(self, frames: Sequence[Frame]) -> Motion:
        return self._motion(to_square(frame.decoded, self.architecture.image_size) for frame in frames)

    def _pictures(self, moments: Moments) -> Iterator[Picture]:
        decoded, name = moments.video.decode(moments.frames), moments.video.path.name
        for _, frame in progress_bar(decoded, name, "frame", total=len(moments.frames), delay=3):
            yield to_square(frame, self.architecture.image_size)

    def _motion(self, pictures: Iterable[Picture]) -> Motion:
        """Few pictures are held at once."""
        pictures, count, last = iter(pictures), 0, None
        parts, pending = [], np.zeros((0, self.columns.count), np.float16)
        while chunk := list(itertools.islice(pictures, _FRAMES_AT_ONCE)):
            count += len(chunk)
            frames = np.stack(chunk + chunk[-1:] * (_FRAMES_AT_ONCE - len(chunk)))
            if last is None:
                last = _stages(self.architecture, self._on_device, frames[:1])
            parts.append(np.array(pending))  # the chunk before, which was worked on while this one was decoded
            pending, last = _changes(self.architecture, self._on_device, frames, last)
        return np.concatenate([*parts, pending])[:count]

    def views(self, moments: Moments, count: int, rng_of: Callable[[int], np.random.Generator]) -> Views:
        size, rng = self.architecture.image_size, rng_of(0)
        wanted, stills = {0, len(moments.frames) // 2, len(moments.frames) - 1}, []

        def keeping_stills(index: int, picture: Picture) -> Picture:
            if index in wanted:
                stills.append(picture)
            return picture

        plain = self._motion(keeping_stills(*each) for each in enumerate(self._pictures(moments)))
        altered = [
            self._motion(map(_view(view, size, rng_of(view)), self._pictures(moments))) for view in range(1, count)
        ]
        first, middle, last = (stills * 3)[:3]
        elsewhere = np.roll(last[::-1, ::-1, ::-1], size // 3, axis=1)
        grainy = [np.clip(middle + rng.normal(0, sd, middle.shape), 0, 255).astype(np.uint8) for sd in (2, 2, 5)]
        shaken = [np.roll(grainy[-1], 1, axis=0), np.roll(grainy[-1], (1, 2), axis=(0, 1))]
        rows = self._motion([last, first, last[:, ::-1], elsewhere, first, middle, *grainy, *shaken])
        return Views([plain, *altered], rows[1:6], rows[6:])

    @functools.cached_property
    def _on_device(self) -> Params:
        return jax.device_put(self.backbone)


def _view(view: int, size: int, rng: np.random.Generator) -> Callable[[Picture], Picture]:
    """Odd views are mirrored, and from the third on they are cropped."""
    height, width = (size * rng.uniform(0.75, 0.95, 2)).astype(int) if view > 1 else (size, size)
    top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
    return lambda picture: squash(picture[top : top + height, left : left + width], size)[:, :: -1 if view % 2 else 1]


@functools.partial(jax.jit, static_argnums=0)
def _stages(architecture: Architecture, params: Params, frames: Array) -> list[Array]:
    stages = ResNet(architecture.widths, architecture.blocks).apply({"params": params}, frames)
    return [frames.astype(jnp.float32) / 255, *stages]


@functools.partial(jax.jit, static_argnums=0)
def _changes(architecture: Architecture, params: Params, frames: Array, last: list[Array]) -> tuple[Array, list[Array]]:
    """The mean change in the pixels, and the RMS change in each channel."""
    stages = _stages(architecture, params, frames)
    pixels, *maps = (jnp.diff(stage, axis=0, prepend=before) for stage, before in zip(stages, last, strict=True))
    columns = [jnp.abs(pixels).mean(axis=(1, 2, 3))[:, None], *(jnp.sqrt((m**2).mean(axis=(1, 2))) for m in maps)]
    return jnp.concatenate(columns, axis=1).astype(jnp.float16), [stage[-1:] for stage in stages]
