"""Measures the finder: on a sheet's clips as they are, trimmed, retimed and shaken.

python -m benchmarks.finder --labels=golf/labels.csv --videos=golf/videos --workdir=new

It needs the ffmpeg program, and a sheet with one contact frame a video.
"""

import dataclasses
import tempfile
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags, logging

from benchmarks import scenes
from benchmarks.running import ffmpeg, run
from vivit_tackle.cli.flags import define
from vivit_tackle.finder.accuracy import of_errors
from vivit_tackle.finder.model import Finder, load_finder
from vivit_tackle.finder.search import search_video
from vivit_tackle.sheets import tables
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND
from vivit_tackle.video.writer import write_video

_ALL = ["trimmed", "60fps", "24fps", "shaken"]
_CHANGES = flags.DEFINE_multi_enum("change", _ALL, _ALL, "What to do to each clip. A shaken one is mirrored too.")
_FOLDS = flags.DEFINE_integer("folds", 5, "How many folds to draw.")


def _outcome(finder: Finder, path: Path, seconds: float) -> tuple[float, bool, int]:
    """The surest contact's error, whether any lies within 10 frames, and how many do not."""
    found = sorted(search_video(finder, Video(path), path.name).tackles, key=lambda tackle: -(tackle.confidence or 0))
    errors = [((tackle.contact_seconds or 0) - seconds) * FRAMES_PER_SECOND for tackle in found]
    near = sum(abs(error) <= 10 for error in errors)
    return errors[0] if errors else np.inf, bool(near), len(errors) - near


def _accuracy(folder: Path, scratch: Path) -> None:
    """Each clip is changed, and then searched by the one head that never saw it, at the stored cut-off."""
    finder, rng, changed = load_finder(folder), np.random.default_rng(0), scratch / "changed.mp4"
    found: dict[str, list[tuple[float, bool, int]]] = {}
    for row in tables.read_table(folder / "predictions.csv", ["clip_filename"], []).rows:
        cells = dict(row.cells)
        video, contact = Video(Path(flags.FLAGS.videos) / cells["clip_filename"]), int(cells["fpoc_frame"])
        held_out, count = dataclasses.replace(finder, heads=[finder.heads[int(cells["fold"])]]), len(video)
        first, last = int(rng.integers(max(contact - 5, 1))), rng.integers(min(contact + 5, count - 1), count)
        changes = {
            "trimmed": (f"trim=start_frame={first}:end_frame={last + 1},setpts=PTS-STARTPTS", first),
            "60fps": ("minterpolate=60", 0),
            "24fps": ("fps=24", 0),
        }
        for name in _CHANGES.value:
            if name in changes:
                ffmpeg("-i", video.path, "-vf", changes[name][0], changed)
                seconds = float(video.timeline.seconds(contact) - video.timeline.seconds(changes[name][1]))
            else:
                mirrored = (cv2.flip(each, 1) for each in video.pictures(range(count), 1280, enlarge=False))
                write_video(changed, scenes.shaken(mirrored, count, rng))
                seconds = contact / FRAMES_PER_SECOND
            found.setdefault(name, []).append(_outcome(held_out, changed, seconds))
    for name, outcomes in found.items():
        errors, kept_ones, false = zip(*outcomes, strict=True)
        print(f"{name}: {of_errors(errors)}. It keeps {sum(kept_ones)} of {len(errors)}, and adds {sum(false)} false.")


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    paths = [f"--{flag}={flags.FLAGS[flag].value}" for flag in ("labels", "videos", "workdir")]
    print(
        "train-finder: {:.0f} s and {:.2f} GiB.".format(
            *run("train-finder", *paths, f"--config.num_folds={_FOLDS.value}", quiet=False)
        ),
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        _accuracy(Path(flags.FLAGS.workdir) / "finder", Path(scratch))


if __name__ == "__main__":
    define(flags.FLAGS, ["labels", "videos", "workdir"])
    flags.mark_flags_as_required(["labels", "videos", "workdir"])
    app.run(main)
