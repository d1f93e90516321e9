"""A coach's season in a real browser, from an empty library to a hand-out."""

import base64
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browsing import opened, press, saved
from tests.driving import read_csv
from vivit_tackle import prepare, read_labels

DEFAULT_BROWSERS = ["chromium"]  # it trains a model, which takes minutes in each browser
LONG = 600_000  # ms
DROP = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
CHOOSE_DIRECTORY = """(files) => {
    const [input, dataTransfer] = [document.querySelector("#folder"), new DataTransfer()];
    for (const [path, content] of files) {
        dataTransfer.items.add(new File([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))], path));
    }
    input.files = dataTransfer.files;
    input.dispatchEvent(new Event("change"));
}"""


@pytest.fixture
def days(rendered, tmp_path):
    """Three folders of drills, in which the phone's names start again. Gives each drill's row, by day and name."""
    rows, truth = read_csv(rendered / "labels.csv"), {}
    for day, own in (("monday", rows[:12]), ("tuesday", rows[12:24]), ("friday", rows[24:30])):
        (tmp_path / day).mkdir()
        truth[day] = {f"IMG_{number:04}.mp4": row for number, row in enumerate(own, start=1)}
        for name, row in truth[day].items():
            shutil.copy(rendered / "videos" / row["clip_filename"], tmp_path / day / name)
    return truth


def is_chromium(page):
    return page.context.browser.browser_type.name == "chromium"


def encode_file(path):
    return base64.b64encode(path.read_bytes()).decode()


def add(page, folder):
    page.click("#tabs [data-view=library]")
    if is_chromium(page):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose a folder").click()
        chooser.value.set_files(folder)
    else:  # Firefox's automation protocol cannot choose a directory
        page.evaluate(
            CHOOSE_DIRECTORY, [[f"{folder.name}/{path.name}", encode_file(path)] for path in folder.iterdir()]
        )
    expect(page.locator(".session", has_text=folder.name)).to_contain_text(f"{len(list(folder.iterdir()))} videos")


def test_from_an_empty_library_to_a_hand_out(days, visit, tmp_path):
    flags = f"--library={tmp_path / 'season'}", "--config=run_00:tiny"
    page = visit(*flags)
    expect(page.locator("#drop")).to_be_visible()
    for day in ("monday", "tuesday"):
        add(page, tmp_path / day)
    page.evaluate(DROP, ["again.mp4", encode_file(tmp_path / "monday" / "IMG_0001.mp4")])
    expect(page.locator("#added")).to_have_text("1 video already here.")
    page.click("#tabs [data-view=model]")
    expect(page.locator("#learn")).to_be_disabled()

    page.click("#tabs [data-view=tackles]")
    for name, row in (*days["monday"].items(), *days["tuesday"].items()):
        opened(page, name).locator("#scrub").fill(row["fpoc_frame"])
        press(page, frame=row["fpoc_frame"])
        press(page, "c", "1" if row["label"] == "1" else "3", "ArrowDown")
    expect(page.locator("#counts")).to_contain_text("24 labelled")

    page.click("#tabs [data-view=model]")
    page.click("#learn")
    expect(page.locator("#learning")).to_be_visible()
    page.server.kill()  # it goes on by itself after a restart
    page.server.wait()
    page = visit(*flags)
    page.click("#tabs [data-view=model]")
    expect(page.locator("#offer")).to_contain_text("each session held out in turn", timeout=LONG)
    expect(page.locator("#current")).to_contain_text("no model yet")
    page.click("#use")
    expect(page.locator("#current")).to_contain_text("Your model 1")

    add(page, tmp_path / "friday")
    expect(page.locator("#jobs")).to_be_empty(timeout=LONG)
    page.locator(".session", has_text="friday").get_by_text("Watch").click()
    expect(opened(page).locator("#scored-by")).to_have_text("Your model 1")
    assert page.locator("#list .risk").count() >= 5
    first = page.locator("#list b").first.inner_text()
    contact = int(re.search(r"\d+", page.locator("#contact").inner_text())[0])
    assert abs(contact - int(days["friday"][first]["fpoc_frame"])) <= 5

    press(page, "h", "ArrowRight", frame=contact + 1)
    press(page, "c", "0", "n", *"Ann", "Enter", "o", *"Eyes up", "Escape", frame=contact + 1)
    saved(page)
    expect(page.locator("#verdict")).not_to_contain_text("It scored frame", timeout=LONG)  # it has scored the new one
    page.server.kill()
    page.server.wait()
    page = visit(*flags)
    page.click("#tabs [data-view=athletes]")
    page.get_by_role("link", name="Ann").click()
    page.locator("#athlete-page .button", has_text="Hand-out").click()
    expect(page.locator("#print")).to_be_enabled()
    paper = page.locator("#sheet-of-paper")
    for words in ("Ann", "friday", "risky, SATT-3 0", "The crown of the head leads", "Eyes up"):
        expect(paper).to_contain_text(words)
    expect(paper.locator("img")).to_have_js_property("naturalWidth", 5 * 500)
    if is_chromium(page):  # no other browser prints through Playwright
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) == 1

    sheet, videos = tmp_path / "season" / "labels.csv", tmp_path / "season" / "videos"
    labelled = {row.filename: (row.contact_frame, row.label) for row in read_labels(sheet) if row.label is not None}
    expected = {
        f"{day}/{name}": (int(row["fpoc_frame"]), int(row["label"]))
        for day in ("monday", "tuesday")
        for name, row in days[day].items()
    }
    assert labelled == expected | {f"friday/{first}": (contact + 1, 1)}
    prepared = prepare(
        config="run_00:tiny", labels=sheet, videos=videos, workdir=tmp_path / "out", overrides={"num_folds": 2}
    )
    assert len(prepared.tackles) == 25

    page.goto(f"{page.address}#view=athletes&athlete=1")
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("#counts")).to_contain_text("in 29 videos · 24 labelled")
    assert not (videos / "friday" / first).exists()
