import numpy as np
import pytest

from vivit_tackle.scoring import new_day
from vivit_tackle.scoring.reliability import A_DAY


@pytest.mark.parametrize(
    ("rate", "likeness", "days", "risky"),
    [(0.03, 0.02, 12, 4), (0.3, 0.1, 3, 15), (0.3, 0.25, 25, 10), (0.6, 0.01, 8, 6)],
)
def test_a_new_days_misses_lie_within_the_interval_19_times_in_20(rate, likeness, days, risky):
    rng, inside = np.random.default_rng(0), []
    for _ in range(150):
        rates = rng.beta(*np.multiply([rate, 1 - rate], 1 / likeness - 1), days + 20)
        least, most = new_day.misses(rng.binomial(risky, rates[:days]), np.full(days, risky))
        inside += [least <= missed <= most for missed in rng.binomial(A_DAY, rates[days:])]
    assert np.mean(inside) >= 0.94


def test_with_much_evidence_and_like_days_only_one_days_luck_is_left():
    """Of 20 draws at 30%, 2 to 10 is the binomial's own interval."""
    assert new_day.misses(np.full(100, 30), np.full(100, 100)) == (2, 10)
    assert new_day.misses(np.tile([0, 60], 50), np.full(100, 100))[1] > 15
