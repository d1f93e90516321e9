"""Slow motion in all or part of a clip gives the window that the real-time footage would give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import ORDINARY, numbers, remade, write_csv
from tests.slowing import CONTACT, list_capture_times, render_drill_at, write_drill
from vivit_tackle import Tackle, read_window
from vivit_tackle.athlete.sight import see
from vivit_tackle.video.frame_differences import DifferenceTable
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window
from vivit_tackle.video.writer import write_video
from vivit_tackle.weights.pose import load_pose

OFFSETS = np.arange(-15, 17)


@pytest.mark.parametrize(
    ("name", "contact", "number"),
    [
        ("part_slowed.mov", 60, 270),
        ("part_slowed.mov", 25, 200),
        ("part_slowed.mov", 380, 590),
        ("part_slowed.mov", 400, 680),
        ("part_slowed_two_rates.mov", 240, 420),
        ("part_slowed_two_rates.mov", 70, 250),
        ("part_slowed_two_rates.mov", 410, 590),
    ],
)
def test_capture_fps_applies_only_to_the_slowed_part(name, contact, number):
    clip = Video(ORDINARY / name, 240).clip(contact, Window(size=64))
    assert numbers(clip) == pytest.approx(number + 8 * OFFSETS, abs=4)


@pytest.mark.parametrize(("factor", "start", "stop"), [(4, 32, 50), (8, 29, 46), (8, 0, 44), (8, 33, 76), (4, 0, 76)])
def test_high_speed_footage_is_retimed_wherever_it_is_slowed(factor, start, stop, tmp_path):
    times = list_capture_times(factor, start, stop)
    contact = write_drill(tmp_path / "a.mp4", times)
    frames = Video(tmp_path / "a.mp4", 30 * factor).window_frames(contact, Window())
    assert times[frames] == pytest.approx(CONTACT + OFFSETS, abs=1)


def test_a_window_that_crosses_a_ramp_is_marked_as_an_estimate(tmp_path):
    for ramp_length in (0, 12):
        path = tmp_path / f"{ramp_length}.mp4"
        contact = write_drill(path, list_capture_times(8, 33, 76, ramp_length))
        assert Video(path, 240).crosses_speed_ramp(contact, Window()) == bool(ramp_length)


@pytest.mark.parametrize(("factor", "start", "stop"), [(4, 31, 47), (6, 31, 47), (8, 31, 47), (4, 49, 58), (8, 24, 34)])
def test_repeated_frames_need_no_capture_fps(factor, start, stop, tmp_path):
    times = np.floor(list_capture_times(factor, start, stop) + 1e-3)
    contact = write_drill(tmp_path / "slowed.mp4", times)
    assert Video(tmp_path / "slowed.mp4").measure_window_speed(contact, Window()).capture_fps == 30 * factor
    frames = Video(tmp_path / "slowed.mp4", 30 * factor).window_frames(contact, Window())
    assert times[frames].tolist() == (CONTACT + OFFSETS).tolist()


def test_training_clips_are_retimed_without_capture_fps(tmp_path, blind):
    contact = write_drill(tmp_path / "slowed.mp4", list_capture_times(8, 29, 46))
    expected = Video(tmp_path / "slowed.mp4", 240).clip(contact, Window())
    np.testing.assert_array_equal(read_window(tmp_path / "slowed.mp4", contact), expected)
    window, network = Window(frames=4, size=32, crop="athlete"), load_pose(str(blind))
    inferred, given = (
        see(Video(tmp_path / "slowed.mp4", rate), Tackle("", contact), window, network) for rate in (None, 240)
    )
    np.testing.assert_array_equal(inferred.clip, given.clip)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(76),
        np.arange(76) // 4 * 4,
        np.where(np.abs(np.arange(76) - 44) <= 16, np.arange(76) // 4 * 4, np.arange(76)),
        np.r_[:40, [40] * 60, 40:76],
    ],
    ids=["real time", "low frame rate", "dropped frames", "freeze frame"],
)
def test_real_time_footage_is_not_retimed(times, tmp_path):
    contact = write_drill(tmp_path / "a.mp4", times)
    assert Video(tmp_path / "a.mp4").measure_window_speed(contact, Window()).capture_fps is None


@pytest.mark.parametrize("period", [12, 30])
@pytest.mark.parametrize("region", [np.s_[:16, :64], np.s_[:, :]], ids=["clock", "keyframes"])
def test_periodic_changes_in_a_still_scene_are_not_repeated_frames(period, region, tmp_path):
    frames = np.array(list(render_drill_at(np.arange(20, 60))))
    frames = np.concatenate([frames[:1].repeat(7 * period, axis=0), frames]) // 2
    for index, frame in enumerate(frames):
        frame[region] += index // period % 2 * (4 if frame[region].size == frame.size else 40)
    write_video(tmp_path / "a.mp4", frames)
    assert "repeats" not in [each.evidence for each in Video(tmp_path / "a.mp4").find_slow_segments()]


def test_a_part_that_is_slowed_by_its_timestamps_is_retimed(tmp_path, ffmpeg):
    contact = write_drill(tmp_path / "a.mp4", np.arange(76))
    options = ["-vf", "setpts='(N+7*clip(N-31,0,16))/30/TB'", "-fps_mode", "vfr", "-crf", "12"]
    remade(tmp_path / "b.mp4", *options, source=tmp_path / "a.mp4")
    capture_fps = Video(tmp_path / "b.mp4").measure_window_speed(contact, Window()).capture_fps
    assert Video(tmp_path / "b.mp4", capture_fps).window_frames(contact, Window()) == (contact + OFFSETS).tolist()


def test_a_camera_that_falls_below_its_tagged_rate_in_low_light_is_not_retimed(tmp_path, ffmpeg):
    options = ["-c", "copy", "-movflags", "use_metadata_tags", "-metadata", "com.android.capture.fps=60"]
    assert numbers(read_window(remade(tmp_path / "a.mp4", *options), 70)) == (70 + OFFSETS).tolist()


@pytest.mark.parametrize(("tag", "step"), [("120.000000", 4), ("30", 1), ("2", 1), ("nan", 1), ("fast", 1)])
def test_the_capture_rate_that_android_records_is_used(tag, step, tmp_path, ffmpeg):
    options = ["-c", "copy", "-movflags", "use_metadata_tags", "-metadata", f"com.android.capture.fps={tag}"]
    path = remade(tmp_path / "a.mp4", *options)
    assert numbers(read_window(path, 70)) == (70 + step * OFFSETS).tolist()
    assert Video(path, 30).window_frames(70, Window()) == (70 + OFFSETS).tolist()


def test_damage_elsewhere_does_not_cost_a_slow_motion_window(tmp_path, ffmpeg):
    path = remade(tmp_path / "a.mp4", "-c:v", "libx264", "-g", "10", "-bf", "0")
    content = bytearray(path.read_bytes())
    offset = content.index(b"moov") - 300
    content[offset : offset + 200] = bytes(200)
    path.write_bytes(content)
    assert numbers(Video(path, 90).clip(50, Window())) == (50 + 3 * OFFSETS).tolist()


def test_prepare_names_a_wholly_slowed_clip_among_real_time_ones(tmp_path, succeeds):
    rows = []
    for seed, factor in enumerate([1, 1, 1, 4]):
        contact = write_drill(tmp_path / f"{seed}.mp4", list_capture_times(factor), seed=seed)
        rows.append({"video": f"{seed}.mp4", "label": seed % 2, "fpoc_frame": contact, "capture_fps": ""})
    arguments = ["prepare", "--config=run_15:tiny", "--config.num_folds=2", f"--labels={tmp_path / 'labels.csv'}"]
    arguments += [f"--videos={tmp_path}", f"--workdir={tmp_path / 'out'}"]
    write_csv(tmp_path / "labels.csv", rows)
    assert "far more slowly than the others: 3.mp4 at frame 160." in succeeds(*arguments)
    write_csv(tmp_path / "labels.csv", [*rows[:3], rows[3] | {"capture_fps": 120}])
    assert "slowly" not in succeeds(*arguments)


@given(order=st.integers(0, 30).flatmap(lambda count: st.permutations(range(count))))
def test_the_difference_table_does_not_depend_on_the_order_of_samples(order):
    table = DifferenceTable(len(order))
    for index in order:
        table.add_sample(index, np.full((128, 128), 5 * index, np.uint8))
    for lag, rows in table.by_lag.items():
        np.testing.assert_allclose(rows, np.full((max(len(order) - lag, 0), 64), 5 * lag - 3))  # 3 is the noise level
