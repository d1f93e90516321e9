"""Whether a clip is like those that a model learnt from. How unlike is too unlike is set on held-out sessions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from vivit_tackle.missing import mean, sd

Traits = Mapping[str, Float[np.ndarray, "traits"]]  # of one clip, by what they are of. NaN is missing.

_LEAST_SD = 0.3  # of a view's usual SD. Some traits never change in training, and do by chance on a new day.
_MOST_SDS, _MOST_PARTS = 20, 20
_USUAL, _ROOM = 97, 1.4  # the bar is so many times this percentile of the held-out clips' distances


@dataclasses.dataclass(frozen=True)
class View:
    """The mean and SD of some traits over the training clips. No one clip can be told from it."""

    means: list[float]
    sds: list[float]
    bar: float = 0.0

    def __post_init__(self) -> None:
        if len(self.means) != len(self.sds) or min(self.sds, default=0) <= 0:
            raise ValueError("its usual clip is not that of any training")

    @classmethod
    def of(cls, rows: Float[np.ndarray, "clips traits"]) -> Self:
        sds = np.nan_to_num(sd(rows))
        least = _LEAST_SD * np.sqrt(np.mean(sds**2)) + 1e-3
        return cls(np.nan_to_num(mean(rows)).tolist(), np.hypot(sds, least).tolist())

    def distance(self, rows: Float[np.ndarray, "... traits"]) -> Float[np.ndarray, "..."]:
        """The root mean square, in SDs."""
        return np.sqrt(mean(np.minimum(np.abs(rows - self.means) / self.sds, _MOST_SDS) ** 2, axis=-1))

    def strangeness(self, traits: Float[np.ndarray, "traits"]) -> Float[np.ndarray, ""]:
        return self.distance(traits) / max(self.bar, 1)


@dataclasses.dataclass(frozen=True)
class Familiarity:
    views: dict[str, View]

    @classmethod
    def of_one_day(cls, clips: Sequence[Traits], between_days: Mapping[str, float]) -> Self:
        """Nothing here says how days differ. `between_days` has some views' usual distance, in their own units."""
        views = {}
        for name, usual in between_days.items():
            own = View.of(np.array([traits[name] for traits in clips], float))
            views[name] = View(own.means, np.hypot(own.sds, usual).tolist(), _ROOM)
        return cls(views)

    @classmethod
    def of(cls, clips: Sequence[Traits], sessions: Int[np.ndarray, "clips"]) -> Self:
        """Each session is measured against all the others, as a new day will be."""
        views, parts = {}, np.unique(sessions, return_inverse=True)[1] % _MOST_PARTS
        for name in clips[0]:
            rows = np.array([traits[name] for traits in clips], float)
            held_out = [View.of(rows[parts != part]).distance(rows[parts == part]) for part in np.unique(parts)]
            if len(distances := (joined := np.concatenate(held_out))[np.isfinite(joined)]) > 1:
                views[name] = dataclasses.replace(View.of(rows), bar=_ROOM * float(np.percentile(distances, _USUAL)))
        return cls(views)

    def strangeness(self, traits: Traits) -> dict[str, float]:
        """By each view that the clip has, as a share of its bar."""
        distances = {name: self.views[name].strangeness(traits[name]) for name in self.views.keys() & traits.keys()}
        return {name: float(each) for name, each in distances.items() if np.isfinite(each)}

    def knows(self, traits: Traits) -> bool:
        return max(self.strangeness(traits).values(), default=0) <= 1
