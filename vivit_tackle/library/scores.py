"""A model's guesses in a library. They never change what a person has said, and each remembers its model."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from vivit_tackle.columns import check_is_of_risk
from vivit_tackle.errors import InputError
from vivit_tackle.library import roster
from vivit_tackle.library.pairing import in_order, paired
from vivit_tackle.library.records import BACKLOG, MODEL, NEW, Entry, Footage, columns_of, is_empty, value_of
from vivit_tackle.library.store import Library, to_json
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.sheets.predictions import OPTIONAL
from vivit_tackle.sheets.ranking import HEADERS, read_ranking
from vivit_tackle.tackle import Tackle, agreed, athlete_of
from vivit_tackle.video import folder
from vivit_tackle.video.explanation import Overlay

_FROM_A_LIST = ("athlete", "session", "point", "rate")  # it passes these on from the sheet that predict was given
_KEPT = (
    *("contact_frame", "contact_seconds", "pred_fpoc_frame", "athlete_x", "athlete_y", "capture_fps", "prob_risky"),
    *("calibrated_risk", "spread", "pred_label", "explanation", "reason", "warning", "trunk_lean", "head_lean"),
)


def add_model(library: Library, digest: str, name: str, reliability: Reliability, origin: str, file: str | None) -> int:
    """Gives its id."""
    sql = "INSERT INTO models VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE SET origin = excluded.origin"
    library.run(sql, digest, name, to_json(reliability), origin, file)
    return library.one("SELECT id FROM models WHERE digest = ?", digest)


def switch_to(library: Library, model: int) -> None:
    """It ranks each video that has a tackle with no label. Labelled ones keep the scores that they have."""
    library["model"] = model
    library.run("UPDATE videos SET wanted = NULL, asked = asked + 1")
    have = """UPDATE videos SET wanted = ?, urgency = ? WHERE id IN (
        SELECT video FROM tackles LEFT JOIN scores ON tackle = id WHERE NOT is_removed AND {})"""
    library.run(have.format("model ISNULL"), "score", BACKLOG)
    library.run(have.format("label ISNULL AND model IS NOT ?"), "search", NEW, model)


def rows_to_score(library: Library, video: Footage) -> list[Tackle]:
    """As a sheet for `predict`: marks to score, and dismissals at the places where nothing is to be added."""
    entries, model = library.entries("video = ?", video.id), library["model"]
    rate = library.open(video).capture_fps
    rows = []
    for entry in entries:
        guess, tackle = library.guess(entry), dataclasses.replace(entry.tackle(), capture_fps=rate)
        is_same = guess and (guess.contact_frame, guess.point, guess.capture_fps) == (
            entry.contact_frame,
            tackle.point,
            rate,
        )
        is_by_model = library.one("SELECT model FROM scores WHERE tackle = ?", entry.id) == model
        is_done = is_same and (is_by_model or entry.label is not None) and video.editors
        if not entry.is_removed and not is_done:
            rows.append(tackle)
        rows += [Tackle("", pred_fpoc_frame=frame, capture_fps=rate) for frame in _places(library, entry)]
    return rows


def take(
    library: Library,
    video: Footage,
    ranked: Sequence[Tackle],
    model: int,
    overlays: Mapping[Tackle, Overlay],
    is_all: bool,
) -> None:
    """Gives each guess to its tackle, and adds those that have none.

    If these are all the model's guesses, and nobody has touched the video, an earlier model's give way to them.
    """
    guesses = sorted((each for each in ranked if each.prob_risky is not None), key=in_order)
    entries = library.entries("video = ?", video.id)
    pairs = _pairs(library, video, entries, guesses)
    gives_way = is_all and not video.editors and not any(each.has_failed for each in ranked)
    named = [each.tackle() for each in entries if not each.is_removed]
    shared = {"athlete": athlete_of(named), **{name: agreed(named, name) for name in ("session", "capture_fps")}}
    scored: set[int] = set()
    for index in [*pairs, *(index for index in range(len(guesses)) if index not in pairs)]:
        guess, entry = guesses[index], pairs.get(index)
        if entry and (entry.id in scored or (entry.is_removed and video.editors)):
            continue
        if entry is None:
            entry = library.add(video.id, **{name: getattr(guess, name) or value for name, value in shared.items()})
        _score(library, entry, guess, model, overlays.get(guess), moves=gives_way or not entry.has_contact)
        scored.add(entry.id)
    for entry in entries:
        if gives_way and entry.id not in scored and (entry.has_contact or (guesses and not entry.is_removed)):
            library.change(entry, **columns_of("contact"), pred_fpoc_frame=None, is_removed=bool(guesses))
            library.run("DELETE FROM scores WHERE tackle = ?", entry.id)
    roster.hand_out(library, video.id)
    if not guesses and len(entries) == 1 and ranked:
        _fill(library, library.entry(entries[0].id), ranked[0], {})
    note = next((". ".join(filter(None, (each.error, each.warning))) for each in ranked if each.error), None)
    is_strange = not guesses and any(each.warning for each in ranked)
    library.change_video(video, note=note, is_strange=is_strange, wanted=None)


def take_list(library: Library, path: Path, videos: Path, ids: Mapping[str, int]) -> list[str]:
    """Takes in a ranked list of a folder's videos, unless it has been taken. Gives the names that are not there.

    A list of 0.2.0 has no fingerprints, so one that was taken is never laid on other videos that now have those names.
    """
    ranking = read_ranking(path)
    check_is_of_risk(agreed(ranking, "target"), f"The model of {path.name}")
    by_name, elsewhere = folder.by_video(videos, (t for t in ranking if t.filename not in ids), "The ranked list's")
    for tackle in (each for each in ranking if each.filename in ids):
        by_name.setdefault(tackle.filename, []).append(tackle)
    if ranking and not by_name:
        raise InputError(f"No video of the ranked list is in {videos}. Give the videos that predict was given.")
    origin, reliability, known = ranking.origin, ranking.reliability, library.footage()
    for name in sorted(by_name.keys() & ids.keys()):
        if ranking.fingerprints.get(by_name[name][0].filename) not in (None, known[ids[name]].fingerprint):
            elsewhere += [each.filename for each in by_name.pop(name)]
    cells = [[getattr(each, column) for column in (*HEADERS, *OPTIONAL)] for each in ranking]
    digest = hashlib.sha256(msgspec.json.encode([cells, reliability.threshold, ranking.fingerprints])).hexdigest()
    keys = {
        name: hashlib.sha256(f"{digest} {name!a}".encode()).hexdigest()[:24] for name in by_name.keys() & ids.keys()
    }
    new = [name for name in sorted(keys) if not library.one("SELECT 1 FROM listed WHERE digest = ?", keys[name])]
    if not new:
        return elsewhere
    with library.editing(MODEL, "list"):
        library.db.executemany("INSERT INTO listed VALUES (?)", ([keys[name]] for name in new))
        key = f"list {origin and origin.model_digest} {hashlib.sha256(repr(reliability).encode()).hexdigest()}"
        model = add_model(library, key, origin.model if origin else path.name, reliability, str(origin or ""), None)
        library["listed"] = model
        for name in new:
            ranked = [
                dataclasses.replace(each, pred_fpoc_frame=each.contact_frame, explanation=_clip(path, each.explanation))
                for each in by_name[name]
            ]
            take(library, known[ids[name]], ranked, model, {}, is_all=True)
    return elsewhere


def _places(library: Library, entry: Entry) -> list[int]:
    """The frames at which a tackle is, or has been."""
    guess = library.guess(entry)
    frames = entry.contact_frame, entry.pred_fpoc_frame, entry.left_at, guess.contact_frame if guess else None
    return list(dict.fromkeys(frame for frame in frames if frame is not None))


def _pairs(library: Library, video: Footage, entries: Sequence[Entry], guesses: Sequence[Tackle]) -> dict[int, Entry]:
    """By the guess's index. A tackle also takes those at places where it has been, after its own."""
    claims = [
        (each, dataclasses.replace(each.tackle(), pred_fpoc_frame=None)) for each in entries if not each.is_removed
    ]
    claims += [
        (each, Tackle("", pred_fpoc_frame=frame))
        for each in entries
        for frame in _places(library, each)
        if frame != each.contact_frame
    ]
    pairs = paired(library, video, [row for _, row in claims], guesses)
    return {pairs[claim]: claims[claim][0] for claim in sorted(pairs)}


def _score(library: Library, entry: Entry, guess: Tackle, model: int, overlay: Overlay | None, moves: bool) -> None:
    contact = columns_of("contact", value_of(guess, "contact")) | {"pred_fpoc_frame": guess.contact_frame}
    _fill(library, entry, guess, contact if moves and guess.has_contact else {})
    kept = {name: value for name in _KEPT if (value := getattr(guess, name)) is not None}
    library.run("DELETE FROM scores WHERE tackle = ?", entry.id)
    library.run("INSERT INTO scores VALUES (?, ?, ?)", entry.id, model, to_json({"filename": ""} | kept))
    if overlay:
        library.run("INSERT INTO overlays VALUES (?, ?)", entry.id, to_json(overlay))


def _fill(library: Library, entry: Entry, guess: Tackle, columns: dict[str, object]) -> None:
    """A guess's names go only where no person has given or cleared one."""
    said = "SELECT 1 FROM changes JOIN edits ON edits.id = edit WHERE tackle = ? AND field = ? AND source != 'model'"
    for field in _FROM_A_LIST:
        is_given = not is_empty(value_of(guess, field)) and value_of(guess, field) != value_of(entry, field)
        if is_given and not library.one(said, entry.id, field):
            columns = columns | columns_of(field, value_of(guess, field))
    if columns:
        library.change(entry, **columns)


def _clip(ranked: Path, name: str | None) -> str | None:
    """A cell of the ranked list may say anything, so only a clip in a folder of explanations beside it counts."""
    if not name:
        return None
    path = (ranked.parent / name).resolve()
    is_beside = path.parent.parent == ranked.parent.resolve()
    return str(path) if is_beside and path.is_file() and (path.parent / folder.EXPLANATIONS_MARKER).exists() else None
