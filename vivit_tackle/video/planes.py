"""A decoded frame's own planes of luma and chroma.

To shrink or cut those, and then colour what is left, is far less work than to colour the whole frame.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import av
import cv2
import numpy as np

from vivit_tackle.video import picture
from vivit_tackle.video.picture import Picture

_BITS = {"yuv420p": 8, "yuvj420p": 8, "yuv420p10le": 10}
# The shares of red and of blue in luma, by ITU-T H.273's number. Like FFmpeg, we take an unnamed matrix for BT.601's.
_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))
_FULL_RANGE = 2


class Planes(NamedTuple):
    arrays: Sequence[np.ndarray]  # as they are stored. Any after the first have half its width and height.
    blacks: Sequence[int]
    upright: Callable[[np.ndarray], np.ndarray]
    coloured: Callable[[Sequence[np.ndarray]], Picture]  # from a piece of each, all of one size


def of_picture(rgb: Picture) -> Planes:
    return Planes([rgb], [0], lambda plane: plane, lambda pieces: pieces[0])


def of_frame(frame: av.VideoFrame, pixel_aspect: float) -> Planes | None:
    """None unless it is stored as phones and cameras store theirs."""
    bits, is_hdr = _BITS.get(frame.format.name), picture.is_hdr(frame)
    is_plain = pixel_aspect == 1 and not frame.interlaced_frame and frame.width % 2 == frame.height % 2 == 0
    if not bits or not is_plain or frame.colorspace not in _SHARES:
        return None
    unit, kind = 2 ** (bits - 8), np.uint8 if bits == 8 else np.uint16
    is_full = frame.color_range == _FULL_RANGE or frame.format.name == "yuvj420p"
    blacks = [0 if is_full else 16 * unit, 128 * unit, 128 * unit]
    spans = [2**bits - 1] * 3 if is_full else [219 * unit, 224 * unit, 224 * unit]
    red, blue = _SHARES[frame.colorspace]
    luma = np.array([red, 1 - red - blue, blue])
    matrix = np.linalg.inv([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]) / spans
    matrix = np.column_stack([matrix, -matrix @ blacks])

    def coloured(pieces: Sequence[np.ndarray]) -> Picture:
        if is_hdr:
            signal = cv2.transform(cv2.merge(pieces).astype(np.float32), matrix).clip(0, 1)
            return picture.from_hdr(signal, frame)
        rgb = cv2.transform(cv2.merge(pieces), 255 * matrix)
        return rgb if bits == 8 else cv2.convertScaleAbs(rgb)

    arrays = [np.frombuffer(memoryview(each), kind).reshape(each.height, -1)[:, : each.width] for each in frame.planes]
    return Planes(arrays, blacks, lambda plane: picture.upright(plane, frame), coloured)
