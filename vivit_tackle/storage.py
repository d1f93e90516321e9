"""Stored files: each appears whole or not at all, and a folder's record carries its format version."""

import contextlib
import errno
import glob
import hashlib
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from vivit_tackle.errors import InputError

PathLike = str | os.PathLike[str]

_write_guards: list[Callable[[], object]] = []


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()  # a shell leaves a ~ alone after an equals sign


@contextlib.contextmanager
def guard_writes(guard: Callable[[], object]) -> Iterator[None]:
    """In this block, `guard` is called before any thread replaces or removes a stored file, or creates its directory.

    It raises to refuse.
    """
    _write_guards.append(guard)
    try:
        yield
    finally:
        _write_guards.remove(guard)


def _check_write_guards() -> None:
    for guard in _write_guards.copy():
        guard()


def _make_parent(path: Path) -> None:
    if not path.parent.is_dir():
        _check_write_guards()
        path.parent.mkdir(parents=True, exist_ok=True)


def remove(path: Path) -> None:
    """Removes a file or a folder, if it is there."""
    _check_write_guards()
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomically(path: Path, check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Gives a hidden path to write a file or a new folder to, which becomes `path` if all goes well.

    `check` is called at the last moment before that.
    """
    _make_parent(path)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with _reporting_no_space(path):
            yield partial
        for written in (partial, *partial.rglob("*")):
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        check()
        _check_write_guards()
        partial.replace(path)
    finally:
        # After a failed write, TensorStore's other writes may still be at work there. That must not hide the cause.
        shutil.rmtree(partial, ignore_errors=True)
        with contextlib.suppress(OSError):
            partial.unlink()


def check_writable(path: Path, size: int = 1) -> None:
    """Raises now what writing so many bytes to `path` would raise after minutes of work."""
    try:
        _make_parent(path)
        with tempfile.TemporaryFile(dir=path.parent) as probe:
            probe.write(bytes(min(size, 2**12)))  # a quota shows only in a write
        if size > shutil.disk_usage(path.parent).free:
            raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} for {size / 1e6:.1f} MB")
    except OSError as error:
        if is_disk_full(error) or error.errno == errno.EFBIG:
            raise OSError(error.errno, error.strerror, str(path.parent)) from error
        raise InputError(f"{path.parent} cannot be written ({error.strerror}). Give another folder.") from error


def remove_partial(folder: Path, name: str = "") -> None:
    """Removes what a killed process left half written. The caller holds the folder's lock."""
    for partial in folder.glob(f".partial-*{glob.escape(name)}"):
        remove(partial)


@contextlib.contextmanager
def _reporting_no_space(path: Path) -> Iterator[None]:
    """TensorStore and ArrayRecord tell of a refused write only in the text of errors of other kinds."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(code) in str(error) and not isinstance(error, InputError):
                raise OSError(code, os.strerror(code), str(path)) from error
        raise


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def write_bytes(path: Path, content: bytes, like: Path | None = None, check: Callable[[], None] = lambda: None) -> None:
    """A file that was there, or else `like`, passes on who may read it."""
    with atomically(path, check) as partial:
        partial.touch()
        if (like or path).exists():
            partial.chmod((like or path).stat().st_mode | stat.S_IWUSR)
        partial.write_bytes(content)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, record: Any) -> None:
    write_bytes(path, to_json(record))


def to_json(record: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def read_json[T](path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged ({error}). Restore it from a copy.")


def read_versioned[T](path: Path, kind: type[T], version: int) -> T:
    """Reads a record after checking that it is not from a later release."""
    check_version(path, read_json(path, dict).get("format_version"), version)
    return read_json(path, kind)


def check_version(path: Path, found: object, version: int) -> None:
    if found not in range(1, version + 1):
        raise InputError(
            f"{path} has format version {found}, and this vivit-tackle reads up to {version}. Upgrade vivit-tackle."
        )
