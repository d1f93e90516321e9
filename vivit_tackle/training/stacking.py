"""Weights of the heads in a cue's log-odds, fitted to their out-of-fold scores on the training clips."""

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float

from vivit_tackle.scoring.metrics import Labels

# The prior variance of a head's weight is a sigmoid of its z statistic, with this midpoint and slope.
_PRIOR_MIDPOINT_Z, _PRIOR_SLOPE = 4.0, 2.5
_BIAS_PENALTY = 0.01
_MIN_WEIGHT = 0.1  # log-odds per SD of the best head, so that the clips are ranked even if no head is significant


def fit_head_weights(
    scores: Float[np.ndarray, "clips heads"], labels: Labels, z_statistics: Float[np.ndarray, "heads"]
) -> Float[np.ndarray, "heads+1"]:
    """Returns a non-negative weight for each head, followed by the bias, from penalised logistic regression.

    Both classes have equal total weight, so log-odds of 0 are the decision boundary at any class ratio. Each weight is
    shrunk the more, the lower its head's z statistic is. For a high one, the penalty is a unit ridge.
    """
    prior_variances = scipy.special.expit(_PRIOR_SLOPE * (z_statistics - _PRIOR_MIDPOINT_Z))
    scales = np.sqrt(prior_variances) / (scores.std(axis=0) + 1e-3)
    columns = np.column_stack([scores * scales, np.ones(len(labels))])
    penalties = np.append(np.ones(len(scales)), _BIAS_PENALTY)
    clip_weights = len(labels) / (2 * np.bincount(labels)[labels])

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = columns @ weights
        loss = clip_weights @ (np.logaddexp(0, margins) - labels * margins) + penalties @ weights**2 / 2
        return loss, columns.T @ (clip_weights * (scipy.special.expit(margins) - labels)) + penalties * weights

    lower_bounds = np.append(_MIN_WEIGHT * np.sqrt(prior_variances) / prior_variances.max(), -np.inf)
    bounds = scipy.optimize.Bounds(lower_bounds)
    weights = scipy.optimize.minimize(compute_loss_and_gradient, lower_bounds.clip(0), jac=True, bounds=bounds).x
    return (weights * np.append(scales, 1)).astype(np.float32)
