"""Where the cells of an array lie, however its file says so, and the one test that two grids agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.units import Length
from ..planning.layout import letters_for, spacing_roles
from .description import Coordinate, Spacing
from .georeference import Georeference
from .header import Header
from .meaning import grids
from .meaning.ome import spacing_of

_SLACK = 0.01  # Of a cell.


class Axis(NamedTuple):
    role: str  # Such as T, Z, H or W. It is empty if nothing says.
    step: Length | None  # The size of its cells, if they are even.
    stated: Spacing | None  # The spacing and origin that its file gives.
    listed: Coordinate | None  # The centre of each cell, if its file lists them.


class Grid(NamedTuple):
    axes: Sequence[Axis]
    header: Header  # With even coordinates as a spacing or a georeference.

    @classmethod
    def of(cls, header: Header, layout: str | None = None) -> "Grid":
        meta = header.meta
        names = meta.axis_names or ()
        layout = layout or header.axes or (letters_for(names, needs_plane=False) if names else None)
        roles = list(spacing_roles(layout)) if layout else [""] * len(header.shape)
        listed = {
            coordinate.axes[0]: coordinate
            for coordinate in meta.coordinates
            if len(coordinate.axes) == 1 and coordinate.name == names[coordinate.axes[0]]
        }
        even = {roles[axis]: spacing for axis, coordinate in listed.items() if (spacing := _even(coordinate))}
        if meta.georeference and meta.georeference.transform:
            for role, size in zip("WH", meta.georeference.transform.cell_size, strict=True):
                even[role] = Spacing(size, meta.georeference.unit)
        even |= spacing_of(meta)
        steps = {role: Length.of(abs(spacing.step), spacing.unit) for role, spacing in even.items()}
        metres = meta.georeference.metres_per_unit if meta.georeference else None
        if metres:
            steps |= {role: steps[role]._replace(metres=metres) for role in "HW" if role in steps}
        header = grids.as_grid(header)
        stated = header.meta.spacing
        return cls(
            [Axis(role, steps.get(role), stated.get(role), listed.get(axis)) for axis, role in enumerate(roles)], header
        )

    @property
    def steps(self) -> dict[str, Length]:
        """The size of the cells, by the role of each axis that has an even one."""
        return {axis.role: axis.step for axis in self.axes if axis.role and axis.step}

    def difference(self, other: "Grid", places: Sequence[int | None], may_be_moved: bool = False) -> str | None:
        """In words, what this grid has that shows it to lie elsewhere. What it does not say is trusted.

        `places` has the other's axis for each of these. Slices of a stack `may_be_moved`, as a stage moves them.
        """
        pairs = [(axis, other.axes[place]) for axis, place in zip(self.axes, places, strict=True) if place is not None]
        for mine, theirs in pairs:
            if not may_be_moved and mine.listed and theirs.listed and _lists_differ(mine.listed, theirs.listed):
                return f"other values of the coordinate {mine.listed.name}"
        if words := _other_georeference(self.header, other.header):
            return f"another georeference: {words}"
        for mine, theirs in pairs:
            if mine.stated and theirs.stated and not is_placeholder(mine.stated):
                if words := _other_step(mine.stated, theirs.stated):
                    return f"another spacing on {theirs.role}: {words}"
                if not may_be_moved and _origins_differ(mine.stated, theirs.stated):
                    return f"another position on {theirs.role}"
        if not may_be_moved and _worlds_differ(self.header, other.header):
            return "another orientation or position"
        return None


def _even(coordinate: Coordinate) -> Spacing | None:
    spacing = grids.even(coordinate)
    if spacing and not spacing.unit and coordinate.name.lower().startswith(("lat", "lon")):
        return spacing._replace(unit="deg")
    return spacing


def _lists_differ(mine: Coordinate, theirs: Coordinate) -> bool:
    if mine.name != theirs.name or mine.values.shape != theirs.values.shape or theirs.values.dtype.kind not in "iuf":
        return False
    if mine.values.dtype.kind not in "iuf":
        return True
    slack = _SLACK * np.abs(np.diff(theirs.values.astype(np.float64))).min(initial=math.inf)
    return not np.allclose(mine.values, theirs.values, 0, slack, equal_nan=True)


def systems_differ(mine: Georeference, theirs: Georeference) -> bool:
    """Those of one name are the same, however they are written. An unstated one is only in degrees or not."""
    if mine.wkt and theirs.wkt:
        return bool(mine.system != theirs.system and mine.crs != theirs.crs)
    return mine.is_geographic != theirs.is_geographic


def other_system(header: Header, other: Header) -> str | None:
    """The names of both coordinate systems, if they differ."""
    mine, theirs = header.meta.georeference, other.meta.georeference
    if not (mine and theirs and (mine.wkt or mine.is_in_degrees) and (theirs.wkt or theirs.is_in_degrees)):
        return None
    return f"{mine.crs or 'degrees'}, and not {theirs.crs or 'degrees'}" if systems_differ(mine, theirs) else None


def _other_georeference(header: Header, other: Header) -> str | None:
    mine, theirs = header.meta.georeference, other.meta.georeference
    if not (mine and theirs):
        return None
    if systems := other_system(header, other):
        return systems
    if not (mine.transform and theirs.transform):
        return None
    side = max(other.shape)
    for corner in ((0, 0), (side, 0), (0, side)):
        here, there = mine.transform.at(*corner), theirs.transform.at(*corner)
        if math.hypot(here.x - there.x, here.y - there.y) > _SLACK * min(theirs.transform.cell_size):
            return f"the transform {tuple(mine.transform)}, and not {tuple(theirs.transform)}"
    return None


def is_placeholder(spacing: Spacing) -> bool:
    """Many writers state a step of 1 where they know none."""
    return spacing.step == 1 and not spacing.is_placed and not Length.of(1, spacing.unit).unit


def _other_step(mine: Spacing, theirs: Spacing) -> str | None:
    size = Length.of(mine.step, mine.unit)
    wanted = Length.of(theirs.step, theirs.unit)
    ratio = size.over(wanted) if wanted.unit else size.size / wanted.size
    if wanted == Length(1) or (ratio and math.isclose(ratio, 1, rel_tol=_SLACK / 10)):
        return None
    return f"{size}, and not {wanted}"


def _origins_differ(mine: Spacing, theirs: Spacing) -> bool:
    return mine.is_placed and theirs.is_placed and abs(mine.origin / mine.step - theirs.origin / theirs.step) > 0.5


def _worlds_differ(header: Header, other: Header) -> bool:
    mine, theirs = header.meta.world, other.meta.world
    if not (mine and theirs and mine.affine and theirs.affine):
        return False
    return not np.allclose(mine.affine, theirs.affine, 1e-4, 1e-3)
