"""From labelled tackles to one model file, with how the whole chain did on groups that neither half had seen."""

import contextlib
import dataclasses
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vivit_tackle import locks, storage
from vivit_tackle.athlete.remarks import described, tell_of
from vivit_tackle.chain import finding, judging
from vivit_tackle.chain.finding import Finding
from vivit_tackle.chain.plan import Plan, plan
from vivit_tackle.chain.sights import Sights
from vivit_tackle.classifiers.model import Model, Training
from vivit_tackle.classifiers.traits import familiarity_of
from vivit_tackle.config.loading import FIT_CONFIG, Config, Overrides, load_chain
from vivit_tackle.data.folds import describe_leaks
from vivit_tackle.finder import recordings, training
from vivit_tackle.finder.model import packed
from vivit_tackle.finder.unmarked import write_unmarked
from vivit_tackle.label_sources import LabelSource, open_label_source
from vivit_tackle.progress import log, log_progress
from vivit_tackle.scoring.chance import Ranked
from vivit_tackle.scoring.evidence import Chain, Evidence
from vivit_tackle.scoring.metrics import Metrics, mean_and_sd
from vivit_tackle.scoring.protocol import Scored
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.sheets import predictions
from vivit_tackle.sheets.labels import GUESS
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.training.learners import learners_for, scores_to_learn
from vivit_tackle.weights import initial, model_file
from vivit_tackle.weights.pose import load_pose

_HEADERS = ("clip_filename", "fpoc_frame", GUESS, "fold", "label", "prob_risky", "pred_label", "marked_prob_risky")
# Part of the work directory's name. A checkpoint can only be resumed if its history has logits of the same clips.
_CHECKPOINT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Fitted:
    model: Model  # with its finder, as `predict` takes it
    chain: Chain  # its held-out figures
    reliability: Reliability

    @classmethod
    def of(cls, model: Model) -> Fitted:
        assert model.evidence.chain
        return cls(
            model, model.evidence.chain, model.evidence.reliability(model.trained().threshold, model.trained().target)
        )


@log_progress("fit")
def fit(
    *,
    labels: PathLike | LabelSource | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    out: PathLike | None = None,
    config: Config = FIT_CONFIG,
    workdir: PathLike | None = None,
    overrides: Overrides = None,
) -> Fitted:
    """Cross-validates the finder and the classifier as one chain, and then trains both on all the clips.

    Give `labels` and `videos`, or `library`.
    `workdir` keeps checkpoints, and each tackle's held-out score. An override such as "finder.epochs" is the finder's.
    """
    (settings, of_finder), out = load_chain(config, overrides), as_path(out) if out else None
    earlier = model_file.read(out) if out and model_file.is_meant(out) else None
    if out and not earlier:
        model_file.check_new(out)
    data = plan(open_label_source(labels, videos, library), settings)
    for leak in describe_leaks(data.tackles, data.folds.tolist(), data.column):
        log.info("%s", leak)
    surveyed = recordings.survey(data.marked) if data.marked else []
    learners, eye = learners_for(settings, initial.load), training.eye_for(of_finder) if data.marked else None
    network = load_pose(settings.pose_init) if settings.window.follows else None
    of_marks = data.digest([each.lesson for each in surveyed])
    starts = learners.init_digest, eye and eye.identity, network and network.digest
    target, scores = data.labelled.sheet.target, scores_to_learn(settings, data.tackles)
    learnt = target, None if scores is None else scores.tolist()
    digest = data.digest(of_marks, settings.decisive() | {"name": ""}, of_finder, starts, learnt)
    if earlier and earlier.evidence.chain and earlier.evidence.chain.digest == digest:
        log.info("This model was already fitted.")
        return Fitted.of(earlier)
    if out:
        model_file.check_new(out)
    counts = len(data.tackles), data.labels.sum(), target.flagged, data.count, data.column or "video"
    log.info("%d tackles, of which %d are %s, in %d folds by %s.", *counts)

    with (
        _folder(workdir, data.digest(digest, _CHECKPOINT_VERSION)) as folder,
        tempfile.TemporaryFile(dir=folder) as scratch,
    ):
        storage.check_writable(folder / "clips", 2 * len(data.tackles) * math.prod(settings.stored_window.shape))
        finds = finding.find(data, eye, surveyed, of_finder, of_marks) if eye else None
        found = finds.found if finds else dict.fromkeys(data.tackles)
        sights = Sights(scratch, data.labelled, found, settings.stored_window, network)
        tell_of([described(each, sights.tracks[at], settings.stored_window) for at, each in enumerate(data.tackles)])
        rule = judging.make_decision_rule(settings)
        final = judging.Judging(data, sights, learners.of_task, folder, digest, scores, rule).fit_final_model()
        classifier, marked, chained = final.classifier, final.marked, final.chained
        familiarity = familiarity_of(classifier, sights.__getitem__, settings.stored_window, data.tackles, digest)
        if workdir:
            _write_scores(folder / "predictions.csv", data, finds, marked, chained)
            write_unmarked(folder, finds.unmarked if finds else [])

    seen = {tackle.digest for tackle in data.tackles}
    evidence = _evidence(data, finds, marked, chained, digest, flattered=not seen.isdisjoint(learners.seen_videos))
    trained = Training(settings.window, final.threshold, sorted(seen | learners.seen_videos), [], target=target)
    model = Model([classifier], trained, evidence, network, familiarity, packed(finds.finder) if finds else None)
    if out:
        model_file.write(model, out)
    return Fitted.of(model_file.read(out) if out else model)


@contextlib.contextmanager
def _folder(workdir: PathLike | None, digest: str) -> Iterator[Path]:
    """Other data or settings get another. Its dot keeps it apart from any run."""
    with tempfile.TemporaryDirectory() if workdir is None else contextlib.nullcontext(workdir) as root:
        folder = as_path(root) / f"fit.{digest[:8]}"
        with locks.hold_part(folder.parent, folder.name):
            folder.mkdir(exist_ok=True)
            yield folder


def _evidence(
    data: Plan, finds: Finding | None, marked: Scored, chained: Scored, digest: str, flattered: bool
) -> Evidence:
    evidence, by_fold = Evidence(), np.equal.outer(range(data.count), data.folds)

    def metrics(scored: Scored) -> Metrics:
        """As in a study, the areas are the folds' means, since each fold's model has its own scale."""
        folds = [scored[own].metrics for own in by_fold]
        return scored.metrics | {name: mean_and_sd([each[name] for each in folds])[0] for name in ("roc_auc", "pr_auc")}

    for own in by_fold:
        scored = chained[own]
        ranked = Ranked.of(scored, data.labelled_groups[own].tolist())
        evidence += Evidence.of(scored, ranked, flattered)
    lost = [tackle.label for tackle in data.tackles if finds and tackle not in finds.found]
    chain = Chain(
        held_out_by=data.column or "video",
        metrics=metrics(chained),
        marked_contact=metrics(marked) if finds else None,
        lost_risky=lost.count(1),
        lost_safe=lost.count(0),
        extra_contacts=finds.extra_contacts if finds else 0,
        digest=digest,
    )
    return dataclasses.replace(evidence, chain=chain)


def _write_scores(path: Path, data: Plan, finds: Finding | None, marked: Scored, chained: Scored) -> None:
    columns = {
        GUESS: [finds.found.get(tackle) if finds else None for tackle in data.tackles],
        "fold": data.folds.tolist(),
        "prob_risky": chained.prob_risky.tolist(),
        "pred_label": chained.flagged.astype(int).tolist(),
        "marked_prob_risky": marked.prob_risky.tolist(),
    }
    predictions.write(path, _HEADERS, data.tackles, False, **columns)
    log.info("Each tackle's held-out score is in %s", path)
