"""A work folder that grows out of an earlier one: its clips keep their folds, and their stored windows are reused."""

import collections
import dataclasses
from collections.abc import Hashable

import msgspec
import numpy as np

from vivit_tackle.config.settings import changed
from vivit_tackle.data import folds
from vivit_tackle.data.dataset import Dataset, Record
from vivit_tackle.data.folds import PerClip
from vivit_tackle.errors import InputError, option, setting, some
from vivit_tackle.progress import log
from vivit_tackle.sheets.splits import PARTS
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import Workdir
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.window import Window

_NEW = -1


@dataclasses.dataclass(frozen=True)
class Earlier:
    workdir: Workdir
    manifest: Manifest

    def obstacles(self, new: Manifest) -> list[str]:
        """The settings under which its folds would mean something else. `group_by` counts by the column it gives."""
        free = dict.fromkeys(("target", "group_by"))
        changes = changed(*(msgspec.to_builtins(each.settings) | free for each in (self.manifest, new)))
        if (column := self.manifest.group_column) and column != new.group_column:
            now = new.group_column or "nothing"
            changes.append(f"they need {setting('group_by', column)}, and the new ones would be by {now}")
        return changes

    def folds_for(self, new: Manifest) -> list[int]:
        """Each clip's fold. `new` has none yet, unless a frozen split gives them."""
        if changes := self.obstacles(new):
            raise InputError(f"The folds of {self.workdir.root} cannot be kept: {some(changes)}. {self._mend}")
        homes = self._last_homes(new.clips)
        if np.all(homes == _NEW):
            raise InputError(f"None of these videos is in {self.workdir.root}, so no fold can be kept. {self._mend}")
        if new.settings.split == "frozen":
            moves = zip(new.clips, homes, new.folds, strict=True)
            if moved := [f"{clip} was in {PARTS[was]}" for clip, was, to in moves if was not in (_NEW, to)]:
                raise InputError(f"The split has moved clips of {self.workdir.root}: {some(moved)}. {self._mend}")
            return new.folds
        groups = new.kept_together
        placed = folds.grown(self._of_groups(groups, new), new.labels, groups, new.settings.num_folds)
        for fold in range(new.settings.num_folds):
            for label in {0, 1}.difference(new.labels[placed == fold].tolist()):
                lack = f"Fold {fold} of {self.workdir.root} would have no {new.target.names[label]} clip."
                raise InputError(f"{lack} {self._mend}")
        return placed.tolist()

    def left_out(self, new: Manifest) -> dict[str, int]:
        """The fold of each video that it has had and these clips lack, by digest."""
        had = zip((clip.digest for clip in self.manifest.clips), self.manifest.folds, strict=True)
        present = {clip.digest for clip in new.clips}
        return {digest: fold for digest, fold in (*self.manifest.left_out.items(), *had) if digest not in present}

    def tell_of(self, new: Manifest) -> None:
        kept = int(np.sum(self._last_homes(new.clips) == new.folds))
        gone = len({clip.digest for clip in self.manifest.clips} - {clip.digest for clip in new.clips})
        told = f"{kept} clips keep their folds from {self.workdir.root}, and {len(new.clips) - kept} are new."
        log.info("%s", told + f" {gone} of its videos have no label now, or other bytes." * bool(gone))

    def stored(self, new: Manifest, window: Window) -> dict[Tackle, Record]:
        """Its windows that these clips would give again, if they were read in the same way."""
        folder = self.workdir.dataset_folder(self.manifest, window)
        if not folder.exists() or (window.follows and new.pose_digest != self.manifest.pose_digest):
            return {}

        def source(clip: Tackle) -> Hashable:
            return clip.digest, clip.contact_frame, clip.capture_fps, window.follows and clip.point

        dataset, records = Dataset(folder, window.follows), {source(c): at for at, c in enumerate(self.manifest.clips)}
        return {clip: (dataset, records[source(clip)]) for clip in new.clips if source(clip) in records}

    def _homes(self, clips: list[Tackle]) -> PerClip:
        """A clip is known by its bytes, so it may be renamed. If its contact has been moved, the nearest one counts."""
        by_video = collections.defaultdict(list)
        for clip, fold in zip(self.manifest.clips, self.manifest.folds, strict=True):
            by_video[clip.digest].append((clip, fold))

        def home(clip: Tackle) -> int:
            frame, known = clip.contact_frame or 0, by_video[clip.digest]
            ranked = [(abs((old.contact_frame or 0) - frame), old.filename != clip.filename, at) for old, at in known]
            return min(ranked)[-1] if known else _NEW

        return np.array(list(map(home, clips)), int)

    def _last_homes(self, clips: list[Tackle]) -> PerClip:
        """Also of those that it had left out."""
        homes = self._homes(clips)
        return np.where(homes == _NEW, [self.manifest.left_out.get(clip.digest, _NEW) for clip in clips], homes)

    def _of_groups(self, groups: PerClip, new: Manifest) -> PerClip:
        """A new clip of an old group joins it. One that comes back does too, or else takes its group to its fold."""
        homes = self._homes(new.clips)
        for group in np.unique(groups[homes != _NEW]):
            old = np.flatnonzero((groups == group) & (homes != _NEW))
            old_folds = homes[old]
            is_apart = old_folds != old_folds[0]
            if len(apart := old[is_apart]):
                raise InputError(
                    f"{new.clips[old[0]]} and {new.clips[apart[0]]} are in different folds of {self.workdir.root}, "
                    f"and now belong together by their {new.group_column or 'bytes'}. {self._mend}"
                )
            homes[groups == group] = old_folds[0]
        for group, clip in zip(groups, new.clips, strict=True):
            if clip.digest in self.manifest.left_out:
                homes[(groups == group) & (homes == _NEW)] = self.manifest.left_out[clip.digest]
        return homes

    @property
    def _mend(self) -> str:
        return f"Correct that, or draw new folds in a new {option('workdir')}, without {option('grow_from')}."
