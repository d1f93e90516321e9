"""Finishes a deletion outside the database: videos, caches, sheets and backups. Every step can be repeated."""

import contextlib
import glob
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vivit_tackle import kept, storage
from vivit_tackle.errors import InputError
from vivit_tackle.library import footage
from vivit_tackle.library.deletion.deletion_journal import Deletion
from vivit_tackle.library.deletion.sheet_scrubbing import SheetScrubber
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.sheet_file import backups_of
from vivit_tackle.library.sync.sheets import Sheets
from vivit_tackle.sheets import behind, written


def erase_originals(library: Library, deletion: Deletion, directory: Path | None = None) -> None:
    """Deletes the files outside the library, if that was asked for. With `directory`, only those under it."""
    for video in (each.to_footage() for each in deletion.videos if deletion.with_files):
        path = Path(video.path).resolve()
        is_allowed = not footage.is_copy(video) and (not directory or path.is_relative_to(directory.resolve()))
        if is_allowed and footage.is_here(library, video):
            with _skip_unwritable():
                (library.videos / video.path).unlink()


def erase_copies(library: Library, deletion: Deletion) -> None:
    """Deletes or renames videos inside the library, and removes the directories that this leaves empty."""
    paths_in_use = {path for (path,) in library.run("SELECT path FROM videos")}
    new_paths = dict.fromkeys(video.path for video in deletion.videos) | deletion.renamed_copies
    for old_path, new_path in new_paths.items():
        if old_path in paths_in_use or not footage.is_inside_library(old_path):
            continue
        with _skip_unwritable():
            if not new_path:
                (library.videos / old_path).unlink(missing_ok=True)
            elif footage.is_inside_library(new_path) and (library.videos / old_path).exists():
                (library.videos / new_path).parent.mkdir(parents=True, exist_ok=True)
                (library.videos / old_path).rename(library.videos / new_path)
        for parent in PurePosixPath(old_path).parents[:-1]:
            with contextlib.suppress(OSError):  # it has other files
                (library.videos / parent).rmdir()


def clear_caches(library: Library) -> None:
    """Entries are keyed by digests of pixels and of code versions, so those of one video cannot be told apart."""
    for path in (library.results, *kept.list_cache_entries()):
        with _skip_unwritable():
            storage.remove(path)


def scrub_sheets(library: Library, sheets: Sheets, deletion: Deletion) -> None:
    """Writing a sheet backs up what it had, so the backups come last."""
    scrubber = SheetScrubber(library, deletion)
    sheets.make_writable()
    for sheet in sheets.writable():
        with _skip_unwritable():
            scrubber.scrub_file(sheet.path, sheet.id, is_in_step=True)
    sheets.push()
    for sheet in sheets.writable():
        if sheet.file.backup:  # what it had when it was read, which the next edit would write to disk
            sheet.file.backup = sheet.content
        with _skip_unwritable():
            behind.clear(sheet.path)
    for path in list_unscrubbed_sheets(library, sheets, deletion):
        with _skip_unwritable():
            behind.mark_deletion(path)
    for sheet_id, stored_path in library.run("SELECT id, path FROM sheets").fetchall():
        path = library.folder / stored_path
        for partial in path.parent.glob(f".partial-*-{glob.escape(path.stem)}.backup-*"):
            with _skip_unwritable():
                partial.unlink()
        for backup in list_backups(path):
            with _skip_unwritable():
                scrubber.scrub_file(backup, sheet_id)


def list_unscrubbed_sheets(library: Library, sheets: Sheets, deletion: Deletion) -> list[Path]:
    """Returns the sheets that have the deleted rows and cannot be written: workbooks, and those not in step."""
    ids = deletion.sheet_ids - {sheet.id for sheet in sheets.writable()}
    paths = (library.folder / path for id, path in library.run("SELECT id, path FROM sheets") if id in ids)
    return [path for path in paths if path.exists()]


def list_backups(sheet_path: Path) -> list[Path]:
    """Includes the copies that commands made of the tables that they replaced in the sheet's directory."""
    return [*backups_of(sheet_path), *(sheet_path.parent / written.FOLDER).glob("[!.]*.csv")]


@contextlib.contextmanager
def _skip_unwritable() -> Iterator[None]:
    """A file that cannot be parsed or changed is reported as a leftover. A full disk raises, to be tried again."""
    try:
        yield
    except (InputError, OSError) as error:
        if storage.is_disk_full(error):
            raise
