"""One athlete is followed through a window, among others and under a moving camera."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.posing import HEIGHT, WIDTH, field, made_up_track, staged, swing
from vivit_tackle import Tackle
from vivit_tackle.athlete import posture, remarks, skeleton
from vivit_tackle.athlete.motion import Motion, is_idle
from vivit_tackle.athlete.sight import see
from vivit_tackle.video.frame import Frame, Square, as_matrix
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window
from vivit_tackle.video.writer import write_video
from vivit_tackle.weights.pose import load_pose

CROP = Window(frames=8, size=64, crop="athlete")
LEFT, RIGHT = 200, 480


def seen(path, network, point=None, window=CROP, contact=15):
    return see(Video(path), Tackle("", contact).at(point), window, network)


def warning(sight):
    return remarks.warning_of(sight.track, CROP)


def in_scene(sight, moves):
    """The crop's middle, in pixels of the whole scene."""
    return WIDTH * sight.track.squares[:, 0] + moves


@pytest.mark.parametrize(("pan", "shake"), [(0, 0), (5, 6)])
def test_the_crop_stays_on_the_one_who_moves_however_the_camera_does(pan, shake, shared, pose_network, tmp_path):
    bystander = [swing(shared, "109.mp4", 79)[0]] * 32
    moves = staged(tmp_path / "a.mp4", {LEFT: swing(shared), RIGHT: bystander}, pan, shake)
    sight = seen(tmp_path / "a.mp4", pose_network)
    middles = in_scene(sight, moves)
    assert np.abs(middles - (LEFT + 80 + 200j)).max() < 25
    assert np.abs(np.diff(middles)).max() < 1.5
    assert (warning(sight), sight.track.posed.all()) == (None, True)


def test_of_two_who_move_it_takes_the_one_who_moves_at_contact(shared, pose_network, tmp_path):
    frames = swing(shared)
    at_contact, afterwards = frames[:20] + [frames[20]] * 12, [frames[0]] * 22 + frames[::3][:10]
    for edge, people in ((LEFT, (at_contact, afterwards)), (RIGHT, (afterwards, at_contact))):
        moves = staged(tmp_path / f"{edge}.mp4", dict(zip((LEFT, RIGHT), people, strict=True)))
        assert abs(in_scene(seen(tmp_path / f"{edge}.mp4", pose_network), moves)[15].real - edge - 80) < 25


def test_a_point_says_who_and_without_one_a_close_call_is_told(shared, pose_network, tmp_path):
    moves = staged(tmp_path / "a.mp4", {LEFT: swing(shared), RIGHT: swing(shared)})
    assert warning(seen(tmp_path / "a.mp4", pose_network)) == remarks.CONTESTED
    for edge in (LEFT, RIGHT):
        sight = seen(tmp_path / "a.mp4", pose_network, ((edge + 60) / WIDTH, 170 / HEIGHT))
        assert (abs(in_scene(sight, moves)[15].real - edge - 80) < 25, warning(sight)) == (True, None)
    assert warning(seen(tmp_path / "a.mp4", pose_network, (0.02, 0.05))) == remarks.NOBODY


def test_a_point_picks_even_someone_who_stands_still(shared, pose_network, tmp_path):
    moves = staged(tmp_path / "a.mp4", {LEFT: swing(shared), RIGHT: swing(shared)[:1] * 32})
    sight = seen(tmp_path / "a.mp4", pose_network, ((RIGHT + 60) / WIDTH, 170 / HEIGHT))
    assert abs(in_scene(sight, moves)[15].real - RIGHT - 80) < 25


def test_someone_who_goes_down_is_followed_to_the_ground_and_their_lean_is_read(shared, pose_network, tmp_path):
    standing = swing(shared)[-1]

    def tipped(degrees):
        turn = cv2.getRotationMatrix2D((80, 80), -degrees, 1)
        return cv2.warpAffine(standing, turn, (160, 160), borderMode=cv2.BORDER_REPLICATE)

    staged(tmp_path / "a.mp4", {LEFT: [tipped(min(6 * index, 90)) for index in range(32)]})
    found = seen(tmp_path / "a.mp4", pose_network).track
    assert found.posed.all()
    assert posture.leans(found, 0)[0] < 30
    assert posture.leans(found, 18) == pytest.approx((90, 90), abs=25)


def test_an_athlete_who_is_hidden_at_contact_stays_in_the_crop_with_a_warning(shared, pose_network, tmp_path):
    """The run-up's joints alone would make any tackle look safe."""
    scene, standing = field(), swing(shared)[-1][20:135, 55:110]

    def picture(index):
        whole = scene.copy()
        whole[120:235, 100 + 9 * index :][:, :55] = standing if index < 10 else (200, 30, 30)
        return whole

    write_video(tmp_path / "a.mp4", map(picture, range(32)))
    sight = seen(tmp_path / "a.mp4", pose_network)
    assert (warning(sight), sight.track.has_joints) == (remarks.NO_JOINTS, False)
    assert np.abs(WIDTH * sight.track.squares[:, 0].real - (127 + 9 * np.arange(32))).max() < 45


def test_joints_outside_the_picture_are_missing(shared, pose_network, tmp_path):
    write_video(tmp_path / "a.mp4", (cv2.resize(each[:115], None, fx=2, fy=2) for each in swing(shared)))
    joints = seen(tmp_path / "a.mp4", pose_network).track.joints
    assert np.isnan(joints[:, skeleton.ANKLES]).all()
    assert np.isfinite(joints[:, skeleton.SHOULDERS]).mean() > 0.8


@pytest.mark.parametrize("shake", [0, 6])
def test_with_nobody_there_the_clip_is_the_whole_picture(shake, pose_network, tmp_path):
    staged(tmp_path / "a.mp4", {}, shake=shake)
    sight = seen(tmp_path / "a.mp4", pose_network)
    assert warning(sight) == remarks.NOBODY
    np.testing.assert_array_equal(sight.clip, Video(tmp_path / "a.mp4").clip(15, Window(frames=8, size=64)))


def test_an_athlete_whose_joints_cannot_be_read_is_still_cropped_from_the_full_size_frames(blind, tmp_path):
    """Its stripes are two pixels wide, so any shrinking of the picture would turn them grey."""

    def picture(index):
        whole = np.full((2160, 3840, 3), 40, np.uint8)
        whole[900:1200, 1000 + 40 * index :][:, :160] = np.repeat([255, 120] * 40, 2)[:, None]
        return whole

    write_video(tmp_path / "a.mp4", map(picture, range(6)))
    sight = seen(
        tmp_path / "a.mp4", load_pose(str(blind)), window=Window("whole", 2, 448, crop="athlete"), contact=None
    )
    assert warning(sight) == remarks.NO_JOINTS
    assert abs(3840 * sight.track.squares[16, 0] - (1180 + 1050j)) < 60
    assert 0.15 < (sight.clip[0] > 80).mean() < 0.6
    assert np.abs(np.diff(sight.clip[0, 224, :, 0].astype(int))).sum() > 40 * 100


@given(st.floats(-3, 3), st.floats(0.97, 1.03), st.complex_numbers(max_magnitude=12))
def test_the_cameras_turn_zoom_and_shift_are_found_and_leave_nothing_moving(degrees, zoom, shift):
    turn, scene = zoom * np.exp(1j * np.radians(degrees)), field(320, 180)
    moved = cv2.warpAffine(scene, as_matrix(turn, shift), (320, 180), borderMode=cv2.BORDER_REFLECT)
    motion = Motion([Frame(scene), Frame(moved)])
    found = motion.step(0, 1)
    assert abs(320 * (found.turn * (0.5 + 0.25j) + found.shift) - (turn * (160 + 80j) + shift)) < 0.5
    assert motion.changed.mean() < 1e-3


@pytest.mark.parametrize(("gain", "shear"), [(1.2, 0), (1, 0.04)])
def test_flicker_and_a_change_of_perspective_leave_only_what_moves(gain, shear):
    scene, warp = field(320, 180), np.array([[1, shear, 0], [0, 1, 0], [shear / 1000, 0, 1]])
    later = cv2.warpPerspective(scene, warp, (320, 180), borderMode=cv2.BORDER_REFLECT)
    later = cv2.rectangle(cv2.convertScaleAbs(later, alpha=gain), (100, 60), (120, 100), (250, 0, 0), cv2.FILLED)
    changed = Motion([Frame(later), Frame(scene)]).changed[0]
    assert changed[60:100, 100:120].all()
    assert changed.sum() < 1.1 * changed[55:105, 95:125].sum()


@given(st.complex_numbers(max_magnitude=0.6), st.floats(0.05, 0.2), st.floats(-3, 3))
def test_a_cut_shows_each_place_where_its_square_says(inside, size, turn):
    square, picture = Square(0.5 + 0.28j, size * np.exp(1j * turn)), np.zeros((1080, 1920, 3), np.uint8)
    spot = 1920 * square.place(inside) - (0.5 + 0.5j)
    cv2.circle(picture, (round(16 * spot.real), round(16 * spot.imag)), 16 * 14, (255,) * 3, -1, cv2.LINE_AA, 4)
    moments = cv2.moments(Frame(picture).cut(square, 64)[..., 0])
    assert abs(complex(moments["m10"], moments["m01"]) / moments["m00"] + 0.5 + 0.5j - 32 * (inside + 1 + 1j)) < 0.3


@given(st.floats(0, 130), st.floats(0, 170), st.floats(0, 360))
def test_leans_are_from_upright_whichever_way_the_athlete_faces(trunk, head, facing):
    made = made_up_track(trunk, head, facing)
    assert posture.leans(made, 15) == posture.leans(made.mirrored(), 15) == pytest.approx((trunk, head), abs=0.51)
    made.body[:, skeleton.EARS[0]] = np.nan
    assert posture.leans(made, 15)[1] is None


def test_an_athlete_who_is_a_few_pixels_tall_gets_a_warning(shared, pose_network, tmp_path):
    warnings = []
    for size in (160, 56):
        write_video(tmp_path / f"{size}.mp4", (cv2.resize(each, (size, size), None, 0, 0, 3) for each in swing(shared)))
        warnings.append(warning(seen(tmp_path / f"{size}.mp4", pose_network)))
    assert warnings == [None, remarks.SMALL]


@pytest.mark.parametrize(("shake", "speed", "idle"), [(0, 0, True), (3, 0, True), (0, 1, False), (3, 1, False)])
def test_a_stretch_is_idle_if_only_the_camera_and_the_sensors_noise_move(shake, speed, idle):
    scene, rng = field(360, 220), np.random.default_rng(0)

    def frame(index):
        whole = cv2.rectangle(scene.copy(), (60 + speed * index, 90), (70 + speed * index, 120), (250, 0, 0), -1)
        left, top = 10 + rng.integers(-shake, shake + 1, 2)
        return Frame((whole[top:, left:][:180, :320] + rng.normal(0, 3, (180, 320, 3))).clip(0, 255).astype(np.uint8))

    assert is_idle(list(map(frame, range(48)))) == idle


@pytest.mark.parametrize(("span", "expected"), [("contact", remarks.HIDDEN), ("whole", remarks.HIDDEN_AT_MIDPOINT)])
def test_a_missing_lean_has_a_warning_in_either_window(span, expected):
    track, window = made_up_track(30, 30), Window(span, crop="athlete")
    assert remarks.described(Tackle("a.mp4"), track, window).warning is None
    track.body[10:22] = np.nan
    tackle = remarks.described(Tackle("a.mp4"), track, window)
    assert (tackle.trunk_lean, tackle.warning) == (None, expected)
