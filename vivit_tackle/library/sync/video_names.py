"""Which videos a sheet is for, what it calls them, and which video a row names."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from vivit_tackle.errors import InputError, some
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import Cells, are_same_cells, get_cells
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.folder import Missing, NameResolver, name_key


@dataclasses.dataclass
class Scope:
    """The folder that the page was started on, and the ids of the videos there by their names."""

    videos: Path
    ids: dict[str, int]

    def finder(self) -> Callable[[str], set[int]]:
        """Gives the video that a name means there, if any. It raises an InputError if the name fits several."""
        resolve = NameResolver(self.videos)

        def find(name: str) -> set[int]:
            with contextlib.suppress(Missing, KeyError):
                return {self.ids[name if name in self.ids else resolve(name)]}
            return set()

        return find


class VideoNames:
    """A user's sheet names videos under the directory of `scope`. An uploaded one has `sheet_id` 0 and no names."""

    def __init__(self, library: Library, sheet_id: int = 0, scope: Scope | None = None) -> None:
        self._library, self._sheet_id, self.scope = library, sheet_id, scope
        self.renamed: set[int] = set()  # videos whose rows need their new name
        self.shadowed: set[int] = set()  # videos whose name now means another video
        self.has_outdated_names, self.is_upload = False, not sheet_id

    def get_all(self) -> dict[int, str]:
        return dict(self._library.run("SELECT video, name FROM covers WHERE sheet = ?", self._sheet_id))

    def get_name(self, video: int) -> str | None:
        return self._library.one("SELECT name FROM covers WHERE sheet = ? AND video = ?", self._sheet_id, video)

    def store(self, names: Mapping[int, str]) -> None:
        rows = ((self._sheet_id, video, name) for video, name in names.items())
        self._library.db.executemany("REPLACE INTO covers VALUES (?, ?, ?)", rows)

    def forget(self, videos: set[int]) -> None:
        rows = ((self._sheet_id, video) for video in videos)
        self._library.db.executemany("DELETE FROM covers WHERE sheet = ? AND video = ?", rows)

    def are_ambiguous(self, has_new_rows: bool) -> bool:
        """Whether the rows need fingerprints, for training to take each for the right video."""
        if not self.shadowed and not has_new_rows:
            return False
        sql = "SELECT video FROM tackles JOIN lines ON tackle = id WHERE sheet = ?"
        listed = {video for (video,) in self._library.run(sql, self._sheet_id)}
        return not listed.isdisjoint(self.list_outside_scope() | self.shadowed if has_new_rows else self.shadowed)

    def clear_outdated_names(self) -> None:
        self.has_outdated_names, self.renamed = False, set()

    def list_outside_scope(self) -> set[int]:
        return self.get_all().keys() - self.scope.ids.values() if self.scope else set()

    def update_from_scope(self) -> None:
        """Covers the directory's new videos, and notes which names no longer mean their video."""
        if not self.scope:
            return
        names, find = self.get_all(), self.scope.finder()
        current_names = {video: name for name, video in self.scope.ids.items()}
        self.shadowed = set()
        for video in (video for video, name in names.items() if name != current_names.get(video)):
            with contextlib.suppress(InputError):
                named_videos = find(names[video])
                if named_videos - {video}:
                    self.shadowed.add(video)
                is_longer_path = name_key(names[video]) in list_endings(self._library.video(video).path)
                if video in current_names and video not in named_videos and not is_longer_path:
                    self.renamed.add(video)
        self.has_outdated_names = bool(self.renamed or self.shadowed)
        self.store(
            {video: name for video, name in current_names.items() if video not in names or video in self.renamed}
        )


class VideoResolver:
    def __init__(self, library: Library, names: VideoNames, has_fingerprints: bool) -> None:
        self._library, self._has_fingerprints = library, has_fingerprints
        self._videos, self._names = library.footage(), names.get_all()
        self._is_new_sheet = bool(names.scope) and not self._names
        self._find = functools.cache(names.scope.finder() if names.scope else lambda name: self._index[name_key(name)])

    def has_name(self, video: int, name: str) -> bool:
        key = name_key(name)
        return key == name_key(self._names.get(video, "")) or key in list_endings(self._videos[video].path)

    def is_row_of(self, row: Tackle, video: int) -> bool:
        """False if a row with a tackle's id has been given to another video."""
        if self._has_fingerprints and row.fingerprint == self._videos[video].fingerprint:
            return True
        is_named = not self._has_fingerprints and self.has_name(video, row.filename)
        return is_named or self._resolve(row) in (None, video)

    def check_name(self, row: Tackle) -> None:
        """Raises an InputError if the row's name was changed to another video's, and its fingerprint was not."""
        same = self._index[row.fingerprint] if row.fingerprint and not self._is_new_sheet else set()
        if same and not any(self.has_name(video, row.filename) for video in same) and self._find(row.filename) - same:
            raise InputError(
                f"Row {row.row} names {row.filename}, and has the video_fingerprint of {self._videos[min(same)].name}. "
                "Clear that cell, or correct the name."
            )

    def find_file(self, row: Tackle) -> Path | None:
        named = (video for video, name in self._names.items() if name_key(name) == name_key(row.filename))
        video = self._resolve(row) or next(named, None)
        return self._library.videos / self._videos[video].path if video else None

    def group_by_video(self, rows: Sequence[Tackle], bases: Mapping[int, Cells]) -> dict[int, list[Tackle]]:
        """Where a name has come to mean a new video, rows stay with the old one if most of them are unchanged."""
        old_rows = collections.defaultdict(list)
        for entry in self._library.entries() if bases and not self._has_fingerprints else ():
            if entry.id in bases and entry.video in self._names:
                old_rows[name_key(self._names[entry.video])].append((entry.video, bases[entry.id]))
        videos, old_videos, unchanged_count = {row: self._resolve(row) for row in rows}, {}, 0
        for row, video in videos.items():
            namesakes = old_rows[name_key(row.filename)]
            same = [old_video for old_video, base in namesakes if are_same_cells(base, get_cells(row))]
            if namesakes and (old_video := (same or namesakes[0])[0]) != video:
                old_videos[row] = old_video
                unchanged_count += bool(same) and (row.has_contact or row.label is not None)
        is_old_sheet = 2 * unchanged_count >= len(old_videos)
        rows_by_video = collections.defaultdict(list)
        for row in sorted(rows, key=lambda row: row.row or 0):
            if video := old_videos[row] if row in old_videos and (is_old_sheet or not videos[row]) else videos[row]:
                rows_by_video[video].append(row)
        return rows_by_video

    def _resolve(self, row: Tackle) -> int | None:
        if row.fingerprint:
            same = self._index[row.fingerprint]
            named = {video for video in same if self.has_name(video, row.filename)}
            return min(named or same & self._find(row.filename) or same, default=None)
        if len(named := self._find(row.filename)) > 1:
            several = some(sorted(f"{self._videos[id].name} of {self._videos[id].session}" for id in named))
            hint = f"Put its folder before it, as in day/{row.filename}."
            raise InputError(f"Row {row.row}: {row.filename} fits several videos: {several}. {hint}")
        return min(named, default=None)

    @functools.cached_property
    def _index(self) -> dict[str, set[int]]:
        """The videos by fingerprint, and by each name that may mean them."""
        index = collections.defaultdict(set)
        for video in self._videos.values():
            for key in (video.fingerprint, *list_endings(video.path), *list_endings(video.name)):
                index[key].add(video.id)
        return index


def list_endings(path: str) -> set[str]:
    """Returns each trailing part of `path`, with and without its extension."""
    parts = name_key(path).split("/")
    endings = {"/".join(parts[start:]) for start in range(len(parts))}
    return endings | {ending.removesuffix(PurePosixPath(parts[-1]).suffix) for ending in endings}


def elsewhere(names: Sequence[str], source: str) -> str:
    return f"{len(names)} rows of {source} are not shown, since their videos are not here: {some(names, 3)}."
