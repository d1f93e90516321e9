"""Where training and evaluation get their labels: a sheet and a directory of videos, or a library."""

import abc
import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from vivit_tackle.columns import LABEL, RISK, SCORE, Target
from vivit_tackle.errors import InputError, command, option, setting, suggest
from vivit_tackle.library import staleness, video_files
from vivit_tackle.library.store import DATABASE, Library
from vivit_tackle.library.training_rows import list_training_rows
from vivit_tackle.progress import log
from vivit_tackle.sheets import labels, values
from vivit_tackle.sheets.labels import LabelSet
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.folder import LIBRARY_MARKER

# Each is an attribute of Tackle.
_LIBRARY_COLUMNS = (
    *("clip_filename", "fpoc_frame", RISK, SCORE, "athlete", "session", labels.NOTES),
    *(*labels.POINT, labels.CAPTURE_FPS, labels.GUESS, labels.FINGERPRINT),
)
# A running server commits a sheet's digest just after it writes the file, and merges a save within a second.
_SNAPSHOT_ATTEMPTS, _RETRY_SECONDS = 4, 0.5


class LabelSource(abc.ABC):
    def __init__(self, path: Path, videos: Path) -> None:
        self.path = path  # of the sheet, or of the library's directory
        self.videos = videos  # the directory that the tackles' filenames are relative to

    def read(
        self, target: Target | str = RISK, group_by: str | None = None, is_resumed: Callable[[], bool] = lambda: False
    ) -> LabelSet:
        """Returns the tackles, labelled by the column `target` and grouped by the column `group_by`.

        Stale labels are an InputError, or only a warning if `is_resumed()`: a study keeps its first labels.
        """
        label_set, problem = self._load(target, group_by)
        if problem and not is_resumed():
            raise InputError(problem)
        if problem:
            log.warning("This study continues with the labels that it began with. For a new one: %s", problem)
        return label_set

    @abc.abstractmethod
    def _load(self, target: Target | str, group_by: str | None) -> tuple[LabelSet, str | None]:
        """Returns the tackles, and a message if they are stale."""


class SheetSource(LabelSource):
    def _load(self, target: Target | str, group_by: str | None) -> tuple[LabelSet, str | None]:
        sheet = labels.read_sheet(self.path, target, group_by)
        return sheet, staleness.describe_stale_sheet(sheet, self.videos)


class LibrarySource(LabelSource):
    def __init__(self, directory: Path, rows: Sequence[Tackle], unmerged_problem: str | None = None) -> None:
        """`rows` are from `list_training_rows`. `unmerged_problem` names a sheet whose edits they lack."""
        super().__init__(directory, directory / "videos")
        self.rows, self._unmerged_problem = rows, unmerged_problem

    def _load(self, target: Target | str, group_by: str | None) -> tuple[LabelSet, str | None]:
        target = self._parse_target(target if isinstance(target, str) else target.column)
        rows = [_apply_target(row, target) for row in self.rows]
        if group_by and group_by not in ("auto", "none", *labels.SESSION, *labels.ATHLETE):
            if group_by not in _LIBRARY_COLUMNS:
                hint = f"{suggest(group_by, _LIBRARY_COLUMNS)} Set {setting('group_by')} to session or athlete."
                raise InputError(f"The library {self.path} has no {group_by} column.{hint}")
            rows = [_apply_group(row, group_by) for row in rows]
        label_set = LabelSet(self.path, (*_LIBRARY_COLUMNS, target.column), (), (), target)
        return label_set.with_parsed_rows([(row, []) for row in rows]), self._unmerged_problem

    def _parse_target(self, column: str) -> Target:
        if column in LABEL:
            return Target(column)
        if SCORE in (column, f"{column}_score"):
            return Target(SCORE, is_score=True)
        raise InputError(
            f"The target is {column}, and the library {self.path} has only {RISK} and {SCORE}. "
            f"Give a sheet with a {column} column as {option('labels')}, with {option('videos')}."
        )


def open_label_source(
    labels: PathLike | LabelSource | None, videos: PathLike | None, library: PathLike | None = None
) -> LabelSource:
    """Takes a command's arguments: `labels` and `videos`, or `library`. A library is read now, and never modified."""
    if isinstance(labels, LabelSource):
        return labels
    sheet_options = f"{option('labels')} and {option('videos')}"
    if library is not None:
        if labels is not None or videos is not None:
            raise InputError(f"{option('library')} replaces {sheet_options}. Give either it or those two.")
        return _read_library(as_path(library))
    if labels is None or videos is None:
        raise InputError(f"Give {sheet_options}, or {option('library')}.")
    return SheetSource(as_path(labels), as_path(videos))


def _read_library(directory: Path) -> LibrarySource:
    if not (directory / DATABASE).is_file():
        cause = f"it has no {DATABASE}" if directory.exists() else "it does not exist"
        raise InputError(
            f"{option('library', directory)} is not a library: {cause}. Give the directory that review made, "
            f"or give a sheet as {option('labels')}, with {option('videos')}."
        )
    for attempt in range(_SNAPSHOT_ATTEMPTS):
        if attempt:
            time.sleep(_RETRY_SECONDS)
        with contextlib.closing(Library(directory, is_snapshot=True)) as library:
            problem = staleness.describe_unmerged_sheets(library)
            for video in library.footage().values():  # a copy may have finished after the server stopped
                if record := video_files.find_growth(library.videos / video.path, video):
                    video_files.update_grown_video(library, video, record)
            source = LibrarySource(library.folder, list_training_rows(library, library.revision), problem)
            if not problem:
                staleness.warn_of_conflicts(library)
                break
    if not (marker := source.videos / LIBRARY_MARKER).exists():
        raise InputError(f"{marker} is missing. To restore it, run this once: {command('review', library=directory)}")
    return source


def _apply_target(row: Tackle, target: Target) -> Tackle:
    if target.is_score:
        return dataclasses.replace(row, label=None if row.score is None else values.class_of(row.score))
    return row


def _apply_group(row: Tackle, column: str) -> Tackle:
    value = getattr(row, column)
    return dataclasses.replace(row, group=None if value is None else values.group(column, str(value)))
