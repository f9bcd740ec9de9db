"""Opening an input by its content, whatever its name."""

import importlib
import re
from pathlib import Path
from types import ModuleType

from ..geometry.errors import PoolError
from .catalog import FORMATS, Format, by_suffix, is_zarr
from .model import ReadOptions, Source, decoding

_SIGNATURES = {
    rb"\x89PNG": "png",
    rb"\x93NUMPY": "npy",
    rb"\xff\xd8\xff": "jpg",
    rb"II[*+]\x00|MM\x00[*+]": "tif",
    rb"PK\x03\x04|PK\x05\x06": "npz",
    rb"RIFF....WEBP": "webp",
    rb"GIF8[79]a": "gif",
    rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00": "bmp",
    rb"....ftyp(....){0,8}avi[fs]": "avif",
    rb"P[1-6](\s|#[^\n]*\n)+(\d|#)": "pnm",
}
_NOT_READ = {
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": ("HEIC", "PNG or TIFF"),
    rb"....jP  |\xff\x4f\xff\x51": ("JPEG 2000", "TIFF"),
    rb"\xff\x0a|....JXL ": ("JPEG XL", "PNG or TIFF"),
    rb"\x89HDF": ("HDF5", ".npy or Zarr"),
    rb"\x80[\x02-\x05]": ("a pickle, which is never loaded", ".npy"),
    rb"\x1f\x8b": ("gzip", "its unpacked form"),
    rb"P[7Ff]\s": ("PAM or PFM", "PNG or TIFF"),
    rb"%PDF": ("PDF", "PNG or TIFF"),
}


def module_of(kind: Format) -> ModuleType:
    return importlib.import_module(f"{__package__}.{kind.module}")


def detect(path: Path) -> Format:
    """The format of a file or store. Whatever has no signature is taken for a matrix in text."""
    if path.is_dir():
        if not is_zarr(path):
            raise PoolError("this folder is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
        return FORMATS["zarr"]
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise PoolError("the file is empty (0 bytes)", "copy, download or export it again")
    for signature, name in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return FORMATS[name]
    for signature, (name, instead) in _NOT_READ.items():
        if re.match(signature, start, re.DOTALL):
            raise PoolError(f"unsupported format: the file is {name}", f"convert it to {instead} first")
    claimed = by_suffix(path)
    return claimed if claimed and claimed.module == "matrix" else FORMATS["csv"]


def open_source(path: Path, options: ReadOptions) -> Source:
    """Read a file's header. Its values are read when they are asked for."""
    kind = detect(path)
    with decoding(kind.name.upper()):
        source: Source = module_of(kind).open_source(path, options)
    return source


def world_file_notes(path: Path) -> tuple[str, ...]:
    """A georeference in a file beside the picture does not reach the result."""
    suffix = path.suffix[1:]
    beside = [path.with_suffix(f".{name}") for name in (f"{suffix[0]}{suffix[-1]}w", "wld")] if suffix else []
    return tuple(f"{other.name} is not carried over; a GeoTIFF's own tags are" for other in beside if other.is_file())


def lossless_format(path: Path) -> Format:
    """The format for an input's result inside a folder: its own, unless that would lose values."""
    kind = by_suffix(path)
    try:
        kind = kind or detect(path)
        if kind.module == "pillow" and kind.name != "bmp":
            return FORMATS[module_of(kind).lossless_format(path)]
    except Exception:  # Opening the input will report what is wrong with it.
        return FORMATS["png" if kind else "npy"]
    return kind
