"""Finding the causes of a wrong output. A cause is named only if it reproduces the whole output."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...base.errors import PoolError
from ...base.notation import show_padding, show_shape
from ...planning.comparison import differences
from ...planning.fields import flag
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from ..mistakes import Mistake, Symptoms, Topic
from .expectations import Expectation, WindowExpectation
from .guesses import Guess
from .mismatch import Mismatch

_MOST_CAUSES = 3
_MOST_EXTRA_RARITY = 3  # A cause that is rarer than the likeliest by more than this is not named beside it.


def _symptoms(guess: Guess, mismatch: Mismatch | None) -> Symptoms:
    output = guess.case.output.source
    symptoms = Symptoms(output_dtype=output.header.stored_dtype if output else None)
    if mismatch is None:
        return symptoms
    return symptoms._replace(
        differing=mismatch.differing,
        first=mismatch.first,
        worst=mismatch.worst,
        has_infinite_error=mismatch.max_error == math.inf,
        factor=mismatch.drift.factor,
    )


def _pinned(guess: Guess, expectation: Expectation) -> Guess:
    """The same guess with its layout and stride written out, so that changing another setting leaves them alone."""
    if isinstance(expectation, WindowExpectation):
        plan = expectation.plan
        guess = replace(guess, settings=plan.settings)
        if plan.settings.kernel:
            guess = guess.with_settings(stride=tuple(window.stride for window in plan.pooled_windows))
    return guess.with_settings(layout=expectation.facts.layout)


def _with_mistakes(guess: Guess, expectation: Expectation, mistakes: Sequence[Mistake]) -> Iterator[Guess]:
    """The guess with these mistakes: first under its framework, then without, in case that has no such option."""
    changes: dict[str, Any] = {}
    for mistake in mistakes:
        changes.update(mistake.settings)
        guess = replace(guess, handling=guess.handling.joined(mistake.handling))
    yield guess.with_settings(**changes)
    if guess.settings.like and "like" not in changes and isinstance(expectation, WindowExpectation):
        plan = expectation.plan
        changes.setdefault("round", plan.rounding if plan.rounds else None)
        changes.setdefault("nan", "ignore" if plan.skip_nan else None)
        changes["pad_mode"] = changes.get("pad_mode") or plan.pad_mode
        yield guess.with_settings(like=None, **changes)


def _flags_between(old: Settings | RoiSettings, new: Settings | RoiSettings) -> str:
    """The flags to add and to leave out, in words, that turn the old call into the new one."""
    added = []
    dropped = []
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


def _identity(guess: Guess, expectation: Expectation) -> Hashable:
    """A key that is equal for guesses that give the same values."""
    return guess.handling, expectation.identity()


class _Search:
    def __init__(self, typed: Guess, expectation: Expectation, symptoms: Symptoms) -> None:
        self._typed = typed
        self._pinned = _pinned(typed, expectation)
        self._expectation = expectation
        self._wrong_places = [difference.index for difference in (symptoms.worst, symptoms.first) if difference]
        self._tried = {_identity(typed, expectation)}
        self.plausible: list[Mistake] = []  # Those that change the values and are not refused. Pairs are made of them.

    def confirm(self, *mistakes: Mistake) -> str | None:
        """The sentence that names these mistakes, if together they reproduce the output."""
        for guess in _with_mistakes(self._pinned, self._expectation, mistakes):
            try:
                outcome = guess.expectation()
            except PoolError:
                continue
            identity = _identity(guess, outcome)
            if identity in self._tried:
                return None
            self._tried.add(identity)
            if len(mistakes) == 1:
                self.plausible += mistakes
            try:
                holds = guess.holds(self._wrong_places)
            except PoolError:  # It has another shape, or a result that its dtype cannot hold.
                return None
            return self._sentence(guess, outcome, mistakes) if holds else None
        return None

    def _sentence(self, guess: Guess, outcome: Expectation, mistakes: Sequence[Mistake]) -> str:
        phrases = [mistake.words for mistake in mistakes if mistake.words]
        if len(phrases) < len(mistakes):
            assert isinstance(outcome, WindowExpectation) and isinstance(self._expectation, WindowExpectation)
            phrases = differences(outcome.plan, self._expectation.plan) + phrases
        text = "; ".join(phrases) or "it follows other rules"
        flags = _flags_between(self._typed.settings, self._unpinned(guess, outcome).settings)
        return f"{text}: {flags} gives this output" if flags else text

    def _unpinned(self, guess: Guess, outcome: Expectation) -> Guess:
        """The guess with each pinned setting as it was typed, unless another default would then apply."""
        identity = _identity(guess, outcome)
        for name, pinned in vars(self._pinned.settings).items():
            typed = getattr(self._typed.settings, name)
            if pinned == typed or getattr(guess.settings, name) != pinned:
                continue
            shorter = guess.with_settings(**{name: typed})
            with suppress(PoolError):
                if _identity(shorter, shorter.expectation()) == identity:
                    guess = shorter
        return guess


def causes(guess: Guess, expectation: Expectation, mismatch: Mismatch | None) -> list[str]:
    """Sentences that each explain the output by themselves, the likeliest first.

    `mismatch` is None if the shapes differ.
    """
    symptoms = _symptoms(guess, mismatch)
    search = _Search(guess, expectation, symptoms)
    sentences: dict[Topic, str] = {}
    most_rarity = math.inf
    for mistake in sorted(expectation.mistakes(symptoms), key=lambda mistake: mistake.rarity):
        if mistake.topic in sentences or mistake.rarity > most_rarity:
            continue
        sentence = search.confirm(mistake)
        if sentence:
            sentences[mistake.topic] = sentence
            most_rarity = min(most_rarity, mistake.rarity + _MOST_EXTRA_RARITY)
    if sentences:
        return list(sentences.values())[:_MOST_CAUSES]
    pairs = [(one, other) for one, other in itertools.combinations(search.plausible, 2) if one.topic is not other.topic]
    pairs.sort(key=lambda pair: pair[0].rarity + pair[1].rarity)
    for pair in pairs:
        sentence = search.confirm(*pair)
        if sentence:
            return [sentence]
    return []
