"""Trainings that would give a wrong or an empty result without a word."""

import re

import numpy as np
import pytest

import vivit_tackle
from tests.driving import NUMBERED, numbers, read_csv, read_json, settings, write_csv
from tests.reviewing import Session
from vivit_tackle.data import augment
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.scoring.chance import Ranked, skill
from vivit_tackle.weights import initial


def test_each_row_trains_on_the_window_of_its_own_rate(tmp_path, succeeds):
    for index in range(4):
        (tmp_path / f"{index}.mp4").write_bytes((NUMBERED / "plain.mp4").read_bytes() + b"\0\0\0\x08free" * index)
    rates = ["120", "", "60", "30"]
    rows = [{"video": f"{n}.mp4", "label": n % 2, "fpoc_frame": 70, "capture_fps": rates[n]} for n in range(4)]
    line = ["prepare", "--config=run_15:tiny", "--config.num_folds=2", f"--labels={tmp_path / 'labels.csv'}"]
    for sheet, steps in ((rows, [4, 1, 2, 1]), ([row | {"capture_fps": ""} for row in rows], [1] * 4)):
        write_csv(tmp_path / "labels.csv", sheet)
        succeeds(*line, f"--videos={tmp_path}", f"--workdir={tmp_path / 'out'}")
        [folder] = (tmp_path / "out" / "dataset").glob("*/")
        expected = [[70 + step * k for k in (-8, 0, 8, 16)] for step in steps]
        assert [numbers(Dataset(folder)[record]) for record in range(4)] == expected


def test_going_on_from_our_own_model_keeps_its_head(demo, study, succeeds):
    source = vivit_tackle.load_model(demo / "run_15" / "fold_0")
    start = initial.from_model(source, source.training.window).params(np.random.default_rng(0))
    np.testing.assert_array_equal(start[initial.HEAD]["kernel"], source.members[0].params[initial.HEAD]["kernel"])
    more = [f"--config.init={demo / 'run_15' / 'fold_0'}", "--config.epochs=1"]
    succeeds(*study.line("train", *more))
    assert min(study.result(fold)["held_out"]["roc_auc"] for fold in (0, 1)) > 0.9


def test_a_model_that_learnt_nothing_is_called_that_everywhere(study, demo, tmp_path, succeeds):
    labels = np.random.default_rng(0).permutation([row["label"] for row in read_csv(study.labels)])
    study.edit(lambda rows: [row | {"label": label} for row, label in zip(rows, labels, strict=True)])
    [told] = re.findall(r"is no better than chance: .*\d\.", succeeds(*study.line("train")))
    assert told in " ".join(vivit_tackle.report(study.workdir).findings)
    predict = [
        "predict",
        f"--finder={demo}",
        f"--videos={demo / 'today' / 'clip_12.mp4'}",
        f"--out={tmp_path / 'ranked.csv'}",
    ]
    for run, is_chance in ((study.workdir / "run_15", True), (demo / "run_15", False)):
        printed = " ".join(succeeds(*predict, f"--checkpoint={run}").split())
        state = Session(tmp_path, ranked=(tmp_path / "ranked.csv").read_text("utf-8-sig"), videos=demo / "today").state
        [state] = (each for each in state["models"] if each["id"] == state["listed"])
        assert [told in printed, told in state["reliability"], state["is_chance"]] == [is_chance] * 3
        assert ("clip_12.mp4 at 0:" not in printed, "chance" in printed) == (is_chance, is_chance)


@pytest.mark.parametrize("clips", [4, 20, 150])
def test_noise_is_seldom_taken_for_skill_and_skill_is_seen(clips):
    rng, labels = np.random.default_rng(0), np.arange(clips) % 2

    def is_chance(signal):
        folds = [Ranked(labels.tolist(), (signal * labels + rng.normal(size=clips)).tolist()) for _ in range(3)]
        return bool(skill(folds).warning)

    assert np.mean([is_chance(0) for _ in range(60)]) >= 0.9
    assert not is_chance(6)


def test_a_few_clips_sorted_by_luck_or_sessions_that_disagree_are_no_skill():
    assert skill([Ranked([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], [0, 1, 2, 3])]).warning
    labels, groups = np.arange(600) % 2, np.arange(600) // 100
    ranks = (np.where(groups < 4, labels, 1 - labels) + np.random.default_rng(0).normal(0, 0.1, 600)).tolist()
    assert not skill([Ranked(labels.tolist(), ranks)]).warning
    assert skill([Ranked(labels.tolist(), ranks, groups.tolist())]).warning


def test_a_study_of_level_classes_is_refused_until_a_share_is_transformed(study, succeeds, fails):
    study.edit(lambda rows: [row | {"label": index % 2} for index, row in enumerate(rows)])
    line = study.line("sweep", "--config.epochs=1", config="taguchi_l18:tiny")
    message = fails(*line)
    assert "20 of these runs would be all but identical" in message and "--config.augment.share=0.5" in message
    assert not list(study.workdir.glob("run_*"))
    succeeds(*line, "--config.augment.share=0.5", "--runs=run_15,run_00", "--trial=0")
    assert (study.result()["transformed_clips"], study.result()["train_clips"]) == (12, 24)
    assert read_json(study.workdir / "run_15" / "run.json")["settings"]["augment"]["share"] == 0.5


@pytest.mark.parametrize(
    ("risky", "share", "expected"), [(10, 0.5, 5), (8, 0.5, 5), (8, 0.1, 2), (2, 0.5, 8), (7, 1, 10)]
)
def test_as_many_of_each_class_are_transformed(risky, share, expected):
    labels = np.array([1] * risky + [0] * 10)
    row = settings(**{"augment.share": share}).augment
    examples = augment.balance(np.arange(len(labels)), labels, row, np.random.default_rng(0))
    assert np.bincount([labels[each.record] for each in examples if each.seed is not None]).tolist() == [expected] * 2


@pytest.mark.parametrize("more", [[], ["--config.num_folds=20"], ["--config.split=paper"]])
def test_one_class_is_named_as_the_cause(more, study, fails):
    study.edit(lambda rows: [row | {"label": "safe"} for row in rows])
    message = fails(*study.line("prepare", *more))
    assert "only one class: every labelled clip is safe" in message and "Too few" not in message
