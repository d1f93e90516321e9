"""The paper's study: the 18 rows of the L18 design and the two baselines."""

import importlib

from ml_collections import ConfigDict

from vivit_tackle.configs import base

RUNS = [*(f"run_{row:02}" for row in range(19)), "run_orig"]
_FACTORS = ("balance", "noise", "brightness", "rotate", "flip")


def get_config(preset: str = "paper") -> ConfigDict:
    runs = {}
    for name in RUNS:
        augment = importlib.import_module(f"vivit_tackle.configs.{name}").get_config(preset).augment
        runs[name] = {f"augment.{factor}": augment[factor] for factor in _FACTORS}
    return base.study(preset, runs)
