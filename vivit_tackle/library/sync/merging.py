"""Merges a sheet into the library. Where both changed a cell, the library's value stands, and a conflict is stored."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from vivit_tackle.errors import InputError
from vivit_tackle.library import history, roster
from vivit_tackle.library.edits import removal
from vivit_tackle.library.records import CELLS, FIELDS, Entry, is_empty, value_of
from vivit_tackle.library.store import Library, to_json
from vivit_tackle.library.sync.cells import EMPTY_CELLS, Cells, are_same_cells, get_cells, is_same_value
from vivit_tackle.library.sync.matching import match_rows
from vivit_tackle.library.sync.three_way import Change, RowComparison, SheetContext
from vivit_tackle.library.sync.video_names import VideoNames, elsewhere
from vivit_tackle.sheets import labels
from vivit_tackle.sheets.duplicates import are_different_athletes

_HEADERS = {"contact": labels.CONTACT, "class": labels.CLASS, "session": labels.SESSION}  # where not as in FIELDS
ERASED = 0  # in place of a row's tackle, if that was deleted for good


class Merge:
    """Merges the rows on construction, inside `Library.editing`. The caller then decides on the deleted ones.

    `source` is the edit's source for a sheet that is kept in step, and None for an upload. `bases` has, by tackle, the
    row that the sheet last had with no revision, and is updated in place.
    """

    def __init__(
        self, library: Library, sheet: labels.LabelSheet, names: VideoNames, source: str | None, bases: dict[int, Cells]
    ) -> None:
        self._library, self._source, self._bases = library, source, bases
        self.sheet, self.matches, erased_rows = match_rows(library, sheet, names, bases)
        self.revision = max((match.revision for match in self.matches), default=0)  # at which this copy was written
        context = self._create_context()
        entries = [match.entry or library.add(match.video) for match in self.matches]
        rows = [
            RowComparison(library, context, match, entry, bases.get(entry.id))
            for match, entry in zip(self.matches, entries, strict=True)
        ]
        if source:  # nobody has previewed it
            _hold_back_bulk_clearing(rows)
        if self.revision or not source:
            self._hold_back_doubled_contacts(rows)
        self._apply_rows(rows)
        self.tackles_by_row = {row.row: ERASED for row in erased_rows} | {
            row.match.row.row: row.entry.id for row in rows
        }
        self.has_erased_values = bool(erased_rows) or any(row.has_erased_values for row in rows)

    def list_notices(self) -> list[str]:
        path, names = self.sheet.path, [row.filename for row in self.sheet.rows if row.row not in self.tackles_by_row]
        notices = elsewhere(names, path.name) if names else None, self.sheet.table.assumption(path)
        return [notice for notice in notices if notice]

    def list_missing(self, added: Mapping[int, int], revision: int) -> list[Entry]:
        """Returns the tackles that had rows at `revision` and have none now. `added` is from the table `lines`."""
        ids = [tackle for tackle in added.keys() - self.tackles_by_row.values() if added[tackle] <= revision]
        return [
            entry
            for entry in self._library.entries(
                "NOT is_removed AND id IN (SELECT value FROM json_each(?))", to_json(ids)
            )
            if get_cells(entry) != EMPTY_CELLS
            and not (revision and history.get_past_state(self._library, entry, revision).entry.is_removed)
        ]

    def remove_tackles(self, entries: Sequence[Entry], is_conflict: bool = False) -> None:
        """A tackle that was edited since this copy was written is always a conflict."""
        for entry in entries:
            editors = history.get_past_state(self._library, entry, self.revision).editors.values()
            is_edited = any(set(sources) - {self._source} for sources in editors)
            base = None if self.revision else self._bases.get(entry.id)
            if is_conflict or (is_edited and not (base and are_same_cells(get_cells(entry), base))):
                self._store_conflict(entry, Change("removal", {"is_removed": True}, is_conflict=True))
            else:
                self._library.change(entry, **removal(self._library, entry))
                self._bases.pop(entry.id, None)

    def _create_context(self) -> SheetContext:
        fields = [field for field in CELLS if self.sheet.has(_HEADERS.get(field, FIELDS[field]))]
        is_new_sheet = self._source and not self.revision and not self._bases  # its dates keep their format
        sql = "SELECT session FROM tackles WHERE session NOTNULL UNION SELECT coalesce(folder, day) FROM videos"
        sessions = [] if is_new_sheet else [session for (session,) in self._library.run(sql)]
        return SheetContext(self._source, fields, self.sheet.has([labels.SCORE]), sessions)

    def _hold_back_doubled_contacts(self, rows: Sequence[RowComparison]) -> None:
        """A row may not give one athlete a second tackle at one frame."""
        merged: dict[int, dict[int, Entry]] = collections.defaultdict(dict)  # by video, and then by id
        for entry in (*self._library.entries(), *(replace(row.entry, **_get_taken_columns(row)) for row in rows)):
            merged[entry.video][entry.id] = entry
        for row in rows:
            new = merged[row.entry.video][row.entry.id]
            if not new.has_contact or (contact := value_of(new, "contact")) == value_of(row.entry, "contact"):
                continue
            others = (other for other in merged[new.video].values() if other is not new)
            others = (other for other in others if is_same_value("contact", value_of(other, "contact"), contact))
            if all(are_different_athletes(new.tackle(), other.tackle()) for other in others):
                continue
            if not row.match.entry:
                problem = f"{row.match.row} is already a tackle. Change this row's contact, or delete the row."
                raise InputError(f"{self.sheet.path.name} row {row.match.row.row}: {problem}")
            for change in row.changes:
                change.is_conflict |= "contact_frame" in change.columns

    def _apply_rows(self, rows: Sequence[RowComparison]) -> None:
        library, row_counts = self._library, collections.Counter(row.entry.video for row in rows)
        for row in rows:
            if not row.match.revision:
                self._bases[row.entry.id] = row.theirs
            if row.needs_rewrite and self._source:
                library.make_due(row.entry.video)
            for change in (change for change in row.changes if change.is_conflict):
                self._store_conflict(row.entry, change)
            if columns := _get_taken_columns(row):
                library.change(row.entry, **columns)
                if row_counts[row.entry.video] == 1 and not (row.match.row.has_contact or row.match.row.is_dismissal):
                    roster.name_other_tackles(library, row.entry, columns)
        for video in {match.video for match in self.matches if match.row.athlete and not match.row.has_contact}:
            if roster.hand_out(library, video):
                library.make_due(video)

    def _store_conflict(self, entry: Entry, change: Change) -> None:
        values = self.sheet.path.name, entry.id, change.field, to_json(change.columns), change.is_old
        self._library.run(
            "REPLACE INTO conflicts VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", *values, self._library.revision
        )
        self._library.make_due(entry.video)


def is_bulk_loss(lost_count: int, total_count: int) -> bool:
    """To lose most of a sheet's rows or of a column is more likely an accident than a correction."""
    return lost_count > 1 and 2 * lost_count > total_count


def _hold_back_bulk_clearing(rows: Sequence[RowComparison]) -> None:
    """Scores count apart from labels, since a sheet may lose only those."""
    for field, columns in (*((field, slice(None)) for field in CELLS), ("class", slice(1, None))):
        filled = [row for row in rows if not is_empty(row.base[field][columns])]
        cleared = [row for row in filled if is_empty(row.theirs[field][columns])]
        changes = [change for row in cleared for change in row.changes if change.field == field]
        for change in changes if is_bulk_loss(len(changes), len(filled)) else ():
            change.is_conflict = True


def _get_taken_columns(row: RowComparison) -> dict[str, Any]:
    return {name: value for change in row.changes if not change.is_conflict for name, value in change.columns.items()}
