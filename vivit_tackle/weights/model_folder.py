"""Our model folder: model.json says what its weights are, and evidence.json how they did on held-out clips."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import msgspec

from vivit_tackle import storage
from vivit_tackle.classifiers.model import Model, Training
from vivit_tackle.progress import log
from vivit_tackle.scoring.evidence import Evidence
from vivit_tackle.scoring.familiarity import Familiarity
from vivit_tackle.weights import arrays, kinds, pose

FORMAT_VERSION = 4
_RECORD, _EVIDENCE = "model.json", "evidence.json"


def save_model(model: Model, folder: Path) -> None:
    """Writes a new model folder, whole or not at all."""
    [classifier] = model.members
    record = {"format_version": FORMAT_VERSION, **kinds.record_of(classifier), "familiarity": model.familiarity}
    with storage.atomically(folder) as partial:
        if model.network:
            record["pose_digest"] = pose.store(model.network, partial)
        arrays.save_weights(partial / _RECORD, record | {"training": model.training}, classifier.params)
        storage.write_json(partial / _EVIDENCE, {"format_version": FORMAT_VERSION} | dataclasses.asdict(model.evidence))


def find_model(path: Path) -> Model | None:
    """Reads a model's folder, a fold's or a run's. Gives None for any other."""
    for folder in (path, path / "model"):
        if (folder / _RECORD).exists():
            return dataclasses.replace(_read(folder), name=_name_of(folder.resolve()))
    if folds := sorted(path.glob("fold_*/model")):
        run = Model.ensemble([_read(folder) for folder in folds])
        if len(folds) < run.trained().num_folds:
            log.warning("Only %d of the run's %d folds have a model.", len(folds), run.trained().num_folds)
        return dataclasses.replace(run, name=_name_of(path.resolve()))
    return None


def _name_of(folder: Path) -> str:
    """It says nothing of where the folder is."""
    found = re.search(r"([^/]+(/repeat_\d+)?/fold_\d+)/model$|([^/]+/repeat_\d+)$", folder.as_posix())
    return found[1] or found[3] if found else folder.name


def _read(folder: Path) -> Model:
    record = storage.read_versioned(folder / _RECORD, dict, FORMAT_VERSION)
    with kinds.blaming(folder / _RECORD):
        if record["format_version"] < 3:
            record, evidence = _from_version_2(record)
        else:
            evidence = storage.read_versioned(folder / _EVIDENCE, Evidence, FORMAT_VERSION)
        training = msgspec.convert(record["training"], Training | None)
        familiarity = msgspec.convert(record.get("familiarity"), Familiarity | None)
        classifier = kinds.restored(folder, record, functools.partial(arrays.read_weights, folder / _RECORD), training)
    network = pose.stored(folder, record.get("pose_digest")) if training and training.window.follows else None
    return Model([classifier], training, evidence, network, familiarity)


def _from_version_2(record: dict[str, Any]) -> tuple[dict[str, Any], Evidence]:
    """Versions 1 and 2 are of a ViViT. They keep its evidence under `training`, with recalls in place of counts."""
    record = {"kind": "vivit", "has_head": True, "precision": "float32", **record}
    training = record["training"]
    if training is None:
        return record, Evidence()
    scored = list(zip(training["held_out_labels"], training["held_out_prob_risky"], strict=True))
    risky, safe = ([score for label, score in scored if label == wanted] for wanted in (1, 0))
    recalls = training["held_out_metrics"]
    errors = round((1 - recalls["risky_recall"]) * len(risky)), round((1 - recalls["safe_recall"]) * len(safe))
    flattered = not set(training["training_videos"]).isdisjoint(training["validation_videos"])
    return record | {"precision": training["precision"]}, Evidence(risky, safe, *errors, flattered)
