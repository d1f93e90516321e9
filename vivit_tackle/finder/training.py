"""Trains and scores the contact finder, and writes WORKDIR/finder. The folds' heads together are the finder."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jax
import msgspec
import numpy as np

from vivit_tackle import locks, storage
from vivit_tackle.config.loading import Config, Overrides, load_finder_settings
from vivit_tackle.config.settings import FinderSettings, changed, refuse_changes
from vivit_tackle.data import clips, folds
from vivit_tackle.data.folds import Partition
from vivit_tackle.errors import InputError, option, setting
from vivit_tackle.finder import accuracy, recordings, unmarked
from vivit_tackle.finder.accuracy import Result
from vivit_tackle.finder.athlete_eye import AthleteEye
from vivit_tackle.finder.cross_validation import CrossValidation, HeadTrainer, cross_validate
from vivit_tackle.finder.eye import Eye
from vivit_tackle.finder.model import Finder, save_finder
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.finder.scene_eye import Architecture, SceneEye
from vivit_tackle.label_sources import open_label_source
from vivit_tackle.progress import log, log_progress
from vivit_tackle.sheets import predictions
from vivit_tackle.sheets.labels import GUESS
from vivit_tackle.sheets.splits import read_parts
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.weights import sources
from vivit_tackle.weights.pose import load_pose

_BYTES = 2**25  # of a finder, at most
_HEADERS = ("clip_filename", "fpoc_frame", GUESS, "fold")


@log_progress("train_finder")
def train_finder(
    *,
    labels: PathLike | None = None,
    videos: PathLike | None = None,
    library: PathLike | None = None,
    workdir: PathLike,
    config: Config = "finder",
    splits: PathLike | None = None,
    overrides: Overrides = None,
) -> Result:
    """Trains a finder on every marked contact, writes it to WORKDIR/finder, and gives its held-out accuracy."""
    settings, splits = load_finder_settings(config, overrides), as_path(splits) if splits else None
    folds.check_splits(settings.split, splits)
    source, folder = open_label_source(labels, videos, library), as_path(workdir) / "finder"
    with locks.hold_part(folder.parent, "finder"):
        collection = clips.collect_marked(source.read(group_by=settings.group_by), source.videos)
        column = folds.group_column(collection.sheet, settings.group_by) if settings.split == "grouped" else None
        collection = collection.grouped_by(column)
        marked, surveyed = collection.tackles, recordings.survey(collection)
        # A frozen split's groups are its three parts.
        if splits:
            numbers = read_parts(splits, [t.filename for t in marked], [t.fingerprint for t in marked])
        else:
            numbers = folds.groups(marked, column).tolist()
        groups = dict(zip(marked, numbers, strict=True))
        marks = [(t.digest, t.contact_frame, groups[t], *filter(None, [t.capture_fps])) for t in marked]
        digest = hashlib.sha256(repr([*marks, *filter(None, (each.lesson for each in surveyed))]).encode()).hexdigest()
        if any(folder.glob("*")):
            result = _earlier(folder, settings, digest)
            predictions.renew_clip_ids(folder / "predictions.csv", _HEADERS, marked)
            return result

        partitions = _partitions(surveyed, [groups[each.tackles[0]] for each in surveyed], settings)
        eye = eye_for(settings)
        storage.check_writable(folder, _BYTES)
        if partial_videos := sum(not each.ruled.all() for each in surveyed):
            log.info("%d videos have open rows or long gaps, and teach only what is near a ruling.", partial_videos)
        read = recordings.read(eye, collection, surveyed, settings.views, settings.seed)
        validation = cross_validate(HeadTrainer(eye, settings, digest), read, partitions)
        unmarked.log_unmarked(validation.unmarked)
        seen = sorted({read[at].tackles[0].digest for partition in partitions for at in partition.train})
        finder = Finder(eye, validation.heads, validation.select_cut_off(), seen)
        scores = {read[at]: validation.scores[at] for partition in partitions for at in partition.held_out}
        found = accuracy.highest_peaks(list(scores), scores.values())
        result = _compute_result(read, validation, found, column, settings, digest)
        fold_of = {t: fold for fold, own in enumerate(partitions) for at in own.held_out for t in read[at].tackles}
        held_out = [tackle for tackle in marked if tackle in fold_of]
        guessed = [dataclasses.replace(tackle, pred_fpoc_frame=found.get(tackle)) for tackle in held_out]
        with storage.atomically(folder) as partial:
            save_finder(finder, partial)
            predictions.write(partial / "predictions.csv", _HEADERS, guessed, fold=map(fold_of.get, held_out))
            unmarked.write_unmarked(partial, validation.unmarked)
            storage.write_json(partial / "result.json", result)
    return result


def _partitions(videos: Sequence[Recording], groups: Sequence[int], settings: FinderSettings) -> list[Partition]:
    """The videos of each fold. A frozen split is one fold."""
    size = f"{sum(len(video.tackles) for video in videos)} contacts in {len(videos)} videos"
    if settings.split == "frozen":
        log.info("%s: %d train, %d val and %d test videos.", size, *np.bincount(groups))
        if copies := folds.spanning((video.tackles[0].digest for video in videos), groups)[0]:
            log.warning("%d videos have a copy in another part of the split, which flatters the scores.", copies)
        return [Partition.of(groups, 0, frozen=True)]
    homes = folds.by_group(groups, settings.num_folds).tolist()
    log.info("%s, in %d folds.", size, settings.num_folds)
    return [Partition.of(homes, fold, frozen=False) for fold in range(settings.num_folds)]


def _earlier(folder: Path, settings: FinderSettings, digest: str) -> Result:
    if not (folder / "result.json").exists():
        raise InputError(f"{folder} holds other files. Use another {option('workdir')}, or delete that folder.")
    result = storage.read_json(folder / "result.json", Result)
    changes = changed(*map(msgspec.to_builtins, (result.settings, settings)))
    if not changes and result.data_digest != digest:
        changes = ["its videos, contacts, open guesses, dismissals, groups or splits were others"]
    same_init = f", give {setting('init', result.settings.init)}" * (result.settings.init != settings.init)
    refuse_changes(folder, changes, f"{same_init}, or delete that folder")
    log.info("This finder was already trained.")
    return result


def eye_for(settings: FinderSettings) -> Eye:
    if settings.init == "athlete":
        return AthleteEye(load_pose(settings.pose_init))
    if settings.init == "random":
        narrow = Architecture(settings.image_size, (16, 32, 64), 1)
        return SceneEye(narrow, jax.device_get(jax.jit(narrow.random_backbone)(jax.random.key(settings.seed))))
    # ResNet-18 without its last stage, whose cells are too coarse to show motion.
    resnet = Architecture(settings.image_size, (64, 128, 256), 2)
    return SceneEye(resnet, sources.load_resnet(settings.init, resnet.shapes))


def _compute_result(
    all_recordings: Sequence[Recording],
    validation: CrossValidation,
    found: accuracy.Found,
    column: str | None,
    settings: FinderSettings,
    digest: str,
) -> Result:
    """Unmarked detections still count as errors here: excluding them would let the finder excuse its own mistakes."""
    read: list[Recording] = []
    cut_offs, kept_count, false_count = [], 0, 0
    for fold, partition in enumerate(validation.partitions):
        scores = {all_recordings[index]: validation.scores[index] for index in partition.held_out}
        true_heights, false_heights = accuracy.peak_heights(scores)
        cut_offs.append(validation.select_cut_off(excluded_fold=fold))
        kept_count += sum(height >= cut_offs[fold] for height in true_heights)
        false_count += sum(height >= cut_offs[fold] for height in false_heights)
        read += scores
    return Result(
        finder=accuracy.in_moments(read, found),
        middle_frame=accuracy.in_moments(read, accuracy.middle_frame(read)),
        peak_of_motion=accuracy.in_moments(read, accuracy.peak_of_motion(read)),
        cut_off=validation.select_cut_off(),
        contacts=sum(len(recording.tackles) for recording in read),
        contacts_kept=kept_count,
        false_contacts=false_count,
        minutes=sum(float(each.moments.video.timeline.duration * each.ruled.mean()) for each in read) / 60,
        grouped_by=column,
        settings=settings,
        data_digest=digest,
        finder_in_frames=accuracy.in_frames(read, found),
        fold_cut_offs=cut_offs,
        unmarked_detections=len(validation.unmarked),
    )
