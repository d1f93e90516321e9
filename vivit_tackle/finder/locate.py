"""Finds the tackles in a folder of videos, and writes them as a label sheet to fill in."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from vivit_tackle.athlete.remarks import tell_of
from vivit_tackle.errors import InputError
from vivit_tackle.finder.model import load_finder
from vivit_tackle.finder.search import SearchResult, search_video
from vivit_tackle.progress import in_parallel, log_progress, one_thread_each
from vivit_tackle.sheets import predictions, tables
from vivit_tackle.sheets.joining import add_fingerprints, read_rows_by_video
from vivit_tackle.sheets.labels import CLIP_ID, GUESS
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import NO_TACKLE, Tackle, agreed
from vivit_tackle.video.folder import list_videos
from vivit_tackle.video.video import Video, check_capture_fps, filmed_at

_TO_FILL = ("label", "athlete", "session")
_HEADERS = ("clip_filename", "fpoc_frame", *_TO_FILL, GUESS, "pred_seconds", "confidence", "error")


@log_progress("locate")
def locate(
    *,
    finder: PathLike,
    videos: PathLike,
    out: PathLike | None = None,
    labels: PathLike | None = None,
    capture_fps: float | None = None,
) -> list[Tackle]:
    """Gives each tackle in `videos`, with the clip_id and the capture_fps that `labels` has for its video.

    A video that has none, or that could not be searched to its end, also gets an entry whose `error` says so.
    """
    check_capture_fps(capture_fps)
    videos, out, loaded = as_path(videos), as_path(out) if out else None, load_finder(finder)
    root, names = list_videos(videos)
    listed = read_rows_by_video(as_path(labels), videos, capture_fps) if labels else {}
    clip_ids = {name: agreed(listed.get(name, []), "clip_id") for name in names}
    _check_out(out, clip_ids)

    def of_video(name: str) -> list[Tackle]:
        rate = None
        try:
            rate = filmed_at(listed.get(name, []), capture_fps)
            result = search_video(loaded, Video(root / name, rate), name)
        except InputError as error:
            result = SearchResult([], rate, fault=str(error))
        found = list(result.tackles)
        if result.fault or not found:
            found.append(Tackle(name, error=result.fault or NO_TACKLE, capture_fps=rate, warning=result.warning))
        return add_fingerprints((dataclasses.replace(tackle, clip_id=clip_ids[name]) for tackle in found), root / name)

    with one_thread_each():
        outcomes = in_parallel(of_video, names, "Finding contact", ahead=8)
        tackles = [tackle for _, outcome in outcomes for tackle in outcome.result()]
    tell_of(tackles)
    if out:
        _check_out(out, clip_ids)  # someone may have labelled it meanwhile
        rounded = [tackle.confidence and round(tackle.confidence, 3) for tackle in tackles]
        predictions.write(out, _HEADERS, tackles, for_excel=True, confidence=rounded)
    return tackles


def _check_out(out: Path | None, clip_ids: Mapping[str, str | None]) -> None:
    def looks_changed(rows: Sequence[tables.Row]) -> bool:
        return any(
            not cells.keys().isdisjoint(_TO_FILL)
            or cells.keys().isdisjoint((GUESS, "error"))
            or cells.get("fpoc_frame") != cells.get(GUESS)
            or cells.get(CLIP_ID) not in (None, clip_ids.get(cells.get("clip_filename", "")))
            for cells in (dict(row.cells) for row in rows)
        )

    if out:
        predictions.check_out(out, _HEADERS, looks_changed, predictions.BYTES_A_VIDEO * len(clip_ids))
