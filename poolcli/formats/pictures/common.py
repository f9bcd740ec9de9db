"""What the picture formats share: their axes, their orientation, and what they can hold."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.errors import PoolError, counted, listed
from ...base.notation import show_shape
from ...planning.layout import channel_axis, find, roles
from ...planning.tiles import whole
from .. import neighbours
from ..catalog import Format
from ..description import COMMENT, Description, Part
from ..header import Array, Header
from ..protocol import Readable, ReadOptions, Sink, Source
from ..reading import Transposed, View, described
from ..rows import UpsideDown
from ..writing import BufferedSink

_LONGEST_COMMENT = 60_000  # It must fit into a segment of a JPEG.


class _Turn(NamedTuple):
    swaps_axes: bool
    reverses: str  # Which of H and W, after the swap.


_TURNS = {  # By EXIF orientation.
    2: _Turn(False, "W"),
    3: _Turn(False, "HW"),
    4: _Turn(False, "H"),
    5: _Turn(True, ""),
    6: _Turn(True, "W"),
    7: _Turn(True, "HW"),
    8: _Turn(True, "H"),
}


def picture_header(frames: int, height: int, width: int, channels: int, dtype: str, meta: Description) -> Header:
    sizes = {"T": frames, "H": height, "W": width, "C": channels}
    axes = "".join(name for name, size in sizes.items() if size > 1 or name in "HW")
    if meta.colour is None and meta.palette is None:
        meta = replace(meta, colour="rgb" if channels > 2 else "gray", alpha=None if channels % 2 else "straight")
    samples = len(axes) - 1 if channels > 1 else None
    return Header(tuple(sizes[name] for name in axes), dtype, axes, samples, replace(meta, compressed=True))


def upright(source: Source, orientation: object) -> Source:
    """Turn and flip a picture as its EXIF orientation says. A georeference places the pixels as they are stored."""
    meta = replace(source.header.meta, orientation=None)
    if not (isinstance(orientation, int) and orientation in _TURNS):
        return source if source.header.meta.orientation is None else described(source, meta)
    if meta.georeference:
        return described(source, replace(meta, lost=(*meta.lost, "the orientation, which a georeference overrules")))
    return _turned(described(source, meta), _TURNS[orientation])


def _has_appended_mask(path: Path) -> bool:
    """GDAL appends a mask to a JPEG: its deflated bits, and then the size of the picture before them."""
    with path.open("rb") as file:
        end = file.seek(-4, io.SEEK_END)
        file.seek(min(max(int.from_bytes(file.read(4), "little") - 2, 0), end))
        return file.read(3) == b"\xff\xd9\x78"


def as_placed(source: Source, path: Path, file_format: Format, options: ReadOptions) -> Source:
    """A picture with all that GDAL finds beside it, and upright. Most have nothing, and do not wait for GDAL."""
    beside = neighbours.of(path, options.neighbours)
    header = source.header
    if beside or (file_format.name == "jpg" and _has_appended_mask(path)):
        from ..meaning import gdal

        stand_in = partial(gdal.write_stand_in, bands=header.channels)
        source = gdal.ask(path, file_format.drivers, beside, stand_in).applied_to(source)
    return upright(source, header.meta.orientation)


def _turned(source: Source, turn: _Turn) -> Source:
    header = source.header
    meta = header.meta
    axis_of = {role: find(header.axes or "", role) for role in "HW"}
    order = list(range(len(header.shape)))
    if turn.swaps_axes:
        order[axis_of["H"]] = axis_of["W"]
        order[axis_of["W"]] = axis_of["H"]
        spacing = {{"H": "W", "W": "H"}.get(role, role): axis for role, axis in meta.spacing.items()}
        meta = replace(meta, spacing=spacing, resolution=meta.resolution.swapped() if meta.resolution else None)
    turned: Source = Transposed(source, tuple(order))
    for role in turn.reverses:
        turned = UpsideDown(turned, axis_of[role])
    has_plain_pixels = header.samples == len(order) - 1 and not meta.mask
    header = replace(header, shape=turned.header.shape, meta=meta)
    return View(turned, header, _copied_by_pixel if has_plain_pixels else None)


def _copied_by_pixel(values: Array) -> Array:
    """NumPy copies whole pixels several times faster than their channels one by one."""
    if values.strides[-1] != values.itemsize:
        return values
    pixels = values.view(f"V{values.shape[-1] * values.itemsize}")
    return np.ascontiguousarray(pixels).view(values.dtype)


def _frame_order(header: Header) -> tuple[list[int], list[int], list[int]]:
    """The axes of the frames, of the plane and of the channels."""
    axes = header.axes or ""
    plane = [axis for axis, role in enumerate(roles(axes)) if role in "HW"]
    channel = channel_axis(axes)
    colour = [] if channel is None else [channel]
    depth = [axis for axis in range(len(axes)) if roles(axes)[axis] in "ZDT" and header.shape[axis] > 1]
    is_line = len(plane) == 2 and min(header.shape[axis] for axis in plane) == 1
    if len(depth) == 1 and is_line and not header.meta.durations:
        # A projection along the height or the width is one picture, with the depth in that axis's place.
        plane = sorted([*depth, max(plane, key=header.shape.__getitem__)])
    return [axis for axis in range(len(axes)) if axis not in plane + colour], plane, colour


def picture_sink(
    file_format: Format,
    header: Header,
    encode: Callable[[Path, Array], None],
    keeps: set[Part],
    notes: tuple[str, ...] = (),
) -> Sink:
    """`encode` gets the result as frames, height, width and channels."""
    _require_fit(file_format, header)
    if header.dtype != "uint8" or header.samples is not None:
        keeps = keeps - {Part.PALETTE}
    return BufferedSink(header, lambda path, values: encode(path, _as_frames(values, header)), frozenset(keeps), notes)


def _require_fit(file_format: Format, header: Header) -> None:
    """Refuse a result that a picture format cannot hold as it is."""
    assert file_format.pixels is not None
    name = file_format.title
    limits = file_format.pixels
    others, plane, colour = _frame_order(header)
    stacked = [axis for axis in others if header.shape[axis] > 1]
    depth = header.shape[colour[0]] if colour else 1
    result = f"{show_shape(header.shape)} ({header.axes})"
    instead = "use .tif or .npy (--format tif)"
    if len(plane) < 2:
        raise PoolError(f"{name} needs a height and a width, but the result is {result}", "use .npy or .csv")
    if header.dtype not in (*limits.dtypes, "bool"):
        raise PoolError(
            f"{name} holds {listed(limits.dtypes)}, but the result is {header.dtype}",
            f"{instead}, or --dtype {limits.dtypes[-1]} if the values fit",
        )
    if len(stacked) > (1 if limits.animated else 0) or any((header.axes or "")[axis] == "N" for axis in stacked):
        raise PoolError(f"one {name} file cannot hold the stack {result}", instead)
    cmyk = header.meta.colour == "cmyk"
    if depth not in limits.channels or (depth == 4 and cmyk != limits.cmyk):
        what = "CMYK" if cmyk else "alpha" if header.meta.alpha else counted(depth, "channel")
        raise PoolError(f"{name} cannot hold {what}: the result is {result}", instead)
    if header.meta.alpha == "premultiplied":
        raise PoolError(f"{name} cannot hold premultiplied alpha", instead)
    if max(header.shape[axis] for axis in plane) > limits.longest_side:
        raise PoolError(
            f"{name} holds at most {limits.longest_side:,} pixels a side, but the result is {result}", instead
        )


def _as_frames(values: Readable, header: Header) -> Array:
    """The result as frames, height, width and channels. In a bool array, True becomes white."""
    others, plane, colour = _frame_order(header)
    array = values.read(whole(header.shape)).transpose(others + plane + colour)
    array = array.reshape(-1, *(header.shape[axis] for axis in plane), header.shape[colour[0]] if colour else 1)
    return array * np.uint8(255) if array.dtype == np.bool_ else array


def palette_for(frames: Array, meta: Description) -> Array | None:
    """The palette that the values index, if they can be stored so. Black fills in for missing entries."""
    if meta.palette is None or frames.dtype != np.uint8 or frames.shape[-1] > 1:
        return None
    palette = meta.palette[:256]
    padded: Array = np.pad(palette, ((0, max(int(frames.max()) + 1 - len(palette), 0)), (0, 0)))
    return padded


def comment_of(meta: Description) -> bytes:
    """The text for a format that holds one comment. It is empty if that would not be all of the texts."""
    comment = meta.texts[COMMENT].encode(errors="replace") if meta.texts.keys() == {COMMENT} else b""
    return comment if len(comment) <= _LONGEST_COMMENT else b""
