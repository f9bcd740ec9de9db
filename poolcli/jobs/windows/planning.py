"""What to pool and how, from an input's header and the settings."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...formats.catalog import Format
from ...formats.header import Header
from ...formats.protocol import Source
from ...planning import layout as layouts
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan, with_letters
from ...planning.settings import Settings
from ..describing import for_format
from ..physical import Unpacked, for_physical, needs_unpacking

if TYPE_CHECKING:
    from ..weights import Weighing


def _traits(header: Header, settings: Settings) -> Traits:
    if not settings.resolution:
        return header.traits
    from ...formats.meaning import grids

    names = header.meta.axis_names
    layout = header.axes or (names and layouts.letters_for(names, needs_plane=False)) or ""
    return header.traits._replace(steps=tuple(grids.steps(header, layout).items()))


def plan_for(header: Header, settings: Settings, kind: Format | None) -> Plan:
    return for_format(make_plan(settings, header.shape, header.dtype, _traits(header, settings)), kind)


def _by_class(source: Source, settings: Settings) -> tuple[Source, Settings]:
    from .. import classes

    header = source.header
    plain = plan_for(header, replace(settings, classes=None, out_layout=None), None)
    widened = classes.with_class_axis(source, plain.layout)
    found = settings.classes or classes.classes_in(source, plain)
    classes.require_few(len(found))
    settings = with_letters(settings, header.shape, header.traits)[0]
    return widened, replace(
        settings, classes=found, layout=None, horizontal=(), axes="".join(plain.layout[axis] for axis in plain.pooled)
    )


def planned(
    source: Source, settings: Settings, kind: Format | None = None, weighing: "Weighing | None" = None
) -> tuple[Source, Plan]:
    """The result stands for the operation on the physical values."""
    if settings.op.has_classes:
        source, settings = _by_class(source, settings)
    header = source.header
    plan = plan_for(header, settings, kind)
    if needs_unpacking(header, plan, kind):
        source, settings = Unpacked(source, plan.layout, plan.nodata), for_physical(settings)
        if header.meta.flavour == "imagej" and not settings.dtype:  # ImageJ has no float64.
            settings = replace(settings, dtype="float32")
        plan = plan_for(source.header, settings, kind)
    if settings.weights:
        from ..weights import Weighing, weights_for

        weights, notes = weights_for(header, plan.layout, plan.pooled, weighing or Weighing())
        plan = replace(plan, weights=weights, notes=(*plan.notes, *notes))
    return source, plan
