"""The cards of a FITS header that say where its pixels lie."""

import re
from collections.abc import Sequence
from typing import Any

_LINEAR = re.compile(r"(?:CTYPE|CRPIX|CRVAL|CDELT|CD\d_|PC\d_)\d([A-Z]?)")
_SIP = re.compile(r"([AB])P?_(\d+)_(\d+)")
# Distortions by tables or plate solutions, and other cards that count in pixels.
OF_THE_OLD_GRID = re.compile(
    r"(C[PQ](DIS|ERR)|D[PQ]\d|D2IM|AXISCORR|AMD[XY]|PPO\d|CNPIX|PLT(RA|DEC|SCALE)|LTV\d|LTM\d|WAT\d|NPOLEXT|[AB]_DMAX).*"
    r"|\w*SEC[A-Z\d]?(?<!ARCSEC)|[XY]?(BINNING|PIXSZ|PIXELSZ)|CCDSUM|PIXSCAL\w*|SECPIX\d?|PIXAR_\w+"
)


def is_placed(cards: Any) -> bool:
    return any(map(_LINEAR.fullmatch, cards))


def move(cards: Any, grid: Sequence[tuple[float, float]]) -> None:
    """Change every system of coordinates to a grid with this cell size and first edge on each axis."""
    for key in [key for key in cards if re.fullmatch(r"(PC|CD)00\d00\d", key)]:  # The spelling of an old draft.
        cards.rename_keyword(key, f"{key[:2]}{key[4]}_{key[7]}")
    sizes = dict(enumerate((size for size, _ in grid), 1))
    for system in {found[1] for key in cards if (found := _LINEAR.fullmatch(key))}:
        matrix = {key: found for key in cards if (found := re.fullmatch(rf"(PC|CD)(\d)_(\d){system}", key))}
        has_cd = {found[1] for found in matrix.values()} == {"CD"}
        in_cd = {int(axis) for key, found in matrix.items() for axis in found.groups()[1:] if cards[key]}
        for key, found in matrix.items():
            row, column = (sizes.get(int(axis), 1) for axis in found.groups()[1:])
            cards[key] *= column if found[1] == "CD" else column / row
        for axis, (size, edge) in enumerate(grid, 1):
            if (size, edge) == (1, 0):
                continue
            cards[f"CRPIX{axis}{system}"] = (cards.get(f"CRPIX{axis}{system}", 0) - 0.5 - edge) / size + 0.5
            if f"CDELT{axis}{system}" in cards or not has_cd:
                cards[f"CDELT{axis}{system}"] = cards.get(f"CDELT{axis}{system}", 1) * size
            if has_cd and axis not in in_cd:  # Readers take 1 for an axis that the matrix leaves out.
                cards[f"CD{axis}_{axis}{system}"] = size
    for key, found in {key: found for key in cards if (found := _SIP.fullmatch(key))}.items():
        cards[key] *= sizes[1] ** int(found[2]) * sizes[2] ** int(found[3]) / sizes[1 if found[1] == "A" else 2]
