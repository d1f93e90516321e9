import shutil

import numpy as np
import pytest

from tests.driving import DATA, REFERENCE, read_csv, read_json
from vivit_tackle.scoring.metrics import measure


def line(study, checkpoint, out):
    inputs = [f"--labels={study.labels}", f"--videos={study.videos}"]
    return ["evaluate", f"--checkpoint={checkpoint}", *inputs, f"--out={out}"]


@pytest.mark.parametrize("folder", ["fold_1", "fold_1/model"])
def test_a_folds_own_validation_clips_give_its_as_published(folder, trained, study, succeeds):
    own = {row["clip_filename"] for row in read_csv(trained.workdir / "folds.csv") if row["fold"] == "1"}
    study.edit(lambda rows: [row for row in rows if row["clip_filename"] in own])
    printed = succeeds(*line(study, trained.workdir / "run_15" / folder, study.workdir))
    result, trial = read_json(study.workdir / "result.json"), trained.result(1)
    rows = read_csv(study.workdir / "predictions.csv")
    labels, scores = np.array([int(row["label"]) for row in rows]), np.array([float(row["prob_risky"]) for row in rows])
    # The saved model has the epoch of as_published, and its own threshold.
    assert measure(labels, scores >= trial["as_published_threshold"], scores) == pytest.approx(trial["as_published"])
    expected = measure(labels, scores >= trial["threshold"], scores)
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert f"trained on 0 of the {len(own)} scored clips" in printed


def test_a_run_is_the_mean_of_its_folds_against_the_mean_threshold(trained, study, succeeds):
    (study.videos / "drill_001.mp4").rename(study.videos / "renamed.mp4")
    study.edit(lambda rows: [rows[0] | {"clip_filename": "renamed.mp4"}, *rows[1:]])

    def score(folder):
        printed = succeeds(*line(study, trained.workdir / "run_15" / folder, study.workdir))
        rows = read_csv(study.workdir / "predictions.csv")
        return *(np.array([row[key] for row in rows], float) for key in ("prob_risky", "pred_label")), printed

    members = [score(f"fold_{fold}")[0] for fold in range(2)]
    probabilities, flagged, printed = score("")
    np.testing.assert_allclose(probabilities, np.mean(members, axis=0))
    threshold = np.mean([trained.result(fold)["threshold"] for fold in range(2)])
    np.testing.assert_array_equal(flagged, probabilities >= threshold)
    assert "trained on 48 of the 48 scored clips" in printed


def test_weights_without_a_threshold_are_refused(study, fails):
    assert "has no threshold" in fails(*line(study, REFERENCE / "hub_bin", study.workdir))


def test_a_trials_own_results_are_never_overwritten(retrained, trained, fails):
    fold = retrained.workdir / "run_15" / "fold_0"
    assert "would overwrite" in fails(*line(retrained, fold, fold))
    assert retrained.predictions() == trained.predictions()


def test_unreadable_clips_are_listed_and_nothing_is_scored(trained, study, fails):
    (study.videos / "drill_001.mp4").unlink()
    (study.videos / "drill_030.mp4").write_text("")
    message = fails(*line(study, trained.workdir / "run_15", study.workdir))
    assert "row 2" in message
    assert "row 31" in message
    assert not (study.workdir / "result.json").exists()


def test_with_a_finder_an_unlabelled_row_that_fits_two_videos_is_refused(tmp_path, fails):
    stored = DATA / "stored"
    for name in ("a.mp4", "b.mp4", "b.mov"):
        shutil.copy(min((stored / "videos").iterdir()), tmp_path / name)
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,label\na.mp4,20,1\nb,20,\n")
    models = [f"--checkpoint={stored / 'work' / 'run_15' / 'fold_0'}", f"--finder={stored / 'work'}"]
    data = [f"--labels={tmp_path / 'labels.csv'}", f"--videos={tmp_path}", f"--out={tmp_path / 'scores'}"]
    assert "row 3: b fits several files" in fails("evaluate", *models, *data)
