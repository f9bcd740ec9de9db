"""A group as xarray keeps a dataset: variables with CF's attributes, and their coordinates beside them."""

import base64
import math
import posixpath
import struct
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.errors import PoolError
from ...base.serial import JsonObject
from ..catalog import is_store
from ..containers import ContainerSink
from ..datasets import xarrays
from ..datasets.results import DatasetCodec, DatasetResult
from ..datasets.tree import VariableTree, read_once
from ..header import Header
from ..libraries import quietly
from ..meaning import cf
from ..meaning.cf_writing import stored_attributes
from ..protocol import Canvas, ReadOptions, WriteOptions
from ..writing import BEST_COMPRESSION
from . import arrays, chunks, nodes
from .ownership import METADATA, OWN_ARRAYS, OWN_ATTRIBUTES, OWN_NAMES

if TYPE_CHECKING:
    from xarray import Variable

_OF_IMAGES = {"multiscales", "plate", "bioformats2raw.layout"}
# So zarr and xarray refuse metadata that they do not understand.
_REFUSALS = (ValueError, TypeError, KeyError, AssertionError, struct.error)


def _xarray_store(group: Any, mode: str) -> Any:
    """xarray's store for one group. In version 2, it keeps `_FillValue` as an array's own fill value."""
    is_version_2 = group.metadata.zarr_format == 2
    store_class = xarrays.library().backends.ZarrStore
    return store_class(group, mode, write_empty=True, use_zarr_fill_value_as_mask=is_version_2)


def _opened_by_xarray(store: Any, name: str, array: Any) -> "Variable | None":
    """An array as xarray reads it. It refuses dimensions without names, and markers that are spelled in other ways."""
    if store is None or not all(nodes.dimension_names(array) or [None] * array.ndim):
        return None
    try:
        variable: Variable = store.open_store_variable(name)
    except _REFUSALS:
        return None
    variable.attrs.pop(nodes.XARRAY_NAMES, None)
    if array.dtype.kind == "b":  # The fill value of a mask is one of its two values.
        variable.attrs.pop(cf.FILL, None)
    return variable


def _variable(store: Any, name: str, array: Any) -> "Variable":
    variable = _opened_by_xarray(store, name, array)
    if variable is None:
        dimensions = nodes.dimension_names(array) or [None] * array.ndim
        values = xarrays.lazily(array.__getitem__, array.shape, array.dtype)
        variable = xarrays.new_variable(dimensions, values, nodes.attributes_of(array, in_group=True))
    variable.encoding = {"chunks": array.chunks, "shards": array.shards, "zarr_format": array.metadata.zarr_format}
    return variable


def _read(root: Path) -> VariableTree:
    variables = {}
    groups = {}
    unread = []
    folders = [root]
    for folder in folders:
        group = nodes.node(folder)
        groups[nodes.key_of(folder, root)] = cf.without(group.attrs, *OWN_NAMES)
        try:
            store = _xarray_store(group, "r")
        except _REFUSALS:  # One member that zarr cannot open stops xarray, but the others can still be read.
            store = None
        members = store.members if store else {}
        for path in filter(is_store, sorted(folder.iterdir())):
            key = nodes.key_of(path, root)
            try:
                node = members[path.name] if path.name in members else nodes.node(path)
            except _REFUSALS:  # It is damaged, or of a type that zarr does not know.
                unread.append(key)
                continue
            if not nodes.is_group(node):
                variables[key] = _variable(store, path.name, node)
            elif "multiscales" in nodes.ome_attributes(node) or path.is_symlink():
                unread.append(key)
            else:
                folders.append(path)
    return VariableTree("Zarr", variables, groups, unread)


def around(array: Path, options: ReadOptions) -> tuple[VariableTree, Path]:
    """The dataset that holds an array, and its root."""
    root = array.parent
    while is_store(root.parent):
        root = root.parent
    return read_once(_read, root, options), root


def open_tree(path: Path, options: ReadOptions) -> VariableTree | None:
    """The variables of a store, if it is a group whose arrays all name their dimensions."""
    node = nodes.node(path)
    if not nodes.is_group(node) or nodes.ome_attributes(node).keys() & _OF_IMAGES:
        return None
    tree = read_once(_read, path.resolve(), options)
    are_named = all(all(xarrays.dimensions_of(variable)) for variable in tree.variables.values())
    return tree if tree.variables and are_named else None


def _as_json(attributes: Mapping[str, Any]) -> JsonObject:
    return {key: cf.plain(value) for key, value in attributes.items()}


def attributes_of(header: Header, version: int) -> JsonObject:
    """The attributes of a pooled array, with its marker as xarray spells it."""
    meta = header.meta
    attributes = _as_json(stored_attributes(header))
    if meta.nodata is None:
        return attributes
    if np.dtype(header.dtype).kind != "f":
        attributes[cf.FILL] = int(meta.nodata)
    elif version == 3:
        marker = float(np.array(meta.nodata, header.dtype))
        attributes[cf.FILL] = base64.standard_b64encode(struct.pack("<d", marker)).decode()
    elif meta.nodata == 0 or meta.flavour == "ome":  # Otherwise the array's fill value says it.
        attributes[cf.FILL] = cf.plain(meta.nodata) if math.isfinite(meta.nodata) else str(meta.nodata)
    return attributes


class _SlabWriter:
    """Takes the place of xarray's writer, which needs Dask to copy a variable in pieces."""

    def __init__(self, variable: "Variable") -> None:
        self._variable = variable

    def add(self, blank: object, target: Any, region: object = None) -> None:
        for slab, values in xarrays.slabs(self._variable, target.chunks):
            target[slab] = xarrays.as_strings(values) if values.dtype.kind == "O" else values


def _copy(store: Any, name: str, variable: "Variable") -> None:
    dtype = np.dtypes.StringDType() if variable.dtype.kind == "O" else variable.dtype
    attributes: dict[str, Any] = _as_json(cf.without(variable.attrs, cf.FILL))
    fill = variable.attrs.get(cf.FILL)
    encoding = {"chunks": xarrays.chunks_of(variable)}
    if fill is not None and dtype.kind in "iuf":
        attributes[cf.FILL] = cf.numbers_in(fill)[0]
    elif store.zarr_group.metadata.zarr_format == 2:
        attributes[cf.FILL] = fill
    else:  # xarray cannot read that attribute of text.
        encoding["fill_value"] = fill
    values = xarrays.blank(variable.shape, dtype)
    template = xarrays.library().Variable(xarrays.dimensions_of(variable), values, attributes, encoding, fastpath=True)
    store.set_variables({name: template}, check_encoding_set=(), writer=_SlabWriter(variable))


def _require_plain_path(path: str) -> None:
    """Each name of a variable or group becomes a folder, which must lie in the store and hide none of its files."""
    for name in path.split("/"):
        if name in ("", ".", "..", *METADATA) or "\\" in name or PurePath(name).drive:
            raise PoolError(f"a Zarr store cannot hold the name {path!r}", "rename it, or leave it out with --key")


class Store(ContainerSink):
    """xarray writes the variables that are copied. The pooled ones go straight into their chunks."""

    def __init__(self, result: DatasetResult, options: WriteOptions) -> None:
        for path in (*result.pooled, *result.copied, *filter(None, result.groups)):
            _require_plain_path(path)
        result.require_numbers_or_text("Zarr")
        self._result = result
        self._options = options
        self._storages = [arrays.storage_for(header, header.meta.storage, options) for header in result.pooled.values()]
        self._version = self._storages[0].version
        self.blocks = [[storage.blocks] for storage in self._storages]
        self.disk_bytes = sum(header.nbytes for header in result.pooled.values()) // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._root = path
        self._create_groups()
        self._copy_variables()
        canvases = []
        for (key, header), storage in zip(self._result.pooled.items(), self._storages, strict=True):
            attributes = attributes_of(header, self._version)
            canvases.append([arrays.create(path / key, header, storage, self._options, attributes, False, shared)])
        return canvases

    def _create_groups(self) -> None:
        """The root lists what poolcli wrote, so that a later call can tell whether it may replace the store."""
        result = self._result
        for group, attributes in result.groups.items():
            document = _as_json(attributes)
            if not group:
                inner_groups = [posixpath.join(name, "") for name in result.groups if name]
                document[OWN_ARRAYS] = [*result.pooled, *result.copied, *inner_groups]
                if attributes:
                    document[OWN_ATTRIBUTES] = list(attributes)
            chunks.create_group(self._root / group, self._version, document)

    def _copy_variables(self) -> None:
        stores = {}
        with quietly():
            for key, variable in self._result.copied.items():
                group, name = posixpath.split(key)
                if group not in stores:
                    node = nodes.library().open_group(nodes.store(self._root / group), mode="r+")
                    stores[group] = _xarray_store(node, "w-")
                chunks.require_own_folder(self._root / key)
                _copy(stores[group], name, variable)

    def finish(self) -> None:
        chunks.remove_unfinished(self._root)
        with quietly():  # xarray looks for consolidated metadata first.
            nodes.library().consolidate_metadata(nodes.store(self._root))


DATASETS = DatasetCodec(open_tree, Store)
