"""Joining other processes. JAX is never left to look for a cluster, since it may ask a cloud's metadata server."""

import errno
import io
import ipaddress
import json
import os
import re
import socket
import subprocess
import sys
import types

import jax
import pytest
from jax._src.clusters import ClusterEnv, cloud_tpu_cluster

from tests.driving import free_port
from vivit_tackle.errors import InputError
from vivit_tackle.training import coordinator, hosts, slurm

JOINING = """
import json, signal, sys
import jax, psutil
from vivit_tackle.training import hosts

caught = []
signal.signal(signal.SIGTERM, lambda *_: caught.append(True))
hosts.join(sys.argv[1], 2, int(sys.argv[2]))
hosts.agree(1)
signal.raise_signal(signal.SIGTERM)
listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
print(json.dumps({"caught": caught, "listening": listening}))
"""


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """What the first of two processes saw."""
    port, cache = free_port(), tmp_path_factory.mktemp("cache")
    caching = {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    line = [sys.executable, "-c", JOINING, f"127.0.0.1:{port}"]
    processes = [subprocess.Popen([*line, index], env=os.environ | caching, stdout=subprocess.PIPE) for index in "01"]
    try:
        printed = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return types.SimpleNamespace(port=port, cache=cache, **json.loads(printed[0].splitlines()[-1]))


def test_sigterm_is_left_to_the_training_loop(joined):
    assert joined.caught


def test_several_processes_keep_no_compile_cache(joined):
    assert not list(joined.cache.iterdir())


def test_a_coordinator_on_loopback_listens_only_there(joined):
    assert [ip.removeprefix("::ffff:") for ip, port in joined.listening if port == joined.port] == ["127.0.0.1"]


@pytest.fixture
def dns(monkeypatch):
    """The addresses of each host name. No other name resolves, and this machine is node1."""
    table = {"localhost": ["::1", "127.0.0.1"]}

    def get_address_info(host, port, *_, **__):
        if host not in table and not re.fullmatch(r"[\d.:]+", host):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in table.get(host, [host])]

    monkeypatch.setattr(socket, "gethostname", lambda: "node1")
    monkeypatch.setattr(socket, "getaddrinfo", get_address_info)
    return table


@pytest.fixture
def interfaces(monkeypatch):
    """This machine's addresses, to which a bind succeeds. No socket is opened."""
    addresses = ["127.0.0.1", "::1", "192.0.2.1", "198.51.100.1", "2001:db8::1"]

    def create_server(address, **_):
        if address[0] not in [*addresses, "0.0.0.0", "::"]:
            raise OSError(errno.EADDRNOTAVAIL, "not an address of this machine")
        return io.BytesIO()

    monkeypatch.setattr(socket, "create_server", create_server)


@pytest.mark.parametrize(
    ("host", "addresses", "expected"),
    [
        ("node1", ["192.0.2.1"], "192.0.2.1"),
        ("node1", ["127.0.1.1", "2001:db8::1", "192.0.2.1", "198.51.100.1"], "192.0.2.1"),
        ("node1", ["192.0.2.9", "2001:db8::1"], "[2001:db8::1]"),
        ("192.0.2.1", ["127.0.1.1"], "192.0.2.1"),
        ("[::1]", ["127.0.1.1"], "[::1]"),
        ("localhost", ["127.0.1.1"], "127.0.0.1"),
    ],
)
def test_the_coordinator_binds_one_address(host, addresses, expected, dns, interfaces, initialized):
    dns["node1"] = addresses
    hosts.join(f"{host}:8476", 2, 0)
    [(arguments, keywords)] = initialized
    assert (arguments, keywords["coordinator_bind_address"]) == ((f"{host}:8476", 2, 0), f"{expected}:8476")


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ("node1", "resolves to loopback on this machine"),
        ("Node1.example.org", "resolves to loopback on this machine"),
        ("0.0.0.0", "is every interface"),
        ("[::]", "is every interface"),
        ("192.0.2.9", "cannot listen at 192.0.2.9:8476"),
        ("node9", "node9 has no address"),
    ],
)
def test_a_host_that_names_no_single_interface_is_refused(host, message, dns, interfaces, initialized):
    dns["node1"] = dns["Node1.example.org"] = ["127.0.1.1"]
    with pytest.raises(InputError, match=message):
        hosts.join(f"{host}:8476", 2, 0)
    assert not initialized


def test_a_port_that_is_in_use_is_refused(initialized):
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match="already in use"):
        hosts.join(f"127.0.0.1:{server.getsockname()[1]}", 2, 0)


def test_jaxs_variable_overrides_the_bind_address(dns, initialized, monkeypatch):
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "198.51.100.1:9000")
    hosts.join("192.0.2.9:8476", 2, 0)
    assert initialized[0][1]["coordinator_bind_address"] == "198.51.100.1:9000"


@pytest.fixture
def tpu_metadata(monkeypatch):
    """JAX's own detection reads this in place of the metadata server, and knows no other kind of cluster."""
    metadata = {"agent-worker-number": "0", "tpu-env": ""}
    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", lambda key: (metadata[key], 200))
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
    monkeypatch.setattr(ClusterEnv, "_cluster_types", [cloud_tpu_cluster.GceTpuCluster])
    monkeypatch.delenv("TPU_SKIP_MDS_QUERY", raising=False)
    return metadata


def test_a_tpu_pod_binds_its_first_workers_address(tpu_metadata, dns, interfaces, initialized):
    tpu_metadata["worker-network-endpoints"] = "w0:1:192.0.2.1,w1:2:192.0.2.2"
    hosts.join(None, None, None)
    [(arguments, keywords)] = initialized
    assert (arguments, keywords["coordinator_bind_address"]) == (("192.0.2.1:8482", 2, 0), "192.0.2.1:8482")


def test_a_single_process_starts_no_coordinator(tpu_metadata, dns, initialized):
    tpu_metadata["worker-network-endpoints"] = "w0:1:192.0.2.1"
    hosts.join(None, None, None)
    hosts.join("192.0.2.1:8476", 1, 0)
    assert not initialized


def test_without_a_cluster_the_error_names_the_flags(study, fails, monkeypatch):
    monkeypatch.setattr(ClusterEnv, "_cluster_types", [])
    assert "No TPU pod or Slurm job was found. Give --coordinator" in fails(*study.line("train", "--distributed"))


@pytest.mark.parametrize("coordinator", ["node1", "node1:", ":8476", "node1:0", "node1:70000"])
def test_a_coordinator_needs_a_host_and_a_port(coordinator, study, fails):
    assert "give HOST:PORT" in fails(*study.line("train", f"--coordinator={coordinator}"))


@pytest.fixture
def initialized(monkeypatch):
    """The calls that JAX would have got."""
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *args, **keywords: calls.append((args, keywords)))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    return calls


@pytest.fixture
def step(monkeypatch):
    """Makes this process the last task on a node of a job step."""

    def enter(nodes, tasks_on_node, gpus_on_node, visible):
        for name, value in {
            "SLURM_JOB_ID": 7,
            "SLURM_STEP_NODELIST": f"node[1-{nodes}]",
            "SLURM_STEP_NUM_NODES": nodes,
            "SLURM_NTASKS": nodes * tasks_on_node,
            "SLURM_GTIDS": ",".join(map(str, range(tasks_on_node))),
            "SLURM_PROCID": 0,
            "SLURM_LOCALID": tasks_on_node - 1,
            "SLURM_GPUS_ON_NODE": gpus_on_node,
            "CUDA_VISIBLE_DEVICES": visible,
        }.items():
            monkeypatch.setenv(name, str(value))

    return enter


@pytest.mark.parametrize(
    ("nodes", "own_address", "host", "expected"),
    [
        (1, "192.0.2.1", "127.0.0.1", "127.0.0.1"),
        (2, "192.0.2.1", "node1", "192.0.2.1"),
        (2, "127.0.1.1", "198.51.100.1", "198.51.100.1"),
    ],
)
def test_a_slurm_step_binds_one_address_and_jax_is_told_the_tasks_gpus(
    nodes, own_address, host, expected, step, dns, interfaces, initialized, monkeypatch
):
    step(nodes, tasks_on_node=2, gpus_on_node=4, visible="4,5,6,7")
    dns["node1"], routes = [own_address], {"node2": ipaddress.ip_address("198.51.100.1")}
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "node1\nnode2\n")
    monkeypatch.setattr(coordinator, "find_source_address", routes.get)
    hosts.join(None, None, None)
    keywords = {"local_device_ids": [2, 3], "coordinator_bind_address": f"{expected}:61447"}
    assert initialized == [((f"{host}:61447", 2 * nodes, 0), keywords | {"cluster_detection_method": "slurm"})]


def test_the_source_address_is_that_of_the_route():
    assert str(coordinator.find_source_address("127.0.0.1")) == "127.0.0.1"


def test_a_step_of_one_task_joins_nobody(step, initialized):
    step(nodes=1, tasks_on_node=1, gpus_on_node=2, visible="0,1")
    hosts.join(None, None, None)
    assert not initialized


@pytest.mark.parametrize(("tasks", "gpus", "visible"), [(2, 1, "0"), (2, 3, "0,1,2"), (2, 4, "1"), (4, 2, "1")])
def test_a_gpu_that_would_be_idle_or_shared_is_refused(tasks, gpus, visible, step, initialized, study, fails):
    step(1, tasks, gpus, visible)
    assert fails(*study.line("train", "--distributed")).startswith(f"Error: Slurm gave this node {tasks} tasks")


def test_a_task_that_sees_only_its_own_gpu_takes_that_one(step):
    step(nodes=1, tasks_on_node=2, gpus_on_node=2, visible="1")
    assert slurm.gpus() == [0]


def test_processes_with_unequal_devices_are_refused(initialized, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "devices", lambda: [types.SimpleNamespace(process_index=index) for index in (0, 0, 1)])
    with pytest.raises(InputError, match="from 1 to 2 devices each"):
        hosts.join(f"127.0.0.1:{free_port()}", 2, 0)
