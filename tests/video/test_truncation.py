"""A transport stream records no length, so truncation must be detected from how it ends."""

import pytest

from tests.driving import NUMBERED, ORDINARY, packets_of, remade
from vivit_tackle.video.video import Video


@pytest.fixture(params=[188, 192])
def stream(request, tmp_path, ffmpeg):
    options = [
        "-c:v",
        "libx264",
        "-x264-params",
        "b-adapt=0:scenecut=0",
        "-mpegts_m2ts_mode",
        str(request.param // 192),
    ]
    return remade(tmp_path / "whole.ts", *options), request.param


def read_truncated_timeline(path, size):
    truncated = path.with_stem(f"first_{size}")
    truncated.write_bytes(path.read_bytes()[:size])
    return Video(truncated).timeline


def test_whole_streams_are_not_reported(stream):
    for path in (stream[0], NUMBERED / "camcorder.mts", ORDINARY / "joined.mts"):
        assert (Video(path).timeline.cut, Video(path).timeline.ends_mid_group) == (False, False)


def test_zero_padding_is_truncation_only_if_it_starts_inside_a_packet(stream):
    path, packet_size = stream
    content = path.read_bytes()
    for size, is_truncated in [(len(content), False), (len(content) - 50, True)]:
        padded = path.with_stem(f"padded_{size}")
        padded.write_bytes(content[:size].ljust(len(content) + 10 * packet_size, b"\0"))
        assert Video(padded).timeline.cut == is_truncated


def test_a_size_that_suits_another_packet_size_is_still_inside_a_packet(stream):
    path, packet_size = stream
    for other_size in {188, 192, 204} - {packet_size}:
        assert read_truncated_timeline(path, 101 * other_size).cut


def test_a_stream_that_ends_with_a_program_table_is_truncated(stream):
    path, packet_size = stream
    content, lead = path.read_bytes(), packet_size - 188
    offsets = range(packet_size * 100, len(content), packet_size)
    table_offset = next(offset for offset in offsets if content[offset + lead :][:3] == b"\x47\x40\x00")
    assert read_truncated_timeline(path, table_offset + packet_size).cut


def test_a_stream_that_ends_between_whole_frames_lacks_its_last_b_frames(stream):
    path, packet_size = stream
    packets = packets_of(path)
    for count in range(60, 64):
        timeline = read_truncated_timeline(path, packets[count].pos // packet_size * packet_size)
        lacks_frame = max(each.pts for each in packets[:count]) > min(each.pts for each in packets[count:])
        assert timeline.ends_mid_group == lacks_frame
