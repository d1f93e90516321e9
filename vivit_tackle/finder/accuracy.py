"""How near guessed contacts lie to the marked ones, and the two baselines that learn nothing."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import scipy.ndimage

from vivit_tackle.config.settings import FinderSettings
from vivit_tackle.finder import peaks
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.tackle import Tackle, nearest

Accuracy = dict[str, float | None]
Found = dict[Tackle, int]  # the guessed frame of each marked tackle that has one

UNMARKED_FILENAME = "unmarked.csv"
TOLERANCES = (1, 2, 5, 10, 20)
_TRUE_WITHIN = 10  # moments: a peak that is further from every mark is a false one
_SMOOTHING = 9  # moments, for the peak of motion


@dataclasses.dataclass(frozen=True)
class Result:
    """finder/result.json. It is of held-out contacts: all of them, or under split=frozen those of the test part."""

    finder: Accuracy
    middle_frame: Accuracy
    peak_of_motion: Accuracy
    cut_off: float  # of the stored finder
    contacts: int
    contacts_kept: int  # found within 10 frames, and above their fold's cut-off
    false_contacts: int
    minutes: float  # of video that has been ruled on
    grouped_by: str | None
    settings: FinderSettings
    data_digest: str
    finder_in_frames: Accuracy | None = None  # a stored result may not have it, or the fields below
    fold_cut_offs: list[float] | None = None  # each selected without the recordings that it is applied to
    unmarked_detections: int = 0  # confident detections with no row in the sheet

    def __str__(self) -> str:
        which = "of the test split" if self.settings.split == "frozen" else f"held out by {self.grouped_by or 'video'}"
        lines = [
            f"{self.contacts} contacts, {which}: the share found within so many frames of 1/30 s, and the error",
            f"{'':18}" + "".join(f"{title:>7}" for title in (*TOLERANCES, "median", "mean")),
            *(_row(name, getattr(self, name)) for name in ("finder", "middle_frame", "peak_of_motion")),
        ]
        if self.finder_in_frames and self.finder_in_frames != self.finder:
            lines += ["In the videos' own frames:", _row("finder", self.finder_in_frames)]
        counts = (
            f"it keeps {self.contacts_kept} of them, and adds {self.false_contacts} that the sheet lacks in "
            f"{self.minutes:.1f} minutes of video."
        )
        if self.fold_cut_offs is None:
            lines.append(f"At its cut-off of {self.cut_off:g} {counts}")
        else:
            lines.append(f"At cut-offs selected on other videos {counts}")
            lines.append(f"The finder's own cut-off is {self.cut_off:g}.")
        if count := self.unmarked_detections:
            lines.append(f"Check the {count} detections in finder/{UNMARKED_FILENAME}: they may be unmarked tackles.")
        return "\n".join(lines)


def _row(name: str, accuracy: Accuracy) -> str:
    formats = {f"within_{most}": ".0%" for most in TOLERANCES} | {"median_error": ".1f", "mean_error": ".1f"}
    cells = ("-" if accuracy.get(key) is None else format(accuracy[key], spec) for key, spec in formats.items())
    return f"{name:18}" + "".join(f"{cell:>7}" for cell in cells)


def of_errors(errors: Sequence[float]) -> Accuracy:
    """The share of contacts within each tolerance, and the median and mean size of the errors.

    A contact that was not found has an infinite error, which only the mean leaves out.
    """
    sizes = np.abs(errors).round(1)  # at 29.97 fps, two frames are 2.002 moments
    median, found = float(np.median(sizes)), sizes[np.isfinite(sizes)]
    shares: Accuracy = {f"within_{most}": float(np.mean(sizes <= most)) for most in TOLERANCES}
    return shares | {
        "median_error": median if np.isfinite(median) else None,
        "mean_error": float(found.mean()) if len(found) else None,
    }


def in_moments(recordings: Sequence[Recording], found: Found) -> Accuracy:
    """With errors in 1/30 s, which mean the same at any frame rate."""
    return of_errors(
        [
            recording.moments.video.moment_of(found[tackle]) - contact if tackle in found else np.inf
            for recording in recordings
            for tackle, contact in zip(recording.tackles, recording.contacts, strict=True)
        ]
    )


def in_frames(recordings: Sequence[Recording], found: Found) -> Accuracy:
    """With errors in each video's own frames, as TackleNet counts them."""
    marked = (tackle for recording in recordings for tackle in recording.tackles)
    return of_errors([found.get(tackle, np.inf) - (tackle.contact_frame or 0) for tackle in marked])


def highest_peaks(recordings: Sequence[Recording], scores: Iterable[np.ndarray]) -> Found:
    found = (peaks.find(own)[0] for own in scores)
    return _paired(recordings, (times[each.candidates(times)] for each, times in zip(recordings, found, strict=True)))


def middle_frame(recordings: Sequence[Recording]) -> Found:
    """In a video with several contacts, the middles of as many equal parts."""
    middles = (len(each.moments) * (np.arange(len(each.tackles)) + 0.5) / len(each.tackles) for each in recordings)
    return _paired(recordings, middles)


def peak_of_motion(recordings: Sequence[Recording]) -> Found:
    changes = (each.views[0][:, 0].astype(float) for each in recordings)
    return highest_peaks(recordings, (scipy.ndimage.uniform_filter1d(change, _SMOOTHING) for change in changes))


def peak_heights(scores: Mapping[Recording, np.ndarray]) -> tuple[list[float], list[float]]:
    """Those of the peaks at a marked contact, and those of the others that a person has ruled out."""
    true, false = [], []
    for recording, own in scores.items():
        times, heights = peaks.find(own)
        hits = list(nearest(recording.contacts, times, _TRUE_WITHIN).values())
        true += heights[hits].tolist()
        false += np.delete(heights, hits)[np.delete(recording.is_ruled(times), hits)].tolist()
    return true, false


def _paired(recordings: Sequence[Recording], guesses: Iterable[peaks.Times]) -> Found:
    """A video with n marked contacts gets its n best guesses."""
    return {
        recording.tackles[mark]: recording.moments.video.frame_at_moment(own[guess])
        for recording, own in zip(recordings, guesses, strict=True)
        for mark, guess in nearest(recording.contacts, own[: len(recording.tackles)]).items()
    }
