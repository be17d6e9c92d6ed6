"""95% confidence intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959964


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    """For a rate. Unlike the normal approximation, it holds near 0 and 1."""
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    rate = successes / trials
    return max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half))


def mean_interval(values: ArrayLike) -> tuple[float, float]:
    """For a mean, by the normal approximation. One value alone gives no width."""
    array = np.asarray(values, float)
    half = Z * array.std(ddof=1) / math.sqrt(array.size) if array.size > 1 else 0.0
    return float(array.mean() - half), float(array.mean() + half)
