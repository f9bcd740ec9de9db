"""Checking one output, and the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..base.errors import counted
from ..base.notation import show_shape
from ..base.serial import Inlining, inline
from ..planning.facts import Facts
from .causes import causes
from .guesses import Guess
from .mismatch import Difference, Mismatch
from .operands import WrongShape


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict(Inlining):
    """The answer of `check`. It is true if the output is right, and prints as a report.

    If the output has the wrong shape, no value is compared.
    """

    ok: bool
    values: int
    differing: int | None = None
    max_error: float | None = None  # Of the values that differ. None if it is infinite or NaN.
    first: Difference | None = None
    worst: Difference | None = None
    extent: dict[str, tuple[int, int]] | None = None  # For each axis, a half-open range around all that differ.
    causes: Sequence[str] = ()
    wrong_shape: str | None = None
    rtol: float | None = None
    atol: float | None = None
    warnings: Sequence[str] = ()
    facts: Facts = inline()

    @property
    def headline(self) -> str:
        if self.ok and self.values == 1:
            return "the value is as expected"
        if self.ok:
            return f"all {counted(self.values, 'value')} are as expected"
        return self.wrong_shape or f"{self.differing:,} of {counted(self.values, 'value')} differ"

    @property
    def details(self) -> list[tuple[str, str]]:
        facts = self.facts
        rows = [("expected", f"{show_shape(facts.output_shape)} {facts.output_dtype} ({facts.output_layout})")]
        if self.rtol is not None:
            rows.append(("tolerance", f"{self.rtol:.2g} of each value" if self.rtol else f"{self.atol or 0:g}"))
        for name, seen in (("first", self.first), ("worst", self.worst)):
            if seen:
                rows.append((name, f"at {tuple(seen.index)}, found {seen.found:.9g} for {seen.expected:.9g}"))
        if self.extent:
            axes = zip(self.extent.items(), facts.output_shape, strict=True)
            rows.append(
                ("extent", ", ".join(f"{name} {low} to {high - 1} of {size}" for (name, (low, high)), size in axes))
            )
        if not self.ok:
            rows += [("cause", cause) for cause in self.causes or ["none of the usual causes gives this output"]]
        return rows + [("note", note) for note in self.warnings]

    def __repr__(self) -> str:
        lines = (f"  {name:10} {text}" for name, text in self.details)
        return "\n".join([f"{'ok' if self.ok else 'failed'}: {self.headline}", *lines])

    def __bool__(self) -> bool:
        return self.ok

    def require(self) -> None:
        """Raise an AssertionError with the whole report, unless the output is right."""
        if not self.ok:
            raise AssertionError(repr(self))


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
    verdict = Verdict(
        ok=not mismatch.differing,
        values=values,
        differing=mismatch.differing,
        max_error=mismatch.max_error if math.isfinite(mismatch.max_error) else None,
        first=mismatch.first,
        worst=mismatch.worst,
        extent=dict(zip(facts.output_layout, mismatch.extent, strict=True)) if mismatch.differing else None,
        causes=causes(guess, expectation, mismatch) if mismatch.differing else [],
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        warnings=notes,
        facts=facts,
    )
    return verdict, mismatch
