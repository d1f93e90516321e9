"""The TFDS dataset that stores each window once, at the size that the model sees, and the athletes' tracks."""

import contextlib
import dataclasses
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from tensorflow_datasets.core import writer

from vivit_tackle import storage
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.athlete.track import Track
from vivit_tackle.data.clips import Collection
from vivit_tackle.data.slow_clips import warn_of_slow_clips
from vivit_tackle.errors import InputError
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.window import Clip, Window

_TRACKS = "tracks.npz"


class Windows(tfds.core.dataset_builder.ShardBasedBuilder):
    """Record i is the window of clip i. This kind of builder keeps that order, and streams to disk."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, data_dir: Path, window: Window, read: Callable[[], Iterator[Clip]]) -> None:
        self._window, self._read = window, read
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        clip = tfds.features.Tensor(shape=self._window.shape, dtype=np.uint8, encoding="bytes")
        features = tfds.features.FeaturesDict({"clip": clip})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator[Any]]]]:
        return {"clips": [lambda: enumerate({"clip": clip} for clip in self._read())]}

    def _example_writer(self) -> writer.ExampleWriter:
        return _Uncompressed(self.info.file_format)

    # TFDS prints two messages about a download, and there is none. To redirect stdout would hide our log too.
    def _log_download_bytes(self) -> None:
        pass

    def _log_download_done(self) -> None:
        pass


class _Uncompressed(writer.ExampleWriter):
    """Every epoch reads every window, and to unpack one would take as long as all the rest of reading it."""

    def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> None:
        with contextlib.closing(ArrayRecordWriter(str(path), "group_size:1,uncompressed")) as records:
            for _, example in examples:
                records.write(example)


class Dataset:
    """Random access to the stored windows."""

    def __init__(self, folder: Path, follows: bool = False) -> None:
        self._folder = folder
        with self._reading():
            builder = tfds.builder_from_directory(folder)
            self._shape = builder.info.features["clip"].shape
            self._records = builder.as_data_source("clips", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
            first = self._records[0]
            if not np.array_equal(self._pixels(first), builder.info.features.deserialize_example_np(first)["clip"]):
                raise ValueError("its records do not end with their pixels")
            self.tracks = _read_tracks(folder / _TRACKS) if follows else []

    def sight(self, record: int) -> Sight:
        return Sight(self[record], self.tracks[record] if self.tracks else None)

    def __getitem__(self, record: int) -> Clip:
        with self._reading():
            return self._pixels(self._records[record])

    def _pixels(self, record: bytes) -> Clip:
        """A view of the record's last bytes. TFDS would copy them twice, while no other thread could run."""
        return np.frombuffer(record, np.uint8)[-math.prod(self._shape) :].reshape(self._shape)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, IndexError, FileNotFoundError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{self._folder} is damaged ({error}). Delete it and run the command again.") from error


Record = tuple[Dataset, int]


def joints_in(folder: Path) -> list[np.ndarray]:
    """Each clip's, whichever version followed the athletes. There are none if its window follows nobody."""
    if not (folder / _TRACKS).exists():
        return []
    with np.load(folder / _TRACKS) as fields:
        return list(fields["joints"])


def _read_tracks(path: Path) -> list[Track]:
    with np.load(path) as fields:
        return [Track(**dict(zip(fields, own, strict=True))) for own in zip(*fields.values(), strict=True)]


def build(
    folder: Path, collection: Collection, window: Window, network: PoseNetwork | None, stored: Mapping[Tackle, Record]
) -> None:
    """Stores every clip, or stores nothing and lists those that cannot be read. It decodes those not yet `stored`."""
    tracks: list[Track] = []
    tortuosities: dict[Tackle, float | None] = {}
    unread = dataclasses.replace(collection, tackles=[each for each in collection.tackles if each not in stored])

    def clips() -> Iterator[Clip]:
        with contextlib.closing(unread.sights(window, network)) as decoded:
            for tackle in collection.tackles:
                sight = Dataset.sight(*stored[tackle]) if tackle in stored else next(decoded)
                tracks.extend([sight.track] if sight.track else [])
                tortuosities[tackle] = sight.tortuosity
                yield sight.clip

    with storage.atomically(folder) as partial:
        scratch = partial.with_name(f"{partial.name}-tfds").absolute()
        try:
            builder = Windows(scratch, window, clips)
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
            Path(builder.data_dir).rename(partial)
            if tracks:
                fields: dict[str, Any] = {name: [vars(each)[name] for each in tracks] for name in vars(tracks[0])}
                np.savez(partial / _TRACKS, **fields)
        finally:
            storage.remove(scratch)
    warn_of_slow_clips(tortuosities)
