"""Joins a label sheet's rows to video files."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path

from vivit_tackle.errors import InputError
from vivit_tackle.progress import log
from vivit_tackle.sheets import duplicates
from vivit_tackle.sheets.labels import LabelSet, read_sheet
from vivit_tackle.sheets.missing_videos import describe_missing_videos
from vivit_tackle.sheets.timecode import resolve_timecode
from vivit_tackle.tackle import Tackle, agreed
from vivit_tackle.video import digests, folder
from vivit_tackle.video.video import Video

VideoLookup = Callable[[Tackle], Path | None]  # the file of a row, or None if there is none


def create_video_lookup(videos: Path) -> VideoLookup:
    """`videos` is a directory, or one video."""
    resolve_name, root = folder.NameResolver(videos), videos.parent if videos.is_file() else videos

    def find_video(row: Tackle) -> Path | None:
        try:
            return root / resolve_name(row.filename, row.fingerprint)
        except InputError:
            return None

    return find_video


def add_fingerprints(tackles: Iterable[Tackle], video_path: Path) -> list[Tackle]:
    """Sets `fingerprint` on the tackles of one video. It is None if the file is unreadable, as their `error` says."""
    try:
        fingerprint = digests.fingerprint(video_path)
    except OSError:
        fingerprint = None
    return [dataclasses.replace(tackle, fingerprint=fingerprint) for tackle in tackles]


def resolve_timecodes[T: LabelSet](sheet: T, find_video: VideoLookup) -> T:
    """Converts timecodes to frames. A row with an invalid one moves to `faulty`; one with no video is unchanged."""
    rows, faulty = [], []
    for row in (*sheet.faulty, *sheet.rows):
        try:
            if row.contact_timecode and (path := find_video(row)):
                row = resolve_timecode(row, Video(path))
        except InputError as error:
            row = dataclasses.replace(row, error=row.error or sheet.locate_problem(row, error))
        if row.error:
            faulty.append(row)
        else:
            rows.append(row)
    return dataclasses.replace(sheet, rows=tuple(rows), faulty=tuple(faulty))


def read_rows_by_video(
    path: Path, videos: Path, capture_fps: float | None = None, require_match: bool = False
) -> dict[str, list[Tackle]]:
    """Returns a sheet's rows by video name, with duplicates merged. A faulty row has an `error`.

    Rows that match no video get one warning. With `require_match`, it is an InputError if no row matches.
    `capture_fps` applies to videos for which the sheet has none.
    """
    sheet = resolve_timecodes(read_sheet(path), create_video_lookup(videos))
    rows = [*sheet.rows, *(row for row in sheet.faulty if row.filename)]
    rows_by_video, missing_names, ambiguities = folder.match(videos, rows, path)
    for problem in [*ambiguities, *(row.error for row in sheet.faulty if not row.filename)]:
        log.warning("%s", problem)
    if missing_names and not (videos.is_file() and rows_by_video):
        unmatched_names = set(missing_names)
        matched_rows = {row for video_rows in rows_by_video.values() for row in video_rows}
        missing_rows = [row for row in rows if row.filename in unmatched_names and row not in matched_rows]
        message = describe_missing_videos(path, videos, missing_rows, len(rows))
        if require_match and not rows_by_video:
            raise InputError(message)
        log.warning("%s", message)
    root = videos.parent if videos.is_file() else videos
    return {
        name: _merge_duplicates(path, video_rows, root / name, capture_fps)
        for name, video_rows in rows_by_video.items()
    }


def _merge_duplicates(
    sheet_path: Path, rows: list[Tackle], video_path: Path, capture_fps: float | None
) -> list[Tackle]:
    """Of two rows for one tackle, a person's mark is kept in preference to the finder's unchecked guess."""
    candidates = sorted((row for row in rows if not row.error), key=lambda row: row.is_unchecked)
    video = Video(video_path, agreed(candidates, "capture_fps") or capture_fps)
    merged = {row: row for row in rows}
    for original, duplicate in duplicates.find_duplicates(candidates, video):
        problem = duplicates.describe_duplicate(original, duplicate)
        log.warning("%s row %s: %s Only row %s is used.", sheet_path, duplicate.row, problem, original.row)
        merged[original] = duplicates.merge_duplicate(merged[original], merged.pop(duplicate))
    return list(merged.values())
