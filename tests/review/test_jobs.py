"""Ranking and learning, in the worker's process."""

import dataclasses
import datetime
import os
import re
import shutil
import threading

import psutil
import pytest

from tests.driving import DATA, read_csv, serving, wait_for
from tests.reviewing import Session
from vivit_tackle import read_labels
from vivit_tackle.library import scores


@pytest.fixture
def library(tmp_path):
    return lambda: Session(tmp_path, None, videos=None, library="season")


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [each for each in children if each.status() != "zombie" and "--multiprocessing-fork" in each.cmdline()]


def test_the_page_ranks_as_predict_does_and_goes_on_after_a_restart_and_a_crash(library, demo):
    session = library()
    for video in sorted((demo / "today").iterdir()):
        session.upload(video)
    assert "now ranks" in session.upload(demo / "model.safetensors")["told"][0]
    assert session.state["ranking"]["waiting"] == 14 and session.ranking.step()
    assert 0 <= session.load()["ranking"]["waiting"] < 14

    session = library()
    session.call("POST", "model", json={"action": "use", "model": 1})
    killer = threading.Thread(target=lambda: (wait_for(workers, "the worker", 60), workers()[0].kill()))
    killer.start()
    session.rank()
    killer.join()
    listed = {(row["clip_filename"], row["contact_frame"]): row["prob_risky"] for row in read_csv(demo / "ranked.csv")}
    shown = {(name, str(frame or "")): risk for name, frame, risk in session.shown("video", "contact_frame", "risk")}
    assert shown == {key: pytest.approx(float(risk), abs=1e-4) if risk else None for key, risk in listed.items()}
    assert session.shown("note")[12] == ("no tackle found",)


def test_a_correction_is_scored_again_and_each_score_keeps_its_model(library, demo, tmp_path):
    session = library()
    for name in ("long_recording.mp4", "clip_01.mp4"):
        session.upload(demo / "today" / name)
    session.learning.start_with(demo / "model.safetensors")
    before = session.rank()["tackles"]
    moved = before[1]["contact_frame"] + 9
    session.edit("contact", 1, frame=moved)
    session.edit("remove", 2)
    session.edit("score", 0, score=3)
    after = session.rank()["tackles"]
    assert [each["guess"] and each["guess"]["contact_frame"] for each in after[1:3]] == [moved, None]
    assert (after[3:], after[0]["guess"]) == (before[3:], before[0]["guess"])
    assert session.call("GET", f"tackles/{after[1]['id']}/overlay")["frames"][15] == moved

    session.upload(demo / "today" / "idle.mp4")
    session.rank()
    session.edit("contact", 1, frame=30)
    assert session.rank()["tackles"][1]["guess"]
    session.edit("undo")
    assert session.rank()["tackles"][1]["guess"] is None and not session.state["tackles"][1]["note"]
    session.call("POST", "delete", json={"videos": [session.state["tackles"][1]["key"]]})

    session.learning.start_with(demo / "run_15")  # a run, which has no finder
    session.rank()
    assert [guess["model"] for (guess,) in session.shown("guess")] == [1, 2, 2, 2]
    session.call("POST", "model", json={"action": "use", "model": 1})
    session = library()
    session.learning.start_with(demo / "run_15")
    assert session.load()["model"] == 1


def test_a_video_or_a_model_that_cannot_be_read_says_so_and_stops_nothing_else(library, demo, tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos" / "a.mp4").write_text("junk")
    shutil.copy(demo / "today" / "clip_01.mp4", tmp_path / "videos")
    session = Session(tmp_path, None, library="season")
    (tmp_path / "cut.safetensors").write_bytes((demo / "model.safetensors").read_bytes()[:-9])
    assert session.upload(tmp_path / "cut.safetensors", status=422)["error"].startswith("cut.safetensors is cut short")
    session.upload(demo / "model.safetensors")
    [file] = session.library.models.iterdir()
    file.rename(tmp_path / "away")
    assert "Ranking has stopped" in session.rank()["ranking"]["problem"]
    (tmp_path / "away").rename(file)
    session.call("POST", "model", json={"action": "retry"})
    damaged, whole = session.rank()["tackles"]
    assert damaged["note"].startswith("a.mp4 is damaged") and whole["guess"]


def test_a_new_model_is_set_beside_the_current_one_and_waits_for_the_coach(study):
    study.edit(lambda rows: rows[:24])
    session = Session(study.inputs, library="season")
    session.upload(DATA / "stored_5" / "model.safetensors")
    session.call("POST", "model", json={"action": "learn"})
    assert session.learning.step()
    state = session.load()
    offer, (_, new) = state["learning"]["offer"], state["models"]
    labels = [row["label"] for row in read_csv(study.labels)]
    assert (state["model"], offer["model"]) == (1, new["id"])
    assert (new["figures"]["risky"], new["figures"]["safe"]) == (labels.count("1"), labels.count("0"))
    assert 0 < offer["rival"]["risky"] + offer["rival"]["safe"] <= 24
    state = session.call("POST", "model", json={"action": "decline"})
    assert (state["model"], len(state["models"]), len(list(session.library.models.iterdir()))) == (1, 1, 1)


@pytest.fixture
def labelled_session(study):
    study.edit(lambda rows: rows[:24])
    return Session(study.inputs, library="season")


def get_learning_task(session, monkeypatch):
    tasks = []
    monkeypatch.setattr(session.learning.worker, "ask", lambda task: tasks.append(task) or [])
    assert session.learning.step()
    return tasks[0]


def test_learning_uses_the_labels_of_its_start_after_edits_and_a_restart(labelled_session, study, monkeypatch):
    session, expected = labelled_session, read_labels(labelled_session.library.sheet)
    session.call("POST", "model", json={"action": "learn"})
    session.edit("label", 0, label=1 - expected[0].label)
    session.edit("session", 1, text="another day")
    session.edit("remove", 2)
    session.edit("add", 3, frame=5)
    session.edit("contact", -1, frame=7)
    task = get_learning_task(Session(study.inputs, library="season"), monkeypatch)
    assert task.rows == [dataclasses.replace(row, row=None) for row in expected]
    assert not list(session.library.work.rglob("*.csv"))


def test_learning_that_has_a_start_time_and_no_revision_goes_on(labelled_session, monkeypatch):
    session, expected = labelled_session, [label for (label,) in labelled_session.shown("label")]
    with session.library.db:
        session.library.run("UPDATE edits SET time = '2026-08-03T12:00:00+02:00'")
        start_time = datetime.datetime(2026, 8, 3, 10, 0, 1, tzinfo=datetime.UTC).timestamp()
        session.library["learning"] = {"time": start_time, "config": "run_00:tiny", "overrides": {}}
    session.edit("label", 0, label=1 - expected[0])
    assert [row.label for row in get_learning_task(session, monkeypatch).rows if row.label is not None] == expected[:24]


def test_learning_names_two_tackles_whose_contacts_are_too_close(labelled_session):
    session, frame = labelled_session, labelled_session.state["tackles"][0]["contact_frame"]
    session.edit("add", 0, frame=frame + 5)
    session.edit("score", 1, score=3)
    session.call("POST", "model", json={"action": "learn"})
    assert session.learning.step()
    problem = session.load()["learning"]["problem"]
    assert f"drill_001.mp4 at frame {frame}" in problem and f"drill_001.mp4 at frame {frame + 5}" in problem
    assert not re.search(r"\brow\b", problem)


def test_learning_needs_both_classes(library):
    assert "Label 5 risky and 5 safe" in library().call("POST", "model", 422, json={"action": "learn"})["error"]


def test_the_worker_gives_way_to_the_page_and_ends_with_the_server(demo, tmp_path):
    flags = f"--library={tmp_path / 'season'}", f"--videos={demo / 'videos'}", f"--labels={tmp_path / 'a.csv'}"
    with serving(*flags, f"--checkpoint={demo / 'model.safetensors'}") as (server, _):
        wait_for(lambda: [each for each in workers(server.pid) if each.nice() > os.nice(0)], "the worker", 60)
        [worker] = workers(server.pid)
    wait_for(lambda: not worker.is_running() or worker.status() == "zombie", "the worker's end", 60)


def test_opening_a_library_does_not_execute_a_config_that_it_names(library, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    session = library()
    with session.library.db:
        session.library["learning"] = {"time": 0, "config": f"{config}:tiny", "overrides": {}}
    session = library()
    assert session.learning.step()
    status = session.load()["learning"]
    assert not (tmp_path / "executed").exists()
    assert status["seconds"] is None and "config.py" in status["problem"]


@pytest.mark.parametrize("key", ["init", "pose_init", "finder.init"])
def test_opening_a_library_does_not_load_weights_that_it_names(key, library, monkeypatch):
    session = library()
    with session.library.db:
        session.library["learning"] = {"time": 0, "config": "run_00:tiny", "overrides": {key: "http://127.0.0.1/w"}}
    monkeypatch.setattr(session.learning.worker, "ask", lambda _: pytest.fail("the task was started"))
    assert session.learning.step()
    status = session.load()["learning"]
    assert status["seconds"] is None and "http://127.0.0.1/w" in status["problem"]


def test_declining_an_offer_deletes_no_file_outside_the_library(library, tmp_path):
    (outside_file := tmp_path / "notes.txt").touch()
    session = library()
    with session.library.db:
        model = scores.add_model(session.library, "digest", "Offer", None, "", str(outside_file))
        session.library["offer"] = {"model": model, "rival": None}
    session.learning.decline()
    assert outside_file.exists() and session.library["offer"] is None
