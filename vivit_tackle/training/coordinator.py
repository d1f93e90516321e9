"""Where the coordinator of `jax.distributed` listens. JAX's default is every interface, and we bind one address."""

import ipaddress
import os
import socket

from vivit_tackle.errors import InputError, option

IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address
_DETECTION_TIMEOUT_SECONDS = 300  # the default of jax.distributed.initialize


def detect_cluster(method: str | None = None) -> tuple[str, int, int]:
    """The coordinator's HOST:PORT, the process count and this process's index, as JAX would detect them.

    `method` is JAX's `cluster_detection_method`.
    """
    # The public API detects the address and binds the port in one call, which leaves no way to choose the interface.
    from jax._src.clusters import ClusterEnv

    address, process_count, process_index, _ = ClusterEnv.auto_detect_unset_distributed_params(
        os.environ.get("JAX_COORDINATOR_ADDRESS"), None, None, None, method, _DETECTION_TIMEOUT_SECONDS
    )
    if address is None or process_count is None or process_index is None:
        raise InputError(
            f"No TPU pod or Slurm job was found. Give {option('coordinator')}, {option('num_processes')} and "
            f"{option('process_id')}."
        )
    return address, process_count, process_index


def check_coordinator_host(coordinator: str) -> None:
    """Refuses this machine's own name if it resolves to loopback here, as on Debian, since no interface is implied."""
    host, _, port = coordinator.rpartition(":")
    given_name, own_name = (name.partition(".")[0].lower() for name in (host, socket.gethostname()))
    if given_name == own_name != "localhost" and is_loopback(host):
        raise InputError(
            f"The coordinator {host} resolves to loopback on this machine, where other hosts cannot reach it. Give "
            f"{option('coordinator', f'IP:{port}')} with the IP address of process 0's machine, or with 127.0.0.1 if "
            "all the processes are on that machine."
        )


def choose_bind_address(coordinator: str) -> str:
    """The IP:PORT on which process 0 listens, so that the others reach it at `coordinator`, which is HOST:PORT."""
    if explicit_address := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
        return explicit_address
    host, _, port = coordinator.rpartition(":")
    failures = []
    for address in resolve_host(host):
        if address.is_unspecified:
            failures.append(f"{address} is every interface")
            continue
        try:
            # XLA crashes, with no exception, if it cannot bind the port.
            socket.create_server((str(address), int(port)), family=_get_family(address)).close()
        except OSError as error:
            failures.append(f"{address}: {os.strerror(error.errno or 0)}")
        else:
            return format_address(address, port)
    raise InputError(
        f"Process 0 cannot listen at {coordinator} ({'; '.join(failures)}). Give one address of its machine, and a "
        "free port."
    )


def resolve_host(host: str) -> list[IPAddress]:
    """The addresses of a name or an IP literal, with loopback last and otherwise IPv4 first."""
    try:
        entries = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise InputError(f"The host {host} has no address ({error.strerror}). Give its IP address.") from error
    addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in entries)
    return sorted(addresses, key=lambda address: (address.is_loopback, address.version))


def is_loopback(host: str) -> bool:
    return all(address.is_loopback for address in resolve_host(host))


def find_source_address(peer: str) -> IPAddress:
    """This machine's address on the route to the host `peer`."""
    address = resolve_host(peer)[0]
    with socket.socket(_get_family(address), socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 1))  # for UDP this only selects the route, and sends nothing
        return ipaddress.ip_address(probe.getsockname()[0])


def format_address(address: IPAddress, port: str) -> str:
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def _get_family(address: IPAddress) -> socket.AddressFamily:
    return socket.AF_INET6 if address.version == 6 else socket.AF_INET
