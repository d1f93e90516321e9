"""The finder learns only from what a person has ruled on."""

import shutil

import numpy as np
import pytest

import vivit_tackle
from tests.driving import read_csv, write_csv
from tests.reviewing import Session
from vivit_tackle.data import clips
from vivit_tackle.finder import accuracy, examples, recordings
from vivit_tackle.finder.eye import Columns
from vivit_tackle.finder.model import load_finder
from vivit_tackle.models.heads import CONTEXT
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.video.writer import write_video


@pytest.fixture
def reviewing(demo, tmp_path):
    """The page on a recording with four guessed tackles, and their frames in the page's order."""
    (tmp_path / "videos").mkdir()
    shutil.copy(demo / "today" / "long_recording.mp4", tmp_path / "videos")
    session = Session(tmp_path, ranked=(demo / "ranked.csv").read_text("utf-8-sig"))
    return session, [frame for (frame,) in session.shown("contact_frame")]


def surveyed(folder):
    collection = clips.collect_marked(read_sheet(folder / "labels.csv"), folder / "videos")
    return collection, recordings.survey(collection)


def taught(folder, frames):
    """For each frame, the targets that examples give it. A moment's motion here is its own number."""
    [recording] = surveyed(folder)[1]
    motion = np.stack([np.arange(len(recording.moments)), np.ones(len(recording.moments))], axis=1)
    recording = recordings.Recording(
        recording.moments, recording.tackles, recording.ruled, recording.unchecked, [motion]
    )
    rng, targets = np.random.default_rng(0), {frame: [] for frame in frames}
    for _ in range(400):
        rows, bell = examples._stretch(recording, Columns(2, 2, 2), rng)
        for (number, gain), target in zip(rows[CONTEXT:-CONTEXT], bell[CONTEXT:-CONTEXT], strict=True):
            if gain and not np.isnan(target):
                targets.get(round(number / gain), []).append(target)
    return list(targets.values())


def test_guesses_that_nobody_has_checked_are_taught_neither_way(reviewing, tmp_path):
    session, frames = reviewing
    session.edit("label", tackle=0, label=1)
    session.edit("remove", tackle=1)
    labelled, removed, *unchecked = taught(tmp_path, frames)
    assert min(labelled) > 0.9 and max(removed) < 0.01
    assert unchecked == [[], []]

    for key in (2, 3):
        session.edit("label", tackle=key, label=0)
    assert surveyed(tmp_path)[1][0].ruled.all()


def test_a_row_with_no_contact_leaves_the_rest_of_its_video_open(reviewing, tmp_path):
    _, frames = reviewing
    write_csv(tmp_path / "labels.csv", [{"video": "long_recording.mp4", "fpoc_frame": at} for at in (frames[0], "")])
    assert [bool(targets) for targets in taught(tmp_path, frames)] == [True, False, False, False]


def test_a_mark_says_nothing_of_what_is_minutes_away(tmp_path):
    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos" / "a.mp4", [np.zeros((16, 16, 3), np.uint8)] * 200, rate=1)
    write_csv(tmp_path / "labels.csv", [{"video": "a.mp4", "contact_seconds": 10}])
    [recording] = surveyed(tmp_path)[1]
    assert recording.is_ruled(30 * np.array([0, 69, 71, 199])).tolist() == [True, True, False, False]


def test_unchecked_guesses_never_count_as_false_contacts_or_as_errors(reviewing, demo, tmp_path):
    session, frames = reviewing
    finder = load_finder(demo)
    found = vivit_tackle.locate(finder=demo, videos=tmp_path / "videos")
    weakest = frames.index(min(found, key=lambda each: each.confidence).contact_frame)
    session.edit("label", tackle=weakest, label=1)
    [recording] = recordings.read(finder.eye, *surveyed(tmp_path), views=1, seed=0)
    scores = finder.scores(recording.views[0])
    true, false = accuracy.peak_heights({recording: scores})
    assert len(true) == 1 and max(false, default=0) < finder.cut_off
    assert list(accuracy.highest_peaks([recording], [scores]).values()) == [frames[weakest]]


def test_a_finder_trains_on_such_a_sheet_and_a_new_ruling_is_a_change(study, reviewing, tmp_path, succeeds, fails):
    session, _ = reviewing
    shutil.copy(tmp_path / "videos" / "long_recording.mp4", study.videos)
    others = [
        {"clip_filename": row["clip_filename"], "fpoc_frame": row["fpoc_frame"]} for row in read_csv(study.labels)
    ]
    line = ["train-finder", *study.flags("--config.group_by=none", "--config.epochs=1", config="finder:tiny")]

    def after(*edit, **more):
        session.edit(*edit, **more)
        write_csv(study.labels, read_csv(tmp_path / "labels.csv") + others[:3])
        return line

    assert "1 videos have open rows" in succeeds(*after("label", tackle=0, label=1))
    assert "open guesses" in fails(*after("remove", tackle=1))
