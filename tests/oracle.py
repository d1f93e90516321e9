"""Says why a damaged copy of a numbered video gave another window than the whole video does.

The window is "wrong" unless it is, pixel for pixel, what a plain decode from start to end gives for one of these:

repainted  The right frames, whose changed bytes decode without an error.
retimed    Every frame is there, and the file gives them other times.
trimmed    The file starts later or ends earlier or both, or shows what an edit list hid, and has no sign of a loss.
misdated   As either of those two, but the times are out of order, and an edit list goes by them. FFmpeg itself writes
           such MP4s, when it joins clips or copies them from an AVI.

Nothing excuses a frame that is lost from the middle. Of the reader, only its conversion of a frame to RGB is used.
"""

import contextlib
import dataclasses
import difflib
import functools
import itertools

import av
import numpy as np

from tests.driving import NUMBERED, numbers
from vivit_tackle.video.container import _ANY_TAGS
from vivit_tackle.video.picture import to_square

_NEAR = np.arange(4)  # the numbered videos have up to three B-frames in a row


@dataclasses.dataclass
class Decoded:
    contents: list  # of the packets, in the order stored. An index is a place in this list.
    seconds: dict  # by index, of the packets to show, from the first keyframe on
    hidden: list  # the indices of the packets that FFmpeg finds outside the edit list
    frames: dict  # by index, in the decoder's order, of those with no error since their keyframe
    shows_loss: bool


def verdict(path, clip, contact, expected):
    whole, number_of = _whole(path.name)
    try:
        copy = _decode(path)
    except av.FFmpegError:
        return "wrong"
    origins = {index: number_of[origin] for index, origin in _origins(copy.contents, whole.contents).items()}
    frames = {origins.get(index): frame for index, frame in copy.frames.items()}

    def fits(choices):
        return all(
            any(number in frames and np.array_equal(picture, to_square(frames[number], 224)) for number in some)
            for picture, some in zip(clip, choices, strict=True)
        )

    if fits([[number] for number in expected]):
        untouched = {number_of[index]: frame for index, frame in whole.frames.items()}
        changed = not np.array_equal(clip, [to_square(untouched[number], 224) for number in expected])
        return "repainted" if changed else "wrong"

    shown = sorted((origins[index], at) for index, at in copy.seconds.items() if index in origins)
    if len(shown) <= contact:
        return "wrong"
    order, times = (np.array(each) for each in zip(*shown, strict=True))
    in_order = (np.diff(times) > 0).all()
    true_times = np.sort([*whole.seconds.values()])
    first, last = _ends(path.name)
    # Where the times are out of order, counting the frames is as good a reading as sorting the times.
    for timeline in [times] if in_order else [np.sort(times), true_times[order]]:
        picks = _nearest(timeline, contact)
        reach = picks[-1].max()
        trimmed = order[0] != first or (reach == len(order) - 1 and order[-1] != last)
        missing = set(range(order[0], order[reach])) - set(order)
        at_an_edit = {origins.get(index) for index in copy.hidden} & {*order[0] + _NEAR, *order[-1] - _NEAR}
        unbroken = not missing or (not in_order and not copy.shows_loss and missing <= at_an_edit)
        if unbroken and not (trimmed and copy.shows_loss) and fits([order[some] for some in picks]):
            return "misdated" if not in_order else "trimmed" if trimmed else "retimed"
    return "wrong"


def _nearest(seconds, contact):
    """For each of the window's moments the nearest frame, or those that tie to half a millisecond."""
    distances = np.abs(seconds - seconds[contact] - np.arange(-15, 17)[:, None] / 30)
    return [
        np.array([contact]) if k == 15 else np.flatnonzero(row < row.min() + 5e-4) for k, row in enumerate(distances)
    ]


def _origins(contents, originals):
    """By a packet's index, that of the packet that it was before the damage."""
    runs = difflib.SequenceMatcher(None, contents, originals, autojunk=False).get_opcodes()
    if len(contents) == len(originals):
        runs = [("replace", 0, len(contents), 0, len(originals))]
    return {a + k: b + k for _, a, a_end, b, b_end in runs for k in range(min(a_end - a, b_end - b))}


@functools.cache
def _whole(name):
    """With the frames that an edit list hides, and by a packet's index the number that its frame shows."""
    whole = _decode(NUMBERED / name, ignore_editlist="1")
    return whole, {index: numbers(to_square(frame, 64)[None])[0] for index, frame in whole.frames.items()}


@functools.cache
def _ends(name):
    shown = [_whole(name)[1][index] for index in _decode(NUMBERED / name).seconds]
    return min(shown), max(shown)


@contextlib.contextmanager
def _warnings():
    level = av.logging.get_level()
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(True)


def _decode(path, **options):
    with _warnings() as log, av.open(path, options=options, **_ANY_TAGS) as container:
        stream, kind = container.streams.best("video"), container.format.name
        packets = list(itertools.takewhile(lambda packet: packet.size, container.demux(stream)))
        timed = [(index, packet) for index, packet in enumerate(packets) if None not in (packet.pts, packet.dts)]
        start = next((index for index, packet in timed if packet.is_keyframe), 0)
        shown = [(index, packet) for index, packet in timed if index >= start and not packet.is_discard]
        signs_of_loss = [
            any(source == kind for _, source, _ in log),
            any(abs(packet.pts - packet.dts) * packet.time_base > 1 for _, packet in timed),
            kind == "mpegts" and not _is_whole_transport_stream(path, len(packets)),
        ]
        return Decoded(
            [bytes(packet) for packet in packets],
            {index: float(packet.pts * packet.time_base) for index, packet in shown},
            [index for index, packet in timed if packet.is_discard],
            _sound_frames(stream, packets),
            any(signs_of_loss),
        )


def _sound_frames(stream, packets):
    codec = stream.codec_context
    codec.thread_count, codec.options, codec.copy_opaque = 1, {"err_detect": "explode"}, True
    frames, spoilt, sound = [], set(), False
    for index, packet in enumerate(packets):
        packet.opaque, sound = (index,), (sound or packet.is_keyframe) and not packet.is_corrupt
        try:
            frames += codec.decode(packet)
        except av.FFmpegError:
            sound = False
        if not sound:
            spoilt.add(index)
    frames += codec.decode(None)
    return {frame.opaque[0]: frame for frame in frames if frame.opaque[0] not in spoilt and not frame.is_corrupt}


def _is_whole_transport_stream(path, frames):
    """Each packet has its mark, the video's are counted without a gap, and as many start a frame as were read."""
    content = path.read_bytes()
    heads = [content[at : at + 4] for at in range(0, len(content), 188)]
    if len(content) % 188 or any(head[0] != 0x47 for head in heads):
        return False
    video = [head for head in heads if int.from_bytes(head[1:3]) & 0x1FFF == 0x100]
    counted = all((later[3] - head[3]) % 16 == 1 for head, later in itertools.pairwise(video))
    return counted and sum(head[1] >> 6 & 1 for head in video) == frames
