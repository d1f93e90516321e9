"""Writes the videos that we make, as H.264 in MP4, which every browser plays."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

import av

from vivit_tackle import storage
from vivit_tackle.video.picture import Picture


def write_video(path: Path, pictures: Iterable[Picture], rate: int = 30, tags: Mapping[str, str] | None = None) -> None:
    pictures = iter(pictures)
    first = next(pictures)
    with storage.atomically(path) as partial, av.open(str(partial.absolute()), "w") as container:
        container.metadata.update(tags or {})
        stream = container.add_stream("h264", rate, options={"preset": "veryfast", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        for picture in itertools.chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
