"""What a person can do on the page. An edit is refused if it would replace something that they have not seen."""

import contextlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from vivit_tackle.errors import InputError
from vivit_tackle.library import roster
from vivit_tackle.library.history import ERASURE
from vivit_tackle.library.records import FIELDS, MODEL, VIDEO_SESSION, Entry, columns_of, value_of
from vivit_tackle.library.store import Library
from vivit_tackle.sheets import labels, values
from vivit_tackle.tackle import APART, CAPTURE_RATES, Tackle

MOST_LETTERS = {"athlete": 200, "session": 200, "notes": 2000}

Id = Annotated[int, Meta(ge=0, lt=2**53)]
PageId = Annotated[str, Meta(pattern=r"^[\w-]{1,40}$")]  # new each time that the page is loaded
Share = Annotated[float, Meta(ge=0, le=1)]
Action = Literal[
    "contact", "add", "remove", "score", "label", "athlete", "session", "notes", "point", "rate", "undo", "take", "keep"
]


class Stale(InputError):
    """The page did not show what the library holds."""


class Edit(msgspec.Struct, forbid_unknown_fields=True):
    page: PageId
    seen: Id  # the revision that it showed
    action: Action
    ids: Annotated[list[Id], Meta(min_length=1)]  # of tackles; for undo, of an edit; for take and keep, of conflicts
    frame: Id = 0
    score: Literal[0, 1, 2, 3] = 0
    label: Literal[0, 1] | None = None
    text: str = ""
    point: tuple[Share, Share] | None = None
    rate: float | None = None


def apply(library: Library, edit: Edit) -> tuple[int, int | None]:
    """Gives the edit's id, and the tackle that it was made to, or that it added."""
    with library.editing(f"page:{edit.page}", edit.action) as id:
        editor = _Editor(library, edit)
        if edit.action == "undo":
            return id, editor.undo(edit.ids[0])
        if edit.action in ("take", "keep"):
            return id, [editor.settle(conflict) for conflict in edit.ids][-1]
        first, *_ = [editor.edited(library.entry(tackle)) for tackle in edit.ids]
        become = roster.hand_out(library, first.video) if edit.action in ("add", "contact", "remove") else {}
        return _repeated(library, id) or id, become.get(first.id, first.id)


def _repeated(library: Library, id: int) -> int | None:
    """The tackle's last edit, if the same page only says it again. One undo then takes both back."""
    changes = "SELECT tackle, field, after FROM changes WHERE edit = ? ORDER BY tackle, field"
    earlier = "SELECT max(edit) FROM changes WHERE edit < ? AND tackle IN (SELECT tackle FROM changes WHERE edit = ?)"
    same_page = (
        "SELECT count(DISTINCT source) = 1 AND NOT max(is_undone OR action = 'undo') FROM edits WHERE id IN (?, ?)"
    )
    last = library.one(earlier, id, id)
    if library.one("SELECT 1 FROM changes WHERE edit = ? AND before != after", id) or not library.one(
        same_page, last, id
    ):
        return None
    if library.run(changes, last).fetchall() != library.run(changes, id).fetchall():
        return None
    library.run("DELETE FROM changes WHERE edit = ?", id)
    return last


def cleaned(field: str, typed: str) -> str | None:
    lines = typed.splitlines() if field == "notes" else [typed]
    text = "\n".join(" ".join(line.split()) for line in lines).strip() or None
    if text and len(text) > MOST_LETTERS[field]:
        raise InputError(f"That is over the limit of {MOST_LETTERS[field]:,} letters.")
    if text and field != "notes" and labels.means_nothing(text):
        raise InputError(f"In a sheet, {text} stands for an empty cell. Add a letter or a number.")
    return text


def removal(library: Library, entry: Entry) -> dict[str, Any]:
    """The columns that remove a tackle. It keeps its name and notes, and where it was, so that it stays away."""
    left_at = None
    with contextlib.suppress(InputError):  # a damaged video's tackles can be removed too
        left_at = library.open(library.video(entry.video)).frame_of(entry.tackle())
    cleared = columns_of("contact") | columns_of("class")
    return cleared | _found_at(library, entry) | {"is_removed": True, "left_at": left_at}


def _found_at(library: Library, entry: Entry) -> dict[str, Any]:
    """Where the finder put it, if that is not yet noted."""
    guess = library.guess(entry)
    is_new = guess and guess.pred_fpoc_frame is not None and entry.pred_fpoc_frame is None
    return {"pred_fpoc_frame": guess.pred_fpoc_frame} if guess and is_new else {}


class _Editor:
    def __init__(self, library: Library, edit: Edit) -> None:
        self._library, self._edit = library, edit

    def edited(self, entry: Entry) -> Entry:
        edit = self._edit
        if entry.is_removed and self._library.others(entry):
            raise Stale("That tackle has been removed.")
        match edit.action:
            case "add" | "contact":
                return self._marked(entry, is_new=edit.action == "add" and entry.has_contact)
            case "remove":
                if not entry.has_contact and entry.label is None and not self._library.others(entry):
                    raise InputError("No tackle is marked here.")
                self._check_seen(entry, FIELDS)
                return self._library.change(entry, **removal(self._library, entry))
            case "score":
                return self._classed(entry, values.class_of(edit.score), edit.score)
            case "label":
                return self._classed(entry, edit.label, entry.satt3_score if edit.label == entry.label else None)
            case "point":
                return self._set(entry, columns_of("point", edit.point and tuple(round(at, 4) for at in edit.point)))
            case "rate":
                if edit.rate is not None and not CAPTURE_RATES[0] <= edit.rate <= CAPTURE_RATES[1]:
                    raise InputError("Give the frames a second that it was filmed at: {} to {}.".format(*CAPTURE_RATES))
                for each in self._library.entries("video = ?", entry.video):
                    self._set(each, {"capture_fps": edit.rate})
                return entry
        return self._set(entry, {edit.action: cleaned(edit.action, edit.text)})

    def undo(self, id: int) -> int | None:
        """Only an edit that nobody has built on can be taken back."""
        library = self._library
        is_undoable = "SELECT 1 FROM edits WHERE id = ? AND source LIKE 'page:%' AND source != ? AND NOT is_undone"
        if not library.one(is_undoable, id, ERASURE):
            raise InputError("That edit has already been undone.")
        before: dict[int, dict[str, Any]] = {}
        changes = library.run("SELECT tackle, field, before FROM changes WHERE edit = ? ORDER BY rowid DESC", id)
        for tackle, field, value in changes.fetchall():
            before.setdefault(tackle, {}).update(columns_of(field, msgspec.json.decode(value)))
        later = """SELECT field FROM changes JOIN edits ON edits.id = edit
            WHERE tackle = ? AND edit > ? AND NOT is_undone AND action != 'undo' AND field != ?"""
        for tackle, columns in before.items():
            entry, fields = library.entry(tackle), {field for (field,) in library.run(later, tackle, id, VIDEO_SESSION)}
            unmarks = "contact_frame" in columns and not msgspec.structs.replace(entry, **columns).has_contact
            if any(FIELDS[field][0] in columns or (unmarks and field != "guess") for field in fields):
                raise Stale("That has been changed since, in another tab or in a sheet, so it was not undone.")
            library.change(entry, **columns)
        for tackle, columns in before.items():
            self._check_free(library.entry(tackle), columns.get("contact_frame"))
        library.run("DELETE FROM conflicts WHERE edit = ?", id)
        library.run("UPDATE conflicts SET settled_by = NULL WHERE settled_by = ?", id)
        library.run("UPDATE edits SET is_undone = 1 WHERE id = ?", id)
        return next(iter(before), None)

    def settle(self, conflict: int) -> int | None:
        sql = "UPDATE conflicts SET settled_by = ? WHERE id = ? AND settled_by ISNULL RETURNING tackle, theirs"
        found = self._library.run(sql, self._library.revision, conflict).fetchone()
        if found and self._edit.action == "take":
            entry, theirs = self._library.entry(found[0]), msgspec.json.decode(found[1])
            self._check_free(entry, theirs.get("contact_frame"))
            self._set(entry, removal(self._library, entry) if theirs.get("is_removed") else theirs)
        return found and found[0]

    def _marked(self, entry: Entry, is_new: bool) -> Entry:
        """A tackle that is added where one was removed is that one again. Otherwise it may be a roster's next row."""
        library, frame = self._library, self._edit.frame
        footage = library.video(entry.video)
        video = library.open(footage)
        if frame >= len(video):
            raise InputError(f"{footage.name} has frames 0 to {len(video) - 1}.")
        contact = columns_of("contact", (frame, video.seconds_of(frame)))

        def distance(removed: Entry) -> float:
            frames = (at for at in (removed.left_at, removed.pred_fpoc_frame) if at is not None)
            away = (abs(video.time_of(Tackle("", at)) - video.time_of(Tackle("", frame))) for at in frames)
            return min(away, default=float("inf"))

        self._check_seen(entry, [] if is_new else ["contact"])
        self._check_free(entry, frame, is_new)
        if is_new or entry.is_removed:
            nearest = min(library.entries("video = ? AND is_removed", entry.video), key=distance, default=None)
            if nearest and distance(nearest) <= APART:
                return library.change(nearest, **contact)
        if is_new:
            waiting = roster.waiting_rows(library, entry.video)
            if waiting and not library.entries("video = ? AND athlete ISNULL AND NOT is_removed", entry.video):
                return library.change(waiting[0], **contact)
            shared = {name: getattr(entry, name) for name in ("athlete", "session", "capture_fps")}
            return library.add(entry.video, **contact, **shared)
        if entry.is_removed:  # it keeps its row, but the score was of another moment
            library.run("DELETE FROM scores WHERE tackle = ?", entry.id)
        return self._set(entry, contact | _found_at(library, entry))

    def _classed(self, entry: Entry, label: int | None, score: int | None) -> Entry:
        if label is not None and not entry.has_contact:
            guess = self._library.guess(entry)
            if not (guess and not guess.has_contact) and not self._is_among_trimmed_clips(entry):
                raise InputError("Mark the contact first: step to it and press C.")
        return self._set(entry, columns_of("class", (label, score)))

    def _is_among_trimmed_clips(self, entry: Entry) -> bool:
        """Whether a video of its sheet, or of its folder, has a label and no contact."""
        sql = """SELECT 1 FROM tackles JOIN videos ON videos.id = video
            WHERE label NOTNULL AND contact_frame ISNULL AND contact_seconds ISNULL AND (origin = ? OR video IN (
                SELECT other.video FROM covers own JOIN covers other USING (sheet) WHERE own.video = ?))"""
        return bool(self._library.one(sql, self._library.video(entry.video).origin, entry.video))

    def _set(self, entry: Entry, columns: dict[str, Any]) -> Entry:
        new = msgspec.structs.replace(entry, **columns)
        self._check_seen(entry, [field for field in FIELDS if value_of(new, field) != value_of(entry, field)])
        return self._library.change(entry, **columns)

    def _check_seen(self, entry: Entry, fields: Iterable[str]) -> None:
        unseen = """SELECT field, source FROM changes JOIN edits ON edits.id = edit
            WHERE tackle = ? AND edit > ? AND source != ?"""
        for field, source in self._library.run(unseen, entry.id, self._edit.seen, f"page:{self._edit.page}"):
            if field in fields:
                who = "The model" if source == MODEL else "Another tab" if source.startswith("page") else "A sheet"
                raise Stale(f"{who} has just changed this tackle, so your edit was not saved. Look, and try again.")

    def _check_free(self, entry: Entry, frame: int | None, is_new: bool = False) -> None:
        """No two tackles have one contact. For a new tackle, the one that it is added from counts too."""
        if frame is None:
            return
        opened = self._library.open(self._library.video(entry.video))
        near = "video = ? AND (contact_frame = ? OR contact_frame ISNULL)"
        for other in self._library.entries(near, entry.video, frame):
            if (is_new or other.id != entry.id) and opened.frame_of(other.tackle()) == frame:
                raise InputError(f"Another tackle already has its contact at frame {frame}. Label that one.")
