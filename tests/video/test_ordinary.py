"""Whole videos that were trimmed, joined or oddly tagged. What ffmpeg plays with every picture whole is read."""

import subprocess

import numpy as np
import pytest

from tests.driving import NUMBERED, ORDINARY, numbers, overwritten, packets_of, remade
from vivit_tackle import InputError, Tackle, read_window
from vivit_tackle.video.video import Video

H264, HEVC = "-c:v libx264 -x264-params keyint=30:scenecut=0", "-c:v libx265 -x265-params keyint=30:log-level=none"
OPEN = f"{H264}:open-gop=1:repeat-headers=1"


def shown(path, first=0):
    video = Video(path)
    return numbers(np.stack(list(video.pictures(range(first, len(video)), 160))))


def played(path):
    line = ["ffmpeg", "-v", "quiet", "-i", path, "-fps_mode", "passthrough", "-s", "160x90", "-pix_fmt", "rgb24"]
    pixels = subprocess.run([*line, "-f", "rawvideo", "-"], capture_output=True, check=True).stdout
    return numbers(np.frombuffer(pixels, np.uint8).reshape(-1, 90, 160, 3))


def trimmed(source, path, at):
    subprocess.run(["ffmpeg", "-v", "error", "-ss", str(at), "-i", source, "-c", "copy", path], check=True)
    return path


def test_a_time_counts_from_the_files_start_as_in_a_player():
    video = Video(ORDINARY / "starts_late.mp4")
    frame = video.contact_frame(Tackle("a.mp4", contact_seconds=2.5))
    assert (frame, numbers(read_window(video.path, frame))[15]) in ((45, 105), (46, 106))
    assert video.seconds_of(45) == pytest.approx(2.5, abs=1 / 30)
    assert video.contact_frame(Tackle("a.mp4", contact_seconds=4.9)) in (117, 118)  # its pictures last only 4 s
    with pytest.raises(InputError, match=r"no picture until 0\.98 s"):
        video.contact_frame(Tackle("a.mp4", contact_seconds=0.5))


def test_beside_a_frame_a_time_may_count_from_the_first_picture_as_we_once_wrote_it():
    video = Video(ORDINARY / "starts_late.mp4")
    assert [video.contact_frame(Tackle("a.mp4", *mark)) for mark in ((45, 1.5), (45, 2.5), (3, 0.1))] == [45, 45, 3]
    with pytest.raises(InputError, match="contradicts"):
        video.contact_frame(Tackle("a.mp4", 45, 2.0))


@pytest.mark.parametrize(("name", "lead"), [("a.mkv", 1), ("a.ts", 1), ("a.mov", 1), ("a.mpg", 1), ("a.avi", 0)])
def test_sound_may_start_first_in_any_container(name, lead, tmp_path, ffmpeg):
    line = ["ffmpeg", "-v", "error", "-itsoffset", str(lead), "-i", NUMBERED / "plain.mp4", "-f", "lavfi", "-i"]
    subprocess.run([*line, "sine=d=6", "-c:v", "libx264", "-fps_mode", "passthrough", tmp_path / name], check=True)
    assert Video(tmp_path / name).seconds_of(30) == pytest.approx(lead + 1, abs=0.03)


@pytest.mark.parametrize(
    ("name", "first", "last"), [("trimmed_open_gop.mp4", 45, 149), ("joined.mts", 0, 89), ("starts_late.mp4", 60, 179)]
)
def test_every_frame_is_there(name, first, last):
    assert shown(ORDINARY / name) == list(range(first, last + 1))
    assert numbers(read_window(ORDINARY / name, 70)) == list(range(first + 55, first + 87))


def test_bad_metadata_costs_no_picture(tmp_path, ffmpeg):
    path = ORDINARY / "bad_metadata.mp4"
    theirs = np.fromfile(remade(tmp_path / "a.yuv", source=path), np.uint8).reshape(90, 360, 320)
    assert len(Video(path)) == 90
    for first in (0, 45):
        ours = [frame.to_ndarray() for _, frame in Video(path).decode(range(first, 90))]
        np.testing.assert_array_equal(ours, theirs[first:])


@pytest.mark.parametrize("codec", [H264, HEVC], ids=["h264", "hevc"])
def test_a_message_that_overstates_its_size_costs_no_picture(codec, tmp_path, ffmpeg):
    options = codec.split()
    whole = remade(tmp_path / "whole.ts", *options[:-1], f"{options[-1]}:repeat-headers=1")
    marker = b"\0\0\1\x06\x05\xff" if codec == H264 else b"\0\0\1\x4e\x01\x05\xff"
    content = whole.read_bytes()
    assert marker in content
    at = content.index(marker) + len(marker)
    (tmp_path / "odd.ts").write_bytes(content[:at] + b"\xff" * 12 + content[at + 12 :])
    assert shown(tmp_path / "odd.ts") == list(range(150))


@pytest.mark.parametrize(
    "codec",
    [OPEN, f"{OPEN}:bframes=5:b-adapt=0:ref=5", HEVC, "-c:v mpeg2video -bf 2 -q:v 3"],
    ids=["h264", "deep h264", "hevc", "mpeg2"],
)
def test_open_groups_of_pictures_may_be_trimmed_anywhere(codec, tmp_path, ffmpeg):
    source = remade(tmp_path / "whole.mp4", *codec.split())
    for name, at in [("a.mp4", 1.5), ("b.mp4", 1), ("c.mov", 2.03), ("d.mkv", 1.5), ("e.ts", 2.5)]:
        path = trimmed(source, tmp_path / name, at)
        expected = played(path)
        assert (shown(path), shown(path, 40)) == (expected, expected[40:]), name


def test_a_trimmed_portrait_video_is_upright_from_its_first_frame(tmp_path, ffmpeg):
    turned = remade(tmp_path / "turned.mp4", "-vf", "transpose=clock", *OPEN.split())
    tagged = remade(tmp_path / "tagged.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", source=turned)
    path = trimmed(tagged, tmp_path / "a.mp4", 1)
    assert shown(path) == list(range(30, 150))


@pytest.mark.parametrize("clock", [0, -1, 3600, 2], ids=["again", "earlier", "an hour on", "runs on"])
@pytest.mark.parametrize("options", ["-f mpegts", "-f mpegts -mpegts_m2ts_mode 1", "-f vob -c:v mpeg2video -q:v 3"])
def test_recordings_may_be_joined_end_to_end(clock, options, tmp_path, ffmpeg):
    parts = []
    for index, (first, start) in enumerate([(0, 5), (60, 5 + clock)]):
        cut = ["-vf", f"trim=start_frame={first}:end_frame={first + 60},setpts=PTS-STARTPTS", "-c:v", "libx264"]
        sound = ["-f", "lavfi", "-i", "sine=d=2", "-c:a", "ac3", "-g", "15", "-output_ts_offset", str(start)]
        parts.append(remade(tmp_path / str(index), *sound, *cut, *options.split()).read_bytes())
    (tmp_path / "a.mts").write_bytes(b"".join(parts))
    assert shown(tmp_path / "a.mts") == list(range(120))
    for contact in (20, 55, 70, 100):
        assert numbers(read_window(tmp_path / "a.mts", contact)) == list(range(contact - 15, contact + 17))


def test_a_short_pause_between_joined_recordings_stays_as_in_a_player(tmp_path, ffmpeg):
    parts = [remade(tmp_path / f"{at}.ts", *H264.split(), "-output_ts_offset", str(at)) for at in (1, 9)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert shown(tmp_path / "a.ts") == [*range(150)] * 2
    assert Video(tmp_path / "a.ts").seconds_of(150) == pytest.approx(8)


def test_a_packet_that_is_lost_just_before_a_keyframe_is_no_join(tmp_path, ffmpeg):
    """HEVC's decoder may not notice."""
    whole = remade(tmp_path / "whole.ts", "-vf", "noise=alls=40:allf=t", "-frames:v", "70", *HEVC.split())
    packets, content = packets_of(whole), whole.read_bytes()
    key = next(index for index, packet in enumerate(packets) if index and packet.is_keyframe)
    for packet in packets[key - 2 : key]:
        assert packet.size > 3 * 188
        (tmp_path / f"{packet.pos}.ts").write_bytes(content[: packet.pos + 188] + content[packet.pos + 376 :])
        with pytest.raises(InputError, match="part of a frame is missing"):
            read_window(tmp_path / f"{packet.pos}.ts", key)


@pytest.mark.parametrize(
    ("name", "packet", "contact"),
    [
        ("trimmed_open_gop.mp4", 0, 5),
        ("trimmed_open_gop.mp4", 13, 5),
        ("bad_metadata.mp4", 30, 40),
        ("bad_metadata.mp4", 35, 40),
    ],
)
def test_damage_to_a_picture_in_the_window_stays_an_error(name, packet, contact, tmp_path):
    hit = packets_of(ORDINARY / name)[packet]
    at = hit.pos + hit.size * 2 // 3
    with pytest.raises(InputError, match="damaged"):
        read_window(overwritten(ORDINARY / name, tmp_path, at, bytes(24)), contact)


@pytest.mark.parametrize(
    ("name", "packet", "offset", "contact"),
    [("trimmed_open_gop.mp4", 0, 1, 5), ("joined.mts", 42, 1, 45), ("joined.mts", 47, 1, 45)],
    ids=["the first keyframe", "before a join", "after a join"],
)
def test_a_frame_that_is_lost_at_a_trim_or_a_join_is_noticed(name, packet, offset, contact, tmp_path):
    at = packets_of(ORDINARY / name)[packet].pos + offset
    with pytest.raises(InputError, match="damaged"):
        read_window(overwritten(ORDINARY / name, tmp_path, at, b"\x17\x17"), contact)
