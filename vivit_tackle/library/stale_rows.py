"""Compares a sheet's rows with a library, to find the edits by a person that affect training and that it lacks."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from vivit_tackle.columns import SCORE
from vivit_tackle.errors import InputError
from vivit_tackle.library import history
from vivit_tackle.library.records import MODEL, VIDEO_SESSION, Entry, value_of
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import is_same_value
from vivit_tackle.library.training_rows import create_row
from vivit_tackle.sheets.identity import RowIdentity
from vivit_tackle.sheets.labels import LabelSheet
from vivit_tackle.sheets.timecode import resolve_timecode
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.folder import name_key

_TRAINING_FIELDS = ("contact", "class", "athlete", "session", "point", "rate")


@dataclasses.dataclass
class Comparison:
    stale_rows: list[Tackle] = dataclasses.field(default_factory=list)  # changed, removed or deleted in the library
    unlisted_tackles: list[Tackle] = dataclasses.field(default_factory=list)  # marked or labelled since, with no row
    unverified_rows: list[Tackle] = dataclasses.field(default_factory=list)  # their id or revision is unknown to it


class SheetComparator:
    """`identities` has the tackle_id and revision of each of the sheet's rows."""

    def __init__(self, library: Library, sheet: LabelSheet, identities: Mapping[Tackle, RowIdentity]) -> None:
        self._library, self._sheet, self._identities = library, sheet, identities
        self._videos = library.footage()
        self._entries = {entry.public_id: entry for entry in library.entries()}
        self._erased_ids = {public_id for (public_id,) in library.run("SELECT public_id FROM erased_tackles")}
        self._sheet_ids = {library.folder / path: id for id, path in library.run("SELECT id, path FROM sheets")}
        self._sheet_id = self._sheet_ids.get(sheet.path.resolve())  # None unless the library keeps it in step

    def has_any_tackle(self) -> bool:
        return any(id in self._entries or id in self._erased_ids for id, _ in self._identities.values())

    def compare(self, videos: Path) -> Comparison:
        """`videos` is the directory that the sheet's names are relative to."""
        comparison, sheet_revision = Comparison(), 0
        for row, (tackle_id, revision) in self._identities.items():
            entry = self._entries.get(tackle_id or "")
            if entry and history.has_revision(self._library, revision):
                sheet_revision = max(sheet_revision, revision)
                if self._differs(row, entry, self._list_edited_fields(entry, revision)):
                    comparison.stale_rows.append(row)
            elif entry:
                if self._differs(row, entry, _TRAINING_FIELDS):
                    comparison.unverified_rows.append(row)
            elif tackle_id and _is_trained_on(row):
                (comparison.stale_rows if tackle_id in self._erased_ids else comparison.unverified_rows).append(row)
        if sheet_revision:
            comparison.unlisted_tackles += self._list_unlisted_tackles(sheet_revision, videos)
        return comparison

    def _list_edited_fields(self, entry: Entry, revision: int) -> list[str]:
        """Those that a person has changed since `revision`, other than in this sheet. An undo is a change too."""
        if entry.revision <= revision:
            return []
        sql = """SELECT field, max(source = ?) FROM changes JOIN edits ON edits.id = edit
            WHERE tackle = ? AND edit > ? AND source NOT IN (?, ?) GROUP BY field"""
        edited = self._library.run(sql, history.ERASURE, entry.id, revision, MODEL, f"sheet:{self._sheet_id}")
        is_erased = {"session" if field == VIDEO_SESSION else field: flag for field, flag in edited}
        past, current = self._get_past_row(entry, revision), self._get_row(entry)
        return [
            field
            for field in _TRAINING_FIELDS
            if field in is_erased and (is_erased[field] or value_of(past, field) != value_of(current, field))
        ]

    def _differs(self, row: Tackle, entry: Entry, fields: Sequence[str]) -> bool:
        """Whether `row` lacks the value that `entry` has in any of `fields`, and that matters to training."""
        if not fields or not (_is_trained_on(row) or _is_trained_on(self._get_row(entry))):
            return False
        return not all(self._has_value(row, entry, field) for field in fields)

    def _has_value(self, row: Tackle, entry: Entry, field: str) -> bool:
        if field == "class" and not self._sheet.has([SCORE]):
            return row.label == entry.label
        if field == "contact" and row.has_contact and entry.has_contact:
            with contextlib.suppress(InputError):  # the video is missing, so the cells themselves are compared
                video = self._library.open(self._videos[entry.video])
                return video.frame_of(resolve_timecode(row, video)) == video.frame_of(entry.tackle())
        # A tackle with no session may have its video's in the sheet.
        values = value_of(entry, field), value_of(self._get_row(entry), field)
        return any(is_same_value(field, value, value_of(row, field)) for value in values)

    def _list_unlisted_tackles(self, revision: int, videos: Path) -> Iterator[Tackle]:
        """Those that a person has marked or labelled since `revision`, and that never had a row in this copy."""
        listed_ids = {tackle_id for tackle_id, _ in self._identities.values()}
        sheet_id = self._sheet_id
        if sheet_id is None and videos.resolve() == self._library.videos:  # a download
            sheet_id = self._sheet_ids.get(self._library.sheet)
        sql = "SELECT tackle FROM lines WHERE sheet = ? AND added <= ?"
        deleted_from_copy = {tackle for (tackle,) in self._library.run(sql, sheet_id, revision)}
        video_ids = self._get_video_ids(sheet_id)
        for entry in self._library.entries("revision > ?", revision):
            if entry.video not in video_ids or entry.public_id in listed_ids or entry.id in deleted_from_copy:
                continue
            current, past = self._get_row(entry), self._get_past_row(entry, revision)
            is_new = not _is_trained_on(past) or (past.label is None and current.label is not None)
            is_edited = is_new and _is_trained_on(current) and self._list_edited_fields(entry, revision)
            if is_edited and not self._has_row_without_id(entry):
                yield current

    def _get_video_ids(self, sheet_id: int | None) -> set[int]:
        """The videos that the sheet is for."""
        if sheet_id is None:
            return {self._entries[id].video for id, _ in self._identities.values() if id and id in self._entries}
        if sheet_id == self._sheet_ids.get(self._library.sheet):
            return set(self._videos)
        return {video for (video,) in self._library.run("SELECT video FROM covers WHERE sheet = ?", sheet_id)}

    def _has_row_without_id(self, entry: Entry) -> bool:
        """A row that a person typed into a copy still has no id there after the copy is merged."""
        stem = name_key(PurePosixPath(self._videos[entry.video].path).stem)
        return any(
            name_key(PurePosixPath(row.filename).stem) == stem and not self._differs(row, entry, ("contact", "class"))
            for row, identity in self._identities.items()
            if not identity.tackle_id
        )

    def _get_row(self, entry: Entry) -> Tackle:
        return create_row(entry, self._videos[entry.video])

    def _get_past_row(self, entry: Entry, revision: int) -> Tackle:
        past = history.get_past_state(self._library, entry, revision)
        return create_row(past.entry, self._videos[entry.video], past.video_session)


def _is_trained_on(row: Tackle) -> bool:
    return row.label is not None or row.is_dismissal or (row.has_contact and not row.is_unchecked)
