"""Checks that our ViViT and transformers' give the same logits, and on a GPU measures the error of bfloat16.

python -m benchmarks.parity
"""

import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.shapes import SHAPES, Work
from benchmarks.workers import call_in_worker

_PRESET = flags.DEFINE_enum("preset", "paper", list(SHAPES), "The size of the model.")
_TOLERANCE = 1e-4


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        work = Work(SHAPES[_PRESET.value], Path(directory), clips=2, train=False, dtype="bfloat16")
        call_in_worker("peer", "write_random_weights", work.shape, work.weights)
        difference = np.abs(call_in_worker("ours", "logits", work) - call_in_worker("peer", "logits", work)).max()
        if not difference < _TOLERANCE:
            raise SystemExit(f"The float32 logits differ by {difference:.1e}; expected less than {_TOLERANCE:.0e}.")
        print(f"In float32 the logits agree within {difference:.0e}.")
        if call_in_worker("ours", "describe")[0] == "cuda":
            errors = call_in_worker("ours", "rounding", work)
            print("bfloat16 is {:.1%} from float32 in logits and {:.1%} in the gradient.".format(*errors))


if __name__ == "__main__":
    app.run(main)
