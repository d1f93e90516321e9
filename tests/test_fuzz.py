import numpy as np
import pytest

from tests import fuzzing, oracle
from tests.driving import remade
from vivit_tackle import read_window


@pytest.mark.parametrize(("reader", "cases"), [("sheets", 300), ("videos", 500), ("weights", 30), ("folders", 20)])
def test_damaged_files_are_read_rightly_or_refused(reader, cases):
    outcomes = [fuzzing.outcome(reader, seed) for seed in range(cases)]
    assert [seed for seed, outcome in enumerate(outcomes) if outcome == "wrong"] == []
    assert {"read", "refused"} <= set(outcomes)


@pytest.mark.parametrize(
    ("options", "contact", "verdict"),
    [
        ("-c copy", 98, "wrong"),
        ("-c copy -bsf:v noise=drop=eq(n\\,51)", 97, "wrong"),
        ("-c copy -bsf:v setts=pts=2*PTS:dts=2*DTS", 97, "retimed"),
        ("-c copy -frames:v 101", 97, "trimmed"),
    ],
    ids=["a late window", "a lost frame", "half the speed", "an earlier end"],
)
def test_the_oracle_excuses_only_what_a_whole_video_could_be(options, contact, verdict, tmp_path, ffmpeg):
    path = remade(tmp_path / "plain.mp4", *options.split())
    assert oracle.verdict(path, read_window(path, contact), 97, np.arange(82, 114)) == verdict


@pytest.mark.parametrize(
    ("reader", "seed"), [("videos", 12846), ("weights", 8749)], ids=["a late stream", "a broken dtype"]
)
def test_rare_damage(reader, seed):
    assert fuzzing.outcome(reader, seed) in ("read", "refused")
