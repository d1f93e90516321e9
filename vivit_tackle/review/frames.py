"""Single frames as JPEG, from the reader that training uses, so that frame N is the same frame for both."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator

import cachetools
import cv2
import numpy as np

from vivit_tackle.errors import InputError
from vivit_tackle.video.explanation import Overlay
from vivit_tackle.video.frame import Square
from vivit_tackle.video.picture import Picture
from vivit_tackle.video.video import Video

_LONGEST, _LARGE, _THUMBNAIL, _PRINTED = 960, 1920, 192, 480  # pixels
_STRIP = (-6, -3, 0, 3, 6)  # moments from contact
_ROOM = 1.1  # of the crop, in a printed frame
_EDGES, _WHITE, _AT_CONTACT = (10, 10, 10, 10), (255, 255, 255), (255, 170, 0)
_CACHE_BYTES = 256 * 2**20
# Decoding starts this many frames early, so that stepping back seldom needs another seek.
_BEHIND = 8
# A frame this far ahead is reached sooner by decoding on than by seeking.
_AHEAD = 48
_IDLE_TIMEOUT = 15.0  # seconds without a decode, after which a reader closes its file


@dataclasses.dataclass
class _Reader:
    pictures: Iterator[Picture] = dataclasses.field(default_factory=lambda: iter(()))
    next: int | None = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


class Frames:
    def __init__(self, idle_timeout: float = _IDLE_TIMEOUT) -> None:
        self._lock = threading.Lock()
        # A reader's file closes when the last reference to it goes, so eviction never interrupts a decode.
        self._readers: cachetools.TTLCache[object, _Reader] = cachetools.TTLCache(6, idle_timeout)
        self._expiry_timer: threading.Timer | None = None
        self._jpegs: cachetools.LRUCache[tuple[object, int], bytes] = cachetools.LRUCache(_CACHE_BYTES, getsizeof=len)
        self._thumbnails: cachetools.LRUCache[tuple[object, int], bytes] = cachetools.LRUCache(4096)

    def jpeg(self, video: Video, number: int, is_large: bool = False) -> bytes:
        """A large one is to zoom into."""
        key = video.version, _LARGE if is_large else _LONGEST
        with self._lock:
            if found := self._jpegs.get((key, number)):
                return found
            reader = self._readers[key] = self._readers.get(key) or _Reader()  # assignment renews the TTL
            if not self._expiry_timer:
                self._schedule_expiry()
        with reader.lock:
            with self._lock:
                if found := self._jpegs.get((key, number)):
                    return found
            with contextlib.suppress(InputError):  # the damage may lie in the frames before this one
                return self._decode(reader, video, key[1], max(number - _BEHIND, 0), number)
            return self._decode(reader, video, key[1], number, number)

    def thumbnail(self, video: Video, number: int) -> bytes:
        with self._lock:
            found = self._thumbnails.get((video.version, number))
        found = found or _to_jpeg(next(video.pictures([number], _THUMBNAIL)))
        with self._lock:
            return self._thumbnails.setdefault((video.version, number), found)

    def close_readers(self) -> None:
        """Closes every file, and stops the timer, which holds a reference to the cached frames."""
        with self._lock:
            self._readers.clear()
            if self._expiry_timer:
                self._expiry_timer.cancel()
                self._expiry_timer = None

    def _schedule_expiry(self) -> None:
        """TTLCache evicts only when it is used, and no request comes after the browser has closed."""
        self._expiry_timer = threading.Timer(self._readers.ttl / 3, self._expire_readers)
        self._expiry_timer.daemon = True
        self._expiry_timer.start()

    def _expire_readers(self) -> None:
        with self._lock:
            self._readers.expire()
            self._expiry_timer = None
            if self._readers:
                self._schedule_expiry()

    def _decode(self, reader: _Reader, video: Video, longest: int, first: int, number: int) -> bytes:
        if reader.next is not None and reader.next <= number < reader.next + _AHEAD:
            first = reader.next
        else:
            reader.pictures = video.pictures(range(first, len(video)), longest, enlarge=False)
        reader.next = None
        for reached in range(first, number + 1):
            jpeg = _to_jpeg(next(reader.pictures))
            with self._lock:
                self._jpegs[(video.version, longest), reached] = jpeg
        reader.next = number + 1
        return jpeg


def strip(video: Video, contact: int, overlay: Overlay | None) -> bytes:
    """Five frames side by side, a tenth of a second apart, with contact in the middle. They are close-ups if it can."""
    numbers = [video.frame_at_moment(video.moment_of(contact) + offset) for offset in _STRIP]
    distinct = sorted(set(numbers))
    if not overlay or not overlay.squares:
        pictures = dict(zip(distinct, video.pictures(distinct, _PRINTED), strict=True))
    else:
        pictures = {}
        for number, frame in video.frames_by_number(distinct).items():
            across, down, *reach = overlay.squares[np.abs(np.subtract(overlay.frames, number)).argmin()]
            half = min(_ROOM * abs(complex(*reach)), frame.corner.real / 2, frame.corner.imag / 2)
            across, down = np.clip([across, down], half, [frame.corner.real - half, frame.corner.imag - half])
            pictures[number] = frame.cut(Square(complex(across, down), half), _PRINTED)
    framed = [
        cv2.copyMakeBorder(pictures[number], *_EDGES, cv2.BORDER_CONSTANT, value=_WHITE if offset else _AT_CONTACT)
        for offset, number in zip(_STRIP, numbers, strict=True)
    ]
    return _to_jpeg(np.hstack(framed))


def _to_jpeg(shown: Picture) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
