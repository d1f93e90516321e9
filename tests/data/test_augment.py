import collections

import cv2
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import settings
from vivit_tackle.data import augment

CLIP = np.random.default_rng(0).integers(0, 256, (3, 40, 40, 3), np.uint8)


def row(**levels):
    return settings("run_00:tiny", **{f"augment.{key}": level for key, level in levels.items()}).augment


def scale_value(frame, factor):
    hue, saturation, value = cv2.split(cv2.cvtColor(frame, cv2.COLOR_RGB2HSV))
    value = np.clip(np.rint(value * factor), 0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2RGB)


def turn(frame, degrees):
    return cv2.warpAffine(frame, cv2.getRotationMatrix2D((19.5, 19.5), degrees, 1), (40, 40))


@pytest.mark.parametrize(
    ("levels", "direct"),
    [
        ({}, lambda frame: frame),
        ({"brightness": "increase"}, lambda frame: scale_value(frame, 1.5)),
        ({"brightness": "decrease"}, lambda frame: scale_value(frame, 0.5)),
        ({"brightness": "decrease", "darker": 0.8}, lambda frame: scale_value(frame, 0.8)),
        ({"rotate": "left"}, lambda frame: turn(frame, 45)),
        ({"rotate": "right"}, lambda frame: turn(frame, -45)),
        ({"rotate": "left", "degrees": 90}, lambda frame: cv2.rotate(frame, cv2.ROTATE_90_COUNTERCLOCKWISE)),
        ({"flip": "horizontal"}, lambda frame: cv2.flip(frame, 1)),
        ({"flip": "vertical"}, lambda frame: cv2.flip(frame, 0)),
        (
            {"brightness": "increase", "rotate": "left", "flip": "horizontal"},
            lambda frame: cv2.flip(turn(scale_value(frame, 1.5), 45), 1),
        ),
    ],
)
def test_each_transform_is_the_direct_opencv_call(levels, direct):
    np.testing.assert_array_equal(augment.transform(CLIP, row(**levels), seed=0), [direct(frame) for frame in CLIP])


def test_noise_is_distributed_as_opencvs_and_saturates():
    clip = np.broadcast_to(np.uint8([0, 128, 250]), (4, 100, 100, 3)).copy()
    ours = augment.transform(clip, row(noise=True), seed=0).reshape(-1, 3)
    cv2.setRNGSeed(0)
    noise = cv2.randn(np.zeros((400, 100, 3), np.float32), (0, 0, 0), (25.5, 25.5, 25.5))
    theirs = cv2.add(clip.reshape(400, 100, 3), noise, dtype=cv2.CV_8U).reshape(-1, 3)
    quantiles = [0.02, 0.16, 0.5, 0.84, 0.98]
    np.testing.assert_allclose(np.quantile(ours, quantiles, axis=0), np.quantile(theirs, quantiles, axis=0), atol=1)


def test_noise_has_a_gaussians_tails_and_no_pixel_tells_of_its_neighbour():
    noise = augment.transform(np.full((8, 224, 224, 3), 128, np.uint8), row(noise=True), seed=0).ravel() - 128.0
    for beyond in (0, 25, 51, 76, 102):
        expected = 2 * scipy.stats.norm.sf((beyond + 0.5) / 25.5) * len(noise)
        assert np.sum(np.abs(noise) > beyond) == pytest.approx(expected, abs=4 * expected**0.5)
    assert abs(noise.mean()) < 0.1
    assert max(abs(np.corrcoef(noise[lag:], noise[:-lag])[0, 1]) for lag in (1, 2, 3, 4, 672, 150528)) < 0.004


@given(st.floats(0.01, 4))
def test_brightness_of_any_strength_scales_v_to_the_nearest_step(factor):
    greys = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 16, 16, 3)
    scaled = augment.transform(greys, row(brightness="increase", brighter=factor), seed=0)
    assert np.abs(scaled - np.minimum(greys * factor, 255)).max() < 0.501


def test_noise_comes_last_is_fresh_for_each_frame_and_follows_its_seed():
    grey, levels = np.full((2, 60, 60, 3), 200, np.uint8), row(noise=True, brightness="decrease", rotate="left")
    clip = augment.transform(grey, levels, seed=1)
    centres = clip[:, 20:40, 20:40].reshape(2, -1)
    assert centres.std() == pytest.approx(25.5, abs=1.5)
    assert clip[:, :3, :3].any()
    assert abs(np.corrcoef(centres)[0, 1]) < 0.1
    np.testing.assert_array_equal(clip, augment.transform(grey, levels, seed=1))
    assert (clip != augment.transform(grey, levels, seed=2)).any()


@given(risky=st.integers(1, 40), safe=st.integers(1, 40))
def test_balancing_levels_the_classes_and_transforms_the_same_share_of_each(risky, safe):
    labels = np.array([1, 0] + [1] * risky + [0] * safe)
    records = np.arange(2, len(labels))  # the first two validate
    examples = augment.balance(records, labels, row(noise=True), np.random.default_rng(0))
    assert {example.record for example in examples} == set(records)
    for label in (0, 1):
        own = [example for example in examples if labels[example.record] == label]
        assert len(own) == max(risky, safe)
        assert sum(example.seed is not None for example in own) == abs(safe - risky)
        assert np.ptp(list(collections.Counter(example.record for example in own).values())) <= 1
    rarer = set(records[labels[records] == int(risky < safe)])
    assert rarer <= {example.record for example in examples if example.seed is None}


def test_run_orig_adds_and_transforms_nothing():
    examples = augment.balance(np.arange(4), np.array([1, 0, 0, 0]), row(balance=False), np.random.default_rng(0))
    assert examples == [augment.Example(record) for record in range(4)]
