"""The train step and the evaluation step. Each device takes its share of a batch, a microbatch at a time."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from vivit_tackle.models.vivit import Params, ViViT
from vivit_tackle.training.losses import Objective, clip_losses

_DEVICES = "devices"


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


class Hyper(NamedTuple):
    """Passed as values and not compiled in, so that every trial of a study shares one compiled step."""

    learning_rate: Any
    weight_decay: Any
    clip_norm: Any
    objective: Objective
    dropout_seed: Any


class Batch(NamedTuple):
    """Padded at its end, to a whole number of microbatches for each device."""

    clips: Any
    labels: Any  # as the levels of `losses`
    real: Any  # False for padding


def learning_rates(peak: float, warmup: float, steps: int) -> Float[np.ndarray, "steps"]:
    """A linear warm-up from 0, then a cosine decay to 0."""
    schedule = optax.warmup_cosine_decay_schedule(0.0, peak, int(warmup * steps), steps)
    return np.asarray(schedule(np.arange(steps)), np.float32)


def _optimizer(hyper: Hyper) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(hyper.clip_norm), optax.adamw(hyper.learning_rate, weight_decay=hyper.weight_decay)
    )


def initial_state(params: Params) -> State:
    """On the host. AdamW's counts and moments all start at zero."""
    shapes = jax.eval_shape(_optimizer(Hyper(1.0, 1.0, 1.0, Objective.cross_entropy(), 0)).init, params)
    return State(params, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))


def loss_and_gradients(
    model: ViViT, micro_batch: int, params: Params, batch: Batch, hyper: Hyper
) -> tuple[Float[Array, ""], Params]:
    """The mean over the real clips of all the devices. Runs under `on_devices`."""
    model = model.clone(compute=dataclasses.replace(model.compute, folded=True))
    count = jax.lax.psum(batch.real.sum(), _DEVICES)
    key = jax.random.fold_in(jax.random.key(hyper.dropout_seed), jax.lax.axis_index(_DEVICES))

    def of_microbatch(index: Array | int, part: Batch) -> tuple[Float[Array, ""], Params]:
        def loss(params: Params) -> Float[Array, ""]:
            logits = model.apply({"params": params}, part.clips, rngs={"dropout": jax.random.fold_in(key, index)})
            losses = clip_losses(logits, part.labels, hyper.objective)
            return jnp.where(part.real, losses, 0).sum() / count

        return jax.value_and_grad(loss)(params)

    return jax.lax.psum(_sum_over_microbatches(of_microbatch, batch, micro_batch, (jnp.float32(0), params)), _DEVICES)


def train_step(
    model: ViViT, micro_batch: int, state: State, batch: Batch, hyper: Hyper
) -> tuple[State, Float[Array, ""]]:
    """One update of AdamW, and the loss before it. Runs under `on_devices`."""
    loss, gradients = loss_and_gradients(model, micro_batch, state.params, batch, hyper)
    updates, optimizer = _optimizer(hyper).update(gradients, state.optimizer, state.params)
    return State(optax.apply_updates(state.params, updates), optimizer), loss


def eval_step(model: ViViT, micro_batch: int, params: Params, batch: Batch) -> Float[Array, "batch classes"]:
    """The logits of all the devices' clips. Those of padding mean nothing. Runs under `on_devices`."""
    zeros = jnp.zeros((len(batch.real), model.architecture.classes))

    def of_microbatch(index: Array | int, part: Batch) -> Array:
        logits: Any = model.apply({"params": params}, part.clips)
        return jax.lax.dynamic_update_slice_in_dim(zeros, logits, index * micro_batch, 0)

    return jax.lax.all_gather(_sum_over_microbatches(of_microbatch, batch, micro_batch, zeros), _DEVICES, tiled=True)


def _sum_over_microbatches[T](function: Callable[[Any, Batch], T], batch: Batch, micro_batch: int, like: T) -> T:
    """Adds up results that are shaped as `like`. Microbatches that are all padding are skipped."""
    if len(batch.real) == micro_batch:
        return function(0, batch)
    parts = jax.tree.map(lambda array: array.reshape(-1, micro_batch, *array.shape[1:]), batch)

    def add(index: Array, total: T) -> T:
        return optax.tree.add(total, function(index, jax.tree.map(lambda array: array[index], parts)))

    return jax.lax.fori_loop(0, parts.real.any(axis=1).sum(), add, optax.tree.zeros_like(like))


def mesh_of(devices: Sequence[jax.Device]) -> Mesh:
    """Each host's devices lie together, so that its share of a batch does."""
    return Mesh(sorted(devices, key=lambda device: (device.process_index, device.id)), (_DEVICES,))


def on_devices(function: Callable[..., Any], mesh: Mesh, arguments: tuple[Any, ...], **options: Any) -> Any:
    """Compiles a function for arguments of these shapes. A `Batch` is shared out, and all else is on every device."""
    shardings = tuple(sharding(mesh, argument) for argument in arguments)
    specs = tuple(each.spec for each in shardings)
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False)
    return jax.jit(mapped, in_shardings=shardings, **options).lower(*arguments).compile()


def to_devices[T](mesh: Mesh, argument: T) -> T:
    """Sends an argument of a step to the devices. Of a `Batch`, each host gives only its own share."""
    send = functools.partial(jax.make_array_from_process_local_data, sharding(mesh, argument))
    return jax.tree.map(lambda array: send(np.asarray(array)), argument)


def sharding(mesh: Mesh, argument: Any) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(_DEVICES) if isinstance(argument, Batch) else PartitionSpec())
