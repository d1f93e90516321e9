"""The Python API. The commands call it, so their tests cover the rest of what it does."""

import inspect
import re
import shutil

import numpy as np
import pytest
import scipy.special
from ml_collections import ConfigDict

import vivit_tackle
from tests.driving import DATA, ROOT, read_csv, read_json
from vivit_tackle import InputError
from vivit_tackle.cli.commands import COMMANDS
from vivit_tackle.training import hosts

QUICK = {"config": "run_15:tiny", "overrides": {"epochs": 3, "num_folds": 2}}


def data(study):
    return {"labels": study.labels, "videos": str(study.videos), "workdir": study.workdir}


def test_the_page_on_python_runs_as_it_is_written(demo, tmp_path, monkeypatch):
    (tmp_path / "demo").symlink_to(demo)
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(cell, names)
    folds = [read_json(path)["held_out"]["roc_auc"] for path in tmp_path.glob("notebook/run_15/*/result.json")]
    assert names["auc"] == pytest.approx(np.mean(folds))
    assert (list(names["report"].runs), names["report"].page.is_file()) == (["plain", "run_15"], True)
    assert sum(tackle.prob_risky is not None for tackle in names["tackles"]) == 16
    assert [(names[each].shape, names[each].dtype) for each in ("logits", "features")] == [
        ((1, 2), np.float32),
        ((1, 2 * 48), np.float32),
    ]
    assert {path.name for path in tmp_path.iterdir()} == {"demo", "notebook"}


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"demo", "review"}))
def test_a_commands_flags_are_its_functions_keywords(name):
    keywords = set(inspect.signature(getattr(vivit_tackle, name.replace("-", "_"))).parameters) - {"overrides"}
    if "devices" in keywords:
        keywords ^= {"devices", *inspect.signature(hosts.find_devices).parameters}
    assert keywords == {*COMMANDS[name].required, *COMMANDS[name].optional}


def test_predict_gives_the_rows_of_the_commands_list_and_prints_nothing(demo, tmp_path, succeeds, capsys):
    videos = {"videos": demo / "today", "labels": demo / "today.csv"}
    flags = videos | {"checkpoint": demo / "run_15", "finder": demo, "out": tmp_path / "ranked.csv"}
    succeeds("predict", *(f"--{flag}={value}" for flag, value in flags.items()))
    tackles = vivit_tackle.predict(checkpoint=vivit_tackle.load_model(demo / "run_15"), finder=demo, **videos)
    for tackle, row in zip(tackles, read_csv(tmp_path / "ranked.csv"), strict=True):
        cells = {header: "" if getattr(tackle, header) is None else str(getattr(tackle, header)) for header in row}
        assert cells == row
    assert capsys.readouterr().out == ""


def test_a_run_loads_as_the_ensemble_that_evaluate_scores(trained):
    run = trained.workdir / "run_15"
    first = vivit_tackle.evaluate(checkpoint=run, labels=trained.labels, videos=trained.videos).tackles[0]
    clips = vivit_tackle.read_window(trained.videos / first.filename, first.contact_frame)[None]
    assert scipy.special.softmax(vivit_tackle.load_model(run).logits(clips)[0])[1] == pytest.approx(first.prob_risky)
    with pytest.raises(InputError, match="Give one of its folds"):
        vivit_tackle.convert(checkpoint=run, out=trained.workdir / "never")


def test_a_work_folder_is_the_same_whichever_interface_filled_it(retrained, trained, capsys):
    done = vivit_tackle.sweep(**QUICK, **data(retrained), runs=["run_15"])
    assert (done.trials, done.report.runs["run_15"].results[1].epoch) == (2, trained.result(1)["epoch"])
    assert (
        vivit_tackle.prepare(**QUICK, **data(retrained)).folds == read_json(trained.workdir / "workdir.json")["folds"]
    )
    printed = capsys.readouterr()
    assert (printed.out, "2 of 2 trials were already finished" in printed.err) == ("", True)


@pytest.mark.parametrize("kind", [np.int64, np.float32])
def test_numpys_numbers_do_as_pythons(kind):
    stored = {"finder": DATA / "stored" / "work", "videos": DATA / "stored" / "videos"}
    assert vivit_tackle.locate(capture_fps=kind(60), **stored) == vivit_tackle.locate(capture_fps=60, **stored)


def test_weights_that_changed_since_the_last_call_are_read_again(study, trained, tmp_path):
    overrides = QUICK["overrides"] | {"init": tmp_path / "start", "epochs": 1}
    shutil.copytree(trained.workdir / "run_15" / "fold_0" / "model", tmp_path / "start")
    vivit_tackle.train(config="run_15:tiny", overrides=overrides, fold=0, **data(study))
    shutil.rmtree(tmp_path / "start")
    shutil.copytree(trained.workdir / "run_15" / "fold_1" / "model", tmp_path / "start")
    with pytest.raises(InputError, match="now gives other weights"):
        vivit_tackle.train(config="run_15:tiny", overrides=overrides, fold=0, **data(study))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"fold": 2}, "fold=2 does not exist"),
        ({"splits": "splits.csv"}, "`splits` and overrides={'split': 'frozen'} go together"),
        ({"overrides": {"epoch": 3}}, "Did you mean epochs"),
        ({"epochs": 3}, "no argument 'epochs'. A setting goes in overrides"),
        ({"config": np}, "The config given cannot be used"),
        ({"overrides": ConfigDict({"augment": {"flip": "both"}})}, "overrides['augment.flip'] cannot be 'both'"),
    ],
)
def test_a_message_names_the_keyword_and_not_the_flag(more, message, study):
    with pytest.raises(InputError, match=re.escape(message)):
        vivit_tackle.train(**QUICK | data(study) | more)
