"""What a user loads: one classifier or all the folds of a run, with what its training found out."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import jax
import numpy as np
import scipy.special
from flax import traverse_util
from jaxtyping import Float
from msgspec import Meta
from numpy.typing import ArrayLike

from vivit_tackle.athlete import remarks
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.sight import Sight, see
from vivit_tackle.athlete.track import Track
from vivit_tackle.classifiers.interface import Arrays, Classifier, Reasons
from vivit_tackle.classifiers.traits import COLOURS, of_picture, traits_of
from vivit_tackle.columns import Target
from vivit_tackle.errors import InputError, option, setting
from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.evidence import Evidence
from vivit_tackle.scoring.familiarity import Familiarity
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.video import Video, check_capture_fps
from vivit_tackle.video.window import Clips, Window

_STEPS = 8  # of an explanation's integral, which the members share out


@dataclasses.dataclass(frozen=True)
class Training:
    """How a model that was trained here is to be used. Videos are known by the SHA-256 of their bytes."""

    window: Window
    threshold: Annotated[float, Meta(ge=0, le=1)]
    training_videos: list[str] = dataclasses.field(repr=False)
    validation_videos: list[str] = dataclasses.field(repr=False)  # that chose its epoch and threshold
    num_folds: int = 1  # of its run
    target: Target = Target()


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """A finder, as a model carries it. `finder.model` packs and opens it."""

    record: dict[str, Any]
    weights: Arrays
    network: PoseNetwork | None


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    members: Sequence[Classifier]
    training: Training | None = None
    evidence: Evidence = dataclasses.field(default_factory=Evidence, repr=False)
    network: PoseNetwork | None = dataclasses.field(default=None, repr=False)  # if its window follows the athlete
    familiarity: Familiarity | None = dataclasses.field(default=None, repr=False)  # a stored model may not have it
    finder: Packed | None = dataclasses.field(default=None, repr=False)
    name: str = ""  # of its file or folder
    file_digest: str = ""  # the SHA-256 of its file, if it has one

    @classmethod
    def ensemble(cls, folds: Sequence["Model"]) -> Self:
        """The mean of the folds' probabilities, against the mean of their thresholds."""
        trainings = [fold.trained() for fold in folds]
        if len({(fold.trained().window, fold.network and fold.network.digest) for fold in folds}) > 1:
            raise InputError("The run's folds were trained on different windows. Give one fold's folder.")
        if len({each.target for each in trainings}) > 1:
            raise InputError("The run's folds were trained on different targets. Give one fold's folder.")
        training = dataclasses.replace(
            trainings[0],
            threshold=float(np.mean([training.threshold for training in trainings])),
            training_videos=sorted({video for training in trainings for video in training.training_videos}),
            validation_videos=sorted({video for training in trainings for video in training.validation_videos}),
        )
        evidence = sum((fold.evidence for fold in folds), Evidence())
        members, familiarity = [member for fold in folds for member in fold.members], [f.familiarity for f in folds]
        return cls(members, training, evidence, folds[0].network, next(filter(None, familiarity), None))

    @functools.cached_property
    def digest(self) -> str:
        each = [digest_of(member.params) for member in self.members]
        return each[0] if len(each) == 1 else hashlib.sha256("+".join(each).encode()).hexdigest()

    @functools.cached_property
    def identity(self) -> str:
        """Of all that decides its scores and its warnings."""
        members, network = [each.describe() for each in self.members], self.network and self.network.digest
        weights, window = self.file_digest or self.digest, self.trained().window
        facts = weights, members, window, network, self.familiarity, jax.default_backend()
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def trained(self) -> Training:
        if self.training is None:
            raise InputError(
                "This model has no threshold, since it was not trained on risky and safe clips here. "
                f"Train from it instead, with {setting('init')}."
            )
        return self.training

    def check_uses_contact(self) -> None:
        """Raises an InputError if a finder is of no use to it."""
        if self.trained().window.span == "whole":
            raise InputError(f"This model sees whole clips and uses no contact. Leave out {option('finder')}.")

    def see(
        self,
        path: PathLike,
        contact_frame: int | None = None,
        athlete: tuple[float, float] | None = None,
        capture_fps: float | None = None,
    ) -> Sight:
        """What it sees of a tackle, for `logits` and `embed`. `athlete` is a sheet's athlete_x and athlete_y."""
        window = self.trained().window
        check_capture_fps(capture_fps)
        if (contact_frame is None) != (window.span == "whole"):
            raise InputError(f"This model takes {'no' if window.span == 'whole' else 'a'} contact frame.")
        if athlete is not None and (len(athlete) != 2 or not all(0 <= share <= 1 for share in athlete)):
            raise InputError(f"The athlete cannot be at {athlete}: give shares across and down, each from 0 to 1.")
        return see(Video(as_path(path), capture_fps), Tackle("", contact_frame).at(athlete), window, self.network)

    def logits(self, clips: Clips | Sequence[Sight]) -> Float[np.ndarray, "batch classes"]:
        """Scores what `see` gave, or uint8 RGB clips. A trained model also takes `read_window`'s, and reduces them.

        For a run, their softmax is the mean of its folds' probabilities.
        """
        sights = self._sights(clips)
        each = [member.logits(sights) for member in self.members]
        if len(each) == 1:
            return each[0]
        return scipy.special.logsumexp(scipy.special.log_softmax(each, -1), 0, 1 / len(each)).astype(np.float32)

    def embed(self, clips: Clips | Sequence[Sight]) -> Float[np.ndarray, "batch features"]:
        """The features from which `logits` are worked out. A run's are those of its folds, side by side."""
        sights = self._sights(clips)
        return np.hstack([member.embed(sights) for member in self.members])

    def probabilities(self, sight: Sight) -> Float[np.ndarray, "members"]:
        """Each member's probability of risky, for one sight of the model's own window."""
        return np.concatenate([metrics.prob_risky(member.logits([sight])) for member in self.members])

    def reasons(self, sight: Sight) -> list[Reasons]:
        """Each member's, with its logits."""
        members = len(self.members)
        count = members * math.ceil(_STEPS / members)
        points = [(step + 0.5) / count for step in range(count)]
        return [member.reasons(sight, points[first::members]) for first, member in enumerate(self.members)]

    def knows(self, sight: Sight, at_rest: bool = False) -> bool:
        """Whether a sight is like its training clips, if it can tell. One `at_rest` goes by its colours alone."""
        if not self.familiarity:
            return True
        traits = {COLOURS: of_picture(sight)[COLOURS]} if at_rest else traits_of(self.members[0], sight)
        return self.familiarity.knows(traits)

    def described(self, tackle: Tackle, track: Track | None, is_familiar: bool) -> Tackle:
        """With its leans, and a warning if its score should not be trusted."""
        tackle = remarks.described(tackle, track, self.trained().window)
        warnings = filter(None, [None if is_familiar else remarks.UNLIKE, tackle.warning])
        return dataclasses.replace(tackle, warning=" ".join(warnings) or None)

    def _sights(self, given: Clips | Sequence[Sight]) -> Sequence[Sight]:
        sights = [each for each in given if isinstance(each, Sight)] if isinstance(given, list | tuple) else []
        follows = bool(self.training and self.training.window.follows)
        if sights and len(sights) == len(given) and all((each.track is not None) == follows for each in sights):
            for shape in {each.clip.shape for each in sights}:
                self.members[0].check(shape)
            return sights
        if follows:
            raise InputError("This model follows the athlete in the full-size video. Give it a list of its own `see`s.")
        return [Sight(clip) for clip in self._fitted(given)]

    def _fitted(self, clips: ArrayLike | Sequence[Sight]) -> Clips:
        clips = np.asarray(clips)
        if clips.dtype != np.uint8 or clips.ndim != 5 or clips.shape[-1] != 3:
            raise InputError(
                f"Clips must be uint8 [batch, time, height, width, 3], not {clips.dtype} {list(clips.shape)}."
            )
        if self.training and clips.shape[1:] == Window().shape != self.training.window.shape:
            window = self.training.window
            return np.array([window.reduce(clip) for clip in clips], np.uint8).reshape(-1, *window.shape)
        self.members[0].check(clips.shape[1:])
        return clips


def digest_of(params: Arrays) -> str:
    """Identifies weights, wherever they were read from."""
    digest = hashlib.sha256()
    for name, tensor in sorted(traverse_util.flatten_dict(params, sep="/").items()):
        digest.update(f"{name}{tensor.shape}".encode())
        digest.update(np.ascontiguousarray(tensor, "<f4").data)
    return digest.hexdigest()
