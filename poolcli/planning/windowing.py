"""The windows on the pooled axes, from a grid, a size, a resolution or a kernel."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ..base.errors import PoolError, counted
from ..base.notation import Shape, show_shape
from . import layout as layouts
from .frameworks.dialects import Dialect
from .plan import Traits
from .settings import Settings
from .windows import Horizontal, Windows

T = TypeVar("T")


class _Axis(NamedTuple):
    """A pooled axis."""

    position: int
    letter: str
    length: int
    horizontal: Horizontal | None
    listed: Windows | None  # The windows that its dates or places give.


def pooled_windows(
    settings: Settings, dialect: Dialect, shape: Shape, layout: str, pooled: Sequence[int], traits: Traits
) -> list[Windows]:
    described = f"{show_shape(shape)} ({layout})"
    horizontals = {horizontal.axis: horizontal for horizontal in traits.horizontal}
    listed = dict(traits.listed)
    letters = "".join(layout[position] for position in pooled)
    axes = []
    for position in pooled:
        length = shape[position]
        if length is None:
            raise PoolError(f"the pooled axes ({letters}) of {described} need known sizes")
        axes.append(_Axis(position, layout[position], length, horizontals.get(position), listed.get(position)))
    if settings.grid:
        return _on_grid(settings, axes)
    if settings.size:
        return _to_size(settings, dialect, axes, per_axis("--size", settings.size, letters))
    if settings.resolution:
        from .resolution import windows_at

        wanted = per_axis("--resolution", settings.resolution, letters)
        steps = dict(traits.steps)
        roles = layouts.spacing_roles(layout)
        along = []
        for axis, size in zip(axes, wanted, strict=True):
            windows = windows_at(settings, axis.letter, axis.length, steps.get(roles[axis.position]), size)
            along.append(_with_last(settings, windows, axis.horizontal))
        return along
    return _sliding(settings, dialect, axes, described, has_dates=bool(listed))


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


def _on_grid(settings: Settings, axes: Sequence[_Axis]) -> list[Windows]:
    from .resolution import require_splitting

    along = [axis.listed for axis in axes if axis.listed]
    if len(along) < len(axes):
        raise PoolError("--grid needs an input that says where its cells lie", "give --size or a kernel")
    if any(windows.parts > 1 for windows in along):
        require_splitting(settings, "the cells of --grid are not made of whole cells")
    return along


def _splits_cells(settings: Settings, dialect: Dialect) -> bool:
    if settings.split_cells is not None:
        return settings.split_cells
    return dialect.splits_cells and "split_cells" in settings.op.own_flags and not settings.layer_flags


def _to_size(settings: Settings, dialect: Dialect, axes: Sequence[_Axis], counts: Sequence[int]) -> list[Windows]:
    sizes = [(axis.length, count) for axis, count in zip(axes, counts, strict=True)]
    if any(length * count >= 2**62 for length, count in sizes):
        raise PoolError(f"--size {show_shape(counts)} is too large for this input")
    if _splits_cells(settings, dialect):
        from fractions import Fraction

        return [Windows.split(length, Fraction(length, count)) for length, count in sizes]
    return [Windows.fitted(length, count) for length, count in sizes]


def _with_last(settings: Settings, windows: Windows, horizontal: Horizontal | None) -> Windows:
    """Under --resolution a partial last window is kept, unless the call says otherwise or it would pass a pole."""
    is_partial = windows.count * (windows.cell or windows.stride) > windows.length
    passes_pole = horizontal is not None and not horizontal.holds(windows)
    is_dropped = passes_pole if settings.ceil is None else not settings.ceil
    return windows._replace(count=windows.count - 1) if is_partial and is_dropped and windows.count > 1 else windows


def _sliding(
    settings: Settings, dialect: Dialect, axes: Sequence[_Axis], described: str, has_dates: bool
) -> list[Windows]:
    """`described` has the input's shape and layout, for a message."""
    letters = "".join(axis.letter for axis in axes)
    kernels = per_axis("--kernel", settings.kernel or (), letters)
    usual_strides = (1,) if len(axes) in dialect.unit_stride_ranks else kernels
    strides = per_axis("--stride", settings.stride or usual_strides, letters)
    dilations = per_axis("--dilation", settings.dilation or (1,), letters)
    padding = settings.padding or "valid"
    given_pads: Sequence[tuple[int, int] | str] = (padding,) if isinstance(padding, str) else padding
    pads = per_axis("--padding", given_pads, letters)
    if settings.period and not has_dates:
        raise PoolError(f"no dates are known here, and so no {settings.period.word}s", "give a number of cells")
    # On a map, plain blocks keep a partial last one, although the call does not ask for that.
    keeps_edges = dialect.keeps_edges and settings.ceil is None and not (settings.padding or settings.dilation)
    along = []
    for axis, kernel, stride, dilation, pad in zip(axes, kernels, strides, dilations, pads, strict=True):
        if axis.listed:
            if stride != 1 or dilation != 1 or pad not in ("valid", (0, 0)):
                raise PoolError("the periods of a calendar take no stride, dilation or padding")
            along.append(axis.listed)
            continue
        windows = Windows.sliding(
            axis.length, kernel, stride, dilation, pad, bool(settings.ceil), dialect.keeps_last_window
        )
        if keeps_edges and axis.horizontal and stride == kernel:
            with_edge = Windows.sliding(axis.length, kernel, stride, ceil=True)
            if axis.horizontal.holds(with_edge):
                windows = with_edge
        if windows.span >= 2**60:
            raise PoolError(f"kernel {kernel} with dilation {dilation} is too large")
        if windows.count < 1:
            raise _window_too_large(settings, f"input {described} has {axis.letter} = {axis.length}", windows)
        along.append(windows)
    return along


def _window_too_large(settings: Settings, size: str, windows: Windows) -> PoolError:
    kernel = f"kernel {windows.kernel}"
    smaller = "--kernel"
    if windows.dilation > 1:
        kernel += f" with dilation {windows.dilation}"
        smaller += " or --dilation"
    if windows.is_padded:
        size += f", {windows.over_padding().length} with padding"
    more = "--padding same" if settings.dialect.has(settings.op, "same") else "more --padding"
    return PoolError(
        "the window is larger than the input",
        f"{size}; {kernel} spans {windows.span}",
        f"try {more}, or a smaller {smaller}",
    )
