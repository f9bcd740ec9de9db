"""The numbers in the names of a stack's files, which say where each file belongs."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

_NUMBER = re.compile(r"([-+]?)((?<![\d.])\d{1,99}\.\d{1,99}(?!\.?\d)|\d{1,99})")
_DATE = re.compile(r"(?<!\d)((19|20)\d\d\D?\d\d|\d\d[-_:.h]\d\d[-_:.m]\d\d)")


def _natural(name: str) -> list[tuple[str, int]]:
    """Sorts slice_2 before slice_10."""
    return [(text.casefold(), int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,99})", name)]


def counters(names: Sequence[str]) -> list[list[Fraction]]:
    """The numbers that vary, from left to right, each with a value for every name. There are none if the words vary."""
    pieces = [_NUMBER.split(name) for name in names]  # A text, a sign and digits in turn.
    if len({tuple(text.casefold() for text in own[:-1:3]) for own in pieces}) > 1:
        return []
    found = []
    for at in range(1, len(pieces[0]), 3):
        signs, digits = ([own[place] for own in pieces] for place in (at, at + 1))
        decimals = [text.partition(".")[2] for text in digits]
        if len(set(map(len, decimals))) > 1 and any(len(text) > 1 and text.endswith("0") for text in decimals):
            # 1.9 and 1.10 are two counters each.
            found += [[Fraction(text.partition(".")[part] or 0) for text in digits] for part in (0, 2)]
            continue
        # A hyphen is a minus if only some names have it, or if it follows a separator.
        is_signed = (
            len(set(signs)) > 1
            or pieces[0][at - 1].endswith(("_", " ", "=", "-", "/"))
            or (not pieces[0][at - 1] and at == 1)
        )
        found.append([Fraction(sign * is_signed + text) for sign, text in zip(signs, digits, strict=True)])
    return [column for column in found if len(set(column)) > 1]


def order(names: Sequence[str]) -> list[int]:
    """The places of the names in the order in which people count."""
    columns = counters(names)
    return sorted(range(len(names)), key=lambda at: ([column[at] for column in columns], _natural(names[at])))


def doubts(letter: str, names: Sequence[str]) -> tuple[str, ...]:
    """Warnings if the files, in this order, are not evenly spaced along one axis."""
    columns = counters(names)
    if len(columns) > 1 and len(set(columns[0])) < len(names) and not _DATE.search(names[0]):
        return (
            f"the names have {len(columns)} counters, as in {names[0]} and {names[-1]}, but all files go on one "
            f"axis, {letter}; give --stack a letter for each, as in ZC, or select some with --include",
        )
    if len(columns) != 1 or letter not in "ZT":
        return ()
    steps = [after - before for before, after in pairwise(columns[0])]
    (usual, _), *others = Counter(sorted(steps)).most_common()
    if not others:
        return ()
    at = next(index for index, step in enumerate(steps) if step != usual)
    return (f"the numbers in the names jump from {names[at]} to {names[at + 1]}; is a file missing?",)
