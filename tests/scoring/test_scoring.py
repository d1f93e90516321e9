import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from vivit_tackle.scoring import calibration, comparison, metrics, protocol
from vivit_tackle.scoring.protocol import DecisionRule, EarlyStopping, Scored

SEEDS = st.integers(0, 10_000)


def as_logits(margins):
    return np.stack([np.zeros_like(margins), margins], axis=-1)


def sample(seed, epochs=6, clips=40):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(clips) % 3 == 0).astype(int)
    return labels, as_logits(labels + rng.standard_normal((epochs, clips)))


@given(SEEDS, st.sampled_from([0.0, 0.5, 0.7, 1.1]))
def test_metrics_are_scikit_learns(seed, threshold):
    labels, logits = sample(seed)
    scores = metrics.prob_risky(logits[0])
    flagged = scores >= threshold
    assert metrics.measure(labels, flagged, scores) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(labels, flagged),
            "risky_precision": sk.precision_score(labels, flagged, zero_division=0),
            "risky_recall": sk.recall_score(labels, flagged),
            "risky_f1": sk.f1_score(labels, flagged),
            "safe_recall": sk.recall_score(labels, flagged, pos_label=0),
            "macro_f1": sk.f1_score(labels, flagged, average="macro"),
            "roc_auc": sk.roc_auc_score(labels, scores),
            "pr_auc": sk.average_precision_score(labels, scores),
            "balanced_accuracy": sk.balanced_accuracy_score(labels, flagged),
        }
    )


def test_a_metric_that_needs_a_missing_class_is_none():
    found = metrics.measure(np.array([1, 1]), np.array([True, False]), np.array([0.9, 0.1]))
    assert (found["risky_recall"], found["safe_recall"], found["roc_auc"]) == (0.5, None, None)
    assert (found["pr_auc"], found["balanced_accuracy"]) == (None, 0.5)  # as scikit-learn has it


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_scores_as_the_first_best_of_the_papers_grid(seed):
    labels, logits = sample(seed)
    scores, grid = metrics.prob_risky(logits[0]), np.linspace(0.1, 0.9, 100)
    first = grid[np.argmax([sk.f1_score(labels, scores >= point, average="macro") for point in grid])]
    ours = protocol.best_threshold(labels, scores)
    assert ours in grid
    np.testing.assert_array_equal(scores >= ours, scores >= first)


def test_the_threshold_sits_midway_between_separated_classes():
    assert protocol.best_threshold(np.array([0, 1]), np.array([0.2, 0.8])) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("wrong", "rule", "expected"),
    [
        ([5, 3, 3, 4], EarlyStopping(3, 0.001), (1, False)),
        ([5, 3, 3, 4, 3], EarlyStopping(3, 0.001), (1, True)),
        ([5, 3, 3, 4, 3, 0], EarlyStopping(3, 0.001), (1, True)),  # what comes after the stop is never seen
        ([5, 3, 3, 4, 2], EarlyStopping(3, 0.001), (4, False)),
        ([5, 4, 3], EarlyStopping(3, 0.07), (2, False)),  # gains add up against the best
        ([5, 4], EarlyStopping(3, 0.07), (0, False)),
    ],
)
def test_early_stopping(wrong, rule, expected):
    labels = np.arange(20) % 2
    margins = np.array([np.where((np.arange(20) < count) ^ (labels == 1), 1.0, -1.0) for count in wrong])
    assert rule.replay(labels, as_logits(margins)) == expected


@given(SEEDS, st.integers(1, 40))
def test_parts_cover_a_fold_once_and_keep_its_groups_whole(seed, count):
    labels, _ = sample(seed)
    groups = np.random.default_rng(seed).integers(count, size=len(labels))
    parts = protocol.parts(labels, groups)
    assert 2 <= len(parts) <= 5
    assert np.sum(parts, axis=0).tolist() == [1] * len(labels)
    if len(set(groups)) > 1:
        assert sum(len(set(groups[part])) for part in parts) == len(set(groups))


@given(SEEDS)
def test_a_parts_own_labels_never_change_how_it_is_scored(seed):
    labels, logits = sample(seed)
    groups = np.arange(len(labels)) % 5
    before = DecisionRule().score_held_out(labels, logits, groups)
    after = DecisionRule().score_held_out(np.where(groups == 2, 1 - labels, labels), logits, groups)
    for field in ("prob_risky", "rank", "flagged"):
        np.testing.assert_array_equal(getattr(before, field)[groups == 2], getattr(after, field)[groups == 2])


def test_rank_is_a_clips_place_in_the_whole_fold():
    logits = as_logits(np.array([[50.0, -3, 60, 0, 0]]))
    scored = protocol.held_out(np.array([1, 0, 1, 0, 1]), logits, np.arange(5), EarlyStopping().choose)
    assert scored.rank.tolist() == [0.75, 0, 1, 0.375, 0.375]


def test_a_resample_scores_as_its_clips_repeated():
    labels, logits = sample(0)
    rank, groups = logits[0, :, 1].round(), np.arange(40) // 4  # rounded, for ties
    resampler = comparison.Resampler({0: groups})
    draws = resampler.draws({0: Scored(labels, rank, rank, rank > 0)})
    for draw, weights in enumerate(resampler._weights[0][:5]):
        assert all(len(set(weights[groups == group])) == 1 for group in groups)
        drawn = np.repeat(np.arange(40), weights)
        expected = metrics.measure(labels[drawn], rank[drawn] > 0, rank[drawn])
        assert {name: values[draw] for name, values in draws.items()} == pytest.approx(expected)


def test_holms_correction():
    assert comparison.holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_each_fold_is_scored_with_the_run_that_wins_the_others():
    scores = {"lucky": np.array([0.9, 0.5, 0.5]), "steady": np.array([0.6, 0.6, 0.6])}
    assert comparison.worth_of_choosing(scores) == pytest.approx((0.6 + 0.5 + 0.5) / 3)


def test_the_share_of_clips_to_watch():
    labels, scores = np.array([1, 1, 0, 1, 1, 0, 0, 1, 0, 0]), -np.arange(10.0)
    assert [calibration.share_to_watch(labels, scores, recall) for recall in (0.8, 0.9)] == pytest.approx([0.5, 0.8])
    assert calibration.share_to_watch(labels, np.zeros(10), 0.8) == 1


def test_calibration_error():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 0.7, 20_000)
    labels = (rng.random(20_000) < truth).astype(int)
    assert calibration.calibration(labels, truth).expected_error < 0.015
    assert calibration.calibration(labels, truth + 0.2).expected_error == pytest.approx(0.2, abs=0.015)
