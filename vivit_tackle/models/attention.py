"""Softmax attention, computed in whichever way suits the device and the number of tokens.

Tokens are padded once, before the first block. Only the first `length` of them are attended to.
"""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Heads = Float[Array, "batch tokens heads depth"]
Kernel = Literal["xla", "cudnn", "splash"]

# Above this many tokens, all the heads' weights together no longer fit a cache, or at length memory.
_LONG = 512
_QUERY_PARTS = 4  # of a long head, so that the weights of one part fit a CPU's cache
_ROUND = 32  # rows of a round length are a tenth quicker on a CPU than rows of 3,137
_TILE = 128  # tokens, in which the fused kernels work
_LARGEST_BLOCK = 640  # of splash attention, whose scores for a block must fit the TPU's fast memory


def padding(length: int, kernel: Kernel) -> int:
    """How many tokens `attend` wants added to a clip of this length."""
    if kernel != "xla":
        return -length % _TILE
    return -length % _ROUND if length > _LONG else 0


def attend(query: Heads, key: Heads, value: Heads, *, length: int, kernel: Kernel) -> Heads:
    """softmax(Q K^T) V for each head. The queries have already been divided by sqrt(depth)."""
    depth = query.shape[-1]
    if kernel == "cudnn" and depth % 8 == 0 and depth <= 128:
        return cudnn(query, key, value, length)
    if kernel == "splash":
        return splash(query, key, value, length)
    return by_head(query, key, value, length) if length > _LONG else batched(query, key, value, length)


def cudnn(query: Heads, key: Heads, value: Heads, length: int) -> Heads:
    """cuDNN's flash attention, for Ampere and newer GPUs."""
    key, value = (_with_no_gradient_from(length, heads) for heads in (key, value))
    lengths = jnp.full(len(query), length, jnp.int32)
    return jax.nn.dot_product_attention(
        query, key, value, scale=1.0, key_value_seq_lengths=lengths, implementation="cudnn"
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _with_no_gradient_from(length: int, heads: Heads) -> Heads:
    """cuDNN does not promise to write the gradients of masked tokens, and the weights' gradients sum over them."""
    return heads


_with_no_gradient_from.defvjp(
    lambda _, heads: (heads, None),
    lambda length, _, gradient: (jnp.where(np.arange(gradient.shape[1])[:, None, None] < length, gradient, 0),),
)


def splash(query: Heads, key: Heads, value: Heads, length: int) -> Heads:
    """JAX's splash attention, for TPUs. Anywhere else it is interpreted, which is only of use in a test."""
    from jax.experimental.pallas.ops.tpu import splash_attention  # Pallas takes a second to import

    _, tokens, heads, _ = query.shape
    block = max(size for size in range(_TILE, _LARGEST_BLOCK + 1, _TILE) if tokens % size == 0)
    mask = splash_attention.NumpyMask(np.broadcast_to(np.arange(tokens) < length, (tokens, tokens)))
    kernel = splash_attention.make_splash_mha_single_device(
        splash_attention.MultiHeadMask([mask] * heads),
        block_sizes=splash_attention.BlockSizes(*[block] * 8),  # type: ignore[arg-type]
        interpret=jax.default_backend() != "tpu",
    )
    return jax.vmap(kernel)(*(x.swapaxes(1, 2) for x in (query, key, value))).swapaxes(1, 2)


def batched(query: Heads, key: Heads, value: Heads, length: int) -> Heads:
    """All the heads in one product. Moving them to the front first is what makes it quick on a CPU."""
    return plain(*(x.swapaxes(1, 2) for x in (query, key, value)), length=length).swapaxes(1, 2)


def by_head(query: Heads, key: Heads, value: Heads, length: int) -> Heads:
    """A part of one head at a time, recomputed for the gradient, so that only that part's weights ever exist."""
    batch, _, heads, depth = query.shape
    stacked = [x.swapaxes(1, 2).reshape(batch * heads, -1, depth) for x in (query, key, value)]

    def of_head(head: list[Array]) -> Array:
        queries, keys, values = head
        of_part = jax.checkpoint(lambda part: plain(part, keys, values, length=length))
        return jax.lax.map(of_part, queries.reshape(_QUERY_PARTS, -1, depth))

    return jax.lax.map(of_head, stacked).reshape(batch, heads, -1, depth).swapaxes(1, 2)


def plain(
    query: Float[Array, "... queries depth"],
    key: Float[Array, "... keys depth"],
    value: Float[Array, "... keys depth"],
    *,
    length: int,
) -> Float[Array, "... queries depth"]:
    mask = np.where(np.arange(key.shape[-2]) < length, 0, -np.inf).astype(np.float32)
    scores = jnp.einsum("...qd,...kd->...qk", query, key, preferred_element_type=jnp.float32) + mask
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    # The softmax's division comes after the product, where there are far fewer numbers to divide.
    attended = jnp.einsum("...qk,...kd->...qd", weights.astype(value.dtype), value, preferred_element_type=jnp.float32)
    return (attended / weights.sum(axis=-1, keepdims=True)).astype(value.dtype)
