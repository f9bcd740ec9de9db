"""The header of an MRC input, moved to the grid of its result."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from . import mrc_header
from .common import Move
from .mrc_header import FIRST_VERSION, HEADER_BYTES

_FEI_FIELDS = {"Pixel size X": 0, "Pixel size Y": 1, "Binning Width": 0, "Binning Height": 1}  # With their axes.
_OLD_FEI_FLOATS = 32  # The length of a record.
_OLD_FEI_PIXEL_SIZE = 11  # Where in a record it lies.
_COUNTS_AT = 128  # Of the two numbers that describe the record of each section.
_MONTAGE = 2  # SerialEM's flag for records that have the pixel coordinates of a piece.
_HEXAGONAL = range(143, 195)  # These space groups translate by sixths of the cell, and all others by quarters.
_SLACK = 1e-3  # Of a voxel.


class MovedHeader:
    """`moves` are those of the columns, rows and sections. `lost` names what no longer holds."""

    def __init__(self, stored: bytes, moves: Sequence[Move], keeps_sections: bool) -> None:
        self._old = mrc_header.parsed(stored)
        self._moves = moves
        self.fields = mrc_header.parsed(stored)
        self.extended = stored[HEADER_BYTES:]
        self.lost: list[str] = []
        self.notes: tuple[str, ...] = ()
        self._axes = mrc_header.map_axes(self._old)
        self._is_crystal = mrc_header.has_symmetry(self._old) or mrc_header.is_skewed(self._old)
        has_operators = self._old.exttyp == b"CCP4" or (self._is_crystal and not self._old.exttyp.item().strip())
        if self.extended and has_operators:
            self.fields.exttyp = b"CCP4"
        self._move_cell()
        self._move_position()
        if mrc_header.has_symmetry(self._old) and not self._keeps_symmetry():
            self.fields.ispg = 1  # A stack of volumes is marked later.
            self.extended = b"" if has_operators else self.extended
            self.lost.append("the crystal's symmetry, which the new voxels do not fit")
        if self.extended and not has_operators:
            self._move_records(keeps_sections)
        # Without a version, IMOD would give the origin the other sign. It also knows old records by that lack.
        is_typed = not self.extended or self.fields.exttyp.item().strip()
        if self._old.nversion < FIRST_VERSION and mrc_header.origin_sign(self._old) > 0 and is_typed:
            self.fields.nversion = FIRST_VERSION + 1

    def _move_cell(self) -> None:
        """The cell stays, if a whole number of voxels fills it. One that is only the map's box stays that box."""
        for axis, move in zip(self._axes, self._moves, strict=True):
            if move.size == 1 and move.length == move.length_before:
                continue
            before = int(self._old[axis.count_field])
            is_box = before == move.length_before and not self._is_crystal
            count = move.length if is_box else min(max(round(before / move.size), 1), 2**31 - 1)
            self.fields[axis.count_field] = count
            self.fields.cella[axis.edge] = mrc_header.step_along(self._old, axis) * move.size * count

    def _move_position(self) -> None:
        """Readers of CCP4 maps go by the start indices, which are whole numbers. The others go by the origin."""
        if not any(move.first_centre or move.size != 1 for move in self._moves):
            return
        origin = mrc_header.first_voxel(self._old)
        miss = 0.0
        has_origin = any(self._old.origin.item())
        has_starts = any(self._old[axis.start_field] for axis in self._axes)
        for axis, move in zip(self._axes, self._moves, strict=True):
            origin[axis.edge] += max(mrc_header.step_along(self._old, axis), 0) * move.first_centre
            start = (int(self._old[axis.start_field]) + move.first_centre) / move.size
            miss = max(miss, abs(start - round(start)))
            if has_starts or not has_origin:
                self.fields[axis.start_field] = np.clip(round(start), -(2**31), 2**31 - 1)
        if has_origin or miss > _SLACK or not (has_starts or self._is_crystal):
            place = mrc_header.cell_axes(self._old) @ [origin[edge] for edge in "xyz"]
            self.fields.origin = tuple(mrc_header.origin_sign(self._old) * place + 0.0)
        if self._is_crystal and miss > _SLACK:
            self.notes = (
                f"start indices are whole numbers, so readers of CCP4 maps place the result {miss:.2g} voxels off; "
                "its origin is exact, so use a program that reads that",
            )

    def _keeps_symmetry(self) -> bool:
        """Whether the cell is the same, and its operators take each new voxel to another."""
        moves = {axis.edge: move for axis, move in zip(self._axes, self._moves, strict=True)}
        counts = {edge: int(self._old[f"m{edge}"]) / move.size for edge, move in moves.items()}
        if all(move.size == 1 for move in self._moves):
            return True
        if any(abs(count - round(count)) > _SLACK for count in counts.values()):
            return False
        whole = {edge: round(count) for edge, count in counts.items()}
        operators = re.findall(r"([^,\s*]+),([^,\s*]+),([^,\s*]+)", _without_blanks(self.extended))
        if operators:
            return all(_fits(operator, whole) for operator in operators)
        is_even = len({move.size for move in self._moves}) == 1
        parts = 6 if mrc_header.space_group(self._old) in _HEXAGONAL else 4
        return is_even and all(
            math.gcd(count, parts) == math.gcd(int(self._old[f"m{edge}"]), parts) for edge, count in whole.items()
        )

    def _move_records(self, keeps_sections: bool) -> None:
        """An extended header that holds no symmetry has a record for each section."""
        old = self._old
        (across, down, _) = self._moves
        if keeps_sections and across.is_unchanged and down.is_unchanged:
            return
        record_type = mrc_header.library().dtypes.get_ext_header_dtype(old.exttyp, old.mode.dtype.byteorder)
        integers, reals = np.frombuffer(old.tobytes(), f"{old.mode.dtype.byteorder}i2", 2, _COUNTS_AT)
        is_old_fei = (integers, reals) == (0, _OLD_FEI_FLOATS)
        is_montage = old.exttyp.item() in (b"SERI", b"") and not is_old_fei and integers and reals & _MONTAGE
        extended = bytearray(self.extended)
        if not keeps_sections or is_montage or (is_old_fei and across.size != down.size):
            if any(extended):
                self.lost.append("the extended header, which describes the old sections")
            self.extended = b""
            self.fields.exttyp = b""
            return
        if record_type is not None:
            records = np.frombuffer(extended, record_type, min(len(extended) // record_type.itemsize, int(old.nz)))
            for name, number in _FEI_FIELDS.items():
                records[name] = records[name] * self._moves[number].size
        elif is_old_fei:
            numbers = np.frombuffer(extended, old.dmin.dtype, len(extended) // 4)
            numbers[_OLD_FEI_PIXEL_SIZE::_OLD_FEI_FLOATS] *= across.size
        self.extended = bytes(extended)


def _without_blanks(records: bytes) -> str:
    """Operators lie in lines of 80 characters, and within a line between stars."""
    text = records.decode("latin-1").lower()
    return "*".join(text[start : start + 80] for start in range(0, len(text), 80)).replace(" ", "")


def _fits(operator: Sequence[str], counts: Mapping[str, int]) -> bool:
    """Whether an operator such as `-y,x-y,z+1/3` keeps to a grid with so many voxels along each edge."""
    for edge, term in zip("xyz", operator, strict=True):
        if any(counts[other] != counts[edge] for other in "xyz" if other in term):
            return False
        if any(counts[edge] % int(parts) for parts in re.findall(r"/([1-9]\d?)", term)):
            return False
    return True
