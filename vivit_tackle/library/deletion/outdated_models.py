"""The library's models that hold features of deleted tackles, and their deletion."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import safetensors

from vivit_tackle import storage
from vivit_tackle.errors import InputError
from vivit_tackle.library import footage, history
from vivit_tackle.library.records import Entry
from vivit_tackle.library.store import Library

_SETTING = "outdated models"


def list_models(library: Library) -> dict[int, Path]:
    """Returns their files by id."""
    files = {id: library.model_file(id) for id in library[_SETTING] or []}
    return {id: library.models / file.name for id, file in files.items() if file}  # the stored path is untrusted


def mark_models(library: Library, entries: Sequence[Entry]) -> None:
    """Marks the models that were fitted on the videos of `entries`.

    If the video of a labelled tackle is missing, its SHA-256 is unknown, so every fitted model is marked.
    """
    files = library.run("SELECT id, file FROM models WHERE file NOTNULL").fetchall()
    fitted = {id: digests for id, file in files if (digests := read_training_videos(library.models / file))}
    if not fitted:
        return
    marked = set(list_models(library))
    for video in map(library.video, {entry.video for entry in entries}):
        if footage.is_here(library, video):
            digest = storage.sha256_of(library.videos / video.path)
            marked.update(id for id, digests in fitted.items() if digest in digests)
        elif any(entry.video == video.id and entry.label is not None for entry in entries):
            marked.update(fitted)
    library[_SETTING] = sorted(marked)


def delete_model(library: Library, model_id: int) -> None:
    """Its scores stay, and so its row does if it has any. The file goes first, so that a retry finishes the job."""
    if not (file := list_models(library).get(model_id)):
        raise InputError("That model has been deleted.")
    file.unlink(missing_ok=True)
    with library.editing(history.ERASURE, "delete"):
        library.run("UPDATE models SET file = NULL, digest = 'deleted ' || id WHERE id = ?", model_id)
        library.run("DELETE FROM models WHERE id = ? AND id NOT IN (SELECT model FROM scores)", model_id)
        if library["model"] == model_id:
            library["model"] = None
        if (library["offer"] or {}).get("model") == model_id:
            library["offer"] = None


def read_training_videos(path: Path) -> set[str]:
    """Returns SHA-256 digests from the file's header. `weights.model_file` would import JAX."""
    with contextlib.suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np") as file:
        record = msgspec.json.decode((file.metadata() or {}).get("record", "{}"))
        parts = [record.get(name) or {} for name in ("training", "finder")]
        return {
            each for part in parts for key in ("training_videos", "validation_videos") for each in part.get(key, ())
        }
    return set()
