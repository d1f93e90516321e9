"""The review page, in real browsers."""

import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browsing import canvas, opened, press, saved, status
from tests.driving import NUMBERED, numbers, read_csv, read_json
from tests.reviewing import Spreadsheet
from vivit_tackle import read_labels, read_window
from vivit_tackle.video.video import Video


@pytest.fixture
def today(visit, demo, tmp_path):
    flags = f"--videos={demo / 'today'}", f"--predictions={demo / 'ranked.csv'}", f"--labels={tmp_path / 'new.csv'}"
    return opened(visit(*flags))


def test_the_whole_loop_from_the_riskiest_tackle_to_training(today, demo, tmp_path, succeeds):
    ranked = read_csv(demo / "ranked.csv")
    name, contact = ranked[0]["clip_filename"], int(ranked[0]["contact_frame"])
    expect(today.locator("#list b")).to_have_text([row["clip_filename"] for row in ranked])
    expect(today.locator("#main-screen figcaption")).to_contain_text(name)
    expect(today.locator("#list img").nth(3)).to_have_js_property("naturalWidth", 192)
    expect(today.locator("#reliability")).to_contain_text("of 51 risky tackles")
    expect(status(today)).to_contain_text("before contact")  # it has played on, and looped

    press(today, "h", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft", frame=contact + 2)
    assert not (tmp_path / "new.csv").exists()
    press(today, "c", "1")
    saved(today)
    today.reload()
    expect(today.locator("#contact")).to_have_text(f"At frame {contact + 2}.")
    expect(today.locator("[data-do=score1]")).to_have_attribute("aria-pressed", "true")
    labelled = [row for row in read_labels(tmp_path / "new.csv") if row.label is not None]
    assert [(row.filename, row.contact_frame, row.label) for row in labelled] == [(name, contact + 2, 1)]

    for _ in range(11):
        press(today, "ArrowDown")
        press(opened(today), "y")
    saved(today)
    inputs = [f"--labels={tmp_path / 'new.csv'}", f"--videos={demo / 'today'}", f"--workdir={tmp_path / 'out'}"]
    settings = ["--config=run_15:tiny", "--config.epochs=1", "--config.num_folds=2", "--config.group_by=athlete"]
    printed = succeeds("train", *inputs, *settings)
    assert "12 clips: 5 risky and 7 safe" in printed
    rest = sum(row["clip_filename"] == "long_recording.mp4" for row in ranked[12:])
    assert (f"{rest} rows have no label yet" if rest else "12 clips") in printed


def test_adding_and_removing_keep_ones_place_even_when_keys_outrun_the_server(today, demo, tmp_path):
    ranked, held = read_csv(demo / "ranked.csv"), []
    contact = int(ranked[0]["contact_frame"])
    press(today, "e", "h", *["ArrowRight"] * 5, frame=contact + 5)
    today.route("**/api/edit*", lambda route: held.append(route), times=1)
    press(today, "a", "r", "n", *"Ross")
    expect(today.locator("#saving")).to_have_text("Saving…")
    held[0].continue_()
    expect(today.locator("#list li").nth(1)).to_contain_text("risky")
    press(today, "Enter")
    expect(today.locator("#list [aria-current=true]")).to_contain_text("Ross")
    rows = [(row.contact_frame, row.label, row.athlete) for row in read_labels(tmp_path / "new.csv")]
    assert (contact, None, ranked[0]["athlete"]) in rows
    assert [row for row in rows if row[1] is not None] == [(contact + 5, 1, "Ross")]

    for following in ranked[1:3]:
        today.wait_for_timeout(600)  # sooner, it would be taken for a double press
        press(today, "x")
        expect(today.locator("#list [aria-current=true] b")).to_have_text(following["clip_filename"])
        expect(status(today)).to_contain_text(f"Frame {following['contact_frame']} ·")


def test_filters_and_each_athletes_share(today, demo):
    ranked = [row for row in read_csv(demo / "ranked.csv") if row["athlete"] == "athlete_05"]
    expect(today.locator("#shares tr", has_text="athlete_05")).to_contain_text("1 of 4, 25%")
    today.select_option("#by-athlete", "athlete_05")
    expect(today.locator("#list b")).to_have_text([row["clip_filename"] for row in ranked])
    today.check("#only-flagged")
    expect(today.locator("#list li")).to_have_count(1)
    opened(today).click("[data-do=risky]")
    saved(today)
    today.reload()
    expect(today.locator("#list li")).to_have_count(1)
    today.check("#only-unlabelled")
    expect(today.locator("#list li")).to_have_count(0)
    expect(today.locator("#labelling")).to_be_hidden()


def test_the_page_draws_the_tint_that_predict_drew(today, demo):
    row = read_csv(demo / "ranked.csv")[0]
    frames = range(int(row["contact_frame"]) - 15, int(row["contact_frame"]) + 17)
    baked = np.array(list(Video(demo / row["explanation"]).pictures(range(32), 256)), float)
    plain = np.array(list(Video(demo / "today" / row["clip_filename"]).pictures(frames, 256)))
    bare = np.square(plain - baked)[:, 20:].mean(axis=(1, 2, 3))
    today.locator("#scrub").fill(str(frames[bare.argmax()]))
    press(today, "e", frame=frames[bare.argmax()])
    expect(status(today)).to_contain_text("what looks risky")
    drawn = cv2.resize(canvas(today), (256, 192), interpolation=cv2.INTER_AREA)
    assert np.square(drawn - baked[bare.argmax()])[20:].mean() < bare.max() / 3


def test_two_tackles_align_at_contact(today, demo):
    first, second = (int(row["contact_frame"]) for row in read_csv(demo / "ranked.csv")[0:6:5])
    press(today, "h", "ArrowLeft", frame=first - 1)
    plain = canvas(today)
    press(today, "p")
    today.locator("#list button").nth(5).click()
    expect(status(today)).to_contain_text(f"Frame {second} ·")
    press(today, "ArrowLeft", frame=second - 1)
    expect(status(today, "pinned")).to_contain_text(f"Frame {first - 1} ·")
    np.testing.assert_array_equal(canvas(today, "pinned"), plain)


def test_frame_n_on_the_page_is_the_contact_frame_of_read_window(visit, tmp_path):
    expected = read_json(NUMBERED / "expected.json")
    rows = "".join(f"{name},{each['contact_frame']}\n" for name, each in expected.items())
    (tmp_path / "labels.csv").write_text(f"video,fpoc_frame\n{rows}")
    page = opened(visit(f"--videos={NUMBERED}", f"--labels={tmp_path / 'labels.csv'}"))
    press(page, "h")
    for name, each in expected.items():
        page.get_by_title(name, exact=True).click()
        expect(page.locator("#main-screen figcaption")).to_have_text(name)
        frame, key = each["contact_frame"], "ArrowLeft" if each["contact_frame"] > 9 else "ArrowRight"
        for keys in ([], [key], [key] * 8):
            frame += len(keys) * (1 if key == "ArrowRight" else -1)
            press(page, *keys, frame=frame)
            shown = canvas(page)
            assert numbers(shown[None]) == numbers(read_window(NUMBERED / name, frame)[15:16]), name
            assert shown[-9, 9].argmax() == 0, name  # upright: red at the lower left


def test_by_mouse_tackles_are_added_named_removed_and_brought_back_and_names_stay_text(visit, tmp_path):
    name, athlete = "<img src=x onerror=alert(1)>.mp4", "<script>alert(2)</script>"
    shutil.copy(NUMBERED / "plain.mp4", tmp_path / name)
    page = opened(visit(f"--videos={tmp_path}"), name)
    expect(page.locator("#guess")).to_be_hidden()
    page.click("[data-do=safe]")
    expect(page.locator("#problem")).to_contain_text("Mark the contact first")

    for frame, action in ((20, "contact"), (110, "add")):
        page.locator("#scrub").fill(str(frame))
        press(page, frame=frame)
        page.click(f"[data-do={action}]")
        expect(page.locator("#contact")).to_have_text(f"At frame {frame}.")
    page.locator("#athlete").press_sequentially(athlete)
    page.locator("#list button").first.click()  # leaving the field saves it, for the tackle that was open
    expect(page.locator("#list li").last).to_contain_text(athlete)
    opened(page).click("[data-do=remove]")
    expect(page.locator("#list li")).to_have_count(1)
    page.click("#undo")
    expect(page.locator("#contact")).to_have_text("At frame 20.")
    assert [(row.contact_frame, row.athlete) for row in read_labels(tmp_path / "labels.csv")] == [
        (20, None),
        (110, athlete),
    ]

    for view in ("athletes", "library", "handout&all=1"):
        page.goto(f"{page.address}#view={view}")
        expect(page.locator("main:visible")).to_contain_text(name if view == "library" else athlete)
    page.click("#tabs [data-view=tackles]")
    opened(page, name)
    page.server.kill()
    page.server.wait()
    page.click("[data-do=risky]")
    expect(page.locator("#saving")).to_have_text("Not saved")
    expect(page.locator("[data-do=risky]")).to_have_attribute("aria-pressed", "false")


def test_what_the_model_is_unsure_of_is_never_offered_as_safe(visit, tmp_path):
    shutil.copy(NUMBERED / "plain.mp4", tmp_path / "a.mp4")
    rows = "a.mp4,10,0.4,0,\na.mp4,70,0.1,,It is odd.\n"
    (tmp_path / "ranked.csv").write_text("clip_filename,contact_frame,prob_risky,pred_label,warning\n" + rows)
    page = visit(f"--videos={tmp_path}", f"--predictions={tmp_path / 'ranked.csv'}")
    expect(page.locator("#list .risk")).to_have_text(["unsure", "score 0.40"])
    expect(page.locator("#verdict")).to_have_text("Unsure: judge this one yourself. It is odd.")
    expect(page.locator("#agree")).to_be_hidden()
    page.check("#only-flagged")
    expect(page.locator("#list .risk")).to_have_text(["unsure"])


def test_a_name_that_is_typed_without_enter_outlasts_a_reload_and_a_closed_tab(three, visit):
    press(three, "n", *"Ann")
    three.reload()
    expect(three.locator("#list li").first).to_contain_text("Ann")
    press(three, "z")
    expect(three.locator("#list li").first).not_to_contain_text("Ann")
    other = opened(visit(beside=three))
    press(other, "ArrowDown", "o", *"low")
    other.goto("about:blank")
    expect(three.locator("#list li").nth(1)).to_contain_text("note")
    assert three.rows("athlete", "notes") == [(None, None), (None, "low"), (None, None)]


def test_a_double_click_on_remove_takes_one_tackle(three):
    three.dblclick("[data-do=remove]", delay=80)
    expect(three.locator("#contact")).to_have_text("At frame 70.")
    press(opened(three), "2")
    expect(three.locator("#list .risk")).to_have_text(["✓ safe 2"])
    assert three.rows("contact_frame") == [(70,), (130,)]


def test_after_a_refused_edit_the_page_stays_on_its_tackle(three, visit):
    press(three, "ArrowDown", frame=70)
    three.route("**/api/state*", lambda route: route.abort())  # so that it stays stale
    other = opened(visit(beside=three))
    press(other, "ArrowDown")
    press(opened(other), "0")
    saved(other)
    press(three, "3")
    expect(three.locator("#problem")).to_contain_text("a.mp4 at frame 70: Another tab")
    expect(three.locator("[data-do=score0]")).to_have_attribute("aria-pressed", "true")
    press(three, "3")
    saved(three)
    assert three.rows("satt3_score") == [(None,), (3,), (None,)]

    expect(other.locator("[data-do=score3]")).to_have_attribute("aria-pressed", "true")
    press(other, "x", frame=130)
    press(three, "1", "1")
    expect(three.locator("#contact")).to_have_text("This tackle has been removed.")
    expect(three.locator("#saving")).to_have_text("Not saved")
    assert three.rows("satt3_score") == [(None,), (None,)]


def test_a_save_from_a_spreadsheet_shows_and_its_conflict_is_settled_by_a_click(three, tmp_path):
    excel = Spreadsheet(tmp_path / "labels.csv")
    press(three, "0")
    saved(three)
    excel.rows[2]["athlete"] = "Cy"
    excel.save(0, satt3_score="3")
    expect(three.locator("#list li").last).to_contain_text("Cy")
    three.get_by_role("button", name="Take safe, SATT-3 3").click()
    expect(three.locator("#conflicts")).to_be_hidden()
    assert three.rows("satt3_score") == [(3,), (None,), (None,)]


def test_one_key_names_a_tackle_and_a_run_is_named_at_once(three):
    three.click("#tabs [data-view=athletes]")
    three.fill("#new-athletes", "Ann Lee\nAbe\n07")
    three.click("#add-athletes button")
    expect(three.locator("#team-table td a")).to_have_text(["07", "Abe", "Ann Lee", "Not named yet"])
    three.click("#tabs [data-view=tackles]")
    for key in ("t", "b", "7", "a", "Escape"):
        press(opened(three), key)
    expect(three.locator("#list li").last).to_contain_text("Ann Lee")
    assert three.rows("athlete", "label") == [("Abe", None), ("07", None), ("Ann Lee", None)]
    press(three, "Shift+ArrowUp", "n", *"Di", "Enter")
    expect(three.locator("#list li").last).to_contain_text("Di")
    assert three.rows("athlete") == [("Abe",), ("Di",), ("Di",)]


def test_the_coachs_label_wins_in_the_summary_and_is_told_apart(today):
    today.select_option("#by-athlete", label="athlete_01")
    expect(today.locator("#shares tr").last).to_contain_text("athlete_01")
    press(opened(today), "0", "ArrowDown")
    press(opened(today), "0")
    expect(today.locator("#shares tr").first).to_have_text("athlete_012 of 3, 67%")
    today.locator("#shares a").first.click()
    expect(today.locator("#athlete-page tbody td")).to_have_text(
        ["today", "2 of 3, 67%", "", "2 of 2", "0 of 1", *"––", "Hand-out"]  # noqa: RUF001
    )


def test_the_tint_is_on_every_true_frame_at_240_fps_and_a_click_says_who_the_athlete_is(visit, demo, tmp_path):
    shutil.copy(NUMBERED / "phone_240.mov", tmp_path)
    contact = read_json(NUMBERED / "expected.json")["phone_240.mov"]["contact_frame"]
    (tmp_path / "labels.csv").write_text(f"video,fpoc_frame,label\nphone_240.mov,{contact},1\n")
    page = opened(visit(f"--videos={tmp_path}", f"--checkpoint={demo / 'model.safetensors'}"))
    expect(page.locator("#explain")).to_be_enabled(timeout=600_000)
    press(page, "h")
    for frame in range(contact + 1, contact + 10):
        press(page, "ArrowRight", frame=frame)
        plain = canvas(page)
        press(page, "e")
        expect(status(page)).to_contain_text("what looks")
        tinted = cv2.resize(canvas(page), plain.shape[1::-1], interpolation=cv2.INTER_AREA)
        change = cv2.blur(tinted.astype(np.float32) - plain, (9, 9))
        assert np.abs(change).max() > 20
        # Neither of the tint's colours takes a bar's green across the middle.
        assert numbers(tinted[None, ..., [1, 1, 1]]) == numbers(plain[None]) == [frame]
        press(page, "e")
        expect(status(page)).not_to_contain_text("what looks")

    press(page, "w", frame=contact)
    box, (height, width, _) = page.locator("#main-screen canvas").bounding_box(), plain.shape
    scale = min(box["width"] / width, box["height"] / height)
    page.mouse.click(
        box["x"] + (box["width"] + scale * width / 2) / 2, box["y"] + (box["height"] + scale * height / 2) / 2
    )
    saved(page)
    assert read_labels(tmp_path / "labels.csv")[0].point == pytest.approx((0.75, 0.75), abs=0.01)
    press(page, "m")
    expect(page.locator("#main-screen canvas")).to_have_attribute("width", "960")
    assert canvas(page)[[9, -9], [9, -9]].argmax(axis=-1).tolist() == [2, 2]  # all in the blue quarter


def test_a_second_is_a_real_one_in_stretched_slow_motion(three):
    three.click("[data-do=second-forward]")
    press(three, frame=40)
    three.fill("#rate", "120")
    press(three, "Enter", frame=10)
    three.click("[data-do=second-forward]")
    press(three, frame=130)
    assert three.rows("capture_fps") == [(120,)] * 3
    press(three, "h", " ")
    expect(status(three)).to_contain_text(re.compile(r"Frame 1[012]\d"))  # the loop reaches that far


def test_long_names_show_where_they_differ_and_a_damaged_video_says_so(visit, tmp_path):
    names = [
        f"2026-08-03 varsity camera {camera} north end zone drill {number}.mp4" for camera in "AB" for number in (1, 2)
    ]
    for name in names:
        (tmp_path / name).write_text(name)
    page = visit(f"--videos={tmp_path}")
    expect(page.locator("#list b")).to_have_text([re.compile(f"{name[26]}.*{name[-5]}.mp4") for name in names])
    assert page.locator("#list b").first.evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(page.locator("#list .thumbnail")).to_have_text(["No picture"] * 4)
    expect(status(page)).to_contain_text("is damaged or is not a video")


def test_what_is_typed_is_never_taken_for_keys(three, visit):
    press(three, "0", "n", *"Marcus", "Enter", "o", *"Down.", "Enter", *"Use a chest", "Escape")
    expect(three.locator("#list li").first).to_contain_text("note")
    three.focus("#by-athlete")
    press(three, *"Marcus", "Escape", "t", "z")  # in the roster, Z still undoes
    expect(three.locator("#list li").first).not_to_contain_text("note")
    press(three, "t", "o", *"a", "Enter", *"rs", "Control+Enter")
    expect(three.locator("#list li").first).to_contain_text("note")
    assert three.rows("satt3_score", "athlete", "notes")[0] == (0, "Marcus", "a\nrs")


def test_a_refused_note_stays_in_its_field_and_can_be_sent_again(three, visit):
    three.route("**/api/state*", lambda route: route.abort())  # so that it stays stale
    other = opened(visit(beside=three))
    press(other, "o", *"theirs", "Escape")
    saved(other)
    three.bring_to_front()
    press(three, "o", *"mine", "Escape")
    expect(three.locator("#problem")).to_contain_text("You typed “mine”. It is now “theirs”.")
    expect(three.locator("#notes")).to_have_value("mine")
    press(three, "o", "Escape")
    saved(three)
    assert three.rows("notes")[0] == ("mine",)


def test_under_a_filter_up_goes_back_to_the_tackle_that_was_just_labelled(three):
    three.check("#only-unlabelled")
    press(opened(three), "0")
    saved(three)
    press(three, "ArrowDown", "ArrowUp")
    press(opened(three), "1")
    expect(three.locator("#list .risk")).to_have_text(["✓ risky 1"])
    assert three.rows("satt3_score") == [(1,), (None,), (None,)]


def test_a_video_that_is_ranked_while_it_is_open_shows_the_tackle_nearest_to_the_frame(visit, tmp_path):
    shutil.copy(NUMBERED / "plain.mp4", tmp_path / "a.mp4")
    (ranked := tmp_path / "ranked.csv").write_text(
        header := "clip_filename,contact_frame,prob_risky,pred_label,warning\n"
    )
    page = opened(visit(f"--videos={tmp_path}", f"--predictions={ranked}"))
    page.locator("#scrub").fill("120")
    press(page, "n", *"Ann", frame=120)
    ranked.write_text(f"{header}a.mp4,20,0.9,1,Odd.\na.mp4,118,0.2,0,\n")
    expect(page.locator("#contact")).to_have_text("At frame 118.")
    expect(status(page)).to_contain_text(re.compile("Frame 120 .*contact"))  # the player has opened that tackle
    press(page, "Enter", "c", "ArrowUp", "n", *"Bo", "Enter")
    expect(page.locator("#shares tr")).to_have_text(["Bonone judged · 1 unsure", "Ann0 of 1, 0%"])
    assert [(row.contact_frame, row.athlete) for row in read_labels(tmp_path / "labels.csv")] == [
        (20, "Bo"),
        (120, "Ann"),
    ]


def test_when_the_open_video_is_deleted_elsewhere_the_rest_of_a_note_labels_nothing(visit, tmp_path):
    for name, source in (("a.mp4", "plain.mp4"), ("b.mp4", "film_24.mp4")):
        shutil.copy(NUMBERED / source, tmp_path / name)
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,label\na.mp4,10,1\nb.mp4,10,\n")
    page = opened(visit(f"--videos={tmp_path}"), "a.mp4")
    press(page, "ArrowDown", "o", *"ey")
    other = visit(beside=page)
    other.goto(f"{page.address}#view=library")
    other.locator(".session summary b").click()
    other.locator("tr", has_text="b.mp4").get_by_role("button").first.click()
    other.get_by_role("button", name="Delete for good").click()
    expect(other.locator("#question")).to_contain_text(str(tmp_path / "b.mp4"))  # the original is left, and it says so
    expect(page.locator("#labelling")).to_be_hidden()
    press(page, *"es up")
    page.locator("#list button").click()
    expect(page.locator("[data-do=risky]")).to_have_attribute("aria-pressed", "true")
    [row] = read_csv(tmp_path / "labels.csv")
    assert (row["video"], row["fpoc_frame"], row["label"], row.get("notes", "")) == ("a.mp4", "10", "1", "")
