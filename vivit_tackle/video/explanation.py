"""An explanation's file: a slowed clip of a window. Its tags say which frames it shows, and what is drawn on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import cv2
import msgspec
import numpy as np

from vivit_tackle import storage
from vivit_tackle.video.container import damaged, open_stream
from vivit_tackle.video.picture import Picture
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES
from vivit_tackle.video.writer import write_video

Verdict = Literal["risky", "safe", "unsure"]  # the last is not flagged, and has a warning

FORMAT_VERSION = 2
COLOURS = {"risky": (255, 90, 0), "unsure": (255, 90, 0), "safe": (0, 150, 255)}
STRENGTH = 0.65  # of the tint, where it is strongest
_RATE = 10
_CAPTION, _TILES = 28, 16  # of a clip of version 1: its rows of text, and how finely its tint is read


class Overlay(msgspec.Struct, frozen=True):
    """What an explanation draws on each of a window's 32 frames. Places are as in `frame.py`: across, and down."""

    verdict: Verdict
    frames: list[int]  # their numbers in the video
    tint: bytes  # from 0 to 255, by time, row and column
    shape: tuple[int, int, int]
    times: list[int]  # each frame's index in the tint
    is_cropped: bool = False  # the tint lies on the square, and not on the whole picture
    squares: list[tuple[float, float, float, float]] | None = None  # around the athlete: a centre and a reach
    joints: list[list[tuple[float, float] | None]] | None = None
    parts: list[str] = []  # of the body, that spoke most for the verdict
    format_version: int = FORMAT_VERSION


def write_explanation(out: Path, pictures: Iterable[Picture], overlay: Overlay) -> None:
    tags = {"comment": " ".join(map(str, overlay.frames)), "description": msgspec.json.encode(overlay).decode()}
    write_video(out, pictures, _RATE, tags)


def read_overlay(path: Path, video: Video, verdict: Verdict) -> Overlay:
    """From an explanation of this video, with this verdict."""
    with open_stream(path) as (container, _):
        words, stored = container.metadata.get("comment", "").split(), container.metadata.get("description")
    if len(words) != FRAMES or not all(word.isdecimal() for word in words):
        raise damaged(path, "it is not an explanation")
    if not stored:
        return _of_version_1(Video(path), video, list(map(int, words)), verdict)
    try:
        storage.check_version(path, msgspec.json.decode(stored, type=dict).get("format_version"), FORMAT_VERSION)
        return msgspec.json.decode(stored, type=Overlay)
    except msgspec.DecodeError as error:
        raise damaged(path, str(error)) from error


def _of_version_1(clip: Video, video: Video, frames: list[int], verdict: Verdict) -> Overlay:
    """It has only its pictures. The tint is how far they have gone from the video's own towards its colour."""
    numbers, tints = sorted(set(frames)), []
    plain = dict(zip(numbers, video.pictures(numbers, 640), strict=True))
    for number, tinted in zip(frames, clip.pictures(range(FRAMES), 640), strict=True):
        under = cv2.resize(plain[number], tinted.shape[1::-1]).astype(np.float32)
        way = np.array(COLOURS[verdict], np.float32) - under
        along, whole = ((each * way).sum(axis=-1) for each in (tinted - under, way))
        along[:_CAPTION], whole[:_CAPTION] = along[_CAPTION], whole[_CAPTION]
        along, whole = (cv2.resize(each, (_TILES, _TILES), interpolation=cv2.INTER_AREA) for each in (along, whole))
        tints.append(along / np.maximum(whole, 1) / STRENGTH)
    levels: np.ndarray = 255 * np.clip(tints, 0, 1)
    tint = levels.round().astype(np.uint8)
    return Overlay(verdict, frames, tint.tobytes(), (FRAMES, _TILES, _TILES), list(range(FRAMES)))
