"""Reads the tensors of a pytorch_model.bin without PyTorch, and without running code from it."""

import collections
import pickle
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from vivit_tackle.errors import InputError

_STORAGES = {"FloatStorage": np.float32, "HalfStorage": np.float16, "BFloat16Storage": ml_dtypes.bfloat16}


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        tensors = dict(_Unpickler(archive).load())
    if not all(isinstance(name, str) and isinstance(tensor, np.ndarray) for name, tensor in tensors.items()):
        raise InputError("it holds more than named tensors")
    return tensors


class _Unpickler(pickle.Unpickler):
    """Knows only the few names that a dictionary of tensors needs."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise ValueError("it is compressed, which torch.save never does")
        self._archive = archive
        self._root = archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self._root}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _rebuild_tensor
        if module == "torch" and name in _STORAGES:
            return name
        raise InputError(f"it asks to run {module}.{name}, which was refused. Use safetensors")

    def persistent_load(self, pid: tuple[str, str, str, str, int]) -> np.ndarray:
        _, kind, key, _, _ = pid
        return np.frombuffer(self._archive.read(f"{self._root}/data/{key}"), _STORAGES[kind])


def _rebuild_tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> np.ndarray:
    if np.prod(shape, dtype=object) > len(storage):
        raise ValueError("a tensor is larger than its data")
    # This constructor checks that the strides stay inside the buffer, which as_strided does not.
    size = storage.itemsize
    return np.ndarray(
        shape, storage.dtype, storage.view(np.uint8), offset * size, [stride * size for stride in strides]
    )
