"""A ViViT with its weights."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax
import msgspec
import numpy as np
from jaxtyping import Array, Float
from numpy._core._multiarray_umath import __cpu_features__

from vivit_tackle.athlete.sight import Sight
from vivit_tackle.classifiers.interface import Reasons
from vivit_tackle.config.settings import Precision
from vivit_tackle.errors import InputError, setting
from vivit_tackle.models.compute import Compute
from vivit_tackle.models.relevance import relevance
from vivit_tackle.models.vivit import HEAD, Architecture, Output, Params, ViViT, narrowed, param_shapes
from vivit_tackle.scoring.familiarity import Traits
from vivit_tackle.video.window import Clip, Clips

# Clips go through the model about this many tokens at a time, so that any number of them fits memory.
_TOKENS_AT_ONCE = 4096
_WORTH_ROUNDING = 10**7  # weights


@dataclasses.dataclass(frozen=True, eq=False)
class ViViTClassifier:
    """Without a head, the weights give only features, and the architecture's `classes` means nothing."""

    kind: ClassVar[str] = "vivit"

    architecture: Architecture
    params: Params = dataclasses.field(repr=False)
    precision: Precision = "float32"

    def __str__(self) -> str:
        head = f"{self.architecture.classes} classes" if HEAD in self.params else "no head"
        return f"{sum(leaf.size for leaf in jax.tree.leaves(self.params)):,} parameters, {head}"

    def describe(self) -> dict[str, Any]:
        return {"architecture": self.architecture, "has_head": HEAD in self.params, "precision": self.precision}

    @classmethod
    def restore(cls, description: dict[str, Any], read: Callable[[Params], Params]) -> Self:
        fields = [description.get(key) for key in ("architecture", "has_head", "precision")]
        architecture, has_head, precision = msgspec.convert(fields, tuple[Architecture, bool, Precision])
        return cls(architecture, read(param_shapes(architecture, has_head)), precision)

    def check(self, shape: tuple[int, ...]) -> None:
        own, tubelet, grid = self.architecture.grid, self.architecture.tubelet, self.architecture.grid_for(shape)
        if grid is None or own not in (grid, (np.prod(grid),)):
            takes = _times(np.multiply(own, tubelet)) if len(own) == 3 else f"{own[0]} tubelets of {_times(tubelet)}"
            raise InputError(f"This model takes clips of {takes}, not {_times(shape[:3])}.")

    def logits(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch classes"]:
        if HEAD not in self.params:
            raise InputError(f"These weights have no head, so they give no logits. Train from them: {setting('init')}.")
        return self._forward([sight.clip for sight in sights], "logits")

    def embed(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch width"]:
        """The class token, as the head reads it."""
        return self._forward([sight.clip for sight in sights], "features")

    def tokens(self, clips: Clips) -> Float[np.ndarray, "batch tokens width"]:
        return self._forward(list(clips), "tokens")

    def reasons(self, sight: Sight, points: Sequence[float]) -> Reasons:
        logits, streams = self._run(sight.clip[None], "logits")
        tiles = relevance(self.architecture, self._on_device, streams, jax.device_put(np.array(points, np.float32)))
        return Reasons(np.asarray(logits)[0], np.asarray(tiles).reshape(self.architecture.grid))

    def traits(self, sight: Sight) -> Traits:
        return {}

    @property
    def is_rounded(self) -> bool:
        """Some CPUs multiply bfloat16 twice as fast as float32, and only a large model gains by it."""
        has_bfloat16 = jax.default_backend() == "cpu" and __cpu_features__.get("AVX512BF16", False)
        return has_bfloat16 and self.precision == "auto" and self.architecture.weights > _WORTH_ROUNDING

    def _forward(self, clips: Sequence[Clip], output: Output) -> np.ndarray:
        size = max(1, min(len(clips), _TOKENS_AT_ONCE // self.architecture.tokens))
        width, tokens = self.architecture.width, self.architecture.tokens
        shape = {"logits": [self.architecture.classes], "features": [width], "tokens": [tokens, width]}[output]
        outputs = np.zeros((len(clips), *shape), np.float32)
        for start in range(0, len(clips), size):
            # The last chunk overlaps the one before, so that all have one shape and one compilation.
            chunk = slice(min(start, len(clips) - size), start + size)
            outputs[chunk] = self._run(np.stack(clips[chunk]), output)[0]
        return outputs

    def _run(self, clips: Clips, output: Output) -> tuple[Array, Sequence[Array]]:
        def run(compute: Compute) -> tuple[Array, Sequence[Array]]:
            return _apply(ViViT(self.architecture, compute), output, self._on_device, clips)

        return Compute.on_this_device(self.precision).attempt(run)

    @functools.cached_property
    def _on_device(self) -> Params:
        return jax.device_put(narrowed(self.params) if self.is_rounded else self.params)


def _times(sizes: tuple[int, ...] | np.ndarray) -> str:
    return " x ".join(map(str, sizes))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(module: ViViT, output: Output, params: Params, clips: Array) -> Any:
    """Logits come with what went into each block. So a clip that is explained gets the very same, from one pass."""
    result, noted = module.apply({"params": params}, clips, output, mutable="intermediates")
    return result, noted["intermediates"]["Transformer"]["streams"] if output == "logits" else ()
