"""Starts the page's server, on this machine alone."""

import contextlib
import logging
import mimetypes
import secrets
from typing import Any

import flask
import flask.json.provider
import msgspec
import werkzeug.routing
from waitress.server import create_server

from vivit_tackle import storage
from vivit_tackle.columns import Target, check_is_of_risk
from vivit_tackle.config.loading import FIT_CONFIG, load_chain
from vivit_tackle.errors import InputError, explain, option
from vivit_tackle.library import recovery
from vivit_tackle.library.store import DATABASE, OPENER
from vivit_tackle.progress import log
from vivit_tackle.review import access
from vivit_tackle.review.actions import Actions
from vivit_tackle.review.background import Background
from vivit_tackle.review.learning import Learning
from vivit_tackle.review.ranking import Ranking
from vivit_tackle.review.season import Season
from vivit_tackle.review.uploads import PIECE
from vivit_tackle.review.watching import Watching
from vivit_tackle.storage import PathLike, as_path

# Past these, waitress would put a request or an answer in a file outside the library.
_IN_MEMORY: dict[str, Any] = {"inbuf_overflow": 2 * PIECE, "max_request_body_size": PIECE + 1, "outbuf_overflow": 2**30}


def serve(
    library: PathLike | None = None,
    videos: PathLike | None = None,
    predictions: PathLike | None = None,
    labels: PathLike | None = None,
    checkpoint: PathLike | None = None,
    port: int = 0,
    config: str | None = None,
    overrides: dict[str, Any] | None = None,
) -> None:
    """Serves the page until it is interrupted. `config` and `overrides` are `fit`'s, for learning from the labels."""
    if port not in range(2**16):
        raise InputError(f"There is no port {port}. Give one from 1 to 65535.")
    if overrides or config:
        check_is_of_risk(Target(load_chain(config or FIT_CONFIG, overrides)[0].target).other, "This config")
    season = Season(*(as_path(each) if each else None for each in (library, videos, labels, predictions)))
    # The guard keeps a write from re-creating the directory of a library that has been moved.
    with contextlib.closing(season.library), storage.guard_writes(season.library.folder.stat):
        ranking, learning = Ranking(season), Learning(season, config or FIT_CONFIG, overrides or {})
        _restore_models(season, learning)
        if checkpoint:
            with season.lock:
                learning.start_with(as_path(checkpoint))
        token, folder = secrets.token_urlsafe(24), season.library.folder
        app = create_app(season, ranking, learning, token)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            listener: Any = create_server(app, host=access.HOST, port=port, threads=8, **_IN_MEMORY)
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used ({error.strerror}). Give another {option('port')}."
            ) from error
        address = f"http://{access.HOST}:{listener.effective_port}/?token={token}"
        access.write_opener(folder / OPENER, address, like=folder / DATABASE)
        log.info("Open %s in your browser.", address)
        log.info("Edits are saved in %s, and to %s. Ctrl-C stops the server.", folder, season.sheets.saved_to)
        if library:
            access.open_browser(folder / OPENER)
        with Background(season, ranking, learning):
            listener.run()


def _restore_models(season: Season, learning: Learning) -> None:
    """Registers the model files of a rebuilt library. Which one was in use is unknown, so the user chooses."""
    with season.lock:
        paths = recovery.list_unregistered_models(season.library)
    for number, path in enumerate(paths, start=1):
        try:
            learning.adopt(path, f"Recovered model {number}")
        except InputError as error:
            log.warning("%s", error)


def create_app(season: Season, ranking: Ranking, learning: Learning, token: str) -> flask.Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which a browser will not run
    app, watching = flask.Flask(__name__), Watching(season)
    app.json, app.url_map.converters["id"] = _Json(app), _Id
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    access.guard(app, token)
    watching.add_routes(app)
    Actions(season, ranking, learning, watching).add_routes(app)
    _add_library_checks(app, season)
    for kind, status in ((InputError, 422), (msgspec.DecodeError, 400)):
        app.register_error_handler(kind, lambda error, status=status: ({"error": explain(error)}, status))
    return app


def _add_library_checks(app: flask.Flask, season: Season) -> None:
    @app.before_request
    def check_library() -> None:
        """Refuses a change to an unusable library, and one whose ids are from a database that has been replaced."""
        if flask.request.method == "GET":
            return
        with season.lock:
            revision = flask.request.args.get("since", season.guard.replaced_at, type=int)
            if revision < season.guard.replaced_at and not flask.request.path.startswith("/api/uploads"):
                raise InputError("Another program has just replaced the library. Look, and try again.")

    @app.errorhandler(OSError)
    def report_os_error(error: OSError) -> tuple[dict[str, str], int]:
        try:
            with season.lock:  # the cause may be that the library has been moved
                hint = " Free some space and try again." if storage.is_disk_full(error) else ""
                return {"error": explain(error) + hint}, 422
        except InputError as cause:
            return {"error": str(cause)}, 422


class _Json(flask.json.provider.JSONProvider):
    """A season is megabytes of it."""

    def dumps(self, obj: Any, **_: Any) -> str:
        return msgspec.json.encode(obj).decode()

    def loads(self, s: str | bytes, **_: Any) -> Any:
        return msgspec.json.decode(s)


class _Id(werkzeug.routing.IntegerConverter):
    regex = r"\d{1,15}"
