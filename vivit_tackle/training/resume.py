"""How far an unfinished trial has got, and the checkpoints that let it go on from there."""

import dataclasses
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, SupportsFloat

import jax
import numpy as np

from vivit_tackle import storage
from vivit_tackle.data.augment import Sampler
from vivit_tackle.models.vivit import Params
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.training.steps import State
from vivit_tackle.weights import arrays

FORMAT_VERSION = 2
SECONDS_BETWEEN_CHECKPOINTS = 180.0
_RECORD = "progress.json"


@dataclasses.dataclass(frozen=True)
class Progress:
    """A trial between two steps. All that is random follows from the seed and from where it stands."""

    state: State
    best: Params  # the weights of the best epoch so far, on the host
    history: list[Epoch]  # the finished epochs
    losses: list[SupportsFloat]  # of the steps since then; the last may still be on its way from the devices
    seconds: float  # spent on those steps
    sampler: Sampler


@dataclasses.dataclass(frozen=True)
class _Record:
    format_version: int
    history: list[Epoch]
    losses: list[float]
    seconds: float
    sampler: Sampler


class Checkpoints:
    """A trial's folder of checkpoints. Closing it waits until the last one is on disk."""

    def __init__(self, trial: Path) -> None:
        self._folder = trial / "progress"
        self._saving: Future[None] | None = None
        self._saved_at = time.monotonic()

    def read(self, like: State, best_epoch: Callable[[list[Epoch]], int]) -> Progress | None:
        """The latest checkpoint, if there is one."""
        latest = max(self._folder.glob("epoch_*"), default=None)
        if latest is None:
            return None
        if (latest / "history.json").exists():
            return self._read_version_1(latest, like, best_epoch)
        record = storage.read_versioned(latest / _RECORD, _Record, FORMAT_VERSION)
        state, best = arrays.read_arrays(latest / "arrays", (like, like.params))
        return Progress(state, best, record.history, list(record.losses), record.seconds, record.sampler)

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def save(self, progress: Progress) -> None:
        """Writes a checkpoint while training goes on, and only then removes older ones."""
        self.close()
        losses = [float(loss) for loss in progress.losses]
        folder = self._folder / f"epoch_{len(progress.history):07}_step_{len(losses):07}"
        if all(map(math.isfinite, losses)) and not folder.exists():
            record = _Record(FORMAT_VERSION, progress.history, losses, progress.seconds, progress.sampler)
            writer = ThreadPoolExecutor(1)
            self._saving = writer.submit(self._write, folder, record, (to_host(progress.state), progress.best))
            writer.shutdown(wait=False)
        self._saved_at = time.monotonic()

    def close(self) -> None:
        """Returns once the last checkpoint is on disk, or raises what stopped it."""
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def _write(self, folder: Path, record: _Record, tree: Any) -> None:
        storage.remove_partial(self._folder)
        with storage.atomically(folder) as partial:
            storage.write_json(partial / _RECORD, record)
            arrays.save_arrays(tree, partial / "arrays")
        for older in set(self._folder.glob("epoch_*")) - {folder}:
            storage.remove(older)

    def _read_version_1(self, latest: Path, like: State, best_epoch: Callable[[list[Epoch]], int]) -> Progress:
        """It has a folder for the last finished epoch, and another for the best."""
        history = storage.read_json(latest / "history.json", list[Epoch])
        best = self._folder / f"epoch_{best_epoch(history) + 1:07}"
        state, best_state = (arrays.read_arrays(folder / "state", like) for folder in (latest, best))
        return Progress(state, best_state.params, history, [], 0.0, "ziggurat")


def to_host[T](tree: T) -> T:
    """Copies arrays that are the same on every device, so that the next step may reuse their buffers."""
    for array in jax.tree.leaves(tree):
        array.copy_to_host_async()
    return jax.tree.map(np.array, tree)
