"""The record of a deletion whose files are still to be erased, so that it survives a full disk or a kill.

It is a file in `.work/deletions`, since it holds the name and must be removable without free space. It is written
before its edit commits, and counts only if that edit is in the database. Its suffix is its stage.
"""

import enum
from pathlib import Path

import msgspec

from vivit_tackle import storage
from vivit_tackle.library.deletion import aliases
from vivit_tackle.library.deletion.name_pattern import NamePattern
from vivit_tackle.library.records import Footage, Value
from vivit_tackle.library.store import Library
from vivit_tackle.tackle import group_key


class Stage(enum.StrEnum):
    COMMITTED = ".committed"  # only the database has changed
    WAITING = ".waiting"  # for an open sheet that could not be read or written
    FINISHED = ".finished"  # what remains has not been reported yet


class RowKey(msgspec.Struct, frozen=True):
    """Identifies rows that have no `tackle_id`."""

    fingerprint: str
    has_duplicate: bool  # another video has this fingerprint, so a row needs the name too
    names_by_sheet: dict[int, list[str]]  # the name keys that mean only this video there
    contacts: list[Value] | None  # None for all of the video's rows


class DeletedVideo(msgspec.Struct, frozen=True):
    id: int
    path: str
    fingerprint: str
    state: str

    def to_footage(self) -> Footage:
        """Has only the fields that identify its file."""
        return Footage(self.id, self.fingerprint, "", self.path, self.state, "", None, "", is_dated=False)


class Deletion(msgspec.Struct):
    edit: int
    action: str  # of that edit. It is unique, since the id of an edit that was rolled back may be used again.
    replacement: str
    names: list[str] = []
    possible_names: list[str] = []
    tackle_ids: set[str] = set()  # of the tackles that were deleted, or that keep only their contact
    row_keys: list[RowKey] = []
    videos: list[DeletedVideo] = []
    with_files: bool = False  # whether those outside the library go too
    renamed_copies: dict[str, str] = {}  # the new path by the old one, under videos/
    sheet_ids: set[int] = set()  # of the sheets that had rows for the tackles
    explanations: list[str] = []
    shared_videos: list[int] = []  # that stay, and show the athlete
    has_listed_scores: bool = False  # whether a ranked list scored any of the tackles

    def build_pattern(self, library: Library) -> NamePattern:
        own_keys = set(map(group_key, self.names + self.possible_names))
        other_names = [name for key, name in aliases.list_current_names(library).items() if key not in own_keys]
        return NamePattern(self.names, self.possible_names, other_names, self.replacement)


def get_directory(library: Library) -> Path:
    return library.work / "deletions"


def write_record(library: Library, deletion: Deletion) -> None:
    storage.write_json(_get_path(library, deletion, Stage.COMMITTED), deletion)


def load_records(library: Library, *stages: Stage) -> list[tuple[Deletion, Stage]]:
    """Returns those at any of `stages`, oldest first. Removes the records of edits that were rolled back."""
    records = []
    storage.remove_partial(get_directory(library))
    for stage in stages:
        for path in get_directory(library).glob(f"*{stage}"):
            deletion = storage.read_json(path, Deletion)
            if library.one("SELECT 1 FROM edits WHERE id = ? AND action = ?", deletion.edit, deletion.action):
                records.append((deletion, stage))
            else:
                path.unlink()
    return sorted(records, key=lambda record: record[0].edit)


def set_stage(library: Library, deletion: Deletion, old_stage: Stage, new_stage: Stage) -> None:
    _get_path(library, deletion, old_stage).replace(_get_path(library, deletion, new_stage))


def remove_record(library: Library, deletion: Deletion, stage: Stage) -> None:
    _get_path(library, deletion, stage).unlink(missing_ok=True)


def _get_path(library: Library, deletion: Deletion, stage: Stage) -> Path:
    return get_directory(library) / f"{deletion.edit}{stage}"
