"""Edits and merge conflicts, as JSON for the page."""

from collections.abc import Iterator
from typing import Any

import msgspec

from vivit_tackle.library.records import FIELDS, MERGE_PREFIX, value_of
from vivit_tackle.library.store import Library

_MAX_EDITS = 100


def list_conflicts(library: Library) -> Iterator[dict[str, Any]]:
    """One whose two sides have since become the same is none."""
    sql = "SELECT id, sheet, tackle, field, theirs, is_old FROM conflicts WHERE settled_by ISNULL ORDER BY id"
    for id, sheet, tackle, field, stored, is_old in library.run(sql).fetchall():
        entry, theirs = library.entry(tackle), msgspec.json.decode(stored)
        if any(getattr(entry, column) != value for column, value in theirs.items()):
            field = "removal" if theirs.get("is_removed") else field
            sides = {"ours": value_of(entry, field), "theirs": [theirs.get(column) for column in FIELDS[field]]}
            yield {"id": id, "sheet": sheet, "tackle": tackle, "field": field, "is_old": bool(is_old)} | sides


def list_latest_edits(library: Library) -> Iterator[dict[str, Any]]:
    latest = """SELECT time, source, action, tackle, field, before, after FROM changes JOIN edits ON edits.id = edit
        WHERE source != 'model' AND before != after AND field != 'guess' ORDER BY edit DESC LIMIT ?"""
    for time, source, action, tackle, field, before, after in library.run(latest, _MAX_EDITS):
        is_named = source.startswith("sheet") or action == "undo" or action.startswith(MERGE_PREFIX)
        where = action.removeprefix(MERGE_PREFIX) if is_named else "page"
        values = {"before": msgspec.json.decode(before), "after": msgspec.json.decode(after)}
        yield {"time": time, "where": where, "tackle": tackle, "field": field} | values
