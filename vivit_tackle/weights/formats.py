"""Reads the files in which other people publish weights: Scenic's checkpoint, and a Hub model's folder."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from flax import serialization

from vivit_tackle import storage
from vivit_tackle.classifiers.model import Model
from vivit_tackle.errors import InputError
from vivit_tackle.models.vivit import MAX_BYTES
from vivit_tackle.progress import log
from vivit_tackle.weights import conversion, preprocessing, torch_file


class Files(Protocol):
    """Reads a Hub model's file of some name, or gives None if there is none."""

    def __call__[T](self, name: str, read: Callable[[Path], T], /) -> T | None: ...


def in_folder[T](folder: Path, name: str, read: Callable[[Path], T]) -> T | None:
    return read(folder / name) if (folder / name).exists() else None


def read_scenic(path: Path) -> Model:
    with _blaming(path):
        return Model([conversion.from_scenic(serialization.msgpack_restore(path.read_bytes()))])


def read_hub(name: str, files: Files) -> Model | None:
    """Reads the model with Hub id or directory `name`. Returns None if its config or weights are absent."""
    config = files("config.json", _read_json)
    if config is None:
        return None
    model_type, is_google_id = str(config.get("model_type")), name in preprocessing.GOOGLE_VIVIT_IDS
    # Before the weights, so that a cache that has those has this too.
    processor = {} if is_google_id else _read_processor_config(model_type, files)
    tensors = files("model.safetensors", read_safetensors) or files("pytorch_model.bin", _read_torch)
    if tensors is None:
        return None
    with _blaming(name):
        if model_type == "vivit" and not is_google_id:
            processor = _select_vivit_processor(name, config, tensors, processor)
        elif model_type == "vit" and not processor:
            log.warning("%s has no preprocessor_config.json here, so it gets ViT's usual pixels, from -1 to 1.", name)
        return Model([conversion.from_hub(config, tensors, processor)])


def _read_processor_config(model_type: str, files: Files) -> dict[str, Any]:
    """Returns the processor config with the highest precedence, or an empty dict if there is none."""
    for filename, key in preprocessing.PROCESSOR_FILES.get(model_type, ()):
        content = files(filename, _read_json) or {}
        if processor := content.get(key) if key else content:
            return processor
    return {}


def _select_vivit_processor(
    name: str, config: dict[str, Any], tensors: conversion.Tensors, processor: dict[str, Any]
) -> dict[str, Any]:
    """Returns the processor config that a ViViT was trained with. An empty one means Scenic's range, -1 to 1."""
    if preprocessing.is_google_vivit_copy(config, tensors):
        log.info(
            "%s has 400 classes and no problem_type in config.json, so it is read as Google's Kinetics-400 weights, "
            "with pixels from -1 to 1.",
            name,
        )
        return {}
    if processor:
        log.info("%s is a fine-tuned ViViT, so pixels are normalised as its processor's config specifies.", name)
    elif preprocessing.is_trained_in_transformers(config):
        raise InputError(
            "it was fine-tuned in transformers but has no preprocessor_config.json, so its pixel range is unknown. "
            "Save the processor that it was trained with beside config.json, with processor.save_pretrained(DIRECTORY)"
        )
    else:
        log.warning(
            "%s has no preprocessor_config.json, so pixels from -1 to 1 are assumed. If it was trained through a "
            "transformers processor, save that processor beside config.json.",
            name,
        )
    return processor


def _read_json(path: Path) -> dict[str, Any]:
    return storage.read_json(path, dict)


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    with _blaming(path):
        return torch_file.read_tensors(path)


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    with _blaming(path):
        return safetensors.numpy.load_file(path)  # bfloat16 too, since JAX has taught NumPy that type


@contextlib.contextmanager
def _blaming(source: Path | str) -> Iterator[None]:
    """A file of another kind, or a damaged one, can put any value anywhere, and so raise nearly anything."""
    if isinstance(source, Path) and source.stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is over the limit of {MAX_BYTES // 2**30} GB for weights. ViViT-B takes 0.4.")
    try:
        yield
    except InputError as error:
        raise InputError(f"{source} cannot be used: {error}.") from error
    except PermissionError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{source} is cut short, or is not a checkpoint ({error}). Fetch it again.") from error
