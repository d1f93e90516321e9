"""Detects labels that are out of date for training: a sheet that lacks a library's edits, or the reverse."""

import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path

from vivit_tackle.errors import InputError, command, option, some
from vivit_tackle.library.stale_rows import Comparison, SheetComparator
from vivit_tackle.library.store import DATABASE, Library
from vivit_tackle.progress import log
from vivit_tackle.sheets import behind
from vivit_tackle.sheets.identity import REVISION, TACKLE_ID, RowIdentity, parse_identities
from vivit_tackle.sheets.labels import LabelSheet
from vivit_tackle.tackle import Tackle


def describe_unmerged_sheets(library: Library) -> str | None:
    """Returns a message if one of the library's sheets has been saved from elsewhere since the library last read it."""
    problems = []
    for stored_path, digest in library.run("SELECT path, digest FROM sheets WHERE digest NOTNULL").fetchall():
        path = library.folder / stored_path
        content = path.read_bytes() if path.is_file() else b""
        if not content.strip() or hashlib.sha256(content).hexdigest() == digest or _has_other_library(path, library):
            continue
        review = command("review", library=library.folder, **({} if path == library.sheet else {"labels": path}))
        problems.append(
            f"{path} has been saved since the library last read it, so the library may lack its edits. "
            f"To merge them, run this once, and correct any cell that the page reports: {review}"
        )
    return "\n".join(problems) or None


def warn_of_conflicts(library: Library) -> None:
    """Until the user chooses a side, training gets the library's value, which may be the older one."""
    sql = "SELECT count(DISTINCT tackle) FROM conflicts WHERE settled_by ISNULL AND field NOT IN ('notes', 'guess')"
    if count := library.one(sql):
        log.warning(
            "A sheet conflicts with the library in %s, so the library's values are used. To choose, run: %s",
            *(_format_count(count, "tackle"), command("review", library=library.folder)),
        )


def _has_other_library(sheet_path: Path, library: Library) -> bool:
    """A copy of a library still lists the sheets that the original keeps in step."""
    directories = (path for path in behind.read_library_pointer(sheet_path) if (path / DATABASE).is_file())
    return next(directories, library.folder).resolve() != library.folder


def describe_stale_sheet(sheet: LabelSheet, videos: Path) -> str | None:
    """Returns a message if `sheet` lacks edits of its library that affect training. Warns if that cannot be checked.

    Rows with a tackle_id and a revision are compared with the library. For any others, the sheet's mark decides.
    """
    by_number = parse_identities(sheet.table)
    identities = {row: by_number[row.row] for row in (*sheet.rows, *sheet.faulty) if row.row}
    if not sheet.has([REVISION]) and any(each.tackle_id for each in identities.values()):
        return None  # the user has deleted the column, to skip this check
    is_identified = [bool(tackle_id and revision) for tackle_id, revision in identities.values()]
    if not any(is_identified):
        return behind.describe_mark(sheet.path)
    try:
        directory, comparison = _compare_with_library(sheet, videos, identities)
    except InputError as error:
        log.warning("%s could not be checked for later edits in its library. %s", sheet.path, error)
        return behind.describe_mark(sheet.path)
    if comparison.stale_rows or comparison.unlisted_tackles:
        return _describe_comparison(sheet.path, directory, comparison)
    if rows := comparison.unverified_rows:
        log.warning(
            "%d rows of %s could not be checked for later edits. The library %s does not know their %s or %s: %s.",
            *(len(rows), sheet.path, directory, TACKLE_ID, REVISION, some([f"row {row.row}" for row in rows])),
        )
    return None if all(is_identified) else behind.describe_mark(sheet.path)


def _compare_with_library(
    sheet: LabelSheet, videos: Path, identities: Mapping[Tackle, RowIdentity]
) -> tuple[Path, Comparison]:
    """Uses the first library that has any of the sheet's tackles. Raises an InputError if there is none."""
    path = sheet.path.resolve()
    candidates = [path.parent, *behind.read_library_pointer(path), path.with_suffix(".library")]
    failure = InputError(f"No library with its tackles was found. To train on one, give {option('library')}.")
    for directory in dict.fromkeys(each.resolve() for each in (*candidates, *videos.resolve().parents)):
        if not (directory / DATABASE).is_file():
            continue
        try:
            with contextlib.closing(Library(directory, is_snapshot=True)) as library:
                comparator = SheetComparator(library, sheet, identities)
                if comparator.has_any_tackle():
                    return directory, comparator.compare(videos)
        except InputError as error:  # the database is damaged, or of a later format version
            failure = error
    raise failure


def _describe_comparison(sheet_path: Path, directory: Path, comparison: Comparison) -> str:
    stale_rows, unlisted = comparison.stale_rows, comparison.unlisted_tackles
    sentences = [f"{sheet_path} lacks edits that were made in the library {directory} after its {REVISION}."]
    if stale_rows:
        examples = some([f"{row} (row {row.row})" for row in stale_rows], 3)
        sentences.append(f"Changed, removed or deleted there: {_format_count(len(stale_rows), 'row')}, {examples}.")
    if unlisted:
        examples = some(list(map(str, unlisted)), 3)
        sentences.append(
            f"Marked or labelled there, with no row here: {_format_count(len(unlisted), 'tackle')}, {examples}."
        )
    sentences.append(
        f"Give {option('library', directory)} in place of {option('labels')} and {option('videos')}, or download the "
        f"sheet again. To use it as it is, such as to repeat a study, delete its {REVISION} column."
    )
    return " ".join(sentences)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
