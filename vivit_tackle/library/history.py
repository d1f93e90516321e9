"""Queries on the edit log: what a tackle was at a revision, and who has changed it since."""

import collections
import dataclasses

import msgspec

from vivit_tackle.library.records import MODEL, VIDEO_SESSION, Entry, Value, columns_of, value_of
from vivit_tackle.library.store import Library, to_json

ERASURE = "page:deletion"  # as the source of an edit


@dataclasses.dataclass(frozen=True)
class PastState:
    entry: Entry  # as it was at the revision
    video_session: str | None  # its video's session at the revision, if that has changed since
    editors: dict[str, list[str]]  # by field, the sources of later edits in order; none by a model, and none undone
    earlier_values: dict[str, list[Value]]  # by field, each value that was replaced since


def get_past_state(library: Library, entry: Entry, revision: int) -> PastState:
    editors: dict[str, list[str]] = collections.defaultdict(list)
    earlier_values: dict[str, list[Value]] = collections.defaultdict(list)
    if entry.revision <= revision:
        return PastState(entry, None, editors, earlier_values)
    sql = """SELECT field, before, source, is_undone, action = 'undo' FROM changes JOIN edits ON edits.id = edit
        WHERE tackle = ? AND edit > ? ORDER BY changes.rowid"""
    undone_counts: collections.Counter[str] = collections.Counter()
    for field, before, source, is_undone, is_undo in library.run(sql, entry.id, revision):
        earlier_values[field].append(tuple(msgspec.json.decode(before)))
        if is_undone or (is_undo and undone_counts[field]):  # an edit and its undo cancel, if both are later
            undone_counts[field] += 1 if is_undone else -1
        elif source != MODEL:
            editors[field].append(source)
    values = {field: replaced[0] for field, replaced in earlier_values.items()}
    [video_session] = values.pop(VIDEO_SESSION, [None])
    columns = {name: value for field in values for name, value in columns_of(field, values[field]).items()}
    return PastState(msgspec.structs.replace(entry, **columns), video_session, editors, earlier_values)


def has_revision(library: Library, revision: int) -> bool:
    """False for a revision of another copy of the library, such as the one that a restored backup replaced."""
    return bool(library.one("SELECT 1 FROM edits WHERE id = ?", revision))


def erase_field_history(library: Library, tackle_id: int, field: str) -> None:
    """Forgets all earlier values of a field, and makes a merge ignore that cell in every older row.

    Call it in an edit whose source is ERASURE, after the field has its final value.
    """
    value = to_json(value_of(library.entry(tackle_id), field))
    for table in ("changes", "conflicts"):
        library.run(f"DELETE FROM {table} WHERE tackle = ? AND field = ?", tackle_id, field)
    library.run("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", library.revision, tackle_id, field, value, value)
    sql = "UPDATE lines SET base = json_set(base, ?, json(?)) WHERE tackle = ?"
    library.run(sql, f"$.{field}", value, tackle_id)
    library.run("UPDATE tackles SET revision = ? WHERE id = ?", library.revision, tackle_id)
