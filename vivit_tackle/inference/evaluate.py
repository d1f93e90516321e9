"""Scores a saved model on labelled clips at its stored threshold, from marked contacts or from found ones."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vivit_tackle import storage
from vivit_tackle.athlete.remarks import tell_of
from vivit_tackle.athlete.sight import Sight, see
from vivit_tackle.classifiers.model import Model, Training
from vivit_tackle.columns import RISK
from vivit_tackle.data.clips import Collection, collect_labelled
from vivit_tackle.errors import InputError, option
from vivit_tackle.finder import accuracy
from vivit_tackle.finder.model import Finder, finder_for
from vivit_tackle.finder.search import search_video
from vivit_tackle.label_sources import LabelSource, open_label_source
from vivit_tackle.progress import log, log_progress
from vivit_tackle.scoring.metrics import Metrics, measure, table
from vivit_tackle.sheets import predictions, written
from vivit_tackle.sheets.predictions import FOLLOWED
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import Tackle, pair
from vivit_tackle.video.digests import Digests
from vivit_tackle.video.folder import by_video
from vivit_tackle.video.video import Video
from vivit_tackle.weights.sources import load_trained

_HEADERS = ("clip_filename", "contact_frame", "label", "prob_risky", "pred_label")


@dataclasses.dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    tackles: list[Tackle] = dataclasses.field(repr=False)  # each with the contact that it was scored at
    threshold: float
    models: int
    clips: int
    clips_trained_on: int
    clips_validated_on: int
    # With a finder: the metrics from the marked contacts if all are marked, and the finder's errors and counts.
    marked_contact: Metrics | None = None
    finder: accuracy.Accuracy | None = None
    target: str = RISK

    def __str__(self) -> str:
        columns = {"found contact" * bool(self.finder): self.metrics, "marked contact": self.marked_contact}
        lines = [f"At threshold {self.threshold:.3f}{f', for {self.target}' * (self.target != RISK)}:", table(columns)]
        if finder := self.finder:
            lines.append(
                f"The finder missed {finder['not_found']} of {self.clips} tackles, which count as not flagged, and "
                f"found {finder['extra_contacts']} that the sheet lacks. "
                f"It was trained on {finder['clips_trained_on']} of the clips."
            )
        return "\n".join(lines)


@log_progress("evaluate")
def evaluate(
    *,
    checkpoint: PathLike | Model,
    labels: PathLike | LabelSource | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    out: PathLike | None = None,
    finder: PathLike | None = None,
) -> Evaluation:
    """Scores a model on the labelled tackles. With a `finder`, or a file that holds one, it scores the chain."""
    source = open_label_source(labels, videos, library)
    model, out = load_trained(checkpoint), as_path(out) if out else None
    training, loaded = model.trained(), finder_for(model, finder)[0]
    if loaded:
        model.check_uses_contact()
    if out:
        _check_out(out, source.path)
    span, target = training.window.span, training.target
    collection = collect_labelled(source.read(target), source.videos, span, Digests(), allow_unmarked=bool(loaded))

    is_marked = not loaded or all(tackle.has_contact for tackle in collection.tackles)
    marked = _from_marked(model, collection) if is_marked else []
    tackles, of_finder = _from_found(model, loaded, collection) if loaded else (marked, None)
    tell_of(tackles)
    counts = len(model.members), len(tackles), *_seen(training, tackles)
    beside = _measure(marked) if loaded and marked else None
    evaluation = Evaluation(_measure(tackles), tackles, training.threshold, *counts, beside, of_finder, target.column)
    if out:
        left_out = ("metrics", "tackles", *(() if loaded else ("marked_contact", "finder")))
        rest = {key: value for key, value in vars(evaluation).items() if key not in left_out}
        written.write(out / "result.json", storage.to_json(evaluation.metrics | rest))
        remarks = FOLLOWED if training.window.follows else ["warning"] * any(each.warning for each in tackles)
        headers = (*_HEADERS, *["marked_frame"] * bool(loaded), *remarks)
        marks = [tackle.contact_frame for tackle in collection.tackles]
        predictions.write(out / "predictions.csv", headers, tackles, marked_frame=marks)
    return evaluation


def _from_marked(model: Model, collection: Collection) -> list[Tackle]:
    sights = collection.sights(model.trained().window, model.network)
    return [_scored(model, tackle, sight) for tackle, sight in zip(collection.tackles, sights, strict=True)]


def _from_found(model: Model, finder: Finder, collection: Collection) -> tuple[list[Tackle], accuracy.Accuracy]:
    """Each tackle as it scores at the contact that the finder finds for it, and how the finder did."""
    waiting = [row for row in collection.sheet.rows if row.label is None and row.has_contact]
    unlabelled, _ = by_video(collection.videos, waiting, collection.sheet.path)
    scored, errors = {}, []

    def score_video(video: Video, own: list[Tackle]) -> int:
        """Gives the number of found contacts that are in no row."""
        name, are_marked = own[0].filename, all(tackle.has_contact for tackle in own)
        result = search_video(finder, video, name)
        found, fault, video = result.tackles, result.fault, Video(video.path, result.capture_fps)
        if result.warning:
            log.warning("%s: %s", name, result.warning)
        if fault or (len(own) > 1 and not are_marked):
            raise InputError(fault or f"{name} has several rows, so each needs its contact. Fill them in.")
        found.sort(key=lambda guess: -(guess.confidence or 0))  # a row with no contact gets the surest
        rows = own + unlabelled.get(name, []) if are_marked else own
        # Only where a row's contact is may count here, and not which guess it once had.
        pairs = pair([Tackle(name, video.contact_frame(row)) for row in rows], found, video.time_of)
        for index, tackle in enumerate(own):
            frame = found[pairs[index]].contact_frame if index in pairs else None
            moved = replace(tackle, contact_frame=frame)
            sight = None if frame is None else see(video, moved, model.trained().window, model.network)
            scored[tackle] = _scored(model, moved, sight)
            if (mark := tackle.contact_frame) is not None:
                errors.append(np.inf if frame is None else video.moment_of(frame) - video.moment_of(mark))
        return len(found) - len(pairs)

    extra = sum(collection.each_video(score_video, "Finding contact"))
    tackles = [scored[tackle] for tackle in collection.tackles]
    return tackles, (accuracy.of_errors(errors) if errors else {}) | {
        "not_found": sum(not tackle.has_contact for tackle in tackles),
        "extra_contacts": extra,
        "clips_trained_on": sum(tackle.digest in finder.training_videos for tackle in tackles),
    }


def _scored(model: Model, tackle: Tackle, sight: Sight | None) -> Tackle:
    """A tackle that is not found has no sight. It is never shown to the coach, so its probability is 0."""
    prob_risky = 0.0 if sight is None else float(model.probabilities(sight).mean())
    tackle = model.described(tackle, sight.track, model.knows(sight)) if sight else tackle
    return replace(tackle, prob_risky=prob_risky, pred_label=int(prob_risky >= model.trained().threshold))


def _measure(tackles: Sequence[Tackle]) -> Metrics:
    labels, flags, scores = np.array([(each.label, each.pred_label, each.prob_risky) for each in tackles]).T
    return measure(labels.astype(int), flags == 1, scores)


def _seen(training: Training, tackles: Sequence[Tackle]) -> tuple[int, int]:
    """Counts and tells how many of the clips the model was trained on, and how many others it was validated on."""
    trained = set(training.training_videos)
    validated = set(training.validation_videos) - trained
    trained_on, validated_on = (sum(tackle.digest in seen for tackle in tackles) for seen in (trained, validated))
    log.info("The model was trained on %d of the %d scored clips.", trained_on, len(tackles))
    if validated_on:
        log.info("Its epoch and threshold were chosen on %d of them.", validated_on)
    if trained_on or validated_on:
        log.info("So these scores are better than new clips would get.")
    return trained_on, validated_on


def _check_out(out: Path, labels: Path) -> None:
    if out.is_file():
        raise InputError(f"{option('out', out)} is a file. Give a folder, which need not exist yet.")
    if (out.resolve().parent / "run.json").exists() and out.resolve().name.startswith("fold_"):
        raise InputError(f"{option('out', out)} would overwrite a trial's own results. Give another folder.")
    result = out / "result.json"
    is_evaluation = result.exists() and "clips_trained_on" in storage.read_json(result, dict)
    for path in (result, out / "predictions.csv"):
        if path.exists() and (not is_evaluation or path.resolve() == labels.resolve()):
            raise InputError(f"{option('out', out)} would overwrite {path}. Give another folder.")
    written.check_replaceable(result)
    written.check_replaceable(out / "predictions.csv", lambda: _looks_changed(out / "predictions.csv"))
    storage.check_writable(result, 2**16)


def _looks_changed(path: Path) -> bool:
    result = storage.read_json(path.with_name("result.json"), dict)
    rows = predictions.own_rows(path, (*_HEADERS, "marked_frame") if result.get("finder") else _HEADERS)
    return rows is None or len(rows) != result.get("clips")
