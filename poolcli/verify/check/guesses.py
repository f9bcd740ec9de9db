"""One guess at how an output was made, and whether it holds on the whole array."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...base.dtypes import is_float
from ...boxes.model import Boxes
from ...engine.cells import narrowed
from ...formats.protocol import UNLIMITED, Source
from ...formats.reading import Transposed, View
from ...jobs.unpacking import unpacked
from ...planning import layout as layouts
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from ..comparison import compare, fits_precision
from ..mistakes import Handling
from ..tolerance import PRECISIONS, Tolerance
from .expectations import Expectation, RoiExpectation, WindowExpectation
from .mismatch import assess
from .operands import KernelOutput, reinterpreted

_HALF_STEP = 0.5001  # With room for the rounding of the step itself.


class Case(NamedTuple):
    """All that stays the same from guess to guess."""

    input: Source
    output: KernelOutput
    boxes: Boxes | None = None
    indices: KernelOutput | None = None
    rtol: float | None = None
    atol: float | None = None
    budget: int = UNLIMITED
    threads: int = 1


@dataclass(frozen=True)
class Guess:
    case: Case
    settings: Settings | RoiSettings
    handling: Handling = field(default_factory=Handling)

    def with_settings(self, **changes: Any) -> "Guess":
        return replace(self, settings=replace(self.settings, **changes))

    def _input(self) -> Source:
        source = self.case.input
        if self.handling.input_order:
            order = layouts.transposition(self.settings.layout or "", self.handling.input_order)
            shape = tuple(source.header.shape[axis] for axis in order)
            source = reinterpreted(source, shape, self.case.budget)
            source = Transposed(source, tuple(np.argsort(order).tolist()))
        if self.handling.input_precision:
            source = unpacked(source)
            source = View(source, source.header, partial(narrowed, dtype=self.handling.input_precision))
        return source

    def expectation(self) -> Expectation:
        case = self.case
        if isinstance(self.settings, Settings):
            return WindowExpectation(self.settings, self._input(), case.budget, case.threads)
        assert case.boxes is not None
        return RoiExpectation(self.settings, case.boxes, self._input(), case.budget, case.threads)

    def output(self, expectation: Expectation) -> Source:
        dtype = expectation.facts.output_dtype or ""
        output = self.case.output.as_result(expectation.shape, dtype, self.case.budget, self.handling.output_is_buffer)
        return output if expectation.source.header.meta.is_packed else unpacked(output)

    def tolerance(self, expectation: Expectation, output: Source) -> Tolerance:
        usual = expectation.tolerance(output.header.stored_dtype)
        stated = self.case.output.source
        if stated and output.header.meta.packed and not is_float(stated.header.dtype):  # Packing rounds to a step.
            step = max(abs(scale.factor) for scale in stated.header.meta.scales)
            usual = usual._replace(atol=usual.atol + _HALF_STEP * step)
        dtype = self.handling.result_precision
        if not dtype:
            return usual.overridden(self.case.rtol, self.case.atol)
        if self.handling.summed_in:
            return Tolerance.of_sum(dtype, [dtype], expectation.terms, self.handling.summed_in)
        precision = PRECISIONS[dtype]  # The results have had one rounding more.
        return usual._replace(rtol=usual.rtol + precision.unit, atol=precision.smallest, unit=precision.unit)

    def holds(self, wrong_places: Sequence[Sequence[int]]) -> bool:
        """Whether the guess gives the whole output. Most fail at the `wrong_places`, so those are compared first."""
        expectation = self.expectation()
        output = self.output(expectation)
        tolerance = self.tolerance(expectation, output)
        for place in _places_within(expectation.shape, wrong_places):
            region = expectation.around(place)
            with np.errstate(all="ignore"):
                piece = expectation.piece(region, 1)
            actual = expectation.read(output, region, piece.values)
            if not compare(piece.values, actual, region, tolerance, piece.cell_sizes).matches:
                return False
        precision = self.handling.result_precision
        if precision and not all(fits_precision(output.read(region), precision) for region in expectation.regions()):
            return False
        mismatch = assess(expectation, output, tolerance)
        if mismatch.differing:
            return False
        if self.handling.summed_in:  # Its tolerance is too wide to be conclusive, so errors must look like rounding.
            return not mismatch.drift.is_one_sided
        return mismatch.is_conclusive


def _places_within(shape: Sequence[int], places: Sequence[Sequence[int]]) -> list[list[int]]:
    """The nearest places in an array of this shape, and then its last one."""
    last = [size - 1 for size in shape]
    nearest = [list(map(min, place, last)) for place in places if len(place) >= len(shape)]
    return [*nearest, last]
