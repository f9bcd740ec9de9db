"""Writing an HDF5 file. If its arrays came from one, it gets the types, links and order of that one."""

import io
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..header import Header
from ..meaning import cf
from . import hdf5_attributes, hdf5_nodes, odim, xarrays
from .elsewhere import library
from .hdf5_nodes import Nodes
from .hdf5_tree import AXIS_TAGS, STORED_AS, Origin
from .tree import Groups, groups_above

if TYPE_CHECKING:
    from xarray import Variable

_LARGEST_PLAIN_ATTRIBUTE = 60_000  # In bytes. A larger one needs the newer kind of header, which tracks the order.


class _PatientFile(io.FileIO):
    """HDF5 crashes if it cannot flush a file that it closes. So it never learns of a failure, and we raise that."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and not self.failure:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    def require_sound(self) -> None:
        if self.failure:
            raise self.failure


def _tracks_order(original: Any) -> bool:
    if original is None:
        return False
    properties = original.id.get_create_plist()
    is_group = isinstance(original, library().Group)
    if properties.get_attr_creation_order() or (is_group and properties.get_link_creation_order()):
        return True
    attributes = map(original.attrs.get_id, original.attrs)
    sizes = (each.get_space().get_simple_extent_npoints() * each.get_type().get_size() for each in attributes)
    return any(size > _LARGEST_PLAIN_ATTRIBUTE for size in sizes)


@contextmanager
def _created(path: Path, source: Nodes | None) -> Iterator[tuple[Any, _PatientFile]]:
    preamble_bytes = source.file.userblock_size if source else 0  # MATLAB knows its files by what precedes HDF5's part.
    tracks_order = _tracks_order(source.by_path[""] if source else None)
    with _PatientFile(path, "w+") as raw:
        try:
            with library().File(
                raw, "w", track_order=tracks_order, userblock_size=preamble_bytes, rdcc_nbytes=0
            ) as file:
                yield file, raw
            if source and preamble_bytes:
                raw.seek(0)
                with Path(source.file.filename).open("rb") as original:
                    raw.write(original.read(preamble_bytes))
        finally:
            raw.require_sound()


def _storage(variable: "Variable", original: Any) -> dict[str, Any]:
    """The keywords with which h5py creates an array."""
    encoding = variable.encoding
    is_compressed = bool(encoding.get("compression")) and variable.ndim > 0
    has_own_type = variable.dtype.kind not in "OUT" or "vlen" in (variable.dtype.metadata or {})
    chunks = xarrays.chunks_of(variable) if variable.size else None
    storage = {
        "dtype": variable.dtype if has_own_type else library().string_dtype(),
        "chunks": chunks and tuple(map(min, chunks, variable.shape)),  # Those of an array that can grow may be larger.
        "compression": min(encoding.get("complevel", 1), 9) if is_compressed else None,
        "shuffle": bool(chunks and encoding.get("shuffle")),
        "fletcher32": bool(chunks and encoding.get("fletcher32")) and has_own_type,
        "track_order": _tracks_order(original),
    }
    if original is None:
        return storage
    is_enum = library().check_enum_dtype(original.dtype) is not None
    is_same_type = original.dtype.name == variable.dtype.name and variable.dtype.kind in "biuf"
    if is_same_type and (cf.has_flags(variable.attrs) or not is_enum):
        storage["dtype"] = original.dtype
        if original.id.get_create_plist().fill_value_defined() == library().h5d.FILL_VALUE_USER_DEFINED:
            storage["fillvalue"] = original.fillvalue
    if chunks and original.ndim == variable.ndim and None in original.maxshape:
        limits = zip(original.maxshape, variable.shape, strict=True)
        storage["maxshape"] = tuple(None if limit is None else length for limit, length in limits)
    return storage


class _Writer:
    def __init__(
        self, file: Any, raw: _PatientFile, source: Nodes | None, results: Mapping[str, Header], groups: Groups
    ) -> None:
        self._file = file
        self._raw = raw
        self._source = source
        self._results = results
        self._groups = groups
        self._attributes = {path: dict(attributes) for path, attributes in groups.items()}  # Of all that is made.

    def _original(self, path: str) -> Any:
        first_path = self._source.first_path(path) if self._source else None
        return None if self._source is None or first_path is None else self._source.by_path[first_path]

    def _original_array(self, path: str) -> Any:
        original = self._original(path)
        return original if isinstance(original, library().Dataset) and hdf5_nodes.is_plain(original) else None

    def _keeps_axes(self, path: str, variable: "Variable") -> bool:
        """Whether an array has the axes of its original, in their order."""
        original = self._original_array(path)
        changes = self._results[path].meta.changes if path in self._results else ()
        is_in_order = all(change.position == axis for axis, change in enumerate(changes))
        return original is not None and original.ndim == variable.ndim and is_in_order

    def add_group(self, path: str) -> None:
        if path and path not in self._file:
            self.add_group(posixpath.dirname(path))
            self._file.create_group(path, track_order=_tracks_order(self._original(path)))

    def add_copy(self, path: str) -> None:
        """An array or a named type as it is stored."""
        assert self._source
        original = self._original(path)
        self.add_group(posixpath.dirname(path))
        if hdf5_nodes.is_reference(hdf5_nodes.dtype_of(original.id)) and isinstance(original, library().Dataset):
            self._file.create_dataset(path, original.shape, original.dtype)
        else:
            self._file.copy(original, path, without_attrs=True)
        self._attributes[path] = self._source.attributes(original)
        self._raw.require_sound()

    def add_array(self, path: str, variable: "Variable") -> None:
        original = self._original_array(path)
        is_unchanged = original is not None and path not in self._results and STORED_AS in variable.encoding
        if is_unchanged and not (original.is_virtual or original.external or _tracks_order(original)):
            self.add_copy(path)
            return
        self.add_group(posixpath.dirname(path))
        array = self._file.create_dataset(path, variable.shape, **_storage(variable, original))
        self._attributes[path] = self._restated(path, variable, array)
        is_text = variable.dtype.kind in "OUT" and "vlen" not in (variable.dtype.metadata or {})
        undetected = None
        if path in self._results and odim.is_data(path, self._groups) and self._keeps_axes(path, variable):
            undetected = odim.Undetected(path, self._groups, variable.attrs, original)
        for region, values in xarrays.slabs(variable, array.chunks):
            if undetected:
                values = undetected.restored(values, region, self._results[path].meta.changes)
            array[region] = xarrays.as_strings(values) if is_text else values
            self._raw.require_sound()

    def _restated(self, path: str, variable: "Variable", array: Any) -> dict[str, Any]:
        """The attributes of an array in the conventions of its input."""
        original = self._original_array(path)
        attributes = dict(variable.attrs)
        if original is None or self._source is None:
            return attributes
        stated = self._source.attributes(original)
        unstated: tuple[str, ...] = cf.FLAGS if library().check_enum_dtype(array.dtype) else ()
        if odim.is_data(path, self._groups):
            unstated += (cf.FACTOR, cf.OFFSET, cf.FILL, cf.MISSING)
            what = odim.changed_what(path, self._groups, attributes)
            if what and path in self._results:
                folder = posixpath.join(posixpath.dirname(path), "what")
                self.add_group(folder)
                self._attributes.setdefault(folder, {}).update(what)
        attributes = cf.without(attributes, *(name for name in unstated if name not in stated))
        changes = self._results[path].meta.changes if path in self._results else ()
        return hdf5_attributes.in_terms_of(stated, attributes, xarrays.dimensions_of(variable), changes)

    def add_structure(self, path: str) -> None:
        """What the input has at a path that is neither a group nor a variable."""
        assert self._source
        first_path = self._source.aliases.get(path)
        if path in self._source.soft_links:
            self._file[path] = library().SoftLink(self._source.soft_links[path])
        elif first_path is not None:
            if f"/{first_path}" in self._file:
                self._file[path] = self._file[f"/{first_path}"]
        elif path in self._source.by_path:
            original = self._source.by_path[path]
            dtype = hdf5_nodes.dtype_of(original.id)
            is_left_out = isinstance(original, library().Dataset) and hdf5_nodes.is_plain(original)
            if not is_left_out and (hdf5_nodes.is_reference(dtype) or not hdf5_nodes.has_references(dtype)):
                self.add_copy(path)

    def add_dimensions(self, variables: Mapping[str, "Variable"]) -> None:
        """Label each axis and attach its scales: those of the input, or else the coordinate of its name."""
        coordinates = {
            path for path, each in variables.items() if xarrays.dimensions_of(each) == (posixpath.basename(path),)
        }
        new_coordinates = {path for path in coordinates if self._original_array(path) is None}
        for path in new_coordinates:
            self._file[path].make_scale(posixpath.basename(path))
        for path, variable in variables.items():
            if path in new_coordinates:
                continue
            names = list(xarrays.dimensions_of(variable))
            nearby = [[posixpath.join(group, name or "") for group in groups_above(path)] for name in names]
            scales = [[scale for scale in each if scale in coordinates and scale != path][:1] for each in nearby]
            has_new_scale = any(scale in new_coordinates for each in scales for scale in each)
            if self._source and self._keeps_axes(path, variable) and not has_new_scale:
                original = self._original_array(path)
                names = list(hdf5_nodes.labels_of(original))
                scales = [[scale for scale in each if scale in variables] for each in self._source.scales(original)]
            elif AXIS_TAGS in self._attributes[path] and not has_new_scale:
                continue
            for axis, name, paths, length in zip(self._file[path].dims, names, scales, variable.shape, strict=True):
                if name:
                    axis.label = name
                for scale in paths:
                    if scale not in coordinates or variables[scale].size == length:
                        axis.attach_scale(self._file[scale])

    def add_attributes(self) -> None:
        """Attributes come last: they may point to any array, and HDF5 attaches no scale to a declared image."""
        for path, attributes in self._attributes.items():
            node = self._file[f"/{path}"]
            original = self._original(path)
            hdf5_attributes.write(node, attributes, original, self._source)
            is_array = isinstance(node, library().Dataset)
            if self._source and is_array and hdf5_nodes.is_reference(hdf5_nodes.dtype_of(node.id)) and node.size:
                node[()] = hdf5_attributes.repointed(original[()], original, self._source, self._file)


def write(
    origin: Origin | None,
    results: Mapping[str, Header],
    path: Path,
    variables: Mapping[str, "Variable"],
    groups: Groups,
) -> None:
    """`results` has the headers of the pooled variables."""
    source = Nodes(origin.path) if origin else None
    with _created(path, source) as (file, raw):
        writer = _Writer(file, raw, source, results, groups)
        for key in dict.fromkeys([*(source.paths if source else ()), *groups, *variables]):
            if key in variables:
                writer.add_array(key, variables[key])
            elif key in groups:
                writer.add_group(key)
            elif origin and origin.is_whole_file and posixpath.dirname(key) in groups:
                writer.add_structure(key)
        writer.add_dimensions(variables)
        writer.add_attributes()
