"""Datasets that follow each other in time, as one. Values are read from a file only when they are asked for."""

import math
import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...base.errors import PoolError, errors_about
from ..catalog import NETCDF, ZARR
from ..header import Array
from ..meaning import cf
from ..opening import detect
from ..protocol import Member, ReadOptions, Source
from ..reading import decoding
from . import netcdf, xarrays
from .results import dataset_codec
from .series_files import (
    PACKING,
    Model,
    Recount,
    Steps,
    Stored,
    along_time,
    lone_time_of,
    misfit,
    recount,
    time_of,
    with_time_axis,
)
from .sources import open_variable
from .tree import VariableTree, read_once

if TYPE_CHECKING:
    from xarray import Variable

_MOST_OPEN_FILES = 32
_OF_THE_FIRST = ("history", "time_coverage_start")
_OF_THE_LAST = ("time_coverage_end",)
_OF_ONE_FILE = ("time_coverage_duration",)


class _Order(NamedTuple):
    """For each step of the series, the number of its file and its index there."""

    files: Array
    indices: Array


def _tree_of(path: Path) -> VariableTree | None:
    file_format = detect(path, ReadOptions())
    if file_format not in (NETCDF, ZARR):
        return None
    with decoding(file_format.title):
        return dataset_codec(file_format).open(path, ReadOptions())


def _lone_date(tree: VariableTree | None) -> tuple[object, str] | None:
    """The number and the unit of a file's only date."""
    time = lone_time_of(tree) if tree else None
    if not (tree and time):
        return None
    return xarrays.read(tree.variables[time]).item(), Stored.of(tree, time).unit


def is_series(paths: Sequence[Path]) -> bool:
    """Whether the files have a time axis, or each a date. One that they share only says when a model was started."""
    with suppress(PoolError, OSError):  # Opening the stack will report what is wrong with the file.
        tree = _tree_of(paths[0])
        if tree and time_of(tree):
            return True
        date = _lone_date(tree)
        return date is not None and any(_lone_date(_tree_of(path)) != date for path in paths[1:])
    return False


def _opened(files: Sequence[Member], number: int) -> VariableTree:
    with errors_about(files[number].label):
        tree = _tree_of(files[number].path)
    if not tree:
        raise misfit(files[number].label, f"it is no dataset with a time axis, as {files[0].label} is")
    return with_time_axis(tree)


def _recounts(files: Sequence[Steps], path: str, model: Steps) -> list[Recount]:
    """How each file's numbers become those of the model. A variable that means something else is refused."""
    wanted = model.variables[path]
    recounts = []
    for file in files:
        stored = file.variables[path]
        if stored.calendar != wanted.calendar and stored.has_dates:
            raise misfit(file.name, f"its calendar is {stored.calendar}, against {wanted.calendar} in {model.name}")
        change = recount(stored, wanted)
        if change is None:
            units = [each.unit or "no unit" for each in (stored, wanted)]
            raise misfit(file.name, f"its {path} is in {units[0]}, against {units[1]} in {model.name}")
        for key in (*cf.FLAGS, *cf.other_scaling(stored.attributes), *cf.other_scaling(wanted.attributes)):
            if cf.plain(stored.attributes.get(key)) != cf.plain(wanted.attributes.get(key)):
                raise misfit(file.name, f"its {path} has other {key} than that of {model.name}")
        recounts.append(change)
    return recounts


def _order(files: Sequence[Steps], time: str) -> _Order:
    times = []
    for file, change in zip(files, _recounts(files, time, files[0]), strict=True):
        times.append(change(file.variables[time].physical(file.times[time])))
        if np.isnan(times[-1]).any():
            raise misfit(file.name, f"a step of its {time} has no value")
    values = np.concatenate(times)
    if not values.size:
        raise PoolError(f"no file has a step on its axis {time}")
    rising = np.argsort(values, kind="stable")
    numbers = np.repeat(np.arange(len(files)), list(map(len, times)))
    order = _Order(numbers[rising], np.concatenate([np.arange(len(each)) for each in times])[rising])
    values = values[rising]
    doubled = np.flatnonzero(np.isclose(values[:-1], values[1:], rtol=1e-14, atol=0))
    if doubled.size:
        earlier, later = (files[number] for number in order.files[doubled[0] : doubled[0] + 2])
        step = f"{later.times[time][order.indices[doubled[0] + 1]]} {later.variables[time].unit}".strip()
        where = f"twice in {later.name}" if earlier is later else f"in both {earlier.name} and {later.name}"
        raise PoolError(f"the step at {step} is {where}", "leave out one of the two, so that no step counts twice")
    return order


def _require_shape(files: Sequence[Steps], path: str, model: Steps, dimension: str) -> None:
    def sizes(stored: Stored) -> dict[str | None, int]:
        return {name: size for name, size in zip(stored.dimensions, stored.shape, strict=True) if name != dimension}

    for file in files:
        if path not in file.variables:
            way_out = "select the other files with --include, or a variable that all have with --key"
            raise misfit(file.name, f"it lacks the variable {path}, which {model.name} has along time", way_out)
        stored = file.variables[path]
        wanted = model.variables[path]
        if sizes(stored) != sizes(wanted):
            raise misfit(file.name, f"a step of its {path} is {sizes(stored)}, against {sizes(wanted)} in {model.name}")
        if (stored.dtype.kind in "biuf") != (wanted.dtype.kind in "biuf"):
            raise misfit(file.name, f"its {path} holds {stored.dtype}, against {wanted.dtype} in {model.name}")


@dataclass(frozen=True)
class _Joined:
    """The values of one variable."""

    path: str
    model: Stored  # With the shape and dtype of the whole.
    axis: int
    files: Sequence[Steps]
    order: _Order
    recounts: Sequence[Recount] | None  # None if the stored numbers mean the same in all files.
    tree_of: Callable[[int], VariableTree]

    def __call__(self, key: Sequence[int | slice]) -> Array:
        wanted = [np.atleast_1d(np.arange(size)[part]) for part, size in zip(key, self.model.shape, strict=True)]
        if not all(map(len, wanted)):
            values = np.empty(list(map(len, wanted)), self.model.dtype)
        else:
            values = self._gathered(wanted)
        return values[(*(slice(None) if isinstance(part, slice) else 0 for part in key), ...)]

    def _gathered(self, wanted: list[Array]) -> Array:
        axis = self.axis
        numbers, indices = (column[wanted[axis]] for column in self.order)
        starts = np.flatnonzero((np.diff(numbers) != 0) | (np.diff(indices) != 1)) + 1
        if not starts.size:
            return self._in_file(int(numbers[0]), [*wanted[:axis], indices, *wanted[axis + 1 :]])
        values = np.empty(list(map(len, wanted)), self.model.dtype)
        for start, stop in zip([0, *starts], [*starts, len(numbers)], strict=True):
            run = self._in_file(int(numbers[start]), [*wanted[:axis], indices[start:stop], *wanted[axis + 1 :]])
            values[(*[slice(None)] * axis, slice(start, stop))] = run
        return values

    def _in_file(self, number: int, wanted: Sequence[Array]) -> Array:
        """The cells at these evenly rising indices, turned to lie as those of the model do."""
        file = self.files[number]
        dimensions = self.model.dimensions
        stored = file.variables[self.path]
        is_turned = stored.dimensions != dimensions
        axes = [stored.dimensions.index(name) if is_turned else axis for axis, name in enumerate(dimensions)]
        region = [slice(0)] * len(axes)
        for axis, name, indices in zip(axes, dimensions, wanted, strict=True):
            rising = stored.shape[axis] - 1 - indices[::-1] if name in file.flipped else indices
            region[axis] = slice(int(rising[0]), int(rising[-1]) + 1, int(np.diff(rising[:2]).sum()) or 1)
        if self.path in file.times:
            values = file.times[self.path][tuple(region)]
        else:
            variable = self.tree_of(number).variables[self.path]
            with errors_about(file.name), decoding("NetCDF" if stored.is_in_netcdf else "Zarr"):
                values = xarrays.read(variable, tuple(region))
        if self.recounts:
            values = self.recounts[number](stored.physical(values))
        flipped = tuple(axis for axis, name in enumerate(dimensions) if name in file.flipped)
        return np.ascontiguousarray(np.flip(values.transpose(axes), flipped), self.model.dtype)


def _physical_dtype(each: Sequence[Stored]) -> np.dtype[Any]:
    is_scaled = any(stored.has_dates or stored.attributes.keys() & {cf.FACTOR, cf.OFFSET} for stored in each)
    return np.result_type(np.float64 if is_scaled else np.float32, *(stored.dtype for stored in each))


def _joined_variable(
    path: str, dimension: str, files: Sequence[Steps], order: _Order, tree_of: Callable[[int], VariableTree]
) -> "Variable":
    first = files[order.files[0]]
    _require_shape(files, path, next(file for file in (first, *files) if path in file.variables), dimension)
    recounts = _recounts(files, path, first)
    variable = tree_of(int(order.files[0])).variables[path]
    model = first.variables[path]
    each = [file.variables[path] for file in files]
    attributes = cf.without(variable.attrs, *cf.SUMMARIES)
    is_alike = len({stored.packing for stored in each}) == 1 and set(recounts) == {Recount()}
    takes_stored = is_alike or model.dtype.kind not in "iuf"
    if takes_stored:
        dtype = model.dtype if is_alike else np.result_type(*(stored.dtype for stored in each))
    else:
        dtype = _physical_dtype(each)
        attributes = cf.without(attributes, *PACKING) | ({} if path in first.times else {cf.FILL: dtype.type("nan")})
    axis = model.dimensions.index(dimension)
    shape = (*model.shape[:axis], len(order.files), *model.shape[axis + 1 :])
    whole = model._replace(shape=shape, dtype=dtype)
    values = _Joined(path, whole, axis, files, order, None if takes_stored else recounts, tree_of)
    encoding = dict(variable.encoding)
    chunks = [stored.chunks for stored in each if stored.chunks and stored.dimensions == model.dimensions]
    if chunks and not encoding.get("shards"):  # The largest says how much memory a read takes.
        encoding["chunks" if "chunks" in encoding else "chunksizes"] = max(chunks, key=math.prod)
    return xarrays.new_variable(model.dimensions, xarrays.lazily(values, shape, dtype), attributes, encoding)


def _common_attributes(files: Sequence[Steps], group: str, first: Steps, last: Steps) -> Mapping[str, Any]:
    """The attributes of a group that hold for the whole series."""
    common = {}
    for key, value in cf.without(first.attributes[group], *_OF_ONE_FILE).items():
        spellings = {str(cf.plain(file.attributes.get(group, {}).get(key))) for file in files}
        if key in _OF_THE_LAST and key in last.attributes.get(group, {}):
            common[key] = last.attributes[group][key]
        elif key in _OF_THE_FIRST or len(spellings) == 1:
            common[key] = value
    return common


def _joined(members: Sequence[Member], key: str | None) -> VariableTree:
    """The files joined in time. With a `key`, only that variable and those that go with it have to fit."""
    tree_of = lru_cache(_MOST_OPEN_FILES)(partial(_opened, members))
    tree = tree_of(0)
    time = time_of(tree)
    assert time
    dimension = str(tree.variables[time].dims[0])
    needed = tree.around(tree.choose(key)).variables.keys() if key else None
    wanted = [path for path in along_time(tree, time) if needed is None or path in needed]
    model = Model(members[0].label, tree, time, wanted)
    files = [model.steps_of(member.label, tree_of(number)) for number, member in enumerate(members)]
    order = _order(files, time)
    first_flipped = files[order.files[0]].flipped
    files = [file._replace(flipped=file.flipped ^ first_flipped) for file in files]
    first = files[order.files[0]]
    last = files[order.files[-1]]
    tree = tree_of(int(order.files[0]))

    variables = dict(tree.variables)
    for path in dict.fromkeys(path for file in files for path in file.variables):
        try:
            variables[path] = _joined_variable(path, dimension, files, order, tree_of)
        except PoolError:
            if needed is None or path in needed:
                raise
            variables.pop(path, None)
    dimensions = {
        path: each._replace(size=len(order.files)) if posixpath.basename(path) == dimension else each
        for path, each in tree.structure.dimensions.items()
    }
    groups = {group: _common_attributes(files, group, first, last) for group in tree.groups}
    structure = tree.structure._replace(dimensions=dimensions)
    return replace(tree, variables=variables, groups=groups, structure=structure, coordinates={})


def open_series(stack: Member, options: ReadOptions) -> VariableTree:
    """The variables of all files of a stack. A task joins them once, for all its fields."""
    return read_once(lambda _: _joined(stack.parts, stack.key), stack.path / f"series of {stack.label}", options)


def open_source(stack: Member, options: ReadOptions) -> Source:
    tree = open_series(stack, options)
    if tree.title == "NetCDF":
        return netcdf.source_in(tree, stack.key)
    return open_variable(tree, tree.choose(stack.key), is_whole_file=not stack.key)
