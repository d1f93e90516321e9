"""The ranked list that `predict` writes and `review` reads, and the note beside it on its model."""

import dataclasses
import datetime
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from vivit_tackle import storage
from vivit_tackle.errors import InputError, some
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.sheets import predictions, tables, written
from vivit_tackle.sheets.labels import CAPTURE_FPS, CLIP_ID, POINT, parse_fingerprint
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.video import Video

FORMAT_VERSION = 2
_NUMBERS = ("contact_frame", "contact_seconds", "prob_risky", "calibrated_risk", "spread", "pred_label")
HEADERS = ("clip_filename", *_NUMBERS, "athlete", "session", "explanation", "error")
_NAMES = ("clip_filename", "athlete", "session", CLIP_ID)


@dataclasses.dataclass(frozen=True)
class Origin:
    model: str
    model_digest: str  # the SHA-256 of its file, or else of its weights
    date: datetime.date
    finder: str | None = None  # unless it is the model file's own
    finder_digest: str | None = None

    def __str__(self) -> str:
        finder = f", with the finder {self.finder} ({self.finder_digest[:12]})" if self.finder_digest else ""
        return f"Ranked on {self.date} by {self.model} ({self.model_digest[:12]}){finder}."


@dataclasses.dataclass(frozen=True)
class _Videos:
    fingerprints: dict[str, str] = dataclasses.field(default_factory=dict)


class Ranking(list[Tackle]):
    """Tackles, riskiest first, with the model that scored them and how often it errs."""

    def __init__(self, tackles: Iterable[Tackle], reliability: Reliability, origin: Origin | None = None) -> None:
        super().__init__(tackles)
        self.reliability, self.origin = reliability, origin
        # Of its videos by name, since next day's may have the same names.
        self.fingerprints = {tackle.filename: tackle.fingerprint for tackle in self if tackle.fingerprint}

    def __str__(self) -> str:
        scored = [tackle for tackle in self if not tackle.error]
        flagged = sum(tackle.pred_label or 0 for tackle in scored)
        lines = [f"{flagged} of {len(scored)} tackles are flagged."]
        if self.reliability.is_chance:
            lines = [f"{len(scored)} tackles are scored, by a model that is no better than chance."]
        for tackle in [] if self.reliability.is_chance else scored[:5]:
            seconds, who = tackle.contact_seconds, f" ({tackle.athlete})" if tackle.athlete else ""
            at = "" if seconds is None else " at {:.0f}:{:04.1f}".format(*divmod(round(seconds, 1), 60))
            lines.append(f"  {tackle.risk:9}  {tackle.filename}{at}{who}")
        if warned := [str(tackle) for tackle in self if tackle.warning]:
            safe = self.reliability.target.passed
            lines.append(f"Watch these too, since they have a warning and cannot be taken for {safe}: {some(warned)}.")
        if unscored := len(self) - len(scored):
            lines.append(f"{unscored} more rows have no score. Their error column says why.")
        return "\n".join(lines)


def write_ranking(path: Path, ranking: Ranking) -> None:
    predictions.write(path, (*HEADERS, "warning"), ranking, for_excel=True)
    note = {"format_version": FORMAT_VERSION, "cells": [next(written.digests_of(path))]}  # it moves with the list
    note["fingerprints"] = ranking.fingerprints
    storage.write_json(
        note_of(path), (vars(ranking.origin) if ranking.origin else {}) | vars(ranking.reliability) | note
    )


def check_replaceable(path: Path, videos: Path, size: int) -> None:
    predictions.check_out(path, HEADERS, lambda rows: _looks_changed(path, videos, rows), size)


def _looks_changed(path: Path, videos: Path, rows: Sequence[tables.Row]) -> bool:
    """The note of 0.2.0 has a digest only of the names. Other edits show where a row's cells disagree."""
    note = storage.read_json(note_of(path), dict) if note_of(path).exists() else {}
    if "cells" in note:
        return not written.matches(path, note["cells"])
    names = hashlib.sha256(repr(sorted(row.under(_NAMES) for row in rows)).encode()).hexdigest()
    if any(row.under(_NAMES[1:]) for row in rows) and note.get("names") != names:
        return True
    try:
        return not all(_is_as_written(each, videos, note.get("threshold", 0.5)) for each in read_ranking(path))
    except InputError:
        return True


def _is_as_written(tackle: Tackle, videos: Path, threshold: float) -> bool:
    if tackle.prob_risky is None:
        return bool(tackle.error) and tackle.pred_label is None and not (tackle.has_contact and not tackle.has_failed)
    video = Video(videos / tackle.filename)
    if tackle.contact_frame is not None and video.path.is_file():
        seconds = video.seconds_of(tackle.contact_frame)
        if all(abs(seconds - start - (tackle.contact_seconds or 0)) > 0.001 for start in (0, video.seconds_of(0))):
            return False
    return tackle.pred_label == (tackle.prob_risky >= threshold)


def read_ranking(path: Path) -> Ranking:
    """Reads the list even after a spreadsheet has sorted it and saved it with decimal commas."""
    table = tables.read_table(path, HEADERS[:1], HEADERS[1:])
    if "prob_risky" not in table.headers:
        raise InputError(f"{path} has no prob_risky column. Give the sheet that predict wrote.")
    tackles, numbers, known = [], (*_NUMBERS, CAPTURE_FPS, *POINT), (*HEADERS, *predictions.OPTIONAL)
    for row in table.rows:
        cells = {key: text.replace(",", ".") if key in numbers else text for key, text in row.under(known)}
        fields = cells | {
            "filename": cells.get("clip_filename"),
            "row": row.number,
            "fingerprint": parse_fingerprint(row),
        }
        try:
            tackles.append(msgspec.convert(fields, Tackle, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"{path} row {row.number}: {error}. Run predict again.") from error
        if not 0 <= (tackles[-1].prob_risky or 0) <= 1 or not 0 <= (tackles[-1].calibrated_risk or 0) <= 1:
            raise InputError(f"{path} row {row.number}: a probability is not between 0 and 1. Run predict again.")
    note = note_of(path)
    if not note.exists():
        return Ranking(tackles, Reliability())
    origin = storage.read_json(note, Origin) if "model" in storage.read_versioned(note, dict, FORMAT_VERSION) else None
    ranking = Ranking(tackles, storage.read_json(note, Reliability), origin)
    ranking.fingerprints = storage.read_json(note, _Videos).fingerprints | ranking.fingerprints
    return ranking


def note_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.about.json")
