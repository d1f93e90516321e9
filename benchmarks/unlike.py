"""How many clips a model of the demo's drills warns of: new drills, black, test cards, and each folder that is given.

python -m benchmarks.unlike --checkpoint=demo/model.safetensors golf/videos fights/videos

It needs the ffmpeg program. Each folder is ranked twice: as the finder finds it, and from a mark in each clip.
"""

import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.running import ffmpeg
from vivit_tackle import predict
from vivit_tackle.cli.flags import define
from vivit_tackle.demo import drills
from vivit_tackle.sheets import tables
from vivit_tackle.video.folder import list_videos
from vivit_tackle.video.writer import write_video

_DAYS, _CONTACT = 100, 30
_CARDS = ("color=black", "color=0x101010", "testsrc", "testsrc2", "smptebars", "smptehdbars", "rgbtestsrc")


def _share(videos: Path, scratch: Path) -> str:
    names, shares = list_videos(videos)[1], []
    tables.write_table(scratch / "marks.csv", ("video", "fpoc_frame"), [(name, _CONTACT) for name in names])
    for finder, labels in ((None, None), ("none", scratch / "marks.csv")):
        ranked = predict(checkpoint=flags.FLAGS.checkpoint, videos=videos, finder=finder, labels=labels)
        shares.append(len({each.filename for each in ranked if each.warning}))
    return f"| {videos} | {len(names)} | {shares[0]} | {shares[1]} |"


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch, rng = Path(name), np.random.default_rng(2)
        for day in range(_DAYS):
            pictures = drills.render_drill(drills.Scene.random(rng), day % 3 == 0, _CONTACT, 60, rng)
            write_video(scratch / "new_days" / f"{day}.mp4", pictures)
        (scratch / "cards").mkdir()
        for index, source in enumerate(_CARDS):
            ffmpeg("-f", "lavfi", "-i", source, "-t", 3, "-pix_fmt", "yuv420p", scratch / "cards" / f"{index}.mp4")
        print("| clips | all | warned of, as found | from a mark |\n|---|---|---|---|")
        for videos in (scratch / "new_days", scratch / "cards", *map(Path, arguments[1:])):
            print(_share(videos, scratch), flush=True)


if __name__ == "__main__":
    define(flags.FLAGS, ["checkpoint"])
    flags.mark_flags_as_required(["checkpoint"])
    app.run(main)
