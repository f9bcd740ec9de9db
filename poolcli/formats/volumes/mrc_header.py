"""What the fields of an MRC header mean."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..header import Array
from ..libraries import optional

HEADER_BYTES = 1024
FIRST_VERSION = 20140
STACK_OF_VOLUMES = 400  # Is added to the space group.
SIGNED_BYTES, STANDARD_ORIGIN = 1, 4  # IMOD's flags.
_SPACE_GROUPS = 230
_IMOD_STAMP = 1146047817
_IMOD_AT = 152


def library() -> Any:
    return optional("mrcfile", "MRC")


def parsed(stored: bytes) -> Any:
    """The fields, in the byte order that gives them sense. Many files have a wrong stamp for it."""
    layout = library().dtypes.HEADER_DTYPE
    readings = [np.frombuffer(stored, layout.newbyteorder(order), 1).reshape(()).copy() for order in "<>"]

    def magnitude(fields: Any) -> int:
        return sum(abs(int(fields[name])) for name in ("mode", "mapc", "nx", "ny", "nz"))

    return min(readings, key=magnitude).view(np.recarray)


def imod_flags(fields: Any) -> Array | None:
    """IMOD's flags as an array of one number, through which they can be changed. None if it left no stamp."""
    words: Array = fields.reshape(1).view(np.ndarray).view(fields.mode.dtype)[_IMOD_AT // 4 :]
    return words[1:2] if words[0] == _IMOD_STAMP else None


def origin_sign(fields: Any) -> int:
    """IMOD once stored where the origin lies in the map, and not where the map lies."""
    flags = imod_flags(fields)
    is_old = flags is not None and not flags[0] & STANDARD_ORIGIN and fields.nversion < FIRST_VERSION
    return -1 if is_old else 1


def is_stack_of_volumes(fields: Any) -> bool:
    return bool(1 <= fields.ispg - STACK_OF_VOLUMES <= _SPACE_GROUPS)


def space_group(fields: Any) -> int:
    """CCP4 adds thousands for the other settings of a group."""
    return int(fields.ispg) - STACK_OF_VOLUMES if is_stack_of_volumes(fields) else int(fields.ispg) % 1000


def has_symmetry(fields: Any) -> bool:
    return space_group(fields) > 1


def is_skewed(fields: Any) -> bool:
    angles = fields.cellb.item()
    return all(0 < angle < 180 for angle in angles) and any(abs(angle - 90) > 0.01 for angle in angles)


def cell_axes(fields: Any) -> Array:
    """The directions of the cell's edges as columns. The first lies along x, and the second in the plane of x and y."""
    if not is_skewed(fields):
        return np.eye(3)
    cos_alpha, cos_beta, cos_gamma = np.cos(np.radians(fields.cellb.item()))
    sin_gamma = math.sqrt(1 - cos_gamma**2)
    lean = (cos_alpha - cos_beta * cos_gamma) / sin_gamma
    height_squared = 1 - cos_beta**2 - lean**2
    if min(height_squared, sin_gamma) < 1e-9:  # No cell has these angles.
        return np.eye(3)
    return np.array([[1, cos_gamma, cos_beta], [0, sin_gamma, lean], [0, 0, math.sqrt(height_squared)]])


class MapAxis(NamedTuple):
    """The columns, rows or sections."""

    edge: str  # The edge of the cell that it runs along: x, y or z.
    start_field: str

    @property
    def count_field(self) -> str:
        """The field that has the number of voxels along the cell's edge."""
        return f"m{self.edge}"


def map_axes(fields: Any) -> list[MapAxis]:
    order = [int(fields.mapc), int(fields.mapr), int(fields.maps)]
    edges = ["xyz"[number - 1] for number in order] if sorted(order) == [1, 2, 3] else "xyz"
    return list(map(MapAxis, edges, ("nxstart", "nystart", "nzstart")))


def step_along(fields: Any, axis: MapAxis) -> float:
    """The size of a voxel in angstroms. Writers that know none give 0 or less."""
    step = float(fields.cella[axis.edge]) / max(int(fields[axis.count_field]), 1)
    return step if math.isfinite(step) else 0.0


def first_voxel(fields: Any) -> dict[str, float]:
    """Where the first voxel lies, in angstroms along each edge of the cell. An origin overrules the start indices."""
    origin = np.nan_to_num(fields.origin.item(), posinf=0, neginf=0)
    if origin.any():
        return dict(zip("xyz", np.linalg.solve(cell_axes(fields), origin_sign(fields) * origin).tolist(), strict=True))
    return {axis.edge: int(fields[axis.start_field]) * max(step_along(fields, axis), 0) for axis in map_axes(fields)}
