"""What scores are worth beyond one threshold: whether they are true probabilities, and how they rank."""

import dataclasses
import math

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float
from sklearn.metrics import brier_score_loss, roc_curve

from vivit_tackle.scoring.metrics import Labels

Scores = Float[np.ndarray, "clips"]

_BINS = 10


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Clips in bins of about equal size, by their probability."""

    predicted: Float[np.ndarray, "bins"]
    observed: Float[np.ndarray, "bins"]
    expected_error: float
    brier: float


def calibration(labels: Labels, prob_risky: Scores) -> Calibration:
    bins = np.array_split(np.argsort(prob_risky, kind="stable"), min(_BINS, len(labels)))
    predicted, observed = (np.array([values[members].mean() for members in bins]) for values in (prob_risky, labels))
    error = np.average(np.abs(predicted - observed), weights=[len(members) for members in bins])
    return Calibration(predicted, observed, float(error), float(brier_score_loss(labels, prob_risky)))


@dataclasses.dataclass(frozen=True)
class Platt:
    """Platt's curve, from the model's probability to the share of such clips that are risky."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, labels: Labels, prob_risky: Scores) -> Platt:
        # His targets fall short of 0 and 1, so that few clips cannot make the curve a step.
        risky, safe = np.sum(labels == 1), np.sum(labels == 0)
        targets = np.where(labels == 1, (risky + 1) / (risky + 2), 1 / (safe + 2))
        terms = np.stack([_log_odds(prob_risky), np.ones(len(labels))], axis=1)

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            z = terms @ line
            return np.sum(np.logaddexp(0, z) - targets * z), (scipy.special.expit(z) - targets) @ terms

        # Scores that rank the wrong way tell nothing, and must not turn the list over.
        return cls(*scipy.optimize.minimize(loss, [0, 0], jac=True, bounds=[(0, None), (None, None)]).x.tolist())

    def __call__(self, prob_risky: float) -> float:
        return float(scipy.special.expit(self.slope * _log_odds(prob_risky) + self.intercept))


def _log_odds(prob_risky: Scores | float) -> Scores:
    return scipy.special.logit(np.clip(prob_risky, 1e-12, 1 - 1e-12))


def threshold_for(risky: Scores, recall: float) -> float:
    """The highest threshold that at least `recall` of these risky clips' scores reach."""
    falling = np.sort(risky)[::-1]
    return float(falling[max(math.ceil(recall * len(falling) - 1e-9), 1) - 1])


def workload(labels: Labels, scores: Scores) -> tuple[Float[np.ndarray, "steps"], Float[np.ndarray, "steps"]]:
    """Going down the ranking: the share of clips watched, and of risky ones seen. Ties are watched together."""
    safe_seen, risky_seen, _ = roc_curve(labels, scores, drop_intermediate=False)
    return labels.mean() * risky_seen + (1 - labels.mean()) * safe_seen, risky_seen


def share_to_watch(labels: Labels, scores: Scores, recall: float) -> float:
    watched, seen = workload(labels, scores)
    return float(watched[np.argmax(seen >= recall - 1e-9)])
