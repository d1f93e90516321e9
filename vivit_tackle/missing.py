"""Sums of values of which some are missing, as NaN. Unlike NumPy's, they say nothing where all are."""

import numpy as np


def mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def sd(values: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    return np.sqrt(mean((values - mean(values)) ** 2))
