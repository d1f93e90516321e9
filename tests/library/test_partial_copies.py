"""A label made while a file is still being copied ends on the complete file."""

import random
import shutil

import pytest

from tests.driving import NUMBERED, ORDINARY, read_csv, wait_for
from tests.reviewing import Session
from vivit_tackle.library import video_files
from vivit_tackle.library.records import MODEL, Footage
from vivit_tackle.review.background import Background
from vivit_tackle.video import digests
from vivit_tackle.video.digests import fingerprint

PART, WHOLE = ORDINARY / "copying_part.mp4", ORDINARY / "copying_whole.mp4"


def label_first_video(session):
    session.edit("contact", frame=30)
    session.edit("score", score=0)
    return session


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "videos").mkdir()
    return shutil.copyfile(PART, tmp_path / "videos" / "a.mp4")


def assert_label_is_on_whole(session, *sheets):
    session.load()
    assert session.shown("contact_frame", "score") == [(30, 0)]
    [video] = session.library.footage().values()
    assert (video.fingerprint, video.wanted, video.note) == (fingerprint(WHOLE), "search", None)
    for sheet in (session.library.sheet, *sheets):
        rows = [(row["video_fingerprint"], row["satt3_score"]) for row in read_csv(sheet) if row["fpoc_frame"]]
        assert rows == [(fingerprint(WHOLE), "0")]
    assert len(session.call("GET", f"videos/{video.id}")["times"]) == 300
    assert session.call("GET", f"videos/{video.id}/frames/299").mimetype == "image/jpeg"


@pytest.mark.parametrize("event", ["poll", "restart", "restart without videos", "restart after a rename"])
def test_a_label_follows_a_file_that_grows(event, clip, tmp_path):
    session = label_first_video(Session(tmp_path))
    session.call("GET", "videos/1/frames/30")
    with session.library.db:
        session.library.run("UPDATE videos SET wanted = NULL, note = 'damaged'")
    clip.write_bytes(WHOLE.read_bytes())
    assert session.call("GET", "about")["missing"] == []
    if event == "restart":
        session = Session(tmp_path)
    elif event == "restart after a rename":
        clip.parent.rename(tmp_path / "monday")
        session = Session(tmp_path, videos="monday")
    else:
        session = session if event == "poll" else Session(tmp_path, None, videos=None, library="labels.library")
        session.season.update_grown_videos()
    assert_label_is_on_whole(session, *([] if "without" in event else [tmp_path / "labels.csv"]))


def test_a_running_server_notices_growth_without_a_request(clip, tmp_path):
    session = label_first_video(Session(tmp_path))
    with Background(session.season, session.ranking, session.learning):
        with clip.open("ab") as file:
            file.write(WHOLE.read_bytes()[PART.stat().st_size :])
        wait_for(lambda: fingerprint(WHOLE) in session.library.sheet.read_text("utf-8"), "the new fingerprint", 60)
    assert_label_is_on_whole(session, tmp_path / "labels.csv")


def test_a_file_that_grows_during_each_scan_stays_one_video(clip, tmp_path, monkeypatch):
    label_first_video(Session(tmp_path))
    read_sample = digests.read_sample

    def read_sample_while_copying(path, size):
        clip.write_bytes(WHOLE.read_bytes()[: clip.stat().st_size + 100])
        return read_sample(path, size)

    with monkeypatch.context() as patch:
        patch.setattr(digests, "read_sample", read_sample_while_copying)
        read_sample_while_copying(clip, 0)
        assert Session(tmp_path).shown("score") == [(0,)]
    clip.write_bytes(WHOLE.read_bytes())
    assert_label_is_on_whole(Session(tmp_path), tmp_path / "labels.csv")


def test_an_uploaded_part_is_replaced_by_the_whole(tmp_path):
    session = Session(tmp_path, None, videos=None, library="season")
    session.upload(PART, "a.mp4")
    label_first_video(session).upload(WHOLE, "a.mp4")
    assert_label_is_on_whole(session)
    assert len(list(session.library.videos.rglob("*.mp4"))) == 1


def test_a_label_that_format_version_1_stranded_is_rejoined(clip, tmp_path):
    library = label_first_video(Session(tmp_path)).library
    clip.write_bytes(WHOLE.read_bytes())
    digest, state = video_files.read_record(clip)
    with library.editing(MODEL, "scan"):
        library.add_video(Footage(0, digest, "a.mp4", clip.as_posix(), state, "", None, "2026-08-03", True))
    session = Session(tmp_path)
    session.season.update_grown_videos()
    assert_label_is_on_whole(session, tmp_path / "labels.csv")
    assert session.shown("is_elsewhere") == [(False,)]


def test_a_larger_file_with_other_content_stays_another_video(clip, tmp_path):
    session = label_first_video(Session(tmp_path))
    clip.write_bytes((NUMBERED / "film_24.mp4").read_bytes().ljust(WHOLE.stat().st_size, b"\0"))
    session.season.update_grown_videos()
    assert session.call("GET", "about")["missing"] == [1]
    assert Session(tmp_path).shown("score") == [(0,), (None,)]


@pytest.mark.parametrize("is_preallocated", [False, True])
@pytest.mark.parametrize("size", [50_000, 3_000_000])
def test_growth_is_proven_for_any_copied_length_and_only_for_the_same_content(size, is_preallocated, tmp_path):
    rng, path = random.Random(0), tmp_path / "a.mp4"
    whole = rng.randbytes(size)
    for length in (1, size - 1, *(rng.randrange(1, size) for _ in range(6))):
        path.write_bytes(whole[:length].ljust(size if is_preallocated else 0, b"\0"))
        digest, state = video_files.read_record(path)
        video = Footage(1, digest, "a.mp4", str(path), state, "", None, "2026-08-03", True)
        complete, other = tmp_path / f"complete {length}", tmp_path / f"other {length}"
        complete.write_bytes(whole)
        other.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
        assert video_files.find_growth(complete, video).fingerprint == fingerprint(complete)
        assert video_files.find_growth(other, video) is None
