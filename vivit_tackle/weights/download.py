"""Fetches a URL once into a cache that many processes may share. tenacity retries, and smart_open resumes."""

import contextlib
import functools
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import platformdirs
import requests
import smart_open.http
import tenacity
from huggingface_hub.errors import OfflineModeIsEnabled
from tqdm import tqdm

from vivit_tackle import locks, storage
from vivit_tackle.errors import InputError
from vivit_tackle.progress import log

_ANSWER_SECONDS = 10
_STALL_SECONDS = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

CONNECTION_HINT = "Check the internet connection and any proxy or firewall, then try again."


class Unavailable(InputError):
    """A host did not give the file that it was asked for."""


class Unreachable(Unavailable):
    """The host could not be reached or is temporarily failing, so whether it has the file is unknown."""


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_from_network(error: BaseException) -> bool:
    """Each HTTP library has errors of its own, so this names those that are not theirs."""
    is_from_disk = isinstance(error, OSError) and error.errno is not None
    return isinstance(error, Exception) and not isinstance(error, InputError) and not is_from_disk


def _is_transient(error: BaseException) -> bool:
    """A ValueError is of a bad address. The Hub's client raises a FileNotFoundError once it has retried by itself."""
    is_final = isinstance(error, ValueError | FileNotFoundError)
    return _is_from_network(error) and not is_final and _status(error) in (None, *_TRANSIENT_STATUSES)


retrying = tenacity.Retrying(
    retry=tenacity.retry_if_exception(_is_transient),
    stop=tenacity.stop_after_attempt(6),
    wait=tenacity.wait_exponential(max=4),
    reraise=True,
)


@contextlib.contextmanager
def explaining(source: str) -> Iterator[None]:
    """Converts a network error to Unreachable, or to Unavailable if the request was rejected or is invalid."""
    try:
        yield
    except Exception as error:
        if not _is_from_network(error):
            raise
        first = error.__cause__ or error
        status = _status(error) or _status(first)
        cause, summary = f"HTTP {status}" if status else type(first).__name__, f"{source} could not be fetched"
        if isinstance(first, OfflineModeIsEnabled):
            raise Unreachable(f"{summary} ({cause}). Unset HF_HUB_OFFLINE to allow the download.") from error
        if status in _TRANSIENT_STATUSES or (status is None and not isinstance(first, ValueError)):
            raise Unreachable(f"{summary}: the connection failed ({cause}). {CONNECTION_HINT}") from error
        raise Unavailable(f"{summary} ({cause}).") from error


def cached[T](url: str, read: Callable[[Path], T]) -> T | None:
    """Reads an earlier download from a URL, if there is one, without the network."""
    path = _cache_path(url)
    if not path.exists():
        return None
    # A Scenic file has no checksum of its own, so a changed byte would be taken for another weight.
    checksum = path.with_suffix(".sha256")
    if checksum.exists() and checksum.read_bytes() != _sha256(path):
        raise InputError(f"{path} has changed since it was fetched.")
    return read(path)


def from_url[T](url: str, read: Callable[[Path], T]) -> T:
    """Reads the file at a URL, which is fetched unless the cache has it whole. Only what `read` takes is cached."""
    try:
        if (content := cached(url, read)) is not None:
            return content
    except InputError:
        log.warning("The cached copy of %s is damaged. Fetching it again.", url)
    path = _cache_path(url)
    with explaining(url):
        # Before the lock, or a hundred tasks with no network would time out one after another.
        retrying(_knock, url)
    path.parent.mkdir(parents=True, exist_ok=True)
    with locks.hold_across_hosts(path.with_name("lock")):
        with contextlib.suppress(InputError):
            if (content := cached(url, read)) is not None:  # another process has fetched it meanwhile
                return content
        with explaining(url):
            partial = retrying(_append_rest, url, path.parent)
        try:
            content = read(partial)
        except InputError as error:
            partial.unlink()
            raise Unavailable(f"What came from {url} is not a whole checkpoint: {error.__cause__ or error}.") from error
        storage.write_bytes(path.with_suffix(".sha256"), _sha256(partial))
        partial.replace(path)
    return content


def _knock(url: str) -> None:
    """Returns once the host answers. It may refuse HEAD alone, as with a signed URL, so a refusal is an answer."""
    response = requests.head(url, allow_redirects=True, timeout=_ANSWER_SECONDS)
    if response.status_code in _TRANSIENT_STATUSES:
        response.raise_for_status()


def _append_rest(url: str, folder: Path) -> Path:
    """Adds to what earlier attempts and commands have fetched of the same version of the file, and gives its path."""
    open_url = functools.partial(smart_open.http.open, url, "rb", timeout=_STALL_SECONDS)
    with contextlib.ExitStack() as stack:
        remote: Any = stack.enter_context(open_url())
        version = [remote.response.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")]
        partial = folder / f".partial-{_short_hash(repr(version))}"
        for stale in set(folder.glob(".partial-*")) - {partial}:
            storage.remove(stale)
        file = stack.enter_context(partial.open("ab"))
        try:
            remote.seek(file.tell())
        except io.UnsupportedOperation:  # this server gives only whole files
            file.truncate(file.seek(0))
            remote = stack.enter_context(open_url())
        size = remote.content_length if remote.content_length > 0 else None
        with tqdm.wrapattr(file, "write", size, desc="Fetching weights", initial=file.tell()) as counted:
            # A failed read discards its partial chunk, and a killed process its write buffer, so both stay small.
            while chunk := remote.read(remote.buffer_size):
                counted.write(chunk)
                file.flush()
    return partial


def _cache_path(url: str) -> Path:
    return platformdirs.user_cache_path("vivit-tackle") / "weights" / _short_hash(url) / "checkpoint"


def _sha256(path: Path) -> bytes:
    return storage.sha256_of(path).encode()


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
