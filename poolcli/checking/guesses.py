"""One guess at how an output was made, and whether it holds on the whole array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..boxes.model import Boxes
from ..engine.cells import narrowed
from ..engine.tolerance import Tolerance
from ..formats.protocol import Source
from ..formats.reading import Transposed, View
from ..planning import layout as layouts
from ..planning.regions import RoiSettings
from ..planning.settings import Settings
from .expectations import Expectation, RoiExpectation, WindowExpectation
from .mismatch import Drift, Mismatch, assess, excess
from .operands import Found, reinterpreted


class Case(NamedTuple):
    """All that stays the same from guess to guess."""

    given: Source
    found: Found
    boxes: Boxes | None
    rtol: float | None
    atol: float | None
    budget: int
    threads: int


@dataclass(frozen=True)
class Guess:
    case: Case
    settings: Settings | RoiSettings
    input_order: str | None = None  # The kernel took the input's values to be in this order.
    input_precision: str | None = None  # It rounded the input to this dtype.
    precision: str | None = None  # It computed in this dtype.
    as_buffer: bool = False  # The output is taken as a flat buffer, whatever shape its file states.

    def _input(self) -> Source:
        source, layout = self.case.given, self.settings.layout or ""
        if self.input_order:
            order, header = layouts.transposition(layout, self.input_order), source.header
            source = reinterpreted(source, tuple(header.shape[axis] for axis in order), self.case.budget)
            source = Transposed(source, tuple(np.argsort(order).tolist()))
        return (
            View(source, source.header, partial(narrowed, dtype=self.input_precision))
            if self.input_precision
            else source
        )

    def expectation(self) -> Expectation:
        case = self.case
        if isinstance(self.settings, Settings):
            return WindowExpectation(self.settings, self._input(), case.budget, case.threads)
        assert case.boxes is not None
        return RoiExpectation(self.settings, case.boxes, self._input(), case.budget, case.threads)

    def output(self, expectation: Expectation) -> Source:
        return self.case.found.as_result(
            expectation.shape, expectation.facts.output_dtype or "", self.case.budget, self.as_buffer
        )

    def tolerance(self, expectation: Expectation, output: Source) -> Tolerance:
        usual = expectation.tolerance(self.precision or output.header.stored_dtype)
        return usual if self.precision else usual.given(self.case.rtol, self.case.atol)

    def mismatch(self, expectation: Expectation, output: Source) -> tuple[Mismatch, Tolerance]:
        tolerance = self.tolerance(expectation, output)
        mismatch, count = assess(expectation, output, tolerance), expectation.divisor
        if mismatch.differing or not count or not 0 < 2 * tolerance.unit * count < 1:
            return mismatch, tolerance
        # With large windows in a coarse dtype, a divisor that is off by one changes each value by less than rounding
        # may. It shows only in that it moves all values alike, and then a stricter tolerance is used.
        if abs((mismatch.drift.factor or 1) - 1) > 0.6 / count:
            tolerance = Tolerance(0.4 / count, tolerance.atol, 2 * min(tolerance.unit, 2**-24))
            return assess(expectation, output, tolerance), tolerance
        return mismatch, tolerance

    def holds(self, wrong: Sequence[Sequence[int]]) -> bool:
        """Whether it gives the whole output. Most guesses fail at the `wrong` places, so those are compared first."""
        expectation = self.expectation()
        output = self.output(expectation)
        tolerance = self.tolerance(expectation, output)
        places = [[min(at, size - 1) for at, size in zip(place, expectation.shape, strict=False)] for place in wrong]
        places = [place for place in places if len(place) == len(expectation.shape)]
        for region in map(expectation.around, [*places, [size - 1 for size in expectation.shape]]):
            with np.errstate(all="ignore"):
                if excess(expectation.piece(region, 1), output.read(region), tolerance, Drift()) is not None:
                    return False
        if self.precision:
            pieces = map(output.read, expectation.regions())
            if not all(np.array_equal(narrowed(values, self.precision), values, equal_nan=True) for values in pieces):
                return False
        return not self.mismatch(expectation, output)[0].differing
