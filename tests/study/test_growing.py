"""Next week's clips, in a work folder that grows out of this week's."""

import dataclasses
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import read_csv, write_csv
from vivit_tackle.data import clips, folds
from vivit_tackle.data.dataset import Dataset


def folds_of(study):
    return {row["clip_filename"]: row["fold"] for row in read_csv(study.workdir / "folds.csv")}


def stored(study, follows=False):
    [folder] = (study.workdir / "dataset").glob("*/")
    return Dataset(folder, follows)


@pytest.fixture
def weeks(study, tmp_path):
    """The first has five sessions and half of the sixth. `grow` writes the second's sheet, and gives its command."""
    rows, second = read_csv(study.labels), dataclasses.replace(study, workdir=tmp_path / "second")
    write_csv(study.labels, rows[:33])

    def grow(*flags, change=lambda rows: rows[::-1], command="prepare"):
        write_csv(study.labels, change(rows))
        return second.line(command, f"--grow_from={study.workdir}", *flags)

    return study, second, grow


@pytest.fixture
def decoded(monkeypatch):
    names, see = [], clips.see
    monkeypatch.setattr(
        clips, "see", lambda video, tackle, *rest: names.append(tackle.filename) or see(video, tackle, *rest)
    )
    return names


@pytest.mark.parametrize("split", ["grouped", "paper"])
def test_old_clips_keep_their_folds_and_only_new_ones_are_decoded(split, weeks, decoded, tmp_path, succeeds):
    first, second, grow = weeks
    flags = [f"--config.split={split}", "--config.num_folds=3"]
    succeeds(*first.line("prepare", *flags))
    before = {path: path.read_bytes() for path in first.workdir.rglob("*") if path.is_file()}
    decoded.clear()
    assert "33 clips keep their folds" in succeeds(*grow(*flags))
    assert sorted(decoded) == [f"drill_{number:03}.mp4" for number in range(34, 49)]
    assert folds_of(first).items() <= (grown := folds_of(second)).items()
    assert before == {path: path.read_bytes() for path in first.workdir.rglob("*") if path.is_file()}
    if split == "grouped":
        assert len({(row["session"], grown[row["clip_filename"]]) for row in read_csv(first.labels)}) == 8

    afresh = dataclasses.replace(first, workdir=tmp_path / "afresh")
    succeeds(*afresh.line("prepare", *flags))
    assert folds_of(afresh) != grown
    assert all(np.array_equal(stored(second)[at], stored(afresh)[at]) for at in range(48))

    second.edit(lambda rows: rows[1:])
    succeeds(*second.line("prepare", *flags))  # the flag is needed only once
    shutil.rmtree(first.workdir)
    succeeds(*grow(*flags, change=lambda rows: rows[:40]))  # and so is the earlier folder
    assert folds_of(second).items() < grown.items()


def test_a_renamed_clip_is_reused_and_a_moved_contact_is_read_again(weeks, decoded, blind, succeeds):
    first, second, grow = weeks
    first.edit(lambda rows: rows[:12])
    flags = ["--config.crop=athlete", f"--config.pose_init={blind}"]
    succeeds(*first.line("prepare", *flags))
    (first.videos / "drill_001.mp4").rename(first.videos / "renamed.mp4")
    decoded.clear()
    changes = [{"clip_filename": "renamed.mp4"}, {"fpoc_frame": 20}, *[{}] * 10]
    succeeds(*grow(*flags, change=lambda rows: [row | own for row, own in zip(rows, changes, strict=False)]))
    assert decoded == ["drill_002.mp4"]
    assert list(folds_of(second).values()) == list(folds_of(first).values())
    old, new = (stored(each, follows=True).tracks for each in (first, second))
    np.testing.assert_array_equal([each.squares for each in old[2:]], [each.squares for each in new[2:]])


@pytest.mark.parametrize("split", ["grouped", "paper"])
def test_a_clip_that_is_left_out_for_two_weeks_comes_back_to_its_fold(split, weeks, tmp_path, succeeds):
    first, second, grow = weeks
    flags = [f"--config.split={split}", "--config.num_folds=3"]
    succeeds(*first.line("prepare", *flags))
    assert "12 of its videos have no label" in succeeds(
        *grow(*flags, change=lambda rows: [row | {"label": ""} for row in rows[:12]] + rows[12:])
    )
    third, fourth = (dataclasses.replace(first, workdir=tmp_path / name) for name in ("third", "fourth"))
    succeeds(*third.line("prepare", f"--grow_from={second.workdir}", *flags))
    grow()
    printed = succeeds(*fourth.line("prepare", f"--grow_from={third.workdir}", *flags))
    assert "48 clips keep their folds" in printed and "36 of 48 windows are copied" in printed
    assert folds_of(fourth) == folds_of(first) | folds_of(second)


def test_a_clip_that_comes_back_never_splits_its_group(weeks, tmp_path, succeeds):
    first, second, grow = weeks
    succeeds(*first.line("prepare"))
    succeeds(*grow(change=lambda rows: rows[1:]))
    before, third = folds_of(first), dataclasses.replace(first, workdir=tmp_path / "third")
    other = next(r for r in read_csv(first.labels) if before[r["clip_filename"]] != before["drill_001.mp4"])
    grow(change=lambda rows: [rows[0] | {"session": other["session"]}, *rows[1:]])
    succeeds(*third.line("prepare", f"--grow_from={second.workdir}"))
    assert folds_of(third)["drill_001.mp4"] == before[other["clip_filename"]]


def test_a_sheet_may_gain_sessions_if_its_folds_stay_by_athlete(weeks, succeeds, fails):
    first, second, grow = weeks
    first.edit(lambda rows: [row | {"session": ""} for row in rows])
    succeeds(*first.line("prepare"))
    assert "need --config.group_by=athlete" in fails(*grow())
    succeeds(*grow("--config.group_by=athlete"))
    assert folds_of(first).items() < folds_of(second).items()


def test_folds_that_cannot_be_kept_are_refused(weeks, succeeds, fails):
    first, second, grow = weeks
    succeeds(*first.line("train", "--fold=0"))
    assert "num_folds was 2 and is now 3" in fails(*grow("--config.num_folds=3"))
    assert "now belong together by their session" in fails(
        *grow(change=lambda rows: [r | {"session": 1} for r in rows])
    )
    assert "would be by athlete" in fails(*grow(change=lambda rows: [r | {"session": ""} for r in rows]))
    assert "None of these videos" in fails(*grow(change=lambda rows: rows[36:]))
    line = grow()
    assert f"--workdir with --grow_from={first.workdir}" in fails(*first.line("prepare"))
    assert "Give a new --workdir" in fails(*first.line("prepare", f"--grow_from={first.workdir}"))
    assert "is not a work folder" in fails(*second.line("prepare", f"--grow_from={first.videos}"))
    succeeds(*second.line("train", "--fold=0"))
    assert "--grow_from gives other folds" in fails(*line)


def test_a_frozen_split_may_grow_but_not_move(weeks, tmp_path, succeeds, fails):
    first, _, grow = weeks
    flags = ["--config.split=frozen", f"--splits={tmp_path / 'splits.csv'}"]

    def split(shift):
        parts = [("train", "val", "test")[(at + shift) % 3] for at in range(48)]
        write_csv(
            tmp_path / "splits.csv", [{"file": f"drill_{at + 1:03}.mp4", "split": p} for at, p in enumerate(parts)]
        )

    split(0)
    succeeds(*first.line("prepare", *flags))
    succeeds(*grow(*flags))
    split(1)
    assert "The split has moved clips" in fails(*grow(*flags))


@given(st.integers(0, 2**32 - 1), st.integers(2, 6))
def test_new_clips_leave_level_folds_level(seed, count):
    rng = np.random.default_rng(seed)
    classes = np.concatenate([np.repeat([0, 1], count), rng.integers(2, size=50)])
    homes = np.concatenate([np.tile(np.arange(count), 2), np.full(50, -1)])
    placed = folds.grown(homes, classes, np.arange(len(classes)), count)
    assert placed[: 2 * count].tolist() == homes[: 2 * count].tolist()
    assert all(np.ptp(np.bincount(placed[classes == label])) <= 1 for label in (0, 1))
