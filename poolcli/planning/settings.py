"""What the user asked for, checked as far as is possible without an input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

from ..base import dtypes, notation
from ..base.errors import UsageError, listed, suggestion
from ..base.notation import Padding, Sizes, choice, integer, sizes
from ..base.units import Length
from . import layout as layouts
from . import named_axes
from .fields import flag, one_of, parse_fields, setting, switch
from .frameworks import dialects
from .frameworks.dialects import DIALECTS, MAP, MEASUREMENT, TENSOR, Dialect
from .operations import ALL_OPERATIONS, AVG, MAX, MODE, OPERATIONS, Channels, Operation, Weighing
from .options import OWN_FLAGS, ResultSettings, ValueSettings
from .places import Period, TargetGrid, with_period
from .windows import Horizontal, Windows

PAD_MODES = ("ignore", "zero")
METHODS = ("align", "pool")
FITS = ("stretch", "square", "pad")
REDUCTIONS = (AVG.name, MAX.name, MODE.name)
BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "yolo", "yolo-polygon")


def _framework(what: str, value: Any) -> str:
    try:
        return choice(what, value, tuple(DIALECTS), dialects.ALIASES)
    except UsageError:
        # Many frameworks have similar names, so only a very near one is taken for a slip.
        way_out = suggestion(str(value), tuple(DIALECTS), likeness=0.72)
        raise UsageError(f"{what} cannot be {value!r}, which is an unknown framework", way_out) from None


def _lengths(what: str, value: Any) -> tuple[Length, ...]:
    words = re.split("[x,]", value) if isinstance(value, str) else value if isinstance(value, Sequence) else [value]
    return tuple(Length.parse(what, word) for word in words)


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class SharedSettings(ResultSettings):
    """What windows and boxes both take. None leaves a choice to the dialect or the file."""

    like: str | None = setting(_framework)
    layout: str | None = setting(layouts.parse)
    out_layout: str | None = setting(layouts.parse)

    def require_no_idle_flag(self) -> None:
        """Refuse a flag that would change nothing for any input, unless it restates a default."""
        if self.round not in (None, "even") and self.dtype and dtypes.is_float(dtypes.carrier(self.dtype)):
            raise UsageError(f"--round is for integers, and the result is {self.dtype}", "leave --round out")

    @property
    def dialect(self) -> Dialect:
        """The row that says what the call may ask for."""
        return DIALECTS[self.like] if self.like else TENSOR

    def defaults_for(self, is_measurement: bool, is_map: bool) -> Dialect:
        """The row that gives the defaults for an input."""
        if self.like or not is_measurement:
            return self.dialect
        return MAP if is_map else MEASUREMENT


@dataclass(frozen=True)
class Settings(ValueSettings, SharedSettings):
    """One pooling with windows."""

    op: Operation
    kernel: Sizes | None = setting(sizes)
    stride: Sizes | None = setting(sizes)
    dilation: Sizes | None = setting(sizes)
    padding: Padding | None = setting(lambda _, value: notation.padding(value))
    ceil: bool | None = setting(switch)
    pad_mode: str | None = setting(one_of(PAD_MODES))
    size: Sizes | None = setting(sizes)  # (1,) is global pooling.
    max_side: int | None = setting(partial(integer, least=1))  # Once the input is known, `size` follows from it.
    squeeze: bool = setting(switch, False)
    resolution: tuple[Length, ...] | None = setting(_lengths)
    period: Period | None = setting(lambda _, period: period)
    cycle: bool = setting(switch, False)
    grid: TargetGrid | None = setting(lambda _, grid: grid)
    axes: str | None = setting(layouts.parse_axes)
    # The pooled axes by name, in the order of the values per axis. The planner turns them into `axes`.
    names: tuple[str, ...] | None = setting(lambda _, names: names)
    # In a dataset, the axes of any variable's map. They get the same windows in the variables that are no maps.
    horizontal: tuple[Horizontal, ...] = ()
    listed: tuple[tuple[int, Windows], ...] = ()  # The windows of --grid by axis, if it reorders the columns.
    counts_alike: bool = False  # The call says `--weights none`.

    @classmethod
    def parse(cls, op: Operation, **given: object) -> "Settings":
        """Read values as they were typed or passed in Python. The window may still be missing."""
        if given.get("max_side") is not None:
            for name in (*named_axes.PER_AXIS, "global_", "grid", "ceil"):
                if given.get(name) is not None and given[name] is not False:
                    raise UsageError(f"{flag(name)} cannot be combined with --max-side", "leave one of the two out")
        if given.pop("global_", False):
            if given.get("size") is not None:
                raise UsageError("--global and --size cannot be combined", "--global is --size 1")
            given["size"] = 1
        counts_alike = given.get("weights") == "none"
        return cls(op, counts_alike=counts_alike, **parse_fields(cls, named_axes.separated(with_period(given))))

    @property
    def quantized(self) -> bool:
        return self.quant_scale is not None or self.zero_point is not None

    @property
    def window_values(self) -> int:
        """How many values the kernel or the size has. That picks the pooled axes."""
        if self.grid:
            return 2
        return len(self.kernel or self.size or self.resolution or ()) or int(bool(self.max_side))

    @property
    def per_axis(self) -> dict[str, tuple[Any, ...]]:
        """The settings that were given with one value, or with one for each pooled axis."""
        given = {name: getattr(self, name) for name in named_axes.PER_AXIS}
        return {name: values for name, values in given.items() if isinstance(values, tuple)}

    def with_size_for(self, lengths: Sequence[int]) -> "Settings":
        """Turn --max-side into the size that it means for pooled axes of these lengths."""
        if self.size or not self.max_side:
            return self
        longest = max(lengths)
        side = min(self.max_side, longest)
        rounded = ((2 * length * side + longest) // (2 * longest) for length in lengths)
        return replace(self, size=tuple(max(count, 1) for count in rounded))

    @property
    def given(self) -> list[str]:
        """The names of the settings that were given: first those of windows, then the operation's own, then shared."""
        names = [
            name
            for name, value in vars(self).items()
            if name not in _NO_FLAGS and value is not None and value is not False
        ]
        return sorted(names, key=lambda name: (name in _SHARED, name in OWN_FLAGS, name in _OF_VALUES))

    @property
    def as_given(self) -> dict[str, float | str]:
        return {name: value for name in _AS_GIVEN if (value := getattr(self, name)) is not None}

    @property
    def layer_flags(self) -> list[str]:
        """The settings that ask for the arithmetic of a framework's layer."""
        names = [name for name in _OF_A_LAYER if getattr(self, name) is not None]
        return [*names, "pad_mode"] if self.pad_mode == "zero" else names

    @property
    def counts_by_size(self) -> bool:
        """Whether larger cells count for more. No framework's layer has that."""
        return self.op.weighing is Weighing.BY_SIZE and not (self.counts_alike or self.layer_flags)

    def require_whole_call(self) -> None:
        """Refuse a call without a window, or with settings that do not go together."""
        self._require_one_window()
        for name in OWN_FLAGS:
            if name in self.given and name not in self.op.own_flags:
                owners = [op for op in ALL_OPERATIONS.values() if name in op.own_flags]
                raise UsageError(f"{flag(name)} is for {listed(owners, 'and')}, not for {self.op}")
        if self.split_cells and self.kernel:
            raise UsageError("the windows of a kernel hold whole cells", "--split-cells is for --size")
        self._require_plain_arithmetic()
        self._require_whole_result_grid()
        if self.min_valid and not self.op.can_be_missing:
            raise UsageError(f"--min-valid is not for {self.op}, which has a result for every window")
        if self.alpha == "weight" and self.op.channels is not Channels.BY_ALPHA:
            owners = [op for op in OPERATIONS.values() if op.channels is Channels.BY_ALPHA]
            raise UsageError(f"--alpha weight is for {listed(owners, 'and')}, not for {self.op}")

    def _require_one_window(self) -> None:
        if self.cycle and (not self.period or self.period.word == "year"):
            raise UsageError("--cycle pools like periods of all years", "give -k time=month, or season, day or hour")
        if self.grid:
            self._refuse((*_SLIDING, "ceil", "size", "resolution", "indices"), "--grid", "leave one of the two out")
        elif self.size:
            self._refuse((*_SLIDING, "ceil", "resolution"), "--size or --global", _CHOOSE_WINDOWS)
        elif self.resolution:
            self._refuse(_SLIDING, "--resolution", _CHOOSE_WINDOWS)
        elif not (self.kernel or self.max_side):
            raise UsageError(
                "no window is given", "add a kernel (-k 2), an output size (--size 7x7, --max-side 640) or --global"
            )

    def _refuse(self, names: Sequence[str], beside: str, way_out: str) -> None:
        for name in names:
            if getattr(self, name):
                raise UsageError(f"{flag(name)} cannot be combined with {beside}", way_out)

    def _require_whole_result_grid(self) -> None:
        if not self.out_scale and self.out_zero_point is None:
            return
        if not (self.out_scale and self.quant_scale):
            raise UsageError("a result on its own grid needs both --quant-scale and --out-scale")
        if self.accumulator or self.nodata not in (None, "none"):
            raise UsageError("--out-scale cannot be combined with --accumulator or --nodata")

    def _require_plain_arithmetic(self) -> None:
        """No framework's layer weights its cells."""
        if self.weights == "area" and not self.op.weighing.multiplies:
            raise UsageError(f"--weights area is for avg, std, sum and shares, not for {self.op}")
        ours = [name for name in ("weights", "split_cells", "resolution", "grid") if getattr(self, name)]
        theirs = self.layer_flags
        if theirs and self.period:
            raise UsageError(f"{flag(theirs[0])} cannot be combined with the periods of a calendar")
        if theirs and (ours or self.op.has_classes):
            raise UsageError(f"{flag(theirs[0])} cannot be combined with {flag(ours[0]) if ours else self.op}")

    def require_values(self) -> None:
        """Refuse a call that lacks a setting which only the values need, and not the shape, such as --percent."""
        for name, way_out in _REQUIRED.items():
            if name in self.op.own_flags and getattr(self, name) is None:
                raise UsageError(f"{self.op} needs {flag(name)}", way_out)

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
        if not self.like:
            words += [flag(f"no_{name}") for name in ("ceil", "split_cells") if getattr(self, name) is False]
        return [*words, "--weights", "none"] if self.counts_alike else words


_SLIDING = ("kernel", "stride", "dilation", "padding")
_CHOOSE_WINDOWS = "those choose the windows themselves; leave one of the two out"
_NO_FLAGS = ("op", "names", "horizontal", "listed", "counts_alike", "period")
_OF_A_LAYER = ("like", "divisor", "accumulator", "quant_scale", "zero_point")
_SHARED = frozenset(declared.name for declared in fields(SharedSettings))
_OF_VALUES = frozenset(declared.name for declared in fields(ValueSettings))
_REQUIRED = {
    declared.name: declared.metadata["if_absent"]
    for declared in fields(ValueSettings)
    if declared.metadata["if_absent"]
}
_AS_GIVEN = [declared.name for declared in fields(Settings) if declared.metadata.get("as_given")]


def frameworks_with(op: Operation) -> list[str]:
    return [name for name, dialect in DIALECTS.items() if op in dialect.offers]


def foreign_flags(op: Operation) -> set[str]:
    """The settings that an operation refuses, whatever their value."""
    names = set(OWN_FLAGS) - set(op.own_flags)
    if not frameworks_with(op):
        names.add("like")
    if not op.can_be_missing:
        names.add("min_valid")
    if op.has_classes:
        names.update(_OF_A_LAYER)
    return names


class WindowSpec(NamedTuple):
    """The settings that ask for some windows."""

    kernel: Sizes | None = None
    stride: Sizes | None = None
    dilation: Sizes | None = None
    padding: Padding | None = None
    ceil: bool | None = None
    size: Sizes | None = None

    @classmethod
    def of(cls, settings: Settings) -> "WindowSpec":
        return cls(settings.kernel, settings.stride, settings.dilation, settings.padding, settings.ceil, settings.size)
