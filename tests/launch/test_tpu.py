"""launch/tpu.sh, with this machine as the TPU's host."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.driving import wait_for
from tests.launching import LAUNCH, write_program

# As the real one does, it sends the command again when the connection has dropped.
GCLOUD = """#!/usr/bin/env bash
last=${*: -1}
[[ -z ${DROP_AFTER:-} ]] || timeout --signal=HUP "$DROP_AFTER" bash -c "${last#--command=}" >/dev/null
touch ~/connected
exec bash -c "${last#--command=}"
"""
STUDY = f"""#!{sys.executable}
import json, os, pathlib, signal, sys, time

def save(*_):
    time.sleep(0.3)
    print("saved")
    sys.exit(143)

signal.signal(signal.SIGTERM, save)
home = pathlib.Path.home()
print(json.dumps(sys.argv[1:]), flush=True)
with (home / "started").open("a") as started:
    print(os.getpid(), file=started)
while not (home / "finish").exists():
    time.sleep(0.02)
print("finished")
sys.exit(int(os.environ.get("STATUS", 0)))
"""


class Tpu:
    def __init__(self, home):
        self.home = home

    def launch(self, *words, **more):
        own = {"PATH": f"{self.home}{os.pathsep}{os.environ['PATH']}", "HOME": str(self.home), "VIVIT_TACKLE": "study"}
        line = [LAUNCH / "tpu.sh", "pod", "zone", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(line, env=os.environ | own | more, start_new_session=True, **pipes)

    def run(self, *words, **more):
        return ending(self.launch(*words, **more))

    def started(self):
        return [int(pid) for pid in (self.home / "started").read_text().split()]

    def finish(self):
        (self.home / "finish").touch()


def ending(process):
    printed, _ = process.communicate(timeout=30)
    return process.returncode, printed.splitlines()[-1]


@pytest.fixture
def tpu(tmp_path):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, no child could be hung up on
    write_program(tmp_path / "gcloud", GCLOUD)
    write_program(tmp_path / "study", STUDY)
    (tmp_path / "started").touch()
    tpu = Tpu(tmp_path)
    yield tpu
    tpu.finish()
    signal.signal(signal.SIGHUP, inherited)


@pytest.fixture
def launcher(tpu):
    process = tpu.launch("--config=a", STATUS="3")
    wait_for(tpu.started, "the study", 30)
    return process


def test_flags_are_passed_on_as_typed(tpu):
    tpu.finish()
    flag = '--videos=it\'s $(echo my); "vidéos" *'
    process = tpu.launch(flag)
    printed = process.communicate(timeout=30)[0].splitlines()
    assert (process.returncode, json.loads(printed[-2])) == (0, ["sweep", "--platform=tpu", "--distributed", flag])


def test_a_study_outlives_its_connection_and_can_be_followed_to_its_exit_status(tpu, launcher):
    os.killpg(launcher.pid, signal.SIGHUP)
    launcher.communicate(timeout=30)
    following = tpu.launch("follow")
    assert "--config=a" in following.stdout.readline()
    tpu.finish()
    assert ending(following) == (3, "finished")
    assert tpu.run("follow") == (3, "finished")


@pytest.mark.parametrize("has_ended", [False, True])
def test_the_command_that_gcloud_sends_again_starts_nothing(has_ended, tpu):
    if has_ended:
        tpu.finish()
    process = tpu.launch("--config=a", DROP_AFTER="1", STATUS="3")
    wait_for((tpu.home / "connected").exists, "the second connection", 30)
    tpu.finish()
    assert (ending(process), len(tpu.started())) == ((3, "finished"), 1)


def test_another_launch_is_refused_until_the_first_has_ended(tpu, launcher):
    status, printed = tpu.run("--config=b")
    assert (status, "already running" in printed) == (1, True)
    tpu.finish()
    assert ending(launcher) == (3, "finished")
    assert (tpu.run("--config=b"), len(tpu.started())) == ((0, "finished"), 2)


def test_stop_waits_while_the_study_saves(tpu, launcher):
    assert tpu.run("stop")[0] == 0
    assert [path.read_text() for path in tpu.home.glob(".local/state/*/*/latest/status")] == ["143\n"]
    assert ending(launcher) == (143, "saved")
    assert tpu.run("stop")[0] == 0


def test_a_study_that_was_cut_off_is_no_success_and_blocks_no_other(tpu, launcher):
    os.killpg(os.getpgid(tpu.started()[0]), signal.SIGKILL)
    status, printed = ending(launcher)
    assert (status, "cut off" in printed) == (1, True)
    tpu.finish()
    assert tpu.run("--config=a") == (0, "finished")


@pytest.mark.parametrize(("words", "status"), [(["follow"], 1), (["stpo"], 2), (["stop", "--config=a"], 2), ([], 2)])
def test_a_mistake_starts_nothing(words, status, tpu):
    assert (tpu.run(*words)[0], tpu.started()) == (status, [])
