"""What a model sees of one tackle: its clip and, if the window asks for it, where the athlete is."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from vivit_tackle.athlete.choice import Pointer, Weights
from vivit_tackle.athlete.follow import follow
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.track import Track
from vivit_tackle.kept import keep
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.frame import Frame
from vivit_tackle.video.reel import Reel
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import FRAMES, Clip, Span, Window

# Who the athlete is shows best just before contact, when they move and the dummy and its holder do not yet.
_LEAD, _SPREAD = 3, 7  # frames
_NEAR = 4  # frames from contact, within which the joints must have been read


@dataclasses.dataclass(frozen=True, eq=False)
class Sight:
    clip: Clip
    track: Track | None = None  # over all the window's 32 frames, of which the clip may have fewer
    tortuosity: float | None = None  # of its `WindowSpeed`; a stored clip has none


def see(video: Video, tackle: Tackle, window: Window, network: PoseNetwork | None) -> Sight:
    """`network` is needed only if the window follows the athlete."""
    contact = tackle.contact_frame
    if not window.follows:
        clip = video.clip(contact, window)
        return Sight(clip, tortuosity=video.measure_window_speed(contact, window).tortuosity)
    assert network
    video = video if isinstance(video, Reel) else Reel(video)
    capture_fps, tortuosity = video.measure_window_speed(contact, window)
    if capture_fps:
        video = Reel(Video(video.path, capture_fps))
    numbers = video.window_frames(contact, window)
    searched = functools.cache(lambda: video.frames_by_number(numbers))

    # Margins have no say, so that the 32 frames are cropped as they will be in use. The crop waits in them.
    own, middle = numbers[window.margin :][:FRAMES], window.middle - window.margin
    key = "track", video.identity, own, window.span, middle, tackle.point, network.digest
    track = keep(key, lambda: _followed(searched(), own, window.span, middle, tackle, network), Track)
    if window.span == "contact" and not track.posed[max(middle - _NEAR, 0) : middle + _NEAR + 1].any():
        track = track.without_joints()  # the run-up alone would pass for a tackle in which the head stays up
    track = track[np.clip(np.arange(len(numbers)) - window.margin, 0, FRAMES - 1)]
    if window.crop == "none" or not track.is_followed:
        return Sight(video.clip(contact, window), track, tortuosity)
    crops = [searched()[numbers[at]].cut(track.square(at), window.size) for at in window.picks]
    return Sight(np.stack(crops), track, tortuosity)


def _weights(span: Span, middle: int) -> Weights:
    return np.ones(FRAMES) if span == "whole" else np.exp(-0.5 * ((np.arange(FRAMES) - middle + _LEAD) / _SPREAD) ** 2)


def _followed(
    frames: Mapping[int, Frame], numbers: list[int], span: Span, middle: int, tackle: Tackle, network: PoseNetwork
) -> Track:
    """A frame that the window repeats is looked at once."""
    distinct, index_of = np.unique(numbers, return_inverse=True)
    own, pointer = np.zeros(len(distinct)), None
    np.maximum.at(own, index_of, _weights(span, middle))
    if tackle.point:
        corner, (across, down) = frames[numbers[middle]].corner, tackle.point
        pointer = Pointer(int(index_of[middle]), complex(across * corner.real, down * corner.imag))
    stride = 1 if span == "whole" else 2  # a whole clip's frames may be far apart already
    return follow([frames[number] for number in distinct], network, own, stride, pointer)[index_of]
