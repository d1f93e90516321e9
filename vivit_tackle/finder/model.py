"""The contact finder: an eye, and temporal heads over what it sees.

It sees a video at 30 moments a second, and one second at a time. So it cannot know where in a clip it is.
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

from vivit_tackle import storage
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.classifiers.model import Model, Packed, digest_of
from vivit_tackle.errors import InputError, option
from vivit_tackle.finder.athlete_eye import AthleteEye
from vivit_tackle.finder.eye import Columns, Eye, Motion
from vivit_tackle.finder.scene_eye import Architecture, SceneEye
from vivit_tackle.models.heads import CONTEXT, TemporalHead
from vivit_tackle.models.vivit import Params
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.weights import arrays, kinds, model_file, pose

FORMAT_VERSION = 2
NO_FINDER = "none"  # as `finder`: not even the model file's own
_RECORD = "finder.json"
_MOMENTS_AT_ONCE = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Finder:
    eye: Eye
    heads: list[Params] = dataclasses.field(default_factory=list, repr=False)  # one from each fold
    cut_off: float = 0.5  # a lower peak is no tackle
    training_videos: list[str] = dataclasses.field(default_factory=list, repr=False)  # SHA-256 of their bytes
    name: str = ""  # of its file or folder

    def scores(self, motion: Motion) -> Float[np.ndarray, "moments"]:
        """From 0 to 1, how much each moment looks like contact. Before and after the video, nothing moves."""
        columns = self.eye.columns
        rest = np.tile(columns.rest.astype(motion.dtype), (CONTEXT + _MOMENTS_AT_ONCE, 1))
        padded, head = np.concatenate([rest[:CONTEXT], motion, rest]), TemporalHead(columns.changes)
        starts = range(0, max(len(motion), 1), _MOMENTS_AT_ONCE)
        chunks = (padded[start : start + _MOMENTS_AT_ONCE + 2 * CONTEXT].astype(np.float32) for start in starts)
        parts = [np.mean([_scores(head, variables, chunk) for variables in self.heads], axis=0) for chunk in chunks]
        return np.concatenate(parts)[: len(motion)]

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(packed(self).weights)

    @functools.cached_property
    def identity(self) -> tuple[object, ...]:
        """All that decides its scores."""
        return self.eye.identity, self.digest, jax.default_backend()


def random_head(columns: Columns, key: Array) -> Params:
    return dict(TemporalHead(columns.changes).init(key, jnp.zeros((1, 2 * CONTEXT + 1, columns.count))))


@functools.partial(jax.jit, static_argnums=0)
def _scores(head: TemporalHead, variables: Params, motion: Array) -> Array:
    return jax.nn.sigmoid(head.apply(variables, motion[None]))[0]  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class _Record:
    format_version: int
    architecture: Architecture | None  # of the ResNet, unless it follows the athlete
    heads: Annotated[int, Meta(ge=1, le=1000)]
    cut_off: Annotated[float, Meta(gt=0, lt=1)]
    training_videos: list[str]
    pose_digest: str | None = None  # version 1 has only ResNets


def packed(finder: Finder) -> Packed:
    scene = finder.eye if isinstance(finder.eye, SceneEye) else None
    network = finder.eye.network if isinstance(finder.eye, AthleteEye) else None
    counts = len(finder.heads), finder.cut_off, finder.training_videos
    record = _Record(
        FORMAT_VERSION, scene.architecture if scene else None, *counts, network.digest if network else None
    )
    return Packed(msgspec.to_builtins(record), _weights(scene.backbone if scene else None, finder.heads), network)


def save_finder(finder: Finder, folder: Path) -> None:
    own = packed(finder)
    if own.network:
        pose.store(own.network, folder)
    arrays.save_weights(folder / _RECORD, own.record, own.weights)


def load_finder(path: PathLike) -> Finder:
    """Reads a model file's finder, or WORKDIR/finder, which WORKDIR itself may stand for."""
    path = as_path(path)
    if model_file.is_meant(path):
        if finder := _carried_by(model_file.read(path)):
            return finder
        raise InputError(f"{option('finder', path)} holds a classifier, and no finder.")
    record_file = next((file for file in (path / "finder" / _RECORD, path / _RECORD) if file.exists()), None)
    if record_file is None:
        raise InputError(f"{option('finder', path)} holds no finder. Give a model file, or a trained WORKDIR/finder.")
    record = storage.read_versioned(record_file, _Record, FORMAT_VERSION)
    network = None if record.architecture else pose.stored(record_file.parent, record.pose_digest)
    return _restored(record, functools.partial(arrays.read_weights, record_file), network, path.resolve().name)


def finder_for(model: Model, given: PathLike | None) -> tuple[Finder | None, bool]:
    """The finder that is given, or else the model's own; and whether it is the one that the model's evidence is of."""
    if given == NO_FINDER:
        return None, True
    own = _carried_by(model)
    if not given:
        return own, True
    finder = load_finder(given)
    return finder, bool(own and (own.identity, own.cut_off) == (finder.identity, finder.cut_off))


def _carried_by(model: Model) -> Finder | None:
    if not (own := model.finder):
        return None
    with kinds.blaming(Path(model.name)):
        record = msgspec.convert(own.record, _Record)
        storage.check_version(Path(model.name), record.format_version, FORMAT_VERSION)
        return _restored(record, functools.partial(model_file.shaped, own.weights), own.network, model.name)


def _restored(record: _Record, read: Callable[[Params], Params], network: PoseNetwork | None, name: str) -> Finder:
    """`read` takes the shapes of the arrays, and gives the stored ones."""
    shape = record.architecture
    if not shape and not network:
        raise ValueError("its pose network is missing")
    eye: Eye = SceneEye(shape, {}) if shape else AthleteEye(network)  # type: ignore[arg-type]
    head = jax.eval_shape(functools.partial(random_head, eye.columns), jax.random.key(0))
    weights = read(_weights(shape.shapes if shape else None, [head] * record.heads))
    heads = [weights[f"head_{index}"] for index in range(record.heads)]
    eye = SceneEye(shape, weights["backbone"]) if shape else eye
    return Finder(eye, heads, record.cut_off, record.training_videos, name)


def _weights(backbone: Params | None, heads: list[Params]) -> Params:
    return ({"backbone": backbone} if backbone else {}) | {f"head_{index}": head for index, head in enumerate(heads)}
