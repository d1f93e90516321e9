"""Removes a deleted athlete's name from the rest of the database: other tackles, videos, the log and the settings."""

import itertools
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import msgspec

from vivit_tackle.library import footage, history
from vivit_tackle.library.deletion.deletion_journal import Deletion
from vivit_tackle.library.deletion.name_pattern import NamePattern
from vivit_tackle.library.records import VIDEO_SESSION, Footage
from vivit_tackle.library.store import Library
from vivit_tackle.video.folder import name_key

_TEXT_COLUMNS = (("edits", "action"), ("conflicts", "sheet"), ("models", "name"), ("models", "origin"))


def redact_database(library: Library, deletion: Deletion) -> None:
    """Call it in an edit whose source is ERASURE. Adds to `deletion` the files that have to be renamed or reported.

    The paths of files outside the library stay, since they are how the files are found.
    """
    pattern = deletion.build_pattern(library)
    for video in library.footage().values():
        if (path := _redact_video(library, pattern, video)) != video.path:
            deletion.renamed_copies[video.path] = path
    _redact_tackles(library, pattern)
    for table, column in _TEXT_COLUMNS:
        for (text,) in library.run(f"SELECT DISTINCT {column} FROM {table}").fetchall():
            if (redacted := pattern.redact_path(text)) != text:
                library.run(f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?", redacted, text)
    for (name,) in library.run("SELECT name FROM settings WHERE name NOT IN ('home', 'aliases')").fetchall():
        library[name] = _map_strings(library[name], pattern.redact)
    for tackle, path in library.run("SELECT tackle, guess ->> 'explanation' FROM scores").fetchall():
        if path and pattern.redact_path(path) != path:
            library.run("UPDATE scores SET guess = json_remove(guess, '$.explanation') WHERE tackle = ?", tackle)
            deletion.explanations.append(path)


def _redact_video(library: Library, pattern: NamePattern, video: Footage) -> str:
    """Returns its new path."""
    columns = {
        "name": pattern.redact_path(video.name),
        "origin": pattern.redact_path(video.origin),
        "folder": video.folder and pattern.redact(video.folder),
        "note": video.note and pattern.redact(video.note),
        "path": video.path,
    }
    if footage.is_copy(video) and (path := pattern.redact_path(video.path)) != video.path:
        columns["path"] = _find_unused_path(library, PurePosixPath(path))
    if any(getattr(video, column) != value for column, value in columns.items()):
        library.change_video(video, **columns)
    if columns["folder"] != video.folder:
        library.make_due(video.id)
    return columns["path"] or video.path


def _find_unused_path(library: Library, path: PurePosixPath) -> str:
    taken = {name_key(each) for (each,) in library.run("SELECT path FROM videos")}
    candidates = itertools.chain([path], (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2)))
    return next(
        str(each) for each in candidates if name_key(str(each)) not in taken and not (library.videos / each).exists()
    )


def _redact_tackles(library: Library, pattern: NamePattern) -> None:
    erased_fields: set[tuple[int, str]] = set()
    for entry in library.entries("notes NOTNULL OR session NOTNULL"):
        texts = {"notes": entry.notes, "session": entry.session}
        columns = {field: new for field, text in texts.items() if text and (new := pattern.redact(text)) != text}
        if columns:
            library.change(entry, **columns)

    def has_name(field: str, text: str | None) -> bool:
        """An ambiguous mention does not count, since a merge ignores edits to an erased field in older rows."""
        return text is not None and (pattern.redact(text) != text or (field == "athlete" and pattern.is_name(text)))

    past_values = """SELECT tackle, field, before ->> 0 FROM changes
            WHERE field IN ('athlete', 'notes', 'session', ?) AND before != after
        UNION SELECT tackle, field, theirs ->> field FROM conflicts WHERE field IN ('athlete', 'notes', 'session')"""
    for tackle, field, text in library.run(past_values, VIDEO_SESSION):
        if has_name(field, text):
            erased_fields.add((tackle, field))
    for tackle, stored in library.run("SELECT tackle, base FROM lines WHERE base NOTNULL"):
        base, entry = msgspec.json.decode(stored), library.entry(tackle)
        for field in ("athlete", "notes", "session"):
            if base[field][0] != getattr(entry, field) and has_name(field, base[field][0]):
                erased_fields.add((tackle, field))
    for tackle, field in sorted(erased_fields):
        if field == VIDEO_SESSION:  # rows show it in their session cell
            library.run("DELETE FROM changes WHERE tackle = ? AND field = ?", tackle, field)
        history.erase_field_history(library, tackle, "session" if field == VIDEO_SESSION else field)


def _map_strings(value: Any, function: Callable[[str], str]) -> Any:
    match value:
        case str():
            return function(value)
        case list():
            return [_map_strings(item, function) for item in value]
        case dict():
            return {key: _map_strings(item, function) for key, item in value.items()}
    return value
