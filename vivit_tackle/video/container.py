"""Opens a video file, with a decoder that reports damage instead of hiding it."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.container

from vivit_tackle.errors import InputError

MAX_PIXELS = 8192 * 8192
# PyAV 18 fails on tags that are not UTF-8 unless told not to. Later ones cope, and have no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
# Only formats that hold their own pictures: a playlist would open other files and addresses.
_CONTAINERS = "mov,matroska,mpegts,mpeg,avi,asf,flv,ogg,mxf,dv,gif,h264,hevc"
# YCgCo, constant luminance, ICtCp and their like, as ITU-T H.273 numbers them.
_ODD_COLOUR_MATRICES = (8, *range(10, 18))


@contextlib.contextmanager
def open_stream(path: Path, strict: bool = True) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Opens a local file, and gives it with its main video stream."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such video.")
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    try:
        # An absolute path, since FFmpeg takes "a:b.mp4" for a protocol.
        with av.open(str(path.absolute()), container_options=options, **_ANY_TAGS) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{path} holds no video that can be played. Export it again as MP4.")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise InputError(f"{path} is over the limit of 8192 x 8192 pixels. Export it at a lower resolution.")
            if stream.codec_context.colorspace in _ODD_COLOUR_MATRICES:
                raise InputError(f"{path} stores its colours in a way that cannot be converted. Export it as MP4.")
            stream.codec_context.thread_type = "NONE" if stream.name == "h264" else "SLICE"  # other ways lose errors
            stream.codec_context.options = {"err_detect": "explode" if strict else "0", "max_pixels": str(MAX_PIXELS)}
            yield container, stream
    except av.FFmpegError as error:
        raise damaged(path, error.strerror) from error


def as_fraction(rational: Any) -> Fraction:
    """A stream's rate or tick, which is 0 if it is unset. PyAV has its own type for these."""
    return Fraction(rational or 0)


def damaged(path: Path, cause: str | None) -> InputError:
    return InputError(f"{path} is damaged or is not a video ({cause}). Copy it again from its source.")


def demux(container: av.container.InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet]:
    # After the last packet, PyAV may try to flush a stream that first appeared mid-file, which it does not know.
    with contextlib.suppress(IndexError):
        yield from container.demux(*streams)
