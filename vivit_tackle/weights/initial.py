"""The weights that a trial starts from: pretrained ones fitted to its clips."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float

from vivit_tackle.classifiers import encoder
from vivit_tackle.classifiers.looks import Looks
from vivit_tackle.classifiers.model import Model
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.columns import RISK, Target
from vivit_tackle.config.settings import Settings
from vivit_tackle.errors import InputError, command, setting
from vivit_tackle.models import vivit
from vivit_tackle.models.vivit import HEAD, Architecture, Params
from vivit_tackle.video.window import Window
from vivit_tackle.weights import download, sources

CLASSES = 2
_TUBELET_FRAMES = 2


@dataclasses.dataclass(frozen=True, eq=False)
class InitialWeights:
    architecture: Architecture
    pretrained: Params | None
    digest: str  # of the source's weights, or "random"
    seen_videos: frozenset[str] = frozenset()  # that the source was trained on, if it is one of ours
    keeps_head: bool = False  # it already tells the target's classes apart

    def params(self, rng: np.random.Generator) -> Params:
        """Fresh weights for one trial. A head for other classes gives way to a random one."""
        body = self.pretrained or _random_params(self.architecture, jax.random.key(rng.integers(2**31)))
        if self.keeps_head:
            return jax.tree.map(np.asarray, body)
        kernel = 0.02 * rng.standard_normal((self.architecture.width, CLASSES), np.float32)
        head = {"kernel": kernel, "bias": np.zeros(CLASSES, np.float32)}
        return jax.tree.map(np.asarray, body | {HEAD: head})


@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    looks: Looks
    digest: str
    seen_videos: frozenset[str]


_random_params = jax.jit(vivit.random_params, static_argnums=0)


def load(init: str) -> Model:
    """Reads the weights that the setting `init` names."""
    try:
        return sources.load_one(init)
    except download.Unreachable as error:
        raise InputError(
            f"The starting weights cannot be had. {error} To work offline, run "
            f"`{command('convert', checkpoint=init, out='DIRECTORY')}` on another machine, copy that directory here "
            f"and give {setting('init', './DIRECTORY')}."
        ) from error
    except InputError as error:
        if init in (sources.KINETICS_400, sources.KINETICS_400_URL):  # its message has a mend of its own
            raise
        raise InputError(
            f"The starting weights cannot be had. {error} Set {setting('init')} to {sources.KINETICS_400}, a "
            "checkpoint file, a model folder, a URL or a Hub id."
        ) from error


def for_run(settings: Settings, load: Callable[[str], Model]) -> InitialWeights:
    if settings.init != "random":
        return from_model(load(settings.init), settings.window, settings.target)
    size = settings.random_model
    tubelet = (_TUBELET_FRAMES, size.patch, size.patch)
    architecture = Architecture(size.width, size.depth, size.heads, size.mlp_width, tubelet)
    return InitialWeights(_fitted(architecture, settings.window), None, "random")


def frozen(settings: Settings, load: Callable[[str], Model]) -> Frozen:
    """The encoder of a run that does not train it. A random one is the same for all its folds."""
    source = None if settings.init == "random" else load(settings.init).members[0]
    start = for_run(settings, load)
    if isinstance(source, ViViTClassifier) and encoder.is_image_model(source):
        body = encoder.for_frames(source, settings.window)
    else:
        body = ViViTClassifier(start.architecture, start.params(np.random.default_rng(settings.seed)))
    params = {name: each for name, each in body.params.items() if name != HEAD}
    return Frozen(
        Looks(ViViTClassifier(body.architecture, params, settings.precision)), start.digest, start.seen_videos
    )


def from_model(model: Model, window: Window, target: str = RISK) -> InitialWeights:
    [source] = model.members
    if not isinstance(source, ViViTClassifier):
        raise InputError(f"This model is small heads, which no run can start from. Give {setting('init')} its encoder.")
    architecture, body = _fitted(source.architecture, window), source.params["Transformer"]
    positions = resize_positions(body["posembed_input"]["pos_embedding"], source.architecture.grid, architecture.grid)
    params = source.params | {"Transformer": body | {"posembed_input": {"pos_embedding": positions}}}
    seen = frozenset(model.training.training_videos if model.training else ())
    keeps_head = model.training is not None and _is_same_target(model.training.target, target)
    return InitialWeights(architecture, params, model.digest, seen, keeps_head)


def _is_same_target(trained: Target, target: str) -> bool:
    """The sheet reader resolves target=NAME to the column NAME or NAME_score. All risk columns are equivalent."""
    columns = (target, f"{target}_score")
    return trained.column in columns or (trained.is_risk and any(Target(column).is_risk for column in columns))


def _fitted(architecture: Architecture, window: Window) -> Architecture:
    grid = architecture.grid_for(window.shape)
    if grid is None:
        raise InputError(
            f"Tubelets of {architecture.tubelet} do not tile {window.frames} frames of {window.size} pixels. "
            f"Change {setting('num_frames')} or {setting('image_size')}."
        )
    return dataclasses.replace(architecture, grid=grid, classes=CLASSES)


def resize_positions(
    positions: Float[np.ndarray, "1 old width"], old: tuple[int, ...], new: tuple[int, ...]
) -> Float[np.ndarray, "1 new width"]:
    """Takes the nearest position along time, rows and columns. An image's positions thus repeat over time.

    Blending neighbours would make vectors that the model has never seen, and keeps less of what it knows.
    """
    if old in (new, (np.prod(new),)):
        return positions
    if len(old) != 3:
        raise InputError(
            f"The starting weights do not say how their {old[0]} tubelets lie, so they cannot be "
            f"resized to {np.prod(new)}. Set {setting('num_frames')} and {setting('image_size')} to their clips' size."
        )
    width = positions.shape[-1]
    resized = jax.image.resize(positions[0, 1:].reshape(*old, width), (*new, width), "nearest")
    return np.concatenate([positions[:, :1], np.reshape(resized, (1, -1, width))], axis=1)
