"""What each tubelet adds to a ViViT's verdict, from the one pass that gave the verdict.

The head reads only the class token, which hears of a tubelet only by attending to its token in each block. So the
class token's own way through the blocks is run again, with every other token moved from the clip's mean token to
where it was. These are integrated gradients (Sundararajan et al.) along that way, which is a small share of the work.
"""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vivit_tackle.models.compute import Compute
from vivit_tackle.models.vivit import HEAD, Architecture, EncoderBlock, Params, Tokens

ClassTokens = Float[Array, "points width"]


def relevance(
    architecture: Architecture, params: Params, streams: Sequence[Tokens], points: Float[Array, "points"]
) -> Float[Array, "tokens"]:
    """In log-odds of the second class. `streams` went into each block, for one clip. `points` are from 0 to 1."""
    blocks = [params["Transformer"][f"encoderblock_{index}"] for index in range(architecture.depth)]
    tokens = [_first(streams[0], points)]
    for block, stream in zip(blocks, streams, strict=True):
        tokens.append(_onwards(architecture, block, stream, tokens[-1], points))
    slope, total = _head_slope(architecture, params["Transformer"]["encoder_norm"], params[HEAD], tokens.pop())
    for block, stream, token in reversed(list(zip(blocks, streams, tokens, strict=True))):
        slope, total = _back(architecture, block, stream, token, points, slope, total)
    return total


@jax.jit
def _first(stream: Tokens, points: Array) -> ClassTokens:
    return jnp.tile(stream[0, :1].astype(jnp.float32), (len(points), 1))


@functools.partial(jax.jit, static_argnums=0)
def _onwards(architecture: Architecture, block: Params, stream: Tokens, token: ClassTokens, points: Array) -> Array:
    """A point is one share for all the tokens, or has one for each."""
    others = stream[0, 1 : 1 + architecture.tokens].astype(jnp.float32)
    mean, module = others.mean(axis=0), EncoderBlock(architecture, Compute(), 0.0, class_token_only=True)

    def at(point: tuple[Array, Array]) -> Array:
        own, shares = point
        moved = jnp.concatenate([own[None], mean + shares.reshape(-1, 1) * (others - mean)])
        return jnp.asarray(module.apply({"params": block}, moved[None]))[0, 0]

    return jax.lax.map(jax.checkpoint(at), (token, points))  # one at a time, which fits a CPU's cache


@functools.partial(jax.jit, static_argnums=0)
def _head_slope(architecture: Architecture, norm: Params, head: Params, token: ClassTokens) -> tuple[Array, Array]:
    def margin(token: ClassTokens) -> Array:
        return jnp.diff(nn.LayerNorm(architecture.epsilon).apply({"params": norm}, token) @ head["kernel"])[:, 0].mean()

    return jax.grad(margin)(token), jnp.zeros(architecture.tokens)


@functools.partial(jax.jit, static_argnums=0)
def _back(
    architecture: Architecture,
    block: Params,
    stream: Tokens,
    token: ClassTokens,
    points: Array,
    slope: ClassTokens,
    total: Array,
) -> tuple[ClassTokens, Array]:
    shares = jnp.tile(points[:, None], architecture.tokens)
    slope, by_share = jax.vjp(functools.partial(_onwards, architecture, block, stream), token, shares)[1](slope)
    return slope, total + by_share.sum(axis=0)
