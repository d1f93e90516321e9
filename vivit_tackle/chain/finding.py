"""The finder's half of `fit`: where each tackle is found by a head that never saw its group, and then the finder."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vivit_tackle.chain.plan import Plan
from vivit_tackle.config.settings import FinderSettings
from vivit_tackle.data.folds import Partition
from vivit_tackle.finder import accuracy, recordings
from vivit_tackle.finder.cross_validation import HeadTrainer, cross_validate
from vivit_tackle.finder.eye import Eye
from vivit_tackle.finder.model import Finder
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.finder.search import contacts
from vivit_tackle.finder.unmarked import log_unmarked
from vivit_tackle.tackle import APART, Tackle, nearest
from vivit_tackle.video.window import FRAMES_PER_SECOND

_HEADS = 3  # that learn from all the videos. Their mean has fewer stray peaks than any one.


@dataclasses.dataclass(frozen=True, eq=False)
class Finding:
    finder: Finder
    found: accuracy.Found  # a tackle that is overlooked has no entry
    extra_contacts: int  # found where a person had ruled that there is none
    unmarked: list[Tackle]  # confident detections with no row in the sheet, for a person to check


def find(plan: Plan, eye: Eye, surveyed: Sequence[Recording], settings: FinderSettings, digest: str) -> Finding:
    assert plan.marked
    read = recordings.read(eye, plan.marked, surveyed, settings.views, settings.seed)
    fold_indices = plan.folds_of([recording.tackles[0] for recording in read])
    partitions = [Partition.of(fold_indices, fold, frozen=False) for fold in range(plan.count)]
    trainer = HeadTrainer(eye, settings, digest)
    validation = cross_validate(trainer, read, partitions)
    log_unmarked(validation.unmarked)

    found, extra = accuracy.Found(), 0
    for fold, partition in enumerate(partitions):
        cut_off = validation.select_cut_off(excluded_fold=fold)
        for index in partition.held_out:
            paired, unpaired = _paired(
                read[index], contacts(read[index].moments.video, validation.scores[index], cut_off)
            )
            found, extra = found | paired, extra + unpaired
    heads = [trainer.train_head(validation.recordings, np.arange(len(read)), plan.count + at) for at in range(_HEADS)]
    finder = Finder(eye, heads, validation.select_cut_off(), sorted({each.tackles[0].digest for each in read}))
    return Finding(finder, found, extra, validation.unmarked)


def _paired(recording: Recording, guesses: Sequence[Tackle]) -> tuple[accuracy.Found, int]:
    """Each marked tackle's guessed frame, and how many other guesses a person has ruled out."""
    frames = [guess.contact_frame or 0 for guess in guesses]
    times = np.array(list(map(recording.moments.video.moment_of, frames)))
    pairs = nearest(recording.contacts, times, APART * FRAMES_PER_SECOND)
    others = np.delete(times, list(pairs.values()))
    return {recording.tackles[mark]: frames[at] for mark, at in pairs.items()}, int(recording.is_ruled(others).sum())
