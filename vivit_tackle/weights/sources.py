"""Finds out what kind of weights a name, a path, a URL or a Hub id names, and reads them."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from vivit_tackle.classifiers.model import Model
from vivit_tackle.errors import InputError, command, explain, setting, suggest
from vivit_tackle.models import resnet
from vivit_tackle.models.vivit import Params
from vivit_tackle.progress import log
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.weights import download, formats, hub, model_file, model_folder
from vivit_tackle.weights.formats import read_hub, read_safetensors, read_scenic

KINETICS_400 = "kinetics400"
KINETICS_400_URL = (
    "https://storage.googleapis.com/scenic-bucket/vivit/kinetics_400/vivit_base_16x2_unfactorized/checkpoint"
)
KINETICS_400_ON_HUB = "google/vivit-b-16x2-kinetics400"
KINETICS_400_MIRROR = "VIVIT_TACKLE_KINETICS400_URL"  # the variable that names another address of the official file


def load_model(source: PathLike) -> Model:
    """Loads a model's file or folder, a fold or a run; "kinetics400"; a Scenic file or URL; or a Hub folder or id."""
    name, path = os.fspath(source), as_path(source)
    if source in (KINETICS_400, KINETICS_400_URL):
        return _load_kinetics400()
    if re.match(r"https?://", name):
        return download.from_url(name, read_scenic)
    if path.exists():
        return _read_local(path)
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.exists():
        return _whole(name, _from_hub(name, functools.partial(read_hub, name)))
    raise InputError(f"{name}: there is no such file or folder.{suggest(name, [KINETICS_400])}")


def load_trained(checkpoint: PathLike | Model) -> Model:
    """A model that was trained here. A mistyped path is never looked for on the Hub."""
    model = checkpoint if isinstance(checkpoint, Model) else load_model(as_path(checkpoint))
    model.trained()
    return model


def load_one(source: PathLike) -> Model:
    if len((model := load_model(source)).members) > 1:
        raise InputError(f"{source} is a whole run. Give one of its folds.")
    return model


def load_resnet(source: str, shapes: Params) -> Params:
    """The weights of a timm ResNet-18, from its Hub id, its folder or its safetensors file."""
    path, name = as_path(source), "model.safetensors"
    mend = f"Set {setting('init')} to a timm ResNet-18's folder with its {name}, or use the config finder:tiny."
    try:
        if path.is_dir():
            tensors = formats.in_folder(path, name, read_safetensors)
        else:
            tensors = (
                read_safetensors(path) if path.exists() else _from_hub(source, lambda get: get(name, read_safetensors))
            )
    except download.Unreachable as error:
        raise InputError(
            f"The finder's starting weights cannot be had. {error} To work offline, download its {name} on another "
            f"machine, copy it here and give {setting('init', f'./{name}')}."
        ) from error
    except InputError as error:
        raise InputError(f"The finder's starting weights cannot be had. {error} {mend}") from error
    if tensors is None:
        raise InputError(f"{source} has no {name}. {mend}")
    try:
        return resnet.from_timm(tensors, shapes)
    except (KeyError, ValueError) as error:
        raise InputError(f"{source} is not a ResNet-18 ({error}). {mend}") from error


def _load_kinetics400() -> Model:
    """The official file or the Hub's copy of its weights: from a cache if one has them, or else from the network."""
    url = os.environ.get(KINETICS_400_MIRROR) or KINETICS_400_URL
    on_hub = f"{KINETICS_400_ON_HUB} on the Hugging Face Hub"
    cached_on_hub, fetched_from_hub = (functools.partial(get, KINETICS_400_ON_HUB) for get in (hub.cached, hub.fetched))
    ways: dict[str, Callable[[], Model | None]] = {
        f"the cached official file, {KINETICS_400_URL}": lambda: download.cached(KINETICS_400_URL, read_scenic),
        f"the cached official file, {url}": lambda: download.cached(url, read_scenic),
        f"the cached copy of {on_hub}": lambda: read_hub(KINETICS_400_ON_HUB, cached_on_hub),
        f"the official file, {url}": lambda: download.from_url(url, read_scenic),
        on_hub: lambda: _whole(on_hub, read_hub(KINETICS_400_ON_HUB, fetched_from_hub)),
    }
    causes: list[str] = []
    for origin, load in ways.items():
        try:
            model = load()
        except (InputError, OSError) as error:
            causes.append(explain(error))
            continue
        if model:
            log.info("%s", " ".join([*causes, f"Kinetics-400 weights: from {origin}."]))
            return model
    raise InputError(
        "\n  ".join(["The Kinetics-400 weights cannot be had:", *causes])
        + "\nTry again once either can be reached. Or, on a machine that reaches one, run "
        f"`{command('convert', checkpoint=KINETICS_400, out='FOLDER')}`, copy that folder here and give "
        f"{setting('init', './FOLDER')}."
    )


def _from_hub[T](repository: str, read: Callable[[formats.Files], T | None]) -> T | None:
    """Reads a model's files as the Hub has them now, or else as the cache has them."""
    try:
        return read(functools.partial(hub.fetched, repository))
    except download.Unavailable as error:
        content = read(functools.partial(hub.cached, repository))
        if content is not None:
            log.info("%s could not be fetched from the Hugging Face Hub. Using the cached copy.", repository)
            return content
        if isinstance(error, download.Unreachable):
            raise
        raise InputError(
            f"{repository} is no file or folder here, and is in no cache. {error} The Hub has no model with this id, "
            "or denies access to it. Check the spelling, or run `hf auth login` for a private or gated model."
        ) from error


def _read_local(path: Path) -> Model:
    if model_file.is_meant(path):
        return model_file.read(path)
    if path.is_file():
        return _read_local(path.parent) if path.suffix in (".bin", ".safetensors", ".json") else read_scenic(path)
    if model := model_folder.find_model(path):
        return model
    if (path / "config.json").exists():
        return _whole(str(path), read_hub(str(path), functools.partial(formats.in_folder, path)))
    if (path / "checkpoint").is_file():
        return read_scenic(path / "checkpoint")
    if runs := ", ".join(str(record.parent) for record in sorted(path.glob("*/run.json"))):
        raise InputError(f"{path} is a whole work folder. Give one of its runs: {runs}.")
    if (path / "run.json").exists() or (path / "history.json").exists():
        raise InputError(f"{path} has no weights: no fold has finished, or keep_weights was False.")
    raise InputError(f"{path} holds no model. Give a run's folder, a fold's, a model's or a Hub model's.")


def _whole(name: str, model: Model | None) -> Model:
    if model is None:
        raise InputError(f"{name} needs a config.json, and a model.safetensors or pytorch_model.bin.")
    return model
