"""Checking one output, and the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...base.errors import UsageError, counted, some_of
from ...base.notation import show_shape
from ...base.serial import Inlining, inline, optional
from ...planning.facts import Facts
from ..comparison import Difference
from ..tolerance import Tolerance
from .causes import causes
from .clues import blind_spots
from .expectations import Expectation, WindowExpectation
from .guesses import Guess
from .indices import IndexVerdict, judge_indices
from .mismatch import Mismatch, assess
from .operands import WrongShape

_CELLS_SHOWN = 26


@dataclass(frozen=True, kw_only=True)
class Verdict(Inlining):
    """The answer of `check`. It is true if the output is right, and prints as a report.

    If the output has the wrong shape, no value is compared.
    """

    ok: bool
    conclusive: bool = True  # False if rounding could hide that the output is wrong. It is then not ok either.
    values: int
    differing: int | None = None
    max_error: float | None = None  # Of the values that differ. None if it is infinite or NaN.
    first: Difference | None = None
    worst: Difference | None = None
    extent: dict[str, tuple[int, int]] | None = None  # For each axis, a half-open range around all that differ.
    causes: Sequence[str] = ()
    clues: Sequence[str] = ()  # What the wrong values have in common, if no cause was found.
    window: Sequence[float] | None = None  # The first cells under the first wrong value, in that case.
    blind_spots: Sequence[str] = ()  # The common bugs that this input could not have shown.
    indices: IndexVerdict | None = optional()
    wrong_shape: str | None = None
    rtol: float | None = None
    atol: float | None = None
    cell_rtol: float | None = None  # The share of the magnitude of its cells by which a value may also differ.
    warnings: Sequence[str] = ()
    facts: Facts = inline()

    @property
    def outcome(self) -> str:
        if not self.conclusive:
            return "inconclusive"
        return "ok" if self.ok else "failed"

    @property
    def headline(self) -> str:
        if self.wrong_shape:
            return self.wrong_shape
        if self.differing:
            return f"{self.differing:,} of {counted(self.values, 'value')} differ"
        if not self.conclusive:
            return "no value is out of tolerance, but these are beyond judging"
        if self.indices and not self.ok:
            count = self.indices.differing + self.indices.ties
            return f"the values are right, but not {counted(count, 'index', 'indices')}"
        if self.values == 1:
            return "the value is as expected"
        return f"all {counted(self.values, 'value')} are as expected"

    @property
    def details(self) -> list[tuple[str, str]]:
        facts = self.facts
        rows = [("expected", f"{show_shape(facts.output_shape)} {facts.output_dtype} ({facts.output_layout})")]
        if self.rtol is not None:
            rows.append(("tolerance", Tolerance(self.rtol, self.atol or 0, self.cell_rtol or 0).words))
        for name, difference in (("first", self.first), ("worst", self.worst)):
            if difference:
                values = f"found {difference.found:.9g} for {difference.expected:.9g}"
                rows.append((name, f"at {tuple(difference.index)}, {values}"))
        if self.extent:
            axes = zip(self.extent.items(), facts.output_shape, strict=True)
            ranges = [f"{name} {start} to {stop - 1} of {size}" for (name, (start, stop)), size in axes]
            rows.append(("extent", ", ".join(ranges)))
        if self.differing or self.wrong_shape:
            rows += [("cause", cause) for cause in self.causes or ["none of the usual causes gives this output"]]
        if self.window:
            cells = some_of([f"{cell:.7g}" for cell in self.window], _CELLS_SHOWN - 1)
            rows.append(("window", f"the first wrong one holds {cells}"))
        rows += [("clue", clue) for clue in self.clues]
        if self.indices:
            rows.append(("indices", _index_words(self.indices)))
        rows += [("note", spot) for spot in self.blind_spots]
        if self.blind_spots:
            rows.append(("note", "poolcli trial runs a kernel on inputs that leave no such gap"))
        return rows + [("note", note) for note in self.warnings]

    def __repr__(self) -> str:
        lines = (f"  {name:10} {text}" for name, text in self.details)
        return "\n".join([f"{self.outcome}: {self.headline}", *lines])

    def __bool__(self) -> bool:
        return self.ok

    def require(self) -> None:
        """Raise an AssertionError with the whole report, unless the output is right."""
        if not self.ok:
            raise AssertionError(repr(self))


def _index_words(indices: IndexVerdict) -> str:
    counts = f"{indices.differing:,} wrong, {counted(indices.ties, 'tie')} taken another way"
    first = indices.first
    return f"{counts}; at {tuple(first.index)}, found {first.found} for {first.expected}" if first else counts


def _index_verdict(guess: Guess, expectation: Expectation) -> IndexVerdict | None:
    indices = guess.case.indices
    if not indices:
        return None
    if not (isinstance(expectation, WindowExpectation) and expectation.plan.op.is_extreme):
        raise UsageError("--indices is for max and min")
    try:
        source = indices.as_result(expectation.shape, "int64", guess.case.budget)
    except WrongShape:
        source = indices.as_result(expectation.shape, "int32", guess.case.budget)
    return judge_indices(expectation, source)


def _with_diagnosis(verdict: Verdict, guess: Guess, expectation: Expectation, mismatch: Mismatch) -> Verdict:
    """The verdict on wrong values with their causes, or else with what they have in common."""
    verdict = replace(
        verdict,
        extent=dict(zip(mismatch.layout, mismatch.extent, strict=True)),
        causes=causes(guess, expectation, mismatch),
    )
    if verdict.causes:
        return verdict
    verdict = replace(verdict, clues=list(mismatch.clues.sentences(mismatch.extent, mismatch.shape, mismatch.layout)))
    if mismatch.first and isinstance(expectation, WindowExpectation):
        return replace(verdict, window=expectation.cells_under(mismatch.first.index, _CELLS_SHOWN))
    return verdict


def judge(guess: Guess) -> tuple[Verdict, Mismatch | None]:
    """The verdict on an output, and where it is wrong. The latter is None if the output has the wrong shape."""
    expectation = guess.expectation()
    facts = expectation.facts
    values = math.prod(expectation.shape)
    warnings = list(expectation.notes)
    try:
        output = guess.output(expectation)
    except WrongShape as error:
        verdict = Verdict(
            ok=False,
            values=values,
            wrong_shape=str(error),
            causes=causes(guess, expectation, None) if values else [],
            warnings=warnings,
            facts=facts,
        )
        return verdict, None
    if output.header.stored_dtype != facts.output_dtype and not output.header.meta.packed:
        warnings.append(f"the output is {output.header.stored_dtype}, where these settings give {facts.output_dtype}")
    tolerance = guess.tolerance(expectation, output)
    mismatch = assess(expectation, output, tolerance)
    is_in_doubt = not mismatch.differing and not mismatch.is_conclusive
    if is_in_doubt:
        warnings.append(
            "rounding could hide a wrong output here, such as zeros or values that are 3% off; "
            "try smaller windows, or cells of one sign"
        )
    indices = _index_verdict(guess, expectation)
    has_wrong_index = indices is not None and bool(indices.differing or (indices.ties and guess.settings.like))
    verdict = Verdict(
        ok=not (mismatch.differing or has_wrong_index or is_in_doubt),
        conclusive=has_wrong_index or not is_in_doubt,
        values=values,
        differing=mismatch.differing,
        max_error=mismatch.max_error if math.isfinite(mismatch.max_error) else None,
        first=mismatch.first,
        worst=mismatch.worst,
        causes=[],
        clues=[],
        blind_spots=[],
        indices=indices,
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        cell_rtol=tolerance.cell_rtol,
        warnings=warnings,
        facts=facts,
    )
    if mismatch.differing:
        verdict = _with_diagnosis(verdict, guess, expectation, mismatch)
    elif values and isinstance(expectation, WindowExpectation):
        spots = blind_spots(expectation.plan, mismatch.least_expected, mismatch.largest_expected)
        verdict = replace(verdict, blind_spots=list(spots))
    return verdict, mismatch
