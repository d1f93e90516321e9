"""Lists what still names or shows a deleted athlete or video, with a sentence for the coach on each."""

import contextlib
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from vivit_tackle import kept
from vivit_tackle.errors import InputError
from vivit_tackle.library import footage, video_files
from vivit_tackle.library.deletion import aliases, deletion_journal, outdated_models
from vivit_tackle.library.deletion.deletion_journal import Deletion
from vivit_tackle.library.deletion.erasing_files import list_backups, list_unscrubbed_sheets
from vivit_tackle.library.deletion.name_pattern import NamePattern
from vivit_tackle.library.deletion.sheet_scrubbing import IDENTITY_HEADERS
from vivit_tackle.library.store import OPENER, Library
from vivit_tackle.library.sync.sheets import Sheets
from vivit_tackle.sheets import labels, tables, written
from vivit_tackle.video.folder import is_video_name

Leftover = tuple[str, str]  # where it is, and what it is

_TABLE_SUFFIXES = (".csv", ".xlsx", ".xlsm")


def list_leftovers(
    library: Library, sheets: Sheets, deletion: Deletion, videos: Path | None, ranked_list: Path | None
) -> dict[str, str]:
    """Returns what each is, by where it is. `videos` and `ranked_list` are those that the server was started with."""
    leftovers = list(_list_known_files(library, sheets, deletion, ranked_list))
    paths = _list_searched_paths(library, deletion, videos, ranked_list)
    leftovers += _search_duplicates(library, deletion, paths)
    if deletion.names:
        pattern = deletion.build_pattern(library)
        leftovers += _search_database(library, pattern)
        leftovers += _search_files(library, pattern, paths)
    descriptions: dict[str, dict[str, None]] = {}
    for where, what in leftovers:
        descriptions.setdefault(where, {})[what] = None
    return {where: " ".join(sentences) for where, sentences in descriptions.items()}


def _list_known_files(
    library: Library, sheets: Sheets, deletion: Deletion, ranked_list: Path | None
) -> Iterator[Leftover]:
    """Yields the files that have the tackles, whether or not they have a name."""
    for video in (each.to_footage() for each in deletion.videos):
        if footage.is_here(library, video):
            what = "This copy could not be deleted." if footage.is_copy(video) else "An original video."
            yield str(library.videos / video.path), what
    for id, video in library.footage().items():
        if id in deletion.shared_videos:
            yield str(library.videos / video.path), "A video that stays in the library, and still shows them."
    for path in list_unscrubbed_sheets(library, sheets, deletion):
        kind = "A workbook, which is never written," if tables.is_workbook(path) else "A sheet that is not in step"
        yield str(path), f"{kind} has the rows."
    if ranked_list and deletion.has_listed_scores:
        yield str(ranked_list), "A ranked list has the scores."
    yield from ((path, "A clip that explains a score.") for path in deletion.explanations if Path(path).exists())
    for path in outdated_models.list_models(library).values():
        yield str(path), "A model that has learnt from deleted tackles. Replace it on the Model page."
    for path in sorted(library.folder.glob("*.sqlite*")):  # left by a recovery, or by a sync client
        if path != library.database_path:
            yield str(path), "An old copy of the library's database. Delete it, unless labels are missing here."
    if kept.list_cache_entries():
        yield str(kept.get_cache_directory()), "Saved joints and features could not be deleted. Delete this folder."


def _search_duplicates(library: Library, deletion: Deletion, paths: Iterable[Path]) -> Iterator[Leftover]:
    """Yields the other files that have a deleted video's content, such as the source of an upload."""
    own_paths = {library.videos / video.path for video in deletion.videos}
    sizes = {video_files.parse_size(video.state) for video in deletion.videos}
    fingerprints = {video.fingerprint for video in deletion.videos}
    for path in sorted(path for path in paths if is_video_name(path.name) and path not in own_paths):
        with contextlib.suppress(OSError):
            if path.stat().st_size in sizes and video_files.read_record(path).fingerprint in fingerprints:
                yield str(path), "Another copy of a deleted video."


def _search_database(library: Library, pattern: NamePattern) -> Iterator[Leftover]:
    """Yields the texts that were too ambiguous to replace."""
    videos = library.footage()
    leftovers: list[Leftover] = []
    for entry in library.entries():
        video = videos[entry.video]
        if pattern.is_mentioned_in(entry.notes):
            frame = entry.left_at if entry.is_removed else entry.contact_frame
            where = video.name if frame is None else f"{video.name} at frame {frame}"
            leftovers.append((where, f"A note may name them: “{entry.notes}”."))
        if pattern.is_mentioned_in(session := entry.session or video.session):
            leftovers.append((f"Session {session}", "Its name may be theirs."))
    for name in aliases.list_current_names(library).values():
        if pattern.is_possible_name(name):
            leftovers.append(
                (f"Athlete {name}", "Their tackles were moved to the deleted athlete. Is it the same person?")
            )
    yield from leftovers
    texts = """SELECT path FROM sheets UNION SELECT name FROM covers UNION SELECT name FROM models
        UNION SELECT sheet FROM conflicts UNION SELECT action FROM edits
        UNION SELECT atom FROM settings, json_tree(settings.value) WHERE type = 'text'
        UNION SELECT atom FROM conflicts, json_tree(theirs) WHERE type = 'text'
        UNION SELECT atom FROM lines, json_tree(base) WHERE type = 'text'
        UNION SELECT before ->> 0 FROM changes WHERE json_type(before, '$[0]') = 'text'"""
    has_mention = any(pattern.is_mentioned_in(text) for (text,) in library.run(texts)) or any(
        pattern.is_mentioned_in(text) for video in videos.values() for text in (video.path, video.name, video.origin)
    )
    if leftovers or has_mention:
        yield (
            str(library.database_path),
            "Do not delete this file. It is the library, where a text, a file name or the log may mention them.",
        )


def _list_searched_paths(
    library: Library, deletion: Deletion, videos: Path | None, ranked_list: Path | None
) -> set[Path]:
    """Returns all that is in the library and under `videos`, and what is beside any file that the library knows."""
    sheet_paths = [library.folder / path for (path,) in library.run("SELECT path FROM sheets")]
    known = {library.videos / path for (path,) in library.run("SELECT path FROM videos")}
    known.update(library.videos / video.path for video in deletion.videos)
    known.update(sheet_paths, map(Path, deletion.explanations), [ranked_list.resolve()] if ranked_list else [])
    directories = {path.parent for path in known} | {Path(path).parent.parent for path in deletion.explanations}
    paths = {
        path for directory in directories for name in ("*", f"{written.FOLDER}/*") for path in directory.glob(name)
    }
    for root in filter(None, (library.folder, videos)):
        paths.update(root.resolve().rglob("*"))
    paths.update(*map(list_backups, sheet_paths), *(directory.parents for directory in directories), directories)
    return {path for path in paths if path.exists() and path.parent != deletion_journal.get_directory(library)}


def _search_files(library: Library, pattern: NamePattern, paths: Iterable[Path]) -> Iterator[Leftover]:
    for path in sorted(paths):
        if pattern.is_mentioned_in(path.name):
            kind = "folder" if path.is_dir() else "video" if is_video_name(path.name) else "file"
            yield str(path), f"This {kind} may be named after them."
        is_ours = path.is_relative_to(library.folder) or path.parent.name == written.FOLDER
        is_searched = is_ours or path.suffix.lower() in (*_TABLE_SUFFIXES, ".json")
        is_skipped = is_video_name(path.name) or path in (library.database_path, library.folder / OPENER)
        if is_searched and not is_skipped and path.is_file():
            with contextlib.suppress(OSError):
                if _has_mention(path, pattern):
                    yield str(path), "Their name may be in this file."


def _has_mention(path: Path, pattern: NamePattern) -> bool:
    """A short name counts only in the cells of a sheet, since any other bytes may spell it by chance."""
    if path.suffix.lower() in _TABLE_SUFFIXES:
        with contextlib.suppress(InputError):
            table = tables.read_table(path, (*labels.VIDEO, *labels.ATHLETE), labels.KNOWN)
            cells = {(header, text) for line in table.grid for header, text in _pair_with_headers(table, line)}
            if any(_is_cell_mention(header, text, pattern) for header, text in cells):
                return True
    return any(map(pattern.has_long_name, _read_texts(path)))


def _pair_with_headers(table: tables.Table, line: list[str]) -> Iterator[tuple[str, str]]:
    return zip((*table.headers, *[""] * len(line)), line, strict=False)


def _is_cell_mention(header: str, text: str, pattern: NamePattern) -> bool:
    """A number is a jersey number only in a column of names or of text."""
    is_number = re.fullmatch(r"[\d\s.,:-]*", text) and header not in (*labels.ATHLETE, labels.NOTES)
    return not is_number and header not in IDENTITY_HEADERS and pattern.is_mentioned_in(text)


def _read_texts(path: Path) -> Iterator[str]:
    """Yields a file's content under each encoding that it may have. Of a model file, only the header is text."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little") if path.suffix == ".safetensors" else tables.MAX_BYTES
        contents = [file.read(min(size, tables.MAX_BYTES))]
    if tables.is_workbook(path):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            contents = [archive.open(name).read(tables.MAX_BYTES) for name in archive.namelist()]
    for content in contents:
        yield content.decode(errors="replace")
        if not content.isascii():
            yield content.decode(tables.ASSUMED, errors="replace")
        if b"\0" in content:
            yield from (content.decode(encoding, errors="replace") for encoding in ("utf-16-le", "utf-16-be"))
