"""Times the review page in Chromium, on seasons of 500 and 5,000 tackles in 1080p, and then while it ranks.

python -m benchmarks.review [--checkpoint=MODEL]
"""

import argparse
import contextlib
import dataclasses
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.running import write_1080p
from vivit_tackle import Tackle
from vivit_tackle.scoring.reliability import Reliability
from vivit_tackle.sheets import ranking, tables

_SEASONS = 500, 5000  # tackles, each in a video of its own
_ATHLETES, _A_SESSION = 60, 100
_TO_RANK = 24  # videos that are ranked first, with bytes of their own so that no result is reused
# Presses a key, and resolves once an element has changed and the page has drawn that.
_TIME_A_KEY = """([key, selector]) => new Promise(resolve => {
    const began = performance.now();
    const drawn = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
    const watcher = new MutationObserver(() => (watcher.disconnect(), drawn()));
    watcher.observe(document.querySelector(selector), { childList: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def _season(folder: Path, video: Path, count: int) -> list[str]:
    """Every tackle is ranked, and half of them are labelled in a sheet that is kept in step."""
    rng, tackles = np.random.default_rng(0), []
    for index in range(count):
        name, frame, risk = f"day_{index // _A_SESSION}/IMG_{index:04}.mp4", int(rng.integers(60, 400)), rng.random()
        (folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        if index % 2 and index < 2 * _TO_RANK:
            (folder / "videos" / name).write_bytes(video.read_bytes() + bytes(index))
        else:
            (folder / "videos" / name).symlink_to(video)
        tackle = Tackle(name, frame, frame / 30, athlete=f"a{index % _ATHLETES}", pred_label=int(risk > 0.5))
        tackles.append(dataclasses.replace(tackle, prob_risky=risk, calibrated_risk=risk))
    ranking.write_ranking(folder / "ranked.csv", ranking.Ranking(tackles, Reliability()))
    rows = ((each.filename, each.contact_frame, 2, each.athlete) for each in tackles[::2])
    tables.write_table(folder / "labels.csv", ("video", "fpoc_frame", "satt3_score", "athlete"), rows)
    return [f"--{flag}={folder / name}" for flag, name in (("videos", "videos"), ("labels", "labels.csv"))]


@contextlib.contextmanager
def _opened(browser: Browser, title: str, *flags: str) -> Iterator[Page]:
    line, page = [sys.executable, "-m", "vivit_tackle", "review", *flags], browser.new_page()
    began = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}) as server:
        try:
            assert server.stdout
            [address] = re.findall(r"http://\S+", server.stdout.readline())
            times = [time.perf_counter()]
            page.goto(address, wait_until="commit")
            for selector in ("#list li", "#main-screen.at-contact"):
                page.wait_for_function("selector => document.querySelector(selector) !== null", arg=selector)
                times.append(time.perf_counter())
            told = "  {}: the server is up at {:.2f} s, the list shows at {:.2f}, and the first frame at {:.2f}."
            print(told.format(title, *(each - began for each in times)))
            yield page
        finally:
            page.close()
            server.kill()


def _work(page: Page) -> None:
    """On each of ten tackles, as soon as it shows: 15 steps around contact and 4 scores, five keys a second."""
    times: dict[str, list[float]] = {"to open a tackle": [], "a step": [], "an edit": []}
    page.keyboard.press("h")
    for _ in range(10):
        began = time.perf_counter()
        page.keyboard.press("ArrowDown")
        page.wait_for_function("() => document.querySelector('#main-screen.at-contact') !== null")
        times["to open a tackle"].append(1000 * (time.perf_counter() - began))
        for key in ["ArrowLeft"] * 5 + ["ArrowRight"] * 10 + list("0131"):
            time.sleep(0.2)
            kind, selector = ("an edit", "#list") if key.isdigit() else ("a step", "#main-screen output")
            times[kind].append(page.evaluate(_TIME_A_KEY, [key, selector]))
    for kind, own in times.items():
        print(
            "    {}: median {:.0f} ms, 95th percentile {:.0f}, slowest {:.0f}".format(
                kind, *np.percentile(own, [50, 95, 100])
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", help="A model to rank the larger season with, while the page is timed again.")
    checkpoint = parser.parse_args().checkpoint
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        browser, video = playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(name) / "1080p.mp4"
        write_1080p(video)
        for count in _SEASONS:
            print(f"{count} tackles")
            flags = _season(folder := Path(name) / str(count), video, count)
            with _opened(browser, "taking in the sheet and the list", *flags, f"--predictions={folder / 'ranked.csv'}"):
                pass
            with _opened(browser, "the library alone", f"--library={folder / 'labels.library'}"):
                pass
            with _opened(browser, "with its folder and its sheet", *flags) as page:
                _work(page)
        if checkpoint:
            with _opened(browser, "taking in a model, and ranking", *flags, f"--checkpoint={checkpoint}") as page:
                page.select_option("#by-session", f"day_{_SEASONS[-1] // _A_SESSION - 1}")  # the last to be ranked
                time.sleep(5)
                _work(page)
                print(f"    {page.locator('#jobs').inner_text()}")


if __name__ == "__main__":
    main()
