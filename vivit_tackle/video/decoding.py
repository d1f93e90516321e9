"""Decodes a video, and raises at the first sign of a damaged picture.

The decoder is set to fail at any fault, since it would otherwise hide damage. Three faults harm no picture, and are let
pass: bad metadata beside a picture, a reference to a frame that a trim cut off, and a packet count that starts again.
"""

import errno
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import av.bitstream
import av.container

from vivit_tackle.video.container import demux, open_stream
from vivit_tackle.video.joins import Join, moved, shift_at

_METADATA_UNITS = {"h264": "6", "hevc": "39|40"}  # SEI, as each standard numbers its units
_CLOSED_KEYFRAMES = "pass_types=5"  # H.264's IDR pictures, after which nothing refers to an earlier frame
_OPENING = 32  # packets after any other keyframe, which may still do so
_MOST_LOST_REFERENCES = 2  # more faults than these are damage


def decode(
    container: av.container.InputContainer, stream: av.VideoStream, joins: Sequence[Join] = ()
) -> Iterator[av.VideoFrame]:
    """From the next keyframe on."""
    packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, demux(container, stream))
    whole = _whole(_on_one_clock(packets, joins) if joins else packets, {join.byte for join in joins})
    opening: list[av.Packet] = []
    faults = 0
    for count, packet in enumerate(whole):
        if count < _OPENING:
            opening.append(packet)
        try:
            frames = _despite_metadata(stream, packet)
        except av.InvalidDataError:
            faults += 1
            is_early = count < _OPENING and faults <= _MOST_LOST_REFERENCES
            if not is_early or stream.name != "h264" or _units(stream, opening[0], _CLOSED_KEYFRAMES):
                raise
            frames = _despite_trim(Path(container.name), opening)
        yield from _checked(frames)


def _on_one_clock(packets: Iterable[av.Packet], joins: Sequence[Join]) -> Iterator[av.Packet]:
    shift = 0
    for packet in packets:
        shift = shift if packet.pos is None else shift_at(joins, packet.pos)
        packet.pts, packet.dts = moved(packet.pts, shift), moved(packet.dts, shift)
        yield packet


def _whole(packets: Iterator[av.Packet], seams: set[int]) -> Iterator[av.Packet]:
    """A transport stream counts its packets, and FFmpeg blames the last ones before a recording that counts anew."""
    for packet in packets:
        ahead = list(itertools.islice(packets, 2)) if packet.is_corrupt and seams else []
        if packet.is_corrupt and not any(each.pos in seams for each in ahead):
            raise _part_missing()
        yield from (packet, *ahead)


def _despite_metadata(stream: av.VideoStream, packet: av.Packet) -> list[av.VideoFrame]:
    """The decoder reads metadata before the picture, so after a fault in it the picture can be given again."""
    metadata = _METADATA_UNITS.get(stream.name or "")
    try:
        return stream.decode(packet)
    except av.InvalidDataError:
        if not metadata or not _units(stream, packet, f"pass_types={metadata}"):
            raise
    return [frame for bare in _units(stream, packet, f"remove_types={metadata}") for frame in stream.decode(bare)]


def _despite_trim(path: Path, opening: Sequence[av.Packet]) -> list[av.VideoFrame]:
    """The frames that the last packet would have brought out, if a forgiving decoder has to patch no picture so far."""
    with open_stream(path, strict=False) as (_, forgiving):
        for packet in opening:
            frames = _checked(forgiving.decode(_copy(packet)))
        _checked(forgiving.decode(None))
    hidden = {packet.pts for packet in opening if packet.is_discard}
    return [frame for frame in frames if frame.pts not in hidden]


def _units(stream: av.VideoStream, packet: av.Packet, choice: str) -> list[av.Packet]:
    """The packet with a choice of its units, or none if nothing is left."""
    sieve = av.bitstream.BitStreamFilterContext(f"filter_units={choice}", stream)
    return [each for each in sieve.filter(_copy(packet)) if each.size] if packet.size else []


def _copy(packet: av.Packet) -> av.Packet:
    """An edit list does not hide it, so damage to it shows."""
    copy = av.Packet(packet.size)
    copy.update(bytes(packet))
    copy.pts, copy.dts, copy.time_base, copy.is_keyframe = packet.pts, packet.dts, packet.time_base, packet.is_keyframe
    return copy


def _checked(frames: list[av.VideoFrame]) -> list[av.VideoFrame]:
    if any(frame.is_corrupt for frame in frames):
        raise _part_missing()
    return frames


def _part_missing() -> av.InvalidDataError:
    return av.InvalidDataError(errno.EIO, "part of a frame is missing")
