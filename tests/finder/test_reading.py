"""A video is read in stretches on several threads, and once for all that `predict` does."""

import collections
import itertools

import numpy as np
import pytest

import vivit_tackle
from tests.driving import remade
from vivit_tackle import kept
from vivit_tackle.demo import drills
from vivit_tackle.finder import reading
from vivit_tackle.finder.eye import Columns
from vivit_tackle.finder.moments import Moments
from vivit_tackle.video import video as videos
from vivit_tackle.video.video import Video
from vivit_tackle.video.writer import write_video


class Counting:
    """A frame's row is its own time, that of the frame before, and that of its stretch's first."""

    columns = Columns(3, 3, 3)

    def rows(self, frames):
        times = [round(30 * each.decoded.time) for each in frames]
        return np.array([times, times[:1] + times[:-1], times[:1] * len(times)]).T


@pytest.fixture
def decodes(monkeypatch):
    """How often each frame has been decoded."""
    counts, decode = collections.Counter(), videos.decode
    monkeypatch.setattr(videos, "decode", lambda *given: (counts.update([f.pts]) or f for f in decode(*given)))
    return counts


@pytest.mark.parametrize("count", [1, 2, 46, 47, 58, 59, 100, 900])
def test_each_frame_gets_one_row_and_the_same_on_any_number_of_cores(count, tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", (np.full((16, 16, 3), index % 256, np.uint8) for index in range(count)))
    motions = []
    for cores in (1, 4):
        monkeypatch.setattr(reading, "cores", lambda cores=cores: cores)
        motions.append(reading.Reading(Counting(), Moments(Video(tmp_path / "a.mp4"))).read().motion)
    np.testing.assert_array_equal(*motions)
    assert motions[0][:, :2].T.tolist() == [list(range(count)), [0, *range(count - 1)]]


@pytest.mark.parametrize("rate", [30, 60])
def test_predict_decodes_a_recording_once_and_gives_what_it_would_have(
    rate, demo, decodes, ffmpeg, tmp_path, monkeypatch
):
    path = remade(tmp_path / "a.mp4", "-r", str(rate), source=demo / "today" / "long_recording.mp4")
    monkeypatch.setattr(reading, "_LEAST_PART", 100)
    flags = {"checkpoint": demo / "model.safetensors", "videos": path, "explain": True, "out": tmp_path / "a.csv"}
    ranked = vivit_tackle.predict(**flags)
    assert (len(ranked), set(decodes.values())) == (4, {1})

    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path / "empty"))
    vivit_tackle.locate(finder=flags["checkpoint"], videos=path)
    assert vivit_tackle.predict(**flags) == ranked


def test_a_frozen_pause_is_not_decoded_and_the_tackles_around_it_are_found(demo, decodes, ffmpeg, tmp_path):
    rng = np.random.default_rng(2)
    first, second = (list(drills.render_drill(drills.Scene.random(rng), True, 25, 50, rng)) for _ in range(2))
    write_video(tmp_path / "small.mp4", itertools.chain(first, first[-1:] * 200, second))
    path = remade(tmp_path / "a.mp4", "-s", "1920x1080", "-preset", "veryfast", source=tmp_path / "small.mp4")
    found = vivit_tackle.locate(finder=demo, videos=path)
    assert [each.contact_frame for each in found] == pytest.approx([25, 275], abs=2)
    assert len(decodes) < 220
