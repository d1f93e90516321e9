"""Fits one temporal head."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from vivit_tackle import missing
from vivit_tackle.config.settings import FinderSettings
from vivit_tackle.errors import TrainingError, setting
from vivit_tackle.finder import examples
from vivit_tackle.finder.eye import Columns, Motion
from vivit_tackle.finder.model import random_head
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.models.heads import TemporalHead, rooted
from vivit_tackle.models.vivit import Params
from vivit_tackle.progress import progress_bar
from vivit_tackle.training import steps

_LEAST_STRETCHES = 320  # in an epoch, which otherwise has one for each contact
_WEIGHT_DECAY, _WARMUP = 0.1, 0.1
_OFFSET = 0.3  # SDs, by which another athlete or angle may shift what an eye on the athlete sees


def fit_head(columns: Columns, recordings: Sequence[Recording], settings: FinderSettings, fold: int) -> Params:
    rng = np.random.default_rng([settings.seed, fold])
    variables = _random_head(columns, jax.random.key(rng.integers(2**31)))
    scaling = _scaling(
        np.concatenate([examples.draw(recordings, columns, rng)[0] for _ in range(_LEAST_STRETCHES)]), columns
    )

    an_epoch = max(sum(len(recording.tackles) for recording in recordings), _LEAST_STRETCHES)
    rates = steps.learning_rates(
        settings.learning_rate, _WARMUP, settings.epochs * math.ceil(an_epoch / settings.batch_size)
    )
    head, params = TemporalHead(columns.changes, True, _OFFSET * columns.has_joints), variables["params"]
    optimizer = optax.adamw(1.0, weight_decay=_WEIGHT_DECAY).init(params)
    for rate in progress_bar(rates, f"Finder, fold {fold}", "step"):
        motion, targets = zip(
            *(examples.draw(recordings, columns, rng) for _ in range(settings.batch_size)), strict=True
        )
        batch = np.stack(motion), np.stack(targets), rng.integers(2**32, dtype=np.uint32)
        params, optimizer = _step(head, params, optimizer, scaling, rate, *batch)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise TrainingError(f"The finder diverged. Lower {setting('learning_rate')} from {settings.learning_rate:g}.")
    return {"params": jax.device_get(params), "scaling": scaling}


def _scaling(sample: Motion, columns: Columns) -> Params:
    sample = np.asarray(rooted(sample, columns.changes))
    mean, sd = np.nan_to_num([missing.mean(sample), missing.sd(sample)])
    unknown = np.isnan(sample).all(axis=0)
    for kind in np.split(sd, [columns.looks, columns.changes]):
        kind += 0.1 * kind.sum() / max(len(kind), 1) + 1e-6  # some channels never change
    sd[unknown] = np.inf
    if columns.has_joints:
        sd[0] = np.inf  # the whole picture's change tells of the camera and the field
    return {"mean": mean.astype(np.float32), "sd": sd.astype(np.float32)}


_random_head = jax.jit(random_head, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _step(
    head: TemporalHead,
    params: Params,
    optimizer: optax.OptState,
    scaling: Params,
    rate: Array,
    motion: Array,
    targets: Array,
    seed: Array,
) -> tuple[Params, optax.OptState]:
    def loss(params: Params) -> Array:
        logits = head.apply({"params": params, "scaling": scaling}, motion, rngs={"dropout": jax.random.key(seed)})
        losses = optax.sigmoid_binary_cross_entropy(logits, jnp.nan_to_num(targets))
        return losses.sum(axis=1, where=~jnp.isnan(targets)).mean()

    updates, optimizer = optax.adamw(rate, weight_decay=_WEIGHT_DECAY).update(jax.grad(loss)(params), optimizer, params)
    return optax.apply_updates(params, updates), optimizer
