"""Cells are read as they are shown, and letters as far as they can be known."""

import datetime

import openpyxl
import pytest

from tests.driving import ORDINARY
from tests.reviewing import Session, strip_ids, text, with_videos
from vivit_tackle import InputError, read_labels
from vivit_tackle.sheets.cells import shown

DAY = datetime.datetime(2026, 8, 3)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (datetime.time(0, 2), "h:mm", "0:02"),
        (datetime.time(1, 5), "hh:mm;@", "01:05"),
        (datetime.time(0, 0, 2, 500_000), "mm:ss.0", "00:02.5"),
        (datetime.time(0, 1, 2), "h:mm:ss", "0:01:02"),
        (datetime.time(13, 2), "h:mm\\ AM/PM", "1:02 PM"),
        (datetime.timedelta(hours=25, minutes=30), "[h]:mm:ss", "25:30:00"),
        (datetime.timedelta(minutes=62, seconds=3), "[mm]:ss", "62:03"),
        (datetime.time(0, 0, 2), "h:mm", "0:00:02"),  # Excel shows 0:00
        (datetime.time(0, 0, 2, 440_000), "mm:ss", "0:00:02.44"),
        (datetime.time(1, 2, 3), "mm:ss", "1:02:03"),
        (DAY, "mm-dd-yy", "2026-08-03"),
        (DAY, "yyyy\\-mm\\-dd", "2026-08-03"),
        (DAY, "d/m/yy", "3/8/26"),
        (DAY, "dd.mm.yyyy", "03.08.2026"),
        (DAY, "d-mmm", "3-Aug"),
        (DAY, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "Monday, August 03, 2026"),
        (DAY.replace(hour=9, minute=5), "yyyy-mm-dd h:mm:ss", "2026-08-03 9:05:00"),
        (1, "000", "001"),
        (7, '"clip_"00', "clip_07"),
        (0.85, "0%", "85%"),
        (0.853, "0.00%", "85.30%"),
        (1.5, "0.00", "1.50"),
        (-3, "0;[Red]-0", "-3"),
        (1.44, "0", "1.44"),
        (1200, "#,##0", "1200"),
        (43.0, "0.000", "43"),
        (127, "0.00E+00", "127"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
    ],
)
def test_a_cell_is_what_it_shows(value, number_format, text):
    assert shown(value, number_format) == text


def test_a_typed_time_is_seconds_and_not_minutes():
    assert read_labels(ORDINARY / "typed_time.xlsx")[0].contact_seconds == 2


def test_a_unit_or_a_time_of_day_that_a_format_adds_does_no_harm(tmp_path):
    (tmp_path / "a.csv").write_text("video,fpoc_frame,contact_seconds\na.mp4,43 frames,1.4 sec\nb.mp4,,12:00:02 AM\n")
    assert [(row.contact_frame, row.contact_seconds) for row in read_labels(tmp_path / "a.csv")] == [
        (43, 1.4),
        (None, 2),
    ]


def test_a_workbook_keeps_its_ids_and_sessions_also_through_an_edit(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video", "contact_seconds", "clip_id", "session", "effort"])
    for name, day_format in (("a.mp4", "d/m/yyyy"), ("b.mp4", "d-mmm")):
        book.active.append([name, datetime.time(0, 2), 1, DAY, 0.85])
        for cell, code in zip(book.active[book.active.max_row][1:], ("h:mm", "000", day_format, "0%"), strict=True):
            cell.number_format = code
    book.save(tmp_path / "labels.xlsx")
    assert {(row.clip_id, row.session) for row in read_labels(tmp_path / "labels.xlsx")} == {("001", "3/8/2026")}
    Session(with_videos(tmp_path), "labels.xlsx").edit("label", label=1)
    assert strip_ids(text(tmp_path)).splitlines()[1] == "a.mp4,0:02,001,3/8/2026,85%,1"


@pytest.mark.parametrize(("name", "encoding"), [("Ann", "ascii"), ("Zoë", "utf-8"), ("Łukasz", "utf-16")])
def test_nothing_is_said_where_the_encoding_is_sure(name, encoding, tmp_path, capsys):
    (tmp_path / "a.csv").write_text(f"video,athlete\na.mp4,{name}\n", encoding)
    assert (read_labels(tmp_path / "a.csv")[0].athlete, capsys.readouterr().err) == (name, "")


def test_a_videos_rate_reaches_its_rows_that_have_none(tmp_path):
    sheet = tmp_path / "a.csv"
    sheet.write_text("video;Capture FPS\na.mp4;239,76 fps\nA.MP4;\nb.mp4;\n")
    assert [row.capture_fps for row in read_labels(sheet)] == [239.76, 239.76, None]
    sheet.write_text("video,capture_fps\na.mp4,240\na.mp4,30\na.mp4,\nb.mp4,0\n")
    with pytest.raises(InputError, match=r"(?s)row 4: it has no capture_fps.*row 5: capture_fps is '0'"):
        read_labels(sheet)
