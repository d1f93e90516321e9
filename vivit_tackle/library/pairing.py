"""Which of a video's tackles a guess or a new row is of. It is `tackle.pair`, without opening every video."""

import contextlib
from collections.abc import Sequence

from vivit_tackle.errors import InputError
from vivit_tackle.library.records import Entry, Footage
from vivit_tackle.library.store import Library
from vivit_tackle.tackle import Tackle, pair
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND

_NEAR_AT_ANY_RATE = 15  # frames


def in_order(tackle: Tackle | Entry) -> float:
    """Sorts the tackles of one video by time."""
    return tackle.contact_frame or FRAMES_PER_SECOND * (tackle.contact_seconds or 0)


def paired(library: Library, video: Footage, rows: Sequence[Tackle], others: Sequence[Tackle]) -> dict[int, int]:
    """The index of each row's own among the others, which are in order of time.

    Rows that have only a name take the others in that order. If they name several athletes and are not just as many,
    nothing says who is who, and they take none.
    """
    near = range(-_NEAR_AT_ANY_RATE, _NEAR_AT_ANY_RATE + 1)
    frames = {each.contact_frame for each in others}
    marks = [row.contact_frame if row.has_contact else row.pred_fpoc_frame for row in rows]
    unplaced = {index for index, row in enumerate(rows) if not row.has_contact and row.pred_fpoc_frame is None}
    placed = [mark for index, mark in enumerate(marks) if index not in unplaced]
    is_plain = all(mark is not None and any(mark + by in frames for by in near) for mark in placed)
    pairs = None
    if not is_plain and any(each.has_contact for each in others):
        with contextlib.suppress(InputError):
            rate = next((each.capture_fps for each in (*rows, *others) if each.capture_fps), None)
            pairs = pair(rows, others, Video(library.videos / video.path, rate).time_of)
    if pairs is None:
        pairs = pair(rows, others, lambda each: (in_order(each) or each.pred_fpoc_frame or 0) / FRAMES_PER_SECOND)
    has_a_match = len(others) - len(pairs.keys() - unplaced) == len(unplaced)
    if len({rows[index].athlete for index in unplaced}) > 1 and not has_a_match:
        return {row: other for row, other in pairs.items() if row not in unplaced}
    return pairs
