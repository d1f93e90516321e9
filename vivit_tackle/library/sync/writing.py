"""Writes the library's values into a sheet's rows. A cell that already has its value keeps its bytes."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

from vivit_tackle.errors import InputError
from vivit_tackle.library import history
from vivit_tackle.library.pairing import in_order
from vivit_tackle.library.records import FIELDS, Entry, Value, is_empty
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import EMPTY_CELLS, are_same_cells, get_cells, is_same_value
from vivit_tackle.library.sync.video_names import VideoNames
from vivit_tackle.sheets import labels
from vivit_tackle.sheets.grid import Grid, Headers, Line
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID, parse_identity
from vivit_tackle.sheets.timecode import resolve_timecode
from vivit_tackle.tackle import Tackle


class RowWriter:
    """`names` is None for the library's own sheet, which has every tackle, each with a session."""

    def __init__(self, library: Library, grid: Grid, names: VideoNames | None) -> None:
        self._library, self._grid, self._names, self._revision = library, grid, names, library.revision
        self._get_video = functools.cache(library.video)
        self._list_entries = functools.cache(lambda video: library.entries("video = ?", video))
        self.lines = {line.tackle: line for line in grid.lines if line.tackle}
        self.added: list[int] = []  # tackles
        self._rewritten: set[int] = set()
        self.has_changed_cells = self.has_written_frames = False

    def write_rows(self, entries: list[Entry]) -> None:
        """Once any row has a session, the folds need one in every labelled row."""
        had_sessions = not self._names or self._grid.has_values(labels.SESSION)
        has_sessions = had_sessions or any(entry.session for entry in entries)
        for entry in entries:
            self._write_row(entry, has_sessions)
        for entry in self._library.entries("label NOTNULL AND session ISNULL") if has_sessions != had_sessions else ():
            if entry.id in self.lines:
                self._put(self.lines[entry.id], {labels.SESSION: self._get_video(entry.video).session})

    def write_video_cells(self, entries: Iterable[Entry], has_fingerprints: bool) -> None:
        for entry in (entry for entry in entries if entry.id in self.lines):
            video, cells = self._get_video(entry.video), dict[Headers, Any]()
            if not self._names or video.id in self._names.renamed:
                cells[labels.VIDEO] = self._names.get_name(video.id) if self._names else video.path
            if has_fingerprints or self._grid.has((labels.FINGERPRINT,)):
                cells[labels.FINGERPRINT,] = video.fingerprint
            self._put(self.lines[entry.id], cells)

    def write_identities(self, entries: Iterable[Entry]) -> None:
        """Gives the current revision to each row that was rewritten, or whose tackle was edited since its revision.

        The first, middle and last rows then get it too, so that a copy shows its age after its newest rows are deleted.
        """
        outdated = [entry for entry in entries if entry.id in self.lines and self._is_outdated(entry)]
        if outdated:
            tackles = list(self.lines)
            outdated += map(self._library.entry, {tackles[0], tackles[len(tackles) // 2], tackles[-1]})
        for entry in outdated:
            self._stamp_row(entry)

    def _is_outdated(self, entry: Entry) -> bool:
        if entry.id in self._rewritten:
            return True
        tackle_id, revision = parse_identity(self._grid.get_row(self.lines[entry.id]))
        if tackle_id != entry.public_id or not history.has_revision(self._library, revision):
            return True
        return any(history.get_past_state(self._library, entry, revision).editors.values())

    def _stamp_row(self, entry: Entry) -> None:
        """Writes the id. The revision needs a row that has all the tackle's values: it may lack a model's guess."""
        line, cells = self.lines[entry.id], get_cells(entry)
        is_current = entry.id in self._rewritten
        if not is_current:
            row = get_cells(self._read_row(line, entry))
            has_video_session = not entry.session and row["session"] == (self._get_video(entry.video).session,)
            is_current = are_same_cells(cells, row | {"session": (None,)} if has_video_session else row)
        revision = self._revision if is_current else self._grid.cell(line, (REVISION,))
        self._grid.put(line, {(TACKLE_ID,): entry.public_id, (REVISION,): revision})

    def _write_row(self, entry: Entry, has_sessions: bool) -> None:
        grid, line, cells = self._grid, self.lines.get(entry.id), get_cells(entry)
        if entry.is_removed and entry.pred_fpoc_frame is None:
            if not line:
                return
            if entry.notes or grid.has_other_cells(line):
                cells["guess"] = (entry.left_at,)  # so that the row means "no tackle here", and not "unmarked"
            elif not self._is_only_row(entry):
                grid.lines.remove(self.lines.pop(entry.id))
                self.has_changed_cells = True
                return
        if not line and self._names and cells == EMPTY_CELLS:
            return
        row = self._read_row(line, entry) if line else Tackle("")
        needs_session = not self._names or not line or row.session or entry.label is not None
        if has_sessions and needs_session and not entry.session:
            cells["session"] = (self._get_video(entry.video).session,)
        if not self._names and entry.contact_frame is not None:
            cells["contact"] = (entry.contact_frame, None)
        changed: dict[Headers, Any] = {}
        for field, old_value in get_cells(row).items():
            is_respelt = field in ("athlete", "session") and old_value != cells[field]
            if is_respelt or not is_same_value(field, cells[field], old_value):
                changed |= self._format_cells(field, cells[field])
                self.has_written_frames |= field in ("contact", "guess") and not is_empty(cells[field])
        if changed or not line:
            self._put(line or self._add_line(entry), changed)
            self._rewritten.add(entry.id)

    def _read_row(self, line: Line, entry: Entry) -> Tackle:
        row = labels.parse_row(self._grid.get_row(line))[0]
        if row.contact_timecode:
            with contextlib.suppress(InputError):  # the video is missing, so the cell stays
                return resolve_timecode(row, self._library.open(self._get_video(entry.video)))
        return row

    def _is_only_row(self, entry: Entry) -> bool:
        """A video keeps one row, which says that it is still to be marked."""
        others = (other for other in self._list_entries(entry.video) if other.id != entry.id)
        return not any(not other.is_removed or other.id in self.lines for other in others)

    def _add_line(self, entry: Entry) -> Line:
        """It goes among its video's other rows, in order of time."""
        others = sorted((other for other in self._list_entries(entry.video) if other.id in self.lines), key=in_order)
        later = [other for other in others if entry.has_contact and in_order(other) > in_order(entry)]
        index = self._grid.lines.index(self.lines[(later[0] if later else others[-1]).id]) if others else None
        line = self.lines[entry.id] = self._grid.add_line(index and (index if later else index + 1))
        line.tackle = entry.id
        self.added.append(entry.id)
        name = self._names.get_name(entry.video) if self._names else self._get_video(entry.video).path
        self._put(line, {labels.VIDEO: name})
        return line

    def _format_cells(self, field: str, value: Value) -> dict[Headers, Any]:
        if field == "contact":
            return self._grid.spelt_contact(*value)
        if field == "class":
            return self._grid.spelt_class(*value)
        headers = [labels.SESSION] if field == "session" else [(column,) for column in FIELDS[field]]
        return dict(zip(headers, (f"{each:g}" if isinstance(each, float) else each for each in value), strict=True))

    def _put(self, line: Line, cells: dict[Headers, Any]) -> None:
        text = line.text
        if cells:
            self._grid.put(line, cells)
        self.has_changed_cells |= line.text != text
