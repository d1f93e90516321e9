"""Trees of arrays on disk, in Orbax's format."""

import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from vivit_tackle import storage
from vivit_tackle.classifiers.model import digest_of
from vivit_tackle.errors import InputError
from vivit_tackle.models.vivit import Params


def save_weights(record_file: Path, record: dict[str, Any], params: Params) -> None:
    """Writes a record, with the weights' digest, and the weights beside it."""
    storage.write_json(record_file, record | {"weights_digest": digest_of(params)})
    save_arrays(params, record_file.with_name("weights"))


def read_weights(record_file: Path, like: Params) -> Params:
    params = read_arrays(record_file.with_name("weights"), like)
    if digest_of(params) != storage.read_json(record_file, dict).get("weights_digest"):
        raise InputError(f"The weights are not those that {record_file} describes. Copy the folder again.")
    return params


def save_arrays(tree: Any, folder: Path) -> None:
    """Stores a tree as plain arrays, which any machine can read back whatever its devices."""
    _checkpointer().save(folder.absolute(), jax.tree.map(np.asarray, tree))
    for note in folder.glob("commit_success.txt"):
        note.write_text("")  # Orbax puts the folder's whole path there, which is nobody's business in a shared model


def read_arrays(folder: Path, like: Any) -> Any:
    """Reads a tree of NumPy arrays with the structure of `like`."""
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), like)
    try:
        tree = _checkpointer().restore(folder.absolute(), args=ocp.args.PyTreeRestore(like, restore_args=as_numpy))
        if not jax.tree.all(jax.tree.map(lambda found, wanted: found.shape == wanted.shape, tree, like)):
            raise ValueError("its arrays have other shapes than the model's")
        return tree
    except Exception as error:  # Orbax has no error of its own for a damaged folder
        raise InputError(f"{folder} is cut short or damaged ({str(error)[:120]}). Copy it again.") from error


def _checkpointer() -> ocp.Checkpointer:
    # Every host holds all the weights, so one works alone and waits for no other.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=uuid.uuid4().hex)
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
