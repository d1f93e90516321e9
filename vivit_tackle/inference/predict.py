"""Ranks the tackles in a folder of videos by risk."""

import collections
import dataclasses
import datetime
import re
from collections.abc import Container
from pathlib import Path

from vivit_tackle.classifiers.model import Model
from vivit_tackle.errors import InputError, option
from vivit_tackle.finder.model import Finder, finder_for
from vivit_tackle.inference.judge import Judge
from vivit_tackle.inference.ranker import Ranker
from vivit_tackle.progress import in_parallel, log, log_progress, one_thread_each
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.sheets.joining import add_fingerprints, read_rows_by_video
from vivit_tackle.sheets.predictions import BYTES_A_VIDEO
from vivit_tackle.sheets.ranking import Origin, Ranking, check_replaceable, read_ranking, write_ranking
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import Tackle, agreed
from vivit_tackle.video.folder import EXPLANATIONS_MARKER, list_videos
from vivit_tackle.video.video import check_capture_fps
from vivit_tackle.weights.sources import load_trained

_BYTES_AN_EXPLANATION = 2**19


@log_progress("predict")
def predict(
    *,
    checkpoint: PathLike | Model,
    videos: PathLike,
    out: PathLike | None = None,
    finder: PathLike | None = None,
    labels: PathLike | None = None,
    recall: float | None = None,
    explain: bool = False,
    capture_fps: float | None = None,
) -> Ranking:
    """Gives the tackles in `videos`, riskiest first. Those that cannot be scored come last, each with its `error`.

    Contacts are those that `labels` marks, and those that the finder finds and nobody has moved or removed. The finder
    is `finder`, or else the model file's own.
    """
    check_capture_fps(capture_fps)
    videos, out, labels = as_path(videos), as_path(out) if out else None, as_path(labels) if labels else None
    model = load_trained(checkpoint)
    loaded, is_own = finder_for(model, finder)
    reliability = reliability_of(model, is_own, recall)
    needs_marks = model.trained().window.span == "contact" and not loaded
    if needs_marks and not labels:
        raise InputError(f"Contact must be known. Give {option('finder')}, or {option('labels')} with contact frames.")
    root, names = list_videos(videos)
    listed = read_rows_by_video(labels, videos, capture_fps, require_match=needs_marks) if labels else {}
    _check_out(out, labels, root, len(names) * (BYTES_A_VIDEO + explain * _BYTES_AN_EXPLANATION))
    explanations = _explanations(out) if explain else None
    ranker = Ranker(Judge(model, reliability.threshold, root, explanations), loaded, capture_fps)
    if not model.familiarity:
        log.info("This model cannot tell a clip that is unlike its training clips. One from fit can.")

    with one_thread_each():
        names = sorted({*names, *listed})
        outcomes = in_parallel(lambda name: ranker.tackles(name, listed.get(name, [])), names, "Scoring", ahead=8)
        tackles = [tackle for name, outcome in outcomes for tackle in add_fingerprints(outcome.result(), root / name)]
    tackles.sort(key=lambda each: (each.prob_risky is None, -(each.prob_risky or 0)))
    ranking = Ranking(tackles, reliability, _origin(model, None if is_own else loaded))
    if out:
        _check_out(out, labels, root, 1)  # someone may have typed into it meanwhile
        _keep_names(ranking, out, listed.keys())
        write_ranking(out, ranking)
    current = {Path(tackle.explanation).name for tackle in ranking if tackle.explanation}
    for clip in explanations.iterdir() if explanations else ():
        if re.search(r"_[0-9a-f]{8}\.mp4$", clip.name) and clip.name not in current:
            clip.unlink()
    return ranking


def _keep_names(ranking: Ranking, out: Path, listed: Container[str]) -> None:
    """A video that the sheet says nothing of keeps the athletes and sessions that it had in the list being replaced."""
    if not out.exists() or not out.stat().st_size:
        return
    earlier = read_ranking(out)
    rows: dict[str, list[Tackle]] = collections.defaultdict(list)
    for row in earlier:
        is_same_video = earlier.fingerprints.get(row.filename, "") == ranking.fingerprints.get(row.filename)
        rows[row.filename] += [row] if is_same_video and row.filename not in listed else []
    for index, tackle in enumerate(ranking):
        if of_video := rows[tackle.filename]:
            own = [row for row in of_video if row.contact_frame == tackle.contact_frame]
            athletes = {row.athlete for row in own or of_video}
            athlete = athletes.pop() if len(athletes) == 1 else None
            ranking[index] = dataclasses.replace(tackle, athlete=athlete, session=agreed(of_video, "session"))


def _origin(model: Model, other_finder: Finder | None) -> Origin:
    finder = (other_finder.name, other_finder.digest) if other_finder else ()
    return Origin(model.name or "unnamed", model.file_digest or model.digest, datetime.date.today(), *finder)


def reliability_of(model: Model, has_own_finder: bool = True, recall: float | None = None) -> Reliability:
    own, target = model.trained().threshold, model.trained().target
    evidence = model.evidence if has_own_finder else model.evidence.with_another_finder()
    if recall is None:
        return _of_span(evidence.reliability(own, target), model)
    if not 0 < recall <= 1:
        raise InputError(f"{option('recall', recall)} is no share. Give one above 0 and up to 1, as in 0.9.")
    if not model.evidence.risky:
        raise InputError(f"This model has no held-out clips on which to set a {option('recall')}. Leave it out.")
    reliability = evidence.reliability_for(recall, target)
    if reliability.missed > (1 - recall) * reliability.risky + 1e-9:
        share = f"{reliability.overlooked / reliability.risky:.0%} of the {target.flagged} tackles"
        log.warning("No threshold catches so many, since the finder overlooks %s.", share)
    elif reliability.threshold > own:
        log.info("The model already catches more than that. This %s flags fewer tackles.", option("recall"))
    return _of_span(reliability, model)


def _of_span(reliability: Reliability, model: Model) -> Reliability:
    """A model of whole clips has no finder whose errors its evidence could leave out."""
    is_whole = model.trained().window.span == "whole"
    return dataclasses.replace(reliability, covers="whole clips") if is_whole else reliability


def _check_out(out: Path | None, labels: Path | None, root: Path, size: int) -> None:
    if out and labels and out.exists() and out.samefile(labels):
        raise InputError(f"{option('out', out)} would overwrite the {option('labels')} sheet. Give another file.")
    if out:
        check_replaceable(out, root, size)


def _explanations(out: Path | None) -> Path:
    """Makes the folder beside the list that they go in."""
    if out is None:
        raise InputError(f"Explanations are written beside the list, so {option('explain')} needs {option('out')}.")
    folder = out.with_name(f"{out.stem}_explanations")
    if any(folder.glob("*")) and not (folder / EXPLANATIONS_MARKER).exists():
        raise InputError(f"{folder} holds other files than explanations. Give another {option('out')}.")
    folder.mkdir(exist_ok=True)
    (folder / EXPLANATIONS_MARKER).touch()
    return folder
