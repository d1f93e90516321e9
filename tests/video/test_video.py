import select
import shutil
import socket
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import NUMBERED, numbers, overwritten, packets_of, read_json, remade
from vivit_tackle import InputError, Tackle, read_window
from vivit_tackle.video.timeline import Timeline
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window

EXPECTED = read_json(NUMBERED / "expected.json")
PLAIN = NUMBERED / "plain.mp4"


@pytest.mark.parametrize("name", EXPECTED)
def test_the_window_is_exact_and_upright(name):
    clip = read_window(NUMBERED / name, EXPECTED[name]["contact_frame"])
    assert (clip.shape, clip.dtype) == ((32, 224, 224, 3), np.uint8)
    assert numbers(clip) == EXPECTED[name]["numbers"]
    assert clip[:, 200, 20].argmax(axis=-1).tolist() == [0] * 32  # red at the lower left
    assert clip[:, 200, 200].argmax(axis=-1).tolist() == [2] * 32


@pytest.mark.parametrize(("name", "frames"), [("camcorder.mts", 180), ("plain.mp4", 150), ("old_camera.avi", 150)])
def test_a_seek_is_exact_wherever_contact_is(name, frames):
    for contact in range(0, frames, 7):
        clip = Video(NUMBERED / name).clip(contact, Window(frames=2, size=64))
        assert numbers(clip) == [contact, min(contact + 16, frames - 1)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b_frames.avi", "-c:v libx264 -bf 3"),
        ("xvid.avi", "-c:v mpeg4 -bf 2 -q:v 3"),
        ("open_gop.mp4", "-c:v libx264 -x264-params open-gop=1:keyint=20:scenecut=0"),
        ("open_gop.ts", "-c:v libx264 -x264-params open-gop=1:keyint=20:scenecut=0"),
        ("hevc.mov", "-c:v libx265 -x265-params keyint=25:log-level=none"),
        ("interlaced.mts", "-c:v libx264 -flags +ildct+ilme -g 15"),
        ("dvd.mpg", "-c:v mpeg2video -bf 2 -q:v 3"),
        ("raw.h264", "-c:v libx264"),
        ("latin_title.avi", "-q:v 3 -metadata title=Zo\udceb"),
        ("windows.wmv", "-q:v 3"),
        ("longer_sound.mkv", "-f lavfi -i sine=duration=9 -c:v copy"),
    ],
)
def test_other_codecs_and_containers_are_exact(name, options, tmp_path, ffmpeg):
    path = remade(tmp_path / name, *options.split())
    for contact in (3, 54, 95, 149):
        assert numbers(read_window(path, contact)) == np.clip(np.arange(contact - 15, contact + 17), 0, 149).tolist()


def test_a_smaller_window_keeps_contact_and_is_the_full_one_reduced():
    window = Window(frames=8, size=112)
    clip = Video(PLAIN).clip(97, window)
    assert numbers(clip) == [97 + k for k in range(-12, 17, 4)]
    np.testing.assert_array_equal(clip, window.reduce(read_window(PLAIN, 97)))


def test_a_whole_window_runs_evenly_from_the_first_frame_to_the_last():
    assert numbers(read_window(PLAIN, None)) == np.linspace(0, 149, 32).round().tolist()
    few = numbers(Video(PLAIN).clip(None, Window("whole", 8, 112)))
    assert (few[0], few[-1]) == (0, 149)
    np.testing.assert_allclose(few, np.linspace(0, 149, 8), atol=3)


@given(gaps=st.lists(st.integers(1, 9000), min_size=1, max_size=80), data=st.data())
def test_each_frame_of_a_window_is_the_nearest_in_time(gaps, data):
    stamps = np.cumsum(gaps)
    contact = data.draw(st.integers(0, len(stamps) - 1))
    timeline = Timeline(stamps.tolist(), Fraction(1, 90_000), None, False)
    with mock.patch("vivit_tackle.video.video._recent_timelines", return_value=timeline):
        frames = Video(PLAIN).window_frames(contact, Window())
    assert frames == [np.abs(stamps - stamps[contact] - 3000 * k).argmin() for k in range(-15, 17)]


def test_a_time_becomes_the_nearest_frame():
    assert Video(NUMBERED / "phone_60.mp4").frame_at(1.41) == 85
    assert Video(NUMBERED / "camcorder.mts").frame_at(1.0) == 30  # its first timestamp is not 0
    with pytest.raises(InputError, match=r"lasts 5\.00 s"):
        Video(PLAIN).contact_frame(Tackle("plain.mp4", contact_seconds=5.2))


@pytest.mark.parametrize(("contact", "message"), [(150, "past the end"), (-1, "before its start")])
def test_contact_outside_the_video_is_refused(contact, message):
    with pytest.raises(InputError, match=f"frames 0 to 149.*{message}"):
        read_window(PLAIN, contact)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_a_cut_video_gives_its_early_windows_and_refuses_the_rest(suffix, tmp_path, ffmpeg):
    options = ["-c:v", "libx264", "-g", "10", "-bf", "0", *(["-movflags", "faststart"] if suffix == ".mp4" else [])]
    path = remade(tmp_path / f"cut{suffix}", *options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    refused = 0
    for contact in [None, *range(15, 134, 6)]:
        try:
            clip = read_window(path, contact)
        except InputError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            assert numbers(clip) == list(range(contact - 15, contact + 17))
    assert 3 < refused < 18


def test_damage_inside_the_window_is_an_error(tmp_path, ffmpeg):
    path = remade(tmp_path / "holed.mp4", "-c:v", "libx264", "-g", "10", "-bf", "0")
    content = bytearray(path.read_bytes())
    middle = (content.index(b"mdat") + content.index(b"moov")) // 2
    content[middle : middle + 400] = bytes(400)
    path.write_bytes(content)
    assert numbers(read_window(path, 20)) == list(range(5, 37))
    assert numbers(read_window(path, 130)) == list(range(115, 147))
    with pytest.raises(InputError, match="damaged"):
        read_window(path, 72)


@pytest.mark.parametrize("content", ["", "not a video", "ffconcat version 1.0\nfile plain.mp4\n"])
def test_what_is_not_a_video_is_refused(content, tmp_path):
    shutil.copy(PLAIN, tmp_path)
    (tmp_path / "odd.mp4").write_text(content)
    with pytest.raises(InputError, match=r"odd\.mp4 is damaged or is not a video"):
        read_window(tmp_path / "odd.mp4", 0)


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    shutil.copy(PLAIN, tmp_path / "10:30.mp4")
    monkeypatch.chdir(tmp_path)
    assert numbers(read_window("10:30.mp4", 40))[15] == 40


def test_every_camera_gives_the_picture_that_ffmpeg_shows(shared, ffmpeg, tmp_path):
    files = [path for path in (shared / "cameras").iterdir() if not path.name.startswith("LICENSE")]
    assert len(files) == 9
    to_ordinary = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:desat=0,zscale=t=bt709,"
    for path in files:
        is_hdr = "hdr" in path.name or "hlg" in path.name
        filters = f"select=eq(n\\,2),{to_ordinary if is_hdr else ''}format=rgb24,scale=224:224:flags=area"
        shown = remade(tmp_path / f"{path.name}.rgb", "-vf", filters, "-frames:v", "1", source=path)
        error = np.abs(read_window(path, 2)[15].ravel().astype(int) - np.fromfile(shown, np.uint8)).mean()
        assert error < (10 if is_hdr else 2), path.name  # of 255; no two tone curves agree exactly


@pytest.mark.parametrize("suffix", [".mkv", ".webm", ".ts", ".avi", ".mjpeg.avi", ".mpeg4.avi", ".mp4", ".mpg", ".vob"])
@pytest.mark.parametrize("fill", [0, 255, None])
def test_after_a_hole_in_the_middle_no_window_has_other_frames(suffix, fill, tmp_path, ffmpeg):
    codec = {".webm": "libvpx-vp9", ".mjpeg.avi": "mjpeg", ".mpeg4.avi": "mpeg4", ".vob": "mpeg2video"}.get(
        suffix, "libx264"
    )
    path = remade(tmp_path / f"holed{suffix}", "-c:v", codec, "-g", "10", "-cluster_size_limit", "1000")
    content = path.read_bytes()
    start, size = len(content) * 2 // 5, len(content) // 8
    path.write_bytes(content[:start] + (b"" if fill is None else bytes([fill]) * size) + content[start + size :])
    refused = []
    for contact in range(15, 134, 9):
        try:
            clip = read_window(path, contact)
        except InputError as error:
            refused.append(str(error))
        else:
            assert numbers(clip) == list(range(contact - 15, contact + 17))
    assert refused
    assert all("damaged" in message for message in refused)


@pytest.mark.parametrize("mode", ["0", "1"], ids=["188 bytes", "192 bytes"])
@pytest.mark.parametrize("spoilt", [b"\x47", b"\0\0\1\xe0"], ids=["sync byte", "start code"])
@pytest.mark.parametrize("lost", [0, 70])
def test_one_frame_lost_from_a_transport_stream_is_noticed(mode, spoilt, lost, tmp_path, ffmpeg):
    whole = remade(tmp_path / "a.ts", "-c", "copy", "-mpegts_m2ts_mode", mode, source=NUMBERED / "camcorder.mts")
    path = overwritten(whole, tmp_path, whole.read_bytes().index(spoilt, packets_of(whole)[lost].pos), b"\xff")
    with pytest.raises(InputError, match="damaged"):
        read_window(path, 118)
    assert not lost or numbers(read_window(path, 15)) == list(range(32))


@pytest.mark.parametrize("short_by", [0, 100], ids=["at a packet", "inside a packet"])
def test_a_broadcast_that_was_recorded_from_between_keyframes_is_read(short_by, tmp_path):
    source, path = NUMBERED / "camcorder.mts", tmp_path / "late.ts"
    path.write_bytes(source.read_bytes()[packets_of(source)[10].pos + short_by :])
    assert numbers(read_window(path, 60)) == list(range(75, 107))


def test_a_tiny_frame_lost_from_a_webm_is_noticed(tmp_path):
    source = NUMBERED / "browser.webm"
    with pytest.raises(InputError, match="damaged"):
        read_window(overwritten(source, tmp_path, packets_of(source)[3].pos - 2, b"\x81"), 88)


def test_a_cut_webm_that_states_no_size_refuses_its_last_windows(tmp_path):
    source, path = NUMBERED / "browser.webm", tmp_path / "cut.webm"
    path.write_bytes(source.read_bytes()[: packets_of(source)[100].pos + 9])
    assert numbers(read_window(path, 15)) == list(range(32))
    assert numbers(read_window(source, 149))[-1] == 149
    with pytest.raises(InputError, match="breaks off"):
        read_window(path, 88)


def test_a_frame_that_a_spoilt_time_drops_from_an_mp4_is_noticed(tmp_path):
    path = overwritten(PLAIN, tmp_path, PLAIN.read_bytes().index(b"ctts") + 16 + 8 * 70, b"\1")
    assert numbers(read_window(path, 15)) == list(range(32))
    with pytest.raises(InputError, match="damaged"):
        read_window(path, 97)


def test_an_mp4_whose_broken_index_loses_its_edit_list_is_refused(tmp_path):
    source = NUMBERED / "trimmed_by_edit_list.mp4"
    with pytest.raises(InputError, match="damaged"):
        read_window(overwritten(source, tmp_path, source.read_bytes().index(b"stsz") + 16 + 4 * 160, b"\x70"), 60)


def test_frames_that_share_a_time_leave_a_variable_rate_as_it_is(tmp_path, ffmpeg):
    source, expected = NUMBERED / "variable_rate.mp4", EXPECTED["variable_rate.mp4"]
    shared = "setts=pts=if(eq(N\\,2)\\,PREV_INPTS\\,PTS):dts=DTS"
    path = remade(tmp_path / "a.mp4", "-c", "copy", "-bsf:v", shared, source=source)
    assert len({packet.pts for packet in packets_of(path)}) == 199
    assert numbers(read_window(path, expected["contact_frame"])) == expected["numbers"]


def test_a_picture_that_the_decoder_had_to_patch_is_an_error(tmp_path):
    source = NUMBERED / "contact_at_start.mp4"
    with pytest.raises(InputError, match="damaged"):
        read_window(overwritten(source, tmp_path, 1274, b"\x4a"), 4)


def test_interlaced_video_shows_no_comb(tmp_path, ffmpeg):
    """Its two fields are black and white, so a picture of both would be striped or grey."""
    fields = "scale=224:224,format=yuv420p,geq=lum='16+219*mod(Y,2)':cb=128:cr=128,setfield=tff"
    path = remade(tmp_path / "fields.mts", "-frames:v", "5", "-vf", fields, "-c:v", "libx264", "-flags", "+ildct+ilme")
    assert read_window(path, 2).max() < 20


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_grey_becomes_ordinary_grey(transfer, tmp_path, ffmpeg):
    """ITU-R BT.2408 puts an 18% grey card at 38% of either signal, which is 26 of 203 cd/m²."""
    flat = f"format=yuv420p10le,geq=lum={round(64 + 876 * 0.38)}:cb=512:cr=512"
    tags = ["-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    path = remade(tmp_path / "hdr.mp4", "-frames:v", "3", "-vf", flat, "-c:v", "libx264", *tags)
    np.testing.assert_allclose(read_window(path, 1), 255 * (26 / 203) ** (1 / 2.4), atol=4)


def test_a_playlist_opens_no_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "list.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{address}\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match="is not a video"):
            read_window(tmp_path / "list.mp4", 0)
        assert select.select([server], [], [], 0)[0] == []


def test_a_picture_for_people_has_the_proportions_that_a_player_shows(tmp_path, ffmpeg):
    wide = remade(tmp_path / "wide.mp4", "-frames:v", "2", "-vf", "scale=180:180,setsar=16/9")
    turned = remade(tmp_path / "turned.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", source=wide)
    for path, shape in ((wide, (360, 640)), (turned, (640, 360))):
        assert next(Video(path).pictures([0], 640)).shape[:2] == shape


def test_colours_that_cannot_be_converted_are_refused_by_name(tmp_path, ffmpeg):
    path = remade(tmp_path / "odd.mp4", "-c", "copy", "-bsf:v", "h264_metadata=matrix_coefficients=10")
    with pytest.raises(InputError, match=r"odd\.mp4 stores its colours"):
        read_window(path, 3)


@pytest.mark.parametrize(
    ("name", "codecs"),
    [("a.mkv", "libx264 aac"), ("a.webm", "libvpx libopus"), ("a.mts", "libx264 ac3"), ("a.avi", "mpeg4 pcm_s16le")],
)
def test_frames_that_the_camera_dropped_are_no_damage(name, codecs, tmp_path, ffmpeg):
    kept = [number for number in range(150) if not 40 <= number < 50 and number % 17]
    options = "-f lavfi -i sine=duration=5 -fps_mode passthrough -g 20 -c:v {} -c:a {}".format(*codecs.split()).split()
    path = remade(tmp_path / name, *options, "-vf", "select='not(between(n,40,49))*gt(mod(n,17),0)'")
    assert [numbers(read_window(path, at))[15] for at in (30, 40, len(kept) - 1)] == [kept[30], kept[40], 149]
