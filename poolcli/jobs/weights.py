"""`--weights`: a file, an array, or the areas of the cells."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from ..base.errors import PoolError
from ..formats.header import Array, Header
from ..formats.meaning import cf
from ..formats.protocol import Source
from ..planning.layout import spacing_roles
from ..planning.plan import Weights
from ..planning.tiles import Region, whole
from ..planning.variables import Outline
from . import areas
from .companions import Aligned, places_of, require_same_grid
from .unpacking import unpacked

AREA = "area"
_LARGEST_HELD = 1 << 21  # Up to this many weights are read only once.


class Weighing(NamedTuple):
    """Where the weights of an input can come from."""

    given: Source | None = None  # Without it, they are areas.
    find: Callable[[str], Source | None] = lambda name: None  # Another variable of its dataset.

    def applies_to(self, variable: Outline) -> bool:
        """Among the variables of a dataset, a series in time has no area and no use for a map of weights."""
        if not self.given:
            return "Y" in variable.letters
        names = self.given.header.meta.axis_names if self.given.header.meta.group_attributes is not None else None
        return (
            bool(set(names) & set(variable.dimensions))
            if names
            else len(variable.dimensions) >= len(self.given.header.shape)
        )


@dataclass(frozen=True)
class _Held:
    """The product of some arrays, whose corner is that of a region."""

    factors: Sequence[Array] = field(repr=False)
    corner: tuple[int, ...]
    token: str = field(default_factory=lambda: uuid4().hex)  # Dask tells tasks apart by a plan's text.

    def read(self, region: Region) -> Array:
        def part(values: Array) -> Array:
            spans = zip(values.shape[::-1], region[::-1], self.corner[::-1], strict=False)
            cuts = [slice(None) if size == 1 else slice(span.start - at, span.stop - at) for size, span, at in spans]
            return values[tuple(cuts[::-1])]

        return reduce(np.multiply, map(part, self.factors))

    def loaded(self, region: Region) -> Weights:
        return self


@dataclass(frozen=True)
class _Stored:
    source: Aligned = field(repr=False)
    has_gaps: bool  # Whether NaN means no weight, as where a dataset gives only the areas of the sea.
    token: str = field(default_factory=lambda: uuid4().hex)

    def read(self, region: Region) -> Array:
        stored, meta = self.source.read_once(region), self.source.header.meta
        cells, gone = np.asarray(stored), np.ma.getmaskarray(stored) if meta.mask else np.False_
        if meta.nodata is not None:
            gone = gone | (cells == meta.nodata)
        if self.has_gaps or meta.packed:
            gone = gone | np.isnan(cells)
        weights = np.where(gone, 0, cells.astype(np.float64))
        if weights.size and not (weights.min() >= 0 and weights.max() < math.inf):
            wrong = weights[~((weights >= 0) & (weights < math.inf))][0]
            kind = "NaN" if np.isnan(wrong) else f"negative ({wrong:g})" if wrong < 0 else "infinite"
            raise PoolError(f"a weight is {kind}", "give 0 to the cells that should not count")
        return weights

    def loaded(self, region: Region) -> Weights:
        return _Held([self.read(region)], tuple(part.start for part in region))


def weights_for(
    header: Header, layout: str, pooled: Sequence[int], weighing: Weighing
) -> tuple[Weights, tuple[str, ...]]:
    """The weights of an input's cells, and any note."""
    words = cf.named_by(header.meta.attributes, "cell_measures")
    declared = dict(zip(words[::2], words[1::2], strict=False)).get(AREA)
    source = weighing.given or (weighing.find(declared) if declared else None)
    if not source:
        factors, notes = areas.factors(header, layout)
        notes += (f"the areas {declared} are not in the file, so those of the grid are taken",) if declared else ()
        return _Held(factors, (0,) * len(header.shape)), notes
    roles, every = spacing_roles(layout), range(len(layout))
    choices = [every, [axis for axis in every if roles[axis] not in "CS"], pooled]
    choices += [[axis for axis in every if roles[axis] in space] for space in ("ZHW", "HW")]
    places = places_of("weights", source.header, header, layout, choices)
    require_same_grid("weights", source.header, header, layout, places)
    stored = _Stored(Aligned(unpacked(source), header, places), has_gaps=not weighing.given)
    return stored.loaded(whole(header.shape)) if math.prod(source.header.shape) <= _LARGEST_HELD else stored, ()
