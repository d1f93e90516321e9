"""BlazePose's landmark network (Bazarevsky et al.), which reads the joints of the person in a square."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import scipy.special
from jaxtyping import Complex, Float

from vivit_tackle.athlete.skeleton import LANDMARKS
from vivit_tackle.video.frame import Frame, Square

_SIZE, _POINTS, _CELLS = 256, 39, 64
_MIDDLE, _TOP = 33, 34  # two points that are no joints: the hips' middle, and the top of a circle around the body
_MARGIN = 1.25
_OUTPUTS = {
    "points": (1, 5 * _POINTS),
    "presence": (1, 1),
    "heat": (1, _CELLS, _CELLS, _POINTS),
    "metres": (1, 3 * _POINTS),
}
_AROUND = np.arange(-3, 4)  # cells of a point's heat map that may move it
_starting, _starts = threading.Lock(), itertools.count()


@dataclasses.dataclass(frozen=True, eq=False)
class Pose:
    presence: float  # the chance that the square holds a person at all
    joints: Complex[np.ndarray, "joints"]
    body: Float[np.ndarray, "joints 3"]  # metres from the hips: across, down and away from the camera
    seen: Float[np.ndarray, "joints"]  # the chance that each is in view
    heat: Float[np.ndarray, "joints"]  # from 0 to 1, how sharply each was made out
    square: Square  # around this person, upright as they are, in which to look next
    clarity: float  # about 0.8 for someone in plain view, and 0.3 for a body that was made up, whatever its presence

    def moved(self, turn: complex, shift: complex) -> Pose:
        """As a camera that had moved so would show it."""
        square = Square(turn * self.square.centre + shift, turn * self.square.reach)
        return dataclasses.replace(self, joints=turn * self.joints + shift, square=square)

    def towards(self, other: Pose, share: float) -> Pose:
        """So far on the way to another. It is no surer of anything than either of them."""

        def mixed(own: Any, others: Any) -> Any:
            return own + share * (others - own)

        return Pose(
            presence=min(self.presence, other.presence),
            joints=mixed(self.joints, other.joints),
            body=mixed(self.body, other.body),
            seen=np.minimum(self.seen, other.seen),
            heat=np.minimum(self.heat, other.heat),
            square=Square(*map(mixed, self.square, other.square, strict=True)),
            clarity=min(self.clarity, other.clarity),
        )


class PoseNetwork:
    """Any number of threads may use it at once."""

    def __init__(self, content: bytes) -> None:
        self.content, self._own = content, threading.local()

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def check(self) -> None:
        """Raises a ValueError if the file is of another network."""
        self._run(np.zeros((_SIZE, _SIZE, 3), np.uint8))

    def look(self, frame: Frame, square: Square) -> Pose:
        found = self._run(frame.cut(square, _SIZE, cv2.BORDER_REPLICATE))
        points, metres = found["points"].reshape(-1, 5), found["metres"].reshape(-1, 3)[LANDMARKS]
        inside, heat = _refined(points[:, :2] / _SIZE, found["heat"][0])
        places = square.place(2 * _to_complex(inside) - (1 + 1j))
        flat = _to_complex(metres) * square.reach / abs(square.reach)
        presence = float(found["presence"].item())
        seen = scipy.special.expit(points[LANDMARKS, 3:].min(axis=1)) * frame.holds(places[LANDMARKS])
        return Pose(
            presence=presence,
            joints=places[LANDMARKS],
            body=np.stack([flat.real, flat.imag, metres[:, 2]], axis=-1),
            seen=seen,
            heat=heat[LANDMARKS],
            square=Square(complex(places[_MIDDLE]), complex(_MARGIN * 1j * (places[_TOP] - places[_MIDDLE]))),
            clarity=presence * float(np.average(heat[LANDMARKS], weights=seen + 0.25)),
        )

    def _run(self, picture: np.ndarray) -> dict[str, np.ndarray]:
        if not hasattr(self._own, "interpreter"):
            self._own.interpreter = self._start()
        interpreter, entry, exits = self._own.interpreter
        np.multiply(picture, np.float32(1 / 255), out=interpreter.tensor(entry)()[0])
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in zip(_OUTPUTS, exits, strict=True)}

    def _start(self) -> tuple[Any, int, list[int]]:
        from ai_edge_litert.interpreter import Interpreter

        with _starting, _without_stderr() if next(_starts) == 0 else contextlib.nullcontext():
            interpreter = Interpreter(model_content=self._trimmed, num_threads=1)
            interpreter.allocate_tensors()
        [entry] = interpreter.get_input_details()
        return interpreter, entry["index"], [each["index"] for each in interpreter.get_output_details()]

    @functools.cached_property
    def _trimmed(self) -> bytes:
        """The network without its mask of the person, which is two fifths of its work."""
        import flatbuffers
        from ai_edge_litert import schema_py_generated as schema

        model = schema.ModelT.InitFromPackedBuf(self.content, 0)
        graph = model.subgraphs[0]
        by_shape = {tuple(graph.tensors[index].shape): index for index in graph.outputs}
        if not by_shape.keys() >= set(_OUTPUTS.values()):
            raise ValueError("it gives other outputs")
        graph.outputs = [by_shape[shape] for shape in _OUTPUTS.values()]
        needed, kept = set(graph.outputs), []
        for operator in reversed(graph.operators):
            if needed.intersection(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        graph.operators, model.signatureDefs = kept[::-1], None
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def _to_complex(points: np.ndarray) -> np.ndarray:
    """x + iy, from the first two columns."""
    x, y = points.T[:2]
    return x + 1j * y


def _refined(points: Float[np.ndarray, "points 2"], heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moves each point, given from 0 to 1, to the middle of the heat around it, if there is much. Gives that too."""
    columns, rows = ((points * _CELLS).astype(int).T[..., None] + _AROUND).clip(0, _CELLS - 1)
    weights = scipy.special.expit(heat[rows[:, :, None], columns[:, None], np.arange(_POINTS)[:, None, None]])
    sums = np.stack([(weights.sum(axis=1) * columns).sum(axis=1), (weights.sum(axis=2) * rows).sum(axis=1)], axis=1)
    middles = sums / (_CELLS * weights.sum(axis=(1, 2))[:, None] + 1e-9)
    peaks = weights.max(axis=(1, 2)) * ((points >= 0) & (points < 1)).all(axis=1)
    return np.where(peaks[:, None] >= 0.5, middles, points), peaks


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """At its first start LiteRT announces its kernels there, and it has no switch for that."""
    own = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(own, 2)
        os.close(own)
