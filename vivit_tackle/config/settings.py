"""One run's settings, typed and checked. configs/base.py holds their defaults."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from vivit_tackle.columns import RISK, header_of
from vivit_tackle.errors import InputError, option, setting, some
from vivit_tackle.video.window import BEFORE_CONTACT, Crop, Cues, Span, Window

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Positive = Annotated[float, Meta(gt=0, le=1e38)]
NonNegative = Annotated[float, Meta(ge=0, le=1e38)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Split = Literal["grouped", "paper", "frozen"]
Precision = Literal["auto", "float32", "bfloat16"]
Loss = Literal["focal", "cross_entropy", "weighted", "ordinal"]
EpochRule = Literal["macro_f1", "last"]
Column = Annotated[str, Meta(pattern=r"[^\W_]")]

MAKERS_POSE = "mediapipe"  # as `pose_init`: the network in its makers' package
_MISS_COST = 2.0

# Folders of the work folder that are not runs.
_RESERVED_NAMES = ("dataset", "finder", "logs", "report", "videos")
# These change where things are, how they fit in memory or how they are reported, never what a trial learns.
_INCIDENTAL = ("init", "pose_init", "keep_weights", "micro_batch", "remat", "repeats", "baseline")


class _Frozen(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Augment(_Frozen, frozen=True):
    """A row of the Taguchi design, and the strength of each transform."""

    balance: bool
    noise: bool
    brightness: Literal["none", "increase", "decrease"]
    rotate: Literal["none", "left", "right"]
    flip: Literal["none", "horizontal", "vertical"]
    noise_sigma: NonNegative
    brighter: Positive
    darker: Positive
    degrees: NonNegative
    share: Annotated[float, Meta(ge=0, le=1)] = 0.0  # a stored run may not have it

    @property
    def transforms(self) -> list[str]:
        """The transforms that are switched on, in words."""
        levels = {"brightness": self.brightness, "rotate": self.rotate, "flip": self.flip}
        named = [f"{factor} {level}" for factor, level in levels.items() if level != "none"]
        return ["noise", *named] if self.noise else named


class RandomModel(_Frozen, frozen=True):
    """The model's size under init=random. Pretrained weights bring their own."""

    width: Count
    depth: Count
    heads: Count
    mlp_width: Count
    patch: Count


class DataSettings(_Frozen, frozen=True, rename={"span": "window"}):
    """The settings that all the runs of one work folder share."""

    span: Span
    split: Split
    group_by: str
    num_folds: int
    target: str = RISK


class _Trained(_Frozen, frozen=True, kw_only=True):
    """What a classifier's settings and a finder's have in common."""

    init: Annotated[str, Meta(min_length=1)]
    split: Split
    group_by: Column  # or auto or none
    num_folds: Annotated[int, Meta(ge=2, le=1000)]
    epochs: Count
    batch_size: Count
    learning_rate: Positive
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    pose_init: Annotated[str, Meta(min_length=1)] = MAKERS_POSE  # a stored run or finder may not have it


class Settings(_Trained, frozen=True, rename={"span": "window"}):
    """A config's key `window` is `span` here, where `window` is all that the model sees."""

    name: Annotated[str, Meta(pattern=r"^\w[\w-]*\Z", max_length=100)]
    span: Span
    num_frames: Literal[2, 4, 8, 16, 32]
    image_size: Annotated[int, Meta(ge=8, le=224)]
    augment: Augment
    random_model: RandomModel
    dropout: Share
    focal_gamma: NonNegative
    focal_alpha: Annotated[float, Meta(gt=0, lt=1)]
    weight_decay: NonNegative
    clip_norm: Positive
    warmup: Share
    patience: Count
    min_gain: NonNegative
    precision: Precision
    micro_batch: Annotated[int, Meta(ge=0, le=1_000_000)]
    remat: bool
    keep_weights: bool
    # A stored run may not have these keys.
    contact_jitter: Annotated[int, Meta(ge=0, le=15)] = 0
    before_contact: Annotated[int, Meta(ge=0, le=31)] = BEFORE_CONTACT
    crop: Crop = "none"
    cues: Cues = "looks"
    freeze: bool = False
    target: Column = RISK
    train_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    loss: Loss = "focal"
    miss_cost: Annotated[float, Meta(gt=0, le=1000)] = _MISS_COST
    choose_epoch: EpochRule = "macro_f1"
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1
    baseline: bool = False

    @property
    def window(self) -> Window:
        before = BEFORE_CONTACT if self.span == "whole" else self.before_contact  # it has no contact to lie before
        return Window(self.span, self.num_frames, self.image_size, before, crop=self.crop, cues=self.cues)

    @property
    def has_epochs(self) -> bool:
        """Only a ViViT that trains has. Otherwise small heads are fitted, in one go."""
        return self.cues == "looks" and not self.freeze

    @property
    def stored_window(self) -> Window:
        """What training cuts its clips from."""
        return dataclasses.replace(self.window, margin=self.contact_jitter)

    @property
    def data(self) -> DataSettings:
        folds = 1 if self.split == "frozen" else self.num_folds
        return DataSettings(self.span, self.split, self.group_by, folds, self.target)

    @property
    def trials(self) -> int:
        return self.repeats * self.data.num_folds

    def of_repeat(self, repeat: int) -> Settings:
        """A run's seeds count up from its `seed`."""
        return msgspec.structs.replace(self, seed=self.seed + repeat)

    def decisive(self) -> dict[str, Any]:
        """The settings that decide a trial's result, by their dotted keys."""
        flat = flatten(msgspec.to_builtins(self))
        decisive = {key: value for key, value in flat.items() if key not in _INCIDENTAL}
        # Dropout's masks are drawn a microbatch at a time, so with it on, how a step is cut up matters too.
        return decisive | {"micro_batch and remat": (self.micro_batch, self.remat) if self.dropout else "free"}


class FinderSettings(_Trained, frozen=True):
    """configs/finder.py holds the defaults."""

    image_size: Annotated[int, Meta(ge=32, le=448)]
    views: Annotated[int, Meta(ge=1, le=16)]


def changed(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Each setting that differs, in words."""
    return [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]


def refuse_changes(folder: Path, changes: Sequence[str], or_else: str = "") -> None:
    """Results are never overwritten by those of other settings or data."""
    if changes:
        raise InputError(
            f"{folder} has results from other settings or data: {some(changes, 8)}. "
            f"Use another {option('workdir')}{or_else}."
        )


def differing(runs: Iterable[dict[str, Any]]) -> set[str]:
    """The keys whose value is not the same in all the runs."""
    return {key for one, other in itertools.pairwise(runs) for key in one if one[key] != other[key]}


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    """Turns {"augment": {"flip": x}} into {"augment.flip": x}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= {f"{key}.{k}": leaf for k, leaf in flatten(value).items()} if hasattr(value, "items") else {key: value}
    return flat


def typed[T](values: dict[str, Any], kind: type[T]) -> T:
    """Turns a config's values into settings, or names the one that is wrong."""
    values = msgspec.to_builtins(values, enc_hook=_plain)
    values |= {key: header_of(values[key]) for key in ("target", "group_by") if isinstance(values.get(key), str)}
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        fault, _, key = str(error).removesuffix("`").partition(" - at `$.")
        if not key:
            raise InputError(f"The config is wrong: {error}.") from error
        raise InputError(
            f"{setting(key)} cannot be {flatten(values).get(key)!r}: {_allowed(kind, key, fault)}."
        ) from error


def check(values: dict[str, Any]) -> Settings:
    """A run's settings, which must also agree with each other."""
    settings = typed(values, Settings)
    if settings.contact_jitter and settings.span == "whole":
        raise InputError(
            f"{setting('contact_jitter')} needs contact frames, and {setting('window', 'whole')} uses none."
        )
    if settings.cues == "both" and not settings.freeze:
        raise InputError(f"{setting('cues', 'both')} joins posture to a frozen encoder. Set {setting('freeze', True)}.")
    if settings.contact_jitter and not settings.has_epochs:
        raise InputError(f"{setting('contact_jitter')} acts in each epoch, and frozen features and posture have none.")
    if not settings.has_epochs and settings.loss not in ("focal", "ordinal"):
        raise InputError(
            f"{setting('loss', settings.loss)} is for a ViViT that trains, and {settings.name} fits small heads. "
            "Of the other losses, they take only ordinal."
        )
    if settings.miss_cost != _MISS_COST and settings.loss != "weighted":
        raise InputError(
            f"{setting('miss_cost')} acts only with {setting('loss', 'weighted')}, and {settings.name} has the loss "
            f"{settings.loss}. In a study, set both in the run that needs them."
        )
    if settings.name.casefold() in _RESERVED_NAMES:
        raise InputError(f"A run cannot be named {settings.name!r}. Give it another with {setting('name')}.")
    if settings.augment.transforms and not settings.augment.balance and not settings.augment.share:
        raise InputError(
            f"{settings.name} has transforms but no balancing, whose copies they go on. "
            f"Set {setting('augment.balance', True)} or {setting('augment.share', 0.5)}, or start from run_00."
        )
    if settings.random_model.width % settings.random_model.heads:
        raise InputError(f"{setting('random_model.width')} must be a multiple of its heads.")
    return settings


def _plain(value: Any) -> Any:
    """NumPy's numbers become Python's, and anything else, such as a path, its text."""
    return value.item() if isinstance(value, np.generic) else str(value)


def _allowed(settings: type, key: str, fault: str) -> str:
    kind: Any = msgspec.inspect.type_info(settings)
    for part in key.split("."):
        kind = next(field.type for field in kind.fields if field.encode_name == part)
    if isinstance(kind, msgspec.inspect.LiteralType):
        return "choose one of " + ", ".join(map(str, kind.values))
    if key in ("target", "group_by"):
        return "give a column's header"
    if key == "name":
        return "use letters, digits, _ and -"
    return fault[0].lower() + fault[1:].replace("`", "")
