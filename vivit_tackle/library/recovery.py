"""Restores the videos that a database has lost, from the library's sheet. Merging that sheet restores the labels."""

import collections
import contextlib
import datetime
from pathlib import Path

from vivit_tackle.library import dates, video_files
from vivit_tackle.library.records import MODEL, Footage
from vivit_tackle.library.sessions import DaySource
from vivit_tackle.library.store import Library
from vivit_tackle.sheets import labels
from vivit_tackle.sheets.identity import RowIdentity, parse_identities
from vivit_tackle.tackle import Tackle
from vivit_tackle.video import folder

_MAX_REVISION = 2**48  # a mistyped cell must not push revisions past the integers that the page can represent


def has_never_had_videos(library: Library) -> bool:
    return not library.one("SELECT 1 FROM sqlite_sequence WHERE name = 'videos'")


def restore_videos(library: Library, root: Path | None) -> int:
    """Adds each video that the library's sheet names and the database lacks, in one edit. Returns their count.

    A video whose file is missing is added too, so that it keeps its labels until the file is back. A database that has
    never had a video also gets the files in videos/ that the sheet lacks. Tackles keep their ids, so that copies of
    the sheet still match them, and new revisions exceed the sheet's, so that no old one is mistaken for a new one.
    A video under `root` is named by its path from there.
    """
    rows = _read_rows(library)
    videos = library.footage().values()
    known = {each.fingerprint for each in videos} | {each for (each,) in library.run("SELECT fingerprint FROM erased")}
    known_paths, lost = {each.path for each in videos}, dict[tuple[str, str], Footage]()
    used_ids = {id for (id,) in library.run("SELECT public_id FROM tackles UNION SELECT public_id FROM erased_tackles")}
    tackle_ids = collections.defaultdict(list)
    for row, (tackle_id, _) in rows:
        if row.fingerprint in known or row.filename in known_paths:
            continue
        if (key := (row.filename, row.fingerprint or "")) not in lost:
            lost[key] = _describe_video(library, root, *key, row.session)
        if tackle_id and tackle_id not in used_ids:
            used_ids.add(tackle_id)
            tackle_ids[key].append(tackle_id)
    if has_never_had_videos(library):
        for name in sorted(_list_copies(library) - {path for path, _ in lost}):
            fingerprint = video_files.read_record(library.videos / name).fingerprint
            lost[name, fingerprint] = _describe_video(library, root, name, fingerprint, Path(name).parent.name)
    if lost:
        last_revision = max((revision for _, (_, revision) in rows if revision < _MAX_REVISION), default=0)
        with library.editing(MODEL, "recover", after=last_revision):
            for key, video in lost.items():
                library.add_video(video, tackle_ids[key])
    return len(lost)


def list_unregistered_models(library: Library) -> list[Path]:
    """Returns the files in models/, oldest first, if the database knows none."""
    if library.one("SELECT 1 FROM models WHERE file NOTNULL"):
        return []
    return sorted(library.models.glob("[!.]*.safetensors"), key=lambda path: path.stat().st_mtime)


def _read_rows(library: Library) -> list[tuple[Tackle, RowIdentity]]:
    """Returns the rows of the library's sheet that have a fingerprint, including those with a bad cell."""
    if not library.sheet.exists() or not library.sheet.stat().st_size:
        return []
    sheet = labels.read_sheet(library.sheet)
    identities = parse_identities(sheet.table)
    return [(row, identities[row.row or 0]) for row in (*sheet.rows, *sheet.faulty) if row.fingerprint]


def _list_copies(library: Library) -> set[str]:
    paths = (path for path in library.videos.rglob("*") if folder.is_video_name(path.name) and path.is_file())
    return {path.relative_to(library.videos).as_posix() for path in paths}


def _describe_video(
    library: Library, root: Path | None, stored_path: str, fingerprint: str, session: str | None
) -> Footage:
    """The state stays empty unless the file has this fingerprint. The session is the sheet's, and is final."""
    path, state, day = library.videos / stored_path, "", datetime.date.today().isoformat()
    recorded_day = dates.parse_day(path.name)
    with contextlib.suppress(OSError):
        if (record := video_files.read_record(path)).fingerprint == fingerprint:
            state, day = record.state, dates.format_day(path.stat().st_mtime)
            recorded_day = dates.read_recorded_day(path)
    day = recorded_day or dates.parse_day(session or "") or day
    source = DaySource.RECORDED if recorded_day else DaySource.ESTIMATED  # which session a later clip joins
    name = path.relative_to(root).as_posix() if root and path.is_relative_to(root) else path.name
    own_session = session if session and session != day else None
    return Footage(0, fingerprint, name, stored_path, state, path.parent.as_posix(), own_session, day, source)
