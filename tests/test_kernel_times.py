import gzip
import json
import subprocess
import sys

from tests.driving import ROOT

# As an H200's trace names them, with their microseconds over three steps.
KERNELS = {
    "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7": 3000,
    "cudnn_generated_fort_native_sdpa_sm90_flash_bprop_wgmma_f16_knob_26": 6000,
    "void cudnn::fusion::convert_dq_to_16bits<true>": 3000,
    "nvjet_sm90_tst_128x160_64x5_2x1_v_bz_TNT": 9000,
    "void cublasLt::splitKreduce_kernel<32, 16>": 3000,
    "input_reduce_fusion_43": 1500,
    "loop_convert_fusion_2": 4500,
}


def summed(folder, device):
    events = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": device}},
        {"ph": "M", "pid": 1, "tid": 14, "name": "thread_name", "args": {"name": "Stream #14(Memset,Compute)"}},
        {"ph": "M", "pid": 1, "tid": 15, "name": "thread_name", "args": {"name": "Stream #15(MemcpyH2D)"}},
        {"ph": "X", "pid": 1, "tid": 15, "name": "MemcpyH2D", "dur": 9000},
        *({"ph": "X", "pid": 1, "tid": 14, "name": name, "dur": time} for name, time in KERNELS.items()),
        {},
    ]
    (folder / "perfetto_trace.json.gz").write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    line = [sys.executable, "-m", "benchmarks.kernels", f"--profile={folder}"]
    return subprocess.run(line, cwd=ROOT, text=True, capture_output=True, check=False)


def test_a_cards_kernels_are_summed_by_kind_without_its_transfers(tmp_path):
    assert summed(tmp_path, "/device:GPU:0").stdout.splitlines()[2:] == [
        "| attention, forward | 1.0 | 10% |",
        "| attention, backward | 3.0 | 30% |",
        "| matrix products | 4.0 | 40% |",
        "| reductions | 0.5 | 5% |",
        "| elementwise and the rest | 1.5 | 15% |",
        "| all | 10.0 | 100% |",
    ]


def test_a_trace_of_a_cpu_is_refused(tmp_path):
    assert "has no kernels of a GPU" in summed(tmp_path, "/host:CPU").stderr
