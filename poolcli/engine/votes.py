"""The label that covers most of each bin of a box."""

import numpy as np

from .taps import Array

Taps = tuple[Array, Array, Array]  # As `AxisTaps.of_box` gives them.


def _bins_of(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def winners(cells: Array, is_valid: Array, rows: Taps, columns: Taps) -> tuple[Array, Array]:
    """For each bin that has a valid pixel: its flat position, and the channels of the pixel that wins there.

    `cells` has the axes channels, height and width. Pixels vote by the area that lies in the bin, and the smallest wins
    a tie.
    """
    (row_starts, down, heights), (column_starts, across, widths) = rows, columns
    votes = is_valid[np.ix_(down, across)]
    bins = (_bins_of(row_starts)[:, None] * (len(column_starts) - 1) + _bins_of(column_starts))[votes]
    areas = np.outer(heights, widths)[votes]
    pixels = cells[:, down[:, None], across][:, votes]
    if not len(bins):
        return bins, pixels

    order = np.lexsort([*pixels[::-1], bins])
    bins = bins[order]
    areas = areas[order]
    pixels = pixels[:, order]
    is_new = (np.diff(bins) != 0) | (pixels[:, 1:] != pixels[:, :-1]).any(axis=0)
    runs = np.flatnonzero(np.concatenate([[True], is_new]))
    totals = np.add.reduceat(areas, runs).round(6)  # Noise must not decide a tie.

    ranked = runs[np.lexsort([-totals, bins[runs]])]
    _, firsts = np.unique(bins[ranked], return_index=True)
    return bins[ranked[firsts]], pixels[:, ranked[firsts]]
