"""Digests of videos' bytes, by which a video is known whatever its name."""

import hashlib
from pathlib import Path

from vivit_tackle.kept import keep
from vivit_tackle.storage import sha256_of

_WORTH_KEEPING = 2**23  # bytes: a smaller file is hashed as soon as its digest is looked up and stored
_READ_WHOLE, _PIECE, _PIECES = 2**20, 2**14, 8  # sheets and libraries store fingerprints, so these never change


def fingerprint(path: Path) -> str:
    """Tells videos apart at a glance: by their size, and by pieces from their first byte to their last.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    size = path.stat().st_size
    return hash_sample(read_sample(path, size), size)


def read_sample(path: Path, size: int) -> bytes:
    """Returns the bytes that the fingerprint of the file's first `size` bytes covers."""
    with path.open("rb") as file:
        if size <= _READ_WHOLE:
            return file.read(size)
        pieces = []
        for index in range(_PIECES):
            file.seek((size - _PIECE) * index // (_PIECES - 1))
            pieces.append(file.read(_PIECE))
    return b"".join(pieces)


def hash_sample(sample: bytes, size: int) -> str:
    return f"v{hashlib.sha256(str(size).encode() + sample).hexdigest()[:19]}"


def file_state(path: Path) -> str:
    """It changes when the file does. Unlike the time of modification, the time of change cannot be set back."""
    stat = path.stat()
    return f"{path.name} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


class Digests:
    """Hashes each file once. `known` can be stored, so that the next command need not read 25 GB again."""

    def __init__(self, known: dict[str, str] | None = None) -> None:
        self.known = known or {}

    def of(self, path: Path) -> str:
        key = hashlib.sha256(file_state(path).encode(errors="replace")).hexdigest()[:32]
        if key not in self.known:
            is_large = path.stat().st_size > _WORTH_KEEPING
            self.known[key] = keep((key,), lambda: sha256_of(path)) if is_large else sha256_of(path)
        return self.known[key]
