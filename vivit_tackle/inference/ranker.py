"""Which tackles a video has: those that its rows of the sheet mark, and those that the finder adds."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vivit_tackle.athlete.remarks import join_warnings
from vivit_tackle.errors import InputError, option
from vivit_tackle.finder.model import Finder
from vivit_tackle.finder.search import Passing, SearchResult, search_video
from vivit_tackle.inference.judge import Judge
from vivit_tackle.progress import in_parallel
from vivit_tackle.tackle import NO_TACKLE, Tackle, agreed, athlete_of, pair
from vivit_tackle.video.reel import Reel
from vivit_tackle.video.video import Video, filmed_at


@dataclasses.dataclass(frozen=True)
class Ranker:
    judge: Judge
    finder: Finder | None
    capture_fps: float | None

    def tackles(self, name: str, listed: Sequence[Tackle]) -> list[Tackle]:
        """A video's scored tackles, given its rows of the sheet. A faulty row costs only itself."""
        rows = [row for row in listed if not row.error]
        faulty = [
            Tackle(name, athlete=row.athlete, clip_id=row.clip_id, error=row.error) for row in listed if row.error
        ]
        whole = Tackle(name, **{field: agreed(rows, field) for field in ("athlete", "session", "clip_id")})
        whole = replace(whole, capture_fps=agreed(rows, "capture_fps") or self.capture_fps)
        if self.judge.model.trained().window.span == "whole":
            points = dict.fromkeys(row.point for row in rows if row.point)
            each = [
                replace(whole.at(at), athlete=agreed((r for r in rows if r.point == at), "athlete")) for at in points
            ]
            return [*self._scored(each if len(each) > 1 else [whole.at(agreed(rows, "point"))]), *faulty]
        marked = [self._marked(name, row) for row in rows if row.has_contact]
        tackles = list(
            {(t.contact_frame, t.athlete, t.session, t.clip_id, t.point, t.error): t for t in marked}.values()
        )
        point = agreed((row for row in rows if not row.has_contact and not row.is_dismissal), "point")
        result = self._found(self.finder, name, listed, tackles, point) if self.finder else SearchResult([], None)
        found, fault = result.tackles, result.fault
        if result.capture_fps:
            retimed: dict[str, Any] = {"capture_fps": result.capture_fps, "warning": result.warning}
            tackles = [each if each.capture_fps or each.error else replace(each, **retimed) for each in tackles]
        athlete = athlete_of(rows) if not faulty or agreed(listed, "athlete") else None
        roster = [row.athlete for row in rows if not row.has_contact and not row.is_dismissal]
        in_turn = roster if len(roster) == len(found) > 1 and not faulty else [athlete] * len(found)
        tackles += [
            replace(each, athlete=own or athlete, session=whole.session, clip_id=whole.clip_id)
            for each, own in zip(found, in_turn, strict=True)
        ]
        tackles = self._scored(tackles)
        if marked and not found:
            tackles += [self._unmarked(name, row) for row in rows if not row.has_contact and not row.is_dismissal]
        if not tackles and not faulty and not fault:
            return [self._without_tackles(whole, rows, result.warning)]
        if fault and fault not in {tackle.error for tackle in tackles}:
            faulty.append(replace(whole, error=fault))
        return tackles + faulty

    def _scored(self, tackles: Sequence[Tackle]) -> list[Tackle]:
        outcomes = in_parallel(lambda tackle: tackle if tackle.error else self.judge.scored(tackle), tackles)
        return [outcome.result() for _, outcome in outcomes]

    def _unmarked(self, name: str, row: Tackle) -> Tackle:
        lack = f"Row {row.row} of the sheet has no contact, though others of {name} do. Mark it, or delete it."
        return replace(row, filename=name, error=NO_TACKLE if self.finder else lack)

    def _without_tackles(self, whole: Tackle, rows: Sequence[Tackle], search_warning: str | None) -> Tackle:
        if rows and all(row.is_dismissal for row in rows):
            return replace(whole, error=NO_TACKLE)
        if not self.finder:
            lack = f"The sheet marks no contact in {whole.filename}. Add one, or give {option('finder')}."
            return replace(whole, error=lack)
        try:
            warning = join_warnings(search_warning, self.judge.warning_of_video(whole))
            return replace(whole, error=NO_TACKLE, warning=warning)
        except InputError as error:
            return replace(whole, error=str(error))

    def _marked(self, name: str, row: Tackle) -> Tackle:
        tackle = replace(row, filename=name, contact_seconds=None, capture_fps=row.capture_fps or self.capture_fps)
        try:
            return replace(tackle, contact_frame=Video(self.judge.root / name).contact_frame(row))
        except InputError as error:
            return replace(tackle, error=str(error))

    def _found(
        self,
        finder: Finder,
        name: str,
        rows: Sequence[Tackle],
        marked: Sequence[Tackle],
        point: tuple[float, float] | None,
    ) -> SearchResult:
        """What the finder finds that nobody has marked, moved or removed, and any fault of the search.

        Those and the marked tackles are scored as the search passes them.
        """
        claims = [Tackle(name, row.contact_frame, row.contact_seconds) for row in rows if row.has_contact]
        claims += [
            Tackle(name, row.pred_fpoc_frame) for row in rows if row.pred_fpoc_frame not in (None, row.contact_frame)
        ]

        def in_passing(reel: Reel, frame: int) -> None:
            guess = Tackle(name, frame, capture_fps=reel.capture_fps).at(point)
            own = [each for each in marked if (each.contact_frame, each.capture_fps) == (frame, reel.capture_fps)]
            for tackle in own if pair(claims, [guess], reel.time_of) else [guess]:
                self.judge.scored(tackle, reel)

        marks = [each.contact_frame for each in marked if each.contact_frame is not None and not each.error]
        passing = Passing(in_passing, self.judge.model.trained().window.before_contact, marks)
        try:
            video = Video(self.judge.root / name, filmed_at(rows, self.capture_fps))
            result = search_video(finder, video, name, passing)
            taken = pair(claims, result.tackles, Video(video.path, result.capture_fps).time_of).values()
        except InputError as error:
            return SearchResult([], None, fault=str(error))
        unclaimed = [tackle.at(point) for index, tackle in enumerate(result.tackles) if index not in taken]
        return replace(result, tackles=unclaimed)
