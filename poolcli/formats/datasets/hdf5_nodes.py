"""What an HDF5 file consists of: its groups and arrays, the links to them, and their attributes."""

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..meaning import cf
from . import elsewhere
from .elsewhere import library

LABELS = "DIMENSION_LABELS"
SCALES = "DIMENSION_LIST"
# They tie the dimensions of one file together, so a result has its own.
OF_THE_DIMENSIONS = (LABELS, SCALES, "REFERENCE_LIST", "_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid")


def dtype_of(identifier: Any) -> np.dtype[Any] | None:
    """The dtype of an array's or attribute's `id`. NumPy has none for some, such as integers of 128 bits."""
    try:
        dtype: np.dtype[Any] = identifier.dtype
    except (TypeError, ValueError):
        return None
    return dtype


def is_reference(dtype: np.dtype[Any] | None) -> bool:
    """Whether each value points to a whole group or array, and so can point to that of a result."""
    return dtype is not None and library().check_ref_dtype(dtype) is library().Reference


def has_references(dtype: np.dtype[Any] | None) -> bool:
    if dtype is None:
        return False
    item = library().check_vlen_dtype(dtype)
    parts = [field[0].base for field in (dtype.fields or {}).values()] + [item] * isinstance(item, np.dtype)
    return library().check_ref_dtype(dtype.base) is not None or any(map(has_references, parts))


def is_plain(array: Any) -> bool:
    """Whether the values of an array mean the same in any format."""
    dtype = dtype_of(array.id)
    if array.shape is None or dtype is None or dtype.shape or has_references(dtype):
        return False
    h5t = library().h5t
    stored_type = array.id.get_type()
    if stored_type.get_class() != h5t.BITFIELD:
        return True
    # h5py gives some bit fields a dtype to which HDF5 cannot convert them.
    return bool(h5t.find(stored_type, h5t.py_create(dtype)))


class Nodes:
    """All that can be reached in a file, in its order. Each group or array counts once, under its first path."""

    def __init__(self, path: Path) -> None:
        self.file = elsewhere.open_file(path)
        self.by_path: dict[str, Any] = {"": self.file["/"]}
        self.paths: list[str] = []  # Those of the links too.
        self.soft_links: dict[str, str] = {}
        self.aliases: dict[str, str] = {}  # The first path, by each other one.
        self.broken_links: list[str] = []
        self.foreign_links: list[str] = []  # Only the program that defined their kind can follow them.
        self._first_paths = {self.by_path[""]: ""}
        self._visit(self.file, "", is_local=True)

    def _visit(self, group: Any, folder: str, is_local: bool) -> None:
        h5py = library()
        for name in group:
            path = posixpath.join(folder, name)
            self.paths.append(path)
            try:
                link = group.get(name, getlink=True)
            except TypeError:
                self.foreign_links.append(path)
                continue
            if isinstance(link, h5py.SoftLink) and is_local:  # One in another file names a path of that file.
                self.soft_links[path] = link.path
                continue
            node = self._opened(group, name)
            if node is None:
                self.broken_links.append(path)
            elif node in self._first_paths:
                self.aliases[path] = self._first_paths[node]
            else:
                self._first_paths[node] = path
                self.by_path[path] = node
                if isinstance(node, h5py.Group):
                    self._visit(node, path, is_local and not isinstance(link, h5py.ExternalLink))

    @staticmethod
    def _opened(group: Any, name: str) -> Any:
        try:
            return group.get(name)
        except (OSError, RuntimeError):
            if isinstance(group.get(name, getlink=True), library().HardLink):
                raise
            return None

    @property
    def groups(self) -> dict[str, Any]:
        return {path: node for path, node in self.by_path.items() if isinstance(node, library().Group)}

    @property
    def arrays(self) -> dict[str, Any]:
        return {path: node for path, node in self.by_path.items() if isinstance(node, library().Dataset)}

    def first_path(self, path: str) -> str | None:
        """The first path of the group or array that any path leads to."""
        if path in self.by_path:
            return path
        with suppress(KeyError, OSError, RuntimeError, ValueError):
            return self._first_paths.get(self.file[path])
        return None

    def target(self, holder: Any, reference: Any) -> str | None:
        """The path of what a reference in an array or its attributes points to."""
        with suppress(KeyError, OSError, RuntimeError, ValueError):
            return self._first_paths.get(holder.file[reference])
        return None

    def targets(self, holder: Any, name: str) -> list[str | None]:
        """The paths that an attribute of references points to."""
        return [self.target(holder, reference) for reference in np.ravel(holder.attrs[name])]

    def scales(self, array: Any) -> list[list[str]]:
        """The paths of each axis's scales. h5py's own `dims` would keep the file of an image open for good."""
        listed = array.attrs.get(SCALES, ())
        if len(listed) != array.ndim:
            return [[] for _ in range(array.ndim)]
        return [list(filter(None, (self.target(array, each) for each in references))) for references in listed]

    def _value(self, node: Any, name: str) -> Any:
        if is_reference(dtype_of(node.attrs.get_id(name))):
            value = [f"/{path}" if path is not None else "" for path in self.targets(node, name)]
        else:
            value = node.attrs[name]
            if isinstance(value, library().Empty):
                return ""
            dtype_kind = np.asarray(value).dtype.kind
            if dtype_kind in "biuf":
                return value
            value = cf.plain(np.asarray(value).astype(str) if dtype_kind == "c" else value)
        is_one_text = isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)
        return value[0] if is_one_text else value

    def attributes(self, node: Any) -> dict[str, Any]:
        """The attributes that any format can take. A reference is given as the path of its target."""
        attributes = {}
        for name in node.attrs:
            dtype = dtype_of(node.attrs.get_id(name))
            if name in OF_THE_DIMENSIONS or dtype is None or (has_references(dtype) and not is_reference(dtype)):
                continue
            with suppress(OSError, TypeError):  # NumPy cannot hold some that HDF5 can copy.
                attributes[name] = self._value(node, name)
        return attributes


def labels_of(array: Any) -> list[str]:
    labels = cf.plain(np.ravel(array.attrs.get(LABELS, ())))
    return [label or "" for label in labels] if len(labels) == array.ndim else [""] * array.ndim


def stale_attributes(node: Any) -> list[str]:
    """The attributes that point to a part of an array, or from within a record. A result cannot keep them."""
    dtypes = {name: dtype_of(node.attrs.get_id(name)) for name in node.attrs if name not in OF_THE_DIMENSIONS}
    return [name for name, dtype in dtypes.items() if has_references(dtype) and not is_reference(dtype)]
