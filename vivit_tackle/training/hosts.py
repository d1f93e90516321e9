"""One trial across several hosts. They all compute, and the first alone writes to the shared work folder."""

import collections
import re

import jax
import numpy as np
from jax.experimental import multihost_utils

from vivit_tackle.errors import InputError, option
from vivit_tackle.progress import log, progress_log, track_progress
from vivit_tackle.training import slurm
from vivit_tackle.training.coordinator import check_coordinator_host, choose_bind_address, detect_cluster


def find_devices(
    platform: str | None = None,
    distributed: bool = False,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Joins the other processes if there are any, and stops if JAX finds no device of `platform`: gpu or tpu."""
    if platform not in (None, "gpu", "tpu"):
        raise InputError(f"{option('platform', platform)} is neither gpu nor tpu.")
    manual = (coordinator, num_processes, process_id)
    names = f"{option('coordinator')}, {option('num_processes')} and {option('process_id')}"
    port = re.fullmatch(r"\S+:([0-9]{1,5})", coordinator or "")
    if coordinator is not None and not (port and 0 < int(port[1]) < 2**16):
        raise InputError(f"{option('coordinator', coordinator)} is no address: give HOST:PORT, as in node1:8476.")
    if manual != (None, None, None) and not (coordinator and process_id in range(num_processes or 0)):
        raise InputError(f"Give {names}, all three, with the id from 0 and below the number.")
    if (distributed or coordinator) and not jax.distributed.is_initialized():
        join(*manual)
        if not is_first():
            progress_log.setLevel(log.getEffectiveLevel())  # each host may have its own log file
            log.setLevel("ERROR")
    if platform and platform != jax.default_backend():
        extra = "cuda" if platform == "gpu" else "tpu"
        raise InputError(f"JAX finds no {platform.upper()}. Check its driver, and: pip install '.[{extra}]'")


def join(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """Joins the other processes. With no coordinator, they are those of the Slurm job step or the TPU pod."""
    method, device_ids = "deactivate" if coordinator else None, None
    if not coordinator:
        if slurm.tasks() == 1:
            return
        if slurm.tasks():
            method, device_ids = "slurm", slurm.gpus()
            coordinator, num_processes, process_id = slurm.detect_step()
        else:
            coordinator, num_processes, process_id = detect_cluster()
    if num_processes == 1:  # as on a TPU VM with one host, which needs no coordinator
        return
    check_coordinator_host(coordinator)
    # The service would take SIGTERM for itself, and the training loop saves on that signal.
    jax.config.update("jax_enable_preemption_service", False)
    with track_progress(f"Waiting for {num_processes} processes to join at {coordinator}"):
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            local_device_ids=device_ids,
            cluster_detection_method=method,
            coordinator_bind_address=choose_bind_address(coordinator) if process_id == 0 else None,
        )
    # Only process 0 writes the cache. When it alone finds a step there, it skips its share of XLA's autotuning,
    # and the others wait for that share for ever.
    jax.config.update("jax_enable_compilation_cache", False)
    _check_equal_devices()
    agree(0)  # the first collective times out after 30 s on CPUs, and later a host may wait longer for a lock


def _check_equal_devices() -> None:
    counts = collections.Counter(device.process_index for device in jax.devices()).values()
    if min(counts) != max(counts):
        raise InputError(
            f"The processes have from {min(counts)} to {max(counts)} devices each, and they need the same number. "
            "Under Slurm, ask for --ntasks-per-node=N --gres=gpu:N."
        )


def describe_devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def is_first() -> bool:
    return jax.process_index() == 0


def agree(decision: int) -> int:
    """The first host's decision, on every host. Each waits here for all the others."""
    return decision if jax.process_count() == 1 else int(multihost_utils.broadcast_one_to_all(np.int32(decision)))
