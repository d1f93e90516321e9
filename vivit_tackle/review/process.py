"""The server's end of a worker: a spawned process with a lower priority than the page's."""

import contextlib
import multiprocessing.connection
import os
import signal
import sys
import threading
import types
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path

import msgspec
import psutil

from vivit_tackle import kept
from vivit_tackle.errors import InputError
from vivit_tackle.review.messages import Done, Reply, Task
from vivit_tackle.review.worker import run_worker

_NICE = 7  # any lower in priority, and it would all but stop on a computer that is busy with other things
_STATUS_CONTROL_C_EXIT = 0xC000013A  # on Windows, where Ctrl-C can end a worker that is still starting
_spawn_lock = threading.Lock()


class Crashed(Exception):
    """The worker ended in the middle of a task."""


class Stopped(Exception):
    """It was told to."""


class _WorkerProcess:
    """One process, and the connection to it."""

    def __init__(self, results: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._has_started = False
        environment = {kept.FOLDER_VARIABLE: str(results)}
        self.process = context.Process(target=run_worker, args=(child_connection, environment), daemon=True)
        with child_connection:
            _start_isolated(self.process)
        with contextlib.suppress(psutil.Error):
            psutil.Process(self.process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICE))

    def send_task(self, task: Task) -> None:
        """Raises EOFError or OSError if the process has exited, as `receive_reply` does."""
        if not self._has_started:
            # On Windows, the pipe stays open if the process exits before it has taken over its end.
            if self.process.sentinel in multiprocessing.connection.wait([self._connection, self.process.sentinel]):
                raise EOFError
            self._connection.recv_bytes()
            self._has_started = True
        self._connection.send_bytes(msgspec.json.encode(task))

    def receive_reply(self) -> Reply:
        return msgspec.json.decode(self._connection.recv_bytes(), type=Reply)

    def kill(self) -> None:
        """Returns once the process has exited, and so has closed its files."""
        self.process.kill()
        self.process.join()


class Worker:
    """It starts when it is first asked. What it works out of a video is kept in `results`, and so in the library."""

    def __init__(self, results: Path) -> None:
        self._results, self._lock = results, threading.Lock()
        self._child: _WorkerProcess | None = None

    def ask(self, task: Task) -> Iterator[Reply]:
        """Raises an InputError if the task cannot be done. It is under way once this returns, and so can be stopped."""
        with self._lock:
            if not self._child or not self._child.process.is_alive():
                self._child = _WorkerProcess(self._results)
            return self._read_replies(self._child, task)

    def stop(self) -> None:
        with self._lock:
            child, self._child = self._child, None
            if child:
                child.kill()

    def _read_replies(self, child: _WorkerProcess, task: Task) -> Iterator[Reply]:
        with contextlib.suppress(EOFError, OSError):  # the process has exited, which is raised below
            child.send_task(task)
            while not isinstance(reply := child.receive_reply(), Done):
                yield reply
            if reply.error:
                raise InputError(reply.error)
            return
        with self._lock:
            child.kill()
            was_stopped = child is not self._child or child.process.exitcode == _STATUS_CONTROL_C_EXIT
        raise Stopped if was_stopped else Crashed


def _start_isolated(process: BaseProcess) -> None:
    """Starts `process` so that it imports only our modules, and on POSIX inherits a blocked SIGINT.

    By default `spawn` runs the parent's main script again, which would start a second server if the script has no
    `__main__` guard. It also imports from the current directory, before it has received the parent's `sys.path`.
    """
    with _spawn_lock, contextlib.ExitStack() as restore:
        restore.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = types.ModuleType("__main__")
        if "PYTHONSAFEPATH" not in os.environ:
            os.environ["PYTHONSAFEPATH"] = "1"
            restore.callback(os.environ.pop, "PYTHONSAFEPATH")
        if sys.platform != "win32":
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        process.start()
