"""Two scores from one training: the paper's own, and one whose choices never see the clips they score."""

import dataclasses
import warnings
from collections.abc import Callable

import numpy as np
import scipy.stats
from jaxtyping import Bool, Float, Int
from sklearn.model_selection import StratifiedGroupKFold

from vivit_tackle.config.settings import EpochRule, Settings
from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.metrics import Labels, Metrics
from vivit_tackle.scoring.threshold import DEFAULT_THRESHOLD, Margins, estimate_threshold

EpochLogits = Float[np.ndarray, "epochs clips 2"]

THRESHOLDS = np.linspace(0.1, 0.9, 100)
PARTS = 5


@dataclasses.dataclass(frozen=True)
class Epoch:
    """What a trial records of an epoch. Both protocols score it from these alone."""

    losses: list[float]  # of each step
    seconds: float  # training and validation
    validation_loss: float
    validation_metrics: Metrics  # at threshold 0.5
    validation_logits: list[tuple[float, float]]
    test_logits: list[tuple[float, float]]  # empty unless the split is frozen


@dataclasses.dataclass(frozen=True)
class Choice:
    epoch: int  # an index, from 0
    threshold: float


Rule = Callable[[Labels, EpochLogits], Choice]


@dataclasses.dataclass(frozen=True)
class EarlyStopping:
    """The paper's rule: stop when macro-F1 at threshold 0.5 has not gained for `patience` epochs.

    By the rule `last`, training never stops early and the last epoch is kept.
    """

    patience: int = 10
    min_gain: float = 0.001
    rule: EpochRule = "macro_f1"

    @classmethod
    def of(cls, settings: Settings) -> EarlyStopping:
        return cls(settings.patience, settings.min_gain, settings.choose_epoch)

    def replay(self, labels: Labels, logits: EpochLogits) -> tuple[int, bool]:
        """The best epoch so far, and whether training stops."""
        if self.rule == "last":
            return len(logits) - 1, False
        scores = metrics.of_flags(labels, metrics.prob_risky(logits) >= 0.5)["macro_f1"]
        best = 0
        for epoch, score in enumerate(scores):
            if score > scores[best] + self.min_gain:
                best = epoch
            elif epoch - best >= self.patience:
                return best, True
        return best, False

    def select_epoch(self, labels: Labels, logits: EpochLogits) -> int:
        return self.replay(labels, logits)[0]

    def choose(self, labels: Labels, logits: EpochLogits) -> Choice:
        """The paper's epoch and threshold, for `as_published`."""
        epoch = self.select_epoch(labels, logits)
        return Choice(epoch, best_threshold(labels, metrics.prob_risky(logits[epoch])))


@dataclasses.dataclass(frozen=True)
class DecisionRule:
    """Selects the epoch and the threshold at which a model is applied to clips that took no part in the selection."""

    select_epoch: Callable[[Labels, EpochLogits], int] = EarlyStopping().select_epoch
    # The learner has fitted its bias on inner folds of the training clips, so the threshold is DEFAULT_THRESHOLD.
    is_calibrated: bool = False

    @classmethod
    def from_settings(cls, settings: Settings) -> DecisionRule:
        return cls(EarlyStopping.of(settings).select_epoch, is_calibrated=not settings.has_epochs)

    def choose(self, labels: Labels, logits: EpochLogits) -> Choice:
        epoch = self.select_epoch(labels, logits)
        margins = metrics.margin(logits[epoch])
        # A tackle that the finder missed has probability 0, and no threshold changes its decision.
        is_found = metrics.prob_risky(logits[epoch]) > 0
        return self._make_choice(epoch, margins[is_found & (labels == 1)], margins[is_found & (labels == 0)])

    def choose_without_labels(self, logits: EpochLogits) -> Choice:
        """The last epoch, and the smoothed median of its scores."""
        margins = metrics.margin(logits[-1])
        return self._make_choice(len(logits) - 1, margins, margins)

    def score_held_out(self, labels: Labels, logits: EpochLogits, groups: Int[np.ndarray, "clips"]) -> Scored:
        return held_out(labels, logits, groups, self.choose, self.choose_without_labels(logits))

    def _make_choice(self, epoch: int, risky_margins: Margins, safe_margins: Margins) -> Choice:
        if self.is_calibrated:
            return Choice(epoch, DEFAULT_THRESHOLD)
        return Choice(epoch, estimate_threshold(risky_margins, safe_margins))


@dataclasses.dataclass(frozen=True)
class Scored:
    """Clips, each scored at the epoch and threshold that were chosen for it."""

    labels: Labels
    prob_risky: Float[np.ndarray, "clips"]
    rank: Float[np.ndarray, "clips"]  # from 0 to 1 among all the clips at its epoch
    flagged: Bool[np.ndarray, "clips"]

    def __getitem__(self, clips: np.ndarray) -> Scored:
        return Scored(*(values[clips] for values in vars(self).values()))

    @property
    def metrics(self) -> Metrics:
        # Logits of different epochs are on different scales, and ranks are not.
        return metrics.measure(self.labels, self.flagged, self.rank)


def best_threshold(labels: Labels, prob_risky: Float[np.ndarray, "clips"]) -> float:
    """The paper's threshold: that of best macro-F1.

    Neighbours often flag the very same clips. The middle one is then taken, since the lowest sits right on
    a safe clip's score and flags too much of anything new.
    """
    flagged = prob_risky >= THRESHOLDS[:, None]
    best = np.argmax(metrics.of_flags(labels, flagged)["macro_f1"])
    alike = THRESHOLDS[(flagged == flagged[best]).all(axis=1)]
    return float(alike[(len(alike) - 1) // 2])


def score_at(labels: Labels, logits: EpochLogits, choice: Choice) -> Scored:
    """All the clips at one choice. With a choice made on these same clips, this is `as_published`."""
    chosen = logits[choice.epoch]
    rank = (scipy.stats.rankdata(metrics.margin(chosen)) - 1) / max(len(labels) - 1, 1)
    prob_risky = metrics.prob_risky(chosen)
    return Scored(labels, prob_risky, rank, prob_risky >= choice.threshold)


def held_out(
    labels: Labels, logits: EpochLogits, groups: Int[np.ndarray, "clips"], choose: Rule, fallback: Choice | None = None
) -> Scored:
    """Scores each part of a fold at the epoch and threshold that the other parts choose.

    `fallback`, if given, applies where the other parts have only one class.
    """
    joined = Scored(labels, np.zeros(len(labels)), np.zeros(len(labels)), np.zeros(len(labels), bool))
    for part in parts(labels, groups):
        has_one_class = np.ptp(labels[~part]) == 0
        choice = fallback if fallback and has_one_class else choose(labels[~part], logits[:, ~part])
        scored = score_at(labels, logits, choice)
        joined.prob_risky[part] = scored.prob_risky[part]
        joined.rank[part] = scored.rank[part]
        joined.flagged[part] = scored.flagged[part]
    return joined


def parts(labels: Labels, groups: Int[np.ndarray, "clips"]) -> list[Bool[np.ndarray, "clips"]]:
    """Up to five stratified parts of a fold: of whole groups, if it has several."""
    if len(np.unique(groups)) == 1:
        groups = np.arange(len(labels))
    distinct = np.unique(groups)
    if len(distinct) <= PARTS:
        return [groups == group for group in distinct]
    splitter = StratifiedGroupKFold(min(PARTS, np.bincount(labels).max()), shuffle=True, random_state=42)
    with warnings.catch_warnings(action="ignore"):  # a part may lack the rarer class, which does no harm
        members = [part for _, part in splitter.split(labels, labels, groups) if len(part)]
    return [np.isin(np.arange(len(labels)), part) for part in members]
