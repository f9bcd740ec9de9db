"""Writing TIFF, page by page or tile by tile, in the flavour of the input."""

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...geometry.dtypes import NAMES
from ...geometry.errors import PoolError
from ...geometry.layout import roles
from ...geometry.notation import show_shape
from ...geometry.tiles import cut, whole
from .. import georeference
from ..catalog import Format
from ..metadata import Metadata
from ..model import Array, Header
from ..protocol import Readable, Sink, WriteOptions
from ..writing import CheckedFile, Gathering
from .tags import OME_SPACING

_TILE = 256
_LARGEST_HELD = 32 << 20  # A larger result is gathered on disk.
_LARGEST_PAGE = 64 << 20  # A larger one is tiled, and never held whole.
_LARGEST_CLASSIC = 2**32 - 2**27
_OME_UNITS = {
    "um": "\u00b5m",
    "micron": "\u00b5m",
    "microns": "\u00b5m",
    "micrometer": "\u00b5m",
    "\\u00B5m": "\u00b5m",
}
_OME_UNITS |= {
    "nanometer": "nm",
    "millimeter": "mm",
    "meter": "m",
    "inch": "in",
    "sec": "s",
    "second": "s",
    "msec": "ms",
}
_OME_UNITS |= {"millisecond": "ms", "minute": "min", "hour": "h", "pixels": "pixel"}


def _axes(header: Header) -> str | None:
    """The axes by tifffile's letters, if the array ends in a plane."""
    names = roles(header.axes or "")
    plane = next((end for end in ("HW", "WH", "HWC", "HWS", "WHC") if names.endswith(end)), None)
    return plane and names.removesuffix(plane).replace("D", "Z") + "YXS"[: len(plane)]


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    on_disk = header.nbytes > min(_LARGEST_HELD, options.budget // 4)
    return Gathering(header, partial(_write, header), _check(header), on_disk)


def _check(header: Header) -> tuple[str, ...]:
    if not _axes(header):
        raise PoolError(
            f"TIFF needs height and width last, but the result is {show_shape(header.shape)} ({header.axes})",
            "use .npy (--format npy), or reorder the axes with --out-layout",
        )
    names = roles(header.axes or "")
    if names.index("W") < names.index("H") and (header.meta.geo or header.meta.spacing):
        raise PoolError(
            "TIFF's georeference and spacing need height before width", "leave --out-layout out, or use .npy"
        )
    if header.dtype not in NAMES:
        raise PoolError(f"TIFF cannot hold {header.dtype}", "use .npy, or --dtype float64")
    flavour = _flavour(header)
    if header.meta.spacing and not flavour:
        return (f"neither ImageJ nor OME can describe {header.dtype} as {header.axes}, so the spacing is only noted",)
    if (header.meta.flavour, flavour) == ("imagej", "ome"):
        return ("ImageJ's own format cannot hold this result, so it is written as OME-TIFF",)
    return ()


def _is_tiled(header: Header) -> bool:
    return header.nbytes // math.prod(header.shape[: (_axes(header) or "").index("Y")]) > _LARGEST_PAGE


def _flavour(header: Header) -> str | None:
    """ImageJ's format holds little, so OME stands in for it where it must."""
    meta, axes = header.meta, _axes(header) or ""
    if not (meta.flavour or meta.spacing) or not set(axes) <= set("TZCYXS"):
        return None
    ordered = axes == "".join(name for name in "TZCYXS" if name in axes)
    dtypes = ("uint8",) if "S" in axes else ("uint8", "uint16", "int16", "float32")
    rgb = "S" not in axes or header.shape[-1] in (3, 4)
    if (
        meta.flavour == "imagej"
        and ordered
        and rgb
        and header.dtype in dtypes
        and not _is_tiled(header)
        and header.nbytes < _LARGEST_CLASSIC
    ):
        return "imagej"
    return None if header.dtype in ("int64", "uint64", "float16") else "ome"


def _description(meta: Metadata, flavour: str | None, channels: int) -> dict[str, Any]:
    described = dict(meta.display) if flavour and flavour == meta.flavour else {}
    if any(len(values) != channels for values in described.get("Channel", {}).values()):
        del described["Channel"]  # One name for three colours names none of them once they lie apart.
    for role, (step, unit, _) in meta.spacing.items():
        if flavour == "imagej":
            described |= {"Z": {"spacing": step}, "T": {"finterval": step}}.get(role, {})
            if unit and (role == "W" or unit != ("s" if role == "T" else described.get("unit"))):
                described[
                    {"W": "unit", "H": "yunit", "Z": "zunit", "T": "tunit"}[role]
                    if "unit" in described or role == "T"
                    else "unit"
                ] = unit
        elif role in OME_SPACING:
            name = OME_SPACING[role][0]
            described |= {
                name: step,
                f"{name}Unit": _OME_UNITS.get(unit or "", unit or ("s" if role == "T" else "pixel")),
            }
    return described


def _described(
    meta: Metadata, flavour: str | None, shape: tuple[int, ...], axes: str, dtype: str
) -> tuple[str, list[tuple[Any, ...]]]:
    """The description, and any tags that go with it. Left to tifffile, a last axis of 1 would change the pages."""
    sizes = dict(zip(axes, shape, strict=True))
    described = _description(meta, flavour, sizes.get("C", 1))
    if flavour == "imagej":
        binary = {name: described.pop(name) for name in ("Info", "Labels", "Ranges", "LUTs") if name in described}
        text = tifffile.imagej_description(shape, axes=axes, colormapped=meta.palette is not None, **described)
        return text, list(tifffile.imagej_metadata_tag(binary, "<"))
    if flavour == "ome":
        stored = (math.prod(shape[: axes.index("Y")]), 1, 1, sizes["Y"], sizes["X"], sizes.get("S", 1))
        xml = tifffile.OmeXml(Creator="poolcli")
        xml.addimage(np.dtype(dtype), shape, stored, axes=axes, **described)
        return re.sub(' UUID="[^"]*"', "", xml.tostring(declaration=True), count=1), []  # Equal runs, equal files.
    return json.dumps({"shape": shape, "axes": axes, **described}), []


def _colour(header: Header, samples: int) -> dict[str, Any]:
    meta = header.meta
    if meta.palette is not None and samples == 1 and header.dtype in ("uint8", "uint16"):
        table = np.zeros((3, np.iinfo(header.dtype).max + 1), np.uint16)
        colours = meta.palette[: table.shape[1], :3].T
        table[:, : colours.shape[1]] = colours.astype(np.uint16) * 257
        return {"photometric": "palette", "colormap": table}
    colour = meta.colour or ("rgb" if samples == 3 and header.dtype == "uint8" and not meta.geo else "gray")
    photometric, base = {"rgb": ("rgb", 3), "cmyk": ("separated", 4)}.get(colour, ("minisblack", 1))
    if samples < base:
        photometric, base = "minisblack", 1
    extras = ["unspecified"] * (samples - base)
    if extras and meta.alpha:
        extras[-1] = "unassalpha" if meta.alpha == "straight" else "assocalpha"
    return {
        "photometric": photometric,
        "planarconfig": "contig" if samples > 1 else None,
        "extrasamples": extras or None,
    }


def _tags(meta: Metadata) -> list[tuple[Any, ...]]:
    tags = [
        (code, kind, 0, value.encode(), True) if isinstance(value, str) else (code, kind, np.size(value), value, True)
        for code, kind in georeference.TYPES.items()
        if (value := meta.geo.get(code)) is not None
    ]
    if meta.nodata is not None:
        tags.append((georeference.NODATA, "s", 0, str(meta.nodata), False))
    return tags


def _pieces(values: Readable, shape: tuple[int, ...], lead: int, tiled: bool) -> Iterator[Array]:
    for region in cut(whole(shape), [*[1] * lead, _TILE if tiled else shape[lead], *shape[lead + 1 :]]):
        band = values.read(region)[(0,) * lead]
        yield from (band[:, left : left + _TILE] for left in range(0, band.shape[1], _TILE)) if tiled else [band]


def _write(header: Header, path: Path, values: Readable) -> None:
    meta, axes, shape = header.meta, _axes(header) or "", header.shape
    lead, samples = axes.index("Y"), shape[-1] if "S" in axes else 1
    tiled, flavour = _is_tiled(header), _flavour(header)
    if samples == 1:
        shape, axes = shape[: lead + 2], axes[: lead + 2]
    pieces = (piece.reshape(piece.shape[: len(shape) - lead]) for piece in _pieces(values, header.shape, lead, tiled))
    # TIFF's single bits are for one sample only.
    dtype = "uint8" if header.dtype == "bool" and samples > 1 else header.dtype
    description, own_tags = _described(meta, flavour, shape, axes, dtype)
    resolution = meta.resolution
    if flavour == "imagej" and "W" in meta.spacing:
        per_unit: Any = (1 / meta.spacing["W"].step, 1 / meta.spacing["H"].step)
    else:
        per_unit = resolution and resolution[:2]
    with (
        CheckedFile(path) as file,
        tifffile.TiffWriter(
            file, bigtiff=header.nbytes >= _LARGEST_CLASSIC, byteorder="<", shaped=False, ome=False
        ) as writer,
    ):
        writer.write(
            (piece.astype(dtype, copy=False) for piece in pieces),
            shape=shape,
            dtype=dtype,
            tile=(_TILE, _TILE) if tiled else None,
            compression="zlib" if meta.compressed and dtype != "bool" else None,
            compressionargs={"level": 1} if meta.compressed else None,
            resolution=per_unit,
            resolutionunit={"inch": "inch", "cm": "centimeter"}.get((resolution and resolution.unit) or "", "none"),
            iccprofile=meta.icc,
            extratags=[*_tags(meta), *own_tags],
            description=description.encode(),
            metadata=None,
            software="poolcli",
            buffersize=16 << 20,
            **_colour(header, samples),
        )
