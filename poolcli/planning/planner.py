"""Settings and a shape become a plan."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..base import dtypes
from ..base.errors import PoolError, listed
from ..base.notation import Shape, show_shape
from . import layout as layouts
from . import named_axes
from .frameworks import support
from .operations import Angles, Scale, Values
from .plan import Plan, Traits
from .rules import with_rules
from .settings import Settings
from .windowing import pooled_windows
from .windows import Windows

NO_TRAITS = Traits()


def check(settings: Settings) -> None:
    """Refuse what no input could make right."""
    settings.require_whole_call()
    support.require_features(settings)


def make_plan(settings: Settings, shape: Shape, dtype: str | None = None, traits: Traits = NO_TRAITS) -> Plan:
    """Plan one pooling. An unknown size counts as 1, and an unknown dtype as one that the call allows."""
    check(settings)
    require_axes(shape)
    settings, traits = with_letters(settings, shape, traits)
    values = settings.window_values
    outcome = outcome_of(lambda layout: make_plan(replace(settings, layout=layout), shape, dtype).final_shape)
    hints = traits.hints._replace(may_be_tokens=settings.size == (1,) and dtypes.is_float(dtype or "float32"))
    layout, source = layouts.resolve(shape, settings.layout, settings.dialect, values, hints, outcome)
    pooled = layouts.pooled_axes(layout, values, settings.axes)
    require_cells(shape, pooled)
    _require_array_order(settings, layout, pooled)
    if source != "--layout" and not (traits.axes or settings.axes):
        _require_spatial(traits.names or (), shape, pooled)
    settings = settings.with_size_for([shape[axis] or 1 for axis in pooled])
    traits = traits._replace(horizontal=settings.horizontal or traits.horizontal)
    defaults = settings.defaults_for(traits.is_measurement, bool(traits.horizontal))
    along = pooled_windows(settings, defaults, shape, layout, pooled, traits)
    support.require_limits(settings, along, dtype)
    windows = [Windows(1, 1) if size is None else Windows(size, size) for size in shape]
    for axis, of_axis in zip(pooled, along, strict=True):
        windows[axis] = of_axis
    if settings.classes:
        windows[layout.index("C")] = Windows.fitted(1, len(settings.classes))
    squeezed = [axis for axis in pooled if settings.squeeze and windows[axis].count == 1]
    dtype = dtype or _allowed_dtype(settings)
    geometry = Plan(
        settings,
        layout,
        source,
        tuple(windows),
        pooled,
        dtype,
        dtypes.carrier(settings.dtype or _result_dtype(settings, dtype, along, traits)),
        layouts.transposition(layout, settings.out_layout, squeezed),
        defaults,
        turn=_turn(settings, traits),
    )
    return with_rules(geometry, traits)


def _allowed_dtype(settings: Settings) -> str:
    if not settings.quantized:
        return "float32"
    return "int8" if (settings.zero_point or 0) < 0 else "uint8"


def _turn(settings: Settings, traits: Traits) -> float | None:
    """A call that asks for the arithmetic of a layer takes directions as plain numbers."""
    is_layer = settings.like or settings.quantized or settings.accumulator or settings.divisor
    return traits.turn if settings.op.angles is Angles.AS_ARROWS and not is_layer else None


def _result_dtype(settings: Settings, dtype: str, windows: Sequence[Windows], traits: Traits) -> str:
    if traits.is_untyped and settings.op.values is Values.FRACTIONS and not (settings.round or settings.accumulator):
        dtype = "float64"
    if _turn(settings, traits) and not dtypes.is_float(dtype):  # Directions that cancel out give NaN.
        dtype = "float32"
    has_fractions = settings.weights or settings.split_cells or any(w.parts > 1 for w in windows)
    if has_fractions and settings.op.scale is Scale.SUMMED:
        return "float32" if dtype in ("float16", "float32") else "float64"
    return settings.op.result_dtype(dtype)


def with_letters(settings: Settings, shape: Shape, traits: Traits) -> tuple[Settings, Traits]:
    """Turn axes that the call names into letters, with their values in the order of the array."""
    names = settings.names
    if not names:
        return settings, traits
    declared = traits.names if traits.names and len(traits.names) == len(shape) else ()
    letters = set(layouts.roles(traits.axes or layouts.LETTERS) + layouts.roles(settings.layout or ""))
    if settings.axes and set(names).isdisjoint(declared) and set(layouts.roles(settings.axes)) <= letters:
        return replace(settings, names=None), traits  # They were letters after all.
    if declared and not traits.axes:
        traits = traits._replace(axes=layouts.letters_for(declared, needs_plane=False))
    layout, _ = layouts.resolve(shape, settings.layout, settings.dialect, len(names), traits.hints)
    axes = [named_axes.position(name, layout, declared) for name in names]
    if len(set(axes)) < len(axes):
        raise PoolError(f"{listed(names, 'and')} name one axis twice")
    order = sorted(range(len(axes)), key=axes.__getitem__)
    ordered: dict[str, Any] = {
        key: tuple(values[place] for place in order)
        for key, values in settings.per_axis.items()
        if len(values) == len(names)
    }
    return replace(settings, names=None, axes="".join(layout[axis] for axis in sorted(axes)), **ordered), traits


def require_axes(shape: Shape) -> None:
    if not shape:
        raise PoolError("the input is a single number, with no axis to pool")


def require_cells(shape: Shape, pooled: Iterable[int]) -> None:
    """An empty batch gives an empty result, as in torch. Only the pooled axes need cells."""
    if any(shape[axis] == 0 for axis in pooled):
        raise PoolError(f"the input {show_shape(shape)} is empty: an axis that is pooled has size 0")


def outcome_of(result_shape: Callable[[str], Sequence[int]]) -> Callable[[str], str]:
    """Put in words what a layout would give."""

    def outcome(layout: str) -> str:
        try:
            return f"the result is {show_shape(result_shape(layout))}"
        except PoolError as error:
            return str(error.args[0])

    return outcome


def unnamed_plane(names: Sequence[str | None], shape: Shape) -> PoolError:
    sizes = {str(name): size or 1 for name, size in zip(names, shape, strict=True)}
    return PoolError(
        f"the input does not say which of its axes ({listed(names, 'and')}) are horizontal",
        f"name the axes to pool, as in {named_axes.example(named_axes.worth_pooling(sizes) or list(sizes)[-1:])}",
    )


def _require_spatial(names: Sequence[str | None], shape: Shape, pooled: Sequence[int]) -> None:
    """A guessed layout must not take time or channels for space, where the names tell better."""
    letters = layouts.letters_for(names, needs_plane=False) or ""
    if len(names) > 1 and any(letters[axis] in "TNC" for axis in pooled):
        raise unnamed_plane(names, shape)


def _require_array_order(settings: Settings, layout: str, pooled: Sequence[int]) -> None:
    """In `-k 2x2x1 --axes XYZ`, the values could follow either order."""
    differ = any(len(set(values)) > 1 for values in settings.per_axis.values())
    if differ and settings.axes and [layouts.find(layout, letter) for letter in settings.axes] != list(pooled):
        names = "".join(layout[axis] for axis in pooled)
        raise PoolError(
            f"values per axis follow the array's order, {names}, but --axes says {settings.axes}",
            f"write --axes {names}, and give the values in that order",
        )
