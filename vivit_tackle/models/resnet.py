"""A ResNet of basic blocks (He et al.), frozen. The contact finder looks at each frame through it."""

import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, DTypeLike, Float, UInt8

from vivit_tackle.models.vivit import Params

Maps = Float[Array, "frames rows columns channels"]

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_SD = np.array([0.229, 0.224, 0.225], np.float32)
_BATCH_NORM_EPSILON = 1e-5


def _draw_kernel(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """He initialization. A matrix gets the same values as the 4-D kernel, and XLA compiles it much faster on a CPU."""
    matrix = nn.initializers.he_normal()(key, (math.prod(shape[:-1]), shape[-1]), dtype)
    return jax.lax.optimization_barrier(matrix).reshape(shape)


class ResNet(nn.Module):
    """Batch normalisation is folded into the convolutions, since nothing here trains."""

    widths: tuple[int, ...]
    blocks: int  # in each stage

    @nn.compact
    def __call__(self, frames: UInt8[Array, "frames height width 3"]) -> list[Maps]:
        """The output of each stage."""

        def convolve(name: str, x: Maps, width: int, kernel: int, stride: int = 1) -> Maps:
            return nn.Conv(width, (kernel, kernel), stride, kernel // 2, kernel_init=_draw_kernel, name=name)(x)

        x = (frames.astype(jnp.float32) / 255 - IMAGENET_MEAN) / IMAGENET_SD
        x = nn.relu(convolve("conv1", x, self.widths[0], 7, 2))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        stages = []
        for stage, width in enumerate(self.widths):
            for block in range(self.blocks):
                name, stride = f"layer{stage + 1}_{block}", 2 if stage and not block else 1
                inner = nn.relu(convolve(f"{name}_conv1", x, width, 3, stride))
                skip = x if stride == 1 else convolve(f"{name}_downsample_0", x, width, 1, stride)
                x = nn.relu(skip + convolve(f"{name}_conv2", inner, width, 3))
            stages.append(x)
        return stages


def from_timm(tensors: Mapping[str, np.ndarray], shapes: Params) -> Params:
    """The parameters of these shapes, from the tensors of a timm or torchvision ResNet."""
    params = {}
    for name in shapes:
        convolution = name.replace("_", ".")
        norm = convolution.replace("conv", "bn").replace("downsample.0", "downsample.1")
        weight, bias, mean, variance = (
            tensors[f"{norm}.{part}"].astype(np.float32) for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = weight / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = tensors[f"{convolution}.weight"].astype(np.float32).transpose(2, 3, 1, 0)
        params[name] = {"kernel": kernel * scale, "bias": bias - mean * scale}
    for path, shape in traverse_util.flatten_dict(shapes).items():
        if params[path[0]][path[1]].shape != shape.shape:
            raise ValueError(f"{path[0]} has another shape than a ResNet-18's")
    return params
