"""The server's threads: one ranks, one learns, and two notice changes to sheets and videos."""

import threading
import time
from collections.abc import Callable

from vivit_tackle.errors import InputError, explain
from vivit_tackle.progress import log, log_progress
from vivit_tackle.review.deletion_routes import finish_deletions
from vivit_tackle.review.learning import Learning
from vivit_tackle.review.ranking import Ranking
from vivit_tackle.review.season import Season

_PAUSE, _AFTER_A_FAULT = 0.25, 10  # seconds
_VIDEO_POLL_SECONDS = 1  # limits how often a file that is being copied is fingerprinted again
_INTEGRITY_CHECK_DELAY_SECONDS = 5  # so that the page has opened
_IDLE = 120  # seconds, after which the worker that ranks gives its memory back


class Background:
    def __init__(self, season: Season, ranking: Ranking, learning: Learning) -> None:
        self._season, self._ranking, self._learning = season, ranking, learning
        self._stopping, self._last_ranked = threading.Event(), time.monotonic()
        self._start_time = time.monotonic()
        self._last_error, self._is_integrity_checked = "", False
        steps = self._rank, self._learn, self._watch, self._poll_files
        self._threads = [threading.Thread(target=self._repeat, args=[step], daemon=True) for step in steps]

    def __enter__(self) -> None:
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while any(thread.is_alive() for thread in self._threads):
            self._ranking.worker.stop()
            self._learning.worker.stop()
            time.sleep(0.02)

    @log_progress()
    def _repeat(self, step: Callable[[], bool]) -> None:
        while not self._stopping.is_set():
            try:
                pause = 0 if step() else _PAUSE
            except (InputError, OSError) as error:  # as on a full disk
                if not self._season.guard.is_open:  # their tasks refer to the previous database and directory
                    self._ranking.worker.stop()
                    self._learning.worker.stop()
                if (message := explain(error)) != self._last_error:
                    self._last_error = message
                    log.warning("%s", message)
                pause = _AFTER_A_FAULT
            self._stopping.wait(pause)

    def _rank(self) -> bool:
        if worked := self._ranking.step():
            self._last_ranked = time.monotonic()
        elif time.monotonic() > self._last_ranked + _IDLE:
            self._ranking.worker.stop()
        return worked

    def _learn(self) -> bool:
        try:
            return self._learning.step()
        finally:
            self._learning.worker.stop()

    def _watch(self) -> bool:
        self._season.refresh()
        finish_deletions(self._season, self._ranking, self._learning)
        return self._season.read_dates()

    def _poll_files(self) -> bool:
        self._season.update_grown_videos()
        self._stopping.wait(_VIDEO_POLL_SECONDS)
        if not self._is_integrity_checked and time.monotonic() > self._start_time + _INTEGRITY_CHECK_DELAY_SECONDS:
            self._season.check_integrity()
            self._is_integrity_checked = True
        return True
