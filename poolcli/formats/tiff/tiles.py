"""The tiles of one level of a TIFF pyramid. They are encoded in any order, and wait on the disk to be put in order."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import imagecodecs
import numpy as np
from isal import isal_zlib

from ...planning.tiles import Region, cut, within
from ..header import Array
from ..writing import padded
from .flavours import FLOAT_PREDICTOR, INTEGER_PREDICTOR, TiffImage
from .writing import valid_pixels

_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "none": np.ndarray.tobytes,
    "deflate": lambda data: isal_zlib.compress(data.data, 1),
    "lzw": imagecodecs.lzw_encode,
    "zstd": partial(imagecodecs.zstd_encode, level=1),
}
_VALUES = ".values"
_MASKS = ".masks"


@dataclass(frozen=True)
class EncodedTiles:
    """A canvas whose regions must consist of whole tiles.

    Each region becomes one file: the count, the numbers and the sizes of its tiles as int64, and then their bytes.
    """

    folder: Path
    image: TiffImage
    has_mask: bool

    def write(self, region: Region, values: Array) -> None:
        lead = self.image.lead
        blocks = blocks_of(self.image)
        grid = self._grid
        numbers = []
        pieces = []
        for tile in cut(region, blocks):
            place = [part.start // block for part, block in zip(tile, blocks, strict=True)]
            numbers.append(int(np.ravel_multi_index(place, grid)))
            piece = values[within(tile, region)]
            pieces.append(piece.reshape(*piece.shape[lead : lead + 2], -1))
        self._save(_VALUES, numbers, list(map(self._encoded, pieces)))
        if self.has_mask:
            self._save(_MASKS, numbers, list(map(self._encoded_mask, pieces)))

    def _encoded(self, piece: Array) -> bytes:
        image = self.image
        if image.is_lossy:
            return _lossy(image, np.asarray(piece))
        cells = _differences(np.asarray(piece)) if image.predictor == INTEGER_PREDICTOR else np.asarray(piece)
        tile = padded(cells, (*(image.tile or ()), image.samples), 0)
        if image.predictor == FLOAT_PREDICTOR:
            tile = imagecodecs.floatpred_encode(tile, axis=-2)
        return bytes(_ENCODERS[image.compression](tile.reshape(-1).view(np.uint8)))

    def _encoded_mask(self, piece: Array) -> bytes:
        valid = padded(valid_pixels(piece, self.image.header), self.image.tile or (), False)
        return bytes(_ENCODERS["deflate"](np.packbits(valid)))

    def _save(self, suffix: str, numbers: list[int], tiles: list[bytes]) -> None:
        unfinished = self.folder / uuid4().hex  # A cluster may run one task twice at once.
        with unfinished.open("wb") as file:
            file.write(np.array([len(tiles), *numbers, *map(len, tiles)], np.int64).data)
            file.writelines(tiles)
        os.replace(unfinished, self.folder / f"{numbers[0]}{suffix}")

    @property
    def _grid(self) -> list[int]:
        """The number of tiles along each axis."""
        shape = self.image.header.shape
        blocks = blocks_of(self.image)
        return [-(-size // block) for size, block in zip(shape, blocks, strict=True)]

    @property
    def count(self) -> int:
        return math.prod(self._grid)

    @property
    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())

    def in_order(self, of_mask: bool = False) -> Iterator[bytes]:
        places: dict[int, tuple[Path, int, int]] = {}
        for path in self.folder.glob(f"*{_MASKS if of_mask else _VALUES}"):
            (count,) = np.fromfile(path, np.int64, 1).tolist()
            numbers, sizes = np.fromfile(path, np.int64, 1 + 2 * count)[1:].reshape(2, count).tolist()
            start = 8 * (1 + 2 * count)
            for number, size in zip(numbers, sizes, strict=True):
                places[number] = path, start, size
                start += size
        for number in range(self.count):
            path, start, size = places[number]
            with path.open("rb", buffering=0) as file:
                file.seek(start)
                yield file.read(size)


def _lossy(image: TiffImage, piece: Array) -> bytes:
    """A tile at the edge is filled with its last pixels, since black would bleed into them."""
    lacking = [(0, side - size) for side, size in zip((*(image.tile or ()), image.samples), piece.shape, strict=True)]
    tile = np.pad(piece, lacking, "edge")
    if image.compression == "webp":
        return bytes(imagecodecs.webp_encode(tile, image.quality, lossless=False))
    if image.pixel.photometric == "rgb":
        return bytes(
            imagecodecs.jpeg8_encode(tile, image.quality, colorspace="RGB", outcolorspace="YCbCr", subsampling=(2, 2))
        )
    return bytes(imagecodecs.jpeg8_encode(tile, image.quality))


def blocks_of(image: TiffImage) -> tuple[int, ...]:
    assert image.tile
    return (1,) * image.lead + image.tile + image.header.shape[image.lead + 2 :]


def _differences(tile: Array) -> Array:
    """Each sample minus the one to its left."""
    changes = np.empty(tile.shape, tile.dtype.newbyteorder("="))
    np.subtract(tile[:, 1:], tile[:, :-1], out=changes[:, 1:])
    changes[:, 0] = tile[:, 0]
    return changes
