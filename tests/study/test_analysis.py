import dataclasses

import numpy as np
import pytest
import scipy.stats

from tests import simulation
from tests.driving import settings
from vivit_tackle.config import loading
from vivit_tackle.reporting.verdict import findings, headline
from vivit_tackle.scoring import comparison
from vivit_tackle.study import analysis, taguchi


@pytest.fixture(scope="module", params=["paper", "grouped"])
def null(request):
    """A simulation, and ten of its studies in which no score carries any signal."""
    simulated = simulation.Simulation(request.param, simulation.made_up_rows())
    return simulated, list(simulated.studies(10, seed=0))


def test_held_out_scores_find_nothing_in_noise_and_the_papers_do(null):
    _, studies = null
    held_out, as_published = (
        simulation.means(studies, "risky_recall", protocol) + simulation.means(studies, "safe_recall", protocol)
        for protocol in ("held_out", "as_published")
    )
    assert simulation.means(studies, "roc_auc").mean() == pytest.approx(0.5, abs=0.01)
    assert held_out.mean() == pytest.approx(1, abs=0.02)
    assert as_published.mean() > 1.1


def test_noise_seldom_names_a_winner(null):
    _, studies = null
    assert sum(study.is_winner for study in studies) <= 1
    assert sum(headline(study) == "No run is clearly better." for study in studies) >= 9


def test_a_run_that_learnt_nothing_is_not_said_to_beat_guessing(null):
    _, studies = null
    assert sum("is not clearly above that" in findings(study)[-1] for study in studies) >= 7


def test_a_factors_effect_of_three_sds_is_found(null):
    simulated, studies = null
    signals = dict.fromkeys(simulation.NOISY_RUNS, simulated.signal_worth(3, studies))
    assert sum(map(simulation.finds_noise, simulated.studies(5, 1, signals))) >= 4


def test_a_run_far_ahead_is_named(null):
    [study] = null[0].studies(1, 1, {"run_07": 1.5})
    assert headline(study) == "run_07 is clearly better than run_orig and run_00."
    assert study.worth_of_choosing == pytest.approx(study.held_out("run_07").mean)


def test_a_baseline_wins_only_by_beating_every_other_run(null):
    [study] = null[0].studies(1, 1, {"run_00": 1.5})
    assert headline(study) == "run_00 is clearly better than every other run."
    [study] = null[0].studies(1, 1, {"run_00": 1.5, "run_03": 1.4})
    assert headline(study) == "No run is clearly the best."


@pytest.mark.parametrize(("good", "poor"), ["ab", "ba"])
def test_with_no_baseline_and_one_session_the_better_run_is_still_named(good, poor):
    simulated, rng = simulation.Simulation("paper", simulation.made_up_rows()), np.random.default_rng(0)
    manifest = dataclasses.replace(simulated.manifest, groups=[0] * 737)
    runs = {good: simulated.run(settings(), 1.5, rng), poor: simulated.run(settings(epochs=1), 0, rng)}
    study = analysis.analyse(manifest, dict(sorted(runs.items())))
    assert headline(study) == f"{good} is clearly better than {poor}."
    assert "These runs differ in more than augmentation: in epochs." in findings(study)


def test_the_baselines_that_see_no_video(null):
    simulated, [study, *_] = null
    share = simulated.manifest.labels.mean()
    assert study.no_video["always risky"]["risky_f1"].mean == pytest.approx(2 * share / (1 + share), abs=0.01)
    # 5 in 7 risky clips are in a riskier session, and 5 in 13 safe ones.
    expected = 0.5 + (5 / 7 - 5 / 13) / 2 if simulated.manifest.settings.split == "paper" else 0.5
    assert study.no_video["the session alone"]["roc_auc"].mean == pytest.approx(expected, abs=0.03)


def test_where_clips_add_no_doubt_two_runs_are_compared_by_the_paired_t_test():
    scores = dict(zip("ab", np.random.default_rng(0).random((2, 5)), strict=True))
    resampler = comparison.Resampler({0: np.arange(30)})
    measured = {name: comparison.Measured(own[None], np.zeros((1, comparison.DRAWS))) for name, own in scores.items()}
    [found] = comparison.differences(measured, ["a"], resampler)
    expected = scipy.stats.ttest_rel(scores["b"], scores["a"])
    assert (found.p, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_the_analysis_of_variance_is_that_of_least_squares():
    rows = list(taguchi.design().values())
    scores = np.random.default_rng(0).normal(0.6, 0.01, 18) + [0.04 * (row[2] == "left") for row in rows]
    columns = [np.equal.outer(levels, np.unique(levels)) for levels in map(np.array, zip(*rows, strict=True))]

    def unexplained(factors):
        matrix = np.hstack(factors).astype(float)
        return np.sum((scores - matrix @ np.linalg.lstsq(matrix, scores)[0]) ** 2)

    anova = taguchi.analyse(rows, scores)
    assert ([effect.freedom for effect in anova.effects], anova.error_freedom) == ([1, 2, 2, 2], 10)
    for index, effect in enumerate(anova.effects):
        explained = unexplained(columns[:index] + columns[index + 1 :]) - unexplained(columns)
        assert effect.f == pytest.approx(explained / effect.freedom / (unexplained(columns) / 10))
    rotate = anova.effects[2]
    assert (rotate.best, rotate.p) == ("left", pytest.approx(4 * scipy.stats.f.sf(rotate.f, 2, 10)))


def test_the_best_levels_are_a_config_that_can_be_run(tmp_path):
    rows, best = list(taguchi.design().values()), (True, "decrease", "right", "none")
    anova = taguchi.analyse(rows, [sum(a == b for a, b in zip(row, best, strict=True)) for row in rows])
    (tmp_path / "best.py").write_text(taguchi.best_levels_config(anova, settings("run_01:tiny", epochs=2)))
    expected = settings("run_15:tiny", name="best", epochs=2, **{"augment.rotate": "right"})
    assert settings(str(tmp_path / "best.py")) == expected


def test_runs_with_other_settings_are_no_taguchi_design():
    runs = {run.name: run for run in loading.load_runs("taguchi_l18:tiny", {})}
    assert taguchi.follows_design(runs)
    assert not taguchi.follows_design(runs | {"run_03": settings("run_03:tiny", epochs=1)})


def test_runs_that_tie_are_all_named(null):
    simulated, [study, *_] = null
    best = study.runs[study.paper_leaders[0]]
    copies = dict.fromkeys(("run_03", "run_07", "run_11"), best)
    told = " ".join(findings(analysis.analyse(simulated.manifest, copies)))
    assert "there is no one choice: run_03, run_07 and run_11 tie" in told
    assert "It ties with run_07 and run_11." in told
