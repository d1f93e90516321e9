"""Our files, read as TackleNet's evaluators read them: joined on a whole-number clip_id, with each test clip once."""

import shutil

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.driving import Study, read_csv, read_json, write_csv
from vivit_tackle.finder import accuracy, fitting, peaks
from vivit_tackle.finder.model import load_finder
from vivit_tackle.video.digests import Digests
from vivit_tackle.video.picture import to_square
from vivit_tackle.video.video import Video
from vivit_tackle.video.writer import write_video

PARTS = ("train", "val", "train", "test")


@pytest.fixture(scope="module")
def release(rendered, tmp_path_factory):
    """The drills under TackleNet's names and headers. Its splits pad their ids, and its annotations do not."""
    folder = tmp_path_factory.mktemp("tacklenet")
    (folder / "videos").mkdir()
    annotations, splits = [], []
    for number, row in enumerate(read_csv(rendered / "labels.csv"), start=1):
        shutil.copy(rendered / "videos" / row["clip_filename"], folder / "videos" / f"{number:03}.mp4")
        both = {"clip_id": number, "clip_filename": f"{number:03}.mp4", "satt3_risk_binary": row["label"]}
        annotations.append(both | {"Session_ID": row["session"], "fpoc_frame": row["fpoc_frame"]})
        splits.append(both | {"clip_id": f"{number:03}", "split": PARTS[(number - 1) % 4]})
    write_csv(folder / "labels.csv", annotations)
    write_csv(folder / "splits.csv", splits)
    return folder


@pytest.fixture
def study(release, tmp_path):
    return Study(shutil.copytree(release, tmp_path / "in"), tmp_path / "out")


def frozen(study):
    return ["--config.split=frozen", f"--splits={study.inputs / 'splits.csv'}"]


def finder_line(study, *more):
    paths = [f"--labels={study.labels}", f"--videos={study.videos}", f"--workdir={study.workdir}"]
    return ["train-finder", "--config=finder:tiny", "--config.epochs=1", *paths, *more]


def part(study, name):
    return [row for row in read_csv(study.inputs / "splits.csv") if row["split"] == name]


def joined(study, predictions):
    """Each test clip's annotation with its prediction."""
    annotations, rows = {int(row["clip_id"]): row for row in read_csv(study.labels)}, read_csv(predictions)
    assert sorted(int(row["clip_id"]) for row in rows) == [int(row["clip_id"]) for row in part(study, "test")]
    return [row | annotations[int(row["clip_id"])] for row in rows]


@pytest.mark.parametrize("window", ["--config.before_contact=23", "--config.window=whole"])
def test_tasks_a_and_c(window, study, succeeds):
    succeeds(*study.line("train", window, *frozen(study)))
    rows = joined(study, study.workdir / "run_15" / "fold_0" / "predictions.csv")
    labels, flagged = ([int(row[key]) for row in rows] for key in ("satt3_risk_binary", "pred_label"))
    expected = {
        "risky_recall": sk.recall_score(labels, flagged),
        "macro_f1": sk.f1_score(labels, flagged, average="macro"),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, flagged),
        "pr_auc": sk.average_precision_score(labels, [float(row["prob_risky"]) for row in rows]),
    }
    assert {name: study.result()["held_out"][name] for name in expected} == pytest.approx(expected)


def test_task_b_counts_each_videos_own_frames(study, succeeds):
    fast = study.videos / "004.mp4"
    write_video(fast, [to_square(frame, 64) for _, frame in Video(fast).decode(range(len(Video(fast))))], rate=60)
    study.edit(lambda rows: [row | {"fpoc_frame": 0} if row["clip_id"] == "4" else row for row in rows])
    printed = succeeds(*finder_line(study, *frozen(study)))
    rows = joined(study, study.workdir / "finder" / "predictions.csv")
    errors = np.abs([int(row["pred_fpoc_frame"]) - int(row["fpoc_frame"]) for row in rows])
    result = read_json(study.workdir / "finder" / "result.json")
    expected = {"within_20": np.mean(errors <= 20), "median_error": np.median(errors), "mean_error": errors.mean()}
    assert {name: result["finder_in_frames"][name] for name in expected} == pytest.approx(expected)
    assert result["finder"]["mean_error"] == pytest.approx(errors.mean() - errors[0] / 2 / 12)
    assert "12 contacts, of the test split" in printed
    assert "In the videos' own frames" in printed


def test_a_frozen_finder_learns_from_train_and_takes_its_cut_off_from_val(study, succeeds, fails, monkeypatch):
    study.edit(lambda rows: rows[:10])
    train, peak_heights, cut_off = fitting.fit_head, accuracy.peak_heights, peaks.cut_off
    training_sets, measured_sets, cut_off_sets = [], [], []

    def get_names(recordings):
        return [each.tackles[0].filename for each in recordings]

    monkeypatch.setattr(fitting, "fit_head", lambda *args: training_sets.append(get_names(args[1])) or train(*args))
    monkeypatch.setattr(
        accuracy, "peak_heights", lambda scores: measured_sets.append(get_names(scores)) or peak_heights(scores)
    )
    monkeypatch.setattr(peaks, "cut_off", lambda *args: cut_off_sets.append(measured_sets[-1]) or cut_off(*args))
    line, rows = finder_line(study, *frozen(study)), read_csv(study.labels)
    succeeds(*line)
    train_names, validation_names = ([row["clip_filename"] for row in part] for part in (rows[0::2], rows[1::4]))
    # The last two heads search the halves of train for unmarked tackles.
    assert training_sets == [train_names, train_names[3:], train_names[:3]]
    assert {tuple(names) for names in cut_off_sets} == {tuple(validation_names)}
    seen = sorted(Digests().of(study.videos / row["clip_filename"]) for row in rows[0::2])
    assert load_finder(study.workdir).training_videos == seen

    assert "already trained" in succeeds(*line)
    first, *rest = read_csv(study.inputs / "splits.csv")
    write_csv(study.inputs / "splits.csv", [first | {"split": "test"}, *rest])
    assert "or splits were others" in fails(*line)


def test_a_finders_frozen_split_must_be_whole(study, fails):
    for flag in frozen(study):
        assert "go together" in fails(*finder_line(study, flag))
    rows = read_csv(study.inputs / "splits.csv")
    write_csv(study.inputs / "splits.csv", rows[1:])
    assert "no split for: 001.mp4" in fails(*finder_line(study, *frozen(study)))
    write_csv(study.inputs / "splits.csv", [row | {"split": row["split"].replace("val", "train")} for row in rows])
    assert "is in the val split" in fails(*finder_line(study, *frozen(study)))
    assert not (study.workdir / "finder").exists()
