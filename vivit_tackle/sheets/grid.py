"""A label sheet's text, changed a cell at a time. Whatever an edit does not touch keeps its bytes."""

import csv
import dataclasses
import functools
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vivit_tackle.columns import LABEL, SCORE, header_of
from vivit_tackle.errors import InputError
from vivit_tackle.sheets import labels, tables
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID, parse_identity

_MARK = "\ufeff"  # Excel knows UTF-8 only by it

Headers = tuple[str, ...]  # of the columns that have one meaning. The first is added if a sheet has none.


@dataclasses.dataclass(frozen=True)
class Layout:
    """What reading a sheet found out, so that its bytes need not be read in that way again."""

    top: int = 0  # the header's index among the lines
    separator: str = ","
    encoding: str = "utf-8"

    @classmethod
    def of(cls, table: tables.Table) -> Layout:
        return cls(table.top, table.separator, table.encoding)


@dataclasses.dataclass(eq=False, slots=True)
class Line:
    text: str  # with its ending
    cells: list[str]
    tackle: int | None = None  # its id in a library


class Grid:
    def __init__(self, content: bytes, layout: Layout) -> None:
        text, self.layout = content.decode(layout.encoding), layout
        self._mark, self._was_ascii = _MARK * text.startswith(_MARK), content.isascii()
        self.lines = list(self._split(text.removeprefix(_MARK)))
        self._top = self.lines[layout.top]
        self._headers = list(map(header_of, self._top.cells))
        self._known_columns: dict[Headers, list[int]] = {}
        self._ending = _parted(self._top.text)[1] or "\r\n"
        separator = re.escape(layout.separator)
        self._cell = re.compile(rf'{separator}( *"(?:[^"]|"")*"[^{separator}]*|[^{separator}]*)')

    @classmethod
    def new(cls, rows: Sequence[Sequence[str]], top: int = 0) -> Grid:
        """A note beside a workbook's table gets a column, since in a CSV it would look like a shifted cell."""
        width = max(map(len, rows))
        padded = ([*map(tables.defuse, row), *[""] * (width - len(row))] if row else [] for row in rows)
        return cls(tables.to_csv(padded, ",", "\r\n").encode(tables.FOR_EXCEL), Layout(top))

    def to_bytes(self) -> bytes:
        text = "".join([line.text for line in self.lines])
        mark = _MARK if self._was_ascii and not text.isascii() else self._mark
        return encoded(mark + text, self.layout.encoding)

    def has(self, headers: Headers) -> bool:
        return bool(self._columns(headers))

    def has_values(self, headers: Headers) -> bool:
        rows = self.lines[self.layout.top + 1 :] if self.has(headers) else []
        cells = (self.cell(line, headers).strip() for line in rows)
        return any(cell and not labels.means_nothing(cell) for cell in cells)

    def has_tackle_ids(self) -> bool:
        return self.has((TACKLE_ID,)) and any(parse_identity(self.get_row(line)).tackle_id for line in self.lines)

    def rename_column(self, header: str, new_header: str) -> None:
        self._rewrite(self._top, dict.fromkeys(self._columns((header,)), new_header))
        self._headers, self._known_columns = list(map(header_of, self._top.cells)), {}

    def get_row(self, line: Line) -> tables.Row:
        return tables.Row.of(0, self._headers, line.cells)

    def cell(self, line: Line, headers: Headers) -> str:
        return tables.unguard(next((line.cells[at] for at in self._columns(headers) if at < len(line.cells)), ""))

    def has_other_cells(self, line: Line) -> bool:
        """Whether a line has a value in a column that a library does not store."""
        known = self._columns(
            (*labels.VIDEO, *labels.KNOWN, labels.FINGERPRINT, labels.GUESS, labels.NOTES, TACKLE_ID, REVISION)
        )
        return any(cell.strip() for column, cell in enumerate(line.cells) if column not in known)

    def add_line(self, index: int | None = None) -> Line:
        """An empty one, by default at the end."""
        index, width = index or len(self.lines), len(self._headers)
        self.lines[index - 1].text += self._ending * (not _parted(self.lines[index - 1].text)[1])
        self.lines.insert(index, line := Line(self.layout.separator * (width - 1) + self._ending, [""] * width))
        return line

    def put(self, line: Line, values: Mapping[Headers, Any]) -> None:
        """Writes each value under every one of its headers."""
        for headers, value in values.items():
            if value is not None and not self.has(headers):
                self._add_column(headers[0])
        texts = {
            column: "" if value is None else str(tables.guard(value))
            for headers, value in values.items()
            for column in self._columns(headers)
        }
        self._rewrite(line, texts)

    def spelt_contact(self, frame: int | None, seconds: float | None) -> dict[Headers, Any]:
        """In the columns that the sheet has, and with its decimal sign."""
        text = None if seconds is None else f"{seconds:.4f}".rstrip("0").rstrip(".")
        text = text.replace(".", ",") if text and self._has_decimal_commas else text
        has_seconds = self.has(labels.SECONDS)
        values: dict[Headers, Any] = {labels.SECONDS: text} if has_seconds or frame is None else {}
        return values if has_seconds and text and not self.has(labels.FRAME) else values | {labels.FRAME: frame}

    def spelt_class(self, label: int | None, score: int | None) -> dict[Headers, Any]:
        values: dict[Headers, Any] = {(SCORE,): score}
        if score is None or self.has(LABEL):
            values[LABEL] = label
        if label is not None and self._has_words:
            values["label",] = ("safe", "risky")[label]
        return values

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        times = "".join(self._cells(labels.SECONDS))
        return "," in times or (self.layout.separator == ";" and "." not in times)

    @functools.cached_property
    def _has_words(self) -> bool:
        return any(cell.strip().casefold() in ("risky", "safe") for cell in self._cells(("label",)))

    def _cells(self, headers: Headers) -> list[str]:
        return [line.cells[at] for at in self._columns(headers) for line in self.lines if at < len(line.cells)]

    def _columns(self, headers: Headers) -> list[int]:
        if headers not in self._known_columns:
            self._known_columns[headers] = [at for at, header in enumerate(self._headers) if header in headers]
        return self._known_columns[headers]

    def _add_column(self, header: str) -> None:
        column = max(len(line.cells) for line in self.lines[self.layout.top :] if any(line.cells))
        for line in self.lines[self.layout.top :]:
            if any(line.cells):
                self._rewrite(line, {column: header if tables.is_header(line.cells, self._headers) else ""})
        self._headers, self._known_columns = list(map(header_of, self._top.cells)), {}

    def _rewrite(self, line: Line, texts: Mapping[int, str]) -> None:
        (body, ending), separator = _parted(line.text), self.layout.separator
        stored = self._cell.findall(separator + body) if '"' in body else body.split(separator)
        if len(stored) != len(line.cells):  # it is empty, or ends in a quote that is never closed
            stored = [self._stored(cell) for cell in line.cells]
        missing = [""] * (max(texts, default=0) + 1 - len(stored))
        stored, line.cells = stored + missing, line.cells + missing
        for column, text in texts.items():
            if line.cells[column] != text:
                stored[column], line.cells[column] = self._stored(text), text
        line.text = separator.join(stored) + ending

    def _stored(self, text: str) -> str:
        needs_quotes = self.layout.separator in text or any(each in text for each in '"\r\n')
        return tables.to_csv([[text]], self.layout.separator, "\r\n")[:-2] if needs_quotes else text

    def _split(self, text: str) -> Iterator[Line]:
        physical, first = io.StringIO(text, newline="").readlines(), 0
        reader = csv.reader(physical, delimiter=self.layout.separator, skipinitialspace=True)
        for cells in reader:
            yield Line("".join(physical[first : reader.line_num]), cells)
            first = reader.line_num


def encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise InputError(
            f"The sheet is not in UTF-8, and cannot hold the letter {text[error.start]!r}. "
            'Save it as "CSV UTF-8" from your spreadsheet.'
        ) from error


def _parted(text: str) -> tuple[str, str]:
    """A line without its ending, and that ending."""
    body = text.removesuffix("\n").removesuffix("\r")
    return body, text[len(body) :]
