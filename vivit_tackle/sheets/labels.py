"""What a label sheet's columns mean: video, class, contact and group."""

import collections
import dataclasses
import math
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Self

from vivit_tackle.columns import CLASS, LABEL, RISK, SCORE, Target
from vivit_tackle.errors import InputError, refuse, suggest
from vivit_tackle.sheets import tables, values
from vivit_tackle.sheets.timecode import parse_timecode
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import Tackle
from vivit_tackle.video import folder

VIDEO = ("clip_filename", "fname", "filename", "file", "video")
FRAME = ("fpoc_frame", "contact_frame")
SECONDS = ("contact_seconds",)
CONTACT = (*FRAME, *SECONDS)
SESSION = ("session", "session_id")
ATHLETE = ("athlete",)
GUESS = "pred_fpoc_frame"
CLIP_ID = "clip_id"
CAPTURE_FPS = "capture_fps"
POINT = ("athlete_x", "athlete_y")
NOTES = "notes"
FINGERPRINT = "video_fingerprint"
KNOWN = (*CLASS, *CONTACT, *SESSION, *ATHLETE, CAPTURE_FPS, *POINT)

# What R, pandas and spreadsheets put in a cell that has no value.
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none", "-")
_NAMES = ("Na", "Nan")  # of people, though they look like those


@dataclasses.dataclass(frozen=True)
class LabelSet:
    """The tackles of a sheet or of a library, before they are joined to their videos."""

    ROW_NOUN: ClassVar[str] = "tackle"  # what messages call one of `rows`

    path: Path  # of the sheet, or of the library's directory
    headers: tuple[str, ...]
    rows: tuple[Tackle, ...]
    faulty: tuple[Tackle, ...]  # one for each fault in a row that is left out of `rows`, with its `error`
    target: Target  # which the rows' labels are of

    @property
    def problems(self) -> list[str]:
        return [str(row.error) for row in self.faulty]

    def has(self, headers: Sequence[str]) -> bool:
        return any(header in self.headers for header in headers)

    def check_has(self, column: str, mend: str) -> None:
        """For a column that a config or a model names."""
        if column not in self.headers:
            raise InputError(f"{self.path} has no {column} column.{suggest(column, self.headers)} {mend}")

    def locate_problem(self, row: Tackle, problem: object) -> str:
        """Returns a message that says which of `rows` has the problem: here by its video and frame."""
        return f"{problem}" if f"{problem}".startswith(f"{row} ") else f"{row}: {problem}"

    def with_parsed_rows(self, parsed: Sequence[tuple[Tackle, list[str]]]) -> Self:
        """Sets `rows` and `faulty` from (row, faults) pairs. A row with no capture_fps gets that of its video."""
        rates: dict[tuple[str, str | None], set[float]] = collections.defaultdict(set)
        for row, _ in parsed:
            if row.capture_fps:
                rates[folder.name_key(row.filename), row.fingerprint].add(row.capture_fps)
        rows, faulty = [], []
        for row, faults in parsed:
            if row.capture_fps is None and (given := rates.get((folder.name_key(row.filename), row.fingerprint))):
                if len(given) > 1 or math.isnan(min(given)):
                    others = f"its video's other {self.ROW_NOUN}s"
                    faults = [*faults, f"it has no {CAPTURE_FPS}, and {others} give no one rate. Fill it in."]
                row = dataclasses.replace(row, capture_fps=min(given))
            faulty += [dataclasses.replace(row, error=self.locate_problem(row, fault)) for fault in faults]
            rows += [] if faults else [row]
        return dataclasses.replace(self, rows=tuple(rows), faulty=tuple(faulty))


@dataclasses.dataclass(frozen=True)
class LabelSheet(LabelSet):
    ROW_NOUN: ClassVar[str] = "row"

    table: tables.Table

    def locate_problem(self, row: Tackle, problem: object) -> str:
        return f"{self.path} row {row.row}: {problem}"


def read_labels(path: PathLike) -> list[Tackle]:
    """Reads a CSV or xlsx label sheet's rows, or raises an InputError that lists every bad cell."""
    labels = read_sheet(as_path(path))
    refuse(labels.problems)
    return list(labels.rows)


def read_sheet(path: Path, target: Target | str = RISK, group_by: str | None = None) -> LabelSheet:
    """Reads the good rows and describes the bad ones, so that a caller can add problems of its own.

    A `target` that is only a column's name gets its kind from the cells. The column `group_by` gives each row's group.
    """
    known = (*KNOWN, target if isinstance(target, str) else target.column)
    table = tables.read_table(path, VIDEO, known)
    target = _target_in(path, table, target) if isinstance(target, str) else target
    group_by = None if group_by in (*SESSION, *ATHLETE) else group_by  # those have fields of their own
    parsed = [
        parse_row(row, target, group_by) for row in table.rows if row.under((*VIDEO, *known)) and not is_total(row)
    ]
    return LabelSheet(path, table.headers, (), (), target, table).with_parsed_rows(parsed)


def means_nothing(text: str) -> bool:
    return text.casefold() in _NO_VALUE and text not in _NAMES


def video_name(text: str) -> str:
    return posixpath.normpath(text.replace("\\", "/"))


def is_total(row: tables.Row) -> bool:
    _, name = (row.under(VIDEO) or row.cells)[0]
    return name.casefold().rstrip(":") in ("total", "totals", "grand total", "sum")


def parse_row(row: tables.Row, target: Target = Target(), group_by: str | None = None) -> tuple[Tackle, list[str]]:
    """What a row itself says, and its faults."""
    faults: list[str] = []
    filled = {header for header, _ in row.cells}

    timecode_cells = [cell for cell in row.cells if cell[0] in CONTACT and parse_timecode(cell[1])]

    def value[T](headers: Sequence[str], parse: Callable[[str, str], T], unreadable: T | None = None) -> T | None:
        """The one value that all the columns of a meaning give."""
        cells = [] if filled.isdisjoint(headers) else row.under(headers)
        cells = [cell for cell in cells if not means_nothing(cell[1]) and cell not in timecode_cells]
        return parse_cells(cells, parse, unreadable)

    def parse_cells[T](
        cells: Sequence[tuple[str, str]], parse: Callable[[str, str], T], unreadable: T | None = None
    ) -> T | None:
        if not cells:
            return None
        try:
            given = [parse(header, text) for header, text in cells]
        except InputError as error:
            faults.append(str(error))
            return unreadable
        if len(set(given)) > 1:
            both = " and ".join(f"{header} {text!r}" for header, text in cells)
            faults.append(f"{both} contradict each other. Correct one, or rename its column.")
        return given[0]

    if row.overflows:
        faults.append("it has more cells than the header. Put quotes around a cell that holds the separator.")
    filename = value(VIDEO, lambda _, text: video_name(text))
    if filename is None:
        faults.append("it names no video. Fill in the name, or delete the row.")
    if target.column == RISK:
        score, label = _first_number(row, SCORE), value(CLASS, values.risk)
    elif target.is_score:
        score = value([target.column], values.score)
        label = None if score is None else values.class_of(score)
    else:
        score, label = None, value([target.column], values.risk if target.is_risk else values.yes_or_no)
    tackle = Tackle(
        row=row.number,
        filename=filename or "",
        label=label,
        score=score,
        satt3_score=_first_number(row, SCORE),
        contact_frame=value(FRAME, values.frame),
        contact_seconds=value(SECONDS, values.seconds),
        contact_timecode=parse_cells(timecode_cells, lambda _, text: str(parse_timecode(text))),
        pred_fpoc_frame=_first_number(row, GUESS),
        session=value(SESSION, values.group),
        athlete=value(ATHLETE, values.group),
        group=value([group_by], values.group) if group_by else None,
        clip_id=next((text for _, text in row.under([CLIP_ID])), None),
        notes=next((text for _, text in row.under([NOTES])), None),
        fingerprint=parse_fingerprint(row),
        capture_fps=value([CAPTURE_FPS], values.rate, unreadable=math.nan),
        athlete_x=value(POINT[:1], values.share, unreadable=math.nan),
        athlete_y=value(POINT[1:], values.share, unreadable=math.nan),
    )
    if (tackle.athlete_x is None) != (tackle.athlete_y is None):
        faults.append(f"it has only one of {' and '.join(POINT)}. Fill in both, or clear both.")
    return tackle, faults


def parse_fingerprint(row: tables.Row) -> str | None:
    return next((text.casefold() for _, text in row.under([FINGERPRINT]) if not means_nothing(text)), None)


def _first_number(row: tables.Row, header: str) -> int | None:
    return next((values.whole_number(text) for _, text in row.under([header])), None)


def _target_in(path: Path, table: tables.Table, column: str) -> Target:
    """A SATT component has scores, and so has a column with many a 2 or 3. Among 0s and 1s, a few are mistakes."""
    if column in LABEL:
        return Target(column)
    if column not in table.headers and f"{column}_score" in table.headers:  # as TackleNet heads satt3
        column += "_score"
    cells = [text for row in table.rows if not is_total(row) for _, text in row.under([column])]
    numbers = [number for number in map(values.whole_number, cells) if number is not None]
    if sum(number > 3 for number in numbers) > len(numbers) / 2:
        raise InputError(f"{path}: {column} runs up to {max(numbers)}. A target has scores of 0 to 3, or 0 and 1.")
    is_component = bool(re.fullmatch(r"satt_?\d(_score)?", column))
    return Target(column, is_component or sum(number in (2, 3) for number in numbers) > len(numbers) / 10)
