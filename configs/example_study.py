"""A study to copy and change: does the strength of the noise matter?"""

from typing import Any

from ml_collections import ConfigDict

from vivit_tackle.configs import base


def get_config(preset: str = "paper") -> ConfigDict:
    runs: dict[str, dict[str, Any]] = {
        "run_00": {},  # the report compares every run with run_00 and run_orig
        "weak_noise": {"augment.noise": True, "augment.noise_sigma": 0.05},
        "strong_noise": {"augment.noise": True, "augment.noise_sigma": 0.2},
    }
    config = base.study(preset, runs)
    config.patience = 5  # for all the runs
    return config
