"""What a trial's loss is, and the record of an epoch, from the logits of the clips that score it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from vivit_tackle.classifiers.interface import Task
from vivit_tackle.config.settings import Settings
from vivit_tackle.data.augment import Example
from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.training.losses import Objective, clip_losses


def objective_of(settings: Settings, task: Task, examples: Sequence[Example]) -> Objective:
    match settings.loss:
        case "focal":
            return Objective.focal(settings.focal_gamma, settings.focal_alpha)
        case "cross_entropy":
            return Objective.cross_entropy()
        case "weighted":
            return Objective.cross_entropy(settings.miss_cost)
        case "ordinal":
            return Objective.ordinal(task.levels[[example.record for example in examples]])


def scored_epoch(
    losses: list[float], seconds: float, scored: Float[np.ndarray, "clips 2"], task: Task, objective: Objective
) -> Epoch:
    """The validation clips come first. Any others are test clips."""
    labels, levels = (each[task.partition.validation] for each in (task.labels, task.levels))
    logits, test_logits = np.split(scored, [len(labels)])
    return Epoch(
        losses=losses,
        seconds=seconds,
        validation_loss=float(np.mean(np.asarray(clip_losses(logits, levels, objective)))),
        validation_metrics=metrics.measure(labels, metrics.prob_risky(logits) >= 0.5, metrics.margin(logits)),
        validation_logits=logits.tolist(),
        test_logits=test_logits.tolist(),
    )
