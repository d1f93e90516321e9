"""Whether a model ranks held-out clips better than guessing would."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.stats

from vivit_tackle.scoring.comparison import ALPHA, Resampler
from vivit_tackle.scoring.protocol import Scored
from vivit_tackle.scoring.reliability import Skill

_LEAST_GROUPS = 5  # fewer say next to nothing of how groups vary


@dataclasses.dataclass(frozen=True)
class Ranked:
    """One fold's held-out clips."""

    labels: list[int]
    ranks: list[float]
    groups: list[int] | None = None

    @classmethod
    def of(cls, scored: Scored, groups: list[int]) -> Ranked:
        return cls(scored.labels.tolist(), scored.rank.tolist(), groups)

    def __post_init__(self) -> None:
        if set(self.labels) != {0, 1} or not len(self.labels) == len(self.ranks) == len(self.groups or self.labels):
            raise ValueError("its held-out ranks are not those of any training")


def skill(folds: Sequence[Ranked]) -> Skill | None:
    """The folds' mean ROC AUC, and how far above one half the 95% interval of guessing reaches.

    That interval is the wider of two: from resampling whole groups, and from shuffling the labels. Resampling alone
    would call a few clips that luck had sorted perfectly a sure thing.
    """
    if not folds:
        return None
    ranks = [np.array(fold.ranks) for fold in folds]
    scored = {at: Scored(np.array(fold.labels), ranks[at], ranks[at], ranks[at] > 0.5) for at, fold in enumerate(folds)}
    risky, safe = np.array([(fold.labels.count(1), fold.labels.count(0)) for fold in folds]).T
    shuffled = np.sqrt(np.sum((risky + safe + 1) / (12 * risky * safe))) / len(folds)  # Mann and Whitney's
    margin = scipy.stats.norm.isf(ALPHA / 2) * shuffled
    groups = {index: np.array(fold.groups) for index, fold in enumerate(folds) if fold.groups}
    if len(groups) == len(folds) and len(np.unique(np.concatenate(list(groups.values())))) >= _LEAST_GROUPS:
        resampler = Resampler(groups)
        margin = max(margin, resampler.doubt(resampler.draws(scored)["roc_auc"]).margin)
    roc_auc = np.mean([each.metrics["roc_auc"] or 0.0 for each in scored.values()])
    return Skill(float(roc_auc), min(0.5 + float(margin), 1.0))
