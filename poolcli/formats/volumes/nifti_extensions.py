"""The extensions between a NIfTI header and its values. They are kept as bytes, and never run through their parsers."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .common import Move

_ALIGNMENT = 16
_DCMMETA = b'"dcmmeta_affine"'  # dcmstack gives its extension no code of its own.
# By their codes, those that describe each voxel or the grid.
_OF_THE_GRID = {4: "AFNI", 10: "Jim", 32: "CIFTI", 44: "MRS"}
# Those that have an entry for each volume.
_OF_THE_SERIES = {20: "b-value", 22: "direction", 24: "tensor", 26: "harmonics", 34: "frame timing"}


class NiftiExtension(NamedTuple):
    code: int
    content: bytes


def unpacked(stored: bytes, byte_order: str) -> list[NiftiExtension]:
    """`stored` starts with the four bytes that announce extensions. What cannot be one is only a gap."""
    extensions = []
    start = 4
    while any(stored[:1]) and start + 8 <= len(stored):
        size, code = struct.unpack_from(f"{byte_order}ii", stored, start)
        if not 8 <= size <= len(stored) - start:
            break
        extensions.append(NiftiExtension(code, stored[start + 8 : start + size]))
        start += size
    return extensions


def packed(extensions: Sequence[NiftiExtension]) -> bytes:
    parts = [struct.pack("<i", bool(extensions))]
    for code, content in extensions:
        padding = bytes(-(len(content) + 8) % _ALIGNMENT)
        parts += [struct.pack("<ii", 8 + len(content) + len(padding), code), content, padding]
    return b"".join(parts)


def name_if_stale(extension: NiftiExtension, moves: Mapping[str, Move]) -> str | None:
    changed = {role for role, move in moves.items() if not move.is_unchanged}
    if changed and _DCMMETA in extension.content:
        return "DcmMeta"
    if changed - set("WHZ") and extension.code in _OF_THE_SERIES:
        return _OF_THE_SERIES[extension.code]
    return _OF_THE_GRID.get(extension.code) if changed else None
