"""Ranks the library's videos in the background. What waits is in the database, so a restart goes on with it."""

import collections
import dataclasses
import os
from pathlib import Path
from typing import Any

from vivit_tackle.errors import InputError, explain
from vivit_tackle.library import footage, scores
from vivit_tackle.library.database_errors import LibraryError
from vivit_tackle.library.records import CORRECTED, MODEL, NEW, Footage
from vivit_tackle.progress import track_progress
from vivit_tackle.review.messages import Job, Rank, Ranked
from vivit_tackle.review.process import Crashed, Stopped, Worker
from vivit_tackle.review.season import Season
from vivit_tackle.tackle import NO_TACKLE, Tackle

_AT_ONCE = min(2 * (os.cpu_count() or 1), 16)  # videos in a task. A correction waits for the task's end.
_CRASHES = 3  # after which a video is passed over


class Ranking:
    def __init__(self, season: Season) -> None:
        self._season, self.worker = season, Worker(season.library.results)
        self._done, self._problem = 0, ""
        self._crashes: collections.Counter[int] = collections.Counter()

    def status(self) -> dict[str, Any]:
        library = self._season.library
        waiting = library.one("SELECT count(*) FROM videos WHERE wanted NOTNULL") if library["model"] else 0
        return {"waiting": waiting, "done": self._done if waiting else 0, "problem": self._problem}

    def try_again(self) -> None:
        """The videos that could not be ranked wait again."""
        with self._season.changing() as library, library.db:
            failed = "note NOTNULL AND note NOT LIKE ?"
            library.run(f"UPDATE videos SET wanted = 'search', urgency = ? WHERE {failed}", NEW, f"{NO_TACKLE}%")
            self._problem = ""
            self._crashes.clear()

    def step(self) -> bool:
        """Ranks a few videos, and says whether there were any."""
        library = self._season.library
        with self._season.lock:
            model = library["model"]
            waiting = library.footage("wanted NOTNULL ORDER BY urgency, id LIMIT ?", _AT_ONCE) if model else {}
            if not waiting or self._problem:
                self._done = 0
                return False
            first = next(iter(waiting.values()))
            videos = {first.id: first} if self._crashes[first.id] or first.urgency == CORRECTED else waiting
            jobs = [job for video in videos.values() if (job := self._job(video))]
            replies = self.worker.ask(Rank(str(library.model_file(model)), jobs)) if jobs else iter(())
            title = f"Ranking, with {self.status()['waiting']} videos queued"
        try:
            with track_progress(title, "video", len(jobs), show_bar=False) as activity:
                for reply in replies:
                    if isinstance(reply, Ranked):
                        self._take(videos.pop(reply.video), reply, model)
                        activity.update()
        except Crashed:
            self._crashes.update(videos.keys())
            for video in (each for each in videos.values() if self._crashes[each.id] >= _CRASHES):
                self._pass_over(video, "Ranking it ended without a result. The computer may be short of memory")
        except LibraryError, OSError:
            self.worker.stop()  # or the next task would read this one's remaining replies
            raise
        except InputError as error:
            self._problem = f"Ranking has stopped. {explain(error)}"
        except Stopped:
            pass
        return True

    def _job(self, video: Footage) -> Job | None:
        library = self._season.library
        rows, searches = scores.rows_to_score(library, video), video.wanted == "search"
        if not searches and all(row.is_dismissal for row in rows):
            with library.db:
                library.run("UPDATE videos SET wanted = NULL WHERE id = ?", video.id)
            return None
        if not footage.is_here(library, video):
            self._pass_over(video, "Its file is not where it was")
            return None
        return Job(video.id, str(library.videos / video.path), rows, searches, is_untouched=not video.editors)

    def _take(self, asked: Footage, reply: Ranked, model: int) -> None:
        with self._season.changing() as library:
            is_current = "id = ? AND asked = ? AND fingerprint = ?"  # a replaced database may have reused an id
            video = library.footage(is_current, asked.id, asked.asked, asked.fingerprint).get(asked.id)
            if video and model == library["model"]:
                ranked = [_named(tackle, video, library.videos) for tackle, _ in reply.tackles]
                overlays = {each: own for each, (_, own) in zip(ranked, reply.tackles, strict=True) if own}
                with library.editing(MODEL, "rank"):
                    scores.take(library, video, ranked, model, overlays, is_all=asked.wanted == "search")
                self._done += 1

    def _pass_over(self, video: Footage, note: str) -> None:
        with self._season.changing() as library, library.editing(MODEL, "rank"):
            library.change_video(video, note=note, wanted=None)


def _named(tackle: Tackle, video: Footage, root: Path) -> Tackle:
    """Its error names the video as the page does. Its names are the library's own, and may be out of date by now."""
    error = tackle.error and tackle.error.replace(str(root / video.path), video.name)
    return dataclasses.replace(tackle, error=error, athlete=None, session=None)
