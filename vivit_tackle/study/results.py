"""The results of finished trials."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import Float

from vivit_tackle import storage
from vivit_tackle.columns import Target
from vivit_tackle.config.settings import Settings
from vivit_tackle.scoring import chance, metrics, protocol
from vivit_tackle.scoring.chance import Ranked
from vivit_tackle.scoring.metrics import Metrics
from vivit_tackle.scoring.protocol import Choice, DecisionRule, EarlyStopping, Epoch, EpochLogits, Scored
from vivit_tackle.scoring.reliability import Skill
from vivit_tackle.sheets import predictions
from vivit_tackle.study.manifest import Manifest
from vivit_tackle.study.workdir import Run, Trial, Workdir

HEADERS = ("clip_filename", "contact_frame", "label", "prob_risky", "rank", "pred_label")


@dataclasses.dataclass(frozen=True)
class Result:
    """result.json"""

    held_out: Metrics
    as_published: Metrics
    epoch: int  # of the saved model, from 1
    threshold: float  # of the saved model
    epochs_trained: int
    train_clips: int  # with the copies that balance it
    transformed_clips: int
    validation_clips: int
    seen_before: int  # held-out clips that the starting weights were trained on
    clips_per_second: float
    device: str
    precision: str
    versions: dict[str, str]
    cues: dict[str, Metrics] = dataclasses.field(default_factory=dict)  # held out, of each alone if it joins several
    # None in a stored trial that used the paper's threshold rule for `held_out` and the saved model too.
    as_published_threshold: float | None = None


@dataclasses.dataclass(frozen=True)
class RunResults:
    """One run's finished trials, by their fold. Those of further seeds count on: repeat x folds + fold."""

    settings: Settings = dataclasses.field(repr=False)
    init_digest: str = dataclasses.field(repr=False)
    folder: Path
    results: dict[int, Result] = dataclasses.field(default_factory=dict, repr=False)
    scored: dict[int, Scored] = dataclasses.field(default_factory=dict, repr=False, compare=False)  # held-out clips
    curves: dict[int, list[Epoch]] = dataclasses.field(default_factory=dict, repr=False)  # without their logits
    ranked: dict[int, Ranked] = dataclasses.field(default_factory=dict, repr=False)
    target: Target = dataclasses.field(default=Target(), repr=False)

    def __str__(self) -> str:
        """A table of the mean and SD of both scores, and the held-out score of each seed."""

        def cell(protocol: str, metric: str) -> str:
            mean, sd = metrics.mean_and_sd(self.values(protocol, metric))
            return f"{mean:.3f}" + ("" if sd is None else f" ({sd:.3f})")

        def line(metric: str, held_out: str, as_published: str, seeds: str) -> str:
            return f"{metric:18}{held_out:18}{as_published:18}{seeds * (self.settings.repeats > 1)}".rstrip()

        if not self.results:
            return f"No fold of {self.settings.name} has finished yet."
        title = f"{self.settings.name}: mean (SD) over {self.extent}"
        rows = [line("", "held_out", "as_published", "held_out, by seed")]
        for name in metrics.TITLES:
            seeds = " ".join(f"{mean:.3f}" for mean in self.by_seed(name))
            rows.append(line(name, cell("held_out", name), cell("as_published", name), seeds))
        note = "Quote held_out. as_published chooses its epoch and threshold on the clips that it scores."
        if self.seen_before:
            note = f"Quote neither: the starting weights were trained on {self.seen_before} of the held-out clips."
        warning = (skill := self.skill) and skill.warning and f"{self.settings.name} {skill.warning}"
        remarks = self.target.meaning, self.cues and self.cues_in_words, warning, self.outdated_warning
        return "\n".join([title, *rows, note, *map(str, filter(None, remarks))])

    @property
    def outdated_warning(self) -> str:
        """Empty unless a stored trial has held-out decisions from the paper's threshold rule."""
        outdated_count = sum(result.as_published_threshold is None for result in self.results.values())
        if not outdated_count:
            return ""
        return (
            f"An earlier version scored {outdated_count} of the {len(self.results)} trials of {self.settings.name}, "
            "with thresholds that bias held-out recall, F1 and accuracy downwards on small folds. Train the run again "
            "under a new name before comparing it with newer runs."
        )

    @property
    def extent(self) -> str:
        """What its figures are of, in words."""
        (seeds, folds), asked = self.table("roc_auc").shape, self.settings.repeats
        of_folds = f"{folds} of {self.settings.data.num_folds} folds"
        if asked == 1:
            return of_folds
        of_seeds = f"{seeds} of {asked}" if seeds < asked else seeds
        return f"{of_folds}, with {of_seeds} seeds" + ", all alike" * self.ignores_seed

    @property
    def has_every_fold(self) -> bool:
        """With one seed at least."""
        return any(len(seed) == self.settings.data.num_folds for seed in self.seeds)

    @property
    def ignores_seed(self) -> bool:
        """Small heads draw nothing at random, unless clips are copied or left out."""
        scores = [np.concatenate([fold.prob_risky for fold in seed.values()]) for seed in self.seeds]
        return len(scores) > 1 and np.allclose(scores, scores[0])

    @property
    def cues(self) -> dict[str, dict[str, tuple[float, float | None]]]:
        """For a run that joins cues: the mean and SD of each held-out metric, by each cue alone."""
        seeds = self._fullest(self.results)
        folds = [[seed[fold].cues for seed in seeds] for fold in seeds[0]] if seeds else []

        def alone(cue: str, name: str) -> tuple[float, float | None]:
            scores = ([own[cue][name] for own in fold if cue in own] for fold in folds)
            return metrics.mean_and_sd([metrics.mean_and_sd(each)[0] for each in scores if each])

        cues = dict.fromkeys(cue for fold in folds for own in fold for cue in own)
        return {cue: {name: alone(cue, name) for name in metrics.TITLES} for cue in cues}

    @property
    def cues_in_words(self) -> str:
        alone = " and ".join(f"{scores['roc_auc'][0]:.3f} by {cue} alone" for cue, scores in self.cues.items())
        return f"The held-out ROC AUC of {self.settings.name} is {self.held_out['roc_auc']:.3f}. It is {alone}."

    @property
    def skill(self) -> Skill | None:
        """The mean of its seeds'. They share their clips, so more of them do not make guessing any steadier."""
        each = [skill for seed in self._fullest(self.ranked) if (skill := chance.skill(list(seed.values())))]
        return Skill(*np.mean([dataclasses.astuple(skill) for skill in each], axis=0).tolist()) if each else None

    @property
    def missing(self) -> list[int]:
        return [number for number in range(self.settings.trials) if number not in self.results]

    @property
    def missing_in_words(self) -> str:
        def told(repeat: int, folds: Collection[int]) -> str:
            which = "every fold" if len(folds) == self.settings.data.num_folds else f"fold {', '.join(map(str, folds))}"
            return which + f" of repeat_{repeat}" * bool(repeat)

        return "; ".join(told(*seed) for seed in self._by_seed(dict.fromkeys(self.missing)).items())

    @property
    def held_out(self) -> dict[str, float]:
        """Each metric's mean over the finished folds and seeds."""
        return self._means("held_out")

    @property
    def as_published(self) -> dict[str, float]:
        return self._means("as_published")

    @property
    def seen_before(self) -> int:
        return max((sum(each.seen_before for each in seed.values()) for seed in self._fullest(self.results)), default=0)

    @property
    def seeds(self) -> list[dict[int, Scored]]:
        """Each seed's held-out clips, by fold."""
        return self._fullest(self.scored)

    def values(self, protocol: str, metric: str) -> list[float]:
        """Each finished fold's score, as the mean of its seeds."""
        return self.table(metric, protocol).mean(axis=0).tolist() if self.results else []

    def table(self, metric: str, protocol: str = "held_out") -> Float[np.ndarray, "seeds folds"]:
        seeds = self._fullest(self.results)
        return np.array([[getattr(each, protocol)[metric] for each in seed.values()] for seed in seeds], float)

    def by_seed(self, metric: str, protocol: str = "held_out") -> list[float]:
        """Each seed's score, as the mean of its folds."""
        return [float(folds.mean()) for folds in self.table(metric, protocol)]

    def recipe(self, *but: str) -> str:
        """The same for runs that differ only in their name and in these settings."""
        return repr(self.settings.decisive() | dict.fromkeys(("name", *but)) | {"init": self.init_digest})

    def _means(self, protocol: str) -> dict[str, float]:
        return {name: metrics.mean_and_sd(self.values(protocol, name))[0] for name in metrics.TITLES if self.results}

    def _by_seed[T](self, trials: Mapping[int, T]) -> dict[int, dict[int, T]]:
        seeds: dict[int, dict[int, T]] = collections.defaultdict(dict)
        for number, each in trials.items():
            repeat, fold = divmod(number, self.settings.data.num_folds)
            seeds[repeat][fold] = each
        return seeds

    def _fullest[T](self, trials: Mapping[int, T]) -> list[dict[int, T]]:
        """By seed and fold. Only seeds with the same folds compare, so those that are behind are left out."""
        seeds = self._by_seed(trials).values()
        return [seed for seed in seeds if seed.keys() == max(seeds, key=len).keys()]


@dataclasses.dataclass(frozen=True)
class FoldScores:
    """One trial under both protocols."""

    held_out: Scored
    as_published: Scored
    model_choice: Choice  # of the saved model
    published_choice: Choice  # has the same epoch


def score_fold(manifest: Manifest, settings: Settings, fold: int, history: Sequence[Epoch]) -> FoldScores:
    validation, test = _stack_logits(history)
    labels, rule = manifest.labels[manifest.partition(fold).validation], DecisionRule.from_settings(settings)
    published_choice = EarlyStopping.of(settings).choose(labels, validation)
    return FoldScores(
        held_out=manifest.score_held_out(fold, validation, test, rule),
        as_published=protocol.score_at(labels, validation, published_choice),
        model_choice=rule.choose(labels, validation),
        published_choice=published_choice,
    )


def _stack_logits(history: Sequence[Epoch]) -> tuple[EpochLogits, EpochLogits]:
    """Returns the validation logits and the test logits."""
    return np.array([each.validation_logits for each in history]), np.array([each.test_logits for each in history])


def _rescore_stored_fold(
    manifest: Manifest, settings: Settings, fold: int, history: Sequence[Epoch]
) -> tuple[Scored, Scored]:
    """Returns `held_out` and `as_published` of a trial that has no held_out.json. Both used the paper's threshold."""
    (validation, test), partition = _stack_logits(history), manifest.partition(fold)
    labels, choose = manifest.labels[partition.validation], EarlyStopping.of(settings).choose
    choice = choose(labels, validation)
    if manifest.settings.split == "frozen":
        held_out = protocol.score_at(manifest.labels[partition.test], test, choice)
    else:
        held_out = protocol.held_out(labels, validation, manifest.kept_together[partition.validation], choose)
    return held_out, protocol.score_at(labels, validation, choice)


def write_scores(trial: Trial, manifest: Manifest, history: Sequence[Epoch], held_out: Scored) -> None:
    """predictions.csv is for people, who may sort and save it. The report reads the other two."""
    columns = {name: values.tolist() for name, values in vars(held_out).items()}
    clips, flags = manifest.held_out_clips(trial.fold), held_out.flagged.astype(int).tolist()
    predictions.write(trial.folder / "predictions.csv", HEADERS, clips, pred_label=flags, **columns)
    storage.write_json(trial.folder / "held_out.json", columns)
    storage.write_json(trial.folder / "history.json", history)


def read_run(workdir: Workdir, manifest: Manifest, run: Run) -> RunResults:
    """With any seeds beyond its `repeats` that an earlier command finished."""
    trials = workdir.trials(run.settings)
    beyond = (trial.repeat for trial in trials[run.settings.trials :] if not trial.result.exists())
    settings = msgspec.structs.replace(run.settings, repeats=next(beyond, trials[-1].repeat + 1))
    found = RunResults(settings, run.init_digest, workdir.root / settings.name, target=manifest.target)
    for number, trial in enumerate(trials[: settings.trials]):
        if not trial.result.exists():
            continue
        result = storage.read_json(trial.result, Result)
        history = storage.read_json(trial.folder / "history.json", list[Epoch])
        if (trial.folder / "held_out.json").exists():
            columns = storage.read_json(trial.folder / "held_out.json", dict[str, list])
            held_out = Scored(**{name: np.array(values) for name, values in columns.items()})
        else:  # a stored trial may lack that file and some metrics, and its history gives both
            held_out, as_published = _rescore_stored_fold(manifest, run.settings, trial.fold, history)
            both = held_out.metrics | result.held_out, as_published.metrics | result.as_published
            result = dataclasses.replace(result, held_out=both[0], as_published=both[1])
        found.results[number], found.scored[number] = result, held_out
        found.ranked[number] = manifest.ranked(trial.fold, held_out)
        found.curves[number] = [dataclasses.replace(each, validation_logits=[], test_logits=[]) for each in history]
    return found
