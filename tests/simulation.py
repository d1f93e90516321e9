"""Whole studies of made-up logits, through the real protocol and analysis.

`python -m tests.simulation` prints the table in docs/scores.md, on TackleNet's labels and sessions.
"""

import dataclasses
import functools
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.stats

from tests.driving import SHARED
from vivit_tackle import Tackle, read_labels
from vivit_tackle.config import loading
from vivit_tackle.data import folds
from vivit_tackle.scoring import comparison, metrics, protocol
from vivit_tackle.study import analysis
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.results import Result, RunResults

EPOCHS = 17
NOISY_RUNS = [f"run_{number}" for number in range(10, 19)]


def made_up_rows():
    """As many clips and sessions as TackleNet has. In half of the sessions a fifth are risky, and in the rest half."""
    rng = np.random.default_rng(0)
    sessions = np.sort(rng.integers(30, size=737))
    labels = rng.random(737) < np.where(sessions % 2, 0.2, 0.5)
    return [Tackle(f"{n}.mp4", 0, label=int(labels[n]), session=f"day {sessions[n]}") for n in range(737)]


class Simulation:
    """`shared` is the share of a clip's lasting noise that all of a run's seeds have in common. `luck` is the SD of the
    signal that a seed gains or loses in all its folds, by chance."""

    def __init__(self, split, rows, repeats=1, shared=0, luck=0):
        self.shared, self.luck = shared, luck
        clips = [dataclasses.replace(row, digest=row.filename) for row in rows]
        self.runs = loading.load_runs("taguchi_l18", {"split": split, "repeats": repeats})
        labels, groups = np.array([clip.label for clip in clips]), folds.groups(clips, "session")
        places = folds.cross_validation(labels, groups if split == "grouped" else np.arange(len(clips)), 5)
        self.manifest = Manifest(self.runs[0].data, "session", clips, groups.tolist(), places.tolist())
        # A fold's parts are the same in every trial, and drawing them is most of the cost.
        parts = protocol.parts
        self._parts = functools.cache(lambda labels, groups: parts(np.array(labels), np.array(groups)))

    def run(self, settings, signal, rng):
        """Risky clips score `signal` SDs above safe ones. Half the variance of a clip's noise lasts over epochs."""
        record = RunResults(settings, "random", Path())
        common = np.sqrt(self.shared) * rng.standard_normal(737) if self.shared else np.zeros(737)
        signals = rng.normal(signal, self.luck, settings.repeats) if self.luck else [signal] * settings.repeats
        for number in range(settings.trials):
            repeat, fold = divmod(number, 5)
            clips = self.manifest.partition(fold).validation
            labels, lasting = self.manifest.labels[clips], np.sqrt(1 - self.shared) * rng.standard_normal(len(clips))
            noise = (common[clips] + lasting + rng.standard_normal((EPOCHS, len(labels)))) / np.sqrt(2)
            logits = np.stack([np.zeros_like(noise), signals[repeat] * (labels - 0.5) + noise], axis=-1)
            with mock.patch.object(protocol, "parts", lambda *arrays: self._parts(*map(tuple, arrays))):
                held_out = self.manifest.score_held_out(fold, logits, logits[:, :0], protocol.DecisionRule())
            as_published = protocol.score_at(labels, logits, protocol.EarlyStopping().choose(labels, logits))
            record.scored[number] = held_out
            # scikit-learn's areas would be most of the work, and of them only the held-out ROC AUC is read here.
            ranks = scipy.stats.rankdata(held_out.rank)
            area = 0.5 + (ranks[labels == 1].mean() - ranks[labels == 0].mean()) / len(labels)
            measured = metrics.of_flags(labels, held_out.flagged) | {"roc_auc": area, "pr_auc": 0.0}
            flags = metrics.of_flags(labels, as_published.flagged)
            record.results[number] = Result(
                measured, measured | flags, 1, 0.5, EPOCHS, 0, 0, 0, 0, 0, "", "", {}, {}, 0.5
            )
        return record

    def studies(self, count, seed, signals=None):
        rng = np.random.default_rng(seed)
        for _ in range(count):
            runs = {run.name: self.run(run, (signals or {}).get(run.name, 0), rng) for run in self.runs}
            yield self.analysed(runs)

    def analysed(self, runs):
        with mock.patch.object(comparison, "DRAWS", 300):
            return analysis.analyse(self.manifest, runs)

    def signal_worth(self, sds, null_studies):
        """The signal that lifts a run's mean held-out macro-F1 by this many of its SDs in these studies."""
        null, rng, trial = means(null_studies, "macro_f1"), np.random.default_rng(0), 0.2
        lifted = np.mean([self.run(self.runs[0], trial, rng).values("held_out", "macro_f1") for _ in range(150)])
        return trial * sds * null.std() / (lifted - null.mean())


def means(studies, metric, protocol="held_out"):
    return np.array([scores[protocol][metric].mean for study in studies for scores in study.summaries.values()])


def finds_noise(study):
    noise = study.anova.effects[0]
    return noise.is_clear and noise.best is True


def figures(simulation, null, signal):
    count = len(null)
    by_factor = list(simulation.studies(count // 2, 2, dict.fromkeys(NOISY_RUNS, signal)))
    by_run = list(simulation.studies(count // 2, 3, {"run_15": signal}))
    truth = means(null, "macro_f1").mean()
    intervals = [study.held_out(run).interval for study in null for run in study.runs]
    return {
        "held-out ROC AUC": means(null, "roc_auc").mean(),
        "held-out risky + safe recall": (means(null, "risky_recall") + means(null, "safe_recall")).mean(),
        "as published": sum(means(null, name, "as_published").mean() for name in ("risky_recall", "safe_recall")),
        "intervals that hold the true macro-F1": np.mean([low <= truth <= high for low, high in intervals]),
        "names a winner": np.mean([study.is_winner for study in null]),
        "names a factor": np.mean([any(effect.is_clear for effect in study.anova.effects) for study in null]),
        "planted in a factor: found": np.mean([finds_noise(study) for study in by_factor]),
        "planted in one run: it leads": np.mean([study.leader == "run_15" for study in by_run]),
        "planted in one run: it wins": np.mean([study.leader == "run_15" and study.is_winner for study in by_run]),
    }


def columns(split):
    """The planted signal is the same in all: three SDs of the mean of a run with one seed."""
    rows, signal = read_labels(SHARED / "tacklenet" / "annotations_satt_fpoc.csv"), None
    kinds = {"1 seed": {}, "3 seeds": {"repeats": 3}, "3 alike": {"repeats": 3, "shared": 0.5, "luck": 0.1}}
    for title, kind in kinds.items():
        simulation = Simulation(split, rows, **kind)
        null = list(simulation.studies(100, seed=1))
        signal = signal or simulation.signal_worth(3, null)
        yield title, figures(simulation, null, signal)


if __name__ == "__main__":
    for split in ("paper", "grouped"):
        for title, column in columns(split):
            for name, value in column.items():
                print(f"{split:9}{title:9}{name:40}{value:.3f}", flush=True)
