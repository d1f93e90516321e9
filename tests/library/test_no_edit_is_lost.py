"""Seeded runs of edits from two tabs, kills, and sheets that are saved or uploaded long after they were opened."""

import collections
import contextlib
import datetime
import itertools
import os
import random
import sqlite3
from pathlib import Path
from unittest import mock

import pytest

from tests.reviewing import RANKED, Session, Spreadsheet, Tab
from vivit_tackle import read_labels
from vivit_tackle.library.store import Library

SEEDS = int(os.environ.get("VIVIT_TACKLE_SEEDS", "30"))
STEPS = 60
SHEETS = ["labels.csv", "labels.library/labels.csv"]
COLUMNS = {"contact_frame": "fpoc_frame", "score": "satt3_score", "athlete": "athlete", "notes": "notes"}


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(moment):
    """From that write on, to the database or to a file, nothing more reaches the disk."""
    writes = itertools.count()

    def dying(original):
        def call(*arguments, **options):
            if not str(arguments[1:2]).startswith("('SELECT") and next(writes) >= moment:
                raise Killed
            return original(*arguments, **options)

        return call

    with (
        mock.patch.object(Library, "run", dying(Library.run)),
        mock.patch.object(Path, "replace", dying(Path.replace)),
        contextlib.suppress(Killed),
    ):
        yield


class Season:
    """`saved` has each cell's last value that was shown as saved, with who saved it. Nothing else is believed."""

    def __init__(self, folder, seed):
        self.folder, self.rng = folder, random.Random(seed)
        (folder / "labels.csv").write_text(
            "video,fpoc_frame,satt3_score,athlete,notes\nb.mp4,20,2,Bo,\nb.mp4,110,,,x\n"
        )
        self.frames = self.rng.sample([frame for frame in range(150) if frame % 10], 2 * STEPS)
        self.start()
        self.saved = {cell: (value, None) for cell, value in self.cells().items()}
        self.spreadsheets, self.undos, self.counts = [], {}, dict.fromkeys(("saved", "typed", "kills"), 0)
        self.copies = []

    def start(self):
        self.session = Session(self.folder, ranked=RANKED)
        self.tabs = [Tab(self.session), Tab(self.session)]
        self.watcher = Tab(self.session)

    def cells(self, tab=None):
        state = (tab or self.watcher).state if tab else self.watcher.load()
        names = {each["id"]: each["name"] for each in state["athletes"]}
        tackles = [each | {"athlete": names.get(each["athlete"])} for each in state["tackles"]]
        return {(each["id"], field): each[field] for each in tackles for field in COLUMNS}

    def value(self, field):
        """Few enough that both sides often choose the same. No frame comes twice, so that a row is of one tackle."""
        if field == "contact_frame":
            return self.frames.pop()
        return self.rng.choice(range(4) if field == "score" else ["Al", "Bo", "Cy"])

    def edit(self, is_killed=False):
        tab = self.rng.choice(self.tabs)
        id, field = self.rng.choice([each["id"] for each in tab.state["tackles"]]), self.rng.choice(list(COLUMNS))
        value, seen = self.value(field), self.cells(tab)
        action, more = {"contact_frame": ("contact", "frame"), "score": ("score", "score")}.get(field, (field, "text"))
        action = self.rng.choice(["contact", "add", "remove"]) if action == "contact" else action
        answer = {}
        with killed_at(self.rng.randrange(14)) if is_killed else contextlib.nullcontext():
            answer = tab.edit(action, ids=[id], status=None, **{more: value})
        if is_killed:
            self.counts["kills"] += "edit" not in answer
            self.start()
        if "error" in answer:
            return
        wanted = (
            {(id, "contact_frame"): None, (id, "score"): None}
            if action == "remove"
            else {(answer.get("selected", id), field): value}
        )
        if not answer:  # it may have been saved or not, but only whole
            now = self.cells()
            changed = {cell for cell in self.saved if now[cell] != self.saved[cell][0]}
            assert all(
                now[cell] == wanted.get(cell, value) and (cell in wanted or cell[1] == field == "contact_frame")
                for cell in changed
            )
            self.saved |= {cell: (now[cell], None) for cell in changed}
            return
        is_added = action == "add" or answer["selected"] != id  # to mark a removed one may bring another back
        for cell, new in wanted.items():
            assert self.saved.get(cell, (None,))[0] in (seen.get(cell), new) or is_added, "it was not seen"
        self.undos.setdefault(answer["edit"], {cell: self.saved.get(cell, (None, None)) for cell in wanted})
        self.saved |= {cell: (new, answer["edit"]) for cell, new in wanted.items()}
        self.counts["saved"] += 1

    def undo(self):
        tab = self.rng.choice(self.tabs)
        if tab.made and (edit := tab.made[-1]) and "error" not in tab.edit("undo", status=None):
            for cell, before in self.undos[edit].items():
                assert self.saved[cell][1] in (edit, "sheet"), "another's edit was undone"
                self.saved[cell] = before
                if before[0] is None and self.saved.get((cell[0], "athlete"), (0, 0))[1] is None:
                    del self.saved[cell[0], "athlete"]  # a tackle that was added had it from the one before

    def look(self):
        self.rng.choice(self.tabs).load()

    def open_spreadsheet(self):
        excel = Spreadsheet(self.folder / self.rng.choice(SHEETS))
        ids = {(each["video"], str(each["contact_frame"])): each["id"] for each in self.watcher.load()["tackles"]}
        excel.ids = {id(row): ids.get((Path(next(iter(row.values()))).name, row["fpoc_frame"])) for row in excel.rows}
        excel.typed = {}
        self.spreadsheets = [each for each in self.spreadsheets if each.path != excel.path] + [excel]

    def save_spreadsheet(self, is_killed=False):
        """Only what was typed into it may replace anything, and that is never dropped without a word."""
        if not self.spreadsheets:
            return
        excel, fresh = self.rng.choice(self.spreadsheets), {}
        for row in self.rng.sample(excel.rows, min(self.rng.randrange(3), len(excel.rows))):
            field = self.rng.choice(["score", "athlete", "notes"])
            if (tackle := excel.ids[id(row)]) and str(value := self.value(field)) != row[COLUMNS[field]]:
                fresh[tackle, field], row[COLUMNS[field]] = value, str(value)
                row |= {"label": str(int(value <= 1))} if field == "score" and "label" in row else {}
        excel.typed |= fresh
        self.rng.shuffle(excel.rows)
        excel.save()
        if is_killed:
            with killed_at(self.rng.randrange(30)):
                self.watcher.load()
            self.start()
        now = self.cells()
        asked = {(each["tackle"], each["theirs"][-1]) for each in self.watcher.state["conflicts"]}
        for cell, value in fresh.items():
            assert now[cell] == value or (cell[0], value) in asked, "a typed cell was dropped"
        self.saved |= {
            cell: (value, "sheet") for cell, value in excel.typed.items() if now[cell] == value != self.saved[cell][0]
        }
        self.counts["typed"] += len(fresh)

    def download_copy(self):
        copy = self.watcher.download(self.folder / f"copy_{len(self.copies)}.csv")
        ids = {entry.public_id: entry.id for entry in self.session.library.entries()}
        copy.ids = {id(row): ids[row["tackle_id"]] for row in copy.rows}
        copy.original, copy.revision = self.cells(), self.watcher.state["revision"]
        copy.typed, copy.deleted_rows, copy.new_frames = {}, [], set()
        self.copies.append(copy)

    def edit_copy(self, copy):
        """Types into, empties, deletes or adds one row. Then it sorts the rows, and respells dates as Excel does."""
        row, action = self.rng.choice(copy.rows), self.rng.choice(["type", "type", "empty", "delete", "add", "none"])
        tackle, field = copy.ids.get(id(row)), self.rng.choice(list(COLUMNS))
        if action == "add":
            copy.new_frames.add(frame := self.frames.pop())
            copy.rows.append({"clip_filename": row["clip_filename"], "fpoc_frame": frame})
        elif action == "delete" and tackle and sum(id(each) in copy.ids for each in copy.rows) > 1:
            copy.deleted_rows.append(copy.rows.pop(copy.rows.index(row)))
        elif action in ("type", "empty") and tackle and row["fpoc_frame"]:
            value = None if action == "empty" and field != "contact_frame" else self.value(field)
            row[COLUMNS[field]], copy.typed[tackle, field] = "" if value is None else str(value), value
            row |= {"label": "" if value is None else int(value <= 1)} if field == "score" else {}
        self.rng.shuffle(copy.rows)
        for row in copy.rows:
            with contextlib.suppress(KeyError, ValueError):
                date = datetime.date.fromisoformat(row["session"])
                row["session"] = f"{date.month}/{date.day}/{date.year}"
        copy.save()

    def merge_copy(self):
        """Only cells that the person changed in the copy may change, and none of those is dropped silently."""
        if not self.copies:
            return
        copy, before = self.rng.choice(self.copies), self.cells()
        self.edit_copy(copy)
        sessions = {each["session"] for each in self.watcher.state["tackles"]}
        self.watcher.merge(copy.path)
        after, deleted = self.cells(), {copy.ids[id(row)] for row in copy.deleted_rows}
        conflicted = {each["tackle"] for each in self.watcher.state["conflicts"]}
        typed = {cell: value for cell, value in copy.typed.items() if value != copy.original[cell]}
        for cell in (cell for cell in after if after[cell] != before.get(cell)):
            is_new_row = after[cell[0], "contact_frame"] in copy.new_frames
            is_removal = cell[0] in deleted and cell[1] in ("contact_frame", "score") and after[cell] is None
            assert is_new_row or is_removal or (cell in typed and after[cell] == typed[cell]), cell
            self.saved[cell] = after[cell], "sheet"
        for cell, value in typed.items():
            assert cell[0] in deleted or after[cell] == value or cell[0] in conflicted, "a typed cell was dropped"
        for tackle in deleted:
            is_blank = copy.original[tackle, "contact_frame"] is None
            is_gone = after[tackle, "contact_frame"] in {None, *copy.new_frames}  # a new row near it replaces it
            assert is_blank or is_gone or tackle in conflicted, "a deletion was dropped"
        new_frames = {after[cell] for cell in after.keys() - before.keys() if cell[1] == "contact_frame"}
        assert new_frames <= copy.new_frames
        assert {each["session"] for each in self.watcher.state["tackles"]} == sessions
        if self.rng.random() < 0.3:
            self.watcher.edit("undo")
            assert {cell: value for cell, value in self.cells().items() if cell in before} == before
            self.saved = {cell: (before[cell], by) for cell, (_, by) in self.saved.items() if cell in before}

    def check(self):
        now = self.cells()
        assert {cell: now[cell] for cell in self.saved} == {cell: value for cell, (value, _) in self.saved.items()}
        self.saved = {cell: (value, None) for cell, value in now.items()} | self.saved
        assert not self.watcher.state["problems"]
        shown = self.watcher.shown("video", *COLUMNS)
        contacts = collections.Counter(each[:2] for each in shown if each[1] is not None)
        assert set(contacts.values()) == {1} or not contacts, "a tackle is doubled"
        for name in SHEETS:
            rows = read_labels(self.folder / name)
            written = [(Path(r.filename).name, r.contact_frame, r.satt3_score, r.athlete, r.notes) for r in rows]
            videos = {video for video, *_ in written}
            expected = [each for each in shown if each[1] is not None and (each[0] in videos or each[2] is not None)]
            assert sorted((each for each in written if each[1] is not None), key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_edit_that_was_shown_as_saved_is_ever_missing(seed, folder, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # a kill loses nothing that the system has been given
    season = Season(folder, seed)
    steps = [season.edit] * 8 + [season.undo, season.look, season.open_spreadsheet, season.save_spreadsheet] * 2
    steps += [season.download_copy] * 2 + [season.merge_copy] * 4
    steps += [lambda: season.edit(is_killed=True), lambda: season.save_spreadsheet(is_killed=True)]
    for _ in range(STEPS):
        season.rng.choice(steps)()
        season.check()
    assert season.counts["saved"] > 5
    season.session.stop()
    database = sqlite3.connect(folder / "labels.library" / "library.sqlite")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
