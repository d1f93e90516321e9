"""Checks of the real step as XLA compiles it for GPUs. They need the `cuda` extra, so pytest runs them only by name."""

import os
import re
import subprocess
import sys

import pytest

from benchmarks import traffic
from tests.driving import ROOT


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """For two depths, the rows of the printed table and the H100's program."""
    found = {}
    for depth, cards in ((2, "H100,A100,T4"), (3, "H100")):
        hlo = tmp_path_factory.mktemp("plan") / "step.txt"
        line = [sys.executable, "-m", "benchmarks.gpu_plan", f"--depth={depth}", f"--cards={cards}", f"--hlo={hlo}"]
        printed = subprocess.check_output(line, cwd=ROOT, text=True, env=os.environ | {"XLA_FLAGS": ""})
        rows = [row.strip("| ").split(" | ") for row in printed.splitlines()]
        found[depth] = {name: cells for name, *cells in rows}, hlo.read_text()
    return found


def test_each_card_gets_a_step_that_fits_it(plans):
    table, _ = plans[2]
    assert table["precision and attention"] == ["bfloat16, cudnn", "bfloat16, cudnn", "float32, xla"]
    for cell in table["memory, GiB"]:
        needed, limit = map(float, cell.split(" of "))
        assert 1 < needed < limit


def test_attention_is_fused_both_ways(plans):
    _, hlo = plans[3]
    assert hlo.count('"__cudnn$fmhaSoftmax"') == hlo.count('"__cudnn$fmhaSoftmaxBackward"') == 2
    assert not re.search(r"\b3[12]\d\d,3[12]\d\d\]", hlo)


def test_one_more_block_moves_little_outside_products_and_attention(plans):
    block = traffic.by_kind(plans[3][1]) - traffic.by_kind(plans[2][1])
    # GELU alone must read and write 16 x 3,137 x 3,072 numbers of two bytes, five times.
    assert 1.5e9 < block.total() - block[traffic.PRODUCTS] - block[traffic.ATTENTION] < 6.5e9
    assert block[traffic.PADS] < 0.3e9
