"""Compares a video's file with what the library recorded of it, which may have been an unfinished copy.

`Footage.state` is "SIZE MTIME CTIME", followed by the number of zero bytes that end the fingerprint's sample, if any.
"""

import functools
from pathlib import Path
from typing import NamedTuple

from vivit_tackle.library.records import MODEL, NEW, Footage, columns_of
from vivit_tackle.library.sessions import DaySource
from vivit_tackle.library.store import Library
from vivit_tackle.video import digests


class FileRecord(NamedTuple):
    fingerprint: str
    state: str


def read_state(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def get_stored_state(video: Footage) -> str:
    """Returns what `read_state` gave when the video's fingerprint was taken."""
    return " ".join(video.state.split()[:3])


def read_record(path: Path) -> FileRecord:
    """The fingerprint is of the size in the state, even if the file grows while it is read."""
    state = read_state(path)
    size = parse_size(state)
    sample = digests.read_sample(path, size)
    zero_count = len(sample) - len(sample.rstrip(b"\0"))
    return FileRecord(digests.hash_sample(sample, size), f"{state} {zero_count}" if zero_count else state)


def holds_video(path: Path, video: Footage) -> bool:
    """Whether the file has the video's content, or continues it. False if it cannot be read."""
    try:
        state = read_state(path)
        return state == get_stored_state(video) or _starts_with(path, state, video.fingerprint, video.state)
    except OSError:
        return False


def find_growth(path: Path, video: Footage) -> FileRecord | None:
    """Returns the file's new record if the video's content was an unfinished copy of it, or else None."""
    try:
        state = read_state(path)
        can_have_grown = parse_size(state) > parse_size(video.state) or _parse_zero_count(video.state)
        if state == get_stored_state(video) or not can_have_grown:
            return None
        return _read_growth(path, state, video.fingerprint, video.state)
    except OSError:
        return None


def apply_growth(library: Library, video: Footage, record: FileRecord) -> None:
    """Moves a video, with its tackles, to the longer content, and queues it for ranking. Call it in an edit."""
    ranking = {"wanted": "search", "urgency": NEW, "asked": video.asked + 1, "note": None, "is_strange": False}
    library.change_video(video, **record._asdict(), **ranking)
    if video.is_dated == DaySource.ESTIMATED:  # an MP4's tags are often at its end
        library.change_video(video, is_dated=DaySource.PENDING)
    if library["model"]:  # a window near the end of the partial file lacked frames
        library.run("DELETE FROM scores WHERE tackle IN (SELECT id FROM tackles WHERE video = ?)", video.id)


def update_grown_video(library: Library, video: Footage, record: FileRecord) -> bool:
    """Applies growth at the video's own path in an edit of its own. Returns whether it absorbed a duplicate.

    Format version 1 added the complete file as a second video. If a person has edited both, both are kept.
    """
    duplicates = library.footage("path = ? AND fingerprint = ?", video.path, record.fingerprint).values()
    if any(each.editors for each in duplicates):
        return False
    with library.editing(MODEL, "scan"):
        for duplicate in duplicates:
            for entry in library.entries("video = ?", duplicate.id):
                library.change(entry, **columns_of("contact"), pred_fpoc_frame=None, is_removed=True, video=video.id)
                library.run("DELETE FROM scores WHERE tackle = ?", entry.id)
            library.run("DELETE FROM videos WHERE id = ?", duplicate.id)
        apply_growth(library, video, record)
    return bool(duplicates)


@functools.lru_cache(maxsize=2**14)
def _read_growth(path: Path, state: str, fingerprint: str, stored_state: str) -> FileRecord | None:
    """Cached by `state`, so that polling reads a changed file only once."""
    if not _starts_with(path, state, fingerprint, stored_state):
        return None
    record = read_record(path)
    return record if record.fingerprint != fingerprint else None


def _starts_with(path: Path, state: str, fingerprint: str, stored_state: str) -> bool:
    """Recomputes the stored fingerprint from the file's prefix of the stored size.

    Windows preallocates a copy at its final size, so the bytes that were still zero then are zeroed again.
    """
    size, zero_count = parse_size(stored_state or state), _parse_zero_count(stored_state)
    if parse_size(state) < size:
        return False
    sample = digests.read_sample(path, size)
    return digests.hash_sample(sample[: len(sample) - zero_count].ljust(len(sample), b"\0"), size) == fingerprint


def parse_size(state: str) -> int:
    """Returns 0 for the empty state of a video that was recovered without its file."""
    return int(state.partition(" ")[0] or 0)


def _parse_zero_count(state: str) -> int:
    return int(fields[3]) if len(fields := state.split()) > 3 else 0
