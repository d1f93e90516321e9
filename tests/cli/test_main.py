import platform
import subprocess
import sys

import pytest

from vivit_tackle.cli.commands import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_and_loads_nothing_heavy(command):
    line = [sys.executable, "-X", "importtime", "-m", "vivit_tackle", command, "--help"]
    shown = subprocess.run(line, capture_output=True, text=True, check=True)
    assert f"Example:\n  vivit-tackle {command} --" in shown.stdout
    loaded = {entry.rpartition("|")[2].strip() for entry in shown.stderr.splitlines()}
    assert "absl.flags" in loaded
    assert {"jax", "tensorflow_datasets", "sklearn", "cv2", "av", "matplotlib"}.isdisjoint(loaded)


def test_help_shows_only_the_commands_own_flags(succeeds):
    assert "--fold" in succeeds("train", "--help")
    assert "--fold" not in succeeds("sweep", "--help")
    assert all(command in succeeds("--help") for command in COMMANDS)


@pytest.mark.parametrize(
    ("command", "more", "message"),
    [
        ("trian", [], "Did you mean train?"),
        ("train", ["--config.epoch=3"], "Did you mean --config.epochs?"),
        ("train", ["--config.epochs=many"], "config.epochs=many"),
        ("train", ["--fold=2"], "from 0 to 1"),
        ("train", ["--config=taguchi_l18"], "is a study"),
        ("train", ["--platform=tpu"], "JAX finds no TPU"),
        ("sweep", ["--runs=,"], "names no run"),
        ("train", ["--splits="], "--splits is empty"),
        ("train", ["stray"], "belongs to no flag"),
        ("train", ["--splits=splits.csv"], "go together"),
        ("train", ["--process_id=1"], "all three"),
        ("train", ["--labels=nowhere.csv"], "nowhere.csv: there is no such file"),
        ("sweep", ["--config=taguchi_l18", "--runs=run_15,run_og"], "Did you mean run_orig?"),
        ("sweep", ["--config=taguchi_l18", "--trial=40"], "from 0 to 39"),
    ],
)
def test_a_mistyped_command_line_says_how_to_mend_it(command, more, message, study, fails):
    assert message in fails(*study.line(command, *more))


def test_missing_flags_are_named_together(fails):
    assert "needs --labels, --videos, --out" in fails("evaluate", "--checkpoint=x")


def test_a_command_reuses_the_memory_that_a_thread_has_freed():
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    code = """
import resource, threading
from vivit_tackle.cli import main

def fill():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(2**27)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

main.run = lambda _: threading.Thread(target=lambda: (fill(), fill())).start()
main.main()
"""
    first, second = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert second < first / 10
