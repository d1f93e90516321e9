"""Locks between processes, which need no cleanup after their holder is killed.

`hold` uses `flock`, and stops where a file system has none. Several hosts may share a work directory, and a mount
may apply `flock` only within each host, so a work directory's locks also take a lease.
"""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import filelock

from vivit_tackle import leases, storage
from vivit_tackle.errors import InputError, option
from vivit_tackle.progress import track_progress

_ENOTSUPP = 524  # Linux's own code, which some network file systems let out
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, _ENOTSUPP)


def hold_part(workdir: Path, part: str = "workdir") -> contextlib.AbstractContextManager[None]:
    """Holds the lock of one part of a work folder: by default, that of its data, its runs and who has which trial."""
    if workdir.is_file():
        raise InputError(f"{option('workdir', workdir)} is a file. Give a folder, which need not exist yet.")
    storage.check_writable(workdir / ".locks")
    return hold_across_hosts(workdir / ".locks" / part)


@contextlib.contextmanager
def hold_across_hosts(path: Path, wait: bool = True) -> Iterator[None]:
    """Like `hold`, but it also excludes the hosts that `flock` does not reach."""
    with hold(path, wait), leases.hold_lease(path.with_name(f"{path.name}.lease"), wait):
        yield


@contextlib.contextmanager
def hold(path: Path, wait: bool = True) -> Iterator[None]:
    """Holds the lock at `path` for the length of a `with` block. Without `wait`, raises TimeoutError if it is taken."""
    try:
        with track_progress(f"Waiting for the lock {path}"):
            held = filelock.FileLock(path, blocking=wait, fallback_to_soft=False).acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise InputError(
            f"{path.parent} is on a file system that cannot lock files ({error.strerror}), so two processes could "
            "overwrite each other's work. Replace that folder with a link to one on a file system that has flock "
            "and that all your hosts share."
        ) from error
    with held:
        yield
