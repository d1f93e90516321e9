"""Stand-ins for the pose network and for what it gives, and real people set in wide scenes."""

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from vivit_tackle.athlete import skeleton
from vivit_tackle.athlete.track import Track
from vivit_tackle.video.video import Video
from vivit_tackle.video.writer import write_video

OUTPUTS = [(1, 195), (1, 1), (1, 64, 64, 39), (1, 117)]
WIDTH, HEIGHT = 640, 360


def blind_network(outputs=OUTPUTS, name=""):
    """A TFLite file with BlazePose's shapes, whose every output is 0."""
    shapes = [(1, 256, 256, 3), *outputs]
    tensors = [schema.TensorT(shape=list(shape), name=name) for shape in shapes]
    operators = []
    for index, shape in enumerate(outputs, start=1):  # each is a FILL of its shape with one stored 0
        tensors.append(schema.TensorT(shape=[len(shape)], type=schema.TensorType.INT32, buffer=index))
        operators.append(schema.OperatorT(inputs=[len(tensors) - 1, 2 * len(outputs) + 1], outputs=[index]))
    tensors.append(schema.TensorT(shape=[], buffer=len(outputs) + 1))
    stored = [*(np.array(shape, np.int32) for shape in outputs), np.zeros(1, np.float32)]
    fill = schema.BuiltinOperator.FILL
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=fill, builtinCode=fill)],
        subgraphs=[schema.SubGraphT(tensors, [0], list(range(1, len(shapes))), operators)],
        buffers=[schema.BufferT(), *(schema.BufferT(each.view(np.uint8)) for each in stored)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def made_up_track(trunk=0.0, head=0.0, facing=0.0, rng=None, frames=32):
    """Someone who stands, and leans by these degrees. They face right, or are turned from that by `facing`."""

    def ahead(degrees, length):
        return length * np.array([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees)), 0])

    body, shoulder = np.zeros((skeleton.JOINTS, 3)), ahead(trunk, 0.5)
    ears = shoulder + ahead(head, 0.2)
    body[skeleton.NOSE] = ears + ahead(head + 100, 0.1)
    middles = [ears, shoulder, *(shoulder + ahead(160, each) for each in (0.3, 0.5, 0.6))]
    middles += [ahead(180, each) for each in (0, 0.45, 0.85, 0.9)]
    body[1:] = np.repeat(middles, 2, axis=0) + np.tile([[0, 0, 0.15], [0, 0, -0.15]], (len(middles), 1))
    body = np.tile(body @ cv2.Rodrigues(np.array([0, np.radians(facing), 0]))[0], (frames, 1, 1))
    if rng:
        body += rng.normal(0, 0.03, body.shape[1:]) + rng.normal(0, 0.01, body.shape)
    joints, ones = 0.5 + 0.3j + 0.1 * (body[..., 0] + 1j * body[..., 1]), np.ones(frames)
    return Track(joints, body, np.outer(ones, [0.5 + 0.3j, 0.12]), np.outer(ones, [1, 0j]), 1000 + 600j)


def field(width=WIDTH, height=HEIGHT):
    rough = np.random.default_rng(0).integers(60, 160, (height // 12, width // 12, 3), np.uint8)
    return cv2.resize(rough, (width, height), interpolation=cv2.INTER_CUBIC)


def swing(shared, name="105.mp4", contact=63):
    """32 frames of a golfer, 160 pixels square, with the impact at index 15."""
    return list(Video(shared / "golf" / "videos" / name).pictures(range(contact - 15, contact + 17), 160))


def staged(path, people, pan=0, shake=0):
    """Writes a wide scene with each person's frames at their own left edge. Gives how far the camera has moved."""
    scene, rng = field(WIDTH + 400, HEIGHT + 40), np.random.default_rng(0)
    moves = 20 + 20j + pan * np.arange(32) + rng.integers(-shake, shake + 1, (32, 2)) @ [1, 1j]

    def picture(index):
        whole, left, top = scene.copy(), int(moves[index].real), int(moves[index].imag)
        for edge, frames in people.items():
            whole[120:280, edge : edge + 160] = frames[index]
        return np.ascontiguousarray(whole[top : top + HEIGHT, left : left + WIDTH])

    write_video(path, map(picture, range(32)))
    return moves
