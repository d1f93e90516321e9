"""A sheet that lacks its library's later edits is not trained on."""

import shutil

import openpyxl
import pytest

from tests.driving import NUMBERED, SMALLEST, read_csv, write_csv
from tests.reviewing import Session
from vivit_tackle import InputError, label_sources
from vivit_tackle.label_sources import open_label_source
from vivit_tackle.progress import log

SHEET = """video,fpoc_frame,satt3_score,athlete,pred_fpoc_frame
a.mp4,30,0,Ann,
a.mp4,90,3,Bo,
a.mp4,140,,,140
b.mp4,40,2,Cy,
"""


@pytest.fixture
def session(folder):
    (folder / "labels.csv").write_text(SHEET)
    session = Session(folder, library="season")
    session.edit("notes", text="the first edit gives the user's sheet its ids")
    return session


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    return caplog


def download_copy(session):
    (session.folder / "downloads").mkdir(exist_ok=True)
    return session.download(session.folder / "downloads" / "copy.csv")


def read_copy(session, path=None, videos=None):
    path = path or session.folder / "downloads" / "copy.csv"
    return open_label_source(path, videos or session.library.videos).read().rows


def drop_revision_column(path):
    write_csv(path, [{header: row[header] for header in row if header != "revision"} for row in read_csv(path)])


@pytest.mark.parametrize(
    ("action", "index", "values", "expected"),
    [
        ("score", 0, {"score": 1}, r"1 row, \S+a.mp4 at frame 30 \(row 2\)"),
        ("label", 1, {"label": None}, r"1 row, \S+a.mp4 at frame 90 \(row 3\)"),
        ("label", 2, {"label": 1}, "1 row,"),
        ("contact", 3, {"frame": 41}, "1 row,"),
        ("contact", 2, {"frame": 139}, "1 row,"),
        ("remove", 0, {}, "1 row,"),
        ("remove", 2, {}, "1 row,"),
        ("athlete", 0, {"text": "Dee"}, "1 row,"),
        ("session", 0, {"text": "week 2"}, "1 row,"),
        ("point", 0, {"point": [0.5, 0.5]}, "1 row,"),
        ("rate", 0, {"rate": 60}, "2 rows,"),
        ("add", 3, {"frame": 120}, r"no row here: 1 tackle, \S+b.mp4 at frame 120"),
    ],
)
def test_a_copy_is_refused_after_an_edit_that_affects_training(action, index, values, expected, session):
    copy = download_copy(session)
    rows = read_copy(session)
    session.edit(action, index, **values)
    with pytest.raises(InputError, match=f"{expected}.*library=.*download the sheet again.*delete its revision"):
        read_copy(session)
    drop_revision_column(copy.path)
    assert read_copy(session) == rows
    download_copy(session)
    assert read_copy(session) != rows


def test_an_undo_is_an_edit_only_for_a_copy_that_has_the_undone_value(session, warnings):
    before = shutil.copy(download_copy(session).path, session.folder / "before.csv")
    session.edit("score", score=3)
    download_copy(session)
    session.edit("undo")
    assert read_copy(session, before)[0].label == 1 and not warnings.text
    with pytest.raises(InputError, match="1 row,"):
        read_copy(session)


@pytest.mark.parametrize("deletion", [{"videos": [2]}, {"athlete": 1}])
def test_a_copy_does_not_bring_back_what_was_deleted(deletion, session):
    download_copy(session)
    session.call("POST", "delete", json=deletion)
    with pytest.raises(InputError, match="deleted there: 1 row,"):
        read_copy(session)


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx"])
def test_a_sheet_without_ids_is_refused_while_it_has_deleted_rows(name, folder):
    if name == "labels.csv":
        (folder / name).write_text(SHEET)
    else:
        workbook = openpyxl.Workbook()
        for line in SHEET.splitlines():
            workbook.active.append(line.split(","))
        workbook.save(folder / name)
    Session(folder, name, library="season")
    session = Session(folder, None, videos=None, library="season")
    session.call("POST", "delete", json={"videos": [2]})
    with pytest.raises(InputError, match="was deleted on the page"):
        read_copy(session, folder / name, folder / "videos")
    session = Session(folder, name, library="season")
    if name == "labels.csv":
        assert {row.filename for row in read_copy(session, folder / name, folder / "videos")} == {"a.mp4"}
    else:
        with pytest.raises(InputError, match="was deleted on the page"):
            read_copy(session, folder / name, folder / "videos")


def test_training_from_a_library_warns_of_a_conflict_until_it_is_settled(session, warnings):
    spreadsheet = download_copy(session)
    session.edit("score", score=1)
    spreadsheet.save(0, satt3_score="3", label="0")
    session.merge(spreadsheet.path)
    open_label_source(None, None, session.library.folder)
    session.settle("keep")
    open_label_source(None, None, session.library.folder)
    assert warnings.text.count("conflicts with the library in 1 tackle,") == 1


def test_a_video_that_is_added_counts_once_it_is_marked(session):
    download_copy(session)
    session.upload(NUMBERED / "film_24.mp4")
    assert len(read_copy(session)) == 4
    session.edit("contact", 4, frame=20)
    with pytest.raises(InputError, match=r"film_24\.mp4 at frame 20"):
        read_copy(session)


def test_edits_in_the_copy_and_edits_that_training_ignores_are_not_staleness(session, warnings):
    copy = download_copy(session)
    session.edit("notes", 0, text="head up")
    session.edit("athlete", 2, text="Dee")  # an unchecked guess
    session.edit("score", 1, score=2)  # as in the copy
    session.edit("score", 3, score=0)  # its row is deleted from the copy
    del copy.rows[3]
    copy.rows[1] |= {"satt3_score": "2"}
    copy.save(0, fpoc_frame="10", label="0", satt3_score="")
    assert [(row.contact_frame, row.label) for row in read_copy(session)] == [(10, 0), (90, 0), (140, None)]
    assert not warnings.text


def test_a_copy_whose_edits_were_merged_is_current(session, warnings):
    copy = download_copy(session)
    copy.rows.append({"clip_filename": copy.rows[3]["clip_filename"], "fpoc_frame": "120", "label": "1"})
    copy.save(0, fpoc_frame="10")
    session.merge(copy.path)
    assert len(session.state["tackles"]) == len(read_copy(session)) == 5 and not warnings.text


@pytest.mark.parametrize(
    ("sheet_name", "library_name"),
    [("labels.csv", "elsewhere/season"), ("labels.csv", "labels.library"), ("season/labels.csv", "season")],
)
def test_an_old_copy_that_is_saved_over_a_kept_sheet_is_refused(sheet_name, library_name, folder, tmp_path_factory):
    (folder / "labels.csv").write_text(SHEET)
    session = Session(folder, library=library_name)
    session.edit("score", score=1)
    old_content = (folder / sheet_name).read_bytes()
    session.edit("add", 3, frame=120)
    assert len(read_copy(session, folder / sheet_name, folder / "videos")) == 5
    session.stop()
    (folder / sheet_name).write_bytes(old_content)
    if library_name == "labels.library":
        shutil.rmtree(folder / ".vivit-tackle")
    moved = folder.rename(tmp_path_factory.mktemp("moved") / "all")
    with pytest.raises(InputError, match="no row here: 1 tackle"):
        read_copy(session, moved / sheet_name, moved / "videos")


def test_a_users_sheet_needs_only_the_edits_of_its_own_videos(session, folder, warnings):
    session.upload(NUMBERED / "film_24.mp4")
    session.edit("contact", 4, frame=20)
    session = Session(folder, None, videos=None, library="season")
    session.edit("notes", 0, text="this marks the sheet, which is not open")
    assert len(read_copy(session, folder / "labels.csv", folder / "videos")) == 4 and not warnings.text
    session.edit("score", 0, score=3)
    with pytest.raises(InputError, match="1 row,"):
        read_copy(session, folder / "labels.csv", folder / "videos")
    drop_revision_column(folder / "labels.csv")
    assert len(read_copy(session, folder / "labels.csv", folder / "videos")) == 4


def test_a_sheet_that_cannot_be_checked_is_used_with_a_warning(session, folder, warnings):
    copy = download_copy(session)
    session.edit("score", score=3)
    assert len(read_copy(session, videos=folder / "videos")) == 4
    assert "could not be checked" in warnings.text and "No library" in warnings.text
    copy.save(0, revision=str(session.library.revision + 1))  # as after an older database is restored
    assert len(read_copy(session)) == 4 and "1 rows of" in warnings.text
    session.stop()
    (session.library.folder / "library.sqlite").write_text("not a database" * 100)
    assert len(read_copy(session)) == 4 and "library.sqlite" in warnings.text


def test_a_copy_of_a_library_ignores_the_sheet_that_the_original_keeps(session, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(label_sources, "_RETRY_SECONDS", 0)
    frozen = shutil.copytree(session.library.folder, tmp_path_factory.mktemp("frozen") / "season")
    session.edit("score", score=3)
    assert open_label_source(None, None, frozen).read().rows[0].label == 1


def test_a_study_that_has_started_goes_on_with_its_sheet(study, succeeds, fails, tmp_path):
    study.edit(lambda rows: rows[:24])
    session = Session(study.inputs, library="season")
    flags = [f"--labels={download_copy(session).path}", f"--videos={session.library.videos}", *SMALLEST]
    line = study.line("train", *flags, "--config.epochs=1")
    succeeds(*line, "--fold=0")
    session.edit("remove")
    assert "lacks edits" in fails(*line, f"--workdir={tmp_path / 'new'}")
    printed = succeeds(*line, "--fold=1")
    assert "continues with the labels that it began with" in printed and "24 clips" in printed
