"""A whole video at 30 moments a second, whatever its own rate."""

import bisect

import numpy as np
import scipy.ndimage
from jaxtyping import Bool

from vivit_tackle.errors import InputError
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES_PER_SECOND

MAX_HOURS = 4


class Moments:
    """`frames` are those that are nearest to some moment, each once. `indices` has each moment's index among them."""

    def __init__(self, video: Video) -> None:
        last = video.moment_of(len(video) - 1)
        if last > 3600 * MAX_HOURS * FRAMES_PER_SECOND:
            raise InputError(f"{video.path} is over the limit of {MAX_HOURS} hours. Cut it into shorter parts.")
        frames, self.indices = np.unique(list(map(video.frame_at_moment, range(round(last) + 1))), return_inverse=True)
        self.video, self.frames = video, frames.tolist()
        stamps, keyframes = video.timeline.stamps, video.timeline.keyframes or ()
        # The indices from which decoding can start with no frame before them.
        self.starts = sorted({bisect.bisect_left(self.frames, each, key=stamps.__getitem__) for each in keyframes})

    def __len__(self) -> int:
        return len(self.indices)

    def frozen(self) -> Bool[np.ndarray, "frames"]:
        """Those that the file itself shows to repeat one picture for seconds, and that need not be decoded.

        The first second of each such pause is not among them, since a tackle's window may reach into it.
        """
        timeline = self.video.timeline
        is_empty = np.array([stamp in timeline.empty for stamp in timeline.stamps])
        is_key = np.array([stamp in (timeline.keyframes or ()) for stamp in timeline.stamps])
        is_empty[1:-1] |= is_key[1:-1] & is_empty[:-2] & is_empty[2:]
        repeats = np.logical_and.reduceat(is_empty, self.frames)  # as do the frames up to the next moment
        pauses = scipy.ndimage.binary_opening(repeats, np.ones(2 * FRAMES_PER_SECOND))
        return pauses & np.pad(pauses, (FRAMES_PER_SECOND, 0))[: len(pauses)]

    def next_start(self, index: int) -> int:
        """The index of the first later frame that decodes without this one, or else the end."""
        return [*self.starts, len(self.frames)][bisect.bisect_right(self.starts, index)]
