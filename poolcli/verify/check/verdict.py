"""Checking one output, and the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...base.errors import UsageError, counted, some_of
from ...base.notation import show_shape
from ...base.serial import Inlining, inline, optional
from ...planning.facts import Facts
from ..tolerance import Tolerance
from .causes import causes
from .clues import blind_spots
from .expectations import Expectation, WindowExpectation
from .guesses import Guess
from .indices import IndexVerdict, judge_indices
from .mismatch import Difference, Mismatch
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
        if self.wrong_shape or self.differing:
            return self.wrong_shape or f"{self.differing:,} of {counted(self.values, 'value')} differ"
        if not self.conclusive:
            return "no value is out of tolerance, but these are beyond judging"
        if self.indices and not self.ok:
            count = self.indices.differing + self.indices.ties
            return f"the values are right, but not {counted(count, 'index', 'indices')}"
        return (
            "the value is as expected" if self.values == 1 else f"all {counted(self.values, 'value')} are as expected"
        )

    @property
    def details(self) -> list[tuple[str, str]]:
        facts = self.facts
        rows = [("expected", f"{show_shape(facts.output_shape)} {facts.output_dtype} ({facts.output_layout})")]
        if self.rtol is not None:
            rows.append(("tolerance", Tolerance(self.rtol, self.atol or 0, self.cell_rtol or 0).words))
        for name, seen in (("first", self.first), ("worst", self.worst)):
            if seen:
                rows.append((name, f"at {tuple(seen.index)}, found {seen.found:.9g} for {seen.expected:.9g}"))
        if self.extent:
            axes = zip(self.extent.items(), facts.output_shape, strict=True)
            rows.append(
                ("extent", ", ".join(f"{name} {low} to {high - 1} of {size}" for (name, (low, high)), size in axes))
            )
        if self.differing or self.wrong_shape:
            rows += [("cause", cause) for cause in self.causes or ["none of the usual causes gives this output"]]
        if self.window:
            cells = some_of([f"{cell:.7g}" for cell in self.window], _CELLS_SHOWN - 1)
            rows.append(("window", f"the first wrong one holds {cells}"))
        rows += [("clue", clue) for clue in self.clues]
        if self.indices:
            differing, ties, seen = self.indices.differing, self.indices.ties, self.indices.first
            example = f"; at {tuple(seen.index)}, found {seen.found} for {seen.expected}" if seen else ""
            rows.append(("indices", f"{differing:,} wrong, {counted(ties, 'tie')} taken another way{example}"))
        rows += [("note", spot) for spot in self.blind_spots]
        rows += [("note", "poolcli trial runs a kernel on inputs that leave no such gap")] if self.blind_spots else []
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


def _indices(guess: Guess, expectation: Expectation) -> IndexVerdict | None:
    if not (found := guess.case.indices):
        return None
    if not (isinstance(expectation, WindowExpectation) and expectation.plan.op.is_extreme):
        raise UsageError("--indices is for max and min")
    try:
        source = found.as_result(expectation.shape, "int64", guess.case.budget)
    except WrongShape:
        source = found.as_result(expectation.shape, "int32", guess.case.budget)
    return judge_indices(expectation, source)


def judge(guess: Guess) -> tuple[Verdict, Mismatch | None]:
    expectation = guess.expectation()
    facts, values, notes = expectation.facts, math.prod(expectation.shape), list(expectation.notes)
    try:
        output = guess.output(expectation)
    except WrongShape as error:
        found = causes(guess, expectation, None) if values else []
        return Verdict(ok=False, values=values, wrong_shape=str(error), causes=found, warnings=notes, facts=facts), None
    if output.header.stored_dtype != facts.output_dtype:
        notes.append(f"the output is {output.header.stored_dtype}, where these settings give {facts.output_dtype}")
    mismatch, tolerance = guess.mismatch(expectation, output)
    plan = expectation.plan if isinstance(expectation, WindowExpectation) else None
    is_right, indices = not mismatch.differing, _indices(guess, expectation)
    is_open = is_right and not mismatch.is_conclusive
    if is_open:
        notes.append(
            "rounding could hide a wrong output here, such as zeros or values that are 3% off; "
            "try smaller windows, or cells of one sign"
        )
    has_wrong_index = indices is not None and (indices.differing or (indices.ties and guess.settings.like))
    found = causes(guess, expectation, mismatch) if mismatch.differing else []
    first = None if found else mismatch.first
    verdict = Verdict(
        ok=is_right and not has_wrong_index and not is_open,
        conclusive=bool(has_wrong_index) or not is_open,
        values=values,
        differing=mismatch.differing,
        max_error=mismatch.max_error if math.isfinite(mismatch.max_error) else None,
        first=mismatch.first,
        worst=mismatch.worst,
        extent=dict(zip(facts.output_layout, mismatch.extent, strict=True)) if mismatch.differing else None,
        causes=found,
        clues=list(mismatch.clues.sentences(mismatch.extent, mismatch.shape, mismatch.layout)) if first else [],
        window=expectation.cells_under(first.index, _CELLS_SHOWN)
        if first and isinstance(expectation, WindowExpectation)
        else None,
        blind_spots=list(blind_spots(plan, *mismatch.expected)) if plan and is_right and values else [],
        indices=indices,
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        cell_rtol=tolerance.share,
        warnings=notes,
        facts=facts,
    )
    return verdict, mismatch
