"""Files that come from the browser, a piece at a time, straight into the library's own folder."""

import dataclasses
import os
import secrets
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import humanize
import msgspec
from msgspec import Meta

from vivit_tackle import storage
from vivit_tackle.errors import InputError
from vivit_tackle.library.footage import plain_name
from vivit_tackle.sheets import tables
from vivit_tackle.video.folder import is_video_name

Kind = Literal["video", "sheet", "model"]

PIECE = 8 * 2**20
LIMITS: dict[Kind, int] = {"video": 32 * 10**9, "sheet": tables.MAX_BYTES, "model": 8 * 10**9}
_SPARE = 2**28  # bytes that stay free, so that an edit can always be saved
_KINDS: dict[str, Kind] = {".csv": "sheet", ".xlsx": "sheet", ".safetensors": "model"}


class Announced(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=2000)]  # its path from the folder that was chosen
    size: Annotated[int, Meta(ge=0)]
    modified: Annotated[float, Meta(ge=0, le=1e10)]  # seconds
    batch: Annotated[str, Meta(pattern=r"^[\w-]{0,40}$")] = ""  # the same for files that were chosen together


@dataclasses.dataclass(frozen=True)
class Upload:
    announced: Announced
    kind: Kind
    path: Path


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[str, Upload] = {}
        storage.remove(folder)  # what a stop left half sent

    def begin(self, announced: Announced) -> str:
        """Gives its key. What could not be taken is refused now, before any of it is sent."""
        name = plain_name(PurePosixPath(announced.name.replace("\\", "/")).name)
        kind = "video" if is_video_name(name) else _KINDS.get(Path(name).suffix.lower())
        if kind is None:
            raise InputError(f"{name} is not a video, a label sheet or a model file.")
        if announced.size > LIMITS[kind]:
            raise InputError(f"{name} is over the limit of {humanize.naturalsize(LIMITS[kind])} for a {kind}.")
        key = secrets.token_hex(8)
        storage.check_writable(self._folder / key, announced.size + _SPARE)
        (self._folder / key).mkdir()
        (self._folder / key / name).touch()
        self._open[key] = Upload(announced, kind, self._folder / key / name)
        return key

    def append(self, key: str, offset: int, piece: bytes) -> None:
        upload = self._find(key)
        try:
            if offset != upload.path.stat().st_size or offset + len(piece) > upload.announced.size:
                raise InputError(f"{upload.path.name} changed while it was being added. Add it again.")
            with upload.path.open("ab") as file:
                file.write(piece)
        except BaseException:
            self.drop(key)
            raise

    def whole(self, key: str) -> Upload:
        upload = self._find(key)
        if upload.path.stat().st_size != upload.announced.size:
            raise InputError(f"Only a part of {upload.path.name} has arrived. Add it again.")
        with upload.path.open("rb+") as file:
            os.fsync(file.fileno())
        return upload

    def drop(self, key: str) -> None:
        if upload := self._open.pop(key, None):
            storage.remove(upload.path.parent)

    def _find(self, key: str) -> Upload:
        if key not in self._open:
            raise InputError("That file was not added. Add it again.")
        return self._open[key]
