"""A video's packets, listed without decoding them, as far as the file is whole.

FFmpeg reads on past damage, and the frames that it loses would shift the numbers of all later ones. Each format betrays
such a hole in its own way. In MP4, FFmpeg drops a frame whose time is spoilt, and the edit list of a broken index.
"""

import bisect
import dataclasses
import itertools
from collections.abc import Iterable

import av
import av.container
import numpy as np

from vivit_tackle.video.container import as_fraction, demux
from vivit_tackle.video.joins import Join, Stored, counts_anew, mend_clock, moved

# Packets are stored out of display order, so a cut file may have holes among its last few frames.
REORDERED_FRAMES = 8
# H.264 spends a byte on every 8,000 to 30,000 pixels only to say that they are as they were.
_PIXELS_A_BYTE = 6_000
# The first bytes of what Matroska may put between blocks: a cluster, cues, tags, padding, a block group or its fields.
_BETWEEN_BLOCKS = b"\x1f\x1c\x12\xec\xa0\x9b\xfa\xfb\xa4\x75"
_PROGRAM_TABLE_IDS = (0x00, 0x02, 0x42)  # a transport stream's PAT, PMT and SDT


@dataclasses.dataclass(frozen=True)
class Packets:
    stamps: list[int | None]  # of those to show, in the order stored, in ticks
    keyframes: dict[int, int]  # the byte of each, by its stamp, rising
    joins: list[Join]
    cut: bool  # the file stops short
    holed: bool  # frames are lost after these, so no later one can be numbered
    empty: frozenset[int | None]  # the stamps of those that are too small to change the picture
    ends_mid_group: bool  # every frame is whole, but the last group of pictures lacks B-frames


@dataclasses.dataclass
class _Notes:
    """What one pass over a file shows. An index is a count of the frames stored before a packet."""

    video: list[Stored] = dataclasses.field(default_factory=list)
    corrupt: list[int] = dataclasses.field(default_factory=list)  # indices
    skipped: list[tuple[int, range]] = dataclasses.field(default_factory=list)  # indices, and the bytes before a packet
    ends_corrupt: bool = False
    read_to: int = 0  # bytes
    end: float = 0.0  # seconds, of any stream


def scan(container: av.container.InputContainer, stream: av.VideoStream) -> Packets:
    kind, notes = container.format.name.partition(",")[0], _read(container, stream)
    content, video, joins = np.memmap(container.name, mode="r"), notes.video, list[Join]()
    if kind in ("mpegts", "mpeg"):
        near_a_break = {at for index in notes.corrupt for at in range(index, min(index + 3, len(video)))}
        restarts = [at for at in near_a_break if video[at].is_keyframe and counts_anew(content, video[at].byte or 0)]
        video, joins = mend_clock(video, as_fraction(stream.time_base), restarts)
    stamps = [each.pts for each in video if each.is_shown]
    keyframes = dict(sorted((each.pts, each.byte or 0) for each in video if each.is_keyframe and each.pts is not None))
    indices = itertools.accumulate((each.is_shown for each in video), initial=0)
    times = [(at, each.dts, _shown_at(each)) for at, each in zip(indices, video, strict=False) if each.dts is not None]

    everywhere = range(len(stamps))
    # Formats differ on whether the duration counts from 0 or from the first frame, so the shorter is taken.
    reaches_end = bool(joins) or not 0 < notes.end < (container.duration or 0) / av.time_base - 0.5
    lacks_bytes = _lacks_bytes(content, kind, notes.read_to)

    holes: Iterable[int] = ()
    if kind == "mpegts" and notes.skipped:
        hidden, starts_late = _hides_frames(content, stream.id, notes), stamps[:1] != list(keyframes)[:1]
        even = _even_times(video, joins) if joins else stamps
        holes = [0] if hidden and starts_late else _with_gap(even, everywhere if hidden else notes.corrupt)
    elif kind == "matroska":
        gone_from_middle = lacks_bytes and reaches_end and container.duration
        jumps = sorted(_jumps(notes.skipped) + _unread_blocks(content, notes.skipped))
        holes = _with_gap(stamps, everywhere if gone_from_middle else jumps)
    elif kind == "mov":
        longest_wait = 4 * REORDERED_FRAMES * np.diff([decoded for _, decoded, _ in times]).max(initial=0)
        unedited = not reaches_end and len(times) == len(stream.index_entries) < stream.frames
        # The first keyframe is in the index and cannot be read, so decoding would start at the next.
        headless = any(
            entry.is_keyframe > each.is_keyframe for entry, each in zip(stream.index_entries, video[:1], strict=False)
        )
        holes = [
            index for index, decoded, shown in times if unedited or headless or abs(shown - decoded) > longest_wait > 0
        ]
    elif kind == "avi" and max((decoded for _, decoded, _ in times), default=0) < stream.frames - 1:
        holes = _jumps(notes.skipped)  # it has no times in which a gap could show, but it counts its frames
    elif kind == "mpeg":
        holes = _late(times, float(as_fraction(stream.time_base) * as_fraction(stream.average_rate)))
    hole = next(iter(holes), None)
    cut = notes.ends_corrupt or lacks_bytes or not reaches_end or hole is not None
    most = stream.codec_context.width * stream.codec_context.height / _PIXELS_A_BYTE
    empty = frozenset(each.pts for each in video if each.size < most and not each.is_keyframe)
    ends_mid_group = kind in ("mpegts", "mpeg") and _lacks_final_b_frames(video)
    return Packets(stamps[:hole], keyframes, joins, cut, hole is not None, empty, ends_mid_group)


def _read(container: av.container.InputContainer, stream: av.VideoStream) -> _Notes:
    notes, index = _Notes(), 0
    for packet in filter(lambda packet: packet.size, demux(container)):
        notes.ends_corrupt = packet.is_corrupt
        if packet.is_corrupt:
            notes.corrupt.append(index)
        if packet.pos is not None:
            notes.skipped.append((index, range(notes.read_to or packet.pos, packet.pos)))
            notes.read_to = max(packet.pos, notes.read_to) + packet.size
        at = packet.dts if packet.pts is None else packet.pts
        if at is not None and packet.time_base:
            notes.end = max(notes.end, float((at + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index:
            kind = packet.is_keyframe, not packet.is_discard
            notes.video.append(Stored(packet.pos, packet.pts, packet.dts, *kind, packet.size))
            index += not packet.is_discard
    return notes


def _shown_at(packet: Stored) -> int:
    return packet.dts or 0 if packet.pts is None else packet.pts


def _lacks_bytes(content: np.ndarray, kind: str, read_to: int) -> bool:
    if kind == "mpegts":
        return _is_transport_stream_truncated(content)
    # In Matroska the Segment's size follows its id. Writers give it in eight bytes, all ones if they do not know it.
    stated = int.from_bytes(bytes(content[:256]).partition(b"\x18\x53\x80\x67\x01")[2][:7])
    unfinished = bytes(content[read_to + 4 :][:1]) in (b"\x1f", b"\xa0", b"\xa3")  # a cluster or block after the last
    return kind == "matroska" and (unfinished if stated == 2**56 - 1 else len(content) < stated)


def _is_transport_stream_truncated(content: np.ndarray) -> bool:
    """Whether it ends inside a packet, or with a program table, which a muxer writes only ahead of more frames.

    Zero padding is ignored. It starts at the first offset with 204 zero bytes, since every packet has a sync byte.
    """
    last_offset = len(content) - 204
    if last_offset > 0 and not content[last_offset:].any():
        content = content[: bisect.bisect(range(last_offset), False, key=lambda at: not content[at : at + 204].any())]
    for packet_size, sync_offset in ((188, 0), (192, 4), (204, 0)):
        packet_count = min(len(content) // packet_size, 4)
        packets = content[len(content) - packet_count * packet_size :].reshape(-1, packet_size)[:, sync_offset:]
        if packet_count and (packets[:, 0] == 0x47).all():
            _, pid_high, _, flags, pointer, table_id, syntax = packets[-1, :7].tolist()
            starts_section = pid_high & 0x40 and flags & 0x30 == 0x10 and pointer == 0 and syntax & 0x80
            return bool(starts_section and table_id in _PROGRAM_TABLE_IDS)
    return True


def _lacks_final_b_frames(video: list[Stored]) -> bool:
    """Whether the last packets are evenly spaced in decoding order, but leave a gap in presentation order.

    A reference frame is stored before the B-frames that precede it, so truncation between them leaves that gap.
    """
    tail = [(each.dts, each.pts) for each in video[-4 * REORDERED_FRAMES :]]
    if len(tail) < 2 * REORDERED_FRAMES or any(None in timestamps for timestamps in tail):
        return False
    decoding_gaps, presentation_gaps = np.diff(np.sort(np.array(tail), axis=0), axis=0).T
    max_gap = 1.5 * np.median(decoding_gaps)
    has_gap = presentation_gaps[-REORDERED_FRAMES:].max() > max_gap
    return bool(has_gap and decoding_gaps.max() <= max_gap)


def _hides_frames(content: np.ndarray, pid: int, notes: _Notes) -> bool:
    """Whether a transport stream has a packet without its sync byte, or starts a few more frames than were read."""
    for size, at in ((188, 188), (192, 196), (204, 204)):  # from the second packet: FFmpeg may pass over the first
        sync, high, low = (content[notes.skipped[0][1].stop % size + at + k :: size] for k in range(3))
        if (sync[: notes.read_to // size - 1] == 0x47).all():
            starts = np.sum((high[: len(low)] == 0x40 | pid >> 8) & (low == pid & 0xFF))
            return bool(0 < starts - len(notes.video) < len(notes.video) / 30)  # some files start every field anew
    return True


def _unread_blocks(content: np.ndarray, skipped: list[tuple[int, range]]) -> list[int]:
    """Where Matroska has more than a block's header between two packets, and it is nothing that belongs there."""
    exact = all(len(span) >= 6 for _, span in skipped[1:])  # laced or compressed blocks hide where they end
    return [index for index, span in skipped if exact and len(span) > 13 and content[span[4]] not in _BETWEEN_BLOCKS]


def _jumps(skipped: list[tuple[int, range]]) -> list[int]:
    """Where more bytes were passed over than any header takes."""
    headers = 64 + 4 * np.median([len(span) for _, span in skipped] or [0])
    return [index for index, span in skipped if len(span) > headers]


def _with_gap(stamps: list[int | None], indices: Iterable[int]) -> Iterable[int]:
    """Those around which frames are missing in time."""
    reach = 2 * REORDERED_FRAMES
    for index in indices:
        first = max(index - 2 * reach, 0)
        gaps = np.diff(sorted(stamp for stamp in stamps[first : index + 2 * reach] if stamp is not None))
        near = gaps[max(index - first - reach, 0) : index - first + reach]
        if len(near) and near.max() > 1.5 * np.median(gaps):
            yield index


def _even_times(video: list[Stored], joins: list[Join]) -> list[int | None]:
    """The times of decoding, with none passing at a join. Those of display have gaps where a recording was cut off."""
    seams, times, paused = {join.byte for join in joins}, [], 0
    for index, packet in enumerate(video):
        if index and packet.byte in seams:
            paused += (packet.dts or 0) - (video[index - 1].dts or 0)
        times.append(moved(packet.dts, -paused))
    return times


def _late(times: list[tuple[int, int, int]], frames_a_tick: float) -> Iterable[int]:
    """Where, at a fixed rate, more time passes than the frames fill. Film on a DVD is stretched by a quarter."""
    for (index, time, _), (later_index, later, _) in itertools.pairwise(times):
        if (later - time) * frames_a_tick > 1.3 * (later_index - index) + 2:
            yield index
