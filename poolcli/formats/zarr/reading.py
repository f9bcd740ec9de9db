"""Reading a Zarr array, with what its group says about it."""

import math
from pathlib import Path
from typing import Any

from ...planning.layout import letters_for
from ...planning.tiles import Region
from ..catalog import ZARR_MARKS, is_store
from ..description import Description, Storage
from ..header import Array, Header, require_numbers
from ..protocol import Contents, Member, ReadOptions, Source, Survey
from ..reading import decoding
from . import nodes, ome_image, xarray_variable


class _ZarrSource(Source):
    def __init__(self, header: Header, array: Any) -> None:
        super().__init__(header, array.chunks, math.prod(array.chunks) * array.dtype.itemsize)
        self._array = array

    def read(self, region: Region) -> Array:
        with decoding("Zarr"):
            values: Array = self._array[region]
        return values


def survey(path: Path, options: ReadOptions) -> Survey:
    array = nodes.find_array(path, options.key)
    described = [group / name for group in nodes.groups_above(array.resolve()) for name in (*ZARR_MARKS, ".zattrs")]
    described += [group / "labels" for group in nodes.groups_above(array.resolve())[:2] if is_store(group / "labels")]
    described += xarray_variable.coordinate_paths(array.resolve(), nodes.node(array))
    level = ome_image.Level.of(array.resolve())
    labels = [
        Member(folder, f"labels/{folder.name}", name=folder.name, is_labels=True, is_optional=True)
        for folder in (level.label_images if level else ())
    ]
    return Survey([array, *described], members=labels)


def open_source(path: Path, options: ReadOptions) -> Source:
    found = nodes.find_array(path, options.key).resolve()
    level = ome_image.Level.of(found)
    if level and options.level:
        level = level._replace(dataset=level.multiscale["datasets"][options.level])
        found = level.group / level.dataset["path"]
    array = nodes.node(found)
    require_numbers(array.dtype)
    names = nodes.dimension_names(array)
    letters = letters_for(names) if names else None
    if level and len(level.axes(array.ndim)) == array.ndim:
        names, letters = tuple(axis["name"] for axis in level.axes(array.ndim)), level.letters(array.ndim)
    meta = Description(
        axis_names=names, compressed=True, storage=Storage(array.metadata.zarr_format, array.chunks, array.shards)
    )
    if level:
        meta = ome_image.describe(meta, level, letters, array.dtype.name, array.ndim)
    stored = _ZarrSource(Header(array.shape, array.dtype.name, letters, meta=meta), array)
    return xarray_variable.as_variable(stored, found, array)


def contents(path: Path, options: ReadOptions) -> Contents:
    found = nodes.find_array(path, options.key).resolve()
    keys = nodes.members(path) if path.is_dir() and found != path.resolve() else []
    if not (level := ome_image.Level.of(found)):
        return Contents(keys)
    datasets = level.multiscale["datasets"]
    smaller = datasets[datasets.index(level.dataset) + 1 :]
    return Contents(keys, [nodes.node(level.group / dataset["path"]).shape for dataset in smaller])
