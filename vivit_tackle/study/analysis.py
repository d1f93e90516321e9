"""All that a study's finished trials show."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from vivit_tackle.scoring import comparison, metrics
from vivit_tackle.scoring.calibration import share_to_watch
from vivit_tackle.scoring.comparison import COMPARED_ON, Difference, Folds, Interval, Measured, Resampler
from vivit_tackle.scoring.protocol import Scored
from vivit_tackle.study import baselines, doubts, shares, taguchi
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.results import RunResults
from vivit_tackle.tackle import Tackle

PROTOCOLS = ("held_out", "as_published")
BASELINE_RUNS = ("run_orig", "run_00")  # unless a run says that it is one
MOST_CHOSEN = 5


@dataclasses.dataclass(frozen=True)
class Summary:
    """One metric over folds."""

    mean: float
    sd: float | None
    seed_sd: float | None = None  # of the seeds' own means
    interval: Interval | None = None


@dataclasses.dataclass(frozen=True)
class Analysis:
    manifest: Manifest
    runs: dict[str, RunResults]  # all that were asked for
    summaries: dict[str, dict[str, dict[str, Summary]]]  # by run, protocol and metric
    no_video: dict[str, dict[str, Summary]]  # by predictor and metric
    groups: int  # that are resampled
    compared: list[str]  # the runs of which a seed has finished every fold
    baselines: list[str]
    differences: list[Difference]
    leader: str | None  # by held-out macro-F1
    tied: list[str]  # with it
    rivals: list[str]  # that it must beat to win: the baselines, or all the others if it is one or there is none
    worth_of_choosing: float | None
    paper_leaders: list[str]  # by risky recall as published; several if they tie
    anova: taguchi.Anova | None

    @property
    def unfinished(self) -> dict[str, RunResults]:
        return {name: run for name, run in self.runs.items() if run.missing}

    @property
    def is_winner(self) -> bool:
        gains = comparison.gains_of(self.leader or "", self.differences)
        return bool(self.rivals) and all(rival in gains and gains[rival].is_clear for rival in self.rivals)

    @property
    def featured(self) -> str:
        """The run that is shown in detail."""
        return self.leader or max(self.summaries, key=lambda run: len(self.runs[run].results))

    @property
    def chosen(self) -> list[str]:
        """The baselines, the leaders, and the best other run even if a baseline leads. Of a small study, all."""
        others = (run for run in self.compared if run not in self.baselines)
        challenger = max(others, key=lambda run: self.held_out(run).mean, default=None)
        rest = self.compared if len(self.compared) <= MOST_CHOSEN else self.paper_leaders
        runs = (*self.baselines[:2], self.featured, challenger, *rest)
        return list(dict.fromkeys(run for run in runs if run))[:MOST_CHOSEN]

    @property
    def has_repeats(self) -> bool:
        return any(run.settings.repeats > 1 for run in self.runs.values())

    @property
    def single_seeded(self) -> list[str]:
        """The runs whose scores are of one seed, so far or for good."""
        return [name for name in self.summaries if len(self.runs[name].seeds) == 1]

    @functools.cached_property
    def has_skill(self) -> bool:
        """Whether any compared run is better than chance."""
        return any((skill := self.runs[name].skill) and not skill.warning for name in self.compared)

    @functools.cached_property
    def learning_curves(self) -> list[shares.Curve]:
        return shares.learning_curves(self.manifest, {name: self.runs[name] for name in self.compared})

    @functools.cached_property
    def check_again(self) -> list[Tackle]:
        """The clips whose label every seed of every compared run goes against."""
        # A learning curve's run on a few clips would clear a wrong label by chance.
        runs = [self.runs[name] for name in self.compared]
        max_share = max((run.settings.train_share for run in runs), default=1)
        runs = [run for run in runs if run.settings.train_share == max_share]
        return list(doubts.mistakes(self.manifest, runs).values())

    def held_out(self, run: str, metric: str = COMPARED_ON) -> Summary:
        return self.summaries[run]["held_out"][metric]

    def interval(self, run: str) -> Interval:
        """Of its held-out macro-F1."""
        interval = self.held_out(run).interval
        assert interval
        return interval

    def shares_to_watch(self, run: str) -> tuple[float, float]:
        """How far down its ranking a coach must go to see 80% of the risky clips, and 90%."""
        pooled = self.pooled(run)
        return share_to_watch(pooled.labels, pooled.rank, 0.8), share_to_watch(pooled.labels, pooled.rank, 0.9)

    def pooled(self, run: str) -> Scored:
        """The held-out clips of the seeds that a run's scores are of, one fold after another."""
        folds = [dataclasses.astuple(scored) for seed in self.runs[run].seeds for scored in seed.values()]
        return Scored(*map(np.concatenate, zip(*folds, strict=True)))


def analyse(manifest: Manifest, runs: dict[str, RunResults]) -> Analysis:
    folds = range(manifest.settings.num_folds)
    groups = np.array(manifest.groups)
    resampler = Resampler({fold: groups[manifest.partition(fold).held_out] for fold in folds})
    measured = {name: _measure(run, resampler) for name, run in runs.items() if run.results}
    summaries = {name: _summarise_run(runs[name], resampler, measured[name]) for name in measured}

    predictors = {f"always {manifest.target.flagged}": baselines.always_risky}
    if any(clip.session for clip in manifest.clips):
        predictors["the session alone"] = baselines.session_alone
    no_video = {
        name: _summarise({fold: predict(manifest, fold) for fold in folds}) for name, predict in predictors.items()
    }

    complete = {name: run for name, run in runs.items() if run.has_every_fold}
    scores = {name: np.array(run.values("held_out", COMPARED_ON)) for name, run in complete.items()}
    named = [name for name, run in runs.items() if run.settings.baseline] or [n for n in BASELINE_RUNS if n in runs]
    references, compared = named or list(runs), {name: measured[name][COMPARED_ON] for name in scores}
    found = comparison.differences(compared, [name for name in references if name in scores], resampler)
    leaders = _highest({name: each.mean() for name, each in scores.items()})
    leader = next(iter(leaders), None)
    return Analysis(
        manifest=manifest,
        runs=runs,
        summaries=summaries,
        no_video=no_video,
        groups=resampler.groups,
        compared=list(complete),
        baselines=[name for name in named if name in scores],
        differences=found,
        leader=leader,
        tied=leaders[1:],
        rivals=[name for name in (runs if leader in references else references) if name != leader],
        worth_of_choosing=comparison.worth_of_choosing(scores) if scores else None,
        paper_leaders=_highest({name: summaries[name]["as_published"]["risky_recall"].mean for name in scores}),
        anova=_anova(complete, scores),
    )


def _highest(scores: Mapping[str, float]) -> list[str]:
    return [name for name, score in scores.items() if score >= max(scores.values()) - 1e-9]


def _measure(run: RunResults, resampler: Resampler) -> dict[str, Measured]:
    draws = [resampler.draws(seed) for seed in run.seeds]
    return {name: Measured(run.table(name), np.array([own[name] for own in draws])) for name in metrics.TITLES}


def _summarise_run(
    run: RunResults, resampler: Resampler, measured: Mapping[str, Measured]
) -> dict[str, dict[str, Summary]]:
    def summary(protocol: str, metric: str) -> Summary:
        mean, sd = metrics.mean_and_sd(run.values(protocol, metric))
        interval = resampler.interval(measured[metric], mean) if protocol == "held_out" else None
        return Summary(mean, sd, metrics.mean_and_sd(run.by_seed(metric, protocol))[1], interval)

    return {protocol: {metric: summary(protocol, metric) for metric in metrics.TITLES} for protocol in PROTOCOLS}


def _summarise(folds: Folds) -> dict[str, Summary]:
    measured = [scored.metrics for scored in folds.values()]
    return {metric: Summary(*metrics.mean_and_sd([fold[metric] for fold in measured])) for metric in metrics.TITLES}


def _anova(complete: dict[str, RunResults], scores: Mapping[str, np.ndarray]) -> taguchi.Anova | None:
    design = taguchi.design()
    if not taguchi.follows_design({name: run.settings for name, run in complete.items()}):
        return None
    if len({complete[name].init_digest for name in design}) > 1:
        return None
    return taguchi.analyse(list(design.values()), [float(scores[name].mean()) for name in design])
