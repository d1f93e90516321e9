"""Balancing the classes, and the four transforms of the Taguchi design. Both are for training clips only."""

import dataclasses
import functools
import math
from typing import Literal

import cv2
import numpy as np
import scipy.special
from jaxtyping import Int, UInt8

from vivit_tackle.config.settings import Augment
from vivit_tackle.video.window import Clip

Frame = UInt8[np.ndarray, "height width 3"]
# How noise is drawn. A trial that has a checkpoint of format 1 began with NumPy's ziggurat, and must end with it.
Sampler = Literal["table", "ziggurat"]


@dataclasses.dataclass(frozen=True)
class Example:
    """A training clip: a record of the dataset and, if it is transformed, the seed of its noise."""

    record: int
    seed: int | None = None
    shift: int = 0  # frames by which its contact is moved


def balance(
    records: Int[np.ndarray, "train"], labels: Int[np.ndarray, "records"], augment: Augment, rng: np.random.Generator
) -> list[Example]:
    """Adds transformed copies of the rarer class until the two are level.

    As many of the commoner class are transformed in place, so that a transform says nothing of the class. If that is
    less than `augment.share` of each class, more of both are.
    """
    record_labels = labels[records]
    by_class = [records[record_labels == label] for label in (0, 1)]
    rarer, commoner = sorted(by_class, key=len)
    gap = len(commoner) - len(rarer) if augment.balance else 0
    shuffled = rng.permutation(rarer)
    copied = np.resize(shuffled, gap)  # each is copied once before any is copied twice
    more = max(round(augment.share * (len(rarer) + gap)) - gap, 0)
    in_place = {*rng.permutation(commoner)[: max(gap, round(augment.share * len(commoner)))], *shuffled[::-1][:more]}

    def transformed(record: int) -> Example:
        return Example(record, int(rng.integers(2**63)))

    originals = [transformed(record) if record in in_place else Example(record) for record in records.tolist()]
    return originals + [transformed(record) for record in copied.tolist()]


def share_of(labels: Int[np.ndarray, "train"], augment: Augment) -> float:
    """The share of the training clips that `balance` marks to be transformed."""
    examples = balance(np.arange(len(labels)), labels, augment, np.random.default_rng(0))
    return sum(example.seed is not None for example in examples) / len(examples)


def transform(clip: Clip, augment: Augment, seed: int, sampler: Sampler = "table") -> Clip:
    """Brightness, rotation, flip and noise, in that order. A frame at a time, since that stays in the CPU's cache."""
    rng, transformed = np.random.default_rng(seed), np.empty_like(clip)
    for index, frame in enumerate(clip):
        if augment.brightness != "none":
            frame = _brighten(frame, augment.brighter if augment.brightness == "increase" else augment.darker)
        if augment.rotate != "none":
            frame = _rotate(frame, augment.degrees if augment.rotate == "left" else -augment.degrees)
        if augment.flip != "none":
            frame = cv2.flip(frame, 1 if augment.flip == "horizontal" else 0)
        if augment.noise:
            frame = cv2.add(frame, _noise(frame.shape, 255 * augment.noise_sigma, rng, sampler), dtype=cv2.CV_8U)
        transformed[index] = frame
    return transformed


def _brighten(frame: Frame, factor: float) -> Frame:
    """Scales the V of HSV."""
    hsv = cv2.transform(cv2.cvtColor(frame, cv2.COLOR_RGB2HSV), np.diag([1, 1, factor]))
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _rotate(frame: Frame, degrees: float) -> Frame:
    """Turns anticlockwise about the centre, leaving black corners."""
    height, width, _ = frame.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1.0)
    return cv2.warpAffine(frame, matrix, (width, height))


def _noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator, sampler: Sampler) -> np.ndarray:
    """Gaussian noise, fresh for each pixel and channel."""
    if sampler == "ziggurat":
        return sigma * rng.standard_normal(shape, np.float32)
    count = math.prod(shape)
    draws = rng.bit_generator.random_raw(math.ceil(count / 4)).view(np.uint16)[:count]
    return _quantiles(sigma).take(draws).reshape(shape)


@functools.lru_cache(maxsize=8)
def _quantiles(sigma: float) -> Int[np.ndarray, "65536"]:
    """Equally likely values of the noise, in whole steps of a pixel. To look one up is far quicker than a draw."""
    quantiles = sigma * scipy.special.ndtri((np.arange(2**16) + 0.5) / 2**16)
    return quantiles.round().clip(-255, 255).astype(np.int16)
