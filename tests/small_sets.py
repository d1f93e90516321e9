"""Simulated sets of 30 to 60 clips in uneven groups, scored by the real learner, study protocol and `fit` protocol.

`python -m tests.small_sets` prints the table in docs/scores.md.
"""

import dataclasses
import functools
import tempfile
import types
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.special

from tests.driving import settings
from vivit_tackle import InputError, Tackle
from vivit_tackle.chain import judging
from vivit_tackle.chain.plan import Plan
from vivit_tackle.classifiers.interface import Fit, Task
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import folds
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.study import results
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.training.cue_learner import CueLearner

# The mean risky fraction of a group, and the concentration of its beta distribution. At 0.5 most groups have one class.
CLASS_DISTRIBUTIONS = [(0.5, 50), (0.5, 0.5), (0.3, 2), (0.3, 0.5)]
# Each head's feature count, and the fraction of the variance that the group explains.
HEAD_FEATURES = {"tokens": (60, 0.7), "flow": (20, 0.4), "joints": (40, 0.3)}
USEFUL_HEADS = {"looks": "tokens", "posture": "joints", None: None}
EFFECT_SIZE = 1.6  # in SDs, along one latent direction that a quarter of the useful head's features share
EPOCH_COUNT = 4


class StoredFeatureLearner(CueLearner):
    """The real cue learner, on a task whose `sight` returns features, so that no encoder runs."""

    def _of(self, example):
        return self._task.sight(example.record)


@dataclasses.dataclass
class SimulatedViViTLearner:
    """Its margins depend on the clip and the group. Their offset follows the class ratio and varies between epochs."""

    task: Task
    seed: int
    effect_size: float

    def warm_up(self):
        pass

    def fit(self, is_stopping):
        task, rng = self.task, np.random.default_rng([self.seed, self.task.fold])
        prior = scipy.special.logit(task.labels[task.partition.train].mean())
        persistent = self.effect_size * (task.labels - 0.5) + draw_grouped_noise(task.groups, 1, 0.5, rng)[:, 0]
        history = []
        for _ in range(EPOCH_COUNT if task.last_epoch is None else task.last_epoch + 1):
            margins = 0.2 * (persistent + rng.normal(0, 0.5, len(persistent))) + prior + rng.normal(0, 0.3)
            logits = np.outer(margins, [0, 1])
            scored = (logits[records].tolist() for records in (task.partition.validation, task.partition.test))
            history.append(Epoch([0.0], 1.0, 0.0, {}, *scored))
        return Fit(logits, history, len(task.partition.train), 0, "float32")  # the logits stand in for a classifier


def draw_grouped_noise(groups, feature_count, group_variance, rng):
    group_noise = rng.normal(size=(groups.max() + 1, feature_count))[groups]
    return np.sqrt(group_variance) * group_noise + np.sqrt(1 - group_variance) * rng.normal(size=group_noise.shape)


def draw_layout(seed):
    """Returns each clip's label, group and fold."""
    rng = np.random.default_rng(seed)
    risky_fraction, concentration = CLASS_DISTRIBUTIONS[seed % len(CLASS_DISTRIBUTIONS)]
    while True:
        group_count = rng.integers(6, 20)
        groups = rng.choice(group_count, rng.integers(30, 61), p=rng.dirichlet(np.full(group_count, 2)))
        fractions = rng.beta(concentration * risky_fraction, concentration * (1 - risky_fraction), group_count)
        labels = (rng.random(len(groups)) < fractions[groups]).astype(int)
        try:
            fold_indices = folds.cross_validation(labels, groups, int(rng.integers(3, 6)))
        except InputError:  # too few groups of one class for the folds
            continue
        # The posture head needs 3 training clips of each class.
        if all(np.bincount(labels[fold_indices != fold]).min() >= 3 for fold in set(fold_indices)):
            return labels, groups, fold_indices


@dataclasses.dataclass
class SmallSet:
    """With `useful_cue=None` nothing predicts the label."""

    seed: int
    kind: str  # cues or vivit
    useful_cue: str | None = None

    def __post_init__(self):
        self.labels, self.groups, self.folds = draw_layout(self.seed)
        self.settings: Settings = settings("run_orig:athlete" if self.kind == "cues" else "run_orig:tiny")
        self.clips = [Tackle(f"{index}.mp4", label=label, digest=str(index)) for index, label in enumerate(self.labels)]
        self.fits = {}  # by fold. `fit` and a study train the same folds, so a study reuses those of `run_fit`.
        rng, self.features = np.random.default_rng([self.seed, 1]), {}
        for head, (feature_count, group_variance) in HEAD_FEATURES.items():
            values = draw_grouped_noise(self.groups, feature_count, group_variance, rng)
            if head == USEFUL_HEADS[self.useful_cue]:
                latent = EFFECT_SIZE * self.labels[:, None] + draw_grouped_noise(self.groups, 1, 0.2, rng)
                values[:, : feature_count // 4] = 0.6 * values[:, : feature_count // 4] + 0.8 * latent
            self.features[head] = np.stack([values, values], axis=1).astype(np.float32)

    def __getitem__(self, record):
        return {head: [values[record]] for head, values in self.features.items()}

    def make_learner(self, task):
        if self.kind == "cues":
            learner = StoredFeatureLearner(self.settings, task, None)
        else:
            learner = SimulatedViViTLearner(task, self.seed, EFFECT_SIZE if self.useful_cue else 0)
        return types.SimpleNamespace(
            warm_up=learner.warm_up, fit=lambda is_stopping: self.fits.setdefault(task.fold, learner.fit(is_stopping))
        )

    def train_fold(self, partition, fold):
        learner = self.make_learner(Task(self.__getitem__, self.labels, self.groups, partition, fold, Path(), "fold"))
        learner.warm_up()
        return learner.fit(lambda: False)

    def run_study(self):
        """Returns each fold's held-out metrics, of the whole model under "all" and of each cue alone."""
        manifest = Manifest(self.settings.data, "session", self.clips, self.groups.tolist(), self.folds.tolist())
        fold_metrics = []
        for fold in range(self.folds.max() + 1):
            fit = self.fits.get(fold) or self.train_fold(manifest.partition(fold), fold)
            histories = {"all": fit.history} | {cue: [epoch] for cue, epoch in fit.cues.items()}
            score = functools.partial(results.score_fold, manifest, self.settings, fold)
            fold_metrics.append({name: score(history).held_out.metrics for name, history in histories.items()})
        return fold_metrics

    def run_fit(self, directory):
        groups = dict(zip(self.clips, self.groups.tolist(), strict=True))
        plan = Plan(types.SimpleNamespace(tackles=self.clips), None, "session", groups, self.folds)
        records = list(range(len(self.clips)))
        sights = types.SimpleNamespace(
            __getitem__=self.__getitem__, tackles=records, as_found=dict(zip(records, records, strict=True))
        )
        rule = judging.make_decision_rule(self.settings)
        with mock.patch.object(judging, "keep", lambda key, compute, *_: compute()):
            return judging.Judging(plan, sights, self.make_learner, directory, "", None, rule).fit_final_model()


def average_study_metric(studies, metric, cue="all"):
    return np.mean([np.mean([fold[cue][metric] for fold in study]) for study in studies])


def measure_balanced_accuracy_without_signal(kind, seeds, directory):
    sets = [SmallSet(seed, kind) for seed in seeds]
    in_fit = np.mean([each.run_fit(directory).chained.metrics["balanced_accuracy"] for each in sets])
    return {"fit": in_fit, "study": average_study_metric([each.run_study() for each in sets], "balanced_accuracy")}


def measure_with_useful_cue(useful_cue, seeds):
    studies = [SmallSet(seed, "cues", useful_cue).run_study() for seed in seeds]
    return {
        "useful_roc_auc": average_study_metric(studies, "roc_auc", useful_cue),
        "roc_auc": average_study_metric(studies, "roc_auc"),
        "balanced_accuracy": average_study_metric(studies, "balanced_accuracy"),
    }


def print_table(seeds=range(1000, 1040)):
    def print_row(title, figures):
        print(title, *(f"{name} {value:.3f}" for name, value in figures.items()), sep="\t", flush=True)

    with tempfile.TemporaryDirectory() as directory:
        for kind in ("vivit", "cues"):
            print_row(f"{kind}, no signal", measure_balanced_accuracy_without_signal(kind, seeds, Path(directory)))
    for cue in ("posture", "looks"):
        print_row(f"only {cue} is useful", measure_with_useful_cue(cue, seeds))


if __name__ == "__main__":
    print_table()
