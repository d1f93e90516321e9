"""Tables as people save them, in CSV or xlsx, and the CSV files that we write."""

import codecs
import csv
import dataclasses
import datetime
import io
import itertools
import operator
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from vivit_tackle import storage
from vivit_tackle.columns import header_of
from vivit_tackle.errors import InputError, some
from vivit_tackle.progress import log
from vivit_tackle.sheets.cells import shown

MAX_BYTES = 50 * 2**20
MAX_ROWS = 200_000
MAX_COLUMNS = 1000
MAX_CELLS = 5_000_000
_EXCEL_ROWS = 2**20
_SEPARATORS = ",;\t|"
FOR_EXCEL, ASSUMED = "utf-8-sig", "cp1252"  # Excel knows UTF-8 only by its mark
# A spreadsheet would run a cell that starts like this, so it is stored behind a quote.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclasses.dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it, from 1
    cells: tuple[tuple[str, str], ...]  # (header, text) of the filled cells; a header may come twice
    overflows: bool  # it has more cells than the header, so they may have shifted

    @classmethod
    def of(cls, number: int, headers: Sequence[str], cells: Sequence[str]) -> Row:
        texts = [unguard(cell.strip()) for cell in cells]
        filled = tuple((header, text) for header, text in zip(headers, texts, strict=False) if text)
        return cls(number, filled, overflows=any(texts[len(headers) :]))

    def under(self, headers: Iterable[str]) -> list[tuple[str, str]]:
        return [cell for header in headers for cell in self.cells if cell[0] == header]


@dataclasses.dataclass(frozen=True)
class Table:
    headers: tuple[str, ...]
    rows: tuple[Row, ...]
    grid: list[list[str]]  # every line as it stands, with any title and empty ones
    top: int  # the header's index in it
    separator: str
    encoding: str  # in which its text, with any byte order mark, gives its bytes again

    def assumption(self, path: Path) -> str | None:
        """Nothing tells one code page from another, so the user is shown what became of their letters."""
        if self.encoding != ASSUMED:
            return None
        lines = [self.grid[row.number - 1] for row in self.rows] + self.grid
        examples = dict.fromkeys(cell.strip()[:60] for cells in lines for cell in cells if not cell.isascii())
        return (
            f"{path.name} is not in UTF-8, so Windows-1252 was assumed, which reads: {some(list(examples), 2)}. "
            'If those letters are wrong, save it as "CSV UTF-8" or as xlsx.'
        )


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_table(path: Path, key_headers: Sequence[str], other_headers: Sequence[str]) -> Table:
    """Reads the rows below the header, which is the row that has a key header and the most other ones.

    Headers come back in lower case, with `_` between words.
    """
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Give the path of a CSV or xlsx sheet.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MB, which is too large for a sheet.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a format that is not read. Save it as xlsx or as CSV.")
    workbook = is_workbook(path)
    text, encoding = ("", "utf-8") if workbook else _decoded(path)
    found = []
    for name, grid in _tabs(path) if workbook else _splittings(path, text):
        scores = [_header_score(cells, key_headers, other_headers) for cells in grid[:100]]
        if any(scores):
            found.append((max(scores), name, grid, scores.index(max(scores))))
    if not found:
        raise InputError(
            f"{path}: no header row names the videos. Save it as CSV or xlsx, with a column "
            f"headed one of: {', '.join(key_headers)}."
        )
    best = [candidate for candidate in found if candidate[0] == max(score for score, *_ in found)]
    if workbook and len(best) > 1:
        tabs = " and ".join(repr(name) for _, name, *_ in best)
        raise InputError(f"{path}: the tabs {tabs} each list videos. Keep one, or save it as CSV.")
    _, name, grid, top = best[0]
    if not workbook:
        _check_quotes(path, text, grid, separator=name)
    table = _table(grid, top, None if workbook else name, encoding)
    if assumption := table.assumption(path):
        log.warning("%s", assumption)
    return table


def grids(path: Path) -> Iterator[list[list[str]]]:
    """A CSV file's cells, under each separator that it may have."""
    return (grid for _, grid in _splittings(path, _decoded(path)[0]))


def write_table(path: Path, headers: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    storage.write_bytes(path, encode(headers, rows))


def encode(headers: Sequence[str], rows: Iterable[Iterable[Any]], for_excel: bool = False) -> bytes:
    """A CSV file in which no text can be taken for a formula."""
    text = to_csv([map(guard, row) for row in [headers, *rows]], ",", "\r\n" if for_excel else "\n")
    return text.encode(FOR_EXCEL if for_excel else "utf-8", errors="replace")


def to_csv(grid: Iterable[Iterable[Any]], separator: str, line_end: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(grid)
    return text.getvalue()


def from_csv(content: bytes) -> list[list[str]]:
    """The cells of what `encode` gave."""
    return list(csv.reader(io.StringIO(content.decode(FOR_EXCEL), newline="")))


def defuse(cell: str) -> str:
    """For a cell that is copied from one sheet to another. A number, or text behind a quote, is safe as it is."""
    return cell if re.fullmatch(r"'.*|[+-]?[\d.,%]*([eE][+-]?\d+)?", cell, re.DOTALL) else guard(cell)


def guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def is_header(cells: Sequence[str], headers: Sequence[str]) -> bool:
    """The header may come again further down, where sheets were joined."""
    return len(cells) == len(headers) and all(header_of(a) == b for a, b in zip(cells, headers, strict=True))


def _header_score(cells: list[str], key_headers: Sequence[str], other_headers: Sequence[str]) -> int:
    headers = set(map(header_of, cells))
    return 1 + len(headers.intersection(other_headers)) if headers.intersection(key_headers) else 0


def _table(grid: list[list[str]], top: int, separator: str | None, encoding: str) -> Table:
    headers = tuple(map(header_of, grid[top]))
    rows = []
    for number, cells in enumerate(grid[top + 1 :], start=top + 2):
        row = Row.of(number, headers, cells)
        is_remark = len(row.cells) == 1 and cells[0].strip().startswith(("# ", "```"))
        if row.cells and not is_remark and not is_header(cells, headers):
            rows.append(row if separator else dataclasses.replace(row, overflows=False))
    return Table(headers, tuple(rows), grid, top, separator or ",", encoding)


def _splittings(path: Path, text: str) -> Iterator[tuple[str, list[list[str]]]]:
    """The file cut at each separator in turn. Only the right one shows a header."""
    for separator in _SEPARATORS:
        try:
            yield separator, _split(path, text, separator, strict=False)
        except csv.Error as error:
            raise InputError(f'{path}: {error}. Close any quote (") that is left open, and save it as CSV.') from error


def _decoded(path: Path) -> tuple[str, str]:
    """The text, and its encoding."""
    best = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", ASSUMED], threshold=1).best()
    if best is None:
        raise InputError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8" or as xlsx.')
    # Rows of nothing but separators, at the end, would look filled under any other separator.
    text = str(best)
    filled = len(text.rstrip(_SEPARATORS + " \r\n"))
    encoding = ASSUMED if best.encoding == ASSUMED and not text.isascii() else "utf-8"
    if best.encoding == "utf_16":
        encoding = "utf-16-be" if best.raw.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    return text[:filled] + re.split(r"[\r\n]", text[filled:], maxsplit=1)[0], encoding


def _split(path: Path, text: str, separator: str, strict: bool) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    return _within_limits(path, reader)


def _within_limits(path: Path, lines: Iterable[Sequence[str]]) -> list[list[str]]:
    """Excel may save a million empty rows, or 16,384 empty columns. Those do not count."""
    grid: list[list[str]] = []
    cells = 0
    for number, line in enumerate(itertools.islice(lines, _EXCEL_ROWS + 1), start=1):
        if any(line):
            rest = line[MAX_COLUMNS:]
            if any(rest):
                raise InputError(
                    f"{path} row {number} has over {MAX_COLUMNS:,} columns, which is too many for a sheet."
                )
            if number > MAX_ROWS:
                raise InputError(f"{path} has over {MAX_ROWS:,} rows, which is too many for a sheet.")
            if (cells := cells + len(line) - len(rest)) > MAX_CELLS:
                raise InputError(f"{path} has over {MAX_CELLS:,} cells, which is too many for a sheet.")
            grid += [[]] * (number - 1 - len(grid)) + [list(line[:MAX_COLUMNS])]
        elif number > _EXCEL_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows, which is too many for a sheet.")
    return grid


def _check_quotes(path: Path, text: str, grid: list[list[str]], separator: str) -> None:
    """A quote left open swallows the rows below it, which would otherwise go missing unseen."""
    spanning = [number for number, cells in enumerate(grid, start=1) if re.search(r"[\r\n]", "".join(cells))]
    if spanning:
        try:
            _split(path, text, separator, strict=True)
        except csv.Error as error:
            rows = some([str(number) for number in spanning])
            raise InputError(f'{path} row {rows}: a quote (") opens and takes in the next rows. Close it.') from error


def _tabs(path: Path) -> list[tuple[str, list[list[str]]]]:
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > 2 * MAX_BYTES:
                raise InputError(f"{path} unpacks to over {2 * MAX_BYTES // 2**20} MB, which is too large for a sheet.")
            tabs = []
            for tab in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                tab.reset_dimensions()  # some programs store a wrong size
                tabs.append((tab.title, _within_limits(path, _texts(tab.iter_rows()))))
            return tabs
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path} is not a whole xlsx workbook ({error}). Save it again.") from error


def _texts(rows: Iterable[Sequence[Any]]) -> Iterator[list[str]]:
    """A date that a column shows in two ways is still one session, so it keeps the first."""
    dates: dict[tuple[int, datetime.date], str] = {}
    for row in rows:
        texts = [""] * len(row)
        for cell in itertools.compress(row, map(operator.is_not, row, itertools.repeat(EMPTY_CELL))):
            column, value = cell.column - 1, cell.value
            texts[column] = (
                value if isinstance(value, str) else "" if value is None else shown(value, cell.number_format)
            )
            if isinstance(value, datetime.date):
                texts[column] = dates.setdefault((column, value), texts[column])
        yield texts
