"""Row 6 of the L18 design."""

from ml_collections import ConfigDict

from vivit_tackle.configs import base


def get_config(preset: str = "paper") -> ConfigDict:
    return base.run(preset, brightness="decrease", flip="horizontal")
