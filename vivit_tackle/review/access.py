"""Who is answered: this machine's own browser, on the page's own site, with the token."""

import html
import re
import secrets
import threading
import webbrowser
from pathlib import Path

import flask

from vivit_tackle import storage

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # so that no picture of an athlete stays in the browser's files
}
_NO_TOKEN = "This address has no token, or that of an earlier start. Open the one that vivit-tackle review printed."


def guard(app: flask.Flask, token: str) -> None:
    """Each request carries the token. It is no cookie, which would also go to every other port of this machine."""

    @app.before_request
    def refuse_others() -> tuple[dict[str, str] | str, int] | None:
        request = flask.request
        is_link = request.path == "/" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
        is_local = re.fullmatch(rf"({re.escape(HOST)}|localhost)(:\d+)?", request.headers.get("Host", ""))
        if is_foreign or not is_local or request.origin not in (None, f"http://{request.host}"):
            flask.abort(403)
        if request.endpoint == "static" or secrets.compare_digest(
            request.args.get("token", "").encode(), token.encode()
        ):
            return None
        return _NO_TOKEN if request.path == "/" else {"error": _NO_TOKEN}, 403

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response


def write_opener(path: Path, address: str, like: Path) -> None:
    """A private file that leads to the page. Others can read a browser's command line, so the token stays out of it."""
    link = html.escape(address)
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the page</a>\n'
    storage.write_bytes(path, page.encode(), like)


def open_browser(opener: Path) -> None:
    threading.Thread(target=webbrowser.open, args=[opener.as_uri()], daemon=True).start()
