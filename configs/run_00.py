"""A baseline: the classes are balanced with plain copies."""

from ml_collections import ConfigDict

from vivit_tackle.configs import base


def get_config(preset: str = "paper") -> ConfigDict:
    return base.run(preset)
