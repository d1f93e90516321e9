"""Runs trials one after another. Any number of processes may do so in one work folder."""

import functools
import shutil
from collections.abc import Sequence

import humanize
import jax
import numpy as np

from vivit_tackle import storage
from vivit_tackle.classifiers.interface import Learner, Task
from vivit_tackle.config.settings import Settings
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.errors import InputError, TrainingError, setting
from vivit_tackle.progress import log, progress_bar
from vivit_tackle.study import overview
from vivit_tackle.study import trial as trials
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import Run, Trial, Workdir
from vivit_tackle.training import hosts, learners
from vivit_tackle.training.loop import Diverged
from vivit_tackle.weights import initial


class Study:
    """Runs in a prepared work folder. They share one reading of each dataset and of each set of starting weights."""

    def __init__(self, workdir: Workdir, manifest: Manifest, runs: Sequence[Settings]) -> None:
        self.workdir, self.manifest = workdir, manifest
        # Every run's first seed comes before any second, so to raise `repeats` only adds numbers at the end.
        asked = (trial for run in runs for trial in workdir.trials(run)[: run.trials])
        self.trials = sorted(asked, key=lambda trial: trial.repeat)
        self._settings = {run.name: run for run in runs}
        self._learners = functools.lru_cache(1)(
            functools.partial(learners.learners_for, load=functools.cache(initial.load))
        )
        self._dataset = functools.cache(
            lambda window: Dataset(workdir.dataset_folder(manifest, window), window.follows)
        )
        self.runs = {run.name: self._run(run) for run in runs}

    def learner(self, trial: Trial) -> Learner:
        return self._learners(self._of(trial)).of_task(self._task(trial))

    def register(self) -> None:
        """Enters the runs in the work folder, before any is trained."""
        if self.workdir.register(list(self.runs.values())):
            overview.draw_preview(self.workdir, self.manifest, list(self._settings.values()))

    def run(self, todo: Sequence[Trial], keep_going: bool = False) -> list[str]:
        """Runs each trial that is neither finished nor taken. With `keep_going`, gives a line for each failure."""
        failures, finished = [], 0
        for trial in progress_bar(todo, "Training", "trial", show_bar=False):
            try:
                run, task, own = self.runs[trial.run], self._task(trial), self._learners(self._of(trial))
                outcome = trials.run_trial(self.workdir, self.manifest, run, trial, task, own)
            except Exception as error:
                # After a fault on one host, the hosts are out of step and none can go on.
                out_of_step = jax.process_count() > 1 and not isinstance(error, Diverged)
                if not keep_going or out_of_step or storage.is_disk_full(error):
                    raise
                is_foreseen = isinstance(error, InputError | TrainingError | OSError)
                failures.append(f"{trial}: {error if is_foreseen else repr(error)}")
                log.error("Failed: %s", failures[-1], exc_info=not is_foreseen)
                continue
            finished += outcome == trials.Outcome.ALREADY_FINISHED
            if outcome == trials.Outcome.TAKEN:
                log.info("%s is running in another process.", trial)
        if finished:
            log.info("%d of %d trials were already finished.", finished, len(todo))
        return failures

    def announce(self) -> None:
        """Says how much time and disk the unfinished trials need."""
        left = [trial for trial in self.trials if not trial.result.exists()]
        if not left:
            return
        seconds, models, scratch = zip(*(self.learner(trial).cost() for trial in left), strict=True)
        kept = (size for trial, size in zip(left, models, strict=True) if self._settings[trial.run].keep_weights)
        needed, free = sum(kept) + max(scratch), shutil.disk_usage(self.workdir.root).free
        time = humanize.precisedelta(max(sum(seconds), 60), "minutes", format="%.0f")
        log.info(
            f"{len(left)} trials to run: about {time} of steps on {hosts.describe_devices()} if "
            f"none stops early, and {humanize.naturalsize(needed)} of disk ({humanize.naturalsize(free)} is free)."
        )
        if needed > free:
            log.warning("That will not fit. Free some space, or set %s.", setting("keep_weights", False))

    def _of(self, trial: Trial) -> Settings:
        return self._settings[trial.run].of_repeat(trial.repeat)

    def _task(self, trial: Trial) -> Task:
        manifest, settings = self.manifest, self._of(trial)
        sight, groups = self._dataset(settings.stored_window).sight, np.array(manifest.groups)
        partition = manifest.partition_for(settings, trial.fold)
        scores = learners.scores_to_learn(settings, manifest.clips)
        return Task(sight, manifest.labels, groups, partition, trial.fold, trial.folder, str(trial), scores=scores)

    def _run(self, settings: Settings) -> Run:
        own, folds = self._learners(settings), range(self.manifest.settings.num_folds)
        held_out = (clip for fold in folds for clip in self.manifest.held_out_clips(fold))
        if seen := sum(clip.digest in own.seen_videos for clip in held_out):
            log.warning("%s starts from weights trained on %d of the clips that will score it.", settings.name, seen)
        return Run(settings, own.init_digest)
