"""Finds and replaces an athlete's names in free text and in file names."""

import contextlib
import enum
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from vivit_tackle.sheets.tables import ASSUMED
from vivit_tackle.tackle import group_key

_MIN_LETTERS = 5  # a shorter name, such as Al B, occurs too often by chance to be replaced
_MIN_PART_LETTERS = 3  # of a first or last name that is reported when it stands alone
_ENCODINGS = ("utf-8", "cp1250", "cp1251", "cp1254", "cp1257", "mac_roman")  # that a sheet may have been misread from
_LETTER = r"[^\W\d_\u2e80-\U0010ffff]"  # of a script that has spaces between words


class _Kind(enum.IntEnum):
    OTHER_ATHLETE = enum.auto()
    FULL_NAME = enum.auto()
    SINGLE_WORD = enum.auto()  # such as Chase or Jordan, which may be an ordinary word or another person's first name
    AMBIGUOUS = enum.auto()


class NamePattern:
    """Matching ignores letter case, Unicode normalization, and the separators between a name's words.

    `names` of several words are replaced by `replacement`. Single words, short names and `possible_names` are only
    detected. Nothing matches inside one of `other_names`.
    """

    def __init__(
        self, names: Sequence[str], possible_names: Sequence[str], other_names: Sequence[str], replacement: str
    ) -> None:
        self._replacement = replacement
        spellings = [spelling for name in names for spelling in _list_spellings(name)]
        self._keys = set(map(group_key, spellings))
        self._possible_keys = set(map(group_key, possible_names))
        terms = [(name, _Kind.OTHER_ATHLETE) for name in (*other_names, replacement)]
        for spelling in (*spellings, *possible_names):
            words = [word for word in _split_words(spelling) if not word.isdigit()]
            if spelling in spellings and len("".join(words)) >= _MIN_LETTERS:
                for form in (spelling, " ".join(words), " ".join(reversed(words))):
                    terms.append((form, _Kind.FULL_NAME if len(_split_words(form)) > 1 else _Kind.SINGLE_WORD))
            else:
                terms.append((spelling, _Kind.AMBIGUOUS))
            terms += [(word, _Kind.AMBIGUOUS) for word in words if len(word) >= _MIN_PART_LETTERS]
        terms = sorted(dict.fromkeys(terms), key=lambda term: (-len("".join(_split_words(term[0]))), term[1]))
        self._kinds = [kind for _, kind in terms]
        self._regex = re.compile("|".join(f"({_build_regex(text)})" for text, _ in terms), re.IGNORECASE)
        # Rejects most text at a fraction of the cost of a search for the whole roster.
        own_regexes = (_build_regex(text) for text, kind in terms if kind != _Kind.OTHER_ATHLETE)
        self._own_regex = re.compile("|".join(own_regexes) or "(?!)", re.IGNORECASE)

    def is_name(self, text: str | None) -> bool:
        """Whether `text`, as a cell of the athlete column, is one of `names`."""
        return text is not None and group_key(text.strip()) in self._keys

    def is_possible_name(self, name: str) -> bool:
        return group_key(name) in self._possible_keys

    def is_mentioned_in(self, text: str | None) -> bool:
        return any(kind != _Kind.OTHER_ATHLETE for kind in self._find_kinds(text or ""))

    def has_long_name(self, text: str) -> bool:
        """Whether `text` has one of `names` that is too long to occur by chance in binary data."""
        return not self._find_kinds(text).isdisjoint((_Kind.FULL_NAME, _Kind.SINGLE_WORD))

    def redact(self, text: str) -> str:
        """A short name or a single word is replaced only if it is the whole of `text`, and a number never is."""
        if self.is_name(text) and not text.strip().isdigit():
            return self._replacement
        if _Kind.FULL_NAME not in self._find_kinds(text):
            return text
        return self._regex.sub(
            lambda match: self._replacement if self._get_kind(match) == _Kind.FULL_NAME else match[0],
            unicodedata.normalize("NFC", text),
        )

    def redact_path(self, path: str) -> str:
        *directories, name = path.split("/")
        suffix = PurePosixPath(name).suffix
        return "/".join([*map(self.redact, directories), self.redact(name.removesuffix(suffix)) + suffix])

    def _find_kinds(self, text: str) -> set[_Kind]:
        text = unicodedata.normalize("NFC", text)
        return set(map(self._get_kind, self._regex.finditer(text))) if self._own_regex.search(text) else set()

    def _get_kind(self, match: re.Match[str]) -> _Kind:
        return self._kinds[(match.lastindex or 0) - 1]


def _list_spellings(name: str) -> Iterator[str]:
    """Yields `name`, its form without accents, and its forms in a sheet that was decoded with the wrong code page."""
    yield (name := unicodedata.normalize("NFC", name))
    if name.isascii():
        return
    yield re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    for encoding in _ENCODINGS:
        for source, target in ((encoding, ASSUMED), (ASSUMED, encoding)):
            with contextlib.suppress(UnicodeError):
                yield name.encode(source).decode(target)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\s_.,'\u2019#()/-]+", unicodedata.normalize("NFC", name)) or [name]


def _build_regex(name: str) -> str:
    """A number does not match inside a date, a decimal or an identifier. A word may have digits next to it."""
    words = _split_words(name)
    if len(words) == 1 and words[0].isdigit():
        return rf"(?<![^\W_])(?<!\d[-.,/:])0?{group_key(words[0])}(?![^\W_]|[-.,/:]\d)"
    body = r"[\s_.,'\u2019#()-]*".join(map(re.escape, words))
    if words[-1].isdigit():  # Player 1 is not Player 12
        body += r"(?!\d)"
    if len(words) == 1:
        return rf"(?<!{_LETTER}){body}(?!{_LETTER})"
    camel_case_boundary = r"(?-i:(?<=[a-z])(?=[A-Z]))"
    return rf"(?:(?<!{_LETTER})|{camel_case_boundary}){body}(?:(?!{_LETTER})|{camel_case_boundary})"
