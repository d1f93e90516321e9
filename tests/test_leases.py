"""Hosts whose `flock` does not reach each other. Each is simulated by a process with its own name and no `flock`."""

import contextlib
import pathlib
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.driving import wait_for
from vivit_tackle import leases, locks, progress, storage
from vivit_tackle.errors import TrainingError
from vivit_tackle.study.workdir import Trial
from vivit_tackle.training import steps

PRELUDE = """
import fcntl, pathlib, socket, sys, time
from vivit_tackle import leases, locks, storage

fcntl.flock = lambda *_: None
path, hostname = pathlib.Path(sys.argv[1]), sys.argv[2]
if hostname:
    socket.gethostname = lambda: hostname
leases.RENEWAL_SECONDS = leases.POLL_SECONDS = 0.01
"""
# After a line on stdin, it tries to replace and to remove the file `result`.
HOLDER = """
with locks.hold_across_hosts(path):
    print("locked", flush=True)
    input()
    for write in (lambda file: storage.write_bytes(file, b"old holder"), storage.remove):
        try:
            write(path.with_name("result"))
        except RuntimeError as error:
            print(type(error).__name__)
"""
INCREMENTER = """
input()
for _ in range(15):
    with locks.hold_across_hosts(path):
        count = int(path.with_name("count").read_text())
        time.sleep(0.005)
        path.with_name("count").write_text(str(count + 1))
"""


@pytest.fixture(autouse=True)
def _short_poll_interval(monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", 0.01)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / ".locks" / "run_15.0"


@pytest.fixture
def start_host(path):
    with contextlib.ExitStack() as cleanup:

        def start(source, hostname="other-host"):
            command = [sys.executable, "-c", PRELUDE + source, path, hostname]
            host = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            cleanup.callback(cleanup.enter_context(host).kill)
            if source == HOLDER:
                assert host.stdout.readline() == "locked\n"
            return host

        yield start


@pytest.mark.parametrize("hostname", ["other-host", ""])
def test_a_running_holder_excludes_a_process_that_gets_the_flock(hostname, path, start_host):
    holder = start_host(HOLDER, hostname)
    with locks.hold(path, wait=False):
        pass
    with pytest.raises(TimeoutError), locks.hold_across_hosts(path, wait=False):
        pass
    assert holder.communicate("\n")[0] == ""  # its writes were not refused
    with locks.hold_across_hosts(path, wait=False):
        pass
    assert not list(path.parent.glob("*.lease"))


def test_concurrent_hosts_lose_no_update(path, start_host):
    storage.write_bytes(path.with_name("count"), b"0")
    hosts = [start_host(INCREMENTER, f"host{index}") for index in range(4)]
    for host in hosts:
        print(file=host.stdin, flush=True)
    assert [host.wait(300) for host in hosts] == [0] * 4
    assert path.with_name("count").read_text() == "60"


def test_a_holder_killed_on_this_host_needs_no_expiry(path, start_host, monkeypatch):
    holder = start_host(HOLDER, hostname="")
    holder.kill()
    holder.wait()
    monkeypatch.delattr(leases, "_wait_for_expiry")
    with locks.hold_across_hosts(path, wait=False):
        pass


def test_a_holder_killed_before_it_wrote_its_claim_blocks_nobody(path):
    path.with_name("run_15.0.lease").mkdir(parents=True)
    with locks.hold_across_hosts(path, wait=False):
        assert len(list(path.with_name("run_15.0.lease").iterdir())) == 1


def test_a_sidecar_file_is_not_a_claim(path, monkeypatch):
    """On exFAT and SMB, macOS stores a file's extended attributes in ._NAME beside it."""
    write_bytes = pathlib.Path.write_bytes

    def write_with_sidecar(file, content):
        write_bytes(file.with_name(f"._{file.name}"), b"attributes")
        return write_bytes(file, content)

    monkeypatch.setattr(pathlib.Path, "write_bytes", write_with_sidecar)
    monkeypatch.delattr(leases, "_wait_for_expiry")
    for _ in range(2):  # the second acquisition finds the first one's sidecar
        with locks.hold_across_hosts(path, wait=False):
            assert len(list(path.with_name("run_15.0.lease").iterdir())) == 2


def test_a_suspended_holder_cannot_write_after_its_lease_is_taken_over(path, start_host, monkeypatch):
    holder = start_host(HOLDER)
    holder.send_signal(signal.SIGSTOP)
    wait_for(lambda: psutil.Process(holder.pid).status() == "stopped", "the holder to stop", 60)
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0.1)
    with locks.hold_across_hosts(path):
        storage.write_bytes(path.with_name("result"), b"new holder")
        holder.send_signal(signal.SIGCONT)
        assert holder.communicate("\n")[0].split() == ["TrainingError"] * 2
        assert path.with_name("result").read_bytes() == b"new holder"
        storage.remove(path.with_name("result"))  # the old holder's release has left this lease intact


def test_a_lost_lease_refuses_the_writes_of_other_threads_until_it_is_released(path):
    with locks.hold_across_hosts(path):
        next(path.with_name("run_15.0.lease").iterdir()).unlink()
        [(_, outcome)] = progress.in_parallel(storage.remove, [path.with_name("result")])
        assert isinstance(outcome.exception(), TrainingError)
    storage.remove(path.with_name("result"))


@pytest.mark.parametrize("resource", ["lock", "lease"])
def test_the_wait_is_logged(resource, path, start_host, monkeypatch):
    is_logged = threading.Event()
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.02)
    with contextlib.ExitStack() as holder:
        if resource == "lock":
            holder.enter_context(locks.hold(path))
        else:
            holder.callback(start_host(HOLDER).communicate, "\n")

        @progress.log_progress()
        def acquire_lock():
            with locks.hold_across_hosts(path):
                pass

        def record_line(_, line):
            if f"Waiting for the {resource} {path}" in line:
                is_logged.set()

        monkeypatch.setattr(progress.progress_log, "info", record_line)
        waiter = threading.Thread(target=acquire_lock)
        waiter.start()
        assert is_logged.wait(60)
    waiter.join()


def test_a_trial_is_left_to_another_host_and_is_trained_once_that_host_is_killed(
    study, start_host, succeeds, monkeypatch
):
    command, trial = study.line("train", "--fold=0", "--config.epochs=1"), Trial(study.workdir, "run_15", 0)
    holder = start_host(HOLDER)
    assert "run_15/fold_0 is running in another process" in succeeds(*command)
    assert trial.has_started() and not trial.folder.exists()
    holder.kill()
    holder.wait()
    wait_for_expiry = leases._wait_for_expiry

    def wait_without_blocking_others(*arguments):
        with locks.hold(study.workdir / ".locks" / "workdir", wait=False):
            wait_for_expiry(*arguments)

    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0.1)
    monkeypatch.setattr(leases, "_wait_for_expiry", wait_without_blocking_others)
    succeeds(*command)
    assert trial.result.exists()


def test_a_trial_that_loses_its_lease_stores_nothing(study, fails, monkeypatch):
    to_devices = steps.to_devices

    def expire_lease(*arguments):
        for claim in study.workdir.glob(".locks/run_15.0.lease/*"):
            claim.unlink()
        return to_devices(*arguments)

    monkeypatch.setattr(steps, "to_devices", expire_lease)
    assert "lost the lease" in fails(*study.line("train", "--fold=0"))
    assert not [path for path in study.workdir.glob("run_15/fold_0/**/*") if path.is_file()]
