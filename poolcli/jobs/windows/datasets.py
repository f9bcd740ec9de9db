"""The windows that the variables of a dataset share, by the names of their dimensions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...base.errors import PoolError, errors_about
from ...formats.datasets.assembling import NewGrid
from ...formats.description import Coordinate
from ...formats.header import Array, Header
from ...formats.protocol import Source
from ...formats.variables import Variables
from ...planning import variables as planning
from ...planning.operations import Operation
from ...planning.plan import Plan
from ...planning.settings import Settings
from ...planning.tiles import Region
from ...planning.variables import Outline, Relations
from ...planning.windows import Horizontal, Windows
from ..coordinates import moved, picked


class _Faces(Source):
    """The cells of a source at some indices of one axis."""

    def __init__(self, stored: Source, axis: int, indices: Sequence[int]) -> None:
        header = stored.header
        shape = (*header.shape[:axis], len(indices), *header.shape[axis + 1 :])
        coordinates = [picked(coordinate, axis, indices) for coordinate in header.meta.coordinates]
        header = replace(header, shape=shape, meta=replace(header.meta, coordinates=coordinates))
        super().__init__(header, stored.chunks and tuple(map(min, stored.chunks, shape)), stored.least_bytes)
        self._stored = stored
        self._axis = axis
        self._indices = np.array(indices)

    def read(self, region: Region) -> Array:
        axis = self._axis
        indices = self._indices[region[axis]]
        # The cells between the faces are read too, so each read spans no more than the region or a chunk.
        reach = max(len(indices), self._stored.chunks[axis] if self._stored.chunks else 1)
        parts = []
        breaks = (np.diff(indices // reach) != 0) | (np.diff(indices) < 0)
        for run in np.split(indices, np.flatnonzero(breaks) + 1):
            span = slice(int(run[0]), int(run[-1]) + 1)
            parts.append(self._stored.read((*region[:axis], span, *region[axis + 1 :])).take(run - run[0], axis))
        values = np.concatenate([np.asarray(part) for part in parts], axis)
        if not self.header.meta.mask:
            return values
        return np.ma.MaskedArray(values, np.concatenate([np.ma.getmaskarray(part) for part in parts], axis))


class SharedWindows:
    """`pooled` has each pooled dimension's place among the values per axis, and `plan` plans one variable."""

    def __init__(
        self,
        settings: Settings,
        overrules: Mapping[str, Operation],
        outlines: Mapping[str, Outline],
        relations: Relations,
        pooled: Mapping[str, int],
        plan: Callable[[str, Settings], Plan],
    ) -> None:
        self.outlines = outlines
        by_variable = partial(planning.settings_by_variable, settings, overrules, outlines, relations=relations)
        followers = {
            name: stagger
            for name, stagger in relations.staggered.items()
            if stagger.cells in pooled and name not in (settings.names or ())
        }
        pooled = {name: place for name, place in pooled.items() if name not in followers}
        self.settings = by_variable(pooled)
        self.faces: dict[str, list[int]] = {}
        for name, stagger in followers.items():
            key = next(key for key in self.settings if stagger.cells in outlines[key].dimensions)
            with errors_about(key):
                windows = plan(key, self.settings[key]).windows[outlines[key].dimensions.index(stagger.cells)]
            faces = stagger.faces(windows)
            if stagger.first is None or windows.stride == 1 or _is_global(settings, windows):
                pooled[name] = pooled[stagger.cells]  # The same windows keep it in step with its cells.
            elif faces:
                self.faces[name] = faces
            elif any(name in outline.dimensions and len(outline.shape) > 1 for outline in outlines.values()):
                raise PoolError(
                    f"{name} lies on the edges of the cells of {stagger.cells}, and these windows share no edges",
                    "pool in two or more whole blocks, as -k 2 does, or choose one variable with --key",
                )
        if followers:
            self.settings = by_variable(pooled)

    def faces_of(self, key: str) -> dict[int, list[int]]:
        """The indices that stay of each staggered axis of a variable."""
        names = self.outlines[key].dimensions
        return {axis: self.faces[name] for axis, name in enumerate(names) if name in self.faces}


def _is_global(settings: Settings, windows: Windows) -> bool:
    return bool(settings.size) and windows.count == 1


def on_faces(source: Source, faces: Mapping[int, Sequence[int]]) -> Source:
    for axis, indices in faces.items():
        source = _Faces(source, axis, indices)
    return source


def new_grid(plans: Sequence[tuple[Header, Plan]], variables: Variables) -> NewGrid:
    """What these plans do to the dimensions, which the variables without a plan must follow."""
    windows: dict[str, Windows] = {}
    poles: dict[str, float] = {}
    for header, plan in plans:
        names = header.meta.axis_names or [None] * len(header.shape)
        windows |= {name: w for name, w in zip(names, plan.windows, strict=True) if name and not w.is_identity}
        poles |= {str(names[axis]): pole for axis, pole in plan.settings.horizontal}
    relations = variables.relations
    name = next(filter(relations.indexed.__contains__, windows), None)
    if name:
        raise PoolError(
            f"the variable {relations.indexed[name]} gives cells by their numbers, which pooling {name} would change",
            "pool other axes, or with --key a variable that can do without it",
        )
    changed = set(windows)
    faces = {}
    for name, stagger in relations.staggered.items():
        if stagger.cells in windows and name not in windows:
            changed.add(name)
            if stagger.first is None:
                windows[name] = windows[stagger.cells]
            elif indices := stagger.faces(windows[stagger.cells]):
                faces[name] = indices

    def move(coordinate: Coordinate, dimensions: Sequence[str]) -> Coordinate | None:
        coordinate = coordinate._replace(axes=tuple(range(len(dimensions))))
        along = []
        for axis, name in enumerate(dimensions):
            if name in faces:
                coordinate = picked(coordinate, axis, faces[name])
            length = coordinate.values.shape[axis]
            along.append(windows.get(name, Windows(length, length)))
            if along[-1].length != length or name in changed - windows.keys() - faces.keys():
                return None
        horizontal = [Horizontal(axis, poles[name]) for axis, name in enumerate(dimensions) if name in poles]
        return moved(coordinate, along, horizontal)

    return NewGrid(changed, faces, move)
