"""Training from a library. The expected values are those of the library's own sheet."""

import dataclasses
import re
import shutil

import pytest

import vivit_tackle
from tests.driving import DATA, NUMBERED, SMALLEST, read_csv, read_json
from tests.reviewing import Session, Spreadsheet
from vivit_tackle import InputError, label_sources
from vivit_tackle.data import clips
from vivit_tackle.label_sources import open_label_source
from vivit_tackle.video.digests import Digests

SHEET = """video,fpoc_frame,contact_seconds,satt3_score,label,athlete,pred_fpoc_frame
monday/a.mp4,90,,0,,Ann,
monday/a.mp4,30,,,safe,7.0,
monday/a.mp4,,,,,,140
monday/b.mp4,,2,3,,Bo,
monday/b.mp4,120,,,,,120
tuesday/c.mp4,40,,1,,Ann,
"""


@pytest.fixture(autouse=True)
def _no_retry_delay(monkeypatch):
    monkeypatch.setattr(label_sources, "_RETRY_SECONDS", 0)


@pytest.fixture
def session(tmp_path):
    for name, source in (("monday/a", "plain"), ("monday/b", "plain"), ("tuesday/c", "film_24")):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(NUMBERED / f"{source}.mp4", tmp_path / "videos" / f"{name}.mp4")
    (tmp_path / "labels.csv").write_text(SHEET)
    return Session(tmp_path, library="season")


def collect_from_library(directory, span="contact"):
    source = open_label_source(None, None, directory)
    return clips.collect_labelled(source.read(), source.videos, span, Digests())


def create_library(study):
    """Returns its server, and the flags that replace the sheet and the videos of `study`."""
    session = Session(study.inputs, library="season")
    return session, [f"--library={session.library.folder}", "--config.epochs=1", "--config.num_folds=2"]


@pytest.mark.parametrize(
    ("target", "group_by"), [("label", "auto"), ("satt3", "session_id"), ("satt3_score", "clip_filename")]
)
def test_a_library_gives_the_rows_of_its_own_sheet(target, group_by, session):
    session.edit("contact", 0, frame=10)  # now before its video's other tackle
    session.edit("session", 1, text="week 1")
    session.edit("point", 1, point=[0.25, 0.5])
    for index, frame, note in ((6, 10, ""), (7, 70, "a wave")):
        session.edit("add", 5, frame=frame)
        session.edit("notes", index, text=note)
        session.edit("remove", index)
    session.edit("rate", 5, rate=240)
    library = session.library
    from_sheet = open_label_source(library.sheet, library.videos).read(target, group_by)
    from_library = open_label_source(None, None, library.folder).read(target, group_by)
    # A sheet with a contact_seconds column may repeat a contact frame there.
    assert list(from_library.rows) == [
        dataclasses.replace(row, row=None, contact_seconds=None if row.contact_frame else row.contact_seconds)
        for row in from_sheet.rows
    ]
    assert from_library.target == from_sheet.target
    assert {row.session for row in from_library.rows} == {"week 1", "monday", "tuesday"}
    assert [row.pred_fpoc_frame for row in from_library.rows if row.is_dismissal] == [140, 70]


def test_a_library_is_read_without_its_sheets_and_is_not_modified(tmp_path):
    directory = shutil.copytree(DATA / "stored_7", tmp_path / "season")  # format version 1
    (directory / "labels.csv").unlink()
    before = {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
    tackles = collect_from_library(directory).tackles
    assert [(str(each), each.label, each.session) for each in tackles] == [
        ("monday/clip_08.mp4 at frame 51", 0, "monday"),
        ("monday/clip_12.mp4 at frame 36", 1, "monday"),
    ]
    assert {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")} == before


def test_a_study_begun_on_the_sheet_resumes_and_grows_from_the_library(study, succeeds, fails, tmp_path):
    study.edit(lambda rows: rows[:24])
    session, flags = create_library(study)
    flags += ["--config=run_15:tiny", *SMALLEST]
    sheet_flags = [f"--labels={session.library.sheet}", f"--videos={session.library.videos}", *flags[1:]]
    succeeds("train", *sheet_flags, f"--workdir={study.workdir}", "--fold=0")
    folds = read_json(study.workdir / "workdir.json")["folds"]
    succeeds("prepare", *flags, f"--workdir={tmp_path / 'direct'}")
    assert read_csv(tmp_path / "direct" / "folds.csv") == read_csv(study.workdir / "folds.csv")
    assert "already finished" in succeeds("sweep", *flags, f"--workdir={study.workdir}", "--trial=0")

    scores = vivit_tackle.evaluate(checkpoint=study.workdir / "run_15" / "fold_0", library=session.library.folder)
    assert (scores.clips, scores.clips_trained_on) == (24, folds.count(1))

    session.edit("contact", 30, frame=40)
    session.edit("score", 30, score=0)
    assert "drill_031.mp4 at frame 40 is new" in fails("train", *flags, f"--workdir={study.workdir}")
    succeeds("prepare", *flags, f"--workdir={tmp_path / 'grown'}", f"--grow_from={study.workdir}")
    assert read_json(tmp_path / "grown" / "workdir.json")["folds"][:24] == folds


def test_a_missing_video_is_named_and_left_out(session, caplog, monkeypatch):
    monkeypatch.setattr(clips.log, "handlers", [caplog.handler])
    (session.folder / "videos" / "tuesday" / "c.mp4").unlink()
    collection = collect_from_library(session.library.folder)
    assert (len(collection.tackles), collection.problems) == (3, ())
    assert re.search(r"1 tackles are left out.*tuesday/c\.mp4", caplog.text)


def test_trimmed_clips_need_the_whole_window(session, tmp_path):
    (tmp_path / "trimmed.csv").write_text("video,label\nmonday/a.mp4,1\ntuesday/c.mp4,0\n")
    directory = Session(tmp_path, "trimmed.csv").library.folder
    assert [(each.contact_frame, each.label) for each in collect_from_library(directory, "whole").tackles] == [
        (None, 1),
        (None, 0),
    ]
    with pytest.raises(InputError, match="already trimmed"):
        collect_from_library(directory)


def test_problems_name_the_tackle_and_no_row(session, fails, tmp_path):
    session.edit("add", 0, frame=95)
    session.edit("score", 3, score=3)
    flags = "--config=run_15:tiny", "--config.loss=ordinal", f"--workdir={tmp_path / 'out'}"
    printed = fails("prepare", f"--library={session.library.folder}", *flags)
    assert re.search(r"a\.mp4 at frame 95 is listed twice, also as \S+a\.mp4 at frame 90", printed)
    assert "a.mp4 at frame 30 has no score" in printed
    assert not re.search(r"\brows?\b", printed)


@pytest.mark.parametrize("sheet_name", ["season/labels.csv", "labels.csv"])
def test_a_save_that_the_library_has_not_read_is_refused_until_it_is_merged(sheet_name, session, tmp_path):
    session.stop()
    spreadsheet = Spreadsheet(tmp_path / sheet_name)
    spreadsheet.save(-1, satt3_score="3", label="0")
    with pytest.raises(InputError, match=f"{sheet_name} has been saved since.*vivit-tackle review --library="):
        collect_from_library(tmp_path / "season")
    Session(tmp_path, library="season")
    assert collect_from_library(tmp_path / "season").tackles[-1].label == 0


@pytest.mark.parametrize("command", ["fit", "prepare", "train", "sweep", "train-finder", "evaluate"])
def test_each_command_takes_a_library_in_place_of_a_sheet(command, fails, tmp_path):
    flags = {
        "fit": [f"--out={tmp_path / 'a.safetensors'}"],
        "evaluate": ["--checkpoint=a", f"--out={tmp_path / 'out'}"],
        "train-finder": [f"--workdir={tmp_path / 'out'}"],
    }.get(command, ["--config=run_15:tiny", f"--workdir={tmp_path / 'out'}"])
    assert "--library can replace" in fails(command, *flags)
    assert "is not a library: it has no library.sqlite" in fails(command, *flags, f"--library={tmp_path}")
    assert "is not a library: it does not exist" in fails(command, *flags, f"--library={tmp_path / 'none'}")
    for flag in ("--labels=a.csv", "--videos=videos"):
        assert "--library replaces --labels and --videos" in fails(command, *flags, f"--library={tmp_path}", flag)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"target": "satt2"}, "has only label and satt3_score"), ({"group_by": "site"}, "has no site column")],
)
def test_a_column_that_no_library_has_is_named(overrides, message, session, tmp_path):
    with pytest.raises(InputError, match=message):
        vivit_tackle.prepare(config="run_15:tiny", library=tmp_path / "season", workdir=tmp_path, overrides=overrides)
