import numpy as np
import pytest

from tests.driving import read_csv


def test_the_demo_learns_its_drills_and_ends_at_a_report(demo):
    rows = read_csv(demo / "labels.csv")
    assert list(rows[0]) == ["clip_filename", "label", "fpoc_frame", "session", "athlete", "video_fingerprint"]
    assert len(rows) >= 100
    assert len({row["session"] for row in rows}) >= 10
    assert np.mean([int(row["label"]) for row in rows]) == pytest.approx(0.35, abs=0.02)
    summary = read_csv(demo / "report" / "summary.csv")
    assert min(float(r["mean"]) for r in summary if (r["protocol"], r["metric"]) == ("held_out", "roc_auc")) >= 0.9
    assert "The data is synthetic" in (demo / "report" / "index.html").read_text()


def test_the_demo_ranks_new_drills_that_nobody_marked(demo):
    rows = read_csv(demo / "ranked.csv")
    assert [row["pred_label"] for row in rows] == ["1"] * 5 + ["0"] * 11 + [""]
    assert [row["clip_filename"] for row in rows].count("long_recording.mp4") == 4
    assert (rows[-1]["clip_filename"], rows[-1]["error"]) == ("idle.mp4", "no tackle found")


def test_the_demo_leaves_other_peoples_files_alone(tmp_path, fails):
    (tmp_path / "today").mkdir()
    assert "today is not the demo's" in fails("demo", f"--workdir={tmp_path}")


def test_the_report_says_that_athletes_span_folds(demo):
    fold_of = {row["clip_filename"]: row["fold"] for row in read_csv(demo / "folds.csv")}
    homes = {(row["athlete"], fold_of[row["clip_filename"]]) for row in read_csv(demo / "labels.csv")}
    _, counts = np.unique([athlete for athlete, _ in homes], return_counts=True)
    assert f"{np.sum(counts > 1)} of {len(counts)} athletes span folds" in (demo / "report" / "index.html").read_text()
