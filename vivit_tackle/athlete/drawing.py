"""Draws a skeleton on a picture."""

from collections.abc import Mapping

import cv2
import numpy as np
from jaxtyping import Complex

from vivit_tackle.athlete.skeleton import BONES
from vivit_tackle.athlete.track import Track
from vivit_tackle.video.picture import Picture
from vivit_tackle.video.window import Clip, Window

Colour = tuple[int, int, int]

_COLOURS = {"head": (255, 230, 0), "trunk": (255, 255, 255), "arms": (255, 110, 220), "legs": (0, 240, 255)}
_SUBPIXEL = 4  # bits
_LEAST_SIZE = 112


def draw_skeleton(
    picture: Picture, pixels: Complex[np.ndarray, "joints"], colours: Mapping[str, Colour], thickness: int
) -> None:
    """In place, with a dark edge that shows on any background. A bone with a missing joint is left out."""
    points = np.nan_to_num(np.stack([pixels.real, pixels.imag], axis=-1) - 0.5) * 2**_SUBPIXEL
    for is_edge in (True, False):
        for part, bones in BONES.items():
            lines = [points[list(bone)].astype(np.int32) for bone in bones if np.isfinite(pixels[list(bone)]).all()]
            colour, width = ((0, 0, 0), thickness + 1) if is_edge else (colours[part], thickness)
            cv2.polylines(picture, lines, False, colour, width, cv2.LINE_AA, _SUBPIXEL)


def with_skeleton(clip: Clip, track: Track | None, window: Window) -> Clip:
    """A copy of a window's clip for people to look at, which may be larger."""
    if track is None or not track.has_joints:
        return clip
    size = max(window.size, _LEAST_SIZE)
    drawn = np.stack([cv2.resize(frame, (size, size), interpolation=cv2.INTER_NEAREST) for frame in clip])
    for frame, pick in zip(drawn, window.picks, strict=True):
        joints, (centre, reach), corner = track.joints[pick], track.squares[pick], track.corner
        if window.crop == "athlete":
            inside = ((joints - centre) / reach + (1 + 1j)) / 2
        else:
            inside = joints.real / corner.real + 1j * joints.imag / corner.imag
        draw_skeleton(frame, size * inside, _COLOURS, 1)
    return drawn
