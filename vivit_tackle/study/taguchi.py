"""Main effects of the L18 design, and the analysis of variance on its 18 run means."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import scipy.stats

from vivit_tackle.config.settings import Settings, differing, flatten
from vivit_tackle.configs import base, taguchi_l18
from vivit_tackle.scoring.comparison import ALPHA, holm

FACTORS = ("noise", "brightness", "rotate", "flip")
Row = tuple[Any, ...]  # a level of each factor


@dataclasses.dataclass(frozen=True)
class Effect:
    factor: str
    means: dict[Any, float]  # by level
    sum_of_squares: float
    freedom: int
    f: float
    p: float  # after Holm's correction for the four factors

    @property
    def is_clear(self) -> bool:
        return self.p < ALPHA

    @property
    def best(self) -> Any:
        return max(self.means, key=self.means.__getitem__)


@dataclasses.dataclass(frozen=True)
class Anova:
    effects: list[Effect]
    grand_mean: float
    error_sum_of_squares: float
    error_freedom: int


def design() -> dict[str, Row]:
    """The 18 rows, by run."""
    runs = taguchi_l18.get_config().runs
    return {name: tuple(row[f"augment.{factor}"] for factor in FACTORS) for name, row in runs[1:19]}


def follows_design(runs: Mapping[str, Settings]) -> bool:
    """Whether all 18 runs are there, each with its own row and otherwise with the same settings."""
    rows = design()
    if not rows.keys() <= runs.keys():
        return False
    own = {"name", *(f"augment.{factor}" for factor in FACTORS)}
    levels = {name: tuple(getattr(runs[name].augment, factor) for factor in FACTORS) for name in rows}
    return differing(runs[name].decisive() for name in rows) <= own and levels == rows


def analyse(rows: Sequence[Row], scores: Sequence[float]) -> Anova:
    """The design is orthogonal, so each factor's sum of squares comes from its own level means."""
    y = np.array(scores)
    level_means, fitted = [], []
    for levels in zip(*rows, strict=True):
        means = {level: float(y[np.array(levels) == level].mean()) for level in dict.fromkeys(levels)}
        level_means.append(means)
        fitted.append(np.array([means[level] for level in levels]) - y.mean())
    squares = np.sum(np.square(fitted), axis=1)
    freedom = np.array([len(means) - 1 for means in level_means])
    error = float(np.sum((y - y.mean() - np.sum(fitted, axis=0)) ** 2))
    error_freedom = int(len(y) - 1 - freedom.sum())
    f = squares / freedom / max(error / error_freedom, 1e-18)
    p = holm(scipy.stats.f.sf(f, freedom, error_freedom))
    columns = zip(FACTORS, level_means, squares.tolist(), freedom.tolist(), f.tolist(), p, strict=True)
    return Anova([Effect(*column) for column in columns], float(y.mean()), error, error_freedom)


def best_levels_config(anova: Anova, like: Settings) -> str:
    """The source of a config file with each factor at its best level, and all else as the study had it."""
    values = flatten(msgspec.to_builtins(like)) | {f"augment.{effect.factor}": effect.best for effect in anova.effects}
    defaults = flatten(base.run().to_dict())
    lines = "".join(
        f"    config.{key} = {value!r}\n" for key, value in values.items() if key != "name" and value != defaults[key]
    )
    return (
        '"""Each factor at the level with the best mean held-out macro-F1, and the study\'s other settings."""\n\n'
        "from vivit_tackle.configs import base\n\n\n"
        f'def get_config(preset="paper"):\n    config = base.run(preset)\n{lines}    return config\n'
    )
