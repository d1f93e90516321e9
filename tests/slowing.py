"""Renders drills in slow motion, as a phone exports them."""

import numpy as np

from vivit_tackle.demo import drills
from vivit_tackle.video.writer import write_video

CONTACT, FRAME_COUNT = 40, 76  # in real frames of 1/30 s


def list_capture_times(factor, start=0, stop=FRAME_COUNT, ramp_length=0):
    """The real time of each exported frame, in 1/30 s. Times from `start` to `stop` are slowed by `factor`."""
    ramp_duration, times = ramp_length * (1 + 1 / factor) / 2 + 1e-6, [0.0]
    corners = [start - ramp_duration, start, stop - 1e-3, stop - 1e-3 + ramp_duration]
    while times[-1] < FRAME_COUNT - 1:
        times.append(round(times[-1] + np.interp(times[-1], corners, [1, 1 / factor, 1 / factor, 1]), 6))
    return np.array(times)


def render_drill_at(times, is_risky=True, seed=0):
    scene = drills.Scene.random(np.random.default_rng(seed))
    for time in times:
        yield from drills.render_drill(scene, is_risky, CONTACT - time, 1, np.random.default_rng(seed))


def write_drill(path, times, is_risky=True, seed=0):
    """Returns the contact frame."""
    write_video(path, render_drill_at(times, is_risky, seed))
    return int(np.searchsorted(times, CONTACT - 1e-3))
