"""Compiles the `paper` preset's train step for GPUs that are not there, and prints what XLA plans. Nothing is run.

python -m benchmarks.gpu_plan [--depth=N] [--hlo=FILE] [--cards=H100,A100,T4]
"""

import dataclasses
import importlib.util
import os
from pathlib import Path

import jax
from absl import app, flags, logging

from benchmarks import traffic
from benchmarks.cards import CARDS, Card
from vivit_tackle.configs import base
from vivit_tackle.models.compute import Compute
from vivit_tackle.models.vivit import Architecture, ViViT
from vivit_tackle.training import compiling, steps

_DEPTH = flags.DEFINE_integer("depth", Architecture.depth, "Blocks of the model.", lower_bound=1)
_HLO = flags.DEFINE_string("hlo", None, "A file for the first card's plan, as text.")
_CARDS = flags.DEFINE_list("cards", list(CARDS), "The cards to compile for.")
flags.register_validator("cards", lambda names: names and set(names) <= set(CARDS), f"choose among {', '.join(CARDS)}")


@dataclasses.dataclass(frozen=True)
class Plan:
    card: Card
    compiled: compiling.Steps

    @classmethod
    def of(cls, card: Card, depth: int) -> Plan:
        """The step, precision, attention and microbatch that `train` would choose on this card."""
        paper, device = base.run("paper"), card.device()
        model = ViViT(Architecture(depth=depth, classes=2), Compute.on(device, paper.precision, paper.remat))
        return cls(
            card, compiling.largest_that_fits(model, steps.mesh_of([device]), paper.batch_size, card.bytes_limit)
        )

    def column(self) -> dict[str, str]:
        compute = self.compiled.model.compute
        moved = traffic.by_kind(self.compiled.train.as_text(), unknown_passes=self.compiled.microbatches)
        outside = moved.total() - moved[traffic.PRODUCTS] - moved[traffic.ATTENTION]
        return {
            "precision and attention": f"{compute.dtype}, {compute.attention}",
            "microbatches x clips": f"{self.compiled.microbatches} x {self.compiled.micro_batch}",
            "memory, GiB": f"{sum(self.compiled.memory) / 2**30:.1f} of {self.card.bytes_limit / 2**30:.1f}",
            **{f"{kind}, GB": f"{moved[kind] / 1e9:.2f}" for kind in traffic.KINDS},
            "all outside products and attention, GB": f"{outside / 1e9:.2f}",
            "those at the memory's full rate, ms": f"{1000 * outside / self.card.bytes_a_second:.0f}",
        }


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    jax.config.update("jax_platforms", "cpu")
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    # Autotuning needs the card, and cuDNN's compiler its driver. The second flag also replaces cuBLAS with Triton.
    os.environ["XLA_FLAGS"] = (
        f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0 "
        "--xla_gpu_experimental_disable_binary_libraries=true"
    )
    if not importlib.util.find_spec("jax_plugins"):
        raise SystemExit('This needs XLA\'s compiler for CUDA, though no card: pip install ".[cuda]"')

    plans = {name: Plan.of(CARDS[name], _DEPTH.value) for name in _CARDS.value}
    if _HLO.value:
        Path(_HLO.value).write_text(plans[_CARDS.value[0]].compiled.train.as_text())
    columns = [plan.column() for plan in plans.values()]
    print(f"XLA's plan for a step of {_DEPTH.value} blocks, with jax {jax.__version__}. It is not a measurement.\n")
    print("| | " + " | ".join(plans) + " |\n" + "|---" * (1 + len(plans)) + "|")
    for row in columns[0]:
        print(f"| {row} | " + " | ".join(column[row] for column in columns) + " |")


if __name__ == "__main__":
    app.run(main)
