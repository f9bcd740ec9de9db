"""What one call asks of each variable of a dataset."""

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

from ..base.errors import PoolError, UsageError, listed, some_of
from . import layout as layouts
from . import named_axes, planner
from .fields import flag
from .operations import AVG, MAX, MODE, SUM, Operation, operation_named
from .options import OWN_FLAGS
from .settings import Settings
from .windows import Horizontal, Windows


class Quantity(Enum):
    """What a variable's values are, as far as that chooses its operation."""

    AMOUNT = auto()
    LABEL = auto()
    COUNT = auto()  # The number of observations behind each cell.
    AREA = auto()
    VOLUME = auto()
    THICKNESS = auto()
    TERM = auto()  # An amount that also places the levels of other variables, as the surface pressure does.


# The axes along which cells lie side by side without adding up.
_NOT_ADDED_ALONG = {Quantity.COUNT: "", Quantity.AREA: "TZ", Quantity.VOLUME: "T", Quantity.THICKNESS: "TYX"}


class Outline(NamedTuple):
    """What a variable's plan depends on."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    layout: str | None  # None unless it has two horizontal axes.
    quantity: Quantity = Quantity.AMOUNT
    horizontal: tuple[Horizontal, ...] = ()

    @property
    def letters(self) -> str:
        return self.layout or layouts.letters_for(self.dimensions, needs_plane=False) or ""

    @property
    def adds_up(self) -> bool:
        return self.quantity in _NOT_ADDED_ALONG


class Stagger(NamedTuple):
    """A dimension whose values lie on the edges of another's cells."""

    cells: str
    size: int
    first: int | None  # 0 if it begins before the first cell, and 1 if after. None if it only repeats the cells.

    def faces(self, windows: Windows) -> list[int] | None:
        """Its indices at the edges of the cells' windows. None unless those are blocks, which share their edges."""
        is_blocks = windows.stride == windows.span and not (windows.adaptive or windows.is_padded)
        if self.first is None or not is_blocks:
            return None
        has_last = self.first + self.size > windows.length
        edges = range(self.first, windows.count + has_last)
        return [min(edge * windows.stride, windows.length) - self.first for edge in edges] or None


class Relations(NamedTuple):
    """How the dimensions of a dataset depend on each other."""

    staggered: Mapping[str, Stagger] = {}
    indexed: Mapping[str, str] = {}  # For each dimension whose cells are given by their numbers, a variable that does.


def parse_overrules(given: Any) -> dict[str, Operation]:
    """Read `tp=sum,cover=mode`, a list of such texts, or a mapping."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or ()
        pairs = [entry.strip().rpartition("=")[::2] for text in texts for entry in text.split(",")]
    if wrong := [op for name, op in pairs if not name]:
        raise UsageError(f"--op-for cannot be {wrong[0]!r}", "name a variable and its operation, as in tp=sum")
    return {str(name): operation_named(op, "--op-for") for name, op in pairs}


def _dimensions_of(variables: Collection[Outline]) -> list[str]:
    return list(dict.fromkeys(name for variable in variables for name in variable.dimensions))


def _lettered(letter: str, variables: Collection[Outline]) -> list[str]:
    """The dimensions that have this letter in any variable."""
    dimensions = []
    for variable in variables:
        with suppress(PoolError):
            dimensions.append(variable.dimensions[named_axes.position(letter, variable.letters, ())])
    return dimensions


def _named(settings: Settings, variables: Collection[Outline]) -> dict[str, int]:
    known = _dimensions_of(variables)
    names = settings.names or ()
    if settings.axes and set(names).isdisjoint(known):
        letters = layouts.roles("".join(variable.letters for variable in variables))
        if not names or set(layouts.roles(settings.axes)) <= set(letters):
            names = tuple(settings.axes)
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        meant = [name] if name in known else _lettered(name, variables)
        if not meant:
            raise PoolError(f"the input has no axis {name}", f"its axes are {listed(known, 'and')}")
        if twice := places.keys() & set(meant):
            raise PoolError(f"{listed(names, 'and')} name the axis {min(twice)} twice")
        places |= dict.fromkeys(meant, place)
    if settings.window_values not in (1, len(names)):
        raise PoolError(f"the window has {settings.window_values} values, but --axes names {len(names)}")
    return places


def advice(variables: Collection[Outline], relations: Relations) -> str:
    """How to name the axes, with those of the largest variable that can well be pooled."""
    for variable in sorted(variables, key=lambda variable: -math.prod(variable.shape)):
        sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
        names = named_axes.worth_pooling({name: size for name, size in sizes.items() if name not in relations.indexed})
        if names:
            return f"name the axes to pool, as in {named_axes.example(names)}"
    return "none of its axes has cells that lie side by side"


def pooled_dimensions(settings: Settings, variables: Mapping[str, Outline], relations: Relations) -> dict[str, int]:
    """The dimensions that a call pools, each with its place among the values per axis."""
    if not variables:
        raise PoolError("the dataset holds no array of numbers, apart from any coordinates")
    if settings.names or settings.axes:
        return _named(settings, variables.values())
    maps = sorted((each for each in variables.values() if each.layout), key=lambda each: -len(each.dimensions))
    if not maps:
        known = _dimensions_of(variables.values())
        raise PoolError(
            f"the dataset does not say which of its axes ({some_of(known, 8)}) are horizontal",
            advice(variables.values(), relations),
        )
    if settings.window_values > 2:  # Variables at the surface must not have their time pooled in place of a depth.
        with_depth = [each for each in maps if "Z" in each.letters]
        maps = with_depth or [each for each in maps if each.letters == maps[0].letters]
    places: dict[str, int] = {}
    for variable in maps:
        for place, axis in enumerate(layouts.pooled_axes(variable.letters, settings.window_values)):
            places.setdefault(variable.dimensions[axis], place)
    return places


def lengths_of(dimensions: Collection[str], variables: Collection[Outline]) -> list[int]:
    lengths = {name: size for each in variables for name, size in zip(each.dimensions, each.shape, strict=True)}
    return [lengths[name] for name in dimensions]


def along(settings: Settings, places: Mapping[str, int]) -> Settings:
    """The settings for an array that has only these of the pooled axes."""
    picked: dict[str, Any] = {
        key: tuple(values[place] for place in places.values())
        for key, values in settings.per_axis.items()
        if len(values) > 1
    }
    return replace(settings, names=tuple(places), axes=None, **picked)


def _without(settings: Settings, names: Iterable[str]) -> Settings:
    unset = Settings(settings.op)
    return replace(settings, **{name: getattr(unset, name) for name in names})


def for_operation(settings: Settings, op: Operation) -> Settings:
    """The same windows with an operation, and without the flags that are for others. Labels keep their dtype."""
    changed = replace(_without(settings, OWN_FLAGS.keys() - op.own_flags), op=op)
    if op is not settings.op:
        if settings.op.weighing.multiplies and not op.weighing.multiplies:
            changed = replace(changed, weights=None)
        if op.for_labels:
            changed = replace(changed, dtype=None)
        if op.scale.counts_cells:
            changed = replace(changed, min_valid=None)
    changed.require_values()
    return changed


def require_usable(settings: Settings, overrules: Mapping[str, Operation]) -> None:
    """Refuse what no input could make right. A flag may be for the operation of a single variable."""
    for_others = {name for op in overrules.values() for name in op.own_flags} - set(settings.op.own_flags)
    planner.check(_without(settings, for_others))
    settings.require_no_idle_flag()
    for op in (settings.op, *overrules.values()):
        for_operation(settings, op)


def require_known(overrules: Mapping[str, Operation], names: list[str]) -> None:
    if unknown := [name for name in overrules if name not in names]:
        way_out = f"its variables are {some_of(names, 20)}" if names else "it is for the variables of a dataset"
        raise PoolError(f"--op-for names {unknown[0]}, which the input does not have", way_out)


def require_plain(settings: Settings, whole: str) -> None:
    """Refuse what has no one meaning for the arrays of a dataset or plate."""
    for name in ("layout", "out_layout", "indices"):
        if getattr(settings, name):
            raise PoolError(f"{flag(name)} is for one array, and not for {whole}", "choose one with --key")
    most = len(settings.names or settings.axes or ()) or max(settings.window_values, 2)
    for key, values in settings.per_axis.items():
        if len(values) not in (1, most):
            raise PoolError(f"--{key} has {len(values)} values, but {most} axes are pooled")


def _implied_operation(key: str, variable: Outline, settings: Settings, pooled: Collection[str]) -> Operation:
    """The operation that keeps a variable true to the others, which take the call's."""
    if variable.quantity is Quantity.LABEL:
        return MODE
    if not variable.adds_up:
        return settings.op
    if settings.kernel and max(settings.kernel) == 1:  # A sum would only widen the dtype.
        return MAX
    letters = (letter for name, letter in zip(variable.dimensions, variable.letters, strict=True) if name in pooled)
    are_added = {letter not in _NOT_ADDED_ALONG[variable.quantity] for letter in letters}
    if len(are_added) > 1:
        raise PoolError(
            f"{key} has the sizes of the cells, which add up along only some of the pooled axes",
            f"pool the horizontal axes in a call of their own, or choose with --op-for {key}=sum",
        )
    return SUM if are_added == {True} else AVG


def _poles(variables: Collection[Outline], relations: Relations) -> dict[str, float]:
    """The horizontal dimensions. Those of one staggered grid must get the same windows."""

    def of_cells(name: str) -> str:
        return relations.staggered[name].cells if name in relations.staggered else name

    poles: dict[str, float] = {}
    for variable in variables:
        for axis, pole in variable.horizontal:
            name = of_cells(variable.dimensions[axis])
            poles[name] = min(pole, poles.get(name, pole))
    return poles | {name: poles[of_cells(name)] for name in relations.staggered if of_cells(name) in poles}


def settings_by_variable(
    settings: Settings,
    overrules: Mapping[str, Operation],
    variables: Mapping[str, Outline],
    pooled: Mapping[str, int],
    relations: Relations,
) -> dict[str, Settings]:
    """The settings of each variable that has a pooled axis."""
    changed = {key: variable for key, variable in variables.items() if pooled.keys() & set(variable.dimensions)}
    poles = _poles(changed.values(), relations)
    has_amounts = any(variable.quantity in (Quantity.AMOUNT, Quantity.TERM) for variable in changed.values())
    by_variable = {}
    for key, variable in changed.items():
        is_meant = not has_amounts and (variable.quantity is Quantity.LABEL or len(changed) == 1)
        op = overrules.get(key) or (settings.op if is_meant else _implied_operation(key, variable, settings, pooled))
        horizontal = tuple(
            Horizontal(axis, poles[name]) for axis, name in enumerate(variable.dimensions) if name in poles
        )
        of_variable = replace(for_operation(settings, op), horizontal=horizontal)
        if variable.adds_up and len(changed) > 1:
            of_variable = replace(of_variable, weights=None)
        by_variable[key] = along(of_variable, {name: pooled[name] for name in variable.dimensions if name in pooled})
    return by_variable
