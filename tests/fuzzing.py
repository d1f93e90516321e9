"""Feeds a reader randomly damaged files. It may refuse them, but not raise anything else, hang or give a wrong frame.

test_fuzz.py runs a few cases of each. A long run under a cap on memory, which exits with 1 on any such fault:

python -m tests.fuzzing READER [SECONDS [FIRST_SEED]]
"""

import collections
import faulthandler
import io
import itertools
import json
import random
import resource
import shutil
import sys
import tempfile
import time
import traceback
import zipfile
from pathlib import Path

import av
import numpy as np
import openpyxl

from tests import oracle
from tests.driving import DATA, NUMBERED, REFERENCE, numbers, read_json
from vivit_tackle import InputError, Tackle, load_model, read_labels, read_window
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.data import folds
from vivit_tackle.finder.model import load_finder
from vivit_tackle.sheets import ranking
from vivit_tackle.sheets.grid import Grid, Layout
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.video.frame import Frame

STORED = DATA / "stored"
_WORDS = [b'"', b"\0", b"\n", b";", b",", b"\xff\xfe", b"1e999", b"-1", b"nan", b"9" * 30, b"\xff" * 8, "٣²".encode()]
_VALUES = [0, -1, 1, 3, 10**9, 10**30, 0.5, "", "x", None, [], [0], [10**9] * 3, {}]
_SHEET = "Spring\nfile,label,satt3_score,fpoc_frame,contact_seconds,athlete,split,prob_risky,clip_filename\n" + "".join(
    f'{n}.mp4,{n % 2},{3 - 3 * (n % 2)},43,0:01.4,"Zoë, B",{part},0.5,{n}.mp4\n'
    for n, part in enumerate(["train", "val", "test"] * 2)
)


def damage(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Formats keep their structure at either end.
        near = rng.randrange(min(len(content), 2000) + 1)
        at = rng.choice([near, len(content) - near, rng.randrange(len(content) + 1)])
        size = rng.choice([1, 1, 4, 30, 600])
        kinds = [rng.randbytes(size), bytes(size), rng.choice(_WORDS)]
        match rng.randrange(8):
            case 0:
                del content[at:]
            case 1:
                content[at : at + rng.choice([0, size])] = rng.choice([b"", content[at : at + size] * 3, *kinds])
            case _:
                piece = rng.choice(kinds)[: len(content) - at]
                content[at : at + len(piece)] = piece
    return bytes(content)


def damage_inside(content, name, rng):
    """Mostly past the checks of a zip's or JSON's own syntax, which would stop nearly every case."""
    if zipfile.is_zipfile(io.BytesIO(content)) and rng.random() < 0.8:
        archive, out = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        target = rng.choice([each for each in archive.namelist() if each.endswith((".pkl", ".xml", "data/0"))])
        with zipfile.ZipFile(out, "w") as copy:
            for each in archive.namelist():
                copy.writestr(each, damage(archive.read(each), rng) if each == target else archive.read(each))
        return out.getvalue()
    if name.endswith(".json") and rng.random() < 0.8:
        node = tree = json.loads(content)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not node[key] or not isinstance(node[key], dict | list) or rng.random() < 0.2:
                node[key] = rng.choice(_VALUES)
                return json.dumps(tree).encode()
            node = node[key]
    return damage(content, rng)


def _damaged_copy(source, folder, rng):
    copy = shutil.copytree(source, folder / "copy")
    files = sorted(path for path in copy.rglob("*") if path.is_file())
    target = rng.choice(
        rng.choice([files, [path for path in files if path.name in ("model.json", "finder.json")] or files])
    )
    target.write_bytes(damage_inside(target.read_bytes(), target.name, rng))
    return copy


def sheets(folder, rng):
    path = folder / rng.choice(["sheet.csv", "sheet.csv", "sheet.xlsx"])
    if path.suffix == ".csv":
        path.write_bytes(_SHEET.replace(",", rng.choice(",;\t")).encode(rng.choice(["utf-8-sig", "utf-16", "cp1252"])))
    else:
        book = openpyxl.Workbook()
        for line in _SHEET.replace(", ", " ").splitlines():
            book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
        book.save(path)
    path.write_bytes(damage_inside(path.read_bytes(), path.name, rng))
    clips = [Tackle(f"{n}.mp4", 0, label=n % 2) for n in range(6)]

    def as_review_does():
        table, content = read_sheet(path).table, path.read_bytes()
        grid = Grid.new(table.grid, table.top) if path.suffix == ".xlsx" else Grid(content, Layout.of(table))
        assert path.suffix == ".xlsx" or grid.to_bytes() == content
        for line in (*grid.lines[table.top + 1 :], grid.add_line()):
            grid.put(line, {("notes",): "a, b"})
        grid.to_bytes()

    rng.choice(
        [
            lambda: read_labels(path),
            lambda: ranking.read_ranking(path),
            lambda: folds.frozen_split(path, clips),
            as_review_does,
        ]
    )()


def videos(folder, rng):
    """Gives the oracle's verdict on a window that is not the whole video's."""
    name, expected = rng.choice(sorted(read_json(NUMBERED / "expected.json").items()))
    path, contact = folder / name, expected["contact_frame"]
    path.write_bytes(damage((NUMBERED / name).read_bytes(), rng))
    clip = read_window(path, contact)
    return None if numbers(clip) == expected["numbers"] else oracle.verdict(path, clip, contact, expected["numbers"])


def weights(folder, rng):
    load_model(_damaged_copy(REFERENCE / rng.choice(["scenic", "hub_bin", "hub_safetensors"]), folder, rng))


def folders(folder, rng):
    if rng.random() < 0.5:
        finder = load_finder(_damaged_copy(STORED / "work" / "finder", folder, rng))
        finder.scores(finder.eye.rows([Frame(av.VideoFrame(32, 32))] * 2))
    else:
        model = load_model(_damaged_copy(STORED / "work" / "run_15" / "fold_0" / "model", folder, rng))
        model.evidence.calibrated_risk(
            model.probabilities(Sight(np.zeros(model.trained().window.shape, np.uint8))).mean()
        )
        str(model.evidence.reliability(model.training.threshold)), str(model.evidence.reliability_for(0.9))


READERS = {reader.__name__: reader for reader in (sheets, videos, weights, folders)}


def outcome(reader, seed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return READERS[reader](Path(folder), random.Random(seed)) or "read"
        except InputError:
            return "refused"


def main(reader, seconds=600, first=0):
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30, 4 * 2**30))
    seeds = collections.defaultdict(list, wrong=[], raised=[])
    for seed in itertools.takewhile(lambda _: time.process_time() < float(seconds), itertools.count(int(first))):
        faulthandler.dump_traceback_later(30, exit=True)
        try:
            seeds[outcome(reader, seed)].append(seed)
        except Exception:
            seeds["raised"].append(seed)
            print(f"Seed {seed}: {traceback.format_exc(-3)}", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print({kind: len(each) for kind, each in seeds.items()}, f"in {peak:.1f} GiB. Wrong:", seeds["wrong"][:20])
    sys.exit(bool(seeds["wrong"] or seeds["raised"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
