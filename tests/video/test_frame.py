"""A frame's own planes give the picture that FFmpeg's conversion does."""

import av
import cv2
import numpy as np
import pytest

from tests.driving import NUMBERED, remade
from vivit_tackle.video import planes
from vivit_tackle.video.frame import Frame, Square
from vivit_tackle.video.video import Video

TAGGED = ("-colorspace", "bt2020nc", "-color_primaries", "bt2020", "-pix_fmt", "yuv420p10le")
KINDS = {
    "untagged": (),
    "bt709": ("-colorspace", "bt709"),
    "full range": ("-pix_fmt", "yuvj420p"),
    "ten bits": ("-pix_fmt", "yuv420p10le"),
    "hlg": (*TAGGED, "-color_trc", "arib-std-b67"),
    "pq": (*TAGGED, "-color_trc", "smpte2084"),
    "turned": (),
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_cut_from_the_planes_is_what_a_player_shows(kind, ffmpeg, tmp_path):
    smooth = ("-f", "lavfi", "-i", "testsrc2=1280x720,gblur=sigma=12", "-map", "1", "-frames:v", "1")
    path = remade(tmp_path / "a.mp4", *smooth, *KINDS[kind])
    if kind == "turned":
        with av.open(path) as plain, av.open(path := tmp_path / "turned.mp4", "w") as turned:
            stream = turned.add_stream_from_template(plain.streams.video[0])
            stream.set_display_rotation(90)
            for packet in filter(lambda packet: packet.size, plain.demux()):
                packet.stream = stream
                turned.mux(packet)
    [frame], [picture] = Video(path).frames([0]), Video(path).pictures([0], 1280)
    assert planes.of_frame(frame.decoded, 1) and frame.size == (720 + 1280j if kind == "turned" else 1280 + 720j)
    for square, size in ((Square(0.3 + 0.3j, 0.1 + 0.03j), 256), (Square(0.1 + 0.2j, 0.4), 64)):
        assert cv2.absdiff(frame.cut(square, size), Frame(picture).cut(square, size)).mean() < 2
    assert cv2.absdiff(frame.small, Frame(picture).small).mean() < 2


def test_any_other_frame_is_converted_whole(ffmpeg, tmp_path):
    path = remade(
        tmp_path / "a.mp4", "-s", "720x576", "-aspect", "16:9", "-frames:v", "1", source=NUMBERED / "plain.mp4"
    )
    [frame], [picture] = Video(path).frames([0]), Video(path).pictures([0], 720)
    np.testing.assert_array_equal(frame.small, Frame(picture).small)
