"""The formats: how each is recognised, and what it can hold.

A format's module is imported when it is first used, so the command line can read this table at once.
"""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import NamedTuple

from ..base.notation import choice


class Holds(Enum):
    ARRAYS = auto()  # Of any shape and dtype.
    PLANES = auto()  # Of any dtype, on any number of leading axes.
    VOLUMES = auto()  # Of up to five axes, in the format's own order.
    PIXELS = auto()  # Within the limits of a picture format.
    MATRIX = auto()


class Pixels(NamedTuple):
    """The limits of a picture format."""

    dtypes: tuple[str, ...]
    channels: tuple[int, ...]
    animated: bool = False
    longest_side: int = 2**31 - 1
    cmyk: bool = False  # Whether four channels are inks, and not RGBA.
    indexed: bool = False  # Whether it can hold a palette.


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
    pyramids: str | None = None  # The module that writes its pyramids.
    datasets: str | None = None  # The module that reads and writes all variables of a file together.
    has_chunks: bool = False  # It takes --chunks.
    marks_missing: bool = False  # It can say which value stands for a missing cell.
    holds_mask: bool = False  # It can mark missing cells apart from their values.
    holds_scale: bool = False  # Its readers apply a scale and offset to the stored numbers.
    archives: bool = False  # It holds several arrays that need share nothing.
    substitutes: Mapping[str, str] = {}  # What it stores in place of the dtypes that it lacks.
    drivers: tuple[str, ...] = ()  # GDAL's, which say what its files mean.

    @property
    def sidecars(self) -> tuple[str, ...]:
        """The endings of the files that GDAL and its users keep beside one of this format."""
        return (".aux.xml", ".msk", ".ovr", ".msk.ovr") if self.holds in (Holds.PIXELS, Holds.PLANES) else ()

    @property
    def holds_grid(self) -> bool:
        """Whether it places cells by a spacing or a georeference, and not by coordinates."""
        return self.is_ome or self.holds in (Holds.PLANES, Holds.VOLUMES)

    @property
    def suffix(self) -> str:
        return f".ome.{self.name}" if self.is_ome else f".{self.name}"

    def nearest_dtype(self, dtype: str) -> str:
        """The dtype to write. A value that does not fit a substitute is an error."""
        return (_OME_TIFF_DTYPES if self.is_ome and not self.is_store else self.substitutes).get(dtype, dtype)

    def named_like(self, path: PurePath) -> "Format":
        """This format, as OME if the name says so."""
        says_ome = self.name in _OME_FORMATS and path.stem.lower().endswith(".ome")
        return self._replace(is_ome=True) if says_ome else self


_BYTES = ("uint8",)
_DEEP = ("uint8", "uint16")
_ANY = (1, 2, 3, 4)

COMPRESSIONS = ("none", "deflate", "lzw", "zstd", "lz4", "jpeg", "webp")
NPY = Format("npy", "NPY", "arrays.npy", rb"\x93NUMPY", Holds.ARRAYS, compressions=("none",))
TIFF = Format(
    "tif",
    "TIFF",
    "tiff.codec",
    rb"II[*+]\x00|MM\x00[*+]",
    Holds.PLANES,
    aliases=("tiff", "btf", "tf8"),
    compressions=("none", "deflate", "lzw", "zstd", "jpeg", "webp"),
    pyramids="tiff.pyramids",
    has_chunks=True,
    marks_missing=True,
    holds_mask=True,
    holds_scale=True,
    drivers=("GTiff",),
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
    datasets="zarr.datasets",
    marks_missing=True,
    has_chunks=True,
)
BIN = Format("bin", "a raw buffer", "arrays.raw", None, Holds.ARRAYS, aliases=("raw",), is_headerless=True)
HEX = Format("hex", "Verilog hex", "arrays.raw", None, Holds.ARRAYS, is_headerless=True)
CSV = Format("csv", "CSV", "text.matrix", None, Holds.MATRIX)
GDAL_READER = "rasters.codec"


def _raster(name: str, title: str, signature: bytes | None, *drivers: str, aliases: tuple[str, ...] = ()) -> Format:
    """A format that GDAL reads for us."""
    row = Format(name, title, GDAL_READER, signature, Holds.PLANES, aliases=aliases, stand_in="tif")
    return row._replace(is_written=False, drivers=drivers)


ENVI = _raster("envi", "ENVI", None, "ENVI", "EHdr", aliases=("bsq", "bil", "bip", "flt"))
HGT = _raster("hgt", "SRTM HGT", None, "SRTMHGT")
HDF5 = Format(
    "h5",
    "HDF5",
    "datasets.hdf5",
    rb"(.{512})?\x89HDF\r\n",
    Holds.ARRAYS,
    marks_missing=True,
    aliases=("hdf5", "hdf", "he5", "nxs"),
    compressions=("none", "deflate"),
    datasets="datasets.hdf5",
    has_chunks=True,
)
NETCDF = Format(
    "nc",
    "NetCDF",
    "datasets.netcdf",
    rb"CDF[\x01\x02\x05]|\x89HDF.*(_NCProperties|_Netcdf4)",
    Holds.ARRAYS,
    aliases=("nc4", "nc3", "cdf", "netcdf"),
    compressions=("none", "deflate", "zstd"),
    datasets="datasets.netcdf",
    has_chunks=True,
    marks_missing=True,
    holds_scale=True,
    substitutes={"float16": "float32"},
)
NIFTI = Format(
    "nii",
    "NIfTI",
    "volumes.nifti",
    rb".{344}n[+i]1\0|....n[+i]2\0\r\n",
    Holds.VOLUMES,
    holds_scale=True,
    substitutes={"float16": "float32", "bool": "uint8"},
)
MRC = Format(
    "mrc",
    "MRC",
    "volumes.mrc",
    rb".{208}MAP[ \0]",
    Holds.VOLUMES,
    aliases=("mrcs", "map", "ccp4", "rec", "st", "ali", "mrc.gz", "map.gz"),
    substitutes={"bool": "int8", "uint8": "uint16"}
    | dict.fromkeys(("int32", "uint32", "int64", "uint64", "float64"), "float32"),
)
FITS = Format(
    "fits",
    "FITS",
    "volumes.fits",
    rb"SIMPLE  =",
    Holds.VOLUMES,
    aliases=("fit", "fts", "fits.gz", "fit.gz", "fits.fz"),
    marks_missing=True,
    holds_scale=True,
    archives=True,
    substitutes={"float16": "float32", "bool": "uint8"},
)
GZIP = b"\x1f\x8b"
ROWS = (
    Format(
        "png",
        "PNG",
        "pictures.png",
        rb"\x89PNG",
        Holds.PIXELS,
        Pixels(_DEEP, _ANY, animated=True, indexed=True),
        aliases=("apng",),
        compressions=("deflate",),
        drivers=("PNG",),
    ),
    TIFF,
    NPY,
    Format(
        "npz",
        "NPZ",
        "arrays.npz",
        rb"PK\x03\x04|PK\x05\x06",
        Holds.ARRAYS,
        compressions=("none", "deflate"),
        archives=True,
    ),
    ZARR,
    Format(
        "safetensors", "safetensors", "arrays.safetensors", rb'....\0\0\0\0\s*\{\s*["}]', Holds.ARRAYS, archives=True
    ),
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
        drivers=("JPEG",),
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
        drivers=("WEBP",),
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
        Pixels(_BYTES, _ANY, animated=True, longest_side=65535, indexed=True),
        drivers=("GIF", "BIGGIF"),
        stand_in="png",
    ),
    Format(
        "bmp",
        "BMP",
        "pictures.pillow",
        rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
        Holds.PIXELS,
        Pixels(_BYTES, (1, 3), indexed=True),
        drivers=("BMP",),
    ),
    Format("pgm", "PGM", "pictures.pnm", None, Holds.PIXELS, Pixels(_DEEP, (1,))),
    Format("ppm", "PPM", "pictures.pnm", None, Holds.PIXELS, Pixels(_DEEP, (3,))),
    Format(
        "pnm",
        "PNM",
        "pictures.pnm",
        rb"P[1-6](\s|#[^\n]*\n)+(\d|#)",
        Holds.PIXELS,
        Pixels(_DEEP, (1, 3)),
        ("pbm",),
        drivers=("PNM",),
    ),
    Format(
        "asc",
        "ESRI ASCII grid",
        "rasters.ascii_grid",
        rb"(\xef\xbb\xbf)?\s*(?i:ncols|nrows)\s+\d+\s+(?i:n[cr]o)",
        Holds.MATRIX,
        stand_in="tif",
        is_written=False,
        drivers=("AAIGrid",),
    ),
    TIFF._replace(name="svs", signature=None, aliases=(), stand_in="tif", is_written=False, drivers=()),
    NETCDF,
    HDF5,
    NIFTI,
    NIFTI._replace(name="nii.gz", signature=None),
    MRC,
    FITS,
    _raster("vrt", "VRT", rb"[^\0]*<VRTDataset", "VRT"),
    _raster("jp2", "JPEG 2000", rb"....jP  |\xff\x4f\xff\x51", "JP2OpenJPEG", aliases=("j2k", "j2c", "jpf", "jpx")),
    _raster("erdas", "Erdas Imagine", rb"EHFA_HEADER_TAG", "HFA"),
    _raster("dted", "DTED", rb"UHL1", "DTED", aliases=("dt0", "dt1", "dt2")),
    _raster("grib", "GRIB", rb"GRIB...[\x01\x02]", "GRIB", aliases=("grb", "grb2", "grib2")),
    ENVI,
    HGT,
)


class Foreign(NamedTuple):
    """A format that is known, and not read."""

    title: str
    signature: bytes
    way_out: str
    suffixes: tuple[str, ...] = ()


_BIO_FORMATS = "convert it to OME-TIFF with Bio-Formats' bfconvert, or to OME-Zarr with bioformats2raw"
SERVICE = rb"[^\0]*<(GDAL_WM|WCS_GDAL|GDALTileIndex|(WMS_|WMT_MS_)?Capabilities|TileMap|Services|WMS_Tile|MRF_META|kml)"
FOREIGN = (
    Foreign("Zeiss CZI", rb"ZISRAWFILE", _BIO_FORMATS, ("czi",)),
    Foreign("Nikon ND2", rb"\xda\xce\xbe\x0a", _BIO_FORMATS, ("nd2",)),
    Foreign("Leica LIF", rb"\x70\0\0\0....\x2a", _BIO_FORMATS, ("lif",)),
    Foreign(
        "DICOM", rb".{128}DICM", "convert a series with dcm2niix, or a slide with Bio-Formats' bfconvert", ("dcm",)
    ),
    Foreign("HEIC", rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", "convert it to PNG with heif-convert", ("heic", "heif")),
    Foreign("JPEG XL", rb"\xff\x0a|....JXL ", "convert it to PNG with djxl", ("jxl",)),
    Foreign("HDF4", rb"\x0e\x03\x13\x01", "convert it to NetCDF with h4tonccf"),
    Foreign("Analyze", rb"(\x5c\x01\0\0|\0\0\x01\x5c).{344}", "convert it to NIfTI with nib-convert"),
    Foreign("a pickle, which is never loaded", rb"\x80[\x02-\x05]", "give poolcli .npy instead"),
    Foreign("gzip", GZIP, "give poolcli its unpacked form instead"),
    Foreign("PAM or PFM", rb"P[7Ff]\s", "give poolcli PNG or TIFF instead"),
    Foreign("an OME companion", rb".{0,400}<OME[ >]", "give poolcli one of the TIFF files that it lists instead"),
    Foreign("an ENVI header", rb"ENVI\s", "give poolcli the data file beside it instead"),
    Foreign("PDF", rb"%PDF", "give poolcli PNG or TIFF instead"),
    Foreign("a description of a service, and poolcli never goes online", SERVICE, "save a copy with gdal_translate"),
)
FORMATS = {row.name: row for row in ROWS if row.is_written}
_READ = {suffix: row for row in ROWS for suffix in (row.name, *row.aliases)}
_BY_SUFFIX = {  # Only NIfTI is written with two suffixes.
    suffix: row for suffix, row in _READ.items() if row.is_written and (suffix == row.name or "." not in suffix)
}
SUFFIXES = {*_READ, *(suffix for row in FOREIGN for suffix in row.suffixes)}
DRIVERS = [driver for row in ROWS for driver in row.drivers]
_OME_FORMATS = ("tif", "zarr")
_OME_TIFF_DTYPES = {"int64": "int32", "uint64": "uint32", "float16": "float32", "bool": "uint8"}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def named(name: str) -> Format:
    """The format that --format means."""
    word = name.lower().lstrip(".")
    plain = word.removeprefix("ome.")
    file_format = _BY_SUFFIX.get(plain) or FORMATS[choice("--format", word, tuple(FORMATS))]
    return file_format.named_like(PurePath(f"name.{word}"))


def split_name(path: PurePath) -> tuple[str, str]:
    """The stem and the suffix, which has two parts in a name like scan.nii.gz."""
    both = "".join(path.suffixes[-2:])
    suffix = both if both[1:].lower() in _READ else path.suffix
    return path.name.removesuffix(suffix), suffix


def by_suffix(path: PurePath) -> Format | None:
    """The format that is written under this name."""
    return _BY_SUFFIX.get(split_name(path)[1][1:].lower())


def read_by_suffix(path: PurePath) -> Format | None:
    """The format that is read under this name, whether or not it is also written."""
    return _READ.get(split_name(path)[1][1:].lower())


def foreign_by_suffix(path: PurePath) -> Foreign | None:
    return next((row for row in FOREIGN if path.suffix[1:].lower() in row.suffixes), None)


def bare_stem(path: PurePath) -> str:
    """A file's name without the suffix of its format, which for OME has two parts."""
    return split_name(path)[0].removesuffix(".ome") if read_by_suffix(path) else path.name


def is_store(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)
