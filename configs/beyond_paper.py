"""Does seeing the athlete beat the paper? Its best run against three others, with three seeds each."""

from typing import Any

from ml_collections import ConfigDict

from vivit_tackle.configs import base, run_15


def get_config(preset: str = "paper") -> ConfigDict:
    """The preset sizes the three runs of a ViViT. The `athlete` run has its own, but under `tiny` it is tiny too."""
    if preset == "athlete":
        raise ValueError("athlete is one of its runs; choose paper, small or tiny")
    paper = {"augment": run_15.get_config(preset).augment.to_dict()}
    plain = {"augment.balance": False}  # small heads take the clips as they are, as in `fit`
    athlete = base.PRESETS["athlete"]
    if preset == "tiny":
        athlete = {key: athlete[key] for key in ("crop", "cues", "freeze")}
    runs: dict[str, dict[str, Any]] = {
        "run_15": paper | {"baseline": True},
        "run_15_crop": paper | {"crop": "athlete"},
        "frozen": plain | {"freeze": True},
        "athlete": plain | athlete,
    }
    config = base.study(preset, runs)
    config.repeats = 3
    return config
