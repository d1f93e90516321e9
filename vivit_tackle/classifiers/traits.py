"""The traits by which a clip is told to be like the training clips, or unlike them. No training changes them."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from vivit_tackle.athlete.sight import Sight
from vivit_tackle.classifiers.interface import Classifier
from vivit_tackle.data.folds import group_value
from vivit_tackle.kept import keep
from vivit_tackle.scoring.familiarity import Familiarity, Traits, View
from vivit_tackle.tackle import Tackle
from vivit_tackle.video.window import Window, squash

COLOURS = "colours"
_SIZE, _FRAMES = 48, 4
_ENOUGH = 1000  # clips
# From one session's mean to 95% of the other sessions' clips: the most among kicks, table tennis and rendered drills.
_BETWEEN_DAYS = {COLOURS: 15.0, "texture": 0.5, "movement": 0.6}
_SHARES = (10, 50, 75, 90, 99)  # percentiles of the pixels


def traits_of(classifier: Classifier, sight: Sight) -> Traits:
    return {**of_picture(sight), **classifier.traits(sight)}


def familiarity_of(
    classifier: Classifier, stored: Callable[[int], Sight], window: Window, tackles: Sequence[Tackle], key: object
) -> Familiarity:
    """Of the tackles' clips, as they are stored for this window. `key` names those, so that a study does this once."""
    records = np.unique(np.linspace(0, len(tackles) - 1, _ENOUGH).round().astype(int)).tolist()
    sessions = np.unique([group_value(tackles[record], "session") or "" for record in records], return_inverse=True)[1]

    def traits(record: int) -> Traits:
        sight = stored(record)
        return traits_of(classifier, Sight(window.cut(sight.clip, 0), sight.track))

    def learnt() -> Familiarity:
        clips = list(map(traits, records))
        return Familiarity.of(clips, sessions) if sessions.any() else Familiarity.of_one_day(clips, _BETWEEN_DAYS)

    encoder = [each.tolist() for each in traits(0).values()]  # another would give other traits
    return keep(("familiarity", key, window, sessions.tolist(), encoder), learnt, Familiarity, View)


def of_picture(sight: Sight) -> Traits:
    """Its colours, its texture and how much of it moves. None says where in the picture anything is."""
    picked = sight.clip[:: max(len(sight.clip) // _FRAMES, 1)]
    clip = np.stack([cv2.cvtColor(squash(frame, _SIZE), cv2.COLOR_RGB2LAB) for frame in picked]).astype(np.float32)
    light = clip[..., 0]
    edges = [np.abs(np.diff(each, axis=axis)) for each in (light, light[:, ::4, ::4]) for axis in (1, 2)]
    change = np.abs(np.diff(clip, axis=0)).max(axis=-1)
    return {
        COLOURS: np.percentile(clip.reshape(-1, 3) * [0.5, 1, 1], _SHARES, axis=0).ravel(),
        "texture": np.log(np.ravel([np.percentile(each, _SHARES[1:]) for each in edges]) + 2),
        "movement": np.log(np.percentile(change, _SHARES[1:]) + 2),
    }
