"""Draws an explanation: the window, slowed, with what drove the score laid over it."""

import textwrap
from pathlib import Path

import cv2
import numpy as np

from vivit_tackle.athlete import posture
from vivit_tackle.athlete.drawing import draw_skeleton
from vivit_tackle.athlete.skeleton import PARTS
from vivit_tackle.athlete.track import Track
from vivit_tackle.inference.explain import Explanation
from vivit_tackle.video.explanation import COLOURS, STRENGTH, Overlay, write_explanation
from vivit_tackle.video.frame import as_matrix
from vivit_tackle.video.picture import Picture
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES, Window

_LONGEST, _TINT = 640, 160  # pixels: of what is shown, and of a tint before it is laid over a crop
_WHITE = 255, 255, 255
_ROOM = 1.3  # of the crop, in the shorter side of what is shown
_LINE, _LETTER = 22, 10  # pixels


def overlay_of(video: Video, contact: int | None, window: Window, why: Explanation) -> Overlay:
    """The explanation as numbers, from which the page draws it."""
    track, (count, rows, columns) = why.track, why.heat.shape
    nearest_pick = np.abs(np.subtract.outer(range(FRAMES), window.picks)).argmin(axis=1)
    joints = squares = None
    if track and track.has_joints:
        joints = [
            [None if np.isnan(at) else (at.real, at.imag) for at in own] for own in track.joints.round(4).tolist()
        ]
    if track and track.is_followed:
        squares = [(at.real, at.imag, reach.real, reach.imag) for at, reach in track.squares.round(4).tolist()]
    return Overlay(
        verdict=why.verdict,
        frames=video.window_frames(contact, window),
        tint=(255 * why.heat).round().astype(np.uint8).tobytes(),
        shape=(count, rows, columns),
        times=(nearest_pick * count // window.frames).tolist(),
        is_cropped=bool(squares) and window.crop == "athlete",
        squares=squares,
        joints=joints,
        parts=why.parts,
    )


def write_overlay(out: Path, video: Video, contact: int | None, window: Window, why: Explanation) -> None:
    """Where the athlete was followed it is a close-up, with their skeleton."""
    overlay = overlay_of(video, contact, window, why)
    numbers, track = overlay.frames, why.track
    frames = video.frames_by_number(numbers)
    cropped = track if overlay.is_cropped else None
    corner = frames[numbers[0]].corner
    width, height = (2 * int(np.ceil(_LONGEST * side / 2 - 1e-6)) for side in (corner.real, corner.imag))
    scale = _LONGEST * (_zoom(cropped) if cropped else 1)
    colour = COLOURS[why.verdict]
    colours = {part: colour if part in why.parts else _WHITE for part in PARTS}
    plain = np.full((height, width, 3), colour, np.uint8)

    def overlaid(index: int) -> Picture:
        tiles = why.heat[overlay.times[index]].astype(np.float32)
        if cropped:
            origin = _close_up(cropped, index, complex(width, height) / scale)
            step, first = cropped.square(index).grid(_TINT)
            tint = cv2.resize(tiles, (_TINT, _TINT), interpolation=cv2.INTER_CUBIC)
            tint = cv2.warpAffine(tint, as_matrix(step * scale, (first - origin) * scale), (width, height))
        else:
            origin, tint = 0j, cv2.resize(tiles, (width, height), interpolation=cv2.INTER_CUBIC)
        picture = frames[numbers[index]].view(1 / scale, origin, (width, height), cv2.BORDER_REPLICATE)
        share = STRENGTH * tint.clip(0, 1)
        mixed = cv2.blendLinear(picture, plain, 1 - share, share)
        if track:
            draw_skeleton(mixed, (track.joints[index] - origin) * scale, colours, 3)
        at_contact = contact is not None and index == window.before_contact
        _caption(mixed, why.title + ": contact" * at_contact, why.words)
        leans = zip(("trunk", "head"), posture.leans(track, index) if track else (), strict=False)
        if told := ", ".join(f"{part} {lean}" for part, lean in leans if lean is not None):
            _caption(mixed[-_LINE - 6 :], f"Lean: {told} degrees")
        return mixed

    write_explanation(out, map(overlaid, range(FRAMES)), overlay)


def _zoom(track: Track) -> float:
    shorter = min(track.corner.real, track.corner.imag)
    return float(np.clip(shorter / (2 * _ROOM * np.abs(track.squares[:, 1]).max()), 1, 6))


def _close_up(track: Track, index: int, size: complex) -> complex:
    """The top left of a part of this size, with the athlete as near its middle as the picture allows."""
    wanted, most = track.square(index).centre - size / 2, track.corner - size
    return complex(max(min(wanted.real, most.real), 0), max(min(wanted.imag, most.imag), 0))


def _caption(picture: Picture, *sentences: str | None) -> None:
    lines = [line for each in sentences if each for line in textwrap.wrap(each, max(picture.shape[1] // _LETTER, 1))]
    picture[: _LINE * len(lines) + 6] //= 3
    for row, line in enumerate(lines):
        cv2.putText(picture, line, (10, 20 + _LINE * row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
