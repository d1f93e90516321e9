import shutil

import pytest

from tests.driving import DATA, SMALLEST, Study, read_csv, write_csv
from vivit_tackle import read_labels
from vivit_tackle.sheets import ranking

IDS = ["001", "1.50", "1e3", "NA", "a, b", "Zoë", "007", "8", "9", "10", "11", "12"]
NAMES = [f"drill_{number:03}.mp4" for number in range(1, 13)]
TYPED = dict(zip(NAMES, IDS, strict=True))


@pytest.fixture
def stored(tmp_path):
    """A released work folder, whose sheet has ids that it knows nothing of."""
    study = Study(shutil.copytree(DATA / "stored", tmp_path / "stored"), tmp_path / "stored" / "work")
    study.edit(lambda rows: [{"Clip ID": TYPED[row["clip_filename"]]} | row for row in rows])
    return study


def ids(*paths):
    rows = [row for path in paths for row in read_csv(path)]
    assert {list(row)[-1] for row in rows} == {"clip_id"}
    return {row["clip_filename"]: row["clip_id"] for row in rows}


def line(stored, command, out, *more):
    return [command, f"--labels={stored.labels}", f"--videos={stored.videos}", f"--out={out}", *more]


def test_an_id_is_read_as_typed_and_is_never_a_fault(tmp_path):
    (tmp_path / "labels.csv").write_text("clip_id,video,clip_id\n001,a.mp4,1\n,b.mp4,\n003,,\n")
    assert [row.clip_id for row in read_labels(tmp_path / "labels.csv")] == ["001", None]


def test_a_work_folder_goes_on_and_its_finished_trials_gain_ids_and_lose_nothing(stored, succeeds):
    first, second = (stored.workdir / "run_15" / f"fold_{fold}" / "predictions.csv" for fold in range(2))
    before = first.read_text().splitlines()
    assert "goes on after epoch 1" in succeeds(*stored.line("train", *SMALLEST))
    assert ids(first, second) == TYPED
    assert all(now.startswith(f"{was},") for was, now in zip(before, first.read_text().splitlines(), strict=True))

    write_csv(second, [row | {"notes": "mine"} for row in read_csv(second)])
    edited = second.read_text()
    stored.edit(lambda rows: [rows[0] | {"Clip ID": "corrected"}, *(row | {"Clip ID": ""} for row in rows[1:])])
    assert "is not brought up to date" in succeeds(*stored.line("prepare", *SMALLEST))
    assert ids(first).items() <= (TYPED | {NAMES[0]: "corrected"}).items()
    assert second.read_text() == edited


def test_a_finished_finder_gains_ids(stored, succeeds):
    paths = [f"--labels={stored.labels}", f"--videos={stored.videos}", f"--workdir={stored.workdir}"]
    succeeds("train-finder", "--config=finder:tiny", "--config.num_folds=2", "--config.epochs=10", *paths)
    assert ids(stored.workdir / "finder" / "predictions.csv") == TYPED


@pytest.mark.parametrize("found", [False, True])
def test_evaluate_and_predict_carry_ids_from_marked_and_from_found_contacts(found, stored, tmp_path, succeeds):
    models = [f"--checkpoint={stored.workdir / 'run_15'}", *[f"--finder={stored.workdir}"] * found]
    if found:
        stored.edit(lambda rows: [row | {"fpoc_frame": ""} for row in rows])
    succeeds(*line(stored, "evaluate", tmp_path / "scores", *models))
    assert ids(tmp_path / "scores" / "predictions.csv") == TYPED
    succeeds(*line(stored, "predict", tmp_path / "ranked.csv", *models))
    assert ids(tmp_path / "ranked.csv") == TYPED
    assert {row.clip_filename: row.clip_id for row in ranking.read_ranking(tmp_path / "ranked.csv")} == TYPED


def test_each_marked_tackle_of_one_video_keeps_its_own_id(stored, tmp_path, succeeds):
    write_csv(stored.labels, [{"video": NAMES[0], "fpoc_frame": at, "clip_id": f"0{at}"} for at in (20, 50)])
    flags = [f"--checkpoint={stored.workdir / 'run_15'}", f"--videos={stored.videos / NAMES[0]}"]
    succeeds(*line(stored, "predict", tmp_path / "ranked.csv", *flags))
    rows = read_csv(tmp_path / "ranked.csv")
    assert {row["contact_frame"]: row["clip_id"] for row in rows} == {"20": "020", "50": "050"}


@pytest.mark.parametrize("command", ["locate", "predict"])
def test_a_list_with_ids_is_written_again_unless_one_was_typed_into_it(command, stored, tmp_path, succeeds, fails):
    out = tmp_path / "out.csv"
    flags = [f"--finder={stored.workdir}", *[f"--checkpoint={stored.workdir / 'run_15'}"] * (command == "predict")]
    for _ in range(2):
        succeeds(*line(stored, command, out, *flags))
    assert ids(out) == TYPED
    write_csv(out, [row | {"clip_id": "mine"} for row in read_csv(out)])
    assert "Give a new file" in fails(*line(stored, command, out, *flags))
    assert set(ids(out).values()) == {"mine"}
