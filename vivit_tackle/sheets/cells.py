"""A workbook's cell as its number format shows it. Unlike Excel, it hides no digits of a plain number or a time."""

import datetime
import re
from typing import Any

# Quoted and escaped text, bracketed codes, spacing, and runs of one letter.
_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|AM/PM|A/P|\.0+|([dhmsy])\1*|.', re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"([^#0]*)([#,0]*0|#+)(?:\.(0*)#*)?([^#0]*)")
# Excel's two built-in formats that follow the reader's language, by the codes that openpyxl gives them.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_DATE_CODES = {"yy": "%y", "yyyy": "%Y", "mm": "%m", "mmm": "%b", "mmmm": "%B", "dd": "%d", "ddd": "%a", "dddd": "%A"}


def shown(value: Any, number_format: str | None) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float | datetime.date | datetime.time | datetime.timedelta):
        return "" if value is None else str(value)
    code = _LOCAL_DATES.get(number_format or "", number_format or "General")
    tokens = [match[0] for match in _TOKEN.finditer(code)]
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens  # what follows is for other signs and for text
    return _number(value, tokens) if isinstance(value, int | float) else _moment(value, tokens)


def _number(value: float, tokens: list[str]) -> str:
    """Thousands are not parted, since 1,200 means another number in another language."""
    plain = f"{value:.15g}" if isinstance(value, float) else str(value)
    if plain.isdigit() and (timecode := _format_timecode(plain, tokens)):
        return timecode
    layout = _NUMBER.fullmatch("".join(token if token[0] in "#,.0" else "x" for token in tokens))
    if not layout or not re.fullmatch(r"-?[\d.]+", plain):
        return plain
    whole, _, fraction = plain.lstrip("-").partition(".")
    places = len(layout[3] or "")
    if "%" in tokens:
        whole, _, fraction = f"{abs(100 * value):.{places}f}".partition(".")
    digits = whole.zfill(layout[2].count("0")) + (f".{fraction.ljust(places, '0')}" if fraction else "")
    before, after = tokens[: len(layout[1])], tokens[len(tokens) - len(layout[4]) :]
    return "".join(["-" * (value < 0), *map(_literal, before), digits, *map(_literal, after)]).strip()


def _format_timecode(digits: str, tokens: list[str]) -> str | None:
    """Spreadsheets have no timecode type, so users type 215 into a cell with the format 00\\:00\\:00\\:00."""
    match = re.fullmatch(r"[#0]{1,2}([:;])[#0]{2}([:;])[#0]{2}([:;])[#0]{2}", "".join(map(_literal, tokens)))
    if not match:
        return None
    digits = digits.zfill(8)
    return digits[:-6] + match[1] + digits[-6:-4] + match[2] + digits[-4:-2] + match[3] + digits[-2:]


def _moment(value: datetime.date | datetime.time | datetime.timedelta, tokens: list[str]) -> str:
    date = value if isinstance(value, datetime.date) else datetime.date(1899, 12, 31)
    if isinstance(value, datetime.timedelta):
        elapsed = value.total_seconds()
    else:
        parts = (getattr(value, unit, 0) for unit in ("hour", "minute", "second", "microsecond"))
        elapsed = sum(part * unit for part, unit in zip(parts, (3600, 60, 1, 1e-6), strict=True))
    whole, thousandths = divmod(round(1000 * elapsed), 1000)
    codes = [token.lower() for token in tokens]
    units = {index: code.strip("[]")[0] for index, code in enumerate(codes) if re.fullmatch(r"\[?[dhmsy]+\]?", code)}
    if not isinstance(value, datetime.date):
        has_hours = "h" in units.values() or any(codes[index][0] == "[" for index in units)
        hides = (whole % 60 and "s" not in units.values()) or (whole >= 3600 and not has_hours)
        if hides or (thousandths and not any(code.startswith(".0") for code in codes)):
            return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}" + f".{thousandths:03}".rstrip("0").rstrip(
                "."
            )

    def written(index: int, code: str) -> str:
        if code in ("am/pm", "a/p"):
            return "PM" if whole >= 12 * 3600 else "AM"
        if code.startswith(".0"):
            return f".{thousandths:03}".rstrip("0").ljust(len(code), "0")
        if index not in units:
            return _literal(tokens[index])
        order, unit = list(units), units[index]
        around = "".join(units.values())[max(order.index(index) - 1, 0) : order.index(index) + 2]
        if unit in "dy" or (unit == "m" and code[0] != "[" and (len(code) > 2 or not re.search("hm|ms", around))):
            plain = {"d": date.day, "m": date.month, "y": date.year}[unit]
            return date.strftime(_DATE_CODES[code]) if code in _DATE_CODES else str(plain)
        count = whole // {"h": 3600, "m": 60, "s": 1}[unit]
        if code[0] != "[" and unit != "h":
            count %= 60
        elif {"am/pm", "a/p"} & set(codes):
            count = count % 12 or 12
        return str(count).zfill(len(code.strip("[]")))

    return "".join(written(index, code) for index, code in enumerate(codes)).strip()


def _literal(token: str) -> str:
    if len(token) > 1 and token[0] in "[_*":  # a colour, a language or spacing; a currency shows its sign
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return token.strip('"') if token[0] == '"' else token.removeprefix("\\")
