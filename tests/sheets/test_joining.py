"""Rows joined to their videos: duplicate rows, a wrong video directory, and fingerprints."""

import shutil

import pytest

from tests.driving import DATA, NUMBERED, SMALLEST, Study, read_csv
from tests.reviewing import Session, with_videos
from vivit_tackle import InputError, locate, predict
from vivit_tackle.data import clips
from vivit_tackle.sheets.joining import read_rows_by_video
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.sheets.missing_videos import describe_missing_videos
from vivit_tackle.sheets.ranking import note_of, read_ranking
from vivit_tackle.sheets.splits import read_parts
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.digests import Digests, fingerprint

HEADER = "video,label,fpoc_frame,contact_seconds,athlete,athlete_x,athlete_y,capture_fps"


@pytest.fixture
def stored(tmp_path):
    return Study(shutil.copytree(DATA / "stored", tmp_path / "stored"), tmp_path / "stored" / "work")


def write_sheet(directory, *rows):
    (directory / "labels.csv").write_text("\n".join([HEADER, *(f"plain.mp4,{row}" for row in rows)]), "utf-8")
    return directory / "labels.csv"


@pytest.mark.parametrize(
    ("rows", "has_opposite_class"),
    [
        (["1,60", "0,61"], True),
        (["1,60", "0,60"], True),
        (["1,60", "1,61"], False),
        (["1,60", "0,,2.1"], True),
        (["1,,2.0", "1,,00:00:02:03"], False),
        (["1,60,,Ann", "0,70,,ann"], True),
        (["1,60,,Zo\u00eb", "0,61,,Zoe\u0308"], True),
        (["1,60,,Ann", "0,61,,"], True),
        (["1,60,,,0.5,0.5", "0,61,,,0.52,0.55"], True),
        (["1,20,,,,,240", "0,100"], True),
    ],
)
def test_rows_with_nearby_contacts_are_one_tackle(rows, has_opposite_class, tmp_path):
    sheet = write_sheet(tmp_path, *rows)
    for collection in (
        clips.collect_labelled(read_sheet(sheet), NUMBERED, "contact", Digests()),
        clips.collect_marked(read_sheet(sheet), NUMBERED),
    ):
        [problem] = collection.problems
        assert "row 3: " in problem and "listed twice, also in row 2" in problem
        assert ("opposite class" in problem) == has_opposite_class
    assert [row.row for row in read_rows_by_video(sheet, NUMBERED)["plain.mp4"]] == [2]


@pytest.mark.parametrize(
    "rows", [["1,60,,Ann", "0,61,,Bo"], ["1,60,,,0.2,0.5", "0,61,,,0.8,0.5"], ["1,60,,Ann", "0,76,,Ann"]]
)
def test_different_athletes_or_distant_contacts_are_two_tackles(rows, tmp_path):
    sheet = write_sheet(tmp_path, *rows)
    collection = clips.collect_labelled(read_sheet(sheet), NUMBERED, "contact", Digests())
    assert ([tackle.label for tackle in collection.tackles], collection.problems) == ([1, 0], ())
    assert len(read_rows_by_video(sheet, NUMBERED)["plain.mp4"]) == 2


def test_merged_duplicate_keeps_the_athlete_of_either_row(tmp_path):
    [row] = read_rows_by_video(write_sheet(tmp_path, "1,60", "1,61,,Ann"), NUMBERED)["plain.mp4"]
    assert (row.contact_frame, row.athlete) == (60, "Ann")


@pytest.mark.parametrize("command", ["prepare", "train", "fit", "train-finder", "evaluate", "predict"])
def test_wrong_video_directory_gives_one_line_that_names_the_right_one(command, stored, tmp_path, fails):
    workdir, checkpoint = f"--workdir={tmp_path / 'new'}", f"--checkpoint={stored.workdir / 'run_15'}"
    flags = {
        "fit": ["--config=run_15:tiny", f"--out={tmp_path / 'model.safetensors'}"],
        "train-finder": ["--config=finder:tiny", workdir],
        "evaluate": [checkpoint, f"--out={tmp_path / 'scores'}"],
        "predict": [checkpoint, f"--out={tmp_path / 'ranked.csv'}"],
    }.get(command, ["--config=run_15:tiny", workdir])
    output = fails(command, f"--labels={stored.labels}", f"--videos={stored.inputs}", *flags)
    [line] = (line for line in output.splitlines() if "drill_" in line)
    assert "No row of" in line and f"Did you mean --videos={stored.videos}?" in line


def test_many_missing_videos_share_one_problem(stored):
    for path in sorted(stored.videos.iterdir())[2:]:
        path.unlink()
    [problem] = clips.collect_marked(read_sheet(stored.labels), stored.videos).problems
    assert "10 of the 12 rows" in problem and "drill_003.mp4 (row 4)" in problem


def test_contacts_from_locate_do_not_apply_to_other_videos_with_the_same_names(stored, tmp_path):
    monday, tuesday, sheet = tmp_path / "a" / "monday", tmp_path / "b" / "tuesday", tmp_path / "found.csv"
    for directory, source in ((monday, "drill_001.mp4"), (tuesday, "drill_002.mp4")):
        directory.mkdir(parents=True)
        shutil.copy(stored.videos / source, directory / "clip.mp4")
    locate(finder=stored.workdir, videos=monday, out=sheet)
    [row] = read_csv(sheet)
    assert row["video_fingerprint"] == fingerprint(monday / "clip.mp4")
    sheet.write_text(sheet.read_text("utf-8").replace(f"clip.mp4,{row['fpoc_frame']},", "clip.mp4,3,"), "utf-8")

    def predict_frames(videos, **options):
        ranking = predict(checkpoint=stored.workdir / "run_15", videos=videos, **options)
        return [tackle.contact_frame for tackle in ranking]

    assert predict_frames(monday, labels=sheet, out=tmp_path / "ranked.csv") == [3]
    assert predict_frames(tuesday, labels=sheet, finder=stored.workdir) == predict_frames(
        tuesday, finder=stored.workdir
    )
    for labels in (sheet, tmp_path / "ranked.csv"):
        with pytest.raises(InputError, match="do not match the rows' video_fingerprint"):
            predict_frames(tuesday, labels=labels)
    note_of(tmp_path / "ranked.csv").unlink()
    assert read_ranking(tmp_path / "ranked.csv").fingerprints == {"clip.mp4": row["video_fingerprint"]}


def test_sheets_of_a_study_have_fingerprints(stored, tmp_path, succeeds):
    succeeds(*stored.line("train", *SMALLEST))
    paths = [f"--labels={stored.labels}", f"--videos={stored.videos}", f"--out={tmp_path / 'scores'}"]
    succeeds("evaluate", f"--checkpoint={stored.workdir / 'run_15'}", *paths)
    for sheet in (
        stored.workdir / "folds.csv",
        stored.workdir / "run_15/fold_1/predictions.csv",
        tmp_path / "scores/predictions.csv",
    ):
        rows = read_csv(sheet)
        assert rows and all(
            row["video_fingerprint"] == fingerprint(stored.videos / row["clip_filename"]) for row in rows
        )


def test_marking_a_contact_on_the_page_adds_fingerprints_to_a_users_sheet(tmp_path):
    with_videos(tmp_path)
    (tmp_path / "labels.csv").write_text("video,athlete\na.mp4,Ann\nb.mp4,Bo\n")
    session = Session(tmp_path)
    assert (tmp_path / "labels.csv").read_text() == "video,athlete\na.mp4,Ann\nb.mp4,Bo\n"
    session.edit("contact", frame=30)
    assert [row["video_fingerprint"] for row in read_csv(tmp_path / "labels.csv")] == [
        fingerprint(NUMBERED / "plain.mp4")
    ] * 2


def test_split_row_applies_only_to_the_video_with_its_fingerprint(tmp_path):
    path = tmp_path / "splits.csv"
    path.write_text("video,split,video_fingerprint\na.mp4,train,v1\na.mp4,val,v2\nb.mp4,test,NA\n")
    assert read_parts(path, ["a.mp4", "a.mp4", "b.mp4"], ["v2", "v1", "v3"]) == [1, 0, 2]
    with pytest.raises(InputError, match=r"no split for: a\.mp4.*video_fingerprint"):
        read_parts(path, ["a.mp4"], ["v4"])


def test_one_reused_name_is_enough_to_report_the_fingerprint_as_the_cause(tmp_path):
    (tmp_path / "0.mp4").write_bytes(b"another day")
    rows = [Tackle(f"{index}.mp4", fingerprint="v0", row=index + 2) for index in range(4)]
    assert "video_fingerprint" in describe_missing_videos(tmp_path / "labels.csv", tmp_path, rows, len(rows))
