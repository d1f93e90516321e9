"""Each fault of the database gets its own advice, and a lost database is rebuilt from the library's sheet."""

import contextlib
import errno
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.driving import DATA, NUMBERED, read_csv
from tests.reviewing import TOKEN, Session, Spreadsheet
from vivit_tackle import InputError, storage
from vivit_tackle.library import recovery
from vivit_tackle.library.store import Library

FIELDS = ("contact_frame", "score", "athlete", "session", "notes")
LABELS = [(30, 0, "Ann", "monday", "Eyes up"), (90, 3, "Ann", "monday", None), (50, 2, None, "tuesday", None)]


def start_server(tmp_path, videos=None):
    return Session(tmp_path, None, videos=videos, library="season")


def list_labels(session):
    return sorted(session.shown(*FIELDS), key=lambda row: (row[3], row[0] or 0))


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Has LABELS, on one video outside the library and one inside."""
    monkeypatch.setattr("vivit_tackle.library.database._BUSY_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr("vivit_tackle.library.sync.sheet_file._SETTLED", 0)
    (tmp_path / "monday").mkdir()
    shutil.copy(NUMBERED / "plain.mp4", tmp_path / "monday" / "a.mp4")
    session = start_server(tmp_path, "monday")
    session.upload(NUMBERED / "film_24.mp4", "tuesday/b.mp4")
    for tackle, frame, score in ((0, 30, 0), (1, 50, 2)):
        session.edit("contact", tackle, frame=frame)
        session.edit("score", tackle, score=score)
    session.edit("athlete", text="Ann")
    session.edit("notes", text="Eyes up")
    session.edit("add", frame=90)
    session.edit("score", 1, score=3)
    assert list_labels(session) == LABELS
    return session


@pytest.fixture
def database(session):
    return session.library.database_path


@pytest.mark.parametrize("mode", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_locked_database_is_reported_as_locked_until_it_is_released(mode, session, database):
    with contextlib.closing(sqlite3.connect(database)) as other:
        other.execute(f"BEGIN {mode}")
        assert "locked by another program" in session.edit("score", status=422, score=1)["error"]
    assert session.edit("score", score=1)["tackles"][0]["score"] == 1


@pytest.mark.parametrize("is_snapshot", [False, True])
def test_a_locked_database_is_not_called_damaged_at_start(is_snapshot, session, database):
    session.stop()
    with contextlib.closing(sqlite3.connect(database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match="locked by another program"):
            Library(database.parent, is_snapshot)


@pytest.mark.parametrize(("pragma", "advice"), [("max_page_count = 1", "is full"), ("query_only = ON", "is read-only")])
def test_a_refused_write_names_its_cause_and_changes_nothing(pragma, advice, session):
    session.library.run(f"PRAGMA {pragma}")
    assert advice in session.edit("notes", status=422, text="𝄞" * 2000)["error"]
    session.load()
    assert list_labels(session) == LABELS


def test_a_read_only_library_is_refused_at_start(session, database, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != database)  # root ignores permission bits
    with pytest.raises(InputError, match="is read-only"):
        start_server(tmp_path)


def test_a_first_start_on_a_full_disk_succeeds_later(tmp_path, monkeypatch):
    def fail_write(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Free some space"):
        patch.setattr(Path, "write_bytes", fail_write)
        start_server(tmp_path)
    assert start_server(tmp_path).state["tackles"] == []


def test_the_zero_byte_file_of_an_interrupted_first_start_is_no_damage(tmp_path):
    for name in ("videos/.library", "library.sqlite"):
        (tmp_path / "season" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "season" / name).touch()
    assert start_server(tmp_path).state["tackles"] == []


def test_every_zeroed_page_is_detected_at_start_and_while_serving(session, database):
    session.edit("notes", text="𝄞" * 2000)  # the record has overflow pages
    session.library.run("VACUUM")  # no page is free
    content, page_size = database.read_bytes(), session.library.one("PRAGMA page_size")
    sheet = session.library.sheet.read_bytes()
    for start in range(0, len(content), page_size):
        database.write_bytes(content[:start] + bytes(page_size) + content[start + page_size :])
        os.utime(database, (start, start))  # the clock may not tick between two iterations
        assert "rename that file to damaged.sqlite" in session.call("GET", "state", 422)["error"]
        for is_snapshot in (False, True):
            with pytest.raises(InputError, match="is damaged"):
                Library(database.parent, is_snapshot)
    assert session.library.sheet.read_bytes() == sheet
    database.write_bytes(content)
    assert len(session.load()["tackles"]) == len(LABELS)


def test_a_large_database_is_checked_after_the_start(session, database, tmp_path, monkeypatch):
    monkeypatch.setattr("vivit_tackle.library.database._MAX_BYTES_CHECKED_AT_OPEN", 0)
    page = session.library.one("SELECT rootpage FROM sqlite_master WHERE name = 'listed'")
    session.stop()
    with database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    session = start_server(tmp_path)
    with pytest.raises(InputError, match="is damaged"):
        session.season.check_integrity()
    assert "is damaged" in session.edit("score", status=422, score=1)["error"]


@pytest.mark.parametrize("videos", [None, "monday"])
def test_the_advised_recovery_gives_back_every_label(videos, session, database, tmp_path):
    session.stop()
    database.write_bytes(b"")
    sheet = session.library.sheet.read_bytes()
    with pytest.raises(InputError, match=r"rename that file to damaged\.sqlite"):
        start_server(tmp_path, videos)
    assert (database.read_bytes(), session.library.sheet.read_bytes()) == (b"", sheet)
    database.rename(database.with_name("damaged.sqlite"))
    Library(database.parent).close()  # as if the first attempt was killed
    session = start_server(tmp_path, videos)
    while session.season.read_dates():
        session.load()
    assert list_labels(session) == LABELS and not session.state["conflicts"]
    assert session.call("GET", "about")["missing"] == []
    assert sorted(row["satt3_score"] for row in read_csv(session.library.sheet)) == ["0", "2", "3"]
    assert database.with_name("damaged.sqlite").exists()


def test_recovery_keeps_the_labels_of_a_video_on_a_disconnected_drive(session, database, tmp_path):
    session.stop()
    database.unlink()
    (tmp_path / "monday").rename(tmp_path / "elsewhere")
    session = start_server(tmp_path)
    assert list_labels(session) == LABELS and len(session.call("GET", "about")["missing"]) == 1
    (tmp_path / "elsewhere").rename(tmp_path / "monday")
    assert session.call("GET", "about")["missing"] == []


def test_recovery_doubles_no_tackle_of_a_users_sheet_with_the_old_ids(session, database, tmp_path):
    Session(tmp_path, "mine.csv", videos="monday", library="season").edit("notes", text="Eyes up")
    database.unlink()
    session = Session(tmp_path, "mine.csv", videos="monday", library="season")
    assert list_labels(session) == LABELS and not session.state["conflicts"]
    assert [row["satt3_score"] for row in read_csv(tmp_path / "mine.csv")] == ["0", "3"]


def test_a_download_from_before_a_recovery_doubles_no_tackle(session, database, tmp_path):
    spreadsheet = session.download(tmp_path / "download.csv")
    old_ids = [row["tackle_id"] for row in spreadsheet.rows]
    session.stop()
    database.unlink()
    session = start_server(tmp_path)
    assert [row["tackle_id"] for row in read_csv(session.library.sheet)] == old_ids
    spreadsheet.save(0, fpoc_frame="150")
    session.merge(spreadsheet.path)
    session.settle("take")
    assert sorted(session.shown("contact_frame", "score")) == [(50, 2), (90, 3), (150, 0)]


def test_recovery_leaves_a_sheet_with_a_bad_cell_alone_until_it_is_corrected(session, database, tmp_path):
    session.stop()
    database.unlink()
    spreadsheet = Spreadsheet(session.library.sheet)
    spreadsheet.save(0, satt3_score="zero")
    content, session = spreadsheet.path.read_bytes(), start_server(tmp_path)
    assert spreadsheet.path.read_bytes() == content and "zero" in session.state["problems"][0]
    spreadsheet.save(0, satt3_score="0")
    session.load()
    assert list_labels(session) == LABELS


def test_a_restored_backup_loses_no_later_label_that_the_sheet_has(session, database, tmp_path):
    backup = database.read_bytes()
    session.edit("score", score=1)
    session.stop()
    database.write_bytes(backup)
    session = start_server(tmp_path)
    assert [each["theirs"] for each in session.state["conflicts"] if each["field"] == "class"] == [[1, 1]]
    session.settle("take")
    assert session.shown("score")[0] == (1,)


def test_recovery_without_a_sheet_keeps_the_copied_videos_and_offers_the_models(session, database, tmp_path):
    session.stop()
    (model := session.library.models / "31e033b589cc.safetensors").touch()
    for path in (database, session.library.sheet):
        path.unlink()
    session = start_server(tmp_path)
    assert session.shown("video", "session") == [("b.mp4", "tuesday")]
    assert recovery.list_unregistered_models(session.library) == [model]
    assert "Choose your model again" in session.state["notices"][1]


def test_a_guarded_write_does_not_recreate_a_moved_directory(tmp_path):
    with storage.guard_writes((tmp_path / "season").stat), pytest.raises(FileNotFoundError):
        storage.write_bytes(tmp_path / "season" / ".work" / "entry", b"")
    assert not (tmp_path / "season").exists()


def test_a_library_of_format_version_1_is_recovered(tmp_path):
    shutil.copytree(DATA / "stored_7", tmp_path / "season", ignore=shutil.ignore_patterns("*.sqlite"))
    assert list_labels(start_server(tmp_path)) == [(36, 0, None, "monday", None), (51, 3, "Zoë", "monday", "Eyes\nup")]


@pytest.mark.parametrize("name", ["season", "season/library.sqlite"])
def test_a_moved_library_refuses_edits_until_it_is_back(name, session, tmp_path):
    (tmp_path / name).rename(tmp_path / "moved")
    responses = [
        session.edit("score", status=422, score=1),
        session.call("POST", "uploads", 422, json={"name": "c.mp4", "size": 1, "modified": 0}),
        *(session.call("GET", path, 422) for path in ("state", "about", "sheet", "videos/1")),
    ]
    assert all("has been moved or deleted" in response["error"] for response in responses)
    assert not (tmp_path / name).exists()
    (tmp_path / "moved").rename(tmp_path / name)
    session.load()
    assert list_labels(session) == LABELS
    assert session.edit("score", score=1)["tackles"][0]["score"] == 1


def test_an_edit_is_not_confirmed_if_the_file_is_replaced_during_it(session, database):
    with pytest.raises(InputError, match="just replaced"), session.season.changing():
        shutil.copy(database, database.with_name("download")).replace(database)


@pytest.mark.parametrize("replaced", ["inode", "content", "directory"])
def test_an_open_page_follows_a_replacement_by_an_older_copy(replaced, session, database, tmp_path):
    older = shutil.copytree(database.parent, tmp_path / "older")
    session.upload(NUMBERED / "portrait.mp4", "wednesday/c.mp4")
    session.edit("contact", -1, frame=10)
    seen = {"token": TOKEN, "since": session.state["revision"], "deletions": session.state["deletions"]}
    if replaced == "inode":
        (older / database.name).replace(database)
    elif replaced == "content":
        shutil.copy2(older / database.name, database)
    else:
        shutil.rmtree(database.parent)
        older.rename(database.parent)
    edit = {"page": "a", "seen": seen["since"], "action": "score", "ids": [1], "score": 1}
    assert "just replaced" in session.client.post("/api/edit", query_string=seen, json=edit).json["error"]
    state = session.client.get("/api/state", query_string=seen).json
    assert state["is_whole"] and state["revision"] > seen["since"] and "different copy" in state["notices"][-1]
    session.load()
    rows_in_newer_sheet = [] if replaced == "directory" else [(10, None, None, "wednesday", None)]
    assert list_labels(session) == LABELS + rows_in_newer_sheet
    session.edit("score", score=1)
    with contextlib.closing(sqlite3.connect(database)) as stored:
        assert stored.execute("SELECT satt3_score FROM tackles WHERE id = 1").fetchone() == (1,)
