"""Reads the day on which a video was recorded, from its file name or its container."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from pathlib import Path

from vivit_tackle.errors import InputError
from vivit_tackle.video.container import open_stream

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?<![a-z])(?P<month>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_DAY, _YEAR = r"(?<!\d)(?P<day>[0-3]?\d)(st|nd|rd|th)?(?!\d)", r"(?<!\d)(?P<year>20\d\d)"
_GAP = r"[ _.,-]{0,2}"
_MONTH_AND_DAY = (f"{_MONTH}{_GAP}{_DAY}", f"{_DAY}{_GAP}{_MONTH}")
_YEAR_FIRST = rf"{_YEAR}(?P<gap>[ _.-]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)(?=(\d{{4}}|\d{{6}}|\d{{9}})?(?!\d))"
_DAY_FIRST = rf"(?<!\d)(?P<day>\d\d?)(?P<gap>[.-])(?P<month>\d\d?)(?P=gap){_YEAR}(?!\d)"
_MONTH_FIRST = rf"(?<!\d)(?P<month>\d\d?)(?P<gap>[.-])(?P<day>\d\d?)(?P=gap){_YEAR}(?!\d)"
_DATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (_YEAR_FIRST, _DAY_FIRST, _MONTH_FIRST, *(rf"{each}{_GAP}{_YEAR}(?!\d)" for each in _MONTH_AND_DAY))
]
_DAY_RANGE = re.compile(r"week[ _-]*of|(?<![\d.-])\d\d?(st|nd|rd|th)? ?([-\u2013]|to) ?\d\d?(?![\d.-])", re.IGNORECASE)
_PIXEL_TIMESTAMP = re.compile(r"PXL_(20\d{6}_\d{6})")  # in UTC, whereas other phones name files in local time
_MIN_YEAR = 2001  # an earlier timestamp is from a camera whose clock was not set


def parse_day(name: str) -> str | None:
    """Returns the ISO date in a file or directory name. None if it has several, or an ambiguous one: 03-08-2026."""
    if match := _PIXEL_TIMESTAMP.match(name):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(f"{match[1].replace('_', 'T')}Z").astimezone().date().isoformat()
    dates = set(_find_dates(name))
    return dates.pop().isoformat() if len(dates) == 1 else None


def has_calendar_day(name: str) -> bool:
    """Whether `name` contains a day of the year, even without a year or in an ambiguous order: jan4, 03-08-2026."""
    return any(_find_dates(name)) or any(re.search(pattern, name, re.IGNORECASE) for pattern in _MONTH_AND_DAY)


def has_date_range(name: str) -> bool:
    """Whether the calendar days in `name` span a period: Aug 3-7, Aug 3 - Aug 24, Week of Aug 3."""
    day_counts = (len(re.findall(pattern, name, re.IGNORECASE)) for pattern in (_YEAR_FIRST, *_MONTH_AND_DAY))
    return max(day_counts) > 1 or bool(_DAY_RANGE.search(name))


def read_recorded_day(path: Path) -> str | None:
    """The file name has priority, since messengers and editors overwrite the container's tags."""
    return parse_day(path.name) or _read_container_day(path)


def _read_container_day(path: Path) -> str | None:
    """Returns the ISO date in the container's tags, or None if it has none or cannot be opened.

    An iPhone's tag has the time zone of the recording. A UTC tag is converted to this computer's time zone.
    """
    with contextlib.suppress(InputError, ValueError, OverflowError, OSError):
        with open_stream(path) as (container, _):
            local, universal = map(container.metadata.get, ("com.apple.quicktime.creationdate", "creation_time"))
        time = datetime.datetime.fromisoformat(local or universal or "")
        if time.year >= _MIN_YEAR:
            return (time if local else time.astimezone()).date().isoformat()
    return None


def format_day(timestamp: float) -> str:
    return datetime.date.fromtimestamp(timestamp).isoformat()


def _find_dates(name: str) -> Iterator[datetime.date]:
    """Yields every valid interpretation of every date in `name`."""
    for match in (each for pattern in _DATE_PATTERNS for each in pattern.finditer(name)):
        month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"][:3].lower()) + 1
        if int(match["year"]) >= _MIN_YEAR:
            with contextlib.suppress(ValueError):
                yield datetime.date(int(match["year"]), month, int(match["day"]))
