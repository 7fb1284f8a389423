"""Summaries over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import ttest_rel


def mean_and_spread(values: Sequence[float]) -> tuple[float, float]:
    """The spread is the sample standard deviation."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def paired_p_value(values: Sequence[float], base: Sequence[float]) -> float | None:
    """A two-sided t-test, paired by seed. None where it is undefined."""
    if len(values) < 2 or np.ptp(np.subtract(values, base)) < 1e-12:
        return None
    return float(ttest_rel(values, base).pvalue)
