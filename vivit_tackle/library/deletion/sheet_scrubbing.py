"""Removes a deletion's rows and names from a CSV file. Other lines keep their bytes, in any encoding."""

from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.library.deletion.deletion_journal import Deletion, RowKey
from vivit_tackle.library.records import value_of
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import is_same_value
from vivit_tackle.library.sync.sheet_file import Overtaken
from vivit_tackle.sheets import labels, tables
from vivit_tackle.sheets.grid import Grid, Layout, Line
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID, parse_identity
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.digests import file_state
from vivit_tackle.video.folder import name_key

IDENTITY_HEADERS = (TACKLE_ID, REVISION, labels.FINGERPRINT)
# What the row of a tackle that keeps only its contact still has.
_IMPERSONAL_HEADERS = (
    *(*labels.VIDEO, *labels.CONTACT, *labels.SESSION, *labels.POINT),
    *(labels.GUESS, labels.CAPTURE_FPS, *IDENTITY_HEADERS),
)


class SheetScrubber:
    def __init__(self, library: Library, deletion: Deletion) -> None:
        self._deletion, self._pattern = deletion, deletion.build_pattern(library)
        self._current_ids = {public_id for (public_id,) in library.run("SELECT public_id FROM tackles")}

    def scrub_file(self, path: Path, sheet_id: int, is_in_step: bool = False) -> None:
        """`path` is the sheet `sheet_id`, or a backup of it. Raises InputError if it is no sheet.

        A sheet that `is_in_step` keeps the rows of existing tackles, and the names by which it finds its videos.
        """
        state, table = file_state(path), tables.read_table(path, labels.VIDEO, labels.KNOWN)
        content = path.read_bytes()
        grid, rows, lines = Grid(content, Layout.of(table)), {row.number: row for row in table.rows}, []
        for number, line in enumerate(grid.lines, start=1):
            row = rows.get(number)
            tackle_id = parse_identity(row).tackle_id if row else None
            is_erased = row is not None and self._is_erased(row, tackle_id, sheet_id)
            if is_erased and not (is_in_step and tackle_id in self._current_ids):
                continue
            if number != table.top + 1:
                headers = [*table.headers, *[""] * len(line.cells)] if row else [""] * len(line.cells)
                cells = zip(headers, line.cells, strict=False)
                _set_cells(line, [self._scrub_cell(*cell, is_erased, is_in_step) for cell in cells], table.separator)
            lines.append(line)
        grid.lines = lines

        def check_unchanged() -> None:
            if file_state(path) != state:
                raise Overtaken

        if grid.to_bytes() != content:
            storage.write_bytes(path, grid.to_bytes(), check=check_unchanged)

    def _is_erased(self, row: tables.Row, tackle_id: str | None, sheet_id: int) -> bool:
        if tackle_id in self._deletion.tackle_ids or tackle_id in self._current_ids:
            return tackle_id in self._deletion.tackle_ids
        tackle = labels.parse_row(row)[0]
        has_name = self._pattern.is_name(tackle.athlete)
        return has_name or any(_is_row_of(tackle, key, sheet_id) for key in self._deletion.row_keys)

    def _scrub_cell(self, header: str, text: str, is_erased: bool, is_in_step: bool) -> str:
        if not text or header in IDENTITY_HEADERS:
            return text
        if header in labels.VIDEO:
            return text if is_in_step else self._deletion.renamed_copies.get(text) or self._pattern.redact_path(text)
        if is_in_step and is_erased and header in (*labels.KNOWN, labels.NOTES):  # the library has written these
            return text
        if is_erased and header not in _IMPERSONAL_HEADERS:
            return ""
        if header in labels.ATHLETE:  # of a tackle that had their name by mistake
            return "" if self._pattern.is_name(text) and not is_in_step else text
        return self._pattern.redact(text)


def _is_row_of(row: Tackle, key: RowKey, sheet_id: int) -> bool:
    has_name = name_key(row.filename) in key.names_by_sheet.get(sheet_id, ())
    if row.fingerprint:
        is_same_video = row.fingerprint == key.fingerprint and (has_name or not key.has_duplicate)
    else:
        is_same_video = has_name
    if not is_same_video or key.contacts is None:
        return is_same_video
    return row.has_contact and any(is_same_value("contact", each, value_of(row, "contact")) for each in key.contacts)


def _set_cells(line: Line, cells: list[str], separator: str) -> None:
    if cells != line.cells:
        ending = line.text[len(line.text.rstrip("\r\n")) :]
        line.text = tables.to_csv([cells], separator, "\r\n").removesuffix("\r\n") + ending
