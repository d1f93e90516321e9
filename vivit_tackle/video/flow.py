"""Optical flow, by dense inverse search (Kroeger et al.)."""

import itertools
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from jaxtyping import Complex

from vivit_tackle.video.picture import Picture
from vivit_tackle.video.window import squash

SHARES = (75, 90, 97, 99.5)  # percentiles of the pixels, by which a flow's sizes are summed up


def flow_of(pictures: Iterable[Picture], size: int, refine: bool = True) -> Complex[np.ndarray, "steps rows columns"]:
    """From each picture to the next, in pixels of a square of this size, less what the whole picture does.

    It is given at every second pixel, as across plus i times down. To `refine` it smooths its edges.
    """
    search: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setVariationalRefinementIterations(5 * refine)
    greys = (cv2.cvtColor(squash(picture, size), cv2.COLOR_RGB2GRAY) for picture in pictures)
    flow = np.stack([search.calc(*pair, None)[::2, ::2] for pair in itertools.pairwise(greys)])
    flow -= np.median(flow, axis=(1, 2), keepdims=True)
    return flow[..., 0] + 1j * flow[..., 1]
