"""Several seeds for each run."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
import scipy.stats

import vivit_tackle
from tests import simulation
from tests.driving import Study, read_csv, read_json
from vivit_tackle.config.loading import load_runs
from vivit_tackle.reporting.verdict import findings, headline
from vivit_tackle.scoring import comparison
from vivit_tackle.study import analysis
from vivit_tackle.study.workdir import Workdir

TWO = "--runs=run_15,run_orig"


def finished(study):
    return {path.parent.relative_to(study.workdir).as_posix() for path in study.workdir.rglob("result.json")}


@pytest.fixture(scope="module")
def repeated(trained, tmp_path_factory):
    """A finished run that was then given two more seeds."""
    study = Study(trained.inputs, shutil.copytree(trained.workdir, tmp_path_factory.mktemp("repeated") / "out"))
    data = {"labels": study.labels, "videos": study.videos, "workdir": study.workdir}
    return study, vivit_tackle.train(
        config="run_15:tiny", overrides={"epochs": 3, "num_folds": 2, "repeats": 3}, **data
    )


def test_a_trials_number_is_the_same_whatever_the_repeats(study, succeeds, fails):
    def sweep(*more):
        return study.line("sweep", TWO, "--config.epochs=1", "--config.repeats=3", *more, config="taguchi_l18:tiny")

    assert succeeds(*sweep("--count")).strip() == "12"
    assert "from 0 to 11" in fails(*sweep("--trial=12"))
    for trial in (3, 5, 10):
        succeeds(*sweep(f"--trial={trial}"))
    assert finished(study) == {"run_orig/fold_1", "run_15/repeat_1/fold_1", "run_orig/repeat_2/fold_0"}
    report = vivit_tackle.report(study.workdir)
    assert "3 of 12 trials are done" in " ".join(report.findings)
    assert "run_15: every fold; fold 0 of repeat_1; every fold of repeat_2<" in report.page.read_text()
    assert "epochs was 1 and is now 2" in fails(*study.line("train", "--config.epochs=2"))


def test_a_repeat_is_the_run_of_the_next_seed_and_the_first_is_not_trained_again(repeated, trained, study, succeeds):
    succeeds(*study.line("train", "--config.seed=2", "--fold=1"))
    [alone], work = study.predictions().values(), repeated[0].workdir
    assert (work / "run_15" / "repeat_2" / "fold_1" / "predictions.csv").read_text() == alone
    assert repeated[0].result() == trained.result()  # its speed too
    assert len(vivit_tackle.load_model(work / "run_15").members) == 2
    for name, members in (("run_15/repeat_2", 2), ("run_15/repeat_2/fold_1", 1), ("run_15/fold_1", 1)):
        model = vivit_tackle.load_model(work / name)
        assert (model.name, len(model.members)) == (name, members)


def test_the_report_has_one_run_with_its_spread_over_seeds(repeated):
    study, run = repeated
    seeds = [study.workdir / "run_15" / each for each in ("", "repeat_1", "repeat_2")]
    table = np.array(
        [[read_json(s / f"fold_{k}" / "result.json")["held_out"]["roc_auc"] for k in (0, 1)] for s in seeds]
    )
    assert run.by_seed("roc_auc") == pytest.approx(table.mean(axis=1))
    assert " ".join(f"{mean:.3f}" for mean in table.mean(axis=1)) in str(run)
    report = vivit_tackle.report(study.workdir)
    [row] = (
        r for r in read_csv(report.page.with_name("summary.csv")) if list(r.values())[1:3] == ["held_out", "roc_auc"]
    )
    expected = table.mean(), table.mean(axis=0).std(ddof=1), table.mean(axis=1).std(ddof=1)
    assert [float(row[name]) for name in ("mean", "sd", "seed_sd")] == pytest.approx(expected)
    assert report.headline == "run_15 has no other run to be compared with."
    assert f"seeds' SD {expected[2]:.3f}" in report.page.read_text()


def test_a_later_command_with_fewer_repeats_hides_no_seed(repeated, study, succeeds):
    shutil.copytree(repeated[0].workdir, study.workdir)
    assert "with 3 seeds\n" in succeeds(*study.line("train"))
    shutil.rmtree(study.workdir / "run_15" / "repeat_2" / "fold_1")
    assert "with 2 seeds\n" in succeeds(*study.line("train"))  # and one that is half done holds nothing up
    assert "with 2 of 4 seeds\n" in succeeds(*study.line("train", "--config.repeats=4", "--fold=0"))
    assert vivit_tackle.report(study.workdir).headline == "run_15 has no other run to be compared with so far."


def test_seeds_that_change_nothing_are_said_to(trained, study, succeeds):
    flags = ["--config.freeze=True", f"--config.init={trained.workdir / 'run_15' / 'fold_0'}", "--config.repeats=2"]
    assert "2 seeds, all alike" in succeeds(*study.line("train", *flags, config="run_orig:tiny"))


@pytest.mark.parametrize("groups", [2, 3, 30])
def test_seeds_that_differ_never_narrow_an_interval(groups):
    resampler, draws = comparison.Resampler({0: np.arange(groups)}), np.random.default_rng(0).normal(0, 0.02, 2000)

    def widths(spread):
        means = 0.5 + spread * np.array([[-1], [0], [1]])
        runs = {"a": comparison.Measured(means, means + draws), "b": comparison.Measured(means, means - draws)}
        [found] = comparison.differences(runs, ["a"], resampler)
        return np.array([np.ptp(resampler.interval(runs["a"], 0.5)), np.ptp(found.interval)])

    assert all(np.all(widths(spread) >= widths(0) - 1e-9) for spread in (0.01, 0.02, 0.04))


def test_where_only_seeds_differ_two_runs_are_compared_by_welchs_t_test():
    means = np.random.default_rng(0).normal(0.6, [[0.01], [0.04]], (2, 4))
    draws = np.zeros(comparison.DRAWS)
    measured = {
        name: comparison.Measured(own[:, None], own[:, None] + draws) for name, own in zip("ab", means, strict=True)
    }
    [found] = comparison.differences(measured, ["a"], comparison.Resampler({0: np.arange(30)}))
    expected = scipy.stats.ttest_ind(means[1], means[0], equal_var=False)
    assert (found.p, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


@pytest.fixture(scope="module")
def simulated():
    return simulation.Simulation("grouped", simulation.made_up_rows(), repeats=3, shared=0.5, luck=0.4)


def test_lucky_seeds_name_no_winner_and_intervals_hold_the_truth(simulated):
    rng, pair = np.random.default_rng(0), simulated.runs[:2]
    studies = [simulated.analysed({run.name: simulated.run(run, 0, rng) for run in pair}) for _ in range(60)]
    truth = simulation.means(studies, "macro_f1").mean()
    intervals = [study.interval(run) for study in studies for run in study.runs]
    assert sum(study.is_winner for study in studies) <= 5
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.85


def test_seeds_that_are_all_the_same_add_no_certainty(simulated):
    run = simulated.run(simulated.runs[0], 0.5, np.random.default_rng(0))

    def with_seeds(count):
        trials = {name: {at: vars(run)[name][at % 5] for at in range(5 * count)} for name in ("results", "scored")}
        ranked = {at: simulated.manifest.ranked(at % 5, each) for at, each in trials["scored"].items()}
        [settings] = load_runs("run_00", {"repeats": count})
        own = dataclasses.replace(run, settings=settings, ranked=ranked, **trials)
        return *simulated.analysed({"run_00": own}).interval("run_00"), own.skill.by_chance

    assert with_seeds(3) == pytest.approx(with_seeds(1))


def test_runs_that_differ_only_in_seed_are_said_to_be_no_rivals(simulated):
    runs = {f"s{seed}": load_runs("run_00", {"seed": seed})[0] for seed in (0, 1)}
    study = simulated.analysed({name: simulated.run(run, 0, np.random.default_rng(0)) for name, run in runs.items()})
    assert any(each.startswith("s0 and s1 differ only in seed") for each in findings(study))


def test_a_run_may_be_the_baseline_that_all_the_others_are_set_against():
    simulated, rng = simulation.Simulation("grouped", simulation.made_up_rows()), np.random.default_rng(0)
    signals = {"run_15": 0.2, "run_15_crop": 1.4, "frozen": 0.2, "athlete": 1.6}
    runs = load_runs("beyond_paper")
    study = analysis.analyse(simulated.manifest, {run.name: simulated.run(run, signals[run.name], rng) for run in runs})
    assert headline(study) == "athlete is clearly better than run_15."
    told = {each.split()[2]: each for each in findings(study) if each.startswith("Against run_15,")}
    assert told["run_15_crop"].endswith("more than chance explains.")
    assert told["frozen"].endswith("which chance could explain.")


def test_a_clear_lead_is_not_called_too_small_while_another_run_is_awaited():
    simulated, rng = simulation.Simulation("grouped", simulation.made_up_rows()), np.random.default_rng(0)
    runs = {f"run_0{at}": load_runs(f"run_0{at}")[0] for at in (1, 2, 3)}
    done = {name: simulated.run(run, 2.0 * (name == "run_01"), rng) for name, run in runs.items()}
    done["run_03"] = dataclasses.replace(done["run_03"], results={}, scored={}, ranked={})
    study = analysis.analyse(simulated.manifest, done)
    [lead] = (each for each in findings(study) if "Its lead over run_02" in each)
    assert (study.is_winner, lead.endswith("more than chance explains.")) == (False, True)


def test_a_seed_that_is_behind_counts_no_clip_twice_and_is_not_said_to_be_allowed_for(repeated, study):
    shutil.copytree(repeated[0].workdir, study.workdir)
    for trial in ("repeat_1/fold_1", "repeat_2"):
        shutil.rmtree(study.workdir / "run_15" / trial)
    report = vivit_tackle.report(study.workdir)
    assert len(analysis.analyse(Workdir(study.workdir).manifest(), report.runs).pooled("run_15").labels) == 48
    assert "these have one: run_15." in report.page.read_text()


def test_a_tie_is_no_lead_and_guessing_doubts_no_label(simulated):
    def told(signal):
        runs = {run.name: simulated.run(run, signal, np.random.default_rng(1)) for run in simulated.runs[:2]}
        for run in runs.values():
            run.ranked.update({at: simulated.manifest.ranked(at % 5, each) for at, each in run.scored.items()})
        return " ".join(findings(simulated.analysed(runs)))

    guessed, learnt = told(0), told(1.5)
    assert "It ties with" in learnt and not re.search("Its lead| gains ", learnt)
    assert "no better than chance" in guessed
    assert ("check_again.csv" in guessed, "check_again.csv" in learnt) == (False, True)
