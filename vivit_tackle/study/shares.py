"""Learning curves: the runs of a study that differ only in `train_share`."""

import collections
from collections.abc import Mapping

import numpy as np

from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.results import RunResults

Curve = dict[str, int]  # the labelled clips that each run trained on in a fold, fewest first


def learning_curves(manifest: Manifest, runs: Mapping[str, RunResults]) -> list[Curve]:
    families = collections.defaultdict(list)
    for name, run in sorted(runs.items(), key=lambda each: each[1].settings.train_share):
        families[run.recipe("train_share", "seed")].append(name)

    def clips(name: str) -> int:
        folds = range(manifest.settings.num_folds)
        return round(np.mean([len(manifest.partition_for(runs[name].settings, fold).train) for fold in folds]))

    varied = (names for names in families.values() if len({runs[name].settings.train_share for name in names}) > 1)
    return [{name: clips(name) for name in names} for names in varied]
