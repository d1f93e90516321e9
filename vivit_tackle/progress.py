"""Progress reporting, as bars in a terminal and as periodic log lines; a thread pool that reports; and the logger."""

import collections
import contextlib
import dataclasses
import functools
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, TextIO

from tqdm import tqdm

from vivit_tackle import errors

LOG_INTERVAL_SECONDS = 30.0

# `stops` has an event for each `in_parallel` that this thread works for.
# `activities` lists the open activities of the enclosing `log_progress`.
_own = threading.local()


@dataclasses.dataclass(eq=False)
class Activity:
    """A phase of a command. One with a `unit` counts its items, and has a progress bar in a terminal."""

    title: str
    unit: str
    total: int | None
    initial_count: int
    bar: tqdm
    count: int
    detail: str = ""
    start_time: float = dataclasses.field(default_factory=time.monotonic)

    def update(self, increment: int = 1, detail: str = "") -> None:
        """Adds `increment` to the count. `detail`, such as the latest loss, is shown after it."""
        with tqdm.get_lock():  # several threads may count for one activity
            self.count, self.detail = self.count + increment, detail
            if detail:
                self.bar.set_postfix_str(detail, refresh=False)
            self.bar.update(increment)

    def __str__(self) -> str:
        elapsed = time.monotonic() - self.start_time
        fields = []
        if self.unit:
            fields.append(f"{self.count}/{self.total} {self.unit}s" if self.total else f"{self.count} {self.unit}s")
        if self.detail:
            fields.append(self.detail)
        fields.append(tqdm.format_interval(elapsed))
        if self.total and self.count > self.initial_count:
            remaining = elapsed * (self.total - self.count) / (self.count - self.initial_count)
            fields[-1] += f" elapsed, {tqdm.format_interval(max(remaining, 0))} left"
        return f"{self.title} ({', '.join(fields)})"


@contextlib.contextmanager
def track_progress(
    title: str, unit: str = "", total: int | None = None, initial: int = 0, show_bar: bool = True, **bar_options: Any
) -> Iterator[Activity]:
    """Opens an activity for the duration of a `with` block, in which the enclosing `log_progress` reports it."""
    disable = None if unit and show_bar else True  # None: unless stderr is a terminal
    activities = getattr(_own, "activities", [])
    with tqdm(desc=title, total=total, initial=initial, unit=unit, leave=False, disable=disable, **bar_options) as bar:
        activity = Activity(title, unit, total, initial, bar, count=initial)
        activities.append(activity)
        try:
            yield activity
        finally:
            activities.remove(activity)


def progress_bar[T](items: Iterable[T], title: str, unit: str, total: int | None = None, **options: Any) -> Iterator[T]:
    """Yields `items`, and counts them in an activity. `options` are those of `track_progress`."""
    with track_progress(title, unit, len(items) if isinstance(items, Sized) else total, **options) as activity:
        for item in items:
            yield item
            activity.update()


@contextlib.contextmanager
def log_progress(title: str | None = None) -> Iterator[None]:
    """Logs the open activities of this thread and of its `in_parallel` calls every LOG_INTERVAL_SECONDS.

    A separate thread logs them, so a blocking call such as a compilation does not delay the line. `title` opens an
    activity for the whole block. A nested call has no effect. It can also decorate a function.
    """
    if hasattr(_own, "activities"):
        yield
        return
    activities: list[Activity] = []
    finished = threading.Event()

    def log_periodically() -> None:
        while not finished.wait(LOG_INTERVAL_SECONDS):
            _log_activities(activities.copy())

    threading.Thread(target=log_periodically, daemon=True).start()
    _own.activities = activities
    try:
        with track_progress(title) if title else contextlib.nullcontext():
            yield
    finally:
        finished.set()
        del _own.activities


def _log_activities(activities: list[Activity]) -> None:
    """Logs one line, unless it would go to a terminal that already shows a progress bar."""
    has_bar = any(not activity.bar.disable for activity in activities)
    if activities and not (has_bar and _get_stream(logging.INFO).isatty()):
        progress_log.info("Progress: %s", errors.some([str(activity) for activity in activities], most=6))


def use_thread_lock_for_bars() -> None:
    """Replaces tqdm's lock in the whole process, so it is for our own processes and not for the Python API.

    The default lock is a named semaphore. After `os._exit` or a kill, multiprocessing warns that it has leaked.
    """
    tqdm.set_lock(threading.RLock())


def in_parallel[Item, T](
    work: Callable[[Item], T], items: Iterable[Item], title: str = "", most: int = 16, ahead: int = 2
) -> Iterator[tuple[Item, Future[T]]]:
    """Each item with its outcome, in order. A clip is megabytes, so only `ahead` items a thread are in hand."""
    workers, stop = min(cores(), most), threading.Event()
    stops, activities = (*getattr(_own, "stops", ()), stop), getattr(_own, "activities", [])
    pending: collections.deque[tuple[Item, Future[T]]] = collections.deque()

    def start(item: Item) -> T:
        _own.stops, _own.activities = stops, activities
        check_stopped()
        return work(item)

    def first_done() -> tuple[Item, Future[T]]:
        wait([pending[0][1]])
        if activity:
            activity.update()
        return pending.popleft()

    total = len(items) if isinstance(items, Sized) else None
    with (
        track_progress(title, "clip", total, delay=1) if title else contextlib.nullcontext() as activity,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            for item in items:
                pending.append((item, pool.submit(start, item)))
                if len(pending) >= ahead * workers:
                    yield first_done()
            while pending:
                yield first_done()
        finally:
            stop.set()


def check_stopped() -> None:
    """Long work on a thread of `in_parallel` calls it now and then, so that Ctrl-C need not wait for the end."""
    if any(stop.is_set() for stop in getattr(_own, "stops", ())):
        raise CancelledError


@contextlib.contextmanager
def one_thread_each() -> Iterator[None]:
    """While our own threads fill the cores, those of OpenCV and of BLAS would only spin and wait for one."""
    import cv2
    import threadpoolctl

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpoolctl.threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


@functools.cache
def cores() -> int:
    import joblib  # it loads NumPy, which the help has no need of

    return joblib.cpu_count()


def _get_stream(level: int) -> TextIO:
    return sys.stdout if errors.in_shell and level < logging.WARNING else sys.stderr


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream = _get_stream(record.levelno)
        tqdm.write(self.format(record), file=stream)
        stream.flush()


log = logging.getLogger("vivit_tackle")
log.addHandler(_AboveBars())
log.setLevel(log.level or logging.INFO)
log.propagate = False
progress_log = log.getChild("progress")
