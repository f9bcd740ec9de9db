"""A result as variables, for every format that stores those."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...base.errors import PoolError
from ...planning.layout import roles
from ..catalog import Format
from ..containers import ContainerSink
from ..description import Description, Part
from ..header import Header
from ..meaning import cf
from ..protocol import Canvas, ReadOptions, Sink, WriteOptions
from .tree import Groups, Structure, VariableTree
from .xarrays import new_variable

if TYPE_CHECKING:
    from xarray import Variable

OF_A_DATASET = frozenset({Part.COORDINATES, Part.GROUP_ATTRIBUTES})

_NETCDF_NAME = re.compile(r"\w[^/\\\x00-\x1f\x7f]*(?<![ .])")  # A Zarr store can hold these too.


def _coordinate_variables(meta: Description) -> dict[str, "Variable"]:
    """The coordinates and their bounds, as variables beside the one that they describe."""
    variables = {}
    for coordinate in meta.coordinates:
        dimensions = [(meta.axis_names or ())[axis] for axis in coordinate.axes]
        attributes = dict(coordinate.attributes)
        bounds = coordinate.bounds
        if bounds:
            attributes[bounds.key] = bounds.name
            variables[bounds.name] = new_variable([*dimensions, bounds.dimension], bounds.values, bounds.attributes)
        variables[coordinate.name] = new_variable(dimensions, coordinate.values, attributes)
    return variables


def _lone_name(meta: Description) -> str:
    """A variable keeps its name. Any other array gets one that is plain, and that none of its axes has."""
    is_variable = meta.group_attributes is not None
    if is_variable and meta.name and _NETCDF_NAME.fullmatch(meta.name):
        return meta.name
    name = re.sub(r"[^\w.+@-]+", "_", meta.name or "").strip("._+@-")
    taken = [*(meta.axis_names or ()), *(coordinate.name for coordinate in meta.coordinates)]
    return name if name and (is_variable or name not in taken) else "values"


class DatasetResult(NamedTuple):
    """All that a file will hold, by its path there."""

    pooled: Mapping[str, Header]
    copied: Mapping[str, "Variable"]  # The new coordinates are among them.
    groups: Groups
    structure: Structure = Structure()
    order: Sequence[str] = ()  # That of the input's variables.

    @classmethod
    def of(cls, pooled: Mapping[str, Header], groups: Groups) -> "DatasetResult":
        coordinates = {
            posixpath.join(posixpath.dirname(path), name): variable
            for path, header in pooled.items()
            for name, variable in _coordinate_variables(header.meta).items()
        }
        return cls(pooled, coordinates, groups)

    @classmethod
    def lone(cls, header: Header) -> "DatasetResult":
        return cls.of({_lone_name(header.meta): header}, {"": header.meta.group_attributes or {}})

    def require_numbers_or_text(self, title: str) -> None:
        """Refuse the records and ragged arrays that only HDF5 can take over from HDF5."""
        for path, variable in self.copied.items():
            item_type = (variable.dtype.metadata or {}).get("vlen", str)
            if variable.dtype.kind == "V" or item_type not in (str, bytes):
                raise PoolError(f"{title} cannot hold the values of {path}", "write .h5, or choose an array with --key")


class Fitted(NamedTuple):
    """A header in the terms of a format."""

    header: Header
    converted: frozenset[Part] = frozenset()  # What has become attributes or coordinates, and so is kept.


class DatasetCodec(NamedTuple):
    open: Callable[[Path, ReadOptions], VariableTree | None]
    sink_for: Callable[[DatasetResult, WriteOptions], ContainerSink]
    fit: Callable[[Header], Fitted] = Fitted  # Each result passes through it first.


def dataset_codec(file_format: Format) -> DatasetCodec:
    codec: DatasetCodec = import_module(f"..{file_format.datasets}", __package__).DATASETS
    return codec


def with_axis_names(header: Header) -> Header:
    letters = roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
    return replace(header, meta=replace(header.meta, axis_names=header.meta.axis_names or tuple(letters) or None))


def keeps(header: Header) -> frozenset[Part]:
    """What CF's attributes hold of any array."""
    kept = {Part.AXES, Part.NODATA, Part.ATTRIBUTES, Part.CLASS_NAMES}
    if cf.has_flags(header.meta.attributes):
        kept.add(Part.LABELS)
    if len(header.meta.scales) == 1:
        kept |= {Part.SCALE, Part.UNIT}
    return frozenset(kept)


class OneVariableSink(Sink):
    """Stores one array in a container that could hold several."""

    def __init__(self, header: Header, container: ContainerSink) -> None:
        self._container = container
        self.keeps = keeps(header) | OF_A_DATASET
        self.blocks = container.blocks[0][0] or None
        self.held_bytes = container.held_bytes
        self.disk_bytes = container.disk_bytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        return self._container.open(path, shared)[0][0]

    def finish(self) -> None:
        self._container.finish()
