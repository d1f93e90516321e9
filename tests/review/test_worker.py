"""How the worker process starts and exits."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.driving import ROOT
from tests.review.fake_worker import run_blocked_worker
from vivit_tackle import locks
from vivit_tackle.review import process
from vivit_tackle.review.messages import Adopt

# It has no __main__ guard. It sends SIGINT to its process group, as Ctrl-C does, before and after the worker starts.
UNGUARDED_SCRIPT = """
import os, pathlib, signal, sys
from vivit_tackle.errors import InputError
from vivit_tackle.review import messages, process

print("script started", flush=True)
signal.signal(signal.SIGINT, lambda *_: None)
main_module, worker = sys.modules["__main__"], process.Worker(pathlib.Path("results"))
for _ in range(2):
    replies = worker.ask(messages.Adopt("./missing.safetensors", "models"))
    os.killpg(0, signal.SIGINT)
    try:
        list(replies)
    except InputError as error:
        print("missing.safetensors" in str(error))
print(sys.modules["__main__"] is main_module and "PYTHONSAFEPATH" not in os.environ)
"""
BLOCKED_SCRIPT = """
import pathlib, sys
from tests.review.fake_worker import run_blocked_worker
from vivit_tackle.review import messages, process

process.run_worker = run_blocked_worker
for reply in process.Worker(pathlib.Path("results")).ask(messages.Adopt("lock", "models")):
    print(reply.text, flush=True)
"""


@contextlib.contextmanager
def run_script(source, tmp_path):
    """Runs it in a new process group, and in a directory that has a file named like a standard module."""
    (tmp_path / "script.py").write_text(source)
    (tmp_path / "cwd").mkdir()
    (tmp_path / "cwd" / "pickle.py").write_text("raise SystemExit('imported from the current directory')")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], cwd=tmp_path / "cwd", env=environment, **options
    ) as script:
        try:
            yield script
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)


@pytest.fixture
def blocked_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "run_worker", run_blocked_worker)
    worker = process.Worker(tmp_path / "results")
    yield worker
    worker.stop()


def test_an_unguarded_script_runs_once_and_its_worker_ignores_ctrl_c(tmp_path):
    with run_script(UNGUARDED_SCRIPT, tmp_path) as script:
        assert script.communicate(timeout=600) == ("script started\nTrue\nTrue\nTrue\n", "")
        assert script.returncode == 0


def test_a_busy_worker_exits_silently_when_the_server_is_killed(tmp_path):
    with run_script(BLOCKED_SCRIPT, tmp_path) as script:
        assert psutil.Process(int(script.stdout.readline())).nice() > os.nice(0)
        script.kill()
        assert script.communicate(timeout=60) == ("", "")  # the pipes close when the worker has exited too


def test_stop_returns_after_the_worker_has_closed_its_files(blocked_worker, tmp_path):
    replies = blocked_worker.ask(Adopt(str(tmp_path / "lock"), "models"))
    next(replies)
    with pytest.raises(TimeoutError), locks.hold(tmp_path / "lock", wait=False):
        pass
    blocked_worker.stop()
    with locks.hold(tmp_path / "lock", wait=False), pytest.raises(process.Stopped):
        next(replies)


def test_a_worker_that_is_stopped_while_it_starts_is_not_a_crash(blocked_worker):
    replies = blocked_worker.ask(Adopt("x" * 2**22, "models"))  # more than the pipe's buffer
    blocked_worker.stop()
    with pytest.raises(process.Stopped):
        next(replies)


def test_a_killed_worker_is_a_crash_and_the_next_task_starts_another(blocked_worker, tmp_path):
    task = Adopt(str(tmp_path / "lock"), "models")
    replies = blocked_worker.ask(task)
    first_pid = int(next(replies).text)
    os.kill(first_pid, signal.SIGKILL)
    with pytest.raises(process.Crashed):
        next(replies)
    assert int(next(blocked_worker.ask(task)).text) != first_pid
