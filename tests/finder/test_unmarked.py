"""Unmarked tackles are not negatives, and no fold's figures come from a cut-off that was selected on it."""

import dataclasses
import itertools

import numpy as np
import pytest

import vivit_tackle
from tests.driving import read_csv, write_csv
from vivit_tackle.chain import finding
from vivit_tackle.chain.plan import plan
from vivit_tackle.config.loading import load_chain
from vivit_tackle.finder import fitting, recordings, training
from vivit_tackle.finder.eye import Columns, Views
from vivit_tackle.finder.model import Finder
from vivit_tackle.label_sources import SheetSource
from vivit_tackle.video.digests import fingerprint
from vivit_tackle.video.writer import write_video

FRAME_COUNT, MARKED_FRAME, UNMARKED_FRAME, DISTRACTOR_FRAME = 240, 40, 120, 200
NAMES = [f"{index}.mp4" for index in range(6)]
OVERRIDES = {"num_folds": 2, "epochs": 4, "batch_size": 8, "learning_rate": 0.01}


class SyntheticEye:
    """Every video has two identical tackles, in columns 1 to 6, and another action, in columns 1 to 12."""

    columns, identity = Columns(13, 13, 13), ("synthetic",)

    def views(self, moments, count, rng_of):
        motion = rng_of(0).uniform(0, 0.05, (FRAME_COUNT, 13))
        for frame, column_count in ((MARKED_FRAME, 6), (UNMARKED_FRAME, 6), (DISTRACTOR_FRAME, 12)):
            motion[:, 1 : 1 + column_count] += np.exp(-0.5 * ((np.arange(FRAME_COUNT)[:, None] - frame) / 3) ** 2)
        return Views([motion], cuts=np.full((2, 13), 2.0), noise=np.full((2, 13), 0.02))


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """The sheet marks only the first tackle of each video."""
    (tmp_path / "videos").mkdir()
    for index, name in enumerate(NAMES):
        write_video(tmp_path / "videos" / name, [np.full((16, 16, 3), 30 * index, np.uint8)] * FRAME_COUNT)
    rows = [
        {"video": name, "fpoc_frame": MARKED_FRAME, "pred_fpoc_frame": "", "label": index % 2, "session": index // 3}
        for index, name in enumerate(NAMES)
    ]
    write_csv(tmp_path / "labels.csv", rows)
    monkeypatch.setattr(training, "eye_for", lambda settings: SyntheticEye())
    return {"labels": tmp_path / "labels.csv", "videos": tmp_path / "videos"}


@pytest.fixture
def saved_finders(monkeypatch):
    finders = []
    monkeypatch.setattr(training, "save_finder", lambda finder, directory: finders.append(finder))
    return finders


def test_train_finder_lists_unmarked_tackles_and_does_not_train_on_them(inputs, saved_finders, tmp_path):
    result = vivit_tackle.train_finder(**inputs, workdir=tmp_path, config="finder:tiny", overrides=OVERRIDES)
    [finder] = saved_finders
    scores = finder.scores(SyntheticEye().views(None, 1, lambda _: np.random.default_rng(99)).each[0])
    marked, unmarked, distractor = (
        scores[frame - 3 : frame + 4].max() for frame in (MARKED_FRAME, UNMARKED_FRAME, DISTRACTOR_FRAME)
    )
    assert min(marked, unmarked) > 0.8
    assert distractor < 0.1 < finder.cut_off < 0.7
    rows = read_csv(tmp_path / "finder" / "unmarked.csv")
    assert [row["clip_filename"] for row in rows] == NAMES
    assert [int(row["pred_fpoc_frame"]) for row in rows] == pytest.approx([UNMARKED_FRAME] * 6, abs=2)
    assert rows[0]["video_fingerprint"] == fingerprint(inputs["videos"] / NAMES[0])
    assert (result.contacts_kept, result.false_contacts, result.unmarked_detections) == (6, 6, 6)


@pytest.fixture
def scripted_heads(monkeypatch):
    """Replaces training by heads that detect just the tackles. Returns a list of their training sets."""
    training_sets = []
    monkeypatch.setattr(fitting, "fit_head", lambda columns, recordings, *_: training_sets.append(recordings) or {})
    monkeypatch.setattr(Finder, "scores", lambda finder, motion: 0.9 * (motion[:, 1] - motion[:, -1]).clip(0))
    return training_sets


def test_fit_lists_unmarked_tackles_and_does_not_train_on_them(inputs, scripted_heads, capsys):
    settings, finder_settings = load_chain("run_00:tiny", {"num_folds": 2})
    data = plan(SheetSource(inputs["labels"], inputs["videos"]), settings)
    result = finding.find(data, SyntheticEye(), recordings.survey(data.marked), finder_settings, "digest")
    output = capsys.readouterr().err
    assert [each.filename for each in result.unmarked] == NAMES
    assert all(str(each) in output for each in result.unmarked)
    first_pass, later_passes = scripted_heads[:2], scripted_heads[2:]
    assert all(recording.ruled.all() for training_set in first_pass for recording in training_set)
    assert [len(training_set) for training_set in later_passes] == [3, 3, 6, 6, 6]
    for recording in itertools.chain(*later_passes):
        assert recording.ruled[[MARKED_FRAME, UNMARKED_FRAME, DISTRACTOR_FRAME]].tolist() == [True, False, True]


@pytest.mark.parametrize("split", ["grouped", "frozen"])
def test_dismissed_detection_stays_a_negative(split, inputs, scripted_heads, saved_finders, tmp_path):
    rows = read_csv(inputs["labels"])
    dismissal = rows[0] | {"fpoc_frame": "", "label": "", "pred_fpoc_frame": UNMARKED_FRAME}
    write_csv(inputs["labels"], [*rows, dismissal])
    parts = ["train"] * 4 + ["val", "test"]
    write_csv(
        tmp_path / "splits.csv", [{"video": name, "split": part} for name, part in zip(NAMES, parts, strict=True)]
    )
    options = {
        "splits": tmp_path / "splits.csv" if split == "frozen" else None,
        "overrides": OVERRIDES | {"split": split},
    }
    vivit_tackle.train_finder(**inputs, workdir=tmp_path, config="finder:tiny", **options)
    assert [row["clip_filename"] for row in read_csv(tmp_path / "finder" / "unmarked.csv")] == NAMES[1:]
    last_use = {each.tackles[0].filename: each for training_set in scripted_heads for each in training_set}
    for name, recording in last_use.items():
        assert recording.ruled[[MARKED_FRAME, UNMARKED_FRAME, DISTRACTOR_FRAME]].tolist() == [
            True,
            name == NAMES[0],
            True,
        ]

    write_csv(inputs["labels"], rows)
    with pytest.raises(vivit_tackle.InputError, match="dismissals"):
        vivit_tackle.train_finder(**inputs, workdir=tmp_path, config="finder:tiny", **options)


def test_counts_use_a_cut_off_from_the_other_folds(inputs, scripted_heads, saved_finders, tmp_path, monkeypatch):
    """One session's tackles peak at 0.27, which only a cut-off that was selected on that session would keep."""
    read = recordings.read

    def read_with_weak_session(*arguments):
        gains = {"0": 1.0, "1": 0.3}
        return [
            dataclasses.replace(each, views=[gains[each.tackles[0].session] * each.views[0]])
            for each in read(*arguments)
        ]

    monkeypatch.setattr(recordings, "read", read_with_weak_session)
    result = vivit_tackle.train_finder(**inputs, workdir=tmp_path, config="finder:tiny", overrides=OVERRIDES)
    assert result.cut_off < 0.25
    assert (result.contacts, result.contacts_kept) == (6, 3)
