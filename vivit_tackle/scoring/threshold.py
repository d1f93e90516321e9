"""The decision threshold of a classifier whose training did not calibrate one."""

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float

Margins = Float[np.ndarray, "clips"]

DEFAULT_THRESHOLD = 0.5
_BANDWIDTH = 2.0  # in standard errors of the mean margin of the smaller class


def estimate_threshold(risky_margins: Margins, safe_margins: Margins) -> float:
    """Returns the `prob_risky` at which the smoothed miss rate equals the smoothed false alarm rate.

    Both are rates within a class, so the threshold does not follow the class ratio of these clips. One that does is
    biased against held-out clips, whose ratio deviates in the opposite direction. The smoothing is wider for fewer
    clips, which shrinks the threshold towards the midpoint of the two class means.
    """
    margins = np.concatenate([risky_margins, safe_margins])
    min_class_size = min(len(risky_margins), len(safe_margins))
    if min_class_size == 0 or np.ptp(margins) == 0:
        return DEFAULT_THRESHOLD
    bandwidth = _BANDWIDTH * margins.std() / np.sqrt(min_class_size)

    def compute_rate_difference(margin: float) -> float:
        miss_rate = scipy.special.expit((margin - risky_margins) / bandwidth).mean()
        false_alarm_rate = scipy.special.expit((safe_margins - margin) / bandwidth).mean()
        return miss_rate - false_alarm_rate

    root = scipy.optimize.brentq(compute_rate_difference, margins.min() - bandwidth, margins.max() + bandwidth)
    return float(scipy.special.expit(root))
