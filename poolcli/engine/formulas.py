"""The last step of each statistic, from its sums. Windows and zones share them."""

import numpy as np

from .taps import Array


def weighted_mean(totals: Array, weights: Array) -> Array:
    """It is 0 where there is no weight."""
    return np.asarray(totals / (weights + (weights == 0)))


def deviation(squares: Array, counts: Array) -> Array:
    """From the sum of the squares about the mean."""
    variances: Array = squares / np.maximum(counts, 1)
    return np.sqrt(np.maximum(variances, 0, out=variances), out=variances)


def root(powers: Array, p: float) -> Array:
    """The p-norm, from the sum of the p-th powers."""
    if p == 1:
        return powers
    if p == 2:
        return np.sqrt(powers)
    wide = powers.astype(np.promote_types(powers.dtype, "d"))
    return np.asarray(wide ** (1 / wide.dtype.type(p)))


def between(lows: Array, highs: Array, up: Array, down: Array) -> Array:
    """A percentile between two values. `up` and `down` add up to 1."""
    return np.where(lows == highs, lows, lows * down + highs * up)  # A difference could overflow.
