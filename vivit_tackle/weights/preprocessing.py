"""Determines the pixel normalisation that a Hub checkpoint was trained with, and folds it into the embedding."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from vivit_tackle.errors import InputError
from vivit_tackle.models.resnet import IMAGENET_MEAN, IMAGENET_SD

GOOGLE_VIVIT_IDS = ("google/vivit-b-16x2", "google/vivit-b-16x2-kinetics400")
_KINETICS_CLASS_COUNT = 400
_PROCESSOR_TYPE_KEYS = ("video_processor_type", "image_processor_type", "feature_extractor_type")

# For each model_type, the files that can hold its processor's config, in order of precedence. Each comes with the
# key under which the config is nested, or None if it is the whole file.
PROCESSOR_FILES: dict[str, tuple[tuple[str, str | None], ...]] = {
    "vivit": (
        ("processor_config.json", "video_processor"),
        ("video_preprocessor_config.json", None),
        ("processor_config.json", "image_processor"),
        ("preprocessor_config.json", None),
    ),
    # The usual file is first: a request for an absent one is never cached, so without a network it would be retried.
    **dict.fromkeys(
        ("vit", "dinov2"), (("preprocessor_config.json", None), ("processor_config.json", "image_processor"))
    ),
}


@dataclasses.dataclass(frozen=True)
class Normalization:
    """Maps a pixel from 0 to 255 to `(pixel * rescale_factor - offset - mean) / std`. The default is -1 to 1."""

    rescale_factor: float = 1 / 255
    offset: float = 0
    mean: float | tuple[float, ...] = 0.5
    std: float | tuple[float, ...] = 0.5

    def __post_init__(self) -> None:
        if not (self.rescale_factor > 0 and np.all(np.greater(self.std, 0))):
            raise InputError(
                f"it has rescale_factor={self.rescale_factor} and image_std={self.std}; expected positive values"
            )

    @classmethod
    def from_processor(cls, processor: Mapping[str, Any], model_type: str) -> Self:
        """Interprets a transformers processor's config. Omitted keys default by its class and `model_type`."""
        class_name = next(filter(None, map(processor.get, _PROCESSOR_TYPE_KEYS)), model_type).lower()
        mean, std = (IMAGENET_MEAN, IMAGENET_SD) if model_type == "dinov2" else (0.5, 0.5)
        if processor.get("do_normalize", True):
            mean, std = _get_value(processor, "image_mean", mean), _get_value(processor, "image_std", std)
        else:
            mean, std = 0, 1
        if not processor.get("do_rescale", True):
            # transformers documents do_rescale=False for input from 0 to 1. Only larger statistics imply 0 to 255.
            return cls(1 if max(np.max(mean), np.max(std)) > 1 else 1 / 255, 0, mean, std)
        if not class_name.startswith("vivit"):
            return cls(_get_value(processor, "rescale_factor", 1 / 255), 0, mean, std)
        has_offset = class_name == "vivitvideoprocessor" or processor.get("offset", True)  # that class has no option
        return cls(_get_value(processor, "rescale_factor", 1 / 127.5), 1 if has_offset else 0, mean, std)

    def fold_into(
        self, kernel: Float[np.ndarray, "*patch 3 width"], bias: Float[np.ndarray, "width"] | float
    ) -> tuple[Float[np.ndarray, "*patch 3 width"], Float[np.ndarray, "width"]]:
        """Returns the kernel and bias that compute the same embedding from this project's input, pixel / 127.5 - 1."""
        mean, std = (np.broadcast_to(np.array(values, np.float32), 3)[:, None] for values in (self.mean, self.std))
        gain, kernel = 127.5 * self.rescale_factor, kernel.astype(np.float32)
        shift = (kernel * ((gain - self.offset - mean) / std)).sum(axis=tuple(range(kernel.ndim - 1)))
        return kernel * (gain / std), bias + shift


def is_trained_in_transformers(config: Mapping[str, Any]) -> bool:
    """transformers stores problem_type in a classifier's config when it first computes a loss."""
    return bool(config.get("problem_type"))


def is_google_vivit_copy(config: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> bool:
    """Whether a ViViT has Kinetics-400's class count, in its head or else its config, and no sign of fine-tuning.

    The processor's config cannot tell, because fine-tuned checkpoints inherit Google's unchanged.
    """
    class_count = (
        np.size(tensors["classifier.bias"]) if "classifier.bias" in tensors else len(config.get("id2label", ()))
    )
    return class_count == _KINETICS_CLASS_COUNT and not is_trained_in_transformers(config)


def _get_value(processor: Mapping[str, Any], key: str, default: Any) -> Any:
    """JSON null selects the default too."""
    return default if processor.get(key) is None else processor[key]
