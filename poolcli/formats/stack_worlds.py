"""Whether the volumes of a stack lie in one place, and the header that then holds for all of them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..planning.layout import spacing_roles
from .catalog import FITS
from .description import Description
from .protocol import Source
from .reading import Transposed, View
from .rows import UpsideDown
from .world import World

_PLACING_CARD = re.compile(r"(?:CTYPE|CUNIT|CRPIX|CRVAL|CDELT|CROTA|(?:CD|PC|PV)(?=\d_))(\d)(?:_\d+)?|[AB]_\d_\d")


def _cards(world: World) -> Any:
    from .volumes.fits_writing import cards_of

    return cards_of(world, stands_alone=True)


def _placing(cards: Any, axes: Sequence[int]) -> dict[str, object]:
    """The cards that say where the cells lie along these axes, which count from 1."""
    from .volumes.fits_units import value_of

    matches = filter(None, map(_PLACING_CARD.fullmatch, cards))
    return {match[0]: value_of(cards, match[0]) for match in matches if int(match[1] or 1) in axes}


def _other_sky(world: World, first: World) -> str | None:
    if not all("the world coordinates" in each.extras for each in (world, first)):
        return None
    axes = [axis for axis, size in enumerate(reversed(list(first.sizes.values())), 1) if size > 1]
    placing, wanted = (_placing(_cards(each), axes) for each in (world, first))
    key = next((key for key in wanted | placing if placing.get(key) != wanted.get(key)), None)
    return f"other world coordinates: {key} is {placing.get(key)}, and not {wanted.get(key)}" if key else None


def other_place(world: World | None, first: World | None) -> str | None:
    """In words, what shows a volume to lie elsewhere than the first. A slice may lie beside it."""
    if not (world and first) or world.header == first.header:
        return None
    if world.format == first.format == FITS.title:
        return _other_sky(world, first)
    if not (world.affine and first.affine):
        return None
    affine, wanted = (np.reshape(each.affine, (-1, 4))[:3] for each in (world, first))
    in_voxels = np.linalg.pinv(wanted[:, :3]) @ (affine - wanted)
    if first.sizes.get("Z", 1) == 1:
        in_voxels[2, 3] = in_voxels[:, 2] = 0
    turn = in_voxels[:, :3] + np.eye(3)
    if not np.allclose(turn, np.eye(3), atol=1e-4):
        is_reordered = np.allclose(np.abs(turn), np.abs(turn) > 0.5, atol=1e-4)
        return "other voxels, on axes that are flipped or in another order" if is_reordered else "another orientation"
    return "another position" if np.abs(in_voxels[:, 3]).max() > 0.01 else None


def turned_like(source: Source, first: Description) -> Source:
    """A flipped or transposed copy of the first volume's grid, in the order of that. Others stay as they are."""
    header = source.header
    world = source.header.meta.world
    roles = spacing_roles(header.axes or "")
    if not (world and world.affine and first.world and first.world.affine and set(roles) >= set("WHZ")):
        return source
    affine, wanted = (np.reshape(each.affine, (4, 4)) for each in (world, first.world))
    to_source = (np.linalg.pinv(affine) @ wanted)[:3]  # It takes the indices of a voxel of the first to those here.
    axes = [roles.index(role) for role in "WHZ"]
    order = list(range(len(roles)))
    flipped = []
    exact = np.zeros((3, 4))
    for column, axis in enumerate(axes):
        row = int(np.abs(to_source[:, column]).argmax())
        order[axis] = axes[row]
        exact[row, column] = np.sign(to_source[row, column])
        if exact[row, column] < 0:
            exact[row, 3] = header.shape[axes[row]] - 1
            flipped.append(axis)
    is_turned = bool(flipped) or order != sorted(order)
    if not (is_turned and len(set(order)) == len(order) and np.allclose(to_source, exact, 0, [1e-4] * 3 + [0.01])):
        return source
    turned: Source = Transposed(source, tuple(order))
    for axis in flipped:
        turned = UpsideDown(turned, axis)
    spacing = {**header.meta.spacing, **{role: first.spacing[role] for role in "WHZ" if role in first.spacing}}
    meta = replace(header.meta, world=first.world, spacing=spacing)
    return View(turned, replace(header, shape=turned.header.shape, meta=meta))


def _with_common_cards(metas: Sequence[Description], worlds: Sequence[World]) -> list[Description]:
    """The cards in which the files differ, such as their dates, hold for no stack. Nor do their other extensions."""
    from .volumes import fits_cards, wcs
    from .volumes.fits_units import value_of

    first = _cards(worlds[0])
    if wcs.distortions(first) or wcs.lookup_tables(first):  # They need extensions of one file.
        return list(metas)
    differing: set[str] = set()
    for cards in map(_cards, worlds[1:]):
        if _placing(cards, range(10)) != _placing(first, range(10)):
            return list(metas)
        differing |= {key for key in first if str(value_of(cards, key)) != str(value_of(first, key))}
    header = fits_cards.cards_as_bytes([card for card in first.cards if card.keyword not in differing])
    extensions = tuple(words for words in worlds[0].extras if words.startswith("the extensions"))
    extras = tuple(words for words in worlds[0].extras if words not in extensions)
    world = worlds[0]._replace(header=header, extras=extras, extension=None)
    return [replace(meta, world=world, lost=(*meta.lost, *extensions)) for meta in metas]


def with_one_world(metas: Sequence[Description]) -> list[Description]:
    """The descriptions with one header for all, if theirs place the cells alike."""
    worlds = [meta.world for meta in metas if meta.world]
    if len(worlds) < len(metas) or len({world.format for world in worlds}) > 1 or worlds.count(worlds[0]) == len(metas):
        return list(metas)
    if worlds[0].format == FITS.title:
        return _with_common_cards(metas, worlds)
    if not all(world.affine for world in worlds):
        return list(metas)
    if not np.allclose([world.affine for world in worlds], worlds[0].affine, 1e-4, 1e-3):
        return list(metas)
    plainest = min(worlds, key=lambda world: len(world.extras))
    lost = dict.fromkeys(words for world in worlds for words in world.extras if words not in plainest.extras)
    return [replace(meta, world=plainest, lost=(*meta.lost, *lost)) for meta in metas]
