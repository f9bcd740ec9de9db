"""The answer of `info`."""

from collections.abc import Sequence

from ...base.errors import some_of
from ...base.notation import show_shape
from ...base.serial import to_json
from ...jobs.inspecting import Info
from ...jobs.run import Listener
from ...planning.summary import PALETTE_WORDS
from . import terminal

_MOST_NAMES = 24
_MASK_WORDS = {"mask": "a mask marks missing cells", "alpha": "cells with an alpha of 0 are missing"}


def _numbers(values: Sequence[float] | None) -> str:
    return ", ".join(f"{value:.10g}" for value in values or ())


def _show(found: Info, as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(found))
    if found.error:
        terminal.error(found.error, found.input)
    if as_json or found.error:
        return
    members = [f"{key} {show_shape(shape)}".strip() for key, shape in (found.member_shapes or {}).items()]
    rows = {
        "format": found.format,
        "shape": found.shape and f"{show_shape(found.shape)} {found.dtype}",
        "layout": found.shape and (found.layout or "the file does not say; --layout names the axes"),
        "spacing": ", ".join(
            f"{axis} {step:g} {unit or ''}".strip() for axis, (step, unit) in (found.spacing or {}).items()
        ),
        "origin": ", ".join(f"{axis} {place:g}" for axis, place in (found.origin or {}).items()),
        "crs": found.crs,
        "transform": _numbers(found.transform),
        "coordinates": ", ".join(found.coordinates or ()),
        "nodata": None if found.nodata is None else str(found.nodata),
        "mask": _MASK_WORDS.get(found.mask or ""),
        "scale": _numbers(found.scale),
        "offset": _numbers(found.offset),
        "unit": found.unit,
        "values": found.labels and "labels, which mode keeps",
        "classes": some_of([f"{code} {name}" for code, name in (found.classes or {}).items()], _MOST_NAMES),
        "colour": found.colour,
        "palette": PALETTE_WORDS.get(found.palette or ""),
        "channels": some_of([name or "(no name)" for name in found.channels or ()], _MOST_NAMES),
        "levels": ", ".join(map(show_shape, found.levels or ())),
        "members": members and f"{some_of(members, _MOST_NAMES)} (--key picks one)",
    }
    terminal.line((found.input, "bold"))
    terminal.fields(
        [*((name, str(text)) for name, text in rows.items() if text), *(("note", note) for note in found.warnings)]
    )


class InfoPrinter(Listener):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def on_info(self, info: Info) -> None:
        _show(info, self._as_json)
