"""Finding the causes of a wrong output. A cause is named only if it reproduces the whole output."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ...base.errors import PoolError
from ...base.notation import show_padding, show_shape
from ...planning.comparison import differences, function_of
from ...planning.fields import flag
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from .expectations import Expectation, RoiExpectation, WindowExpectation
from .guesses import Guess
from .mismatch import Mismatch
from .suspects import Suspect, of_boxes, of_windows

_MOST_CAUSES = 3
# These kinds are named only if no other fits, because their loose tolerance would also cover other small faults.
_LAST_RESORTS = ("precision",)


def _pinned(guess: Guess, expectation: Expectation) -> Guess:
    """The same guess with its layout and stride written out, so that changing another setting leaves them alone."""
    planned = expectation.plan.settings if isinstance(expectation, WindowExpectation) else guess.settings
    settings = replace(planned, layout=expectation.facts.layout)
    if isinstance(settings, Settings) and isinstance(expectation, WindowExpectation) and settings.kernel:
        settings = replace(settings, stride=tuple(w.stride for w in expectation.plan.pooled_windows))
    return replace(guess, settings=settings)


def _changed(guess: Guess, expectation: Expectation, suspects: Sequence[Suspect]) -> Iterator[Guess]:
    """The guess with these mistakes: first under its framework, then without, in case that has no such option."""
    changes = {name: value for suspect in suspects for name, value in suspect.settings.items()}
    guess = replace(guess, **{name: value for suspect in suspects for name, value in suspect.guess.items()})
    yield replace(guess, settings=replace(guess.settings, **changes))
    if guess.settings.like and "like" not in changes and isinstance(expectation, WindowExpectation):
        plan = expectation.plan
        rules = {
            "like": None,
            "round": plan.rounding if plan.rounds else None,
            "nan": "ignore" if plan.skip_nan else None,
        }
        changes = rules | changes | {"pad_mode": changes.get("pad_mode") or plan.pad_mode}
        yield replace(guess, settings=replace(guess.settings, **changes))


def _flags(old: Settings | RoiSettings, new: Settings | RoiSettings) -> str:
    """The flags to add and to leave out, in words, that turn the old call into the new one."""
    added, dropped = [], []
    for name, value in vars(new).items():
        if value == getattr(old, name):
            continue
        if value is False and name in ("aligned", "ceil", "split_cells"):
            added.append(flag(f"no_{name}"))
        elif name == "padding":
            added.append(f"--padding {show_padding(value or 'valid')}")
        elif value is None or value is False:
            dropped.append(flag(name))
        elif value is True:
            added.append(flag(name))
        elif name != "names":
            added.append(f"{flag(name)} {show_shape(value) if isinstance(value, tuple) else value}")
    if not dropped:
        return " ".join(added)
    return f"{' '.join(added) or 'the call'} without {' and '.join(dropped)}"


def _as_typed(given: Guess, first: Guess, guess: Guess, actual: Expectation) -> Settings | RoiSettings:
    """The settings of a guess. What was only pinned is left as it was given, unless another default then applies."""
    settings = guess.settings
    for name, pinned in vars(first.settings).items():
        if getattr(settings, name) == pinned != getattr(given.settings, name):
            shorter = replace(guess, settings=replace(settings, **{name: getattr(given.settings, name)}))
            with suppress(PoolError):
                if _identity(shorter, shorter.expectation()) == _identity(guess, actual):
                    settings = shorter.settings
    return settings


def _sentence(
    given: Guess, first: Guess, expected: Expectation, guess: Guess, actual: Expectation, suspects: Sequence[Suspect]
) -> str:
    words = [suspect.words for suspect in suspects if suspect.words]
    if isinstance(expected, WindowExpectation) and isinstance(actual, WindowExpectation) and len(words) < len(suspects):
        words = differences(actual.plan, expected.plan) + words
    text = "; ".join(words) or "it follows other rules"
    flags = _flags(given.settings, _as_typed(given, first, guess, actual))
    return f"{text}: {flags} gives this output" if flags else text


def _identity(guess: Guess, expectation: Expectation) -> Hashable:
    """A key that is equal for guesses that give the same values."""
    how = guess.input_order, guess.input_precision, guess.precision, guess.summed_in, guess.as_buffer
    if isinstance(expectation, WindowExpectation):
        plan = expectation.plan
        return (
            *how,
            function_of(plan),
            plan.layout,
            plan.out_order,
            plan.out_dtype,
            plan.skip_nan,
            plan.floor,
            plan.bounds,
            plan.quantization,
        )
    assert isinstance(expectation, RoiExpectation)
    roi, settings = expectation.plan, expectation.plan.settings
    return (
        *how,
        roi.layout,
        roi.out_order,
        roi.rule,
        roi.aligned,
        settings.sampling_ratio,
        settings.spatial_scale,
        settings.round or "even",
    )


class _Search:
    def __init__(self, guess: Guess, expectation: Expectation, mismatch: Mismatch | None) -> None:
        self._given, self._first, self._expected = guess, _pinned(guess, expectation), expectation
        self._places = [seen.index for seen in (mismatch.worst, mismatch.first) if seen] if mismatch else []
        self._tried = {_identity(guess, expectation)}
        self.plausible: list[Suspect] = []  # Those that change the values and are not refused. Pairs are made of them.

    def confirm(self, *suspects: Suspect) -> str | None:
        """The sentence that names these mistakes, if together they reproduce the output."""
        for guess in _changed(self._first, self._expected, suspects):
            try:
                expectation = guess.expectation()
            except PoolError:
                continue
            if (identity := _identity(guess, expectation)) in self._tried:
                return None
            self._tried.add(identity)
            if len(suspects) == 1:
                self.plausible += suspects
            try:
                is_confirmed = guess.holds(self._places)
            except PoolError:  # It has another shape, or a result that its dtype cannot hold.
                return None
            return (
                _sentence(self._given, self._first, self._expected, guess, expectation, suspects)
                if is_confirmed
                else None
            )
        return None


def causes(guess: Guess, expectation: Expectation, mismatch: Mismatch | None) -> list[str]:
    """Sentences that each explain the output by themselves. `mismatch` is None if the shapes differ."""
    search, found = _Search(guess, expectation, mismatch), guess.case.found.source
    if isinstance(expectation, WindowExpectation):
        suspects = of_windows(expectation.plan, mismatch, found.header.stored_dtype if found else None)
    else:
        assert isinstance(expectation, RoiExpectation)
        suspects = of_boxes(expectation.plan)
    by_kind: dict[str, str] = {}
    for suspect in suspects:
        is_open = suspect.kind not in by_kind and not (by_kind and suspect.kind in _LAST_RESORTS)
        if is_open and (sentence := search.confirm(suspect)):
            by_kind[suspect.kind] = sentence
    if by_kind:
        return list(by_kind.values())[:_MOST_CAUSES]
    pairs = (pair for pair in itertools.combinations(list(search.plausible), 2) if pair[0].kind != pair[1].kind)
    exact_first = sorted(pairs, key=lambda pair: pair[1].kind in _LAST_RESORTS)
    for pair in exact_first:
        if sentence := search.confirm(*pair):
            return [sentence]
    return []
