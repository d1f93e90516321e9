"""When each frame of a video is displayed. A frame's number is its index on this timeline."""

import bisect
import dataclasses
import itertools
import statistics
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vivit_tackle.tackle import CAPTURE_RATES
from vivit_tackle.video import damage
from vivit_tackle.video.container import as_fraction, damaged, open_stream
from vivit_tackle.video.decoding import decode
from vivit_tackle.video.joins import Join

# In these a packet is one frame and carries its display time. VP8 and VP9 have packets that show nothing.
_INDEXED_CONTAINERS = {"mov", "matroska", "mpegts"}
_INDEXED_CODECS = {"h264", "hevc", "libdav1d", "mpeg4", "prores", "mjpeg"}
_CAPTURE_FPS_TAG = "com.android.capture.fps"
_MIN_HIGH_SPEED_FPS = 100  # a camera that is set to 30 or 60 fps may record half as many in low light
_RETIMED_TICKS_PER_SECOND = 720_720_000  # a multiple of every common frame rate


@dataclasses.dataclass(frozen=True)
class Timeline:
    stamps: list[int]  # of the displayed frames, rising, in ticks
    tick: Fraction  # seconds
    keyframes: dict[int, int] | None  # the stamps to seek to, and their bytes; None where frames can only be counted
    cut: bool  # the file holds less than it was meant to
    pixel_aspect: float = 1.0  # a stored pixel's width over its height
    lead: Fraction = Fraction(0)  # seconds from the file's start, where a player counts from, to the first frame
    joins: Sequence[Join] = ()
    pixels: int = 0  # of a frame
    empty: frozenset[int | None] = frozenset()  # the stamps of frames that are stored as a repeat of another
    ends_mid_group: bool = False  # it was truncated, or trimmed without re-encoding, between two whole frames
    tagged_capture_fps: float | None = None  # the camera's own record, where it exceeds the playback rate

    def __len__(self) -> int:
        return len(self.stamps)

    def seconds(self, frame: int) -> Fraction:
        """From the first frame."""
        return (self.stamps[frame] - self.stamps[0]) * self.tick

    @property
    def duration(self) -> Fraction:
        """Until the last frame has been shown for as long as the one before it."""
        return 2 * self.seconds(-1) - self.seconds(max(len(self) - 2, 0))

    def captured_at(self, fps: float | None) -> Timeline:
        """In the seconds that really passed, for slow motion that was filmed at `fps` and saved stretched."""
        if fps is None or len(self) < 2:
            return self
        rate = Fraction(float(fps))  # a fraction of NumPy's integers would overflow
        return dataclasses.replace(self, tick=(len(self) - 1) / rate / (self.stamps[-1] - self.stamps[0]))

    def captured_partly_at(self, fps: float, slow_weights: np.ndarray) -> Timeline:
        """Like `captured_at`, for the frame intervals whose weight is 1. Those of weight 0 play in real time."""
        intervals = slow_weights / fps + (1 - slow_weights) * np.diff(self.stamps) * float(self.tick)
        stamps = np.append(0, np.cumsum(intervals) * _RETIMED_TICKS_PER_SECOND).round().astype(int).tolist()
        return dataclasses.replace(self, stamps=stamps, tick=Fraction(1, _RETIMED_TICKS_PER_SECOND))

    def nearest(self, seconds: Fraction) -> int:
        """The frame nearest in time, the earlier of two that tie."""
        stamp = self.stamps[0] + seconds / self.tick
        after = bisect.bisect_left(self.stamps, stamp)
        neighbours = [frame for frame in (after - 1, after) if 0 <= frame < len(self)]
        return min(neighbours, key=lambda frame: abs(self.stamps[frame] - stamp))


def read_timeline(path: Path) -> Timeline:
    """Lists the frames from their packets where that is exact, and by decoding them all where it is not."""
    with open_stream(path) as (container, stream):
        tick = stream_tick = as_fraction(stream.time_base or 1)
        # It matters only where frames have no times, and there any one of these may be far out.
        rates = (stream.guessed_rate, stream.average_rate, stream.codec_context.framerate)
        rate = statistics.median(as_fraction(each or stream.guessed_rate or 30) for each in rates)
        varies = "mov" in container.format.name and abs((stream.average_rate or rate) / rate - 1) > 0.05
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        pixels = stream.codec_context.width * stream.codec_context.height
        timed = not _INDEXED_CONTAINERS.isdisjoint(container.format.name.split(","))
        indexed = stream.codec_context.name in _INDEXED_CODECS
        # An AVI's times are only the order of its packets, and a raw stream has none.
        has_clock = container.start_time is not None and container.format.name != "avi"
        start = Fraction(container.start_time or 0, av.time_base)
        tagged_fps = _parse_capture_fps_tag(
            container.metadata.get(_CAPTURE_FPS_TAG, ""), as_fraction(stream.average_rate) or rate
        )
        stored = damage.scan(container, stream)
    stamps, cut = sorted(stamp for stamp in stored.stamps if stamp is not None), stored.cut

    # A stream that starts without a keyframe, or that has a packet for each field, shows it at once.
    first, failed = _decode_stamps(path, stored.joins, most=3)
    if timed and indexed and len(set(stamps)) == len(stored.stamps) and (failed or first in (stamps[:3], [])):
        shown, first = stamps[: -damage.REORDERED_FRAMES] if cut else stamps, [*stamps[:1]]
    else:
        decoded, stopped = _decode_stamps(path, stored.joins, len(stored.stamps) if stored.holed else None)
        decoded = decoded[: -damage.REORDERED_FRAMES] if stopped or stored.holed else decoded
        cut = cut or stopped
        shown = sorted({stamp for stamp in decoded if stamp is not None})
        timed = timed and shown == decoded
        if len(shown) != len(decoded) and varies:  # no one rate fits, so frames that share a time are set a tick apart
            shown = list(itertools.accumulate(sorted(each or 0 for each in decoded), lambda a, b: max(a + 1, b)))
        elif len(shown) != len(decoded) or (stored.joins and not timed):
            shown, tick = list(range(len(decoded))), 1 / rate
    if not shown:
        raise damaged(path, "it has no whole frame")
    # Sound may start before 0, by what its decoder throws away.
    lead = first[0] * stream_tick - max(start, Fraction(0)) if has_clock and first and first[0] else Fraction(0)
    keyframes = stored.keyframes if timed else None
    empty = stored.empty if timed and indexed else frozenset()
    lead = max(lead, Fraction(0))
    return Timeline(
        shown, tick, keyframes, cut, pixel_aspect, lead, stored.joins, pixels, empty, stored.ends_mid_group, tagged_fps
    )


def _parse_capture_fps_tag(tag: str, playback_fps: Fraction) -> float | None:
    """Returns None unless the tag marks stretched slow motion. Real-time and time-lapse files carry it too."""
    try:
        capture_fps = float(tag)
    except ValueError:
        return None
    return capture_fps if max(1.9 * playback_fps, _MIN_HIGH_SPEED_FPS) <= capture_fps <= CAPTURE_RATES[1] else None


def _decode_stamps(path: Path, joins: Sequence[Join], most: int | None) -> tuple[list[int | None], bool]:
    """The stamps of the first frames that decode, and whether damage stopped the decoder."""
    stamps: list[int | None] = []
    with open_stream(path) as (container, stream):
        try:
            stamps.extend(frame.pts for frame in itertools.islice(decode(container, stream, joins), most))
        except av.FFmpegError:
            return stamps, True
    return stamps, False
