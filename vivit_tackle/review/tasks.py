"""The worker's tasks: to rank videos, to take a model in, and to learn one. The server never imports this."""

import functools
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.chain.fit import fit
from vivit_tackle.classifiers.model import Model
from vivit_tackle.columns import check_is_of_risk
from vivit_tackle.errors import InputError, explain
from vivit_tackle.finder.model import Finder, finder_for
from vivit_tackle.inference.evaluate import evaluate
from vivit_tackle.inference.judge import Judge
from vivit_tackle.inference.predict import reliability_of
from vivit_tackle.inference.ranker import Ranker
from vivit_tackle.label_sources import LibrarySource
from vivit_tackle.progress import in_parallel, log, one_thread_each
from vivit_tackle.review.messages import Adopt, Adopted, Job, Learn, Rank, Ranked, Reply, Task
from vivit_tackle.scoring.reliability import Reliability, Skill
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.video import Video
from vivit_tackle.weights import model_file
from vivit_tackle.weights.sources import load_trained

_NO_FINDER = "This model cannot find contact. Mark it, and it will be scored"


def do(task: Task) -> Iterator[Reply]:
    match task:
        case Rank():
            model, finder = _loaded(task.model)
            with one_thread_each():
                for _, outcome in in_parallel(lambda job: _rank(model, finder, job), task.jobs, ahead=1):
                    yield outcome.result()
        case Adopt():
            yield _adopt(Path(task.checkpoint), Path(task.folder))
        case Learn():
            yield _learn(task)


@functools.lru_cache(maxsize=1)
def _loaded(path: str) -> tuple[Model, Finder | None]:
    model = load_trained(path)
    return model, finder_for(model, None)[0]


def _rank(model: Model, finder: Finder | None, job: Job) -> Ranked:
    path, training = Path(job.path), model.trained()
    judge = Judge(model, training.threshold, path.parent, overlays={})
    marks = [row for row in job.rows if row.has_contact or row.is_dismissal]
    rows = marks if any(row.has_contact for row in marks) and training.window.span == "contact" else job.rows
    if finder and job.searches and job.is_untouched:
        rows = [Tackle(path.name, capture_fps=row.capture_fps).at(row.point) for row in job.rows[:1]]
    if training.window.span == "contact" and not (finder and job.searches) and not any(r.has_contact for r in marks):
        return Ranked(job.video, [] if finder or marks else [(Tackle(path.name, error=_NO_FINDER), None)])
    try:
        tackles = Ranker(judge, finder if job.searches else None, None).tackles(path.name, rows)
    except (InputError, OSError) as error:
        tackles = [Tackle(path.name, error=explain(error))]
    assert judge.overlays is not None
    return Ranked(job.video, [(each, judge.overlays.get((each.contact_frame, each.point))) for each in tackles])


def _adopt(checkpoint: Path, folder: Path) -> Adopted:
    model, copy = load_trained(checkpoint), folder / f".partial-{uuid.uuid4().hex}{model_file.SUFFIX}"
    check_is_of_risk(model.trained().target.other, "This model")
    finder_for(model, None)  # it raises if the finder is damaged
    if model.file_digest:
        with storage.atomically(copy) as partial:
            shutil.copyfile(checkpoint, partial)
    else:
        model_file.write(model, copy)
    digest = model.file_digest or model.digest
    return Adopted(digest, copy.replace(folder / f"{digest[:12]}{model_file.SUFFIX}").name, reliability_of(model))


def _learn(task: Learn) -> Adopted:
    source, out = LibrarySource(Path(task.library), task.rows), Path(task.workdir, f"model{model_file.SUFFIX}")
    fit(labels=source, out=out, config=task.config, workdir=task.workdir, overrides=task.overrides)
    try:
        rival = _on_unseen(load_trained(task.current), source) if task.current else None
    except InputError as error:  # as where one model is of whole clips, and the other needs contacts
        log.info("The current model cannot be tried on these tackles. %s", error)
        rival = None
    adopted = _adopt(out, Path(task.folder))
    adopted.rival = rival
    return adopted


def _on_unseen(model: Model, source: LibrarySource) -> Reliability | None:
    """How a model does on the labelled tackles of the videos that it has not learnt from."""
    log.info("Trying the current model on your tackles.")
    seen = {*model.trained().training_videos, *model.trained().validation_videos}
    labelled = {row.filename for row in source.rows if row.label is not None}
    unseen = {name for name in labelled if Video(source.videos / name).identity[0] not in seen}
    if not unseen:
        return None
    unseen_rows = [row for row in source.rows if row.filename in unseen]
    result = evaluate(checkpoint=model, labels=LibrarySource(source.path, unseen_rows))
    scored, area = result.tackles, result.metrics["roc_auc"]
    risky, safe = ([each.pred_label for each in scored if each.label == label] for label in (1, 0))
    counts = len(risky), risky.count(0), len(safe), safe.count(1)
    return Reliability(result.threshold, *counts, skill=Skill(area, by_chance=0) if area is not None else None)
