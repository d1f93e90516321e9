"""A tackle, and the one rule that says which of a model's guesses belongs to which of a person's rows."""

import dataclasses
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy  # it loads its optimiser when that is first used, which the page seldom does
from numpy.typing import ArrayLike

APART = 1.5  # seconds: contacts that are nearer than this are one tackle
NO_TACKLE = "no tackle found"
CAPTURE_RATES = 1, 10_000  # the least and the most frames a second


@dataclasses.dataclass(frozen=True)
class Tackle:
    """A moment of contact in a video, with what is known of it. One with no contact stands for its whole video."""

    filename: str  # the video's path under the folder of videos
    contact_frame: int | None = None
    contact_seconds: float | None = None  # as a player counts them
    # What a person said.
    label: int | None = None  # 1 is risky, or else the flagged class of another target
    score: int | None = None  # from 0 to 3, if the target has scores
    satt3_score: int | None = None
    athlete: str | None = None
    session: str | None = None
    group: str | None = None  # from any other column that the folds go by, such as a site
    clip_id: str | None = None  # their own name for it, which is only passed on
    athlete_x: float | None = None  # a point on the athlete at contact, from 0 to 1 across the upright picture
    athlete_y: float | None = None  # and down it
    notes: str | None = None
    # What the finder guessed. It stays when a person moves the contact.
    pred_fpoc_frame: int | None = None
    pred_seconds: float | None = None
    confidence: float | None = None
    # What the classifier guessed, or else why there is no guess.
    target: str | None = None  # the column that it learnt, unless that is of risk
    prob_risky: float | None = None
    calibrated_risk: float | None = None
    spread: float | None = None
    pred_label: int | None = None  # 1 is flagged. In a ranked list, it is never 0 beside a warning.
    explanation: str | None = None  # a clip, by its path from the ranked list's folder
    reason: str | None = None  # the cues and the parts of the body that spoke for the verdict
    error: str | None = None
    warning: str | None = None  # why the score should not be trusted
    # What following the athlete gave.
    trunk_lean: int | None = None  # at contact, in degrees from upright
    head_lean: int | None = None
    # Where it came from.
    capture_fps: float | None = None  # the rate that it was filmed at, if it is slow motion that was saved stretched
    row: int | None = None  # of its sheet, as a spreadsheet shows it
    digest: str = dataclasses.field(default="", repr=False)  # of the video's bytes, once they have been read
    fingerprint: str | None = dataclasses.field(default=None, repr=False)  # by which a sheet tells namesakes apart
    # HH:MM:SS:FF, as a sheet has it. Joining the row to its video replaces it by `contact_frame`.
    contact_timecode: str | None = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        return self.filename + ("" if self.contact_frame is None else f" at frame {self.contact_frame}")

    def another(self) -> Tackle:
        """A blank one of the same video, athlete and session."""
        return Tackle(self.filename, athlete=self.athlete, session=self.session, capture_fps=self.capture_fps)

    @property
    def clip_filename(self) -> str:
        return self.filename

    @property
    def video_fingerprint(self) -> str | None:
        """The name of `fingerprint` in sheets."""
        return self.fingerprint

    @property
    def fpoc_frame(self) -> int | None:
        """TackleNet's name for the contact frame: the first point of contact."""
        return self.contact_frame

    @property
    def point(self) -> tuple[float, float] | None:
        return None if self.athlete_x is None or self.athlete_y is None else (self.athlete_x, self.athlete_y)

    def at(self, point: tuple[float, float] | None) -> Tackle:
        return dataclasses.replace(self, athlete_x=point and point[0], athlete_y=point and point[1])

    @property
    def has_contact(self) -> bool:
        return self.contact_frame is not None or self.contact_seconds is not None or self.contact_timecode is not None

    @property
    def risk(self) -> str | None:
        """The one number that people are shown, with its name. A score that should not be trusted has none."""
        if self.warning and self.prob_risky is not None:
            return "unsure"
        if self.calibrated_risk is not None:
            return f"{'chance' if self.target else 'risk'} {self.calibrated_risk:.0%}"
        return None if self.prob_risky is None else f"score {self.prob_risky:.2f}"

    @property
    def has_failed(self) -> bool:
        """To find no tackle in a video is no failure."""
        return self.error not in (None, NO_TACKLE)

    @property
    def is_dismissal(self) -> bool:
        """A row that keeps the finder's guess but has no contact says that there is no tackle there."""
        return self.pred_fpoc_frame is not None and not self.has_contact and self.label is None

    @property
    def is_unchecked(self) -> bool:
        """Its contact is the finder's, and nobody has labelled it."""
        return self.pred_fpoc_frame is not None and self.pred_fpoc_frame == self.contact_frame and self.label is None


def agreed(rows: Iterable[Tackle], field: str) -> Any:
    """The value of a field, such as the athlete, that a video's rows give, if they give just one."""
    values = {getattr(row, field) for row in rows} - {None}
    return values.pop() if len(values) == 1 else None


def group_key(name: str) -> str:
    """A session or an athlete, spelt so that "Ann" is "ann", "07" is "7", and accents have one encoding."""
    return name.lstrip("0") or "0" if name.isdigit() else unicodedata.normalize("NFC", name).casefold()


def athlete_of(rows: Sequence[Tackle]) -> str | None:
    """Whose a tackle is that has no row, given its video's rows. A lone marked tackle does not speak for the others."""
    of_video = [row for row in rows if not row.has_contact and not row.is_dismissal]
    return agreed(of_video or rows, "athlete") if of_video or len(rows) > 1 else None


def pair(rows: Sequence[Tackle], guesses: Sequence[Tackle], time_of: Callable[[Tackle], float]) -> dict[int, int]:
    """The index of each row's own guess, by the row's index. All are of one video, and `time_of` gives their seconds.

    A row takes the guess whose frame it names, or else one that is less than `APART` from it. Rows that say nothing
    of where they are then take what is left, in order.
    """
    pairs: dict[int, int] = {}

    def free() -> list[int]:
        return sorted(set(range(len(guesses))).difference(pairs.values()))

    at_frame: dict[int | None, list[int]] = {}
    for index, guess in enumerate(guesses):
        at_frame.setdefault(guess.contact_frame, []).append(index)
    for index, row in enumerate(rows):
        named = (at_frame.get(frame) for frame in {row.contact_frame, row.pred_fpoc_frame} - {None})
        if same := min(filter(None, named), default=None):
            pairs[index] = same.pop(0)

    marked = [index for index, row in enumerate(rows) if row.has_contact or row.pred_fpoc_frame is not None]
    waiting, found = [at for at in marked if at not in pairs], [at for at in free() if guesses[at].has_contact]
    if waiting and found:
        near = nearest([time_of(rows[at]) for at in waiting], [time_of(guesses[at]) for at in found], APART)
        pairs |= {waiting[mark]: found[guess] for mark, guess in near.items()}

    for index, row in enumerate(rows):
        is_ambiguous = row.label is not None and len(guesses) > 1  # which of them was labelled?
        if not row.has_contact and row.pred_fpoc_frame is None and not is_ambiguous and free():
            pairs[index] = free()[0]
        elif len(guesses) == 1 and not guesses[0].has_contact and free():  # it is of the whole video
            pairs[index] = 0
    return pairs


def nearest(marked: ArrayLike, found: ArrayLike, within: float = np.inf) -> dict[int, int]:
    """Gives as many marked times as it can a found time of their own, at the least distance in all. Both by index."""
    distances = np.abs(np.asarray(marked)[:, None] - np.asarray(found))
    is_near = distances <= within + 1e-9
    marks, guesses = scipy.optimize.linear_sum_assignment(np.where(is_near, distances, 1e9))
    return {int(mark): int(guess) for mark, guess in zip(marks, guesses, strict=True) if is_near[mark, guess]}
