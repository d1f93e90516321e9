"""Translates SQLite's errors into messages that name the cause and the remedy."""

import sqlite3
from pathlib import Path

from vivit_tackle.errors import InputError, option


class LibraryError(InputError):
    """The library as a whole cannot be used at present."""


class DamagedDatabaseError(LibraryError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}). To recover, stop vivit-tackle, rename that file to damaged.sqlite, and run "
            "vivit-tackle review again: it rebuilds the library from its labels.csv, videos and models. Or restore "
            "the file from a backup."
        )


class MissingDatabaseError(LibraryError):
    def __init__(self, path: Path) -> None:
        if path.parent.is_dir():
            remedy = "run vivit-tackle review again, which rebuilds it from labels.csv"
        else:
            path, remedy = path.parent, f"run vivit-tackle review again with {option('library')} at its new location"
        super().__init__(f"{path} has been moved or deleted, so nothing can be saved. Put it back, or {remedy}.")


class ReadOnlyDatabaseError(LibraryError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is read-only, so nothing can be saved. Give yourself permission to write it and its folder, or "
            "copy the library to a disk that you can write."
        )


def translate_error(path: Path, error: sqlite3.Error) -> LibraryError | None:
    """Returns None if the error code does not identify a fault of the database file at `path`."""
    match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF:  # the low byte is the primary code
        case sqlite3.SQLITE_BUSY:
            return LibraryError(
                f"{path} is locked by another program, such as a database viewer or a backup. Close that program or "
                "let it finish, and try again."
            )
        case sqlite3.SQLITE_FULL:
            return LibraryError(f"The disk that holds {path} is full. Free some space and try again.")
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return ReadOnlyDatabaseError(path)
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:  # an exceeded quota has these codes too
            return LibraryError(
                f"{path} cannot be read or written ({error}). Check that its disk is connected and has free space, "
                "and that you have permission to use the file. Then try again."
            )
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return DamagedDatabaseError(path, error)
    return None
