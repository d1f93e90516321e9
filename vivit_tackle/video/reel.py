"""A video that holds on to the frames it has decoded, so that finding, following, scoring and explaining share them."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence

import av

from vivit_tackle.progress import cores
from vivit_tackle.video.frame import Frame
from vivit_tackle.video.video import Video

MOST_BYTES = 2**31  # of decoded frames, among all the threads
_BYTES_A_PIXEL = 2.4  # of a frame that is held, with its smaller copies
_MOST_THREADS = 6
_room, _taken = threading.Condition(), list[int]()


class Reel(Video):
    """It is for one thread."""

    def __init__(self, video: Video) -> None:
        vars(self).update(vars(video))
        self.held: dict[int, Frame] = {}

    def play(self, numbers: Sequence[int]) -> Iterator[int]:
        """Decodes the frames with these rising numbers, and gives each number once its frame is held."""
        for number, decoded in super().decode(numbers):
            self.held.setdefault(number, Frame(decoded, self.timeline.pixel_aspect))
            yield number

    def bytes_of(self, frames: int) -> int:
        return round(frames * _BYTES_A_PIXEL * self.timeline.pixels)

    def forget_before(self, first: int) -> None:
        self.held = {number: frame for number, frame in self.held.items() if number >= first}

    def frames(self, numbers: Sequence[int]) -> Iterable[Frame]:
        if missing := [number for number in numbers if number not in self.held]:
            list(self.play(missing))
        return [self.held[number] for number in numbers]

    def decode(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        return zip(numbers, (frame.decoded for frame in self.frames(numbers)), strict=True)


@contextlib.contextmanager
def room(size: int = 0) -> Iterator[None]:
    """Waits until a core is free, and until so many more bytes of frames may be held."""
    size = min(max(size, MOST_BYTES // min(cores(), _MOST_THREADS)), MOST_BYTES)
    with _room:
        _room.wait_for(lambda: sum(_taken) + size <= MOST_BYTES)
        _taken.append(size)
    try:
        yield
    finally:
        with _room:
            _taken.remove(size)
            _room.notify_all()
