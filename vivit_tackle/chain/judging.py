"""The classifier's half of `fit`: each tackle's score from a model that never saw its group, and then the model."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from sklearn.metrics import roc_auc_score

from vivit_tackle import storage
from vivit_tackle.chain.plan import Plan
from vivit_tackle.chain.sights import Sights
from vivit_tackle.classifiers.interface import Classifier, Fit, Learner, Task
from vivit_tackle.config.settings import Settings
from vivit_tackle.data.folds import Partition, PerClip
from vivit_tackle.kept import keep
from vivit_tackle.progress import log
from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.metrics import Labels
from vivit_tackle.scoring.protocol import DecisionRule, Epoch, EpochLogits, Scored
from vivit_tackle.training.stopping import deferred_stop

_OVERLOOKED = (0.0, -1e4)  # the logits of a tackle that was not found, whose probability is then 0
_AS_GOOD = 0.005  # of ROC AUC
_MAX_REFERENCE_CLIPS = 32  # of each class


def select_epoch_by_roc_auc(labels: Labels, logits: EpochLogits) -> int:
    """One epoch for all the folds' clips, and so for a model that has no validation clips of its own.

    Of epochs that rank about as well as the best, it takes the last: by then every fold has learnt.
    """
    areas = np.array([roc_auc_score(labels, margins) for margins in metrics.margin(logits)])
    return int(np.flatnonzero(areas >= areas.max() - _AS_GOOD)[-1])


def make_decision_rule(settings: Settings) -> DecisionRule:
    rule = DecisionRule.from_settings(settings)
    return rule if settings.choose_epoch == "last" else dataclasses.replace(rule, select_epoch=select_epoch_by_roc_auc)


@dataclasses.dataclass(frozen=True, eq=False)
class FinalModel:
    """The classifier of all the clips, with the held-out scores of the folds' classifiers on its scale."""

    classifier: Classifier
    threshold: float
    marked: Scored  # at the marked contacts
    chained: Scored  # at the found contacts


@dataclasses.dataclass(frozen=True, eq=False)
class Judging:
    plan: Plan
    sights: Sights
    learner_for: Callable[[Task], Learner]
    folder: Path  # for checkpoints and curves
    digest: str  # of all that decides the result
    scores: PerClip | None  # of the tackles, if those are learnt
    rule: DecisionRule

    def fit_final_model(self) -> FinalModel:
        """Cross-validates, and then trains on every clip up to the epoch that the folds select."""
        labels = self.plan.labels
        marked_logits, found_logits = self._cross_validate()
        classifier, offset = self._train_on_all_clips(self.rule.select_epoch(labels, found_logits))
        marked_logits, found_logits = marked_logits + offset, found_logits + offset
        return FinalModel(
            classifier=classifier,
            threshold=self.rule.choose(labels, found_logits).threshold,
            marked=self.rule.score_held_out(labels, marked_logits, self.plan.folds),
            chained=self.rule.score_held_out(labels, found_logits, self.plan.folds),
        )

    def _cross_validate(self) -> tuple[EpochLogits, EpochLogits]:
        """Each tackle's logits at its marked contact and at its found one. A fold that stopped early keeps its last."""
        folds = [keep(("fold", self.digest, at), functools.partial(self._fold, at)) for at in range(self.plan.count)]
        epochs = np.arange(max(len(marked) for marked, _ in folds))
        both = np.zeros((2, len(epochs), len(self.plan.tackles), 2))
        for fold, own in enumerate(folds):
            both[:, :, self.plan.folds == fold] = np.take(own, epochs, axis=1, mode="clip")
        return both[0], both[1]

    def _train_on_all_clips(self, epoch: int) -> tuple[Classifier, Float[np.ndarray, "2"]]:
        """Returns the classifier after `epoch`, and the offset of its logits."""
        labels = self.plan.labels
        watched = np.concatenate([np.flatnonzero(labels == label)[:4] for label in (0, 1)])  # they choose nothing
        train = np.arange(len(labels))
        reference = self._select_reference_clips(train)
        fit = self._trained(Partition(train, watched, reference), self.plan.count, "all_clips", epoch)
        return fit.classifier, self._compute_offsets(fit.history, reference)[-1, 0]

    def _fold(self, fold: int) -> tuple[EpochLogits, EpochLogits]:
        """Returns the logits of the fold's tackles at marked and at found contacts, less the offset of each epoch."""
        own = Partition.of(self.plan.folds.tolist(), fold, frozen=False)
        is_found = np.isin(own.validation, list(self.sights.as_found))
        test = np.array([self.sights.as_found[index] for index in own.validation[is_found]], int)
        reference = self._select_reference_clips(own.train)
        partition = dataclasses.replace(own, test=np.concatenate([test, reference]))
        history = self._trained(partition, fold, f"fold_{fold}").history
        marked = np.array([epoch.validation_logits for epoch in history])
        found = np.full(marked.shape, _OVERLOOKED)
        test_logits = [epoch.test_logits[: len(test)] for epoch in history]
        found[:, is_found] = np.reshape(test_logits, (len(history), len(test), 2))
        log.info("Fold %d of %d is scored.", fold + 1, self.plan.count)
        offsets = self._compute_offsets(history, reference)
        return marked - offsets, found - offsets

    def _select_reference_clips(self, train: PerClip) -> PerClip:
        """Returns evenly spaced training clips of each class, for `_compute_offsets`."""
        if self.rule.is_calibrated:
            return np.zeros(0, int)
        by_class = (train[self.plan.labels[train] == label] for label in (0, 1))
        return np.concatenate([records[:: math.ceil(len(records) / _MAX_REFERENCE_CLIPS)] for records in by_class])

    def _compute_offsets(self, history: Sequence[Epoch], reference: PerClip) -> Float[np.ndarray, "epochs 1 2"]:
        """Returns the midpoint of the two classes' mean logits on `reference`, which are the last of the test clips.

        The offset depends on the class ratio of the training clips and on the last steps. Unless it is removed, a
        threshold from one classifier can flag all or none of another's clips.
        """
        if len(reference) == 0:
            return np.zeros((len(history), 1, 2))
        logits = np.array([epoch.test_logits[-len(reference) :] for epoch in history])
        labels = self.plan.labels[reference]
        return np.mean([logits[:, labels == label].mean(axis=1, keepdims=True) for label in (0, 1)], axis=0)

    def _trained(self, partition: Partition, number: int, name: str, last_epoch: int | None = None) -> Fit:
        labels, groups = (each[self.sights.tackles] for each in (self.plan.labels, self.plan.labelled_groups))
        scores, folder = None if self.scores is None else self.scores[self.sights.tackles], self.folder / name
        task = Task(self.sights.__getitem__, labels, groups, partition, number, folder, name, last_epoch, scores)
        learner = self.learner_for(task)
        learner.warm_up()
        with deferred_stop() as is_stopping:
            fit = learner.fit(is_stopping)
        assert fit  # a stop has been raised
        storage.remove(task.folder / "progress")
        return fit
