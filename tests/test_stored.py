"""What released versions stored still opens. Never write tests/data/stored again: add a folder for a new format."""

import shutil

import numpy as np
import pytest
from sklearn import metrics as sk

import vivit_tackle
from tests.driving import DATA, SMALLEST, Study, read_csv, read_json
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.athlete.track import Track
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.video.video import READER_VERSION, Video
from vivit_tackle.video.window import Window

STORED, STORED_2 = DATA / "stored", DATA / "stored_2"


@pytest.fixture
def stored(tmp_path):
    """Fold 0 is finished, and fold 1 was stopped after its first epoch."""
    shutil.copytree(STORED, tmp_path / "elsewhere")
    return Study(tmp_path / "elsewhere", tmp_path / "elsewhere" / "work")


def column(path, name="prob_risky"):
    return [float(row[name]) for row in read_csv(path)]


@pytest.mark.parametrize("source", [STORED / "work" / "run_15" / "fold_0" / "model", DATA / "stored_3" / "model"])
def test_a_stored_model_gives_the_scores_that_it_gave(source, stored, tmp_path, succeeds):
    model = shutil.copytree(source, tmp_path / "model")
    succeeds(
        "evaluate",
        f"--checkpoint={model}",
        f"--labels={stored.labels}",
        f"--videos={stored.videos}",
        f"--out={tmp_path}",
    )
    assert column(tmp_path / "predictions.csv") == pytest.approx(column(STORED / "fold_0_scores.csv"), abs=1e-4)


def test_a_stored_work_folder_goes_on_to_the_same_result_and_is_reported(stored, succeeds):
    printed = succeeds(*stored.line("sweep", *SMALLEST))
    assert "goes on after epoch 1" in printed
    assert "1 of 2 trials were already finished" in printed
    [dataset] = (stored.workdir / "dataset").glob("*/")
    assert dataset.name.endswith(f"-reader{READER_VERSION}")
    finished = column(stored.workdir / "run_15" / "fold_1" / "predictions.csv")
    assert finished == pytest.approx(column(STORED / "fold_1_finished.csv"), abs=1e-4)
    assert (stored.workdir / "report" / "window_around_contact.png").exists()


@pytest.mark.parametrize("has_trials", [False, True])
def test_windows_that_an_older_reader_shifted_are_never_used_again(has_trials, stored, monkeypatch, succeeds, fails):
    shutil.rmtree(stored.workdir / "dataset")
    clip, line = Video.clip, stored.line("prepare", *SMALLEST)
    with monkeypatch.context() as older:
        older.setattr("vivit_tackle.study.workdir.READER_VERSION", 1)
        older.setattr(Video, "clip", lambda video, contact, window: clip(video, contact - 6, window))
        succeeds(*line)
    if has_trials:
        assert all("another version read" in fails(*line) for _ in range(2))
        return
    shutil.rmtree(stored.workdir / "run_15")
    succeeds(*line)
    [folder], first = (stored.workdir / "dataset").glob("*/"), read_csv(stored.labels)[0]
    expected = clip(Video(stored.videos / first["clip_filename"]), int(first["fpoc_frame"]), Window("contact", 4, 16))
    np.testing.assert_array_equal(Dataset(folder)[0], expected)


def test_sessions_that_are_only_spelt_anew_change_nothing(stored, succeeds, fails):
    """A date in a workbook was once read with a time of day."""
    stored.edit(lambda rows: [row | {"session": f"{row['session']} again"} for row in rows])
    succeeds(*stored.line("prepare", *SMALLEST))
    stored.edit(lambda rows: [rows[0] | {"session": rows[-1]["session"]}, *rows[1:]])
    assert "the session of" in fails(*stored.line("prepare", *SMALLEST))


def test_the_metrics_that_a_stored_trial_lacks_are_worked_out(stored, succeeds):
    succeeds("report", f"--workdir={stored.workdir}")
    summary = {(row["protocol"], row["metric"]): row for row in read_csv(stored.workdir / "report" / "summary.csv")}
    predictions, result = stored.workdir / "run_15" / "fold_0" / "predictions.csv", stored.result()
    labels, logits = column(predictions, "label"), stored.history()[result["epoch"] - 1]["validation_logits"]
    for protocol, scores in (("held_out", column(predictions, "rank")), ("as_published", np.diff(logits))):
        balanced = (result[protocol]["risky_recall"] + result[protocol]["safe_recall"]) / 2
        assert float(summary[protocol, "balanced_accuracy"]["mean"]) == pytest.approx(balanced)
        assert float(summary[protocol, "pr_auc"]["mean"]) == pytest.approx(sk.average_precision_score(labels, scores))


def test_a_stored_finder_is_not_trained_again_and_shows_the_figures_that_it_has(stored, succeeds):
    paths = [f"--labels={stored.labels}", f"--videos={stored.videos}", f"--workdir={stored.workdir}"]
    printed = succeeds("train-finder", "--config=finder:tiny", "--config.num_folds=2", "--config.epochs=10", *paths)
    rows = {name: cells for name, *cells in map(str.split, filter(None, printed.splitlines()))}
    assert "already trained" in printed
    assert rows["finder"] == ["75%", "100%", "100%", "100%", "-", "0.5", "-"]


@pytest.mark.parametrize("root", [STORED, STORED_2])
def test_a_stored_model_keeps_its_evidence_also_through_convert(root, tmp_path):
    fold = root / "work" / "run_15" / "fold_0"
    rows = read_csv(fold / "predictions.csv")
    outcomes = [row["label"] + row["pred_label"] for row in rows]
    vivit_tackle.convert(checkpoint=fold, out=tmp_path)
    for model in map(vivit_tackle.load_model, (fold, tmp_path)):
        assert (model.evidence.missed, model.evidence.false_alarms) == (outcomes.count("10"), outcomes.count("01"))
        assert model.evidence.safe == [float(row["prob_risky"]) for row in rows if row["label"] == "0"]
        assert model.training.threshold == read_json(fold / "result.json")["threshold"]
        assert model.training.window.before_contact == (15 if root == STORED else 23)


def test_a_stored_model_of_cues_reads_a_clip_and_its_joints_as_it_did():
    stored = dict(np.load(DATA / "stored_4" / "sight.npz"))
    track = Track(*(stored[name] for name in ("joints", "body", "squares", "cameras")), stored["corners"][0])
    logits, sight = stored["logits"], Sight(stored["clip"], track)
    np.testing.assert_allclose(vivit_tackle.load_model(DATA / "stored_4" / "model").logits([sight]), logits, atol=0.01)


@pytest.mark.parametrize("finder", [STORED / "work" / "finder", DATA / "stored_4" / "finder"])
def test_a_stored_finder_finds_its_contacts(finder, stored, tmp_path, succeeds):
    succeeds(
        "locate",
        f"--finder={finder}",
        f"--videos={stored.videos}",
        f"--out={tmp_path / 'found.csv'}",
    )
    assert column(tmp_path / "found.csv", "fpoc_frame") == pytest.approx(column(stored.labels, "fpoc_frame"), abs=1)


def test_a_stored_checkpoint_and_model_of_version_2_go_on_and_score_as_they_did(stored, tmp_path, succeeds):
    """Fold 0 is finished, and fold 1 was stopped in its second epoch."""
    shutil.rmtree(stored.workdir)
    shutil.copytree(STORED_2 / "work", stored.workdir)
    printed = succeeds(*stored.line("train", *SMALLEST, "--config.before_contact=23", "--config.batch_size=4"))
    assert "goes on after epoch 1, from step 2" in printed
    inputs = [f"--labels={stored.labels}", f"--videos={stored.videos}"]
    succeeds("evaluate", f"--checkpoint={stored.workdir / 'run_15'}", *inputs, f"--out={tmp_path}")
    assert column(tmp_path / "predictions.csv") == pytest.approx(column(STORED_2 / "run_scores.csv"), abs=1e-4)


def test_a_stored_work_folder_of_version_2_keeps_its_seeds_its_target_and_its_groups(stored, succeeds):
    shutil.rmtree(stored.workdir)
    shutil.copytree(DATA / "stored_8", stored.inputs, dirs_exist_ok=True)
    flags = [f"--config.{each}" for each in ("target=satt2", "group_by=site", "loss=ordinal", "repeats=2")]
    printed = succeeds(*stored.line("train", *SMALLEST, *flags))
    assert all(
        each in printed for each in ("4 of 4 trials were already", "grouped by site", "low-satt2", "0.535 0.556")
    )
