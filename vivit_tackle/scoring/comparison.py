"""How sure a run's held-out scores are, and whether one run is really better than another."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.stats
from jaxtyping import Float, Int

from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.metrics import Labels
from vivit_tackle.scoring.protocol import Scored

ALPHA, DRAWS = 0.05, 2000
# Recall alone would reward a low threshold.
COMPARED_ON = "macro_f1"

Folds = Mapping[int, Scored]
Interval = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Doubt:
    """A standard error, and its degrees of freedom."""

    error: float
    freedom: float

    @classmethod
    def beyond(cls, values: Float[np.ndarray, "values"], counted: float) -> Doubt:
        """In the mean of values, from the part of their variance that is not `counted` yet. One value shows none."""
        if len(values) == 1:
            return cls(0.0, 1)
        return cls(float(np.sqrt(max(values.var(ddof=1) - counted, 0) / len(values))), len(values) - 1)

    @property
    def margin(self) -> float:
        """Half the 95% interval."""
        return float(scipy.stats.t.isf(ALPHA / 2, self.freedom) * self.error)

    def p_of(self, gain: float) -> float:
        return float(2 * scipy.stats.t.sf(abs(gain) / max(self.error, 1e-9), self.freedom))

    def __add__(self, other: Doubt) -> Doubt:
        """Of the sum of two independent errors, by Welch and Satterthwaite. With few groups its margin may shrink."""
        if not other.error:
            return self
        variance = self.error**2 + other.error**2
        return Doubt(variance**0.5, variance**2 / (self.error**4 / self.freedom + other.error**4 / other.freedom))


@dataclasses.dataclass(frozen=True)
class Measured:
    """One metric of one run. Every seed has the same folds."""

    scores: Float[np.ndarray, "seeds folds"]
    draws: Float[np.ndarray, "seeds draws"]

    @property
    def luck(self) -> Doubt:
        """What the luck of training adds to the doubt in its mean.

        Seeds that err on other clips differ in each draw too, and resampling has counted that. This is the rest.
        """
        apart = (self.draws - self.draws.mean(axis=0)).var(axis=1)
        return Doubt.beyond(self.scores.mean(axis=1), apart.sum() / max(len(apart) - 1, 1))


class Resampler:
    """Draws whole groups with replacement. Every run gets the same draws, so their differences are paired."""

    def __init__(self, groups: Mapping[int, Int[np.ndarray, "clips"]]) -> None:
        """`groups` gives, for each fold, the group of each of its held-out clips."""
        if len(np.unique(np.concatenate(list(groups.values())))) == 1:  # then only its clips can vary
            numbers = itertools.count()
            groups = {fold: np.fromiter(numbers, int, len(members)) for fold, members in groups.items()}
        distinct = np.unique(np.concatenate(list(groups.values())))
        self.groups = len(distinct)
        counts = np.random.default_rng(0).multinomial(self.groups, np.full(self.groups, 1 / self.groups), DRAWS)
        self._weights = {fold: counts[:, np.searchsorted(distinct, members)] for fold, members in groups.items()}

    def draws(self, run: Folds) -> dict[str, Float[np.ndarray, "draws"]]:
        """Each metric's mean over folds, in each draw. A fold that is left without a class sits that draw out."""
        by_fold, usable = [], []
        for fold, scored in run.items():
            weights = self._weights[fold]
            auc = _weighted_auc(scored.labels, scored.rank, weights)
            areas = {"roc_auc": auc, "pr_auc": _weighted_average_precision(scored.labels, scored.rank, weights)}
            by_fold.append(metrics.of_flags(scored.labels, scored.flagged, weights) | areas)
            usable.append(np.isfinite(auc))
        kept = np.any(usable, axis=0)
        return {
            name: np.mean(np.array([fold[name] for fold in by_fold])[:, kept], axis=0, where=np.array(usable)[:, kept])
            for name in metrics.TITLES
        }

    def interval(self, measured: Measured, mean: float) -> Interval:
        """Resampling misses the luck of training and of choosing. Seeds show it, and so do folds that differ widely."""
        by_clips = self.doubt(measured.draws.mean(axis=0))
        folds = measured.scores.mean(axis=0)
        by_folds = Doubt.beyond(folds, by_clips.error**2 * len(folds))
        half = max(doubt.margin for doubt in (by_clips, by_clips + measured.luck, by_clips + by_folds))
        return max(mean - half, 0.0), min(mean + half, 1.0)

    def doubt(self, draws: Float[np.ndarray, "draws"]) -> Doubt:
        """From the luck of the clips. Student's t widens it where the groups are few."""
        return Doubt(float(draws.std() * np.sqrt(self.groups / (self.groups - 1))), self.groups - 1)


def _weighted_auc(
    labels: Labels, scores: Float[np.ndarray, "clips"], weights: Int[np.ndarray, "draws clips"]
) -> Float[np.ndarray, "draws"]:
    safe, risky_scores = np.flatnonzero(labels == 0), scores[labels == 1]
    order = np.argsort(scores[safe])
    safe = safe[order]
    safe_below = np.pad(weights[:, safe].cumsum(axis=1), ((0, 0), (1, 0)))
    ranks = [np.searchsorted(scores[safe], risky_scores, side) for side in ("left", "right")]
    beaten = sum(safe_below[:, rank] for rank in ranks)
    risky = weights[:, labels == 1]
    with np.errstate(invalid="ignore"):
        return (risky * beaten).sum(axis=1) / (2 * risky.sum(axis=1) * safe_below[:, -1])


def _weighted_average_precision(
    labels: Labels, scores: Float[np.ndarray, "clips"], weights: Int[np.ndarray, "draws clips"]
) -> Float[np.ndarray, "draws"]:
    """The mean, over risky clips, of the precision among all the clips that score at least as high."""
    order = np.argsort(-scores)
    last_as_high = np.searchsorted(-scores[order], -scores[labels == 1], "right") - 1
    caught, flagged = (counted[:, order].cumsum(axis=1)[:, last_as_high] for counted in (weights * labels, weights))
    risky = weights[:, labels == 1]
    return (risky * caught / np.maximum(flagged, 1)).sum(axis=1) / np.maximum(risky.sum(axis=1), 1)


@dataclasses.dataclass(frozen=True)
class Difference:
    run: str
    baseline: str
    gain: float
    interval: Interval  # at 95% for this comparison alone
    p: float  # after Holm's correction for all the comparisons

    @property
    def is_clear(self) -> bool:
        return self.p < ALPHA


def differences(measured: Mapping[str, Measured], baselines: Sequence[str], resampler: Resampler) -> list[Difference]:
    """Every run against each baseline, each as the mean of its seeds.

    Resampling groups sees the luck of the clips, and seeds add that of training. Even with one seed, that also shows
    in how the runs change places from fold to fold. A difference must stand out from both of these.
    """
    scores = {name: run.scores.mean(axis=0) for name, run in measured.items()}
    order = [*baselines, *(run for run in scores if run not in baselines)]
    pairs = [(run, baseline) for index, baseline in enumerate(baselines) for run in order[index + 1 :]]
    if not pairs:
        return []
    table = np.array(list(scores.values()))
    runs, folds = table.shape
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    freedom = (runs - 1) * (folds - 1)
    by_folds = [Doubt(np.sqrt(2 * np.sum(residuals**2) / freedom / folds), freedom)] if freedom else []

    gains, halves, raw = [], [], []
    for run, baseline in pairs:
        gain = float(np.mean(scores[run] - scores[baseline]))
        one, other = measured[run], measured[baseline]
        by_clips = resampler.doubt(one.draws.mean(axis=0) - other.draws.mean(axis=0))
        doubts = [by_clips, by_clips + one.luck + other.luck, *by_folds]
        gains.append(gain)
        halves.append(max(doubt.margin for doubt in doubts))
        raw.append(max(doubt.p_of(gain) for doubt in doubts))
    return [
        Difference(run, baseline, gain, (gain - half, gain + half), p)
        for (run, baseline), gain, half, p in zip(pairs, gains, halves, holm(raw), strict=True)
    ]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()


def gains_of(run: str, found: Sequence[Difference]) -> dict[str, Difference]:
    """A run's comparisons, by the other run, whichever way round they were made."""
    turned = [
        Difference(run, each.run, -each.gain, (-each.interval[1], -each.interval[0]), each.p)
        for each in found
        if each.baseline == run
    ]
    return {each.baseline: each for each in (*found, *turned) if each.run == run}


def worth_of_choosing(scores: Mapping[str, Float[np.ndarray, "folds"]]) -> float | None:
    """What picking the best run gives on new clips: each fold's score for the run that wins the other folds."""
    table = np.array(list(scores.values()))
    if min(table.shape) < 2:
        return None
    winners = (table.sum(axis=1, keepdims=True) - table).argmax(axis=0)
    return float(table[winners, np.arange(table.shape[1])].mean())
