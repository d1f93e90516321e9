"""Each clip's held-out verdicts, and the labels that they all go against."""

import collections
import dataclasses
import statistics
from collections.abc import Iterable

from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.results import RunResults
from vivit_tackle.tackle import Tackle


def mistakes(manifest: Manifest, runs: Iterable[RunResults]) -> dict[int, Tackle]:
    """The clips that every finished trial of these runs got wrong, by record and with their mean `prob_risky`.

    Those that are ranked furthest from their label come first.
    """
    verdicts = collections.defaultdict(list)
    for seed in (seed for run in runs for seed in run.seeds):
        for fold, scored in seed.items():
            records = manifest.partition(fold).held_out.tolist()
            for record, *verdict in zip(records, scored.flagged, scored.prob_risky, scored.rank, strict=True):
                verdicts[record].append(verdict)
    found = []
    for record, own in verdicts.items():
        clip, (flags, prob_risky, rank) = manifest.clips[record], zip(*own, strict=True)
        if clip.label not in flags:
            mean = dataclasses.replace(
                clip, target=manifest.target.other, prob_risky=statistics.fmean(prob_risky), pred_label=int(flags[0])
            )
            found.append((abs(flags[0] - statistics.fmean(rank)), record, mean))
    return {record: clip for _, record, clip in sorted(found)}
