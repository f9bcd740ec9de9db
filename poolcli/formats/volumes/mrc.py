"""MRC and CCP4 maps, through mrcfile."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.tiles import cut, whole
from ..catalog import MRC, Format
from ..description import Description, Part, Spacing
from ..header import Header, require_numbers
from ..libraries import optional
from ..protocol import Codec, ReadOptions, Sink, Source, WriteOptions
from ..reading import damaged, with_unread
from .common import BLOCK_BYTES, VolumeSink, arranged, in_unit, own_world, source_of, world_of

_ANGSTROM = 1e-10
_IMOD, _IMOD_AT = 1146047817, 152  # Its stamp. Flags follow, of which the first says that bytes are signed.
_STACK_OF_VOLUMES = 401


def _library() -> Any:
    return optional("mrcfile", "MRC")


def _world_axes(said: Any) -> dict[str, str]:
    """The axis of space along the columns, rows and sections."""
    order = [int(said.mapc), int(said.mapr), int(said.maps)]
    return dict(
        zip("WHZ", ("xyz"[axis - 1] for axis in (order if sorted(order) == [1, 2, 3] else (1, 2, 3))), strict=True)
    )


def _describe(said: Any, axes: str) -> Description:
    along, starts = (
        _world_axes(said),
        dict(zip("WHZ", map(int, (said.nxstart, said.nystart, said.nzstart)), strict=True)),
    )
    has_origin, spacing = any(said.origin.item()), {}
    for role, name in along.items():
        step = float(said.cella[name]) / max(int(said[f"m{name}"]), 1)
        if 0 < step < math.inf:
            origin = float(said.origin[name]) if has_origin else starts[role] * step
            spacing[role] = Spacing(step, "angstrom", origin, bool(origin))
    extras = ["the order of the map's axes"] if "".join(along.values()) != "xyz" else []
    lost = ["the start indices, since the origin overrules them"] if has_origin and any(starts.values()) else []
    lost += ["the crystal's cell and symmetry"] if said.ispg % 400 > 1 else []
    meta = Description(
        axis_names=tuple(axes.lower()),
        spacing=spacing,
        world=world_of(MRC, said.tobytes(), axes, extras),
        lost=tuple(lost),
    )
    return with_unread(meta, ["the extended header"] if said.nsymbt else [])


def open_source(path: Path, options: ReadOptions) -> Source:
    library = _library()
    with library.open(path, header_only=True, permissive=True) as file:
        said = file.header.copy()
    if not all(0 < int(size) < 2**24 for size in (said.nx, said.ny, said.nz)):
        raise damaged("MRC", "its header gives no possible size")
    if any(angle and abs(angle - 90) > 0.01 for angle in said.cellb.item()):
        raise PoolError("the map's cell is not rectangular", "resample it to a rectangular grid first")
    try:
        dtype, shape = library.utils.data_dtype_from_header(said), library.utils.data_shape_from_header(said)
    except ValueError:
        raise PoolError(f"MRC's mode {said.mode} is not read", "convert the file to mode 2") from None
    stamp, flags = np.frombuffer(said.tobytes(), said.mode.dtype, 2, _IMOD_AT)
    if dtype == np.int8 and stamp == _IMOD and not flags & 1:
        dtype = np.dtype("uint8")
    require_numbers(dtype)
    axes = "TZYX"[-len(shape) :]
    header = Header(tuple(map(int, shape)), dtype.name, axes, meta=_describe(said, axes))
    return source_of(header, "MRC", path, said.nbytes + int(said.nsymbt), dtype)


class _Sink(VolumeSink):
    def __init__(self, kind: Format, header: Header) -> None:
        super().__init__(kind, header)
        if not 2 <= len(header.shape) <= 4:
            raise PoolError(
                f"MRC has two to four axes, but the result is {show_shape(header.shape)}", "write .zarr or .npy"
            )
        self._spacing = {role: found for role in "WHZ" if (found := in_unit(header.meta.spacing.get(role), _ANGSTROM))}
        is_kept = self._spacing.keys() == header.meta.spacing.keys() and all(
            axis.step > 0 for axis in self._spacing.values()
        )
        self.keeps = frozenset({Part.WORLD, Part.SPACING, Part.ORIGIN} if is_kept else {Part.WORLD})

    def start(self) -> bytes:
        return bytes(1024)  # The header needs the statistics of the values.

    def _statistics(self) -> tuple[float, ...]:
        """The least and largest value, the mean and the deviation."""
        shape, rows = self.header.shape, []
        for region in cut(whole(shape), [*[1] * (len(shape) - 2), max(BLOCK_BYTES // shape[-1], 1), shape[-1]]):
            cells = self.array.read(region).astype(np.float64)
            rows.append((cells.min(), cells.max(), cells.mean(), cells.var(), cells.size))
        least, most, means, variances, counts = np.array(rows).T
        mean = np.average(means, weights=counts)
        return least.min(), most.max(), mean, np.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))

    def finish(self) -> None:
        library, shape, world = _library(), self.header.shape, own_world(self.header.meta, MRC)
        blank = library.mrcobject.MrcObject()
        blank._create_default_attributes()
        blank.set_data(np.zeros([1] * len(shape), self.dtype))
        said, is_volume = blank.header, "Z" in (self.header.axes or "")
        labels = []
        if world:
            layout = library.dtypes.HEADER_DTYPE
            readings = (np.frombuffer(world.header, layout.newbyteorder(order)).view(np.recarray)[0] for order in "<>")
            old = min(readings, key=lambda own: abs(int(own.mode)) + abs(int(own.mapc)))  # In its own byte order.
            is_volume = is_volume and old.ispg != 0
            said.mapc, said.mapr, said.maps = (1 + "xyz".index(name) for name in _world_axes(old).values())
            labels = [label for label in old.label if label.strip()]
        said.label, said.nlabl = [*labels, *[b""] * (10 - len(labels))], len(labels)
        said.nx, said.ny, said.nz = shape[-1], shape[-2], math.prod(shape[:-2])
        said.ispg = _STACK_OF_VOLUMES if len(shape) > 3 else int(is_volume)
        counts = {"W": shape[-1], "H": shape[-2], "Z": shape[-3] if said.ispg else 1}
        for role, name in _world_axes(said).items():
            axis = self._spacing.get(role, Spacing(0.0))
            said[f"m{name}"], said.cella[name], said.origin[name] = (
                counts[role],
                abs(axis.step) * counts[role],
                axis.origin,
            )
        with np.errstate(all="ignore"):
            found = self._statistics()
        blank.reset_header_stats()
        if np.isfinite(found).all():
            said.dmin, said.dmax, said.dmean, said.rms = found
        with self.array.path.open("r+b") as file:
            file.write(said.tobytes())


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    _library()
    return arranged(kind, header, "TCZ", partial(_Sink, kind))


CODEC = Codec(open_source, sink_for)
