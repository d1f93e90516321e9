"""Renders the drills, and then does with them what a researcher does and what a coach does."""

import itertools
from pathlib import Path

import vivit_tackle
from vivit_tackle import storage
from vivit_tackle.chain.fit import Fitted
from vivit_tackle.demo import drills
from vivit_tackle.errors import InputError, option
from vivit_tackle.progress import log
from vivit_tackle.reporting.page import SYNTHETIC, SYNTHETIC_MARKER, Report
from vivit_tackle.sheets.ranking import Ranking

MODEL = "model.safetensors"


def run(workdir: Path) -> tuple[Report, Fitted, Ranking]:
    """Gives the study's report, the coach's model, and the ranking of WORKDIR/today."""
    log.info(SYNTHETIC)
    _render(workdir)
    labels, videos = workdir / "labels.csv", workdir / "videos"
    runs = ("run_orig", "run_00", "run_15")
    study = vivit_tackle.sweep(config="taguchi_l18:tiny", runs=runs, labels=labels, videos=videos, workdir=workdir)
    assert study.report
    vivit_tackle.train_finder(config="finder:tiny", labels=labels, videos=videos, workdir=workdir)
    fitted = vivit_tackle.fit(config="run_00:tiny", labels=labels, videos=videos, out=workdir / MODEL)
    today, names, out = (workdir / name for name in ("today", "today.csv", "ranked.csv"))
    ranking = vivit_tackle.predict(checkpoint=workdir / MODEL, videos=today, labels=names, out=out, explain=True)
    return study.report, fitted, ranking


def _render(folder: Path) -> None:
    """Renders the drills into a folder, unless they are there. Nobody's own videos or labels are replaced."""
    parts = {drills.write_drills: ("videos", "labels.csv"), drills.write_today: ("today", "today.csv")}
    if not (folder / SYNTHETIC_MARKER).exists():
        names = ("workdir.json", "finder", "ranked.csv", MODEL, *itertools.chain(*parts.values()))
        if taken := [name for name in names if (folder / name).exists()]:
            raise InputError(f"{folder / taken[0]} is not the demo's. Give the demo a new {option('workdir')}.")
        storage.write_bytes(folder / SYNTHETIC_MARKER, f"{SYNTHETIC}\n".encode())
    for write, (videos, labels) in parts.items():
        if not (folder / labels).exists():
            storage.remove_partial(folder / videos)
            write(folder / videos, folder / labels, with_fingerprints=True)
