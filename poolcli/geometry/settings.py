"""What the user asked for, checked as far as is possible without an input."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import dtypes, layout, notation
from .dialects import DIALECTS, PLAIN, Dialect
from .errors import UsageError, listed
from .notation import Padding, Sizes, choice, integer, number, sizes

OPS = ("max", "avg", "min", "sum", "median", "mode", "lp")
PAD_MODES = ("ignore", "zero")
NAN_RULES = ("propagate", "ignore")
ROUNDINGS = ("even", "away", "up", "floor", "trunc")
ALPHA_RULES = ("weight", "channel")
_ALIASES = {"pytorch": "torch", "torchvision": "torch", "tf": "tensorflow", "onnxruntime": "onnx", "ort": "onnx"}
_ALIASES |= {"mean": "avg", "average": "avg"}
_ONLY_FOR = {"divisor": ("avg",), "norm": ("lp",), "indices": ("max", "min")}


@dataclass(frozen=True)
class Settings:
    """One pooling call. Each field mirrors a flag, and None leaves the choice to the dialect."""

    op: str
    kernel: Sizes | None = None
    stride: Sizes | None = None
    dilation: Sizes | None = None
    padding: Padding | None = None
    ceil: bool = False
    pad_mode: str | None = None
    size: Sizes | None = None  # (1,) is global pooling.
    divisor: int | None = None
    norm: float | None = None
    indices: bool = False
    nan: str | None = None
    nodata: float | str | None = None  # "none" turns a file's own off.
    dtype: str | None = None
    round: str | None = None
    quant_scale: float | None = None
    zero_point: int | None = None
    alpha: str | None = None
    like: str | None = None
    layout: str | None = None
    out_layout: str | None = None
    axes: str | None = None

    @classmethod
    def parse(cls, op: str, *, whole: bool = False, **given: Any) -> "Settings":
        """Build settings from values as typed on the command line or passed in Python."""
        values = parse_fields(given)
        if whole:
            if "size" in values:
                raise UsageError("--global and --size cannot be combined", "--global is --size 1")
            values["size"] = (1,)
        settings = cls(named("the operation", op, OPS), **values)
        settings._check()
        return settings

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.like] if self.like else PLAIN

    @property
    def quantized(self) -> bool:
        return self.quant_scale is not None or self.zero_point is not None

    def _check(self) -> None:
        if self.size:
            for name in ("kernel", "stride", "dilation", "padding", "ceil"):
                if getattr(self, name):
                    raise UsageError(
                        f"{flag(name)} cannot be combined with --size or --global",
                        "those choose the windows themselves; leave one of the two out",
                    )
        elif not self.kernel:
            raise UsageError("no window is given", "add a kernel (-k 2), an output size (--size 7x7) or --global")
        for name, ops in _ONLY_FOR.items():
            if getattr(self, name) and self.op not in ops:
                raise UsageError(f"{flag(name)} is for {listed(ops, 'and')}, not for {self.op}")

    def words(self) -> list[str]:
        """The command-line words that ask for these settings."""
        words = [self.op]
        for name, value in vars(self).items():
            if name == "op" or value is None or value is False:
                continue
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


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def named(what: str, value: object, choices: tuple[str, ...]) -> str:
    alias = _ALIASES.get(str(value).lower())
    return alias if alias in choices else choice(what, value, choices)


def positive(what: str, value: Any, *, finite: bool = True) -> float:
    found = number(what, value)
    if not found > 0 or (finite and found == math.inf):
        raise UsageError(f"{what} must be a {'finite ' * finite}number above 0, not {value}")
    return found


def _divisor(what: str, value: Any) -> int:
    divisor = integer(what, value)
    if not divisor:
        raise UsageError(f"{what} cannot be 0")
    return divisor


def _nodata(what: str, value: Any) -> float | str:
    return "none" if str(value).lower() == "none" else number(what, value)


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "kernel": sizes,
    "stride": sizes,
    "dilation": sizes,
    "size": sizes,
    "padding": lambda _, value: notation.padding(value),
    "ceil": lambda _, value: bool(value),
    "indices": lambda _, value: bool(value),
    "pad_mode": partial(choice, choices=PAD_MODES),
    "divisor": _divisor,
    "norm": partial(positive, finite=False),
    "nan": partial(choice, choices=NAN_RULES),
    "nodata": _nodata,
    "dtype": partial(choice, choices=dtypes.NAMES),
    "round": partial(choice, choices=ROUNDINGS),
    "quant_scale": positive,
    "zero_point": integer,
    "alpha": partial(choice, choices=ALPHA_RULES),
    "like": partial(named, choices=tuple(DIALECTS)),
    "layout": layout.parse,
    "out_layout": layout.parse,
    "axes": layout.parse_axes,
}


def parse_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Read the values that are given, each by the rule for its name."""
    return {name: _PARSERS[name](flag(name), value) for name, value in given.items() if value is not None}
