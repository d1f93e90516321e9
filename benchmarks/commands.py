"""Times whole commands: --help, prepare on 1080p video, and how both scale with the number of clips.

python -m benchmarks.commands
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags

from benchmarks.running import run, write_1080p
from vivit_tackle.demo import drills
from vivit_tackle.sheets import tables
from vivit_tackle.video import writer

_ONLY = flags.DEFINE_enum("only", None, ["help", "prepare", "scale"], "Time just one of the three.")

# The middles of TackleNet's contact frames, cut into tenths.
_CONTACTS = (19, 85, 112, 123, 131, 140, 155, 195, 316, 403)
_HEADERS = ("clip_filename", "label", "fpoc_frame")


def _inputs(folder: Path, source: Path, contacts: list[int]) -> list[str]:
    """A sheet of links to one video. Each is read and hashed as if it were a video of its own."""
    (folder / "videos").mkdir(parents=True)
    rows = [(f"{index}.mp4", int(index % 3 == 0), contact) for index, contact in enumerate(contacts)]
    for name, *_ in rows:
        (folder / "videos" / name).symlink_to(source)
    tables.write_table(folder / "labels.csv", _HEADERS, rows)
    paths = {"labels": "labels.csv", "videos": "videos", "workdir": "out"}
    return [*(f"--{flag}={folder / name}" for flag, name in paths.items()), "--config.split=paper"]


def _opencv_window(path: Path, contact: int) -> np.ndarray:
    capture = cv2.VideoCapture(str(path))
    frames = []
    for number in range(contact + 17):
        _, picture = capture.read()
        if number >= contact - 15:
            frames.append(cv2.cvtColor(cv2.resize(picture, (224, 224)), cv2.COLOR_BGR2RGB))
    return np.stack(frames)


def _help(_: Path) -> None:
    seconds = statistics.median(run("train", "--help")[0] for _ in range(5))
    print(f"--help: {seconds:.2f} s.")


def _prepare(folder: Path) -> None:
    source, contacts = folder / "1080p.mp4", list(_CONTACTS) * 10
    write_1080p(source)
    ours, _ = run("prepare", "--config=run_15", *_inputs(folder / "prepare", source, contacts))
    began = time.perf_counter()
    for contact in _CONTACTS * 2:
        _opencv_window(source, contact)
    theirs = (time.perf_counter() - began) / (2 * len(_CONTACTS))
    print(
        f"prepare, from start to exit, on {len(contacts)} clips of 1080p: {ours / len(contacts):.2f} s a clip. "
        f"The OpenCV loop alone: {theirs:.2f} s a clip. Ours is {theirs * len(contacts) / ours:.1f}x."
    )


def _scale(folder: Path) -> None:
    rng = np.random.default_rng(0)
    writer.write_video(folder / "drill.mp4", drills.render_drill(drills.Scene.random(rng), True, 40, 70, rng))
    found = []
    for count in (700, 7000):
        inputs = _inputs(folder / str(count), folder / "drill.mp4", rng.integers(20, 50, count).tolist())
        found.append(run("train", "--config=run_15:tiny", "--config.epochs=1", "--fold=0", *inputs))
        print(
            "prepare and one epoch at tiny, {:,} clips: {:.0f} s and {:.2f} GiB.".format(count, *found[-1]), flush=True
        )
    print("That is {:.1f}x the time and {:.2f}x the memory.".format(*np.divide(found[1], found[0])))


def main(_: list[str]) -> None:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # or the first size would compile for the second
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in {"help": _help, "prepare": _prepare, "scale": _scale}.items():
            if _ONLY.value in (None, name):
                measure(Path(folder))


if __name__ == "__main__":
    app.run(main)
