"""Finds rows of one video that describe the same tackle."""

import dataclasses
import math
from collections.abc import Sequence

from vivit_tackle.errors import InputError
from vivit_tackle.tackle import Tackle, group_key
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND

MAX_GAP_SECONDS = 0.5  # of real time; closer contacts share at least half of their windows
_MIN_POINT_DISTANCE = 0.15  # between two athletes, as a fraction of the frame


def find_duplicates(rows: Sequence[Tackle], video: Video) -> list[tuple[Tackle, Tackle]]:
    """Returns (original, duplicate) pairs among the rows of `video`. The original comes earlier in `rows`.

    Rows with no contact or an invalid one, and the rows of an unreadable video, are left to the caller's own checks.
    """
    marked_rows = [row for row in rows if row.has_contact and not row.error]
    if len(marked_rows) < 2:
        return []
    originals: list[tuple[Tackle, float]] = []
    pairs = []
    for row in marked_rows:
        seconds = _compute_contact_seconds(row, video)
        if seconds is None:
            continue
        nearby = (other for other, other_seconds in originals if abs(seconds - other_seconds) < MAX_GAP_SECONDS + 1e-3)
        if original := next((other for other in nearby if not are_different_athletes(row, other)), None):
            pairs.append((original, row))
        else:
            originals.append((row, seconds))
    return pairs


def are_different_athletes(first: Tackle, second: Tackle) -> bool:
    """Compares `athlete` if both rows have one, and otherwise `athlete_x` and `athlete_y`."""
    if first.athlete and second.athlete:
        return group_key(first.athlete) != group_key(second.athlete)
    if first.point and second.point:
        return math.dist(first.point, second.point) >= _MIN_POINT_DISTANCE
    return False


def describe_duplicate(original: Tackle, duplicate: Tackle) -> str:
    conflict = " with the opposite class" if {original.label, duplicate.label} == {0, 1} else ""
    return (
        f"{duplicate} is listed twice, also {describe_location(original)}{conflict}: their contacts are within "
        f"{MAX_GAP_SECONDS} s. Delete one or, if they are two tackles, give each its own athlete."
    )


def describe_location(tackle: Tackle) -> str:
    """Returns "in row N" or, for a library's tackle, which has no row, "as VIDEO at frame N"."""
    return f"as {tackle}" if tackle.row is None else f"in row {tackle.row}"


def merge_duplicate(original: Tackle, duplicate: Tackle) -> Tackle:
    """Keeps the original's contact, and fills its empty identifying cells from the duplicate."""
    fields = ("athlete", "session", "clip_id", "pred_fpoc_frame")
    filled = {field: getattr(duplicate, field) for field in fields if getattr(original, field) is None}
    return dataclasses.replace(original, **filled).at(original.point or duplicate.point)


def _compute_contact_seconds(row: Tackle, video: Video) -> float | None:
    try:
        frame = video.contact_frame(row)
        return video.moment_of(frame) / FRAMES_PER_SECOND if frame is not None and frame < len(video) else None
    except InputError:
        return None
