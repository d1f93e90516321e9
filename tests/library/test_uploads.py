"""A sheet's round trip through the page: download it, edit it, preview the merge, merge it and undo it."""

import shutil

import pytest

from tests.driving import NUMBERED
from tests.reviewing import RANKED, Session, Spreadsheet, Tab, strip_ids
from vivit_tackle.sheets.respelling import is_respelling

SHEET = """video,fpoc_frame,satt3_score,athlete,session,notes
a.mp4,63,1,07,2027-01-09,low
a.mp4,120,3,Bo,2027-01-09,
b.mp4,40,2,Cy,2027-01-09,
b.mp4,100,0,Di,2027-01-09,
"""
FIELDS = "contact_frame", "score", "athlete", "session", "notes"


@pytest.fixture
def session(folder):
    (folder / "labels.csv").write_text(SHEET)
    return Session(folder)


@pytest.fixture
def copy(session, folder):
    return session.download(folder / "copy.csv")


def get_counts(preview):
    return *(len(preview[key]) for key in ("changes", "added", "missing")), preview["conflict_count"]


def test_preview_changes_nothing_and_merge_is_undone_as_one_edit(session, copy):
    before = session.shown(*FIELDS)
    copy.rows[1] = {"clip_filename": "a.mp4", "fpoc_frame": "70", "athlete": "Ed", "session": "1/9/2027"}
    copy.save(0, fpoc_frame="10", notes="")
    preview = session.upload(copy.path)["preview"]
    assert get_counts(preview) == (2, 1, 1, 0) and session.shown(*FIELDS) == before
    assert [(change["field"], change["after"]) for change in preview["changes"]] == [
        ("contact", [10, None]),
        ("notes", [None]),
    ]
    session.merge(copy.path)
    assert session.shown(*FIELDS) == [
        (10, 1, "07", "2027-01-09", None),
        (70, None, "Ed", "2027-01-09", None),
        *before[2:],
    ]
    assert get_counts(session.upload(copy.path)["preview"]) == (0, 0, 0, 0)
    assert session.call("GET", "about")["edits"][0]["where"] == "copy.csv"
    session.edit("undo")
    assert session.shown(*FIELDS) == before


def test_untouched_rows_undo_no_later_edit(session, copy):
    session.edit("remove", 0)
    session.edit("label", 1, label=None)
    session.edit("contact", 2, frame=45)
    session.edit("add", 3, frame=140)
    expected = session.shown(*FIELDS)
    copy.rows = [row | {"session": "1/9/2027", "athlete": row["athlete"].lstrip("0")} for row in reversed(copy.rows)]
    copy.save()
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 0)
    assert session.shown(*FIELDS) == expected


@pytest.mark.parametrize("is_uploaded", [True, False])
def test_untouched_rows_do_not_save_the_models_guesses_as_marks(is_uploaded, folder):
    (folder / "labels.csv").write_text(content := "video,notes\nb.mp4,\n")
    session = Session(folder, ranked=RANKED)
    copy = session.download(folder / "copy.csv") if is_uploaded else Spreadsheet(session.library.sheet)
    copy.rows.reverse()
    copy.save()
    session.merge(copy.path) if is_uploaded else session.load()
    assert (folder / "labels.csv").read_text() == content


def test_old_copy_restores_no_deleted_athlete_or_video(session, copy, folder):
    athlete = session.state["tackles"][1]["athlete"]
    session.call("POST", "delete", json={"athlete": athlete})
    session.call("POST", "delete", json={"videos": [session.state["tackles"][2]["key"]]})
    expected = session.shown(*FIELDS)
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 0)
    shutil.copy(copy.path, session.library.sheet)
    session.load()
    assert session.shown(*FIELDS) == expected and len(expected) == 2
    for path in session.library.folder.glob("*.csv"):
        assert {row["athlete"] for row in Spreadsheet(path).rows} <= {"07", ""}


def test_undo_after_keep_all_restores_the_conflicts_and_no_earlier_edit(session, copy):
    session.edit("score", score=0)
    copy.save(0, satt3_score="3", label="0")
    assert session.merge(copy.path)["conflict_count"] == 1
    session.settle("keep")
    assert not session.state["conflicts"]
    assert len(session.edit("undo")["conflicts"]) == 1
    assert not session.edit("undo")["conflicts"]
    assert session.shown("score")[0] == (0,)


def test_merge_that_differs_from_its_preview_is_previewed_again(session, copy):
    copy.save(0, athlete="Al")
    key = session.upload(copy.path)["preview"]["key"]
    Tab(session).edit("athlete", text="Ed")
    answer = session.call("POST", "merge", json={"key": key, "page": session.page, "removes_missing": True})
    assert "edit" not in answer and get_counts(answer["preview"]) == (0, 0, 0, 1)


def test_extract_of_a_sheet_is_recognised_and_removes_nothing(session, copy):
    copy.rows = copy.rows[:1]
    copy.save(0, notes="better")
    assert session.merge(copy.path, removes_missing=False)["is_bulk_loss"]
    assert session.shown("contact_frame", "notes") == [(63, "better"), (120, None), (40, None), (100, None)]


def test_deleted_row_of_a_tackle_that_was_edited_since_is_a_conflict(session, copy):
    session.edit("notes", 1, text="keep")
    del copy.rows[1]
    copy.save()
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 1)
    assert len(session.shown("id")) == 4 and [each["field"] for each in session.state["conflicts"]] == ["removal"]


def test_copied_row_is_a_new_tackle_unless_it_repeats_the_contact(session, copy):
    copy.rows.insert(0, dict(copy.rows[0]))
    copy.save()
    assert "row 3: " in session.upload(copy.path, status=422)["error"]
    copy.save(0, fpoc_frame="5")
    assert get_counts(session.merge(copy.path)) == (0, 1, 0, 0)
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 0)
    assert session.shown("contact_frame")[:3] == [(63,), (120,), (5,)]


def test_added_row_that_is_corrected_and_uploaded_again_is_not_doubled(session, copy):
    copy.rows.append({"clip_filename": "a.mp4", "fpoc_frame": "5", "athlete": "Gus"})
    copy.save()
    session.merge(copy.path)
    copy.save(-1, fpoc_frame="145")
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 1)
    session.settle("take")
    assert session.shown("contact_frame")[:3] == [(63,), (120,), (145,)]


def test_undone_row_with_a_note_leaves_no_row(session, copy, folder):
    copy.rows.append({"clip_filename": "a.mp4", "fpoc_frame": "5", "notes": "late"})
    copy.save()
    session.merge(copy.path)
    session.edit("undo")
    assert [len(Spreadsheet(path).rows) for path in (folder / "labels.csv", session.library.sheet)] == [4, 4]


def test_row_whose_name_contradicts_its_fingerprint_is_refused_until_that_is_cleared(session, folder):
    session.upload(NUMBERED / "film_24.mp4")
    copy = session.download(folder / "copy.csv")
    copy.save(0, clip_filename="film_24.mp4")
    assert "has the video_fingerprint of a.mp4" in session.upload(copy.path, status=422)["error"]
    copy.save(0, video_fingerprint="")
    session.merge(copy.path)
    assert [video for video, frame in session.shown("video", "contact_frame") if frame == 63] == ["film_24.mp4"]


def test_deleted_row_of_a_guess_that_the_users_sheet_lacks_is_removed(folder):
    (folder / "labels.csv").write_text("video,fpoc_frame,label\na.mp4,120,1\nb.mp4,30,0\n")
    session = Session(folder, ranked=RANKED)
    copy = session.download(folder / "copy.csv")
    copy.rows = [row for row in copy.rows if row["pred_fpoc_frame"] != "30"]
    copy.save()
    assert get_counts(session.merge(copy.path)) == (0, 0, 1, 0)


def test_download_without_ids_changes_no_session(folder):
    session = Session(folder, ranked=RANKED)
    (folder / "copy.csv").write_text(strip_ids(session.library.sheet.read_text()))
    assert get_counts(session.merge(folder / "copy.csv")) == (0, 0, 0, 0)


def test_contact_that_another_tackle_has_gained_is_a_conflict(session, copy):
    session.edit("add", 0, frame=10)
    copy.save(0, fpoc_frame="10")
    assert get_counts(session.merge(copy.path)) == (0, 0, 0, 1)


def test_sheet_from_another_copy_of_the_library_clears_no_label(session, folder, tmp_path_factory):
    other_directory = tmp_path_factory.mktemp("other")
    shutil.copytree(session.library.folder, other_directory / "season")
    other = Session(other_directory, None, videos=None, library="season")
    other.edit("label", 0, label=None)
    other.edit("notes", 1, text="theirs")
    for _ in range(3):  # each edit advances the revision by a random step
        other.edit("notes", 2, text=f"{other.state['revision']}")
    session.edit("notes", 3, text="ours")
    session.merge(other.download(folder / "other.csv").path)
    assert session.shown("score", "notes")[:2] == [(1, "low"), (3, "theirs")]
    assert session.shown("notes")[3] == ("ours",)


@pytest.mark.parametrize(
    ("original", "saved", "expected"),
    [
        ("2027-01-09", "1/9/2027", True),
        ("2027-01-09", "09.01.27", True),
        ("2027-01-09", "9-Jan-27", True),
        ("2027-01-09", "2027-01-09 00:00:00", True),
        ("2027-01-09", "46396", True),
        ("Zoë", "Zoe\u0308", True),
        ("Jan 4", "4-Jan", True),
        ("007", "7", True),
        ("Łukasz", "?ukasz", True),
        ("eyes\nup", "eyes\r\nup", True),
        ("2027-01-09", "2027-09-01", False),
        ("1/9/2027", "9/1/2027", False),
        ("2027-01-09", "1/10/2027", False),
        ("Monday 2", "Tuesday 2", False),
        ("12.5", "12.7", False),
        ("bo", "Bo", False),
    ],
)
def test_respelling_is_told_from_an_edit(original, saved, expected):
    assert is_respelling(original, saved) == expected
