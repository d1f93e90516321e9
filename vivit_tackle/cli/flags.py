"""Every flag, with its type and its help. A flag has the name of the keyword that it becomes."""

from collections.abc import Iterable
from typing import Any

from absl import flags

from vivit_tackle.errors import InputError

_DEFINE: Any = {bool: flags.DEFINE_bool, int: flags.DEFINE_integer, float: flags.DEFINE_float, str: flags.DEFINE_string}

FLAGS: dict[str, tuple[type, str]] = {
    "config": (
        str,
        "A config's name or file, then :paper (the default), :athlete, :small or :tiny, as in run_15:small. "
        "Change any setting with --config.KEY=VALUE, as in --config.epochs=5.",
    ),
    "labels": (str, "The label sheet, CSV or xlsx."),
    "videos": (str, "The folder that the sheet's video names are under."),
    "workdir": (str, "The folder for the dataset, the folds and the results."),
    "splits": (str, "With --config.split=frozen: a sheet that gives each video's split."),
    "grow_from": (str, "An earlier work folder. Its clips keep their folds, and are not decoded again."),
    "fold": (int, "Train only this fold, from 0."),
    "profile": (bool, "Only trace a few steps, to WORKDIR/RUN/profile."),
    "runs": (str, "Only these runs of the study, as in run_15,run_orig."),
    "trial": (
        int,
        "Only trial N, from 0 and with no report. They count through the folds, then the runs, then the seeds.",
    ),
    "count": (bool, "Only print the number of trials, to size a job array."),
    "platform": (str, "gpu or tpu: stop if JAX finds none."),
    "distributed": (bool, "Span each trial over all the hosts of a TPU pod or Slurm job."),
    "coordinator": (str, "Elsewhere: HOST:PORT of process 0, with the next two flags."),
    "num_processes": (int, "How many processes share the trial."),
    "process_id": (int, "Which of them this is, from 0."),
    "checkpoint": (str, "A model file. Or the folder of a model, a fold, or a run, whose folds are averaged."),
    "finder": (str, "A model file, or the WORKDIR/finder that train-finder wrote. none leaves a checkpoint's own out."),
    "out": (str, "The ranked list, a CSV file."),
    "capture_fps": (float, "The rate that stretched slow motion was filmed at, as in 240, where the sheet gives none."),
    "recall": (float, "Flag just enough to catch this share of risky tackles, as in 0.9."),
    "explain": (bool, "Also write a clip of what drove each score."),
    "predictions": (str, "The ranked list that predict wrote."),
    "library": (str, "A library that review made. Its tackles are used in place of --labels and --videos."),
    "port": (int, "The port. By default any free one."),
}


def define(values: flags.FlagValues, names: Iterable[str], defaults: Any = None) -> None:
    """Defines these flags, and --config.KEY for each key of a config's `defaults`."""
    for name in names:
        _DEFINE[FLAGS[name][0]](name, None, FLAGS[name][1], flag_values=values)
    _define_settings(values, "config", defaults or {})


def _define_settings(values: flags.FlagValues, prefix: str, defaults: Any) -> None:
    for key, default in defaults.items():
        if type(default) in _DEFINE:
            _DEFINE[type(default)](f"{prefix}.{key}", None, "A setting.", flag_values=values)
        else:
            _define_settings(values, f"{prefix}.{key}", default)


def keywords(values: flags.FlagValues) -> dict[str, Any]:
    """The flags that were given. Those of --config.KEY become `overrides`."""
    given = {name: values[name].value for name in values if values[name].present}
    for name in given:
        if given[name] == "":  # as from a shell's unset variable
            raise InputError(f"--{name} is empty. Give it a value, or leave it out.")
    overrides = {name.removeprefix("config."): given.pop(name) for name in list(given) if name.startswith("config.")}
    return given | ({"overrides": overrides} if overrides else {})
