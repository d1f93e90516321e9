"""A classifier that joins small heads on two cues, a clip's looks and the athlete's posture."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import jax
import msgspec
import numpy as np
from jaxtyping import Float

from vivit_tackle.athlete import posture
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.athlete.skeleton import PARTS
from vivit_tackle.athlete.track import Track
from vivit_tackle.classifiers.interface import Arrays, Reasons
from vivit_tackle.classifiers.kernel import Blocks, KernelHead, Scaling
from vivit_tackle.classifiers.looks import Looks
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.errors import InputError
from vivit_tackle.scoring.familiarity import Traits
from vivit_tackle.video.window import Cues

HeadName = Literal["tokens", "flow", "joints"]
Features = dict[str, Blocks]  # by head
Scores = Mapping[str, Float[np.ndarray, "clips"]]  # by head; NaN where a clip has nothing for it

HEADS: dict[Cues, tuple[HeadName, ...]] = {
    "looks": ("tokens", "flow"),
    "posture": ("joints",),
    "both": ("tokens", "flow", "joints"),
}


def features_of(sight: Sight, looks: Looks | None, joints: bool) -> Features:
    features = looks.features(sight.clip) if looks else {}
    return features | {"joints": _of_joints(sight.track)} if joints and sight.track else features


def _of_joints(track: Track) -> Blocks:
    views = zip(posture.of_window(track), posture.of_window(track.mirrored()), strict=True)
    return [np.array([plain.values, mirrored.values], np.float32) for plain, mirrored in views]


def stacked(clips: Sequence[Features]) -> Features:
    return {name: list(map(np.stack, zip(*(each[name] for each in clips), strict=True))) for name in clips[0]}


def has_any(blocks: Blocks) -> np.ndarray:
    """For each clip."""
    return np.any([np.isfinite(block).any(axis=(-2, -1)) for block in blocks], axis=0)


@dataclasses.dataclass(frozen=True, eq=False)
class CueClassifier:
    kind: ClassVar[str] = "cues"

    shape: tuple[int, ...]  # of its clips
    looks: Looks | None
    heads: dict[str, KernelHead]
    # For each cue that it has, alone, and for both: the weight of each of their heads, and then the bias.
    joinings: dict[Cues, np.ndarray]

    def __str__(self) -> str:
        return f"small heads on {' and '.join(cue for cue in self.joinings if cue != 'both')}"

    @property
    def params(self) -> Arrays:
        heads = {
            name: {"weights": head.weights, "sharpness": head.sharpness}
            | {f"block_{at}": vars(each) | {"examples": head.examples[at]} for at, each in enumerate(head.scalings)}
            for name, head in self.heads.items()
        }
        return {"heads": heads, "joinings": self.joinings} | (
            {"encoder": self.looks.encoder.params} if self.looks else {}
        )

    def describe(self) -> dict[str, Any]:
        sizes = {name: [each.shape for each in head.examples] for name, head in self.heads.items()}
        return {"clip": self.shape, "encoder": self.looks and self.looks.encoder.describe(), "heads": sizes}

    @classmethod
    def restore(cls, description: dict[str, Any], read: Callable[[Arrays], Arrays]) -> Self:
        fields = [description.get(key) for key in ("clip", "encoder", "heads")]
        kinds = tuple[tuple[int, ...], dict[str, Any] | None, dict[HeadName, list[tuple[int, Literal[2], int]]]]
        shape, of_encoder, sizes = msgspec.convert(fields, kinds)

        def like(*shape: int, dtype: type = np.float32) -> Any:
            return jax.ShapeDtypeStruct(shape, dtype)

        def head_like(blocks: list[tuple[int, int, int]]) -> KernelHead:
            scalings = [Scaling(*[like(size)] * 3) for *_, size in blocks]
            return KernelHead(scalings, [like(*each, dtype=np.float16) for each in blocks], like(blocks[0][0]), like(1))

        looks = Looks(ViViTClassifier.restore(of_encoder, lambda shapes: shapes)) if of_encoder else None
        joinings = {cue: like(len(names) + 1) for cue, names in HEADS.items() if sizes.keys() >= set(names)}
        if not joinings or (looks is None) == ("looks" in joinings):
            raise ValueError("its heads fit no cue")
        params = read(cls(shape, looks, {name: head_like(each) for name, each in sizes.items()}, joinings).params)

        def head(own: Arrays) -> KernelHead:
            blocks = [own[f"block_{at}"] for at in range(len(own) - 2)]
            scalings = [Scaling(each["mean"], each["sd"], each["weights"]) for each in blocks]
            return KernelHead(scalings, [each["examples"] for each in blocks], own["weights"], own["sharpness"])

        looks = looks and Looks(dataclasses.replace(looks.encoder, params=params["encoder"]))
        return cls(shape, looks, {name: head(params["heads"][name]) for name in sizes}, params["joinings"])

    def check(self, shape: tuple[int, ...]) -> None:
        if tuple(shape) != self.shape:
            raise InputError(f"This model takes clips of {list(self.shape)}, not {list(shape)}.")

    def logits(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch 2"]:
        margins = [self.margins(self.scores(self._features(sight))) for sight in sights]
        return np.outer(margins, [0, 1]).astype(np.float32)

    def embed(self, sights: Sequence[Sight]) -> Float[np.ndarray, "batch features"]:
        """All that its heads read of each clip, unmirrored and scaled. What is missing is 0."""
        rows = (
            np.hstack([block[0, 0] for name, head in self.heads.items() for block in head.scaled(features[name])])
            for features in map(self._features, sights)
        )
        width = sum(each.mean.size for head in self.heads.values() for each in head.scalings)
        return np.array(list(rows), np.float32).reshape(-1, width)

    def scores(self, features: Features) -> Scores:
        return {
            name: np.where(has_any(features[name]), head.scores(features[name]), np.nan)
            for name, head in self.heads.items()
        }

    def margins(self, scores: Scores, cue: Cues | None = None) -> Float[np.ndarray, "clips"]:
        """The log-odds of risky by one cue, or by all that each clip has. With nothing to go by, it is the bias."""
        if cue is None:
            without, with_joints = (self.margins(scores, self._cue(has_joints)) for has_joints in (False, True))
            return np.where(np.isnan(scores.get("joints", np.nan)), without, with_joints)
        *weights, bias = self.joinings[cue]
        return np.nan_to_num([scores[name] for name in HEADS[cue]]).T @ weights + bias

    def traits(self, sight: Sight) -> Traits:
        """What moves in the clip, as the encoder sees it, and the joints in the body's own axes."""
        features, traits = features_of(sight, self.looks, "joints" in self.heads), {}
        if self.looks:
            traits["looks"] = features["tokens"][0].reshape(-1, self.looks.encoder.architecture.width).mean(axis=0)
        if "joints" in features:
            traits["posture"] = features["joints"][posture.OWN_AXES].mean(axis=0)
        return traits

    def reasons(self, sight: Sight, points: Sequence[float]) -> Reasons:
        """Its steps are cheap, so it takes its own and ignores `points`."""
        features = self._features(sight)
        each = self.scores(features)
        scores = {name: float(own[0]) for name, own in each.items() if not math.isnan(own[0])}
        cue = self._cue("joints" in scores)
        weights = dict(zip(HEADS[cue], self.joinings[cue].tolist(), strict=False))
        cues = {
            own: sum(weights[name] * scores[name] for name in HEADS[own])
            for own in ("looks", "posture")
            if HEADS[own][0] in weights.keys() & scores.keys()
        }

        def slopes(name: HeadName) -> tuple[Blocks, Blocks]:
            head = self.heads[name]
            plain = head.slopes([block[0] for block in features[name]])
            return [weights[name] * each for each in plain], [each.mean for each in head.scalings]

        tiles, parts = np.zeros((1, 1, 1)), {}
        if self.looks:
            of_tokens, usual = slopes("tokens")
            tiles = 2 * self.looks.by_tile(sight.clip, [each[0] for each in of_tokens], usual)
        if sight.track and "posture" in cues:
            blocks = zip(features["joints"], *slopes("joints"), posture.of_window(sight.track), strict=True)
            shares = sum(np.nansum(slope * (block[0] - mean), axis=0) @ own.parts for block, slope, mean, own in blocks)
            parts = dict(zip(PARTS, np.asarray(shares).tolist(), strict=True))
        return Reasons(np.array([0, *self.margins(each)], np.float32), tiles, cues, parts)

    def _cue(self, has_joints: bool) -> Cues:
        """The joining by which a clip is scored."""
        if "both" in self.joinings:
            return "both" if has_joints else "looks"
        return next(iter(self.joinings))

    def _features(self, sight: Sight) -> Features:
        return stacked([features_of(sight, self.looks, "joints" in self.heads)])
