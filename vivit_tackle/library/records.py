"""The records of a library, and the fields in which a tackle is edited, logged and merged."""

import operator
from typing import Any, Literal

import msgspec

from vivit_tackle.sheets.identity import generate_tackle_id
from vivit_tackle.tackle import Tackle

MODEL = "model"  # as the source of an edit
MERGE_PREFIX = "merge "  # of the action of an uploaded sheet's edit, before its name
NO_SHEET = "sheet:0"  # as an editor of a video, which is another than any sheet that there is
# Columns that must agree with each other are one field.
FIELDS = {
    "contact": ("contact_frame", "contact_seconds"),
    "class": ("label", "satt3_score"),
    "athlete": ("athlete",),
    "session": ("session",),
    "notes": ("notes",),
    "point": ("athlete_x", "athlete_y"),
    "rate": ("capture_fps",),
    "guess": ("pred_fpoc_frame",),
    "removal": ("is_removed", "left_at"),
}
CELLS = tuple(field for field in FIELDS if field != "removal")  # those that a sheet has
VIDEO_SESSION = "video_session"  # is logged like a field, since rows show it in place of an empty session
# The order in which videos are ranked.
CORRECTED, NEW, BACKLOG = range(3)

Value = tuple[Any, ...]
_GETTERS = {field: operator.attrgetter(*columns, columns[0]) for field, columns in FIELDS.items()}


class Footage(msgspec.Struct, frozen=True):
    """A video."""

    id: int
    fingerprint: str
    name: str  # as it is shown
    path: str  # under the library's videos/ if it was copied in, or else whole
    state: str  # of that file, when its fingerprint was taken
    origin: str  # the folder that it came from
    folder: str | None  # that one's session, if its name may be one
    day: str  # of its recording, or else of its file
    is_dated: int  # a sessions.DaySource
    editors: str = ""  # the page and the sheets that have changed its tackles, with a space after each
    wanted: Literal["search", "score"] | None = "search"  # of the model
    urgency: int = NEW
    asked: int = 0  # how often it has been wanted, so that a result which an edit has overtaken is dropped
    note: str | None = None  # why the model has no score
    is_strange: bool = False  # the model found nothing, and has a warning of it

    @property
    def session(self) -> str:
        """Of its tackles that name none."""
        return self.folder or self.day


class Entry(msgspec.Struct, frozen=True):
    """What is said of a tackle, under Tackle's names. Each video has one at least, which may have no contact."""

    id: int
    video: int
    revision: int = 0  # at which it, its video or its score last changed
    contact_frame: int | None = None
    contact_seconds: float | None = None
    label: int | None = None
    satt3_score: int | None = None
    athlete: str | None = None
    session: str | None = None
    notes: str | None = None
    athlete_x: float | None = None
    athlete_y: float | None = None
    capture_fps: float | None = None
    pred_fpoc_frame: int | None = None
    is_removed: bool = False  # it then has neither a contact nor a label
    left_at: int | None = None  # its contact when it was removed
    public_id: str = msgspec.field(default_factory=generate_tackle_id)  # the `tackle_id` of its rows

    @property
    def has_contact(self) -> bool:
        return self.contact_frame is not None or self.contact_seconds is not None

    def tackle(self) -> Tackle:
        return Tackle("", **{column: getattr(self, column) for field in CELLS for column in FIELDS[field]})


def value_of(record: Entry | Tackle, field: str) -> Value:
    return _GETTERS[field](record)[:-1]


def columns_of(field: str, value: Value | None = None) -> dict[str, Any]:
    """A field's value by its columns. With none given, it is empty."""
    return dict(zip(FIELDS[field], value or [None] * len(FIELDS[field]), strict=True))


def is_empty(value: Value) -> bool:
    return value.count(None) == len(value)
