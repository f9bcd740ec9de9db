"""The options that change values. This file is the only one that declares them.

Each has a keyword, which says how it may be typed, and a setting, which holds what that means.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from ..base import dtypes
from ..base.errors import UsageError
from ..base.flags import VALUES, Flag
from ..base.notation import choice, integer, number, positive
from .fields import one_of, setting, share_of, switch

if TYPE_CHECKING:
    import os

    from numpy.typing import ArrayLike, DTypeLike

Number = float | str

NAN_RULES = ("propagate", "ignore")
ROUNDINGS = ("even", "away", "up", "floor", "trunc")
ALPHA_RULES = ("weight", "channel")
ACTIVATIONS = {"relu": (0, math.inf), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}  # What each clamps to.


_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
ACCUMULATORS = (*_NARROW_INTEGERS, *(f"saturating-{name}" for name in _NARROW_INTEGERS), "float16")


def dtype_name(what: str, value: Any) -> str:
    return choice(what, value, (*dtypes.NAMES, dtypes.BFLOAT16), {"bf16": dtypes.BFLOAT16})


def _activation(what: str, value: Any) -> str | None:
    word = choice(what, value, ("none", *(name.replace("_", "-") for name in ACTIVATIONS)))
    return None if word == "none" else word.replace("-", "_")


def clamp_bounds(text: str) -> tuple[float, float]:
    low, colon, high = (part.strip() for part in text.partition(":"))
    bounds = number("--clamp", low or "-inf"), number("--clamp", high or "inf")
    if not (colon and bounds[0] <= bounds[1]):
        raise UsageError(f"--clamp cannot be {text!r}", "give the lower and the upper bound, as in -128:100")
    return bounds


def _clamp(_: str, value: Any) -> str:
    text = (
        ":".join("" if bound is None else str(bound) for bound in value) if isinstance(value, tuple | list) else value
    )
    return "{}:{}".format(*clamp_bounds(str(text)))


def nodata_value(what: str, value: Any) -> float | str:
    return "none" if str(value).lower() == "none" else number(what, value)


def _classes(what: str, value: Any) -> tuple[int, ...]:
    words = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(sorted({integer(what, word) for word in words}))


def _divisor(what: str, value: Any) -> int:
    divisor = integer(what, value)
    if not divisor:
        raise UsageError(f"{what} cannot be 0")
    return divisor


def weights_name(_: str, name: str) -> str | None:
    """With `none`, all cells count alike."""
    return None if name == "none" else name


Weights = Annotated[
    "str | os.PathLike[str] | ArrayLike | None",
    Flag(
        "PATH|area",
        "A weight for each cell: a file, area, or none. Default: in a mean, the cell's size.",
        VALUES,
        values=("area", "none"),
    ),
]


class Nodata(TypedDict, total=False):
    nodata: Annotated[
        Number | None,
        Flag("V", "Leave cells of value V out. Default: the file's nodata. 'none' ignores that and any mask.", VALUES),
    ]


class Rounding(Nodata, total=False):
    round: Annotated[str | None, Flag("RULE", "even (default), away, up, floor or trunc.", VALUES, values=ROUNDINGS)]


class Results(Rounding, total=False):
    dtype: Annotated[
        "DTypeLike | None",
        Flag(
            "TYPE", "The result's type; float32 gives unrounded means.", VALUES, values=(*dtypes.NAMES, dtypes.BFLOAT16)
        ),
    ]
    alpha: Annotated[
        str | None,
        Flag(
            "RULE",
            "weight (default for avg) weights colours by alpha; channel pools alpha like the others.",
            VALUES,
            values=ALPHA_RULES,
        ),
    ]


class NanRule(TypedDict, total=False):
    nan: Annotated[str | None, Flag("RULE", "propagate (default) or ignore.", VALUES, values=NAN_RULES)]


class MissingCells(NanRule, total=False):
    min_valid: Annotated[
        Number | None,
        Flag("F", "Mark a window as missing if less than this share of its cells is valid, such as 0.5.", VALUES),
    ]


class Activation(TypedDict, total=False):
    activation: Annotated[
        str | None, Flag("NAME", "Clamp the results: relu, relu6 or relu_n1_to_1.", VALUES, values=tuple(ACTIVATIONS))
    ]


class LayerArithmetic(Activation, total=False):
    """What a framework's layer can say about its values."""

    divisor: Annotated[int | str | None, Flag("N", "Divide each sum by N, not by the count.", VALUES)]
    norm: Annotated[Number | None, Flag("P", "The p of the norm; inf is allowed. Default: 2.", VALUES)]
    quant_scale: Annotated[Number | None, Flag("S", "The scale of quantized integers.", VALUES)]
    zero_point: Annotated[int | str | None, Flag("Z", "The zero point of quantized integers.", VALUES)]


class ValueKeywords(MissingCells, LayerArithmetic, total=False):
    percent: Annotated[Number | None, Flag("P", "The percentile, from 0 to 100.", VALUES)]
    out_scale: Annotated[Number | None, Flag("S", "The scale of the result, if it has a grid of its own.", VALUES)]
    out_zero_point: Annotated[int | str | None, Flag("Z", "The zero point of that grid.", VALUES)]
    clamp: Annotated[
        str | Sequence[float | None] | None, Flag("LOW:HIGH", "Bounds on the stored results, such as -128:100.", VALUES)
    ]
    accumulator: Annotated[
        str | None,
        Flag(
            "TYPE",
            "Let sums overflow as they would in int16, saturating-int16, float16...",
            VALUES,
            values=ACCUMULATORS,
        ),
    ]


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ResultSettings:
    """Those that boxes take too."""

    nodata: float | str | None = setting(nodata_value)  # "none" ignores the nodata that a file declares.
    dtype: str | None = setting(dtype_name)
    round: str | None = setting(one_of(ROUNDINGS))
    alpha: str | None = setting(one_of(ALPHA_RULES))


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ValueSettings:
    """Those that only windows take."""

    divisor: int | None = setting(_divisor, as_given=True, only_for=("avg",))
    norm: float | None = setting(partial(positive, finite=False), only_for=("lp",))
    mean: bool = setting(switch, False, only_for=("lp",))
    indices: bool = setting(switch, False, only_for=("max", "min"))
    accumulator: str | None = setting(one_of(ACCUMULATORS), as_given=True, only_for=("avg", "sum"))
    # Only their name. The plan gets the values.
    weights: str | None = setting(weights_name, as_given=True)
    split_cells: bool | None = setting(switch, only_for=("avg", "sum", "shares"))
    classes: tuple[int, ...] | None = setting(_classes, only_for=("shares",))
    percent: float | None = setting(
        share_of(100),
        as_given=True,
        only_for=("percentile",),
        if_absent="give a number from 0 to 100, as in --percent 95",
    )
    nan: str | None = setting(one_of(NAN_RULES))
    quant_scale: float | None = setting(positive)
    zero_point: int | None = setting(integer)
    out_scale: float | None = setting(positive, as_given=True, only_for=("avg", "max", "min"))
    out_zero_point: int | None = setting(integer, as_given=True, only_for=("avg", "max", "min"))
    clamp: str | None = setting(_clamp, as_given=True)
    activation: str | None = setting(_activation, as_given=True)
    min_valid: float | None = setting(share_of(1), as_given=True)


# The settings that only some operations take, with the names of those.
OWN_FLAGS: dict[str, tuple[str, ...]] = {
    declared.name: declared.metadata["only_for"] for declared in fields(ValueSettings) if declared.metadata["only_for"]
}
