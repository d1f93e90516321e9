"""A video: when its frames are shown, and the exact pictures of any of them."""

import collections
import contextlib
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vivit_tackle.errors import InputError, option
from vivit_tackle.kept import keep
from vivit_tackle.progress import log
from vivit_tackle.storage import PathLike, as_path
from vivit_tackle.tackle import CAPTURE_RATES, Tackle
from vivit_tackle.video import picture, slow_motion
from vivit_tackle.video.container import damaged, open_stream
from vivit_tackle.video.decoding import decode
from vivit_tackle.video.digests import Digests, file_state
from vivit_tackle.video.frame import Frame, of_one_size
from vivit_tackle.video.frame_differences import make_thumbnail
from vivit_tackle.video.slow_motion import WindowSpeed
from vivit_tackle.video.slow_segments import SlowSegment
from vivit_tackle.video.timeline import Timeline, read_timeline
from vivit_tackle.video.window import BEFORE_CONTACT, FRAMES, FRAMES_PER_SECOND, SIZE, Clip, Span, Window, squash

# Raise it with any change to which frames a video has, or to their pixels. What was stored from videos is keyed on it.
READER_VERSION = 3
_digests = Digests()  # shared, since each of a recording's tackles has a Video of its own


def read_window(path: PathLike, contact_frame: int | None, before_contact: int = BEFORE_CONTACT) -> Clip:
    """32 RGB frames of 224 x 224, 1/30 s apart: by default the paper's 15 before contact, contact and 16 after.

    A trained model needs its own `model.training.window.before_contact`.
    With no contact frame, the frames are spread evenly from the video's first to its last.
    """
    span: Span = "whole" if contact_frame is None else "contact"
    window = Window(span, before_contact=operator.index(before_contact))
    return Video(as_path(path)).clip(contact_frame, window)


@functools.lru_cache(maxsize=32)
def _recent_timelines(version: tuple[Path, object]) -> Timeline:
    """They are kept while their files stay the same, since one recording may hold many tackles."""
    return read_timeline(version[0])


def check_capture_fps(fps: float | None) -> None:
    least, most = CAPTURE_RATES
    if fps is not None and not least <= fps <= most:
        raise InputError(f"{option('capture_fps', fps)} is out of range: give a rate from {least} to {most}.")


def filmed_at(rows: Sequence[Tackle], otherwise: float | None = None) -> float | None:
    """The rate for a search of a whole video, from its rows."""
    rates = {row.capture_fps for row in rows if row.capture_fps}
    if len(rates) > 1 or any(map(math.isnan, rates)):
        raise InputError(f"The rows of {rows[0].filename} give no one capture_fps, which finding its contacts needs.")
    return rates.pop() if rates else otherwise


class Video:
    """Frames are numbered as they are displayed, from 0.

    Seconds are a player's, from the file's start, where there may be only sound. A moment is 1/30 s of the time that
    really passed since the first frame, which is less in slow motion that was filmed at `capture_fps` and saved
    stretched, wholly or in part.
    """

    def __init__(self, path: Path, capture_fps: float | None = None) -> None:
        self.path, self.version = path, (path, file_state(path) if path.is_file() else None)
        self.capture_fps = capture_fps and float(capture_fps)
        self._captured: Timeline | None = None
        self._window_speeds: dict[int | None, WindowSpeed] = {}  # by contact frame

    @functools.cached_property
    def timeline(self) -> Timeline:
        """It is read when it is first needed."""
        return _recent_timelines(self.version)

    @property
    def identity(self) -> tuple[str, float | None]:
        """All that decides its frames, whatever it is called."""
        if not self.path.is_file():
            raise InputError(f"{self.path}: there is no such video.")
        return _digests.of(self.path), self.capture_fps

    @property
    def _filmed(self) -> Timeline:
        if self._captured is None:
            self._captured = slow_motion.retime(self.timeline, self.known_capture_fps, self.find_slow_segments)
        return self._captured

    @property
    def known_capture_fps(self) -> float | None:
        """The rate that was given, or else the one that the camera recorded in the file."""
        return self.capture_fps or self.timeline.tagged_capture_fps

    def find_slow_segments(self) -> list[SlowSegment]:
        """Decodes the whole video, unless the result is cached."""
        decode = Video(self.path).decode  # a Reel would hold every frame
        key = "slow segments", self.identity[0]
        return keep(key, lambda: slow_motion.analyse_video(self.timeline, decode), SlowSegment)

    def measure_window_speed(self, contact_frame: int | None, window: Window) -> WindowSpeed:
        """Decodes the window, unless `clip` has. The result is empty if the capture rate is known."""
        if contact_frame not in self._window_speeds:
            self._decode_window(contact_frame, window, [])
        return self._window_speeds[contact_frame]

    def crosses_speed_ramp(self, contact_frame: int | None, window: Window) -> bool:
        """Whether the window includes a gradual change of playback speed, whose timing is only an estimate."""
        segments = slow_motion.select_known_segments(self.timeline, self.known_capture_fps, self.find_slow_segments)
        if contact_frame is None or not segments:
            return False
        frames = self.window_frames(contact_frame, window)
        return slow_motion.overlaps_ramp(self.timeline, segments, frames[0], frames[-1])

    def __len__(self) -> int:
        return len(self.timeline)

    def seconds_of(self, frame: int) -> float:
        """A frame past the end counts as the last."""
        return float(self.timeline.lead + self.timeline.seconds(min(frame, len(self) - 1)))

    def frame_at(self, seconds: float) -> int:
        return self.timeline.nearest(Fraction(str(seconds)) - self.timeline.lead)

    def frame_of(self, tackle: Tackle) -> int | None:
        """Unchecked, unlike `contact_frame`."""
        if tackle.contact_frame is None and tackle.contact_seconds is not None:
            return self.frame_at(tackle.contact_seconds)
        return tackle.contact_frame

    def time_of(self, tackle: Tackle) -> float:
        """The seconds that really passed until its contact, or else until the guess that it keeps."""
        frame = self.frame_of(tackle)
        return self.moment_of(tackle.pred_fpoc_frame or 0 if frame is None else frame) / FRAMES_PER_SECOND

    def moment_of(self, frame: int) -> float:
        return float(self._filmed.seconds(min(frame, len(self) - 1)) * FRAMES_PER_SECOND)

    def list_real_seconds(self) -> list[float]:
        """For each frame, the seconds that really passed since the first."""
        stamps, tick = self._filmed.stamps, float(self._filmed.tick)
        return [(stamp - stamps[0]) * tick for stamp in stamps]

    def frame_at_moment(self, moment: float) -> int:
        return self._filmed.nearest(Fraction(float(moment)) / FRAMES_PER_SECOND)

    def contact_frame(self, tackle: Tackle) -> int | None:
        """From the tackle's frame or its time, which must agree. Beside a frame, a time may count from frame 0."""
        seconds, marked = tackle.contact_seconds, tackle.contact_frame
        if seconds is None:
            return marked
        lead = float(self.timeline.lead)
        slack = max(self.frame_at(seconds) - self.frame_at(seconds - 0.1), 3)  # times are often rounded
        if marked is not None and abs(self.frame_at(seconds + lead) - marked) <= slack and lead:
            return marked
        if seconds > (length := lead + float(self.timeline.duration)):
            raise InputError(
                f"{self.path} lasts {length:.2f} s, so contact at {seconds:g} s is past the end. Correct the time."
            )
        if seconds < lead - 0.1:
            raise InputError(
                f"{self.path} has no picture until {lead:.2f} s, and contact is at {seconds:g} s. Correct the time."
            )
        frame = self.frame_at(seconds)
        if marked is not None and abs(frame - marked) > slack:
            raise InputError(
                f"contact_seconds {seconds:g} is frame {frame} of {tackle.filename}, which contradicts "
                f"contact frame {marked}. Correct or clear one."
            )
        return frame if marked is None else marked

    def clip(self, contact_frame: int | None, window: Window) -> Clip:
        """What `window.reduce` makes of `read_window`'s clip, without converting the frames that it drops."""
        wanted = self._picked_frames(contact_frame, window)
        pictures = self._decode_window(contact_frame, window, wanted)
        if capture_fps := self._window_speeds[contact_frame].capture_fps:
            return Video(self.path, capture_fps).clip(contact_frame, window)
        return np.stack([pictures[number] for number in wanted])

    def check_clips(self, contact_frame: int | None, windows: Iterable[Window]) -> None:
        """Raises what `clip` would raise for any of these windows. It decodes once, and converts nothing."""
        wanted = {number for window in windows for number in self._picked_frames(contact_frame, window)}
        collections.deque(self.decode(sorted(wanted)), maxlen=0)

    def window_frames(self, contact_frame: int | None, window: Window) -> list[int]:
        """The numbers of the 32 frames and their margins. Where the video runs out, its first or last frame repeats."""
        filmed = self._filmed
        if contact_frame is None:
            times = [filmed.seconds(-1) * Fraction(k, FRAMES - 1) for k in range(FRAMES)]
        elif 0 <= operator.index(contact_frame) < len(self):
            offsets = range(-window.before_contact - window.margin, FRAMES - window.before_contact + window.margin)
            times = [filmed.seconds(contact_frame) + Fraction(k, FRAMES_PER_SECOND) for k in offsets]
        elif filmed.cut:
            times = [filmed.duration]
        else:
            raise InputError(
                f"{self.path} has frames 0 to {len(self) - 1}, so contact at frame {contact_frame} is "
                f"{'before its start' if contact_frame < 0 else 'past the end'}. Correct the contact frame."
            )
        if filmed.cut and times[-1] >= filmed.seconds(-1):
            raise damaged(self.path, f"it breaks off after frame {len(self) - 1}")
        return [filmed.nearest(time) for time in times]

    def pictures(self, numbers: Sequence[int], longest: int, enlarge: bool = True) -> Iterator[picture.Picture]:
        """The frames with these rising numbers, in a player's proportions, with a longer side of `longest` pixels."""
        for _, frame in self.decode(numbers):
            side = longest if enlarge else min(longest, max(frame.width, frame.height))
            yield picture.to_display(frame, self.timeline.pixel_aspect, side)

    def frames(self, numbers: Sequence[int]) -> Iterable[Frame]:
        """The frames with these rising numbers, to cut pieces from."""
        return (Frame(frame, self.timeline.pixel_aspect) for _, frame in self.decode(numbers))

    def frames_by_number(self, numbers: Iterable[int]) -> dict[int, Frame]:
        """A window's frames, each once, and all of one size."""
        distinct = sorted(set(numbers))
        return dict(zip(distinct, of_one_size(self.frames(distinct)), strict=True))

    def decode(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """The frames with these rising numbers, each with its number."""
        wanted = set(numbers)
        for number, frame in self._frames_from(numbers[0]):
            if number in wanted:
                yield number, frame
            if number == numbers[-1]:
                return
        raise damaged(self.path, f"frames from {numbers[0]} to {numbers[-1]} are missing")

    def _decode_window(
        self, contact_frame: int | None, window: Window, numbers: Sequence[int]
    ) -> dict[int, np.ndarray]:
        """Returns the pictures of `numbers`, and fills `_window_speeds` from the same pass of the decoder."""
        probes: list[int] = []
        if contact_frame is not None and contact_frame not in self._window_speeds and not self.known_capture_fps:
            frames, picks = self.window_frames(contact_frame, window), window.picks
            probes = frames if window.follows else frames[picks[0] : picks[-1] + 1]
        pictures, thumbnails = {}, {}
        for number, frame in self.decode(sorted({*numbers, *probes})) if numbers or probes else ():
            if number in numbers:
                pictures[number] = squash(picture.to_square(frame, SIZE), window.size)
            if number in probes:
                thumbnails[number] = make_thumbnail(frame)
        speed = WindowSpeed()
        if contact_frame is not None and probes:
            speed = slow_motion.measure_window_speed(
                self.timeline, contact_frame, probes, thumbnails, self.find_slow_segments
            )
        if speed.capture_fps:
            message = "%s is slow motion around frame %d, and is read with capture_fps=%g."
            log.info(message, self.path.name, contact_frame, speed.capture_fps)
        self._window_speeds.setdefault(contact_frame, speed)
        return pictures

    def _picked_frames(self, contact_frame: int | None, window: Window) -> list[int]:
        frames = self.window_frames(contact_frame, window)
        return [frames[pick] for pick in window.picks]

    def _frames_from(self, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Numbered frames with none missing, from `first` or earlier."""
        stamps, keyframes, joins = self.timeline.stamps, self.timeline.keyframes, self.timeline.joins
        if keyframes is None:
            with open_stream(self.path) as (container, stream):
                yield from enumerate(decode(container, stream, joins))
            return

        # A seek may land late in a transport stream, or on a keyframe that needs frames from before it.
        # Then the keyframe before is tried, and at last the start, where a fault can only be damage.
        earlier = [keyframe for keyframe in keyframes if keyframe <= stamps[first]][1:]
        number = first
        for target in [*reversed(earlier[-3:]), None]:
            forgiven = () if target is None else (av.FFmpegError,)
            with open_stream(self.path) as (container, stream), contextlib.suppress(*forgiven):
                if target is not None and joins:  # the file's own times may come twice
                    container.seek(keyframes[target], unsupported_byte_offset=True)
                elif target is not None:
                    container.seek(target, stream=stream)
                for frame in decode(container, stream, joins):
                    if frame.pts is not None and frame.pts < stamps[number]:
                        continue
                    if frame.pts != stamps[number]:
                        break
                    yield number, frame
                    number += 1
