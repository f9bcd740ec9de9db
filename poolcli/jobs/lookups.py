"""Finding the cell of a companion that lies at the centre of each cell of its input."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..formats.header import Array
from ..planning.tiles import Region

OUTSIDE = -1
_NUDGE = 1e-3  # Of the smaller of the two cells. It is more than the rounding of a file's numbers.
_SAME_CENTRE = 0.05  # Of a cell. A GeoTIFF of a Gaussian grid is off by half of this.


class Ruler(NamedTuple):
    """The cells of one axis, in the order of their positions."""

    centres: Array
    edges: Array
    indices: Array  # Where each is stored.
    nudge: float  # A position on an edge moves by this, so its cell does not depend on how the axis is stored.
    period: float | None

    @classmethod
    def of(
        cls, centres: Array, step: float = 1, bounds: Array | None = None, side: float = 1, period: float | None = None
    ) -> "Ruler":
        """The `step` is for a single cell. An edge belongs to the cell on the `side` that this sign gives."""
        if period:
            unwrapped = np.unwrap(centres, period=period)
            bounds = None if bounds is None else bounds + (unwrapped - centres)[:, None]
            centres = unwrapped
        indices = np.argsort(centres, kind="stable")
        centres = centres[indices]
        steps = np.diff(centres) if len(centres) > 1 else np.array([abs(step)])
        edges = np.concatenate([centres[:1] - steps[0] / 2, centres[1:] - steps / 2, centres[-1:] + steps[-1] / 2])
        if bounds is not None:
            stated = np.append(bounds[indices].min(axis=1), bounds.max())
            if (stated[:-1] <= centres).all() and (centres <= stated[1:]).all():
                edges = stated
        return cls(centres, edges, indices, side * _NUDGE * float(steps.min()), period)

    def for_steps_of(self, step: float) -> "Ruler":
        """For positions that lie this far apart."""
        return self._replace(nudge=math.copysign(min(abs(self.nudge), _NUDGE * abs(step)), self.nudge))

    def _nudged(self, positions: Array) -> Array:
        positions = positions + self.nudge
        if self.period is None:
            return positions
        start = self.edges[0] - 2 * abs(self.nudge)
        is_within = (positions >= start) & (positions < self.edges[-1])
        return np.where(is_within, positions, start + (positions - start) % self.period)

    def _ranks(self, nudged: Array) -> Array:
        return np.asarray(np.searchsorted(self.edges[1:-1], nudged, "right"))

    def find(self, positions: Array) -> Array:
        """The index of the cell at each position, or `OUTSIDE`."""
        nudged = self._nudged(positions)
        slack = 2 * abs(self.nudge)
        is_inside = (nudged >= self.edges[0] - slack) & (nudged <= self.edges[-1] + slack)
        return np.where(is_inside, self.indices[self._ranks(nudged)], OUTSIDE)

    def has_cells_at(self, positions: Array) -> bool:
        """Whether these are the centres of a run of its cells."""
        nudged = self._nudged(positions)
        ranks = self._ranks(nudged)
        is_centred = np.abs(nudged - self.centres[ranks]) <= _SAME_CENTRE * np.diff(self.edges)[ranks]
        gaps = np.diff(np.unique(ranks))
        most_breaks = 0 if self.period is None else 1  # A run may cross the end of a circle.
        return bool(is_centred.all() and len(gaps) == len(ranks) - 1 and (gaps > 1).sum() <= most_breaks)


class Lookup(NamedTuple):
    """Where the cells of an input lie on one axis of its companion."""

    axes: tuple[int, ...]  # Those of the input along which that changes.
    terms: Sequence[Array]  # They can be broadcast to the input, and their sum is the position.
    ruler: Ruler

    def indices(self, region: Region) -> Array:
        def within(term: Array) -> Array:
            return term[tuple(span if size > 1 else slice(None) for size, span in zip(term.shape, region, strict=True))]

        return self.ruler.find(np.asarray(sum(map(within, self.terms))))

    @property
    def _line(self) -> Array | None:
        """The positions, if they change along one axis only."""
        return np.asarray(sum(self.terms)).ravel() if len(self.axes) == 1 else None

    @property
    def has_same_cells(self) -> bool:
        """Whether each cell of the input is one of the companion's, in whatever order."""
        return self._line is not None and self.ruler.has_cells_at(self._line)

    @property
    def is_identity(self) -> bool:
        if self._line is None:
            return False
        return np.array_equal(self.ruler.find(self._line), np.arange(len(self.ruler.indices)))

    @property
    def reaches_all(self) -> bool:
        """Whether it is sure that no cell of the companion is passed over."""
        return self._line is not None and bool(np.isin(self.ruler.indices, self.ruler.find(self._line)).all())

    @property
    def misses_all(self) -> bool:
        if len(self.terms) == 1 or self._line is not None:
            return bool((self.ruler.find(np.asarray(sum(self.terms))) == OUTSIDE).all())
        least, most = (sum(extreme(term) for term in self.terms) for extreme in (np.min, np.max))
        return bool(most < self.ruler.edges[0] or least > self.ruler.edges[-1])
