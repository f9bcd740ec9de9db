"""The formats: how each is recognised, and what it can hold.

A format's module is imported when it is first used, so the command line can read this table at once.
"""

from enum import Enum, auto
from pathlib import Path, PurePath
from typing import NamedTuple

from ..base.notation import choice


class Holds(Enum):
    ARRAYS = auto()  # Of any shape and dtype.
    PLANES = auto()  # Of any dtype, on any number of leading axes.
    PIXELS = auto()  # Within the limits of a picture format.
    MATRIX = auto()


class Pixels(NamedTuple):
    """The limits of a picture format."""

    dtypes: tuple[str, ...]
    channels: tuple[int, ...]
    animated: bool = False
    longest_side: int = 2**31 - 1
    cmyk: bool = False  # Whether four channels are inks, and not RGBA.


class Format(NamedTuple):
    name: str  # Also its usual suffix.
    title: str
    module: str  # The one in this folder whose `CODEC` reads and writes it.
    signature: bytes | None  # A pattern for the start of its files.
    holds: Holds
    pixels: Pixels | None = None
    aliases: tuple[str, ...] = ()
    lossy: bool = False
    stand_in: str | None = None  # The format that its results take in a folder, if it might not hold them exactly.
    is_store: bool = False  # It is a folder, not a file.
    is_ome: bool = False  # The output is named .ome.tif or .ome.zarr, so it must be valid OME.
    is_written: bool = True
    is_headerless: bool = False  # It is known by its suffix, and --raw says what it holds.
    compressions: tuple[str, ...] = ()  # What --compress can ask for.
    pyramids: str | None = None  # The module that writes its pyramids. Only such formats take --chunks.

    @property
    def sidecars(self) -> tuple[str, ...]:
        """The endings of the files that GDAL and its users keep beside one of this format."""
        return (".aux.xml", ".msk", ".ovr", ".msk.ovr") if self.holds in (Holds.PIXELS, Holds.PLANES) else ()

    @property
    def suffix(self) -> str:
        return f".ome.{self.name}" if self.is_ome else f".{self.name}"

    def nearest_dtype(self, dtype: str) -> str:
        """The dtype to write, since OME-TIFF lacks some. A value that does not fit the substitute is an error."""
        return _OME_TIFF_DTYPES.get(dtype, dtype) if self.is_ome and not self.is_store else dtype

    def named_like(self, path: PurePath) -> "Format":
        """This format, as OME if the name says so."""
        says_ome = self.name in _OME_FORMATS and path.stem.lower().endswith(".ome")
        return self._replace(is_ome=True) if says_ome else self


_BYTES, _DEEP = ("uint8",), ("uint8", "uint16")
_ANY = (1, 2, 3, 4)

COMPRESSIONS = ("none", "deflate", "lzw", "zstd", "lz4")
NPY = Format("npy", "NPY", "arrays.npy", rb"\x93NUMPY", Holds.ARRAYS, compressions=("none",))
TIFF = Format(
    "tif",
    "TIFF",
    "tiff.codec",
    rb"II[*+]\x00|MM\x00[*+]",
    Holds.PLANES,
    aliases=("tiff", "btf", "tf8"),
    compressions=("none", "deflate", "lzw", "zstd"),
    pyramids="tiff.pyramids",
)
ZARR = Format(
    "zarr",
    "Zarr",
    "zarr.codec",
    None,
    Holds.ARRAYS,
    is_store=True,
    compressions=("none", "deflate", "zstd", "lz4"),
    pyramids="zarr.pyramids",
)
BIN = Format("bin", "a raw buffer", "arrays.raw", None, Holds.ARRAYS, aliases=("raw",), is_headerless=True)
HEX = Format("hex", "Verilog hex", "arrays.raw", None, Holds.ARRAYS, is_headerless=True)
CSV = Format("csv", "CSV", "text.matrix", None, Holds.MATRIX)
ROWS = (
    Format(
        "png",
        "PNG",
        "pictures.png",
        rb"\x89PNG",
        Holds.PIXELS,
        Pixels(_DEEP, _ANY, animated=True),
        aliases=("apng",),
        compressions=("deflate",),
    ),
    TIFF,
    NPY,
    Format("npz", "NPZ", "arrays.npz", rb"PK\x03\x04|PK\x05\x06", Holds.ARRAYS, compressions=("none", "deflate")),
    ZARR,
    Format("safetensors", "safetensors", "arrays.safetensors", rb'....\0\0\0\0\s*\{\s*["}]', Holds.ARRAYS),
    BIN,
    HEX,
    CSV,
    Format("tsv", "TSV", "text.matrix", None, Holds.MATRIX),
    Format("txt", "TXT", "text.matrix", None, Holds.MATRIX),
    Format(
        "jpg",
        "JPEG",
        "pictures.pillow",
        rb"\xff\xd8\xff",
        Holds.PIXELS,
        Pixels(_BYTES, (1, 3, 4), longest_side=65500, cmyk=True),
        aliases=("jpeg", "jpe", "jfif", "mpo"),
        lossy=True,
        stand_in="png",
    ),
    Format(
        "webp",
        "WebP",
        "pictures.pillow",
        rb"RIFF....WEBP",
        Holds.PIXELS,
        Pixels(_BYTES, _ANY, animated=True, longest_side=16383),
        stand_in="png",
    ),
    Format(
        "avif",
        "AVIF",
        "pictures.pillow",
        rb"....ftyp(....){0,8}avi[fs]",
        Holds.PIXELS,
        Pixels(_BYTES, _ANY, longest_side=16384),
        lossy=True,
        stand_in="png",
    ),
    Format(
        "gif",
        "GIF",
        "pictures.pillow",
        rb"GIF8[79]a",
        Holds.PIXELS,
        Pixels(_BYTES, _ANY, animated=True, longest_side=65535),
        stand_in="png",
    ),
    Format(
        "bmp",
        "BMP",
        "pictures.pillow",
        rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
        Holds.PIXELS,
        Pixels(_BYTES, (1, 3)),
    ),
    Format("pgm", "PGM", "pictures.pnm", None, Holds.PIXELS, Pixels(_DEEP, (1,))),
    Format("ppm", "PPM", "pictures.pnm", None, Holds.PIXELS, Pixels(_DEEP, (3,))),
    Format(
        "pnm", "PNM", "pictures.pnm", rb"P[1-6](\s|#[^\n]*\n)+(\d|#)", Holds.PIXELS, Pixels(_DEEP, (1, 3)), ("pbm",)
    ),
    Format(
        "asc",
        "ESRI ASCII grid",
        "rasters.ascii_grid",
        rb"(\xef\xbb\xbf)?\s*(?i:ncols|nrows)\s+\d+\s+(?i:n[cr]o)",
        Holds.MATRIX,
        stand_in="tif",
        is_written=False,
    ),
)
FORMATS = {row.name: row for row in ROWS if row.is_written}
_BY_SUFFIX = {suffix: row for row in FORMATS.values() for suffix in (row.name, *row.aliases)}
_OME_FORMATS = ("tif", "zarr")
_OME_TIFF_DTYPES = {"int64": "int32", "uint64": "uint32", "float16": "float32", "bool": "uint8"}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def named(name: str) -> Format:
    word = name.lower().lstrip(".")
    plain = word.removeprefix("ome.")
    kind = _BY_SUFFIX.get(plain) or FORMATS[choice("--format", word, tuple(FORMATS))]
    return kind.named_like(PurePath(f"name.{word}"))


def by_suffix(path: PurePath) -> Format | None:
    return _BY_SUFFIX.get(path.suffix[1:].lower())


def bare_stem(path: PurePath) -> str:
    """A file's name without the suffix of its format, which for OME has two parts."""
    return path.stem.removesuffix(".ome") if by_suffix(path) else path.name


def is_selected(path: Path, is_raw: bool) -> bool:
    """Whether a file in a folder counts as an input. Text files there are mostly labels and notes."""
    found = by_suffix(path)
    return found is not None and found.holds is not Holds.MATRIX and found.is_headerless == is_raw


def is_store(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)
