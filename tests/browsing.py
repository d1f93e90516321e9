"""Works the review page in a browser."""

import base64

import cv2
import numpy as np
from playwright.sync_api import expect


def status(page, screen="main"):
    return page.locator(f"#{screen}-screen output")


def press(page, *keys, frame=None):
    for key in keys:
        page.keyboard.press(key)
    if frame is not None:
        expect(status(page)).to_contain_text(f"Frame {frame} ·")


def opened(page, name=""):
    expect(page.locator("#main-screen figcaption")).to_contain_text(name)
    expect(status(page)).to_contain_text("Frame")
    return page


def saved(page):
    expect(page.locator("#saving")).to_contain_text("Saved to")


def canvas(page, screen="main"):
    png = page.locator(f"#{screen}-screen canvas").evaluate("canvas => canvas.toDataURL()").partition(",")[2]
    return cv2.imdecode(np.frombuffer(base64.b64decode(png), np.uint8), cv2.IMREAD_COLOR_RGB)
