"""Fills a work folder with the dataset and the folds, or lists all that stands in the way."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vivit_tackle import locks, storage
from vivit_tackle.athlete.remarks import described
from vivit_tackle.config.settings import DataSettings, Settings, refuse_changes
from vivit_tackle.data import clips, dataset, folds
from vivit_tackle.data.clips import Collection
from vivit_tackle.errors import InputError, option
from vivit_tackle.label_sources import LabelSource
from vivit_tackle.progress import log
from vivit_tackle.sheets import predictions, tables, written
from vivit_tackle.sheets.labels import FINGERPRINT
from vivit_tackle.sheets.predictions import FOLLOWED
from vivit_tackle.sheets.splits import PARTS
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.study import overview, results
from vivit_tackle.study.growing import Earlier
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import FOLLOWED_SHEET, Workdir
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.digests import Digests
from vivit_tackle.video.window import Window
from vivit_tackle.weights.pose import load_pose

_ROUNDING = 16  # of 255: what another build of a decoder may change in a pixel


def prepare(
    runs: Sequence[Settings],
    source: LabelSource,
    root: PathLike,
    splits: PathLike | None,
    grow_from: PathLike | None = None,
) -> tuple[Workdir, Manifest]:
    """Makes the data that these runs need. What is already there and still right is kept."""
    workdir, splits = Workdir(as_path(root)), as_path(splits) if splits else None
    settings = runs[0].data
    if any(run.data != settings for run in runs):
        raise InputError(
            "The runs of a study share their clips and folds, so they cannot differ in target, window, split, "
            "group_by or num_folds."
        )
    folds.check_splits(settings.split, splits)
    windows = list(dict.fromkeys(window for run in runs for window in (run.window, run.stored_window)))
    sources = {run.pose_init for run in runs if run.window.follows}
    if len(sources) > 1:
        raise InputError("The runs of a study share their athletes' joints, so they cannot differ in pose_init.")

    with locks.hold_part(workdir.root):
        old = workdir.manifest() if workdir.manifest_file.exists() else None
        _check_own_files(workdir, [path.resolve() for path in (source.path, splits) if path], is_new=old is None)
        parent, own = _parent(grow_from, workdir, old), Earlier(workdir, old) if old else None
        digests = Digests((parent.workdir.digests() if parent else {}) | workdir.digests())
        # Once a trial has started, `_allowed_changes` refuses any labels but those that the study began with.
        label_set = source.read(runs[0].target, runs[0].group_by, is_resumed=lambda: bool(workdir.started()))
        collection = clips.collect_for(runs, label_set, source.videos, digests)
        is_grown = old and old.is_grown  # it then keeps its folds, with or without its parent
        manifest, problems = _plan(collection, settings, splits, parent or (own if is_grown else None))
        if problems or collection.problems:  # this raises them, with those of the clips that cannot be decoded
            checks = collection.with_problems(problems).each_tackle
            list(checks(lambda video, tackle: video.check_clips(tackle.contact_frame, windows)))
        assert manifest

        network = load_pose(sources.pop()) if sources else None
        pose_digest = network.digest if network else old.pose_digest if old else ""
        manifest = dataclasses.replace(manifest, pose_digest=pose_digest)
        changes = _allowed_changes(workdir, old, manifest) if old else []
        if parent:
            parent.tell_of(manifest)
        storage.remove_partial(workdir.datasets)
        for window in windows:
            if not (folder := workdir.dataset_folder(manifest, window)).exists():
                storage.check_writable(folder, len(manifest.clips) * math.prod(window.shape))
                stored = collections.ChainMap(*(each.stored(manifest, window) for each in (own, parent) if each))
                if parent:
                    log.info("%d of %d windows are copied, and need no decoding.", len(stored), len(manifest.clips))
                dataset.build(folder, collection, window, network, stored)
            _drop_stale(workdir, manifest, window)
        if old and not changes:
            # Another version of scikit-learn might draw other folds.
            manifest = dataclasses.replace(manifest, group_column=old.group_column, groups=old.groups, folds=old.folds)
            if manifest.to_record() != old.to_record():
                storage.write_json(workdir.manifest_file, manifest.to_record())
        else:
            _replace(workdir, old, manifest)
        if old and manifest.following_changes(old):
            for stale in workdir.datasets.glob(f"*-{old.following_key}-crop_*"):
                storage.remove(stale)
        storage.write_json(workdir.digests_file, digests.known)
        _write_folds(workdir.root / "folds.csv", manifest)
        for trial in (trial for run in workdir.runs().values() for trial in workdir.trials(run.settings)):
            if trial.result.exists():  # an id decides nothing, so it may come later
                predictions.renew_clip_ids(trial.folder / "predictions.csv", results.HEADERS, manifest.clips)
        following = next((window for window in windows if window.follows), None)
        followed = _followed(workdir, manifest, following) if following else []
    overview.describe(manifest, followed)
    return workdir, manifest


def _parent(grow_from: PathLike | None, workdir: Workdir, old: Manifest | None) -> Earlier | None:
    """Once a work folder has grown, its parent may go, and the same command still runs."""
    folder = as_path(grow_from) if grow_from else None
    if folder is None or (old and old.is_grown and not folder.exists()):
        return None
    if folder.resolve() == workdir.root.resolve():
        raise InputError(
            f"{option('grow_from')} is the earlier work folder, which stays as it is. Give a new {option('workdir')}."
        )
    return Earlier(Workdir(folder), Workdir(folder).manifest())


def _allowed_changes(workdir: Workdir, old: Manifest, new: Manifest) -> list[str]:
    """Those that concern every run. Any change is refused once a trial that it concerns has started."""
    changes = new.changes_from(old)
    can_grow = not Earlier(workdir, old).obstacles(new)
    grow = f" with {option('grow_from', workdir.root)}, which keeps these folds" * can_grow
    if not changes and new.is_grown and new.folds != old.folds:
        changes, grow = [f"{option('grow_from')} gives other folds"], ""
    for run in (run.settings for run in workdir.runs().values()):
        concern = changes + new.changes_for(run, old)
        if concern and any(trial.has_started() for trial in workdir.trials(run)):
            refuse_changes(workdir.root, concern, f"{grow}, or undo the change")
    return changes


def _followed(workdir: Workdir, manifest: Manifest, window: Window) -> list[Tackle]:
    """Each clip with its leans and any warning, which it also writes to followed.csv."""
    tracks = dataset.Dataset(workdir.dataset_folder(manifest, window), follows=True).tracks
    followed = [described(clip, track, window) for clip, track in zip(manifest.clips, tracks, strict=True)]
    predictions.write(workdir.root / FOLLOWED_SHEET, ("clip_filename", "contact_frame", "label", *FOLLOWED), followed)
    return followed


def _drop_stale(workdir: Workdir, manifest: Manifest, window: Window) -> None:
    """Trials that learnt from other frames than the videos now give cannot stand beside new ones."""
    for stale in workdir.stale_datasets(manifest, window):
        if workdir.started(lambda run: run.window.follows or not window.follows):
            folders = stale, workdir.dataset_folder(manifest, window)
            old, new = (dataset.Dataset(each, follows=False) for each in folders)
            changes = [
                f"another version read {clip} as other frames"
                for record, clip in enumerate(manifest.clips)
                if np.abs(np.subtract(old[record], new[record], dtype=np.int16)).max() > _ROUNDING
            ]
            changes += [
                f"another version read other joints in {clip}"
                for clip, before, now in zip(manifest.clips, *map(dataset.joints_in, folders), strict=False)
                if not np.allclose(before, now, atol=0.005, equal_nan=True)
            ]
            refuse_changes(workdir.root, changes)
        storage.remove(stale)


def _check_own_files(workdir: Workdir, given: list[Path], is_new: bool) -> None:
    elsewhere = f"or use another {option('workdir')}"
    if is_new and workdir.runs():
        raise InputError(f"{workdir.manifest_file} is gone, but its runs are not. Restore it, {elsewhere}.")
    for path in (workdir.root / name for name in ("folds.csv", FOLLOWED_SHEET, "preview.png", "report")):
        if path.exists() and (is_new or path.resolve() in given):
            raise InputError(f"{path} would be overwritten. Move it, {elsewhere}.")


def _plan(
    collection: Collection, settings: DataSettings, splits: Path | None, earlier: Earlier | None
) -> tuple[Manifest | None, list[str]]:
    """The folds, if they can be drawn, and the problems with them."""
    sheet, tackles, problems = collection.sheet, collection.tackles, []
    try:
        if not sheet.problems:
            folds.check_classes(sheet, sheet.rows)
        column = folds.group_column(sheet, settings.group_by)
        if settings.split == "grouped":
            problems = folds.ungrouped(sheet, sheet.rows, column)
        groups = folds.groups(tackles, column)
        plan = Manifest(settings, column, tackles, groups.tolist(), [], target=sheet.target, is_grown=bool(earlier))
        if splits:
            plan = dataclasses.replace(plan, folds=folds.frozen_split(splits, tackles, sheet.target).tolist())
        if earlier:
            drawn = [] if collection.problems else earlier.folds_for(plan)
            plan = dataclasses.replace(plan, left_out=earlier.left_out(plan))
        elif splits:
            drawn = plan.folds
        else:
            drawn = folds.cross_validation(plan.labels, plan.kept_together, settings.num_folds, sheet.target).tolist()
    except InputError as error:
        return None, [*problems, str(error)]
    return dataclasses.replace(plan, folds=drawn), problems


def _replace(workdir: Workdir, old: Manifest | None, new: Manifest) -> None:
    """No trial has started, so the old data and the runs that were planned on it can go."""
    for name in workdir.runs() if old else ():
        (workdir.root / name / "run.json").unlink()
    storage.write_json(workdir.manifest_file, new.to_record())
    if old and old.data_key != new.data_key:
        for stale in workdir.datasets.glob(f"{old.data_key}-*"):
            storage.remove(stale)


def _write_folds(path: Path, manifest: Manifest) -> None:
    columns: dict[str, Sequence[object]] = {"fold": manifest.folds}
    if manifest.settings.split == "frozen":
        columns = {"fold": [0] * len(manifest.folds), "split": [PARTS[part] for part in manifest.folds]}
    columns[FINGERPRINT] = [clip.fingerprint for clip in manifest.clips]
    rows = [
        (clip.filename, clip.contact_frame, *cells)
        for clip, *cells in zip(manifest.clips, *columns.values(), strict=True)
    ]
    written.write(path, tables.encode(("clip_filename", "contact_frame", *columns), rows))
