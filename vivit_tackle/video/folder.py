"""The videos under a folder, and which of them a name in a sheet means."""

import collections
import contextlib
import functools
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from vivit_tackle.errors import InputError, option, refuse, some
from vivit_tackle.tackle import Tackle
from vivit_tackle.video import digests

# A folder that holds this file is passed over: its clips are explanations that we wrote.
EXPLANATIONS_MARKER = ".explanations"
# And so is a library's own folder of videos. Its sheet may also name videos elsewhere, by their whole paths.
LIBRARY_MARKER = ".library"
SUFFIXES = ".mp4 .mov .m4v .mts .m2ts .ts .avi .mkv .webm .mpg .mpeg .wmv .3gp .mxf .flv .ogv .dv .mod .vob .qt .asf"
# Hidden files, and where Windows, macOS's zip, Synology and cameras keep deleted files and thumbnails.
_CLUTTER = (".", "$recycle.bin", "system volume information", "__macosx", "@eadir", "#recycle", "thmbnl")


class Missing(InputError):
    pass


def is_video_name(name: str) -> bool:
    return name.lower().endswith(tuple(SUFFIXES.split())) and not name.startswith(".")


def list_videos(path: Path) -> tuple[Path, list[str]]:
    """The folder that names are under, and the name of each video in it or its subfolders. A file stands alone."""
    if path.is_file():
        return path.parent, [path.name]
    if not path.is_dir():
        raise InputError(f"{option('videos', path)}: there is no such file or folder.")

    def stop(error: OSError) -> None:
        raise error

    names, seen = [], set()
    for folder, subfolders, files in os.walk(path, onerror=stop, followlinks=True):
        is_ours = (EXPLANATIONS_MARKER in files or LIBRARY_MARKER in files) and Path(folder) != path
        if is_ours or Path(folder).resolve() in seen:
            subfolders.clear()
            continue
        seen.add(Path(folder).resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.casefold().startswith(_CLUTTER))
        above = "".join(f"{part}/" for part in Path(folder).relative_to(path).parts)
        names += [above + name for name in files if is_video_name(name)]
    if not names:
        raise InputError(f"{option('videos', path)} holds no video. These endings count: {SUFFIXES}")
    return path, sorted(names)


def name_key(name: str) -> str:
    """The same for names that differ only in letter case, or in how an accent is stored."""
    return unicodedata.normalize("NFC", name).casefold()


def by_video(videos: Path, rows: Iterable[Tackle], sheet: object) -> tuple[dict[str, list[Tackle]], list[str]]:
    """A sheet's rows by the video that they name, and the names of the videos that are not here."""
    found, elsewhere, problems = match(videos, rows, sheet)
    refuse(problems)
    return found, elsewhere


def match(videos: Path, rows: Iterable[Tackle], sheet: object) -> tuple[dict[str, list[Tackle]], list[str], list[str]]:
    """As `by_video`, and a problem for each row whose name fits several."""
    resolve, found, elsewhere, problems = NameResolver(videos), collections.defaultdict(list), [], []
    for row in rows:
        try:
            name = resolve(row.filename, row.fingerprint)
        except Missing:
            elsewhere.append(row.filename)
        except InputError as error:
            problems.append(f"{sheet} row {row.row}: {error}")
        else:
            found[name].append(row)
    if videos.is_file() and found:  # tuesday/a.mp4 fits it better than a.mp4, which is then another video
        depth = max(row.filename.count("/") for row in found[videos.name])
        found[videos.name] = [row for row in found[videos.name] if row.filename.count("/") == depth]
    return dict(found), elsewhere, problems


class NameResolver:
    """Finds the file that a name means, though its letter case differs or its extension is left off."""

    def __init__(self, videos: Path) -> None:
        self._videos = videos
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, name: str, fingerprint: str | None = None) -> str:
        """With a fingerprint, the file is whichever of that name has those bytes, in any subfolder."""
        if not fingerprint:
            return self._named(name)
        root = self._videos.parent if self._videos.is_file() else self._videos
        with contextlib.suppress(InputError):
            if digests.fingerprint(root / (named := self._named(name))) == fingerprint:
                return named
        for namesake in self._by_stem.get(name_key(Path(name).stem), []):
            if digests.fingerprint(root / namesake) == fingerprint:
                return namesake
        self._named(name)  # it says if there is no such file at all
        raise Missing(
            f"{name} in {self._videos} is another video than the one that was labelled. Give a folder that holds that "
            "one too. If it has only been converted, clear the row's video_fingerprint."
        )

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = collections.defaultdict(list)
        with contextlib.suppress(InputError):
            for name in list_videos(self._videos)[1]:
                by_stem[name_key(Path(name).stem)].append(name)
        return by_stem

    def _named(self, name: str) -> str:
        if self._videos.is_file():  # a sheet names it by its path from some folder above
            own = [f"/{name_key(path.absolute().as_posix())}" for path in (self._videos, self._videos.with_suffix(""))]
            if not any(path.endswith(f"/{name_key(name)}") for path in own):
                raise Missing(f"{name} is not {self._videos}.")
            return self._videos.name
        if Path(name).is_absolute() and Path(name).is_relative_to(self._videos.absolute()):
            name = Path(name).relative_to(self._videos.absolute()).as_posix()
        if Path(name).is_absolute() and (self._videos / LIBRARY_MARKER).exists():
            if not Path(name).is_file():
                raise Missing(f"{name} is missing. Put it back, or add it to the library from where it is now.")
            return name
        if Path(name).is_absolute() or name.split("/")[0] == "..":
            raise Missing(f"{name} is outside {self._videos}. Give its path under that folder.")
        found = Path()
        for part in name.split("/"):
            fits = self._listing(self._videos / found).get(name_key(part), [])
            if part not in fits and len(fits) > 1:
                raise InputError(f"{name} fits several files: {some(sorted(fits))}. Give the whole name.")
            found /= fits[0] if fits and part not in fits else part
        if not (self._videos / found).is_file():
            hint = "" if name.isascii() else ' If its letters look wrong here, save the sheet as "CSV UTF-8".'
            raise Missing(f"{name} is missing from {self._videos}. Correct the name, or add the video.{hint}")
        return found.as_posix()

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = collections.defaultdict(list)
            for entry in folder.iterdir() if folder.is_dir() else ():
                listing[name_key(entry.name)].append(entry.name)
                if is_video_name(entry.name):
                    listing[name_key(entry.stem)].append(entry.name)
            self._listings[folder] = listing
        return self._listings[folder]
