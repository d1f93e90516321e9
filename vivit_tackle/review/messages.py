"""What the server asks of its worker, and what the worker answers: each a JSON message."""

from typing import Any

import msgspec

from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.explanation import Overlay


class _Message(msgspec.Struct, tag=True):
    pass


class Job(msgspec.Struct):
    video: int
    path: str
    rows: list[Tackle]
    searches: bool
    is_untouched: bool  # its contacts are all guesses, which a search replaces


class Rank(_Message):
    model: str
    jobs: list[Job]


class Adopt(_Message):
    """To copy a model, a fold or a run into a folder as one file."""

    checkpoint: str
    folder: str


class Learn(_Message):
    library: str
    rows: list[Tackle]  # the library's tackles, as they were when learning was requested
    workdir: str
    folder: str  # for the new model
    current: str | None  # the model to set it beside
    config: str
    overrides: dict[str, Any]


class Ranked(_Message):
    video: int
    tackles: list[tuple[Tackle, Overlay | None]]


class Adopted(_Message):
    digest: str
    file: str
    reliability: Reliability
    rival: Reliability | None = None  # of the current model, on the labelled tackles that it has not learnt from


class Said(_Message):
    text: str


class Done(_Message):
    error: str | None = None


Task = Rank | Adopt | Learn
Reply = Ranked | Adopted | Said | Done
