"""Turns the tensors of other formats into ours: Scenic's ViViT, transformers' ViViT, ViT and DINOv2, and timm's ViT."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from flax import traverse_util

from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.errors import InputError, some
from vivit_tackle.models.vivit import HEAD, Architecture, param_shapes
from vivit_tackle.weights.preprocessing import Normalization

Tensors = Mapping[str, np.ndarray]

_BLOCK = r"Transformer/encoderblock_\1/"
_ATTENTION = _BLOCK + "MultiHeadDotProductAttention_0/"
_LAYER = r"(?:encoder\.layer|layers|blocks)\.(\d+)\."
_POSITIONS = "Transformer/posembed_input/pos_embedding"

# A module's names in transformers 4, transformers 5 and timm, and its name in Scenic.
_MODULES = {
    r"embeddings\.cls_token|cls_token": "cls",
    r"embeddings\.position_embeddings|pos_embed": _POSITIONS,
    r"embeddings\.patch_embeddings\.projection|patch_embed\.proj": "embedding",
    _LAYER + r"(?:layernorm_before|norm1)": _BLOCK + "LayerNorm_0",
    _LAYER + r"(?:attention\.attention\.query|attention\.q_proj|attn\.query)": _ATTENTION + "query",
    _LAYER + r"(?:attention\.attention\.key|attention\.k_proj|attn\.key)": _ATTENTION + "key",
    _LAYER + r"(?:attention\.attention\.value|attention\.v_proj|attn\.value)": _ATTENTION + "value",
    _LAYER + r"(?:attention\.output\.dense|attention\.o_proj|attn\.proj)": _ATTENTION + "out",
    _LAYER + r"(?:layernorm_after|norm2)": _BLOCK + "LayerNorm_1",
    _LAYER + r"(?:intermediate\.dense|mlp\.fc1)": _BLOCK + "MlpBlock_0/Dense_0",
    _LAYER + r"(?:output\.dense|mlp\.fc2)": _BLOCK + "MlpBlock_0/Dense_1",
    r"layernorm|norm": "Transformer/encoder_norm",
    r"classifier|head": HEAD,
}
_ACTIVATIONS: dict[str, Literal["gelu_tanh", "gelu_erf"]] = {
    "gelu": "gelu_erf",
    "gelu_fast": "gelu_tanh",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
_TIMM_HEADS = {"tiny": 3, "small": 6, "base": 12, "large": 16}
_INFLATED_FRAMES = 2
# The layer between the class token and a head: transformers' pooler, and Scenic's and timm's pre_logits.
_POOLER = r"(?:vivit\.|vit\.)?pooler\.dense\.\w+|pre_logits[./].+"


def from_scenic(state: Mapping[str, Any]) -> ViViTClassifier:
    """A Scenic training state. It has no config, so the shapes say what the model is."""
    tree = state.get("params") or (state.get("optimizer") or {}).get("target")
    if not isinstance(tree, Mapping):
        raise InputError("it has no weights under optimizer/target or params")
    tensors = traverse_util.flatten_dict(tree.get("params", tree), sep="/")
    heads = _shape(tensors, _ATTENTION.replace(r"\1", "0") + "query/kernel", 3)[1]
    return _classifier(tensors, _measure(tensors, heads))


def from_hub(config: Mapping[str, Any], tensors: Tensors, preprocessor: Mapping[str, Any]) -> ViViTClassifier:
    """Converts a PyTorch model, given its config.json and the config of the processor that it was trained with.

    An empty `preprocessor` selects the range that the model family was pretrained on. An image model is inflated to
    two frames.
    """
    kind = config.get("model_type")
    renamed = _convert_dinov2(tensors) if kind == "dinov2" else _rename(tensors)
    timm = re.fullmatch(r"(?:vit|deit)_(tiny|small|base|large)_patch\d+_\d+", str(config.get("architecture")))
    if timm and config.get("global_pool", "token") == "token":
        heads, activation, epsilon = _TIMM_HEADS[timm[1]], "gelu", 1e-6
        mean, std = (config.get("pretrained_cfg", {}).get(key, 0.5) for key in ("mean", "std"))
        normalization = Normalization(mean=mean, std=std)
    elif kind in ("vivit", "vit", "dinov2"):
        heads = config.get("num_attention_heads", 12)
        activation = config.get("hidden_act", "gelu_fast" if kind == "vivit" else "gelu")
        epsilon = config.get("layer_norm_eps", 1e-12 if kind == "vit" else 1e-6)
        normalization = Normalization.from_processor(preprocessor, kind)
    else:
        raise InputError(f"it is a {kind or config.get('architecture')} model, not a ViViT, a plain ViT or DINOv2")
    if activation not in _ACTIVATIONS:
        raise InputError(f"its activation is {activation}, not a GELU")

    if kind != "vivit":
        _shape(renamed, "embedding/kernel", 4)
        kernel, bias = normalization.fold_into(renamed["embedding/kernel"], renamed.get("embedding/bias", 0))
        renamed |= {"embedding/kernel": _inflate(kernel), "embedding/bias": bias}
    elif preprocessor:
        _shape(renamed, "embedding/kernel", 5)
        _shape(renamed, "embedding/bias", 1)
        kernel, bias = normalization.fold_into(renamed["embedding/kernel"], renamed["embedding/bias"])
        renamed |= {"embedding/kernel": kernel, "embedding/bias": bias}
    architecture = _measure(renamed, heads)
    architecture = dataclasses.replace(
        architecture, grid=_hub_grid(config, architecture), activation=_ACTIVATIONS[activation], epsilon=float(epsilon)
    )
    return _classifier(_split_heads(renamed, architecture), architecture)


def _convert_dinov2(tensors: Tensors) -> dict[str, np.ndarray]:
    """Returns the encoder as a plain ViT under Scenic's names, with each LayerScale folded into its projection.

    A classifier head is dropped: it also reads the mean of the patch tokens, which our head cannot.
    """
    encoder = {name.removeprefix("dinov2."): tensor for name, tensor in tensors.items()}
    unused = ("embeddings.mask_token", "classifier.weight", "classifier.bias")
    renamed = _rename({name: tensor for name, tensor in encoder.items() if name not in unused})
    for name in encoder:
        if match := re.fullmatch(_LAYER + r"layer_scale([12])\.lambda1", name):
            projection = match.expand(_ATTENTION + "out" if match[2] == "1" else _BLOCK + "MlpBlock_0/Dense_1")
            scale = renamed.pop(name).astype(np.float32)
            for key in renamed.keys() & {f"{projection}/kernel", f"{projection}/bias"}:
                renamed[key] = renamed[key] * scale
    return renamed


def _rename(tensors: Tensors) -> dict[str, np.ndarray]:
    """Scenic's names and axis order. A name that is not known stays, and is refused as left over."""
    renamed: dict[str, np.ndarray] = {}
    for name, tensor in _split_qkv(tensors).items():
        module, leaf = re.fullmatch(r"(?:vivit\.|vit\.)?(.*?)(?:\.(weight|bias))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
        for pattern, ours in _MODULES.items():
            if match := re.fullmatch(pattern, module):
                if leaf == "weight" and tensor.ndim > 1:
                    leaf, tensor = "kernel", tensor.transpose(*range(2, tensor.ndim), 1, 0)
                target = match.expand(ours) + {None: "", "weight": "/scale"}.get(leaf, f"/{leaf}")
                name = name if target in renamed else target
                break
        renamed[name] = tensor
    return renamed


def _split_qkv(tensors: Tensors) -> dict[str, np.ndarray]:
    """timm keeps the three projections in one tensor."""
    split: dict[str, np.ndarray] = {}
    for name, tensor in tensors.items():
        if ".attn.qkv." in name:
            names = [name.replace("qkv", part) for part in ("query", "key", "value")]
            split |= dict(zip(names, np.array_split(tensor, 3), strict=True))
        else:
            split[name] = tensor
    return split


def _split_heads(tensors: Tensors, architecture: Architecture) -> dict[str, np.ndarray]:
    """Scenic gives the heads an axis of their own."""
    shapes = traverse_util.flatten_dict(param_shapes(architecture), sep="/")
    return {
        name: tensor.reshape(shapes[name].shape)
        if "Attention" in name and name in shapes and tensor.size == shapes[name].size
        else tensor
        for name, tensor in tensors.items()
    }


def _inflate(kernel: np.ndarray) -> np.ndarray:
    """Central frame initialisation."""
    inflated = np.zeros((_INFLATED_FRAMES, *kernel.shape), np.float32)
    inflated[_INFLATED_FRAMES // 2] = kernel
    return inflated


def _measure(tensors: Tensors, heads: int) -> Architecture:
    t, h, w, _, width = _shape(tensors, "embedding/kernel", 5)
    tokens = _shape(tensors, _POSITIONS, 3)[1] - 1
    if heads < 1 or width % heads:
        raise InputError(f"its width of {width} cannot be shared among {heads} heads")
    official = Architecture()
    return Architecture(
        width=width,
        depth=len({name.split("/")[1] for name in tensors if name.startswith("Transformer/encoderblock_")}),
        heads=heads,
        mlp_width=_shape(tensors, "Transformer/encoderblock_0/MlpBlock_0/Dense_0/kernel", 2)[1],
        tubelet=(t, h, w),
        grid=official.grid if tokens == official.tokens else (tokens,),
        classes=_shape(tensors, f"{HEAD}/kernel", 2)[1] if _has_head(tensors) else 1,
    )


def _hub_grid(config: Mapping[str, Any], architecture: Architecture) -> tuple[int, ...]:
    """The clip's shape is in `video_size`, or in `num_frames` and `image_size`. Either may be a stale default."""
    if config.get("model_type") == "vivit":
        size = config.get("image_size", 224)
        shapes = [config.get("video_size"), (config.get("num_frames", 32), *np.broadcast_to(size, 2).tolist())]
        grids = [architecture.grid_for(shape) for shape in shapes if shape]
    else:
        side = round(architecture.tokens**0.5)
        grids = [(1, side, side)]
    for grid in grids:
        if grid and np.prod(grid) == architecture.tokens:
            return grid
    raise InputError(f"its config gives no clip size that fits its {architecture.tokens + 1} positions")


def _shape(tensors: Tensors, name: str, axes: int) -> tuple[int, ...]:
    if np.ndim(tensors.get(name, 0)) != axes:
        raise InputError(f"it has no {name} with {axes} axes, so it is not an unfactorised ViViT")
    return tensors[name].shape


def _has_head(tensors: Tensors) -> bool:
    return any(name.startswith(f"{HEAD}/") for name in tensors)


def _classifier(tensors: Tensors, architecture: Architecture) -> ViViTClassifier:
    """Accounts for every tensor: none is missing, left over or of the wrong shape."""
    has_head = _has_head(tensors)
    if not has_head:  # a head may have been trained on the pooler's output, so there it cannot be left out
        tensors = {name: tensor for name, tensor in tensors.items() if not re.fullmatch(_POOLER, name)}
    shapes = traverse_util.flatten_dict(param_shapes(architecture, has_head), sep="/")
    faults = {
        "missing": [name for name in shapes if name not in tensors],
        "left over": [name for name in tensors if name not in shapes],
        "of the wrong shape": [
            name for name in shapes if name in tensors and np.shape(tensors[name]) != shapes[name].shape
        ],
    }
    if any(faults.values()):
        raise InputError(
            ", and ".join(f"tensors are {fault}: {some(names)}" for fault, names in faults.items() if names)
        )
    params = {name: np.asarray(tensor, np.float32) for name, tensor in tensors.items()}
    return ViViTClassifier(architecture, traverse_util.unflatten_dict(params, sep="/"))
