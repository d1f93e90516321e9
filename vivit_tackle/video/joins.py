"""Recordings that were joined end to end, so that the clock jumps. Transport and program streams allow it."""

import bisect
import itertools
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

_LONGEST_PAUSE = 10  # seconds. FFmpeg too takes a longer one for another clock.


class Stored(NamedTuple):
    """A packet of the video stream. Times are in ticks."""

    byte: int | None
    pts: int | None
    dts: int | None
    is_keyframe: bool
    is_shown: bool
    size: int  # bytes


class Join(NamedTuple):
    byte: int  # where a later recording starts
    shift: int  # the ticks to add from there on, so that all are on one clock


def mend_clock(packets: Sequence[Stored], tick: Fraction, restarts: Collection[int]) -> tuple[list[Stored], list[Join]]:
    """The packets on one steady clock, and the joins.

    A join is a keyframe from which another clock runs on. So is each index in `restarts`, whatever its clock.
    """
    timed = [(index, each.dts) for index, each in enumerate(packets) if each.dts is not None]

    def follows(earlier: int, later: int) -> bool:
        return 0 < (later - earlier) * tick <= _LONGEST_PAUSE

    jumps = [
        index
        for (_, before), (index, time), (_, after) in zip(timed, timed[1:], timed[2:], strict=False)
        if packets[index].is_keyframe and packets[index].byte is not None
        if not follows(before, time) and follows(time, after) and not follows(before, after)
    ]
    starts, shift = sorted({*jumps, *restarts}), 0
    mended, joins = list(packets[: starts[0] if starts else None]), []
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        # Where the last picture has no time, FFmpeg makes one up from the next recording's clock.
        last = [(each.pts, each.dts) for each in mended[-32:] if each.pts is not None and each.dts is not None]
        before = sorted({pts for pts, dts in last if follows(dts, pts + 1)}) or [0]
        step = min((later - earlier for earlier, later in itertools.pairwise(before)), default=1)
        first = min((each.pts for each in packets[start:end] if each.pts is not None), default=0)
        shift = before[-1] + step - first if start in jumps else shift
        joins.append(Join(packets[start].byte or 0, shift))
        mended += [each._replace(pts=moved(each.pts, shift), dts=moved(each.dts, shift)) for each in packets[start:end]]
    return mended, joins


def counts_anew(content: np.ndarray, byte: int) -> bool:
    """Whether a transport stream's packet here, and the table of programs just before it, are each the first."""
    for size, lead in ((188, 0), (192, 4), (204, 0)):
        heads = [bytes(content[at : at + 4]).ljust(4) for at in range(byte + lead, max(byte - 8 * size, 0), -size)]
        if len(heads) > 1 and all(head[0] == 0x47 for head in heads):
            firsts = [head for head in heads if head[3] & 0x0F == 0]
            return heads[0] in firsts and any(head[1:3] == b"\x40\0" for head in firsts)
    return False


def shift_at(joins: Sequence[Join], byte: int) -> int:
    passed = bisect.bisect_right(joins, byte, key=lambda join: join.byte)
    return joins[passed - 1].shift if passed else 0


def moved(time: int | None, shift: int) -> int | None:
    return None if time is None else time + shift
