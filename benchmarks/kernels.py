"""Says where a step's time goes on an NVIDIA card, from the trace that `vivit-tackle train --profile` wrote.

python -m benchmarks.kernels --profile=WORKDIR/RUN/profile
"""

import collections
import gzip
import json
import re
from pathlib import Path
from typing import Any

from absl import app, flags

from benchmarks.traffic import ATTENTION, PRODUCTS, REDUCTIONS

_PROFILE = flags.DEFINE_string("profile", None, "The folder of the trace. Its latest one is read.")
_STEPS = 3  # that --profile traces
# By the names that cuDNN, cuBLAS and XLA give their kernels. The first to match counts.
_KINDS = {
    f"{ATTENTION}, forward": "sdpa.*fprop",
    f"{ATTENTION}, backward": "sdpa.*bprop|cudnn::fusion",
    PRODUCTS: "nvjet|gemm|cublas",
    REDUCTIONS: "reduce",
    "elementwise and the rest": "",
}


def milliseconds(events: list[dict[str, Any]]) -> collections.Counter[str]:
    """Of each kind of kernel on the first card. Transfers have streams of their own, and are left out."""
    names = {(each["pid"], each.get("tid")): each["args"]["name"] for each in events if _is_a_name(each)}
    spent: collections.Counter[str] = collections.Counter()
    for event in events:
        device, stream = (names.get((event.get("pid"), tid), "") for tid in (None, event.get("tid")))
        if event.get("ph") == "X" and device.endswith("GPU:0") and "Compute" in stream:
            kind = next(kind for kind, pattern in _KINDS.items() if re.search(pattern, event["name"]))
            spent[kind] += event["dur"] / 1000
    return spent


def _is_a_name(event: dict[str, Any]) -> bool:
    return event.get("ph") == "M" and event["name"] in ("process_name", "thread_name")


def main(_: list[str]) -> None:
    trace = max(Path(_PROFILE.value or "").rglob("perfetto_trace.json.gz"), default=None)
    if trace is None:
        raise SystemExit(f"There is no trace in {_PROFILE.value}.")
    spent = milliseconds(json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"])
    if not spent:
        raise SystemExit(f"{trace} has no kernels of a GPU.")
    print("| kernels | ms a step | share |\n|---|---|---|")
    for kind, total in (*((kind, spent[kind]) for kind in _KINDS), ("all", spent.total())):
        print(f"| {kind} | {total / _STEPS:.1f} | {total / spent.total():.0%} |")


if __name__ == "__main__":
    flags.mark_flag_as_required("profile")
    app.run(main)
