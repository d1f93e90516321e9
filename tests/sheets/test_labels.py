import csv
import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vivit_tackle import InputError, read_labels
from vivit_tackle.sheets import tables

CLEAN = "clip_filename,label,fpoc_frame,athlete\nmon/a.mp4,1,43,Zoë\nb.mp4,0,7,Ann\n"
ROWS = [("mon/a.mp4", 1, 43, "Zoë"), ("b.mp4", 0, 7, "Ann")]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv")

    return read


def plain(rows):
    return [(row.filename, row.label, row.contact_frame, row.athlete) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("43", "43.0"),
        CLEAN.replace("43", "4.30E+01"),
        CLEAN + "Total,1,50,\n# filmed from the left\n",
        CLEAN.replace(",", ";").replace("43", "43,0"),
        CLEAN.replace(",1,", ",Risky,").replace(",0,", ",SAFE,"),
        CLEAN.replace(",0,", ",\uff53\uff41\uff46\uff45,"),
        "Spring practice, by video\n\n" + CLEAN,
        "Video\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + CLEAN.splitlines()[0],
        ',File Name,SATT3 Score,Contact Frame,ATHLETE,notes\n,./mon/a.mp4,1,43,Zoë\n,b.mp4,2,7,Ann,"low,\nlate"\n',
        "fname,satt3_score,satt3_risk_binary,fpoc_frame,athlete\nmon/a.mp4,0,1,43,Zoë\nb.mp4,,0,7,Ann\n",
    ],
)
def test_a_sheet_as_people_save_it_gives_the_clean_ones_rows(text, read):
    assert plain(read(text)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_that_excel_saves(encoding, read):
    assert plain(read(CLEAN, encoding)) == ROWS


def test_a_jersey_number_is_no_remark(read):
    assert plain(read("athlete,video,label\n# 12,a.mp4,1\n")) == [("a.mp4", 1, None, "# 12")]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("Tackles")
    for row in [["Spring"], [], ["video", "label", "contact_seconds", "session"], ["a.mp4", 1.0, 1.4, 3]]:
        tab.append(row)
    tab.append(["b.mp4", None, datetime.time(0, 1, 2, 500_000), 3.0])
    book.save(tmp_path / "labels.xlsx")
    rows = read_labels(tmp_path / "labels.xlsx")
    assert [(r.row, r.label, r.contact_seconds, r.session) for r in rows] == [(4, 1, 1.4, "3"), (5, None, 62.5, "3")]

    book.copy_worksheet(tab)
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match="'Tackles' and 'Tackles Copy' each list videos"):
        read_labels(tmp_path / "labels.xlsx")


@pytest.mark.parametrize(
    ("text", "seconds"), [("1.4", 1.4), ("1,4", 1.4), ("1,4E+00", 1.4), ("0:01.4", 1.4), ("1:02:03", 3723)]
)
def test_times(text, seconds, read):
    assert read(f"video;contact_seconds\na.mp4;{text}\n")[0].contact_seconds == seconds


def test_every_bad_cell_is_listed_with_its_row(read):
    rows = [
        "a.mp4,maybe,,4",
        "b.mp4,1,3,4",
        "c.mp4,1,,4.5",
        ",1,,4",
        "e.mp4,,4,-2",
        "f.mp4,1,,1,5",
        "g.mp4,1,,1.000",
        "h.mp4,1,,1.2E+03",
    ]
    with pytest.raises(InputError) as refusal:
        read("\n".join(["video,label,satt3_score,fpoc_frame", *rows]))
    for fault in (
        "labels.csv row 2: label is 'maybe'",
        "row 3: label '1' and satt3_score '3' contradict",
        "row 4: fpoc_frame is '4.5'",
        "row 5: it names no video",
        "row 6: satt3_score is '4'",
        "row 6: fpoc_frame is '-2'",
        "row 7: it has more cells than the header",
        "row 8: fpoc_frame is '1.000'",
        "row 9: fpoc_frame is '1.2E+03'",
    ):
        assert fault in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("clip,label\na.mp4,1\n", "no header row.*clip_filename"),
        ('video,label,notes\na,1,"late\nb,0,\n', "row 2: a quote"),
        ('video,label,notes\na,1,"late\nb,0,\nc,1,"low\nd,0,\n', "row 2: a quote"),
    ],
)
def test_an_unusable_sheet_names_the_cause(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


@given(st.lists(st.text("=+-@'\",;é a1", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    tables.write_table(path, ["video", "label"], [[cell, 1] for cell in cells])
    assert not any(line.removeprefix('"')[0] in "=+-@" for line in path.read_text("utf-8").splitlines())
    assert [row.cells[0][1] for row in tables.read_table(path, ["video"], ["label"]).rows] == cells


def test_tacklenets_sheet_reads_as_it_is(shared):
    rows = read_labels(shared / "tacklenet" / "annotations_satt_fpoc.csv")
    assert (len(rows), len({row.session for row in rows})) == (737, 30)
    assert plain(rows[:2]) == [("001.mp4", 1, 43, None), ("002.mp4", 0, 55, None)]


ROW = st.tuples(
    st.sampled_from(["a.mp4", "mon/b c.MOV", "Zoë;1.mp4"]),
    st.integers(0, 1),
    st.integers(0, 10**6),
    st.sampled_from(["Ann", "Nan", 'Li, "Bo"', None]),
)


@given(
    rows=st.lists(ROW, min_size=1, max_size=6),
    order=st.permutations(range(5)),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    above=st.lists(st.sampled_from([[], ["Spring, 2026"], ["", ""]]), max_size=3),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_mix_of_ordinary_forms_gives_the_same_rows(
    tmp_path_factory, rows, order, separator, encoding, case, above, quoting
):
    path, header = (
        tmp_path_factory.getbasetemp() / "mixed.csv",
        map(case, ["file", "label", "fpoc_frame", "athlete", ""]),
    )
    lines = [
        list(header),
        *(
            [name.replace("/", "\\"), case(["safe", "risky"][label]), f"{at}.0", who, ""]
            for name, label, at, who in rows
        ),
    ]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            [*above, *([line[at] for at in order] for line in lines)]
        )
    assert plain(read_labels(path)) == rows
