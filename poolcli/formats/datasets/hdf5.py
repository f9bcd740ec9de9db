"""Plain HDF5, through h5py."""

import math
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...base import units
from ...base.errors import some_of
from ...planning.layout import spacing_roles
from ..catalog import Format
from ..containers import ContainerSink
from ..description import Description, Part, Spacing
from ..header import Header
from ..libraries import optional
from ..meaning import cf, grids
from ..meaning.cf_staleness import moved_of_groups, without_grid
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import View, decoding
from ..writing import not_kept
from . import elsewhere, hdf5_writing, xarrays
from .elsewhere import library
from .followers import FOLLOWS, Holds, followed
from .gathering import GatheringSink
from .hdf5_nodes import Nodes
from .hdf5_tree import STORED_AS, Hdf5Tree, Origin, read_tree
from .results import DatasetCodec, DatasetResult, Fitted, OneVariableSink, with_axis_names
from .sources import open_variable
from .tree import groups_above, read_once

_SPACING = "element_size_um"  # Of Z, Y and X, as Fiji and ilastik store it.
_STEPS = "steps"  # In a header's encoding: the spacing that its file states in arrays of one number.


def _files(path: Path, keys: Iterable[str]) -> list[Path]:
    """The files that hold the values of these arrays. One that is missing or cut short is refused."""
    trail = elsewhere.Trail()
    file = elsewhere.open_file(path)
    for key in keys:
        trail.follow(file, key)
    return list(trail.files)


def _tree_for(path: Path, options: ReadOptions) -> Hdf5Tree:
    """The arrays of a file, with the one that --key names among them."""
    tree = read_once(read_tree, path, options)
    assert isinstance(tree, Hdf5Tree)
    if options.key is None:
        _files(path, tree.broken_links)  # It may be an array that is meant.
    elif options.key.strip("/") not in tree.variables:
        return read_tree(path, options.key)
    return tree


def survey(path: Path, options: ReadOptions) -> Survey:
    tree = _tree_for(path, options)
    if options.key is None:
        return Survey([path, *_files(path, [*tree.variables, *tree.groups])])
    key = tree.choose(options.key)
    return Survey([path, *_files(path, [key, *tree.needed_for(key), *tree.attendants(key)])])


def _require_filters(path: Path, keys: Iterable[str]) -> None:
    file = elsewhere.open_file(path)
    for key in keys:
        pipeline = file[key].id.get_create_plist()
        for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
            if not library().h5z.filter_avail(code):
                title = name.decode(errors="replace").partition(";")[0][:20]
                optional("hdf5plugin", f"the HDF5 filter {title or code}")


def _with_element_size(header: Header) -> Header:
    """A header with `element_size_um` as its spacing. Where the axes are not known, it stays an attribute."""
    meta = header.meta
    steps = cf.numbers_in(meta.attributes.get(_SPACING))
    rank = len(header.shape)
    if len(steps) not in (2, 3) or not (header.axes or 2 <= rank <= 3):
        return header
    axes = header.axes or "ZYX"[-rank:]
    sizes = zip("ZHW"[-len(steps) :], steps, strict=True)
    spacing = {role: Spacing(step, "um") for role, step in sizes if role in spacing_roles(axes)}
    encoding = {**meta.encoding, _SPACING: steps}
    meta = replace(meta, spacing=spacing, attributes=cf.without(meta.attributes, _SPACING), encoding=encoding)
    return replace(header, axes=axes, meta=meta)


def _with_attendants(header: Header, tree: Hdf5Tree, key: str) -> Header:
    """A header with the size of a cell, where an array of one number states it, and with the names of the others."""
    spacing = {}
    others = []
    roles = spacing_roles(header.axes or "")
    for path in tree.attendants(key):
        variable = tree.variables[path]
        follower = variable.encoding.get(FOLLOWS)
        role = roles[follower.axes[0]] if roles and follower and follower.holds is Holds.STEP else None
        unit = str(variable.attrs.get("UNIT", variable.attrs.get(cf.UNIT)))
        steps = cf.numbers_in(xarrays.read(variable)) if role and variable.size == 1 else []
        if not (role and steps and units.find(unit, role == "T")):
            others.append(posixpath.basename(path))
        elif steps[0] > 0:
            spacing[role] = Spacing(steps[0], unit)
    meta = replace(header.meta, attendants=others)
    if spacing and not meta.spacing:
        meta = replace(meta, spacing=spacing, encoding={**meta.encoding, _STEPS: spacing})
    return replace(header, meta=meta)


def open_source(path: Path, options: ReadOptions) -> Source:
    tree = _tree_for(path, options)
    key = tree.choose(options.key)
    needed = [key, *tree.needed_for(key), *tree.attendants(key)]
    _files(path, needed)
    _require_filters(path, needed)
    source = open_variable(tree, key, is_whole_file=not options.key, keeps_groups=True)
    meta = source.header.meta
    origin = Origin(path, key, is_whole_file=not options.key and len(tree.members) == 1)
    header = replace(source.header, meta=replace(meta, encoding={**meta.encoding, STORED_AS: origin}))
    return View(source, _with_attendants(_with_element_size(header), tree, key))


def open_tree(path: Path, options: ReadOptions) -> Hdf5Tree:
    """All arrays of a file, each of which may be pooled or copied."""
    tree = _tree_for(path, options)
    if len(tree.members) > 1:
        _files(path, tree.variables)
        _require_filters(path, tree.variables)
    return tree


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents(read_once(read_tree, path, options).shapes)


def array_lost_by_replacing(old: Path, new: Path | None) -> str | None:
    """An array of a file with several that the new file lacks. None stands for any file of one array."""
    with decoding("HDF5"):
        members = read_tree(old).members if library().is_hdf5(old) else []
        kept = Nodes(new).by_path if new else members[:1]
    return next((key for key in members if key not in kept), None) if len(members) > 1 else None


def _micrometres(spacing: Mapping[str, Spacing]) -> list[float] | None:
    """A spacing as `element_size_um` has it, if that can say all of it."""
    steps = []
    for axis in (spacing[role] for role in "ZHW" if role in spacing):
        unit = units.find(axis.unit, False)
        if unit and not axis.is_placed:
            steps.append(axis.step * (unit.size / 1e-6))
    return steps if len(steps) == len(spacing) > 1 else None


def _follows_its_steps(meta: Description) -> bool:
    """Whether the spacing is just what the arrays that state it will say, once they have moved."""
    stated: Mapping[str, Spacing] = meta.encoding.get(_STEPS, {})
    sizes = {change.role: change.size for change in meta.changes}
    return stated.keys() == meta.spacing.keys() and all(
        math.isclose(axis.step, stated[role].step * sizes.get(role, 1)) for role, axis in meta.spacing.items()
    )


def _with_spacing_attribute(header: Header) -> Fitted:
    meta = header.meta
    if _follows_its_steps(meta):
        return Fitted(replace(header, meta=replace(meta, spacing={})), frozenset({Part.SPACING}))
    steps = _micrometres(meta.spacing)
    if not steps:
        return Fitted(header)
    steps = [*meta.encoding.get(_SPACING, [])[: -len(steps)], *steps]  # Fiji gives even a plane a depth.
    meta = replace(meta, spacing={}, attributes={**meta.attributes, _SPACING: steps})
    return Fitted(replace(header, meta=meta), frozenset({Part.SPACING}))


def _sink(result: DatasetResult, options: WriteOptions, origin: Origin | None) -> ContainerSink:
    library()
    return GatheringSink(result, options, partial(hdf5_writing.write, origin, result.pooled))


def dataset_sink(result: DatasetResult, options: WriteOptions) -> ContainerSink:
    origins = (header.meta.encoding.get(STORED_AS) for header in result.pooled.values())
    origin: Origin | None = next(origins, None)
    return _sink(result, options, origin._replace(is_whole_file=True) if origin else None)


def _groups_for(tree: Hdf5Tree, key: str) -> list[str]:
    """The groups above an array, and those beside them that hold only attributes, as ODIM's and HyperSpy's do."""
    above = groups_above(key)
    with_arrays = {group for path in tree.members for group in groups_above(path)}
    nearest = {
        group: next(each for each in groups_above(f"{group}/") if each in with_arrays or not each)
        for group in tree.groups
    }
    return [group for group in tree.groups if group in above or (nearest[group] in above and nearest[group] != group)]


def _as_in_its_file(header: Header, origin: Origin) -> tuple[DatasetResult, list[str]]:
    """A result with the groups and arrays that go with it, and in words what it lacks of those."""
    tree = _tree_for(origin.path, ReadOptions(key=origin.key))
    changes = {origin.key: header.meta.changes}
    paths = tree.groups if origin.is_whole_file else _groups_for(tree, origin.key)
    stated = {path: tree.attributes_of(path) for path in paths}
    if header.meta.changes:
        groups = moved_of_groups(stated, changes)
    else:
        groups = {path: without_grid(attributes) for path, attributes in stated.items()}
    result = DatasetResult.of({origin.key: header}, {path: attributes.kept for path, attributes in groups.items()})
    attendants = {path: followed(tree.variables[path], changes) for path in tree.attendants(origin.key)}
    copied = {path: variable for path, variable in attendants.items() if variable is not None}
    lost = [words for attributes in groups.values() for words in attributes.lost if words not in header.meta.lost]
    if len(copied) < len(attendants):
        lost.append(f"the arrays of the old grid ({some_of([path for path in attendants if path not in copied], 8)})")
    old_paths = {posixpath.basename(path): path for path in reversed(tree.needed_for(origin.key))}
    copied |= {old_paths.get(posixpath.basename(path), path): variable for path, variable in result.copied.items()}
    return result._replace(copied=copied), lost


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    meta = header.meta
    header, as_attribute = _with_spacing_attribute(header)
    if meta.axis_names or meta.spacing or meta.georeference:
        header = with_axis_names(header)
    header, as_coordinates = grids.as_coordinates(header)
    origin: Origin | None = meta.encoding.get(STORED_AS)
    result, lost = _as_in_its_file(header, origin) if origin else (DatasetResult.lone(header), [])
    sink = OneVariableSink(header, _sink(result, options, origin))
    sink.keeps |= as_attribute | as_coordinates | {Part.ATTENDANTS}
    sink.notes += not_kept(dict.fromkeys(lost))
    return sink


def _fit_among_others(header: Header) -> Fitted:
    """A result beside others. Its spacing cannot become coordinates, whose names the others may need."""
    return _with_spacing_attribute(with_axis_names(header) if header.meta.spacing else header)


CODEC = Codec(open_source, sink_for, survey, contents)
DATASETS = DatasetCodec(open_tree, dataset_sink, _fit_among_others)
