"""Times what a coach runs, from the shell and from Python, against the time that ffmpeg takes to decode the same video.

python -m benchmarks.coach --labels=kicks/labels.csv --videos=kicks/videos --workdir=new

It needs the ffmpeg program, and a sheet with sessions and contact frames. The classes are made up. The last session's
clips are joined into the recordings. Nothing is kept from one timing to the next but compiled code.
"""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.running import ffmpeg, run, timed
from vivit_tackle import kept, read_labels
from vivit_tackle.cli.flags import define
from vivit_tackle.sheets import tables

_PARTS = ["fit", "short", "long", "idle", "hour", "paper"]
_ONLY = flags.DEFINE_multi_enum("only", _PARTS, _PARTS, "What to time. All but fit need its model in the work folder.")
_IDLE_SECONDS = 12
_IDLE_KINDS = {"grainy": ",noise=alls=6:allf=t", "frozen": ""}
_NO_CACHE = {kept.FOLDER_VARIABLE: f"{os.devnull}/none"}  # a looped recording would find its own tackles in one


def _from_python(command: str, arguments: Mapping[str, object]) -> tuple[float, float]:
    given = {name: str(value) if isinstance(value, Path) else value for name, value in arguments.items()}
    return timed([sys.executable, "-c", f"import vivit_tackle; vivit_tackle.{command}(**{given!r})"])


def _from_shell(command: str, arguments: Mapping[str, object]) -> tuple[float, float]:
    return run(command, *(f"--{name}={value}" for name, value in arguments.items()))


def _joined(out: Path, clips: Sequence[Path], seconds: float | None = None) -> Path:
    if not out.exists():
        out.with_suffix(".txt").write_text("".join(f"file '{clip.absolute()}'\n" for clip in clips))
        limit = ["-t", seconds] if seconds else []
        ffmpeg("-f", "concat", "-safe", 0, "-i", out.with_suffix(".txt"), "-an", "-c", "copy", *limit, out)
    return out


def _with_pauses(folder: Path, clips: Sequence[Path], kind: str) -> list[Path]:
    """Each clip, and then the first one's first frame for a while."""
    pause = folder / f"{kind}_pause.mp4"
    if not pause.exists():
        held = f"trim=end_frame=1,tpad=stop_mode=clone:stop_duration={_IDLE_SECONDS}{_IDLE_KINDS[kind]}"
        ffmpeg("-i", clips[0], "-an", "-vf", held, "-preset", "veryfast", "-video_track_timescale", 15360, pause)
    plain = []
    for clip in clips:
        plain.append(folder / "clips" / clip.name)
        if not plain[-1].exists():
            plain[-1].parent.mkdir(exist_ok=True)
            ffmpeg("-i", clip, "-an", "-c", "copy", "-video_track_timescale", 15360, plain[-1])
    return [each for clip in plain for each in (clip, pause)]


def _fit(folder: Path, labels: Path, videos: Path) -> None:
    rows = read_labels(labels)
    classes = np.random.default_rng(0).permutation(len(rows)) % 2
    cells = [(row.filename, row.contact_frame, row.session, label) for row, label in zip(rows, classes, strict=True)]
    tables.write_table(folder / "labels.csv", ("clip_filename", "fpoc_frame", "session", "label"), cells)
    data = {"labels": folder / "labels.csv", "videos": videos}
    (folder / "model.safetensors").unlink(missing_ok=True)
    _tell(f"fit on {len(rows)} clips, shell", *_from_shell("fit", data | {"out": folder / "model.safetensors"}))
    _tell(f"fit on {len(rows)} clips, Python", *_from_python("fit", data))


def _commands(name: str, model: Path, video: Path, everything: bool) -> None:
    began = time.perf_counter()
    ffmpeg("-i", video, "-f", "null", "-")
    decoding = time.perf_counter() - began
    print(f"| {name}: ffmpeg | {decoding:.1f} | | |", flush=True)
    works: dict[str, dict[str, object]] = {"predict": {"checkpoint": model}}
    if everything:
        works |= {"predict --explain": {"checkpoint": model, "explain": True}, "locate": {"finder": model}}
    for title, arguments in works.items():
        for interface, call in [("shell", _from_shell), ("Python", _from_python)][: 1 + everything]:
            files = {"videos": video, "out": model.with_name(f"{time.monotonic_ns()}.csv")}
            seconds, peak = call(title.split()[0], arguments | files)
            _tell(f"{name}: {title}, {interface}", seconds, peak, decoding)


def _hour(folder: Path, model: Path, clips: Sequence[Path]) -> None:
    costs = []
    for minutes in (6, 60):
        video = _joined(folder / f"{minutes}_minutes.mp4", _with_pauses(folder, clips, "frozen") * 20, 60 * minutes)
        files = f"--checkpoint={model}", f"--videos={video}", f"--out={video.with_suffix('.csv')}"
        costs.append(run("predict", *files, environment=_NO_CACHE))
        _tell(f"{minutes} minutes: predict, shell", *costs[-1])
    print("The hour takes {:.1f}x the time and {:.2f}x the memory.".format(*np.divide(costs[1], costs[0])))


def _paper(folder: Path, model: Path, clip: Path) -> None:
    """Random weights cost what trained ones do."""
    out = folder / "paper.safetensors"
    if not out.exists():
        timed([sys.executable, "-c", f"from benchmarks import coach; coach.write_paper({str(model)!r}, {str(out)!r})"])
    _commands("a paper model, one clip", out, clip, everything=True)


def write_paper(model: str, out: str) -> None:
    import dataclasses

    import jax

    from vivit_tackle import load_model
    from vivit_tackle.classifiers.vivit import ViViTClassifier
    from vivit_tackle.models.vivit import Architecture, param_shapes
    from vivit_tackle.video.window import Window
    from vivit_tackle.weights import model_file

    fitted, architecture, rng = load_model(model), Architecture(classes=2), np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: 0.02 * rng.standard_normal(leaf.shape, np.float32), param_shapes(architecture))
    members, training = [ViViTClassifier(architecture, params, "auto")], fitted.trained()
    paper = dataclasses.replace(fitted, members=members, training=dataclasses.replace(training, window=Window()))
    model_file.write(paper, Path(out))


def _tell(work: str, seconds: float, peak: float, decoding: float | None = None) -> None:
    print(f"| {work} | {seconds:.1f} | {f'{seconds / decoding:.2f}x' if decoding else ''} | {peak:.2f} |", flush=True)


def main(_: list[str]) -> None:
    labels, videos, folder = (Path(getattr(flags.FLAGS, name)) for name in ("labels", "videos", "workdir"))
    rows, model = read_labels(labels), folder / "model.safetensors"
    clips = [videos / row.filename for row in rows if row.session == rows[-1].session]
    folder.mkdir(parents=True, exist_ok=True)
    print("| work | seconds | of ffmpeg's | peak GiB |\n|---|---|---|---|")
    if "fit" in _ONLY.value:
        _fit(folder, labels, videos)
    _from_shell("predict", {"checkpoint": model, "videos": clips[0], "out": folder / "compiled.csv"})
    if "short" in _ONLY.value:
        _commands("one clip", model, clips[0], everything=True)
    if "long" in _ONLY.value:
        _commands(f"{len(clips)} clips joined", model, _joined(folder / "joined.mp4", clips), everything=True)
    for kind in _IDLE_KINDS if "idle" in _ONLY.value else ():
        video = _joined(folder / f"{kind}.mp4", _with_pauses(folder, clips, kind))
        _commands(f"with {kind} pauses", model, video, everything=False)
    if "hour" in _ONLY.value:
        _hour(folder, model, clips)
    if "paper" in _ONLY.value:
        _paper(folder, model, clips[0])


if __name__ == "__main__":
    define(flags.FLAGS, ["labels", "videos", "workdir"])
    flags.mark_flags_as_required(["labels", "videos", "workdir"])
    app.run(main)
