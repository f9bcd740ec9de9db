"""What each axis of an array means, and which axes a kernel pools."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..base.errors import PoolError, UsageError, counted, listed, suggestion
from ..base.notation import show_shape
from .frameworks.dialects import Dialect

LETTERS = "NCSTZDLHWYXIQ"
SIDES = ("channels_first", "channels_last")
COMMON = ("NCHW", "NHWC", "CHW", "HWC", "HW", "NHW", "DHW", "NCL", "NLC", "NTC", "NCDHW", "NDHWC", "TZCYX", *SIDES)
SPACES = ("L", "HW", "DHW")  # The usual spatial axes in one, two and three dimensions.
_SPATIAL = "ZDLHW"
_USUAL_NAMES = {
    "X": "x w width col column lon longitude rlon easting west_east west_east_stag grid_xt xi_rho",
    "Y": "y h height row lat latitude rlat northing south_north south_north_stag grid_yt eta_rho",
    "Z": "z d depth level slice lev plev pressure_level altitude bottom_top bottom_top_stag",
    "C": "c s channel channels band bands class",
    "T": "t time frame valid_time",
    "N": "n batch",
}


def roles(layout: str) -> str:
    """The layout with Y, X and S spelled H, W and C. If it has a C already, its S stays S."""
    return layout.translate(str.maketrans("YX", "HW") if "C" in layout else str.maketrans("YXS", "HWC"))


def spacing_roles(layout: str) -> str:
    """The roles as the keys of a spacing, which calls a depth Z and a length W."""
    names = roles(layout)
    return names.translate({ord(old): new for old, new in ("DZ", "LW") if new not in names})


def parse(flag: str, value: Any) -> str:
    side = str(value).strip().lower().replace("-", "_")
    if side in SIDES:
        return side
    letters = side.upper()
    if not letters or set(letters) - set(LETTERS) or len(set(roles(letters))) < len(letters):
        raise UsageError(
            f"{flag} cannot be {value!r}: it names each axis once, with a letter of {LETTERS}",
            suggestion(letters, COMMON),
        )
    return letters


def parse_axes(flag: str, value: Any) -> str:
    letters = re.sub(r"[\s,]", "", value if isinstance(value, str) else "".join(map(str, value)))
    if not letters.isalpha() or len(set(roles(letters.upper()))) < len(letters):
        raise UsageError(f"{flag} cannot be {value!r}", "name each pooled axis once by its letter, as in HW or Z")
    return letters.upper()


def letters_for(names: Sequence[str | None], needs_plane: bool = True) -> str | None:
    """The layout that these dimension names mean. `height` is Y only if no other name is, since it may be altitude."""
    lowered = [str(name).lower() for name in names]
    letters: dict[int, str] = {}
    for letter, usual in _USUAL_NAMES.items():
        words = sorted(usual.split(), key=lambda word: word == "height")
        axes = [lowered.index(word) for word in words if word in lowered]
        if axes:
            letters[axes[0]] = letter
    if needs_plane and not {"X", "Y"} <= set(letters.values()):
        return None
    spare = iter("IQABEFGJKMPRUV")
    return "".join(letters.get(axis) or next(spare) for axis in range(len(names)))


def find(layout: str, letter: str) -> int:
    """The position of an axis under either of its names, or -1."""
    return layout.find(letter) if letter in layout else roles(layout).find(roles(letter))


def channel_axis(layout: str) -> int | None:
    """The axis that holds the values of one pixel."""
    return next((layout.index(letter) for letter in "SC" if letter in layout), None)


def plane_axes(layout: str) -> list[int]:
    """The axes to draw an array on: its height and width, or else its length, its time or its last axis."""
    plane = [axis for axis, role in enumerate(roles(layout)) if role in "HWL"][-2:]
    return plane or [layout.index("T") if "T" in layout else len(layout) - 1]


def reading(side: str, ndim: int, values: int) -> str:
    """The usual layout with channels `first` or `last`, for a kernel of so many values."""
    space = "DHW" if ndim == 5 or values == 3 else "HW"
    batch = "N" * (ndim - len(space) - 1)
    return f"{batch}C{space}" if side == "first" else f"{batch}{space}C"


class AmbiguousLayout(PoolError):
    """A shape that real data has in more than one layout."""

    readings: Sequence[str] = ()


def _is_likely_channels(size: int) -> bool:
    """Networks have a multiple of 8 channels, but 7 times a power of two is the side of a map from 224 pixels."""
    is_side = size % 7 == 0 and (size // 7).bit_count() == 1
    return size % 8 == 0 and not is_side


def _is_certain(layout: str, rival: str, shape: Sequence[int | None], may_be_tokens: bool) -> bool:
    """Whether this layout gives a picture or a square map, and the rival layout nothing that really occurs."""
    height, width, channels = (shape[layout.index(letter)] for letter in "HWC")
    rival_channels = shape[rival.index("C")]
    if height is None or width is None or (may_be_tokens and height != width):
        return False
    if rival_channels is None:
        return height == width
    if height == width and not _is_likely_channels(rival_channels):
        return True
    # A narrow map of many channels, such as 512x8x4, would look like a long strip of a picture.
    side = min(height, width)
    is_strip = rival_channels >= (2 if side <= 16 else 8) * side
    return channels is not None and channels <= 4 < side and not is_strip


def _explicit(given: str, shape: Sequence[int | None], declared: str | None, samples: int | None) -> str:
    if len(given) != len(shape):
        raise PoolError(
            f"--layout {given} names {counted(len(given), 'axis', 'axes')}, "
            f"but the input {show_shape(shape)} has {len(shape)}",
            f"leave --layout out: the file says that it is {declared}" if declared else "give one letter for each axis",
        )
    if samples is not None and roles(given)[samples] in "HW":
        raise PoolError(
            f"--layout {given} would take the colour channels of this {declared} picture for space",
            f"leave --layout out; --out-layout {given} transposes the result",
        )
    return given


class Hints(NamedTuple):
    """What an input says about its axes."""

    axes: str | None = None
    samples: int | None = None  # The axis of a picture's channels.
    is_torch: bool = False
    may_be_tokens: bool = False  # It holds floats, and is pooled globally.


def resolve(
    shape: Sequence[int | None],
    given: str | None,
    dialect: Dialect,
    values: int,
    hints: Hints,
    outcome: Callable[[str], str] = lambda layout: "it could be",
) -> tuple[str, str]:
    """The layout of an input, and the reason for it.

    `values` is the number of kernel values. `outcome` tells what a layout would give, for the message that asks the
    user to choose.
    """
    ndim = len(shape)
    if given and given not in SIDES:
        return _explicit(given, shape, hints.axes, hints.samples), "--layout"
    if hints.axes and (not given or hints.samples is not None):
        if given == "channels_first" and hints.samples:
            _explicit(reading("first", ndim, 2)[:ndim], shape, hints.axes, hints.samples)
        return hints.axes, "file"
    if ndim <= 2 or (ndim == 3 and values == 3):
        return SPACES[ndim - 1], "rank"
    if ndim > 5:
        raise PoolError(f"the input {show_shape(shape)} has {ndim} axes", "name them with --layout, as in NTZCYX")

    may_be_rows = ndim == 3 and values == 1
    side = given.removeprefix("channels_") if given else dialect.channels
    if side and may_be_rows and dialect.channels:
        raise _ambiguous(shape, ["NCL", "CHW"] if side == "first" else ["NLC", "HWC"], outcome)
    if side:
        return reading(side, ndim, values), "--layout" if given else "--like"
    first, last = (reading(side, ndim, values) for side in ("first", "last"))
    if hints.is_torch and ndim > 3:
        return first, "tensor"
    may_be_tokens = may_be_rows and hints.may_be_tokens
    certain = [
        layout for layout, rival in ((first, last), (last, first)) if _is_certain(layout, rival, shape, may_be_tokens)
    ]
    if len(certain) == 1:
        return certain[0], "shape"
    raise _ambiguous(shape, [first, last, "NCL", "NLC"] if may_be_rows else [first, last], outcome)


def _ambiguous(shape: Sequence[int | None], readings: Sequence[str], outcome: Callable[[str], str]) -> AmbiguousLayout:
    error = AmbiguousLayout(
        f"the layout of {show_shape(shape)} is ambiguous",
        *(f"as {layout}: {outcome(layout)}" for layout in readings),
        f"choose with {listed(f'--layout {layout}' for layout in readings)}",
    )
    error.readings = readings
    return error


def _space_of(layout: str) -> str:
    """The roles that count as spatial. A sequence, such as NTC, has its time in their place."""
    return "T" if set(roles(layout)).isdisjoint(_SPATIAL) else _SPATIAL


def pooled_axes(layout: str, values: int, named: str | None = None) -> tuple[int, ...]:
    """The axes that a kernel of so many values pools, in the array's order."""
    if named:
        axes = sorted(find(layout, letter) for letter in named)
        if axes[0] < 0:
            raise PoolError(f"--axes {named} names an axis that the layout {layout} lacks")
        if values not in (1, len(axes)):
            raise PoolError(f"the window has {values} values, but --axes {named} names {len(axes)}")
        return tuple(axes)
    names = roles(layout)
    if values == 1:
        axes = [axis for axis, name in enumerate(names) if name in _space_of(names) and name != "Z"]
    else:
        axes = [axis for axis, name in enumerate(names) if name in _SPATIAL]
        if len(axes) < values:  # The frames of an animation serve as its pages.
            axes = [axis for axis, name in enumerate(names) if name in _SPATIAL + "T"]
        axes = axes[-values:]
    if len(axes) < values:
        raise PoolError(
            f"the window has {counted(values, 'value')}, "
            f"but the layout {layout} has {counted(len(axes), 'spatial axis', 'spatial axes')}",
            "give fewer values, another --layout, or name the pooled axes with --axes",
        )
    return tuple(axes)


def transposition(layout: str, wanted: str | None, squeezed: Sequence[int] = ()) -> tuple[int, ...]:
    """The order of axes that turns a layout into the one that --out-layout asks for. It may omit the `squeezed`."""
    order = list(range(len(layout)))
    if wanted in SIDES:
        if (channel := channel_axis(layout)) is not None:
            order.remove(channel)
            spatial = (i for i, axis in enumerate(order) if roles(layout)[axis] in _space_of(layout))
            order.insert(next(spatial, 0) if wanted == "channels_first" else len(order), channel)
    elif wanted:
        order = [find(layout, letter) for letter in wanted]
        order += [axis for axis in squeezed if axis not in order]
        if sorted(order) != list(range(len(layout))):
            raise PoolError(f"--out-layout {wanted} is not a reordering of the result's axes, {layout}")
    return tuple(order)
