"""What each edit does, and what two tabs do to each other."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import NUMBERED
from tests.reviewing import RANKED, Session, Tab, strip_ids, text, with_videos
from vivit_tackle import read_labels
from vivit_tackle.video.digests import fingerprint
from vivit_tackle.video.video import Video

FINGERPRINT = fingerprint(NUMBERED / "plain.mp4")


def test_with_videos_alone_a_new_sheet_is_made_at_the_first_edit(folder):
    session = Session(folder)
    assert session.shown("video", "contact_frame") == [("a.mp4", None), ("b.mp4", None)]
    assert "Mark the contact first" in session.edit("score", score=1, status=422)["error"]
    assert not (folder / "labels.csv").exists()
    session.edit("contact", frame=40)
    session.edit("score", score=1)
    session.edit("athlete", text=" =Zoë  B ")
    header = "\ufeffclip_filename,fpoc_frame,label,satt3_score,athlete,session,video_fingerprint"
    expected = f"{header}\r\na.mp4,40,1,1,'=Zoë B,,{fingerprint(NUMBERED / 'plain.mp4')}\r\n"
    assert strip_ids((folder / "labels.csv").read_bytes().decode()) == expected
    assert Session(folder).shown("athlete", "score")[0] == ("=Zoë B", 1)


@pytest.mark.parametrize("sheet", ["video,athlete\na.mp4,Ann\n", "video,athlete,label\na.mp4,Ann,\n"])
def test_a_roster_takes_no_score_without_a_contact_but_trimmed_clips_do(sheet, folder):
    (folder / "labels.csv").write_text(sheet)
    assert "Mark the contact first" in Session(folder).edit("score", score=1, status=422)["error"]
    (folder / "trimmed.csv").write_text("video,label\na.mp4,1\n")
    Session(folder, "trimmed.csv").edit("label", tackle=1, label=0)
    assert strip_ids(text(folder, "trimmed.csv")) == "video,label\na.mp4,1\nb.mp4,0\n"
    session = Session(folder, "trimmed.csv")
    session.upload(NUMBERED / "film_24.mp4")
    session.edit("label", tackle=2, label=0, status=422)


def test_undo_takes_back_only_a_tabs_own_edit_and_never_one_that_was_built_on(folder):
    one = Session(folder, ranked=RANKED)
    other = Tab(one)
    one.edit("score", score=1)
    other.edit("score", tackle=1, score=3)
    one.edit("undo")
    assert one.shown("score")[:2] == [(None,), (3,)]

    one.edit("score", score=1)
    other.load()
    other.edit("score", score=1)  # the same, and so now as much theirs
    assert "changed since" in one.edit("undo", status=409)["error"]
    one.edit("add", frame=80)
    other.load()
    other.edit("score", tackle=2, score=0)
    one.edit("undo", status=409)
    assert one.shown("contact_frame", "score")[:3] == [(30, 1), (120, 3), (80, 0)]
    other.edit("undo")
    assert other.shown("score")[2] == (None,)


@pytest.mark.parametrize(("action", "more"), [("score", {"score": 3}), ("label", {"label": None}), ("remove", {})])
def test_a_stale_tab_overwrites_nothing_until_it_has_seen_it(action, more, folder):
    one = Session(folder, ranked=RANKED)
    stale, unconcerned = Tab(one), Tab(one)
    one.edit("score", score=0)
    assert "Another tab" in stale.edit(action, **more, status=409)["error"]
    unconcerned.edit("athlete", text="Bo")
    assert unconcerned.shown("score", "athlete")[0] == (0, "Bo")
    stale.load()
    stale.edit(action, **more)
    assert (0,) not in stale.shown("score")


def test_a_stale_tab_that_moves_a_removed_tackle_brings_no_other_back(folder):
    one = Session(folder, ranked=RANKED)
    stale = Tab(one)
    for tackle in (0, 1):
        one.edit("remove", tackle)
    stale.edit("contact", frame=110, status=409)
    assert stale.shown("contact_frame") == [(None,), (None,)]


def test_a_key_that_is_pressed_twice_is_undone_at_once(folder):
    session = Session(folder, ranked=RANKED)
    for _ in range(2):
        session.edit("score", score=1)
    session.edit("undo")
    assert (session.shown("score")[0], session.made) == ((None,), [])


def test_a_run_is_named_whole_or_not_at_all_and_undone_at_once(folder):
    session = Session(folder, ranked=RANKED)
    ids = [each["id"] for each in session.state["tackles"]]
    Tab(session).edit("athlete", tackle=2, text="Cy")
    session.edit("athlete", ids=ids, text="Bo", status=409)
    assert session.shown("athlete") == [("Ann",), ("Ann",), ("Cy",)]
    session.edit("athlete", ids=ids, text="Bo")
    assert [row.athlete for row in read_labels(folder / "labels.csv")] == ["Bo"] * 3
    session.edit("undo")
    assert session.shown("athlete") == [("Ann",), ("Ann",), ("Cy",)]


def test_07_and_7_are_one_athlete_and_so_are_ann_and_ANN(folder):
    (folder / "labels.csv").write_text(
        "video,fpoc_frame,athlete\na.mp4,10,07\na.mp4,90,7\nb.mp4,10,Ann\nb.mp4,90,ANN\n"
    )
    session = Session(folder)
    assert session.shown("athlete") == [("07",), ("07",), ("Ann",), ("Ann",)]
    assert [
        each["name"] for each in session.call("POST", "roster", json={"names": ["007", " Bo", ""]})["athletes"]
    ] == [*("07", "Ann", "Bo")]


def test_a_guess_is_no_label_and_stays_with_its_tackle_when_that_is_moved_or_removed(folder):
    session = Session(folder, ranked=RANKED)
    session.edit("contact", frame=100)
    assert [(row.contact_frame, row.label) for row in read_labels(folder / "labels.csv")] == [(100, None), (120, None)]
    session = Session(folder, ranked=RANKED)
    assert session.shown("risk") == [(0.2,), (0.9,), (None,)]
    session.edit("remove", tackle=1)
    session = Session(folder, ranked=RANKED)
    assert session.shown("contact_frame", "athlete") == [(100, "Ann"), (None, None)]
    session.edit("remove")
    assert Session(folder, ranked=RANKED).shown("video", "guess") == [("a.mp4", None), ("b.mp4", None)]


@pytest.mark.parametrize("again", [32, 140])
def test_a_tackle_that_is_removed_and_marked_again_keeps_its_row(again, folder):
    (folder / "labels.csv").write_text("video,fpoc_frame,label,notes,yards\na.mp4,30,1,late,4\n")
    session = Session(folder)
    session.edit("remove")
    assert (
        strip_ids(text(folder))
        == f"video,fpoc_frame,label,notes,yards,pred_fpoc_frame,video_fingerprint\na.mp4,,,late,4,30,{FINGERPRINT}\n"
    )
    Session(folder).edit("contact", frame=again)
    assert strip_ids(text(folder)).splitlines()[1:] == [f"a.mp4,{again},,late,4,,{FINGERPRINT}"]


def test_one_that_is_added_where_one_was_removed_is_that_one(folder):
    (folder / "labels.csv").write_text("video,fpoc_frame,notes\nvideos/a.mp4,30,late\nvideos/a.mp4,90,\n")
    session = Session(folder, videos="videos/a.mp4")
    session.edit("add", frame=140)
    for tackle in (0, 1):
        session.edit("remove", tackle)
    header, last_row = "video,fpoc_frame,notes,video_fingerprint,pred_fpoc_frame", f"videos/a.mp4,140,,{FINGERPRINT},"
    assert strip_ids(text(folder)) == f"{header}\nvideos/a.mp4,,late,{FINGERPRINT},30\n{last_row}\n"
    assert "has been removed" in session.edit("score", score=1, status=409)["error"]
    session.edit("add", tackle=2, frame=33)
    assert strip_ids(text(folder)) == f"{header}\nvideos/a.mp4,33,late,{FINGERPRINT},\n{last_row}\n"


@pytest.mark.parametrize(
    ("action", "more", "why"),
    [
        ("athlete", {"text": "NA"}, "stands for an empty cell"),
        ("notes", {"text": "x" * 2001}, "limit of 2,000"),
        ("contact", {"frame": 150}, "frames 0 to 149"),
        ("contact", {"frame": 120}, "already has its contact"),
        ("add", {"frame": 30}, "already has its contact"),
        ("rate", {"rate": 0.5}, "1 to 10000"),
    ],
)
def test_a_bad_edit_says_why_and_changes_nothing(action, more, why, folder):
    session = Session(folder, ranked=RANKED)
    before = session.state
    assert why in session.edit(action, **more, status=422)["error"]
    assert session.load() == before


def test_a_tackle_can_be_removed_though_its_video_is_damaged(folder):
    (folder / "videos" / "a.mp4").write_text("junk")
    (folder / "labels.csv").write_text("video,fpoc_frame,label,notes\na.mp4,20,1,\na.mp4,90,0,low\n")
    session = Session(folder)
    for tackle in (0, 1):
        session.edit("remove", tackle=tackle)
    header = "video,fpoc_frame,label,notes,pred_fpoc_frame,video_fingerprint"
    assert strip_ids(text(folder)) == f"{header}\na.mp4,,,low,90,{fingerprint(folder / 'videos' / 'a.mp4')}\n"


def test_an_edit_that_the_library_cannot_hold_is_not_shown_as_saved(folder):
    session = Session(folder, ranked=RANKED)
    session.library.run("PRAGMA query_only = ON")
    session.edit("score", score=1, status=422)
    session.library.run("PRAGMA query_only = OFF")
    assert session.load()["tackles"][0]["label"] is None


def test_an_edit_can_be_undone_after_its_video_gets_another_session(folder):
    session = Session(folder)
    session.edit("contact", frame=10)
    with session.season.changing() as library, library.editing("model", "date"):
        library.change_video(library.video(session.state["tackles"][0]["key"]), day="2026-08-04")
    session.edit("undo")
    assert session.shown("contact_frame", "session")[0] == (None, "2026-08-04")


def test_every_edit_is_in_the_log_with_what_it_replaced(folder):
    session = Session(folder, ranked=RANKED)
    for score in (0, 3):
        session.edit("score", score=score)
    session.edit("undo")
    logged = [(each["where"], each["before"], each["after"]) for each in session.call("GET", "about")["edits"]]
    assert logged == [("undo", [0, 3], [1, 0]), ("page", [1, 0], [0, 3]), ("page", [None, None], [1, 0])]


EDITS = st.fixed_dictionaries(
    {
        "action": st.sampled_from(["contact", "score", "label", "athlete", "notes", "add", "remove", "undo"]),
        "tackle": st.integers(0, 3),
        "frame": st.integers(0, 160),
        "score": st.integers(0, 3),
        "label": st.sampled_from([0, 1, None]),
        "text": st.sampled_from(["", "Nan", '=1,"x";', "'+1", "Zoë"]),
    }
)
SHEETS = [
    "",
    "video,satt3_score,contact_seconds\na.mp4,2,1.4\nvideo,satt3_score,contact_seconds\nb,,\nTotal,2,\n",
    "video,label,notes\na.mp4,1,low\nb.mp4,0,\n",
    "fname\tlabel\tfpoc_frame\tcontact_frame\tcontact_seconds\na.mp4\trisky\t31\t31\n",
]


@given(st.sampled_from(SHEETS), st.sampled_from([None, RANKED]), st.lists(EDITS, min_size=3, max_size=12))
def test_after_any_edits_the_sheet_alone_gives_a_new_library_what_the_page_showed(sheet, ranked, edits):
    def meaning(session):
        shown = session.shown("video", "contact_frame", "contact_seconds", "label", "score", "athlete", "notes")
        timed = [
            (name, round(30 * at) if frame is None and at is not None else frame, *rest)
            for name, frame, at, *rest in shown
        ]
        return sorted((each for each in timed if each[1] is not None), key=repr)

    with tempfile.TemporaryDirectory() as name:
        folder = with_videos(Path(name))
        (folder / "labels.csv").write_text(sheet)
        session = Session(folder, ranked=ranked)
        for edit in (each for each in edits if each["action"] != "undo" or session.made):
            session.edit(**edit | {"tackle": edit["tackle"] % len(session.state["tackles"])}, status=None)
        assert meaning(Session(folder, ranked=ranked)) == meaning(session)
        written = read_labels(folder / "labels.csv") if text(folder) else ()
        if written:
            named = {row.filename[0] for row in written if row.has_contact}
            anew = Session(folder, library="another")
            assert [t for t in meaning(anew) if t[0][0] in named and t[2] is not None] == [
                t for t in meaning(session) if t[2] is not None and t[0][0] in named
            ]
        assert sum(row.label is not None for row in written) == sum(
            label is not None for (label,) in session.shown("label")
        )
        for row in written:
            Video(folder / "videos" / "a.mp4").contact_frame(row)  # raises if its frame and its time disagree
