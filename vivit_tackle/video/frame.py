"""A frame from which turned squares are cut. Nothing is converted until it is asked for.

A place is a complex number: across, plus i times down, from the picture's top left corner, in its longer side. A turn
with a zoom is then a product.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import av
import cv2
import numpy as np

from vivit_tackle.video import planes
from vivit_tackle.video.picture import Picture, to_display
from vivit_tackle.video.planes import Planes
from vivit_tackle.video.window import resize

_SMALL = 512  # pixels along the longer side, at most, in which movement is sought


class Square(NamedTuple):
    centre: complex
    reach: complex  # from the centre to the middle of its right side, so a real one is upright

    def place(self, inside: np.ndarray) -> np.ndarray:
        """From its own places, which run from -1 to 1 both ways, to the picture's."""
        return self.centre + self.reach * inside

    def grid(self, size: int) -> tuple[complex, complex]:
        """Cut into so many pixels a side: the step from one to the next, and where the first one's corner lies."""
        return 2 * self.reach / size, self.centre - self.reach * (1 + 1j)


class Frame:
    """A decoded frame that caches its conversions. Not thread-safe."""

    def __init__(self, source: av.VideoFrame | Picture, pixel_aspect: float = 1.0) -> None:
        self.source, self._pixel_aspect = source, pixel_aspect
        self._stored: Planes | None = None
        self._halvings: list[list[np.ndarray]] = []  # of each plane, as it is stored
        self._upright: dict[tuple[int, int], np.ndarray] = {}

    @property
    def decoded(self) -> av.VideoFrame:
        assert isinstance(self.source, av.VideoFrame)
        return self.source

    @functools.cached_property
    def size(self) -> complex:
        """Its width plus i times its height, in pixels, as it is shown."""
        return complex(*self._planes.upright(self._planes.arrays[0]).shape[1::-1])

    @property
    def longest(self) -> int:
        return int(max(self.size.real, self.size.imag))

    @property
    def corner(self) -> complex:
        """The bottom right one."""
        return self.size / self.longest

    @functools.cached_property
    def small(self) -> Picture:
        return self._planes.coloured([self._level(plane, self._smallest) for plane in range(len(self._planes.arrays))])

    @property
    def small_scale(self) -> float:
        return self.longest / 2**self._smallest

    def holds(self, places: np.ndarray) -> np.ndarray:
        across, down, corner = np.real(places), np.imag(places), self.corner
        return (across >= 0) & (across <= corner.real) & (down >= 0) & (down <= corner.imag)

    def cut(self, square: Square, size: int, border: int = cv2.BORDER_CONSTANT) -> Picture:
        """By default, what lies outside the picture is black."""
        return self.view(*square.grid(size), (size, size), border)

    def view(self, step: complex, origin: complex, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT) -> Picture:
        """A picture of this width and height, whose pixel z shows the place origin + step * z."""
        finest = min(int(math.log2(max(abs(step) * self.longest, 1)) + 0.4), self._smallest)

        def piece(plane: int, black: int) -> np.ndarray:
            level = max(finest, bool(plane))
            scale, flags = self.longest / 2**level, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            matrix = as_matrix(step * scale, origin * scale + (step * scale - 1) * (0.5 + 0.5j))
            return cv2.warpAffine(self._level(plane, level), matrix, size, None, flags, border, (black,) * 3)

        return self._planes.coloured([piece(*each) for each in enumerate(self._planes.blacks)])

    @property
    def _smallest(self) -> int:
        """How often it is halved to be small."""
        shorter = min(self.size.real, self.size.imag)
        return max(min(math.ceil(math.log2(self.longest / _SMALL)), int(math.log2(shorter))), 0)

    @property
    def _planes(self) -> Planes:
        if self._stored is None:
            self._stored = _planes_of(self.source, self._pixel_aspect)
            self._halvings = [[each] for each in self._stored.arrays]
        return self._stored

    def _level(self, plane: int, level: int) -> np.ndarray:
        """A plane, upright, in the size of the picture that has been halved so often."""
        if (plane, level) not in self._upright:
            halvings, own = self._halvings[plane], level - bool(plane)
            while len(halvings) <= own:
                halvings.append(cv2.resize(halvings[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            turned = self._planes.upright(halvings[own])
            is_as_stored = turned.strides == halvings[own].strides
            self._upright[plane, level] = turned if is_as_stored else np.ascontiguousarray(turned)
        return self._upright[plane, level]


def _planes_of(source: av.VideoFrame | Picture, pixel_aspect: float) -> Planes:
    if isinstance(source, np.ndarray):
        return planes.of_picture(source)
    longest = max(source.width, source.height)
    own = planes.of_frame(source, pixel_aspect) if longest > _SMALL and min(source.width, source.height) > 2 else None
    return own or planes.of_picture(to_display(source, pixel_aspect, longest))


def of_one_size(frames: Iterable[Frame]) -> list[Frame]:
    """All in the first one's size, which a joined recording may not keep to."""
    first, *others = frames

    def fitted(frame: Frame) -> Frame:
        whole = frame.view(1 / frame.longest, 0, (int(frame.size.real), int(frame.size.imag)))
        return Frame(resize(whole, int(first.size.real), int(first.size.imag)))

    return [each if each.size == first.size else fitted(each) for each in (first, *others)]


def as_matrix(turn: complex, shift: complex) -> np.ndarray:
    """z -> turn * z + shift, for OpenCV."""
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
