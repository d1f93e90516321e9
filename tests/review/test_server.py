"""The review server: whom it answers, what it takes in, and how it starts and dies."""

import contextlib
import itertools
import shutil
import socket
import threading

import pytest
import requests

from tests.driving import NUMBERED, read_csv, run_without, serving, wait_for
from tests.reviewing import RANKED, TOKEN, Session, with_videos
from vivit_tackle.review.uploads import PIECE


@pytest.fixture
def folder(tmp_path):
    return with_videos(tmp_path)


@pytest.fixture
def empty(tmp_path):
    return Session(tmp_path, None, videos=None, library="season")


def api(address, path):
    return address.replace("/?", f"/api/{path}?")


@pytest.mark.parametrize(
    ("token", "headers"),
    [
        (None, {}),
        ("", {}),
        ("sécret", {}),
        (TOKEN, {"Host": "evil.example"}),
        (TOKEN, {"Host": "127.0.0.1.evil.example:8000"}),
        (TOKEN, {"Origin": "http://evil.example"}),
        (TOKEN, {"Origin": "http://localhost:9"}),
        (TOKEN, {"Origin": "null"}),
        (TOKEN, {"Sec-Fetch-Site": "cross-site"}),
    ],
)
def test_every_route_refuses_other_sites_and_whoever_lacks_the_token(token, headers, folder):
    client = Session(folder).client
    rules = [rule for rule in client.application.url_map.iter_rules() if rule.endpoint != "static"]
    assert len(rules) > 12
    for rule in rules:
        [method], (_, path) = rule.methods - {"HEAD", "OPTIONS"}, rule.build(dict.fromkeys(rule.arguments, 1))
        assert client.open(path, method=method, query_string={"token": token}, headers=headers).status_code == 403


def test_only_the_librarys_videos_are_served(folder):
    (folder / "lists").mkdir()
    shutil.copy(NUMBERED / "plain.mp4", folder / "secret.mp4")
    (folder / "lists" / "videos").symlink_to(folder / "videos")
    session = Session(folder / "lists", ranked=RANKED)
    first = session.state["tackles"][1]
    assert not first["guess"]["is_explained"]
    assert session.call("GET", f"videos/{first['key']}/frames/149").mimetype == "image/jpeg"
    for path in (f"{first['key']}/frames/150", "9", "9" * 30, "a.mp4", "../secret.mp4", "..%2Fsecret.mp4/frames/0"):
        session.call("GET", f"videos/{path}", 404, follow_redirects=True)
    assert session.client.get("/static/../server.py").status_code == 404


def test_the_page_is_sent_only_what_has_changed(folder):
    session = Session(folder, ranked=RANKED)
    session.edit("score", score=1)
    since = session.state["revision"]
    session.edit("score", tackle=1, score=3)
    changed = session.client.get("/api/state", query_string={"token": TOKEN, "since": since}).json
    assert ([each["score"] for each in changed["tackles"]], changed["is_whole"]) == ([3], False)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("../../up.mp4", "up.mp4"),
        ("/etc/cron.d/x.mp4", "cron.d/x.mp4"),
        ("C:\\Users\\mon\\con.MOV", "mon/_con.MOV"),
        ("=week 1/a:b\n.mp4", "=week 1/a_b_.mp4"),
        (f"{'é' * 300}/{'ü' * 300}.mp4", f"{'é' * 75}/{'ü' * 75}.mp4"),
    ],
)
def test_an_upload_stays_inside_the_library_and_its_sheet_finds_it(name, stored, empty, tmp_path):
    empty.upload(NUMBERED / "plain.mp4", name)
    [file] = (path for path in tmp_path.rglob("*") if path.suffix.lower() in (".mp4", ".mov"))
    assert file.is_relative_to(empty.library.videos) and file.as_posix().endswith(f"/{stored}")
    assert file.read_bytes() == (NUMBERED / "plain.mp4").read_bytes()
    assert empty.library.videos / read_csv(empty.library.sheet)[0]["clip_filename"].lstrip("'") == file


def test_the_same_bytes_are_added_once_and_a_namesake_is_kept_apart(empty):
    names = [("plain.mp4", "mon/a.mp4"), ("plain.mp4", "tue/b.mp4"), ("film_24.mp4", "MON/A.mp4")]
    assert [empty.upload(NUMBERED / source, name)["is_new"] for source, name in names] == [True, False, True]
    assert sorted(empty.shown("video", "session_key")) == [("A (2).mp4", "mon"), ("a.mp4", "mon")]


def test_what_cannot_be_taken_is_refused_at_once_and_leaves_nothing(empty, tmp_path):
    def begin(name, size, status=422):
        return empty.call("POST", "uploads", status, json={"name": name, "size": size, "modified": 0})

    assert "over the limit of 32.0 GB" in begin("a.mp4", 32 * 10**9 + 1)["error"]
    assert "not a video" in begin("a.exe", 1)["error"]
    key = begin("a.mp4", 3, 200)["key"]
    assert "changed while" in empty.call("PUT", f"uploads/{key}/0", 422, data=b"four")["error"]
    assert "Only a part" in empty.call("POST", f"uploads/{begin('a.mp4', 3, 200)['key']}", 422, json={})["error"]
    (tmp_path / "junk.mp4").write_text("junk")
    assert empty.upload(tmp_path / "junk.mp4", status=422)["error"].startswith("junk.mp4 is damaged")
    assert not list(empty.library.folder.rglob("*.mp4")) and not empty.load()["tackles"]


def test_a_library_opens_the_browser_with_no_token_on_its_command_line_and_is_private(tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    browser.chmod(0o700)
    with serving(f"--library={tmp_path / 'season'}", browser=browser) as (_, address):
        wait_for(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text(), "the browser", 30)
        assert (tmp_path / "opened").read_text().strip() == (opener := tmp_path / "season" / "open.html").as_uri()
        assert address in opener.read_text()
        assert [requests.get(each).status_code for each in (address, address.partition("?")[0])] == [200, 403]
        with contextlib.suppress(requests.ConnectionError):  # it may hang up before all is sent
            assert requests.put(api(address, "uploads/a/0"), bytes(PIECE + 1)).status_code == 413
    own = [tmp_path / "season", *(path for path in (tmp_path / "season").iterdir() if path.name != ".lock")]
    assert {path.stat().st_mode & 0o077 for path in own} == {0}


def test_a_server_killed_during_edits_keeps_every_edit_that_it_confirmed(folder):
    (folder / "labels.csv").write_text("video,athlete\na.mp4,0\n" + "".join(f"old_{n}.mp4,x\n" for n in range(3000)))
    saved = [0]

    def keep_editing(address):
        with contextlib.suppress(requests.RequestException):
            seen = requests.get(api(address, "state")).json()["revision"]
            for count in itertools.count(saved[-1] + 2):
                edit = {"page": "a", "seen": seen, "action": "athlete", "ids": [1], "text": str(count)}
                requests.post(api(address, "edit"), json=edit).raise_for_status()
                saved.append(count)

    for more in (3, 8, 13):
        with serving(f"--videos={folder / 'videos'}", f"--labels={folder / 'labels.csv'}") as (server, address):
            editor = threading.Thread(target=keep_editing, args=[address])
            editor.start()
            wait_for(lambda enough=more + len(saved): len(saved) >= enough, "edits", 60)  # noqa: B008
            server.kill()
            editor.join()
        rows = read_csv(folder / "labels.csv")
        assert len(rows) == 3001
        assert int(rows[0]["athlete"]) - saved[-1] in (0, 1)
    session = Session(folder)
    assert int(session.shown("athlete")[0][0]) - saved[-1] in (0, 1) and not session.state["conflicts"]


def test_the_server_starts_without_importing_scipys_subpackages():
    """They would add a third to its start-up time."""
    result = run_without(["scipy.ndimage", "scipy.special", "scipy.linalg"], "import vivit_tackle.review.server")
    assert result.returncode == 0, result.stderr


def test_a_slip_on_the_command_line_is_a_clear_error(folder, fails):
    videos, library = f"--videos={folder / 'videos'}", f"--library={folder / 'season'}"
    assert "Give --videos, or --library" in fails("review")
    assert "Give --videos." in fails("review", library, "--predictions=ranked.csv")
    assert "no such file" in fails("review", library, videos, "--predictions=ranked.csv")
    assert "no such config" in fails("review", library, "--config=run_99")
    assert not (folder / "season").exists()
    assert "no such file" in fails("review", library, "--checkpoint=none.safetensors")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Give another --port" in fails("review", videos, f"--port={taken.getsockname()[1]}")
    (folder / "videos" / "labels.csv").write_text("video,label\na.mp4,maybe\n")
    assert "row 2: label is 'maybe'" in fails("review", videos)
