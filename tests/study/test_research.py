"""Learning curves, labels to check again, `beyond_paper`, and the study files that the manual shows."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vivit_tackle
from tests.driving import ROOT, read_csv, settings
from vivit_tackle.config.loading import load_runs
from vivit_tackle.configs import base
from vivit_tackle.data.folds import Partition


def sweep(study, config, **overrides):
    data = {"labels": study.labels, "videos": study.videos, "workdir": study.workdir}
    return vivit_tackle.sweep(config=config, overrides={"num_folds": 2} | overrides, **data).report


@given(st.integers(0, 2**32 - 1), st.floats(0.001, 1), st.floats(0.001, 1))
def test_a_share_keeps_both_classes_in_their_ratio_and_lies_within_a_larger_one(seed, one, other):
    classes, whole = (np.arange(90) % 3 == 0).astype(int), Partition.of([0] * 30 + [1] * 60, 0, frozen=False)
    small, large = (whole.with_share(share, classes, np.random.default_rng(seed)) for share in sorted((one, other)))
    assert set(small.train) <= set(large.train) <= set(whole.train)
    assert np.bincount(classes[small.train]) == pytest.approx(
        np.maximum(min(one, other) * np.array([40, 20]), 1), abs=0.5
    )
    assert small.validation.tolist() == whole.validation.tolist()


def test_a_study_over_train_share_draws_a_curve_and_finds_the_wrong_labels(study):
    wrong = [4, 29]
    study.edit(lambda rows: [row | {"label": int(row["label"]) ^ (at in wrong)} for at, row in enumerate(rows)])
    runs = {"all": {}, "least": {"train_share": 0.01}, "half": {"train_share": 0.5}, "other": {"image_size": 32}}
    report = sweep(study, base.study("tiny", runs), freeze=True, repeats=2, **{"augment.balance": False})
    assert any(each.startswith("Trained on 2, 12 and 24 clips, the recipe of all") for each in report.findings)
    assert report.page.with_name("learning_curve.png").exists()
    seeds = [vivit_tackle.load_model(study.workdir / "half" / each) for each in ("fold_0", "repeat_1/fold_0")]
    first, second = (model.training.training_videos for model in seeds)
    assert len(first) == len(second) == study.result(run="half")["train_clips"] and first != second

    paths = [path for run in ("all", "other") for path in (study.workdir / run).rglob("predictions.csv")]
    verdicts = [row for path in paths for row in read_csv(path)]
    agreed_with = {row["clip_filename"] for row in verdicts if row["label"] == row["pred_label"]}
    listed = read_csv(report.page.with_name("check_again.csv"))
    assert {row["clip_filename"] for row in listed} == {row["clip_filename"] for row in verdicts} - agreed_with
    assert listed and {int(row["row"]) - 2 for row in listed} <= set(wrong)
    assert [each.filename for each in report.check_again] == [row["clip_filename"] for row in listed]
    assert f"<td>{report.check_again[0]}</td>" in report.page.read_text()


def test_the_last_epoch_is_kept_however_the_validation_clips_go(study, succeeds):
    succeeds(
        *study.line("train", "--fold=0", "--config.choose_epoch=last", "--config.patience=1", "--config.min_gain=1")
    )
    assert (study.result()["epoch"], study.result()["epochs_trained"]) == (3, 3)
    assert study.result()["held_out"]["roc_auc"] == study.history()[-1]["validation_metrics"]["roc_auc"]


@pytest.mark.parametrize("preset", ["paper", "small"])
def test_beyond_paper_has_the_papers_run_and_the_athlete_preset_as_they_are(preset):
    paper, crop, frozen, athlete = load_runs(f"beyond_paper:{preset}")
    assert paper == settings(f"run_15:{preset}", repeats=3, baseline=True)
    assert crop == settings(f"run_15:{preset}", repeats=3, crop="athlete", name="run_15_crop")
    assert frozen == settings(f"run_orig:{preset}", repeats=3, freeze=True, name="frozen")
    own = settings("run_orig:athlete")
    assert (athlete.window, athlete.init, athlete.augment, athlete.freeze) == (own.window, own.init, own.augment, True)


def test_beyond_paper_runs_to_its_report(study, blind):
    study.edit(lambda rows: rows[:24])
    report = sweep(study, "beyond_paper:tiny", epochs=1, repeats=2, pose_init=blind, keep_weights=False)
    assert {name: len(run.results) for name, run in report.runs.items()} == dict.fromkeys(report.runs, 4)
    assert len(report.runs) == 4
    assert report.page.read_text().count("<td>run_15</td>") == 3


def test_every_study_file_of_the_manual_loads(tmp_path):
    files = re.findall(r"```python\n(# (\w+\.py).*?)```", (ROOT / "docs" / "research.md").read_text(), re.DOTALL)
    assert len(files) >= 3
    for source, name in files:
        (tmp_path / name).write_text(source)
        runs = load_runs(f"{tmp_path / name}:small")
        assert len({repr(run.decisive() | {"name": ""}) for run in runs}) == len(runs) > 1
