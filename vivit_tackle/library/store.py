"""The library's folder and database. Every change to a tackle goes through `change`, which logs it."""

import contextlib
import datetime
import itertools
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple, replace

from vivit_tackle import locks, storage
from vivit_tackle.errors import InputError, option
from vivit_tackle.library import database
from vivit_tackle.library.database_errors import MissingDatabaseError, ReadOnlyDatabaseError
from vivit_tackle.library.records import CORRECTED, FIELDS, MODEL, NO_SHEET, VIDEO_SESSION, Entry, Footage, value_of
from vivit_tackle.sheets.identity import generate_tackle_id
from vivit_tackle.tackle import Tackle, agreed, group_key
from vivit_tackle.video.folder import LIBRARY_MARKER
from vivit_tackle.video.video import Video

DATABASE, SHEET, OPENER = "library.sqlite", "labels.csv", "open.html"
_FOLDERS = ("videos", "models", ".work")
# Revisions grow by random steps, so that two copies of a library do not reuse one number for different states.
_MAX_REVISION_STEP = 1000
_SEEN_BY_A_MODEL = {"contact", "point", "rate", "removal"}


class Library:
    """It is for one thread at a time, and one process. A snapshot is an in-memory copy, which any process may take."""

    def __init__(self, folder: Path, is_snapshot: bool = False) -> None:
        self.folder = folder.resolve()
        self.videos, self.models, self.work = (self.folder / name for name in _FOLDERS)
        self.sheet, self.results = self.folder / SHEET, self.work / "results"
        self._edit, self._source = 0, ""
        self.database_path, self._resources = self.folder / DATABASE, contextlib.ExitStack()
        if is_snapshot:
            self.db = self._resources.enter_context(contextlib.closing(database.load_snapshot(self.database_path)))
            self._follow_move()
        else:
            self._create_if_missing()
            self.reopen()

    def close(self) -> None:
        self._resources.close()

    def reopen(self) -> None:
        """Connects to the database that is now at the library's path. It creates none, and is closed on error."""
        self.close()
        if not self.database_path.exists():
            raise MissingDatabaseError(self.database_path)
        if not all(os.access(path, os.W_OK) for path in (self.folder, self.database_path)):
            raise ReadOnlyDatabaseError(self.database_path)
        with contextlib.ExitStack() as stack, database.translate_errors(self.database_path):
            self._acquire_lock(stack)
            self._create_subdirectories()
            self.db = stack.enter_context(contextlib.closing(database.open_database(self.database_path)))
            self._follow_move()
            self._resources = stack.pop_all()

    def __getitem__(self, setting: str) -> Any:
        found = self.one("SELECT value FROM settings WHERE name = ?", setting)
        return found and msgspec.json.decode(found)

    def __setitem__(self, setting: str, value: Any) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", setting, to_json(value))

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.db.execute(sql, values)

    def one(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, if there is one."""
        return (self.run(sql, *values).fetchone() or [None])[0]

    @property
    def revision(self) -> int:
        return self.one("SELECT max(id) FROM edits") or 0

    @contextlib.contextmanager
    def editing(self, source: str, action: str, after: int = 0) -> Iterator[int]:
        """One edit, which is on disk whole when the block ends, or not at all. Yields its id, which exceeds `after`."""
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        self._edit, self._source = max(self.revision, after) + 1 + secrets.randbelow(_MAX_REVISION_STEP), source
        with self.db:
            self.run("INSERT INTO edits VALUES (?, ?, ?, ?, FALSE)", self._edit, now, source, action)
            yield self._edit

    def entries(self, where: str = "1", *values: Any) -> list[Entry]:
        return [Entry(*row) for row in self.run(f"SELECT * FROM tackles WHERE {where} ORDER BY id", *values)]

    def others(self, entry: Entry) -> list[Entry]:
        """The other tackles of its video that have not been removed."""
        return self.entries("video = ? AND id != ? AND NOT is_removed", entry.video, entry.id)

    def footage(self, where: str = "1", *values: Any) -> dict[int, Footage]:
        return {row[0]: Footage(*row) for row in self.run(f"SELECT * FROM videos WHERE {where}", *values)}

    def entry(self, id: int) -> Entry:
        for entry in self.entries("id = ?", id):
            return entry
        raise InputError("That tackle has been deleted.")

    def video(self, id: int) -> Footage:
        for video in self.footage("id = ?", id).values():
            return video
        raise InputError("That video has been deleted.")

    def open(self, video: Footage) -> Video:
        """At the rate that its tackles say it was filmed at."""
        rated = self.entries("video = ? AND capture_fps", video.id)
        return Video(self.videos / video.path, agreed(map(Entry.tackle, rated), "capture_fps"))

    def guess(self, entry: Entry) -> Tackle | None:
        found = self.one("SELECT guess FROM scores WHERE tackle = ?", entry.id)
        return msgspec.json.decode(found, type=Tackle) if found else None

    def model_file(self, model: int | None) -> Path | None:
        """One that is known only from a ranked list has none."""
        file = self.one("SELECT file FROM models WHERE id = ?", model)
        return self.models / file if file else None

    def add_video(self, video: Footage, tackle_ids: Sequence[str] = ()) -> Footage:
        """It gets an empty tackle for each of `tackle_ids`, or else one with a new id."""
        video = replace(video, id=self._insert("videos", video))
        for public_id in tackle_ids or [generate_tackle_id()]:
            self._insert("tackles", Entry(0, video.id, self._edit, public_id=public_id))
        return video

    def change_video(self, video: Footage, **columns: Any) -> None:
        self._update("videos", video.id, columns)
        self.run("UPDATE tackles SET revision = ? WHERE video = ?", self._edit, video.id)
        if (session := replace(video, **columns).session) != video.session:
            values = self._edit, VIDEO_SESSION, to_json([video.session]), to_json([session]), video.id
            self.run("INSERT INTO changes SELECT ?, id, ?, ?, ? FROM tackles WHERE video = ?", *values)

    def add(self, video: int, **columns: Any) -> Entry:
        """It is logged as a removed tackle that comes back, so that it can be undone."""
        entry = Entry(0, video, self._edit, is_removed=True)
        return self.change(replace(entry, id=self._insert("tackles", entry)), **{"is_removed": False} | columns)

    def change(self, entry: Entry, **columns: Any) -> Entry:
        """On the page, to give a field the value that it has is logged too: it is then not another tab's to undo."""
        new, is_page = replace(entry, **columns, revision=self._edit), self._source.startswith("page")
        if new.has_contact or new.label is not None:
            new = replace(new, is_removed=False, left_at=None)
        elif new.pred_fpoc_frame is not None:
            new = replace(new, is_removed=True)
        changed = [field for field in FIELDS if value_of(entry, field) != value_of(new, field)]
        logged = [field for field, own in FIELDS.items() if field in changed or (is_page and own[0] in columns)]
        for field in logged:
            values = (to_json(value_of(each, field)) for each in (entry, new))
            self.run("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", self._edit, entry.id, field, *values)
        self._update("tackles", entry.id, asdict(new))
        if new.athlete and "athlete" in changed:
            athlete = self.enrol(new.athlete)
            if entry.athlete and group_key(entry.athlete) == group_key(new.athlete):  # a spelling has been mended
                self.run("UPDATE athletes SET name = ? WHERE id = ?", new.athlete, athlete)
        if entry.has_contact and not new.has_contact and not new.is_removed:
            self.run("DELETE FROM scores WHERE tackle = ?", entry.id)
        if logged and self._source != MODEL:
            self._note_editor(self.video(entry.video), "page" if is_page else self._source, set(changed))
        return new

    def make_due(self, video: int) -> None:
        """So that its tackles are written into every sheet, even the one that is all that has edited them."""
        self._note_editor(self.video(video), NO_SHEET, set())

    def enrol(self, name: str) -> int:
        """The id of the athlete of this name, however it is spelt."""
        known = self.one("SELECT id FROM athletes WHERE key = ?", group_key(name))
        return known or self.run("INSERT INTO athletes (key, name) VALUES (?, ?)", group_key(name), name).lastrowid or 0

    def _note_editor(self, video: Footage, editor: str, fields: set[str]) -> None:
        if editor not in video.editors.split():  # so all its tackles are now due in the other sheets
            self.change_video(video, editors=f"{video.editors}{editor} ")
        if fields & _SEEN_BY_A_MODEL:
            wanted = "search" if "rate" in fields else video.wanted or "score"
            urgency = CORRECTED if editor == "page" else video.urgency
            self._update("videos", video.id, {"wanted": wanted, "urgency": urgency, "asked": video.asked + 1})

    def _insert(self, table: str, record: Entry | Footage) -> int:
        values = astuple(record)[1:]
        return self.run(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", *values).lastrowid or 0

    def _update(self, table: str, id: int, columns: dict[str, Any]) -> None:
        settings = ", ".join(f"{name} = ?" for name in columns if name != "id")
        values = (value for name, value in columns.items() if name != "id")
        self.run(f"UPDATE {table} SET {settings} WHERE id = ?", *values, id)

    def _acquire_lock(self, stack: contextlib.ExitStack) -> None:
        try:
            stack.enter_context(locks.hold(self.folder / ".lock", wait=False))
        except TimeoutError as error:
            hint = f"Open {self.folder / OPENER} in your browser, or stop the other one."
            raise InputError(f"The library {self.folder} is already being served. {hint}") from error

    def _create_if_missing(self) -> None:
        """Creates the database of a new library, or of one that has lost it. Nothing in it is for other users."""
        if self.folder.is_file():
            raise InputError(f"{option('library', self.folder)} is a file. Give a folder, which need not exist yet.")
        if not self._needs_database():
            return
        if not self.database_path.exists() and not (self.videos / LIBRARY_MARKER).exists():
            for name in (*_FOLDERS, SHEET, OPENER):
                if (self.folder / name).exists():
                    raise InputError(f"{self.folder} has {name}, and is no library. Give a new {option('library')}.")
        with contextlib.ExitStack() as stack:
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self._acquire_lock(stack)
                if self._needs_database():
                    database.create_database(self.database_path)
            except OSError as error:
                hint = f"Give {option('library')} a folder that you can write."
                hint = "Free some space and try again." if storage.is_disk_full(error) else hint
                raise InputError(f"The library {self.folder} cannot be made ({error.strerror}). {hint}") from error

    def _needs_database(self) -> bool:
        """An interrupted first start could leave a zero-byte file. Beside a sheet, video or model, that is damage."""
        if not self.database_path.exists():
            return True
        contents = itertools.chain(self.folder.glob(SHEET), self.videos.glob("[!.]*"), self.models.glob("*"))
        return not self.database_path.stat().st_size and not any(contents)

    def _create_subdirectories(self) -> None:
        for name in _FOLDERS:
            (self.folder / name).mkdir(0o700, exist_ok=True)
        if not (self.videos / LIBRARY_MARKER).exists():
            (self.videos / LIBRARY_MARKER).touch()

    def _follow_move(self) -> None:
        """Videos and sheets outside the library are found again if they were moved or copied along with it."""
        if (home := self["home"]) == str(self.folder):
            return
        with self.editing(MODEL, "move"):
            for table in ("videos", "sheets"):
                for id, path in self.run(f"SELECT id, path FROM {table}").fetchall():
                    if Path(path).is_absolute() and Path(path).drive == Path(home).drive:
                        moved = Path(os.path.normpath(self.folder / os.path.relpath(path, home)))
                        if moved.is_file():
                            self.run(f"UPDATE OR IGNORE {table} SET path = ? WHERE id = ?", moved.as_posix(), id)
            self.run("UPDATE tackles SET revision = ?", self._edit)
            self["home"] = str(self.folder)


def to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
