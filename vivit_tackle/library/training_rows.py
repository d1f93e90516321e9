"""A library's tackles as the records that training takes. They equal the rows of the library's own sheet."""

import dataclasses
from collections.abc import Container

import msgspec

from vivit_tackle.library import history
from vivit_tackle.library.records import Entry, Footage
from vivit_tackle.library.store import SHEET, Library
from vivit_tackle.sheets import values
from vivit_tackle.tackle import Tackle


def list_training_rows(library: Library, revision: int, video_ids: Container[int] | None = None) -> list[Tackle]:
    """Returns the tackles as they were at `revision`: of all videos, or of those in `video_ids`.

    Their order decides the folds, so it is the stored order of the library's sheet. Tackles that it lacks come last.
    """
    line_tackles = msgspec.json.decode(library.one("SELECT tackles FROM sheets WHERE path = ?", SHEET) or "[]")
    line_indices = {tackle_id: index for index, tackle_id in enumerate(line_tackles)}
    videos, rows = library.footage(), []
    for entry in sorted(library.entries(), key=lambda entry: line_indices.get(entry.id, len(line_tackles))):
        if video_ids is None or entry.video in video_ids:
            past = history.get_past_state(library, entry, revision)
            row = create_row(past.entry, videos[entry.video], past.video_session)
            if not past.entry.is_removed or row.is_dismissal:
                rows.append(row)
    return rows


def create_row(entry: Entry, video: Footage, video_session: str | None = None) -> Tackle:
    """`video_session` overrides the video's own, which applies to a tackle with no session."""
    guessed_frame = entry.pred_fpoc_frame
    if guessed_frame is None and entry.is_removed and entry.notes:  # a sheet keeps its row, as a dismissal
        guessed_frame = entry.left_at
    return dataclasses.replace(
        entry.tackle(),
        filename=video.path,
        fingerprint=video.fingerprint,
        contact_seconds=entry.contact_seconds if entry.contact_frame is None else None,
        pred_fpoc_frame=guessed_frame,
        score=entry.satt3_score,
        athlete=entry.athlete and values.group("athlete", entry.athlete),
        session=values.group("session", entry.session or video_session or video.session),
    )
