"""A sheet that is kept in step: what an edit leaves alone, and what becomes of a save from elsewhere."""

import datetime
import shutil

import openpyxl
import pytest

from tests.driving import NUMBERED, ORDINARY
from tests.reviewing import RANKED, Session, Spreadsheet, collect_rows, strip_ids, text
from vivit_tackle import InputError, read_labels
from vivit_tackle.video.digests import fingerprint

SHEET = (
    "video,fpoc_frame,satt3_score,athlete,session\na.mp4,30,,07,2026-08-03\na.mp4,90,,Bo,2026-08-03\nb.mp4,40,2,Cy,x\n"
)


@pytest.fixture
def session(folder):
    (folder / "labels.csv").write_text(SHEET)
    return Session(folder)


def to_train_on(sheet, videos):
    return [(t.contact_frame, t.label) for t in collect_rows(sheet, videos).tackles]


def read_without_ids(path, encoding="latin-1"):
    return strip_ids(path.read_bytes().decode(encoding)).encode(encoding)


def conflicts(session):
    return [(each["field"], each["ours"], each["theirs"], each["is_old"]) for each in session.load()["conflicts"]]


def test_an_edit_changes_every_column_of_its_meaning_and_nothing_else(folder):
    original = (
        "Spring\n\nFile;Label;SATT3 Score;satt3_risk_binary;Contact Frame;contact_seconds;notes;yards\n"
        'A;safe;3;0;30;1,0;"low; late";-3\ngone.mp4;risky;0;1;9;0,3;Zoë;\n'
    ).encode("cp1252")
    (sheet := folder / "labels.csv").write_bytes(original)
    sheet.chmod(0o600)
    session = Session(folder)
    assert "gone.mp4" in session.state["notices"][0]
    session.edit("score", score=0)
    session.edit("contact", frame=46)
    # Writing a contact also adds the fingerprint column.
    video_fingerprint = fingerprint(folder / "videos" / "a.mp4")
    extended = original.replace(b"yards\n", b"yards;video_fingerprint\n").replace(b";\n", b";;;;\n")
    extended = extended.replace(b"-3\n", f"-3;{video_fingerprint}\n".encode())
    assert read_without_ids(sheet) == extended.replace(b"safe;3;0;30;1,0", b"risky;0;1;46;1,5333")
    session.edit("label", label=0)
    assert read_without_ids(sheet) == extended.replace(b"safe;3;0;30;1,0", b"safe;;0;46;1,5333")
    for _ in range(3):
        session.edit("undo")
    assert read_without_ids(sheet) == extended.replace(b"30;1,0", b"30;1")
    [backup] = folder.glob("labels.backup-*.csv")
    assert backup.read_bytes() == original
    assert {path.stat().st_mode & 0o777 for path in (backup, sheet)} == {0o600}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1250", "")],
)
def test_cells_that_nobody_edited_keep_their_bytes(encoding, mark, ending, folder):
    lines = [
        '"video", label ,fpoc_frame,notes,athlete',
        '"a.mp4",0, 30,  "two\nlines, ""quoted""",Łukasz ',
        "b.mp4,1,40,- late,",
        "Total,=SUM(B2:B3)",
        "",
        ",,,,",
    ]
    original = (mark + ending.join(lines)).encode(encoding)
    (folder / "labels.csv").write_bytes(
        original.replace("=SUM(B2:B3)".encode(encoding), ",,=SUM(B2:B3)".encode(encoding))
    )
    original = (folder / "labels.csv").read_bytes()
    Session(folder).edit("label", label=1)
    expected = original.decode(encoding).replace('mp4",0', 'mp4",1').replace("B3)", "B3),,,")
    assert read_without_ids(folder / "labels.csv", encoding) == expected.encode(encoding)


@pytest.mark.parametrize(("name", "as_read"), [("cp1250.csv", "Dvoøák"), ("mac_roman.csv", "JosŽ")])
def test_an_assumed_encoding_is_told_and_an_edit_leaves_its_bytes_alone(name, as_read, folder, capsys):
    original, sheet = (ORDINARY / name).read_bytes(), shutil.copy(ORDINARY / name, folder / "labels.csv")
    read_labels(sheet)
    [said] = capsys.readouterr().err.splitlines()
    assert "Windows-1252 was assumed" in said and as_read in said

    (folder / "videos" / "a.mp4").rename(folder / "videos" / "clip_01.mp4")
    session = Session(folder)
    assert said in session.state["notices"]
    session.edit("label", tackle=1, label=1)
    assert "cannot hold the letter 'Ł'" in session.edit("athlete", tackle=1, text="Łucja", status=422)["error"]
    expected = original.replace(b"01.mp4,0", b"01.mp4,1")
    assert [line.rstrip(b",") for line in read_without_ids(sheet).splitlines()] == expected.splitlines()


def test_a_sheet_of_plain_letters_gains_excels_mark_with_its_first_other_one(session, folder):
    session.edit("score", score=1)
    assert (folder / "labels.csv").read_bytes().startswith(b"video")
    session.edit("athlete", text="Zoë")
    assert (folder / "labels.csv").read_bytes().startswith("\ufeffvideo".encode())


@pytest.mark.parametrize("name", ["labels.csv", "labels.library/labels.csv"])
@pytest.mark.parametrize("is_running", [True, False])
def test_a_spreadsheet_that_was_open_all_along_adds_its_cells_and_wipes_none(name, is_running, session, folder):
    excel = Spreadsheet(folder / name)
    session.edit("score", score=0)
    session.edit("contact", frame=70)
    session.edit("add", frame=140)
    session.edit("remove", tackle=1)
    for athlete in ("Di", "Ed"):  # and saves it a second time
        excel.rows.reverse()
        excel.save([row["fpoc_frame"] for row in excel.rows].index("30"), athlete=athlete)
        theirs = (folder / name).read_bytes()
        session = session if is_running else Session(folder)
        session.load()
        expected = [(70, 0, athlete), (140, None, "07"), (40, 2, "Cy")]
        assert session.shown("contact_frame", "score", "athlete") == expected
        for sheet in (folder / "labels.csv", session.library.sheet):
            assert {(row.contact_frame, row.satt3_score, row.athlete) for row in read_labels(sheet)} == set(expected)
        assert theirs in [path.read_bytes() for path in (folder / name).parent.glob("labels.backup-*")]
        assert not conflicts(session)


@pytest.mark.parametrize(("choice", "score"), [("keep", 0), ("take", 3)])
def test_a_cell_that_both_changed_is_a_conflict_until_it_is_settled(choice, score, session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    session.edit("score", score=0)
    excel.save(0, satt3_score="3")
    assert conflicts(session) == [("class", [1, 0], [0, 3], False)]
    session = Session(folder)
    session.settle(choice)
    assert (conflicts(session), session.shown("score")[0]) == ([], (score,))
    assert read_labels(folder / "labels.csv")[0].satt3_score == score


def test_a_sheet_that_has_our_later_edits_is_believed_and_its_rows_come_and_go(session, folder):
    session.edit("score", score=0)
    session.edit("score", tackle=1, score=3)
    excel = Spreadsheet(folder / "labels.csv")
    excel.rows[2] = {"video": "a.mp4", "fpoc_frame": "10", "athlete": "Di"}
    excel.save(0, satt3_score="2", fpoc_frame="55", notes="better")
    assert not conflicts(session)
    assert session.shown("contact_frame", "score", "notes") == [
        (55, 2, "better"),
        (90, 3, None),
        (10, None, None),
        (None,) * 3,
    ]
    assert all(row["tackle_id"] and row["revision"] for row in Spreadsheet(folder / "labels.csv").rows)


def test_a_label_that_is_cleared_in_the_sheet_is_cleared(session, folder):
    session.edit("score", score=0)
    Spreadsheet(folder / "labels.csv").save(0, satt3_score="")
    assert not conflicts(session) and session.shown("label")[0] == (None,)


def test_a_label_on_a_tackle_that_was_removed_meanwhile_waits_for_a_choice(session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    session.edit("remove")
    excel.save(0, satt3_score="1")
    [label] = (each for each in session.load()["conflicts"] if not each["is_old"])
    assert session.shown("contact_frame") == [(90,), (40,)]
    session.edit("take", ids=[label["id"]])
    assert session.shown("contact_frame", "score")[0] == (30, 1)
    assert not conflicts(session)


def test_an_old_row_at_a_frame_that_another_tackle_now_has_is_still_of_its_own_tackle(session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    session.edit("contact", frame=140)
    session.edit("contact", tackle=1, frame=30)
    excel.rows.pop(1)
    excel.save(0, athlete="Di", satt3_score="1")
    assert [field for field, *_ in conflicts(session)] == ["removal"]
    assert session.shown("contact_frame", "athlete", "score")[:2] == [(140, "Di", 1), (30, "Bo", None)]


def test_a_spreadsheets_own_spelling_of_dates_and_numbers_is_no_change(session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    session.edit("athlete", text="Al")
    excel.rows[1]["session"] = "8/3/26"
    excel.save(0, athlete="7", session="03/08/2026")
    assert not conflicts(session)
    assert session.shown("session", "athlete")[:2] == [("2026-08-03", "Al"), ("2026-08-03", "Bo")]


def test_a_sheet_with_a_bad_cell_is_left_alone_and_holds_up_no_edit(session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    excel.save(2, satt3_score="maybe")
    theirs = text(folder)
    assert "row 4" in session.edit("score", score=1)["problems"][0]
    assert text(folder) == theirs
    excel.save(2, satt3_score="3")
    with pytest.raises(InputError, match="lacks edits that were made on the page"):
        to_train_on(folder / "labels.csv", folder / "videos")
    assert not session.load()["problems"]
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (40, 0)]


def test_a_sheet_that_is_locked_catches_up_when_it_is_let_go(session, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.access", lambda path, _: path != folder / "labels.csv")
        assert "read-only" in session.edit("score", score=1)["problems"][0]
        session.edit("score", tackle=1, score=3)
        assert text(folder) == SHEET
    assert not session.load()["problems"]
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (90, 0), (40, 0)]


@pytest.mark.parametrize("content", [None, ""])
def test_a_sheet_that_is_deleted_or_emptied_takes_no_label_with_it(content, session, folder):
    session.edit("score", score=1)
    session.stop()
    for path in (folder / "labels.csv", session.library.sheet):
        path.unlink() if content is None else path.write_text(content)
    assert Session(folder).shown("score") == [(1,), (None,), (2,)]
    assert to_train_on(session.library.sheet, session.library.videos) == [(30, 1), (40, 0)]


@pytest.fixture
def workbook(folder):
    book = openpyxl.Workbook()
    for row in (
        ["video", "label", "fpoc_frame", "notes"],
        ["a.mp4", 0, 30, "@coach"],
        ["b.mp4", 1, 9, None, None, "ask"],
    ):
        book.active.append(row)
    book.save(folder / "labels.xlsx")
    return book


def test_a_workbook_is_saved_as_a_csv_beside_it_and_is_then_refused_for_training(workbook, folder):
    before = (folder / "labels.xlsx").read_bytes()
    session = Session(folder, "labels.xlsx", RANKED)
    assert not (folder / "labels.csv").exists() and to_train_on(folder / "labels.xlsx", folder / "videos")
    session.edit("label", label=1)
    assert strip_ids(text(folder)).splitlines()[:2] == [
        "video,label,fpoc_frame,notes,,,athlete,pred_fpoc_frame,video_fingerprint",
        f"a.mp4,1,30,'@coach,,,Ann,,{fingerprint(folder / 'videos' / 'a.mp4')}",
    ]
    assert (folder / "labels.xlsx").read_bytes() == before
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (9, 1)]
    with pytest.raises(InputError, match=r"Give \S+labels\.csv instead"):
        to_train_on(folder / "labels.xlsx", folder / "videos")

    workbook.active["C3"] = 12
    workbook.save(folder / "labels.xlsx")
    assert "left as it is" in Session(folder, "labels.xlsx").state["notices"][0]
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (12, 1)]


def test_a_workbook_that_is_brought_up_to_date_can_be_trained_on_again(workbook, folder):
    session = Session(folder, "labels.xlsx")
    session.edit("label", label=1)
    workbook.active["B2"] = 1
    workbook.save(folder / "labels.xlsx")
    assert not conflicts(session)
    assert to_train_on(folder / "labels.xlsx", folder / "videos") == [(30, 1), (9, 1)]
    Session(folder, "labels.csv").edit("label", label=0)
    with pytest.raises(InputError, match="lacks edits"):
        to_train_on(folder / "labels.xlsx", folder / "videos")


def test_a_csv_that_is_not_the_workbooks_own_is_never_written(workbook, folder):
    (folder / "labels.csv").write_text(SHEET)
    with pytest.raises(InputError, match="already there"):
        Session(folder, "labels.xlsx")


def test_a_sheet_of_an_earlier_start_is_marked_until_it_is_given_again(session, folder):
    Session(folder, None, videos=None, library="labels.library").edit("score", score=0)
    assert text(folder) == SHEET
    with pytest.raises(InputError, match=r"labels\.library/labels\.csv instead"):
        to_train_on(folder / "labels.csv", folder / "videos")
    Session(folder)
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (40, 0)]


def test_a_sheet_that_is_brought_in_fills_what_is_empty_and_asks_about_the_rest(session, folder):
    (folder / "theirs.csv").write_text("file;contact_frame;satt3_score;athlete\nA;31;1;\nb.mp4;40;0;Cy\nc.mp4;1;1;\n")
    assert "c.mp4" in session.merge(folder / "theirs.csv")["notices"][0]
    assert session.shown("score", "athlete") == [(1, "07"), (None, "Bo"), (2, "Cy")]
    assert [each[:3] for each in conflicts(session)] == [("contact", [30, None], [31, None]), ("class", [0, 2], [1, 0])]
    (folder / "theirs.csv").write_text(RANKED)
    assert session.upload(folder / "theirs.csv", status=422)["error"].startswith("theirs.csv is a ranked list")


@pytest.mark.parametrize("left", ["video,fpoc_frame,label\n", "video,fpoc_frame,label\na.mp4,30,\nb.mp4,40,\n"])
def test_a_sheet_that_has_lost_its_rows_or_its_classes_wipes_no_label_unasked(left, folder):
    (folder / "labels.csv").write_text("video,fpoc_frame,label\na.mp4,30,1\nb.mp4,40,0\n")
    session = Session(folder)
    (folder / "labels.csv").write_text(left)
    assert len(conflicts(session)) == 2 and session.shown("label") == [(1,), (0,)]
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (40, 0)]
    session.settle("take")
    assert session.shown("label") == [(None,), (None,)]


def test_a_column_that_is_deleted_clears_nothing_and_comes_back(folder):
    (folder / "labels.csv").write_text("video,fpoc_frame,label\na.mp4,30,1\nb.mp4,40,0\n")
    session = Session(folder)
    (folder / "labels.csv").write_text("video,fpoc_frame\na.mp4,30\nb.mp4,40\n")
    assert not conflicts(session) and session.shown("label") == [(1,), (0,)]
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (40, 0)]


def test_a_deleted_sheet_comes_back_whole(session, folder):
    session.stop()
    (folder / "labels.csv").unlink()
    Session(folder).edit("score", score=1)
    assert to_train_on(folder / "labels.csv", folder / "videos") == [(30, 1), (40, 0)]


def test_the_librarys_own_sheet_is_marked_when_it_is_behind(session, folder):
    excel = Spreadsheet(session.library.sheet)
    excel.save(0, label="maybe")
    session.edit("score", tackle=2, score=0)
    session.stop()
    excel.save(0, label="")
    with pytest.raises(InputError, match="lacks edits"):
        to_train_on(session.library.sheet, session.library.videos)
    assert to_train_on(Session(folder).library.sheet, session.library.videos) == [(40, 1)]


def test_a_date_is_spelt_in_one_way_again_and_a_mended_name_is_taken(session, folder):
    excel = Spreadsheet(folder / "labels.csv")
    excel.save(1, session="8/3/2026", athlete="BO")
    session.load()
    assert session.shown("athlete")[1] == ("BO",)
    assert [row.session for row in read_labels(folder / "labels.csv")][:2] == ["2026-08-03"] * 2


def test_a_new_sheet_keeps_its_own_format_of_a_date_that_the_library_has(folder):
    session = Session(folder)
    session.stop()
    date = datetime.date.fromisoformat(session.shown("session")[0][0])
    (folder / "labels.csv").write_text(content := f"video,session\na.mp4,{date:%m/%d/%Y}\n")
    assert Session(folder).shown("session")[0] == (f"{date:%m/%d/%Y}",) and text(folder) == content


@pytest.mark.parametrize("has_sessions", [True, False])
def test_a_row_that_the_page_labels_has_the_session_that_training_needs(has_sessions, folder):
    (folder / "labels.csv").write_text(f"video,fpoc_frame,label,session\na.mp4,30,1,{'x' if has_sessions else ''}\n")
    session = Session(folder)
    session.edit("contact", 1, frame=40)
    session.edit("label", 1, label=0)
    if not has_sessions:
        assert [row.session for row in read_labels(folder / "labels.csv")] == [None, None]
        session.edit("session", 0, text="x")
    assert [(row.session,) for row in read_labels(folder / "labels.csv")] == session.shown("session")


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_contact_that_is_corrected_in_the_sheet_moves_its_tackle(has_ids, session, folder):
    if has_ids:
        session.edit("score", score=1)
    ids = session.shown("id")
    Spreadsheet(folder / "labels.csv").save(0, fpoc_frame="145")
    assert not conflicts(session) and session.shown("id") == ids and session.shown("contact_frame")[0] == (145,)


def test_all_rows_of_the_video_that_was_last_edited_can_be_deleted(folder):
    (folder / "labels.csv").write_text(SHEET + "b.mp4,90,2,Di,x\nb.mp4,140,2,Ed,x\nb.mp4,5,2,Flo,x\n")
    session = Session(folder)
    session.edit("score", 2, score=1)
    session.edit("add", 0, frame=140)
    excel = Spreadsheet(folder / "labels.csv")
    excel.rows = [row for row in excel.rows if row["video"] != "a.mp4"]
    excel.save()
    assert not conflicts(session) and session.shown("contact_frame") == [(None,), (40,), (90,), (140,), (5,)]


@pytest.mark.parametrize(
    ("first", "second"),
    [("a.mp4,,Di\na.mp4,,Bo", "a.mp4,,Bo\na.mp4,,Di"), ("a.mp4,140,Di\na.mp4,70,Bo", "a.mp4,70,Bo\na.mp4,5,Gus")],
)
def test_a_note_stays_with_its_athlete_when_a_copy_without_ids_is_sorted_or_has_a_row_replaced(first, second, folder):
    (folder / "labels.csv").write_text(f"video,fpoc_frame,athlete\n{first}\n")
    session = Session(folder)
    session.edit("notes", text="sore neck")
    (folder / "labels.csv").write_text(f"video,fpoc_frame,athlete\n{second}\n")
    session.load()
    assert [athlete for athlete, notes in session.shown("athlete", "notes") if notes] == ["Di"]


def test_a_sheet_without_ids_can_edit_a_cell_whose_history_a_deletion_erased(session, folder):
    Spreadsheet(folder / "labels.csv").save(1, athlete="Di")
    [athlete] = (each["id"] for each in session.load()["athletes"] if each["name"] == "Bo")
    session.call("POST", "delete", json={"athlete": athlete})
    Spreadsheet(folder / "labels.csv").save(1, athlete="Ed")
    assert not conflicts(session) and session.shown("athlete")[1] == ("Ed",)


def test_a_row_that_is_typed_with_the_fingerprint_of_a_partial_file_is_merged(folder):
    shutil.copyfile(ORDINARY / "copying_part.mp4", folder / "videos" / "a.mp4")
    Session(folder).edit("contact", frame=40)
    excel = Spreadsheet(folder / "labels.csv")
    shutil.copyfile(ORDINARY / "copying_whole.mp4", folder / "videos" / "a.mp4")
    session = Session(folder)
    excel.rows.append(excel.rows[0] | {"fpoc_frame": "140", "tackle_id": "", "revision": ""})
    excel.save()
    assert not conflicts(session) and session.shown("contact_frame")[:2] == [(40,), (140,)]


def test_a_users_own_column_named_tackle_id_or_revision_keeps_its_values(folder):
    (folder / "labels.csv").write_text(content := "video,fpoc_frame,label,Tackle ID,revision\na.mp4,30,1,17,B\n")
    session = Session(folder)
    assert text(folder) == content
    session.edit("label", label=0)
    assert strip_ids(text(folder)) == "video,fpoc_frame,label,original_tackle_id,original_revision\na.mp4,30,0,17,B\n"


def test_a_repeated_row_is_refused_where_contacts_are_in_seconds(folder):
    (folder / "labels.csv").write_text("video,contact_seconds,label\na.mp4,2.1,1\n")
    session = Session(folder)
    session.edit("label", label=0)
    excel = Spreadsheet(folder / "labels.csv")
    excel.rows.append(excel.rows[0])
    excel.save()
    assert "is already a tackle" in session.load()["problems"][0]


def test_a_workbook_that_is_edited_after_its_directory_is_refilled_stays_with_the_old_videos(workbook, folder):
    Session(folder, "labels.xlsx")
    for name, source in (("a", "film_24"), ("b", "portrait")):
        shutil.copy(NUMBERED / f"{source}.mp4", folder / "videos" / f"{name}.mp4")
    workbook.active["C3"] = 12
    workbook.save(folder / "labels.xlsx")
    assert Session(folder, "labels.xlsx").shown("contact_frame") == [(30,), (None,), (12,), (None,)]


def test_the_row_that_was_last_edited_on_the_page_can_be_deleted_in_the_sheet(session, folder):
    session.edit("score", score=1)
    session.edit("score", 1, score=3)
    excel = Spreadsheet(folder / "labels.csv")
    del excel.rows[1]
    excel.save()
    assert not conflicts(session) and session.shown("contact_frame") == [(30,), (40,)]


def test_an_open_spreadsheet_edits_a_cell_twice_and_is_asked_about_an_earlier_value(session, folder):
    session.edit("score", score=1)
    excel = Spreadsheet(folder / "labels.csv")
    for name in ("Di", "Ed"):
        excel.save(1, athlete=name)
        assert not conflicts(session) and session.shown("athlete")[1] == (name,)
    excel.save(1, athlete="Bo")
    assert conflicts(session) == [("athlete", ["Ed"], ["Bo"], True)]


def test_a_name_that_the_sheet_cannot_hold_is_not_written_as_another(folder):
    (folder / "videos" / "b.mp4").rename(folder / "videos" / "Łukasz.mp4")
    (folder / "labels.csv").write_bytes(original := "video,athlete\na.mp4,Zoë\n".encode("cp1252"))
    assert "cannot hold the letter 'Ł'" in Session(folder).edit("contact", tackle=1, frame=9)["problems"][0]
    assert (folder / "labels.csv").read_bytes() == original


def test_the_row_of_a_damaged_video_can_be_dropped(folder):
    (folder / "videos" / "b.mp4").write_text("junk")
    (folder / "labels.csv").write_text("video,contact_seconds,label\na.mp4,1,0\nb.mp4,1,1\n")
    Session(folder)
    (folder / "labels.csv").write_text("video,contact_seconds,label\na.mp4,1,1\n")
    assert Session(folder).shown("label") == [(1,), (None,)]


def test_an_edit_that_the_users_sheet_cannot_have_is_told(session):
    session.upload(NUMBERED / "film_24.mp4")
    assert "added on the page go to" in session.edit("contact", tackle=3, frame=9)["notices"][0]


def test_a_sheet_that_has_lost_its_scores_and_kept_its_labels_wipes_none_unasked(folder):
    session = Session(folder, ranked=RANKED)
    for tackle in (0, 1):
        session.edit("score", tackle, score=tackle)
    session.edit("athlete", text="Al")
    excel = Spreadsheet(folder / "labels.csv")
    excel.rows = [row | {"satt3_score": ""} for row in excel.rows]
    excel.save()
    assert len(conflicts(session)) == 2 and session.shown("score")[:2] == [(0,), (1,)]


def test_a_label_that_is_given_again_leaves_a_workbook_fit_to_train_on(workbook, folder):
    Session(folder, "labels.xlsx").edit("label", label=0)
    assert to_train_on(folder / "labels.xlsx", folder / "videos") == [(30, 0), (9, 1)]
