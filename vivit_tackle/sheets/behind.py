"""Records beside a sheet, so that nothing trains on a stale one: a pointer to its library, and a staleness mark."""

import contextlib
import dataclasses
import os
from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.errors import option
from vivit_tackle.sheets.tables import is_workbook
from vivit_tackle.sheets.written import FOLDER

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class _Mark:
    format_version: int
    current: str | None  # a sheet that has those edits: its whole path, or its name if it is in the same folder
    videos: str | None  # the folder that its names are under, if that is another


@dataclasses.dataclass(frozen=True)
class _LibraryPointer:
    format_version: int
    paths: list[str]  # relative to the sheet's directory, for when both have moved, and then absolute


def write_library_pointer(sheet: Path, library_directory: Path) -> None:
    """Records which library keeps `sheet` in step. Both paths are resolved. An unchanged pointer is not rewritten."""
    paths = [library_directory.as_posix()]
    if sheet.drive == library_directory.drive:
        paths.insert(0, Path(os.path.relpath(library_directory, sheet.parent)).as_posix())
    path, content = _get_pointer_path(sheet), storage.to_json(_LibraryPointer(FORMAT_VERSION, paths))
    with contextlib.suppress(OSError):  # in a read-only directory; training then warns that it cannot check the sheet
        if not path.exists() or path.read_bytes() != content:
            storage.write_bytes(path, content)


def read_library_pointer(sheet: Path) -> list[Path]:
    """Returns the directories in which the library of `sheet` may be, or [] if it has no pointer."""
    if not (path := _get_pointer_path(sheet)).exists():
        return []
    return [sheet.parent / each for each in storage.read_versioned(path, _LibraryPointer, FORMAT_VERSION).paths]


def mark(sheet: Path, current: Path | None = None, videos: Path | None = None) -> None:
    name = None if current is None else current.name if current.parent == sheet.parent else str(current)
    storage.write_json(_mark_of(sheet), _Mark(FORMAT_VERSION, name, str(videos) if videos else None))


def mark_deletion(sheet: Path) -> None:
    """Records that `sheet` has rows that were deleted for good, which the library's log no longer shows."""
    storage.write_bytes(_get_deletion_mark_path(sheet), b"")


def clear(sheet: Path) -> None:
    """A workbook is never written, so it keeps its deleted rows and their mark."""
    _mark_of(sheet).unlink(missing_ok=True)
    if not is_workbook(sheet):
        _get_deletion_mark_path(sheet).unlink(missing_ok=True)


def describe_mark(sheet: Path) -> str | None:
    """Returns a message if the sheet is marked as stale. It names the sheet that has the edits."""
    sheet = sheet.resolve()
    if (path := _get_deletion_mark_path(sheet)).exists():
        return (
            f"{sheet} has rows of an athlete or a video that was deleted on the page. Give {option('library')} in "
            f"place of {option('labels')} and {option('videos')}. To use the sheet as it is, delete {path}."
        )
    if not _mark_of(sheet).exists():
        return None
    own = storage.read_versioned(_mark_of(sheet), _Mark, FORMAT_VERSION)
    sentences = [f"{sheet} lacks edits that were made on the page."]
    if own.current:
        videos = f", with the videos {own.videos}" if own.videos else ""
        sentences.append(f"Give {sheet.parent / own.current} instead{videos}.")
    if not is_workbook(sheet):
        sentences.append("To bring it up to date, start review with it once.")
    return " ".join([*sentences, f"To use it as it is, delete {_mark_of(sheet)}."])


def _mark_of(sheet: Path) -> Path:
    return sheet.parent / FOLDER / f"{sheet.name}.behind.json"


def _get_deletion_mark_path(sheet: Path) -> Path:
    return sheet.parent / FOLDER / f"{sheet.name}.deletion"


def _get_pointer_path(sheet: Path) -> Path:
    return sheet.parent / FOLDER / f"{sheet.name}.library.json"
