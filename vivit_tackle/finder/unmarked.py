"""Confident detections that no row of the sheet accounts for. They may be tackles that nobody marked."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vivit_tackle.finder import accuracy
from vivit_tackle.finder.recordings import Recording
from vivit_tackle.finder.search import contacts
from vivit_tackle.progress import log
from vivit_tackle.sheets import predictions
from vivit_tackle.sheets.labels import GUESS
from vivit_tackle.tackle import Tackle

_HEADERS = ("clip_filename", "fpoc_frame", "label", "session", GUESS, "pred_seconds", "confidence")
# Unmarked tackles among a head's negatives lower its scores for all tackles, so the threshold is relative to those
# of the marked ones. The other two bounds keep a head that has learnt nothing from selecting noise.
_FRACTION_OF_MARKED_SCORE = 0.5
_MULTIPLE_OF_BACKGROUND_SCORE = 5
_MIN_SCORE = 0.02


def detect_unmarked(scores: Mapping[Recording, np.ndarray]) -> dict[Recording, list[Tackle]]:
    """Returns each recording's confident detections in unreviewed stretches.

    `scores` are from one head that was not trained on these recordings. Such a head scores a tackle the same whether
    or not it is marked, and it scores low any action that only occurs among its negatives.
    """
    if not scores:
        return {}
    threshold = _compute_threshold(scores)
    detections = {}
    for recording, moment_scores in scores.items():
        video, marked = recording.moments.video, recording.tackles[0]
        source = {field: getattr(marked, field) for field in ("filename", "session", "capture_fps", "fingerprint")}
        detections[recording] = [
            dataclasses.replace(detection, **source)
            for detection in contacts(video, moment_scores, threshold)
            if not recording.has_row_near(video.moment_of(detection.contact_frame or 0))
        ]
    return detections


def _compute_threshold(scores: Mapping[Recording, np.ndarray]) -> float:
    marked_heights, _ = accuracy.peak_heights(scores)
    marked_score = float(np.median(marked_heights)) if marked_heights else 1.0
    background_score = float(np.median(np.concatenate(list(scores.values()))))
    return max(_FRACTION_OF_MARKED_SCORE * marked_score, _MULTIPLE_OF_BACKGROUND_SCORE * background_score, _MIN_SCORE)


def log_unmarked(detections: Sequence[Tackle]) -> None:
    if detections:
        log.warning(
            "%d confident detections are not marked, and are not used as negatives. Check each one. For a tackle, "
            "mark its contact; otherwise, in a sheet, add a row with the frame under %s and no contact.\n%s",
            len(detections),
            GUESS,
            "\n".join(f"  {each} ({each.pred_seconds:.1f} s), confidence {each.confidence:.2f}" for each in detections),
        )


def write_unmarked(directory: Path, detections: Sequence[Tackle]) -> None:
    """Writes them, if there are any, as unchecked guesses that `review` opens."""
    if detections:
        confidences = [round(each.confidence or 0, 3) for each in detections]
        predictions.write(
            directory / accuracy.UNMARKED_FILENAME, _HEADERS, detections, for_excel=True, confidence=confidences
        )
