"""What windows do to the values that a volume's header describes."""

import math
from dataclasses import replace

from ..formats.description import Description
from ..formats.meaning import brightness
from ..formats.world import Blocks
from ..planning.layout import spacing_roles
from ..planning.operations import AVG, SUM, Scale
from ..planning.plan import Plan


def _blocks(plan: Plan) -> Blocks | None:
    settings = plan.settings
    are_side_by_side = all(
        w.kernel == w.stride and w.dilation == 1 and not (w.before or w.adaptive) for w in plan.windows
    )
    if not are_side_by_side or plan.adds_zeros or settings.nodata is not None or settings.like or plan.op.has_classes:
        return None
    if settings.weights or plan.has_own_bounds or plan.takes_stored_numbers:
        return Blocks.OTHER
    return {AVG: Blocks.MEAN, SUM: Blocks.SUM}.get(plan.op, Blocks.OTHER)


def _pixels_in_total(plan: Plan, axes: str) -> float | None:
    """How many pixels of the plane a result adds up. A mean counts as one. None if that is no fixed number."""
    plane = [w for role, w in zip(spacing_roles(axes), plan.windows, strict=True) if role in "HW"]
    pixels = math.prod(float(w.cell or w.kernel) for w in plane)
    if pixels == 1 or (plan.op.scale in (Scale.KEPT, Scale.SPREAD) and not plan.settings.divisor):
        return 1
    if plan.op.scale is Scale.MAGNITUDE or any(w.adaptive and not w.cell for w in plane):
        return None
    return pixels / (plan.settings.divisor or 1)


def with_pooled_world(meta: Description, axes: str, plan: Plan) -> Description:
    if not meta.world:
        return meta
    mixed = "".join(role for role, w in zip(spacing_roles(axes), plan.windows, strict=True) if w.kernel > 1)
    keeps_scale = plan.op.scale is Scale.KEPT and not (plan.has_own_bounds or plan.adds_zeros)
    meta = replace(meta, world=meta.world._replace(mixed=mixed, keeps_scale=keeps_scale, blocks=_blocks(plan)))
    return brightness.on_new_pixels(meta, _pixels_in_total(plan, axes))
