"""Writing MRC."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.tiles import cut, whole
from ..catalog import MRC, Format
from ..description import Part, Spacing
from ..header import Header
from ..protocol import Sink, WriteOptions
from ..world import World
from ..writing import not_kept
from . import mrc_header
from .common import BLOCK_BYTES, VolumeSink, arranged, in_unit, moves_of, own_world
from .mrc_header import HEADER_BYTES, SIGNED_BYTES, STACK_OF_VOLUMES
from .mrc_moving import MovedHeader

_ANGSTROM = 1e-10
_NO_STATISTICS = (0, -1, -2, -1)  # The standard's way to say so.


class _Sink(VolumeSink):
    def __init__(self, file_format: Format, header: Header) -> None:
        super().__init__(file_format, header)
        shape = header.shape
        self._extended = b""
        if not 2 <= len(shape) <= 4:
            raise PoolError(f"MRC has two to four axes, but the result is {show_shape(shape)}", "write .zarr or .npy")
        self.keeps = frozenset({Part.WORLD, Part.SPACING, Part.ORIGIN})
        world = own_world(header.meta, MRC)
        with np.errstate(all="ignore"):
            fields = self._moved(world) if world else self._new()
        self._fields = fields
        self.dtype = self.dtype.newbyteorder(fields.mode.dtype.byteorder)  # The extended header has that order too.
        fields.nx, fields.ny, fields.nz = shape[-1], shape[-2], math.prod(shape[:-2])
        fields.mode = mrc_header.library().utils.mode_from_dtype(self.dtype)
        fields.nsymbt = len(self._extended)
        fields.map = b"MAP "
        fields.machst = mrc_header.library().utils.machine_stamp_from_byte_order(fields.mode.dtype.byteorder)
        if len(shape) == 4:
            self._make_stack_of_volumes()
        flags = mrc_header.imod_flags(fields)
        if flags is not None and header.dtype == "int8":
            flags |= SIGNED_BYTES

    def _moved(self, world: World) -> Any:
        moves = moves_of(self.header)
        sections = moves["Z" if "Z" in world.sizes else "T"]
        keeps_sections = all(move.is_unchanged for role, move in moves.items() if role not in ("H", "W"))
        if len(world.sizes) == 2:  # Single images that are stacked have no depth.
            sections = sections._replace(size=1, edge=0, length=1)
        moved = MovedHeader(world.header, [moves["W"], moves["H"], sections], keeps_sections)
        self._extended = moved.extended
        self.notes = moved.notes + not_kept(moved.lost)
        return moved.fields

    def _new(self) -> Any:
        header = self.header
        blank = mrc_header.library().mrcobject.MrcObject()
        blank._create_default_attributes()
        fields = blank.header.copy()
        fields.label = b""
        fields.nlabl = 0
        fields.ispg = int("Z" in (header.axes or "") or len(header.shape) == 4)
        spacing = {role: axis for role in "WHZ" if (axis := in_unit(header.meta.spacing.get(role), _ANGSTROM))}
        if spacing.keys() != header.meta.spacing.keys() or any(axis.step <= 0 for axis in spacing.values()):
            self.keeps = frozenset()
        counts = (header.shape[-1], header.shape[-2], header.shape[-3] if fields.ispg else 1)
        for role, edge, count in zip("WHZ", "xyz", counts, strict=True):
            axis = spacing.get(role, Spacing(0.0))
            fields[f"m{edge}"] = count
            fields.cella[edge] = abs(axis.step) * count
            fields.origin[edge] = axis.origin
        return fields

    def _make_stack_of_volumes(self) -> None:
        """Readers take the depth of each volume from the cell."""
        fields = self._fields
        depth = self.header.shape[-3]
        fields.cella["z"] *= depth / max(int(fields.mz), 1)
        fields.mz = depth
        fields.ispg = STACK_OF_VOLUMES + max(mrc_header.space_group(fields), 1)

    def start(self) -> bytes:
        return bytes(HEADER_BYTES) + self._extended  # The header needs the statistics of the values.

    def _statistics(self) -> tuple[float, ...]:
        """The least and largest value, the mean and the deviation."""
        shape = self.header.shape
        rows = []
        for region in cut(whole(shape), [*[1] * (len(shape) - 2), max(BLOCK_BYTES // shape[-1], 1), shape[-1]]):
            cells = self.array.read(region).astype(np.float64)
            rows.append((cells.min(), cells.max(), cells.mean(), cells.var(), cells.size))
        least, most, means, variances, counts = np.array(rows).T
        mean = np.average(means, weights=counts)
        return least.min(), most.max(), mean, np.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))

    def finish(self) -> None:
        fields = self._fields
        with np.errstate(all="ignore"):
            statistics = self._statistics()
        if not np.isfinite(statistics).all():
            statistics = _NO_STATISTICS
        fields.dmin, fields.dmax, fields.dmean, fields.rms = statistics
        with self.array.path.open("r+b") as file:
            file.write(fields.tobytes())


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    mrc_header.library()
    return arranged(file_format, header, "TCZ", partial(_Sink, file_format))
