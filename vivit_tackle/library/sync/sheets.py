"""All of a library's sheets: its own, the one that the page was started with, and those of earlier starts."""

import contextlib
import functools
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from vivit_tackle.errors import InputError, explain, option
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.sheet import Sheet
from vivit_tackle.library.sync.sheet_file import Overtaken
from vivit_tackle.library.sync.video_names import Scope
from vivit_tackle.sheets import behind, tables
from vivit_tackle.sheets.grid import encoded

_TRIES = 5
_PAUSE = 1  # second, between tries at a sheet that could not be written


def check_given(path: Path) -> None:
    if not path.exists() and path.suffix.lower() != ".csv":
        raise InputError(f"{path}: there is no such file. To start a sheet, end its name in .csv.")


class Sheets:
    """One that cannot be read or written holds up no edit. It is marked as behind, and catches up when it can."""

    def __init__(self, library: Library, given: Path | None, scope: Scope | None) -> None:
        self._library = library
        self.own = Sheet(library, library.sheet)
        self.open = [self.own]
        self._unread: dict[Sheet, str] = {}  # why
        self._unwritten: dict[Sheet, str] = {}
        self._marked: dict[int, bool] = {}
        self._checked = library.revision  # up to which the sheets that are not open have been marked
        self._tried, self._needs_csv = 0.0, False
        self._workbook: Sheet | None = None
        if given and given != library.sheet:
            paths = [given, given.with_suffix(".csv")] if tables.is_workbook(given) else [given]
            self.open += [Sheet(library, path, scope) for path in paths]
            for path in paths:
                behind.write_library_pointer(path, library.folder)
            self._workbook = self.open[1] if tables.is_workbook(given) else None
            if self._workbook and paths[1].exists() and not self.open[2].get_stored("digest"):
                raise InputError(
                    f"Edits to {given} are saved as {paths[1]}, which is already there. If it holds your earlier "
                    f"edits, give it as {option('labels')}. Otherwise move it."
                )
        self.pull(has_new_videos=True)
        for sheet in self.open[1:]:
            if sheet in self._unread:
                raise InputError(self._unread[sheet])

    @property
    def saved_to(self) -> Path:
        """The user's sheet, or else the library's."""
        return self.open[-1].path

    @property
    def problems(self) -> list[str]:
        told = "{} is not in step. Your edits are safe in the library, and will go into it once this is mended: {}"
        return [told.format(sheet.path.name, why) for sheet, why in (self._unwritten | self._unread).items()]

    @property
    def notices(self) -> list[str]:
        notices = [notice for sheet in self.open for notice in sheet.notices]
        if self._workbook and self._marked.get(self._workbook.id):
            notices.append(f"{self._workbook.path.name} is left as it is. Your edits are in {self.saved_to.name}.")
        if len(self.open) > 1:
            notices += self._of_videos(self.open[-1] if self.open[-1].content else self.open[1])
        return notices

    def _of_videos(self, sheet: Sheet) -> list[str]:
        """What there is to say of the videos that the user's sheet cannot name."""
        library, name, notices = self._library, sheet.path.name, []
        if replaced := [library.video(id).name for id in self._list_replaced(sheet)]:
            notices.append(
                f"{name} was made for earlier videos with these names: {'; '.join(replaced)}. If a new one is the same "
                "recording, clear its row's video_fingerprint."
            )
        added = "SELECT 1 FROM videos WHERE editors LIKE '%page%' AND id NOT IN (SELECT video FROM covers)"
        if library.one(added):
            notices.append(f"Edits to videos that were added on the page go to {library.sheet}, and not to {name}.")
        return notices

    def have_changed(self) -> bool:
        return any(sheet.file.has_changed() for sheet in self.open)

    def check_fits(self, text: str) -> None:
        for sheet in self.open:
            encoded(text, sheet.layout.encoding)

    def pull(self, has_new_videos: bool = False) -> None:
        """Merges what has been saved elsewhere, and any rows that had no video until now."""
        for sheet in self.open:
            is_due = sheet.file.has_changed() or (has_new_videos and sheet.notices)
            if is_due:
                self._try(sheet, self._unread, functools.partial(sheet.pull, has_new_videos))
            if is_due or has_new_videos:
                with self._library.db:
                    sheet.names.update_from_scope()

    def push(self) -> None:
        """Brings each sheet up to date, or else marks it."""
        for _ in range(_TRIES):
            self.pull()
            is_due = self._library.revision != self._checked or time.monotonic() > self._tried + _PAUSE
            sheets = [each for each in self.open if is_due or each not in self._unwritten]
            went = [self._try(each, self._unwritten, functools.partial(self._write, each)) for each in sheets]
            if all(went):
                self._tried = time.monotonic() if is_due else self._tried
                break
        self._mark()

    def make_writable(self) -> None:
        """A workbook gets its CSV now, or a later edit would make it with rows that are about to be deleted."""
        self._needs_csv = True
        self.push()

    def writable(self) -> list[Sheet]:
        troubled = self._unread | self._unwritten
        return [each for each in self.open if each is not self._workbook and each.content and each not in troubled]

    def _write(self, sheet: Sheet) -> None:
        if sheet in self._unread:
            return
        if self._workbook and sheet is self.open[2] and not sheet.content:
            if not self._needs_csv and not self._is_behind(self._workbook.id, self._workbook.get_stored("revision")):
                return
            sheet.create_from_workbook(self._workbook)
        sheet.push()

    def _list_replaced(self, sheet: Sheet) -> list[int]:
        """Up to 3 of its videos whose path now has another video."""
        sql = """SELECT 1 FROM videos old JOIN videos new ON new.path = old.path AND new.id != old.id
            JOIN tackles ON video = old.id JOIN lines ON tackle = tackles.id WHERE old.id = ? AND sheet = ?"""
        return [video for video in sorted(sheet.names.shadowed)[:10] if self._library.one(sql, video, sheet.id)][:3]

    def _try(self, sheet: Sheet, faults: dict[Sheet, str], work: Callable[[], None]) -> bool:
        """Gives False if the file was saved from elsewhere meanwhile."""
        try:
            work()
            faults.pop(sheet, None)
        except (InputError, OSError, sqlite3.OperationalError, Overtaken) as error:
            faults[sheet] = explain(error) or "It is still being saved."
            sheet.grid = None
            if faults is self._unread and not isinstance(error, InputError):  # a bad cell waits for the next save
                sheet.file.forget()
            return not isinstance(error, Overtaken)
        return True

    def _mark(self) -> None:
        library, own = self._library, {sheet.id: sheet for sheet in self.open}
        for id, path, revision in library.run("SELECT id, path, revision FROM sheets").fetchall():
            if id not in own and (self._marked.get(id) or self._checked == library.revision):
                continue
            path = library.folder / path
            is_behind = self._is_behind(id, revision if id in own else max(revision, self._checked))
            if is_behind == self._marked.get(id) or not path.exists() or (id not in own and not is_behind):
                continue
            has_twin = self._workbook and id == self._workbook.id and self.open[2] in self.writable()
            with contextlib.suppress(OSError):  # its folder is read-only, so the page's notice has to do
                if is_behind:
                    current = [self.saved_to] if has_twin else [library.sheet, library.videos]
                    behind.mark(path, *([] if path == library.sheet else current))
                else:
                    behind.clear(path)
                self._marked[id] = is_behind
        self._checked = library.revision

    def _is_behind(self, sheet: int, since: int) -> bool:
        """Whether a person has changed any of its tackles elsewhere."""
        changed = """SELECT 1 FROM changes CROSS JOIN edits ON edits.id = edit CROSS JOIN tackles ON tackles.id = tackle
            WHERE edit > ? AND before != after AND source NOT IN ('model', ?)
            AND (? OR EXISTS (SELECT 1 FROM covers WHERE covers.video = tackles.video AND sheet = ?))"""
        return bool(self._library.one(changed, since, f"sheet:{sheet}", sheet == self.own.id, sheet))
