"""Builds libraries for the tests of deletion, and searches files for what a deletion should have removed."""

import re
import unicodedata
import zipfile

from tests.driving import NUMBERED
from vivit_tackle import kept


def create_video(path, number):
    """Videos with different numbers have different fingerprints."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((NUMBERED / "plain.mp4").read_bytes() + b"\0\0\0\x0cfree" + b"%04d" % number)
    return path


def get_athlete_id(session, name):
    return next(athlete["id"] for athlete in session.load()["athletes"] if athlete["name"] == name)


def list_tackles(session, name):
    athlete_id = get_athlete_id(session, name)
    return [tackle for tackle in session.state["tackles"] if tackle["athlete"] == athlete_id]


def rename_athlete(session, old_name, new_name):
    """Sends the requests of the page's form."""
    athlete_id = get_athlete_id(session, old_name)
    if ids := [tackle["id"] for tackle in list_tackles(session, old_name)]:
        session.edit("athlete", ids=ids, text=new_name)
    session.call("POST", "roster", json={"names": [new_name], "in_place_of": athlete_id})


def delete_athlete(session, name, status=200, **options):
    body = {"videos": [tackle["key"] for tackle in list_tackles(session, name)], **options}
    return session.call("POST", "delete", status, json=body | {"athlete": get_athlete_id(session, name)})


def find_traces(directory, *texts):
    """Returns the paths under `directory` and in the cache whose name or content has any of `texts`, in any case."""
    needles, found = [normalize(text) for text in texts], set()
    for path in (*directory.rglob("*"), *kept.get_cache_directory().rglob("*")):
        content = path.read_bytes() if path.is_file() else b""
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        decoded = [content.replace(b"\0", b"").decode(encoding, "replace") for encoding in ("utf-8", "cp1250")]
        if any(needle in haystack for haystack in map(normalize, (path.name, *decoded)) for needle in needles):
            found.add(str(path))
    return found


def normalize(text):
    return re.sub(r"[ _-]", "", unicodedata.normalize("NFC", text).casefold())
