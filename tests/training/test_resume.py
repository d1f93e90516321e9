"""When a trial saves its state, and that it goes on from there to the result of an unbroken one."""

import itertools
import signal
import types

import numpy as np
import pytest

from tests.driving import REFERENCE, Study, digest, read_json
from vivit_tackle.cli import main
from vivit_tackle.errors import Terminated
from vivit_tackle.training import resume, steps, stopping
from vivit_tackle.weights import arrays

STEPS, BATCHES = 4, 7  # in an epoch of the `trained` study's first fold: those to train on, and all


@pytest.fixture(autouse=True)
def _as_in_a_terminal():
    """A shell's background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def signalling(monkeypatch, number, at_batch, times=1):
    """Sends this process a signal as a batch goes to the devices. The state goes before batch 1."""
    send, calls = steps.to_devices, itertools.count()

    def send_and_signal(*arguments):
        for _ in range(times * (next(calls) == at_batch)):
            signal.raise_signal(number)
        return send(*arguments)

    monkeypatch.setattr(steps, "to_devices", send_and_signal)


def without_times(history):
    return [epoch | {"seconds": 0} for epoch in history]


@pytest.mark.parametrize(
    ("number", "status", "at_batch", "goes_on"),
    [
        (signal.SIGINT, 130, 1, "after epoch 0, from step 2."),
        (signal.SIGTERM, 143, BATCHES + 2, "after epoch 1, from step 3."),
        (signal.SIGTERM, 143, 3 * BATCHES, f"after epoch 2, from step {STEPS + 1}."),  # in the last validation
    ],
)
def test_a_signal_saves_the_step_and_the_trial_goes_on_as_if_unbroken(
    number, status, at_batch, goes_on, study, trained, succeeds, monkeypatch
):
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch:
        signalling(patch, number, at_batch)
        assert main.run(study.line("train")) == status
    assert signal.getsignal(number) == handler
    assert not study.predictions()
    assert goes_on in succeeds(*study.line("train", "--fold=0"))
    assert without_times(study.history()) == without_times(trained.history())
    digests = [digest(each.workdir / "run_15" / "fold_0") for each in (study, trained)]
    assert digests[0] == digests[1]


def test_the_best_epochs_weights_come_through_a_checkpoint(study, succeeds, monkeypatch):
    unbroken = Study(study.inputs, study.workdir.with_name("unbroken"))
    flags = ("--fold=0", "--config.min_gain=1", f"--config.init={REFERENCE / 'hub_bin'}")
    with monkeypatch.context() as patch:
        signalling(patch, signal.SIGTERM, 2 * BATCHES + 1)
        assert main.run(study.line("train", *flags)) == 143
    for each in (study, unbroken):
        succeeds(*each.line("train", *flags))
    assert (study.result()["epoch"], study.result()["epochs_trained"]) == (1, 3)
    assert len({digest(each.workdir / "run_15" / "fold_0") for each in (study, unbroken)}) == 1


def test_a_signal_that_comes_while_the_hosts_wait_for_the_first_is_not_lost(monkeypatch):
    monkeypatch.setattr(stopping.hosts, "agree", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Terminated), stopping.deferred_stop() as is_stopping:
        assert not is_stopping()


def test_a_second_ctrl_c_does_not_wait_to_save(study, monkeypatch):
    signalling(monkeypatch, signal.SIGINT, 2, times=2)
    assert main.run(study.line("train")) == 130
    assert not list(study.workdir.glob("run_15/fold_0/progress/*"))


def test_a_loss_that_is_not_finite_is_never_saved(study, succeeds, monkeypatch):
    with monkeypatch.context() as patch:
        signalling(patch, signal.SIGTERM, 3)  # the first step's rate is 0, and the second ruins the weights
        assert main.run(study.line("train", "--config.learning_rate=1e30")) == 143
    assert "goes on" not in succeeds(*study.line("train", "--fold=0"))


def test_checkpoints_are_minutes_apart_however_short_the_epochs(study, succeeds, monkeypatch):
    clock, saved = types.SimpleNamespace(now=0), []
    send, save = steps.to_devices, arrays.save_arrays

    def send_for_ten_seconds(*arguments):
        clock.now += 10
        return send(*arguments)

    def note(tree, folder):
        saved.extend(read_json(path) for path in folder.parent.glob("progress.json"))
        save(tree, folder)

    monkeypatch.setattr(resume, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(steps, "to_devices", send_for_ten_seconds)
    monkeypatch.setattr(arrays, "save_arrays", note)
    succeeds(*study.line("train", "--fold=0", "--config.epochs=9"))
    batches = [BATCHES * len(record["history"]) + len(record["losses"]) for record in saved]
    assert len(saved) == 3  # in 640 seconds
    assert np.diff(batches).min() >= 12
