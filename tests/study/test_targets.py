"""Learning another column, its scores, and folds by any column."""

import re

import pytest

import vivit_tackle
from tests.driving import read_csv, read_json, settings
from vivit_tackle.columns import Target
from vivit_tackle.review import tasks
from vivit_tackle.review.messages import Adopt
from vivit_tackle.review.season import Season
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.weights import initial

SATT2 = "--config.target=satt2"


@pytest.fixture
def scored(study):
    """satt2 is low where the tackle is safe, so a model that learnt `label` would get it all wrong."""

    def columns(at, row):
        return {"SATT2": 2 * int(row["label"]) + at % 2, "Camera site": f"site {int(row['session'][-2:]) % 4}"}

    study.edit(lambda rows: [row | columns(at, row) for at, row in enumerate(rows)])
    return study


def frozen(study, *more):
    return study.line("train", "--config.freeze=True", *more, config="run_orig:tiny")


@pytest.mark.parametrize(
    ("column", "cells", "labels", "names"),
    [
        ("satt2", "0 1 2 3 NA", [1, 1, 0, 0, None], ("high-satt2", "low-satt2")),
        ("satt5", "0 1", [1, 1], ("high-satt5", "low-satt5")),  # a SATT component, though nobody scored above 1
        ("form", "0 1.0 3", [1, 1, 0], ("high-form", "low-form")),
        ("wraps", "0 1 Yes FALSE Y n", [0, 1, 1, 0, 1, 0], ("non-wraps", "wraps")),
        ("satt3_score", "1 2", [1, 0], ("safe", "risky")),
    ],
)
def test_a_target_has_scores_or_else_zeros_and_ones(column, cells, labels, names, tmp_path):
    rows = "".join(f"{at}.mp4;nonsense;{cell}\n" for at, cell in enumerate(cells.split()))
    (tmp_path / "a.csv").write_text(f"Scores\n\nvideo;label;{column.upper()}\n{rows}")
    sheet = read_sheet(tmp_path / "a.csv", column)
    assert ([row.label for row in sheet.rows], sheet.target.names, sheet.problems) == (labels, names, [])


def test_a_stray_2_among_zeros_and_ones_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("video,wraps\nx.mp4,2\n" + "".join(f"{at}.mp4,{at % 2}\n" for at in range(20)))
    assert read_sheet(tmp_path / "a.csv", "wraps").problems == [
        f"{tmp_path / 'a.csv'} row 2: wraps is '2'. Write 1 or yes, or 0 or no."
    ]


def test_tacklenets_components_are_targets_and_their_sum_is_not(shared):
    path = shared / "tacklenet" / "annotations_satt_fpoc.csv"
    assert [row.label for row in read_sheet(path, "satt2").rows] == [int(r["satt2"] in "01") for r in read_csv(path)]
    assert read_sheet(path, "satt3").target == Target("satt3_score", is_score=True)
    with pytest.raises(vivit_tackle.InputError, match="satt_sum runs up to"):
        read_sheet(path, "satt_sum")


def test_messages_the_report_and_the_model_file_name_the_target(scored, tmp_path, succeeds, fails):
    printed = succeeds(*frozen(scored, SATT2))
    assert "31 low-satt2 and 17 high-satt2" in printed
    assert scored.result(run="run_orig")["held_out"]["roc_auc"] > 0.8
    labels = {row["clip_filename"]: row["label"] for row in read_csv(scored.labels)}
    rows = read_csv(scored.workdir / "run_orig" / "fold_0" / "predictions.csv")
    assert all(row["label"] != labels[row["clip_filename"]] for row in rows)

    model, ranked = tmp_path / "m.safetensors", tmp_path / "ranked.csv"
    assert "target is satt2" in succeeds("convert", f"--checkpoint={scored.workdir / 'run_orig'}", f"--out={model}")
    assert vivit_tackle.load_model(model).training.target == Target("satt2", is_score=True)
    data = [f"--checkpoint={model}", f"--labels={scored.labels}", f"--videos={scored.videos}"]
    printed += succeeds("evaluate", *data, f"--out={tmp_path / 'scores'}") + succeeds(
        "predict", *data, f"--out={ranked}"
    )
    result = read_json(tmp_path / "scores" / "result.json")
    assert (result["target"], result["roc_auc"] > 0.8) == ("satt2", True)
    page = re.sub(r"base64,[^\"]*", "", vivit_tackle.report(scored.workdir).page.read_text())
    assert "Low-satt2 recall" in page
    printed += succeeds("predict", *data, f"--out={ranked}")
    assert not re.findall(r"(?i)\b(?:risky|safe|risk)\b", printed + page)

    with pytest.raises(vivit_tackle.InputError, match="has the target satt2"):
        list(tasks.do(Adopt(str(model), str(tmp_path))))
    with pytest.raises(vivit_tackle.InputError, match="has the target satt2"):
        Season(tmp_path / "library", scored.videos, predictions=ranked.rename(tmp_path / "without_its_note.csv"))
    assert "has the target satt2" in fails("review", f"--library={tmp_path / 'other'}", SATT2)
    assert "target was satt2 and is now label. Use another --workdir with --grow_from" in fails(*frozen(scored))


def test_a_model_reads_a_new_sheet_on_its_own_scale(scored, tmp_path):
    scored.edit(lambda rows: [row | {"form": row["SATT2"]} for row in rows])
    data = {"labels": scored.labels, "videos": scored.videos}
    changes = {"target": "Form", "loss": "ordinal", "freeze": True, "num_folds": 2, "window": "whole"}
    fitted = vivit_tackle.fit(config="run_orig:tiny", overrides=changes | {"group_by": "camera site"}, **data)
    assert "of 31 low-form tackles" in str(fitted.reliability)
    assert fitted.chain.held_out_by == "camera_site"
    scored.edit(lambda rows: [row for row in rows if row["form"] in "01"])
    assert {each.label for each in vivit_tackle.evaluate(checkpoint=fitted.model, **data).tackles} == {1}


def test_a_head_for_risk_does_not_start_another_target(trained):
    start = {"init": str(trained.workdir / "run_15" / "fold_0")}
    kept = [initial.for_run(settings(**start, target=each), initial.load).keeps_head for each in ("satt3_score", "x")]
    assert kept == [True, False]


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--config.target=satt22"], "no satt22 column. Did you mean satt2?"),
        (["--config.target=athlete"], "row 2: athlete is"),
        (["--config.target=?"], "give a column's header"),
        (["--config.group_by=camera_sight"], "no camera_sight column. Did you mean camera_site?"),
        (["--config.loss=ordinal"], "has no satt3_score"),
        (["--config.loss=weighted", "--config.freeze=True"], "is for a ViViT that trains"),
        (["--config.miss_cost=5"], "acts only with --config.loss=weighted"),
        ([SATT2, "--config.num_folds=20"], "17 high-satt2 clips"),
    ],
)
def test_a_wrong_column_or_loss_is_named(flags, told, scored, fails):
    assert told in fails(*scored.line("prepare", *flags))


def test_a_component_of_zeros_and_ones_may_have_been_meant_as_no_and_yes(scored, fails):
    scored.edit(lambda rows: [row | {"SATT2": row["label"]} for row in rows])
    assert "If 0 and 1 mean no and yes" in fails(*scored.line("prepare", SATT2))


def test_a_changed_score_of_the_same_class_matters_only_to_an_ordinal_run(scored, succeeds, fails):
    def rescore():
        scored.edit(lambda rows: [rows[0] | {"SATT2": int(rows[0]["SATT2"]) ^ 1}, *rows[1:]])

    succeeds(*frozen(scored, SATT2))
    rescore()
    succeeds(*frozen(scored, SATT2, "--config.loss=ordinal", "--config.name=ordinal"))
    assert len(set(scored.predictions().values())) == 4
    rescore()
    assert "the score of drill_001.mp4" in fails(*frozen(scored, SATT2))


def test_each_loss_trains_the_vivit_in_its_own_way(scored, succeeds):
    losses = ("focal", "cross_entropy", "weighted", "ordinal")
    for loss in losses:
        succeeds(*scored.line("train", SATT2, "--fold=0", f"--config.loss={loss}", f"--config.name={loss}"))
    first = {loss: scored.history(run=loss)[0]["losses"][0] for loss in losses}
    assert first["focal"] < first["cross_entropy"] < first["weighted"] < 2 * first["cross_entropy"]
    assert len(set(scored.predictions().values())) == 4


def test_folds_keep_any_column_together(scored, succeeds, fails):
    assert "grouped by camera_site" in succeeds(*scored.line("train", "--fold=0", "--config.group_by=Camera site"))
    pairs = zip(read_csv(scored.labels), read_csv(scored.workdir / "folds.csv"), strict=True)
    assert len({(row["Camera site"], own["fold"]) for row, own in pairs}) == 4
    line = scored.line("prepare", "--config.group_by=camera_site")
    other = [f"--workdir={scored.workdir}_paper", "--config.split=paper"]
    assert "4 of 4 values of camera_site span folds" in succeeds(*line, *other)
    scored.edit(lambda rows: [rows[0] | {"Camera site": "site 2"}, *rows[1:]])
    assert "the group of drill_001.mp4" in fails(*line)
    scored.edit(lambda rows: [rows[0] | {"Camera site": ""}, *rows[1:]])
    assert "row 2: drill_001.mp4 has no camera_site" in fails(*line)
