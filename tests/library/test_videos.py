"""Videos are known by their bytes, wherever they are and whatever they are called."""

import os
import shutil

import numpy as np
import pytest

from tests.driving import NUMBERED, read_csv
from tests.reviewing import Session, Spreadsheet, collect_rows, text
from vivit_tackle import InputError
from vivit_tackle.sheets.joining import read_rows_by_video
from vivit_tackle.video.digests import fingerprint
from vivit_tackle.video.folder import list_videos
from vivit_tackle.video.writer import write_video

DAYS = {"monday": "plain.mp4", "tuesday": "film_24.mp4"}


@pytest.fixture
def days(tmp_path):
    """With a sheet of the user's own, which has no fingerprints."""
    (tmp_path / "labels.csv").write_text("clip_filename,fpoc_frame,label,satt3_score,athlete\n")
    for day, source in DAYS.items():
        (tmp_path / day).mkdir()
        shutil.copy(NUMBERED / source, tmp_path / day / "IMG_0001.mp4")
    return tmp_path


def labelled(session, frame, score, tackle=-1):
    session.edit("contact", tackle, frame=frame)
    session.edit("score", tackle, score=score)
    return session


def to_train_on(sheet, videos):
    collection = collect_rows(sheet, videos)
    assert not collection.problems
    return [((videos / each.filename).parent.name, each.contact_frame, each.label) for each in collection.tackles]


def test_two_days_with_one_name_keep_their_own_labels_and_train_together(days):
    labelled(Session(days, videos="monday"), 30, 0)
    monday = text(days)
    tuesday = Session(days, videos="tuesday")
    assert tuesday.shown("session", "score", "is_elsewhere") == [("monday", 0, True), ("tuesday", None, False)]
    assert text(days) == monday
    assert read_csv(days / "labels.csv")[0]["video_fingerprint"] == fingerprint(days / "monday" / "IMG_0001.mp4")
    labelled(tuesday, 50, 3)
    both = [("monday", 30, 1), ("tuesday", 50, 0)]
    assert to_train_on(days / "labels.csv", days) == to_train_on(tuesday.library.sheet, tuesday.library.videos) == both
    assert [row["session"] for row in read_csv(tuesday.library.sheet)] == list(DAYS)

    # Nothing takes Monday's row for Tuesday's video, even with no library to go by.
    assert [row.contact_frame for row in read_rows_by_video(days / "labels.csv", days / "tuesday")["IMG_0001.mp4"]] == [
        50
    ]
    assert "is another video" in collect_rows(days / "labels.csv", days / "tuesday").problems[0]
    assert Session(days, videos="tuesday", library="new").shown("score") == [(3,)]


def test_a_sheet_that_is_saved_while_another_day_is_open_keeps_each_row_with_its_day(days):
    labelled(Session(days, videos="monday"), 30, 0)
    session, excel = Session(days, videos="tuesday"), Spreadsheet(days / "labels.csv")
    labelled(session, 50, 3)
    excel.save(0, athlete="Ann")
    session.load()
    assert session.shown("score", "athlete") == [(0, "Ann"), (3, None)]
    assert to_train_on(days / "labels.csv", days) == [("monday", 30, 1), ("tuesday", 50, 0)]


@pytest.mark.parametrize("name", ["Ann", "Bo"])
def test_a_new_days_roster_in_the_old_sheets_place_is_of_the_new_day(name, days):
    (days / "labels.csv").write_text("video,athlete\nIMG_0001.mp4,Ann\n")
    labelled(Session(days, videos="monday"), 30, 0)
    (days / "labels.csv").write_text(roster := f"video,athlete\nIMG_0001.mp4,{name}\n")
    session = Session(days, videos="tuesday")
    assert session.shown("athlete", "score") == [("Ann", 0), (name, None)]
    assert "The library still does" in session.state["notices"][0]
    assert text(days) == roster


def test_new_bytes_under_an_old_name_are_another_video_and_the_old_one_can_come_back(days):
    labelled(Session(days, videos="monday"), 30, 0)
    (days / "monday" / "IMG_0001.mp4").rename(days / "kept.mov")
    shutil.copy(days / "tuesday" / "IMG_0001.mp4", days / "monday")
    session = Session(days, videos="monday")
    assert session.shown("score") == [(0,), (None,)]
    old = session.state["tackles"][0]["key"]
    assert "is no longer at" in session.call("GET", f"videos/{old}/frames/0", 422)["error"]
    labelled(session, 50, 3)
    assert to_train_on(session.library.sheet, session.library.videos) == [("monday", 50, 0)]
    session.upload(days / "kept.mov")
    assert session.call("GET", f"videos/{old}/frames/0").mimetype == "image/jpeg"
    assert [each[1:] for each in to_train_on(session.library.sheet, session.library.videos)] == [(30, 1), (50, 0)]


def test_a_renamed_video_keeps_its_labels(days):
    labelled(Session(days, videos="monday"), 30, 0)
    (days / "monday" / "IMG_0001.mp4").rename(days / "monday" / "ann.mp4")
    session = Session(days, videos="monday")
    assert session.shown("video", "score") == [("ann.mp4", 0)]
    assert to_train_on(session.library.sheet, session.library.videos) == [("monday", 30, 1)]
    assert to_train_on(days / "labels.csv", days / "monday") == [("monday", 30, 1)]
    Spreadsheet(days / "labels.csv").save(0, athlete="Ann")
    assert len(session.load()["tackles"]) == 1 and not session.state["conflicts"]


def test_a_library_that_is_moved_with_its_videos_finds_them(days, tmp_path_factory):
    labelled(Session(days, videos="monday"), 30, 0).stop()
    moved = shutil.move(days, tmp_path_factory.mktemp("moved") / "all")
    session = Session(moved, None, videos=None, library="labels.library")
    assert session.call("GET", "about")["missing"] == []
    assert to_train_on(session.library.sheet, session.library.videos) == [("monday", 30, 1)]


def test_the_session_is_the_folder_or_else_the_day_of_the_recording(tmp_path):
    tags = [{"creation_time": "2026-08-03T12:00:00Z"}, {"creation_time": "1970-01-01T00:00:01Z"}, {}, {}]
    names = "DCIM/100APPLE/a.mp4", "b.mp4", "Week 1/c.mp4", "2026_aug/d.mp4"
    for shade, (name, own) in enumerate(zip(names, tags, strict=True)):
        write_video(path := tmp_path / "videos" / name, [np.full((16, 16, 3), shade, np.uint8)] * (2 + shade), tags=own)
        os.utime(path, (1.7e9, 1.7e9))
    linked, uploaded = Session(tmp_path), Session(tmp_path / "videos", None, videos=None, library="../season")
    while linked.season.read_dates():
        linked.load()
    for name in list_videos(tmp_path / "videos")[1]:
        uploaded.upload(tmp_path / "videos" / name, name)
    for session in (linked, uploaded):
        first, *rest = sorted(session.shown("session"))
        assert (first[0][:9], rest) == ("2023-11-1", [("2026-08-03",), ("2026_aug",), ("Week 1",)])


def test_a_library_among_the_videos_is_not_taken_for_more_of_them(days):
    session = Session(days / "monday", None, videos=".")
    session.upload(days / "tuesday" / "IMG_0001.mp4")
    assert list_videos(days / "monday")[1] == ["IMG_0001.mp4"]
    assert len(Session(days / "monday", None, videos=".").state["tackles"]) == 2


def test_a_fingerprint_never_changes_and_reaches_both_ends_of_a_large_file(tmp_path):
    assert fingerprint(NUMBERED / "plain.mp4") == "v6e7fdc498bafceb9cca"
    content, prints = bytes(range(256)) * 2**13, []
    for changed in (content, b"x" + content[1:], content[:-1] + b"x", content + b"x"):
        (tmp_path / "a").write_bytes(changed)
        prints.append(fingerprint(tmp_path / "a"))
    assert (prints[0], len(set(prints))) == ("vbcd03a61dbbd9bc53b7", 4)


def test_a_library_is_opened_once_and_only_if_it_is_one(days):
    session = Session(days, None, videos=None, library="season")
    with pytest.raises(InputError, match="already being served"):
        Session(days / "monday", None, videos=None, library="../season")
    session.library.run("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade vivit-tackle"):
        Session(days, None, videos=None, library="season")
    (days / "season" / "library.sqlite").write_text("junk" * 100)
    with pytest.raises(InputError, match="is damaged"):
        Session(days, None, videos=None, library="season")
    (days / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="is no library"):
        Session(days, None, videos=None, library=".")


@pytest.mark.parametrize("is_old_copy", [False, True])
def test_a_correction_of_mondays_row_never_lands_on_tuesdays_namesake(is_old_copy, days):
    labelled(Session(days, videos="monday"), 30, 0)
    excel, session = Spreadsheet(days / "labels.csv"), Session(days, videos="tuesday")
    (excel if is_old_copy else Spreadsheet(days / "labels.csv")).save(0, fpoc_frame="32")
    session.load()
    if session.state["conflicts"]:
        session.settle("take")
    assert session.shown("contact_frame", "score") == [(32, 0), (None, None)]
    assert read_csv(days / "labels.csv")[0]["video_fingerprint"] == fingerprint(days / "monday" / "IMG_0001.mp4")


def test_a_refilled_folder_is_not_trained_on_with_the_old_labels_unless_they_are_claimed(days):
    (days / "labels.csv").write_text("video,fpoc_frame,label\nIMG_0001.mp4,30,1\n")
    Session(days, videos="monday")
    shutil.copy(days / "tuesday" / "IMG_0001.mp4", days / "monday")
    session = Session(days, videos="monday")
    assert "was made for earlier videos" in session.state["notices"][0]
    with pytest.raises(InputError, match="the sheet is for other videos"):
        collect_rows(days / "labels.csv", days / "monday")
    Spreadsheet(days / "labels.csv").save(0, video_fingerprint="")
    session.load()
    assert session.shown("label", "is_elsewhere")[1] == (1, False)
    assert to_train_on(days / "labels.csv", days / "monday") == [("monday", 30, 1)]


def test_rows_follow_videos_whose_names_are_swapped(days):
    a, b = days / "monday" / "IMG_0001.mp4", (days / "tuesday" / "IMG_0001.mp4").rename(days / "monday" / "b.mp4")
    labelled(labelled(Session(days, videos="monday"), 30, 0, 0), 50, 3, 1)
    for old, new in ((a, days / "c"), (b, a), (days / "c", b)):
        old.rename(new)
    Session(days, videos="monday")
    tackles = collect_rows(days / "labels.csv", days / "monday").tackles
    assert [(each.filename, each.label) for each in tackles] == [("b.mp4", 1), ("IMG_0001.mp4", 0)]
