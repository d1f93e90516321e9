"""Mutual exclusion between hosts that does not rely on `flock`, which many shared mounts apply only within a host.

A lease is a directory with one claim file, which its holder rewrites periodically. A claim that stops changing
expires. Expiry counts the observer's own polls, so the hosts' clocks need not agree. A holder that was only suspended
finds its claim deleted, and `storage` then refuses its writes.
"""

import contextlib
import errno
import functools
import hashlib
import itertools
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from vivit_tackle import storage
from vivit_tackle.errors import TrainingError
from vivit_tackle.progress import track_progress

RENEWAL_SECONDS = 2.0  # Cloud Storage allows one write a second to an object
POLL_SECONDS = 0.5
EXPIRY_SECONDS = 90.0  # longer than the 60 s for which NFS and gcsfuse may cache attributes
_BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
_CLAIM_NAME = re.compile(r"(?P<host_id>[0-9a-f]+)-(?P<pid>\d+)-[0-9a-f]+")
_MISSING_FILE = (errno.ENOENT, errno.ESTALE)


@contextlib.contextmanager
def hold_lease(directory: Path, wait: bool = True) -> Iterator[None]:
    """Holds the lease at `directory` for the duration of a `with` block. The caller holds the host's own `flock`.

    With `wait=False`, raises TimeoutError as soon as another holder is seen to renew the lease.
    """
    claim = directory / f"{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    released = threading.Event()
    renewer = threading.Thread(target=_renew_claim, args=(claim, released), daemon=True)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_claim, claim)
        while not _try_create_claim(claim):
            _wait_for_holders(directory, wait)
        renewer.start()
        cleanup.callback(renewer.join)
        cleanup.callback(released.set)
        cleanup.enter_context(storage.guard_writes(functools.partial(_check_claim, claim)))
        yield


def _get_host_id() -> str:
    """It includes Linux's boot id, since two hosts can have the same name."""
    boot_id = _BOOT_ID_PATH.read_text() if _BOOT_ID_PATH.exists() else ""
    return hashlib.sha256(f"{socket.gethostname()} {boot_id}".encode()).hexdigest()[:12]


def _try_create_claim(claim: Path) -> bool:
    """`mkdir` is atomic on the server. Another host may replace the directory while it is empty, hence the listing."""
    with contextlib.suppress(FileExistsError), _suppress_missing_file():
        claim.parent.mkdir()
        claim.write_bytes(_encode_counter(0))
        if [path for path in claim.parent.iterdir() if _CLAIM_NAME.fullmatch(path.name)] == [claim]:
            return True
        claim.unlink()
    return False


def _wait_for_holders(directory: Path, wait: bool) -> None:
    """Returns when the claims that `directory` now has are released or have expired."""
    with _suppress_missing_file():
        for path in list(directory.iterdir()):
            if match := _CLAIM_NAME.fullmatch(path.name):
                if not _has_exited_on_this_host(match["host_id"], int(match["pid"])):
                    _wait_for_expiry(path, wait)
                path.unlink()  # its name is unique, so this cannot remove a later holder's claim
            else:  # metadata of the file system or a file manager, such as macOS's ._NAME on exFAT
                with contextlib.suppress(OSError):  # NFS's .nfsNNNN is busy until its file is closed
                    storage.remove(path)
    _remove_if_empty(directory)
    time.sleep(random.SystemRandom().uniform(0, POLL_SECONDS))  # so that two hosts do not collide again


def _has_exited_on_this_host(host_id: str, pid: int) -> bool:
    try:
        return host_id == _get_host_id() and psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _wait_for_expiry(claim: Path, wait: bool) -> None:
    """Returns once `claim` has not changed for EXPIRY_SECONDS. Raises OSError if it is released before that."""
    previous, unchanged_seconds = claim.read_bytes(), 0.0
    with track_progress(f"Waiting for the lease {claim.parent}, which expires {EXPIRY_SECONDS:g} s after a renewal"):
        while unchanged_seconds < EXPIRY_SECONDS:
            time.sleep(POLL_SECONDS)
            current = claim.read_bytes()
            if current == previous:
                unchanged_seconds += POLL_SECONDS
            elif wait:
                previous, unchanged_seconds = current, 0.0
            else:
                raise TimeoutError(f"Another host holds the lease {claim.parent}.")


def _renew_claim(claim: Path, released: threading.Event) -> None:
    for counter in itertools.count(1):
        if released.wait(RENEWAL_SECONDS):
            return
        # Mode r+ never recreates an expired claim. Closing the file sends it to the server.
        with contextlib.suppress(OSError), claim.open("r+b") as file:
            file.write(_encode_counter(counter))


def _encode_counter(counter: int) -> bytes:
    return b"%012d\n" % counter  # of a fixed length, so that a renewal needs no free space


def _check_claim(claim: Path) -> None:
    with _suppress_missing_file():
        claim.read_bytes()  # NFS revalidates on open, but may answer stat from its cache
        return
    raise TrainingError(
        f"This process lost the lease {claim.parent}, so it writes nothing more under it. Another host takes over a "
        f"lease that is not renewed for {EXPIRY_SECONDS:g} s, as when its holder is suspended. Run the command again."
    )


def _remove_claim(claim: Path) -> None:
    with contextlib.suppress(OSError):  # a claim that remains will expire
        claim.unlink(missing_ok=True)
        _remove_if_empty(claim.parent)


def _remove_if_empty(directory: Path) -> None:
    try:
        directory.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, *_MISSING_FILE):
            raise


@contextlib.contextmanager
def _suppress_missing_file() -> Iterator[None]:
    """A file that another host has deleted gives ENOENT or ESTALE."""
    try:
        yield
    except OSError as error:
        if error.errno not in _MISSING_FILE:
            raise
