"""The learner for a frozen encoder and for posture: it gathers each clip's features, and fits small heads to them."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np

from vivit_tackle.classifiers.cues import HEADS, CueClassifier, Features, Scores, features_of, has_any, stacked
from vivit_tackle.classifiers.encoder import tokens_of
from vivit_tackle.classifiers.interface import Fit, Task
from vivit_tackle.classifiers.looks import Looks
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import augment
from vivit_tackle.data.augment import Example
from vivit_tackle.errors import InputError, setting
from vivit_tackle.progress import in_parallel, log
from vivit_tackle.scoring import protocol
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.training import stacking, tuning
from vivit_tackle.training.epochs import objective_of, scored_epoch
from vivit_tackle.video.window import Cues

_LEAST_POSED = 3  # training clips of each class that must have joints


class CueLearner:
    _features: Features  # of the training examples, then of the validation clips, and then of the test clips

    def __init__(self, settings: Settings, task: Task, looks: Looks | None) -> None:
        self._settings, self._task, self._looks = settings, task, looks
        rng = np.random.default_rng([settings.seed, task.fold])
        # A clip is transformed in one way, whichever fold it is in, so that its features are worked out once.
        self._examples = [
            Example(each.record, None if each.seed is None else settings.seed * 2**32 + each.record)
            for each in augment.balance(task.partition.train, task.labels, settings.augment, rng)
        ]
        self._scored = [Example(int(record)) for record in (*task.partition.validation, *task.partition.test)]

    def cost(self) -> tuple[float, int, int]:
        """A run's folds share their features, so each is charged its share."""
        clips = len(self._task.labels) * (2 if self._settings.augment.transforms else 1)
        row = 2 * sum(block.size for blocks in self._of(self._scored[0]).values() for block in blocks)
        encoder = 4 * self._looks.encoder.architecture.weights if self._looks else 0
        return clips * self.time_steps(1) / self._settings.data.num_folds, encoder + row * len(self._examples), 0

    def warm_up(self) -> None:
        self._began, examples = time.perf_counter(), [*self._examples, *self._scored]
        self._features = stacked([each.result() for _, each in in_parallel(self._of, examples, "Features", most=4)])

    def fit(self, is_stopping: Callable[[], bool]) -> Fit | None:
        """It takes seconds, so it is never stopped."""
        task, count = self._task, len(self._examples)
        records = np.array([example.record for example in self._examples])
        train = task.partition.train
        parts = [np.isin(records, train[part]) for part in protocol.parts(task.labels[train], task.groups[train])]
        labels, levels, groups = task.labels[records], task.levels[records], task.groups[records]
        is_original = np.arange(count) < len(train)  # the copies that balance the classes are no further evidence
        heads, held_out, z_statistics = {}, {}, {}
        for name, blocks in self._features.items():
            usable = has_any(blocks)[:count]
            if name != "joints" or self._has_enough_joints(labels[usable]):
                own = [block[:count][usable] for block in blocks], levels[usable], [part[usable] for part in parts]
                held_out[name] = np.zeros(count)
                heads[name], held_out[name][usable] = tuning.fit_head(*own)
                rows = np.flatnonzero(usable & is_original)
                z_statistics[name] = tuning.compute_z_statistic(
                    [block[rows] for block in blocks], held_out[name][rows], labels[rows], groups[rows]
                )
        joinings = {
            cue: stacking.fit_head_weights(
                np.column_stack([held_out[name] for name in names]),
                labels,
                np.array([z_statistics[name] for name in names]),
            )
            for cue, names in HEADS.items()
            if heads.keys() >= set(names)
        }
        classifier = CueClassifier(self._settings.window.shape, self._looks, heads, joinings)
        scores = classifier.scores({name: [block[count:] for block in own] for name, own in self._features.items()})
        loss = np.mean(np.logaddexp(0, (1 - 2 * labels) * classifier.margins(held_out)))
        cues: Sequence[Cues] = [cue for cue in joinings if cue != "both" and self._settings.cues == "both"]
        alone = {str(cue): self._epoch(classifier, scores, cue, loss) for cue in cues}
        transformed = sum(each.seed is not None for each in self._examples) if self._settings.augment.transforms else 0
        return Fit(classifier, [self._epoch(classifier, scores, None, loss)], count, transformed, "float32", alone)

    def time_steps(self, count: int, trace: Path | None = None) -> float:
        """A step is the encoder's work on one clip and its mirror image."""
        if trace and not self._looks:
            raise InputError(f"With {setting('cues', 'posture')} no encoder runs, so there is nothing to trace.")
        clip = self._task.sight(self._scored[0].record).clip

        def step() -> object:
            return self._looks and [tokens_of(self._looks.encoder, view) for view in (clip, clip[:, :, ::-1])]

        step()
        with jax.profiler.trace(trace, create_perfetto_trace=True) if trace else nullcontext():
            began = time.perf_counter()
            for _ in range(count):
                step()
            return (time.perf_counter() - began) / count

    def _of(self, example: Example) -> Features:
        """Transforms change the pixels, and leave the joints as they were read."""
        sight = self._task.sight(example.record)
        if example.seed is not None and self._looks and self._settings.augment.transforms:
            sight = dataclasses.replace(sight, clip=augment.transform(sight.clip, self._settings.augment, example.seed))
        return features_of(sight, self._looks, self._settings.cues != "looks")

    def _has_enough_joints(self, labels: np.ndarray) -> bool:
        if np.bincount(labels, minlength=2).min() >= _LEAST_POSED:
            return True
        lack = f"{self._task.title}: fewer than {_LEAST_POSED} training clips of one class have joints"
        if self._settings.train_share < 1:
            lack += f" under {setting('train_share', self._settings.train_share)}"
        if not self._looks:
            raise InputError(f"{lack}, so there is no posture to learn from. Set {setting('cues', 'both')}.")
        log.warning("%s, so it goes by looks alone.", lack)
        return False

    def _epoch(self, classifier: CueClassifier, scores: Scores, cue: Cues | None, loss: float) -> Epoch:
        logits = np.outer(classifier.margins(scores, cue), [0, 1]).astype(np.float32)
        seconds = time.perf_counter() - self._began
        objective = objective_of(self._settings, self._task, self._examples)
        return scored_epoch([float(loss)], seconds, logits, self._task, objective)
