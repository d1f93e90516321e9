"""A roster's rows for one recording: names with no contact, which go to its tackles in order of time."""

from collections.abc import Mapping
from typing import Any

from vivit_tackle.library.pairing import in_order
from vivit_tackle.library.records import CELLS, Entry, columns_of, is_empty, value_of
from vivit_tackle.library.store import Library


def waiting_rows(library: Library, video: int) -> list[Entry]:
    unplaced = "contact_frame ISNULL AND contact_seconds ISNULL AND label ISNULL AND athlete NOTNULL"
    return library.entries(f"video = ? AND NOT is_removed AND {unplaced}", video)


def name_other_tackles(library: Library, entry: Entry, columns: Mapping[str, Any]) -> None:
    """`entry` is a video's only row, before `columns` changed it. It names the tackles that have no other name."""
    names = [name for name in ("athlete", "session") if name in columns]
    for other in library.others(entry):
        if shared := {name: columns[name] for name in names if getattr(other, name) in (None, getattr(entry, name))}:
            library.change(other, **shared)


def hand_out(library: Library, video: int) -> dict[int, int]:
    """Once a video's unnamed tackles are just as many as those rows, each row becomes one. Gives their ids.

    It is the row that stays, since its line in a sheet may have other cells.
    """
    if len(rows := waiting_rows(library, video)) < 2:
        return {}
    tackles = sorted(
        (each for each in library.entries("video = ? AND athlete ISNULL", video) if each.has_contact), key=in_order
    )
    if len(rows) != len(tackles):
        return {}
    for row, tackle in zip(rows, tackles, strict=True):
        filled = [field for field in CELLS if not is_empty(value_of(tackle, field))]
        library.change(tackle, **{name: None for field in filled for name in columns_of(field)}, is_removed=True)
        library.change(row, **{name: getattr(tackle, name) for field in filled for name in columns_of(field)})
        library.run("REPLACE INTO scores SELECT ?, model, guess FROM scores WHERE tackle = ?", row.id, tackle.id)
        library.run("REPLACE INTO overlays SELECT ?, overlay FROM overlays WHERE tackle = ?", row.id, tackle.id)
    return {tackle.id: row.id for row, tackle in zip(rows, tackles, strict=True)}
