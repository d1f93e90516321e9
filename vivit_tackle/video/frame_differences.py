"""Differences between the thumbnails of frames, from which the playback speed of a video is estimated.

Indices count samples that are 1/30 s of playback apart. Step t leads from sample t to sample t + 1.
"""

import threading

import av
import cv2
import numpy as np
import scipy  # loads ndimage at first use, which keeps it out of the review server's start-up
from av.video.reformatter import Interpolation
from jaxtyping import Float, UInt8

Thumbnail = UInt8[np.ndarray, "size size"]
# Row t has the mean absolute difference in each grid cell between samples t and t + lag, in grey levels.
Differences = Float[np.ndarray, "steps cells"]

SLOWDOWN_FACTORS = (4, 8)  # 120 and 240 fps, played at 30
RUN_LENGTH = 8  # steps over which tortuosity is measured
MAX_SAMPLE_COUNT = 20 * 60 * 30  # a longer video is not analysed
MIN_DIFFERENCE = 0.02  # grey levels, over the whole thumbnail: less is noise
MIN_FAST_TORTUOSITY, MIN_REAL_TIME_TORTUOSITY = 1.7, 2.2  # slow motion rarely exceeds the first, and not the second
_LAGS = sorted({1, RUN_LENGTH, *SLOWDOWN_FACTORS})
_THUMBNAIL_SIZE, _GRID_SIZE = 128, 8
_NOISE_LEVEL = 3  # grey levels


def make_thumbnail(frame: av.VideoFrame) -> Thumbnail:
    """Luma only, squashed and not rotated. Point sampling before the area average is several times faster."""
    size = 2 * _THUMBNAIL_SIZE
    sampled = frame.to_ndarray(format="gray", width=size, height=size, interpolation=Interpolation.POINT, threads=1)
    return cv2.resize(sampled, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)


class DifferenceTable:
    """The differences at each lag. Samples may be added in any order, on any thread. Missing ones leave rows of 0."""

    def __init__(self, sample_count: int) -> None:
        self.by_lag = {lag: np.zeros((max(sample_count - lag, 0), _GRID_SIZE**2), np.float32) for lag in _LAGS}
        self._is_added = np.zeros(sample_count, bool)
        self._pending: dict[int, Thumbnail] = {}  # thumbnails that have yet to be compared with a neighbour
        self._lock = threading.Lock()

    def add_sample(self, index: int, thumbnail: Thumbnail) -> None:
        with self._lock:
            self._pending[index], self._is_added[index] = thumbnail, True
            neighbours = [other for other in self._list_neighbours(index) if other in self._pending]
            for other in neighbours:
                self.by_lag[abs(index - other)][min(index, other)] = _subtract(thumbnail, self._pending[other])
            for other in (index, *neighbours):
                if self._is_added[self._list_neighbours(other)].all():
                    del self._pending[other]

    def compute_tortuosity(self) -> Float[np.ndarray, "runs"]:
        """For the run that starts at each step: the sum of its single-step differences over its net difference.

        In slow motion an edge moves steadily across a pixel, which gives about 1. At natural speed a limb crosses a
        pixel and leaves it again, which gives 2 or more. Slow natural motion gives 1 too. A still run gives NaN.
        """
        net = self.by_lag[RUN_LENGTH].mean(axis=1)
        path = RUN_LENGTH * compute_moving_average(self.by_lag[1].mean(axis=1), RUN_LENGTH)
        return np.where(net > MIN_DIFFERENCE, path / np.maximum(net, MIN_DIFFERENCE), np.nan)

    def _list_neighbours(self, index: int) -> list[int]:
        return [other for lag in _LAGS for other in (index - lag, index + lag) if 0 <= other < len(self._is_added)]


def compute_moving_average(rows: np.ndarray, length: int) -> np.ndarray:
    """Row t of the result is the mean of rows t to t + length - 1."""
    centred = scipy.ndimage.uniform_filter1d(rows, length, axis=0)
    return centred[length // 2 :][: max(len(rows) - length + 1, 0)]


def _subtract(first: Thumbnail, second: Thumbnail) -> Float[np.ndarray, "cells"]:
    above_noise = (np.maximum(cv2.absdiff(first, second), _NOISE_LEVEL) - _NOISE_LEVEL).astype(np.float32)
    return cv2.resize(above_noise, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA).ravel()
