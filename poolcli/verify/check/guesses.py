"""One guess at how an output was made, and whether it holds on the whole array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...boxes.model import Boxes
from ...engine.cells import narrowed
from ...formats.protocol import Source
from ...formats.reading import Transposed, View
from ...planning import layout as layouts
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from ..tolerance import PRECISIONS, Tolerance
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
    indices: Found | None = None


@dataclass(frozen=True)
class Guess:
    case: Case
    settings: Settings | RoiSettings
    input_order: str | None = None  # The kernel took the input's values to be in this order.
    input_precision: str | None = None  # It rounded the input to this dtype.
    precision: str | None = None  # It rounded its results to this dtype.
    summed_in: str | None = None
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
        if not self.precision:
            return expectation.tolerance(output.header.stored_dtype).given(self.case.rtol, self.case.atol)
        own, (unit, smallest, _) = expectation.tolerance(output.header.stored_dtype), PRECISIONS[self.precision]
        if self.summed_in:
            return Tolerance.of_sum(self.precision, [self.precision], expectation.terms, self.summed_in)
        return own._replace(rtol=own.rtol + unit, atol=smallest, unit=unit)  # That is one rounding more.

    def mismatch(self, expectation: Expectation, output: Source) -> tuple[Mismatch, Tolerance]:
        tolerance = self.tolerance(expectation, output)
        return assess(expectation, output, tolerance), tolerance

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
        found, _ = self.mismatch(expectation, output)
        if self.summed_in:  # Its tolerance is too wide to be conclusive, so the errors must also look like rounding.
            return not found.differing and not found.drift.is_one_sided
        return not found.differing and found.is_conclusive
