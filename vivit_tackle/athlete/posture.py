"""What a track says of the body: how it leans, and the measures that a classifier learns from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vivit_tackle.athlete.skeleton import ANKLES, EARS, HIPS, JOINTS, KNEES, NOSE, PARTS, SHOULDERS
from vivit_tackle.athlete.track import Track
from vivit_tackle.missing import mean, sd

ANGLES = 7
OWN_AXES = 1  # the index of that view in `of_window`
_UP = np.array([0, -1, 0])
_AT_CONTACT = 2  # frames on either side
_OF_JOINT = np.array([[joint in part for part in PARTS.values()] for joint in range(JOINTS)], float)
_PAIRS = np.triu_indices(JOINTS, 1)


class Measures(NamedTuple):
    values: Float[np.ndarray, "... measures"]  # NaN where a joint is missing
    parts: Float[np.ndarray, "measures parts"]  # the share of each that belongs to each part of the body


def leans(track: Track, index: int) -> tuple[int | None, int | None]:
    """Of the trunk and of the head around one frame, in degrees from upright. 90 is level, and more is downwards."""
    near = _angles(track[max(index - _AT_CONTACT, 0) : index + _AT_CONTACT + 1]).values[:, :2]
    trunk, head = (round(np.degrees(np.nanmedian(each))) if np.isfinite(each).any() else None for each in near.T)
    return trunk, head


def over_time(track: Track) -> dict[str, Measures]:
    """Several views of the body in each frame. None depends on where the athlete is in the picture, or how large."""
    half_sizes = track.squares[:, 1:]
    turns = track.cameras[:, :1]
    size = np.abs(half_sizes / turns)
    steady = track.steady_joints()
    with np.errstate(invalid="ignore"):
        flat = (steady - mean(steady[:, HIPS], axis=1)[:, None]) / size
        moves = speed(steady) / size
    first, second = _PAIRS
    of_pair = (_OF_JOINT[first] + _OF_JOINT[second]) / 2
    body_offsets: np.ndarray = track.body[:, first] - track.body[:, second]
    flat_offsets: np.ndarray = flat[:, first] - flat[:, second]
    return {
        "picture": _by_joint(flat.real, flat.imag),
        "own": _by_joint(*_in_own_axes(track.body)),
        "metres": Measures(np.linalg.norm(body_offsets, axis=-1), of_pair),
        "apart": Measures(np.abs(flat_offsets), of_pair),
        "speed": _by_joint(moves.real, moves.imag, np.abs(moves)),
        "angles": _angles(track),
    }


def of_window(track: Track) -> list[Measures]:
    """Each view's mean in each quarter of the window and, where it has few measures, their spread and extremes too."""

    def summed_up(each: Measures, pieces: int, *summaries: Callable[[np.ndarray], np.ndarray]) -> Measures:
        values = [*map(mean, np.array_split(each.values, pieces)), *(summary(each.values) for summary in summaries)]
        return Measures(np.concatenate(values), np.tile(each.parts, (len(values), 1)))

    views, ranges = over_time(track), (sd, np.fmin.reduce, np.fmax.reduce)
    return [
        *(summed_up(views[name], 4, *ranges) for name in ("picture", "own", "speed")),
        *(summed_up(views[name], 4) for name in ("metres", "apart")),
        summed_up(views["angles"], 7, *ranges),  # the middle seventh is around the paper's contact
    ]


def speed(values: np.ndarray) -> np.ndarray:
    """The change in a frame."""
    return np.gradient(values, axis=0) if len(values) > 1 else 0 * values


def _by_joint(*columns: np.ndarray) -> Measures:
    return Measures(np.hstack(columns), np.tile(_OF_JOINT, (len(columns), 1)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _in_own_axes(body: Float[np.ndarray, "time joints 3"]) -> Float[np.ndarray, "3 time joints"]:
    """To the athlete's left, up their back and ahead of them, which are the same from wherever they are filmed."""
    up = _unit(mean(body[:, SHOULDERS], axis=1))
    widths: list[np.ndarray] = [body[:, left] - body[:, right] for left, right in (SHOULDERS, HIPS)]
    across = mean(np.stack(widths))
    ahead = _unit(np.cross(across, up))
    return np.einsum("tjc,atc->atj", body, np.stack([np.cross(up, ahead), up, ahead]))


def _angles(track: Track) -> Measures:
    """From upright: the trunk, the neck, the gaze, the thighs and the shins. Then the neck and gaze from the trunk."""
    nose, knees, ankles = (mean(track.body[:, joints], axis=1) for joints in ([NOSE], KNEES, ANKLES))
    ears, shoulders = (track.body[:, joints].mean(axis=1) for joints in (EARS, SHOULDERS))  # one alone is off-centre
    neck, gaze = ears - shoulders, nose - ears  # the hips are at 0
    pairs = [(line, _UP) for line in (shoulders, neck, gaze, -knees, knees - ankles)]
    pairs += [(neck, shoulders), (gaze, shoulders)]
    angles = [np.arccos((_unit(one) * _unit(other)).sum(axis=-1).clip(-1, 1)) for one, other in pairs]
    owners = [SHOULDERS[0], NOSE, NOSE, KNEES[0], KNEES[0], NOSE, NOSE]
    return Measures(np.stack(angles, axis=1), _OF_JOINT[owners])
