"""The routes that give pictures: a video's frames, what is drawn over them, and a hand-out's row of frames."""

import functools
from pathlib import Path
from typing import Any

import flask
import msgspec

from vivit_tackle.athlete.skeleton import BONES
from vivit_tackle.errors import InputError
from vivit_tackle.library import footage
from vivit_tackle.review.frames import Frames, strip
from vivit_tackle.review.season import Season
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.explanation import COLOURS, STRENGTH, Overlay, Verdict, read_overlay
from vivit_tackle.video.video import Video


class ContactPastEndError(InputError):
    """A tackle's contact is after its video's last frame, so there is no picture of it."""


class Watching:
    """A request names a video by its id, never by a path. No frame is decoded while the library is held."""

    def __init__(self, season: Season) -> None:
        self._season = season
        self._frames = Frames()
        self.forget()

    def forget(self) -> None:
        """Lets go of every picture, and of every open file."""
        self._frames.close_readers()
        self._frames, self._read_overlay = Frames(), functools.lru_cache(64)(_read_overlay)

    def add_routes(self, app: flask.Flask) -> None:
        app.get("/api/videos/<id:id>")(self.times)
        app.get("/api/videos/<id:id>/frames/<int:number>")(self.frame)
        app.get("/api/tackles/<id:id>/thumbnail")(self.thumbnail)
        app.get("/api/tackles/<id:id>/strip")(self.strip)
        app.get("/api/tackles/<id:id>/overlay")(self.overlay)
        app.register_error_handler(ContactPastEndError, lambda error: ({"error": str(error), "is_past_end": True}, 422))

    def times(self, id: int) -> dict[str, Any]:
        """Each frame's time in a player, and in real time, which differs in slow motion."""
        video = self._video(id)
        stamps, tick, lead = video.timeline.stamps, float(video.timeline.tick), video.seconds_of(0)
        times = [lead + (stamp - stamps[0]) * tick for stamp in stamps]
        return {"times": times, "real_times": video.list_real_seconds(), "end_seconds": _get_end_seconds(video)}

    def frame(self, id: int, number: int) -> flask.Response:
        video = self._video(id)
        if number >= len(video):
            flask.abort(404)
        return _jpeg(self._frames.jpeg(video, number, is_large="large" in flask.request.args))

    def thumbnail(self, id: int) -> flask.Response:
        video, number = self._moment(id)
        return _jpeg(self._frames.thumbnail(video, number))

    def strip(self, id: int) -> flask.Response:
        video, number = self._moment(id)
        overlay = self._overlay(id, with_clip=False)
        return _jpeg(strip(video, number, overlay if overlay and number in overlay.frames else None))

    def overlay(self, id: int) -> dict[str, Any]:
        overlay = self._overlay(id, with_clip=True) or flask.abort(404)
        return msgspec.to_builtins(overlay) | {"colour": COLOURS[overlay.verdict], "strength": STRENGTH, "bones": BONES}

    def _video(self, id: int) -> Video:
        with self._season.lock:
            library = self._season.library
            found = library.footage("id = ?", id).get(id) or flask.abort(404)
            video = library.open(found)
        if not footage.is_here(library, found):
            raise InputError(f"{found.name} is no longer at {video.path}. Add it again, and its labels go with it.")
        return video

    def _moment(self, id: int) -> tuple[Video, int]:
        """A tackle's video, and its contact or else its middle."""
        with self._season.lock:
            entry = self._season.library.entry(id)
        video = self._video(entry.video)
        number = video.frame_of(entry.tackle())
        if number is None:
            return video, len(video) // 2
        if entry.contact_frame is None and (entry.contact_seconds or 0) > (end_seconds := _get_end_seconds(video)):
            raise ContactPastEndError(
                f"Contact at {entry.contact_seconds:g} s is past the end: the video lasts {end_seconds:.2f} s."
            )
        if number >= len(video):
            raise ContactPastEndError(f"Contact at frame {number} is past the end: the last is {len(video) - 1}.")
        return video, number

    def _overlay(self, id: int, with_clip: bool) -> Overlay | None:
        with self._season.lock:
            library = self._season.library
            entry, stored = library.entry(id), library.one("SELECT overlay FROM overlays WHERE tackle = ?", id)
            guess = library.guess(entry)
        if stored:
            return msgspec.json.decode(stored, type=Overlay)
        if not guess or not guess.explanation or not (with_clip or guess.trunk_lean is not None):
            return None
        if not with_clip and not Path(guess.explanation).exists():
            return None
        return self._read_overlay(guess, self._video(entry.video).path)


def _get_end_seconds(video: Video) -> float:
    return float(video.timeline.lead + video.timeline.duration)


def _read_overlay(guess: Tackle, video: Path) -> Overlay:
    verdict: Verdict = "risky" if guess.pred_label else "unsure" if guess.warning else "safe"
    return read_overlay(Path(guess.explanation or ""), Video(video), verdict)


def _jpeg(content: bytes) -> flask.Response:
    return flask.Response(content, mimetype="image/jpeg")
