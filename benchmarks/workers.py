"""Runs functions of the benchmark modules in worker processes, each with its own memory."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from vivit_tackle.cli import heap


def start_worker() -> ProcessPoolExecutor:
    """One process, with the allocator settings of our commands, no compilation cache and no preallocated GPU memory."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), heap.keep_freed_memory)


def call_function(module: str, function: str, *arguments: Any) -> Any:
    """Calls `benchmarks.<module>.<function>`. Only the process that calls this imports the module."""
    return getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)


def call_in_worker(module: str, function: str, *arguments: Any) -> Any:
    """As `call_function`, in a new process that exits afterwards."""
    with start_worker() as worker:
        return worker.submit(call_function, module, function, *arguments).result()
