"""Results that took long, kept in the user's cache by all that they came from. No picture is kept here."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from vivit_tackle import storage
from vivit_tackle.errors import InputError
from vivit_tackle.progress import log
from vivit_tackle.serialization import deserialize_value, serialize_value

FOLDER_VARIABLE = "VIVIT_TACKLE_RESULTS"
_MOST_BYTES, _LEAST_ENTRY = 4 * 2**30, 2**16  # small entries count for more, so that there are never too many to list
_ENTRY_GLOB = "[0-9a-f]" * 64
_LIBRARIES = ("ai-edge-litert", "av", "flax", "jax", "numpy", "opencv-python-headless", "optax")


def keep[T](key: tuple[object, ...], work: Callable[[], T], *record_types: type) -> T:
    """Returns the cached result for `repr(key)` and this version of the code, or else calls `work` and caches that.

    `record_types` lists the dataclasses and named tuples in the result. A library carries its own cache, so an entry
    is untrusted input, and no other type is ever constructed from one. Exceptions are not cached.
    """
    folder = get_cache_directory()
    path, is_writable = folder / hashlib.sha256(f"{_code()} {key!a}".encode()).hexdigest(), _tidied(folder)
    with contextlib.suppress(OSError, ValueError):
        return deserialize_value(path.read_bytes(), record_types)
    result = work()
    if is_writable:
        with contextlib.suppress(OSError):  # the command's own files matter more, and may be on another disk
            storage.write_bytes(path, serialize_value(result, record_types))
    return result


def get_cache_directory() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("vivit-tackle") / "results")


def list_cache_entries() -> list[Path]:
    """Includes half-written entries, and no other file: `FOLDER_VARIABLE` may name any directory."""
    return [path for name in (_ENTRY_GLOB, f".partial-*-{_ENTRY_GLOB}") for path in get_cache_directory().glob(name)]


@functools.cache
def _tidied(folder: Path) -> bool:
    """Drops the oldest entries that are over the limit, and says whether new ones can be written."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another process is at it too
            entries, size = {each: each.stat() for each in folder.glob(_ENTRY_GLOB)}, 0
            for path in sorted(entries, key=lambda each: -entries[each].st_mtime):
                if (size := size + max(entries[path].st_size, _LEAST_ENTRY)) > _MOST_BYTES:
                    path.unlink()
        storage.check_writable(folder / "entry")
    except InputError, OSError:
        log.warning("%s is full or cannot be written, so a rerun will start again from nothing.", folder)
        return False
    return True


@functools.cache
def _code() -> str:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
    digest.update(repr(list(map(importlib.metadata.version, _LIBRARIES))).encode())
    return digest.hexdigest()
