"""What the user asked for, checked as far as is possible without an input."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, TypedDict

from . import dialects, dtypes, notation
from . import layout as layouts
from .dialects import DIALECTS, PLAIN, Dialect
from .errors import UsageError, listed, suggestion
from .notation import Padding, Sizes, choice, integer, number, positive, sizes
from .operations import OPERATIONS, OWN_FLAGS, Channels, Operation, Scale

PAD_MODES = ("ignore", "zero")
NAN_RULES = ("propagate", "ignore")
ROUNDINGS = ("even", "away", "up", "floor", "trunc")
ALPHA_RULES = ("weight", "channel")

ACTIVATIONS = {"relu": (0, math.inf), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}  # What each clamps to.
_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
ACCUMULATORS = (*_NARROW_INTEGERS, *(f"saturating-{name}" for name in _NARROW_INTEGERS), "float16")

SizesLike = int | str | Sequence[int]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting(parser: Callable[[str, Any], Any], default: object = None, *, as_given: bool = False) -> Any:
    """A field that mirrors a flag. `parser` gets the flag and a value as it was typed or passed in Python.

    A setting that reducers take `as_given` needs no planning. It goes into the record, and tells plans apart.
    """
    return field(default=default, metadata={"parser": parser, "as_given": as_given})


def parse_fields(owner: type, given: Mapping[str, object]) -> Any:
    """Keywords for a dataclass of settings: the values that are given, each read by its field's parser."""
    parsers = {declared.name: declared.metadata["parser"] for declared in fields(owner) if declared.metadata}
    return {name: parsers[name](flag(name), value) for name, value in given.items() if value is not None}


def switch(_: str, value: object) -> bool:
    return bool(value)


def one_of(choices: Sequence[str], aliases: Mapping[str, str] | None = None) -> Callable[[str, Any], str]:
    return partial(choice, choices=choices, aliases=aliases)


def _divisor(what: str, value: Any) -> int:
    divisor = integer(what, value)
    if not divisor:
        raise UsageError(f"{what} cannot be 0")
    return divisor


def _up_to(most: int, what: str, value: Any) -> float:
    found = number(what, value)
    if not 0 <= found <= most:
        raise UsageError(f"{what} must be from 0 to {most}, not {value}")
    return found


def dtype_name(what: str, value: Any) -> str:
    return choice(what, value, (*dtypes.NAMES, dtypes.BFLOAT16), {"bf16": dtypes.BFLOAT16})


def _framework(what: str, value: Any) -> str:
    try:
        return choice(what, value, tuple(DIALECTS), dialects.ALIASES)
    except UsageError:
        # Many frameworks have similar names, so only a very near one is taken for a slip.
        way_out = suggestion(str(value), tuple(DIALECTS), likeness=0.72)
        raise UsageError(f"{what} cannot be {value!r}, which is an unknown framework", way_out) from None


def _activation(what: str, value: Any) -> str | None:
    word = choice(what, value, ("none", *(name.replace("_", "-") for name in ACTIVATIONS)))
    return None if word == "none" else word.replace("-", "_")


def _nodata(what: str, value: Any) -> float | str:
    return "none" if str(value).lower() == "none" else number(what, value)


@dataclass(frozen=True, kw_only=True)
class SharedSettings:
    """What windows and boxes both take. None leaves a choice to the dialect or the file."""

    nodata: float | str | None = setting(_nodata)  # "none" turns a file's own off.
    dtype: str | None = setting(dtype_name)
    round: str | None = setting(one_of(ROUNDINGS))
    alpha: str | None = setting(one_of(ALPHA_RULES))
    like: str | None = setting(_framework)
    layout: str | None = setting(layouts.parse)
    out_layout: str | None = setting(layouts.parse)

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.like] if self.like else PLAIN


class WindowKeywords(TypedDict, total=False):
    """The settings of windows as Python callers give them."""

    stride: SizesLike | None
    padding: SizesLike | Sequence[Sequence[int]] | None
    dilation: SizesLike | None
    ceil: bool
    pad_mode: str | None
    size: SizesLike | None
    axes: str | Sequence[str] | None
    divisor: int | None
    norm: float | None
    percent: float | None
    min_valid: float | None
    nan: str | None
    quant_scale: float | None
    zero_point: int | None
    activation: str | None
    accumulator: str | None


@dataclass(frozen=True)
class Settings(SharedSettings):
    """One pooling with windows."""

    op: Operation
    kernel: Sizes | None = setting(sizes)
    stride: Sizes | None = setting(sizes)
    dilation: Sizes | None = setting(sizes)
    padding: Padding | None = setting(lambda _, value: notation.padding(value))
    ceil: bool = setting(switch, False)
    pad_mode: str | None = setting(one_of(PAD_MODES))
    size: Sizes | None = setting(sizes)  # (1,) is global pooling.
    divisor: int | None = setting(_divisor, as_given=True)
    norm: float | None = setting(partial(positive, finite=False))
    indices: bool = setting(switch, False)
    nan: str | None = setting(one_of(NAN_RULES))
    quant_scale: float | None = setting(positive)
    zero_point: int | None = setting(integer)
    activation: str | None = setting(_activation, as_given=True)
    accumulator: str | None = setting(one_of(ACCUMULATORS), as_given=True)
    axes: str | None = setting(layouts.parse_axes)
    percent: float | None = setting(partial(_up_to, 100), as_given=True)
    min_valid: float | None = setting(partial(_up_to, 1), as_given=True)

    @classmethod
    def parse(cls, op: Operation, *, whole: bool = False, **given: object) -> "Settings":
        """Read values as they were typed or passed in Python. They need not make a whole call yet."""
        if whole:
            if given.get("size") is not None:
                raise UsageError("--global and --size cannot be combined", "--global is --size 1")
            given["size"] = 1
        return cls(op, **parse_fields(cls, given))

    @property
    def quantized(self) -> bool:
        return self.quant_scale is not None or self.zero_point is not None

    @property
    def window_values(self) -> int:
        """How many values the kernel or the size has. That picks the pooled axes."""
        return len(self.kernel or self.size or ())

    @property
    def given(self) -> list[str]:
        """The names of the settings that were given, the operation's own before the shared ones."""
        names = [
            name for name, value in vars(self).items() if name != "op" and value is not None and value is not False
        ]
        return sorted(names, key=_SHARED.__contains__)

    @property
    def as_given(self) -> dict[str, float | str]:
        return {name: value for name in _AS_GIVEN if (value := getattr(self, name)) is not None}

    def require_whole_call(self) -> None:
        if self.size:
            for name in ("kernel", "stride", "dilation", "padding", "ceil"):
                if getattr(self, name):
                    raise UsageError(
                        f"{flag(name)} cannot be combined with --size or --global",
                        "those choose the windows themselves; leave one of the two out",
                    )
        elif not self.kernel:
            raise UsageError("no window is given", "add a kernel (-k 2), an output size (--size 7x7) or --global")
        for name in OWN_FLAGS:
            if name in self.given and name not in self.op.own_flags:
                owners = [op for op in OPERATIONS.values() if name in op.own_flags]
                raise UsageError(f"{flag(name)} is for {listed(owners, 'and')}, not for {self.op}")
        if self.min_valid and self.op.scale is Scale.COUNTED:
            raise UsageError(f"--min-valid is not for {self.op}, which has a result for every window")
        if self.alpha == "weight" and self.op.channels is not Channels.BY_ALPHA:
            owners = [op for op in OPERATIONS.values() if op.channels is Channels.BY_ALPHA]
            raise UsageError(f"--alpha weight is for {listed(owners, 'and')}, not for {self.op}")

    def require_values(self) -> None:
        """Refuse a call that is whole enough for a shape, but not for values."""
        if "percent" in self.op.own_flags and self.percent is None:
            raise UsageError(f"{self.op} needs --percent", "give a number from 0 to 100, as in --percent 95")

    def words(self) -> list[str]:
        """The command-line words that ask for these settings."""
        words = [self.op.name]
        for name in self.given:
            value = getattr(self, name)
            if name == "size" and value == (1,):
                words.append("--global")
            elif value is True:
                words.append(flag(name))
            elif name in ("kernel", "size"):
                # The number of values picks the pooled axes, so it is kept.
                words += ["-k" if name == "kernel" else "--size", notation.show_shape(value)]
            elif name in ("stride", "dilation"):
                words += [f"-{name[0]}", notation.show_sizes(value)]
            elif name == "padding":
                words += ["-p", notation.show_padding(value)]
            else:
                words += [flag(name), str(value)]
        return words


_SHARED = frozenset(declared.name for declared in fields(SharedSettings))
_AS_GIVEN = [declared.name for declared in fields(Settings) if declared.metadata.get("as_given")]
