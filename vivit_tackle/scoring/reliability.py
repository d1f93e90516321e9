"""How often a model errs, in the words that a coach is told."""

import dataclasses
from typing import Literal

from vivit_tackle.columns import Target

A_DAY = 20  # risky tackles, of which the misses on a new day are told
# What the held-out clips went through. A run's are of one fold's model each, at contacts that a person marked.
Covers = Literal["chain", "whole clips", "another finder", "marked contacts"]
_LEFT_OUT = {
    "another finder": "That was with another finder, so it leaves out what this one overlooks or misplaces.",
    "marked contacts": "That was with one fold's model at a time, and every contact marked by a person. So it leaves "
    "out the tackles that a finder overlooks or misplaces. With a finder, expect more misses.",
}


@dataclasses.dataclass(frozen=True)
class Skill:
    roc_auc: float  # on held-out clips
    by_chance: float  # the most that guessing would get on them, but for one time in 40

    @property
    def warning(self) -> str:
        """It follows the model's name, and is empty if the model has learnt something."""
        if self.roc_auc > self.by_chance:
            return ""
        return (
            f"is no better than chance: its held-out ROC AUC is {self.roc_auc:.2f}, and on those clips guessing can "
            f"reach {self.by_chance:.2f}."
        )


@dataclasses.dataclass(frozen=True)
class Reliability:
    """What a threshold does to the held-out clips."""

    threshold: float = 0.5
    risky: int = 0
    missed: int = 0
    safe: int = 0
    false_alarms: int = 0
    flattered: bool = False  # the model was trained on some of their videos
    skill: Skill | None = None
    new_day: tuple[int, int] | None = None  # the 95% interval of the misses among A_DAY risky tackles
    covers: Covers = "marked contacts"
    held_out_by: str | None = None
    overlooked: int = 0  # of the missed ones, those in which the finder found no contact
    target: Target = Target()

    @property
    def is_chance(self) -> bool:
        return bool(self.skill and self.skill.warning)

    def __str__(self) -> str:
        safe, risky = self.target.names
        if not self.risky or not self.safe:
            return f"How often this model misses is not known here, so do not take an unflagged tackle for {safe}."
        clips = "sessions that it had not seen" if self.held_out_by == "session" else "held-out clips"
        overlooked = f", {self.overlooked} of them by finding no contact" if self.overlooked else ""
        sentences = [
            self.skill and self.is_chance and f"This model {self.skill.warning} Do not go by its list.",
            f"On {clips} this model missed {self.missed} of {self.risky} {risky} tackles "
            f"({self.missed / self.risky:.0%}){overlooked}, and flagged {self.false_alarms} of {self.safe} {safe} ones "
            f"({self.false_alarms / self.safe:.0%}).",
            self._interval,
            self.flattered and "It had been trained on some of those videos, so expect worse.",
            _LEFT_OUT.get(self.covers),
            f"A tackle that is not flagged may still be {risky}.",
            self.target.meaning,
        ]
        return " ".join(map(str, filter(None, sentences)))

    @property
    def _interval(self) -> str:
        if not self.new_day:
            return ""
        low, high = (count / A_DAY for count in self.new_day)
        shares = f"{low:.0%} to {high:.0%} (the 95% interval, among {A_DAY} {self.target.flagged} tackles)"
        if self.held_out_by == "session":
            return f"On a new day, expect it to miss {shares}."
        why = f": it was held out by {self.held_out_by}, not by session" if self.held_out_by else ""
        return f"Expect it to miss {shares}, or more on a new day{why}."
