"""Runs a whole command, and makes a video for it to read."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from vivit_tackle import kept


def run(*arguments: str, environment: Mapping[str, str] | None = None, quiet: bool = True) -> tuple[float, float]:
    """Times one of our commands."""
    return timed([sys.executable, "-m", "vivit_tackle", *arguments], environment, quiet)


def timed(line: Sequence[str], environment: Mapping[str, str] | None = None, quiet: bool = True) -> tuple[float, float]:
    """A process's seconds and peak GiB. `environment` adds to this process's."""
    results = tempfile.TemporaryDirectory()  # so that it reuses none of an earlier command's
    began = time.perf_counter()
    process = subprocess.Popen(
        line,
        stdout=subprocess.DEVNULL if quiet else None,
        env={**os.environ, kept.FOLDER_VARIABLE: results.name, **(environment or {})},
    )
    _, status, usage = os.wait4(process.pid, 0)
    results.cleanup()
    if status:
        raise SystemExit(f"This failed: {' '.join(line)}")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def write_1080p(path: Path) -> None:
    """16 seconds of a pan over a rough texture, as a phone stores it: 15 Mbit/s, with a keyframe each second."""
    texture = np.random.default_rng(0).integers(0, 256, (300, 760, 3), np.uint8)
    scene = cv2.resize(texture, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 30, options={"preset": "superfast", "g": "30", "bf": "0", "b": "15M"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for frame in range(480):
            picture = np.ascontiguousarray(scene[frame // 5 :, 2 * frame :][:1080, :1920], np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
