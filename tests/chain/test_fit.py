"""`fit`, from a sheet to one file, and what it says of the whole chain."""

import json
import re
import shutil

import numpy as np
import pytest

import vivit_tackle
from tests.driving import DATA, SMALLEST, TRAINING_ONLY, read_csv, run_without, settings, write_csv
from vivit_tackle.chain import judging
from vivit_tackle.demo import drills
from vivit_tackle.finder import fitting
from vivit_tackle.scoring import protocol
from vivit_tackle.scoring.reliability import A_DAY
from vivit_tackle.training import cue_learner
from vivit_tackle.video.writer import write_video

# The tiny preset's encoder, frozen, learns the drills in seconds.
QUICK = {"freeze": True, "num_folds": 2, "finder.epochs": 8}


def fit(study, out=None, **changes):
    data = {"labels": study.labels, "videos": study.videos, "workdir": study.workdir}
    return vivit_tackle.fit(config="run_orig:tiny", overrides=QUICK | changes, out=out, **data)


def held_out(study):
    [path] = study.workdir.glob("fit.*/predictions.csv")
    return read_csv(path)


def write_days(folder, days, drills_a_day, rng):
    """A quarter of the drills are stills of their contact, which a finder cannot find and a classifier could score."""
    rows = []
    for day in days:
        scene = drills.Scene.random(rng)
        for index, is_still in enumerate(rng.permutation(drills_a_day) % 4 == 0):
            label = index % 2
            pictures = list(drills.render_drill(scene, label, 30, 52, rng))
            name = f"{day}_{index}.mp4"
            write_video(folder / name, pictures[30:31] * 52 if is_still else pictures)
            rows.append({"video": name, "label": label, "fpoc_frame": 30, "session": day, "still": int(is_still)})
    write_csv(folder / "labels.csv", rows)
    return rows


def test_an_overlooked_tackle_is_a_miss_and_a_new_days_misses_lie_within_the_interval(tmp_path, capsys):
    rng, known = np.random.default_rng(15), tmp_path / "known"
    rows = write_days(known, range(8), 12, rng)
    data = {"labels": known / "labels.csv", "videos": known, "workdir": tmp_path}
    fitted = vivit_tackle.fit(config="run_orig:tiny", overrides=QUICK | {"num_folds": 4}, **data)
    scores, told = read_csv(next(tmp_path.glob("fit.*/predictions.csv"))), fitted.reliability
    stills = [score for score, row in zip(scores, rows, strict=True) if row["still"]]
    assert {(row["pred_fpoc_frame"], row["prob_risky"], row["pred_label"]) for row in stills} == {("", "0.0", "0")}
    assert told.overlooked == sum(row["label"] == "1" and not row["pred_fpoc_frame"] for row in scores) >= 5
    assert told.missed == sum((row["label"], row["pred_label"]) == ("1", "0") for row in scores) >= told.overlooked
    assert f"{told.overlooked} of them by finding no contact" in str(told)

    least, most = told.new_day
    assert most <= 0.75 * A_DAY
    for day in ("monday", "tuesday"):
        risky = {row["video"] for row in write_days(tmp_path / day, [day], 2 * A_DAY, rng) if row["label"]}
        ranked = vivit_tackle.predict(checkpoint=fitted.model, videos=tmp_path / day)
        assert max(least, 1) <= len(risky - {each.filename for each in ranked if each.pred_label}) <= most

    capsys.readouterr()
    most_caught = vivit_tackle.predict(checkpoint=fitted.model, videos=known / "0_0.mp4", recall=1).reliability
    assert (most_caught.missed, "No threshold catches so many" in capsys.readouterr().err) == (told.overlooked, True)
    assert most_caught.threshold == min(
        float(r["prob_risky"]) for r in scores if r["label"] == "1" and r["pred_fpoc_frame"]
    )


def test_neither_half_has_seen_the_session_that_it_scores_and_then_both_learn_from_all(study, monkeypatch):
    heads, classifiers, fit_head, init = [], [], fitting.fit_head, cue_learner.CueLearner.__init__

    def noting_head(columns, recordings, *more):
        heads.append({each.tackles[0].session for each in recordings})
        return fit_head(columns, recordings, *more)

    def noting_task(learner, settings, task, looks):
        classifiers.append({rows[at]["session"] for at in task.partition.train})
        init(learner, settings, task, looks)

    monkeypatch.setattr(fitting, "fit_head", noting_head)
    monkeypatch.setattr(cue_learner.CueLearner, "__init__", noting_task)
    study.edit(lambda rows: [*rows[:24], rows[-1] | {"label": ""}])
    rows = read_csv(study.labels)[:24]
    fit(study, **{"finder.epochs": 1})
    everything, only_marked = {row["session"] for row in rows}, {"session_08"}
    for fold in (0, 1):
        own = {row["session"] for row, score in zip(rows, held_out(study), strict=True) if score["fold"] == str(fold)}
        assert (heads[fold], classifiers[fold]) == (everything - own | only_marked, everything - own)
    assert heads[2] == everything  # it searches the session that is in no fold for unmarked tackles
    assert (heads[3:], classifiers[2:]) == ([everything | only_marked] * 3, [everything])


@pytest.mark.parametrize(
    ("columns", "held_out_by", "folds"),
    [
        (lambda at: {"session": at % 3}, "session", 3),
        (lambda at: {"session": "today", "athlete": at % 7}, "athlete", 5),
        (lambda at: {"session": "today", "athlete": ""}, "video", 5),
    ],
)
def test_it_makes_do_with_the_groups_that_there_are_and_says_so(columns, held_out_by, folds, study):
    study.edit(lambda rows: [row | columns(at // 2) | {"label": at % 2} for at, row in enumerate(rows[:14])])
    told = fit(study, num_folds=5, window="whole").reliability
    assert (told.held_out_by, len({row["fold"] for row in held_out(study)})) == (held_out_by, folds)
    assert ("not by session" in str(told), "finder" in str(told)) == (held_out_by != "session", False)


@pytest.mark.parametrize(("athlete_count", "expected"), [(2, ["2 of 2 athletes"]), (12, [])])
def test_fit_reports_athletes_that_span_folds(athlete_count, expected, study, succeeds, tmp_path):
    columns = [{"session": index // 6, "athlete": index % athlete_count, "label": index % 2} for index in range(12)]
    study.edit(lambda rows: [row | changes for row, changes in zip(rows, columns, strict=False)])
    line = study.line("fit", "--config.freeze=True", "--config.window=whole", config="run_orig:tiny")
    printed = succeeds(*line, f"--out={tmp_path / 'a.safetensors'}")
    assert re.findall(r"(\d+ of \d+ \w+) span folds", printed) == expected


def test_a_vivit_trains_on_all_the_clips_for_as_long_as_the_folds_say(study, succeeds, monkeypatch, tmp_path):
    monkeypatch.setattr(judging, "select_epoch_by_roc_auc", lambda *_: 1)
    monkeypatch.setattr(protocol, "estimate_threshold", lambda *_: 0.4)
    line = study.line("fit", *SMALLEST, "--config.contact_jitter=1", "--config.finder.epochs=1")
    printed = succeeds(*line, f"--out={tmp_path / 'a.safetensors'}")
    assert "found contact     marked contact" in printed and "predict --checkpoint=" in printed
    [events] = study.workdir.glob("fit.*/all_clips/tensorboard/*")
    assert events.read_bytes().count(b"validation/loss") == 2
    assert vivit_tackle.load_model(tmp_path / "a.safetensors").training.threshold == 0.4
    assert not list(study.workdir.glob("fit.*/*/progress"))


def test_the_epoch_is_the_last_of_those_that_rank_best():
    labels, margins = np.array([0, 0, 1, 1]), [[1, 0, 0, 1], [-1, -1, 1, 1], [-3, -2, 2, 3], [-3, 3, 2, 4]]
    logits = np.multiply.outer(margins, [0, 1])
    assert judging.make_decision_rule(settings()).choose(labels, logits).epoch == 2
    assert judging.make_decision_rule(settings(choose_epoch="last")).choose(labels, logits).epoch == 3


def test_the_athlete_preset_fits_and_its_file_works_alone_without_the_training_libraries(
    study, blind, tmp_path, monkeypatch
):
    study.edit(lambda rows: rows[:18])
    pose, encoder = shutil.copy(blind, tmp_path), shutil.copytree(DATA / "dinov2", tmp_path / "encoder")
    changes = {"init": encoder, "pose_init": pose, "image_size": 48, "num_frames": 8, "finder.epochs": 12}
    line = ["fit", f"--labels={study.labels}", f"--videos={study.videos}", f"--out={tmp_path / 'team.safetensors'}"]
    ran = run_without(
        [*TRAINING_ONLY, "uvloop"], "main.main()", *line, *(f"--config.{k}={v}" for k, v in changes.items())
    )
    assert ran.returncode == 0, ran.stderr

    elsewhere = tmp_path / "laptop"
    shutil.copytree(study.videos, elsewhere, ignore=lambda _, names: sorted(names)[:-1])
    content = (tmp_path / "team.safetensors").rename(elsewhere / "team.safetensors").read_bytes()
    assert not any(name.encode() in content for name in ("drill_0", "session_0", "athlete_0", tmp_path.name))
    shutil.rmtree(encoder)
    (tmp_path / blind.name).unlink()
    for name, value in {"XDG_CACHE_HOME": str(tmp_path / "empty"), "PIP_NO_INDEX": "1", "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    line = [f"--checkpoint={elsewhere / 'team.safetensors'}", f"--videos={elsewhere}", f"--out={elsewhere / 'a.csv'}"]
    offline = "import socket; socket.socket.connect = None; main.main()"
    ran = run_without([*TRAINING_ONLY, "uvloop"], offline, "predict", *line, "--explain")
    assert ran.returncode == 0, ran.stderr
    [row] = read_csv(elsewhere / "a.csv")
    assert (elsewhere / row["explanation"]).is_file()
    assert json.loads((elsewhere / "a.about.json").read_text())["covers"] == "chain"


def test_a_model_is_never_replaced_and_the_same_command_costs_nothing(study, tmp_path, monkeypatch):
    study.edit(lambda rows: rows[:18])
    first = fit(study, tmp_path / "a.safetensors", window="whole")
    monkeypatch.setattr(judging, "Judging", None)
    assert fit(study, tmp_path / "a.safetensors", window="whole").model.file_digest == first.model.file_digest
    study.edit(lambda rows: rows[1:])
    with pytest.raises(vivit_tackle.InputError, match="never replaced"):
        fit(study, tmp_path / "a.safetensors", window="whole")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--out=model.pt", "ends in .safetensors"),
        ("--config=taguchi_l18:tiny", "is a study"),
        ("--config.split=paper", "whole groups"),
        ("--config.finder.num_folds=3", "the classifier's folds"),
        ("--config.finder.epochs=0", "cannot be 0"),
    ],
)
def test_a_wrong_flag_says_how_to_mend_it(flag, message, study, fails, tmp_path):
    assert message in fails(*study.line("fit", f"--out={tmp_path / 'a.safetensors'}", flag))


def test_every_problem_of_the_sheet_is_listed_before_any_training(study, fails, tmp_path):
    (study.videos / "drill_002.mp4").write_text("")
    study.edit(lambda rows: [rows[0] | {"fpoc_frame": 900}, rows[1], rows[2] | {"session": ""}, *rows[3:]])
    message = fails(*study.line("fit", f"--out={tmp_path / 'a.safetensors'}"))
    assert all(part in message for part in ("past the end", "row 3:", "row 4: drill_003.mp4 has no session"))


def test_a_tackle_that_is_listed_twice_is_named(study, fails, tmp_path):
    study.edit(lambda rows: [rows[0] | {"label": ""}, *rows])
    assert "listed twice" in fails(*study.line("fit", f"--out={tmp_path / 'a.safetensors'}"))
