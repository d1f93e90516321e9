"""The work folder: one set of clips and folds, and the runs trained on them. Processes may share it."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from vivit_tackle import locks, storage
from vivit_tackle.athlete.follow import FOLLOWER_VERSION
from vivit_tackle.config.settings import Settings, changed, refuse_changes
from vivit_tackle.errors import InputError, setting
from vivit_tackle.study.manifest import FORMAT_VERSION, Manifest
from vivit_tackle.video.video import READER_VERSION
from vivit_tackle.video.window import BEFORE_CONTACT, Window

FOLLOWED_SHEET = "followed.csv"


@dataclasses.dataclass(frozen=True)
class Run:
    settings: Settings
    init_digest: str  # the starting weights are known by their values, wherever they are kept


@dataclasses.dataclass(frozen=True)
class Trial:
    """Where one fold of one run is kept, for one of its seeds."""

    root: Path
    run: str
    fold: int
    repeat: int = 0

    def __str__(self) -> str:
        """The first seed lies in the run's own folder, so that a finished run can be given more."""
        return f"{self.run}/{f'repeat_{self.repeat}/' * bool(self.repeat)}fold_{self.fold}"

    @property
    def folder(self) -> Path:
        return self.root / str(self)

    @property
    def result(self) -> Path:
        """Written last: a trial that has it is finished."""
        return self.folder / "result.json"

    @property
    def progress(self) -> Path:
        return self.folder / "progress"

    def lock(self) -> contextlib.AbstractContextManager[None]:
        """Held while the trial runs. If the process is killed, the next one takes it over."""
        name = f"{self.run}.{self.fold}" + f".{self.repeat}" * bool(self.repeat)
        return locks.hold_across_hosts(self.root / ".locks" / name, wait=False)

    def has_started(self) -> bool:
        """Whether it has results, has saved its progress, or is running now."""
        try:
            with self.lock():
                return self.result.exists() or any(self.progress.glob("[!.]*"))
        except TimeoutError:
            return True


class Workdir:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest_file = root / "workdir.json"
        self.datasets = root / "dataset"
        self.digests_file = self.datasets / "digests.json"

    def manifest(self) -> Manifest:
        if not self.manifest_file.exists():
            raise InputError(f"{self.root} is not a work folder. Give one that train or sweep has filled.")
        return storage.read_versioned(self.manifest_file, Manifest, FORMAT_VERSION)

    def digests(self) -> dict[str, str]:
        return storage.read_json(self.digests_file, dict[str, str]) if self.digests_file.exists() else {}

    def dataset_folder(self, manifest: Manifest, window: Window) -> Path:
        before = "" if window.before_contact == BEFORE_CONTACT else f"-before{window.before_contact}"
        shape = f"{window.span}-{len(window.picks)}x{window.size}{before}"
        if window.follows:
            shape += f"-{manifest.following_key}-crop_{window.crop}"
        version = f"{READER_VERSION}_{FOLLOWER_VERSION}" if window.follows else READER_VERSION
        return self.datasets / f"{manifest.data_key}-{shape}-reader{version}"

    def stale_datasets(self, manifest: Manifest, window: Window) -> list[Path]:
        """The same clips, as other versions of the video reader gave them."""
        own = self.dataset_folder(manifest, window)
        stem = own.name.rpartition("-reader")[0]
        return [
            each for each in self.datasets.glob(f"{stem}*") if each != own and each.name.split("-reader")[0] == stem
        ]

    def runs(self) -> dict[str, Run]:
        """Every run that has been asked for here, whether or not it has started."""
        return {path.parent.name: storage.read_json(path, Run) for path in sorted(self.root.glob("*/run.json"))}

    def trials(self, run: Settings) -> list[Trial]:
        """Seed by seed, with any further seeds that an earlier command left here."""
        left = (self.root / run.name).glob("repeat_*/fold_*/*")
        numbers = {path.parts[-3].removeprefix("repeat_") for path in left if path.name in ("result.json", "progress")}
        repeats = max([run.repeats, *(int(number) + 1 for number in numbers if number.isdecimal())])
        return [Trial(self.root, run.name, fold, at) for at in range(repeats) for fold in range(run.data.num_folds)]

    def started(self, of_run: Callable[[Settings], object] = lambda _: True) -> list[Trial]:
        runs = [run.settings for run in self.runs().values() if of_run(run.settings)]
        return [trial for run in runs for trial in self.trials(run) if trial.has_started()]

    def register(self, runs: Sequence[Run]) -> bool:
        """Adds runs, unless one of the same name has started with other settings. Says whether any was new."""
        with locks.hold_part(self.root):
            known = self.runs()
            for run in runs:
                name = run.settings.name
                changes = _changes(known[name], run) if name in known else []
                if changes and any(trial.has_started() for trial in self.trials(known[name].settings)):
                    refuse_changes(self.root / name, changes, f" or {setting('name')}, or delete that folder")
            new = [run for run in runs if known.get(run.settings.name) != run]
            for run in new:
                storage.write_json(self.root / run.settings.name / "run.json", run)
        return bool(new)

    @contextlib.contextmanager
    def claim(self, trial: Trial, run: Run, manifest: Manifest) -> Iterator[bool]:
        """Takes a trial for this process. Gives False if another process has it."""
        # A killed host's lease takes a while to expire. To wait for that under the directory's lock would stall all.
        with contextlib.suppress(TimeoutError), trial.lock():
            pass
        with contextlib.ExitStack() as held:
            with locks.hold_part(self.root):
                registered = storage.read_json(self.root / trial.run / "run.json", Run)
                now = self.manifest()
                is_other_data = now.folds != manifest.folds or now.changes_from(manifest)
                if is_other_data or now.changes_for(run.settings, manifest) or _changes(registered, run):
                    raise InputError(
                        f"Another command has changed the data or settings in {self.root}. Run this one again."
                    )
                try:
                    held.enter_context(trial.lock())
                    mine = True
                except TimeoutError:
                    mine = False
            yield mine


def _changes(old: Run, new: Run) -> list[str]:
    changes = changed(old.settings.decisive(), new.settings.decisive())
    if old.init_digest != new.init_digest:
        changes.append(f"init was {old.settings.init} and now gives other weights, from {new.settings.init}")
    return changes
