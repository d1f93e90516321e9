import os
import shutil

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from tests.driving import read_csv, settings
from vivit_tackle import read_window
from vivit_tackle.data.dataset import Dataset


def stored(study):
    [folder] = (path for path in (study.workdir / "dataset").iterdir() if path.is_dir())
    return Dataset(folder)


def folds_of(study):
    return [int(row["fold"]) for row in read_csv(study.workdir / "folds.csv")]


def drop(study, *columns):
    study.edit(lambda rows: [{key: cell for key, cell in row.items() if key not in columns} for row in rows])


def test_each_record_is_its_rows_window_and_sessions_stay_whole(trained):
    rows, dataset, window = read_csv(trained.labels), stored(trained), settings().window
    for record in (0, 17, 47):
        full = read_window(trained.videos / rows[record]["clip_filename"], int(rows[record]["fpoc_frame"]))
        np.testing.assert_array_equal(dataset[record], window.reduce(full))
    assert len({(row["session"], fold) for row, fold in zip(rows, folds_of(trained), strict=True)}) == 8
    assert (trained.workdir / "preview.png").read_bytes().startswith(b"\x89PNG")


def test_all_problems_are_listed_at_once(study, fails):
    (study.videos / "drill_001.mp4").unlink()
    os.truncate(study.videos / "drill_002.mp4", 2000)

    def spoil(rows):
        rows[2]["fpoc_frame"], rows[3]["label"], rows[4]["fpoc_frame"], rows[5]["session"] = 5000, "bad", "", ""
        rows[6]["clip_filename"] = "../labels.csv"
        rows.append(rows[7])

    study.edit(spoil)
    message = fails(*study.line("prepare", "--config.num_folds=10"))
    for problem in (
        "labels.csv row 2: drill_001.mp4 is missing",
        f"row 3: {study.videos / 'drill_002.mp4'} is damaged",
        "contact at frame 5000 is past the end",
        "row 5: label is 'bad'",
        "row 6: drill_005.mp4 has a label but no contact",
        "row 7: drill_006.mp4 has no session",
        "row 8: ../labels.csv is outside",
        "listed twice, also in row 9",
        "Too few groups for 10 folds",
    ):
        assert problem in message
    assert not (study.workdir / "folds.csv").exists()


def test_a_damaged_video_alone_leaves_no_dataset(study, fails):
    os.truncate(study.videos / "drill_040.mp4", 2000)
    assert "row 41" in fails(*study.line("prepare"))
    assert not list((study.workdir / "dataset").iterdir())


def test_a_sheet_without_contact_needs_the_whole_window(study, fails, succeeds):
    drop(study, "fpoc_frame")
    assert "--config.window=whole" in fails(*study.line("prepare"))
    succeeds(*study.line("prepare", "--config.window=whole"))
    full = read_window(study.videos / "drill_001.mp4", None)
    np.testing.assert_array_equal(stored(study)[0], settings(window="whole").window.reduce(full))


def test_loose_names_times_and_unlabelled_rows(study, succeeds, trained):
    (study.videos / "Mon").mkdir()
    (study.videos / "drill_003.mp4").rename(study.videos / "Mon" / "=1+1.mp4")

    def loosen(rows):
        for row, name in zip(rows, ["drill_001", "DRILL_002.MP4", "mon\\=1+1.mp4"], strict=False):
            row["clip_filename"] = name
        for row in rows:
            row["contact_seconds"] = round(int(row.pop("fpoc_frame")) / 30, 3)
        rows.append(rows[0] | {"clip_filename": "not yet filmed.mp4", "label": ""})

    study.edit(loosen)
    assert "1 rows have no label yet" in succeeds(*study.line("prepare"))
    expected = (trained.workdir / "folds.csv").read_text().replace("drill_003.mp4", "Mon/=1+1.mp4")
    assert (study.workdir / "folds.csv").read_text() == expected


def test_a_name_that_fits_two_videos_and_a_time_that_contradicts_its_frame(study, fails):
    shutil.copy(study.videos / "drill_001.mp4", study.videos / "drill_001.mov")

    def confuse(rows):
        rows[0] |= {"clip_filename": "drill_001", "contact_seconds": ""}
        rows[1]["contact_seconds"] = 0.1

    study.edit(confuse)
    message = fails(*study.line("prepare"))
    assert "row 2: drill_001 fits several files: drill_001.mov; drill_001.mp4" in message
    assert "row 3: contact_seconds 0.1 is frame 3 of drill_002.mp4, which contradicts" in message


def test_the_paper_split_is_stratified_k_fold_whatever_the_seed_and_so_is_grouped_with_no_groups(study, succeeds):
    labels = [row["label"] for row in read_csv(study.labels)]
    _, validation = next(StratifiedKFold(2, shuffle=True, random_state=42).split(labels, labels))
    expected = [int(index not in validation) for index in range(48)]
    assert "sessions span folds" in succeeds(*study.line("prepare", "--config.split=paper", "--config.seed=7"))
    assert folds_of(study) == expected
    drop(study, "session", "athlete")
    succeeds(*study.line("prepare"))
    assert folds_of(study) == expected


def test_athletes_group_the_folds_when_there_is_no_session_and_copies_stay_together(study, succeeds):
    drop(study, "session")
    for copy in range(2, 8):
        shutil.copy(study.videos / "drill_001.mp4", study.videos / f"drill_{copy:03}.mp4")
    study.edit(lambda rows: [row | {"fpoc_frame": 20} for row in rows])
    assert "grouped by athlete" in succeeds(*study.line("prepare"))
    athletes = [row["athlete"] for row in read_csv(study.labels)]
    assert len(set(zip(athletes, folds_of(study), strict=True))) == len(set(athletes))
    assert len(set(folds_of(study)[:7])) == 1


def test_level_classes_are_pointed_out(study, succeeds):
    study.edit(lambda rows: [row | {"label": index % 2} for index, row in enumerate(rows)])
    assert "balancing transforms 0% of the clips" in succeeds(*study.line("prepare"))


def test_before_a_trial_a_changed_video_rebuilds_the_data(study, succeeds):
    study.edit(lambda rows: [row | {"fpoc_frame": 30} for row in rows])
    succeeds(*study.line("prepare"))
    other = stored(study)[1]
    assert (stored(study)[0] != other).any()
    shutil.copy(study.videos / "drill_002.mp4", study.videos / "drill_001.mp4")
    succeeds(*study.line("prepare"))
    np.testing.assert_array_equal(stored(study)[0], other)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda rows: rows[1:], [], "drill_001.mp4 at frame"),
        (lambda rows: rows[::-1], [], "another order"),
        (
            lambda rows: [rows[0] | {"label": 1 - int(rows[0]["label"])}, *rows[1:]],
            [],
            "the label of drill_001",
        ),
        (lambda rows: [rows[0] | {"fpoc_frame": 3}, *rows[1:]], [], "drill_001.mp4 at frame 3 is new"),
        (lambda rows: rows, ["--config.split=paper"], "split was grouped and is now paper"),
    ],
)
def test_after_a_trial_changed_data_is_refused_by_name(change, flags, message, retrained, trained, fails):
    retrained.edit(change)
    assert message in fails(*retrained.line("prepare", *flags))
    assert folds_of(retrained) == folds_of(trained)


def test_after_a_trial_a_changed_video_is_refused_though_its_size_and_time_are_not(retrained, succeeds, fails):
    succeeds(*retrained.line("prepare"))
    path = retrained.videos / "drill_005.mp4"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"x264", b"x265", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "drill_005.mp4 has other bytes" in fails(*retrained.line("prepare"))


def test_a_users_own_files_in_the_work_folder_are_never_replaced(study, fails):
    study.workdir.mkdir()
    (study.workdir / "folds.csv").write_text("mine")
    assert "would be overwritten" in fails(*study.line("prepare"))
    assert (study.workdir / "folds.csv").read_text() == "mine"


def test_results_whose_manifest_is_gone_are_not_taken_for_new_datas(retrained, fails):
    for name in ("workdir.json", "folds.csv", "preview.png"):
        (retrained.workdir / name).unlink()
    assert "workdir.json is gone" in fails(*retrained.line("train"))


def test_a_copy_under_another_name_and_label_is_pointed_out(study, succeeds):
    shutil.copy(study.videos / "drill_001.mp4", study.videos / "copy.mp4")
    study.edit(lambda rows: [*rows, rows[0] | {"clip_filename": "copy.mp4", "label": 1 - int(rows[0]["label"])}])
    assert "drill_001.mp4 (row 2) and copy.mp4 (row 50), with different labels" in succeeds(*study.line("prepare"))
