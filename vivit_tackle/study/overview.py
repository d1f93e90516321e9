"""Tells and shows what a work folder's data is, so that a user can check it before training."""

import collections
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vivit_tackle import locks
from vivit_tackle.athlete.remarks import tell_of, warning_of
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import augment, dataset, preview
from vivit_tackle.errors import InputError, setting, some
from vivit_tackle.progress import log
from vivit_tackle.sheets import written
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import FOLLOWED_SHEET, Workdir
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.window import Window

_LEAST_SHARE = 0.05  # of the training clips: to transform fewer is as good as to transform none


def describe(manifest: Manifest, followed: Sequence[Tackle]) -> None:
    labels, split = manifest.labels, manifest.settings.split
    safe, risky = manifest.target.names
    log.info("%d clips: %d %s and %d %s.", len(labels), labels.sum(), risky, len(labels) - labels.sum(), safe)
    sizes = [size for _, size in sorted(collections.Counter(manifest.folds).items())]
    if split == "frozen":
        log.info("The frozen split has %d train, %d val and %d test clips.", *sizes)
    else:
        how = f"grouped by {manifest.group_column}" if split == "grouped" and manifest.group_column else "stratified"
        log.info("%d folds, %s, of %s clips.", len(sizes), how, ", ".join(map(str, sizes)))
    for leak in manifest.leaks():
        log.info("%s", leak)
    same = collections.defaultdict(list)
    for clip in manifest.clips:
        same[clip.digest, clip.contact_frame].append(clip)
    if twins := [group for group in same.values() if len(group) > 1]:
        told = [
            " and ".join(f"{clip.filename} (row {clip.row})" if clip.row else str(clip) for clip in group[:2])
            + (f" and {len(group) - 2} more" if len(group) > 2 else "")
            + (", with different labels" if len({clip.label for clip in group}) > 1 else "")
            for group in twins
        ]
        log.warning("These are copies of one clip, and each counts: %s.", some(told))
    if followed:
        whole = sum(clip.trunk_lean is not None for clip in followed)
        log.info(
            "The athlete's lean was read in %d of %d clips. %s lists them.",
            whole,
            len(followed),
            FOLLOWED_SHEET,
        )
    tell_of(followed)


def check_transforms(manifest: Manifest, runs: Sequence[Settings], to_train_in: Workdir | None = None) -> None:
    """Transforms go on the copies that level the classes. With none to make, runs that differ only there are one.

    Such a study is refused before it trains, unless two of its runs have begun.
    """
    trains = [manifest.labels[manifest.partition(fold).train] for fold in range(manifest.settings.num_folds)]
    shares = {run.name: np.mean([augment.share_of(labels, run.augment) for labels in trains]) for run in runs}
    idle = [run for run in runs if run.augment.transforms and shares[run.name] < _LEAST_SHARE]
    if not idle:
        return
    level = f"The classes are level, or nearly, so balancing transforms {shares[idle[0].name]:.0%} of the clips"
    mend = f"Set {setting('augment.share', 0.5)} to transform half of each class."
    twins = {run.name for run in runs if _all_but_augment(run) == _all_but_augment(idle[0])}
    if to_train_in and len(twins) > 1:
        with locks.hold_part(to_train_in.root):
            if len(twins & {trial.run for trial in to_train_in.started()}) < 2:
                raise InputError(f"{level}, and {len(twins)} of these runs would be all but identical. {mend}")
    log.warning("%s. %s", level, mend)


def _all_but_augment(run: Settings) -> dict[str, object]:
    own = {key: value for key, value in run.decisive().items() if key.partition(".")[0] not in ("name", "augment")}
    return own | {"init": run.init}


def draw_preview(workdir: Workdir, manifest: Manifest, runs: Sequence[Settings]) -> Path:
    """Draws a few clips of each class as they are stored, and then as the runs cut and transform them."""
    first = runs[0].window
    windows = {run.window for run in runs}
    stored = {each: dataset.Dataset(workdir.dataset_folder(manifest, each), each.follows) for each in windows}
    by_class = [np.flatnonzero(manifest.labels == label) for label in (1, 0)]
    records = list(dict.fromkeys(int(found[len(found) * third // 3]) for third in range(3) for found in by_class))

    warnings = [warning_of(track, first) for track in stored[first].tracks]
    lost = {warning: record for record, warning in enumerate(warnings) if warning}
    records = list(dict.fromkeys([*records, *lost.values()]))

    def strip(record: int, window: Window) -> preview.Strip:
        sight, tackle = stored[window].sight(record), manifest.clips[record]
        remark = warning_of(sight.track, window) if sight.track else None
        lines = filter(None, (str(tackle), manifest.target.names[tackle.label == 1], remark))
        return preview.Strip("\n".join(lines), sight.clip, window, sight.track)

    strips = [strip(record, first) for record in records]
    changing = [run for run in runs if run.augment.transforms or run.window != first]
    for run, record in zip(changing * (2 if len(changing) == 1 else 1), itertools.cycle(records[:2])):
        plain = strip(record, run.window)
        changes = ", ".join(["its own window"] * (run.window != first) + run.augment.transforms)
        caption = f"{plain.caption.rstrip('.')}, as in {run.name}:\n{changes}"
        clip = augment.transform(plain.clip, run.augment, seed=record)
        strips.append(preview.Strip(caption, clip, run.window, None if run.augment.transforms else plain.track))
    title = f"What the model sees: {first.frames} frames of {first.size} x {first.size}"
    title += ", with the skeleton drawn in" * first.follows
    picture = io.BytesIO()
    preview.draw_strips(strips, title).savefig(picture, format="png", bbox_inches="tight")
    return written.write(workdir.root / "preview.png", picture.getvalue())
