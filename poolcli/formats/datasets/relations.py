"""How the dimensions of a dataset depend on each other: some lie between cells, and variables count along others."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from ...planning.variables import Relations, Stagger
from ..meaning import cf
from .tree import VariableTree
from .xarrays import dimensions_of

# The dimensions that a model staggers without saying so, and those of their cells.
_STAGGERED = {
    **{f"{cells}_stag": cells for cells in ("west_east", "south_north", "bottom_top")},  # WRF
    **{f"{axis}_{point}": f"{axis}_rho" for axis in ("xi", "eta") for point in ("u", "v", "psi")},  # ROMS
    "s_w": "s_rho",
    "ilev": "lev",  # CAM
}
_SGRID = re.compile(r"(\S+)\s*:\s*(\S+)\s*\(padding\s*:\s*(\w+)\)")
_UGRID = ("node_coordinates", *(f"{part}_node_connectivity" for part in ("edge", "face", "volume", "boundary")))


def _sizes(tree: VariableTree) -> dict[str, int]:
    """The sizes of the dimensions that have one size in all groups."""
    sizes: dict[str, set[int]] = {}
    for variable in tree.variables.values():
        for name, size in zip(dimensions_of(variable), variable.shape, strict=True):
            if name:
                sizes.setdefault(name, set()).add(size)
    return {name: min(all_sizes) for name, all_sizes in sizes.items() if len(all_sizes) == 1}


def _declared(tree: VariableTree) -> Iterator[tuple[str, str, int | None]]:
    """A staggered dimension, that of its cells, and its first edge, in case that their sizes do not tell it."""
    axes = {
        str(variable.dims[0]): variable.attrs
        for path, variable in tree.variables.items()
        if variable.dims == (posixpath.basename(path),)
    }
    for name, attributes in axes.items():
        for edges in cf.named_by(attributes, "edges", "bounds"):  # One list of all edges, as Ferret and CAM have it.
            path = tree.find(edges, name)
            if path and tree.variables[path].ndim == 1:
                yield str(tree.variables[path].dims[0]), name, None
        shift = "c_grid_axis_shift"  # COMODO's
        if shift in attributes and "axis" in attributes:
            centres = [
                other for other, its in axes.items() if its.get("axis") == attributes["axis"] and shift not in its
            ]
            if len(centres) == 1:
                yield name, centres[0], int(not str(attributes[shift]).startswith("-"))
    for variable in tree.variables.values():
        for key in ("face_dimensions", "vertical_dimensions"):
            for cells, nodes, padding in _SGRID.findall(str(variable.attrs.get(key, ""))):
                yield nodes, cells, int(padding == "low")


def _staggered(tree: VariableTree) -> dict[str, Stagger]:
    sizes = _sizes(tree)
    staggered = {}
    for name, cells, first in [*((name, cells, None) for name, cells in _STAGGERED.items()), *_declared(tree)]:
        if name == cells or not {name, cells} <= sizes.keys():
            continue
        first_by_surplus: Mapping[int, int | None] = {1: 0, 0: first, -1: 1}
        if sizes[name] - sizes[cells] in first_by_surplus:
            staggered[name] = Stagger(cells, sizes[name], first_by_surplus[sizes[name] - sizes[cells]])
    return staggered


def _counted_by(tree: VariableTree, path: str) -> list[str | None]:
    """The dimensions whose cells a variable gives by their numbers."""
    variable = tree.variables[path]
    attributes = variable.attrs
    listed = cf.named_by(attributes, "compress", "sample_dimension", "instance_dimension")
    if listed:
        return [*listed, *dimensions_of(variable)]
    if posixpath.basename(path) == "sweep_start_ray_index":  # CfRadial's
        return ["time", *dimensions_of(variable)]
    if "tie_point_mapping" in attributes:
        return [*cf.named_by(attributes, "tie_point_mapping")]
    if str(attributes.get("cf_role")) == "grid_topology":  # SGRID shares words with UGRID, but counts nothing.
        return []
    parts = (tree.find(name, path) for name in cf.named_by(attributes, *_UGRID, "node_count"))
    return [name for part in parts if part for name in dimensions_of(tree.variables[part])]


def relations_of(tree: VariableTree) -> Relations:
    indexed = {name: path for path in tree.variables for name in _counted_by(tree, path) if name}
    return Relations(_staggered(tree), indexed)
