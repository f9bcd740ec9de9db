"""The arrays of an HDF5 file as xarray's variables. xarray has no backend for arrays without dimensions."""

import json
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...base.errors import PoolError, some_of
from ...planning.layout import letters_for
from ...planning.tiles import Region
from ..catalog import HDF5
from ..meaning import cf
from . import elsewhere, hdf5_nodes, odim, xarrays
from .elsewhere import library
from .followers import FOLLOWS, Holds
from .hdf5_nodes import Nodes
from .hdf5_roles import Roles
from .tree import Groups, VariableTree

if TYPE_CHECKING:
    from xarray import Variable

AXIS_TAGS = "axistags"  # ilastik's.
STORED_AS = "stored_as"  # The key of an `Origin` in the encoding of a variable or of a header.
# The names for a scale and an offset whose rule is known to be CF's.
SCALINGS = ((cf.FACTOR, cf.OFFSET), ("ScaleFactor", "Offset"), ("Slope", "Intercept"))


class Origin(NamedTuple):
    """Where an array was read. An HDF5 result takes from there all that only HDF5 can say."""

    path: Path
    key: str
    is_whole_file: bool = False


@dataclass(frozen=True)
class Hdf5Tree(VariableTree):
    pooled: Collection[str] = ()  # A call on the whole file copies the other arrays.
    signals: Sequence[str] = ()  # Those that the file declares to be its data.
    links: Collection[str] = ()  # What is unread, but an HDF5 result keeps. Arrays of types that NumPy lacks count too.
    broken_links: Sequence[str] = ()
    referred: Mapping[str, Sequence[str]] = field(default_factory=dict)  # What each array's attributes point to.

    def attendants(self, path: str) -> list[str]:
        """The arrays that are of use only with this one, and are not its coordinates."""
        referred = [other for other in self.referred.get(path, ()) if other != path and other not in self.pooled]
        return [*self._followers.get(path, ()), *referred]

    @cached_property
    def _followers(self) -> dict[str, list[str]]:
        by_leader: dict[str, list[str]] = {}
        for path, variable in self.variables.items():
            if FOLLOWS in variable.encoding:
                by_leader.setdefault(variable.encoding[FOLLOWS].leader, []).append(path)
        return by_leader

    @cached_property
    def members(self) -> list[str]:
        serving = {other for path in self.variables for other in (*self.needed_for(path), *self.attendants(path))}
        return [path for path in self.variables if path not in serving]

    def choose(self, key: str | None) -> str:
        if self.unread and not self.variables:
            raise PoolError("the HDF5 file holds no array of plain numbers", f"it has only {some_of(self.unread, 8)}")
        return self.signals[0] if key is None and len(self.signals) == 1 else super().choose(key)


class _Values:
    """The values of an array. Raw bytes in other files are looked for only once they are read."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @cached_property
    def _readable(self) -> Any:
        return elsewhere.readable(self._array)

    def read(self, region: Region) -> Any:
        return np.asarray(self._readable[region or ...])


def axis_tags(text: Any) -> list[dict[str, Any]]:
    try:
        return [{**axis, "key": str(axis["key"])} for axis in json.loads(text)["axes"]]
    except (KeyError, TypeError, ValueError):
        return []


def _dimensions(nodes: Nodes, path: str, array: Any, attributes: Mapping[str, Any]) -> list[str | None]:
    tags = [axis["key"] for axis in axis_tags(attributes.get(AXIS_TAGS))]
    listed = attributes["DimensionNames"].split(",") if isinstance(attributes.get("DimensionNames"), str) else []
    for names in (tags, listed):
        if len(names) == array.ndim:
            return list(names)
    if attributes.get("CLASS") == "DIMENSION_SCALE" and array.ndim == 1:
        return [posixpath.basename(path)]
    labels = hdf5_nodes.labels_of(array)
    by_scale: list[str | None] = []
    for label, length, scales in zip(labels, array.shape, nodes.scales(array), strict=True):
        fitting = (posixpath.basename(scale) for scale in scales if nodes.by_path[scale].shape == (length,))
        by_scale.append(next(fitting, label or None))
    # SVI's labels say what the axes mean, and the names of its scales do not.
    return list(labels) if all(labels) and labels[0].isupper() and letters_for(labels) else by_scale


def scaling_names(attributes: Mapping[str, Any]) -> tuple[str, str]:
    """The names under which an array states its scale and its offset."""
    usable = {key for key, value in attributes.items() if len(cf.numbers_in(value)) == 1}
    is_cf = not attributes.keys().isdisjoint(SCALINGS[0])
    return next((names for names in SCALINGS if not is_cf and usable.issuperset(names)), SCALINGS[0])


def _in_cf_terms(path: str, array: Any, stated: Mapping[str, Any], groups: Groups) -> dict[str, Any]:
    is_scale = stated.get("CLASS") == "DIMENSION_SCALE"
    attributes = cf.without(stated, "CLASS", *["NAME"] * is_scale)
    if len(axis_tags(stated.get(AXIS_TAGS))) == array.ndim:
        attributes.pop(AXIS_TAGS, None)
    cf_names = dict(zip(scaling_names(stated), SCALINGS[0], strict=True))
    attributes = {cf_names.get(key, key): value for key, value in attributes.items()}
    codes = library().check_enum_dtype(array.dtype)
    if codes:
        attributes = cf.flags_of_enum(codes, array.dtype) | attributes
    return odim.in_cf_terms(path, groups) | attributes if odim.is_data(path, groups) else attributes


def _encoding(array: Any) -> dict[str, Any]:
    return {
        "compression": "zlib" if array.compression else None,
        "complevel": array.compression_opts if array.compression == "gzip" else 1,
        "shuffle": array.shuffle,
        "fletcher32": array.fletcher32,
        "chunksizes": array.chunks,
    }


def _follow_scales(nodes: Nodes, roles: Roles, tree: VariableTree, arrays: Mapping[str, Any]) -> None:
    """A scale that is no coordinate, such as SVI's one number for the size of a voxel, moves all the same."""
    for path, array in arrays.items():
        for axis, scales in enumerate(nodes.scales(array)):
            for scale in scales:
                if scale in arrays and scale not in tree.describing(path):
                    roles.follow(scale, path, [axis], Holds.PLACES if arrays[scale].ndim else Holds.STEP)


def _referred(nodes: Nodes, array: Any) -> list[str]:
    names = (name for name in array.attrs if hdf5_nodes.is_reference(hdf5_nodes.dtype_of(array.attrs.get_id(name))))
    return [target for name in names for target in nodes.targets(array, name) if target]


def read_tree(path: Path, linked_key: str | None = None) -> Hdf5Tree:
    """All arrays and groups. `linked_key` is another path to an array, under which it is wanted too."""
    nodes = Nodes(path)
    arrays = {key: array for key, array in nodes.arrays.items() if hdf5_nodes.is_plain(array)}
    stated = {key: nodes.attributes(node) for key, node in (nodes.groups | arrays).items()}
    groups = {key: stated[key] for key in nodes.groups}
    roles = Roles(nodes, stated, {key: array.shape for key, array in arrays.items()})

    def variable(key: str, first_path: str) -> "Variable":
        array = arrays[first_path]
        dimensions = _dimensions(nodes, key, array, stated[first_path])
        values = xarrays.lazily(_Values(array).read, array.shape, array.dtype)
        attributes = _in_cf_terms(key, array, stated[first_path], groups)
        return xarrays.new_variable(dimensions, values, attributes, {**_encoding(array), STORED_AS: Origin(path, key)})

    variables = {key: variable(key, key) for key in arrays}
    _follow_scales(nodes, roles, VariableTree(HDF5.title, variables, groups), arrays)
    linked_path = None
    if linked_key and nodes.file.get(linked_key, getlink=True) is not None:
        elsewhere.Trail().follow(nodes.file, linked_key)
        linked_path = nodes.first_path(linked_key)
    if linked_key and linked_path in arrays:
        variables[linked_key.strip("/")] = variable(linked_key.strip("/"), linked_path)
    for key, follower in roles.followers.items():
        leader = linked_key.strip("/") if linked_key and follower.leader == linked_path else follower.leader
        variables[key].encoding[FOLLOWS] = follower._replace(leader=leader)

    dtypes = {key: hdf5_nodes.dtype_of(array.id) for key, array in nodes.arrays.items() if key not in arrays}
    void = [
        key for key, dtype in dtypes.items() if hdf5_nodes.has_references(dtype) and not hdf5_nodes.is_reference(dtype)
    ]
    links = [*(key for key in dtypes if key not in void), *nodes.soft_links, *nodes.aliases]
    void += [f"{key}@{name}" for key, node in nodes.by_path.items() for name in hdf5_nodes.stale_attributes(node)]
    return Hdf5Tree(
        HDF5.title,
        variables,
        groups,
        unread=[*void, *links, *nodes.broken_links, *nodes.foreign_links],
        pooled=roles.pooled - roles.followers.keys(),
        signals=roles.signals,
        links=set(links),
        broken_links=nodes.broken_links,
        referred={key: [each for each in _referred(nodes, array) if each in arrays] for key, array in arrays.items()},
    )
