"""Times how fast the host feeds a trial whose steps are only a wait. Takes the flags of `vivit-tackle train`.

python -m benchmarks.feeding --config=run_13 --config.epochs=3 --labels=labels.csv --videos=videos --workdir=new
"""

import resource
import time
from typing import Any
from unittest import mock

import joblib
import numpy as np
from absl import app, flags, logging

from benchmarks.trial import define_training, one_trial
from vivit_tackle import storage
from vivit_tackle.cli import heap
from vivit_tackle.study.results import Result
from vivit_tackle.training import compiling, resume, steps

_WAIT = flags.DEFINE_float("wait", 0.02, "Seconds that a step takes. 0.02 is quicker than any card.")


def _train(state: steps.State, *_: Any) -> tuple[steps.State, np.float32]:
    time.sleep(_WAIT.value)
    return state, np.float32(0)


def _evaluate(_: Any, batch: steps.Batch) -> np.ndarray:
    time.sleep(_WAIT.value / 3)
    return np.zeros((len(batch.real), 2), np.float32)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    sizes = {"width": 8, "depth": 1, "heads": 1, "mlp_width": 8, "patch": 16}
    study, trial = one_trial({"init": "random", "random_model": sizes})
    with (
        mock.patch.multiple(
            compiling.Steps, train=staticmethod(_train), evaluate=staticmethod(_evaluate), memory=(0, 0)
        ),
        mock.patch.object(resume.Checkpoints, "save", autospec=True, side_effect=resume.Checkpoints.save) as save,
    ):
        began, cpu_before = time.perf_counter(), _cpu_seconds()
        study.run([trial])
        seconds, cpu_seconds = time.perf_counter() - began, _cpu_seconds() - cpu_before

    result = storage.read_json(trial.result, Result)
    clips, cores = result.train_clips * result.epochs_trained, joblib.cpu_count()
    print(
        f"{result.epochs_trained} epochs of {result.train_clips} clips, {result.transformed_clips} of them transformed."
    )
    print(f"With validation and results, {clips / seconds / cores:.0f} clips/s for each of {cores} cores.")
    print(f"That is {clips / cpu_seconds:.0f} a CPU-second. {save.call_count} checkpoints in {seconds:.0f} s.")


if __name__ == "__main__":
    heap.keep_freed_memory()
    define_training()
    app.run(main)
