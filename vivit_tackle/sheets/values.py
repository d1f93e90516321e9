"""The value of one cell of a label sheet, as people type it. Each reader takes its header and its text."""

import decimal
import math
import re
import unicodedata

from vivit_tackle.columns import SCORE
from vivit_tackle.errors import InputError
from vivit_tackle.tackle import CAPTURE_RATES


def _in_digits(text: str) -> str:
    """Spells full-width digits and 1.27E+02 plainly. 1.2E+03 stays as it is, since it has lost digits."""
    if text.isascii() and text.isdigit():
        return text
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"\d([.,]\d+)?[eE][+-]?\d\d?", text):
        number = decimal.Decimal(text.replace(",", "."))
        if int(number.as_tuple().exponent) <= 0:
            return f"{number.normalize():f}"
    return text


def whole_number(text: str) -> int | None:
    # "43.0" is 43, but "1.000" may be a thousand.
    match = re.fullmatch(r"\+?(\d{1,9})(?:[.,](?:0|00|0{4,}))?(?: ?(?:f|fr|frames?))?", _in_digits(text), re.IGNORECASE)
    return int(match[1]) if match else None


def class_of(score: int) -> int:
    return int(score <= 1)


def score(header: str, text: str) -> int:
    number = whole_number(text)
    if number is None or number > 3:
        raise InputError(f"{header} is {text!r}. Write a {'SATT-3 ' * (header == SCORE)}score: 0, 1, 2 or 3.")
    return number


def risk(header: str, text: str) -> int:
    """The class that any of the class columns gives."""
    if header == SCORE:
        return class_of(score(header, text))
    label = {"risky": 1, "safe": 0}.get(unicodedata.normalize("NFKC", text).casefold(), whole_number(text))
    if label not in (0, 1):
        raise InputError(f"{header} is {text!r}. Write 1 or risky, or 0 or safe.")
    return label


def yes_or_no(header: str, text: str) -> int:
    label = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}.get(text.casefold(), whole_number(text))
    if label not in (0, 1):
        raise InputError(f"{header} is {text!r}. Write 1 or yes, or 0 or no.")
    return label


def frame(header: str, text: str) -> int:
    number = whole_number(text)
    if number is None:
        raise InputError(f"{header} is {text!r}. Write a whole frame number from 0, in digits alone.")
    return number


def seconds(header: str, text: str) -> float:
    time = re.sub(r"^12(:.*?) ?am$", r"0\1", _in_digits(text).casefold())  # as a spreadsheet may show 0:00:02
    match = re.fullmatch(r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(\d{1,6}(?:[.,]\d*)?|[.,]\d+) ?(?:s|secs?|seconds?)?", time)
    if not match:
        raise InputError(
            f"{header} is {text!r}. Write a time such as 1.4 or 0:01.4, or a timecode such as 00:00:01:12."
        )
    hours, minutes, rest = match.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", "."))


def rate(header: str, text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:[.,]\d*)?) ?(?:fps|p)?", _in_digits(text), re.IGNORECASE)
    given, (least, most) = float(match[1].replace(",", ".")) if match else 0, CAPTURE_RATES
    if not least <= given <= most:
        raise InputError(f"{header} is {text!r}. Write the rate that it was filmed at, from {least} to {most}.")
    return given


def share(header: str, text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:[.,]\d*)?|[.,]\d+) ?(%?)", _in_digits(text))
    given = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else math.nan
    if not 0 <= given <= 1:
        side = "width, from its left" if header.endswith("x") else "height, from its top"
        raise InputError(f"{header} is {text!r}. Write a share of the picture's {side}: 0 to 1, and not pixels.")
    return given


def group(_: str, text: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(text.split()))
