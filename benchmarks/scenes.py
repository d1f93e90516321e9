"""Makes a video harder, as another day's filming would."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import scipy.ndimage

from vivit_tackle import missing
from vivit_tackle.athlete.follow import follow
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.skeleton import PARTS
from vivit_tackle.video.frame import Frame
from vivit_tackle.video.picture import Picture


def shaken(pictures: Iterable[Picture], count: int, rng: np.random.Generator) -> Iterator[Picture]:
    """A sway with an SD of 1% of the longer side and 0.8 degrees, and an eighth of that anew in each frame."""
    sway = 3.3 * scipy.ndimage.gaussian_filter1d(rng.normal(size=(count + 40, 3)), 3, axis=0)[20:-20]
    for picture, (across, down, turn) in zip(pictures, sway + rng.normal(0, 0.12, sway.shape), strict=True):
        height, width, _ = picture.shape
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0.8 * turn, 1.03)
        matrix[:, 2] += 0.01 * max(width, height) * np.array([across, down])
        yield cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def widened(pictures: list[Picture], rng: np.random.Generator) -> Iterator[Picture]:
    """Set anywhere in a picture twice as wide and high, which is the first frame, enlarged and blurred."""
    height, width, _ = pictures[0].shape
    scene = cv2.resize(cv2.GaussianBlur(pictures[0], (0, 0), width / 120), (2 * width, 2 * height))
    top, left = (rng.uniform(0.1, 0.9, 2) * [height, width]).astype(int)
    for picture in pictures:
        scene[top : top + height, left : left + width] = picture
        yield scene.copy()


def helmeted(pictures: list[Picture], network: PoseNetwork) -> Iterator[Picture]:
    """With a plain disc over the athlete's head."""
    track, scale = follow(list(map(Frame, pictures)), network, np.ones(len(pictures)), 1), max(pictures[0].shape)
    heads = missing.mean(track.joints[:, PARTS["head"]], axis=1)
    seen = np.flatnonzero(np.isfinite(heads))
    places = scale * np.interp(range(len(heads)), seen, heads[seen])
    for picture, head, reach in zip(pictures, places, scale * np.abs(track.squares[:, 1]), strict=True):
        middle = round(head.real), round(head.imag)
        yield cv2.circle(picture.copy(), middle, round(0.17 * reach), (40, 40, 110), cv2.FILLED, cv2.LINE_AA)
