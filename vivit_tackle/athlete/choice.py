"""Who the athlete is: the person at a given point, or else the one who moves most as contact comes."""

import dataclasses
import itertools
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float

from vivit_tackle.athlete.motion import Changed, Motion
from vivit_tackle.athlete.people import CLEAR, Person, Watcher, is_real
from vivit_tackle.athlete.pose import Pose
from vivit_tackle.video.frame import Square

Weights = Float[np.ndarray, "time"]  # how much each frame says of who the athlete is

_ATTEMPTS = 6
_RIVAL = 0.35  # of the movement of the best person so far: what moves less is not looked at
_LEAST_CHANGE = 1e-4  # of the picture's pixels
_JOINING = 0.04  # of the longer side: changes that are nearer are of one thing
_LEAST_REACH = 20  # pixels of the small picture, for something that has no joints to be taken for the athlete
_ON_BODY, _BESIDE = 0.3, 0.9  # how far a point is from a joint, in the reach of that person's square
_RESTLESS, _SEARCHED = 0.005, (0.3, 0.14)  # a share of the pixels that change; and the reaches that are then tried
_REACHES = (0.04, 0.065, 0.1, 0.16, 0.26, 0.42, 0.65)  # of the squares that are tried around a point


@dataclasses.dataclass(frozen=True)
class Pointer:
    """A place on the athlete, and the index of the frame that it is of."""

    index: int
    place: complex


@dataclasses.dataclass(frozen=True)
class Mover:
    """A patch of changed pixels in one frame."""

    index: int
    square: Square
    pixels: float


def liveliest(watcher: Watcher, weights: Weights) -> Person:
    """The person whose speed, by their size in the picture, is greatest."""
    found = list(_movers(watcher, weights, _RIVAL)) or _anywhere(watcher, weights)
    return max(found, key=lambda each: each[0], default=(0, {}))[1]


def pointed_at(watcher: Watcher, weights: Weights, pointer: Pointer) -> Person:
    """Whoever is at the point, or else just beside it. One who is hidden in that frame may be followed up to it."""

    def off(person: Person) -> float:
        last = min(person, key=lambda index: abs(index - pointer.index))
        turn, shift = watcher.motion.step(pointer.index, last)
        return _distance(person[last], turn * pointer.place + shift)

    guesses = (Square(pointer.place + 1j * down * reach, reach) for reach in _REACHES for down in (0, 0.5, -0.5))
    poses = filter(None, (watcher.find(pointer.index, [guess]) for guess in guesses))
    best = max(poses, key=lambda pose: pose.clarity - _distance(pose, pointer.place), default=None)
    found = list(filter(is_real, [watcher.trace(pointer.index, best)] if best else []))
    if not found or off(found[0]) > _ON_BODY:
        found += [person for _, person in _movers(watcher, weights, rival=0)]
    return min((person for person in found if off(person) < _BESIDE), key=off, default={})


def share_of_movement(person: Person, motion: Motion, weights: Weights) -> float:
    """Of all that moves in the frames in which they were seen."""
    own = sum(_own(person, motion.changed.copy(), weights, motion.scale).values())
    return own / (sum(weights[at] * cv2.countNonZero(motion.changed[at]) for at in person) or 1)


def lone_mover(motion: Motion, weights: Weights, pointer: Pointer | None) -> dict[int, Square]:
    """Where no joints can be made out: a square in each frame on the one thing that moves, if there is just one."""
    squares, own = {}, np.zeros(len(weights))
    for index, frame in enumerate(np.eye(len(weights))):
        if mover := _strongest(motion.changed, frame, motion.scale):
            squares[index], own[index] = mover.square, mover.pixels
    changes = np.count_nonzero(motion.changed, axis=(1, 2))
    if len(squares) < len(weights) / 3 or weights @ own < 0.8 * (weights @ changes):
        return {}
    reach = 1.3 * np.percentile([square.reach for square in squares.values()], 80)
    if pointer:
        nearest = squares[min(squares, key=lambda index: abs(index - pointer.index))]
        if abs(nearest.centre - pointer.place) > reach:
            return {}
    is_of_a_size = _LEAST_REACH / motion.scale < reach < 0.45
    return {index: Square(square.centre, reach) for index, square in squares.items() if is_of_a_size}


def _movers(watcher: Watcher, weights: Weights, rival: float) -> Iterator[tuple[float, Person]]:
    """Looks for a person at each strong movement that those found so far do not explain, and scores them."""
    unexplained, scale, most, pace = watcher.motion.changed.copy(), watcher.motion.scale, 0.0, 0.0
    for _ in range(_ATTEMPTS):
        mover = _strongest(unexplained, weights, scale)
        if mover is None or (strength := weights[mover.index] * mover.pixels) < rival * most:
            return
        pose = _person_at(watcher, mover, is_minor=bool(strength < 2 * rival * most))
        if pose and strength / abs(pose.square.reach) < 2 * rival * pace:  # a bystander, who need not be followed
            for at, changed in enumerate(unexplained):
                _explain(changed, pose.moved(*watcher.motion.step(mover.index, at)), scale)
        elif pose and is_real(person := watcher.trace(mover.index, pose)):
            pixels = _own(person, unexplained, weights, scale)
            most = max(most, *pixels.values())
            pace = max(pace, *(pixels[at] / abs(each.square.reach) for at, each in person.items()))
            yield _score(person, pixels), person
            continue
        radius = round(1.2 * abs(mover.square.reach) * scale) + 1
        for near in unexplained[max(mover.index - 2, 0) : mover.index + 3]:
            cv2.circle(near, _pixel(mover.square.centre, scale), radius, 0, cv2.FILLED)


def _anywhere(watcher: Watcher, weights: Weights) -> Iterator[tuple[float, Person]]:
    """Where the scene itself seems to move, as it does when the camera is carried, the whole picture is searched."""
    index, corner = round(np.average(range(len(weights)), weights=weights)), watcher.frames[0].corner
    if np.average(watcher.motion.changed.mean(axis=(1, 2)), weights=weights) < _RESTLESS:
        return
    unexplained = watcher.motion.changed.copy()
    found: list[Pose] = []
    for reach in _SEARCHED:
        counts = (max(round(side / reach) - 1, 1) for side in (corner.real, corner.imag))
        for across, down in itertools.product(*(np.arange(1, count + 1) / (count + 1) for count in counts)):
            centre = complex(across * corner.real, down * corner.imag)
            pose = (
                None
                if any(_distance(each, centre) < 1 for each in found)
                else watcher.find(index, [Square(centre, reach)])
            )
            if pose and is_real(person := watcher.trace(index, pose)):
                found.append(pose)
                yield _score(person, _own(person, unexplained, weights, watcher.motion.scale)), person


def _own(person: Person, changed: Changed, weights: Weights, scale: float) -> dict[int, float]:
    """The changed pixels on a person in each frame, by its weight. They are cleared."""
    return {at: weights[at] * _explain(changed[at], pose, scale) for at, pose in person.items()}


def _score(person: Person, pixels: dict[int, float]) -> float:
    return sum(pixels[at] / abs(pose.square.reach) for at, pose in person.items())


def _strongest(changed: np.ndarray, weights: Weights, scale: float) -> Mover | None:
    counts = [weight and weight * cv2.countNonZero(each) for weight, each in zip(weights, changed, strict=True)]
    if not max(counts):
        return None
    index = int(np.argmax(counts))
    around = changed[max(index - 1, 0) : index + 2].max(axis=0)
    size = round(_JOINING * scale) | 1
    dense = cv2.boxFilter(around, cv2.CV_32F, (size, size)) > 0.03
    count, patches = cv2.connectedComponents(dense.astype(np.uint8))
    pixels = np.bincount(patches[changed[index] > 0], minlength=count)[1:]
    if not len(pixels) or pixels.max() < _LEAST_CHANGE * around.size:
        return None
    rows, columns = np.nonzero((patches == 1 + pixels.argmax()) & (around > 0))
    left, right, top, bottom = (float(np.percentile(axis, q)) for axis in (columns, rows) for q in (2, 98))
    centre, reach = complex(left + right, top + bottom) / 2, max(right - left, bottom - top, size) / 2
    return Mover(index, Square(centre / scale, reach / scale), float(pixels.max()))


def _person_at(watcher: Watcher, mover: Mover, is_minor: bool) -> Pose | None:
    """What moves may be a whole body, upright or lying, or only its arm or its legs. A minor one gets less care."""
    (centre, reach), found = mover.square, []
    for guesses in (
        [Square(centre, times * reach) for times in (1.4, 2.2)],
        [Square(centre + 1j * down * reach, 3.2 * reach) for down in (-1, 1)] + [Square(centre, 0.9 * reach)],
        [Square(centre, 1.5 * reach * turn) for turn in (1j, -1j)] + [Square(centre, 5 * reach)],
    ):
        pose = watcher.find(mover.index, guesses)
        if pose and _distance(pose, centre) < 0.5:
            found.append(pose)
            if pose.clarity >= CLEAR or is_minor:
                break
    return max(found, key=lambda pose: pose.clarity, default=None)


def _distance(pose: Pose, place: complex) -> float:
    """From the nearest joint, in the reach of the person's square."""
    return float(np.abs(pose.joints - place).min() / abs(pose.square.reach))


def _explain(changed: Changed, pose: Pose, scale: float) -> int:
    """Clears the changes on a person, and counts them."""
    before = cv2.countNonZero(changed)
    outline = cv2.convexHull(np.array([_pixel(joint, scale) for joint in pose.joints], np.int32))
    cv2.fillConvexPoly(changed, outline, 0)
    cv2.polylines(changed, [outline], True, 0, max(round(0.45 * abs(pose.square.reach) * scale), 1))
    return before - cv2.countNonZero(changed)


def _pixel(place: complex, scale: float) -> tuple[int, int]:
    return round(place.real * scale), round(place.imag * scale)
