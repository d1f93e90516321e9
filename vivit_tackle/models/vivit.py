"""The unfactorised ViViT of Arnab et al. (Model 1), with the parameter names of the original in Scenic."""

import dataclasses
import functools
import math
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from vivit_tackle.errors import InputError
from vivit_tackle.models import attention, layers
from vivit_tackle.models.compute import Compute
from vivit_tackle.models.layers import Dense, LayerNorm, ScaleAndBias

Params = dict[str, Any]
Tokens = Float[Array, "batch tokens width"]
Output = Literal["logits", "features", "tokens"]  # features are what the head reads, and tokens the tubelets' own

HEAD = "output_projection"
MAX_BYTES = 8 * 2**30
_MAX_DEPTH = 128


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The defaults are ViViT-B 16x2 for Kinetics-400."""

    width: int = 768
    depth: int = 12
    heads: int = 12
    mlp_width: int = 3072
    tubelet: tuple[int, int, int] = (2, 16, 16)
    # Tubelets along time, rows and columns. Just their number, where a file does not say how they lie.
    grid: tuple[int, ...] = (16, 14, 14)
    classes: int = 400
    activation: layers.Activation = "gelu_tanh"
    epsilon: float = 1e-6

    def __post_init__(self) -> None:
        sizes = (self.width, self.depth, self.heads, self.mlp_width, self.classes, *self.tubelet, *self.grid)
        if min(sizes) < 1 or self.width % self.heads or len(self.grid) not in (1, 3) or not 0 < self.epsilon < 1:
            raise InputError(f"no ViViT has these sizes: {self}")
        if self.depth > _MAX_DEPTH or 4 * self.weights > MAX_BYTES:
            raise InputError(f"the model is over the limit of {_MAX_DEPTH} blocks or {MAX_BYTES // 2**30} GB")

    @property
    def weights(self) -> int:
        """Leaving out biases and scales, which are few."""
        block = 4 * self.width + 2 * self.mlp_width
        return self.width * (self.depth * block + self.tokens + 3 * math.prod(self.tubelet) + self.classes)

    @property
    def tokens(self) -> int:
        return math.prod(self.grid)

    def grid_for(self, clip_shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """How tubelets tile a clip, or None if they leave a remainder."""
        tiles = [divmod(size, step) for size, step in zip(clip_shape, self.tubelet, strict=False)]
        return None if any(rest for _, rest in tiles) else tuple(count for count, _ in tiles)


class SelfAttention(nn.Module):
    """MSA. Two of its biases need not be added to every token.

    The key's bias moves all of a query's scores alike, which the softmax undoes. The value's comes through the
    softmax's weighted mean unchanged, so it joins the bias of the output.
    """

    architecture: Architecture
    compute: Compute

    @nn.compact
    def __call__(self, x: Tokens, norm: ScaleAndBias | None, class_token_only: bool) -> Tokens:
        width, length = self.architecture.width, 1 + self.architecture.tokens
        heads = (self.architecture.heads, width // self.architecture.heads)
        query, key, value = (Dense((width,), heads, name=name)().after(norm) for name in ("query", "key", "value"))
        query = query.times(heads[1] ** -0.5)
        out = Dense(heads, (width,), name="out")().after(ScaleAndBias(1.0, value.bias))

        if class_token_only:
            # With one query, it is less work to project that query and its result than every token.
            keys, values = (layer.kernel.reshape(width, *heads).astype(x.dtype) for layer in (key, value))
            queries = jnp.einsum("bhd,whd->bhw", query(x[:, 0]).reshape(-1, *heads), keys)
            attended = jnp.einsum("bhw,whd->bhd", attention.plain(queries, x, x, length=length), values)
            return out(attended.reshape(-1, 1, width))
        projected = (
            key.narrowed(y).reshape(*x.shape[:2], *heads) for y in (query(x), key.product(x), value.product(x))
        )
        attended = attention.attend(*projected, length=length, kernel=self.compute.attention)
        return out(attended.reshape(x.shape).astype(x.dtype))


class MlpBlock(nn.Module):
    architecture: Architecture
    dropout: float

    @nn.compact
    def __call__(self, x: Tokens, norm: ScaleAndBias | None) -> Tokens:
        narrow, wide = (self.architecture.width,), (self.architecture.mlp_width,)
        first = Dense(narrow, wide)().after(norm)
        x = layers.gelu(first.product(x), first.bias, self.architecture.activation)
        x = nn.Dropout(self.dropout, deterministic=False)(x)
        return Dense(wide, narrow)()(x)


class EncoderBlock(nn.Module):
    """y = MSA(LN(z)) + z, then MLP(LN(y)) + y."""

    architecture: Architecture
    compute: Compute
    dropout: float
    class_token_only: bool  # the head reads nothing else, so the last block works out nothing else

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        drop = nn.Dropout(self.dropout, deterministic=False)
        norm = functools.partial(LayerNorm, self.architecture.epsilon, self.compute.folded)
        attend = SelfAttention(self.architecture, self.compute, name="MultiHeadDotProductAttention_0")
        x = (x[:, :1] if self.class_token_only else x) + drop(attend(*norm()(x), self.class_token_only))
        return x + drop(MlpBlock(self.architecture, self.dropout)(*norm()(x)))


class Positions(nn.Module):
    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        return x + self.param("pos_embedding", nn.initializers.normal(0.02), (1, *x.shape[1:]))


class Encoder(nn.Module):
    architecture: Architecture
    compute: Compute
    dropout: float

    @nn.compact
    def __call__(self, x: Tokens, all_tokens: bool) -> Float[Array, "batch ... width"]:
        """The class token, or else all the others."""
        x = Positions(name="posembed_input")(x).astype(self.compute.dtype)
        x = nn.Dropout(self.dropout, deterministic=False)(x)
        x = jnp.pad(x, ((0, 0), (0, attention.padding(x.shape[1], self.compute.attention)), (0, 0)))
        names = [f"encoderblock_{index}" for index in range(self.architecture.depth)]
        block = functools.partial(EncoderBlock, self.architecture, self.compute, self.dropout)
        if self.compute.remat and len(names) > 1 and not self.is_initializing():
            x = self._rematerialised(block(class_token_only=False, parent=None), names[:-1], x)
        else:
            for name in names[:-1]:
                x = block(class_token_only=False, name=name)(self._noted(x))
        x = block(class_token_only=not all_tokens, name=names[-1])(self._noted(x))
        x = x[:, 1 : 1 + self.architecture.tokens] if all_tokens else x[:, 0]
        return nn.LayerNorm(self.architecture.epsilon, name="encoder_norm")(x.astype(jnp.float32))

    def _noted(self, x: Tokens) -> Tokens:
        """A caller who makes the collection `intermediates` mutable gets each block's input in it."""
        self.sow("intermediates", "streams", x)
        return x

    def _rematerialised(self, block: EncoderBlock, names: list[str], x: Tokens) -> Tokens:
        """Keeps only each block's input for the gradient. Outside a loop, XLA on a CPU undoes the saving."""
        params = jax.tree.map(lambda *leaves: jnp.stack(leaves), *(self.get_variable("params", name) for name in names))
        keys = jax.random.split(self.make_rng("dropout") if self.dropout else jax.random.key(0), len(names))

        def apply(x: Any, layer: tuple[Params, Array]) -> tuple[Any, None]:
            return block.apply({"params": layer[0]}, x, rngs={"dropout": layer[1]}), None

        return jax.lax.scan(jax.checkpoint(apply, prevent_cse=False), x, (params, keys))[0]


class ViViT(nn.Module):
    architecture: Architecture
    compute: Compute = Compute()
    dropout: float = 0.0  # on activations, and always on: a model for scoring is built with none

    @nn.compact
    def __call__(
        self, clips: UInt8[Array, "batch time height width 3"], output: Output = "logits"
    ) -> Float[Array, "..."]:
        width, tubelet = self.architecture.width, self.architecture.tubelet
        # Accelerators would otherwise round float32 products to fewer bits.
        with jax.default_matmul_precision("float32" if self.compute.dtype == "float32" else None):
            pixels = tubelets(clips, tubelet).astype(jnp.float32) / 127.5 - 1
            x = Dense((*tubelet, 3), (width,), name="embedding")()(pixels.astype(self.compute.dtype))
            cls = self.param("cls", nn.initializers.zeros, (1, 1, width))
            x = jnp.concatenate([jnp.broadcast_to(cls, (len(x), 1, width)), x.astype(jnp.float32)], axis=1)
            x = Encoder(self.architecture, self.compute, self.dropout, name="Transformer")(x, output == "tokens")
            return Dense((width,), (self.architecture.classes,), name=HEAD)()(x) if output == "logits" else x


def tubelets(
    clips: UInt8[Array, "batch time height width 3"], size: tuple[int, int, int]
) -> UInt8[Array, "batch tokens pixels"]:
    """Cuts clips into flat tubelets, in the order time, row, column."""
    batch, time, height, width, _ = clips.shape
    t, h, w = size
    tiles = clips.reshape(batch, time // t, t, height // h, h, width // w, w * 3)
    return tiles.transpose(0, 1, 3, 5, 2, 4, 6).reshape(batch, -1, t * h * w * 3)


def narrowed(params: Params) -> Params:
    """With the blocks' matrices in bfloat16. They then multiply float32 tokens in that type, and sum in float32."""

    def narrow(path: tuple[Any, ...], leaf: Array) -> Array:
        return leaf.astype(jnp.bfloat16) if (path[0].key, path[-1].key) == ("Transformer", "kernel") else leaf

    return jax.tree.map_with_path(narrow, params)


def random_params(architecture: Architecture, key: Array) -> Params:
    t, h, w = architecture.tubelet
    clip = jnp.zeros((1, t * architecture.tokens, h, w, 3), jnp.uint8)  # only the number of tokens matters
    return ViViT(architecture).init(key, clip)["params"]


def param_shapes(architecture: Architecture, has_head: bool = True) -> Params:
    """The parameters' names and shapes, at no cost."""
    shapes = jax.eval_shape(lambda: random_params(architecture, jax.random.key(0)))
    return {name: leaves for name, leaves in shapes.items() if has_head or name != HEAD}
