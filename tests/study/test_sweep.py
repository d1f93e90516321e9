import errno
import re
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import vivit_tackle
from tests.driving import PROGRAM, SMALLEST, Study, read_csv, wait_for
from vivit_tackle.study import results
from vivit_tackle.study.workdir import Trial
from vivit_tackle.training import curves, resume
from vivit_tackle.weights import arrays

TWO_RUNS = "--runs=run_15,run_orig"
SAVING_EVERY_STEP = [  # and with no report
    sys.executable,
    "-c",
    "from vivit_tackle.cli import main; from vivit_tackle.training import resume; "
    "from vivit_tackle.reporting import page; page.report = lambda _: None; "
    "resume.SECONDS_BETWEEN_CHECKPOINTS = 0; main.main()",
]


def sweep(study, *more):
    return study.line("sweep", *more, config="taguchi_l18:tiny")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("vivit_tackle.reporting.page.report", lambda _: None)


def test_the_whole_design_runs_and_is_reported(study, succeeds):
    printed = succeeds(*sweep(study, "--config.epochs=1", "--config.keep_weights=False"))
    assert re.search(r"40 trials to run: about \d+ minutes? .* MB of disk", printed)
    assert len(set(study.predictions().values())) == 40

    report = study.workdir / "report"
    summary = {(row["run"], row["protocol"], row["metric"]): row for row in read_csv(report / "summary.csv")}
    assert len(summary) == 20 * 2 * 9
    recalls = [study.result(fold, "run_09")["as_published"]["risky_recall"] for fold in range(2)]
    row = summary["run_09", "as_published", "risky_recall"]
    assert (float(row["mean"]), float(row["sd"])) == pytest.approx((np.mean(recalls), np.std(recalls, ddof=1)))

    page = (report / "index.html").read_text()
    figures = {path.stem for path in report.glob("*.png")}
    assert len(figures) == page.count('<img src="data:image/png') == 10
    assert figures == {path.stem for path in report.glob("*.pdf")}
    assert all((report / link).exists() for link in re.findall(r'href="([^"]*)"', page))
    assert " C3D " not in page
    succeeds(*study.line("train", "--fold=0", config=report / "best_levels.py"))


def test_trial_n_is_one_fold_of_one_run_and_the_report_says_what_is_missing(study, succeeds):
    (study.videos / "drill_001.mp4").rename(study.videos / "$^^x$ <b>.mp4")
    study.edit(lambda rows: [rows[0] | {"clip_filename": "$^^x$ <b>.mp4"}, *rows[1:]])
    line = sweep(study, TWO_RUNS, "--config.split=paper")
    assert succeeds(*line, "--count") == "4\n"
    succeeds(*line, "--trial=3")
    assert list(study.predictions()) == ["run_orig/fold_1"]
    assert "1 of 4 trials are done" in succeeds("report", f"--workdir={study.workdir}")
    page = (study.workdir / "report" / "index.html").read_text()
    for text in ("run_15: every fold", "run_orig: fold 0", " C3D ", "0.583"):
        assert text in page


def test_the_report_needs_neither_the_dataset_nor_the_predictions_that_people_may_have_edited(retrained, trained):
    shutil.rmtree(retrained.workdir / "dataset")
    for path in retrained.workdir.glob("run_15/*/predictions.csv"):
        path.write_text("mine")
    report = vivit_tackle.report(retrained.workdir)
    rows = read_csv(trained.workdir / "run_15" / "fold_1" / "predictions.csv")
    assert report.runs["run_15"].scored[1].rank.tolist() == [float(row["rank"]) for row in rows]
    assert "The pictures of clips are missing" in report.page.read_text()


def test_a_report_before_any_trial_says_so(study, succeeds, fails):
    assert "not a work folder" in fails("report", f"--workdir={study.workdir}")
    succeeds(*study.line("prepare"))
    assert "No run has finished" in succeeds("report", f"--workdir={study.workdir}")


def test_a_failed_trial_does_not_stop_the_rest(study, tmp_path, fails, no_report):
    (tmp_path / "mine.py").write_text(
        "from vivit_tackle.configs import base\n"
        "def get_config(preset):\n    return base.study(preset, {'wild': {'learning_rate': 1e30}, 'tame': {}})\n"
    )
    listed = fails(*study.line("sweep", config=f"{tmp_path / 'mine.py'}:tiny")).partition("These trials failed")[2]
    assert re.findall(r"(\w+/fold_\d): The loss is not finite", listed) == ["wild/fold_0", "wild/fold_1"]
    assert sorted(study.predictions()) == ["tame/fold_0", "tame/fold_1"]


def test_a_trial_that_another_process_holds_is_left_to_it(study, succeeds, no_report):
    with Trial(study.workdir, "run_15", 0).lock():
        assert "run_15/fold_0 is running in another process" in succeeds(*sweep(study, "--runs=run_15"))
    assert list(study.predictions()) == ["run_15/fold_1"]


@pytest.mark.parametrize(
    ("owner", "name", "calls", "epoch"),
    [(curves, "write_curves", 1, 2), (arrays, "save_arrays", 5, 1), (results, "write_scores", 0, 3)],
)
def test_a_full_disk_loses_no_checkpoint(
    owner, name, calls, epoch, study, trained, succeeds, fails, monkeypatch, no_report
):
    real, left = getattr(owner, name), iter(range(calls))

    def until_full(*arguments):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, until_full)
        patch.setattr(resume, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        assert "Free some space" in fails(*sweep(study, "--runs=run_15"))
    assert "was 0.001 and is now 0.01" in fails(*sweep(study, "--runs=run_15", "--config.learning_rate=0.01"))
    assert f"goes on after epoch {epoch}" in succeeds(*sweep(study, "--runs=run_15"))
    assert study.predictions() == trained.predictions()


@pytest.mark.parametrize(("command", "place"), [("prepare", "dataset"), ("train", "model")])
def test_a_write_that_the_system_refuses_is_a_clear_error_and_can_be_retried(command, place, study, succeeds, fails):
    if command == "train":
        succeeds(*study.line("train", "--fold=1"))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        message = fails(*study.line(command))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert re.search(f"File too large: .*{place}", message)
    succeeds(*study.line(command))


def test_killed_or_shared_between_processes_a_sweep_gives_the_same_predictions(rendered, tmp_path):
    shared, killed = Study(rendered, tmp_path / "shared"), Study(rendered, tmp_path / "killed")
    flags = (TWO_RUNS, "--config.epochs=4", "--config.dropout=0.1", *SMALLEST)
    both = [subprocess.Popen([*PROGRAM, *sweep(shared, *flags)], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert sorted(re.findall(r"(\w+/fold_\d): held-out", printed)) == sorted(shared.predictions())
    assert len(shared.predictions()) == 4

    for moment in ("dataset/.partial-*", "run_15/fold_0/progress/epoch_*2_step_*", "run_15/fold_1/predictions.csv"):
        with subprocess.Popen([*SAVING_EVERY_STEP, *sweep(killed, *flags)]) as process:
            wait_for(lambda moment=moment: any(killed.workdir.glob(moment)) or process.poll() is not None, moment)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    subprocess.run([*SAVING_EVERY_STEP, *sweep(killed, *flags)], check=True)
    assert killed.predictions() == shared.predictions()
    assert not [*killed.workdir.rglob(".partial-*"), *killed.workdir.rglob("progress")]
