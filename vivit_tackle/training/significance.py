"""Tests of whether a head's input is associated with the label. Each statistic is about standard normal if it is not.

Both tests are generalised least squares with a random intercept per group. A head that only recognises the scene sees
a group's clips as alike, and they then count as about one observation.
"""

import numpy as np
from jaxtyping import Float, Int

from vivit_tackle.scoring.metrics import Labels

Groups = Int[np.ndarray, "clips"]
Matrix = Float[np.ndarray, "clips clips"]

_MAX_INTRACLASS_CORRELATION = 0.9  # at 1, the differences between groups would get no weight
_EPSILON = 1e-12


def compute_score_statistic(scores: Float[np.ndarray, "clips"], labels: Labels, groups: Groups) -> float:
    """Tests out-of-fold `scores` for a positive correlation with `labels`. It detects whatever the head can learn."""
    whitening = _make_whitening_matrix(np.outer(scores, scores), groups)
    return float(np.sqrt(len(labels)) * _normalise(whitening @ scores) @ _normalise(whitening @ labels))


def compute_kernel_statistic(kernel: Matrix, labels: Labels, groups: Groups) -> float:
    """Tests whether clips of one class are more similar, by a `kernel` that was computed without `labels`.

    It needs no cross-validation, so on few clips it is the more powerful test of a signal that many features share.
    """
    whitening = _make_whitening_matrix(kernel, groups)
    whitened, direction = whitening @ kernel @ whitening.T, _normalise(whitening @ labels)
    # The moments of the quadratic form, for a direction that is uniform on the sphere of this dimension.
    dimension = len(labels) - 1
    mean = np.trace(whitened) / dimension
    variance = 2 * (np.sum(whitened**2) / dimension - mean**2) / (dimension + 2)
    if variance < _EPSILON:  # the features are constant, or all the clips are equidistant
        return 0.0
    # The cube root of a scaled chi-squared variable is close to normal (Wilson and Hilferty).
    cube_root_variance = variance / (9 * mean**2)
    cube_root = np.cbrt(direction @ whitened @ direction / mean)
    return float((cube_root - 1 + cube_root_variance) / np.sqrt(cube_root_variance))


def _make_whitening_matrix(kernel: Matrix, groups: Groups) -> Matrix:
    """Returns the linear map that removes the mean, and the correlation that `kernel` shows within `groups`."""
    is_same_group = np.equal.outer(groups, groups)
    group_sizes, identity = is_same_group.sum(axis=1), np.eye(len(groups))
    centred = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
    covariance = (centred[is_same_group].sum() - np.trace(centred)) / max(np.sum(group_sizes - 1), 1)
    correlation = np.clip(covariance / (centred.diagonal().mean() + _EPSILON), 0, _MAX_INTRACLASS_CORRELATION)
    group_mean_scales = np.sqrt((1 - correlation) / (1 - correlation + group_sizes * correlation))
    decorrelation = identity - is_same_group * ((1 - group_mean_scales) / group_sizes)
    intercept = _normalise(group_mean_scales)
    return decorrelation - np.outer(intercept, intercept @ decorrelation)


def _normalise(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + _EPSILON)
