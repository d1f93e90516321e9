"""From a config's name, file or ConfigDict, and its overrides, to checked settings."""

import copy
import os
import runpy
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vivit_tackle import configs
from vivit_tackle.config import settings
from vivit_tackle.config.settings import FinderSettings, Settings
from vivit_tackle.errors import InputError, option, setting, suggest
from vivit_tackle.storage import PathLike, as_path

type Config = PathLike | ConfigDict  # a name or a file may end in a preset, as in run_15:small
Overrides = dict[str, Any] | None  # by key, as in {"epochs": 5, "augment.flip": "horizontal"}

FIT_CONFIG = "run_orig:athlete"
_OF_FOLDS = ("split", "group_by", "num_folds")


def load_runs(config: Config, overrides: Overrides = None) -> list[Settings]:
    """The runs that a config describes: one, or a study's. Overrides apply to them all."""
    name, shared = _read(config)
    if "views" in shared:
        raise InputError(f"{name} is a finder's config, and no classifier's.")
    runs, changes = shared.pop("runs", None), settings.flatten(overrides or {})
    if runs is None:
        return [settings.check(_changed(shared, {"name": shared.get("name") or name} | changes))]
    if "name" in changes:
        raise InputError(f"{setting('name')} is for one run. A study's file names its runs.")
    checked = [settings.check(_changed(shared, settings.flatten(own) | changes | {"name": run})) for run, own in runs]
    if not checked or len({run.name.casefold() for run in checked}) < len(checked):
        raise InputError(f"The study {name} needs at least one run, and each with a name of its own.")
    return checked


def load_finder_settings(config: Config, overrides: Overrides = None) -> FinderSettings:
    name, values = _read(config)
    if "augment" in values:
        raise InputError(f"{name} is a classifier's config. For a finder, give finder or finder:tiny.")
    return settings.typed(_changed(values, settings.flatten(overrides or {})), FinderSettings)


def load_chain(config: Config, overrides: Overrides = None) -> tuple[Settings, FinderSettings]:
    """One run's settings and its finder's, whose keys start with `finder.`.

    A classifier that downloads nothing gets the finder that downloads nothing.
    """
    changes = settings.flatten(overrides or {})
    of_finder = {key.removeprefix("finder."): changes.pop(key) for key in list(changes) if key.startswith("finder.")}
    run, *others = load_runs(config, changes)
    if others:
        raise InputError("This config is a study, of several runs. Give one of them, as in run_15:small.")
    if run.split != "grouped":
        raise InputError(
            f"A model's miss rate is of whole groups that it has not seen. Set {setting('split', 'grouped')}."
        )
    for key in (key for key in ("repeats", "train_share") if getattr(run, key) != 1):
        raise InputError(f"{setting(key)} is for train and sweep. This makes one model, from all the clips.")
    for key in of_finder.keys() & set(_OF_FOLDS):
        raise InputError(f"The finder has the classifier's folds. Set {setting(key)} instead.")
    is_offline = run.init == "random" and not run.window.follows
    shared = {key: getattr(run, key) for key in (*_OF_FOLDS, "pose_init", "seed")}
    return run, load_finder_settings("finder:tiny" if is_offline else "finder", shared | of_finder)


def _read(config: Config) -> tuple[str, dict[str, Any]]:
    """A config's name and its values."""
    path, preset = _find(os.fspath(config)) if isinstance(config, str | os.PathLike) else (None, [])
    try:
        values = ConfigDict(runpy.run_path(str(path))["get_config"](*preset) if path else config).to_dict()
        if "runs" in values:
            values["runs"] = [(run, dict(changes)) for run, changes in values["runs"]]
    except Exception as error:  # it is the user's own code, so any fault in it is theirs to mend
        raise InputError(f"The config {path or 'given'} cannot be used: {type(error).__name__}: {error}") from error
    return path.stem if path else "run", values


def _changed(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    known = {"name", *settings.flatten(values)}
    for key in changes.keys() - known:
        raise InputError(f"There is no setting {key!r}.{suggest(key, known)}")
    config = ConfigDict(copy.deepcopy(values), type_safe=False)  # settings.typed checks them, and takes NumPy's numbers
    config.update_from_flattened_dict(changes)
    return config.to_dict()


def _find(spec: str) -> tuple[Path, list[str]]:
    """The file, and the preset if one is given."""
    name, *preset = [spec] if spec.endswith(".py") else spec.rstrip(":").rsplit(":", 1)  # C:\study.py has none
    if name.endswith(".py") and as_path(name).is_file():
        return as_path(name), preset
    shipped = {
        path.stem: path for path in Path(configs.__path__[0]).glob("*.py") if path.stem not in ("base", "__init__")
    }
    if (bare := name.removesuffix(".py")) in shipped:
        return shipped[bare], preset
    raise InputError(
        f"{option('config', name)}: there is no such config or file.{suggest(bare, shipped)} "
        "Give run_00 to run_18, run_orig, taguchi_l18, beyond_paper, finder, or the path of a .py file."
    )
