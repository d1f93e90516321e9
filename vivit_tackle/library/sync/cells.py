"""A row's values by field, and when two of them count as equal."""

from vivit_tackle.library.records import CELLS, Entry, Value, value_of
from vivit_tackle.sheets.respelling import is_respelling
from vivit_tackle.tackle import Tackle

Cells = dict[str, Value]


def get_cells(record: Entry | Tackle) -> Cells:
    return {field: value_of(record, field) for field in CELLS}


EMPTY_CELLS = get_cells(Tackle(""))


def is_same_value(field: str, original: Value, saved: Value) -> bool:
    """Whether `saved` is `original`, allowing for a spreadsheet's formatting and rounding."""
    if original == saved:
        return True
    pairs = [pair for pair in zip(original, saved, strict=True) if None not in pair]
    if not pairs or field == "class":
        return False
    if field in ("athlete", "session", "notes"):
        return is_respelling(original[0], saved[0])
    # A contact may have a frame, a time or both. A time beside a frame may be rounded to one decimal.
    tolerance = 0.0051 if field != "contact" else 0.051 if len(pairs) == 2 else 0.001
    return all(abs(first - second) < tolerance for first, second in pairs)


def are_same_cells(original: Cells, saved: Cells) -> bool:
    return all(is_same_value(field, original[field], saved[field]) for field in CELLS if field != "guess")
