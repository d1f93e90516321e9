"""Infers a video's session, which is one practice on one day, from its directory and the day of its recording."""

import collections
import dataclasses
import datetime
import enum
import functools
import itertools
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from vivit_tackle.library import dates
from vivit_tackle.library.records import Footage
from vivit_tackle.library.store import Library
from vivit_tackle.sheets.labels import means_nothing
from vivit_tackle.tackle import group_key

# Directories that cameras and computers create, a month's or a year's, and those that are refilled each day.
_GENERIC_NAME = re.compile(
    r"dcim|\d{3}(?!\d)\w{5}|camera( roll)?|private|avchd|bdmv|m4root|stream|20\d\d([_.-]?(0[1-9]|1[0-2])(_[_a-z])?)?"
    r"|(whatsapp )?videos?|clips?|movies|media|footage|downloads|desktop|documents|pictures|photos|today|new|tmp|temp"
    r"|[\W_]*",
    re.IGNORECASE,
)
_NUMBERED_SESSION = re.compile(r"(day|practice|session)[ _#-]*\d+", re.IGNORECASE)
_WEEK_OR_WEEKDAY = re.compile(
    r"(week|wk)[ _#-]*\d+|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?", re.IGNORECASE
)
_UPLOAD_PREFIX = re.compile(r"^[\w-]*/_(/|$)")
_MAX_DAYS_IN_SEASON = 300  # two directories named jan4 that are further apart are of different years


class DaySource(enum.IntEnum):
    """The values of `Footage.is_dated`."""

    PENDING = 0  # the container has not been read, so the day and the session are provisional
    ESTIMATED = 1  # from the directory's name or the modification time, which a copy may have reset
    RECORDED = 2  # from the file's name or the container


class _Directory(NamedTuple):
    name: str | None = None  # for its sessions; None if its path suggests none
    is_generic: bool = True  # `name` is then an ancestor's
    is_single_day: bool = False
    day: str | None = None  # the date in `name`
    ancestors: tuple[str, ...] = ()  # nearest first


@dataclasses.dataclass(frozen=True)
class Assignment:
    """The session of the videos that one directory has for one day."""

    origin: str
    session: str | None  # None if the day is the session
    day: str
    source: int  # a DaySource

    def to_columns(self) -> dict[str, object]:
        return {"folder": self.session, "day": self.day, "is_dated": self.source}


def format_upload_origin(batch: str, directories: list[str]) -> str:
    """Returns `Footage.origin` for an upload. Its absolute path is unknown, so each batch has its own root."""
    return "/".join([batch, "_", *directories])


class SessionIndex:
    """Assigns sessions that are consistent with those already in a library, which it never changes."""

    def __init__(self, library: Library, include_pending: bool = True) -> None:
        self._by_origin: dict[str, list[Assignment]] = collections.defaultdict(list)
        self._by_name: dict[str, list[Assignment]] = collections.defaultdict(list)
        self._session_keys: set[str] = set()
        sql = """SELECT origin, folder, day, is_dated FROM videos WHERE folder NOTNULL AND (is_dated OR ?)
            GROUP BY 1, 2, 3, 4 ORDER BY min(id)"""
        for row in library.run(sql, include_pending):
            self._add(Assignment(*row))

    def assign_unopened(self, origin: str, filename: str, modified: float) -> Assignment:
        """Assigns a video without opening it. The result is PENDING if any container's date could change it."""
        directory, day = _parse_origin(origin), dates.parse_day(filename)
        if day and (directory.is_generic or directory.is_single_day):
            return self._assign(origin, day, DaySource.RECORDED)
        source = DaySource.ESTIMATED if directory.is_single_day else DaySource.PENDING
        return self._assign(origin, day or directory.day or dates.format_day(modified), source)

    def assign_opened(self, origin: str, recorded_day: str | None, estimated_day: str) -> Assignment:
        if recorded_day:
            return self._assign(origin, recorded_day, DaySource.RECORDED)
        return self._assign(origin, _parse_origin(origin).day or estimated_day, DaySource.ESTIMATED)

    def _assign(self, origin: str, day: str, source: DaySource) -> Assignment:
        directory, video = _parse_origin(origin), Assignment(origin, None, day, source)
        if not directory.name or (directory.is_generic and source == DaySource.RECORDED):
            return video
        namesakes = self._by_name[group_key(directory.name)]
        peer = self._find_in_directory(video) or next((each for each in namesakes if _is_same_day(video, each)), None)
        video = dataclasses.replace(video, session=peer.session if peer else self._create_name(video, namesakes))
        self._add(video)
        return video

    def _find_in_directory(self, video: Assignment) -> Assignment | None:
        """Only recorded days split a directory, and not one that is named for a day: exports have later dates."""
        peers = self._by_origin[video.origin]
        recorded = [each for each in peers if each.source == DaySource.RECORDED]
        same_day = next((each for each in recorded if each.day == video.day), None)
        if recorded and video.source == DaySource.RECORDED and not _parse_origin(video.origin).is_single_day:
            return same_day
        return same_day or next(iter(peers), None)

    def _create_name(self, video: Assignment, namesakes: list[Assignment]) -> str:
        """Returns the directory's name or, if that is taken, the name with a day, a parent or a number."""
        directory = _parse_origin(video.origin)
        names = [f"{directory.name}"]
        if all(each.day != video.day for each in namesakes):
            names.append(f"{directory.name} {video.day}")
        parents = (_find_distinct_ancestor(video, each) for each in namesakes)
        names += [f"{parent} {directory.name}" for parent in parents if parent]
        numbered = (f"{directory.name} ({number})" for number in itertools.count(2))
        return next(name for name in itertools.chain(names, numbered) if group_key(name) not in self._session_keys)

    def _add(self, assignment: Assignment) -> None:
        if assignment not in self._by_origin[assignment.origin]:
            self._by_origin[assignment.origin].append(assignment)
            self._by_name[group_key(_parse_origin(assignment.origin).name or "")].append(assignment)
            self._session_keys.add(group_key(assignment.session or ""))


def apply_recorded_days(library: Library, recorded_days: dict[int, str | None]) -> None:
    """Finalizes the sessions of PENDING videos, given their recorded days by video id. Call it in an edit."""
    index = SessionIndex(library, include_pending=False)
    for id, day in recorded_days.items():
        for video in library.footage("id = ? AND NOT is_dated", id).values():
            _update_video(library, video, index.assign_opened(video.origin, day, video.day))


def _update_video(library: Library, video: Footage, assignment: Assignment) -> None:
    if (assignment.session, assignment.day) != (video.folder, video.day):
        library.change_video(video, **assignment.to_columns())
    else:  # no row changes, so the sheets and the page need no update
        library.run("UPDATE videos SET is_dated = ? WHERE id = ?", assignment.source, video.id)


def _is_same_day(video: Assignment, other: Assignment) -> bool:
    """Whether two directories of the same name hold one practice, as from two cameras or two uploads."""
    directory = _parse_origin(video.origin)
    if directory.is_single_day and dates.has_calendar_day(directory.name or ""):
        interval = datetime.date.fromisoformat(video.day) - datetime.date.fromisoformat(other.day)
        return bool(directory.day) or abs(interval.days) <= _MAX_DAYS_IN_SEASON
    are_recorded = video.source == other.source == DaySource.RECORDED
    return video.day == other.day and (are_recorded or not _find_distinct_ancestor(video, other))


def _find_distinct_ancestor(video: Assignment, other: Assignment) -> str | None:
    """Returns the nearest ancestor of `video`'s directory that differs from `other`'s, as far as both are known."""
    pairs = zip(_parse_origin(video.origin).ancestors, _parse_origin(other.origin).ancestors, strict=False)
    return next((own for own, theirs in pairs if group_key(own) != group_key(theirs)), None)


@functools.lru_cache(maxsize=4096)
def _parse_origin(origin: str) -> _Directory:
    """A parent that is named for a day or a week is part of the name: jan4/Tackling is "jan4 Tackling"."""
    parts = [" ".join(part.split()) for part in reversed(PurePosixPath(_UPLOAD_PREFIX.sub("", origin)).parts)]
    if not parts:
        return _Directory()
    leaf, *ancestors = parts
    names = [] if _is_generic(leaf) else [leaf]
    parent = next(itertools.filterfalse(_is_generic, ancestors), "")
    is_parent_dated = dates.has_calendar_day(parent) or _names_one_day(parent) or _WEEK_OR_WEEKDAY.fullmatch(parent)
    if is_parent_dated and not dates.has_calendar_day(leaf):
        names.insert(0, parent)
    is_single_day = not _is_generic(leaf) and any(map(_names_one_day, names))
    day = next(filter(None, map(dates.parse_day, names)), None)
    return _Directory(" ".join(names) or None, _is_generic(leaf), is_single_day, day, tuple(ancestors))


def _is_generic(name: str) -> bool:
    return bool(_GENERIC_NAME.fullmatch(name)) or means_nothing(name)


def _names_one_day(name: str) -> bool:
    return (dates.has_calendar_day(name) and not dates.has_date_range(name)) or bool(_NUMBERED_SESSION.fullmatch(name))
