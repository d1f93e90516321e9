"""Whichever write a full disk or a kill interrupts, a deletion has either changed nothing or is finished later."""

import errno
import itertools
import os
import shutil
import sqlite3

import pytest

from tests.deleting import create_video, delete_athlete, find_traces, rename_athlete
from tests.reviewing import Session
from vivit_tackle.library.deletion import deletion_journal
from vivit_tackle.review.deletion_routes import finish_deletions

FIELDS = "video", "contact_frame", "label", "athlete", "notes"
ROWS = "video,fpoc_frame,label,athlete,notes\na.mp4,10,1,Zyx Quil,sore\nb.mp4,10,1,Zyx Quil,sore\nb.mp4,70,0,Bo,\n"
EXPECTED = [
    ("Deleted athlete 1.mp4", None, None, None, None),
    ("b.mp4", 10, None, None, None),
    ("b.mp4", 70, 0, "Bo", None),
]


class InterceptedConnection:
    """Calls `before_write` before each commit and VACUUM. An OSError from it is SQLite's error for a full disk."""

    def __init__(self, connection, before_write):
        self._connection, self._before_write = connection, before_write

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if not exception[0] and self._connection.in_transaction:
            self._intercept()
        return self._connection.__exit__(*exception)

    def execute(self, sql, *arguments):
        if sql == "VACUUM":
            self._intercept()
        return self._connection.execute(sql, *arguments)

    def _intercept(self):
        try:
            self._before_write()
        except OSError:
            self._connection.rollback()
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_FULL, "SQLITE_FULL"
            raise error from None


def intercept_writes(patch, session, function_names, before_write):
    patch.setattr(session.library, "db", InterceptedConnection(session.library.db, before_write))
    for name in function_names:
        function = getattr(os, name)
        patch.setattr(os, name, lambda *args, call=function, **options: before_write() or call(*args, **options))


def restore_snapshot(snapshot, session):
    session.stop()
    shutil.rmtree(session.folder)
    shutil.copytree(snapshot, session.folder)
    return Session(session.folder)


def assert_all_or_nothing(session, rows_before):
    """Returns whether the athlete was deleted."""
    finish_deletions(session.season, session.ranking, session.learning)
    assert not session.call("POST", "delete", json={})["unfinished"]
    assert not session.call("GET", "about")["missing"] and not session.state["problems"]
    assert not list(deletion_journal.get_directory(session.library).glob("*"))
    if session.shown(*FIELDS) == rows_before:
        assert all(path.read_text().count("sore") == 2 for path in session.folder.rglob("labels*.csv"))
        return False
    assert session.shown(*FIELDS) == EXPECTED
    assert not find_traces(session.folder, "zyx", "sore") and not (session.folder / "videos" / "a.mp4").exists()
    return True


@pytest.fixture
def session(tmp_path, folder):
    directory = tmp_path / "season"
    for number, name in enumerate(("a.mp4", "b.mp4")):
        create_video(directory / "videos" / name, number)
    (directory / "labels.csv").write_text(ROWS)
    session = Session(directory)
    session.upload(create_video(tmp_path / "camera.mp4", 2), "Zyx Quil/zyx quil.mp4")
    rename_athlete(session, "Zyx Quil", "Zyx Quill")
    return Session(directory)


def test_a_kill_before_any_write(session, tmp_path, monkeypatch):
    rows_before, snapshots = session.shown(*FIELDS), []

    def take_snapshot():
        snapshots.append(shutil.copytree(session.folder, tmp_path / "snapshots" / str(len(snapshots))))

    with monkeypatch.context() as patch:
        intercept_writes(patch, session, ("replace", "rename", "unlink", "rmdir"), take_snapshot)
        delete_athlete(session, "Zyx Quill", with_files=True)
    outcomes = [assert_all_or_nothing(session := restore_snapshot(each, session), rows_before) for each in snapshots]
    assert outcomes == sorted(outcomes) and not outcomes[0] and sum(outcomes) > 10


def test_a_disk_that_is_full_from_any_write_on(session, tmp_path, monkeypatch):
    rows_before, snapshot, outcomes = session.shown(*FIELDS), shutil.copytree(session.folder, tmp_path / "snapshot"), []
    for allowed_count in itertools.count():
        write_numbers = itertools.count()

        def fail_if_full(write_numbers=write_numbers, allowed_count=allowed_count):
            if next(write_numbers) >= allowed_count:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            intercept_writes(patch, session, ("fsync",), fail_if_full)
            answer = delete_athlete(session, "Zyx Quill", status=None, with_files=True)
        if next(write_numbers) <= allowed_count:
            break
        assert "error" in answer or answer["unfinished"] or not find_traces(session.folder, "zyx", "sore")
        outcomes.append(assert_all_or_nothing(session, rows_before))
        assert outcomes[-1] == ("error" not in answer)
        session = restore_snapshot(snapshot, session)
    assert not outcomes[0] and sum(outcomes) > 5


def test_a_sheet_that_cannot_be_read_is_cleaned_once_it_can(session):
    sheet = session.folder / "labels.csv"
    content = sheet.read_bytes()
    sheet.write_bytes(content.replace(b",70,", b",soon,"))
    answer = delete_athlete(session, "Zyx Quill", with_files=True)
    assert "labels.csv" in answer["unfinished"] and str(sheet) in answer["left"]
    sheet.write_bytes(content)
    session.load()
    assert assert_all_or_nothing(session, None)


def test_a_stored_record_deletes_no_file_outside_the_library_and_its_videos(session, tmp_path):
    library, outside = session.library, shutil.copy(session.folder / "videos" / "a.mp4", tmp_path / "outside.mp4")
    paths = str(outside), os.path.relpath(outside, library.videos)
    videos = [deletion_journal.DeletedVideo(1, path, library.video(1).fingerprint, "") for path in paths]
    deletion = deletion_journal.Deletion(
        *library.run("SELECT max(id), action FROM edits").fetchone(), "X", videos=videos, with_files=True
    )
    deletion.renamed_copies = {str(outside): "taken.mp4"}
    deletion_journal.write_record(library, deletion)
    assert str(outside) in session.call("POST", "delete", json={})["left"]
    assert outside.exists()
