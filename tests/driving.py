"""Command lines for the product, and readers of what it writes."""

import contextlib
import csv
import dataclasses
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np

from vivit_tackle import load_model
from vivit_tackle.config import loading

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
NUMBERED = DATA / "numbered"
ORDINARY = DATA / "ordinary"
REFERENCE = DATA / "reference_models"
SHARED = ROOT.parent / "shared" / "data"
PROGRAM = [sys.executable, "-m", "vivit_tackle"]
TRAINING_ONLY = ["array_record", "grain", "tensorflow_datasets", "tensorboardX"]
# The size of the models in tests/data/stored. It is also the quickest for a new process to trace.
SMALLEST = [
    "--config.image_size=16",
    *(f"--config.random_model.{size}" for size in ("width=8", "depth=1", "mlp_width=16")),
]


@dataclasses.dataclass(frozen=True)
class Study:
    inputs: Path
    workdir: Path

    @property
    def labels(self):
        return self.inputs / "labels.csv"

    @property
    def videos(self):
        return self.inputs / "videos"

    def flags(self, *more, config="run_15:tiny"):
        paths = [f"--labels={self.labels}", f"--videos={self.videos}", f"--workdir={self.workdir}"]
        return [f"--config={config}", *paths, "--config.epochs=3", "--config.num_folds=2", *more]

    def line(self, command, *more, config="run_15:tiny"):
        return [command, *self.flags(*more, config=config)]

    def edit(self, change):
        rows = read_csv(self.labels)
        write_csv(self.labels, change(rows) or rows)

    def result(self, fold=0, run="run_15"):
        return read_json(self.workdir / run / f"fold_{fold}" / "result.json")

    def history(self, fold=0, run="run_15"):
        return read_json(self.workdir / run / f"fold_{fold}" / "history.json")

    def predictions(self):
        found = self.workdir.glob("*/fold_*/predictions.csv")
        return {path.parent.relative_to(self.workdir).as_posix(): path.read_text() for path in found}


def settings(spec="run_15:tiny", **overrides):
    [run] = loading.load_runs(spec, overrides)
    return run


def digest(source):
    return load_model(source).digest


def read_json(path):
    return json.loads(path.read_text())


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def numbers(clip):
    """Reads the ten bars across the top of each frame of a numbered video."""
    _, height, width, _ = clip.shape
    bars = clip[:, height // 4, (width * (np.arange(10) + 0.5) / 10).astype(int)].mean(axis=-1) > 128
    return (bars @ 2 ** np.arange(9, -1, -1)).tolist()


def remade(path, *options, source=NUMBERED / "plain.mp4"):
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options, path], check=True)
    return path


def packets_of(path):
    with av.open(path) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


def overwritten(source, folder, at, piece):
    content = source.read_bytes()
    (folder / source.name).write_bytes(content[:at] + piece + content[at + len(piece) :])
    return folder / source.name


@contextlib.contextmanager
def serving(*flags, browser="true"):
    """Runs `review`, and gives its process and address."""
    line, environment = [*PROGRAM, "review", *flags], os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield server, re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def run_without(modules, code, *arguments):
    """As if they were not installed."""
    hidden = f"import sys; sys.modules.update(dict.fromkeys({modules!r})); from vivit_tackle.cli import main; {code}"
    return subprocess.run([sys.executable, "-c", hidden, *map(str, arguments)], capture_output=True, text=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
