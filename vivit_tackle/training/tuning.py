"""Fits a small head, with hyperparameters that are selected on inner folds of the training clips."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float

from vivit_tackle import missing
from vivit_tackle.classifiers.kernel import Blocks, KernelHead, Scaling, kernels
from vivit_tackle.scoring.metrics import Labels
from vivit_tackle.training.significance import Groups, compute_kernel_statistic, compute_score_statistic

Parts = Sequence[Bool[np.ndarray, "clips"]]

# A feature weighs as its correlation with the class does, to this power. A high one suits a class that few decide.
_POWERS = (0.5, 1.5)
_SHARPNESSES, _RIDGES = (0.5, 2.0), (0.05, 0.5)
# About the mean z statistic of a useless head's scores, since they are the best of the hyperparameter grid.
_SELECTION_BIAS = 0.5


def fit_head(blocks: Blocks, labels: Labels, parts: Parts) -> tuple[KernelHead, Float[np.ndarray, "clips"]]:
    """The head, and each clip's score from a head like it that never saw the clip's part.

    It is a regression, so `labels` may as well be the levels of an ordinal score.
    """
    tried = {choice: np.zeros(len(labels)) for choice in itertools.product(_POWERS, _SHARPNESSES, _RIDGES)}
    for part, power in itertools.product((part for part in parts if part.any() and not part.all()), _POWERS):
        scaled = [_scaling(block[~part], labels[~part], power)(block) for block in blocks]
        for sharpness, kernel in zip(
            _SHARPNESSES, kernels(scaled, [each[~part] for each in scaled], _SHARPNESSES), strict=True
        ):
            for ridge in _RIDGES:
                tried[power, sharpness, ridge][part] = kernel[part] @ _solved(kernel[~part], labels[~part], ridge)
    power, sharpness, ridge = best = max(tried, key=lambda choice: _agreement(tried[choice], labels))

    scalings = [_scaling(block, labels, power) for block in blocks]
    examples = [scaling(block).astype(np.float16) for scaling, block in zip(scalings, blocks, strict=True)]
    weights = _solved(kernels(examples, examples, [sharpness])[0], labels, ridge)
    return KernelHead(scalings, examples, weights, np.array([sharpness], np.float32)), tried[best]


def compute_z_statistic(blocks: Blocks, scores: Float[np.ndarray, "clips"], labels: Labels, groups: Groups) -> float:
    """Returns the strength of the evidence that a head is useful, from its features and its out-of-fold `scores`."""
    scaled = [_scaling(block, labels, power=0)(block) for block in blocks]  # at power 0 the labels have no effect
    kernel = kernels(scaled, scaled, _SHARPNESSES[:1])[0].astype(np.float64)
    score_statistic = compute_score_statistic(scores, labels, groups) - _SELECTION_BIAS
    return max(score_statistic, compute_kernel_statistic(kernel, labels, groups))


def _scaling(block: np.ndarray, labels: Labels, power: float) -> Scaling:
    rows = block.reshape(2 * len(block), -1)
    mean, sd = np.nan_to_num([missing.mean(rows), missing.sd(rows)]).astype(np.float32)
    sd[sd <= 1e-5 * (np.abs(mean) + 1)] = np.inf  # it never changes here, so its changes elsewhere say nothing
    standard = Scaling(mean, sd, np.ones_like(mean))(block)
    # One that swaps its sign in a mirror cannot correlate, and may still matter beside others. So none weighs nothing.
    correlations = np.abs((labels - labels.mean()).astype(np.float32) @ standard.mean(axis=1)) / len(labels)
    weights = (correlations + 0.1 * correlations.mean() + 1e-6) ** power
    length = np.sqrt(np.square(standard * weights).sum(axis=-1).mean())
    return Scaling(mean, sd, (weights / (length or 1)).astype(np.float32))


def _solved(kernel: np.ndarray, labels: Labels, ridge: float) -> Float[np.ndarray, "clips"]:
    factor = scipy.linalg.cho_factor(kernel + ridge * np.eye(len(kernel)))
    return scipy.linalg.cho_solve(factor, labels - labels.mean()).astype(np.float32)


def _agreement(scores: np.ndarray, labels: Labels) -> float:
    return float(scores @ (labels - labels.mean()) / (np.linalg.norm(scores - scores.mean()) + 1e-12))
