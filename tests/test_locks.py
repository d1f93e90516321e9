import errno
import fcntl
import os
import subprocess
import sys
import threading

import pytest

from vivit_tackle import locks
from vivit_tackle.errors import InputError

HOLDER = """
import pathlib, sys
from vivit_tackle import locks
with locks.hold(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".locks" / "run_15.0"


@pytest.fixture
def holder(path):
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        yield other
        other.kill()


def is_free(path):
    try:
        with locks.hold(path, wait=False):
            return True
    except TimeoutError:
        return False


def test_a_lock_is_busy_until_its_holder_is_killed(path, holder):
    assert not is_free(path)
    holder.kill()
    holder.wait()
    assert is_free(path)


def test_by_default_it_waits_for_the_holder(path, holder):
    threading.Timer(0.3, holder.stdin.close).start()
    with locks.hold(path):
        assert holder.stdin.closed


def test_an_error_in_the_block_frees_the_lock_and_is_not_taken_for_the_locks_own(path):
    with pytest.raises(OSError, match="from the block"), locks.hold(path):
        raise OSError(errno.ENOSYS, "from the block")
    assert is_free(path)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_without_flock_nobody_gets_the_lock_and_nothing_is_left_to_block_it(code, path, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        with pytest.raises(InputError, match=r"\.locks is on a file system that cannot lock"), locks.hold(path):
            pass
    assert is_free(path)


def test_the_folder_of_locks_may_be_a_link_as_that_error_advises(path, holder, tmp_path):
    (tmp_path / "link").symlink_to(path.parent)
    assert not is_free(tmp_path / "link" / path.name)
    assert is_free(tmp_path / "link" / "another")
