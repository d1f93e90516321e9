"""What `fit` learns from: a sheet's tackles, in folds of whole groups that the finder and the classifier share."""

import dataclasses
import hashlib

import numpy as np

from vivit_tackle.columns import Target
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import clips, folds
from vivit_tackle.data.clips import Collection
from vivit_tackle.data.folds import PerClip
from vivit_tackle.errors import InputError, refuse
from vivit_tackle.label_sources import LabelSource
from vivit_tackle.progress import log
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.digests import Digests


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    labelled: Collection
    marked: Collection | None  # for the finder: the labelled tackles, and those that have only a contact
    column: str | None  # that the groups go by, beside a video's bytes
    groups: dict[Tackle, int]  # of all of them
    folds: PerClip  # of the labelled ones

    @property
    def tackles(self) -> list[Tackle]:
        return self.labelled.tackles

    @property
    def labels(self) -> PerClip:
        return np.array([tackle.label for tackle in self.tackles])

    @property
    def labelled_groups(self) -> PerClip:
        return np.array([self.groups[tackle] for tackle in self.tackles])

    @property
    def count(self) -> int:
        return int(self.folds.max()) + 1

    def folds_of(self, tackles: list[Tackle]) -> list[int]:
        """A group in which nothing is labelled is in no fold, -1, and so always trains."""
        homes = dict(zip(self.labelled_groups.tolist(), self.folds.tolist(), strict=True))
        return [homes.get(self.groups[tackle], -1) for tackle in tackles]

    def digest(self, *more: object) -> str:
        """Of all in it that decides the result, and of `more`. No name does."""
        facts = [(t.digest, t.contact_frame, t.label, t.point, t.capture_fps, own) for t, own in self.groups.items()]
        sessions = folds.groups(self.tackles, "session").tolist()
        return hashlib.sha256(repr((facts, sessions, self.folds.tolist(), *more)).encode()).hexdigest()


def plan(source: LabelSource, settings: Settings) -> Plan:
    label_set = source.read(settings.target, settings.group_by)
    labelled = clips.collect_for([settings], label_set, source.videos, Digests())
    first = folds.group_column(labelled.sheet, settings.group_by)
    checks = labelled.with_problems(folds.ungrouped(label_set, labelled.sheet.rows, first))
    list(checks.each_tackle(lambda video, tackle: video.window_frames(tackle.contact_frame, settings.window)))
    folds.check_classes(labelled.sheet, labelled.tackles)
    finds = settings.span == "contact"
    marked = clips.collect_marked(label_set, source.videos) if finds else None
    refuse(marked.problems if marked else ())
    # One day's labels cannot be split by session. They may still be by athlete, or else by video.
    is_named = all(tackle.athlete for tackle in labelled.tackles)
    *preferred, last = dict.fromkeys([first, *["athlete"] * is_named, None] if settings.group_by == "auto" else [first])
    for column in preferred:
        try:
            return _grouped_by(column, labelled, marked, settings.num_folds)
        except InputError:
            log.info("Too few %ss have both classes to hold one out.", column)
    return _grouped_by(last, labelled, marked, settings.num_folds)


def _grouped_by(column: str | None, labelled: Collection, marked: Collection | None, most_folds: int) -> Plan:
    marked = marked and marked.grouped_by(column)
    everything = (marked or labelled).tackles
    groups = dict(zip(everything, folds.groups(everything, column).tolist(), strict=True))
    classes, own = np.array([(tackle.label, groups[tackle]) for tackle in labelled.tackles]).T
    return Plan(labelled, marked, column, groups, _as_many_folds(classes, own, most_folds, labelled.sheet.target))


def _as_many_folds(classes: PerClip, groups: PerClip, most: int, target: Target) -> PerClip:
    try:
        return folds.cross_validation(classes, groups, most, target)
    except InputError:
        if most == 2:
            raise
        return _as_many_folds(classes, groups, max(min(most - 1, len(set(groups.tolist()))), 2), target)
