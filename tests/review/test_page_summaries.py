"""The list, the banner, athletes and hand-outs, where the model has not checked everything. Also the roster."""

import shutil

from playwright.sync_api import expect

from tests.browsing import opened, press, status
from tests.driving import NUMBERED, ORDINARY
from vivit_tackle.athlete.remarks import UNLIKE

HEADER = "clip_filename,contact_frame,prob_risky,pred_label,athlete,error,warning\n"
ROSTERS = {
    "Zed Quill\t12\nAnn Lee\t7": ["Zed Quill", "Ann Lee"],
    "12\tZed Quill\r\n#7\tAnn Lee\r\n": ["Zed Quill", "Ann Lee"],
    "Name,Number\nZed Quill,12\n\nAnn Lee, 7": ["Zed Quill", "Ann Lee"],
    "#\tPlayer\tPosition\n12\tZed\tLB\n7\t\tQB": ["Zed", "7"],
    "Last name\tFirst name\tNo.\nQuill\tZed\t12": ["Zed Quill"],
    "Zed\tQuill\t12\nAnn Lee\tQB\t7": ["Zed Quill", "Ann Lee"],
    "Quill, Zed\n07\nAnn": ["Quill, Zed", "07", "Ann"],
    'No,Name\n12,"Quill, Zed"\n7,Lee, Ann': ["Quill, Zed", "Lee, Ann"],
    "Quill, Zed\t12": ["Quill, Zed"],
    "Ann Lee;7\nAnn Lee;8": ["Ann Lee #7", "Ann Lee #8"],
}


def copy_videos(directory, count):
    for name, source in list(zip("abc", ("plain.mp4", "film_24.mp4", "phone_240.mov"), strict=True))[:count]:
        shutil.copy(NUMBERED / source, directory / f"{name}.mp4")


def test_unread_and_unranked_videos_are_in_every_summary(visit, tmp_path):
    copy_videos(tmp_path, 3)
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,label,athlete\nc.mp4,,,Bo\n")
    (tmp_path / "ranked.csv").write_text(f"{HEADER}a.mp4,20,0.1,0,Ann,,\nb.mp4,,,,Ann,b.mp4 is damaged,\n")
    page = visit(f"--videos={tmp_path}", f"--predictions={tmp_path / 'ranked.csv'}")
    expect(page.locator("#shares tr")).to_have_text(
        ["Ann0 of 1, 0% · 1 video not checked", "Bonone judged · 1 video not checked"]
    )
    page.click("#tabs [data-view=athletes]")
    expect(page.locator("#team-table td:last-child")).to_have_text(["1 video", "1 video"])
    page.locator("#team-table").get_by_role("link", name="Ann").click()
    expect(page.locator("#athlete-page .unchecked")).to_contain_text("b.mp4 is damaged")
    page.evaluate("location.hash = 'view=handout'")
    expect(page.locator("#sheet-of-paper .unchecked td:last-child")).to_contain_text(["is damaged", "has not ranked"])
    expect(page.locator("#sheet-of-paper")).not_to_contain_text("Nothing flagged")


def test_order_and_banner_follow_scores_that_arrive_while_the_list_is_open(visit, tmp_path):
    copy_videos(tmp_path, 3)
    (ranked := tmp_path / "ranked.csv").write_text(HEADER)
    page = opened(visit(f"--videos={tmp_path}", f"--predictions={ranked}"))
    first = page.locator("#list b").first.inner_text()
    second, third = sorted({"a.mp4", "b.mp4", "c.mp4"} - {first})
    ranked.write_text(f"{HEADER}{first},20,0.01,0,,,\n{second},20,0.6,1,,,\n{third},20,0.9,1,,,{UNLIKE}\n")
    expect(page.locator("#list b")).to_have_text([third, second, first])
    expect(page.locator("#reliability")).to_contain_text("do not hold for 1 video")
    press(page, "ArrowDown")
    opened(page, third)

    rows = f"{first},20,0.95,1,,,{UNLIKE}\n{second},20,0.99,1,,,{UNLIKE}\n{third},20,0.9,1,,,{UNLIKE}\n"
    ranked.write_text(HEADER + rows)
    expect(page.locator("#list b")).to_have_text([second, first, third])
    expect(page.locator("#reliability")).to_contain_text("Every video that the model checked here is unlike")
    expect(page.locator("#reliability")).not_to_contain_text("this model")


def test_contact_past_the_end_is_reported_and_never_drawn(visit, tmp_path):
    shutil.copy(ORDINARY / "copying_whole.mp4", tmp_path)
    shutil.copy(ORDINARY / "past_the_end.csv", tmp_path / "labels.csv")
    page = opened(visit(f"--videos={tmp_path}"))
    expect(status(page)).to_contain_text("contact is past the end")
    expect(page.locator("#contact")).to_have_text("At 135 s, past the end.")
    expect(page.locator("#list .thumbnail")).to_have_text("Past the end")
    page.evaluate("location.hash = 'view=handout'")
    expect(page.locator(".strip")).to_contain_text("Contact at 135 s is past the end")

    page.click("#tabs [data-view=tackles]")
    opened(page).locator("#scrub").fill("30")
    press(page, frame=30)
    press(page, "c")
    expect(page.locator("#list img")).to_be_visible()
    expect(status(page)).to_have_text("Frame 30 · 0:01.00 · contact")


def test_roster_is_read_from_pasted_columns(visit, tmp_path):
    page = visit(f"--library={tmp_path / 'season'}")
    parse = "async texts => texts.map((await import('/static/roster_parser.js')).parseRoster)"
    assert page.evaluate(parse, list(ROSTERS)) == list(ROSTERS.values())
    page.click("#tabs [data-view=athletes]")
    page.fill("#new-athletes", "7, 12, 15")
    page.click("#add-athletes button")
    expect(page.locator("#problem")).to_contain_text("“7, 12, 15” has several numbers and no name")
    page.fill("#new-athletes", "Name\tNumber\nZed Quill\t12")
    page.click("#add-athletes button")
    expect(page.locator("#team-table td a")).to_have_text(["Zed Quill"])
