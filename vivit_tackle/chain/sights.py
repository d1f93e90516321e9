"""What a classifier sees of each tackle, at its marked contact and at its found one."""

import dataclasses
import threading
from collections.abc import Mapping
from typing import IO

import numpy as np

from vivit_tackle.athlete.follow import MOST_AT_ONCE
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.sight import Sight, see
from vivit_tackle.athlete.track import Track
from vivit_tackle.data.clips import Collection
from vivit_tackle.data.slow_clips import warn_of_slow_clips
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.reel import Reel
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window


class Sights:
    """Record i is tackle i as it is marked, and later records are tackles as they were found.

    The clips show athletes, so `scratch` should be a file that has no name, and so cannot be left behind.
    """

    def __init__(
        self,
        scratch: IO[bytes],
        collection: Collection,
        found: Mapping[Tackle, int | None],
        window: Window,
        network: PoseNetwork | None,
    ) -> None:
        def both(video: Video, tackle: Tackle) -> list[Sight]:
            reel, views = Reel(video), [tackle]
            # Nobody points the athlete out in a tackle that is found.
            if found.get(tackle) is not None and (found[tackle] != tackle.contact_frame or tackle.point):
                views.append(dataclasses.replace(tackle.at(None), contact_frame=found[tackle]))
                reel.frames(sorted({at for view in views for at in reel.window_frames(view.contact_frame, window)}))
            return [see(reel, view, window, network) for view in views]

        self._scratch, self._shape, self._lock = scratch, window.shape, threading.Lock()
        self.tracks: dict[int, Track | None] = {}
        self.as_found: dict[int, int] = {}  # the record of each tackle that was found, by its own
        self.tackles = list(range(len(collection.tackles)))  # the index of each record's
        tortuosities = {}
        for index, (marked, *other) in enumerate(collection.each_tackle(both, MOST_AT_ONCE)):
            self._put(index, marked)
            tortuosities[collection.tackles[index]] = marked.tortuosity
            if collection.tackles[index] in found:
                self.as_found[index] = len(self.tackles) if other else index
            for sight in other:
                self._put(len(self.tackles), sight)
                self.tackles.append(index)
        warn_of_slow_clips(tortuosities)

    def __getitem__(self, record: int) -> Sight:
        clip = np.empty(self._shape, np.uint8)
        with self._lock:
            self._scratch.seek(record * clip.nbytes)
            self._scratch.readinto(clip.data)  # type: ignore[attr-defined]
        return Sight(clip, self.tracks[record])

    def _put(self, record: int, sight: Sight) -> None:
        self._scratch.seek(record * sight.clip.nbytes)
        self._scratch.write(sight.clip.tobytes())
        self.tracks[record] = sight.track
