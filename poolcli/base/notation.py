"""How sizes, padding and numbers are typed, and how they are printed."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .errors import UsageError, suggestion

Sizes = tuple[int, ...]
Shape = Sequence[int | None]  # None is a size that is not known.
Pads = tuple[tuple[int, int], ...]
Padding = Pads | str

PADDING_WORDS = ("valid", "same", "same-lower")
LARGEST_SIZE = 2**40  # Keeps every product of two coordinates that the kernels form within 64 bits.
_BYTE_UNITS = "kmgt"
# Control characters, marks that reorder text, and the stand-ins for bytes that are no text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def choice(flag: str, value: object, choices: Sequence[str], aliases: Mapping[str, str] | None = None) -> str:
    """One of the choices, typed in any letter case and with `_` or `-`."""
    word = str(value).strip().lower().replace("_", "-")
    if aliases:
        word = aliases.get(word, word)
    if word not in choices:
        raise UsageError(f"{flag} cannot be {value!r}", suggestion(word, choices))
    return word


def integer(flag: str, value: Any, least: int | None = None) -> int:
    """A whole number; `2.0` counts as one."""
    whole = number(flag, value)
    if isinstance(whole, float) and not whole.is_integer():
        raise UsageError(f"{flag} takes whole numbers, not {value!r}")
    if least is not None and whole < least:
        raise UsageError(f"{flag} must be at least {least}, not {int(whole)}")
    if abs(whole) > LARGEST_SIZE:
        raise UsageError(f"{flag} is too large: {value}", f"the limit is {LARGEST_SIZE:,}")
    return int(whole)


def number(flag: str, value: Any) -> int | float:
    """An int where the value is written as one, so that 64-bit values stay exact; else a float."""
    for convert in (int if isinstance(value, str) else operator.index, float):
        try:
            return convert(value)
        except (TypeError, ValueError):
            continue
    raise UsageError(f"{flag} takes a number, not {value!r}")


def positive(flag: str, value: Any, *, finite: bool = True) -> float:
    amount = number(flag, value)
    if not amount > 0 or (finite and amount == math.inf):
        kind = "finite number" if finite else "number"
        raise UsageError(f"{flag} must be a {kind} above 0, not {value}")
    return amount


def tolerance(flag: str, value: Any) -> float | None:
    amount = None if value is None else number(flag, value)
    if amount is not None and not 0 <= amount < math.inf:
        raise UsageError(f"{flag} must be a finite number of 0 or more, not {amount}")
    return amount


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        text = re.sub(r"\s*:\s*", ":", value.strip().strip("()[]").strip().rstrip(","))
        return re.split(r"\s*[x\u00d7,]\s*|\s+", text.lower())
    try:
        return list(value)
    except TypeError:
        return [value]


def sizes(flag: str, value: Any) -> Sizes:
    """Read `3`, `3x2`, `3,2`, `(3, 2)` or a sequence."""
    try:
        values = tuple(integer(flag, item, least=1) for item in _items(value))
    except UsageError as error:
        raise UsageError(error.args[0], "give one value, or one per axis: 3, 3x2, 2x2x2") from None
    if not values:
        raise UsageError(f"{flag} is empty")
    return values


def padding(value: Any) -> Padding:
    """Read `1`, `1x2`, `0:1x0:1`, a sequence of numbers or of pairs, or a padding word."""
    if isinstance(value, str) and value.strip()[:1].isalpha():
        return choice("--padding", value, PADDING_WORDS, {"same-upper": "same"})
    pads = []
    for item in _items(value):
        sides = item.split(":") if isinstance(item, str) else _items(item)
        if len(sides) not in (1, 2):
            raise UsageError(f"--padding cannot be {value!r}", "give 1, 1x2, or before:after per axis: 0:1x0:1")
        pads.append((integer("--padding", sides[0], least=0), integer("--padding", sides[-1], least=0)))
    if not pads:
        raise UsageError("--padding is empty")
    return tuple(pads)


def dimensions(value: Any) -> tuple[int | None, ...]:
    """Read a shape as people paste it. None stands for an unknown size."""
    if isinstance(value, str):
        value = re.sub(r"^\s*(torch\.Size|(tf\.)?TensorShape|shape\s*[=:]?)", "", value, flags=re.IGNORECASE)
    unknown = ("none", "null", "?", "-1", "n", "b", "batch")
    shape = tuple(None if str(item).lower() in unknown else integer("a shape", item, least=0) for item in _items(value))
    if not shape:
        raise UsageError("the shape is empty")
    return shape


def byte_count(flag: str, text: str) -> int:
    """Read `512M`, `2GB`, `1.5 GiB` or a number of bytes. `GB` is 10^9; `G` and `GiB` are 2^30."""
    match = re.fullmatch(rf"(\d+\.?\d*)\s*(?:([{_BYTE_UNITS}])(i?b?)|b)?", text.strip().lower())
    if match:
        base = 1000 if match[3] == "b" else 1024
        count = float(match[1]) * base ** (_BYTE_UNITS.index(match[2]) + 1 if match[2] else 0)
        if 1 <= count < 2**80:
            return int(count)
    raise UsageError(f"{flag} cannot be {text!r}", "give a size such as 500MB or 4GB")


def printable(text: str) -> str:
    if text.isprintable():  # Most texts are, and the pattern is slow to compile.
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def show_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def show_shape(shape: Iterable[object]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape) or "()"


def show_sizes(values: Sequence[object]) -> str:
    """The shortest spelling of a value per axis: `3` for 3x3."""
    return show_shape(values[:1] if len(set(values)) == 1 else values)


def show_padding(pads: str | Sequence[Sequence[int]]) -> str:
    if isinstance(pads, str):
        return pads
    return show_sizes([before if before == after else f"{before}:{after}" for before, after in pads])
