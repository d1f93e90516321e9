"""Three-way comparison of one row: the sheet's cells, the library's, and the row as it was at its revision."""

import dataclasses
from collections.abc import Collection
from typing import Any

from vivit_tackle.library import history
from vivit_tackle.library.edits import removal
from vivit_tackle.library.records import CELLS, Entry, Value, columns_of, is_empty
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import EMPTY_CELLS, Cells, get_cells, is_same_value
from vivit_tackle.library.sync.matching import Match
from vivit_tackle.sheets.respelling import is_reformatted_date
from vivit_tackle.tackle import group_key


@dataclasses.dataclass
class Change:
    field: str
    columns: dict[str, Any]  # to set, for the sheet's side
    is_conflict: bool
    is_old: bool = False  # the tackle had this value earlier, so the sheet may be an old copy


@dataclasses.dataclass(frozen=True)
class SheetContext:
    source: str | None  # of the sheet's own edits in the log; None for an upload
    fields: Collection[str]  # that it has columns for
    has_scores: bool
    sessions: Collection[str]  # that a date in another format may mean


class RowComparison:
    """`stored_base` is the row as this sheet last had it with no revision. A row that has one needs none."""

    def __init__(
        self, library: Library, sheet: SheetContext, match: Match, entry: Entry, stored_base: Cells | None
    ) -> None:
        self._library, self._sheet, self.match, self.entry = library, sheet, match, entry
        self._past = history.get_past_state(library, entry, match.revision if match.entry else entry.revision)
        self.base = get_cells(self._past.entry) if match.revision else stored_base or EMPTY_CELLS
        self._ours, self.theirs = get_cells(entry), get_cells(match.row)
        self.changes: list[Change] = []
        self.needs_rewrite = self.has_erased_values = False
        for field in CELLS:
            if not self.theirs[field] == self.base[field] == self._ours[field]:
                self._compare_field(field)

    def _compare_field(self, field: str) -> None:
        ours = self._ours[field]
        if field == "guess" and (self.match.revision or not is_empty(ours)):  # that column is not the person's
            return
        if history.ERASURE in self._past.editors[field]:
            self.has_erased_values |= self.theirs[field] != ours
            self.theirs[field] = ours
        elif field not in self._sheet.fields:
            self.needs_rewrite |= not is_empty(self.base[field])
            self.theirs[field] = self.base[field]
        else:
            value = self._normalize_value(field)
            self.needs_rewrite |= field == "session" and value not in (self.theirs[field], (None,))
            is_agreed = self.base is EMPTY_CELLS and _is_less_precise(field, ours, value)
            if not is_agreed and not is_same_value(field, ours, value):
                self._add_change(field, value)

    def _normalize_value(self, field: str) -> Value:
        """Returns the base if the person left the cell alone, and otherwise the value that they meant."""
        base, value = self.base[field], self.theirs[field]
        if is_same_value(field, base, value):
            return base
        if field == "session" and value[0]:
            video_session = self._past.video_session or self._library.video(self.entry.video).session
            is_written_by_us = self.match.revision or not self._sheet.source or self._past.editors[field]
            if is_written_by_us and is_empty(base) and is_same_value(field, (video_session,), value):
                return base
            same_dates = [session for session in self._sheet.sessions if is_reformatted_date(session, value[0])]
            if video_session in same_dates or len(same_dates) == 1:
                return (video_session if video_session in same_dates else same_dates[0],)
        if field == "class" and value[0] == base[0] and not self._sheet.has_scores:
            return base
        if field == "contact" and None not in (*value, *base):  # of a frame and a time, the one that was edited holds
            if value[0] == base[0]:
                return None, value[1]
            if is_same_value(field, (None, base[1]), (None, value[1])):
                return value[0], None
        return value

    def _add_change(self, field: str, value: Value) -> None:
        """`value` differs from the library's. That is no change if the sheet only lacks an edit."""
        base, editors, has_revision = self.base[field], self._past.editors[field], bool(self.match.revision)
        # A spreadsheet that stays open keeps its revisions, so its second edit of a cell looks like an older copy.
        is_second_edit = has_revision and bool(editors) and editors[-1] == self._sheet.source
        if value == base and not is_second_edit:
            return
        is_old = bool(editors) and any(is_same_value(field, each, value) for each in self._past.earlier_values[field])
        is_in_step = not (has_revision or is_old or is_empty(base)) and is_same_value(field, self._ours[field], base)
        is_conflict = (self._is_edited_elsewhere(field) and not is_in_step) or (is_second_edit and is_old)
        columns = columns_of(field, value)
        if self.entry.is_removed and field in ("contact", "class") and not is_empty(value):  # it restores the tackle
            columns = columns_of("contact", self.theirs["contact"]) | columns
            is_conflict |= self._is_edited_elsewhere("removal")
        elif field == "contact" and is_empty(value) and self.match.row.label is None:  # it unmarks the tackle
            columns = removal(self._library, self.entry) if self.match.row.is_dismissal else columns
            is_conflict |= self.entry.label is not None and self._is_edited_elsewhere("class")
        self.changes.append(Change(field, columns, is_conflict, is_old and is_conflict))

    def _is_edited_elsewhere(self, field: str) -> bool:
        return any(source != self._sheet.source for source in self._past.editors[field])


def _is_less_precise(field: str, ours: Value, theirs: Value) -> bool:
    """A row that is read for the first time agrees though it lacks the score, or has a name in another letter case."""
    if field in ("athlete", "session") and ours[0] and theirs[0]:
        return group_key(ours[0]) == group_key(theirs[0])
    return field == "class" and theirs == (ours[0], None)
