"""Reading a Zarr array, with what its group says about it."""

from dataclasses import replace
from pathlib import Path

from ...planning.layout import letters_for
from ..catalog import ZARR_MARKS, is_store
from ..datasets.model import VariableSource
from ..description import Description, Storage
from ..header import Header, require_numbers
from ..meaning import cf
from ..protocol import Contents, Member, ReadOptions, Source, Survey
from ..reading import SeveralMembers, View
from . import datasets, nodes, ome_image


def _find(path: Path, options: ReadOptions) -> Path:
    """The array that a call means."""
    if options.key is None and (dataset := datasets.open_dataset(path, options)):
        return (path / dataset.choose(None)).resolve()
    return nodes.find_array(path, options.key).resolve()


def survey(path: Path, options: ReadOptions) -> Survey:
    try:
        array = _find(path, options)
    except SeveralMembers:
        return Survey([path])
    described = [group / name for group in nodes.groups_above(array) for name in (*ZARR_MARKS, ".zattrs")]
    described += [group / "labels" for group in nodes.groups_above(array)[:2] if is_store(group / "labels")]
    level = ome_image.Level.of(array)
    if not level and is_store(array.parent):
        dataset, root = datasets.around(array, options)
        described += [root / key for key in dataset.needed_for(nodes.key_of(array, root))]
    labels = [
        Member(folder, f"labels/{folder.name}", name=folder.name, is_labels=True, is_optional=True)
        for folder in (level.label_images if level else ())
    ]
    return Survey([array, *described], members=labels)


def open_source(path: Path, options: ReadOptions) -> Source:
    dataset = options.opened.get(path.resolve()) if options.opened else None
    known = dataset and dataset.variables.get(options.key)  # A group of many variables is slow to open for each.
    found = path.resolve() / str(options.key) if known else _find(path, options)
    level = None if known else ome_image.Level.of(found)
    if level and options.level:
        level = level._replace(dataset=level.multiscale["datasets"][options.level])
        found = level.group / level.dataset["path"]
    array = known.values if known else nodes.node(found)
    require_numbers(array.dtype)
    names = nodes.dimension_names(array)
    letters = letters_for(names) if names else None
    if level and len(level.axes(array.ndim)) == array.ndim:
        names, letters = tuple(axis["name"] for axis in level.axes(array.ndim)), level.letters(array.ndim)
    meta = Description(
        axis_names=names, compressed=True, storage=Storage(array.metadata.zarr_format, array.chunks, array.shards)
    )
    header = Header(array.shape, array.dtype.name, letters, meta=meta)
    if level:
        meta = ome_image.describe(meta, level, letters, array.dtype.name, array.ndim)
        header = replace(header, meta=meta)
    elif is_store(found.parent):
        dataset, root = datasets.around(found, options)
        key = nodes.key_of(found, root)
        left_out = dataset.left_out(options.key, key) if root == path.resolve() else ()
        header = dataset.placed(replace(header, meta=replace(meta, lost=left_out)), key)
    stored = VariableSource(header, "Zarr", array, array.chunks)
    own = datasets.variable(found, array, in_group=not level and is_store(found.parent))
    return View(stored, *cf.decoding(header, own.attributes))


def contents(path: Path, options: ReadOptions) -> Contents:
    members = {}
    if dataset := datasets.open_dataset(path, options):
        members = dataset.shapes
    elif nodes.is_group(nodes.node(path)):
        members = {key: nodes.node(nodes.find_array(path, key)).shape for key in nodes.members(path)}
    try:
        level = ome_image.Level.of(_find(path, options))
    except SeveralMembers:
        level = None
    listed = level.multiscale["datasets"] if level else []
    smaller = [level.group / own["path"] for own in listed[listed.index(level.dataset) + 1 :]] if level else []
    return Contents(members, [nodes.node(folder).shape for folder in smaller])
