"""The library's models: those that are brought in, and one that is learnt from the labels and waits for consent."""

import collections
import datetime
import time
from pathlib import Path
from typing import Any

import msgspec

from vivit_tackle import storage
from vivit_tackle.config.settings import flatten
from vivit_tackle.errors import InputError, explain, some
from vivit_tackle.library import footage, scores
from vivit_tackle.library.records import MODEL
from vivit_tackle.library.store import Library
from vivit_tackle.library.training_rows import list_training_rows
from vivit_tackle.progress import track_progress
from vivit_tackle.review.messages import Adopt, Adopted, Learn, Said
from vivit_tackle.review.process import Crashed, Stopped, Worker
from vivit_tackle.review.season import Season
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.digests import file_state

LEAST_TACKLES, LEAST_VIDEOS = 5, 2  # of each class
_CRASHED = "It ended without a result. The computer may be short of memory."


class Learning:
    """The library's settings `learning` and `offer` say how far it has got, so a restart goes on from there."""

    def __init__(self, season: Season, config: str, overrides: dict[str, Any]) -> None:
        self._season, self._config, self._overrides = season, config, overrides
        self._folder = season.library.work / "learning"
        self.worker = Worker(season.library.results)
        self._said, self._problem = "", ""
        storage.remove_partial(season.library.models)

    def status(self) -> dict[str, Any]:
        library = self._season.library
        counts = library.run(
            "SELECT label, count(*), count(DISTINCT video) FROM tackles WHERE label NOTNULL GROUP BY 1"
        )
        have = {0: (0, 0), 1: (0, 0)} | {label: (tackles, videos) for label, tackles, videos in counts}
        begun = library["learning"]
        return {
            "safe": have[0][0],
            "risky": have[1][0],
            "least": LEAST_TACKLES,
            "has_enough": all(tackles >= LEAST_TACKLES and videos >= LEAST_VIDEOS for tackles, videos in have.values()),
            "seconds": round(time.time() - begun["time"]) if begun else None,
            "said": self._said,
            "problem": self._problem,
            "offer": library["offer"],
        }

    def begin(self) -> None:
        """It learns from the labels as they are now."""
        with self._season.changing() as library:
            if library["learning"]:
                raise InputError("It is already learning.")
            _, is_trimmed = _select_rows(library, library.revision)
            self._drop_offer(library)
            storage.remove(self._folder)
            with library.db:
                overrides = {"window": "whole"} if is_trimmed else {}
                library["learning"] = {
                    "time": time.time(),
                    "revision": library.revision,
                    "config": self._config,
                    "overrides": overrides | self._overrides,
                }
            self._said, self._problem = "Reading the videos.", ""

    def cancel(self) -> None:
        with self._season.lock, self._season.library.db:
            self.worker.stop()
            self._season.library["learning"] = None
            storage.remove(self._folder)

    def step(self) -> bool:
        """Learns, if that has been asked for, and says whether it was."""
        library = self._season.library
        try:
            with self._season.lock:
                if not (begun := library["learning"]):
                    return False
                if sources := self._list_untrusted_sources(begun["config"], begun["overrides"]):
                    self._problem = (
                        f"Learning was interrupted, and this start was not given {some(sources)}. Learn again."
                    )
                    self.cancel()
                    return True
                replies = self.worker.ask(self._create_task(begun))
            with track_progress("Learning from the labels"):
                for reply in replies:
                    if isinstance(reply, Said) and str(library.work) not in reply.text:
                        self._said = reply.text
                    elif isinstance(reply, Adopted):
                        self._offer(reply, begun)
        except Stopped:
            return True
        except (InputError, Crashed) as error:
            self._problem = f"No model was learnt. {explain(error) or _CRASHED}"
        with self._season.lock:
            if library["learning"] == begun:
                self.cancel()
        return True

    def use(self, model: int) -> None:
        with self._season.changing() as library, library.editing(MODEL, "switch"):
            if not library.model_file(model):
                raise InputError("That model is not in the library.")
            if (library["offer"] or {}).get("model") == model:
                library["offer"] = None
            scores.switch_to(library, model)

    def decline(self) -> None:
        with self._season.lock:
            self._drop_offer(self._season.library)

    def start_with(self, checkpoint: Path) -> None:
        """The one that the last start was given changes nothing, so that a model which the coach chose since stays."""
        if not checkpoint.exists():
            raise InputError(f"{checkpoint}: there is no such file or folder.")
        library, files = self._season.library, [checkpoint, *sorted(checkpoint.rglob("model.json"))]
        state, given = [file_state(each) for each in files if each.is_file()], library["checkpoint"] or {}
        if state != given.get("state"):
            model = self.adopt(checkpoint, checkpoint.resolve().name)
            if model != given.get("model"):
                self.use(model)
            with library.db:
                library["checkpoint"] = {"state": state, "model": model}

    def adopt(self, checkpoint: Path, name: str) -> int:
        """Copies a model into the library, and gives its id."""
        library = self._season.library
        worker = Worker(library.results)
        try:
            [adopted] = (
                each for each in worker.ask(Adopt(str(checkpoint), str(library.models))) if isinstance(each, Adopted)
            )
        except Crashed as error:
            raise InputError(f"{name} could not be read. {_CRASHED}") from error
        finally:
            worker.stop()
        with self._season.lock, library.db:
            return _add(library, adopted, name, f"The model is {name} ({adopted.digest[:12]}).")

    def _create_task(self, begun: dict[str, Any]) -> Learn:
        library = self._season.library
        rows, _ = _select_rows(library, _get_start_revision(library, begun))
        file = library.model_file(library["model"])
        return Learn(
            library=str(library.folder),
            rows=rows,
            workdir=str(self._folder),
            folder=str(library.models),
            current=str(file) if file else None,
            config=begun["config"],
            overrides=begun["overrides"],
        )

    def _list_untrusted_sources(self, config: str, overrides: dict[str, Any]) -> list[str]:
        """Returns the config file and the weights that a stored task names, and that this server was not given.

        The library may come from someone else. A config file is executed, and weights may be fetched from any URL.
        """
        given = flatten(self._overrides)
        changed = {key: value for key, value in flatten(overrides).items() if given.get(key) != value}
        weights = [str(value) for key, value in changed.items() if key.endswith("init")]
        return [config, *weights] if ".py" in config and config != self._config else weights

    def _offer(self, adopted: Adopted, begun: object) -> None:
        with self._season.lock, (library := self._season.library).db:
            if library["learning"] == begun:
                sql = "SELECT max(CAST(replace(name, 'Your model ', '') AS INTEGER)) FROM models WHERE name LIKE ?"
                name, today = f"Your model {(library.one(sql, 'Your model %') or 0) + 1}", datetime.date.today()
                model = _add(library, adopted, name, f"It was learnt from your labels on {today}.")
                library["offer"] = {"model": model, "rival": msgspec.to_builtins(adopted.rival)}
                self.cancel()  # it stops the worker first, since Windows cannot delete a file that is open

    def _drop_offer(self, library: Library) -> None:
        """Its file goes too, unless that very model has been used."""
        if offer := library["offer"]:
            unused = "id = ? AND id IS NOT ? AND id NOT IN (SELECT model FROM scores)"
            with library.db:
                library["offer"] = None
                file = library.one(f"SELECT file FROM models WHERE {unused}", offer["model"], library["model"])
                library.run(f"DELETE FROM models WHERE {unused}", offer["model"], library["model"])
            if file:
                (library.models / Path(file).name).unlink(missing_ok=True)  # the stored path is untrusted


def _select_rows(library: Library, revision: int) -> tuple[list[Tackle], bool]:
    """Returns the tackles to learn from as they were at `revision`, and whether they are trimmed clips.

    Missing videos are left out. So are labels with no contact, unless they are the majority, as in trimmed clips.
    """
    present_videos = {id for id, video in library.footage().items() if footage.is_here(library, video)}
    rows = list_training_rows(library, revision, present_videos)
    marked = collections.Counter(row.has_contact for row in rows if row.label is not None)
    is_trimmed = marked[False] > marked[True]
    rows = [row for row in rows if is_trimmed or row.has_contact or row.label is None]
    for label in (0, 1):
        filenames = [row.filename for row in rows if row.label == label]
        if len(filenames) < LEAST_TACKLES or len(set(filenames)) < LEAST_VIDEOS:
            raise InputError(
                f"Label {LEAST_TACKLES} risky and {LEAST_TACKLES} safe tackles first, each kind in {LEAST_VIDEOS} "
                "videos at least. Those whose videos are missing do not count."
            )
    return rows, is_trimmed


def _get_start_revision(library: Library, begun: dict[str, Any]) -> int:
    """A library of format version 1 stored only the time at which learning was requested."""
    sql = "SELECT max(id) FROM edits WHERE CAST(strftime('%s', time) AS INTEGER) <= ?"
    return begun.get("revision") or library.one(sql, begun["time"]) or 0


def _add(library: Library, adopted: Adopted, name: str, origin: str) -> int:
    known = library.one("SELECT id FROM models WHERE digest = ?", adopted.digest)
    return known or scores.add_model(library, adopted.digest, name, adopted.reliability, origin, adopted.file)
