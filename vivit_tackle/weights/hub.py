"""Files of a model on the Hugging Face Hub. Its client retries, resumes, and keeps them in a cache of its own."""

from collections.abc import Callable
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

from vivit_tackle.errors import InputError
from vivit_tackle.weights import download

_MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # poll() and epoll() take the timeout in milliseconds, as a C int


def cached[T](repository: str, name: str, read: Callable[[Path], T]) -> T | None:
    """Reads a model's file if the cache has it, without the network."""
    try:
        path = huggingface_hub.try_to_load_from_cache(repository, name)
    except HFValidationError:  # a mistyped path, which no model can have for its id
        return None
    return read(Path(path)) if isinstance(path, str) else None


def fetched[T](repository: str, name: str, read: Callable[[Path], T]) -> T | None:
    """Reads a file as the model's main branch has it now. Gives None if the model has none of that name."""
    # The client prefers these environment settings to its timeout arguments, so they are clamped where it stores them.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)

    def fetch(again: bool) -> T | None:
        with download.explaining(f"{repository} on the Hugging Face Hub"):
            try:
                path = download.retrying(huggingface_hub.hf_hub_download, repository, name, force_download=again)
            except RemoteEntryNotFoundError:
                return None
        return read(Path(path))

    try:
        return fetch(again=False)
    except download.Unavailable:
        raise
    except InputError:  # the client never replaces a damaged copy unasked
        return fetch(again=True)
