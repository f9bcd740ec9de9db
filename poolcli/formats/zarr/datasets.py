"""A group as xarray keeps a dataset: variables with CF's attributes, and their coordinates beside them."""

import base64
import math
import posixpath
import struct
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ...base.errors import PoolError
from ...base.serial import Json, JsonObject
from ..catalog import is_store
from ..containers import ContainerSink
from ..datasets.model import Dataset, once
from ..datasets.results import DatasetCodec, DatasetResult, slabs
from ..header import Header
from ..libraries import quietly
from ..meaning import cf
from ..meaning.cf import Variable
from ..protocol import Canvas, ReadOptions, WriteOptions
from ..writing import BEST_COMPRESSION
from . import arrays, chunks, nodes
from .nodes import XARRAY_NAMES
from .ownership import METADATA, OWN_ARRAYS, OWN_ATTRIBUTES, OWN_NAMES


def _number(value: Any) -> Any:
    """In version 3, xarray writes a float as the base64 of its bytes."""
    if isinstance(value, list):
        return list(map(_number, value))
    if isinstance(value, str) and value.endswith("="):
        return struct.unpack("<d", base64.standard_b64decode(value))[0]
    return value


def variable(path: Path, array: Any, in_group: bool = True) -> Variable:
    attributes = {key: value for key, value in array.attrs.items() if key != XARRAY_NAMES}
    if array.dtype.kind in "iuf":
        attributes |= {key: _number(attributes[key]) for key in (cf.FILL, cf.MISSING) if key in attributes}
        if array.metadata.zarr_format == 2 and XARRAY_NAMES in array.attrs and array.metadata.fill_value is not None:
            # In version 2, xarray keeps `_FillValue` as the array's own fill value. It writes only into groups,
            # so a bare array may be from poolcli 0.1.0, whose fill value of 0 is no nodata.
            fill = np.asarray(array.metadata.fill_value).item()
            if fill != 0 or in_group:
                attributes.setdefault(cf.FILL, fill)
    return Variable(path.name, nodes.dimension_names(array) or (None,) * array.ndim, attributes, array, array.chunks)


def _read(root: Path) -> Dataset:
    variables, groups, unread, folders = {}, {}, [], [root]
    for folder in folders:
        groups[nodes.key_of(folder, root)] = {k: v for k, v in nodes.node(folder).attrs.items() if k not in OWN_NAMES}
        for path in filter(is_store, sorted(folder.iterdir())):
            try:
                found = nodes.node(path)
            except (ValueError, TypeError, KeyError):  # It is damaged, or of a type that zarr does not know.
                unread.append(nodes.key_of(path, root))
                continue
            if not nodes.is_group(found):
                variables[nodes.key_of(path, root)] = variable(path, found)
            elif "multiscales" in nodes.ome_attributes(found) or path.is_symlink():
                unread.append(nodes.key_of(path, root))
            else:
                folders.append(path)
    return Dataset("Zarr", variables, groups, unread)


def around(array: Path, options: ReadOptions) -> tuple[Dataset, Path]:
    """The dataset that holds an array, and its root."""
    root = array.parent
    while is_store(root.parent):
        root = root.parent
    return once(_read, root, options), root


def open_dataset(path: Path, options: ReadOptions) -> Dataset | None:
    found = nodes.node(path)
    if not nodes.is_group(found) or nodes.ome_attributes(found).keys() & {
        "multiscales",
        "plate",
        "bioformats2raw.layout",
    }:
        return None
    dataset = once(_read, path.resolve(), options)
    is_named = dataset.variables and all(all(own.dimensions) for own in dataset.variables.values())
    return dataset if is_named else None


def _spelled(attributes: Mapping[str, Any], dtype: np.dtype[Any], version: int) -> JsonObject:
    said: JsonObject = {key: cf.plain(value) for key, value in attributes.items()}
    if cf.FILL in said and dtype.kind == "f" and version == 3:
        stored = float(np.array(np.ravel(attributes[cf.FILL])[0], dtype))
        said[cf.FILL] = base64.standard_b64encode(struct.pack("<d", stored)).decode()
    return said


def attributes_of(header: Header, version: int) -> JsonObject:
    meta, dtype = header.meta, np.dtype(header.dtype)
    attributes: dict[str, Json] = cf.attributes_of(meta) | cf.listing(meta)
    if meta.nodata is None:
        pass
    elif dtype.kind != "f":
        attributes[cf.FILL] = int(meta.nodata)
    elif version == 3:
        attributes[cf.FILL] = meta.nodata
    elif meta.nodata == 0 or meta.flavour == "ome":  # Otherwise the array's fill value says it.
        attributes[cf.FILL] = meta.nodata if math.isfinite(meta.nodata) else str(meta.nodata)
    return _spelled(attributes, dtype, version)


def _copy(own: Variable, path: Path, version: int) -> None:
    names, dtype = list(own.dimensions), np.dtype(own.values.dtype)
    attributes = dict(own.attributes)
    fill = attributes.pop(cf.FILL, None) if version == 2 or dtype.kind not in "iuf" else None
    chunks.require_own_folder(path)
    created = nodes.library().create_array(
        nodes.store(path),
        shape=own.values.shape,
        dtype=str if dtype.kind == "O" else dtype,
        chunks=own.chunks or "auto",
        zarr_format=version,
        dimension_names=names if version == 3 else None,
        attributes=_spelled(attributes, dtype, version) | ({XARRAY_NAMES: names} if version == 2 else {}),
        fill_value=fill,
        config={"write_empty_chunks": True},
    )
    for region, values in slabs(own, created.chunks):
        created[region] = values


def _require_plain_path(path: str) -> None:
    """Each name of a variable or group becomes a folder, which must lie in the store and hide none of its files."""
    for name in path.split("/"):
        if name in ("", ".", "..", *METADATA) or "\\" in name or PurePath(name).drive:
            raise PoolError(f"a Zarr store cannot hold the name {path!r}", "rename it, or leave it out with --key")


class Store(ContainerSink):
    def __init__(self, result: DatasetResult, options: WriteOptions) -> None:
        for path in (*result.pooled, *result.copied, *filter(None, result.groups)):
            _require_plain_path(path)
        self._result, self._options = result, options
        self._storages = [arrays.storage_for(header, header.meta.storage, options) for header in result.pooled.values()]
        self.blocks = [[storage.blocks] for storage in self._storages]
        self.disk_bytes = sum(header.nbytes for header in result.pooled.values()) // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        (pooled, copied, groups), version, self._root = self._result, self._storages[0].version, path
        for folder, attributes in groups.items():
            said = {key: cf.plain(value) for key, value in attributes.items()}
            if not folder:
                inner = [posixpath.join(name, "") for name in groups if name]
                said |= {OWN_ARRAYS: [*pooled, *copied, *inner]} | ({OWN_ATTRIBUTES: list(said)} if said else {})
            chunks.create_group(path / folder, version, said)
        with quietly():
            for name, own in copied.items():
                _copy(own, path / name, version)
        return [
            [arrays.create(path / name, header, storage, self._options, attributes_of(header, version), False, shared)]
            for (name, header), storage in zip(pooled.items(), self._storages, strict=True)
        ]

    def finish(self) -> None:
        chunks.remove_unfinished(self._root)
        with quietly():  # xarray looks for consolidated metadata first.
            nodes.library().consolidate_metadata(nodes.store(self._root))


DATASETS = DatasetCodec(open_dataset, Store)
