"""Real browsers, on a real server. TEST_BROWSERS=firefox, or chromium,firefox, chooses them for every test."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browsing import opened, press
from tests.driving import NUMBERED, serving
from vivit_tackle import read_labels

expect.set_options(timeout=30_000)

EXECUTABLES = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
# With no DNS and no proxy, Firefox's background services reach no host. The server's address is an IP literal.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
}


def pytest_generate_tests(metafunc):
    """A module's DEFAULT_BROWSERS limits it to those, unless TEST_BROWSERS is set."""
    if "browser" in metafunc.fixturenames:
        requested = os.environ.get("TEST_BROWSERS")
        names = requested.split(",") if requested else getattr(metafunc.module, "DEFAULT_BROWSERS", list(EXECUTABLES))
        metafunc.parametrize("browser", names, indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser(request):
    name = request.param
    executable = next(filter(None, map(shutil.which, EXECUTABLES[name])), None) or pytest.skip(f"needs {name}")
    # The moz-firefox channel drives a stock Firefox over WebDriver BiDi.
    options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_PREFERENCES} if name == "firefox" else {}
    with sync_playwright() as playwright, playwright[name].launch(executable_path=executable, **options) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens the page of a new server, or a second tab `beside` another. It may not raise, or call elsewhere."""
    faults = []
    with contextlib.ExitStack() as stack:

        def visit(*flags, beside=None):
            server, address = (beside.server, beside.address) if beside else stack.enter_context(serving(*flags))
            page = stack.enter_context(browser.new_page(viewport={"width": 1366, "height": 768}))
            page.on("pageerror", lambda error: faults.append(error))
            page.on(
                "dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else faults.append(dialog)
            )
            page.on("request", lambda each: each.url.startswith(address.partition("?")[0]) or faults.append(each.url))
            page.goto(address)
            expect(page.locator("#counts")).to_contain_text("tackle")
            page.server, page.address = server, address
            return page

        yield visit
    assert not faults


@pytest.fixture
def three(visit, tmp_path):
    """Three tackles of one recording, with no model."""
    shutil.copy(NUMBERED / "plain.mp4", tmp_path / "a.mp4")
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,satt3_score,athlete\na.mp4,10,,\na.mp4,70,,\na.mp4,130,,\n")
    page = opened(visit(f"--videos={tmp_path}"))
    press(page, "h", frame=10)
    page.rows = lambda *fields: [tuple(getattr(row, f) for f in fields) for row in read_labels(tmp_path / "labels.csv")]
    return page
