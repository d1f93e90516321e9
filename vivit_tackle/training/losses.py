"""The focal loss of Lin et al., as the paper uses it, and the other losses, which are all made of it.

A clip's level is its label, 0 or 1. Under the ordinal loss it is 2 less its score, so from -1 to 2.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Bool, Float, Int

_CUTS = np.arange(3)  # each asks whether a level reaches it. The middle one asks for the label.


class Objective(NamedTuple):
    """Values and not code, so that all the losses share one compiled step."""

    gamma: Any
    weights: Any  # of the clips below a cut, and of those that reach it
    offsets: Any  # by which the log-odds of each cut lie above those of risky
    shares: Any  # of each cut in the loss

    @classmethod
    def focal(cls, gamma: float, alpha: float) -> Self:
        return cls._of(gamma, [1 - np.float32(alpha), alpha], [0, 0, 0], [0, 1, 0])

    @classmethod
    def cross_entropy(cls, miss_cost: float = 1.0) -> Self:
        return cls._of(0, [1, miss_cost], [0, 0, 0], [0, 1, 0])

    @classmethod
    def ordinal(cls, levels: Int[np.ndarray, "train"]) -> Self:
        """The mean cross-entropy of all three cuts, which lie as far apart as they do among the training clips."""
        odds = scipy.special.logit((np.sum(levels[:, None] >= _CUTS, axis=0) + 0.5) / (len(levels) + 1))
        return cls._of(0, [1, 1], odds - odds[1], [1 / 3] * 3)

    @classmethod
    def _of(cls, *values: Any) -> Self:
        return cls(*(np.asarray(value, np.float32) for value in values))


@jax.jit
def clip_losses(
    logits: Float[Array, "batch 2"], levels: Int[Array, "batch"], objective: Objective
) -> Float[Array, "batch"]:
    margins = (logits[:, 1] - logits[:, 0])[:, None] + objective.offsets
    each = focal_loss(margins, levels[:, None] >= _CUTS, objective.gamma, objective.weights)
    return (each * objective.shares).sum(axis=1)


def focal_loss(
    margins: Float[Array, "..."], risky: Bool[Array, "..."], gamma: Float[Array, ""], alphas: Float[Array, "2"]
) -> Float[Array, "..."]:
    """-alpha_y (1 - p_y)^gamma log p_y, from the log-odds of risky. `alphas` are those of safe and of risky."""
    margins = jnp.where(risky, margins, -margins)
    # The power is taken through log(1 - p), whose gradient stays finite at p = 1 even when gamma < 1.
    log_p, log_not_p = jax.nn.log_sigmoid(margins), jax.nn.log_sigmoid(-margins)
    return -jnp.where(risky, alphas[1], alphas[0]) * jnp.exp(gamma * log_not_p) * log_p
