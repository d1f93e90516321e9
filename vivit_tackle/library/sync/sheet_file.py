"""A sheet on disk. It is read once it has stopped changing, and never written over unseen or without a backup."""

import datetime
import glob
import os
import time
from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.errors import InputError, refuse
from vivit_tackle.sheets import labels, tables
from vivit_tackle.video.digests import file_state

_SETTLED = 0.05  # seconds without a write, after which a save is taken to be whole


class Overtaken(Exception):
    """The file was saved from elsewhere just now."""


def backups_of(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}.backup-*{path.suffix}"))


class SheetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup: bytes | None = None  # what is in it that we did not write, until it has been copied
        self._state: str | None = "unread"
        storage.remove_partial(path.parent, path.name)

    def has_changed(self) -> bool:
        return self._current_state() != self._state

    def forget(self) -> None:
        """So that it is read again."""
        self._state = "unread"

    def content(self) -> bytes:
        """None of it, if it is missing."""
        for _ in range(20):
            self._state = self._current_state()
            if self._state is None:
                return b""
            time.sleep(min(max(self.path.stat().st_mtime + _SETTLED - time.time(), 0), _SETTLED))
            with self.path.open("rb") as file:
                content = file.read(tables.MAX_BYTES + 1)
            if not self.has_changed():
                return content
        raise Overtaken

    def rows(self) -> labels.LabelSheet:
        """Of the content that was last given."""
        sheet = labels.read_sheet(self.path)
        if self.has_changed():
            raise Overtaken
        refuse(sheet.problems)
        return sheet

    def write(self, content: bytes, like: Path, needs_backup: bool = True) -> None:
        """A new file may be read by those who may read `like`."""
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path} is read-only.")
        like = self.path if self.path.exists() else like
        if self.backup and needs_backup:
            now = datetime.datetime.now().strftime("%Y%m%d-%H%M%S-%f")[:-3]
            storage.write_bytes(self.path.with_stem(f"{self.path.stem}.backup-{now}"), self.backup, like=like)
            self.backup = None
        storage.write_bytes(self.path, content, like, self._check_unchanged)
        self._state = self._current_state()
        if self.path.read_bytes() != content:
            self.forget()

    def _check_unchanged(self) -> None:
        if self.has_changed():
            raise Overtaken

    def _current_state(self) -> str | None:
        try:
            return file_state(self.path)
        except FileNotFoundError:
            return None
