"""Our model file: one safetensors file with all that `predict` needs. Its metadata has the record, as JSON."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from vivit_tackle import storage
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.classifiers.interface import Arrays
from vivit_tackle.classifiers.model import Model, Packed, Training
from vivit_tackle.errors import InputError, option
from vivit_tackle.models.vivit import MAX_BYTES
from vivit_tackle.scoring.evidence import Evidence
from vivit_tackle.scoring.familiarity import Familiarity
from vivit_tackle.weights import kinds

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
_FORMAT = "vivit-tackle"
_WORTH_SHARING = 2**10  # bytes

Tensors = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class _Record:
    members: list[dict[str, Any]]
    training: Training | None
    evidence: Evidence
    familiarity: Familiarity | None
    finder: dict[str, Any] | None
    copies: dict[str, str]  # tensors that are not stored, since another is the same: a run's folds share an encoder


def is_meant(path: Path) -> bool:
    """Whether a path is meant as such a file, whole or not. A Hub model's weights have its config.json beside them."""
    if path.suffix.lower() != SUFFIX or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(min(int.from_bytes(file.read(8), "little"), 2**26))
    return _FORMAT.encode() in header or not path.with_name("config.json").exists()


def check_new(out: Path, size: int = 1) -> None:
    if out.suffix.lower() != SUFFIX:
        raise InputError(f"{option('out', out)} is no model file. Give a name that ends in {SUFFIX}.")
    if out.exists():
        raise InputError(f"{option('out', out)} already exists, and a model is never replaced. Give a new name.")
    storage.check_writable(out, size)


def write(model: Model, out: Path) -> None:
    """Whole or not at all."""
    tree = {f"member_{index}": member.params for index, member in enumerate(model.members)} | _pose(model.network)
    if model.finder:
        tree["finder"] = {"weights": model.finder.weights} | _pose(model.finder.network)
    tensors, copies = _without_copies(traverse_util.flatten_dict(tree, sep="/"))
    members, finder = list(map(kinds.record_of, model.members)), model.finder.record if model.finder else None
    record = _Record(members, model.training, model.evidence, model.familiarity, finder, copies)
    metadata = {
        "format": _FORMAT,
        "format_version": str(FORMAT_VERSION),
        "record": msgspec.json.encode(record).decode(),
    }
    check_new(out, sum(each.nbytes for each in tensors.values()))
    storage.write_bytes(out, safetensors.numpy.save(tensors, metadata | {"sha256": _digest(metadata, tensors)}))


def read(path: Path) -> Model:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**30} GB for a model.")
    with ThreadPoolExecutor(1) as other_core:
        digest = other_core.submit(storage.sha256_of, path)
        metadata, tensors = _checked(path)
    with kinds.blaming(path):
        record = msgspec.json.decode(metadata["record"], type=_Record)
        tensors |= {name: tensors[first] for name, first in record.copies.items()}
        tree = traverse_util.unflatten_dict(tensors, sep="/")
        members = [
            kinds.restored(path, own, functools.partial(shaped, tree[f"member_{index}"]), record.training)
            for index, own in enumerate(record.members)
        ]
        network = _network(tree)
        if not members or (record.training and record.training.window.follows and not network):
            raise ValueError("a part of the model is missing")
        finder = None
        if record.finder:
            own = _network(tree["finder"])
            is_shared = own and network and own.content == network.content
            finder = Packed(record.finder, tree["finder"]["weights"], network if is_shared else own)
    parts = members, record.training, record.evidence, network, record.familiarity, finder
    return Model(*parts, name=path.name, file_digest=digest.result())


def shaped(tree: Arrays, like: Arrays) -> Arrays:
    """Gives `tree`, if its arrays have the names and the shapes of those of `like`."""
    if jax.tree.map(lambda each: each.shape, tree) != jax.tree.map(lambda each: each.shape, like):
        raise ValueError("its arrays are not the model's")
    return tree


def _checked(path: Path) -> tuple[dict[str, str], Tensors]:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT and "record" not in metadata:
                raise InputError(f"{path} is not a model file that fit or convert wrote, and has no config.json.")
            if (version := metadata.get("format_version", "")).isdecimal():
                storage.check_version(path, int(version), FORMAT_VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  # it is no dict
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from error
    if metadata.pop("sha256", None) != _digest(metadata, tensors):
        raise InputError(f"{path} has changed since it was written. Copy it again.")
    return metadata, tensors


def _digest(metadata: Mapping[str, str], tensors: Tensors) -> str:
    digest = hashlib.sha256(msgspec.json.encode(metadata, order="sorted"))
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _without_copies(tensors: Tensors) -> tuple[Tensors, dict[str, str]]:
    kept, copies, firsts = {}, {}, dict[str, str]()
    for name, tensor in tensors.items():
        first = firsts.setdefault(_digest({}, {"": tensor}), name) if tensor.nbytes > _WORTH_SHARING else name
        if first == name:
            kept[name] = np.ascontiguousarray(tensor)
        else:
            copies[name] = first
    return kept, copies


def _pose(network: PoseNetwork | None) -> Arrays:
    return {"pose": np.frombuffer(network.content, np.uint8)} if network else {}


def _network(tree: Arrays) -> PoseNetwork | None:
    return PoseNetwork(tree["pose"].tobytes()) if "pose" in tree else None
