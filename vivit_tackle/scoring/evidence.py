"""How a model did on held-out clips, which is all that says how far its scores can be trusted."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from vivit_tackle.columns import Target
from vivit_tackle.scoring import calibration, chance, new_day
from vivit_tackle.scoring.chance import Ranked
from vivit_tackle.scoring.metrics import Metrics, table
from vivit_tackle.scoring.protocol import Scored
from vivit_tackle.scoring.reliability import Covers, Reliability


@dataclasses.dataclass(frozen=True)
class Chain:
    """What `fit` adds: its clips were scored at the contacts that a finder found, which had not seen them either."""

    held_out_by: str  # session, athlete or video
    metrics: Metrics
    marked_contact: Metrics | None  # had a person marked every contact. None for a model of whole clips.
    lost_risky: int  # tackles that were not found. They are among the clips, with a probability of 0.
    lost_safe: int
    extra_contacts: int  # found where a person had ruled that there is none
    digest: str  # of the data and the settings
    is_whole: bool = True  # the model still has that finder

    def __str__(self) -> str:
        columns = {"found contact": self.metrics, "marked contact": self.marked_contact}
        text = table(columns if self.marked_contact else {"": self.metrics})
        lost = self.lost_risky + self.lost_safe
        found = f"\nThe finder overlooked {lost} tackles, and found {self.extra_contacts} that the sheet lacks."
        return f"Held out by {self.held_out_by}:\n{text}{found * bool(self.marked_contact)}"


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Each clip was scored at an epoch and a threshold that were chosen without it. There may be no clips."""

    risky: Sequence[float] = ()  # the prob_risky of each risky clip
    safe: Sequence[float] = ()
    missed: int = 0
    false_alarms: int = 0
    flattered: bool = False
    ranked: Sequence[Ranked] = ()  # a stored model may not have it
    chain: Chain | None = None

    @classmethod
    def of(cls, scored: Scored, ranked: Ranked, flattered: bool) -> Evidence:
        risky, scores = scored.labels == 1, scored.prob_risky
        errors = int(np.sum(risky & ~scored.flagged)), int(np.sum(~risky & scored.flagged))
        return cls(scores[risky].tolist(), scores[~risky].tolist(), *errors, flattered, [ranked])

    def __post_init__(self) -> None:
        are_counts = 0 <= self.missed <= len(self.risky) and 0 <= self.false_alarms <= len(self.safe)
        are_shares = all(0 <= share <= 1 for share in (*self.risky, *self.safe))
        if not are_counts or not are_shares or bool(self.risky) != bool(self.safe):
            raise ValueError("its held-out scores are not those of any training")

    def __add__(self, other: Evidence) -> Evidence:
        errors = self.missed + other.missed, self.false_alarms + other.false_alarms
        flattered, folds = self.flattered or other.flattered, [*self._folds, *other._folds]
        return Evidence([*self.risky, *other.risky], [*self.safe, *other.safe], *errors, flattered, folds)

    def with_another_finder(self) -> Evidence:
        return dataclasses.replace(self, chain=self.chain and dataclasses.replace(self.chain, is_whole=False))

    def calibrated_risk(self, prob_risky: float) -> float | None:
        """The share of found tackles with such a score that were risky."""
        return self._curve(prob_risky) if all(self._found) else None

    def reliability(self, threshold: float, target: Target = Target()) -> Reliability:
        """For the model's own threshold: the errors as its folds made them."""
        return self._reliability(threshold, self.missed, self.false_alarms, target)

    def reliability_for(self, recall: float, target: Target = Target()) -> Reliability:
        """At the highest threshold that catches this share of the risky clips, or else all that were found."""
        lowest = min(self._found[0], default=1.0)
        threshold = max(calibration.threshold_for(np.array(self.risky), recall), lowest)
        caught, alarms = (sum(each >= threshold for each in own) for own in self._found)
        return self._reliability(threshold, len(self.risky) - caught, alarms, target)

    def _reliability(self, threshold: float, missed: int, alarms: int, target: Target) -> Reliability:
        counts = len(self.risky), missed, len(self.safe), alarms
        skill, new_day = chance.skill(self._folds), self._new_day(missed)
        own = Reliability(threshold, *counts, self.flattered, skill, new_day, target=target)
        if not (chain := self.chain):
            return own
        covers: Covers = "whole clips" if not chain.marked_contact else "chain" if chain.is_whole else "another finder"
        return dataclasses.replace(own, covers=covers, held_out_by=chain.held_out_by, overlooked=chain.lost_risky)

    def _new_day(self, missed: int) -> tuple[int, int] | None:
        """The misses are taken to be the lowest scores. A fold that names no groups is one."""
        if not self.risky:
            return None
        groups = [
            fold.groups[at] if fold.groups else -1 - index
            for index, fold in enumerate(self._folds)
            for at in np.flatnonzero(fold.labels)
        ]
        numbers = np.unique(groups, return_inverse=True)[1]
        lowest = np.argsort(self.risky, kind="stable")[:missed]
        return new_day.misses(np.bincount(numbers[lowest], minlength=numbers.max() + 1), np.bincount(numbers))

    @property
    def _found(self) -> tuple[list[float], list[float]]:
        """The scores of the risky and of the safe tackles that the finder did not overlook."""
        risky, safe = (self.chain.lost_risky, self.chain.lost_safe) if self.chain else (0, 0)
        return sorted(self.risky)[risky:], sorted(self.safe)[safe:]

    @property
    def _folds(self) -> Sequence[Ranked]:
        if self.ranked or not self.risky:
            return self.ranked
        return [Ranked([1] * len(self.risky) + [0] * len(self.safe), [*self.risky, *self.safe])]

    @functools.cached_property
    def _curve(self) -> calibration.Platt:
        risky, safe = self._found
        return calibration.Platt.fit(np.repeat([1, 0], [len(risky), len(safe)]), np.array([*risky, *safe]))
