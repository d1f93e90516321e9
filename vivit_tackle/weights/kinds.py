"""The kinds of classifier that a model's folder or file may hold."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from vivit_tackle import storage
from vivit_tackle.classifiers.cues import CueClassifier
from vivit_tackle.classifiers.interface import Arrays, Classifier
from vivit_tackle.classifiers.model import Training
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.errors import InputError

KINDS: dict[str, type[Classifier]] = {each.kind: each for each in (ViViTClassifier, CueClassifier)}


def record_of(classifier: Classifier) -> dict[str, Any]:
    return {"kind": classifier.kind, **classifier.describe()}


def restored(
    path: Path, record: dict[str, Any], read: Callable[[Arrays], Arrays], training: Training | None
) -> Classifier:
    if record["kind"] not in KINDS:
        raise InputError(f"{path} holds an unknown kind of model, {record['kind']}. Upgrade vivit-tackle.")
    classifier = KINDS[record["kind"]].restore(record, read)
    if training:
        classifier.check(training.window.shape)
    return classifier


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """A record that has been edited can raise nearly anything as it is read."""
    try:
        yield
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, ArithmeticError, AttributeError) as error:
        raise storage.damaged(path, error) from error
