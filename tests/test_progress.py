"""Progress lines for output that is not a terminal, and tqdm's lock."""

import io
import logging
import re
import subprocess
import sys
import threading
import time

import pytest

import vivit_tackle
from tests.driving import wait_for
from vivit_tackle import progress
from vivit_tackle.data.clips import Collection
from vivit_tackle.training import compiling, steps


@pytest.fixture
def lines(monkeypatch):
    """The progress lines so far, which come at a short interval."""
    captured = []
    handler = logging.Handler()
    handler.emit = lambda record: captured.append(record.getMessage())
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(progress.progress_log, "handlers", [handler])
    return captured


def wait_for_line(lines, pattern):
    wait_for(lambda: any(re.search(pattern, line) for line in lines), pattern, 60)


def test_the_interval_is_under_a_minute():
    assert progress.LOG_INTERVAL_SECONDS < 60


def test_a_blocked_iteration_is_logged_repeatedly_with_its_count(lines):
    with progress.log_progress("train"):
        for index in progress.progress_bar(range(5), "Reading", "clip"):
            if index == 3:
                wait_for(lambda: sum("Reading (3/5 clips" in line for line in lines) >= 3, "three lines", 60)
    pattern = r"Progress: train \(\d\d:\d\d\); Reading \(3/5 clips, \d\d:\d\d elapsed, \d\d:\d\d left\)"
    assert any(re.fullmatch(pattern, line) for line in lines)


def test_the_remaining_time_excludes_items_from_before_a_resume(monkeypatch):
    with progress.track_progress("epoch 2/5", "step", total=30, initial=10) as activity, monkeypatch.context() as patch:
        activity.update(4, "loss=0.5")
        activity.start_time = 0
        patch.setattr(time, "monotonic", lambda: 60)
        assert str(activity) == "epoch 2/5 (14/30 steps, loss=0.5, 01:00 elapsed, 04:00 left)"


def test_a_thread_pool_counts_finished_items_and_logs_its_threads_activities(lines):
    def read_video(index):
        if index == 2:
            with progress.track_progress("c.mp4", "frame", 90):
                wait_for_line(lines, r"Scoring \(2/3 clips.*c\.mp4 \(0/90 frames")

    with progress.log_progress():
        for _, outcome in progress.in_parallel(read_video, range(3), "Scoring", ahead=8):
            outcome.result()


def test_nothing_is_logged_without_an_activity_and_the_thread_ends_with_the_block(lines):
    threads_before = set(threading.enumerate())
    with progress.log_progress(), progress.log_progress("nested"):
        [thread] = set(threading.enumerate()) - threads_before
        time.sleep(0.1)
    thread.join(60)
    assert not thread.is_alive()
    assert not lines


@pytest.mark.parametrize(("stdout_is_terminal", "expected"), [(True, False), (False, True)])
def test_a_bar_replaces_the_lines_only_if_they_would_go_to_a_terminal(stdout_is_terminal, expected, lines, monkeypatch):
    for name, is_terminal in (("stdout", stdout_is_terminal), ("stderr", True)):
        monkeypatch.setattr(sys, name, io.StringIO())
        getattr(sys, name).isatty = lambda is_terminal=is_terminal: is_terminal
    monkeypatch.setattr(progress.errors, "in_shell", True)
    with progress.track_progress("Reading", "clip", 5) as activity:
        progress._log_activities([activity])
    assert "0/5" in sys.stderr.getvalue()
    assert bool(lines) == expected


def test_a_command_logs_to_stdout_during_a_call_that_has_no_activity(lines, succeeds, monkeypatch):
    monkeypatch.setattr(vivit_tackle, "report", lambda _: wait_for(lambda: len(lines) > 1, "two lines", 60))
    assert succeeds("report", "--workdir=out").startswith("Progress: report (")


def test_count_prints_only_the_number(lines, succeeds):
    assert succeeds("sweep", "--count", "--config=taguchi_l18", "--labels=a", "--videos=b", "--workdir=c") == "100\n"


def test_prepare_logs_while_tfds_builds_the_dataset(lines, study, succeeds, monkeypatch):
    sights = Collection.sights

    def read_clips(*arguments):
        for sight in sights(*arguments):
            with progress.track_progress("a.mp4"):
                wait_for_line(lines, "a.mp4")
            yield sight

    monkeypatch.setattr(Collection, "sights", read_clips)
    output = succeeds(*study.line("prepare"))
    assert re.search(r"Progress: prepare .*/48 clips.*a\.mp4", output)
    assert "download" not in output.lower()


def test_train_logs_during_compilation_a_step_and_validation(lines, study, succeeds, monkeypatch):
    memory, to_devices = compiling.Steps.memory.fget, steps.to_devices
    patterns = {3: r"Training \(0/1 trials.*epoch 1/1 \(1/4 steps, loss=", 6: r"epoch 1/1 validation \(1/3 steps"}
    call_indices = iter(range(100))  # the state is sent first, and then each batch

    def get_memory(compiled):
        wait_for_line(lines, "Loading and compiling run_15/fold_0")
        return memory(compiled)

    def send_batch(*arguments):
        wait_for_line(lines, patterns.pop(next(call_indices), ""))
        return to_devices(*arguments)

    monkeypatch.setattr(compiling.Steps, "memory", property(get_memory))
    monkeypatch.setattr(steps, "to_devices", send_batch)
    succeeds(*study.line("train", "--fold=0", "--config.epochs=1"))
    assert not patterns


def test_an_interrupted_command_leaks_no_semaphore():
    code = """
from tqdm import tqdm
from vivit_tackle.cli import main
main.run = lambda _: tqdm(disable=True).close() or 130
main.main()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
