"""Writing a result as a bare Zarr array, an xarray variable or an OME-Zarr image."""

from pathlib import Path

from ..catalog import Format
from ..containers import MemberResult
from ..datasets.hdf5_tree import STORED_AS
from ..datasets.results import DatasetResult, OneVariableSink, keeps, with_axis_names
from ..header import Header
from ..meaning.ome import Arranged
from ..protocol import Canvas, Sink, WriteOptions
from ..writing import BEST_COMPRESSION
from . import arrays, chunks, datasets, ome_image, pyramids


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    if file_format.is_ome:
        return Arranged(header, pyramids.arrangement(file_format, header), lambda moved: _image(moved, options))
    header = with_axis_names(header)
    if header.meta.spacing and header.axes:
        return _image(header, options)
    meta = header.meta
    is_variable = meta.group_attributes is not None and meta.name
    is_plain_hdf5 = STORED_AS in meta.encoding and not meta.coordinates
    if is_variable and not is_plain_hdf5:
        return OneVariableSink(header, datasets.Store(DatasetResult.lone(header), options))
    return _Array(header, options)


def _image(header: Header, options: WriteOptions) -> Sink:
    storage = arrays.storage_for(header, header.meta.storage, options)
    store = pyramids.Store([MemberResult("", [header])], [[storage]], options)
    sink = OneVariableSink(header, store)
    sink.keeps = store.keeps
    if not ome_image.is_valid(header.axes or ""):
        sink.notes = (f"OME's readers refuse the axes {header.axes}; a name that ends in .ome.zarr reorders them",)
    return sink


class _Array(Sink):
    def __init__(self, header: Header, options: WriteOptions) -> None:
        self._header = header
        self._options = options
        self.keeps = keeps(header)
        self._storage = arrays.storage_for(header, header.meta.storage, options)
        self.disk_bytes = header.nbytes // BEST_COMPRESSION
        self.blocks = self._storage.blocks

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self._root = path
        attributes = datasets.attributes_of(self._header, self._storage.version)
        return arrays.create(path, self._header, self._storage, self._options, attributes, False, shared)

    def finish(self) -> None:
        chunks.remove_unfinished(self._root)
