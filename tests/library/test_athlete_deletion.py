"""A deleted athlete's names are gone from all that is ours, the rest is listed, and nobody else loses anything."""

import hashlib
import json
import random
import shutil
import sqlite3

import numpy as np
import openpyxl
import pytest
import safetensors.numpy

from tests.deleting import create_video, delete_athlete, find_traces, get_athlete_id, list_tackles, rename_athlete
from tests.driving import DATA
from tests.reviewing import Session, Spreadsheet, text
from vivit_tackle import kept
from vivit_tackle.library import scores
from vivit_tackle.library.deletion import outdated_models
from vivit_tackle.library.deletion.name_pattern import NamePattern
from vivit_tackle.scoring.reliability import Reliability

HEADER = "video,fpoc_frame,label,athlete,notes\n"


def start_session(directory, rows, header=HEADER, encoding="utf-8"):
    """Creates a video for each name in the first column of `rows`."""
    for number, name in enumerate(dict.fromkeys(row.split(",")[0] for row in rows)):
        create_video(directory / "videos" / name, number)
    (directory / "labels.csv").write_bytes((header + "\n".join(rows) + "\n").encode(encoding))
    return Session(directory)


class Scenario:
    """Random edits, with its own account of which spellings and notes belong to which person."""

    def __init__(self, directory, seed):
        self.directory, self.random = directory, random.Random(seed)
        self.people = [[self.generate_name()] for _ in range(4)]  # each one's spellings, the current one last
        self.secrets = {}  # the note of each tackle, by video and contact frame
        rows = []
        for number in range(8):
            owners = [self.people[number % 4], *self.random.sample(self.people, number % 2)]
            for frame, person in zip((10, 70), owners, strict=False):
                self.secrets[f"{number}.mp4", frame] = secret = self.generate_word()
                rows.append(f"{number}.mp4,{frame},{number % 2},{person[0]},{secret}")
        self.session = start_session(directory, rows, encoding=self.random.choice(["utf-8", "utf-16", "cp1252"]))
        self.upload_count = 0

    def generate_word(self):
        return "".join(self.random.choices("bcdfghjklmnpqrstvwxz", k=8))

    def generate_name(self):
        return f"{self.generate_word()} {self.generate_word()}".title()

    def choose_person(self, other_than=None):
        return self.random.choice([person for person in self.people if person is not other_than])

    def rename_on_page(self):
        person = self.choose_person()
        person.append(self.generate_name())
        rename_athlete(self.session, *person[-2:])

    def rename_in_sheet(self):
        person, spreadsheet = self.choose_person(), Spreadsheet(self.session.library.sheet)
        person.append(self.generate_name())
        for row in spreadsheet.rows:
            row["athlete"] = person[-1] if row["athlete"] == person[-2] else row["athlete"]
        spreadsheet.save()
        self.session.load()

    def join(self):
        if len(self.people) > 2:
            person = self.choose_person()
            self.people.remove(person)
            target = self.choose_person()
            rename_athlete(self.session, person[-1], target[-1])
            target[:0] = person

    def correct_mistake(self):
        person = self.choose_person()
        tackle = self.random.choice(list_tackles(self.session, person[-1]))
        for name in (self.choose_person(other_than=person)[-1], person[-1]):
            self.session.edit("athlete", ids=[tackle["id"]], text=name)

    def mention_in_note(self):
        tackle = self.random.choice(self.session.load()["tackles"])
        name = self.random.choice(self.choose_person())
        self.session.edit("notes", ids=[tackle["id"]], text=f"{self.secrets.get(get_key(tackle), '')} with {name}")

    def upload_named_video(self):
        self.upload_count += 1
        name, owner = self.random.choice(self.choose_person()), self.choose_person()
        known_ids = {tackle["id"] for tackle in self.session.load()["tackles"]}
        path = create_video(self.directory / "camera.mp4", 100 + self.upload_count)
        self.session.upload(path, f"{name}/{name.lower().replace(' ', '_')}_{self.upload_count}.mp4")
        [tackle_id] = {tackle["id"] for tackle in self.session.state["tackles"]} - known_ids
        self.session.edit("athlete", ids=[tackle_id], text=owner[-1])

    def delete_video(self):
        tackles = self.session.load()["tackles"]
        video = self.random.choice(tackles)["key"]
        if len({tackle["athlete"] for tackle in tackles if tackle["key"] != video} - {None}) == len(self.people):
            self.session.call("POST", "delete", json={"videos": [video]})

    def restart(self):
        self.session = Session(self.directory)


def get_key(tackle):
    return tackle["video"], tackle["contact_frame"]


@pytest.mark.parametrize("seed", range(4))
def test_each_name_that_remains_after_renames_joins_and_deletions_was_listed(seed, tmp_path, folder):
    scenario = Scenario(directory := tmp_path / "season", seed)
    steps = (
        *(scenario.rename_on_page, scenario.rename_in_sheet, scenario.join, scenario.correct_mistake),
        *(scenario.mention_in_note, scenario.upload_named_video, scenario.delete_video, scenario.restart),
    )
    for _ in range(2):
        for step in scenario.random.choices(steps, k=10) if len(scenario.people) > 1 else ():
            step()
        person, session = scenario.choose_person(), scenario.session
        scenario.people.remove(person)
        own_tackles = list_tackles(session, person[-1])
        secrets = [scenario.secrets[key] for key in map(get_key, own_tackles) if key in scenario.secrets]
        other_tackles = [tackle for tackle in session.state["tackles"] if tackle not in own_tackles]
        kept.keep(("track", seed), lambda: person[-1])  # noqa: B023
        (directory / "export.csv").write_text(f"video,athlete\nx.mp4,{person[0]}\n")

        answer = delete_athlete(session, person[-1])

        assert not answer["unfinished"]
        remaining = find_traces(directory, *person, *secrets)
        assert str(directory / "export.csv") in remaining
        assert remaining <= answer["left"].keys()
        assert not find_traces(directory, *secrets)
        # A name that only one tackle had, and that a sheet replaced, may be another person's. It is listed instead.
        assert find_traces(directory, person[-1]) <= {str(directory / "export.csv")}
        tackles = {tackle["id"]: tackle for tackle in answer["tackles"]}
        for before in other_tackles:
            after = tackles[before["id"]]
            assert all(after[field] == before[field] for field in ("athlete", "label", "contact_frame"))
            for field in ("notes", "session"):
                assert after[field] == before[field] or any(name in before[field] for name in person)
        assert not session.call("GET", "about")["missing"]


def test_the_renamed_athlete_leaves_neither_spelling_nor_the_note(tmp_path):
    (tmp_path / "videos").mkdir()
    shutil.copy(DATA / "ordinary" / "copying_whole.mp4", tmp_path / "videos")
    shutil.copy(DATA / "ordinary" / "renamed_athlete.csv", tmp_path / "labels.csv")
    session = Session(tmp_path)
    rename_athlete(session, "Zyx Quil", "Zyx Quill")
    answer = delete_athlete(session, "Zyx Quill")
    assert not find_traces(tmp_path, "zyx", "quil", "sore neck")
    assert list(answer["left"]) == [str(tmp_path / "videos" / "copying_whole.mp4")]
    assert session.shown("contact_frame", "label", "athlete") == [(40, None, None), (140, 0, "Bo")]
    assert all("Bo" in backup.read_text() for backup in tmp_path.glob("labels.backup-*"))
    assert not session.call("GET", "about")["edits"][0]["before"][0]
    session.edit("undo", ids=[session.state["revision"]], status=422)


def test_a_rename_in_a_library_of_format_version_1_counts(tmp_path):
    directory = shutil.copytree(DATA / "stored_7", tmp_path / "season")
    with sqlite3.connect(directory / "library.sqlite") as connection:
        edit = connection.execute("INSERT INTO edits VALUES (NULL, '', 'page:old', 'athlete', 0)").lastrowid
        sql = """INSERT INTO changes VALUES (?, 1, 'athlete', '["Zyx Quil"]', '["Zyx Quill"]')"""
        connection.execute(sql, [edit])
        connection.execute("UPDATE tackles SET athlete = 'Zyx Quill' WHERE id = 1")
        connection.execute("UPDATE tackles SET notes = 'Zyx Quil, or Zyks Quil' WHERE id = 2")
        for name in ("Zyks Quil", "Zyx Quil", "Zyx Quill"):  # the first was renamed on the roster
            connection.execute("INSERT INTO athletes VALUES (NULL, lower(?1), ?1, 0)", [name])
    connection.close()
    delete_athlete(Session(tmp_path, sheet=None, videos=None, library="season"), "Zyx Quill")
    assert not find_traces(tmp_path, "quil")


@pytest.mark.parametrize("later_step", ["nothing", "rename", "delete video"])
def test_the_athlete_who_had_a_tackle_by_mistake_is_no_alias(later_step, tmp_path):
    rows = ["a.mp4,10,1,Bodhi Park,", "b.mp4,10,0,Bodhi Park,", "c.mp4,10,0,Cy,Bodhi Park held the pad"]
    session = start_session(tmp_path, rows)
    session.edit("athlete", 0, text="Zyx Quill")
    if later_step == "rename":
        rename_athlete(session, "Bodhi Park", "Bo")
    elif later_step == "delete video":
        session.call("POST", "delete", json={"videos": [2]})
    delete_athlete(session, "Zyx Quill")
    assert session.shown("notes")[-1] == ("Bodhi Park held the pad",)
    [backup] = tmp_path.glob("labels.backup-*")
    assert ("b.mp4,10,0,Bodhi Park" in backup.read_text()) == (later_step != "delete video")


def test_an_athlete_whose_only_tackle_was_corrected_goes_without_it(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Zyx Quill,fine"])
    session.call("POST", "roster", json={"names": ["Zyx Quill"]})
    session.edit("athlete", 0, text="Bo")
    delete_athlete(session, "Zyx Quill")
    assert not find_traces(tmp_path, "zyx")
    assert session.shown("label", "athlete", "notes") == [(1, "Bo", "fine")]


def test_a_similar_name_that_is_still_on_the_roster_stays_and_is_listed(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Jen Smith,", "b.mp4,10,0,Bo,after Jen Smith"])
    session.call("POST", "roster", json={"names": ["Jen Smith"]})
    session.edit("athlete", 0, text="Jon Smith")
    assert "Athlete Jen Smith" in delete_athlete(session, "Jon Smith")["left"]
    assert session.shown("notes") == [("after Jen Smith",)] and get_athlete_id(session, "Jen Smith")


def test_aliases_outlast_the_video_that_had_their_history(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Zyx Quil,", "b.mp4,10,0,,", "c.mp4,10,0,Bo,after Zyx Quil"])
    rename_athlete(session, "Zyx Quil", "Zyx Quill")
    session.edit("athlete", 1, text="Zyx Quill")
    session.call("POST", "delete", json={"videos": [1]})
    delete_athlete(session, "Zyx Quill")
    assert not find_traces(tmp_path, "zyx")


def test_a_recorded_rename_on_the_roster_counts_however_unlike_the_names_are(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,0,Bo,after Tiny Tank"])
    session.call("POST", "roster", json={"names": ["Tiny Tank"]})
    rename_athlete(session, "Tiny Tank", "Zyx Quill")
    delete_athlete(session, "Zyx Quill")
    assert not find_traces(tmp_path, "zyx", "tiny tank")


@pytest.mark.parametrize(
    ("name", "note"), [("7", "hit 7 at 17 yards"), ("Al", "Al was also late"), ("Chase", "Chase the near hip")]
)
def test_a_single_word_in_a_note_is_listed_and_not_replaced(name, note, tmp_path):
    rows = [f"a.mp4,10,1,{name},", f"b.mp4,7,0,Bo,{note}", "b.mp4,70,0,Bo,Alan always does 7.5"]
    session = start_session(tmp_path, rows)
    left = delete_athlete(session, name)["left"]
    assert session.shown("contact_frame", "notes") == [(7, note), (70, "Alan always does 7.5")]
    assert note in left["b.mp4 at frame 7"] and "b.mp4 at frame 70" not in left
    assert {str(tmp_path / "labels.csv"), str(session.library.folder / "library.sqlite")} <= left.keys()


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ("ZYX  quill's hit", "X's hit"),
        ("Quill, Zyx", "X"),
        ("zyx_quill01 hitZyxQuillLow", "X01 hitXLow"),
        ("Jan Dvor\u030ca\u0301k and Jan Dvorak", "X and X"),
        ("Player 1, Player 12, a good player", "X, Player 12, a good player"),
        ("Zyx Quillon, tranquill, Zyx", None),
        ("Zyx Quill Jr", None),
    ],
)
def test_only_whole_names_are_replaced(original, expected):
    pattern = NamePattern(["Zyx Quill", "Jan Dvořák", "Player 1"], [], ["Zyx Quill Jr"], "X")
    assert pattern.redact(original) == (expected or original)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1250"])
def test_backups_lose_their_rows_and_keep_the_other_bytes_in_any_encoding(encoding, tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Łukasz Dvořák,", "b.mp4,10,1,Łukasz Dvořák,", "b.mp4,70,0,Bo,"])
    kept_lines = 'video;fpoc_frame;athlete;remark\r\n"b.mp4";70;Bo;"café"\r\n'
    erased_lines = "a.mp4;10;;sore\r\nb.mp4;10;;sore\r\nz.mp4;5;Łukasz Dvořák;sore\r\n"
    (tmp_path / ".vivit-tackle").mkdir(exist_ok=True)
    backups = tmp_path / "labels.backup-1.csv", tmp_path / ".vivit-tackle" / "0123abcd-labels.csv"
    for path in backups:
        path.write_bytes(f"{kept_lines}{erased_lines}z.mp4;9;Bo;with Łukasz Dvořák\r\n".encode(encoding))
    delete_athlete(session, "Łukasz Dvořák")
    for path in backups:
        assert path.read_bytes() == f"{kept_lines}z.mp4;9;Bo;with Deleted athlete 1\r\n".encode(encoding)


def test_a_sheet_in_step_loses_their_own_columns_and_their_rows_of_other_videos(tmp_path):
    rows = ["a.mp4,10,Zyx Quill,sore", "a.mp4,70,Bo,after Zyx Quill", "z.mp4,10,Zyx Quill,sore"]
    start_session(tmp_path, rows[:2], "video,fpoc_frame,athlete,remark\n")
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,athlete,remark\n" + "\n".join(rows))
    session = Session(tmp_path)
    delete_athlete(session, "Zyx Quill")
    session.edit("score", 1, score=2)
    assert not find_traces(tmp_path, "zyx", "sore")
    assert "after Deleted athlete 1" in text(tmp_path)


def test_an_old_copy_of_the_sheet_brings_no_note_or_session_back(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Zyx Quill,", "b.mp4,10,0,Bo,after Zyx Quill"])
    session.upload(create_video(tmp_path / "camera.mp4", 9), "Zyx Quill/drill.mp4")
    spreadsheet = Spreadsheet(session.library.sheet)
    delete_athlete(session, "Zyx Quill")
    spreadsheet.save()
    assert not session.load()["conflicts"]
    assert not find_traces(tmp_path, "zyx")


def test_the_users_own_files_are_listed_and_left_alone(tmp_path):
    rows = ["Zyx Quill/a.mp4,10,1,Zyx Quill,", "zyx-quill.mp4,10,1,Zyx Quill,", "zyx-quill.mp4,70,0,Bo,"]
    start_session(tmp_path, rows)
    workbook = openpyxl.Workbook()
    workbook.create_sheet("Roster").append(["Zyx Quill"])
    workbook.save(tmp_path / "team.xlsx")
    ranked = "clip_filename,contact_frame,prob_risky,pred_label\nzyx-quill.mp4,10,0.9,1\n"
    session = Session(tmp_path, "other.csv", ranked, library="labels.library")
    before = {name: (tmp_path / name).read_bytes() for name in ("labels.csv", "team.xlsx", "ranked.csv")}
    left = delete_athlete(session, "Zyx Quill")["left"]
    assert find_traces(tmp_path, "zyx quill") <= left.keys()
    assert {str(tmp_path / name) for name in (*before, "videos/Zyx Quill", "videos/Zyx Quill/a.mp4")} <= left.keys()
    assert before == {name: (tmp_path / name).read_bytes() for name in before}


def test_a_sheet_that_was_not_given_loses_their_rows_when_it_is_and_gets_no_backup(tmp_path):
    start_session(tmp_path, ["a.mp4,10,1,Zyx Quill,", "b.mp4,10,1,Zyx Quill,", "b.mp4,70,0,Bo,"])
    delete_athlete(Session(tmp_path, sheet=None, videos=None, library="labels.library"), "Zyx Quill")
    assert Session(tmp_path).shown("athlete") == [(None,), ("Bo",)]
    assert not find_traces(tmp_path, "zyx")


def test_an_ambiguous_mention_in_the_log_is_listed_and_blocks_no_merge(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Ann Lee,", "b.mp4,10,0,Ann Smyth,Lee held the pad"])
    rename_athlete(session, "Ann Smyth", "Ann Smith")
    session.edit("notes", 1, text="fine")
    spreadsheet = session.download(tmp_path / "download.csv")
    assert str(session.library.database_path) in delete_athlete(session, "Ann Lee")["left"]
    spreadsheet.save(1, athlete="Bo", notes="Eyes up")
    session.merge(spreadsheet.path)
    assert session.shown("athlete", "notes") == [("Bo", "Eyes up")]


def test_the_database_that_a_recovery_replaced_is_listed(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Bo,sore neck", "b.mp4,10,0,Cy,"])
    session.stop()
    session.library.database_path.rename(session.library.folder / "damaged.sqlite")
    (journal := session.library.folder / "library.sqlite-journal").write_text("sore neck")
    left = delete_athlete(Session(tmp_path), "Bo")["left"]
    assert find_traces(tmp_path, "sore neck") == {f"{journal}.old", str(journal.with_name("damaged.sqlite"))}
    assert find_traces(tmp_path, "sore neck") <= left.keys()


def test_the_source_of_an_upload_is_listed_if_it_is_among_the_videos(tmp_path):
    source = create_video(tmp_path / "videos" / "a.mp4", 0)
    create_video(tmp_path / "videos" / "b.mp4", 1)
    Session(tmp_path, sheet=None, videos=None, library="season").upload(source)
    session = Session(tmp_path, sheet=None, library="season")
    assert list(session.call("POST", "delete", json={"videos": [1]})["left"]) == [str(source)]


def test_only_cache_entries_are_deleted_from_the_cache_directory(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Zyx Quill,"])
    kept.keep(("track",), lambda: "joints")
    (other_file := kept.get_cache_directory() / "notes.txt").touch()
    delete_athlete(session, "Zyx Quill")
    assert list(kept.get_cache_directory().iterdir()) == [other_file]


def test_a_model_that_learnt_from_them_is_listed_and_can_be_deleted(tmp_path):
    session = start_session(tmp_path, ["a.mp4,10,1,Zyx Quill,", "b.mp4,10,0,Bo,"])
    library, ids = session.library, []
    for name in ("a", "b"):
        digest = hashlib.sha256((tmp_path / "videos" / f"{name}.mp4").read_bytes()).hexdigest()
        record = json.dumps({"training": {"training_videos": [digest], "validation_videos": []}, "finder": None})
        safetensors.numpy.save_file({"x": np.zeros(1)}, library.models / f"{name}.safetensors", {"record": record})
        with library.db:
            ids.append(scores.add_model(library, name, name, Reliability(0.5), "", f"{name}.safetensors"))
    session.learning.use(ids[0])
    answer = delete_athlete(session, "Zyx Quill")
    assert answer["outdated_models"] == ids[:1] and str(library.models / "a.safetensors") in answer["left"]
    session = Session(tmp_path)
    session.call("POST", "delete", 422, json={"model": ids[1]})
    answer = session.call("POST", "delete", json={"model": ids[0]})
    assert (answer["model"], answer["outdated_models"], len(answer["models"])) == (None, [], 1)
    assert [path.name for path in library.models.iterdir()] == ["b.safetensors"]


def test_the_training_videos_of_a_released_model_file_are_read():
    digests = outdated_models.read_training_videos(DATA / "stored_5" / "model.safetensors")
    assert digests and all(len(bytes.fromhex(digest)) == 32 for digest in digests)
