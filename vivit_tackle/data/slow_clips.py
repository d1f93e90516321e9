"""Warns of training clips that move far more slowly than the others, as slow motion with no capture_fps does."""

import statistics
from collections.abc import Mapping

from vivit_tackle.errors import some
from vivit_tackle.progress import log
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.frame_differences import MIN_REAL_TIME_TORTUOSITY

_MAX_SLOW_RATIO = 0.6  # of a clip's tortuosity to that of a typical real-time clip
_MIN_REAL_TIME_FRACTION = 0.4  # of the clips: with fewer, the action itself may be slow


def warn_of_slow_clips(tortuosities: Mapping[Tackle, float | None]) -> None:
    """`tortuosities` has each clip's `Sight.tortuosity`."""
    measured = {tackle: value for tackle, value in tortuosities.items() if value is not None}
    real_time = [value for value in measured.values() if value > MIN_REAL_TIME_TORTUOSITY]
    if not real_time or len(real_time) < _MIN_REAL_TIME_FRACTION * len(measured):
        return
    threshold = _MAX_SLOW_RATIO * max(statistics.median(measured.values()), MIN_REAL_TIME_TORTUOSITY)
    if slow_clips := [str(tackle) for tackle, value in measured.items() if value < threshold]:
        log.warning(
            "%d clips move far more slowly than the others: %s. If they are slow motion, give their capture_fps.",
            len(slow_clips),
            some(slow_clips),
        )
