"""Compiles a model's steps for the devices, with as large a microbatch as XLA says will fit their memory."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from vivit_tackle.models.compute import Compute, is_out_of_memory
from vivit_tackle.models.vivit import ViViT, param_shapes
from vivit_tackle.training import hosts, steps
from vivit_tackle.training.losses import Objective

# The rest of what JAX takes of a card is for the next batch, and for gaps between allocations.
_USABLE = 0.9
# For a step whose result is not kept.
ANY_HYPER = steps.Hyper(*np.array([5e-5, 0.01, 1], np.float32), Objective.focal(1.6, 0.6), np.uint32(0))  # type: ignore[call-arg]


@dataclasses.dataclass(frozen=True)
class Steps:
    """The steps of one model, for batches of one size. Each is compiled when it is first needed."""

    model: ViViT
    mesh: Mesh
    batch_size: int
    most_clips: int  # that a device may take at a time

    @property
    def microbatches(self) -> int:
        return math.ceil(self.batch_size / self.mesh.size / self.most_clips)

    @property
    def micro_batch(self) -> int:
        """The fewest clips that need no more microbatches, so that there is little padding."""
        return math.ceil(self.batch_size / self.mesh.size / self.microbatches)

    @property
    def own_share(self) -> slice:
        """The rows of a padded batch that this host reads and sends."""
        rows = self._rows_a_device * jax.local_device_count()
        return slice(jax.process_index() * rows, (jax.process_index() + 1) * rows)

    @functools.cached_property
    def train(self) -> Any:
        """(state, batch, hyper) -> (state, loss). The state that is passed in is used up."""
        step = functools.partial(steps.train_step, self.model, self.micro_batch)
        return steps.on_devices(step, self.mesh, (self.state_shapes, self._batch, ANY_HYPER), donate_argnums=0)

    @functools.cached_property
    def evaluate(self) -> Any:
        """(params, batch) -> logits, without dropout."""
        model = ViViT(self.model.architecture, dataclasses.replace(self.model.compute, remat=False))
        step = functools.partial(steps.eval_step, model, self.micro_batch)
        return steps.on_devices(step, self.mesh, (self.state_shapes.params, self._batch))

    @property
    def memory(self) -> tuple[int, int]:
        """XLA's figures for a device's bytes in a train step: those of its arguments, and those that it works in."""
        plan = self.train.memory_analysis()
        return plan.argument_size_in_bytes, plan.temp_size_in_bytes

    def try_out(self) -> None:
        """Runs both steps on zeros."""
        state, batch = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), (self.state_shapes, self._batch))
        batch = steps.Batch(*(array[self.own_share] for array in batch._replace(real=~batch.real)))
        state, batch = (steps.to_devices(self.mesh, argument) for argument in (state, batch))
        state, _ = self.train(state, batch, ANY_HYPER)
        jax.block_until_ready(self.evaluate(state.params, batch))

    @functools.cached_property
    def state_shapes(self) -> steps.State:
        return jax.eval_shape(steps.initial_state, param_shapes(self.model.architecture))

    @property
    def _rows_a_device(self) -> int:
        return self.microbatches * self.micro_batch

    @property
    def _batch(self) -> steps.Batch:
        rows, architecture = self.mesh.size * self._rows_a_device, self.model.architecture
        clip = (*np.multiply(architecture.grid, architecture.tubelet).tolist(), 3)
        kinds = ((clip, np.uint8), ((), np.int32), ((), np.bool_))
        return steps.Batch(*(jax.ShapeDtypeStruct((rows, *shape), dtype) for shape, dtype in kinds))


@functools.lru_cache(maxsize=4)
def for_these_devices(model: ViViT, batch_size: int, micro_batch: int) -> Steps:
    """The steps that a trial runs, shared among a study's trials. A `micro_batch` of 0 takes as many clips as fit."""
    mesh = steps.mesh_of(jax.devices())
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")

    def compiled(compute: Compute) -> Steps:
        chosen = model.clone(compute=compute)
        if limit and not micro_batch:
            found = largest_that_fits(chosen, mesh, batch_size, hosts.agree(limit // 2**20) * 2**20)
        else:
            found = Steps(chosen, mesh, batch_size, micro_batch or 1)  # a CPU is no quicker for more than one
        if compute.attention != "xla":
            found.try_out()  # some refusals come only when a kernel first runs
        return found

    return model.compute.attempt(compiled)


def largest_that_fits(model: ViViT, mesh: Mesh, batch_size: int, limit: int) -> Steps:
    """Compiles for a device's whole share of a batch, then for fewer clips at a time until they fit `limit` bytes."""
    candidate = Steps(model, mesh, batch_size, batch_size)
    while True:
        try:
            arguments, working = candidate.memory
            share_that_fits = (_USABLE * limit - arguments) / working
        except jax.errors.JaxRuntimeError as error:  # the compiler refuses some programs that are too large
            if not is_out_of_memory(error) or candidate.micro_batch == 1:
                raise
            share_that_fits = 0.5
        if share_that_fits >= 1 or candidate.micro_batch == 1:
            return candidate
        candidate = Steps(model, mesh, batch_size, max(int(share_that_fits * candidate.micro_batch), 1))
