"""Follows one athlete through a run of frames."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from vivit_tackle.athlete import choice
from vivit_tackle.athlete.choice import Pointer, Weights
from vivit_tackle.athlete.motion import Motion
from vivit_tackle.athlete.people import Person, Watcher
from vivit_tackle.athlete.pose import Pose, PoseNetwork
from vivit_tackle.athlete.track import Track
from vivit_tackle.video.frame import Frame, Square

# Raise it with any change to the crops or joints that a video gives. What was stored from videos is keyed on it.
FOLLOWER_VERSION = 2
MOST_AT_ONCE = 4  # threads that follow, since each holds 32 frames: 150 MB of 1080p, or 600 MB of 4K
_PULL, _FEW = 0.6, 0.02  # of the way to what moves; and of a square, too few changed pixels to go by
_WIDEST = 0.55  # reach of a crop, which then holds about the whole picture


def follow(
    frames: Sequence[Frame],
    network: PoseNetwork,
    weights: Weights,
    stride: int,
    pointer: Pointer | None = None,
    least: float = 0.25,
) -> Track:
    """Joints are read every `stride` frames. They count only if the `least` share of frames, by weight, has them."""
    watcher = Watcher(frames, Motion(frames), network, stride)
    person = choice.pointed_at(watcher, weights, pointer) if pointer else choice.liveliest(watcher, weights)
    scene = watcher.motion.cameras, frames[0].size
    track = Track.of(person, _squares(person, watcher.motion), *scene)
    if person and np.average(track.posed, weights=weights) >= least:
        share = 1.0 if pointer else choice.share_of_movement(person, watcher.motion, weights)
        return dataclasses.replace(track, share=share)
    return Track.of({}, choice.lone_mover(watcher.motion, weights, pointer), *scene)


def _squares(person: Person, motion: Motion) -> dict[int, Square]:
    """Before they are first seen and after they are lost, the square goes with what moves in it."""
    squares = {index: _framing(pose) for index, pose in person.items()}
    for last, onwards in ((min(person), -1), (max(person), 1)) if person else ():
        for index in range(last + onwards, len(motion.changed) if onwards > 0 else -1, onwards):
            (centre, reach), (turn, shift) = squares[index - onwards], motion.step(index - onwards, index)
            centre, reach = turn * centre + shift, abs(turn * reach)
            rows, columns = np.nonzero(motion.changed[index])
            offsets = (columns + 1j * rows) / motion.scale - centre
            near = offsets[np.abs(offsets) < reach]
            pull = _PULL * near.sum() / (len(near) + _FEW * (reach * motion.scale) ** 2)
            squares[index] = Square(centre + pull, reach)
    return squares


def _framing(pose: Pose) -> Square:
    """Between the hips and the middle of the joints in view, which are far apart in someone who is cut off."""
    middle = np.average(pose.joints, weights=pose.seen + 1e-3)
    return Square((pose.square.centre + middle) / 2, min(abs(pose.square.reach), _WIDEST))
