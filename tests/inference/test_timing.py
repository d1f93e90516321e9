"""`predict`, `locate` and the page on slow motion and on truncated recordings."""

import dataclasses
import itertools
import shutil

import numpy as np
import pytest

import vivit_tackle
from tests.driving import ORDINARY, packets_of, remade
from tests.reviewing import Session
from tests.slowing import CONTACT, list_capture_times, render_drill_at, write_drill
from vivit_tackle.finder.model import load_finder, save_finder
from vivit_tackle.finder.playback_speed import ESTIMATED_RATE, POSSIBLY_SLOWED
from vivit_tackle.tackle import NO_TACKLE
from vivit_tackle.video.writer import write_video


def predict(demo, videos, **more):
    return vivit_tackle.predict(checkpoint=demo / "model.safetensors", videos=videos, **more)


def test_a_partly_slowed_tackle_scores_as_the_real_time_one(demo, tmp_path):
    [expected] = predict(demo, demo / "today" / "clip_02.mp4")
    path = shutil.copy(ORDINARY / "drill_part_slowed.mp4", tmp_path)
    (tmp_path / "labels.csv").write_text("video,fpoc_frame\ndrill_part_slowed.mp4,86\n")
    [found], [marked] = predict(demo, path), predict(demo, path, labels=tmp_path / "labels.csv", finder="none")
    for tackle in (found, marked):
        assert (tackle.pred_label, tackle.capture_fps, tackle.warning) == (1, 240, None)
        assert tackle.prob_risky == pytest.approx(expected.prob_risky, abs=0.05)
    assert found.contact_frame == pytest.approx(86, abs=4)  # half a real frame


@pytest.mark.parametrize("slowing", [(4, 0, 76), (8, 0, 76), (8, 28, 50), (8, 33, 50, 12)])
def test_the_capture_rate_of_high_speed_footage_is_estimated(slowing, demo, tmp_path):
    times = list_capture_times(*slowing)
    write_drill(tmp_path / "a.mp4", times)
    [tackle] = vivit_tackle.locate(finder=demo, videos=tmp_path / "a.mp4")
    assert times[tackle.contact_frame] == pytest.approx(CONTACT, abs=1.5)
    assert (tackle.capture_fps, tackle.warning) == (30 * slowing[0], ESTIMATED_RATE.format(30 * slowing[0]))


def test_a_slowed_tackle_among_real_time_ones_is_found(demo, tmp_path):
    parts = [list_capture_times(1), list_capture_times(8, 28, 50), list_capture_times(1)]
    write_video(tmp_path / "a.mp4", itertools.chain(*map(render_drill_at, parts)))
    frames = sorted(tackle.contact_frame for tackle in predict(demo, tmp_path / "a.mp4"))
    assert np.concatenate(parts)[frames] == pytest.approx([CONTACT] * 3, abs=1.5)


def test_a_slowed_tackle_that_misses_the_cut_off_gets_a_warning_and_an_idle_clip_none(demo, tmp_path):
    write_drill(tmp_path / "a.mp4", list_capture_times(4))
    save_finder(dataclasses.replace(load_finder(demo), cut_off=0.999), tmp_path / "finder")
    [slowed] = predict(demo, tmp_path / "a.mp4", finder=tmp_path / "finder")
    assert (slowed.error, POSSIBLY_SLOWED in slowed.warning) == (NO_TACKLE, True)
    [idle] = predict(demo, demo / "today" / "idle.mp4")
    assert (idle.error, idle.warning) == (NO_TACKLE, None)


def test_a_truncated_transport_stream_gives_its_intact_tackles_and_an_error(demo, tmp_path, ffmpeg):
    whole = remade(tmp_path / "whole.ts", "-c", "copy", source=demo / "today" / "long_recording.mp4")
    assert [tackle.error for tackle in vivit_tackle.locate(finder=demo, videos=whole)] == [None] * 4
    packets = packets_of(whole)
    first_b_frame = next(after for before, after in itertools.pairwise(packets[95:]) if after.pts < before.pts)
    for size in (first_b_frame.pos, first_b_frame.pos // 192 * 192):
        path = tmp_path / f"{size}.ts"
        path.write_bytes(whole.read_bytes()[:size])
        for tackle, fault in (predict(demo, path), vivit_tackle.locate(finder=demo, videos=path)):
            assert (tackle.error, tackle.contact_frame) == (None, pytest.approx(48, abs=2))
            assert "Copy it again" in fault.error


def test_the_page_ranks_slow_motion_and_notes_truncation(demo, tmp_path, ffmpeg):
    whole = remade(tmp_path / "whole.ts", "-c", "copy", source=demo / "today" / "long_recording.mp4")
    (tmp_path / "cut.ts").write_bytes(whole.read_bytes()[: packets_of(whole)[100].pos // 192 * 192])
    session = Session(tmp_path, None, videos=None, library="season")
    for path in (tmp_path / "cut.ts", ORDINARY / "drill_part_slowed.mp4"):
        session.upload(path)
    session.learning.start_with(demo / "model.safetensors")
    truncated, slowed = sorted(session.rank()["tackles"], key=lambda tackle: tackle["video"])
    assert (truncated["contact_frame"], "Copy it again" in truncated["note"]) == (pytest.approx(48, abs=2), True)
    assert (slowed["contact_frame"], slowed["rate"]) == (pytest.approx(86, abs=4), 240)
    assert slowed["guess"]["pred_label"] == 1
