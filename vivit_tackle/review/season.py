"""An open library, with the folder, the sheet and the ranked list that the page was started on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from vivit_tackle.errors import InputError, explain, option
from vivit_tackle.library import database, dates, footage, recovery, scores, sessions, video_files
from vivit_tackle.library.records import MODEL
from vivit_tackle.library.store import DATABASE, OPENER, SHEET, Library
from vivit_tackle.library.sync.sheets import Sheets, check_given
from vivit_tackle.library.sync.video_names import Scope, elsewhere
from vivit_tackle.review.library_guard import LibraryGuard
from vivit_tackle.sheets.ranking import note_of
from vivit_tackle.video.digests import file_state
from vivit_tackle.video.folder import list_videos

_DATED_AT_ONCE = 50
_GROWTH_BATCH_SIZE = 250  # videos


class Season:
    """Whoever uses its library holds `lock`, and whoever changes it does so within `changing`."""

    def __init__(
        self,
        library: Path | None = None,
        videos: Path | None = None,
        labels: Path | None = None,
        predictions: Path | None = None,
    ) -> None:
        home, labels = _places(library, videos, labels, predictions)
        self._labels, self.predictions = labels, predictions
        self.scope = Scope(videos, {}) if videos else None
        self._list_state: object = None
        self._list_notices: list[str] = []
        self._last_checked_video = 0
        self.library = Library(home)
        self.guard = LibraryGuard(self.library, self._reload)
        self._recovery_notices: list[str] = []
        try:
            with self.lock:
                if recovery.has_never_had_videos(self.library):
                    self._restore_videos()
                self._scan()
                self._open_sheets()
                self._take_list()
                self.sheets.push()
        except BaseException:
            self.library.close()
            raise

    @property
    def lock(self) -> contextlib.AbstractContextManager[None]:
        return self.guard.hold()

    @property
    def notices(self) -> list[str]:
        notices = self._recovery_notices + self._list_notices + self.sheets.notices
        if self.guard.replaced_at:
            notices.append(f"Another program replaced {DATABASE} with a different copy. Check your latest edits.")
        return notices

    @contextlib.contextmanager
    def changing(self) -> Iterator[Library]:
        """What was saved elsewhere comes in before the block, and the sheets are written after it."""
        with self.lock:
            has_new_list = self._state_of_list() != self._list_state
            if has_new_list or self.sheets.have_changed():
                with contextlib.suppress(InputError, OSError):  # the folder has gone, which each video then says
                    self._scan()
                self.sheets.pull(has_new_videos=True)
            if has_new_list:
                try:
                    self._take_list()
                except (InputError, OSError) as error:
                    self._list_notices = [f"The ranked list is as it was last read. {explain(error)}"]
            try:
                yield self.library
            finally:
                self.sheets.push()

    def refresh(self) -> None:
        with self.changing():
            pass

    def read_dates(self) -> bool:
        """Gives some of the videos that wait for it the day of their recording. Says whether there were any."""
        with self.lock:
            videos = self.library.footage("NOT is_dated ORDER BY id LIMIT ?", _DATED_AT_ONCE)
        days = {id: dates.read_recorded_day(self.library.videos / video.path) for id, video in videos.items()}
        if videos:
            with self.changing() as library, library.editing(MODEL, "date"):
                sessions.apply_recorded_days(library, days)
        return bool(videos)

    def update_grown_videos(self) -> None:
        """Checks the next batch of videos for files that were still being copied when they were last read."""
        with self.lock:
            videos = self.library.footage("id > ? ORDER BY id LIMIT ?", self._last_checked_video, _GROWTH_BATCH_SIZE)
        self._last_checked_video = max(videos) if len(videos) == _GROWTH_BATCH_SIZE else 0
        for video in videos.values():
            if record := video_files.find_growth(self.library.videos / video.path, video):
                with self.changing() as library:
                    current = library.footage("id = ? AND state = ?", video.id, video.state).get(video.id)
                    if current and video_files.update_grown_video(library, current, record) and self.scope:
                        self.scope.ids = footage.scan(library, self.scope.videos)

    def check_integrity(self) -> None:
        with self.lock:
            database.check_integrity(self.library.db, self.library.database_path)

    def _reload(self) -> None:
        """Discards all that was read from the previous database. The next `changing` takes the ranked list again."""
        self._list_state = None
        if self.scope:
            self.scope.ids = {}
        with contextlib.suppress(InputError, OSError):  # the directory has gone, which each video then reports
            self._scan()
        self._open_sheets()

    def _open_sheets(self) -> None:
        """An older copy of the database lacks the videos of the latest rows in the library's sheet."""
        self.sheets = Sheets(self.library, self._labels, self.scope)
        with contextlib.suppress(InputError):  # the sheet is unreadable, which `sheets.problems` reports
            if self.sheets.own.notices and self._restore_videos():
                self.sheets.pull(has_new_videos=True)

    def _restore_videos(self) -> int:
        if count := recovery.restore_videos(self.library, self.scope.videos.resolve() if self.scope else None):
            self._recovery_notices = [f"Videos recovered, with the labels that {SHEET} has for them: {count}."]
            if recovery.list_unregistered_models(self.library):
                self._recovery_notices.append("Choose your model again on the Model page.")
        return count

    def _scan(self) -> None:
        if self.scope:
            self.scope.ids = footage.scan(self.library, self.scope.videos)

    def _take_list(self) -> None:
        if self.predictions and self.scope:
            self._list_state = self._state_of_list()
            missing = scores.take_list(self.library, self.predictions, self.scope.videos, self.scope.ids)
            self._list_notices = [elsewhere(missing, "the ranked list")] if missing else []

    def _state_of_list(self) -> object:
        paths = (self.predictions, note_of(self.predictions)) if self.predictions else ()
        return [file_state(path) for path in paths if path.exists()] or None


def _places(
    library: Path | None, videos: Path | None, labels: Path | None, predictions: Path | None
) -> tuple[Path, Path | None]:
    """The library's folder and the user's sheet. All is checked first, so that a slip leaves no library behind."""
    if not videos and (predictions or not library):
        raise InputError(f"Give {option('videos')}" + ("." if predictions else f", or {option('library')}."))
    if videos:
        usual = list_videos(videos)[0] / SHEET
        labels = labels or (usual if usual.exists() or not library else None)
    if predictions and not predictions.is_file():
        raise InputError(f"{option('predictions', predictions)}: there is no such file.")
    if labels:
        check_given(labels)
        labels = labels.resolve()
        if predictions and predictions.resolve() == labels:
            raise InputError(f"{labels} is the ranked list. Give {option('labels')} a sheet of its own.")
        is_own = labels.name == SHEET and any(labels.with_name(name).exists() for name in (DATABASE, OPENER))
        library = library or (labels.parent if is_own else labels.with_suffix(".library"))
    assert library
    return library, labels
