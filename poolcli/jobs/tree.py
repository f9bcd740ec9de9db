"""An input as a tree of fields. A photo is a tree of one, and a dataset, an archive or a plate has many."""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import PoolError, errors_about, some_of
from ..base.keys import without_key_flag
from ..formats.catalog import HDF5, ZARR
from ..formats.header import Header, require_memory
from ..formats.opening import contents, detect, open_variables, survey, with_key
from ..formats.protocol import Member, ReadOptions, Source
from ..formats.reading import decoding
from ..formats.writing import not_kept
from .files.inputs import Input
from .footprint import decoding_bytes
from .opening import MemberSource

if TYPE_CHECKING:
    from ..formats.variables import FileVariables, Variables
    from ..formats.zarr.plates import Plate


class Form(Enum):
    """How the fields of a tree belong together."""

    ARRAY = auto()
    IMAGE = auto()  # An image and its label images.
    PLATE = auto()  # Images, each with its label images.
    DATASET = auto()  # Variables, which may share dimensions.
    VARIABLE = auto()  # One variable of a dataset, and those that it names.
    ARCHIVE = auto()  # Arrays that only lie in one file.
    BATCH = auto()  # The files of --stack N.


class Field(NamedTuple):
    key: str  # Its path in the tree. The one array that an input is about has an empty one.
    source: Source
    name: str = ""  # What a result calls it, if it is a label image, a variable or a file of a batch.
    image: str | None = None  # For a label image or a companion, the key of the field that it follows.
    is_optional: bool = False  # The call did not name it, so it may be left out with a warning.
    find: Callable[[str], Source | None] = lambda name: None  # Another variable of its dataset.

    @property
    def header(self) -> Header:
        return self.source.header


class Tree(NamedTuple):
    form: Form
    fields: Sequence[Field]  # An image comes before its label images.
    variables: "Variables | None" = None
    plate: "Plate | None" = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, source: Source) -> "Tree":
        return cls(Form.ARRAY, [Field("", source)])


def open_checked(member: Member, options: ReadOptions) -> MemberSource:
    """Open a member, unless reading it would pass the memory budget."""
    source = MemberSource(member, options)
    if source.chunks:
        require_memory("one chunk of this file", decoding_bytes(source), options.budget)
    else:
        require_memory("decoding this file", decoding_bytes(source), options.budget, "convert it to .npy, TIFF or Zarr")
    return source


def open_companion(member: Member, budget: int) -> MemberSource:
    """Labels and weights are numbers, whatever colours show them."""
    with errors_about(member.label), without_key_flag(member.label):
        return open_checked(member, with_key(member.path, member.key, ReadOptions(indices=True, budget=budget)))


def weights_of(item: Input, budget: int) -> Source | None:
    """The file that --weights names, if it names one."""
    return next((open_companion(member, budget) for member in item.members if member.is_weights), None)


def open_tree(members: Sequence[Member], options: ReadOptions, forms: Collection[Form]) -> Tree:
    """The tree of an input. If it has none of the `forms` that the call can take, it must be one array."""
    main = members[0]
    options = options._replace(key=main.key)
    if main.stack == "N" and Form.BATCH in forms:
        return _batch(main, options)
    if not _has_new_axis(main) and (tree := open_container(main, options, forms)):
        return tree
    if Form.IMAGE in forms and any(member.is_labels for member in members):
        return _images(Form.IMAGE, {"": members}, options)
    field = _field("", main, options)
    meta = field.header.meta
    if Form.VARIABLE in forms and meta.is_variable and not (_has_new_axis(main) or meta.spacing or meta.georeference):
        return _with_companions(field, main, options)
    return Tree(Form.ARRAY, [field])


def _has_new_axis(member: Member) -> bool:
    return bool(member.stack) and not member.is_series


def _variables_of(member: Member, options: ReadOptions) -> "FileVariables | None":
    if not member.stack:
        return open_variables(member.path, options)
    if not member.is_series:
        return None
    from ..formats.datasets.series import open_series
    from ..formats.variables import FileVariables

    return FileVariables(open_series(member, options))


def _with_companions(field: Field, main: Member, options: ReadOptions) -> Tree:
    """A variable with what it needs of its dataset, such as the areas of its cells."""
    dataset = None if detect(main.path, options) is HDF5 else _variables_of(main, options)
    picked = dataset and dataset.picked(main.key)
    if not picked:
        return Tree(Form.ARRAY, [field])
    path, variables = picked
    companions = [
        _field(key, main._replace(key=key), options)._replace(name=key, image="", is_optional=True)
        for key in variables.keys
        if key != path
    ]
    return Tree(Form.VARIABLE, [field._replace(name=path), *companions], variables)


def _field(key: str, member: Member, options: ReadOptions) -> Field:
    with errors_about(key):
        return Field(key, open_checked(member, options), member.name, find=partial(_find, member, options))


def _find(member: Member, options: ReadOptions, name: str) -> Source | None:
    options = ReadOptions(budget=options.budget, opened=options.opened)
    variables = _variables_of(member, options)
    key = variables and variables.find(name, member.key or "")
    return MemberSource(member._replace(key=key), options) if key else None


def open_container(main: Member, options: ReadOptions, forms: Collection[Form]) -> Tree | None:
    """The tree of a file that has several arrays in one of these forms, unless the call picks one."""
    if main.key is not None:
        with_key(main.path, main.key, options)  # It refuses a file that has only one array.
        return None
    kind = detect(main.path, options)
    if kind.is_store and Form.PLATE in forms:
        from ..formats.zarr import plates

        with decoding(ZARR.title):
            plate = plates.read(main.path)
        if plate:
            return _plate(main, plate, options)
    if kind.datasets and Form.DATASET in forms:
        variables = _variables_of(main, options)
        if variables and not variables.is_one_array:
            fields = [_field(key, main._replace(key=key), options) for key in variables.keys]
            return Tree(Form.DATASET, fields, variables)
    if kind.archives and Form.ARCHIVE in forms:
        shapes = contents(main.path, options).members
        if len(shapes) > 1:
            keys = [key for key, shape in shapes.items() if shape]
            numbers = [key for key, shape in shapes.items() if not shape]
            notes = not_kept([f"the single values ({some_of(numbers, 8)})"] if numbers else [])
            try:
                fields = [_field(key, main._replace(key=key), options) for key in keys]
            except PoolError as error:
                raise PoolError(*error.args, "choose one array with --key") from None
            return Tree(Form.ARCHIVE, fields, notes=notes)
    return None


def _batch(stack: Member, options: ReadOptions) -> Tree:
    fields = []
    for part in stack.parts:
        field = _field(part.label, part, options._replace(layout=None))
        with field.source.in_use():  # That closes it, since the files need not all fit in memory.
            fields.append(field)
    return Tree(Form.BATCH, fields)


def _plate(main: Member, plate: "Plate", options: ReadOptions) -> Tree:
    if not plate.images:
        raise PoolError("the plate lists no image")
    images = {key: [Member(main.path / key, key), *survey(main.path / key, options)[0].members] for key in plate.images}
    tree = _images(Form.PLATE, images, options)
    unread = not_kept([f"{some_of(plate.unread, 8)} (not read)"] if plate.unread else [])
    return tree._replace(plate=plate, notes=[*tree.notes, *unread])


def _images(form: Form, images: Mapping[str, Sequence[Member]], options: ReadOptions) -> Tree:
    fields = []
    notes = []
    for key, (image, *others) in images.items():
        fields.append(_field(key, image, options))
        for member in (member for member in others if member.is_labels):
            path = f"{key}/{member.label}" if key else member.label
            try:
                source = open_companion(member._replace(label=path), options.budget)
            except PoolError as error:
                if not member.is_optional:
                    raise
                notes.append(f"{error.lines[0]}; they are left out")
            else:
                fields.append(Field(path, source, member.name, key, member.is_optional))
    return Tree(form, fields, notes=notes)
