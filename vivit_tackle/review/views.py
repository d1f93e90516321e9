"""What the page is told of a library, as JSON."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from vivit_tackle.errors import command
from vivit_tackle.library import footage
from vivit_tackle.library.records import Entry, Footage, value_of
from vivit_tackle.review.change_views import list_conflicts, list_latest_edits
from vivit_tackle.review.season import Season
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.tackle import Tackle, group_key
from vivit_tackle.video.folder import SUFFIXES

View = dict[str, Any]

_GUESSED = ("contact_frame", "prob_risky", "risk", "pred_label", "reason", "trunk_lean", "head_lean", "warning")
_GUESS = msgspec.json.Decoder(Tackle)


def state(season: Season, since: int, deletions: int) -> View:
    """With the tackles that have changed since a revision, or with all if any have been deleted since."""
    library = season.library
    since = since if deletions == (library["deletions"] or 0) else 0
    athletes = library.run("SELECT id, key, name, is_listed FROM athletes ORDER BY id").fetchall()
    models = library.run("SELECT id, name, reliability, origin, file FROM models ORDER BY id")
    return {
        "revision": library.revision,
        "deletions": library["deletions"] or 0,
        "replaced_at": season.guard.replaced_at,
        "is_whole": not since,
        "tackles": list(_tackles(season, since, {key: id for id, key, *_ in athletes})),
        "athletes": [{"id": id, "name": name, "is_listed": bool(listed)} for id, _, name, listed in athletes],
        "models": [_model(*row) for row in models],
        "model": library["model"],
        "listed": library["listed"],
        "conflicts": list(list_conflicts(library)),
        "problems": season.sheets.problems,
        "notices": season.notices,
        "sheet": str(season.sheets.saved_to),
        "suffixes": SUFFIXES.split(),
    }


def about(season: Season) -> View:
    """Where things are, which videos are not, and the latest edits."""
    library = season.library
    missing = [id for id, each in library.footage().items() if not footage.is_here(library, each)]
    fit = command("fit", library=library.folder, out="team.safetensors")
    return {"folder": str(library.folder), "fit": fit, "missing": missing, "edits": list(list_latest_edits(library))}


def _tackles(season: Season, since: int, athletes: dict[str, int]) -> Iterator[View]:
    library, changed = season.library, "SELECT {} FROM tackles WHERE revision > ?"
    videos = library.footage(f"id IN ({changed.format('video')})", since)
    scored = f"""SELECT tackle, model, guess, tackle IN (SELECT tackle FROM overlays) FROM scores
        WHERE tackle IN ({changed.format("id")})"""
    scores = {tackle: rest for tackle, *rest in library.run(scored, since)}
    given = set(season.scope.ids.values()) if season.scope else None
    for entry in library.entries("revision > ?", since):
        video = videos[entry.video]
        view = _said(entry, video)
        view["athlete"] = athletes.get(group_key(entry.athlete)) if entry.athlete else None
        view["is_elsewhere"] = given is not None and video.id not in given and not footage.is_copy(video)
        if entry.id in scores and not entry.is_removed:
            model, guess, has_overlay = scores[entry.id]
            guess = _GUESS.decode(guess)
            view["guess"] = {name: getattr(guess, name) for name in _GUESSED}
            view["guess"] |= {"model": model, "is_explained": bool(has_overlay or guess.explanation)}
            view["is_unsure"] = bool(guess.warning) and not guess.pred_label
        else:
            view |= {"guess": None, "is_unsure": bool(video.is_strange) and not entry.has_contact}
        yield view


def _said(entry: Entry, video: Footage) -> View:
    session = entry.session or video.session
    return {
        "id": entry.id,
        "key": video.id,
        "video": video.name,
        "is_copy": footage.is_copy(video),
        "note": video.note,
        "is_removed": bool(entry.is_removed),
        "contact_frame": entry.contact_frame,
        "contact_seconds": entry.contact_seconds,
        "label": entry.label,
        "score": entry.satt3_score,
        "day": video.day,
        "session": session,
        "session_key": group_key(session),
        "notes": entry.notes,
        "point": None if entry.athlete_x is None else value_of(entry, "point"),
        "rate": entry.capture_fps,
    }


@functools.lru_cache(maxsize=256)
def _model(id: int, name: str, stored: str, origin: str, file: str | None) -> View:
    reliability = msgspec.json.decode(stored, type=Reliability)
    told = {"reliability": str(reliability), "is_chance": reliability.is_chance, "figures": reliability}
    return {"id": id, "name": name, "origin": origin, "can_rank": bool(file)} | told
