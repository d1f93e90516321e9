"""Cross-validates the finder's heads, for `train-finder` and for `fit`.

A first pass treats every unmarked moment near a mark as a negative. Its held-out scores reveal unmarked tackles. Any
head that had one of those among its negatives is then trained again without it. Where most tackles are unmarked, the
first heads score all tackles low and reveal only some, so this repeats while a pass reveals new ones.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from vivit_tackle.config.settings import FinderSettings
from vivit_tackle.data.folds import Partition
from vivit_tackle.finder import accuracy, fitting, peaks
from vivit_tackle.finder.eye import Eye
from vivit_tackle.finder.model import Finder
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.finder.unmarked import detect_unmarked
from vivit_tackle.kept import keep
from vivit_tackle.models.vivit import Params
from vivit_tackle.tackle import Tackle

_INNER_FOLD_COUNT = 2
_MAX_PASS_COUNT = 4


@dataclasses.dataclass(frozen=True, eq=False)
class HeadTrainer:
    eye: Eye
    settings: FinderSettings
    digest: str  # of all the recordings' marks

    def train_head(self, recordings: Sequence[Recording], indices: np.ndarray, fold: int) -> Params:
        """Trains on the recordings at `indices`. `fold` seeds the training."""
        selected = [recordings[index] for index in indices]
        masks = [recording.lesson for recording in selected]
        key = "head", self.eye.identity, self.digest, self.settings, fold, indices.tolist(), masks
        return keep(key, lambda: fitting.fit_head(self.eye.columns, selected, self.settings, fold))

    def compute_scores(
        self, head: Params, recordings: Sequence[Recording], indices: np.ndarray
    ) -> dict[int, np.ndarray]:
        finder = Finder(self.eye, [head])
        return {index: finder.scores(recordings[index].views[0]) for index in indices.tolist()}


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    partitions: Sequence[Partition]
    heads: list[Params]  # one for each partition
    recordings: list[Recording]  # with no negatives around `unmarked`
    unmarked: list[Tackle]
    scores: Mapping[int, np.ndarray]  # by recording index, from the head that was not trained on it

    def select_cut_off(self, excluded_fold: int | None = None) -> float:
        """Selects on the validation recordings, except those that `excluded_fold` holds out."""
        indices = np.concatenate([partition.validation for partition in self.partitions])
        if excluded_fold is not None:
            indices = np.setdiff1d(indices, self.partitions[excluded_fold].held_out)
        scores = {self.recordings[index]: self.scores[index] for index in indices.tolist()}
        return peaks.cut_off(*accuracy.peak_heights(scores))


def cross_validate(
    trainer: HeadTrainer, recordings: Sequence[Recording], partitions: Sequence[Partition]
) -> CrossValidation:
    all_partitions = [*partitions, *_create_inner_partitions(partitions)]
    masked = list(recordings)
    heads: dict[int, Params] = {}
    scores: dict[int, np.ndarray] = {}
    detections: dict[Recording, list[Tackle]] = {}
    stale_folds = list(range(len(all_partitions)))
    for _ in range(_MAX_PASS_COUNT):
        for fold in stale_folds:
            partition = all_partitions[fold]
            heads[fold] = trainer.train_head(masked, partition.train, fold)
            for indices in (partition.validation, partition.test):
                part_scores = trainer.compute_scores(heads[fold], recordings, indices)
                detections |= detect_unmarked({recordings[index]: each for index, each in part_scores.items()})
                scores |= part_scores
        mislabelled = [
            index for index, each in enumerate(masked) if each.has_negative_at(detections.get(recordings[index], []))
        ]
        masked = [recording.exclude_from_negatives(detections.get(recording, [])) for recording in recordings]
        stale_folds = [fold for fold, each in enumerate(all_partitions) if np.isin(each.train, mislabelled).any()]
    unmarked = [detection for recording in recordings for detection in detections.get(recording, [])]
    return CrossValidation(partitions, [heads[fold] for fold in range(len(partitions))], masked, unmarked, scores)


def _create_inner_partitions(partitions: Sequence[Partition]) -> list[Partition]:
    """Holds out the recordings that train in every partition, such as a frozen split's, to search them too."""
    train = np.unique(np.concatenate([partition.train for partition in partitions]))
    never_held_out = np.setdiff1d(train, np.concatenate([partition.validation for partition in partitions]))
    parts = np.array_split(never_held_out, _INNER_FOLD_COUNT)
    return [
        Partition(np.setdiff1d(train, part), part, np.zeros(0, int)) for part in parts if 0 < len(part) < len(train)
    ]
