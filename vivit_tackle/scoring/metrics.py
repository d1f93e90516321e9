"""The metrics of the paper and of TackleNet, with risky as the positive class. Leading axes are kept."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int
from sklearn.metrics import average_precision_score, roc_auc_score

from vivit_tackle.columns import Target

Labels = Int[np.ndarray, "clips"]
Metrics = dict[str, float | None]

TITLES = {
    "accuracy": "Accuracy",
    "risky_precision": "Risky precision",
    "risky_recall": "Risky recall",
    "risky_f1": "Risky F1",
    "safe_recall": "Safe recall",
    "macro_f1": "Macro-F1",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "balanced_accuracy": "Balanced accuracy",
}


def titles(target: Target) -> dict[str, str]:
    """Each metric's, in the words of the target's classes."""
    safe, risky = (name.capitalize() for name in target.names)
    named = {"Safe": safe, "Risky": risky}
    return {name: " ".join(named.get(word, word) for word in title.split()) for name, title in TITLES.items()}


def margin(logits: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "..."]:
    """The log-odds of risky. Unlike a probability it never rounds to a tie at 0 or 1."""
    return np.float64(1) * logits[..., 1] - logits[..., 0]


def prob_risky(logits: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "..."]:
    """The softmax's share for risky."""
    return scipy.special.expit(margin(logits))


def of_flags(
    labels: Labels, flagged: Bool[np.ndarray, "... clips"], weights: Float[np.ndarray, "... clips"] | float = 1.0
) -> dict[str, Float[np.ndarray, "..."]]:
    """Every metric but the two AUCs. A clip counts as often as its weight says, and 0 / 0 is 0."""
    risky = labels == 1
    caught, missed, alarms, passed = (
        np.sum(weights * (truth & said), axis=-1)
        for truth, said in ((risky, flagged), (risky, ~flagged), (~risky, flagged), (~risky, ~flagged))
    )
    risky_f1 = _ratio(2 * caught, 2 * caught + missed + alarms)
    safe_f1 = _ratio(2 * passed, 2 * passed + missed + alarms)
    risky_recall, safe_recall = _ratio(caught, caught + missed), _ratio(passed, passed + alarms)
    classes = np.sign(caught + missed) + np.sign(passed + alarms)
    return {
        "accuracy": _ratio(caught + passed, caught + passed + missed + alarms),
        "risky_precision": _ratio(caught, caught + alarms),
        "risky_recall": risky_recall,
        "risky_f1": risky_f1,
        "safe_recall": safe_recall,
        "macro_f1": (risky_f1 + safe_f1) / 2,
        "balanced_accuracy": _ratio(risky_recall + safe_recall, classes),
    }


def measure(labels: Labels, flagged: Bool[np.ndarray, "clips"], scores: Float[np.ndarray, "clips"]) -> Metrics:
    """All the metrics. Those that need a class of which there is no clip are None."""
    metrics: Metrics = {name: float(value) for name, value in of_flags(labels, flagged).items()}
    has_risky, has_safe = np.any(labels == 1), np.any(labels == 0)
    if has_risky and has_safe:
        areas = {"roc_auc": roc_auc_score, "pr_auc": average_precision_score}
        return metrics | {name: float(area(labels, scores)) for name, area in areas.items()}
    undefined = ("safe_recall",) if has_risky else ("risky_precision", "risky_recall", "risky_f1")
    return metrics | dict.fromkeys((*undefined, "macro_f1", "roc_auc", "pr_auc"))


def table(columns: Mapping[str, Metrics | None]) -> str:
    """A row for each metric, and a column under each title."""
    shown = {title: own for title, own in columns.items() if own}
    rows = [["", *shown]] * any(shown)
    for name in TITLES:
        rows.append(
            [name, *("needs both classes" if own[name] is None else f"{own[name]:.3f}" for own in shown.values())]
        )
    return "\n".join("".join(f"{cell:17} " for cell in row).rstrip() for row in rows)


def mean_and_sd(values: Sequence[float | None]) -> tuple[float, float | None]:
    """Over folds. The SD is the sample's, so one fold has none."""
    array = np.array(values, float)
    return float(array.mean()), float(array.std(ddof=1)) if len(array) > 1 else None


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, 1, whole)
