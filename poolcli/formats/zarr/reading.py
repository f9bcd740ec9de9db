"""Reading a Zarr array, with what its group says about it."""

from pathlib import Path

from ...planning.layout import letters_for
from ..catalog import ZARR_MARKS, is_store
from ..datasets.sources import StoredSource, open_variable
from ..description import Description, Storage
from ..header import Header, require_numbers
from ..meaning.cf_values import with_meaning
from ..protocol import Contents, Member, ReadOptions, Source, Survey
from ..reading import SeveralMembers, View
from . import datasets, nodes, ome_image


def _find(path: Path, options: ReadOptions) -> Path:
    """The array that a call means."""
    tree = datasets.open_tree(path, options) if options.key is None else None
    if tree:
        return (path / tree.choose(None)).resolve()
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
        tree, root = datasets.around(array, options)
        described += [root / key for key in tree.needed_for(nodes.key_of(array, root))]
    labels = [
        Member(folder, f"labels/{folder.name}", name=folder.name, is_labels=True, is_optional=True)
        for folder in (level.label_images if level else ())
    ]
    return Survey([array, *described], members=labels)


def _open_array(folder: Path, level: ome_image.Level | None, options: ReadOptions) -> Source:
    """A bare array or a level of an image. Neither needs xarray."""
    array = nodes.node(folder)
    require_numbers(array.dtype)
    names = nodes.dimension_names(array)
    letters = letters_for(names) if names else None
    if level and len(level.axes(array.ndim)) == array.ndim:
        names = tuple(axis["name"] for axis in level.axes(array.ndim))
        letters = level.letters(array.ndim)
    storage = Storage(array.metadata.zarr_format, array.chunks, array.shards)
    meta = Description(axis_names=names, compressed=True, storage=storage)
    if level:
        meta = ome_image.describe(meta, level, letters, array.dtype.name, array.shape)
    stored = Header(array.shape, array.dtype.name, letters, meta=meta)
    header, decode = with_meaning(stored, nodes.attributes_of(array, in_group=False))
    return View(StoredSource(stored, "Zarr", array.__getitem__), header, decode)


def open_source(path: Path, options: ReadOptions) -> Source:
    opened = options.opened.get(path.resolve()) if options.opened else None
    if opened and options.key and options.key in opened.variables:  # A large group is slow to search for each.
        return open_variable(opened, options.key, is_whole_file=False)
    folder = _find(path, options)
    level = ome_image.Level.of(folder)
    if level and options.level:
        level = level._replace(dataset=level.multiscale["datasets"][options.level])
        folder = level.group / level.dataset["path"]
    if level or not is_store(folder.parent):
        return _open_array(folder, level, options)
    tree, root = datasets.around(folder, options)
    return open_variable(tree, nodes.key_of(folder, root), is_whole_file=not options.key and root == path.resolve())


def _smaller_levels(path: Path, options: ReadOptions) -> list[tuple[int, ...]]:
    try:
        level = ome_image.Level.of(_find(path, options))
    except SeveralMembers:
        return []
    if not level:
        return []
    levels = level.multiscale["datasets"]
    return [nodes.node(level.group / smaller["path"]).shape for smaller in levels[levels.index(level.dataset) + 1 :]]


def contents(path: Path, options: ReadOptions) -> Contents:
    tree = datasets.open_tree(path, options)
    members = {}
    if tree:
        members = tree.shapes
    elif nodes.is_group(nodes.node(path)):
        members = {key: nodes.node(nodes.find_array(path, key)).shape for key in nodes.members(path)}
    return Contents(members, _smaller_levels(path, options))
