"""A work folder's clips and their folds."""

import dataclasses
import hashlib
from typing import Any

import msgspec
import numpy as np

from vivit_tackle.columns import Target
from vivit_tackle.config.settings import DataSettings, Settings, changed
from vivit_tackle.data.folds import NAMED, Partition, PerClip, describe_leaks, group_value
from vivit_tackle.scoring import protocol
from vivit_tackle.scoring.chance import Ranked
from vivit_tackle.scoring.metrics import Labels
from vivit_tackle.scoring.protocol import DecisionRule, EpochLogits, Scored
from vivit_tackle.sheets.labels import POINT
from vivit_tackle.sheets.splits import PARTS
from vivit_tackle.tackle import Tackle

FORMAT_VERSION = 2
_SHARE = 100  # a random stream that no learner draws from
_DECISIVE = ("label", "capture_fps")
_GROUPS = (*NAMED, "group")
_STORED = (
    "filename",
    "contact_frame",
    *_DECISIVE,
    "score",
    *_GROUPS,
    "digest",
    "fingerprint",
    "row",
    "clip_id",
    *POINT,
)


@dataclasses.dataclass(frozen=True)
class Manifest:
    """A clip's index here is its record in the dataset."""

    settings: DataSettings
    group_column: str | None
    clips: list[Tackle]
    groups: list[int]
    folds: list[int]
    pose_digest: str = ""  # of the network with which its runs follow the athlete, if any does
    target: Target = Target()
    is_grown: bool = False  # its folds continue those of an earlier work folder
    left_out: dict[str, int] = dataclasses.field(default_factory=dict)  # the folds of videos that it had, by digest

    def __post_init__(self) -> None:
        if not all(clip.label in (0, 1) and clip.digest for clip in self.clips):
            raise ValueError("a clip lacks its label or its digest")

    def to_record(self) -> dict[str, Any]:
        clips = [{field: getattr(clip, field) for field in _STORED} for clip in self.clips]
        return {"format_version": FORMAT_VERSION} | vars(self) | {"clips": clips}

    @property
    def labels(self) -> Labels:
        return np.array([clip.label for clip in self.clips], int)

    @property
    def kept_together(self) -> PerClip:
        """Each clip's group, as the folds take it."""
        return np.array(self.groups) if self.settings.split == "grouped" else np.arange(len(self.clips))

    @property
    def is_as_published(self) -> bool:
        """Whether the paper's own scores could compare."""
        return self.settings.split == "paper" and self.target.is_risk

    @property
    def data_key(self) -> str:
        """Names the videos, their rates and contact frames. TFDS would otherwise go on using stale windows unasked."""
        content = repr([(clip.digest, clip.contact_frame, *filter(None, [clip.capture_fps])) for clip in self.clips])
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @property
    def following_key(self) -> str:
        """Names what else a dataset depends on if it follows the athlete."""
        return hashlib.sha256(repr((self.pose_digest, [clip.point for clip in self.clips])).encode()).hexdigest()[:8]

    def following_changes(self, old: Manifest) -> list[str]:
        """Each difference that matters only to a run that follows the athlete, in words."""
        before = {str(clip): clip.point for clip in old.clips}
        moved = [clip for clip in self.clips if before.get(str(clip), clip.point) != clip.point]
        changes = [f"athlete_x or athlete_y of {clip} has changed" for clip in moved]
        return changes + ["pose_init gives another network"] * (self.pose_digest != old.pose_digest)

    def changes_for(self, run: Settings, old: Manifest) -> list[str]:
        """Each difference that matters only to some runs, and does to this one."""
        before = {str(clip): clip.score for clip in old.clips} if run.loss == "ordinal" else {}
        rescored = [clip for clip in self.clips if before.get(str(clip), clip.score) != clip.score]
        changes = [f"the score of {clip} was {before[str(clip)]} and is now {clip.score}" for clip in rescored]
        return changes + (self.following_changes(old) if run.window.follows else [])

    def partition(self, fold: int) -> Partition:
        return Partition.of(self.folds, fold, frozen=self.settings.split == "frozen")

    def partition_for(self, run: Settings, fold: int) -> Partition:
        """With the run's share of the training part, which its seed draws."""
        return self.partition(fold).with_share(
            run.train_share, self.labels, np.random.default_rng([run.seed, fold, _SHARE])
        )

    def held_out_clips(self, fold: int) -> list[Tackle]:
        return [self.clips[record] for record in self.partition(fold).held_out]

    def ranked(self, fold: int, held_out: Scored) -> Ranked:
        groups = [self.groups[record] for record in self.partition(fold).held_out]
        return Ranked.of(held_out, groups)

    def leaks(self) -> list[str]:
        """A sentence for each kind of group that is on both sides of a split."""
        return describe_leaks(self.clips, self.folds, self.group_column)

    def score_held_out(
        self, fold: int, validation_logits: EpochLogits, test_logits: EpochLogits, rule: DecisionRule
    ) -> Scored:
        """Scores the fold's held-out clips, each at an epoch and a threshold that were selected without its label."""
        partition = self.partition(fold)
        labels = self.labels[partition.validation]
        if self.settings.split == "frozen":
            return protocol.score_at(self.labels[partition.test], test_logits, rule.choose(labels, validation_logits))
        return rule.score_held_out(labels, validation_logits, self.kept_together[partition.validation])

    def changes_from(self, old: Manifest) -> list[str]:
        """Each difference that would change a trial's result, in words."""
        if changes := changed(msgspec.to_builtins(old.settings), msgspec.to_builtins(self.settings)):
            return changes
        old_clips, new_clips = ({str(clip): clip for clip in manifest.clips} for manifest in (old, self))
        kept = [(old_clips[name], clip) for name, clip in new_clips.items() if name in old_clips]
        fields = [*_DECISIVE, *(name for name in _GROUPS if _regroups(kept, name))]
        for name, clip in new_clips.items():
            changes += _clip_changes(old_clips[name], clip, fields) if name in old_clips else [f"{name} is new"]
        changes += [f"{name} is gone" for name in old_clips if name not in new_clips]
        if not changes and list(old_clips) != list(new_clips):
            return ["the sheet's rows are in another order, which decides the folds"]
        if not changes and self.settings.split == "frozen":
            moves = zip(self.clips, old.folds, self.folds, strict=True)
            return [f"{clip} has moved to {PARTS[to]}" for clip, was, to in moves if was != to]
        return sorted(changes)


def _regroups(clips: list[tuple[Tackle, Tackle]], column: str) -> bool:
    """To spell a session or an athlete in another way, in all its rows, changes nothing."""
    names = {(group_value(old, column), group_value(new, column)) for old, new in clips}
    is_one_to_one = len(names) == len({old for old, _ in names}) == len({new for _, new in names})
    return not is_one_to_one or any((old is None) != (new is None) for old, new in names)


def _clip_changes(old: Tackle, new: Tackle, fields: list[str]) -> list[str]:
    before, now = ({f"the {field} of {new}": getattr(clip, field) for field in fields} for clip in (old, new))
    return [f"{new.filename} has other bytes"] * (old.digest != new.digest) + changed(before, now)
