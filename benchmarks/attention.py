"""Times fused attention kernels on a Hopper GPU, at the shape of one block in the paper's train step.

python -m benchmarks.attention
"""

import functools
import timeit
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.gpu import attention_mgpu

from benchmarks.shapes import SHAPES
from vivit_tackle.models import attention
from vivit_tackle.models.compute import first_line

_SHAPE, _CLIP_COUNT, _CALL_COUNT = SHAPES["paper"], 16, 20
_PADDED_LENGTH = _SHAPE.tokens + attention.padding(_SHAPE.tokens, "cudnn")

type Kernel = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def list_kernels() -> dict[str, tuple[Kernel, int]]:
    """Each kernel with the token count that it is given. One that ignores the padding is a bound, and not exact."""
    unmasked = functools.partial(jax.nn.dot_product_attention, scale=1.0, implementation="cudnn")
    kernels: dict[str, tuple[Kernel, int]] = {
        "cuDNN, padded, length mask": (functools.partial(attention.cudnn, length=_SHAPE.tokens), _PADDED_LENGTH),
        "cuDNN, not padded": (unmasked, _SHAPE.tokens),
        "cuDNN, padded, no mask (inexact)": (unmasked, _PADDED_LENGTH),
    }
    for block_size in (64, 128):
        config = attention_mgpu.TuningConfig(
            block_q=64,
            block_kv=block_size,
            max_concurrent_steps=2,
            compute_wgs_bwd=2,
            block_q_dkv=block_size,
            block_kv_dkv=64,
            block_q_dq=64,
            block_kv_dq=block_size,
        )
        kernel = functools.partial(attention_mgpu.attention, config=config)
        kernels[f"Pallas FlashAttention-3, blocks of {block_size}, no mask (inexact)"] = (kernel, _PADDED_LENGTH)
    return kernels


def time_kernel(kernel: Kernel, token_count: int) -> list[float]:
    """Milliseconds for the forward pass, and for both passes."""
    shape = (4, _CLIP_COUNT, token_count, _SHAPE.heads, _SHAPE.width // _SHAPE.heads)
    arrays = list(jax.random.normal(jax.random.key(0), shape, jnp.bfloat16) / 2)

    def run_both_passes(*arrays: jax.Array) -> object:
        output, compute_gradients = jax.vjp(kernel, *arrays[:3])
        return output, compute_gradients(arrays[3])

    def time_calls(function: Callable[..., object]) -> float:
        def run_calls() -> None:
            jax.block_until_ready([function(*arrays) for _ in range(_CALL_COUNT)])

        return 1000 * min(timeit.repeat(run_calls, number=1, repeat=5)) / _CALL_COUNT

    return [time_calls(jax.jit(lambda *arrays: kernel(*arrays[:3]))), time_calls(jax.jit(run_both_passes))]


def main() -> None:
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}.\n")
    print("| kernel | forward, ms | forward and backward, ms |\n|---|---|---|")
    for name, (kernel, token_count) in list_kernels().items():
        try:
            print("| {} | {:.2f} | {:.2f} |".format(name, *time_kernel(kernel, token_count)), flush=True)
        except Exception as error:  # Pallas, cuDNN and XLA each raise their own types
            print(f"| {name} | failed: {first_line(error)} | |", flush=True)


if __name__ == "__main__":
    main()
