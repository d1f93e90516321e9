"""Which kind of classifier a run's settings ask for."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from vivit_tackle.classifiers.interface import Learner, Task
from vivit_tackle.classifiers.model import Model
from vivit_tackle.config.settings import Settings
from vivit_tackle.tackle import Tackle
from vivit_tackle.training.cue_learner import CueLearner
from vivit_tackle.weights import initial


@dataclasses.dataclass(frozen=True)
class Learners:
    """Those of one run, which share their starting weights."""

    of_task: Callable[[Task], Learner]
    init_digest: str = "none"
    seen_videos: frozenset[str] = frozenset()  # that those weights were trained on


def scores_to_learn(settings: Settings, tackles: Sequence[Tackle]) -> Int[np.ndarray, "tackles"] | None:
    """For a `Task`."""
    return np.array([tackle.score for tackle in tackles]) if settings.loss == "ordinal" else None


def learners_for(settings: Settings, load: Callable[[str], Model]) -> Learners:
    """`load` reads starting weights."""
    if settings.has_epochs:
        from vivit_tackle.training.learner import ViViTLearner  # it needs libraries that Windows lacks

        start = initial.for_run(settings, load)
        return Learners(functools.partial(ViViTLearner, settings, initial=start), start.digest, start.seen_videos)
    if settings.cues == "posture":
        return Learners(functools.partial(CueLearner, settings, looks=None))
    frozen = initial.frozen(settings, load)
    return Learners(functools.partial(CueLearner, settings, looks=frozen.looks), frozen.digest, frozen.seen_videos)
