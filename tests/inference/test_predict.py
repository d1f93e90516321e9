import re
import shutil

import av
import cv2
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import _sigmoid_calibration

from tests.driving import NUMBERED, ORDINARY, numbers, read_csv, read_json, remade, write_csv
from tests.reviewing import Session
from vivit_tackle import evaluate, load_model, locate, read_window
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.data.clips import collect_marked
from vivit_tackle.finder import recordings
from vivit_tackle.inference import explain, predict, ranker
from vivit_tackle.scoring import calibration
from vivit_tackle.sheets.labels import read_sheet
from vivit_tackle.video.explanation import read_overlay
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window


@pytest.fixture
def videos(demo, tmp_path):
    (tmp_path / "videos" / "monday").mkdir(parents=True)
    shutil.copy(demo / "today" / "clip_12.mp4", tmp_path / "videos" / "monday" / "=risky.MP4")
    shutil.copy(demo / "today" / "clip_08.mp4", tmp_path / "videos" / "safe.mp4")
    return tmp_path / "videos"


@pytest.fixture
def line(demo, videos, tmp_path):
    def line(*more, finder=True):
        paths = [f"--checkpoint={demo / 'run_15'}", f"--videos={videos}", f"--out={tmp_path / 'ranked.csv'}"]
        return ["predict", *paths, *([f"--finder={demo / 'finder'}"] if finder else []), *more]

    return line


def held_out(demo, column):
    return np.array(
        [row[column] for path in sorted(demo.glob("run_15/*/predictions.csv")) for row in read_csv(path)], float
    )


def test_a_folder_as_people_have_it_is_ranked_and_a_bad_video_fails_only_its_row(demo, videos, line, tmp_path, fails):
    shutil.copy(demo / "today" / "idle.mp4", videos)
    (videos / "__MACOSX").mkdir()
    (videos / "monday" / "loop").symlink_to(videos)
    for name in ("broken.mov", "._safe.mp4", ".DS_Store", "Thumbs.db", "safe.THM", "notes.txt", "__MACOSX/safe.mp4"):
        (videos / name).write_text("no video")
    assert "broken.mov is damaged" in fails(*line())
    assert (tmp_path / "ranked.csv").read_text("utf-8").splitlines()[0] == (
        "\ufeffclip_filename,contact_frame,contact_seconds,prob_risky,calibrated_risk,spread,pred_label,athlete,session,"
        "explanation,error,warning,video_fingerprint"
    )
    rows = read_csv(tmp_path / "ranked.csv")
    expected = [("monday/=risky.MP4", "1"), ("safe.mp4", "0"), ("broken.mov", ""), ("idle.mp4", "")]
    assert [(row["clip_filename"], row["pred_label"]) for row in rows] == expected
    assert float(rows[0]["contact_seconds"]) == pytest.approx(int(rows[0]["contact_frame"]) / 30, abs=1e-3)


def test_no_tackle_is_no_failure_and_the_end_tells_the_held_out_errors(demo, line, succeeds):
    printed = " ".join(succeeds(*line(f"--videos={demo / 'today' / 'idle.mp4'}")).split())
    labels, flagged = held_out(demo, "label"), held_out(demo, "pred_label")
    assert f"missed {np.sum(labels > flagged)} of {labels.sum():.0f} risky" in printed
    assert f"flagged {np.sum(labels < flagged)} of {np.sum(labels == 0)} safe" in printed


def test_the_sheets_contact_wins_and_its_names_carry_over(videos, line, tmp_path, succeeds):
    (tmp_path / "sheet.csv").write_text(
        "video;contact_seconds;athlete;session\nSAFE;0,5;=Ann;mon\nsafe;2;Bo;mon\nmonday\\=risky.mp4;;Cy;tue\nold.mp4;1;;\n"
    )
    assert "old.mp4" in succeeds(*line(f"--labels={tmp_path / 'sheet.csv'}"))
    rows = {row["athlete"]: row for row in read_csv(tmp_path / "ranked.csv")}
    assert {name: row["session"] for name, row in rows.items()} == {"'=Ann": "mon", "Bo": "mon", "Cy": "tue"}
    assert (rows["'=Ann"]["contact_frame"], rows["Bo"]["contact_frame"], rows["Cy"]["pred_label"]) == ("15", "60", "1")

    succeeds(*line(f"--labels={tmp_path / 'sheet.csv'}", f"--videos={videos / 'monday' / '=risky.MP4'}"))
    assert [row["athlete"] for row in read_csv(tmp_path / "ranked.csv")] == ["Cy"]


def test_no_row_of_the_sheet_is_dropped_and_a_dismissed_guess_stays_away(demo, videos, line, tmp_path, fails, succeeds):
    [guess] = (row["contact_frame"] for row in read_csv(demo / "ranked.csv") if row["clip_filename"] == "clip_12.mp4")
    rows = f"safe.mp4,40,,Ann\nsafe.mp4,,,Bo\nmonday/=risky.MP4,,{guess},Cy\n=risky.MP4,9,,Di\n".replace("\n=", "\n'=")
    (tmp_path / "sheet.csv").write_text(f"video,fpoc_frame,pred_fpoc_frame,athlete\n{rows}")
    assert "Row 3 of the sheet has no contact" in fails(*line(f"--labels={tmp_path / 'sheet.csv'}", finder=False))
    succeeds(*line(f"--labels={tmp_path / 'sheet.csv'}"))
    errors = {row["athlete"]: row["error"][:5] for row in read_csv(tmp_path / "ranked.csv")}
    assert errors == {"Ann": "", "Bo": "no ta", "Cy": "no ta"}
    succeeds(*line(f"--labels={tmp_path / 'sheet.csv'}", f"--videos={videos / 'monday' / '=risky.MP4'}"))
    assert [row["athlete"] for row in read_csv(tmp_path / "ranked.csv")] == ["Cy"]


def test_predict_and_evaluate_give_the_same_probabilities(demo, videos, line, tmp_path, succeeds):
    marks = {"safe.mp4": 40, "monday/=risky.MP4": 30}
    write_csv(tmp_path / "sheet.csv", [{"video": name, "label": 1, "fpoc_frame": at} for name, at in marks.items()])
    succeeds("evaluate", *line(f"--labels={tmp_path / 'sheet.csv'}", f"--out={tmp_path / 'scores'}", finder=False)[1:])
    succeeds(*line(f"--labels={tmp_path / 'sheet.csv'}", finder=False))
    ranked = {row["clip_filename"]: row for row in read_csv(tmp_path / "ranked.csv")}
    for row in read_csv(tmp_path / "scores" / "predictions.csv"):
        assert row["prob_risky"] == ranked[row["clip_filename"]]["prob_risky"]

    members = map(load_model, demo.glob("run_15/fold_*"))
    clip = read_window(videos / "safe.mp4", 40)[None]
    each = [scipy.special.softmax(member.logits(clip)[0])[1] for member in members]
    assert float(ranked["safe.mp4"]["spread"]) == pytest.approx(np.std(each), abs=1e-6)
    slope, intercept = _sigmoid_calibration(scipy.special.logit(held_out(demo, "prob_risky")), held_out(demo, "label"))
    expected = scipy.special.expit(-(slope * scipy.special.logit(np.mean(each)) + intercept))
    assert float(ranked["safe.mp4"]["calibrated_risk"]) == pytest.approx(expected, abs=1e-3)


def test_recall_moves_the_threshold(demo, line, tmp_path, succeeds):
    risky = np.sort(held_out(demo, "prob_risky")[held_out(demo, "label") == 1])
    assert "missed 0 of" in succeeds(*line("--recall=1"))
    assert read_json(tmp_path / "ranked.about.json")["threshold"] == risky[0]
    assert "flags fewer tackles" in succeeds(*line("--recall=0.01"))
    flags = [
        (float(row["prob_risky"]) >= risky[-1], row["pred_label"] == "1") for row in read_csv(tmp_path / "ranked.csv")
    ]
    assert flags == [(False, False)] * 2


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.floats(0.01, 1))
def test_the_threshold_for_a_recall_is_the_highest_that_reaches_it(scores, recall):
    threshold = calibration.threshold_for(np.array(scores), recall)
    assert np.mean(np.greater(scores, threshold)) < recall <= np.mean(np.greater_equal(scores, threshold)) + 1e-9


def test_scores_that_rank_the_wrong_way_are_calibrated_to_the_base_rate():
    curve = calibration.Platt.fit(np.array([1, 1, 0, 0]), np.array([0.1, 0.2, 0.8, 0.9]))
    assert curve(0.05) == curve(0.95) == pytest.approx(0.5)


def test_slow_motion_that_was_saved_stretched_scores_as_the_plain_video(demo, videos, line, tmp_path, succeeds, ffmpeg):
    remade(
        tmp_path / "slow.mp4", "-vf", "setpts=4*PTS", "-r", "30", "-crf", "10", source=videos / "monday" / "=risky.MP4"
    )
    succeeds(*line())
    plain = read_csv(tmp_path / "ranked.csv")[0]
    succeeds(*line(f"--videos={tmp_path / 'slow.mp4'}", "--capture_fps=120"))
    [slow] = read_csv(tmp_path / "ranked.csv")
    assert int(slow["contact_frame"]) == pytest.approx(4 * int(plain["contact_frame"]), abs=4)
    assert float(slow["contact_seconds"]) == pytest.approx(int(slow["contact_frame"]) / 30, abs=1e-3)
    assert float(slow["prob_risky"]) == pytest.approx(float(plain["prob_risky"]), abs=0.05)
    assert numbers(Video(NUMBERED / "plain.mp4", 120).clip(70, Window())) == list(range(10, 138, 4))

    # The rate goes from the list through the page to the sheet, where every command reads it.
    (tmp_path / "slow.mp4").rename(videos / "slow.mp4")
    session = Session(tmp_path, ranked=(tmp_path / "ranked.csv").read_text("utf-8-sig"))
    session.edit("label", tackle=2, label=1)
    data = {"videos": videos, "labels": tmp_path / "labels.csv"}
    assert read_csv(data["labels"])[0]["capture_fps"] == "120"
    succeeds(*line(f"--labels={data['labels']}"))
    scores = {row["clip_filename"]: row["prob_risky"] for row in read_csv(tmp_path / "ranked.csv")}
    assert (scores["slow.mp4"], scores["monday/=risky.MP4"]) == (slow["prob_risky"], plain["prob_risky"])
    assert locate(finder=demo, **data)[-1].contact_frame == int(slow["contact_frame"])
    for finder in (None, demo):
        [tackle] = evaluate(checkpoint=demo / "run_15", finder=finder, **data).tackles
        assert tackle.prob_risky == float(slow["prob_risky"])
    [recording] = recordings.survey(collect_marked(read_sheet(data["labels"]), videos))
    assert recording.contacts == pytest.approx([int(plain["contact_frame"])], abs=1)


def test_an_explanation_is_a_clip_for_browsers_that_is_never_taken_for_a_video(videos, line, succeeds):
    for _ in range(2):
        succeeds(*line("--explain", f"--out={videos / 'ranked.csv'}"))
    first, _ = read_csv(videos / "ranked.csv")
    with av.open(videos / first["explanation"]) as clip:
        stream = clip.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, stream.frames) == ("h264", "yuv420p", 32)
        assert (codec.width, codec.height) == (640, 480)
    assert read_overlay(videos / first["explanation"], None, "risky").frames[15] == int(first["contact_frame"])


@pytest.mark.parametrize("hidden_by", ["grey", "blur"])
def test_hiding_what_an_explanation_marks_changes_the_score_more_than_hiding_at_random(hidden_by, demo):
    ensemble, rng, wins = load_model(demo / "run_15"), np.random.default_rng(0), []
    new = [(demo / "today" / row["clip_filename"], row["contact_frame"]) for row in read_csv(demo / "ranked.csv")[:-1]]
    known = [(demo / "videos" / row["clip_filename"], row["fpoc_frame"]) for row in read_csv(demo / "labels.csv")]
    for path, contact in new + known:
        clip = Video(path).clip(int(contact), ensemble.training.window)
        score = ensemble.probabilities(Sight(clip)).mean()
        verdict = "risky" if score >= ensemble.training.threshold else "safe"
        heat = explain.explain(ensemble.reasons(Sight(clip)), verdict, None).heat
        blurred = cv2.GaussianBlur(clip.mean(axis=0), (0, 0), clip.shape[1] / 6)
        marked = heat >= np.percentile(heat, 90)
        changes = []
        for tiles in [marked, *(rng.permuted(marked.ravel()).reshape(marked.shape) for _ in range(10))]:
            mask = np.kron(tiles, np.ones(ensemble.members[0].architecture.tubelet))[..., None]
            hidden = np.where(mask, 128 if hidden_by == "grey" else blurred, clip).astype(np.uint8)
            changes.append(abs(ensemble.probabilities(Sight(hidden)).mean() - score))
        wins.append(changes[0] > np.mean(changes[1:]))
    assert len(wins) == 160 and np.mean(wins) >= 0.9


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--recall=90"], "is no share"),
        (["--capture_fps=0"], "give a rate"),
        (["--videos=nowhere"], "no such file or folder"),
        (["--finder=."], "holds no finder"),
        (["--out=ranked.xlsx"], "ends in .csv"),
    ],
)
def test_a_wrong_flag_says_how_to_mend_it(more, message, line, fails):
    assert message in fails(*line(*more))


def test_out_never_overwrites_a_users_file(videos, line, tmp_path, succeeds, fails):
    assert "Give --finder, or --labels" in fails(*line(finder=False))
    succeeds(*line())
    assert "would overwrite the --labels" in fails(*line(f"--labels={tmp_path / 'ranked.csv'}"))
    write_csv(tmp_path / "ranked.csv", [row | {"athlete": "Ann"} for row in read_csv(tmp_path / "ranked.csv")])
    assert "filled in or corrected" in fails(*line())
    (tmp_path / "own.csv").write_text("clip_filename,label\nsafe.mp4,0\n")
    assert "did not write" in fails(*line(f"--out={tmp_path / 'own.csv'}"))
    assert "not a CSV file" in fails(*line(f"--out={videos / 'safe.mp4'}"))
    assert read_csv(tmp_path / "own.csv") == [{"clip_filename": "safe.mp4", "label": "0"}]


def test_names_that_are_typed_into_the_list_while_predict_runs_are_kept(line, tmp_path, succeeds, fails, monkeypatch):
    succeeds(*line())
    typed, search = [row | {"athlete": "Ann"} for row in read_csv(tmp_path / "ranked.csv")], ranker.search_video
    monkeypatch.setattr(
        ranker, "search_video", lambda *args: write_csv(tmp_path / "ranked.csv", typed) or search(*args)
    )
    assert "filled in or corrected" in fails(*line())
    assert read_csv(tmp_path / "ranked.csv") == typed


def test_a_model_of_whole_clips_needs_no_contact(study, videos, line, tmp_path, succeeds):
    succeeds(*study.line("train", "--fold=0", "--config.window=whole", "--config.epochs=1"))
    succeeds(*line(f"--checkpoint={study.workdir / 'run_15'}", "--explain", finder=False))
    rows = read_csv(tmp_path / "ranked.csv")
    assert [(row["contact_frame"], row["spread"], row["error"]) for row in rows] == [("", "0.0", "")] * 2


def test_evaluate_with_a_finder_counts_a_lost_tackle_as_missed(demo, videos, line, tmp_path, succeeds):
    shutil.copy(demo / "today" / "idle.mp4", videos)
    shutil.copy(demo / "today" / "long_recording.mp4", videos)
    succeeds(*line(f"--videos={videos / 'long_recording.mp4'}"))
    found = read_csv(tmp_path / "ranked.csv")[:3]
    rows = [
        {"video": "long_recording", "label": r["pred_label"], "fpoc_frame": int(r["contact_frame"]) + 3} for r in found
    ]
    write_csv(tmp_path / "sheet.csv", [*rows, {"video": "idle.mp4", "label": 1, "fpoc_frame": 40}])
    evaluate = ["evaluate", *line(f"--labels={tmp_path / 'sheet.csv'}", f"--out={tmp_path / 'scores'}")[1:]]
    assert "missed 1 of 4 tackles" in succeeds(*evaluate)
    result, scored = read_json(tmp_path / "scores" / "result.json"), read_csv(tmp_path / "scores" / "predictions.csv")
    assert [row["prob_risky"] for row in scored] == [*(row["prob_risky"] for row in found), "0.0"]
    assert (result["risky_recall"], result["marked_contact"]["safe_recall"]) == (0.5, 1)
    assert [result["finder"][key] for key in ("within_2", "within_5", "extra_contacts")] == [0, 0.75, 1]

    write_csv(tmp_path / "sheet.csv", [rows[0], *(row | {"label": ""} for row in rows[1:])])
    assert "found 1 that the sheet lacks" in succeeds(*evaluate)
    assert read_csv(tmp_path / "scores" / "predictions.csv")[0]["contact_frame"] == found[0]["contact_frame"]

    (tmp_path / "sheet.csv").write_text("video,label\nsafe.mp4,0\nmonday/=risky.MP4,1\n")
    succeeds(*evaluate)
    result = read_json(tmp_path / "scores" / "result.json")
    assert (result["accuracy"], result["marked_contact"]) == (1, None)


def test_a_marked_recording_is_still_searched_and_marks_and_removals_stay(demo, line, tmp_path, succeeds):
    recording, sheet = demo / "today" / "long_recording.mp4", tmp_path / "sheet.csv"
    a, b, c, d = (tackle.contact_frame for tackle in locate(finder=demo, videos=recording))

    def listed(rows):
        sheet.write_text(
            "video,fpoc_frame,pred_fpoc_frame,athlete\n" + "".join(f"{recording.name},{x}\n" for x in rows)
        )
        succeeds(*line(f"--videos={recording}", f"--labels={sheet}"))
        return {int(row["contact_frame"]): row["athlete"] for row in read_csv(tmp_path / "ranked.csv")}

    assert listed([f"{a + 4},,Ann"]) == {a + 4: "Ann", b: "", c: "", d: ""}
    assert listed([f"{a + 4},,Ann", f",{c - 2},", ",,Bo"]) == {a + 4: "Ann", b: "Bo", d: "Bo"}
    assert listed([f"{b + 1},{d + 2},"]) == {a: "", b + 1: "", c: ""}  # it was moved from its guess


@pytest.mark.parametrize("bad", ["soon,,", "40,maybe,", "40,,fast"])
def test_a_bad_cell_costs_only_its_row(bad, line, tmp_path, fails):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"video,fpoc_frame,label,capture_fps\nsafe.mp4,{bad}\nsafe.mp4,50,,30\nmonday/=risky.MP4,36\n,3\n")
    message = fails(*line(f"--labels={sheet}", finder=False))
    assert "row 2:" in message and "row 5: it names no video" in message
    rows = read_csv(tmp_path / "ranked.csv")
    assert {(row["contact_frame"], bool(row["prob_risky"]), "row 2:" in row["error"]) for row in rows} == {
        ("36", True, False),
        ("50", True, False),
        ("", False, True),
    }


def test_a_bad_rows_tackle_does_not_come_back_under_another_name(demo, tmp_path):
    recording, sheet = demo / "today" / "long_recording.mp4", tmp_path / "sheet.csv"
    a, b, c, d = (tackle.contact_frame for tackle in locate(finder=demo, videos=recording))
    rows = (f"{a + 12},riksy,{a},Cy", f"{b},1,,Bo", f"{c},0,,Bo")
    sheet.write_text(
        "video,fpoc_frame,label,pred_fpoc_frame,athlete\n" + "".join(f"{recording.name},{x}\n" for x in rows)
    )
    ranked = predict.predict(checkpoint=demo / "run_15", finder=demo, videos=recording, labels=sheet)
    assert {each.contact_frame: each.athlete for each in ranked} == {b: "Bo", c: "Bo", d: None, None: "Cy"}


def test_a_video_in_which_nothing_is_found_keeps_its_rate_for_whoever_marks_it(demo, videos, line, tmp_path, succeeds):
    shutil.copy(demo / "today" / "idle.mp4", videos)
    assert locate(finder=demo, videos=videos / "idle.mp4", capture_fps=120)[0].capture_fps == 120
    succeeds(*line(f"--videos={videos / 'idle.mp4'}", "--capture_fps=120"))
    Session(tmp_path, ranked=(tmp_path / "ranked.csv").read_text("utf-8-sig")).edit("contact", frame=9)
    assert read_csv(tmp_path / "labels.csv")[0]["capture_fps"] == "120"


def test_the_command_and_the_page_show_one_number_with_its_name(videos, line, tmp_path, succeeds):
    printed = succeeds(*line())
    shown = Session(tmp_path, ranked=(tmp_path / "ranked.csv").read_text("utf-8-sig")).shown("guess")
    for row, (guess,) in zip(read_csv(tmp_path / "ranked.csv"), shown, strict=True):
        assert guess["risk"] == f"risk {round(100 * float(row['calibrated_risk']))}%"
        assert re.search(f"{guess['risk']} +{row['clip_filename']}", printed)
        assert f"{float(row['prob_risky']):.2f}" not in printed


def test_times_are_read_and_written_as_a_player_shows_them(videos, line, tmp_path, succeeds):
    shutil.copy(ORDINARY / "starts_late.mp4", videos)
    (tmp_path / "sheet.csv").write_text("video,contact_seconds\nstarts_late.mp4,2.5\n")
    succeeds(*line(f"--videos={videos / 'starts_late.mp4'}", f"--labels={tmp_path / 'sheet.csv'}", finder=False))
    [row] = read_csv(tmp_path / "ranked.csv")
    assert row["contact_frame"] in ("45", "46") and float(row["contact_seconds"]) == pytest.approx(2.5, abs=0.02)
    session = Session(tmp_path, "sheet.csv", (tmp_path / "ranked.csv").read_text("utf-8-sig"))
    [tackle] = (each for each in session.state["tackles"] if each["video"] == "starts_late.mp4")
    assert session.call("GET", f"videos/{tackle['key']}")["times"][45] == pytest.approx(2.5, abs=1 / 30)
    session.edit("contact", ids=[tackle["id"]], frame=60)
    assert float(read_csv(tmp_path / "sheet.csv")[0]["contact_seconds"]) == pytest.approx(3, abs=1 / 30)


def test_a_lists_names_are_in_order_of_time_outlast_a_rerun_and_stay_off_another_days_videos(demo, tmp_path):
    for day, source in (("monday", "long_recording.mp4"), ("tuesday", "clip_01.mp4")):
        (tmp_path / day).mkdir()
        shutil.copy(demo / "today" / source, tmp_path / day / "a.mp4")
    (tmp_path / "roster.csv").write_text("video,athlete\n" + "".join(f"a.mp4,{name}\n" for name in "ABCD"))

    def names(day, **more):
        ranked = predict.predict(
            checkpoint=demo / "model.safetensors", videos=tmp_path / day, out=tmp_path / "ranked.csv", **more
        )
        return [each.athlete for each in sorted(ranked, key=lambda each: each.contact_frame)]

    assert names("monday", labels=tmp_path / "roster.csv") == names("monday") == list("ABCD")
    session = Session(tmp_path, videos="monday", ranked="")
    monday = session.shown("contact_frame", "athlete", "risk")
    assert names("tuesday") == [None]
    assert "not here: a.mp4" in session.load()["notices"][0]
    assert session.shown("contact_frame", "athlete", "risk") == monday
    assert Session(tmp_path, videos="tuesday", ranked="").shown("risk")[-1][0] is not None
