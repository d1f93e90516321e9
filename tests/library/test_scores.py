"""Ranked lists: whose each guess is, and what a second list changes."""

import pytest

from tests.driving import read_csv
from tests.reviewing import RANKED, Session, text
from vivit_tackle import read_labels

HEADER = "clip_filename,contact_frame,prob_risky,pred_label,athlete\n"


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("video,athlete\na.mp4,Bo\n", [(30, None, "Bo", 0.2), (120, None, "Ann", 0.9)]),
        ("video,label,fpoc_frame\na.mp4,1,117\n", [(117, 1, "Ann", 0.9), (30, None, "Ann", 0.2)]),
        ("video,label,contact_seconds\na.mp4,1,1.2\n", [(None, 1, "Ann", 0.2), (120, None, "Ann", 0.9)]),
    ],
)
def test_rows_and_guesses_of_one_tackle_are_joined(sheet, expected, folder):
    (folder / "labels.csv").write_text(sheet)
    assert Session(folder, ranked=RANKED).shown("contact_frame", "label", "athlete", "risk")[:-1] == expected
    assert text(folder) == sheet


@pytest.mark.parametrize("is_list_first", [False, True])
def test_a_recordings_names_go_to_its_tackles_in_order_of_time(is_list_first, folder):
    ranked = HEADER + "a.mp4,100,0.9,1,\na.mp4,5,0.7,1,\na.mp4,148,0.3,0,\na.mp4,52,0.1,0,\n"
    if is_list_first:
        Session(folder, ranked=ranked)
    (folder / "labels.csv").write_text("video,athlete\na.mp4,Al\na.mp4,Bo\na.mp4,Cy\na.mp4,Di\n")
    shown = Session(folder, ranked=ranked).shown("contact_frame", "athlete")
    assert shown[:-1] == [(5, "Al"), (52, "Bo"), (100, "Cy"), (148, "Di")]


def test_names_that_are_not_as_many_as_the_tackles_go_to_none(folder):
    (folder / "labels.csv").write_text("video,athlete\na.mp4,Al\na.mp4,Bo\na.mp4,Cy\n")
    shown = Session(folder, ranked=HEADER + "a.mp4,100,0.9,1,\na.mp4,5,0.7,1,\n").shown("contact_frame", "athlete")
    assert shown[:-1] == [(None, "Al"), (None, "Bo"), (None, "Cy"), (5, None), (100, None)]


def test_the_open_page_sees_a_second_list_and_keeps_the_firsts_names(folder):
    session = Session(
        folder, ranked=HEADER + "a.mp4,30,0.2,0,Al\na.mp4,120,0.9,1,Al\nb.mp4,9,0.4,0,Bo\nb.mp4,99,0.4,0,Bo\n"
    )
    session.edit("score", score=3)
    (folder / "videos" / "c.mp4").write_bytes((folder / "videos" / "a.mp4").read_bytes() + b"\0")
    (folder / "ranked.csv").write_text(HEADER + "a.mp4,33,0.6,1,\nb.mp4,12,0.3,0,\nc.mp4,7,0.1,0,\n")
    session.load()
    assert session.shown("contact_frame", "athlete", "score", "risk") == [
        (30, "Al", 3, 0.6),
        (120, "Al", None, 0.9),  # someone has been at this video, so nothing in it moves or goes
        (12, "Bo", None, 0.3),
        (7, None, None, 0.1),
    ]
    (folder / "ranked.csv").write_text("junk")
    assert "as it was last read" in session.load()["notices"][0]


@pytest.mark.parametrize("found", ["a.mp4,30", "a.mp4,140", "a.mp4,31,0.5,1,\na.mp4,138"])
def test_a_removed_tackle_stays_away_from_wherever_it_has_been(found, folder):
    session = Session(folder, ranked=HEADER + "a.mp4,30,0.9,1,\n")
    session.edit("contact", frame=140)
    session = Session(folder, ranked=HEADER + "a.mp4,140,0.8,1,\n")
    session.edit("remove")
    assert Session(folder, ranked=f"{HEADER}{found},0.7,1,\n").shown("contact_frame", "guess") == [(None, None)] * 2


def test_a_name_that_was_cleared_does_not_come_back_from_a_list(folder):
    Session(folder, ranked=RANKED).edit("athlete", text="")
    assert Session(folder, ranked=RANKED.replace("0.2", "0.3")).shown("athlete", "risk")[0] == (None, 0.3)


def test_an_old_list_is_not_laid_on_new_videos_of_the_same_names(folder):
    Session(folder, ranked=RANKED)
    with (folder / "videos" / "a.mp4").open("ab") as file:
        file.write(b"\0")
    assert Session(folder, ranked=RANKED).shown("risk")[:3] == [(0.2,), (0.9,), (None,)]
    (folder / "videos" / "b.mp4").unlink()
    assert Session(folder, ranked=RANKED).shown("risk")[:3] == [(0.2,), (0.9,), (None,)]


def test_one_row_names_all_of_a_ranked_recording_and_so_does_its_correction(folder):
    session = Session(folder, ranked=HEADER + "a.mp4,100,0.9,1,\na.mp4,5,0.7,1,\n")
    for name in ("Al", "Bo"):
        (folder / "labels.csv").write_text(f"video,athlete\na.mp4,{name}\n")
        session.load()
        assert session.shown("athlete")[:2] == [(name,)] * 2


def test_names_are_handed_out_once_a_false_tackle_is_removed_in_the_rosters_latest_order(folder):
    (folder / "labels.csv").write_text("video,athlete\na.mp4,Al\na.mp4,Bo\nb.mp4,Cy\nb.mp4,Di\n")
    rows = "a.mp4,5,0.9,1,\na.mp4,70,0.7,1,\na.mp4,140,0.7,1,\nb.mp4,5,0.1,0,\nb.mp4,99,0.2,0,\n"
    Session(folder)
    (folder / "labels.csv").write_text("video,athlete\na.mp4,Al\na.mp4,Bo\nb.mp4,Di\nb.mp4,Cy\n")
    session = Session(folder, ranked=HEADER + rows)
    session.edit("remove", tackle=3)
    assert session.shown("risk")[:2] == [(0.9,), (0.7,)]
    assert session.shown("contact_frame", "athlete") == [(5, "Al"), (140, "Bo"), (5, "Di"), (99, "Cy")]
    rows = [row for row in read_labels(folder / "labels.csv") if not row.is_dismissal]
    # Nobody has edited b.mp4, so the model's contacts are not in its rows.
    assert [(row.athlete, row.contact_frame) for row in rows] == [("Al", 5), ("Bo", 140), ("Di", None), ("Cy", None)]


def test_a_second_list_corrects_a_name_that_only_the_first_gave(folder):
    Session(folder, ranked=RANKED).edit("athlete", text="Al")
    assert Session(folder, ranked=RANKED.replace("Ann", "Bo")).shown("athlete")[:2] == [("Al",), ("Bo",)]


ROSTER = "video,athlete,position\na.mp4,Al,LB\na.mp4,Bo,CB\n"
THREE = HEADER + "a.mp4,5,0.9,1,\na.mp4,70,0.7,1,\na.mp4,140,0.7,1,\n"


@pytest.mark.parametrize("how", ["a name is added", "a list finds another", "they are marked in turn"])
def test_names_go_out_in_their_own_rows_however_the_counts_come_to_agree(how, folder):
    whole = f"{ROSTER}a.mp4,Cy,S\n"
    (folder / "labels.csv").write_text(ROSTER if how == "a name is added" else whole)
    first = {"a name is added": THREE, "a list finds another": THREE.replace("a.mp4,70,0.7,1,\n", "")}.get(how)
    session = Session(folder, ranked=first)
    if how == "they are marked in turn":
        for action, frame in (("contact", 5), ("add", 70), ("add", 140)):
            session.edit(action, frame=frame)
    else:
        (folder / ("labels.csv" if first == THREE else "ranked.csv")).write_text(whole if first == THREE else THREE)
        session.load()
    assert session.shown("contact_frame", "athlete")[:-1] == [(5, "Al"), (70, "Bo"), (140, "Cy")]
    session.edit("label", label=1)
    rows = [(row["athlete"], row["position"], row["fpoc_frame"]) for row in read_csv(folder / "labels.csv")]
    assert rows == [("Al", "LB", "5"), ("Bo", "CB", "70"), ("Cy", "S", "140")]
