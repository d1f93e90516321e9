"""Scores one tackle, says whether that score can be trusted, and explains it."""

import contextlib
import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vivit_tackle.athlete.remarks import NO_CUE, SPEED_RAMP, UNLIKE, join_warnings
from vivit_tackle.athlete.sight import Sight, see
from vivit_tackle.athlete.track import Track
from vivit_tackle.classifiers.interface import Reasons
from vivit_tackle.classifiers.model import Model
from vivit_tackle.errors import InputError
from vivit_tackle.inference.explain import explain
from vivit_tackle.inference.overlay import overlay_of, write_overlay
from vivit_tackle.kept import keep
from vivit_tackle.scoring.metrics import prob_risky
from vivit_tackle.storage import sha256_of
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.explanation import Overlay, Verdict
from vivit_tackle.video.reel import Reel, room
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES


class _Scores(NamedTuple):
    members: np.ndarray
    track: Track | None
    seconds: float | None
    is_familiar: bool
    crosses_speed_ramp: bool


@dataclasses.dataclass(frozen=True)
class Judge:
    model: Model
    threshold: float
    root: Path
    explanations: Path | None = None  # a folder for a clip of each tackle
    overlays: dict[tuple[int | None, object], Overlay] | None = None  # to fill in their place, by contact and point
    _known: dict[Tackle, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def scored(self, tackle: Tackle, reel: Reel | None = None) -> Tackle:
        """With its score, or else its error. `reel` is of its video, and may hold its window already.

        A warning that `tackle` already has is kept, and counts towards the verdict like any other.
        """
        bare = Tackle(tackle.filename, tackle.contact_frame, capture_fps=tackle.capture_fps).at(tackle.point)
        bare = dataclasses.replace(bare, warning=tackle.warning)
        if bare not in self._known:
            try:
                judged = self._judged(bare, reel) if reel is not None else self._decoded_and_judged(bare)
            except InputError as error:
                judged = dataclasses.replace(bare, error=str(error))
            self._known[bare] = {name: value for name, value in vars(judged).items() if value != getattr(bare, name)}
        return dataclasses.replace(tackle, **self._known[bare])

    def warning_of_video(self, tackle: Tackle) -> str | None:
        """For a video in which no tackle was found. If it is unlike the training videos, that says little."""
        video = Video(self.root / tackle.filename, tackle.capture_fps)

        def is_familiar() -> bool:
            with room((reel := Reel(video)).bytes_of(FRAMES)):
                sight = see(reel, Tackle("", len(video) // 2), self.model.trained().window, self.model.network)
                return self.model.knows(sight, at_rest=True)

        key = "familiar", self.model.identity, video.identity
        return UNLIKE if self.model.familiarity and not keep(key, is_familiar) else None

    def _decoded_and_judged(self, tackle: Tackle) -> Tackle:
        reel = Reel(Video(self.root / tackle.filename, tackle.capture_fps))
        with contextlib.ExitStack() as held:  # a kept result needs no room, and its video is never opened
            return self._judged(tackle, reel, functools.cache(lambda: held.enter_context(room(reel.bytes_of(FRAMES)))))

    def _judged(self, tackle: Tackle, video: Reel, make_room: Callable[[], None] = lambda: None) -> Tackle:
        model, window, contact = self.model, self.model.trained().window, tackle.contact_frame
        key = model.identity, video.identity, contact, tackle.point
        explains = self.explanations or self.overlays is not None

        def prefetch_frames() -> None:
            make_room()
            if self.explanations:  # which show every frame, where a small model may see few
                video.frames(sorted(set(video.window_frames(contact, window))))

        def infer_capture_fps() -> float | None:
            prefetch_frames()
            return video.measure_window_speed(contact, window).capture_fps

        if not video.capture_fps and (capture_fps := keep(("capture_fps", key), infer_capture_fps)):
            retimed = Reel(Video(video.path, capture_fps))
            return self._judged(dataclasses.replace(tackle, capture_fps=capture_fps), retimed, make_room)

        @functools.cache
        def sight() -> Sight:
            prefetch_frames()
            return see(video, tackle, window, model.network)

        @functools.cache
        def reasons() -> list[Reasons]:
            return keep(("reasons", key), lambda: model.reasons(sight()), Reasons)

        def score() -> _Scores:
            logits = np.array([each.logits for each in reasons()]) if explains else None
            members = model.probabilities(sight()) if logits is None else prob_risky(logits)
            seconds = None if contact is None else round(video.seconds_of(contact), 3)
            return _Scores(
                members, sight().track, seconds, model.knows(sight()), video.crosses_speed_ramp(contact, window)
            )

        members, track, seconds, is_familiar, crosses_speed_ramp = keep(("score", key), score, _Scores, Track)
        if window.cues == "posture" and not (track and track.has_joints):
            raise InputError(NO_CUE)
        warnings = [tackle.warning, SPEED_RAMP if crosses_speed_ramp else None]
        tackle = model.described(dataclasses.replace(tackle, warning=None), track, is_familiar)
        tackle = dataclasses.replace(tackle, warning=join_warnings(*warnings, tackle.warning))
        verdict: Verdict = "risky" if members.mean() >= self.threshold else "unsure" if tackle.warning else "safe"
        tackle = dataclasses.replace(
            tackle,
            contact_seconds=seconds,
            target=model.trained().target.other,
            prob_risky=float(members.mean()),
            calibrated_risk=None if tackle.warning else model.evidence.calibrated_risk(members.mean()),
            spread=float(members.std()),
            pred_label={"risky": 1, "safe": 0, "unsure": None}[verdict],
        )
        if not explains:
            return tackle
        why = explain(reasons(), verdict, track, model.trained().target)
        if self.overlays is not None:
            self.overlays[contact, tackle.point] = overlay_of(video, contact, window, why)
        if not self.explanations:
            return dataclasses.replace(tackle, reason=why.words)
        out = self.explanations / _clip_name(tackle)

        def write() -> None:
            make_room()
            write_overlay(out, video, contact, window, why)

        _write_once(out, ("explanation", key, why.title), write)
        return dataclasses.replace(tackle, explanation=f"{out.parent.name}/{out.name}", reason=why.words)


def _write_once(out: Path, key: tuple[object, ...], write: Callable[[], None]) -> None:
    """The clip shows an athlete, so it is stored only in its folder. The cache has its digest."""

    def digest() -> str:
        write()
        return sha256_of(out)

    if keep(key, digest) != (out.exists() and sha256_of(out)):
        write()


def _clip_name(tackle: Tackle) -> str:
    """Readable, safe on any file system, and different for each tackle."""
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", Path(tackle.filename).stem)[:60]
    digest = hashlib.sha256(repr((tackle.filename, tackle.contact_frame, *(tackle.point or ()))).encode()).hexdigest()
    return f"{stem}_{'whole' if tackle.contact_frame is None else tackle.contact_frame}_{digest[:8]}.mp4"
