"""Thresholds and cue weights on sets of 30 to 60 clips."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from tests import small_sets
from tests.small_sets import SmallSet, draw_grouped_noise, draw_layout
from vivit_tackle.scoring import metrics
from vivit_tackle.scoring.protocol import DecisionRule
from vivit_tackle.scoring.threshold import estimate_threshold
from vivit_tackle.training import significance, stacking

SEEDS = st.integers(0, 10_000)


@pytest.mark.parametrize(("kind", "set_count"), [("cues", 24), ("vivit", 32)])
def test_balanced_accuracy_is_one_half_without_signal(kind, set_count, tmp_path):
    accuracies = small_sets.measure_balanced_accuracy_without_signal(kind, range(set_count), tmp_path)
    assert accuracies == pytest.approx({"fit": 0.5, "study": 0.5}, abs=0.04)


@pytest.mark.parametrize("useful_cue", ["looks", "posture"])
def test_useless_cue_costs_little_roc_auc(useful_cue):
    figures = small_sets.measure_with_useful_cue(useful_cue, range(12))
    assert figures["useful_roc_auc"] > 0.75
    assert figures["roc_auc"] == pytest.approx(figures["useful_roc_auc"], abs=0.04)
    assert figures["balanced_accuracy"] > 0.67


def test_fit_threshold_transfers_between_vivits_with_different_offsets(tmp_path):
    """The offsets' SD exceeds the margins' own. The best balanced accuracy at this effect size is 0.76."""
    held_out_accuracies, final_accuracies = [], []
    for seed in range(12):
        clips = SmallSet(seed, "vivit", "looks")
        model = clips.run_fit(tmp_path)
        flagged = metrics.prob_risky(model.classifier) >= model.threshold
        held_out_accuracies.append(model.chained.metrics["balanced_accuracy"])
        final_accuracies.append(metrics.of_flags(clips.labels, flagged)["balanced_accuracy"])
    assert min(np.mean(held_out_accuracies), np.mean(final_accuracies)) > 0.7


@given(SEEDS, st.floats(0.01, 3), st.floats(-5, 5))
def test_threshold_follows_the_scale_and_offset_of_the_margins(seed, scale, offset):
    risky, safe = np.split(np.random.default_rng(seed).normal(size=12), [3])
    expected = scale * scipy.special.logit(estimate_threshold(risky, safe)) + offset
    assert scipy.special.logit(estimate_threshold(scale * risky + offset, scale * safe + offset)) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("risky_count", [300, 3000])
def test_threshold_equalises_the_error_rates_at_any_class_ratio(risky_count):
    rng = np.random.default_rng(0)
    risky, safe = rng.normal(2, 2, risky_count), rng.normal(-1, 1, 3000)  # both rates are 16% at a margin of 0
    assert estimate_threshold(risky, safe) == pytest.approx(0.5, abs=0.04)


def test_threshold_is_one_half_for_constant_margins_or_a_missing_class():
    assert estimate_threshold(np.full(2, -3.0), np.full(5, -3.0)) == 0.5
    assert estimate_threshold(np.zeros(0), np.arange(5.0)) == 0.5


def test_threshold_ignores_tackles_that_the_finder_missed():
    logits = np.multiply.outer([[-1e4, 3, 3, 1, 1]], [0, 1])
    choice = DecisionRule().choose(np.array([1, 1, 1, 0, 0]), logits)
    assert choice.threshold == pytest.approx(scipy.special.expit(2))


def test_fold_of_two_single_class_groups_is_scored_at_the_last_epoch():
    labels = np.array([1, 1, 1, 0, 0, 0])
    logits = np.multiply.outer([np.zeros(6), [5, 6, 7, 1, 2, 3]], [0, 1])
    np.testing.assert_array_equal(DecisionRule().score_held_out(labels, logits, groups=labels).flagged, labels)


def compute_kernel_statistic_of_features(features, labels, groups):
    return significance.compute_kernel_statistic(features @ features.T, labels, groups)


@pytest.mark.parametrize(
    ("compute_statistic", "feature_count"),
    [(significance.compute_score_statistic, 1), (compute_kernel_statistic_of_features, 20)],
)
def test_z_statistic_is_standard_normal_for_features_that_only_identify_the_group(compute_statistic, feature_count):
    rng, (labels, groups, _) = np.random.default_rng(0), draw_layout(seed=1)
    draws = [draw_grouped_noise(groups, feature_count, 0.7, rng).squeeze() for _ in range(200)]
    grouped, ungrouped = (
        np.array([compute_statistic(each, labels, assumed_groups) for each in draws])
        for assumed_groups in (groups, np.arange(len(labels)))
    )
    assert np.mean(grouped**2) == pytest.approx(1, abs=0.4)
    assert np.mean(ungrouped**2) > 2


def test_z_statistic_is_zero_for_constant_features():
    labels, groups, _ = draw_layout(seed=0)
    assert significance.compute_score_statistic(np.zeros(len(labels)), labels, groups) == 0
    assert significance.compute_kernel_statistic(np.ones((len(labels),) * 2), labels, groups) == 0


def test_head_weights_approach_the_log_likelihood_ratio_with_many_clips():
    rng, effect_sizes = np.random.default_rng(0), np.array([1.5, 0.5, 0])
    labels = (rng.random(5000) < 0.2).astype(int)
    scores = np.outer(labels, effect_sizes) + rng.normal(size=(5000, 3))
    expected = [*effect_sizes, -effect_sizes @ effect_sizes / 2]
    z_statistics = np.sqrt(5000) * np.corrcoef(labels, scores.T)[0, 1:]
    assert stacking.fit_head_weights(scores, labels, z_statistics) == pytest.approx(expected, abs=0.1)
