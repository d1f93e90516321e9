"""Times our train step and forward pass beside transformers' ViViT on PyTorch. It downloads nothing.

python -m benchmarks.against_pytorch
"""

import contextlib
import math
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from benchmarks.shapes import SHAPES, Contender, Work
from benchmarks.workers import call_function, call_in_worker, start_worker

_ROUNDS = flags.DEFINE_integer("rounds", 7, "Timed turns of each contender.")
_ONLY = flags.DEFINE_enum("only", None, ["forward", "train"], "Time just one of the two.")

type Entry = tuple[str, tuple[Any, ...]]  # the module of a contender, and its arguments
_contender: Contender  # of this worker process


def _prepare_contender(module: str, *arguments: Any) -> float:
    """Builds this worker's contender and runs its first step. Returns the seconds that took, compilation included."""
    global _contender
    start_time = time.perf_counter()
    _contender = call_function(module, "contender", *arguments)
    _time_steps(1)
    return time.perf_counter() - start_time


def _time_steps(count: int) -> float:
    """Seconds a step, over several in a row, as in training."""
    start_time = time.perf_counter()
    for _ in range(count):
        _contender.step()
    _contender.wait()
    return (time.perf_counter() - start_time) / count


def _get_peak_bytes() -> int:
    return _contender.peak_device_bytes() or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _group_entries(work: Work, on_gpu: bool) -> list[dict[str, Entry]]:
    """The contenders, in groups that are in memory together. An 80 GB card holds two of them."""
    compiled: dict[str, Entry] = {
        "ours": ("ours", (0 if on_gpu else 4,)),
        "PyTorch, SDPA, compiled": ("peer", ("sdpa", True, work.clips)),
    }
    if work.train and not on_gpu:  # smaller microbatches fit a CPU's cache, for the peer as for us
        compiled["PyTorch, SDPA, compiled, 4 clips at a time"] = ("peer", ("sdpa", True, 4))
    eager: dict[str, Entry] = {
        "PyTorch, SDPA": ("peer", ("sdpa", False, work.clips)),
        "PyTorch as the authors ran it": ("peer", ("eager", False, 2)),
    }
    return [compiled, eager] if on_gpu else [compiled | eager]


def _time_group(work: Work, entries: dict[str, Entry]) -> Iterator[tuple[str, float, np.ndarray, int]]:
    """Each contender's name, start-up seconds, seconds a step in each round, and peak bytes.

    They compile concurrently, and are then timed one at a time, in turns, to share any drift in speed.
    """
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(start_worker()) for _ in entries]
        startups = [
            worker.submit(_prepare_contender, module, work, *arguments)
            for worker, (module, arguments) in zip(workers, entries.values(), strict=True)
        ]
        startup_seconds = [startup.result() for startup in startups]
        # A turn is as many steps as fill a second.
        step_counts = {worker: math.ceil(1 / worker.submit(_time_steps, 1).result()) for worker in workers}
        rounds = [
            [worker.submit(_time_steps, count).result() for worker, count in step_counts.items()]
            for _ in range(_ROUNDS.value)
        ]
        peaks = [worker.submit(_get_peak_bytes).result() for worker in workers]
    return zip(entries, startup_seconds, np.transpose(rounds), peaks, strict=True)


def _print_table(work: Work, on_gpu: bool, limit: float) -> None:
    flop = work.shape.forward_flop * (3 if work.train else 1)
    print("| contender | clips/s | quartiles | ours is | of the limit | peak GiB | start-up, s |\n" + "|---" * 7 + "|")
    ours = None
    for entries in _group_entries(work, on_gpu):
        for name, startup_seconds, seconds, peak in _time_group(work, entries):
            low, rate, high = np.percentile(work.clips / seconds, [25, 50, 75])
            ours = ours or rate
            cells = f"{rate:.3g} | {low:.3g} to {high:.3g} | {ours / rate:.2f}x | {rate * flop / limit:.0%}"
            print(f"| {name} | {cells} | {peak / 2**30:.1f} | {startup_seconds:.0f} |", flush=True)


def main(_: list[str]) -> None:
    modules = ("peer", "ours")
    with start_worker() as worker:
        (device, peer), (our_device, ours) = (
            worker.submit(call_function, module, "describe").result() for module in modules
        )
        if device != our_device:
            raise SystemExit(f"PyTorch would run on {device} and JAX on {our_device}. Install both for one device.")
        on_gpu = device == "cuda"
        dtype, matrix_size = ("bfloat16", 8192) if on_gpu else ("float32", 2048)
        limit = max(
            worker.submit(call_function, module, "peak_flop_rate", dtype, matrix_size).result() for module in modules
        )
    print(f"{peer}, {ours}, {dtype}. The limit, a large matrix product, is {limit / 1e9:,.0f} GFLOP/s.")

    plan = {"forward": ("paper", 16 if on_gpu else 1), "train": ("paper", 16) if on_gpu else ("small", 8)}
    with tempfile.TemporaryDirectory() as directory:
        for kind, (preset, clips) in plan.items():
            if _ONLY.value in (None, kind):
                work = Work(SHAPES[preset], Path(directory, preset), clips, kind == "train", dtype)
                print(f"\n{preset}, {kind}, {clips} clips a step.", flush=True)
                if not work.weights.exists():
                    call_in_worker("peer", "write_random_weights", work.shape, work.weights)
                _print_table(work, on_gpu, limit)


if __name__ == "__main__":
    app.run(main)
