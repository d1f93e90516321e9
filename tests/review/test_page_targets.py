"""An edit applies only to the tackle and frame on the canvas, and each layer only to a tackle that has it."""

import shutil

import msgspec
from playwright.sync_api import expect

from tests.browsing import canvas, opened, press, saved, status
from tests.driving import NUMBERED, numbers
from vivit_tackle.video.explanation import Overlay, write_explanation
from vivit_tackle.video.folder import EXPLANATIONS_MARKER
from vivit_tackle.video.video import Video

# WebKit throws after 100 calls in 10 s. The test ends that interval, by resetting `window.callCount`.
LIMIT_REPLACE_STATE = """() => {
    const replaceState = history.replaceState.bind(history);
    window.callCount = 0;
    history.replaceState = (...parameters) => {
        if (++window.callCount > 100) throw new DOMException("More than 100 times per 10 seconds", "SecurityError");
        replaceState(...parameters);
    };
}"""
REPEAT_KEYS = (
    "keys => keys.forEach(key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true})))"
)
# Requests whose URL has `pattern` wait until `window.releaseRequests()`.
HOLD_REQUESTS = """pattern => {
    const fetch = window.fetch, {promise, resolve} = Promise.withResolvers();
    window.releaseRequests = () => { window.fetch = fetch; resolve(); };
    window.fetch = async (url, options) => (url.includes(pattern) && await promise, fetch(url, options));
}"""


def test_label_and_route_follow_the_canvas_when_replace_state_is_rate_limited(three):
    three.evaluate(LIMIT_REPLACE_STATE)
    three.evaluate(REPEAT_KEYS, ["ArrowDown", "ArrowUp"] * 50 + ["ArrowDown"] * 2)
    press(three, frame=130)
    assert numbers(canvas(three)[None]) == [130]
    press(three, "r")
    saved(three)
    assert three.rows("label") == [(None,), (None,), (1,)]

    three.check("#only-flagged")
    expect(three.locator("#list li")).to_have_count(1)
    assert "risky" not in three.evaluate("location.hash")
    three.evaluate("window.callCount = 0")
    three.wait_for_function("() => location.hash.includes('risky=1')")


def test_edits_never_apply_to_a_frame_or_tackle_that_is_not_drawn(three):
    three.evaluate(HOLD_REQUESTS, "/frames/")
    three.locator("#scrub").fill("100")
    press(three, "c")
    saved(three)
    assert three.rows("contact_frame") == [(10,), (70,), (130,)]

    three.evaluate("window.releaseRequests()")
    three.evaluate(HOLD_REQUESTS, "/videos/")
    press(three, "ArrowDown", "r", "0", "c", "a", "x")
    expect(three.locator("#problem")).to_contain_text("not on the screen yet")
    three.evaluate("window.releaseRequests()")
    press(three, frame=70)

    three.evaluate(HOLD_REQUESTS, "/edit")
    press(three, "x", "r")  # the removed tackle is still drawn
    three.evaluate("window.releaseRequests()")
    press(three, frame=130)
    saved(three)
    assert three.rows("contact_frame", "label") == [(10, None), (130, None)]


def test_capture_rate_reaches_the_pinned_screen(three):
    press(three, "p", "ArrowDown", frame=70)
    expect(status(three, "pinned")).to_contain_text("Frame 10 ·")
    three.fill("#rate", "120")
    press(three, "Enter")
    saved(three)
    press(opened(three), *["ArrowRight"] * 4, frame=74)
    expect(status(three, "pinned")).to_contain_text("Frame 14 ·")


def test_skeleton_and_zoom_are_offered_only_where_the_overlay_has_them(visit, tmp_path):
    for name in ("videos", "explanations"):
        (tmp_path / name).mkdir()
    (tmp_path / "explanations" / EXPLANATIONS_MARKER).touch()
    video = Video(shutil.copy(NUMBERED / "plain.mp4", tmp_path / "videos" / "a.mp4"))
    plain = Overlay("risky", list(range(32)), bytes(1), (1, 1, 1), [0] * 32)
    tracked = msgspec.structs.replace(plain, squares=[(0.5, 0.3, 0.1, 0)] * 32, joints=[[(0.5, 0.3)] * 33] * 32)
    for name, overlay in (("tracked", tracked), ("plain", plain)):
        write_explanation(tmp_path / "explanations" / f"{name}.mp4", video.pictures(range(2), 64), overlay)
    (tmp_path / "ranked.csv").write_text(
        "clip_filename,contact_frame,prob_risky,pred_label,explanation\n"
        "a.mp4,15,0.9,1,explanations/tracked.mp4\na.mp4,100,0.8,1,explanations/plain.mp4\n"
    )
    page = opened(visit(f"--videos={tmp_path / 'videos'}", f"--predictions={tmp_path / 'ranked.csv'}"))
    expect(page.locator("#skeleton")).to_be_enabled()
    press(page, "h", "m")
    expect(page.locator("#main-screen canvas")).to_have_attribute("height", "960")

    press(page, "ArrowDown", frame=100)
    press(page, "k")
    expect(page.locator("#explain")).to_be_enabled()
    for selector in ("#skeleton", "#zoom"):
        expect(page.locator(selector)).to_be_disabled()
    assert numbers(canvas(page)[None]) == [100]  # the whole frame
