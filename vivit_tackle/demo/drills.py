"""Synthetic drills for the demo: a stick figure runs at a dummy and hits it, head up or head down."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vivit_tackle.progress import progress_bar
from vivit_tackle.sheets import tables
from vivit_tackle.sheets.labels import FINGERPRINT
from vivit_tackle.video.digests import fingerprint
from vivit_tackle.video.picture import Picture
from vivit_tackle.video.writer import write_video

Colour = tuple[int, int, int]

WIDTH, HEIGHT = 256, 192
SESSIONS, CLIPS_A_SESSION, ATHLETES = 12, 12, 20
RISKY_SHARE = 0.35


@dataclasses.dataclass(frozen=True)
class Scene:
    """What stays the same through a practice session."""

    background: Picture
    ground: float  # the row that feet stand on
    dummy: float  # the column of the dummy's near side
    jersey: Colour
    pad: Colour

    @classmethod
    def random(cls, rng: np.random.Generator) -> Scene:
        def about(*colour: int) -> Colour:
            red, green, blue = np.clip(colour + rng.integers(-20, 21, 3), 0, 255).tolist()
            return red, green, blue

        background = np.full((HEIGHT, WIDTH, 3), about(50, 110, 50), np.uint8)
        horizon = int(rng.integers(25, 45))
        background[:horizon] = about(120, 160, 205)
        for column in range(int(rng.integers(60)) - 60, WIDTH + 60, 60):
            cv2.line(background, (column, horizon), (2 * column - WIDTH // 2, HEIGHT), (110, 155, 110), 1, cv2.LINE_AA)
        return cls(background, rng.uniform(170, 180), rng.uniform(165, 180), about(25, 35, 110), about(190, 50, 35))


def render_drill(scene: Scene, risky: bool, contact: int, frames: int, rng: np.random.Generator) -> Iterator[Picture]:
    """The athlete waits, runs in, takes up the tackling pose, and at frame `contact` tips the dummy."""
    size, speed = rng.uniform(0.94, 1.06), rng.uniform(4.2, 5.4)
    # Degrees from upright, towards the dummy, of the back, the neck and the arms.
    running = np.array([15.0, 10.0, 170.0])
    tackling = np.array([80.0, 120.0, 195.0] if risky else [35.0, 0.0, 85.0]) + rng.uniform(-7, 7, 3)
    back, neck, helmet = 48 * size, 18 * size, 15 * size
    lean, nod, _ = np.radians(tackling)
    reach = back * np.sin(lean) + neck * np.sin(nod) + helmet

    for frame in range(frames):
        since = frame - contact
        picture = scene.background.copy()
        drive = 1 - np.exp(-max(since, 0) / 8)
        foot = np.array([scene.dummy + 10 + 16 * drive, scene.ground - 8])
        _line(picture, foot, _along(foot, 25 * drive, 112), scene.pad, 20)

        pose = running + (tackling - running) * np.clip((since + 14) / 10, 0, 1)
        run_up = max(min(since, 0), -20 * 5 / speed) * speed
        hip = np.array([scene.dummy - reach + run_up + 34 * drive, scene.ground - 56 * size])
        stride = 32 * np.sin(0.11 * (run_up + 34 * drive))
        for swing in (stride + 12, -stride - 12):
            knee = _along(hip, 170 + swing, 30 * size)
            _line(picture, hip, knee, (200, 200, 190), 7)
            _line(picture, knee, _along(knee, 200 + swing, 29 * size), (200, 200, 190), 6)
        shoulder = _along(hip, pose[0], back)
        _line(picture, hip, shoulder, scene.jersey, 18)
        head = _along(shoulder, pose[1], neck)
        _line(picture, head, head, (255, 225, 40), int(2 * helmet))
        _line(picture, head, _along(head, pose[1] + 95, helmet), (40, 40, 40), 4)  # the face mask
        _line(picture, shoulder, _along(shoulder, pose[2], 42 * size), (215, 160, 120), 6)
        yield picture


def _along(start: np.ndarray, degrees: float, length: float) -> np.ndarray:
    return start + length * np.array([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees))])


def _line(picture: Picture, start: np.ndarray, end: np.ndarray, colour: Colour, thickness: int) -> None:
    first, last = ((16 * point).round().astype(int).tolist() for point in (start, end))
    cv2.line(picture, first, last, colour, thickness, cv2.LINE_AA, shift=4)


def write_drills(videos: Path, labels: Path, with_fingerprints: bool = False) -> None:
    """Renders the same drills every time, and then their label sheet."""
    rng = np.random.default_rng(0)
    count = SESSIONS * CLIPS_A_SESSION
    scenes = [Scene.random(rng) for _ in range(SESSIONS)]
    is_risky = rng.permutation(count) < RISKY_SHARE * count
    rows = []
    for index in progress_bar(range(count), "Rendering drills", "clip"):
        session, contact = index // CLIPS_A_SESSION, int(rng.integers(25, 70))
        name = f"drill_{index + 1:03}.mp4"
        frames = contact + int(rng.integers(20, 45))
        write_video(videos / name, render_drill(scenes[session], bool(is_risky[index]), contact, frames, rng))
        athlete = f"athlete_{rng.integers(ATHLETES) + 1:02}"
        rows.append((name, int(is_risky[index]), contact, f"session_{session + 1:02}", athlete))
    headers = ("clip_filename", "label", "fpoc_frame", "session", "athlete")
    _write_sheet(labels, headers, rows, videos if with_fingerprints else None)


def render_practice(
    scene: Scene, tackles: Sequence[bool], rng: np.random.Generator
) -> tuple[list[int], Iterator[Picture]]:
    """Drills joined into one recording, and its contact frames."""
    lengths = rng.integers(75, 110, len(tackles))
    contacts = rng.integers(30, 55, len(tackles))
    drills = zip(tackles, contacts.tolist(), lengths.tolist(), strict=True)
    pictures = itertools.chain.from_iterable(render_drill(scene, *drill, rng) for drill in drills)
    return (contacts + lengths.cumsum() - lengths).tolist(), pictures


def write_today(videos: Path, roster: Path, with_fingerprints: bool = False) -> None:
    """A new session as a coach has it: clips, one long recording and an idle one. Its sheet only names athletes."""
    rng = np.random.default_rng(1)
    scene, rows = Scene.random(rng), []
    for index, risky in enumerate((rng.permutation(12) < 4).tolist()):
        rows.append((f"clip_{index + 1:02}.mp4", f"athlete_{index % 4 + 1:02}", "today"))
        write_video(videos / rows[-1][0], render_practice(scene, [risky], rng)[1])
    write_video(videos / "long_recording.mp4", render_practice(scene, [False, True, False, False], rng)[1])
    write_video(videos / "idle.mp4", render_drill(scene, False, contact=1000, frames=90, rng=rng))
    rows += [("long_recording.mp4", "athlete_05", "today"), ("idle.mp4", "", "today")]
    _write_sheet(roster, ("clip_filename", "athlete", "session"), rows, videos if with_fingerprints else None)


def _write_sheet(path: Path, headers: Sequence[str], rows: Sequence[Sequence[Any]], videos: Path | None) -> None:
    """Each row starts with its video's name. If `videos` is given, that file's fingerprint is appended."""
    if videos:
        headers, rows = (*headers, FINGERPRINT), [(*row, fingerprint(videos / row[0])) for row in rows]
    tables.write_table(path, headers, rows)
