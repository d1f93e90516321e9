"""The routes that tell of the library and change it. Each answer brings the page up to date."""

import dataclasses
import secrets
from typing import Any, Literal

import flask
import msgspec

from vivit_tackle.errors import InputError, refuse
from vivit_tackle.library import edits, footage
from vivit_tackle.library.deletion import aliases
from vivit_tackle.library.edits import Edit, Id, PageId, Stale
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.uploaded_sheet import MergeSummary, apply_merge, create_download, preview_merge
from vivit_tackle.review import views
from vivit_tackle.review.deletion_routes import DeletionRequest, handle_deletion
from vivit_tackle.review.learning import Learning
from vivit_tackle.review.ranking import Ranking
from vivit_tackle.review.season import Season
from vivit_tackle.review.uploads import LIMITS, PIECE, Announced, Upload, Uploads
from vivit_tackle.review.views import View
from vivit_tackle.review.watching import Watching
from vivit_tackle.sheets import labels
from vivit_tackle.video.container import open_stream


class _Roster(msgspec.Struct, forbid_unknown_fields=True):
    names: list[str]
    in_place_of: Id = 0  # an athlete who has been renamed


class _MergeRequest(msgspec.Struct, forbid_unknown_fields=True):
    key: str  # of its preview
    page: PageId
    removes_missing: bool


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    action: Literal["learn", "cancel", "use", "decline", "retry"]
    model: Id = 0


class Actions:
    def __init__(self, season: Season, ranking: Ranking, learning: Learning, watching: Watching) -> None:
        self._season, self._ranking, self._learning, self._watching = season, ranking, learning, watching
        self._uploads = Uploads(season.library.work / "uploads")
        self._previews: dict[str, tuple[labels.LabelSheet, MergeSummary, int]] = {}  # the latest, with its revision

    def add_routes(self, app: flask.Flask) -> None:
        app.get("/api/state")(self.state)
        app.get("/api/about")(self.about)
        app.get("/api/sheet")(self.sheet)
        app.post("/api/edit")(self.edit)
        app.post("/api/merge")(self.merge_sheet)
        app.post("/api/roster")(self.roster)
        app.post("/api/delete")(self.delete)
        app.post("/api/model")(self.model)
        app.post("/api/uploads")(self.begin_upload)
        app.put("/api/uploads/<key>/<int:offset>")(self.continue_upload)
        app.post("/api/uploads/<key>")(self.finish_upload)

    def state(self) -> View:
        self._season.refresh()
        return self._state()

    def about(self) -> View:
        with self._season.lock:
            return views.about(self._season) | {"limit": LIMITS["video"]}

    def sheet(self) -> flask.Response:
        with self._season.lock:
            self._season.refresh()
            if self._season.sheets.own not in self._season.sheets.writable():
                raise InputError(" ".join(self._season.sheets.problems))
            content = create_download(self._season.library, self._season.sheets.own)
        return flask.Response(
            content, mimetype="text/csv", headers={"Content-Disposition": "attachment; filename=labels.csv"}
        )

    def edit(self) -> tuple[View, int]:
        edit = _body(Edit)
        try:
            with self._season.changing() as library:
                self._season.sheets.check_fits(edit.text)
                id, selected = edits.apply(library, edit)
        except Stale as error:
            return self._state(error=str(error)), 409
        return self._state(edit=id, selected=selected), 200

    def merge_sheet(self) -> View:
        """If the library has changed so that the merge would differ from its preview, the answer is a new preview."""
        request = _body(_MergeRequest)
        with self._season.changing() as library:
            if request.key not in self._previews:
                raise InputError("That sheet was not merged. Choose it again.")
            sheet, summary, revision = self._previews.pop(request.key)
            if revision == library.revision or preview_merge(library, sheet) == summary:
                outcome: View = {"edit": apply_merge(library, sheet, request.page, request.removes_missing)}
            else:
                outcome = self._preview_merge(library, sheet)
        return self._state(**outcome)

    def roster(self) -> View:
        roster = _body(_Roster)
        names = [edits.cleaned("athlete", name) for name in roster.names]
        with self._season.lock, (library := self._season.library).db:
            library.run("UPDATE athletes SET is_listed = 0 WHERE id = ?", roster.in_place_of)
            for name in filter(None, names):
                aliases.record_rename(library, roster.in_place_of, name)
                library.run("UPDATE athletes SET is_listed = 1 WHERE id = ?", library.enrol(name))
        return self._state()

    def delete(self) -> View:
        request = _body(DeletionRequest)
        return self._state(**handle_deletion(request, self._season, self._ranking, self._learning, self._watching))

    def model(self) -> View:
        order, learning = _body(_Order), self._learning
        match order.action:
            case "learn":
                learning.begin()
            case "cancel":
                learning.cancel()
            case "decline":
                learning.decline()
            case "use":
                learning.use(order.model)
        if order.action in ("use", "retry"):
            self._ranking.try_again()
        return self._state()

    def begin_upload(self) -> View:
        return {"key": self._uploads.begin(_body(Announced)), "piece": PIECE}

    def continue_upload(self, key: str, offset: int) -> View:
        self._uploads.append(key, offset, flask.request.get_data())
        return {}

    def finish_upload(self, key: str) -> View:
        try:
            upload = self._uploads.whole(key)
            try:
                return self._state(**self._take(upload))
            except InputError as error:
                raise InputError(str(error).replace(str(upload.path), upload.path.name)) from error
        finally:
            self._uploads.drop(key)

    def _take(self, upload: Upload) -> View:
        sheets, name, sent = self._season.sheets, upload.path.name, upload.announced
        if upload.kind == "model":
            model = self._learning.adopt(upload.path, name)
            with self._season.lock:
                if not self._season.library["model"]:
                    self._learning.use(model)
                    return {"told": [f"{name} now ranks your videos."]}
            return {"told": [f"{name} is among the models. Choose it on the Model page."]}
        if upload.kind == "sheet":
            sheet = labels.read_sheet(upload.path)
            refuse(sheet.problems)
            with self._season.changing() as library:
                return self._preview_merge(library, sheet)
        with open_stream(upload.path):
            pass
        with self._season.changing() as library:
            is_new = footage.take_copy(library, upload.path, sent.name, sent.modified, sent.batch)
            sheets.pull(has_new_videos=True)
        return {"is_new": is_new}

    def _preview_merge(self, library: Library, sheet: labels.LabelSheet) -> View:
        summary, key = preview_merge(library, sheet), secrets.token_hex(8)
        self._previews = {key: (sheet, summary, library.revision)}
        return {"preview": {"key": key, "name": sheet.path.name} | dataclasses.asdict(summary)}

    def _state(self, **more: Any) -> View:
        since, deletions = (
            min(abs(flask.request.args.get(name, 0, type=int)), 2**53) for name in ("since", "deletions")
        )
        with self._season.lock:
            jobs = {"ranking": self._ranking.status(), "learning": self._learning.status()}
            return views.state(self._season, since, deletions) | jobs | more


def _body[T](kind: type[T]) -> T:
    if not flask.request.is_json:  # a foreign page cannot send JSON unasked
        flask.abort(415)
    return msgspec.json.decode(flask.request.get_data(), type=kind)
