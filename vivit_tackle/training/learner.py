"""The ViViT's learner: it runs the training loop, and saves it, times it and tells of it."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import jax
import psutil

from vivit_tackle.classifiers.interface import Fit, Task
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.config.settings import Settings
from vivit_tackle.errors import TrainingError, setting
from vivit_tackle.models.compute import first_line, is_out_of_memory
from vivit_tackle.progress import log, track_progress
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.training import compiling, curves, hosts, steps
from vivit_tackle.training.loop import Trainer
from vivit_tackle.training.resume import Checkpoints, Progress
from vivit_tackle.weights.initial import InitialWeights

_step_seconds: dict[compiling.Steps, float] = {}


class ViViTLearner:
    _progress: Progress

    def __init__(self, settings: Settings, task: Task, initial: InitialWeights) -> None:
        self._settings, self._task, self._architecture = settings, task, initial.architecture
        self._trainer = Trainer(settings, initial, task)

    def cost(self) -> tuple[float, int, int]:
        trainer, weights = self._trainer, 4 * self._architecture.weights
        with self._explaining_memory():
            if trainer.compiled not in _step_seconds:
                _step_seconds[trainer.compiled] = self.time_steps(2)
        # To score a batch is about a third of the work of training on it.
        count = self._settings.epochs * (trainer.steps_an_epoch + len(trainer.scored_batches) / 3)
        # There are two checkpoints at times, each of the weights, two moments and the best weights.
        return count * _step_seconds[trainer.compiled], weights, 2 * 4 * weights

    def warm_up(self) -> None:
        trainer = self._trainer
        with self._explaining_memory(), track_progress(f"Loading and compiling {self._task.title}"):
            saved = Checkpoints(self._task.folder).read(trainer.compiled.state_shapes, lambda h: trainer.replay(h)[0])
            if saved:
                step = f", from step {len(saved.losses) + 1}" if saved.losses else ""
                log.info("%s goes on after epoch %d%s.", self._task.title, len(saved.history), step)
            self._progress = saved or trainer.beginning()
            self._check_memory()
            trainer.compiled.evaluate  # noqa: B018  # compiles it
        hosts.agree(0)  # all have read the checkpoint before the first host may replace it

    def fit(self, is_stopping: Callable[[], bool]) -> Fit | None:
        progress, checkpoints = self._progress, Checkpoints(self._task.folder)
        del self._progress  # or the first state would stay in memory to the end
        with self._explaining_memory(), closing(checkpoints), closing(self._trainer.train(progress)) as training:
            for progress in training:
                stopping = is_stopping()
                if hosts.is_first():
                    if stopping or checkpoints.is_due():
                        checkpoints.save(progress)
                    if not progress.losses:
                        self._tell_of_epoch(progress.history)
                if stopping:
                    return None
        examples, settings = self._trainer.examples, self._settings
        transformed = sum(example.seed is not None for example in examples) if settings.augment.transforms else 0
        classifier = ViViTClassifier(self._architecture, progress.best, settings.precision)
        return Fit(classifier, progress.history, len(examples), transformed, self._trainer.compute.dtype)

    def time_steps(self, count: int, trace: Path | None = None) -> float:
        with self._explaining_memory(), track_progress(f"Compiling and timing {count} steps"):
            self._check_memory()
            compiled, batch = self._trainer.compiled, self._trainer.load("table", 0)

            def step(state: steps.State) -> steps.State:
                return compiled.train(state, steps.to_devices(compiled.mesh, batch), compiling.ANY_HYPER)[0]

            state = jax.block_until_ready(step(steps.to_devices(compiled.mesh, self._trainer.beginning().state)))
            with jax.profiler.trace(trace, create_perfetto_trace=True) if trace else nullcontext():
                began = time.perf_counter()
                for _ in range(count):
                    state = step(state)
                jax.block_until_ready(state)
                return (time.perf_counter() - began) / count

    def _check_memory(self) -> None:
        """Compiles the train step. A CPU process that outgrows its memory is killed without a word, so it is asked."""
        needed = sum(self._trainer.compiled.memory) * jax.local_device_count()
        if jax.default_backend() == "cpu" and needed > (free := psutil.virtual_memory().available):
            raise MemoryError(f"a step needs {needed / 2**30:.1f} GiB and {free / 2**30:.1f} GiB is free")

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise TrainingError(
                f"Out of memory ({first_line(error)}). Lower {setting('micro_batch')}, which is "
                f"{self._settings.micro_batch or 'automatic'}, and set {setting('remat', True)}: a step keeps its "
                "size. If that is not enough, use the small preset."
            ) from error

    def _tell_of_epoch(self, history: list[Epoch]) -> None:
        curves.write_curves(self._task.folder / "tensorboard", history)
        epoch = history[-1]
        log.log(
            logging.INFO if epoch.seconds > 10 else logging.DEBUG,  # a batch job's log has no progress bar
            f"{self._task.title} epoch {len(history)}: loss {statistics.fmean(epoch.losses):.4f}, "
            f"validation macro-F1 {epoch.validation_metrics['macro_f1']:.3f}, {epoch.seconds:.0f} s.",
        )
