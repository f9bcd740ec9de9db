"""What one call asks of each variable of a dataset."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..base.errors import PoolError, UsageError, listed, some_of
from . import layout as layouts
from . import named_axes, planner
from .operations import MODE, SUM, Operation, operation_named
from .options import OWN_FLAGS
from .settings import Settings
from .windows import Horizontal


class Outline(NamedTuple):
    """What a variable's plan depends on."""

    dimensions: tuple[str, ...]
    layout: str | None  # None unless it has two horizontal axes.
    is_flags: bool = False
    is_area: bool = False
    horizontal: tuple[Horizontal, ...] = ()

    @property
    def letters(self) -> str:
        return self.layout or layouts.letters_for(self.dimensions, needs_plane=False) or ""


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


def _named(settings: Settings, variables: Mapping[str, Outline]) -> dict[str, int]:
    known = list(dict.fromkeys(name for own in variables.values() for name in own.dimensions))
    names = settings.names or ()
    if settings.axes and not set(names) & set(known):
        as_letters = set(layouts.roles(settings.axes)) <= set(
            layouts.roles("".join(own.letters for own in variables.values()))
        )
        names = tuple(settings.axes) if as_letters or not names else names
    found: dict[str, int] = {}
    for place, name in enumerate(names):
        meant = [name] if name in known else []
        for own in () if meant else variables.values():
            with suppress(PoolError):
                meant.append(own.dimensions[named_axes.position(name, own.letters, ())])
        if not meant:
            raise PoolError(f"the input has no axis {name}", f"its axes are {listed(known, 'and')}")
        if twice := found.keys() & set(meant):
            raise PoolError(f"{listed(names, 'and')} name the axis {min(twice)} twice")
        found |= dict.fromkeys(meant, place)
    if settings.window_values not in (1, len(names)):
        raise PoolError(f"the window has {settings.window_values} values, but --axes names {len(names)}")
    return found


def pooled_dimensions(settings: Settings, variables: Mapping[str, Outline]) -> dict[str, int]:
    """The dimensions that a call pools, each with its place among the values per axis."""
    if settings.names or settings.axes:
        return _named(settings, variables)
    maps = sorted((own for own in variables.values() if own.layout), key=lambda own: -len(own.dimensions))
    if not maps:
        known = list(dict.fromkeys(name for own in variables.values() for name in own.dimensions))
        raise PoolError(
            f"the dataset does not say which of its axes ({some_of(known, 8)}) are horizontal",
            f"name the axes to pool, as in -k {known[-1] if known else 'x'}=2",
        )
    if settings.window_values > 2:  # Variables at the surface must not have their time pooled in place of a depth.
        maps = [own for own in maps if "Z" in own.letters] or [own for own in maps if own.letters == maps[0].letters]
    found: dict[str, int] = {}
    for own in maps:
        for place, axis in enumerate(layouts.pooled_axes(own.letters, settings.window_values)):
            found.setdefault(own.dimensions[axis], place)
    return found


def along(settings: Settings, places: Mapping[str, int]) -> Settings:
    """The settings for an array that has only these of the pooled axes."""
    per_axis = {key: getattr(settings, key) for key in named_axes.PER_AXIS}
    picked: dict[str, Any] = {
        key: tuple(values[place] for place in places.values())
        for key, values in per_axis.items()
        if isinstance(values, tuple) and len(values) > 1
    }
    return replace(settings, names=tuple(places), axes=None, **picked)


def for_operation(settings: Settings, op: Operation) -> Settings:
    """The same windows with an operation, and without the flags that are for others. Labels keep their dtype."""
    foreign: dict[str, Any] = {name: getattr(Settings(op), name) for name in OWN_FLAGS if name not in op.own_flags}
    changed = replace(settings, op=op, **foreign)
    if op is not settings.op and op.for_labels:
        changed = replace(changed, dtype=None)
    if op is not settings.op and op.scale.counts_cells:
        changed = replace(changed, min_valid=None)
    changed.require_values()
    return changed


def require_usable(settings: Settings, overrules: Mapping[str, Operation]) -> None:
    """Refuse what no input could make right. A flag may be for the operation of a single variable."""
    for_others = {name for op in overrules.values() for name in op.own_flags} - set(settings.op.own_flags)
    planner.check(replace(settings, **{name: getattr(Settings(settings.op), name) for name in for_others}))
    settings.require_no_idle_flag()
    for op in (settings.op, *overrules.values()):
        for_operation(settings, op)


def require_known(overrules: Mapping[str, Operation], names: list[str]) -> None:
    if unknown := [name for name in overrules if name not in names]:
        way_out = f"its variables are {some_of(names, 20)}" if names else "it is for the variables of a dataset"
        raise PoolError(f"--op-for names {unknown[0]}, which the input does not have", way_out)


def require_plain(settings: Settings, whole: str) -> None:
    """Refuse what has no one meaning for the arrays of a dataset or plate."""
    if settings.layout or settings.out_layout or settings.indices:
        flag = "--layout" if settings.layout else "--out-layout" if settings.out_layout else "--indices"
        raise PoolError(f"{flag} is for one array, and not for {whole}", "choose one with --key")
    for key in named_axes.PER_AXIS:
        values, most = (
            getattr(settings, key),
            len(settings.names or settings.axes or ()) or max(settings.window_values, 2),
        )
        if isinstance(values, tuple) and len(values) not in (1, most):
            raise PoolError(f"--{key} has {len(values)} values, but {most} axes are pooled")


def _operation_for(variable: Outline, op: Operation, pooled: Sequence[Outline]) -> Operation:
    """Beside variables that take the call's operation, labels go by mode and cell areas by sum."""
    if all(other.is_flags or other.is_area for other in pooled) and (variable.is_flags or len(pooled) == 1):
        return op
    return MODE if variable.is_flags else SUM if variable.is_area else op


def settings_by_variable(
    settings: Settings, overrules: Mapping[str, Operation], variables: Mapping[str, Outline], pooled: Mapping[str, int]
) -> dict[str, Settings]:
    """The settings of each variable that has a pooled axis."""
    require_known(overrules, list(variables))
    changed = {key: variable for key, variable in variables.items() if pooled.keys() & set(variable.dimensions)}
    poles: dict[str, float] = {}
    for variable in changed.values():
        for axis, pole in variable.horizontal:
            name = variable.dimensions[axis]
            poles[name] = min(pole, poles.get(name, pole))
    by_variable = {}
    for key, variable in changed.items():
        op = overrules.get(key) or _operation_for(variable, settings.op, list(changed.values()))
        own = for_operation(settings, op)
        if variable.is_area and len(changed) > 1:
            own = replace(own, weights=None)
        horizontal = tuple(
            Horizontal(axis, poles[name]) for axis, name in enumerate(variable.dimensions) if name in poles
        )
        places = {name: pooled[name] for name in variable.dimensions if name in pooled}
        by_variable[key] = along(replace(own, horizontal=horizontal), places)
    return by_variable
