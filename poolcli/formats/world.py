"""What a volume's own format says of it, which travels with its description."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple


class Extension(NamedTuple):
    """Where an image lies in a file that holds more than that image."""

    path: Path
    number: int
    is_picked: bool


class Blocks(Enum):
    """What a result holds of its window, if the windows lie side by side and each of their valid cells counts once."""

    MEAN = auto()
    SUM = auto()
    OTHER = auto()


class World(NamedTuple):
    """The header of a volume, which only its own format can hold whole, and where the cells now lie in that volume."""

    format: str
    header: bytes
    sizes: Mapping[str, int]  # Of that volume, by the role of each axis.
    grid: Mapping[str, tuple[float, float]]  # By the role of each axis: the size of a cell, and the edge of the first.
    extras: tuple[str, ...]  # In words, what it says beyond the rest of the description.
    affine: tuple[float, ...] = ()  # Its rows, if it has one.
    space: str = ""  # What the affine leads to, such as MNI, if the file says.
    mixed: str = ""  # The roles of the axes along which a cell now comes from several.
    keeps_scale: bool = True  # Whether the values are still on the scale of the volume's.
    blocks: Blocks | None = None
    extension: Extension | None = None
