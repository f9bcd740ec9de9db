"""Spacing that a call gives in place of a file's own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ...base import units
from ...base.errors import PoolError, UsageError, listed, suggestion
from ...base.notation import positive, show_shape
from ...planning.layout import spacing_roles
from ..description import Spacing
from ..header import Header

_ROLES = {"T": "T", "Z": "Z", "D": "Z", "Y": "H", "H": "H", "X": "W", "W": "W"}
_ENTRY = re.compile(r"\s*(\w)\s*=\s*([\d.]+(?:e[-+]?\d+)?)\s*(\D*?)\s*", re.IGNORECASE)


def parse(value: str | Mapping[str, object]) -> dict[str, Spacing]:
    """Read `Z=2um,Y=0.5um,X=0.5um`, or the same as a mapping."""
    by_role: dict[str, Spacing] = {}
    entries = value.split(",") if isinstance(value, str) else [f"{axis}={step}" for axis, step in value.items()]
    for entry in entries:
        match = _ENTRY.fullmatch(entry)
        role = _ROLES.get(match[1].upper()) if match else None
        if not match or not role or role in by_role:
            raise UsageError(
                f"--spacing cannot have {entry!r}", "name each of T, Z, Y and X at most once: Z=2um,Y=0.5um,X=0.5um"
            )
        unit = units.find(match[3], role == "T")
        if not (unit or units.is_none(match[3])):
            known = [name for name in units.SHORT_NAMES if units.find(name, role == "T")]
            raise UsageError(f"--spacing cannot have the unit {match[3]!r} for {match[1]}", suggestion(match[3], known))
        by_role[role] = Spacing(float(positive("--spacing", match[2])), unit.short if unit else None)
    return by_role


def require_axes(given: Mapping[str, Spacing], shape: tuple[int, ...], layout: str) -> None:
    lacking = [{"H": "Y", "W": "X"}.get(role, role) for role in given if role not in spacing_roles(layout)]
    if lacking:
        raise PoolError(
            f"--spacing names {listed(lacking, 'and')}, but the input is {show_shape(shape)} ({layout})",
            "leave that out, or name the axes with --layout",
        )


def applied(header: Header, given: Mapping[str, Spacing], layout: str) -> Header:
    require_axes(given, header.shape, layout)
    meta = header.meta.without_world()
    sets_plane = bool(given.keys() & {"H", "W"})
    if sets_plane and meta.georeference:
        raise PoolError("the spacing of a raster is part of its georeference", "leave --spacing out, and use gdal_edit")
    if meta.extras and given.keys() & {"Z", "T"}:  # The depths and times of its planes are overruled.
        meta = replace(meta, extras=meta.extras._replace(of_planes=None, names_of_planes=()))
    spacing = dict(meta.spacing)
    for role, new in given.items():
        old = spacing.get(role)
        if old and old.is_placed:  # A position on the microscope's stage stays valid when the cell size changes.
            before, after = (units.find(axis.unit, role == "T") for axis in (old, new))
            factor = before.size / after.size if before and after else 1
            new = new._replace(origin=old.origin * factor, is_placed=True)
        spacing[role] = new
    return replace(header, meta=replace(meta, spacing=spacing, resolution=None if sets_plane else meta.resolution))


def in_one_unit(spacing: Mapping[str, Spacing]) -> dict[str, float]:
    """The spatial steps in a common unit. A step without a unit is taken to have that of the others."""
    steps = {role: axis for role, axis in spacing.items() if role in "ZHW"}
    known = {role: unit.size for role, axis in steps.items() if (unit := units.find(axis.unit, False))}
    usual = next(iter(known.values()), 1)
    return {role: abs(axis.step) * known.get(role, usual) for role, axis in steps.items()}
