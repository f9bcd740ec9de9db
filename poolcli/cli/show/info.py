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


def _show(info: Info, as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(info))
    if info.error:
        terminal.error(info.error, info.input)
    if as_json or info.error:
        return
    members = [f"{key} {show_shape(shape)}".strip() for key, shape in (info.member_shapes or {}).items()]
    rows = {
        "format": info.format,
        "shape": f"{show_shape(info.shape)} {info.dtype}" if info.shape else None,
        "layout": (info.layout or "the file does not say; --layout names the axes") if info.shape else None,
        "spacing": ", ".join(
            f"{axis} {step:g} {unit or ''}".strip() for axis, (step, unit) in (info.spacing or {}).items()
        ),
        "origin": ", ".join(f"{axis} {place:g}" for axis, place in (info.origin or {}).items()),
        "crs": info.crs,
        "transform": _numbers(info.transform),
        "coordinates": ", ".join(info.coordinates or ()),
        "nodata": None if info.nodata is None else str(info.nodata),
        "mask": _MASK_WORDS.get(info.mask or ""),
        "scale": _numbers(info.scale),
        "offset": _numbers(info.offset),
        "unit": info.unit,
        "values": "labels, which mode keeps" if info.labels else None,
        "classes": some_of([f"{code} {name}" for code, name in (info.classes or {}).items()], _MOST_NAMES),
        "colour": info.colour,
        "palette": PALETTE_WORDS.get(info.palette or ""),
        "channels": some_of([name or "(no name)" for name in info.channels or ()], _MOST_NAMES),
        "levels": ", ".join(map(show_shape, info.levels or ())),
        "members": f"{some_of(members, _MOST_NAMES)} (--key picks one)" if members else None,
    }
    terminal.line((info.input, "bold"))
    filled = [(name, text) for name, text in rows.items() if text]
    terminal.fields([*filled, *(("note", note) for note in info.warnings)])


class InfoPrinter(Listener):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def on_info(self, info: Info) -> None:
        _show(info, self._as_json)
