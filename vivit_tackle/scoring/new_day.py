"""How many risky tackles a model may miss on a day that it has never seen."""

import numpy as np
import scipy.special
import scipy.stats
from jaxtyping import Int

from vivit_tackle.scoring.comparison import ALPHA
from vivit_tackle.scoring.reliability import A_DAY

# Equally likely before the evidence. Rates are spread as Jeffreys' prior is. A likeness is the correlation between two
# tackles of one day in being missed: it is mostly small, and may be up to one half.
_RATES = np.sin(np.pi / 2 * (np.arange(200) + 0.5) / 200)[:, None, None] ** 2
_LIKENESSES = 0.5 * ((np.arange(10) + 0.5) / 10)[:, None] ** 2


def misses(missed: Int[np.ndarray, "groups"], risky: Int[np.ndarray, "groups"]) -> tuple[int, int]:
    """The 95% interval of the misses among `A_DAY` risky tackles, from those of each held-out group.

    Each day has a rate of its own, from one beta distribution. So the interval allows for how little the evidence is,
    for how days differ, and for the luck of one day's tackles.
    """
    pairs, repeats = np.unique([missed, risky], axis=1, return_counts=True)
    shapes = _RATES * (1 / _LIKENESSES - 1), (1 - _RATES) * (1 / _LIKENESSES - 1)
    belief = scipy.special.softmax(scipy.stats.betabinom.logpmf(*pairs, *shapes) @ repeats)
    at_most = np.tensordot(belief, scipy.stats.betabinom.pmf(np.arange(A_DAY + 1), A_DAY, *shapes)).cumsum()
    least, most = np.searchsorted(at_most, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    return least, min(most, A_DAY)
