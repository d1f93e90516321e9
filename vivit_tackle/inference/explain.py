"""Which cue, which parts of the body and which parts of a clip spoke for a model's verdict."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from vivit_tackle.athlete.track import Track
from vivit_tackle.classifiers.interface import Reasons, Tiles
from vivit_tackle.columns import Target
from vivit_tackle.video.explanation import Verdict

_LEAST_PART = 0.5  # of the part that spoke most: one that spoke less is not named


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    verdict: Verdict
    heat: Tiles  # from 0 to 1, how much each speaks for the verdict
    parts: list[str]  # of the body, that spoke most for it
    words: str | None  # for a model that goes by cues
    track: Track | None
    title: str


def explain(
    reasons: Sequence[Reasons], verdict: Verdict, track: Track | None, target: Target = Target()
) -> Explanation:
    """From each member's reasons. What is unsure is never shown as safe, so it gets what spoke for risky."""
    sign = -1 if verdict == "safe" else 1
    cues, of_parts = (_towards(sign, [getattr(each, name) for each in reasons]) for name in ("cues", "parts"))
    most = max(of_parts.values(), default=0) if cues.get("posture", 0) > 0 else 0
    parts = [part for part, support in of_parts.items() if support >= _LEAST_PART * most > 0]

    support = np.maximum(sign * np.mean([each.tiles for each in reasons], axis=0), 0)
    heat = np.minimum(support / max(np.percentile(support, 99), 1e-12), 1)
    if cues:  # the tint is of looks, and fades where posture said more
        heat *= max(cues.get("looks", 0), 0) / max(*cues.values(), 1e-12)
    words = _in_words(verdict, cues, parts, target.flagged) if cues else None
    title = "Unsure. " * (verdict == "unsure") + f"What looks {target.names[verdict != 'safe']}"
    return Explanation(verdict, heat, parts, words, track, title)


def _towards(sign: int, shares: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The members' mean for the verdict, greatest first."""
    means = {name: sign * sum(own.get(name, 0) for own in shares) / len(shares) for own in shares for name in own}
    return dict(sorted(means.items(), key=lambda each: -each[1]))


def _in_words(verdict: Verdict, cues: Mapping[str, float], parts: Sequence[str], risky: str) -> str:
    total = sum(max(support, 0) for support in cues.values())
    if not total and verdict == "unsure":
        return f"Nothing in its {' or '.join(cues)} spoke for {risky}."
    if not total:
        return "Why: a close call, which the threshold decides."
    where = {"posture": f" ({', '.join(parts)})" if parts else ""}
    told = (
        f"{cue} {support / total:.0%}{where.get(cue, '')}" if support > 0 else f"{cue} spoke against"
        for cue, support in cues.items()
    )
    return f"{f'For {risky}' if verdict == 'unsure' else 'Why'}: {', '.join(told)}."
