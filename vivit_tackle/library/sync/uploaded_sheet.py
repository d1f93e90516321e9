"""A sheet that leaves and enters through the page: the download, the preview of a merge, and the merge."""

import contextlib
import dataclasses
from typing import Any

import msgspec

from vivit_tackle.errors import InputError
from vivit_tackle.library.records import MERGE_PREFIX, Entry
from vivit_tackle.library.store import SHEET, Library, to_json
from vivit_tackle.library.sync.merging import Merge, is_bulk_loss
from vivit_tackle.library.sync.sheet import Sheet
from vivit_tackle.library.sync.video_names import VideoNames
from vivit_tackle.sheets.grid import Grid
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID
from vivit_tackle.sheets.labels import LabelSheet


@dataclasses.dataclass(frozen=True)
class MergeSummary:
    changes: list[dict[str, Any]]  # one for each cell, with its video, contact, field, and values before and after
    added: list[dict[str, Any]]  # tackles, by video and contact
    missing: list[dict[str, Any]]  # tackles whose rows were deleted
    is_bulk_loss: bool  # so many that the sheet is more likely an extract
    conflict_count: int
    notices: list[str]


class _Rollback(Exception):
    pass


def create_download(library: Library, sheet: Sheet) -> bytes:
    """`sheet` is in step. Every row gets the current revision, so any that are left show what the copy had."""
    grid = Grid(sheet.content, sheet.layout)
    for line in grid.lines[grid.layout.top + 1 :]:
        if grid.cell(line, (REVISION,)).isdigit() and grid.cell(line, (TACKLE_ID,)):
            grid.put(line, {(REVISION,): library.revision})
    return grid.to_bytes()


def preview_merge(library: Library, sheet: LabelSheet) -> MergeSummary:
    """Runs the merge and rolls it back."""
    if "prob_risky" in sheet.table.headers:
        raise InputError(f"{sheet.path.name} is a ranked list, and no label sheet.")
    with contextlib.suppress(_Rollback), library.editing("page:preview", "preview"):
        summary = _merge_sheet(library, sheet, removes_missing=None)
        raise _Rollback
    return summary


def apply_merge(library: Library, sheet: LabelSheet, page: str, removes_missing: bool) -> int:
    """Returns the id of its one edit."""
    with library.editing(f"page:{page}", MERGE_PREFIX + sheet.path.name) as edit:
        _merge_sheet(library, sheet, removes_missing)
    return edit


def _merge_sheet(library: Library, sheet: LabelSheet, removes_missing: bool | None) -> MergeSummary:
    """With `removes_missing=None`, tackles whose rows are missing are removed unless that is most of them."""
    before = {entry.id: entry for entry in library.entries()}
    merge = Merge(library, sheet, VideoNames(library), None, {})
    added = _load_lines(library, merge) if merge.revision else {}
    missing = merge.list_missing(added, merge.revision)
    is_extract = is_bulk_loss(len(missing), len(missing) + len(merge.matches))
    if removes_missing or (removes_missing is None and not is_extract):
        merge.remove_tackles(missing)
    names = dict(library.run("SELECT id, name FROM videos"))

    def describe(entry: Entry) -> dict[str, Any]:
        return {
            "video": names[entry.video],
            "contact_frame": entry.contact_frame,
            "contact_seconds": entry.contact_seconds,
        }

    kept = before.keys() - {entry.id for entry in missing}
    sql = "SELECT tackle, field, before, after FROM changes WHERE edit = ? AND before != after AND field != 'guess'"
    changes = [
        describe(before[tackle])
        | {"field": field, "before": msgspec.json.decode(old), "after": msgspec.json.decode(new)}
        for tackle, field, old, new in library.run(sql, library.revision)
        if tackle in kept
    ]
    return MergeSummary(
        changes=changes,
        added=[
            describe(entry) for entry in library.entries("revision = ?", library.revision) if entry.id not in before
        ],
        missing=[describe(entry) for entry in missing if is_extract or library.entry(entry.id).is_removed],
        is_bulk_loss=is_extract,
        conflict_count=library.one("SELECT count(*) FROM conflicts WHERE edit = ?", library.revision),
        notices=merge.list_notices(),
    )


def _load_lines(library: Library, merge: Merge) -> dict[int, int]:
    """Returns `added` by tackle, for the sheet that this is a copy of.

    That is the library's own if it names videos by their paths there, and else the smallest with most of its tackles.
    """
    is_own = any(match.row.filename == library.video(match.video).path for match in merge.matches)
    sql = """SELECT tackle, added FROM lines WHERE sheet = (
        SELECT sheet FROM lines JOIN sheets ON sheets.id = sheet WHERE path = ? OR NOT ? GROUP BY sheet
        ORDER BY sum(tackle IN (SELECT value FROM json_each(?))) DESC, count(*) LIMIT 1)"""
    return dict(library.run(sql, SHEET, is_own, to_json(list(merge.tackles_by_row.values()))))
