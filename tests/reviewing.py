"""Drives the review server through its requests, with no browser and no background threads."""

import csv
import io
import itertools
import re
import shutil

from tests.driving import NUMBERED
from vivit_tackle.data.clips import collect_labelled
from vivit_tackle.label_sources import SheetSource
from vivit_tackle.review.learning import Learning
from vivit_tackle.review.ranking import Ranking
from vivit_tackle.review.season import Season
from vivit_tackle.review.server import create_app
from vivit_tackle.video.digests import Digests

TOKEN = "secret"
RANKED = """clip_filename,contact_frame,contact_seconds,prob_risky,pred_label,athlete,explanation,error
a.mp4,120,4.0,0.9,1,Ann,../secret.mp4,
a.mp4,30,1.0,0.2,0,Ann,,
b.mp4,,,,,,,no tackle found
"""
_QUICK = {"epochs": 2, "num_folds": 2, "finder.epochs": 1}
_running = {}  # by folder
_pages = itertools.count()


class Tab:
    """A page in a browser. It knows only what it was last told."""

    def __init__(self, session):
        self.session, self.page, self.made = session, f"page-{next(_pages)}", []
        self.load()

    def call(self, method, path, status=200, **options):
        answer = self.session.client.open(f"/api/{path}", method=method, query_string={"token": TOKEN}, **options)
        assert status in (None, answer.status_code), answer.json
        if answer.is_json and "tackles" in answer.json:
            self.state = answer.json
            self.state["tackles"].sort(key=lambda each: (each["video"], each["key"], each["id"]))
            return self.state
        return answer.json if answer.is_json else answer

    def load(self):
        return self.call("GET", "state")

    def edit(self, action, tackle=0, status=200, ids=None, **more):
        """`tackle` counts by video, and then in the order of their making. Removed ones count too."""
        ids = ids or [self.made.pop() if action == "undo" else self.state["tackles"][tackle]["id"]]
        body = {"page": self.page, "seen": self.state["revision"], "action": action, "ids": ids} | more
        answer = self.call("POST", "edit", status, json=body)
        self.made += [answer["edit"]] if answer.get("edit") not in (None, *self.made) and action != "undo" else []
        return answer

    def settle(self, action):
        self.edit(action, ids=[each["id"] for each in self.state["conflicts"]])

    def upload(self, path, name=None, status=200):
        content = path.read_bytes()
        begun = self.call("POST", "uploads", json={"name": name or path.name, "size": len(content), "modified": 1.7e9})
        for offset in range(0, len(content), 2**15):
            self.call("PUT", f"uploads/{begun['key']}/{offset}", data=content[offset : offset + 2**15])
        return self.call("POST", f"uploads/{begun['key']}", status, json={})

    def merge(self, path, removes_missing=True):
        """Uploads a sheet and confirms its preview, which it returns."""
        preview = self.upload(path)["preview"]
        body = {"key": preview["key"], "page": self.page, "removes_missing": removes_missing}
        self.made.append(self.call("POST", "merge", json=body)["edit"])
        return preview

    def download(self, path):
        path.write_bytes(self.call("GET", "sheet").data)
        return Spreadsheet(path)

    def shown(self, *fields):
        """A video whose tackles have all been removed shows as one of them."""
        names, tackles = {each["id"]: each["name"] for each in self.state["athletes"]}, self.state["tackles"]
        videos = {each["key"] for each in tackles if not each["is_removed"]}
        listed = [t for t in tackles if not t["is_removed"] or (t["key"] not in videos and not videos.add(t["key"]))]
        rows = (
            t | {"athlete": names.get(t["athlete"]), "risk": t["guess"] and t["guess"]["prob_risky"]} for t in listed
        )
        return [tuple(row[field] for field in fields) for row in rows]


class Session(Tab):
    """A server, and one tab on it. It takes the place of any that was started on the same folder."""

    def __init__(self, folder, sheet="labels.csv", ranked=None, videos="videos", library=None):
        if ranked:
            (folder / "ranked.csv").write_text(ranked)
        if folder in _running:
            _running[folder].stop()
        names = library, videos, sheet, "ranked.csv" if ranked is not None else None
        self.folder, self.season = folder, Season(*(name and folder / name for name in names))
        self.ranking, self.learning = Ranking(self.season), Learning(self.season, "run_00:tiny", _QUICK)
        self.client = create_app(self.season, self.ranking, self.learning, TOKEN).test_client()
        self.library, _running[folder] = self.season.library, self
        super().__init__(self)

    def rank(self):
        while self.ranking.step():
            pass
        return self.load()

    def stop(self):
        for worker in (self.ranking.worker, self.learning.worker):
            worker.stop()
        self.library.close()
        del _running[self.folder]


def stop_all():
    for session in list(_running.values()):
        session.stop()


def with_videos(folder):
    (folder / "videos").mkdir()
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(NUMBERED / "plain.mp4", folder / "videos" / name)
    return folder


def text(folder, name="labels.csv"):
    return (folder / name).read_text("utf-8-sig")


def collect_rows(sheet, videos):
    """Reads a sheet as training does."""
    return collect_labelled(SheetSource(sheet, videos).read(), videos, "contact", Digests())


def strip_ids(content):
    """Removes the columns tackle_id and revision from the header, and from each row that has both."""
    return re.sub(r"[,;](tackle_id[,;]revision|t[0-9a-f]{12}[,;]\d+)", "", content)


class Spreadsheet:
    """Holds a sheet as it was when it was opened, and saves all of it."""

    def __init__(self, path):
        self.path, self.rows = path, list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
        self.headers = path.read_text("utf-8-sig").splitlines()[0].split(",")

    def save(self, row=None, **cells):
        if cells:
            self.rows[row] |= cells
        with self.path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys([*self.headers, *itertools.chain(*self.rows)])))
            writer.writeheader()
            writer.writerows(self.rows)
