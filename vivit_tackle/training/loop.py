"""Trains one fold, step by step. All that is random follows from the seed, the fold and the epoch."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Generator, Iterator

import jax
import numpy as np
from jaxtyping import Float

from vivit_tackle.classifiers.interface import Task
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import augment, pipeline
from vivit_tackle.errors import TrainingError, setting
from vivit_tackle.models.compute import Compute
from vivit_tackle.models.vivit import ViViT
from vivit_tackle.progress import track_progress
from vivit_tackle.scoring.protocol import EarlyStopping, Epoch
from vivit_tackle.training import compiling, hosts, steps
from vivit_tackle.training.epochs import objective_of, scored_epoch
from vivit_tackle.training.resume import Progress, to_host
from vivit_tackle.weights.initial import InitialWeights

Batches = Iterator[steps.Batch]

# Separate streams, so that the runs of a study share a fold's head and its choice of copies.
_WEIGHTS, _BALANCE, _EPOCH, _JITTER = range(4)


class Diverged(TrainingError):
    pass


class Trainer:
    def __init__(self, settings: Settings, initial: InitialWeights, task: Task) -> None:
        self.settings, self.initial, self.task = settings, initial, task
        self.compute = Compute.on_this_device(settings.precision, settings.remat)
        self.examples = augment.balance(task.partition.train, task.labels, settings.augment, self._rng(_BALANCE))
        scored = [augment.Example(int(record)) for record in (*task.partition.validation, *task.partition.test)]
        self.scored_batches = pipeline.in_batches(scored, settings.batch_size)
        self.steps_an_epoch = math.ceil(len(self.examples) / settings.batch_size)
        self._batches_an_epoch = self.steps_an_epoch + len(self.scored_batches)
        self._validation_labels = task.labels[task.partition.validation]
        self._objective = objective_of(settings, task, self.examples)
        rates = steps.learning_rates(settings.learning_rate, settings.warmup, settings.epochs * self.steps_an_epoch)
        self._rates = rates.reshape(settings.epochs, -1)
        self._plan = functools.lru_cache(maxsize=4)(self._plan_epoch)

    @functools.cached_property
    def compiled(self) -> compiling.Steps:
        model = ViViT(self.initial.architecture, self.compute, self.settings.dropout)
        return compiling.for_these_devices(model, self.settings.batch_size, self.settings.micro_batch)

    def beginning(self) -> Progress:
        """A trial before its first step."""
        params = self.initial.params(self._rng(_WEIGHTS))
        return Progress(steps.initial_state(params), params, [], [], 0.0, "table")

    def train(self, progress: Progress) -> Generator[Progress]:
        """Goes on to the last epoch, and yields the trial after every batch and at the end of every epoch.

        The state that is yielded is used up by the next step.
        """
        mesh, done = self.compiled.mesh, len(progress.history) * self._batches_an_epoch + len(progress.losses)
        progress = dataclasses.replace(progress, state=steps.to_devices(mesh, progress.state))
        # One stream for all the epochs, so that none waits for its first batch.
        load = functools.partial(self.load, progress.sampler)
        with pipeline.reading(load, range(done, self.settings.epochs * self._batches_an_epoch)) as loaded:
            batches = (steps.to_devices(mesh, batch) for batch in loaded)
            stops = bool(progress.history) and self.replay(progress.history)[1]
            while not stops and len(progress.history) < self.settings.epochs:
                progress = yield from self._train_epoch(progress, batches)
                progress = yield from self._end_epoch(progress, batches)
                best, stops = self.replay(progress.history)
                if best == len(progress.history) - 1:
                    progress = dataclasses.replace(progress, best=to_host(progress.state.params))
                yield progress

    def replay(self, history: list[Epoch]) -> tuple[int, bool]:
        """The best epoch so far, and whether training stops early."""
        if self.task.last_epoch is not None:
            return len(history) - 1, len(history) > self.task.last_epoch
        logits = np.array([epoch.validation_logits for epoch in history])
        return EarlyStopping.of(self.settings).replay(self._validation_labels, logits)

    def _train_epoch(self, progress: Progress, batches: Batches) -> Generator[Progress, None, Progress]:
        """The steps that are left of an epoch."""
        epoch, done = len(progress.history), len(progress.losses)
        began = time.perf_counter() - progress.seconds
        title = self._format_title(epoch)
        with track_progress(title, "step", self.steps_an_epoch, initial=done, show_bar=hosts.is_first()) as activity:
            _, hypers = self._plan(epoch)
            for hyper in hypers[done:]:
                state, loss = self.compiled.train(progress.state, next(batches), hyper)
                # Waiting only for the step before keeps the devices busy while the next batch is sent.
                for before in jax.block_until_ready(progress.losses[-1:]):
                    activity.update(detail=f"loss={self._finite(float(before), epoch):.4f}")
                seconds = time.perf_counter() - began
                progress = dataclasses.replace(progress, state=state, losses=[*progress.losses, loss], seconds=seconds)
                yield progress
        return progress

    def _end_epoch(self, progress: Progress, batches: Batches) -> Generator[Progress, None, Progress]:
        """Scores the validation and test clips, and adds the epoch to the history."""
        began = time.perf_counter() - progress.seconds
        padded: list[jax.Array] = []
        title, total = f"{self._format_title(len(progress.history))} validation", len(self.scored_batches)
        with track_progress(title, "step", total, show_bar=hosts.is_first(), delay=1) as activity:
            for batch in itertools.islice(batches, total):
                padded.append(self.compiled.evaluate(progress.state.params, batch))
                jax.block_until_ready(padded[-2:-1] or progress.losses[-1])
                activity.update()
                yield progress
        logits = np.concatenate(
            [np.asarray(part)[: len(real)] for part, real in zip(padded, self.scored_batches, strict=True)]
        )
        history = [*progress.history, self._epoch(progress, logits, time.perf_counter() - began)]
        return dataclasses.replace(progress, history=history, losses=[], seconds=0.0)

    def _epoch(self, progress: Progress, scored: Float[np.ndarray, "clips 2"], seconds: float) -> Epoch:
        finite = functools.partial(self._finite, epoch=len(progress.history))
        losses = [finite(float(each)) for each in progress.losses]
        finite(float(scored.sum()))
        epoch = scored_epoch(losses, seconds, scored, self.task, self._objective)
        finite(epoch.validation_loss)
        return epoch

    def load(self, sampler: augment.Sampler, index: int) -> steps.Batch:
        """This host's share of a batch. Batches are counted from the start of the trial, those to score included."""
        epoch, index = divmod(index, self._batches_an_epoch)
        (batches, _), share = self._plan(epoch), self.compiled.own_share
        examples, size = batches[index][share], share.stop - share.start
        labels = np.zeros(size, np.int32)
        labels[: len(examples)] = self.task.levels[[example.record for example in examples]]
        clips = pipeline.load_clips(examples, size, self.task.sight, self.settings, sampler)
        return steps.Batch(clips, labels, np.arange(size) < len(examples))

    def _plan_epoch(self, epoch: int) -> tuple[list[list[augment.Example]], list[steps.Hyper]]:
        """The batches to train on followed by those to score, and each step's hyperparameters."""
        settings, rng = self.settings, self._rng(_EPOCH, epoch)
        jitter = settings.contact_jitter
        shifts = self._rng(_JITTER, epoch).integers(-jitter, jitter + 1, len(self.examples)).tolist()
        moved = [dataclasses.replace(each, shift=shift) for each, shift in zip(self.examples, shifts, strict=True)]
        batches = pipeline.in_batches(moved, settings.batch_size, shuffle_seed=int(rng.integers(2**31)))
        hypers = [
            steps.Hyper(
                learning_rate=rate,
                weight_decay=np.float32(settings.weight_decay),
                clip_norm=np.float32(settings.clip_norm),
                objective=self._objective,
                dropout_seed=rng.integers(2**32, dtype=np.uint32),
            )
            for rate in self._rates[epoch]
        ]
        return batches + self.scored_batches, hypers

    def _format_title(self, epoch: int) -> str:
        return f"{self.task.title} epoch {epoch + 1}/{self.settings.epochs}"

    def _finite(self, loss: float, epoch: int) -> float:
        if not math.isfinite(loss):
            other = f", or set {setting('precision', 'float32')}" if self.compute.dtype != "float32" else ""
            raise Diverged(
                f"The loss is not finite ({loss}) in epoch {epoch + 1}, so this fold must start again. Lower "
                f"{setting('learning_rate')}, which is {self.settings.learning_rate:g}{other}. If other folds have "
                f"finished, also give a new {setting('name')}."
            )
        return loss

    def _rng(self, stream: int, epoch: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self.task.fold, stream, epoch])
