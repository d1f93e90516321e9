"""The looks of a clip: a frozen encoder's tokens, pooled so that they tell of the action, and its optical flow."""

import dataclasses
import functools
import hashlib
import threading
from typing import NamedTuple

import cachetools
import jax
import numpy as np
from jaxtyping import Float

from vivit_tackle.classifiers.encoder import Tokens, tokens_of
from vivit_tackle.classifiers.kernel import Blocks
from vivit_tackle.classifiers.model import digest_of
from vivit_tackle.classifiers.vivit import ViViTClassifier
from vivit_tackle.kept import keep
from vivit_tackle.video.flow import SHARES, flow_of
from vivit_tackle.video.window import Clip

_FLOW_SIZE = 112
_FLOW_NOISE = 0.05  # pixels


class Pooling(NamedTuple):
    """Each cell's features are a weighted mean of values, of which each token has its own."""

    weights: Float[np.ndarray, "cells tokens"]
    values: Float[np.ndarray, "tokens width"]


@dataclasses.dataclass(frozen=True, eq=False)
class Looks:
    encoder: ViViTClassifier

    @functools.cached_property
    def identity(self) -> str:
        return repr(
            (digest_of(self.encoder.params), self.encoder.describe(), jax.default_backend(), self.encoder.is_rounded)
        )

    @cachetools.cached(cachetools.LRUCache(8), lambda self, clip: self._key(clip), threading.Lock())
    def features(self, clip: Clip) -> dict[str, Blocks]:
        """They are worked out once for a clip's pixels, whichever fold, run or command asks."""

        def work() -> dict[str, Blocks]:
            mirrored = np.ascontiguousarray(clip[:, :, ::-1])
            views = [_features(self.tokens(clip), clip), _features(tokens_of(self.encoder, mirrored), mirrored)]
            *tokens, flow = (np.array(block, np.float32) for block in zip(*views, strict=True))
            return {"tokens": tokens, "flow": [flow]}

        return keep(("looks", self._key(clip)), work)

    @cachetools.cached(cachetools.LRUCache(8), lambda self, clip: self._key(clip), threading.Lock())
    def tokens(self, clip: Clip) -> Tokens:
        """A run's folds share their encoder, and all ask for these to explain a clip."""
        return tokens_of(self.encoder, clip)

    def by_tile(self, clip: Clip, slopes: Blocks, usual: Blocks) -> Float[np.ndarray, "time rows columns"]:
        """Shares out slopes x (features - usual) of the clip as it is, unmirrored, among its tokens."""
        tokens, total = self.tokens(clip), np.zeros(1)
        for (weights, values), *own in zip(_poolings(tokens), slopes, usual, strict=True):
            slope, centre = (each.reshape(len(weights), -1) for each in own)
            total = total + (weights * (slope @ values.T - (slope * centre).sum(axis=1, keepdims=True))).sum(axis=0)
        return total.reshape(tokens.shape[:3])

    def _key(self, clip: Clip) -> tuple[str, tuple[int, ...], str]:
        return self.identity, clip.shape, hashlib.sha256(np.ascontiguousarray(clip).data).hexdigest()


def _features(tokens: Tokens, clip: Clip) -> Blocks:
    return [*((weights @ values).ravel() for weights, values in _poolings(tokens)), _flow_features(clip)]


def _poolings(tokens: Tokens) -> list[Pooling]:
    """A plain mean of tokens mostly tells the scene. These are of what moves, of how it differs, and of how fast."""
    differing = tokens - tokens.mean(axis=0)
    moving = np.linalg.norm(differing, axis=-1).mean(axis=0) ** 4 + 1e-6
    pace = np.abs(np.diff(tokens, axis=0, prepend=tokens[1:2] if len(tokens) > 1 else tokens))

    def pooling(values: Tokens, cells: tuple[int, int, int], emphasis: np.ndarray | float = 1.0) -> Pooling:
        cells = tuple(np.minimum(cells, tokens.shape[:3]))
        places = (
            index * count // size
            for index, count, size in zip(np.indices(tokens.shape[:3]), cells, tokens.shape, strict=False)
        )
        inside = np.equal.outer(range(np.prod(cells)), np.ravel_multi_index(tuple(places), cells))
        weights = (inside * emphasis).reshape(len(inside), -1).astype(np.float32)
        return Pooling(weights / weights.sum(axis=1, keepdims=True), values.reshape(-1, tokens.shape[-1]))

    return [pooling(tokens, (4, 1, 1), moving), pooling(differing, (4, 2, 2)), pooling(pace, (1, 1, 1))]


def _flow_features(clip: Clip) -> Float[np.ndarray, "features"]:
    """How fast, how abruptly and how unevenly things move."""
    flow = flow_of(clip, _FLOW_SIZE)
    abrupt = np.diff(flow, axis=0) if len(flow) > 1 else flow
    sizes = (np.abs(each).reshape(len(each), -1) for each in (flow, abrupt, flow.imag, np.diff(flow, axis=1)))
    levels = [np.log(np.percentile(each, SHARES, axis=1) + _FLOW_NOISE) for each in sizes]
    path = np.abs(flow).sum(axis=0)
    straight = np.log((np.abs(flow.sum(axis=0)) * path).sum() / ((path * path).sum() + 1e-6) + 1e-3)
    features = [summary(each, axis=1) for each in levels for summary in (np.mean, np.std, np.max)]
    features += [each.mean(axis=1) - levels[0].mean(axis=1) for each in levels[1:]]
    return np.concatenate([*features, np.full(len(SHARES), straight)])
