"""Serializes the server's access to its library, and handles a database that is moved, replaced or damaged."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from vivit_tackle.library import database, history
from vivit_tackle.library.database_errors import DamagedDatabaseError, LibraryError, MissingDatabaseError
from vivit_tackle.library.records import MODEL
from vivit_tackle.library.store import Library


class _FileState(NamedTuple):
    inode: tuple[int, int]  # with its device
    size: int
    modified_ns: int


class LibraryGuard:
    """Compares the database file at each acquisition with its state at the last release.

    A difference is another program's doing, so the library is reopened and `on_reopen` is called.
    """

    def __init__(self, library: Library, on_reopen: Callable[[], None]) -> None:
        self._library, self._on_reopen, self._path = library, on_reopen, library.database_path
        self._lock, self._depth = threading.RLock(), 0
        self._state = self._read_state()
        self._damage = ""  # the error message for the file in that state
        self._revision, self._deletion_count = 0, 0  # the latest that a page may have seen
        self.is_open = True
        self.replaced_at = 0  # the first revision after the last replacement that lacked edits; earlier ids are invalid

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """It is reentrant. The outermost block raises LibraryError if the library is unusable at its start or end."""
        with self._lock, self._supervise() if not self._depth else contextlib.nullcontext():
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    @contextlib.contextmanager
    def _supervise(self) -> Iterator[None]:
        state = self._read_state()
        if self._damage and state == self._state:
            raise LibraryError(self._damage)
        try:
            if not self.is_open or state != self._state:
                self._reopen(state)
            with self._diagnose_errors():
                try:
                    yield
                finally:
                    self._record_state()
        except DamagedDatabaseError as error:
            self._library.close()
            self.is_open, self._damage = False, str(error)
            raise

    @contextlib.contextmanager
    def _diagnose_errors(self) -> Iterator[None]:
        """Damage may also show as a missing table, invalid UTF-8 or malformed JSON."""
        try:
            with database.translate_errors(self._path):
                yield
        except sqlite3.Error, msgspec.DecodeError:
            database.check_integrity(self._library.db, self._path)
            raise

    def _record_state(self) -> None:
        """Raises if the file has left its path, so that an edit to an unlinked file is never reported as saved."""
        if not (state := self._read_state()):
            raise MissingDatabaseError(self._path)
        if not self._state or state.inode != self._state.inode:
            raise LibraryError(f"Another program has just replaced {self._path}. Check your last edit.")
        if state != self._state or not self._revision:
            self._state = state
            self._revision, self._deletion_count = self._library.revision, self._library["deletions"] or 0

    def _reopen(self, state: _FileState | None) -> None:
        library = self._library
        self.is_open, self._state, self._damage = False, state, ""
        library.reopen()
        with self._diagnose_errors():
            database.check_integrity(library.db, self._path)
            if self._revision and not history.has_revision(library, self._revision):
                self._invalidate_pages()
            self._on_reopen()
        self.is_open = True

    def _invalidate_pages(self) -> None:
        """A page ignores a response with a lower revision, and reloads all tackles if the deletion count changes."""
        library = self._library
        with library.editing(MODEL, "reopen", after=self._revision) as self.replaced_at:
            library["deletions"] = max(self._deletion_count, library["deletions"] or 0) + 1

    def _read_state(self) -> _FileState | None:
        try:
            stat = self._path.stat()
        except OSError:  # also a disconnected drive
            return None
        return _FileState((stat.st_dev, stat.st_ino), stat.st_size, stat.st_mtime_ns)
