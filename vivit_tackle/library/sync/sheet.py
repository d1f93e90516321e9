"""A sheet that is kept in step with a library: `pull` merges its changes, and `push` writes the library's."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from vivit_tackle.library.history import ERASURE
from vivit_tackle.library.records import NO_SHEET, Entry
from vivit_tackle.library.store import DATABASE, Library, to_json
from vivit_tackle.library.sync.cells import Cells, are_same_cells, get_cells
from vivit_tackle.library.sync.merging import ERASED, Merge, is_bulk_loss
from vivit_tackle.library.sync.sheet_file import Overtaken, SheetFile
from vivit_tackle.library.sync.video_names import Scope, VideoNames
from vivit_tackle.library.sync.writing import RowWriter
from vivit_tackle.sheets import labels, tables
from vivit_tackle.sheets.grid import Grid, Layout
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID

_HEADERS = ("clip_filename", "fpoc_frame", "label", "satt3_score", "athlete", "session")
_OWN_HEADERS = (*_HEADERS, labels.NOTES, *labels.POINT, labels.CAPTURE_FPS, labels.GUESS)


class Sheet:
    """A user's sheet gets a video's tackles once a person has edited one elsewhere. A workbook is only read."""

    def __init__(self, library: Library, path: Path, scope: Scope | None = None) -> None:
        self._library, self.path, self.file, self._is_own = library, path, SheetFile(path), path == library.sheet
        stored_path = path.name if self._is_own else path.as_posix()
        if not library.one("SELECT id FROM sheets WHERE path = ?", stored_path):
            with library.db:
                library.run("INSERT INTO sheets (path) VALUES (?)", stored_path)
        self.id: int = library.one("SELECT id FROM sheets WHERE path = ?", stored_path)
        self.names, self._source = VideoNames(library, self.id, scope), f"sheet:{self.id}"
        self._permissions_source = library.folder / DATABASE if self._is_own else path
        self.content = b""  # as it was last read or written
        self.grid: Grid | None = None  # of that content; None until it is needed, and after a failed write

    def get_stored(self, column: str) -> Any:
        return self._library.one(f"SELECT {column} FROM sheets WHERE id = ?", self.id)

    @property
    def layout(self) -> Layout:
        return msgspec.json.decode(self.get_stored("layout"), type=Layout) if self.content else Layout()

    @property
    def notices(self) -> list[str]:
        return self._library[f"notices {self.id}"] or [] if self.content else []

    def pull(self, has_new_videos: bool = False) -> None:
        """With `has_new_videos`, rows that had no video are matched again. A missing sheet deletes nothing."""
        content = self.file.content()
        if not content.strip():
            if not self.content:
                self._reset()
            return
        is_modified = hashlib.sha256(content).hexdigest() != self.get_stored("digest")
        if is_modified or not (self._is_own or self.content or self._predates_deletion()):
            self.file.backup = content
        if is_modified or (has_new_videos and self._library[f"notices {self.id}"]):
            self._merge(content)
        if content != self.content:
            self.content, self.grid = content, None

    def push(self) -> None:
        library, since = self._library, self.get_stored("revision")
        is_missing = self._is_own and not (self.content and self.path.exists())
        if since == library.revision and not is_missing and not self.names.has_outdated_names:
            return
        entries = self._list_due_entries(since)
        with library.db:
            if not tables.is_workbook(self.path):
                self._write_entries(entries, is_after_merge=not since)
            elif not self._has_values_of(entries):
                return
            self._update(revision=library.revision)
        self.names.clear_outdated_names()

    def create_from_workbook(self, workbook: Sheet) -> None:
        table = workbook.file.rows().table
        grid, self._permissions_source = Grid.new(table.grid, table.top), workbook.path
        if self.file.content().strip():
            raise Overtaken
        with self._library.db:
            sql = "REPLACE INTO lines SELECT ?, tackle, added, base FROM lines WHERE sheet = ?"
            self._library.run(sql, self.id, workbook.id)
            self.names.store(workbook.names.get_all())
            self._store_state(grid.to_bytes(), grid.layout, msgspec.json.decode(workbook.get_stored("tackles")))
        self.file.write(grid.to_bytes(), self._permissions_source)
        self.content, self.grid = grid.to_bytes(), None

    def _merge(self, content: bytes) -> None:
        library, bases = self._library, self._load_bases()
        added = dict(library.run("SELECT tackle, added FROM lines WHERE sheet = ?", self.id))
        with library.editing(self._source, self.path.name) as edit:
            merge = Merge(library, self.file.rows(), self.names, self._source, bases)
            library[f"notices {self.id}"] = merge.list_notices() + self._drop_other_directories(merge, added)
            missing = merge.list_missing(added, merge.revision)
            merge.remove_tackles(missing, is_conflict=is_bulk_loss(len(missing), len(added)) or not merge.matches)
            # These rows were typed in after this copy's revision. It may be an older one, or may have dropped them.
            typed = {tackle: 0 for tackle in bases if added.get(tackle, 0) > merge.revision}
            merge.remove_tackles(merge.list_missing(typed, 0), is_conflict=True)
            added = dict.fromkeys(filter(None, merge.tackles_by_row.values()), edit if merge.revision else 0) | added
            library.run("DELETE FROM lines WHERE sheet = ?", self.id)
            lines = ((self.id, id, added[id], to_json(bases[id]) if id in bases else None) for id in added)
            library.db.executemany("INSERT INTO lines VALUES (?, ?, ?, ?)", lines)
            self.names.store({} if self._is_own else {match.video: match.row.filename for match in merge.matches})
            line_tackles = [merge.tackles_by_row.get(index + 1) for index in range(len(merge.sheet.table.grid))]
            self._store_state(content, Layout.of(merge.sheet.table), line_tackles)
            self._update(revision=0)
        self.grid, self.file.backup = None, None if merge.has_erased_values else self.file.backup

    def _drop_other_directories(self, merge: Merge, added: dict[int, int]) -> list[str]:
        """A sheet may be reused for a new day. The rows that it lost then leave `added`, and remove no tackle."""
        other_videos = self.names.list_outside_scope()
        dropped = [entry for entry in merge.list_missing(added, self._library.revision) if entry.video in other_videos]
        for entry in dropped:
            del added[entry.id]
        self.names.forget({entry.video for entry in dropped})
        notice = f"{self.path.name} no longer has {len(dropped)} tackles of other folders. The library still does."
        return [notice] if dropped else []

    def _write_entries(self, entries: list[Entry], is_after_merge: bool) -> None:
        """The sheet gains ids with the first cell that the library changes, and fingerprints with the first frame."""
        grid = self._load_grid()
        had_ids = self._is_own or grid.has_tackle_ids()
        if is_after_merge:
            grid.lines = [line for line in grid.lines if line.tackle != ERASED]
        writer = RowWriter(self._library, grid, None if self._is_own else self.names)
        writer.write_rows(entries)
        adds_fingerprints = not grid.has((labels.FINGERPRINT,)) and (
            writer.has_written_frames or self.names.are_ambiguous(has_new_rows=bool(writer.added))
        )
        # After a deletion, an erased cell can be edited only in a row with a later revision.
        adds_ids = not had_ids and (writer.has_changed_cells or adds_fingerprints or self._predates_deletion())
        if is_after_merge or adds_ids or adds_fingerprints or self.names.has_outdated_names:
            entries = self._library.entries()
        writer.write_video_cells(entries, adds_fingerprints)
        if had_ids or adds_ids or writer.has_changed_cells:
            for header in () if had_ids else (TACKLE_ID, REVISION):
                if grid.has_values((header,)):  # it is the user's own column
                    grid.rename_column(header, f"original_{header}")
            writer.write_identities(entries)
        if self.content or writer.has_changed_cells or self._is_own:
            self._write(needs_backup=writer.has_changed_cells)
        lines = ((self.id, tackle, self._library.revision) for tackle in writer.added)
        self._library.db.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, NULL)", lines)

    def _has_values_of(self, entries: list[Entry]) -> bool:
        bases = self._load_bases()
        return all(entry.id in bases and are_same_cells(get_cells(entry), bases[entry.id]) for entry in entries)

    def _list_due_entries(self, since: int) -> list[Entry]:
        if self._is_own:
            return self._library.entries("revision > ?", since)
        is_edited_elsewhere = """EXISTS (SELECT 1 FROM covers JOIN videos ON videos.id = covers.video
            WHERE sheet = ? AND covers.video = tackles.video AND replace(editors, ?, '') != '')"""
        return self._library.entries(f"revision > ? AND {is_edited_elsewhere}", since, self.id, f"{self._source} ")

    def _predates_deletion(self) -> bool:
        """A backup of such a sheet would be a new copy of what was deleted."""
        sql = "SELECT 1 FROM edits WHERE id > ? AND source = ?"
        return bool(self._library.one(sql, self.get_stored("revision"), ERASURE))

    def _load_grid(self) -> Grid:
        if self.grid is None and not self.content:
            headers = _OWN_HEADERS if self._is_own else _HEADERS
            self.grid = Grid.new([(*headers, labels.FINGERPRINT, TACKLE_ID, REVISION)])
        elif self.grid is None:
            self.grid = Grid(self.content, self.layout)
            for line, tackle in zip(self.grid.lines, msgspec.json.decode(self.get_stored("tackles")), strict=False):
                line.tackle = tackle
        return self.grid

    def _load_bases(self) -> dict[int, Cells]:
        rows = self._library.run("SELECT tackle, base FROM lines WHERE sheet = ? AND base NOTNULL", self.id)
        return {tackle: msgspec.json.decode(base, type=Cells) for tackle, base in rows}

    def _write(self, needs_backup: bool) -> None:
        grid = self._load_grid()
        if (content := grid.to_bytes()) != self.content or not self.path.exists():
            self.file.write(content, self._permissions_source, needs_backup)
        self.content = content
        self._store_state(content, grid.layout, [line.tackle for line in grid.lines])

    def _reset(self) -> None:
        """What the old sheet had is then due in the new one, as if another sheet had said it."""
        with self._library.db:
            for table in ("lines", "covers"):
                self._library.run(f"DELETE FROM {table} WHERE sheet = ?", self.id)
            self._library.run("UPDATE videos SET editors = replace(editors, ?, ?)", f"{self._source} ", f"{NO_SHEET} ")
            self._update(revision=0, digest=None)

    def _store_state(self, content: bytes, layout: Layout, tackles: list[int | None]) -> None:
        self._update(digest=hashlib.sha256(content).hexdigest(), layout=to_json(layout), tackles=to_json(tackles))

    def _update(self, **columns: Any) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self._library.run(f"UPDATE sheets SET {assignments} WHERE id = ?", *columns.values(), self.id)
