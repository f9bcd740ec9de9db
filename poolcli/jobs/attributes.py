"""What a new grid does to the attributes of an array, of its coordinates and of its dataset."""

from collections.abc import Sequence
from dataclasses import replace

from ..formats.description import AxisChange, Description, Spacing
from ..formats.meaning import cf_staleness
from ..formats.meaning.grids import even
from ..planning.layout import spacing_roles


def _even_spacing(meta: Description, axis: int) -> Spacing | None:
    along = (coordinate for coordinate in meta.coordinates if coordinate.axes == (axis,))
    return next((even(each) for each in along if meta.axis_names and each.name == meta.axis_names[axis]), None)


def on_new_grid(
    meta: Description,
    axes: str,
    grid: Sequence[tuple[float, float]],
    shapes: tuple[Sequence[int], Sequence[int]],
    order: Sequence[int],
) -> Description:
    """`meta` still has the old coordinates. `shapes` has the old and the new shape."""
    changes = [
        AxisChange(role, size, edge, length, new_length, order.index(axis), _even_spacing(meta, axis))
        for axis, (role, (size, edge), length, new_length) in enumerate(
            zip(spacing_roles(axes), grid, *shapes, strict=True)
        )
    ]
    of_array = cf_staleness.moved(meta.attributes, changes)
    of_dataset = cf_staleness.moved(meta.group_attributes or {}, changes)
    lost = [*meta.lost, *of_array.lost, *of_dataset.lost]
    coordinates = []
    for coordinate in meta.coordinates:
        of_coordinate = cf_staleness.moved_of_coordinate(coordinate.attributes, coordinate.axes, changes)
        coordinates.append(coordinate._replace(attributes=of_coordinate.kept))
        lost += of_coordinate.lost
    return replace(
        meta,
        changes=changes,
        attributes=of_array.kept,
        group_attributes=None if meta.group_attributes is None else of_dataset.kept,
        coordinates=coordinates,
        lost=tuple(dict.fromkeys(lost)),
    )
