"""A baseline: no balancing and no transforms."""

from ml_collections import ConfigDict

from vivit_tackle.configs import base


def get_config(preset: str = "paper") -> ConfigDict:
    return base.run(preset, balance=False)
