"""The windows of each field of a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...base.errors import PoolError
from ...formats.description import Description
from ...formats.header import Header
from ...formats.protocol import UNLIMITED, Source
from ...planning import layout as layouts
from ...planning import variables
from ...planning.facts import WindowFacts
from ...planning.named_axes import PER_AXIS
from ...planning.operations import AVG, MODE, Operation
from ...planning.plan import Plan
from ...planning.planner import make_plan, unnamed_plane, with_letters
from ...planning.settings import Settings
from ...planning.variables import Quantity
from ...planning.windows import Windows
from .. import values
from ..describing import meaning_notes, result_header
from ..footprint import Room
from ..memory import Shelf
from ..refusals import require_amounts, require_like_columns, require_order
from ..tree import Field, Form, Tree
from ..unpacking import unpacked
from ..values import Target
from .tiling import TileWork, Tiling

if TYPE_CHECKING:
    from ...formats.datasets.assembling import NewGrid
    from ...formats.variables import Variables
    from ..weights import WeightSources
    from .datasets import SharedWindows

_IN_MEMORY = Target()
_WHOLES = {Form.DATASET: "a dataset", Form.PLATE: "a plate", Form.IMAGE: "an image with label images"}


def _layout_named(header: Header, settings: Settings) -> str | None:
    return settings.layout if len(settings.layout or "") == len(header.shape) and not header.axes else None


class _Listing(NamedTuple):
    """The windows of a field that have edges of their own: its periods, or the cells of --grid."""

    windows: tuple[tuple[int, Windows], ...] = ()  # With their axes.
    # The cells of an axis in the order that puts each window's side by side: under --cycle, or round the earth.
    order: Mapping[int, list[int]] = {}
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, header: Header, settings: Settings) -> "_Listing":
        if settings.grid:
            from .regridding import placings

            by_axis = placings(header, settings.grid)
            windows = tuple((axis, placing.windows) for axis, placing in by_axis.items())
            return cls(windows, {axis: placing.order for axis, placing in by_axis.items() if placing.order})
        if settings.period:
            from .periods import periods_of

            if periods := periods_of(header, settings):
                order = {periods.axis: periods.order} if periods.order else {}
                return cls(((periods.axis, periods.windows),), order, periods.notes)
        return cls()


def _reordered(source: Source, settings: Settings, order: Mapping[int, list[int]]) -> Source:
    from .datasets import on_faces

    if settings.grid:
        from .regridding import with_column_bounds

        if settings.weights not in (None, "area"):
            raise PoolError("a file of weights cannot follow a --grid that counts longitudes from elsewhere")
        source = with_column_bounds(source)
    return on_faces(source, order)


def _plan(header: Header, settings: Settings, listing: _Listing | None = None) -> Plan:
    listing = listing or _Listing.of(header, settings)
    traits = header.traits
    if settings.resolution:
        from ...formats.grid import Grid

        traits = traits._replace(steps=tuple(Grid.of(header, _layout_named(header, settings)).steps.items()))
    if listing.windows:
        traits = traits._replace(listed=listing.windows)
    elif settings.period and settings.period.axis not in (settings.names or ()):  # A variable may lack the time.
        settings = replace(settings, period=None, cycle=False)
    try:
        plan = make_plan(settings, header.shape, header.dtype, traits)
        return replace(plan, notes=(*plan.notes, *listing.notes)) if listing.notes else plan
    except layouts.AmbiguousLayout:
        if header.meta.is_variable and all(traits.names or ()):  # Its names say more than a network's layout could.
            raise unnamed_plane(traits.names or (), header.shape) from None
        raise


def _by_class(source: Source, settings: Settings) -> tuple[Source, Settings]:
    """The input with an axis of classes, and the settings with their numbers."""
    from .. import classes

    cells, plain = values.planned(source, replace(settings, classes=None, out_layout=None), _plan, _IN_MEMORY)
    numbers = settings.classes or classes.classes_in(cells, plain)
    classes.require_few(len(numbers))
    settings, _ = with_letters(settings, source.header.shape, source.header.traits)
    pooled = "".join(plain.layout[axis] for axis in plain.pooled)
    settings = replace(settings, classes=numbers, layout=None, horizontal=(), axes=pooled)
    return classes.with_class_axis(source, plain.layout), settings


def _may_be_weighted(meta: Description, settings: Settings) -> bool:
    may_have_sizes = meta.coordinates or meta.georeference or "cell_measures" in meta.attributes
    return bool(settings.weights or (settings.counts_by_size and may_have_sizes))


def planned(
    source: Source,
    settings: Settings,
    target: Target = _IN_MEMORY,
    weighing: "WeightSources | None" = None,
    listing: _Listing | None = None,
) -> tuple[Source, Plan]:
    """The cells of one array as they are pooled, and their plan."""
    if settings.op.has_classes:
        source, settings = _by_class(source, settings)
        listing = None  # The axes have moved.
    listing = listing or _Listing.of(source.header, settings)
    if listing.order:
        source = _reordered(source, settings, listing.order)
        if settings.grid:
            settings = replace(settings, listed=listing.windows)
    cells, plan = values.planned(source, settings, partial(_plan, listing=listing), target)
    if _may_be_weighted(source.header.meta, settings):
        from ..weights import WeightSources, with_weights

        plan = with_weights(plan, source.header, weighing or WeightSources())
    return cells, plan


@dataclass(frozen=True, eq=False)
class WindowPooling:
    field: Field
    cells: Source
    plan: Plan
    target: Target
    marks_missing: bool = True  # Whether the result says what its marker is.
    faces: Sequence[tuple[int, Sequence[int]]] = ()  # The indices to take of staggered or reordered axes.
    weights_bytes: int = 0

    @property
    def facts(self) -> WindowFacts:
        facts = self.plan.facts()
        return replace(facts, input_shape=self.field.header.shape) if self.faces else facts

    @property
    def notes(self) -> list[str]:
        return [*self.plan.notes, *meaning_notes(self.cells.header.meta, self.plan)]

    @cached_property
    def results(self) -> list[Header]:
        """The values, and the indices if they are wanted."""
        kind = self.target.kind
        header = result_header(self.cells.header, self.plan, as_grid=kind is not None and kind.holds_grid)
        if not self.marks_missing:
            header = replace(header, meta=replace(header.meta, nodata=None))
        if self.plan.squeezed_axes:
            from .squeezing import squeezed_header

            header = squeezed_header(header, self.plan, kind)
        indices = replace(header, dtype="int64", meta=Description())
        return [header, indices] if self.plan.index_weights else [header]

    def work(self, blocks: Sequence[Sequence[int]], room: Room) -> TileWork:
        shared = None
        if any(blocks):  # No two tiles may share a block of either result.
            sizes = np.lcm.reduce([shape for shape in blocks if shape]).tolist()
            by_axis = dict(zip(self.plan.squeezed(self.plan.out_order), sizes, strict=True))
            shared = [by_axis.get(axis, 1) for axis in range(len(self.plan.shape))]
        tiling = Tiling.choose(self.plan, self.cells, shared, room.beside(self.weights_bytes))
        return TileWork(self.plan, tiling, self.cells)


class WindowRegions:
    """`overrules` has the operations of single variables, and `weights` is the array that the call gives as such."""

    def __init__(
        self,
        tree: Tree,
        settings: Settings,
        overrules: Mapping[str, Operation],
        weights: Source | None = None,
        ignores_labels: bool = False,
        budget: int = UNLIMITED,
    ) -> None:
        self._tree = tree
        self._settings = settings
        self._overrules = overrules
        self._weights = weights
        self._shelf = Shelf(budget)
        self._ignores_labels = ignores_labels
        self._shared: SharedWindows | None = None
        is_dataset = tree.form is Form.DATASET and tree.variables is not None and tree.variables.share_dimensions
        if is_dataset or tree.form in (Form.PLATE, Form.IMAGE):
            variables.require_plain(settings, _WHOLES[tree.form])
        variables.require_known(overrules, [name for field in tree.fields if (name := self._name(field))])
        if is_dataset:
            self._shared = self._share(None)
        elif tree.form is Form.DATASET:
            labels = [field.key for field in tree.fields if field.header.meta.labels is not None]
            if len(labels) < len(tree.fields):
                self._overrules = {**dict.fromkeys(labels, MODE), **overrules}

    def _name(self, field: Field) -> str:
        """What --op-for calls a field."""
        if self._tree.form in (Form.DATASET, Form.ARCHIVE):
            return field.key
        if self._tree.variables:
            return field.name
        meta = field.header.meta
        return meta.name if meta.name and meta.group_attributes is not None else ""

    def _share(self, picked: WindowPooling | None) -> "SharedWindows":
        """The windows of all variables. If the call has `picked` one, its companions get the windows of that."""
        from .datasets import SharedWindows

        assert self._tree.variables
        headers = {self._name(field): field.header for field in self._tree.fields}
        outlines = self._tree.variables.outlines(headers)
        relations = self._tree.variables.relations
        settings = self._settings
        overrules = self._overrules
        if picked:
            name = self._name(picked.field)
            pooled = {outlines[name].dimensions[axis]: place for place, axis in enumerate(picked.plan.pooled)}
            windows = {key: getattr(picked.plan.settings, key) for key in PER_AXIS}
            settings = replace(settings, names=tuple(pooled), layout=None, out_layout=None, **windows)
            outlines[name] = outlines[name]._replace(quantity=Quantity.AMOUNT)
            terms = {key: AVG for key, outline in outlines.items() if outline.quantity is Quantity.TERM}
            overrules = {**terms, **overrules}
        else:
            pooled = variables.pooled_dimensions(settings, outlines, relations)
            if settings.max_side:  # A variable that lacks the longest axis must shrink as the others do.
                pooled = {name: place for place, name in enumerate(pooled)}
                settings = settings.with_size_for(variables.lengths_of(pooled, outlines.values()))
        return SharedWindows(
            settings, overrules, outlines, relations, pooled, lambda key, of_key: _plan(headers[key], of_key)
        )

    def plan(self, field: Field, target: Target, image: WindowPooling | None) -> WindowPooling | None:
        if image and self._tree.form is not Form.VARIABLE:
            return _following(image, field, target)
        if image and not self._shared:
            self._shared = self._share(image)
        if self._shared:
            return self._variable(field, target, self._shared)
        settings = variables.for_operation(self._settings, self._overrules.get(self._name(field), self._settings.op))
        if self._tree.form is Form.BATCH:
            settings = _for_one_file(settings, len(field.header.shape))
        return self._pooling(field, field.source, settings, target)

    def _variable(self, field: Field, target: Target, shared: "SharedWindows") -> WindowPooling | None:
        from .datasets import on_faces

        settings = shared.settings.get(field.key)
        if settings is None:
            return None
        outline = shared.outlines[field.key]
        if settings.weights:
            from ..weights import WeightSources

            if not WeightSources(self._weights).applies_to(outline):
                settings = replace(settings, weights=None)
        faces = shared.faces_of(field.key)
        pooling = self._pooling(field, on_faces(field.source, faces), settings, target)
        if outline.adds_up and settings.op is not self._settings.op:  # Its sums need not keep a total.
            pooling = replace(pooling, plan=replace(pooling.plan, notes=()))
        return replace(pooling, faces=[*faces.items(), *pooling.faces])

    def _pooling(self, field: Field, source: Source, settings: Settings, target: Target) -> WindowPooling:
        meta = field.header.meta
        if not (self._name(field) in self._overrules or settings.like or self._ignores_labels):
            require_amounts(meta, settings.op)
            require_order(meta, settings.op, _ways_round(self._name(field), settings.op))
        weighing = None
        if _may_be_weighted(meta, settings):
            from ..weights import WeightSources

            weighing = WeightSources(self._weights, field.find, shelf=self._shelf)
        listing = _Listing.of(source.header, settings)
        cells, plan = planned(source, settings, target, weighing, listing)
        require_like_columns(meta, plan)
        # A marker that only the call gave goes into no format that would have to be told of it.
        is_given = settings.nodata is not None and meta.nodata is None
        order = list(listing.order.items())
        return WindowPooling(
            field, cells, plan, target, target.marks_missing or not is_given, order, self._shelf.nbytes
        )


def _ways_round(name: str, op: Operation) -> str:
    if not name:
        return "avg gives their circular mean"
    return f"--op-for {name}=avg gives their circular mean, and --op-for {name}={op} takes them as plain numbers"


def _for_one_file(settings: Settings, rank: int) -> Settings:
    """Under --stack N, layouts may name the axes of the stack, or those of one file."""
    layout, out_layout = (
        given[1:] if given and given[0] == "N" and len(given) > rank else given
        for given in (settings.layout, settings.out_layout)
    )
    return replace(settings, layout=layout, out_layout=out_layout)


def _following(image: WindowPooling, labels: Field, target: Target) -> WindowPooling:
    """A label image goes by mode, over the windows of its image. In a projection, its objects beat its background."""
    header = labels.header
    roles = layouts.spacing_roles(header.axes or "")
    pooled = [layouts.spacing_roles(image.plan.layout)[axis] for axis in image.plan.pooled]
    places = {role: place for place, role in enumerate(pooled) if role in roles and header.shape[roles.index(role)] > 1}
    settings = Settings(MODE, kernel=(1,))
    if places:
        windows = {name: getattr(image.plan.settings, name) for name in (*PER_AXIS, "ceil")}
        settings = variables.along(Settings(MODE, **windows), places)
    is_projection = any(image.plan.pooled_windows[place].count == 1 for place in places.values())
    if is_projection and header.meta.nodata is None:
        settings = replace(settings, nodata=0)
    cells, plan = planned(unpacked(labels.source, are_labels=True), settings, target)
    return WindowPooling(labels, cells, plan, target, marks_missing=settings.nodata is None)


def grid_of(poolings: Sequence[WindowPooling], dataset: "Variables") -> "NewGrid":
    from .datasets import new_grid

    return new_grid([(pooling.cells.header, pooling.plan) for pooling in poolings], dataset)
