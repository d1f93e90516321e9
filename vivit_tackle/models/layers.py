"""Linear layers, LayerNorm and GELU, written so that they pass over the tokens as few times as they can.

Outside the matrix products, a step's time goes on reading and writing tokens. Weights are far fewer, so whatever can
be done to the weights instead is done there.
"""

import functools
import math
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Activation = Literal["gelu_tanh", "gelu_erf"]
Rows = Float[Array, "... width"]


class ScaleAndBias(NamedTuple):
    """x -> x * scale + bias."""

    scale: Float[Array, "width"] | float
    bias: Float[Array, "width"]


class Linear(NamedTuple):
    """x -> x @ kernel + bias, in the type of x. It multiplies in bfloat16 if either of the two has that type."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, "outputs"]

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return (self.product(x) + self.bias).astype(x.dtype)

    def product(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        """Without the bias."""
        rows = self.narrowed(x).reshape(-1, x.shape[-1])
        return jnp.dot(rows, self.kernel.astype(rows.dtype), preferred_element_type=x.dtype).reshape(*x.shape[:-1], -1)

    def narrowed(self, x: Rows) -> Rows:
        return x.astype(jnp.bfloat16) if self.kernel.dtype == jnp.bfloat16 else x

    def after(self, first: ScaleAndBias | None) -> "Linear":
        """The one layer that does `first` and then this."""
        if first is None:
            return self
        shift = jnp.dot(first.bias, self.kernel, precision="highest")
        return Linear((jnp.reshape(first.scale, (-1, 1)) * self.kernel).astype(self.kernel.dtype), self.bias + shift)

    def times(self, factor: float) -> "Linear":
        return Linear(self.kernel * factor, self.bias * factor)


class Dense(nn.Module):
    """Holds a linear layer's parameters in Scenic's shapes, and gives them as one matrix and one vector."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @nn.compact
    def __call__(self) -> Linear:
        rows, columns = math.prod(self.inputs), math.prod(self.outputs)
        xavier = nn.initializers.xavier_uniform()
        kernel = self.param("kernel", lambda key: xavier(key, (rows, columns)).reshape(self.inputs + self.outputs))
        bias = self.param("bias", nn.initializers.zeros, self.outputs)
        return Linear(kernel.reshape(rows, columns), bias.reshape(columns))


class LayerNorm(nn.Module):
    """Gives its result, and what is left for the next layer to do to it: if `folded`, the scale and the bias."""

    epsilon: float
    folded: bool

    @nn.compact
    def __call__(self, x: Rows) -> tuple[Rows, ScaleAndBias | None]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        rows = _standardise(x, self.epsilon)
        return (rows, ScaleAndBias(scale, bias)) if self.folded else ((rows * scale + bias).astype(x.dtype), None)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _standardise(x: Rows, epsilon: float) -> Rows:
    """Its gradient is worked out from its result, which the next layer keeps anyway."""
    return _standardise_forward(x, epsilon)[0]


def _standardise_forward(x: Rows, epsilon: float) -> tuple[Rows, tuple[Rows, Array]]:
    dtype, x = x.dtype, x.astype(jnp.float32)
    mean = _mean(x)
    inverse_sd = jax.lax.rsqrt(jnp.maximum(_mean(x * x) - mean * mean, 0) + epsilon)
    y = ((x - mean) * inverse_sd).astype(dtype)
    return y, (y, inverse_sd)


def _standardise_backward(epsilon: float, kept: tuple[Rows, Array], gradient: Rows) -> tuple[Rows]:
    y, inverse_sd, gradient = (array.astype(jnp.float32) for array in (*kept, gradient))
    return ((inverse_sd * (gradient - _mean(gradient) - y * _mean(gradient * y))).astype(kept[0].dtype),)


_standardise.defvjp(_standardise_forward, _standardise_backward)


def _mean(x: Rows) -> Float[Array, "... 1"]:
    return x.mean(axis=-1, keepdims=True)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def gelu(x: Rows, bias: Float[Array, "width"], activation: Activation) -> Rows:
    """GELU(z) = z Phi(z) of z = x + bias, in float32. Its gradient is worked out afresh, so that only x is kept."""
    z = x + bias
    return (z * _normal(z, activation)[0]).astype(x.dtype)


def _gelu_backward(activation: Activation, kept: tuple[Rows, Array], gradient: Rows) -> tuple[Rows, Array]:
    # Without these barriers, XLA stores what the two directions share, and the gradient in float32 as well.
    (x, bias), gradient = jax.lax.optimization_barrier((kept, gradient))
    z = x + bias
    distribution, density = _normal(z, activation)
    by_x = jax.lax.optimization_barrier((gradient * (distribution + z * density)).astype(x.dtype))
    return by_x, by_x.reshape(-1, len(bias)).sum(axis=0, dtype=bias.dtype)


gelu.defvjp(lambda x, bias, activation: (gelu(x, bias, activation), (x, bias)), _gelu_backward)


def _normal(z: Rows, activation: Activation) -> tuple[Rows, Rows]:
    """Phi(z), exact or as Hendrycks and Gimpel approximate it, and its derivative."""
    if activation == "gelu_erf":
        return (1 + jax.lax.erf(z * 0.5**0.5)) / 2, jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    slope, cubic = math.sqrt(2 / math.pi), 0.044715
    tanh = jnp.tanh(slope * (z + cubic * z**3))
    return (1 + tanh) / 2, (1 - tanh * tanh) * slope * (1 + 3 * cubic * z * z) / 2
