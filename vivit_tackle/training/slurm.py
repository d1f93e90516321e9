"""What `srun` tells each of its tasks through the environment."""

import os
import subprocess

from vivit_tackle.errors import InputError
from vivit_tackle.training import coordinator


def tasks() -> int:
    """How many processes the job step has, or 0 if `srun` did not start this one."""
    return int(os.environ["SLURM_NTASKS"]) if "SLURM_STEP_NODELIST" in os.environ else 0


def detect_step() -> tuple[str, int, int]:
    """The coordinator's HOST:PORT, the task count and this task's index. A step on one node stays on loopback."""
    address, task_count, task_index = coordinator.detect_cluster("slurm")
    host, _, port = address.rpartition(":")
    if int(os.environ["SLURM_STEP_NUM_NODES"]) == 1:
        address = f"127.0.0.1:{port}"
    elif coordinator.is_loopback(host):
        # This is the first node, whose own name resolves to 127.0.1.1 on Debian. The others come by another address.
        command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
        second_node = subprocess.check_output(command, text=True).split()[1]
        address = coordinator.format_address(coordinator.find_source_address(second_node), port)
    return address, task_count, task_index


def gpus() -> list[int] | None:
    """This task's equal share of the node's GPUs, numbered among those that it sees. None if there are none.

    JAX would take the one numbered SLURM_LOCALID. That leaves some idle if there are more GPUs than tasks, and
    does not exist if Slurm shows each task only its own.
    """
    on_node, listed = int(os.environ.get("SLURM_GPUS_ON_NODE", 0)), os.environ.get("CUDA_VISIBLE_DEVICES")
    if not on_node:
        return None
    visible, sharing = len(listed.split(",")) if listed else on_node, len(os.environ["SLURM_GTIDS"].split(","))
    share, left_over = divmod(on_node, sharing)
    if left_over or visible not in (share, on_node):
        raise InputError(
            f"Slurm gave this node {sharing} tasks and {on_node} GPUs, of which this task sees {visible}, so a GPU "
            "would be idle or shared. Ask for --ntasks-per-node=N --gres=gpu:N, with no --gpu-bind."
        )
    first = 0 if visible == share else int(os.environ["SLURM_LOCALID"]) * share
    return list(range(first, first + share))
