"""A session is one practice, whether its directory is scanned or uploaded."""

import os
import shutil
import time

import numpy as np
import pytest

from tests.driving import ORDINARY, read_csv
from tests.reviewing import Session
from vivit_tackle.library.dates import has_date_range, parse_day
from vivit_tackle.video.writer import write_video

COPY_TIME = 1.7e9  # the modification time that Session.upload sends


def write_clips(root, recorded_days):
    """Writes distinct clips with equal modification times. A day of None gives no container tag."""
    for name, day in recorded_days.items():
        tags = {"title": name} | ({"creation_time": f"{day}T12:00:00Z"} if day else {})
        write_video(root / name, [np.zeros((16, 16, 3), np.uint8)] * 2, tags=tags)
        os.utime(root / name, (COPY_TIME, COPY_TIME))


def add_clips(tmp_path, names, method):
    session = Session(tmp_path, None, videos="videos" if method == "scan" else None, library="season")
    for name in names if method == "upload" else ():
        session.upload(tmp_path / "videos" / name, name)
    while session.season.read_dates():
        pass
    session.load()
    return [each["session"] for each in sorted(session.state["tackles"], key=lambda each: each["key"])]


@pytest.mark.parametrize("method", ["scan", "upload"])
@pytest.mark.parametrize(
    "clips",
    [
        {"jan4/Tackling/a.mp4": (None, "jan4 Tackling"), "jan6/Tackling/a.mp4": (None, "jan6 Tackling")},
        {"north/Tackling/a.mp4": (None, "Tackling"), "south/Tackling/a.mp4": (None, "south Tackling")},
        {"jan4/DCIM/100APPLE/a.mp4": (None, "jan4"), "jan6/videos/a.mp4": (None, "jan6")},
        {"Week 1/Monday/a.mp4": (None, "Week 1 Monday"), "Week 2/Monday/a.mp4": (None, "Week 2 Monday")},
        {"cam1/jan4/a.mp4": (None, "jan4"), "cam2/jan4/a.mp4": (None, "jan4")},
        {"cam1/Drill/a.mp4": ("2026-08-03", "Drill"), "cam2/Drill/a.mp4": ("2026-08-03", "Drill")},
        {"one/Drill/a.mp4": ("2026-08-03", "Drill"), "two/Drill/a.mp4": ("2026-08-04", "Drill 2026-08-04")},
        {"2026-08/a.mp4": ("2026-08-03", "2026-08-03"), "2026-08/b.mp4": ("2026-08-24", "2026-08-24")},
        {"Aug 3-7/a.mp4": ("2026-08-03", "Aug 3-7"), "Aug 3-7/b.mp4": ("2026-08-05", "Aug 3-7 2026-08-05")},
        {"session_01/a.mp4": ("2026-08-03", "session_01"), "session_01/b.mp4": ("2026-08-24", "session_01")},
        {"PXL_20260803_120000123.mp4": ("2026-09-01", "2026-08-03"), "2026-08-05 drill.mp4": (None, "2026-08-05")},
        {
            "Drill/a.mp4": (None, "Drill"),
            "Drill/b.mp4": ("2026-08-03", "Drill"),
            "Drill/c.mp4": ("2026-08-05", "Drill 2026-08-05"),
            "Drill/d.mp4": ("2026-08-03", "Drill"),
            "Drill/e_20260805.mp4": (None, "Drill 2026-08-05"),
        },
        {"Drill/a.mp4": ("2026-08-03", "Drill"), "Drill/b_20260803.mp4": (None, "Drill")},
    ],
    ids=lambda clips: next(iter(clips)),
)
def test_sessions_are_inferred_from_directories_and_recorded_days(clips, method, tmp_path):
    write_clips(tmp_path / "videos", {name: day for name, (day, _) in clips.items()})
    names = sorted(clips)
    assert add_clips(tmp_path, names, method) == [clips[name][1] for name in names]


@pytest.mark.parametrize("method", ["scan", "upload"])
def test_a_phones_month_directory_and_a_messengers_clip_get_their_days(method, tmp_path):
    shutil.copytree(ORDINARY / "202608__", tmp_path / "videos" / "202608__")
    shutil.copy(ORDINARY / "VID-20260803-WA0001.mp4", tmp_path / "videos")
    names = ["202608__/IMG_0001.MOV", "202608__/IMG_0002.MOV", "VID-20260803-WA0001.mp4"]
    expected = ["2026-08-03", "2026-08-24", "2026-08-03"]
    assert add_clips(tmp_path, names, method) == expected
    assert [row["session"] for row in read_csv(tmp_path / "season" / "labels.csv")] == expected


def test_next_weeks_directory_of_the_same_name_is_another_session(tmp_path):
    write_clips(tmp_path / "videos", {"1/Monday/a.mp4": None, "2/Monday/a.mp4": None, "3/monday/a.mp4": None})
    os.utime(tmp_path / "videos/2/Monday/a.mp4", (COPY_TIME + 604_800,) * 2)
    assert [name[:15] for name in add_clips(tmp_path, [], "scan")] == ["Monday", "Monday 2023-11-", "3 monday"]


def test_a_recovered_library_keeps_its_names_and_still_splits_a_directory_by_day(tmp_path):
    write_clips(tmp_path / "videos", {"Drill/a.mp4": "2026-08-03", "Drill/b.mp4": "2026-08-05"})
    add_clips(tmp_path, (), "scan")
    (tmp_path / "season" / "library.sqlite").unlink()
    write_clips(tmp_path / "videos", {"Drill/c.mp4": "2026-08-05", "Drill/d.mp4": "2026-08-12"})
    assert add_clips(tmp_path, (), "scan") == ["Drill", "Drill 2026-08-05", "Drill 2026-08-05", "Drill 2026-08-12"]
    assert Session(tmp_path, None, library="season").shown("video")[0] == ("Drill/a.mp4",)


def test_a_stored_session_stays_and_a_new_clip_in_its_directory_joins_it(tmp_path):
    write_clips(tmp_path / "videos", {"jan4/Tackling/a.mp4": "2026-08-03"})
    library = Session(tmp_path, None, library="season").library
    with library.db:
        library.run("UPDATE videos SET folder = 'Tackling', is_dated = 1")  # as format version 1 stored it
    write_clips(tmp_path / "videos", {"jan4/Tackling/b.mp4": "2026-08-03"})
    assert add_clips(tmp_path, [], "scan") == ["Tackling", "Tackling"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("VID_20260803_170000.mp4", "2026-08-03"),
        ("20260803170000.MTS", "2026-08-03"),
        ("WhatsApp Video 2026-08-03 at 17.00.12.mp4", "2026-08-03"),
        ("Video Aug 3, 2026.mov", "2026-08-03"),
        ("3rd August 2026.mov", "2026-08-03"),
        ("24.08.2026.mp4", "2026-08-24"),
        ("8-24-2026.mp4", "2026-08-24"),
        ("03-08-2026.mp4", None),
        ("260803.mp4", None),
        ("20260803 to 20260805.mp4", None),
        ("20261303.mp4", None),
        ("120260803.mp4", None),
        ("202608031.mp4", None),
        ("IMG_2026.mp4", None),
    ],
)
def test_only_an_unambiguous_date_in_a_name_is_used(name, expected):
    assert parse_day(name) == expected


def test_a_date_range_is_distinguished_from_a_date():
    assert all(map(has_date_range, ["Camp 3-7 Aug", "Aug 3 - Aug 24", "20260803 to 20260807", "Week of Aug 3"]))
    assert not any(map(has_date_range, ["2026-08-03", "03-08-2026", "Aug-3-2026", "Week 1 Aug 3", "jan4"]))


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs time.tzset")
def test_a_pixels_utc_file_name_gives_the_local_day(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST6")
        time.tzset()
        day = parse_day("PXL_20260804_013000123.mp4")
    time.tzset()
    assert day == "2026-08-03"
