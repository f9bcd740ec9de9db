"""The images of a FITS file, through astropy."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...base import units as physical_units
from ...base.dtypes import is_float
from ...base.errors import PoolError, some_of
from ...planning.layout import spacing_roles
from .. import masks
from ..catalog import FITS
from ..description import Description, Labels, Spacing
from ..protocol import Codec, Contents, ReadOptions, Source
from ..reading import View, choose_member, described
from ..world import Extension
from . import fits_cards, fits_units, wcs
from .common import world_of
from .fits_units import Purpose, Unit, number_of, units_of, value_of
from .fits_writing import join, sink_for

_AXES = "TCZYX"
_PLAIN_CARD = re.compile(r"|COMMENT|HISTORY|EXTNAME|BUNIT|ROWORDER|DATAM(IN|AX)|C(TYPE|UNIT|RPIX|RVAL|DELT)\d")


def _by_name(images: Sequence[Unit], units: Sequence[Unit]) -> dict[str, Unit]:
    """An image that has no name of its own goes by its number."""
    names = [unit.name for unit in units if unit.shape]
    return {unit.label if names.count(unit.name) == 1 else str(unit.number): unit for unit in images}


def contents(path: Path, options: ReadOptions) -> Contents:
    units = units_of(path)
    images = _by_name(fits_units.images_among(units), units)
    return Contents({name: unit.shape for name, unit in images.items()} if len(images) > 1 else {})


def _chosen(units: Sequence[Unit], key: str | None) -> Unit:
    """A key can also name a mask or an uncertainty."""
    if key is None:
        images = _by_name(fits_units.images_among(units), units)
        return images[choose_member("FITS file", list(images), None)]
    images = _by_name([unit for unit in units if unit.shape], units)
    spellings = {spelling: name for name, unit in images.items() for spelling in (name.upper(), str(unit.number))}
    return images[choose_member("FITS file", list(images), key if key in images else spellings.get(key.upper(), key))]


def _spacing(cards: Any, axes: str) -> dict[str, Spacing]:
    """The spacing of the axes which measure a plain length or time."""
    spacing: dict[str, Spacing] = {}
    if any(re.fullmatch(r"(PC|CD)\d+_?\d+|CROTA\d", key) for key in cards):
        return spacing
    for axis, role in enumerate(spacing_roles(axes)[::-1], 1):
        is_linear = value_of(cards, f"CTYPE{axis}", "") in ("", "X", "Y", "Z", "TIME", "LINEAR")
        unit = str(value_of(cards, f"CUNIT{axis}", ""))
        step = number_of(cards, f"CDELT{axis}", 1)
        if is_linear and step and role != "C" and physical_units.find(unit, role == "T"):
            origin = number_of(cards, f"CRVAL{axis}", 0) + step * (1 - number_of(cards, f"CRPIX{axis}", 0))
            spacing[role] = Spacing(step, unit, origin, bool(origin))
    return spacing


def _describe(meta: Description, image: Unit, units: Sequence[Unit], extension: Extension) -> Description:
    axes = _AXES[-len(image.shape) :]
    own_cards = fits_cards.descriptive(image.cards)
    cards = fits_cards.with_inherited(own_cards, image, units)
    spacing = _spacing(cards, axes)
    pooled = {image.number, *(unit.number for unit in fits_units.images_among(units))}
    others = [unit.label for unit in units if unit.data_bytes and unit.number not in pooled]
    extras = []
    if wcs.is_placed(cards) and len(spacing) < len(axes):
        extras.append("the world coordinates")
    if not all(map(_PLAIN_CARD.fullmatch, cards)):
        extras.append("the cards of the FITS header")
    if others:
        extras.append(f"the extensions {some_of(list(dict.fromkeys(others)), 8)}")
    world = world_of(FITS, fits_cards.as_bytes(own_cards), axes, image.shape, extras)
    return replace(
        meta,
        axis_names=tuple(axes.lower()),
        spacing=spacing,
        world=world._replace(extension=extension if len(units) > 1 else None),
        labels=Labels() if image.purpose in (Purpose.MASK, Purpose.FLAGS) and meta.nodata is None else None,
        is_bottom_up=value_of(cards, "ROWORDER") != "TOP-DOWN",
    )


def open_source(path: Path, options: ReadOptions) -> Source:
    units = units_of(path)
    image = _chosen(units, options.key)
    if len(image.shape) > len(_AXES):
        raise PoolError(f"the image has {len(image.shape)} axes, and poolcli reads FITS of at most five")
    source = fits_units.values_of(path, image)
    meta = _describe(source.header.meta, image, units, Extension(path, image.number, options.key is not None))
    source = View(source, replace(source.header, axes=_AXES[-len(image.shape) :], meta=meta))
    for unit in fits_units.companions_of(image, units):
        if unit.purpose is Purpose.MASK:
            flags = fits_units.values_of(path, unit)
            is_sound = partial(fits_units.is_sound, fits_units.missing_bits(unit, units[0]))
            source = masks.by_other(source, View(flags, replace(flags.header, dtype="bool"), is_sound))
            takes_marker = len(image.shape) > 2 or is_float(source.header.dtype)  # More formats hold one than a mask.
            source = described(source, replace(source.header.meta, is_mask_per_band=takes_marker))
    return source


CODEC = Codec(open_source, sink_for, contents=contents, join=join)
