"""Two predictors that see no video. A model that does not beat them has learnt nothing of tackling."""

import numpy as np
import scipy.special

from vivit_tackle.data import folds
from vivit_tackle.scoring.protocol import DecisionRule, Scored
from vivit_tackle.study.manifest import Manifest


def always_risky(manifest: Manifest, fold: int) -> Scored:
    labels = manifest.labels[manifest.partition(fold).held_out]
    return Scored(labels, np.ones(len(labels)), np.full(len(labels), 0.5), np.ones(len(labels), bool))


def session_alone(manifest: Manifest, fold: int) -> Scored:
    """Scores a clip by the risky share of its session's training clips, under the same protocol as a model."""
    partition, labels = manifest.partition(fold), manifest.labels
    names = [folds.group_value(clip, "session") or "" for clip in manifest.clips]
    distinct, session = np.unique(names, return_inverse=True)
    trained = session[partition.train]
    risky, clips = (np.bincount(trained, weights, len(distinct)) for weights in (labels[partition.train], None))
    # One imaginary clip at the overall rate, which is all that a new session has.
    log_odds = scipy.special.logit((risky + labels[partition.train].mean()) / (clips + 1))[session]
    logits = np.stack([np.zeros_like(log_odds), log_odds], axis=-1)[None]
    return manifest.score_held_out(fold, logits[:, partition.validation], logits[:, partition.test], DecisionRule())
