"""What a researcher runs: `prepare`, `train` and `sweep`.

Each checks its config before it imports the training libraries, which take seconds to load.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vivit_tackle.config.loading import Config, Overrides, load_runs
from vivit_tackle.config.settings import Settings
from vivit_tackle.errors import InputError, TrainingError, option, setting, suggest
from vivit_tackle.label_sources import LabelSource, open_label_source
from vivit_tackle.progress import log, log_progress
from vivit_tackle.storage import PathLike

if TYPE_CHECKING:  # annotations quote these names, since inspect.signature evaluates the unquoted ones
    from vivit_tackle.reporting.page import Report
    from vivit_tackle.study.results import RunResults
    from vivit_tackle.study.sweep import Study
    from vivit_tackle.tackle import Tackle


@dataclasses.dataclass(frozen=True)
class Prepared:
    tackles: list["Tackle"]
    folds: list[int]  # of each tackle; under a frozen split 0 is train, 1 val and 2 test
    preview: Path  # a picture of what the model will see


@dataclasses.dataclass(frozen=True)
class Sweep:
    trials: int  # in the whole study
    report: "Report | None" = None


@log_progress("prepare")
def prepare(
    *,
    config: Config,
    labels: PathLike | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    workdir: PathLike,
    splits: PathLike | None = None,
    grow_from: PathLike | None = None,
    overrides: Overrides = None,
) -> Prepared:
    """Checks the labels and every clip, and builds the dataset and the folds in `workdir`.

    The clips of `grow_from`, an earlier work folder, keep their folds and are not decoded again.
    """
    runs, source = load_runs(config, overrides), open_label_source(labels, videos, library)
    from vivit_tackle.study import overview, preparation

    folder, manifest = preparation.prepare(runs, source, workdir, splits, grow_from)
    overview.check_transforms(manifest, runs)
    return Prepared(manifest.clips, manifest.folds, overview.draw_preview(folder, manifest, runs))


@log_progress("train")
def train(
    *,
    config: Config,
    labels: PathLike | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    workdir: PathLike,
    splits: PathLike | None = None,
    grow_from: PathLike | None = None,
    overrides: Overrides = None,
    fold: int | None = None,
    profile: bool = False,
    **devices: Any,
) -> "RunResults":
    """Trains and scores one run, with each seed on all its folds or on `fold`, and gives the finished results.

    With `profile` it only traces a few steps. `devices` are the keywords of `training.hosts.find_devices`.
    """
    settings, *others = _runs(config, overrides, devices)
    if others:
        raise InputError("This config is a study, of several runs. Run it with sweep.")
    _check_index("fold", fold, settings.data.num_folds)
    study = open_study([settings], open_label_source(labels, videos, library), workdir, splits, grow_from, **devices)
    from vivit_tackle.study.results import read_run

    if profile:
        trace = study.workdir.root / settings.name / "profile"
        seconds = study.learner(study.trials[fold or 0]).time_steps(3, trace)
        log.info("Traced 3 steps of %.3f s each. The trace is in %s", seconds, trace)
    else:
        study.register()
        study.run([trial for trial in study.trials if fold in (None, trial.fold)])
    return read_run(study.workdir, study.manifest, study.runs[settings.name])


@log_progress("sweep")
def sweep(
    *,
    config: Config,
    labels: PathLike | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    workdir: PathLike,
    splits: PathLike | None = None,
    grow_from: PathLike | None = None,
    overrides: Overrides = None,
    runs: Sequence[str] | str | None = None,
    trial: int | None = None,
    count: bool = False,
    **devices: Any,
) -> Sweep:
    """Trains each run of a study, or those named in `runs`, on every fold, and then reports.

    With `trial` it trains only that one, and with `count` none. Neither reports. `devices` are as for `train`.
    """
    chosen = _named(_runs(config, overrides, devices), runs)
    source = open_label_source(labels, videos, library)
    trials = sum(run.trials for run in chosen)
    if count:
        return Sweep(trials)
    _check_index("trial", trial, trials)
    study = open_study(chosen, source, workdir, splits, grow_from, **devices)
    study.register()
    if trial is not None:
        study.run([study.trials[trial]])
        return Sweep(trials)
    from vivit_tackle.reporting.page import report
    from vivit_tackle.training import hosts

    study.announce()
    failures = study.run(study.trials, keep_going=True)
    written = report(workdir) if hosts.is_first() else None
    if failures:
        log.info("\n%s", written or "")
        raise TrainingError("\n  ".join(["These trials failed. Run the same sweep to try them again.", *failures]))
    return Sweep(trials, written)


def open_study(
    runs: list[Settings],
    source: LabelSource,
    workdir: PathLike,
    splits: PathLike | None,
    grow_from: PathLike | None = None,
    **devices: Any,
) -> "Study":
    """Finds the devices, prepares the data and fetches the starting weights."""
    from vivit_tackle.study import overview, preparation
    from vivit_tackle.study.sweep import Study
    from vivit_tackle.training import hosts

    hosts.find_devices(**devices)
    folder, manifest = preparation.prepare(runs, source, workdir, splits, grow_from)
    overview.check_transforms(manifest, runs, to_train_in=folder)
    return Study(folder, manifest, runs)


def _runs(config: Config, overrides: Overrides, devices: dict[str, Any]) -> list[Settings]:
    for name in devices.keys() - {"platform", "distributed", "coordinator", "num_processes", "process_id"}:
        raise InputError(f"There is no argument {name!r}. A setting goes in overrides, as in {setting('epochs', 5)}.")
    return load_runs(config, overrides)


def _check_index(name: str, index: int | None, count: int) -> None:
    if index is not None and index not in range(count):
        raise InputError(f"{option(name, index)} does not exist. Give one from 0 to {count - 1}.")


def _named(study: list[Settings], names: Sequence[str] | str | None) -> list[Settings]:
    if names is None:
        return study
    by_name = {run.name: run for run in study}
    names = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    if not names:
        raise InputError(f"{option('runs')} names no run. Leave it out to run the whole study.")
    for name in names:
        if name not in by_name:
            raise InputError(f"The study has no run {name!r}.{suggest(name, by_name)} It has: {', '.join(by_name)}.")
    return [by_name[name] for name in dict.fromkeys(names)]
