"""How videos join a library: from a folder, where they stay, or as a copy. Each gets a session."""

import collections
import contextlib
import filecmp
import itertools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from vivit_tackle.errors import InputError
from vivit_tackle.library import dates, video_files
from vivit_tackle.library.records import MODEL, Footage
from vivit_tackle.library.sessions import SessionIndex, format_upload_origin
from vivit_tackle.library.store import Library
from vivit_tackle.library.video_files import FileRecord
from vivit_tackle.progress import progress_bar
from vivit_tackle.video import digests, folder


def scan(library: Library, videos: Path) -> dict[str, int]:
    """Takes in the videos of a folder, and gives the id of each by its name there.

    One that was moved, renamed or copied there keeps its tackles, as does one whose copy has since been completed.
    Other bytes under an old name are another video.
    """
    root, names = folder.list_videos(videos)
    root, known = root.resolve(), library.footage()
    by_place = {(each.path, video_files.get_stored_state(each)): each for each in known.values()}
    found, unknown = {}, {}
    for name in names:
        with contextlib.suppress(FileNotFoundError):  # a link to nothing
            file = root / name
            place = _place(library, file), video_files.read_state(file)
            if not _is_text(place[0]):
                raise InputError(f"{str(root / name)!a} has letters that are not Unicode. Rename it.")
            if place in by_place:
                found[name] = by_place[place].id
            else:
                unknown[name] = place
    erased = {each for (each,) in library.run("SELECT fingerprint FROM erased EXCEPT SELECT fingerprint FROM videos")}
    records = {
        name: video_files.read_record(root / name) for name in progress_bar(unknown, "Reading", "video", delay=1)
    }
    if not (records := {name: each for name, each in records.items() if each.fingerprint not in erased}):
        return found
    fingerprints = {each.fingerprint for each in records.values()}
    unmatched = [known[id] for id in known.keys() - found.values() if known[id].fingerprint not in fingerprints]
    records |= _apply_growth(library, unmatched, root, records)
    known, prints = library.footage(), {name: each.fingerprint for name, each in records.items()}

    free: dict[str, dict[str, Footage]] = collections.defaultdict(dict)  # by fingerprint, and then by path
    for id in sorted(known.keys() - set(found.values())):
        free[known[id].fingerprint][known[id].path] = known[id]
    by_name = {(each.fingerprint, each.name): each.path for own in free.values() for each in own.values()}

    def old_path(name: str) -> str | None:
        """Of several videos with the same bytes, it is the one that was here, or else the one that had its name."""
        paths = unknown[name][0], by_name.get((prints[name], name))
        return next((path for path in paths if path in free[prints[name]]), None)

    sessions = SessionIndex(library)
    with library.editing(MODEL, "scan"):
        for name in sorted(prints, key=lambda name: not old_path(name)):
            path, state, same = unknown[name][0], records[name].state, free[prints[name]]
            if not same and library.one("SELECT 1 FROM erased WHERE fingerprint = ?", prints[name]):
                continue
            if not same:
                # Opening every video would delay the page, so `Season.read_dates` reads the containers later.
                file = root / name
                own = sessions.assign_unopened(file.parent.as_posix(), file.name, file.stat().st_mtime)
                new = Footage(0, prints[name], name, path, state, own.origin, own.session, own.day, own.source)
                found[name] = library.add_video(new).id
                continue
            video = same.pop(old_path(name) or next(iter(same)))
            found[name] = video.id
            if not is_copy(video) or not (library.videos / video.path).exists():
                library.change_video(video, name=name, path=path, state=state)
    return found


def _apply_growth(library: Library, videos: list[Footage], root: Path, names: Iterable[str]) -> dict[str, FileRecord]:
    """Updates those of `videos` that are unfinished copies of a file in `names`. Returns the records that it stored.

    The file is at the video's own path or, if nothing is there now, has its file name. It may still be growing.
    """
    by_filename, records = collections.defaultdict(list), {}
    for video in videos:
        by_filename[PurePosixPath(video.path).name].append(video)
    for name in names:
        for video in (candidates := by_filename[name.rpartition("/")[2]]):
            path, old_path = root / name, library.videos / video.path
            if (old_path == path or not old_path.exists()) and (record := video_files.find_growth(path, video)):
                with library.editing(MODEL, "scan"):
                    video_files.apply_growth(library, video, record)
                records[name] = record
                candidates.remove(video)
                break
    return records


def take_copy(library: Library, received: Path, name: str, modified: float, batch: str) -> bool:
    """Moves a received file in among the library's own videos. Says whether it is new.

    `name` is its path from the folder that was chosen, and `modified` its file's time there. Files that were
    chosen together have one `batch`.
    """
    fingerprint = digests.fingerprint(received)
    same = list(library.footage("fingerprint = ?", fingerprint).values())
    for video in same:
        if is_here(library, video) and filecmp.cmp(received, library.videos / video.path, shallow=False):
            return False
    *directories, filename = (plain_name(part) for part in PurePosixPath(name.replace("\\", "/")).parts)
    origin = format_upload_origin(batch, directories)
    own = SessionIndex(library).assign_opened(origin, dates.read_recorded_day(received), dates.format_day(modified))
    partial = _find_partial_copy(library, received, filename)
    known = partial or next((video for video in same if not is_here(library, video)), None)
    if partial and is_copy(partial) and is_here(library, partial):
        path = library.videos / partial.path
    else:
        path = _free_path(library, Path(plain_name(own.session or own.day), filename))
    with library.editing(MODEL, "upload"):
        path.parent.mkdir(exist_ok=True)
        received.replace(path)
        library.run("DELETE FROM erased WHERE fingerprint = ?", fingerprint)
        place, record = _place(library, path), video_files.read_record(path)
        if partial:
            video_files.apply_growth(library, partial, record)
        if known:
            library.change_video(known, path=place, state=record.state)
        else:
            new = Footage(0, fingerprint, path.name, place, record.state, origin, own.session, own.day, own.source)
            library.add_video(new)
    return True


def _find_partial_copy(library: Library, received: Path, filename: str) -> Footage | None:
    """Returns a video of this name that is an unfinished copy of `received`. `_free_path` may have numbered it."""
    for video in library.footage("instr(name, ?)", Path(filename).stem).values():
        is_replaceable = is_copy(video) or not (library.videos / video.path).exists()
        if is_replaceable and video_files.find_growth(received, video):
            return video
    return None


def is_copy(video: Footage) -> bool:
    return is_inside_library(video.path)


def is_inside_library(stored_path: str) -> bool:
    """The stored path is untrusted, since the library may come from someone else."""
    path = Path(stored_path)
    return not path.anchor and ".." not in path.parts


def is_here(library: Library, video: Footage) -> bool:
    """Whether its file is where it was, with the bytes that it had. An unfinished copy may have grown since."""
    return video_files.holds_video(library.videos / video.path, video)


def _place(library: Library, path: Path) -> str:
    return path.as_posix().removeprefix(f"{library.videos.as_posix()}/")


def _is_text(name: str) -> bool:
    return not re.search(r"[\ud800-\udfff]", name)


def plain_name(name: str) -> str:
    """A name that any file system takes for one ordinary file or folder."""
    name = re.sub(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]', "_", unicodedata.normalize("NFC", name)).strip(". ") or "_"
    stem, suffix = (Path(name).stem, Path(name).suffix) if len(Path(name).suffix) < 16 else (name, "")
    is_device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem.partition(".")[0], re.IGNORECASE)
    return "_" * bool(is_device) + stem.encode()[:150].decode(errors="ignore") + suffix


def _free_path(library: Library, wanted: Path) -> Path:
    """No two differ only in letter case, since a sheet's names do not tell those apart."""
    homes = {folder.name_key(each.name): each for each in library.videos.iterdir()}
    home = homes.get(folder.name_key(wanted.parent.name), library.videos / wanted.parent)
    taken = {folder.name_key(each.name) for each in home.glob("*")}
    names = itertools.chain([wanted.name], (f"{wanted.stem} ({n}){wanted.suffix}" for n in itertools.count(2)))
    return home / next(name for name in names if folder.name_key(name) not in taken)
