import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.driving import SMALLEST, Study, free_port, wait_for
from tests.launching import LAUNCH, write_program

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
FirstJobId={ports[0]}
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES State=UP GraceTime=600
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""

# Stand-ins for a trial. The first tells which of the node's GPUs it would take, and the second is slow to save.
TELLING_GPUS = """
from vivit_tackle.training import slurm
visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
print(json.dumps({"takes": [visible[index] for index in slurm.gpus()], "sees": visible, "line": line}))
"""
SAVING = """
if "SLURM_RESTART_COUNT" in os.environ:
    sys.exit(print("requeued"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("training", flush=True)
signal.sigwait([signal.SIGTERM])
time.sleep(2 if os.environ["SLURM_PROCID"] == "0" else 0)
print("saved")
sys.exit(143)
"""
STAND_IN = f"""#!{sys.executable}
import json, os, signal, sys, time
line = sys.argv[1:]
if line[0] != "sweep" or "--count" in line:
    sys.exit(print(1))
"""


@pytest.fixture(scope="module")
def cluster():
    """One node on loopback, with keys and ports of its own and four made-up GPUs. Gives a way to run its commands."""
    if not all(shutil.which(program, path=PATH) for program in ("munged", "slurmctld", "slurmd", "sbatch")):
        pytest.skip("needs Slurm: Debian's slurmctld, slurmd, slurm-client and munge")
    with tempfile.TemporaryDirectory() as home:  # a short path, as a socket's must be
        conf, key = Path(home, "slurm.conf"), Path(home, "munge.key")
        host, ports = socket.gethostname().partition(".")[0], [free_port(), free_port()]
        conf.write_text(SLURM_CONF.format(host=host, ports=ports, user=getpass.getuser(), home=home))
        for index in range(4):
            Path(home, f"gpu{index}").symlink_to(os.devnull)
        Path(home, "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-3] Flags=nvidia_gpu_env\n")
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        environment = os.environ | {"PATH": PATH, "SLURM_CONF": str(conf)}

        def run(*line, **more):
            return subprocess.run(line, env=environment | more, stdout=subprocess.PIPE, text=True, check=True).stdout

        files = [f"--{option}={home}/munge.{option}" for option in ("socket", "pid-file", "seed-file", "log-file")]
        daemons = [
            subprocess.Popen(["munged", "--foreground", "--force", f"--key-file={key}", *files], env=environment)
        ]
        try:
            wait_for(Path(home, "munge.socket").exists, "munged", 30)
            daemons += [subprocess.Popen([name, "-D"], env=environment) for name in ("slurmctld", "slurmd")]
            wait_for(lambda: run("sinfo", "-h", "-pall", "-o%t").strip() == "idle", "the node", 60)
            yield run
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def wait_for_queue(slurm):
    wait_for(lambda: not slurm("squeue", "-h").strip(), "the queue to empty")


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster("scancel", f"--user={getpass.getuser()}")
    wait_for_queue(cluster)


@pytest.fixture
def submit(slurm, tmp_path):
    """Submits a study whose one trial is a stand-in. Gives that task's name and its log."""

    def run(trial, options):
        write_program(tmp_path / "vivit-tackle", STAND_IN + trial)
        write_program(tmp_path / "srun", f'#!/bin/sh\necho "$@" >"$0.line"\nexec {shutil.which("srun")} "$@"')
        variables = {"TRIAL_SBATCH": options, "CPU_SBATCH": "--time=10", "PATH": f"{tmp_path}{os.pathsep}{PATH}"}
        submitted = slurm(LAUNCH / "slurm.sh", f"--workdir={tmp_path}", **variables)
        log = tmp_path / "logs" / "trial_0.log"
        log.touch()
        return f"{submitted.split()[4]}_0", log

    return run


def test_a_job_array_on_a_real_slurm_survives_a_requeue_and_ends_at_the_report(slurm, rendered, tmp_path):
    study = Study(rendered, tmp_path / "work folder")
    flags = study.flags(
        "--runs", "run_15", "--config.epochs=40", "--config.patience=40", *SMALLEST, config="taguchi_l18:tiny"
    )
    submitted = slurm(LAUNCH / "slurm.sh", *flags, TRIAL_SBATCH="--time=10", CPU_SBATCH="--time=10")
    assert "(2 trials)" in submitted
    task = f"{submitted.split()[4]}_1"

    wait_for(lambda: any(study.workdir.glob("run_15/fold_1/tensorboard/events*")), "an epoch of the second trial")
    slurm("scontrol", "requeue", task)  # which is what pre-emption does
    wait_for_queue(slurm)

    assert "run_15/fold_1 goes on after epoch" in (study.workdir / "logs" / "trial_1.log").read_text()
    assert [study.result(fold)["epochs_trained"] for fold in range(2)] == [40, 40]
    assert "Missing trials" not in (study.workdir / "report" / "index.html").read_text()


def test_two_slurm_tasks_train_one_trial(slurm, rendered, tmp_path):
    study = Study(rendered, tmp_path / "out")
    options = ["--ntasks=2", "--array=0", f"--output={tmp_path / 'log'}"]
    slurm("sbatch", *options, LAUNCH / "slurm_job.sh", *study.line("sweep", *SMALLEST))
    wait_for_queue(slurm)
    assert (tmp_path / "log").read_text().count("held-out ROC AUC") == 1
    assert study.result()["device"] == "2 x cpu"


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ("--gpus-per-task=1", [["0"], ["1"]]),
        ("--gres=gpu:2", [["0"], ["1"]]),
        ("--gres=gpu:4", [["0", "1"], ["2", "3"]]),
    ],
)
def test_two_tasks_get_their_cpus_and_share_out_all_the_gpus(gpus, expected, slurm, submit, tmp_path):
    _, log = submit(TELLING_GPUS, f"--ntasks=2 --cpus-per-task=2 {gpus}")
    wait_for_queue(slurm)
    tasks = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    assert sorted(task["takes"] for task in tasks) == expected
    assert [task["sees"] for task in tasks] == [expected[0] + expected[1]] * 2
    assert tasks[0]["line"][-3:] == ["--trial=0", "--distributed", "--platform=gpu"]
    assert "--cpus-per-task=2" in (tmp_path / "srun.line").read_text().split()


@pytest.mark.parametrize(
    ("event", "is_requeued"), [("cancel", False), ("requeue", True), ("grace time", True), ("time limit", False)]
)
def test_every_task_has_time_to_save(event, is_requeued, slurm, submit):
    task, log = submit(SAVING, "--ntasks=2 --time=10")
    wait_for(lambda: log.read_text().count("training") == 2, "both tasks", 60)
    slurm(
        *{
            "cancel": ["scancel", task],
            "requeue": ["scontrol", "requeue", task],
            "grace time": ["sbatch", "--partition=urgent", "--ntasks=4", f"--output={os.devnull}", "--wrap=true"],
            "time limit": ["scontrol", "update", f"JobId={task}", "TimeLimit=2"],
        }[event]
    )
    wait_for_queue(slurm)
    printed = log.read_text()
    assert (printed.count("saved"), "requeued" in printed, "DUE TO TIME LIMIT" in printed) == (2, is_requeued, False)


# The command, with a count of the clips that it reads. If told to, it sends itself SIGTERM at its second epoch.
COUNTING = """
import atexit, os, signal
from vivit_tackle.cli import main
from vivit_tackle.data import pipeline
from vivit_tackle.training.loop import Trainer

counts, load, train_epoch = [], pipeline.load_clips, Trainer._train_epoch
pipeline.load_clips = lambda examples, *more: counts.append(len(examples)) or load(examples, *more)
atexit.register(lambda: print("largest read:", max(counts)))

def signalled(self, progress, *more):
    if os.environ["STOP"] and len(progress.history) == 1:
        signal.raise_signal(signal.SIGTERM)
    return train_epoch(self, progress, *more)

Trainer._train_epoch = signalled
main.main()
"""


def test_two_processes_read_half_each_stop_together_and_train_one_trial_as_one_does(rendered, trained, tmp_path):
    together = Study(rendered, tmp_path)

    def run_both(*stops):
        flags = ("--fold=0", f"--coordinator=127.0.0.1:{free_port()}", "--num_processes=2")
        line = [sys.executable, "-c", COUNTING, *together.line("train", *flags)]
        processes = [
            subprocess.Popen(
                [*line, f"--process_id={index}"], env=os.environ | {"STOP": stop}, stdout=subprocess.PIPE, text=True
            )
            for index, stop in enumerate(stops)
        ]
        try:
            return [process.communicate(timeout=300)[0] for process in processes], [each.wait() for each in processes]
        finally:
            for process in processes:
                process.kill()

    assert run_both("", "yes")[1] == [143, 143]
    printed, statuses = run_both("", "")
    assert (statuses, together.result()["device"]) == ([0, 0], "2 x cpu")
    assert "goes on after epoch 1, from step 3" in printed[0]
    assert all("largest read: 4\n" in text for text in printed)  # of a batch of 8
    for ours, alone in zip(together.history(), trained.history(), strict=True):
        for key in ("losses", "validation_logits"):
            np.testing.assert_allclose(ours[key], alone[key], atol=1e-4)


def test_the_gpu_launcher_passes_flags_on_as_typed_and_becomes_the_study(tmp_path):
    """So a signal to the launcher is a signal to the study."""
    source = f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([os.getppid(), *sys.argv[1:]]))"
    write_program(tmp_path / "vivit-tackle", source)
    flag = "--videos=it's $(echo my); videos"
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{PATH}"}
    printed = subprocess.check_output([LAUNCH / "gpu.sh", flag], env=environment)
    assert json.loads(printed) == [os.getpid(), "sweep", "--platform=gpu", flag]
