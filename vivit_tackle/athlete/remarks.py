"""What a user is told of a followed tackle: its leans, and why its score may not be trusted."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vivit_tackle.athlete import posture
from vivit_tackle.athlete.track import Track
from vivit_tackle.errors import some
from vivit_tackle.progress import log
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.window import Window

UNLIKE = "This is unlike the clips that the model learnt from."
SMALL = "The athlete is too small in the picture. Film from nearer."
NOBODY = "Nobody could be followed, so the whole picture was used."
NO_JOINTS = "The athlete's joints could not be read."
NO_CUE = "No joints could be read, and this model goes by posture alone."
HIDDEN = "The athlete's trunk could not be made out at contact."
HIDDEN_AT_MIDPOINT = "The athlete's trunk could not be made out in the middle of the clip."
CONTESTED = "Much else moves, so the wrong person may have been followed. athlete_x and athlete_y say who."
SPEED_RAMP = "The slow motion changes speed near contact, so the timing of the frames is an estimate."

_LEAST_SHARE = 2 / 3  # of the movement: whoever has less may not be the athlete
_LEAST_CROP = 64  # pixels of the video along a side, in which the athlete stands about 45 tall


def described(tackle: Tackle, track: Track | None, window: Window) -> Tackle:
    if track is None:
        return tackle
    trunk, head = posture.leans(track, window.middle)
    return dataclasses.replace(tackle, trunk_lean=trunk, head_lean=head, warning=warning_of(track, window))


def join_warnings(*warnings: str | None) -> str | None:
    return " ".join(filter(None, warnings)) or None


def tell_of(tackles: Sequence[Tackle]) -> None:
    """Logs each warning, with the clips that have it."""
    for warning in sorted({each.warning for each in tackles if each.warning}):
        log.warning("%s Clips: %s.", warning, some([str(each) for each in tackles if each.warning == warning]))


def warning_of(track: Track, window: Window) -> str | None:
    if not track.has_joints:
        return NO_CUE if window.cues == "posture" else NO_JOINTS if track.is_followed else NOBODY
    if 2 * np.abs(track.squares[:, 1]).max() * track.longest < _LEAST_CROP:
        return SMALL
    if track.share < _LEAST_SHARE:
        return CONTESTED
    if posture.leans(track, window.middle)[0] is None:
        return HIDDEN if window.span == "contact" else HIDDEN_AT_MIDPOINT
    return None
