"""Deletes videos or an athlete from the database, in one transaction. erasing_files.py then finishes the deletion."""

import contextlib
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from vivit_tackle.errors import InputError
from vivit_tackle.library import history
from vivit_tackle.library.deletion import aliases, deletion_journal, outdated_models, redaction
from vivit_tackle.library.deletion.deletion_journal import DeletedVideo, Deletion, RowKey
from vivit_tackle.library.records import Entry, Value, columns_of, value_of
from vivit_tackle.library.store import Library, to_json
from vivit_tackle.library.sync.merging import ERASED
from vivit_tackle.tackle import group_key
from vivit_tackle.video.folder import name_key

_PERSONAL_FIELDS = ("class", "athlete", "notes")


def erase_videos(library: Library, video_ids: Collection[int], with_files: bool) -> Deletion:
    """A file outside the library is deleted only `with_files`."""
    with _record_deletion(library, with_files) as deletion:
        _delete_videos(library, deletion, video_ids)
    return deletion


def erase_athlete(library: Library, athlete_id: int, video_ids: Collection[int], with_files: bool) -> Deletion:
    """Deletes those of `video_ids` that have only their tackles. In other videos, their tackles keep the contact."""
    found = library.run("SELECT key, name FROM athletes WHERE id = ?", athlete_id).fetchone()
    if not found:
        raise InputError("That athlete has been deleted.")
    key, name = found
    entries = library.entries()
    own_entries = {entry.id: entry for entry in entries if entry.athlete and group_key(entry.athlete) == key}
    shared_videos = {entry.video for entry in entries if not entry.is_removed and entry.id not in own_entries}
    deleted_videos = {entry.video for entry in own_entries.values()}.intersection(video_ids) - shared_videos
    with _record_deletion(library, with_files) as deletion:
        deletion.names, deletion.possible_names = aliases.list_spellings(library, key, name)
        _delete_videos(library, deletion, deleted_videos)
        _clear_tackles(library, deletion, [each for each in own_entries.values() if each.video not in deleted_videos])
        library.run("DELETE FROM athletes WHERE id = ?", athlete_id)
        redaction.redact_database(library, deletion)
    return deletion


@contextlib.contextmanager
def _record_deletion(library: Library, with_files: bool) -> Iterator[Deletion]:
    """One edit. It commits only once the record that the block fills in is on disk."""
    earlier_aliases, number = aliases.derive_aliases(library), (library["deletions"] or 0) + 1
    with library.editing(history.ERASURE, action := f"delete {secrets.token_hex(8)}") as edit:
        yield (deletion := Deletion(edit, action, replacement=f"Deleted athlete {number}", with_files=with_files))
        for name in deletion.names:  # one whose tackles were all corrected is an alias too
            earlier_aliases.pop(group_key(name), None)
        aliases.store_aliases(library, earlier_aliases)
        library["deletions"] = number
        deletion_journal.write_record(library, deletion)


def _delete_videos(library: Library, deletion: Deletion, video_ids: Collection[int]) -> None:
    videos = map(library.video, sorted(set(video_ids)))
    deletion.videos = [DeletedVideo(video.id, video.path, video.fingerprint, video.state) for video in videos]
    entries = [entry for video in deletion.videos for entry in library.entries("video = ?", video.id)]
    _record_tackles(library, deletion, entries)
    deletion.row_keys += _build_row_keys(library, dict.fromkeys(video_ids))
    deleted_ids = {entry.id for entry in entries}
    for sheet_id, stored in library.run("SELECT id, tackles FROM sheets WHERE tackles NOTNULL").fetchall():
        line_tackles = msgspec.json.decode(stored)
        if not deleted_ids.isdisjoint(line_tackles):  # the next push drops these lines, also after a restart
            line_tackles = [ERASED if tackle in deleted_ids else tackle for tackle in line_tackles]
            library.run("UPDATE sheets SET tackles = ?, revision = 0 WHERE id = ?", to_json(line_tackles), sheet_id)
    for video in deletion.videos:
        library.run("DELETE FROM videos WHERE id = ?", video.id)
        library.run("INSERT OR IGNORE INTO erased VALUES (?)", video.fingerprint)


def _clear_tackles(library: Library, deletion: Deletion, entries: Sequence[Entry]) -> None:
    _record_tackles(library, deletion, entries)
    deletion.shared_videos = sorted({entry.video for entry in entries})
    contacts: dict[int, list[Value]] = {id: [] for id in deletion.shared_videos}
    for entry in entries:
        earlier_contacts = history.get_past_state(library, entry, 0).earlier_values["contact"]
        contacts[entry.video] += [value_of(entry, "contact"), *earlier_contacts]
        library.change(entry, **{column: None for field in _PERSONAL_FIELDS for column in columns_of(field)})
        for field in _PERSONAL_FIELDS:
            history.erase_field_history(library, entry.id, field)
        for table in ("conflicts", "scores"):
            library.run(f"DELETE FROM {table} WHERE tackle = ?", entry.id)
    deletion.row_keys += _build_row_keys(library, contacts)


def _record_tackles(library: Library, deletion: Deletion, entries: Sequence[Entry]) -> None:
    """Notes where else the tackles are, while the database still says so."""
    is_from_list = "SELECT 1 FROM scores JOIN models ON models.id = model WHERE tackle = ? AND file ISNULL"
    for entry in entries:
        deletion.tackle_ids.add(entry.public_id)
        deletion.sheet_ids.update(id for (id,) in library.run("SELECT sheet FROM lines WHERE tackle = ?", entry.id))
        deletion.has_listed_scores |= bool(library.one(is_from_list, entry.id))
        if (guess := library.guess(entry)) and guess.explanation:
            deletion.explanations.append(guess.explanation)
    outdated_models.mark_models(library, entries)


def _build_row_keys(library: Library, contacts_by_video: Mapping[int, list[Value] | None]) -> list[RowKey]:
    """A name that a sheet also has for another video does not identify a row."""
    videos, keys = library.footage(), {}
    for id, contacts in contacts_by_video.items():
        has_duplicate = len(library.footage("fingerprint = ?", videos[id].fingerprint)) > 1
        keys[id] = RowKey(videos[id].fingerprint, has_duplicate, {}, contacts)
    for (sheet_id,) in library.run("SELECT id FROM sheets").fetchall():
        covered = library.run("SELECT video, name FROM covers WHERE sheet = ?", sheet_id)
        names = {id: name_key(name) for id, name in covered}
        other_names = {name for id, name in names.items() if id not in keys}
        for id, key in keys.items():
            path = name_key(videos[id].path)
            key.names_by_sheet[sheet_id] = sorted({path, names.get(id, path)} - other_names)
    return list(keys.values())
