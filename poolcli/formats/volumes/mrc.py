"""MRC and CCP4 maps, through mrcfile."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import PoolError
from ...planning.layout import spacing_roles
from ..catalog import MRC, split_name
from ..description import Description, Spacing
from ..header import Header, require_memory, require_numbers
from ..protocol import Codec, ReadOptions, Source, Survey
from ..reading import View, damaged
from . import mrc_header
from .beside import files_beside
from .common import read_start, source_of, world_of
from .mrc_header import FIRST_VERSION, HEADER_BYTES, SIGNED_BYTES
from .mrc_writing import sink_for

_STACK_SUFFIXES = (".mrcs", ".st", ".ali")
_VOLUME_SUFFIXES = (".map", ".map.gz", ".ccp4", ".rec")


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey([path, *files_beside(path, MRC)])


def _is_stack(fields: Any, path: Path) -> bool:
    """Whether the sections are images, such as tilts or frames. Older volumes often have no space group either."""
    suffix = split_name(path)[1].lower()
    if suffix in _STACK_SUFFIXES or fields.ispg != 0:
        return suffix in _STACK_SUFFIXES
    is_cube = fields.nx == fields.ny == fields.nz
    return not (fields.mz == fields.nz and (is_cube or suffix in _VOLUME_SUFFIXES))


def _has_unsigned_bytes(fields: Any) -> bool:
    flags = mrc_header.imod_flags(fields)
    if flags is not None:
        return not flags[0] & SIGNED_BYTES
    return bool(fields.nversion < FIRST_VERSION and fields.dmin >= 0 and 127 < fields.dmax <= 255)


def _describe(fields: Any, stored: bytes, axes: str, shape: tuple[int, ...]) -> Description:
    map_axes = mrc_header.map_axes(fields)
    origin = mrc_header.first_voxel(fields)
    spacing = {}
    for role, axis in zip("WHZ", map_axes, strict=True):
        step = mrc_header.step_along(fields, axis)
        if step > 0 and role in spacing_roles(axes):
            spacing[role] = Spacing(step, "angstrom", origin[axis.edge], bool(origin[axis.edge]))
    extras = {
        "the order of the map's axes": [axis.edge for axis in map_axes] != list("xyz"),
        "the angles of the cell": mrc_header.is_skewed(fields),
        "the crystal's symmetry": mrc_header.has_symmetry(fields),
        "the extended header": any(stored[HEADER_BYTES:]) and not mrc_header.has_symmetry(fields),
    }
    world = world_of(MRC, stored, axes, shape, [words for words, is_held in extras.items() if is_held])
    return Description(axis_names=tuple(axes.lower()), spacing=spacing, world=world)


def _shape(fields: Any) -> tuple[int, ...]:
    columns, rows, sections, depth = (int(fields[name]) for name in ("nx", "ny", "nz", "mz"))
    if not all(0 < size < 2**24 for size in (columns, rows, sections)) or fields.nsymbt < 0:
        if not bytes(fields.map).startswith(b"MAP"):
            raise PoolError("unsupported format: the file is not MRC, or is damaged at its start")
        raise damaged("MRC", "its header gives no possible size")
    if mrc_header.is_stack_of_volumes(fields):
        if depth < 1 or sections % depth:
            raise damaged("MRC", f"its {sections} sections are no whole number of volumes of {depth}")
        return sections // depth, depth, rows, columns
    return (rows, columns) if fields.ispg == 0 and sections == 1 else (sections, rows, columns)


def open_source(path: Path, options: ReadOptions) -> Source:
    start = read_start(path, HEADER_BYTES)
    if len(start) < HEADER_BYTES:
        raise damaged("MRC", "it ends within its header")
    fields = mrc_header.parsed(start)
    shape = _shape(fields)
    try:
        dtype = mrc_header.library().utils.data_dtype_from_header(fields)
    except ValueError:
        raise PoolError(f"MRC's mode {fields.mode} is not read", "convert the file to mode 2") from None
    if dtype == np.int8 and _has_unsigned_bytes(fields):
        dtype = np.dtype("uint8")
    require_numbers(dtype)
    axes = "TYX" if len(shape) == 3 and _is_stack(fields, path) else "TZYX"[-len(shape) :]
    header = Header(shape, dtype.name, axes)
    offset = HEADER_BYTES + int(fields.nsymbt)
    source = source_of(header, "MRC", path, offset, dtype)
    require_memory("the header of this file", offset, options.budget)
    meta = _describe(fields, read_start(path, offset), axes, shape)
    return View(source, replace(header, meta=replace(meta, beside=files_beside(path, MRC))))


CODEC = Codec(open_source, sink_for, survey)
