"""How the model's arithmetic is done on each kind of device."""

import dataclasses
import re
from collections.abc import Callable

import jax

from vivit_tackle.models.attention import Kernel
from vivit_tackle.progress import log

_refused: set[Kernel] = set()


@dataclasses.dataclass(frozen=True)
class Compute:
    """Every choice gives the same logits, to within the rounding of its type."""

    dtype: str = "float32"  # of the tokens; weights, sums, normalisation and GELU stay float32
    attention: Kernel = "xla"
    remat: bool = False
    # LayerNorm's scale and bias go into the next layer's weights. That saves passes over the tokens for their
    # gradients, and costs a copy of the weights.
    folded: bool = False

    @classmethod
    def on(cls, device: jax.Device, precision: str, remat: bool = False) -> "Compute":
        """The quickest way that a device has. Fused attention is for bfloat16, on a TPU or on Ampere or newer."""
        fused: Kernel = "splash" if device.platform == "tpu" else "cudnn" if _is_ampere_or_newer(device) else "xla"
        if precision == "auto":
            precision = "float32" if fused == "xla" else "bfloat16"
        return cls(precision, fused if precision == "bfloat16" else "xla", remat)

    @classmethod
    def on_this_device(cls, precision: str, remat: bool = False) -> "Compute":
        return cls.on(jax.local_devices()[0], precision, remat)

    def attempt[T](self, work: Callable[["Compute"], T]) -> T:
        """Gives `work(self)`. If the device refuses the fused attention, says so once and works without it."""
        if self.attention == "xla" or self.attention in _refused:
            return work(dataclasses.replace(self, attention="xla"))
        try:
            return jax.block_until_ready(work(self))
        except Exception as error:  # JAX's checks, Pallas, the compiler and the first run each have their own kind
            if is_out_of_memory(error):
                raise
            cause = first_line(error)
        result = work(dataclasses.replace(self, attention="xla"))  # a fault that has another cause comes again here
        _refused.add(self.attention)
        name = {"cudnn": "cuDNN's flash attention", "splash": "Splash attention"}[self.attention]
        log.warning("%s does not work here (%s). Going on without it, which is slower.", name, cause)
        return result


def is_out_of_memory(error: Exception) -> bool:
    """Whether fewer clips might help. They do not if one block of a kernel overflows a TPU's fast memory, vmem."""
    is_exhausted = any(sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Out of memory"))
    return isinstance(error, MemoryError) or (is_exhausted and "vmem" not in str(error).lower())


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:160]


def _is_ampere_or_newer(device: jax.Device) -> bool:
    """NVIDIA's cards have a capability such as 8.0, and AMD's one such as gfx90a."""
    capability = device.compute_capability if device.platform == "gpu" else ""
    return bool(re.fullmatch(r"\d+\.\d+", capability)) and float(capability) >= 8
