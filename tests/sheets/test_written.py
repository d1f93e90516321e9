"""Whatever a person changed is never overwritten."""

import json
import shutil

import pytest

from tests.driving import DATA, SMALLEST, Study, read_csv, read_json, write_csv
from vivit_tackle.sheets import written
from vivit_tackle.video.digests import fingerprint

STORED = DATA / "stored"
MODEL, FINDER = f"--checkpoint={STORED}/work/run_15/fold_0", f"--finder={STORED}/work/finder"
EDITS = {
    "a frame": lambda rows, frame: [rows[0] | {frame: "3"}, *rows[1:]],
    "a flag": lambda rows, _: [
        rows[0] | {key: "0" if rows[0][key] == "1" else "1" for key in rows[0] if "label" in key},
        *rows[1:],
    ],
    "a new row": lambda rows, _: [*rows, dict.fromkeys(rows[0], "") | {"clip_filename": "other.mp4"}],
    "a deleted row": lambda rows, _: rows[1:],
    "a column": lambda rows, _: [row | {"notes": "late"} for row in rows],
}


@pytest.fixture(params=["predict", "locate", "evaluate"])
def command(request, tmp_path):
    """Its line, the sheet that it writes, and that sheet's column of frames."""
    line, out = [request.param, f"--videos={STORED}/videos"], tmp_path / "out.csv"
    return {
        "predict": ([*line, MODEL, FINDER, f"--out={out}"], out, "contact_frame"),
        "locate": ([*line, FINDER, f"--out={out}"], out, "fpoc_frame"),
        "evaluate": (
            [*line, MODEL, f"--labels={STORED}/labels.csv", f"--out={tmp_path}"],
            tmp_path / "predictions.csv",
            "contact_frame",
        ),
    }[request.param]


def test_no_edit_is_overwritten_but_a_sheet_that_was_only_sorted_and_saved_is(command, succeeds, fails):
    line, out, frame = command
    succeeds(*line)
    rows = read_csv(out)
    for name, edit in EDITS.items():
        write_csv(out, edit(rows, frame))
        edited = out.read_bytes()
        assert "is not overwritten" in fails(*line), name
        assert out.read_bytes() == edited

    def as_excel_saves(cell):
        return f"{float(cell):.9g}".replace(".", ",") if cell[:1].isdigit() else cell

    lines = [rows[0], *([as_excel_saves(cell) for cell in row.values()] for row in reversed(rows))]
    out.write_text("".join(";".join(cells) + "\n" for cells in lines))
    succeeds(*line)
    assert read_csv(out) == rows


def test_a_sheet_of_an_earlier_release_is_refused_if_it_looks_edited_and_else_kept_aside(
    command, tmp_path, succeeds, fails
):
    line, out, frame = command
    succeeds(*line)
    rows = read_csv(out)
    shutil.rmtree(tmp_path / ".vivit-tackle")
    if line[0] == "predict":
        write_csv(out, EDITS["a deleted row"](rows, frame))
        assert "is not overwritten" in fails(*line)  # its note has a digest too
        note = read_json(tmp_path / "out.about.json")
        (tmp_path / "out.about.json").write_text(json.dumps({key: note[key] for key in note.keys() - {"cells"}}))
    for name in ("a new row", "a column") if line[0] == "evaluate" else ("a flag", "a frame", "a new row"):
        write_csv(out, EDITS[name](rows, frame))
        assert "is not overwritten" in fails(*line), name
    write_csv(out, rows[::-1])
    assert "is kept as" in succeeds(*line)
    [kept] = (tmp_path / ".vivit-tackle").glob("*.csv")
    assert (read_csv(kept), read_csv(out)) == (rows[::-1], rows)


def test_in_a_work_folder_an_edited_file_stays_and_the_new_one_goes_beside_it(tmp_path, succeeds):
    study = Study(STORED, shutil.copytree(STORED / "work", tmp_path / "work"))
    lines = study.line("prepare", *SMALLEST), ["report", f"--workdir={study.workdir}"]
    files = [study.workdir / name for name in ("folds.csv", "preview.png", "report/summary.csv", "report/index.html")]
    for _ in range(2):
        printed = "".join(succeeds(*line) for line in lines)
        for path in files:
            path.write_bytes(path.read_bytes() + b"mine\n")
    for path in files:
        assert path.read_bytes().endswith(b"mine\nmine\n")
        assert path.with_stem(f"{path.stem}.new").name in printed
    assert read_csv(study.workdir / "folds.new.csv") == [
        row | {"video_fingerprint": fingerprint(study.videos / row["clip_filename"])}
        for row in read_csv(STORED / "work" / "folds.csv")
    ]


def test_a_kill_between_the_record_and_the_file_is_no_edit(tmp_path):
    path = tmp_path / "best_levels.py"
    for content in (b"first", b"second"):
        written.write(path, content)
    path.write_bytes(b"first")
    assert written.write(path, b"third") == path
