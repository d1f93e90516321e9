"""SMPTE timecode cells, HH:MM:SS:FF. FF counts frames, so the conversion needs the video's frame rate."""

import dataclasses
import re
import unicodedata
from fractions import Fraction

import numpy as np

from vivit_tackle.errors import InputError
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.container import open_stream
from vivit_tackle.video.timeline import Timeline
from vivit_tackle.video.video import Video

_PATTERN = re.compile(r"(\d{1,2})[:;]([0-5]?\d)[:;]([0-5]?\d)([:;])(\d{1,3})")
_NTSC_FACTOR = Fraction(1000, 1001)
_INTERVAL_TOLERANCE = 0.3  # relative to the median frame interval; a longer interval spans dropped frames


@dataclasses.dataclass(frozen=True)
class Timecode:
    hours: int
    minutes: int
    seconds: int
    frames: int
    is_drop_frame: bool

    def __str__(self) -> str:
        separator = ";" if self.is_drop_frame else ":"
        return f"{self.hours:02}:{self.minutes:02}:{self.seconds:02}{separator}{self.frames:02}"

    def compute_seconds(self, frame_rate: Fraction) -> Fraction:
        """Returns the time since 00:00:00:00. Raises an InputError if the timecode does not exist at `frame_rate`."""
        nominal_rate = max(round(frame_rate), 1)
        if self.frames >= nominal_rate:
            raise InputError(f"its frame field is {self.frames}; expected 0 to {nominal_rate - 1}")
        minute_count = 60 * self.hours + self.minutes
        frame_count = (60 * minute_count + self.seconds) * nominal_rate + self.frames
        if not self.is_drop_frame:
            return frame_count / frame_rate
        if nominal_rate % 30:
            raise InputError("drop-frame timecode (;) exists only for 29.97 fps and its multiples")
        # Drop-frame numbering skips the first labels of every minute, except of every tenth minute.
        skipped_per_minute = nominal_rate // 15
        if self.minutes % 10 and self.seconds == 0 and self.frames < skipped_per_minute:
            raise InputError("drop-frame numbering skips that frame label")
        frame_count -= skipped_per_minute * (minute_count - minute_count // 10)
        return frame_count / (nominal_rate * _NTSC_FACTOR)


def parse_timecode(text: str) -> Timecode | None:
    """Returns None if `text` is not a timecode. A semicolon before the frame field means drop-frame."""
    match = _PATTERN.fullmatch(unicodedata.normalize("NFKC", text))
    if not match:
        return None
    hours, minutes, seconds, separator, frames = match.groups()
    return Timecode(int(hours), int(minutes), int(seconds), int(frames), is_drop_frame=separator == ";")


def resolve_timecode(row: Tackle, video: Video) -> Tackle:
    """Replaces the row's `contact_timecode` by `contact_frame`.

    If the row already has a frame, the timecode becomes `contact_seconds`, which `Video.contact_frame` checks against
    that frame.
    """
    timecode = parse_timecode(row.contact_timecode or "")
    if timecode is None:
        return row
    frame = _find_frame(timecode, video)
    if row.contact_frame is None:
        return dataclasses.replace(row, contact_timecode=None, contact_frame=frame)
    return dataclasses.replace(row, contact_timecode=None, contact_seconds=video.seconds_of(frame))


def _find_frame(timecode: Timecode, video: Video) -> int:
    """The timecode counts from 00:00:00:00 at the first frame, or from the start timecode that the file stores."""
    timeline, start = video.timeline, _read_start_timecode(video)
    frame_rate = _estimate_frame_rate(timeline)
    try:
        offsets = [timecode.compute_seconds(frame_rate)]
        if start:
            # A spreadsheet user may type : for ;. The file's own numbering applies to its own timecode.
            source_timecode = dataclasses.replace(timecode, is_drop_frame=start.is_drop_frame)
            offsets.append(source_timecode.compute_seconds(frame_rate) - start.compute_seconds(frame_rate))
    except InputError as error:
        raise InputError(
            f"timecode {timecode} does not fit {video.path}, which has {float(frame_rate):.4g} fps: {error}. "
            "Correct it, or write the time in seconds."
        ) from error
    end = timeline.duration - 1 / (2 * frame_rate)
    frames = sorted({timeline.nearest(offset) for offset in offsets if 0 <= offset <= max(end, Fraction(0))})
    if len(frames) > 1:
        raise InputError(
            f"timecode {timecode} is frame {frames[0]} of {video.path} from its start timecode {start}, and frame "
            f"{frames[1]} from 00:00:00:00. Write the frame number instead."
        )
    if not frames:
        origin = f"00:00:00:00, or from the file's start timecode {start}" if start else "00:00:00:00"
        raise InputError(
            f"{video.path} lasts {float(timeline.duration):.2f} s, so timecode {timecode} is past the end. "
            f"Count from {origin}, and not from the start of an editor's timeline."
        )
    return frames[0]


def _read_start_timecode(video: Video) -> Timecode | None:
    """Returns None if the file stores none, or 00:00:00:00."""
    with open_stream(video.path) as (container, stream):
        start = parse_timecode(stream.metadata.get("timecode") or container.metadata.get("timecode") or "")
    return start if start and any((start.hours, start.minutes, start.seconds, start.frames)) else None


def _estimate_frame_rate(timeline: Timeline) -> Fraction:
    """Averages the typical frame intervals: one alone may be rounded to a millisecond, as in Matroska."""
    intervals = np.diff(timeline.stamps)
    if not len(intervals):
        return Fraction(30)
    median = np.quantile(intervals, 0.5, method="lower")
    typical = intervals[np.abs(intervals - median) <= _INTERVAL_TOLERANCE * median]
    return len(typical) / (int(typical.sum()) * timeline.tick)
