"""Takes one trial from wherever it stands to its result."""

import contextlib
import enum
import importlib.metadata
import platform
import statistics

from vivit_tackle import storage
from vivit_tackle.classifiers.interface import Fit, Task
from vivit_tackle.classifiers.model import Model, Training
from vivit_tackle.classifiers.traits import familiarity_of
from vivit_tackle.config.settings import Settings
from vivit_tackle.progress import log
from vivit_tackle.scoring.evidence import Evidence
from vivit_tackle.study import results
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import Run, Trial, Workdir
from vivit_tackle.training import hosts
from vivit_tackle.training.learners import Learners
from vivit_tackle.training.loop import Diverged
from vivit_tackle.training.stopping import deferred_stop
from vivit_tackle.weights import model_folder
from vivit_tackle.weights.pose import load_pose

_RECORDED_PACKAGES = ("vivit-tackle", "jax", "flax", "optax", "numpy", "scikit-learn", "av")


class Outcome(enum.IntEnum):
    TRAINED = enum.auto()
    ALREADY_FINISHED = enum.auto()
    TAKEN = enum.auto()  # by another process


def run_trial(workdir: Workdir, manifest: Manifest, run: Run, trial: Trial, task: Task, learners: Learners) -> Outcome:
    learner = learners.of_task(task)
    with workdir.claim(trial, run, manifest) if hosts.is_first() else contextlib.nullcontext(False) as mine:
        outcome = Outcome.ALREADY_FINISHED if trial.result.exists() else Outcome.TRAINED if mine else Outcome.TAKEN
        outcome = Outcome(hosts.agree(outcome))
        try:
            if outcome == Outcome.TRAINED:
                learner.warm_up()
                with deferred_stop() as is_stopping:
                    if (fit := learner.fit(is_stopping)) and mine:
                        _finish(trial, manifest, run.settings, task, fit, learners.seen_videos)
        except Diverged:
            if mine:  # going on would diverge again, and the mend is a setting that these epochs would forbid
                storage.remove(trial.progress)
            raise
        if mine:
            storage.remove(trial.progress)
            storage.remove_partial(trial.folder)
    return outcome


def _finish(
    trial: Trial, manifest: Manifest, settings: Settings, task: Task, fit: Fit, seen_videos: frozenset[str]
) -> None:
    """Writes the trial's scores, its model and, last of all, its result."""
    partition = task.partition
    scores = results.score_fold(manifest, settings, trial.fold, fit.history)
    choice, held_out = scores.model_choice, scores.held_out
    results.write_scores(trial, manifest, fit.history, held_out)

    storage.remove(trial.folder / "model")  # a killed process may have got this far
    if settings.keep_weights:
        trained = {manifest.clips[record].digest for record in partition.train} | seen_videos
        validated = {manifest.clips[record].digest for record in partition.validation}
        training = Training(
            settings.window,
            choice.threshold,
            sorted(trained),
            sorted(validated) if settings.has_epochs else [],  # small heads select nothing on them
            settings.data.num_folds,
            manifest.target,
        )
        evidence = Evidence.of(held_out, manifest.ranked(trial.fold, held_out), flattered=bool(trained & validated))
        network = load_pose(settings.pose_init) if settings.window.follows else None
        clips = manifest.data_key, manifest.following_key
        familiarity = familiarity_of(fit.classifier, task.sight, settings.stored_window, manifest.clips, clips)
        model = Model([fit.classifier], training, evidence, network, familiarity)
        model_folder.save_model(model, trial.folder / "model")

    result = results.Result(
        held_out=held_out.metrics,
        as_published=scores.as_published.metrics,
        epoch=choice.epoch + 1,
        threshold=choice.threshold,
        epochs_trained=len(fit.history),
        train_clips=fit.train_clips,
        transformed_clips=fit.transformed_clips,
        validation_clips=len(partition.validation),
        seen_before=sum(clip.digest in seen_videos for clip in manifest.held_out_clips(trial.fold)),
        clips_per_second=fit.train_clips / statistics.median(epoch.seconds for epoch in fit.history),
        device=hosts.describe_devices(),
        precision=fit.precision,
        versions={"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _RECORDED_PACKAGES},
        cues={
            cue: results.score_fold(manifest, settings, trial.fold, [own]).held_out.metrics
            for cue, own in fit.cues.items()
        },
        as_published_threshold=scores.published_choice.threshold,
    )
    storage.write_json(trial.result, result)
    log.info(
        f"{trial}: held-out ROC AUC {result.held_out['roc_auc']:.3f} and {manifest.target.flagged} recall "
        f"{result.held_out['risky_recall']:.3f}"
        + f"; epoch {result.epoch} of {result.epochs_trained}, {result.clips_per_second:.3g} clips/s"
        * settings.has_epochs
        + "."
    )
