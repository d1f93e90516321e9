"""The frame cache's open files."""

import shutil

import psutil

from tests.driving import NUMBERED, wait_for
from vivit_tackle.review.frames import Frames
from vivit_tackle.video.video import Video


def is_open(path):
    return str(path) in [file.path for file in psutil.Process().open_files()]


def test_idle_reader_closes_its_file_with_no_further_request(tmp_path):
    path = shutil.copy(NUMBERED / "plain.mp4", tmp_path / "a.mp4")
    frames = Frames()
    expected = frames.jpeg(Video(path), 50)
    assert is_open(path)
    frames.close_readers()
    assert not is_open(path)

    frames = Frames(idle_timeout=0.1)
    for number in (10, 50):
        jpeg = frames.jpeg(Video(path), number)
        wait_for(lambda: not is_open(path), "the reader to close", seconds=30)
    assert jpeg == expected
