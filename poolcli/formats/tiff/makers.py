"""The pixel size and the settings that a microscope keeps in TIFF tags of its own."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...base import units
from ..description import Description, Resolution, Spacing
from . import ome_extras, tags

_ZEISS_WIDTH = 1024  # Zeiss states the pixel size of a picture of this width, whatever the real one is.
_LARGEST_RESOLUTION = 2**32
_GATAN_TAGS = range(65003, 65027)


class _Stated(NamedTuple):
    fields: Mapping[Any, Any]
    width: float = 0  # That of a pixel, or 0 if it is not known.
    height: float = 0
    unit: str = "m"


def _fei(tiff: Any, page: Any) -> _Stated:
    fields = tiff.fei_metadata
    if fields.get("Image", {}).get("ResolutionX", page.imagewidth) != page.imagewidth:  # It was resized since.
        return _Stated(fields)
    return _Stated(fields, fields["Scan"]["PixelWidth"], fields["Scan"]["PixelHeight"])


def _zeiss(tiff: Any, page: Any) -> _Stated:
    fields = tiff.sem_metadata
    size = fields[""][3] * _ZEISS_WIDTH / page.imagewidth
    return _Stated(fields, size, size)


def _metamorph(tiff: Any, page: Any) -> _Stated:
    fields = tiff.metaseries_metadata or tiff.stk_metadata
    if len(tiff.pages) > 1 or fields.get("NumberPlanes", 1) > 1:  # The distance between planes is not read.
        return _Stated(fields)
    if plane := fields.get("PlaneInfo"):
        names = ("state", "x", "y", "units")
        is_calibrated, *size = (plane[f"spatial-calibration-{name}"] for name in names)
    else:
        names = ("SpatialCalibration", "XCalibration", "YCalibration", "CalibrationUnits")
        is_calibrated, *size = (fields[name] for name in names)
    return _Stated(fields, *size) if is_calibrated else _Stated(fields)


def _gatan(tiff: Any, page: Any) -> _Stated:
    fields = {code: page.tags.valueof(code) for code in _GATAN_TAGS if code in page.tags}
    has_value_scale = (fields.get(65024, 0), fields.get(65025, 1)) != (0, 1)
    if has_value_scale or 65011 in fields or fields[65003] != fields[65004]:  # 65011 is the distance between planes.
        return _Stated(fields)
    return _Stated(fields, fields[65009], fields[65010], fields[65003])


_READERS: dict[str, Callable[[Any, Any], _Stated]] = {
    "FEI": _fei,
    "Gatan": _gatan,
    "MetaMorph": _metamorph,
    "Zeiss SEM": _zeiss,
}


def _flattened(fields: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _stated(maker: str, tiff: Any, page: Any) -> _Stated | None:
    """What a maker's tags say. None if the maker is not known, or if they are laid out in another way."""
    try:
        stated = _READERS[maker](tiff, page)
        return stated._replace(width=float(stated.width), height=float(stated.height), unit=str(stated.unit))
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _with_pixel_size(meta: Description, stated: _Stated) -> Description:
    """The pixel size also replaces the standard resolution, in which these makers state only that of a screen."""
    unit = units.find(stated.unit, False)
    if not (unit and 0 < stated.width < math.inf and 0 < stated.height < math.inf):
        return meta
    factor, name = (1e6, "um") if unit.short == "m" else (1, unit.short)
    spacing = {"W": Spacing(stated.width * factor, name), "H": Spacing(stated.height * factor, name)}
    across, down = (0.01 / (size * unit.size) for size in (stated.width, stated.height))
    resolution = Resolution.of(across, down, "cm") if max(across, down) < _LARGEST_RESOLUTION else None
    return replace(meta, spacing=spacing, resolution=resolution)


def describe(meta: Description, tiff: Any, page: Any) -> Description:
    """With its pixel size, a file becomes an OME-TIFF that has the maker's fields as an annotation."""
    for maker in tags.makers(page):
        stated = None if meta.flavour == "imagej" else _stated(maker, tiff, page)
        if stated and not (meta.flavour or meta.spacing):
            meta = _with_pixel_size(meta, stated)
        title = f"{'metadata' if meta.spacing else 'calibration'} in {maker}'s tags"
        if stated and meta.spacing:
            meta = replace(meta, extras=ome_extras.with_annotation(meta.extras, title, dict(_flattened(stated.fields))))
        else:
            meta = replace(meta, lost=(*meta.lost, f"the {title}"))
    return meta
