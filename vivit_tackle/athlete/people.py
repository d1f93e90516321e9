"""Finds a person at some place in a frame, and stays with them through the frames before and after."""

import dataclasses
from collections.abc import Iterable, Sequence

from vivit_tackle.athlete.motion import Motion
from vivit_tackle.athlete.pose import Pose, PoseNetwork
from vivit_tackle.athlete.skeleton import HIPS, SHOULDERS
from vivit_tackle.video.frame import Frame, Square

Person = dict[int, Pose]  # by the index of each frame in which they were seen

# The clarity with which a person is kept, is taken up, and needs no second look.
_FAINT, _FAIR, CLEAR = 0.2, 0.42, 0.55
_REAL = 0.48  # the clarity that a person must reach in three frames
_SETTLING = 4  # looks, at most, in which a square closes in on a person
_LONGEST_GAP = 6  # frames
_STILL_STRIDE = 6  # frames from one look to the next, at someone who does not move
_DOUBT = 0.15  # how much more trusted another pose must be, for a person to be followed again from there
_LEAST_PIXELS = 12  # of a square's reach


@dataclasses.dataclass(frozen=True)
class Watcher:
    frames: Sequence[Frame]
    motion: Motion
    network: PoseNetwork
    stride: int  # frames from one look to the next. The poses between them are interpolated.

    def find(self, index: int, guesses: Iterable[Square]) -> Pose | None:
        """The first clear person on whom one of these squares settles, or else the clearest."""
        found = []
        for pose in filter(None, (self._settled(index, guess) for guess in guesses)):
            found.append(pose)
            if pose.clarity >= CLEAR:
                break
        return max(found, key=_clarity, default=None)

    def trace(self, index: int, pose: Pose) -> Person:
        """A skeleton first read on someone low or hidden may be made up. Then it starts anew where they stand clear."""
        person = self._both_ways(index, pose)
        start = max(person, key=lambda at: _trust(person[at]))
        if _trust(pose) >= CLEAR or _trust(person[start]) < _trust(pose) + _DOUBT:
            return person
        again = self._both_ways(start, person[start])
        return max(person, again, key=lambda poses: sum(map(_clarity, poses.values())))

    def _settled(self, index: int, square: Square) -> Pose | None:
        """The network makes a body up where a square fits none. Such a body does not stay put when it looks again."""
        for look in range(_SETTLING):
            pose = self.network.look(self.frames[index], square)
            if pose.presence < (0.02 if look == 0 else 0.3) or not self._is_plausible(index, pose):
                return None
            if pose.clarity >= _FAIR and look and _apart(square, pose.square) < 0.15:
                return pose
            square = pose.square
        return None

    def _both_ways(self, index: int, pose: Pose) -> Person:
        return self._onwards(index, pose, -1) | self._onwards(index, pose, 1)

    def _onwards(self, index: int, pose: Pose, direction: int) -> Person:
        person, speed, end = {index: pose}, 0j, len(self.frames) - 1 if direction > 0 else 0
        now = index
        while now != end:
            was_lost, now = now != index, self._next(now, pose, direction, end)
            gap = abs(now - index)
            if gap > _LONGEST_GAP:
                break
            last = pose.moved(*self.motion.step(index, now))
            if found := self._again(now, Square(last.square.centre + speed * min(gap, 3), last.square.reach)):
                for at in () if was_lost else range(index + direction, now, direction):
                    person[at] = last.towards(found, abs(at - index) / gap).moved(*self.motion.step(now, at))
                speed = 0.3 * speed + 0.6 * (found.square.centre - last.square.centre) / gap
                index, pose, person[now] = now, found, found
        return person

    def _next(self, index: int, pose: Pose, direction: int, end: int) -> int:
        """The frame in which to look next."""
        ahead = range(index + direction, end + direction, direction)[:_STILL_STRIDE]
        return next((at for at in ahead[self.stride - 1 :] if self.motion.stirs(at, pose.square)), ahead[-1])

    def _again(self, index: int, expected: Square) -> Pose | None:
        """The same person, near where they should be. One who has moved far gets a second look."""
        pose = self.network.look(self.frames[index], expected)
        if pose.clarity < _FAIR or _apart(expected, pose.square) > 0.25:
            second = pose.square if pose.clarity >= _FAINT else Square(expected.centre, 1.3 * abs(expected.reach))
            pose = max(pose, self.network.look(self.frames[index], second), key=_clarity)
        growth = abs(pose.square.reach / expected.reach)
        is_same = abs(pose.square.centre - expected.centre) < 0.7 * abs(expected.reach) and 0.6 < growth < 1.6
        if pose.clarity < _FAINT or not is_same or not self._is_plausible(index, pose):
            return None
        if pose.clarity < _FAIR:  # the square of a faint body tends to grow until it holds the whole scene
            return dataclasses.replace(pose, square=Square(pose.square.centre, pose.square.reach / growth))
        return pose

    def _is_plausible(self, index: int, pose: Pose) -> bool:
        frame = self.frames[index]
        is_in_view = frame.holds(pose.joints[SHOULDERS + HIPS]).sum() >= 2
        return bool(is_in_view) and _LEAST_PIXELS / frame.longest < abs(pose.square.reach) < 1.2


def is_real(person: Person) -> bool:
    """A body that was made up of other things may pass for a frame or two, but is never clear for long."""
    clarities = sorted(map(_clarity, person.values()))
    return bool(clarities) and clarities[-3:][0] >= _REAL


def _clarity(pose: Pose) -> float:
    return pose.clarity


def _trust(pose: Pose) -> float:
    return pose.clarity * (1 + pose.square.reach.real / abs(pose.square.reach)) / 2


def _apart(one: Square, other: Square) -> float:
    return max(abs(one.centre - other.centre), abs(one.reach - other.reach)) / abs(one.reach)
