"""A sheet, a ranked list and explanations that 0.2.0 wrote, and libraries of format versions 1 and 2."""

import base64
import shutil

import cv2
import numpy as np

from tests.driving import DATA, read_csv
from tests.reviewing import Session, Spreadsheet, strip_ids, text
from vivit_tackle.video.video import Video

FIELDS = ("video", "contact_frame", "label", "score", "athlete", "session")
SAID = [
    ("clip_08.mp4", 51, None, None, "athlete_04", "today"),
    ("clip_12.mp4", 36, 1, 0, "Zoë", "today"),
    ("idle.mp4", 20, None, None, "=Bo", "today"),
    ("long_recording.mp4", 131, 1, None, "athlete_05", "today"),
    ("long_recording.mp4", 201, 0, 3, "athlete_05", "today"),
    ("long_recording.mp4", 298, None, None, "athlete_05", "today"),
]


def test_a_sheet_and_a_list_of_0_2_0_open_with_everything_in_them(tmp_path):
    folder = shutil.copytree(DATA / "stored_6", tmp_path / "season")
    session = Session(folder, "checked.csv", ranked="")
    assert session.shown(*FIELDS) == SAID
    listed = {row["contact_frame"]: row for row in read_csv(folder / "ranked.csv")}
    guesses = [guess for (guess,) in session.shown("guess") if guess]
    assert [guess["contact_frame"] for guess in guesses] == [51, 36, 128, 201, 298]
    for guess in guesses:
        row = listed[str(guess["contact_frame"])]
        assert (guess["prob_risky"], guess["pred_label"]) == (float(row["prob_risky"]), int(row["pred_label"]))
        assert guess["risk"] == f"risk {float(row['calibrated_risk']):.0%}" and guess["is_explained"]
    assert "missed 1 of 51" in session.state["models"][0]["reliability"]
    assert not session.state["conflicts"] and not session.state["notices"]
    assert (folder / "checked.csv").read_bytes() == (DATA / "stored_6" / "checked.csv").read_bytes()


def test_the_tint_of_such_an_explanation_is_read_from_its_pictures(tmp_path):
    folder = shutil.copytree(DATA / "stored_6", tmp_path / "season")
    session = Session(folder, "checked.csv", ranked="")
    for tackle in session.state["tackles"][:2]:
        overlay = session.call("GET", f"tackles/{tackle['id']}/overlay")
        tint = np.frombuffer(base64.b64decode(overlay["tint"]), np.uint8).reshape(overlay["shape"])
        [clip] = (folder / "ranked_explanations").glob(f"{tackle['video'][:7]}*")
        errors = []
        for index, baked in enumerate(Video(clip).pictures(range(32), 640)):
            [plain] = Video(folder / "videos" / tackle["video"]).pictures([overlay["frames"][index]], 640)
            share = overlay["strength"] * cv2.resize(tint[index], plain.shape[1::-1])[..., None] / 255
            drawn = plain * (1 - share) + share * overlay["colour"]
            errors.append([np.square(each - baked.astype(float))[28:].mean() for each in (drawn, plain)])
        with_tint, without = np.mean(errors, axis=0)
        assert with_tint < without / 4


def test_a_library_of_version_1_opens_whole_and_still_knows_an_old_copy_of_its_sheet(tmp_path):
    folder = shutil.copytree(DATA / "stored_7", tmp_path / "season")
    (folder / "models").mkdir()
    shutil.copy(DATA / "stored_5" / "model.safetensors", folder / "models" / "31e033b589cc.safetensors")
    session = Session(tmp_path, None, videos=None, library="season")
    said = [
        ("clip_08.mp4", 51, 3, "Zoë", "monday", "Eyes\nup", None),
        ("clip_12.mp4", 36, 0, None, "monday", None, [0.5, 0.6]),
    ]
    fields = "video", "contact_frame", "score", "athlete", "session", "notes", "point"
    assert session.shown(*fields) == said
    assert [round(risk, 4) for (risk,) in session.shown("risk")] == [0.5252, 0.5256]
    assert [each["name"] for each in session.state["athletes"]] == ["Zoë", "07"]
    assert [(each["tackle"], each["field"]) for each in session.state["conflicts"]] == [(2, "class")]
    assert session.call("GET", "tackles/1/overlay")["frames"][15] == 51
    assert len(session.call("GET", "about")["edits"]) == 5
    assert strip_ids(text(folder)) == text(DATA / "stored_7") != text(folder)

    session.edit("athlete", text="Al")
    session.edit("contact", frame=52)
    old_copy = Spreadsheet(shutil.copy(DATA / "stored_7" / "labels.csv", folder / "labels.csv"))
    old_copy.save(1, notes="late")
    assert session.rank()["tackles"][0]["guess"]["contact_frame"] == 52
    assert session.shown("athlete", "notes") == [("Al", "Eyes\nup"), (None, "late")]
    assert len(session.state["conflicts"]) == 1


def test_a_copy_from_before_an_edit_in_version_1_does_not_revert_it(tmp_path):
    folder = shutil.copytree(DATA / "stored_7", tmp_path / "season")
    session = Session(tmp_path, None, videos=None, library="season")
    Spreadsheet(shutil.copy(DATA / "stored_7" / "labels.csv", folder / "labels.csv")).save(0, athlete="")
    assert [each["field"] for each in session.load()["conflicts"]] == ["class", "athlete"]
    assert session.shown("athlete")[0] == ("Zoë",)


def test_a_library_of_version_2_opens_whole_and_merges_an_earlier_download(tmp_path):
    for name in ("stored_7", "stored_9"):
        folder = shutil.copytree(DATA / name, tmp_path / "season", dirs_exist_ok=True)
    session = Session(tmp_path, None, videos=None, library="season")
    Spreadsheet(folder / "download.csv").save(1, notes="late")
    session.merge(folder / "download.csv")
    expected = [(51, 3, "Al", "Eyes\nup"), (36, 0, None, "late")]
    assert session.shown("contact_frame", "score", "athlete", "notes") == expected
    assert [(each["tackle"], each["field"]) for each in session.state["conflicts"]] == [(2, "class")]
