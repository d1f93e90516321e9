"""Handles a request to delete videos, an athlete or a model for good, and finishes an interrupted deletion."""

import contextlib
import sqlite3
from typing import Any

import msgspec

from vivit_tackle.errors import InputError, explain
from vivit_tackle.library.deletion import deletion_journal, erasing, erasing_files, leftovers, outdated_models
from vivit_tackle.library.deletion.deletion_journal import Stage
from vivit_tackle.library.edits import Id
from vivit_tackle.library.sync.sheet_file import Overtaken
from vivit_tackle.review.learning import Learning
from vivit_tackle.review.ranking import Ranking
from vivit_tackle.review.season import Season
from vivit_tackle.review.watching import Watching


class DeletionRequest(msgspec.Struct, forbid_unknown_fields=True):
    """One that names nothing only finishes and reports earlier deletions."""

    videos: list[Id] = []  # with an athlete, those of theirs that the person was told would go
    athlete: Id | None = None
    model: Id | None = None
    with_files: bool = False  # also those outside the library


def handle_deletion(
    request: DeletionRequest, season: Season, ranking: Ranking, learning: Learning, watching: Watching
) -> dict[str, Any]:
    """Returns the fields to add to the response. If it raises, nothing has been deleted.

    `left` has what remains, by where it is. `unfinished` says why a deletion has to be finished later, or is empty.
    """
    with season.lock:
        if request.model:
            ranking.worker.stop()
            outdated_models.delete_model(season.library, request.model)
        elif request.athlete or request.videos:
            _commit_deletion(request, season, ranking, watching)
        left: dict[str, str] = {}
        try:
            finish_deletions(season, ranking, learning)
            is_waiting = deletion_journal.load_records(season.library, Stage.WAITING)
            unfinished = " ".join(season.sheets.problems) if is_waiting else ""
            left = _report_leftovers(season)
        except (InputError, OSError, sqlite3.OperationalError) as error:
            unfinished = explain(error)
        models = list(outdated_models.list_models(season.library))
    return {"left": left, "unfinished": unfinished, "outdated_models": models}


def finish_deletions(season: Season, ranking: Ranking, learning: Learning) -> None:
    """Does the outstanding work of each committed deletion. If it raises, as on a full disk, call it again later."""
    with season.lock:
        library, sheets = season.library, season.sheets
        for deletion, stage in deletion_journal.load_records(library, Stage.COMMITTED, Stage.WAITING):
            if stage == Stage.WAITING and sheets.problems:
                continue
            if stage == Stage.COMMITTED:
                for worker in (ranking.worker, learning.worker):
                    worker.stop()
                if season.scope:  # a stored record may come from someone else, so it cannot name any other file
                    erasing_files.erase_originals(library, deletion, season.scope.videos)
                erasing_files.erase_copies(library, deletion)
                erasing_files.clear_caches(library)
                learning.cancel()
            try:
                erasing_files.scrub_sheets(library, sheets, deletion)
            except Overtaken as error:
                raise InputError("A sheet is still being saved.") from error
            library.run("VACUUM")  # secure_delete misses the copies that rebalancing leaves in a page's unused space
            deletion_journal.set_stage(library, deletion, stage, Stage.WAITING if sheets.problems else Stage.FINISHED)


def _commit_deletion(request: DeletionRequest, season: Season, ranking: Ranking, watching: Watching) -> None:
    season.refresh()
    library = season.library
    if request.athlete:
        deletion = erasing.erase_athlete(library, request.athlete, request.videos, request.with_files)
    else:
        deletion = erasing.erase_videos(library, request.videos, request.with_files)
    for sheet in season.sheets.open:
        sheet.grid = None  # it has the ids of deleted tackles
    if season.scope:
        deleted_ids = {video.id for video in deletion.videos}
        season.scope.ids = {name: id for name, id in season.scope.ids.items() if id not in deleted_ids}
    ranking.worker.stop()  # Windows cannot delete a file that is open
    watching.forget()
    with contextlib.suppress(OSError):  # those that remain are reported
        erasing_files.erase_originals(library, deletion)


def _report_leftovers(season: Season) -> dict[str, str]:
    """A deletion's record has the athlete's names, so it is removed as soon as it is finished and reported."""
    library, videos = season.library, season.scope.videos if season.scope else None
    left: dict[str, str] = {}
    records = deletion_journal.load_records(library, Stage.WAITING, Stage.FINISHED)
    for deletion, _ in records:
        left |= leftovers.list_leftovers(library, season.sheets, deletion, videos, season.predictions)
    for deletion, stage in records:
        if stage == Stage.FINISHED:
            deletion_journal.remove_record(library, deletion, stage)
        else:
            left[str(deletion_journal.get_directory(library))] = "It has what was deleted, until the sheet is in step."
    return left
