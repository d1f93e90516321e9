"""What every kind of classifier can do. A new kind joins `weights.kinds` and `training.learners`."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from jaxtyping import Float, Int

from vivit_tackle.athlete.sight import Sight
from vivit_tackle.data.folds import Partition
from vivit_tackle.scoring.familiarity import Traits
from vivit_tackle.scoring.metrics import Labels
from vivit_tackle.scoring.protocol import Epoch

Arrays = dict[str, Any]  # a tree of them
Tiles = Float[np.ndarray, "time rows columns"]  # equal parts of a clip


@dataclasses.dataclass(frozen=True, eq=False)
class Reasons:
    """One clip's logits, and what each tile, each cue and each part of the body adds to its log-odds of risky."""

    logits: Float[np.ndarray, "classes"]
    tiles: Tiles
    cues: dict[str, float] = dataclasses.field(default_factory=dict)
    parts: dict[str, float] = dataclasses.field(default_factory=dict)


class Classifier(Protocol):
    kind: ClassVar[str]

    @property
    def params(self) -> Arrays: ...

    def describe(self) -> dict[str, Any]:
        """All but the arrays that `restore` needs, for a JSON file."""

    @classmethod
    def restore(cls, description: dict[str, Any], read: Callable[[Arrays], Arrays]) -> Self:
        """`read` takes the shapes of the arrays, and gives the stored ones."""

    def check(self, shape: tuple[int, ...]) -> None:
        """Raises an InputError unless it takes clips of this shape."""

    def logits(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch classes"]: ...

    def embed(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch features"]: ...

    def reasons(self, sight: Sight, points: Sequence[float]) -> Reasons:
        """`points` lie between a clip that shows nothing, 0, and this one, 1. A run's folds share them out."""

    def traits(self, sight: Sight) -> Traits:
        """What it reads of a clip before anything that it has learnt, if that tells an unfamiliar clip."""


@dataclasses.dataclass(frozen=True)
class Task:
    """One fold to fit."""

    sight: Callable[[int], Sight]  # the stored window of a record
    labels: Labels  # of all the records
    groups: Int[np.ndarray, "records"]  # that must stay together in any split of the training part
    partition: Partition
    fold: int
    folder: Path  # the trial's, whose progress/ holds what a stopped fit goes on from
    title: str
    last_epoch: int | None = None  # from 0: training ends there, whatever the validation clips say
    scores: Int[np.ndarray, "records"] | None = None  # from 0 to 3, if they are learnt in place of the labels

    @property
    def levels(self) -> Int[np.ndarray, "records"]:
        """What is learnt of each record. Those from 1 up are risky."""
        return self.labels if self.scores is None else 2 - self.scores


@dataclasses.dataclass(frozen=True)
class Fit:
    classifier: Classifier  # at the epoch that early stopping chooses
    history: list[Epoch]  # a learner without epochs gives one
    train_clips: int  # with the copies that balance them
    transformed_clips: int
    precision: str
    cues: dict[str, Epoch] = dataclasses.field(default_factory=dict)  # what each gives alone, if it joins several


class Learner(Protocol):
    """Fits a classifier to one task, with a run's settings."""

    def cost(self) -> tuple[float, int, int]:
        """At most how many seconds it takes, the bytes of its model, and the bytes that it stores meanwhile."""

    def warm_up(self) -> None:
        """The slow work before `fit` that leaves nothing to save, and so may be interrupted."""

    def fit(self, is_stopping: Callable[[], bool]) -> Fit | None:
        """If it is told to stop, it saves its progress and gives None."""

    def time_steps(self, count: int, trace: Path | None = None) -> float:
        """Seconds for one step of its work, over a few that it can trace to a folder. Nothing else is kept."""
