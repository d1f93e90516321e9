"""Times a trial's whole loop against its bare train step. Takes the flags of `vivit-tackle train`.

python -m benchmarks.whole_loop --config=run_16:small --labels=labels.csv --videos=videos --workdir=new
"""

import time

from absl import app, logging

from benchmarks.trial import define_training, one_trial
from vivit_tackle import storage
from vivit_tackle.cli import heap
from vivit_tackle.study.results import Result

_BARE_STEPS = 20
_STUDY_EPOCHS = 100 * 17


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    study, trial = one_trial({})
    learner, batch_size = study.learner(trial), study.runs[trial.run].settings.batch_size
    learner.warm_up()

    before = batch_size / learner.time_steps(_BARE_STEPS)
    began = time.perf_counter()
    study.run([trial])
    seconds = time.perf_counter() - began
    after = batch_size / learner.time_steps(_BARE_STEPS)

    result = storage.read_json(trial.result, Result)
    rate = result.train_clips * result.epochs_trained / seconds
    print(f"The bare step: {before:.1f} clips/s before the trial and {after:.1f} after, on {result.device}.")
    print(
        f"The whole trial, with validation, checkpoints and results: {rate:.1f}, or {2 * rate / (before + after):.0%}."
    )
    print(
        f"100 such trials of 17 epochs project to {_STUDY_EPOCHS * seconds / result.epochs_trained / 3600:.1f} hours."
    )


if __name__ == "__main__":
    heap.keep_freed_memory()
    define_training()
    app.run(main)
