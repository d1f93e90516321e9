"""The page and the study report at four window sizes. Chromium leaves screenshots in tmp_path."""

import shutil

from playwright.sync_api import expect

from tests.browsing import opened, press, saved
from tests.driving import read_csv
from vivit_tackle.video.video import Video
from vivit_tackle.video.writer import write_video

VIEWPORTS = [(390, 844), (844, 390), (720, 790), (1366, 768)]
# The image within the canvas's box, under object-fit: contain.
GET_IMAGE_BOX = """canvas => {
    const box = canvas.getBoundingClientRect();
    const scale = Math.min(box.width / canvas.width, box.height / canvas.height);
    const [width, height] = [scale * canvas.width, scale * canvas.height];
    return [box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width, height];
}"""
GET_CONTROL_BOXES = """() => [...document.querySelectorAll("#undo, [data-do], #scrub, .fields input, #notes")]
    .map(control => [control.dataset.do ?? control.id, ...Object.values(control.getBoundingClientRect().toJSON())])"""
HAS_OVERFLOW = """() => [document.documentElement, ...document.querySelectorAll("main, #panel, dialog")]
    .some(element => element.scrollWidth > element.clientWidth)"""


def resize_window(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.wait_for_function("size => `${[innerWidth, innerHeight]}` === `${size}`", arg=[width, height])


def save_screenshot(page, path):
    """Not in Firefox, where Playwright injects a style that the page's CSP reports as an error."""
    if page.context.browser.browser_type.name == "chromium":
        page.screenshot(path=path)


def test_video_fills_half_the_window_and_stays_in_view_while_scoring(visit, demo, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    frames = list(Video(demo / "today" / read_csv(demo / "ranked.csv")[0]["clip_filename"]).pictures(range(50), 320))
    write_video(videos / "landscape.mp4", [frame[30:210].copy() for frame in frames])  # 16:9
    write_video(videos / "portrait.mp4", [frame[:224, 96:222].copy() for frame in frames])  # 9:16
    shutil.copytree(demo / "ranked_explanations", tmp_path / "ranked_explanations")
    for name in ("ranked.csv", "ranked.about.json"):
        shutil.copy(demo / name, tmp_path)
    shutil.copy(demo / "today" / "clip_02.mp4", videos)  # the list's other videos are missing, which gives a notice
    (videos / "labels.csv").write_text("video,fpoc_frame,label,athlete\nlandscape.mp4,37,,Ann\nportrait.mp4,37,,Bo\n")
    page = opened(visit(f"--videos={videos}", f"--predictions={tmp_path / 'ranked.csv'}"))
    expect(page.locator("#reliability")).to_contain_text("of 51 risky tackles")
    expect(page.locator("#notices")).to_contain_text("the ranked list")
    press(page, "h")

    for width, height in VIEWPORTS:
        resize_window(page, width, height)
        for name in ("landscape", "portrait"):
            page.click("[data-do=next]")
            opened(page, name).click("[data-do=score2]")
            saved(page)
            save_screenshot(page, tmp_path / f"{width}x{height}_{name}.png")
            left, top, image_width, image_height = page.locator("#main-screen canvas").evaluate(GET_IMAGE_BOX)
            assert image_width >= width / 2 or image_height >= height / 2, (width, height, name)
            for selector in ("#main-screen canvas", "[data-do=score0]", "[data-do=clear]", "[data-do=next]"):
                expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
            centre = [left + image_width / 2, top + image_height / 2]
            assert page.evaluate("point => document.elementFromPoint(...point).tagName", centre) == "CANVAS"
            assert not page.evaluate(HAS_OVERFLOW)
        press(page, "ArrowUp", "ArrowUp")

    resize_window(page, *VIEWPORTS[0])
    for index, route in enumerate(("athletes", "athletes&athlete=1", "handout&all=1", "model", "library")):
        page.evaluate("route => location.hash = `view=${route}`", route)
        expect(page.locator(f"#{route.partition('&')[0]}")).to_be_visible()
        save_screenshot(page, tmp_path / f"view_{index}.png")
        assert not page.evaluate(HAS_OVERFLOW), route
    page.locator(".session summary b").first.click()
    page.get_by_role("button", name="Delete…").first.click()
    expect(page.locator("#question")).to_be_in_viewport(ratio=0.99)
    save_screenshot(page, tmp_path / "view_dialog.png")
    assert not page.evaluate(HAS_OVERFLOW)


def test_controls_do_not_move_when_a_status_or_message_appears(three):
    def get_boxes():
        boxes = {}
        for size in VIEWPORTS:
            resize_window(three, *size)
            boxes[size] = three.evaluate(GET_CONTROL_BOXES)
        return boxes

    expected = get_boxes()
    resize_window(three, *VIEWPORTS[0])
    box = three.locator("[data-do=score2]").bounding_box()
    for _ in range(2):
        three.mouse.click(box["x"] + box["width"] / 2, box["y"] + 3)
        saved(three)
    assert three.rows("satt3_score") == [(2,), (None,), (None,)]
    press(three, "Shift+ArrowDown", frame=70)
    expect(three.locator("#run")).to_contain_text("2 tackles")
    three.server.kill()
    expect(three.locator("#troubles")).to_contain_text("does not answer")
    assert get_boxes() == expected


def test_study_report_fits_a_phone(browser, demo, tmp_path):
    with browser.new_page(viewport={"width": 390, "height": 844}) as page:
        page.set_content((demo / "report" / "index.html").read_text("utf-8"))
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        save_screenshot(page, tmp_path / "report.png")
        assert not page.evaluate(HAS_OVERFLOW)
