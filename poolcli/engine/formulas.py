"""The last step of each statistic, from its sums. Windows and zones share them."""

import math
from typing import NamedTuple

import numpy as np

from .taps import Array

_NOISE = 1e-12  # What rounding leaves of arrows that cancel out, as a share of their length.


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


class Arrows(NamedTuple):
    """Directions in a form that can be added up."""

    sines: Array
    cosines: Array
    negatives: Array  # They show that the angles are counted both ways from 0.


def arrows(angles: Array, weights: Array, turn: float) -> Arrows:
    """A cell without weight does not count, whatever it holds."""
    radians = np.where(weights > 0, angles, 0).astype(np.float64) * (math.tau / turn)
    return Arrows(weights * np.sin(radians), weights * np.cos(radians), (radians < 0).astype(np.float64))


def mean_direction(totals: Arrows, weights: Array, turn: float) -> tuple[Array, Array]:
    """The direction of the summed arrows, and where there is none because they cancel out."""
    angles = np.round(np.arctan2(totals.sines, totals.cosines) * (turn / math.tau), 12) + 0.0
    angles = np.where((angles < 0) & (totals.negatives == 0), angles + turn, angles)
    return angles, np.hypot(totals.sines, totals.cosines) <= _NOISE * weights


def circular_deviation(totals: Arrows, weights: Array, turn: float) -> tuple[Array, Array]:
    """The usual sqrt(-2 ln R) for a mean arrow of length R, and where that is 0."""
    lengths = weighted_mean(np.hypot(totals.sines, totals.cosines), weights)
    squares = np.where(lengths >= 1 - _NOISE / 1000, 0, -2 * np.log(np.maximum(lengths, _NOISE)))
    return np.sqrt(squares) * (turn / math.tau), lengths <= _NOISE
