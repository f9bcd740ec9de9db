"""What the header of an input says, for `info`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..base import units
from ..base.errors import PoolError, explain_failure
from ..formats.description import Spacing, ValueScale
from ..formats.header import Header
from ..formats.opening import contents, detect, with_key
from ..formats.protocol import Contents, Opened, ReadOptions
from ..formats.reading import SeveralMembers
from .files.inputs import Input, Selection
from .files.staging import scratch_folder
from .opening import open_member

Steps = dict[str, tuple[float, str | None]]
_LETTERS = {"H": "Y", "W": "X"}


@dataclass(frozen=True, kw_only=True)
class Info:
    """Whatever the file does not say is None."""

    input: str
    format: str | None = None
    shape: Sequence[int] | None = None
    dtype: str | None = None
    layout: str | None = None
    spacing: Steps | None = None
    origin: dict[str, float] | None = None
    nodata: float | None = None
    mask: str | None = None
    scale: Sequence[float] | None = None
    offset: Sequence[float] | None = None
    unit: str | None = None
    labels: bool | None = None
    classes: dict[str, str] | None = None
    colour: str | None = None
    palette: str | None = None
    channels: Sequence[str | None] | None = None
    crs: str | None = None
    transform: Sequence[float] | None = None
    coordinates: Sequence[str] | None = None
    levels: Sequence[Sequence[int]] | None = None
    members: Sequence[str] | None = None
    member_shapes: dict[str, Sequence[int]] | None = None
    warnings: Sequence[str] = ()
    error: str | None = None


def _step(role: str, axis: Spacing) -> tuple[float, str | None]:
    unit = units.find(axis.unit, role == "T")
    return axis.step, unit.short if unit else axis.unit


def _described(found: Info, header: Header, others: Contents) -> Info:
    meta = header.meta
    geo = header.meta.georeference
    spacing = {role: meta.spacing[role] for role in "TZDHW" if role in meta.spacing}
    steps = {_LETTERS.get(role, role): _step(role, axis) for role, axis in spacing.items()}
    if geo and geo.transform and not steps:
        steps = {"Y": (geo.transform.cell_size[1], geo.unit), "X": (geo.transform.cell_size[0], geo.unit)}
    scales: Sequence[ValueScale] = () if all(scale.is_identity for scale in meta.scales) else meta.scales
    names = [channel.name for channel in meta.channels]
    return replace(
        found,
        shape=header.shape,
        dtype=header.stored_dtype,
        layout=header.axes,
        spacing=steps or None,
        origin={_LETTERS.get(role, role): axis.origin for role, axis in spacing.items() if axis.is_placed} or None,
        nodata=meta.nodata,
        mask=meta.mask,
        scale=[scale.factor for scale in scales] or None,
        offset=[scale.offset for scale in scales] or None,
        unit=", ".join(dict.fromkeys(scale.unit for scale in meta.scales if scale.unit)) or None,
        labels=True if meta.labels is not None else None,
        classes={str(code): name for code, name in meta.labels.names.items()} or None if meta.labels else None,
        colour=meta.colour,
        palette=meta.palette_rule,
        channels=names if any(names) else None,
        crs=geo.crs if geo else None,
        transform=geo.transform if geo else None,
        coordinates=[coordinate.name for coordinate in meta.coordinates] or None,
        levels=[header.shape, *others.levels] if others.levels else None,
        warnings=[*header.notes, *(f"a result will not keep {words}" for words in meta.lost)],
    )


def _inspect(item: Input, options: ReadOptions) -> Info:
    found = Info(input=item.label)
    options = options._replace(key=item.main.key, opened=Opened())
    try:
        found = replace(found, format=detect(item.path, options).name)
        others = contents(item.path, with_key(item.path, options.key, options))
        found = replace(found, members=list(others.members) or None, member_shapes=dict(others.members) or None)
        return _described(found, open_member(item.main, options).header, others)
    except SeveralMembers:
        return found
    except (PoolError, OSError) as error:
        return replace(found, error=explain_failure(error))


def inspect_all(
    words: Sequence[str], selection: Selection, options: ReadOptions, on_info: Callable[[Info], None]
) -> list[Info]:
    found = []
    with scratch_folder() as scratch:
        selection.gather(words, scratch, options).require_some(words)
        for item in selection.inputs:
            found.append(_inspect(item, options))
            on_info(found[-1])
    return found
