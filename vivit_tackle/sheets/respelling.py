"""Recognises a text cell that a spreadsheet has reformatted by opening and saving it."""

import contextlib
import datetime
import functools
import re
import unicodedata

import dateutil.parser

from vivit_tackle.sheets.tables import ASSUMED

_EXCEL_EPOCH = datetime.date(1899, 12, 30)
_NUMBER = re.compile(r"\d{1,15}(\.\d+)?")
_DATE_PART = r"(\d{1,4}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_DATE = re.compile(rf"{_DATE_PART}([-/., ]+{_DATE_PART}){{1,2}}([ T]0?0:00(:00)?)?", re.IGNORECASE)


def is_respelling(original: str, saved: str) -> bool:
    """True for other whitespace, 7 for 007, 1/9/2027 for 2027-01-09, and ? for a letter that Windows-1252 lacks."""
    original, saved = unicodedata.normalize("NFC", original), unicodedata.normalize("NFC", saved)
    if saved.split() in (original.split(), original.encode(ASSUMED, "replace").decode(ASSUMED).split()):
        return True
    if _NUMBER.fullmatch(original) and _NUMBER.fullmatch(saved):
        return float(original) == float(saved)
    return is_reformatted_date(original, saved)


def is_reformatted_date(original: str, saved: str) -> bool:
    """Whether both are one date, with either the day or the month first. `saved` may be Excel's count of days."""
    if re.fullmatch(r"[3-7]\d{4}", saved):
        return _EXCEL_EPOCH + datetime.timedelta(int(saved)) in _parse_dates(original)
    return any(date and date == other for date, other in zip(_parse_dates(original), _parse_dates(saved), strict=True))


@functools.lru_cache(maxsize=4096)
def _parse_dates(text: str) -> tuple[datetime.date | None, datetime.date | None]:
    """Returns the month-first and the day-first reading. A date that starts with its year has only one."""
    if _DATE.fullmatch(text) and not _NUMBER.fullmatch(text):
        with contextlib.suppress(ValueError, OverflowError):
            parse = functools.partial(dateutil.parser.parse, text, ignoretz=True)
            return parse(dayfirst=False).date(), parse(dayfirst=not text[:4].isdigit()).date()
    return None, None
