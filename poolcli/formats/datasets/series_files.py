"""One file of a time series: its steps, how it stores its variables, and how it lies against the others."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...base.errors import PoolError
from ..description import Role
from ..header import Array, Header
from ..libraries import optional
from ..meaning import cf
from ..meaning.cf_values import with_meaning
from .tree import VariableTree
from .xarrays import chunks_of, dimensions_of, lazily, new_variable, read

if TYPE_CHECKING:
    from xarray import Variable

PACKING = (cf.FILL, cf.MISSING, cf.FACTOR, cf.OFFSET, "_Unsigned", *cf.RANGE, *cf.OTHER_MARKERS)
_SINCE = re.compile(r"\s*(\w+?)s?\s+since\s+(.+)", re.IGNORECASE)
_SECONDS = {
    **{"day": 86400, "d": 86400, "hour": 3600, "hr": 3600, "h": 3600, "minute": 60, "min": 60},
    **{"second": 1, "sec": 1, "s": 1, "millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9},
}
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}  # Other names for the same.
_SLACK = 0.01  # Of a cell.


class Stored(NamedTuple):
    """A variable without its values, which keeps no file open."""

    dimensions: tuple[str | None, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attributes: Mapping[str, Any]
    chunks: tuple[int, ...] | None
    is_in_netcdf: bool

    @classmethod
    def of(cls, tree: VariableTree, path: str) -> "Stored":
        variable = tree.variables[path]
        chunks = chunks_of(variable)
        is_in_netcdf = tree.title == "NetCDF"
        return cls(dimensions_of(variable), variable.shape, variable.dtype, variable.attrs, chunks, is_in_netcdf)

    @property
    def unit(self) -> str:
        return str(self.attributes.get(cf.UNIT, "")).strip()

    @property
    def calendar(self) -> str:
        name = str(self.attributes.get("calendar", "standard")).lower()
        return _CALENDARS.get(name, name)

    @property
    def has_dates(self) -> bool:
        return bool(_SINCE.fullmatch(self.unit))

    @property
    def packing(self) -> str:
        """All that says what a stored number stands for. As text, NaN equals NaN."""
        return str([self.dtype.name, *(cf.plain(self.attributes.get(key)) for key in PACKING)])

    def physical(self, values: Array) -> Array:
        """What stored numbers stand for, with NaN for missing ones."""
        header, decode = with_meaning(Header(self.shape, self.dtype.name), self.attributes)
        marker = header.meta.nodata
        if marker is None and self.is_in_netcdf and self.dtype.itemsize > 1:
            marker = optional("netCDF4", "NetCDF").default_fillvals[self.dtype.str[1:]]
        numbers = decode(values)
        physical = numbers.astype(np.float64)
        for scale in header.meta.scales:
            physical = physical * scale.factor + scale.offset
        return physical if marker is None else np.where(numbers == marker, np.nan, physical)


class Recount(NamedTuple):
    """Turns the numbers of one unit of dates into those of another."""

    old_seconds: float = 1
    shift_seconds: float = 0
    new_seconds: float = 1

    def __call__(self, numbers: Array) -> Array:
        return numbers if self == Recount() else (numbers * self.old_seconds + self.shift_seconds) / self.new_seconds


def recount(old: Stored, new: Stored) -> Recount | None:
    """How the old numbers become new ones. None if the units differ in more than how they count dates."""
    if old.unit == new.unit:
        return Recount()
    units = [match for each in (old, new) if (match := _SINCE.fullmatch(each.unit)) and match[1].lower() in _SECONDS]
    if len(units) < 2:
        return None
    cftime = optional("cftime", "joining files that count from different dates")
    try:
        old_start, new_start = (cftime.num2date(0, f"days since {unit[2]}", new.calendar) for unit in units)
    except (ValueError, TypeError):
        return None
    old_seconds, new_seconds = (_SECONDS[unit[1].lower()] for unit in units)
    return Recount(old_seconds, (old_start - new_start).total_seconds(), new_seconds)


def time_of(tree: VariableTree) -> str | None:
    """The path of the coordinate along which files of this kind follow each other."""
    ranks = {}
    for path, variable in tree.variables.items():
        if variable.ndim != 1 or variable.dtype.kind not in "iuf":
            continue
        dimension = str(variable.dims[0])
        is_its_coordinate = posixpath.basename(path) == dimension
        is_called_time = dimension.lower() in ("time", "t")
        is_time = cf.direction(variable.attrs) == "t"
        if (is_its_coordinate and (is_time or is_called_time)) or (is_time and is_called_time):
            is_unlimited = dimension in variable.encoding.get("unlimited_dims", ())
            ranks[path] = (is_called_time, is_its_coordinate, is_unlimited, variable.size)
    return max(ranks, key=ranks.__getitem__, default=None)


def lone_time_of(tree: VariableTree) -> str | None:
    """The path of the one date that holds for all cells of a file."""
    variable = tree.variables.get("time")
    return "time" if variable is not None and not variable.ndim and Stored.of(tree, "time").has_dates else None


def _as_one_step(variable: "Variable", dimension: str) -> "Variable":
    def step(key: Any) -> Array:
        return np.asarray(read(variable, key[1:])[None][key[0]])

    encoding = dict(variable.encoding)
    encoding |= {key: (1, *encoding[key]) for key in ("chunks", "chunksizes", "shards") if encoding.get(key)}
    values = lazily(step, (1, *variable.shape), variable.dtype)
    return new_variable((dimension, *dimensions_of(variable)), values, variable.attrs, encoding)


def with_time_axis(tree: VariableTree) -> VariableTree:
    """A file of one date as a series of one step. Its places and the sizes of its cells stay as they are."""
    time = None if time_of(tree) else lone_time_of(tree)
    if not time:
        return tree
    dates = [path for path in tree.variables if Stored.of(tree, path).has_dates]
    fields = [path for path in tree.members if tree.variables[path].ndim and tree.role(path) is not Role.MEASURE]
    moving = [*dates, *filter(None, map(tree.bounds_of, dates)), *fields]
    return replace(
        tree, variables={**tree.variables, **{path: _as_one_step(tree.variables[path], time) for path in moving}}
    )


class Steps(NamedTuple):
    """What the join needs to know of a file."""

    name: str
    variables: Mapping[str, Stored]  # Those along time.
    times: Mapping[str, Array]  # The stored numbers of the time coordinate and its bounds.
    attributes: Mapping[str, Mapping[str, Any]]  # Those of its groups.
    flipped: frozenset[str]  # The dimensions that run against those of the model.


def misfit(name: str, cause: str, way_out: str = "move it out, or select the others with --include") -> PoolError:
    return PoolError(f"{name} does not fit the stack: {cause}", way_out)


def along_time(tree: VariableTree, time: str) -> list[str]:
    dimension = str(tree.variables[time].dims[0])
    coordinate = tree.find(dimension, time)  # A group may have a dimension of its own under that name.
    return [
        path
        for path, variable in tree.variables.items()
        if dimension in variable.dims and tree.find(dimension, path) == coordinate
    ]


def _are_alike(values: Array, wanted: Array) -> bool:
    if values.shape != wanted.shape or "f" not in (values.dtype.kind, wanted.dtype.kind):
        return np.array_equal(values, wanted)
    if wanted.ndim == 1 and wanted.size > 1:
        return np.allclose(values, wanted, 0, _SLACK * np.nan_to_num(np.abs(np.diff(wanted))).min(), equal_nan=True)
    return np.allclose(values, wanted, 1e-6, 0, equal_nan=True)


def _places(tree: VariableTree, path: str) -> Array:
    stored = Stored.of(tree, path)
    values = read(tree.variables[path])
    return stored.physical(values) if values.dtype.kind in "iuf" else values


def _mapping_in(variable: "Variable") -> list[str]:
    """The parameters of a projection. Its names and its text can be spelled in many ways."""
    attributes = variable.attrs
    numbers = [f"{key} {number:.7g}" for key, value in attributes.items() for number in cf.numbers_in(value)]
    name = attributes.get("grid_mapping_name") or attributes.get("crs_wkt") or attributes.get("spatial_ref")
    return [str(name), *sorted(numbers)]


class Model:
    """The file against which all are compared. Only the coordinates of the `wanted` variables count."""

    def __init__(self, name: str, tree: VariableTree, time: str, wanted: list[str]) -> None:
        self.name = name
        self._tree = tree
        self._time = time
        self._places = {path: _places(tree, path) for path in self._fixed_coordinates(wanted)}

    def _fixed_coordinates(self, wanted: list[str]) -> Iterator[str]:
        """The coordinates without time. Those of dimensions come first, since they say which way the others run."""
        tree = self._tree
        moving = along_time(self._tree, self._time)
        paths = dict.fromkeys(other for path in wanted for other in tree.describing(path) if other not in moving)
        for path in sorted(paths, key=lambda path: tree.variables[path].dims != (posixpath.basename(path),)):
            if tree.variables[path].ndim or not Stored.of(tree, path).has_dates:  # Such as the start of a forecast.
                yield path

    def steps_of(self, name: str, tree: VariableTree) -> Steps:
        if self._time not in tree.variables or tree.variables[self._time].ndim != 1:
            raise misfit(name, f"it has no axis {self._time}, which {self.name} has")
        variables = {path: Stored.of(tree, path) for path in along_time(tree, self._time)}
        times = {self._time: read(tree.variables[self._time])}
        bounds = tree.bounds_of(self._time)
        if bounds in variables:
            times[bounds] = read(tree.variables[bounds])
            of_time = variables[self._time].attributes
            inherited = {key: of_time[key] for key in (cf.UNIT, "calendar") if key in of_time}
            variables[bounds] = variables[bounds]._replace(attributes={**inherited, **variables[bounds].attributes})
        return Steps(name, variables, times, tree.groups, self._flipped(name, tree))

    def _flipped(self, name: str, tree: VariableTree) -> frozenset[str]:
        """The dimensions that run the other way. A file on any other grid is refused."""
        flipped: set[str] = set()
        way_out = "put the files on one grid first, as `cdo remapcon` or gdalwarp does"
        for path, wanted in self._places.items():
            model = self._tree.variables[path]
            variable = tree.variables.get(path)
            if variable is None or set(variable.dims) != set(model.dims):
                raise misfit(name, f"it lacks the coordinate {path} of {self.name}", way_out)
            if cf.is_mapping(model.attrs):
                if _mapping_in(variable) != _mapping_in(model):
                    raise misfit(name, f"it has another coordinate system ({path}) than {self.name}", way_out)
                continue
            units = [str(each.attrs.get(cf.UNIT, "")) for each in (variable, model)]
            if all(units) and units[0] != units[1] and not cf.is_geographic(model.attrs):
                raise misfit(name, f"its {path} is in {units[0]}, against {units[1]} in {self.name}")
            values = _places(tree, path)
            if variable.dims != model.dims:
                values = values.transpose([variable.dims.index(dimension) for dimension in model.dims])
            values = np.flip(values, tuple(axis for axis, dimension in enumerate(model.dims) if dimension in flipped))
            if _are_alike(np.asarray(values), wanted):
                continue
            if model.dims != (posixpath.basename(path),) or not _are_alike(values[::-1], wanted):
                raise misfit(name, f"it has other values of the coordinate {path} than {self.name}", way_out)
            flipped.add(str(model.dims[0]))
        return frozenset(flipped)
