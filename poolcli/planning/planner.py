"""Settings and a shape become a plan."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..base import dtypes
from ..base.errors import PoolError, counted, listed
from ..base.notation import Shape, show_shape
from . import layout as layouts
from . import named_axes
from .frameworks import support
from .frameworks.dialects import Dialect
from .operations import Angles, Scale, Values
from .plan import Plan, Traits
from .rules import with_rules
from .settings import Settings
from .windows import Horizontal, Windows

T = TypeVar("T")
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
    along = _pooled_windows(settings, defaults, shape, layout, pooled, traits)
    support.require_limits(settings, along, dtype)
    windows = [Windows(1, 1) if size is None else Windows(size, size) for size in shape]
    for axis, found in zip(pooled, along, strict=True):
        windows[axis] = found
    if settings.classes:
        windows[layout.index("C")] = Windows.fitted(1, len(settings.classes))
    squeezed = [axis for axis in pooled if settings.squeeze and windows[axis].count == 1]
    dtype = dtype or ("float32" if not settings.quantized else "int8" if (settings.zero_point or 0) < 0 else "uint8")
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
    names, own = settings.names, traits.names if len(traits.names or ()) == len(shape) else None
    if not names:
        return settings, traits
    letters = set(layouts.roles(traits.axes or layouts.LETTERS) + layouts.roles(settings.layout or ""))
    if settings.axes and not set(names) & set(own or ()) and set(layouts.roles(settings.axes)) <= letters:
        return replace(settings, names=None), traits  # They were letters after all.
    if own and not traits.axes:
        traits = traits._replace(axes=layouts.letters_for(own, needs_plane=False))
    layout, _ = layouts.resolve(shape, settings.layout, settings.dialect, len(names), traits.hints)
    axes = [named_axes.position(name, layout, own or ()) for name in names]
    if len(set(axes)) < len(axes):
        raise PoolError(f"{listed(names, 'and')} name one axis twice")
    order = sorted(range(len(axes)), key=axes.__getitem__)
    per_axis = {key: getattr(settings, key) for key in named_axes.PER_AXIS}
    ordered: dict[str, Any] = {
        key: tuple(values[place] for place in order)
        for key, values in per_axis.items()
        if isinstance(values, tuple) and len(values) == len(names)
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


def per_axis(flag: str, values: Sequence[T], names: str) -> Sequence[T]:
    if len(values) not in (1, len(names)):
        way_out = "give one value, or one for each pooled axis"
        if flag == "--padding":
            way_out += "; uneven padding is before:after"
        raise PoolError(
            f"{flag} has {len(values)} values, but {counted(len(names), 'axis is', 'axes are')} pooled ({names})",
            way_out,
        )
    return list(values) * (len(names) // len(values))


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
    values = (getattr(settings, key) for key in named_axes.PER_AXIS)
    differ = any(isinstance(per_axis, tuple) and len(set(per_axis)) > 1 for per_axis in values)
    if differ and settings.axes and [layouts.find(layout, letter) for letter in settings.axes] != list(pooled):
        names = "".join(layout[axis] for axis in pooled)
        raise PoolError(
            f"values per axis follow the array's order, {names}, but --axes says {settings.axes}",
            f"write --axes {names}, and give the values in that order",
        )


def _splits_cells(settings: Settings, dialect: Dialect) -> bool:
    if settings.split_cells is not None:
        return settings.split_cells
    return dialect.splits_cells and "split_cells" in settings.op.own_flags and not settings.layer_flags


def _kept_edges(settings: Settings, dialect: Dialect, traits: Traits) -> dict[int, Horizontal]:
    """The axes on which plain blocks keep a partial last one, although the call does not ask for that."""
    if not dialect.keeps_edges or settings.ceil is not None or settings.padding or settings.dilation:
        return {}
    return {horizontal.axis: horizontal for horizontal in traits.horizontal}


def _with_last(settings: Settings, windows: Windows, horizontal: Horizontal | None) -> Windows:
    """Under --resolution a partial last window is kept, unless the call says otherwise or it would pass a pole."""
    is_partial = windows.count * (windows.cell or windows.stride) > windows.length
    passes_pole = horizontal is not None and not horizontal.holds(windows)
    is_dropped = passes_pole if settings.ceil is None else not settings.ceil
    return windows._replace(count=windows.count - 1) if is_partial and is_dropped and windows.count > 1 else windows


def _pooled_windows(
    settings: Settings, dialect: Dialect, shape: Shape, layout: str, pooled: Sequence[int], traits: Traits
) -> list[Windows]:
    names = "".join(layout[axis] for axis in pooled)
    lengths = [size for axis in pooled if (size := shape[axis]) is not None]
    if len(lengths) < len(pooled):
        raise PoolError(f"the pooled axes ({names}) of {show_shape(shape)} ({layout}) need known sizes")
    given = dict(traits.listed)
    if settings.grid:
        from .resolution import require_splitting

        if not given.keys() >= set(pooled):
            raise PoolError("--grid needs an input that says where its cells lie", "give --size or a kernel")
        if any(given[axis].parts > 1 for axis in pooled):
            require_splitting(settings, "the cells of --grid are not made of whole cells")
        return [given[axis] for axis in pooled]
    if settings.size:
        counts = per_axis("--size", settings.size, names)
        if any(length * count >= 2**62 for length, count in zip(lengths, counts, strict=True)):
            raise PoolError(f"--size {show_shape(counts)} is too large for this input")
        if _splits_cells(settings, dialect):
            from fractions import Fraction

            return list(map(Windows.split, lengths, map(Fraction, lengths, counts)))
        return list(map(Windows.fitted, lengths, counts))
    if settings.resolution:
        from .resolution import windows_at

        wanted, steps = per_axis("--resolution", settings.resolution, names), dict(traits.steps)
        own = [steps.get(layouts.spacing_roles(layout)[axis]) for axis in pooled]
        along = map(partial(windows_at, settings), names, lengths, own, wanted)
        edges = {horizontal.axis: horizontal for horizontal in traits.horizontal}
        return [_with_last(settings, windows, edges.get(axis)) for axis, windows in zip(pooled, along, strict=True)]

    kernel = per_axis("--kernel", settings.kernel or (), names)
    stride = per_axis(
        "--stride", settings.stride or ((1,) if len(names) in dialect.unit_stride_ranks else kernel), names
    )
    dilation = per_axis("--dilation", settings.dilation or (1,), names)
    padding = settings.padding or "valid"
    pads = [padding] * len(names) if isinstance(padding, str) else per_axis("--padding", padding, names)
    if settings.period and not given:
        raise PoolError(f"no dates are known here, and so no {settings.period.word}s", "give a number of cells")
    found = []
    edges = _kept_edges(settings, dialect, traits)
    for axis, name, n, k, s, d, pad in zip(pooled, names, lengths, kernel, stride, dilation, pads, strict=True):
        if axis in given:
            if (s, d) != (1, 1) or pad not in ("valid", (0, 0)):
                raise PoolError("the periods of a calendar take no stride, dilation or padding")
            found.append(given[axis])
            continue
        windows = Windows.sliding(n, k, s, d, pad, bool(settings.ceil), dialect.keeps_last_window)
        if axis in edges and s == k:
            with_edge = Windows.sliding(n, k, s, ceil=True)
            if edges[axis].holds(with_edge):
                windows = with_edge
        if windows.span >= 2**60:
            raise PoolError(f"kernel {k} with dilation {d} is too large")
        if windows.count < 1:
            raise _window_too_large(settings, f"input {show_shape(shape)} ({layout}) has {name} = {n}", windows)
        found.append(windows)
    return found


def _window_too_large(settings: Settings, size: str, w: Windows) -> PoolError:
    kernel, smaller = f"kernel {w.kernel}", "--kernel"
    if w.dilation > 1:
        kernel, smaller = f"{kernel} with dilation {w.dilation}", "--kernel or --dilation"
    if w.is_padded:
        size += f", {w.over_padding().length} with padding"
    more = "--padding same" if settings.dialect.has(settings.op, "same") else "more --padding"
    return PoolError(
        "the window is larger than the input", f"{size}; {kernel} spans {w.span}", f"try {more}, or a smaller {smaller}"
    )
