"""What is deleted for good leaves no trace in the library, and does not come back."""

import os
import shutil

import openpyxl
import pytest

from tests.driving import NUMBERED
from tests.reviewing import Session, Spreadsheet, text

LIST = "clip_filename,contact_frame,prob_risky,pred_label,athlete\na.mp4,30,0.9,1,Zebedee\nb.mp4,20,0.2,0,Zebedee\n"


@pytest.fixture
def session(folder):
    """Zebedee is alone in a.mp4 and in an upload, and shares b.mp4."""
    shutil.copy(NUMBERED / "film_24.mp4", folder / "videos" / "b.mp4")
    rows = "a.mp4,30,1,Zebedee,tender neck\nb.mp4,20,1,zebedee,tender neck\nb.mp4,80,0,Bo,fine\n"
    (folder / "labels.csv").write_text(f"video,fpoc_frame,label,athlete,notes\n{rows}")
    session = Session(folder, ranked=LIST)
    session.upload(NUMBERED / "portrait.mp4", "mon/zebedee alone.mp4")
    for tackle, name in ((2, "Zebedee"), (2, "Bo"), (3, "Zebedee")):
        session.edit("athlete", tackle, text=name)
    return session


def traces(folder, *words):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "ranked.csv"]
    return [path for path in files for word in words if word in path.name.encode() + path.read_bytes().lower()]


def test_an_athlete_goes_with_their_own_videos_and_no_old_sheet_or_list_brings_them_back(session, folder):
    excel, [athlete] = Spreadsheet(folder / "labels.csv"), (e for e in session.state["athletes"] if e["name"] != "Bo")
    assert len(set(traces(folder, b"zebedee"))) > 3
    left = session.call("POST", "delete", json={"athlete": athlete["id"], "videos": [1, 2, 3]})["left"]
    assert left.keys() == {str(folder / name) for name in ("videos/a.mp4", "videos/b.mp4", "ranked.csv")}
    assert not traces(folder, b"zebedee", b"tender")
    expected = [("b.mp4", 20, None, None, None), ("b.mp4", 80, 0, "Bo", "fine")]
    assert session.shown("video", "contact_frame", "label", "athlete", "notes") == expected
    session.edit("undo", status=None)

    excel.save()
    session = Session(folder, ranked=LIST.replace("0.2", "0.3"))
    assert session.shown("video", "contact_frame", "label", "athlete", "notes") == expected
    assert [each["name"] for each in session.state["athletes"]] == ["Bo"]


@pytest.mark.parametrize("with_files", [False, True])
def test_a_video_goes_with_its_rows_and_its_file_only_if_that_is_ours_or_asked_for(with_files, session, folder):
    first, *_, upload = (each["key"] for each in session.state["tackles"])
    session.call("GET", f"videos/{first}/frames/0")
    session.call("POST", "delete", json={"videos": [first, upload], "with_files": with_files})
    session.call("GET", f"videos/{first}/frames/0", 404)
    assert (folder / "videos" / "a.mp4").exists() != with_files
    assert not list(session.library.videos.glob("[!.]*")) and not traces(folder, b"alone")
    assert not any("a.mp4" in path.read_text() for path in folder.rglob("labels*.csv"))
    assert "b.mp4,80" in text(folder)
    session = Session(folder)
    assert {video for (video,) in session.shown("video")} == {"b.mp4"}
    assert session.upload(NUMBERED / "plain.mp4")["is_new"]


def test_no_video_goes_with_an_athlete_that_the_page_did_not_count(session):
    session.call("POST", "delete", json={"athlete": session.state["athletes"][0]["id"]})
    assert len({video for (video,) in session.shown("video")}) == 3
    assert not traces(session.library.folder, b"tender")


def test_a_workbooks_csv_never_gets_what_was_deleted(folder):
    book = openpyxl.Workbook()
    for row in (["video", "fpoc_frame", "athlete"], ["a.mp4", 30, "Zebedee"], ["b.mp4", 9, "Bo"]):
        book.active.append(row)
    book.save(folder / "labels.xlsx")
    session = Session(folder, "labels.xlsx")
    assert str(folder / "labels.xlsx") in session.call("POST", "delete", json={"athlete": 1, "videos": [1]})["left"]
    session.edit("score", score=1)
    assert "Bo" in text(folder) and "Zebedee" not in text(folder)


def test_a_namesake_in_another_days_sheet_keeps_its_backups(folder):
    (folder / "tuesday").mkdir()
    shutil.copy(NUMBERED / "film_24.mp4", folder / "tuesday" / "a.mp4")
    (folder / "labels.csv").write_text(monday := "video,fpoc_frame\na.mp4,30\n")
    Session(folder).edit("score", score=1)
    Session(folder, "tuesday.csv", videos="tuesday", library="labels.library").call(
        "POST", "delete", json={"videos": [3]}
    )
    assert [path.read_text() for path in folder.glob("labels.backup-*")] == [monday]


def test_a_stored_path_that_leaves_the_library_is_not_deleted_as_a_copy(session, folder):
    outside = folder / "outside.txt"
    outside.write_text("not ours")
    with session.library.db:
        session.library.run("UPDATE videos SET path = ? WHERE id = 3", os.path.relpath(outside, session.library.videos))
    session.call("POST", "delete", json={"videos": [3]})
    assert outside.read_text() == "not ours"
