"""Which clips train and which validate: the groups, and the three kinds of split."""

import collections
import dataclasses
import warnings
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

from vivit_tackle.columns import Target
from vivit_tackle.errors import InputError, option, setting
from vivit_tackle.sheets import labels
from vivit_tackle.sheets.splits import PARTS, read_parts
from vivit_tackle.tackle import Tackle, group_key

PerClip = Int[np.ndarray, "clips"]

RANDOM_STATE = 42
NAMED = ("session", "athlete")  # the groups that a tackle has a field of its own for


@dataclasses.dataclass(frozen=True)
class Partition:
    """The clips of one trial, by their records in the dataset."""

    train: Int[np.ndarray, "train"]
    validation: Int[np.ndarray, "validation"]
    test: Int[np.ndarray, "test"]  # empty unless the split is frozen

    @classmethod
    def of(cls, folds: Sequence[int], fold: int, frozen: bool) -> Partition:
        """If the split is frozen, `folds` has each clip's part, as an index of `PARTS`."""
        if frozen:
            return cls(*(np.flatnonzero(np.equal(folds, part)) for part in range(len(PARTS))))
        return cls(np.flatnonzero(np.not_equal(folds, fold)), np.flatnonzero(np.equal(folds, fold)), np.zeros(0, int))

    @property
    def held_out(self) -> Int[np.ndarray, "held_out"]:
        return self.test if len(self.test) else self.validation

    def with_share(self, share: float, classes: PerClip, rng: np.random.Generator) -> Partition:
        """With this share of each class's training clips, and at least one. A smaller share is part of a larger."""
        train_classes = classes[self.train]
        by_class = [self.train[train_classes == label] for label in (0, 1)]
        shuffled = [rng.permutation(indices) for indices in by_class]
        kept = [own[: max(round(share * len(own)), 1)] for own in shuffled]
        return dataclasses.replace(self, train=np.sort(np.concatenate(kept)))


def group_column(label_sheet: labels.LabelSet, group_by: str) -> str | None:
    """The column whose values stay in one fold, if there is one."""
    if group_by == "auto":
        filled = (column for column in ("session", "athlete") for row in label_sheet.rows if getattr(row, column))
        return next(filled, None)
    if group_by == "none":
        return None
    if group_by in labels.SESSION and label_sheet.has(labels.SESSION):
        return "session"
    label_sheet.check_has(group_by, f"Add one, or change {setting('group_by')}.")
    return group_by


def ungrouped(sheet: labels.LabelSet, rows: Iterable[Tackle], column: str | None) -> list[str]:
    """A problem for each labelled row that lacks the value which the folds are grouped by."""
    problem = f"has no {column}, which the folds are grouped by. Fill it in, or change {setting('group_by')}."
    return [
        sheet.locate_problem(row, f"{row.filename} {problem}")
        for row in rows
        if column and row.label is not None and not group_value(row, column)
    ]


def group_value(clip: Tackle, column: str | None) -> str | None:
    value = column and (getattr(clip, column) if column in NAMED else clip.group)
    return value and group_key(value)


def groups(clips: Sequence[Tackle], column: str | None) -> PerClip:
    """Numbers the groups, in order of first appearance: clips that share bytes or a value are in one."""
    joined = DisjointSet(range(len(clips)))
    first: dict[Hashable, int] = {}
    for index, clip in enumerate(clips):
        joined.merge(index, first.setdefault(("bytes", clip.digest), index))
        if value := group_value(clip, column):
            joined.merge(index, first.setdefault(("value", value), index))
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(joined[index], len(numbers)) for index in range(len(clips))], int)


def check_classes(sheet: labels.LabelSet, rows: Iterable[Tackle]) -> None:
    if len(found := {row.label for row in rows} - {None}) == 1:
        only, lacking = sheet.target.names[:: -1 if found == {1} else 1]
        may_be_binary = sheet.target.other and sheet.target.is_score and found == {1}
        rename = " If 0 and 1 mean no and yes, give the column a name that is no SATT component's."
        raise InputError(
            f"{sheet.path} has only one class: every labelled clip is {only}, and a model needs both. "
            f"Add {lacking} clips.{rename if may_be_binary else ''}"
        )


def cross_validation(classes: PerClip, group: PerClip, num_folds: int, target: Target = Target()) -> PerClip:
    """Each clip's fold. Where every clip is its own group, this is the paper's StratifiedKFold."""
    grouped = len(set(group.tolist())) < len(group)
    fewer = _mend(grouped)
    for label, name in sorted(enumerate(target.names), key=lambda each: np.sum(classes == each[0])):
        clips, homes = np.sum(classes == label), len(set(group[classes == label].tolist()))
        if homes < num_folds:
            spread = f" in {homes} groups" if num_folds <= clips else ""
            raise InputError(
                f"Too few {'groups' if spread else 'clips'} for {num_folds} folds: there are {clips} {name} "
                f"clips{spread}, and every fold needs one. Add clips, or {fewer}."
            )
    folds = _split(StratifiedGroupKFold if grouped else StratifiedKFold, num_folds, classes, group)
    _fill_missing_classes(folds, classes, group, num_folds)
    if any(len(set(classes[folds == fold].tolist())) < 2 for fold in range(num_folds)):
        raise InputError(f"Too few groups to give each of {num_folds} folds both classes. Add clips, or {fewer}.")
    return folds


def grown(homes: PerClip, classes: PerClip, group: PerClip, num_folds: int) -> PerClip:
    """Each clip's fold, given those of the old groups and -1 for the new.

    The largest new group goes first, each to the fold that has the least of its classes.
    """
    folds, share = homes.copy(), 1 / np.bincount(classes)[classes]
    held = np.zeros((num_folds, 2))
    np.add.at(held, (homes[homes >= 0], classes[homes >= 0]), share[homes >= 0])
    for new, _ in collections.Counter(group[homes < 0].tolist()).most_common():
        own = np.bincount(classes[group == new], share[group == new], minlength=2)
        folds[group == new] = fold = np.argmin(held @ own)
        held[fold] += own
    return folds


def by_group(group: Sequence[int], num_folds: int) -> PerClip:
    """Each clip's fold, where there are no classes to keep level."""
    if len(set(group)) < num_folds:
        raise InputError(
            f"Too few groups for {num_folds} folds: there are {len(set(group))}. Add videos, or {_mend()}."
        )
    return _split(GroupKFold, num_folds, np.zeros(len(group), int), np.array(group))


def _split(splitter: type, num_folds: int, classes: PerClip, group: PerClip) -> PerClip:
    folds, splits = np.zeros(len(group), int), splitter(num_folds, shuffle=True, random_state=RANDOM_STATE)
    with warnings.catch_warnings(action="ignore"):  # StratifiedKFold warns that it has no use for groups
        for fold, (_, validation) in enumerate(splits.split(classes, classes, group)):
            folds[validation] = fold
    return folds


def _mend(grouped: bool = True) -> str:
    return f"lower {setting('num_folds')}" + (f", or set {setting('group_by')} to athlete or none" if grouped else "")


def _fill_missing_classes(folds: PerClip, classes: PerClip, group: PerClip, num_folds: int) -> None:
    """StratifiedGroupKFold may leave a fold without a class. It then gets the smallest group to spare."""
    for fold in range(num_folds):
        for label in (0, 1):
            if np.any(classes[folds == fold] == label):
                continue
            for candidate in sorted(set(group[classes == label].tolist()), key=lambda g: (np.sum(group == g), g)):
                members = group == candidate
                stays = (folds == folds[members][0]) & ~members
                if set(classes[members].tolist()) <= set(classes[stays].tolist()):
                    folds[members] = fold
                    break


def check_splits(split: str, splits: Path | None) -> None:
    if (split == "frozen") != bool(splits):
        raise InputError(f"{option('splits')} and {setting('split', 'frozen')} go together. Give both or neither.")


def frozen_split(path: Path, tackles: Sequence[Tackle], target: Target = Target()) -> PerClip:
    """Each clip's part, for a classifier, which needs both classes in every part."""
    parts = read_parts(path, [tackle.filename for tackle in tackles], [tackle.fingerprint for tackle in tackles])
    for part, name in enumerate(PARTS):
        if len({tackle.label for tackle, own in zip(tackles, parts, strict=True) if own == part}) < 2:
            both = f"{target.flagged} and {target.passed}"
            raise InputError(f"{path}: the {name} split needs both {both} clips. Move some into it.")
    return np.array(parts)


def spanning(values: Iterable[Hashable | None], folds: Iterable[int]) -> tuple[int, int]:
    """How many of the values are in more than one fold, and how many there are."""
    homes = collections.defaultdict(set)
    for value, fold in zip(values, folds, strict=True):
        if value is not None:
            homes[value].add(fold)
    return sum(len(home) > 1 for home in homes.values()), len(homes)


def describe_leaks(clips: Sequence[Tackle], folds: Sequence[int], group_column: str | None) -> list[str]:
    """Returns a sentence for each kind of group whose clips are in more than one of `folds`."""
    columns = {f"{name}s": name for name in NAMED}
    if group_column and group_column not in NAMED:
        columns[f"values of {group_column}"] = group_column
    counts = {kind: spanning((group_value(clip, name) for clip in clips), folds) for kind, name in columns.items()}
    counts["videos, or copies of them,"] = spanning((clip.digest for clip in clips), folds)
    return [
        f"{spanning_count} of {total} {kind} span folds, so the scores may be better than new ones would get."
        for kind, (spanning_count, total) in counts.items()
        if spanning_count
    ]
