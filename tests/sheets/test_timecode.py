from fractions import Fraction

import av
import numpy as np
import openpyxl
import pytest

from tests.driving import ORDINARY, read_csv
from tests.reviewing import Session, with_videos
from vivit_tackle import InputError
from vivit_tackle.data import clips
from vivit_tackle.sheets.joining import read_rows_by_video
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.sheets.timecode import parse_timecode
from vivit_tackle.video.digests import Digests

NTSC = Fraction(30000, 1001)


def write_blank_video(path, frame_rate, frame_count, start_timecode=None):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=frame_rate, width=16, height=16)
        if start_timecode:
            stream.metadata["timecode"] = start_timecode
        for _ in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        container.mux(stream.encode())


def collect_frames(sheet, videos):
    collection = clips.collect_labelled(read_sheet(sheet), videos, "contact", Digests())
    return list(collection.each_tackle(lambda _, tackle: tackle.contact_frame))


def collect_cell(directory, filename, cell, header="contact_seconds"):
    (directory / "labels.csv").write_text(f"video,label,{header}\n{filename},1,{cell}\n")
    return collect_frames(directory / "labels.csv", directory)


def test_timecode_is_converted_for_training_and_for_prediction():
    sheet = ORDINARY / "timecode.csv"
    assert collect_frames(sheet, ORDINARY) == [75]
    assert [tackle.contact_frame for tackle in clips.collect_marked(read_sheet(sheet), ORDINARY).tackles] == [75]
    assert [row.contact_frame for row in read_rows_by_video(sheet, ORDINARY)["copying_whole.mp4"]] == [75]


def test_three_fields_are_hours_minutes_and_seconds():
    with pytest.raises(InputError, match="135 s is past the end"):
        collect_frames(ORDINARY / "past_the_end.csv", ORDINARY)


@pytest.mark.parametrize(
    ("filename", "frame_rate", "cell", "expected_frame"),
    [
        ("a.mp4", 25, "00:00:02:15", 65),
        ("a.mp4", Fraction(24000, 1001), "0:00:02:15", 63),
        ("a.mkv", 2 * NTSC, "00:00:02:45", 165),
        ("a.mp4", 240, "00:00:01:120", 360),
        ("a.mp4", NTSC, "00:01:00:02", 1802),
        ("a.mp4", NTSC, "00:01:00;02", 1800),
        ("a.mkv", NTSC, "00;01;00;02", 1800),
    ],
)
def test_timecode_uses_the_frame_rate_of_its_video(filename, frame_rate, cell, expected_frame, tmp_path):
    write_blank_video(tmp_path / filename, frame_rate, expected_frame + 5)
    for header in ("contact_seconds", "fpoc_frame"):
        assert collect_cell(tmp_path, filename, cell, header) == [expected_frame]


@pytest.mark.parametrize(
    ("text", "frame_rate", "expected_frame"),
    [("00:10:00;00", NTSC, 17982), ("01:00:00;00", NTSC, 107892), ("01:00:00;00", 2 * NTSC, 215784)],
)
def test_drop_frame_counts_match_the_standard(text, frame_rate, expected_frame):
    assert parse_timecode(text).compute_seconds(frame_rate) * frame_rate == expected_frame


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("00:00:01:25", "row 2: timecode 00:00:01:25 .* 25 fps.* expected 0 to 24"),
        ("00:00:01;10", "drop-frame"),
        ("00:00:02:00", "lasts 2.00 s, so timecode 00:00:02:00 is past the end"),
        ("01:00:01:00", "Count from 00:00:00:00"),
    ],
)
def test_invalid_timecode_names_the_cause(cell, message, tmp_path):
    write_blank_video(tmp_path / "a.mp4", 25, 50)
    with pytest.raises(InputError, match=message):
        collect_cell(tmp_path, "a.mp4", cell)
    [row] = read_rows_by_video(tmp_path / "labels.csv", tmp_path)["a.mp4"]
    assert cell in row.error


def test_timecode_may_count_from_the_start_timecode_of_the_file(tmp_path):
    write_blank_video(tmp_path / "camera.mov", 25, 75, start_timecode="14:23:05:10")
    assert collect_cell(tmp_path, "camera.mov", "14:23:07:00") == [40]
    assert collect_cell(tmp_path, "camera.mov", "00:00:01:15") == [40]
    write_blank_video(tmp_path / "early.mov", 25, 75, start_timecode="00:00:01:00")
    with pytest.raises(InputError, match=r"is frame 25 .* and frame 50"):
        collect_cell(tmp_path, "early.mov", "00:00:02:00")


def test_timecode_must_agree_with_the_frame_column(tmp_path):
    write_blank_video(tmp_path / "a.mp4", 25, 75)
    assert collect_cell(tmp_path, "a.mp4", "40,00:00:01:15", "fpoc_frame,contact_seconds") == [40]
    with pytest.raises(InputError, match="contradicts contact frame 10"):
        collect_cell(tmp_path, "a.mp4", "10,00:00:01:15", "fpoc_frame,contact_seconds")


@pytest.mark.parametrize(
    ("value", "number_format"),
    [("00:00:02:15", "General"), (215, r"00\:00\:00\:00"), (215, '00":"00":"00";"00'), (215, "##:##:##:##")],
)
def test_timecode_in_a_workbook(value, number_format, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video", "label", "contact_seconds"])
    book.active.append(["copying_whole.mp4", 1, value])
    book.active["C2"].number_format = number_format
    book.save(tmp_path / "labels.xlsx")
    assert collect_frames(tmp_path / "labels.xlsx", ORDINARY) == [75]


def test_review_page_shows_a_timecode_as_a_frame_and_preserves_the_cell(tmp_path):
    with_videos(tmp_path)
    (tmp_path / "labels.csv").write_text("video,label,contact_seconds\na.mp4,1,00:00:02:15\n")
    session = Session(tmp_path)
    assert session.shown("contact_frame", "label")[0] == (75, 1)
    session.edit("label", label=0)
    [row] = read_csv(tmp_path / "labels.csv")
    assert (row["label"], row["contact_seconds"]) == ("0", "00:00:02:15")
    session.edit("contact", frame=90)
    assert Session(tmp_path).shown("contact_frame")[0] == (90,)
    assert collect_frames(tmp_path / "labels.csv", tmp_path / "videos") == [90]
