"""The numbers in the names of a stack's files, which say where each file belongs."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise, product

from ...base.errors import PoolError, counted
from ...formats.protocol import Member

_NUMBER = re.compile(r"([-+]?)((?<![\d.])\d{1,99}\.\d{1,99}(?!\.?\d)|\d{1,99})")
_DATE = re.compile(r"(?<!\d)((19|20)\d\d\D?\d\d(?:\D?\d\d)?(?:T?\d*)|\d\d[-_:.h]\d\d[-_:.m]\d\d)")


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


def is_alphabetical(names: Sequence[str]) -> bool:
    """Whether a shell could have put the names in this order. By its locale, it may ignore case and punctuation."""
    spellings = (str, str.casefold, lambda name: re.sub(r"[\W_]", "", name.casefold()))
    return any(list(names) == sorted(names, key=spelling) for spelling in spellings)


def _require_even(letter: str, names: Sequence[str]) -> None:
    """Refuse slices or frames that, in this order, are not evenly spaced along one axis."""
    columns = counters(names)
    is_dated = len({tuple(_DATE.findall(name)) for name in names}) > 1  # A date that all names share dates no frame.
    if not columns or letter not in "ZT" or (letter == "T" and is_dated):
        return
    if len(columns) > 1 and len(set(columns[0])) < len(names):
        raise PoolError(
            f"the names have {len(columns)} counters, as in {names[0]} and {names[-1]}, "
            f"but all files would go on one axis, {letter}",
            "give --stack a letter for each, as in ZC, select some with --include, or accept it with --keep-order",
        )
    steps = [after - before for before, after in pairwise(columns[0])]
    (usual, _), *others = Counter(sorted(steps)).most_common()
    if others:
        at = next(index for index, step in enumerate(steps) if step != usual)
        raise PoolError(
            f"the numbers in the names jump from {names[at]} to {names[at + 1]}",
            "add the file that is missing, or accept the gap with --keep-order",
        )


def _grid(letters: str, names: Sequence[str]) -> dict[tuple[Fraction, ...], int]:
    """The place of each name, by its counters. Every combination of those must occur once."""
    columns = counters(names)
    way_out = "select one set of files with --include"
    if len(columns) != len(letters):
        raise PoolError(
            f"--stack {letters} needs {len(letters)} numbers that vary in the names, but {names[0]} and the others "
            f"have {counted(len(columns), 'such number')}",
            "names may differ only in their numbers; give a letter for each number, from left to right",
        )
    places: dict[tuple[Fraction, ...], int] = {}
    for at, key in enumerate(zip(*columns, strict=True)):
        if places.setdefault(key, at) != at:
            raise PoolError(f"{names[places[key]]} and {names[at]} have the same numbers", way_out)
    values = [sorted(set(column)) for column in columns]
    for axis, own in enumerate(values):  # Where slices or frames count in ones, none may be skipped.
        jumps = [before + 1 for before, after in pairwise(own) if after - before > 1]
        if letters[axis] in "ZT" and jumps and 2 * len(jumps) < len(own):
            values[axis] = sorted([*own, jumps[0]])
    if absent := next((key for key in product(*values) if key not in places), None):
        where = ", ".join(f"{letter} {float(number):g}" for letter, number in zip(letters, absent, strict=True))
        near = max(places, key=lambda key: sum(a == b for a, b in zip(key, absent, strict=True)))
        raise PoolError(
            f"the grid of files has a gap: there is none for {where}, beside {names[places[near]]}",
            f"add it, or {way_out}",
        )
    return places


def stack_of(letters: str, files: Sequence[Member], keeps_order: bool) -> Member:
    """The files on one new axis in this order, or on several by their counters."""
    names = [file.label for file in files]
    if len(letters) == 1:
        if not keeps_order:
            _require_even(letters, names)
        return files[0]._replace(stack=letters, parts=files)
    members = {key: files[at] for key, at in sorted(_grid(letters, names).items())}
    for letter in reversed(letters):
        rows: dict[tuple[Fraction, ...], list[Member]] = {}
        for key, member in members.items():
            rows.setdefault(key[:-1], []).append(member._replace(name=f"{letter.lower()}{float(key[-1]):g}"))
        members = {key: parts[0]._replace(stack=letter, parts=parts) for key, parts in rows.items()}
    return members[()]
