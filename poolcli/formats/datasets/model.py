"""The variables of a file, and which of them describe the others."""

import math
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import some_of
from ...planning.tiles import Region
from ...planning.variables import Outline
from ..contiguous import run_shape
from ..description import Coordinate, Description, Storage
from ..header import Array, Header, require_numbers
from ..meaning import cf
from ..meaning.cf import Variable
from ..protocol import ReadOptions, Source
from ..reading import View, choose_member, decoding, with_unread


class VariableSource(Source):
    def __init__(self, header: Header, kind: str, values: Any, chunks: tuple[int, ...] | None) -> None:
        size = np.dtype(header.dtype).itemsize
        super().__init__(header, chunks or run_shape(header.shape, size), math.prod(chunks or [0]) * size)
        self._kind, self._values = kind, values

    def read(self, region: Region) -> Array:
        with decoding(self._kind):
            return np.asarray(self._values[region])


def folders_of(path: str) -> list[str]:
    """The groups that hold a variable, from its own up to the root, whose path is empty."""
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


@dataclass(frozen=True)
class Dataset:
    kind: str
    variables: Mapping[str, Variable]  # By their paths.
    groups: Mapping[str, Mapping[str, Any]]  # The attributes of each.
    unread: Sequence[str] = ()
    _coordinates: dict[str, Coordinate] = field(default_factory=dict)

    def find(self, name: str, near: str) -> str | None:
        """A name means a variable in the same group, or else in the nearest one above."""
        paths = (posixpath.normpath(posixpath.join("/", folder, name)).lstrip("/") for folder in folders_of(near))
        return next((path for path in paths if path in self.variables), None)

    @cached_property
    def _unlisted(self) -> list[str]:
        """The coordinates that hold for every variable with their dimensions, whether or not that names them."""
        of_groups = (
            posixpath.join(folder, name)
            for folder, said in self.groups.items()
            for name in cf.named_by(said, "coordinates")
        )
        places = [path for path, own in self.variables.items() if cf.is_geographic(own.attributes)]
        found = [path for path in dict.fromkeys([*of_groups, *places]) if path in self.variables]
        edges = {self.bounds_of(path) for path in found}
        return [path for path in found if path not in edges] if len(found) < len(self.variables) else []

    def bounds_of(self, path: str) -> str | None:
        return self.find(cf.bounds_name(self.variables[path]), path)

    def describing(self, path: str) -> list[str]:
        """The variables that say where this one lies."""
        own = self.variables[path]
        names = [*filter(None, own.dimensions), *cf.named_by(own.attributes, "coordinates", "grid_mapping")]
        found = [self.find(name, path) for name in names]
        found += [
            other
            for other in self._unlisted
            if posixpath.dirname(other) in folders_of(path)
            and set(self.variables[other].dimensions) <= set(own.dimensions) - {None}
        ]
        return [other for other in dict.fromkeys(found) if other and other != path]

    def needed_for(self, path: str) -> list[str]:
        found = self.describing(path)
        return [*found, *filter(None, map(self.bounds_of, found))]

    @cached_property
    def members(self) -> list[str]:
        """What --key can pick."""
        others = {other for path in self.variables for other in self.needed_for(path)}
        return [path for path in self.variables if path not in others]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {path: tuple(self.variables[path].values.shape) for path in self.members}

    def choose(self, key: str | None) -> str:
        if key and key.strip("/") in self.variables:
            return key.strip("/")
        numeric = [path for path in self.members if self.variables[path].is_poolable]
        return choose_member(f"{self.kind} file", numeric or self.members, key)

    def coordinate(self, path: str) -> Coordinate:
        if path not in self._coordinates:
            edges = self.bounds_of(path)
            self._coordinates[path] = cf.coordinate(self.variables[path], self.variables[edges] if edges else None)
        return self._coordinates[path]

    def attributes_of(self, folder: str) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Those of a group that hold on any grid, and in words the others."""
        return cf.lasting({key: value for key, value in self.groups.get(folder, {}).items() if key != "coordinates"})

    def placed(self, header: Header, path: str) -> Header:
        """A variable's header with its coordinates, and with what its groups say."""
        own, meta, coordinates = self.variables[path], header.meta, []
        lost, names = list(meta.lost), list(own.dimensions)
        mappings = cf.named_by(own.attributes, "grid_mapping")[:1]
        for other in self.describing(path):
            found = self.variables[other]
            if not set(found.dimensions) <= set(names) - {None}:
                lost.append(f"the coordinate {found.name}")
                continue
            is_listed = found.name not in (*names, *mappings) or found.name in cf.named_by(
                own.attributes, "coordinates"
            )
            axes = tuple(map(names.index, found.dimensions))
            coordinates.append(self.coordinate(other)._replace(axes=axes, is_listed=is_listed))
            if (edges := self.bounds_of(other)) and not coordinates[-1].bounds:
                lost.append(f"the bounds {edges}")
        attributes: dict[str, Any] = {}
        for lasting, stale in map(self.attributes_of, reversed(folders_of(path))):
            attributes |= lasting
            lost += stale
        meta = replace(meta, name=own.name, coordinates=coordinates, lost=tuple(lost))
        if not (names and all(names)):
            return replace(header, meta=with_unread(meta, attributes, "group's attribute"))
        meta = replace(meta, axis_names=tuple(names), group_attributes=attributes)
        return replace(header, axes=cf.layout(names, coordinates), meta=meta)

    def outlines(self, headers: Mapping[str, Header]) -> dict[str, Outline]:
        """Those of the variables whose headers are given."""
        measures = (cf.named_by(own.attributes, "cell_measures") for own in self.variables.values())
        areas = {name for words in measures for name in words[1::2]}
        outlines = {}
        for path, header in headers.items():
            variable = self.variables[path]
            outlines[path] = Outline(
                dimensions=tuple(map(str, variable.dimensions)),
                layout=header.axes,
                is_flags=cf.has_flags(variable.attributes),
                is_area=variable.name in areas or variable.attributes.get("standard_name") == "cell_area",
                horizontal=header.traits.horizontal,
            )
        return outlines

    def left_out(self, key: str | None, path: str) -> tuple[str, ...]:
        """In words, what a call passes over that takes this variable for the whole file."""
        others = [] if key else [*(other for other in self.members if other != path), *self.unread]
        return (f"the other variables ({some_of(others, 8)})",) if others else ()

    def stored(self, key: str | None) -> tuple[str, Header]:
        """The variable that a call means, and its header before its values are decoded."""
        own = self.variables[path := self.choose(key)]
        require_numbers(np.dtype(own.values.dtype))
        meta = Description(
            storage=Storage(3, own.chunks) if own.chunks else None,
            compressed=bool(own.encoding.get("compression")),
            encoding=own.encoding,
            lost=self.left_out(key, path),
        )
        return path, Header(tuple(own.values.shape), np.dtype(own.values.dtype).name, meta=meta)

    def source(self, path: str, header: Header, attributes: Mapping[str, Any]) -> Source:
        own = self.variables[path]
        return View(VariableSource(header, self.kind, own.values, own.chunks), *cf.decoding(header, attributes))


def once(read: Callable[[Path], Dataset], path: Path, options: ReadOptions) -> Dataset:
    if options.opened is None:
        return read(path)
    if path not in options.opened:
        options.opened.clear()  # A stack may have more files than can be open at once.
        options.opened[path] = read(path)
    found: Dataset = options.opened[path]
    return found
