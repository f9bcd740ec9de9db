"""Opening an input by its content, whatever its name."""

import re
from pathlib import Path

from ..geometry.errors import PoolError
from .catalog import CSV, FORMATS, NPY, ZARR, Format, Holds, by_suffix, is_store
from .protocol import ReadOptions, Source
from .reading import decoding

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


def detect(path: Path) -> Format:
    """The format of a file or store. Whatever has no signature is taken for a matrix in text."""
    if path.is_dir():
        if not is_store(path):
            raise PoolError("this folder is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
        return ZARR
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise PoolError("the file is empty (0 bytes)", "copy, download or export it again")
    for kind in FORMATS.values():
        if kind.signature and re.match(kind.signature, start, re.DOTALL):
            return kind
    for signature, (name, instead) in _NOT_READ.items():
        if re.match(signature, start, re.DOTALL):
            raise PoolError(f"unsupported format: the file is {name}", f"convert it to {instead} first")
    claimed = by_suffix(path)
    return claimed if claimed and claimed.holds is Holds.MATRIX else CSV


def open_source(path: Path, options: ReadOptions) -> Source:
    """Read a file's header. Its values are read when they are asked for."""
    kind = detect(path)
    with decoding(kind.title):
        return kind.codec().open_source(path, options)


def survey(path: Path, options: ReadOptions) -> tuple[list[Path], Format]:
    """All the files that reading an input opens, and the format that its result takes in a folder."""
    kind, files, lossless = by_suffix(path), [path], None
    try:
        found = detect(path)
        kind = kind or found
        with decoding(found.title):
            surveyed = found.codec().survey(path, options)
        files, lossless = list(surveyed.files), surveyed.lossless
    except (PoolError, OSError):  # Opening the input will report what is wrong with it.
        kind = kind or NPY
    return files, FORMATS[lossless or kind.stand_in] if kind.stand_in else kind


def world_file_notes(path: Path) -> tuple[str, ...]:
    """A georeference in a file beside the picture does not reach the result."""
    suffix = path.suffix[1:]
    beside = [path.with_suffix(f".{name}") for name in (f"{suffix[0]}{suffix[-1]}w", "wld")] if suffix else []
    return tuple(f"{other.name} is not carried over; a GeoTIFF's own tags are" for other in beside if other.is_file())
