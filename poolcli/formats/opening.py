"""Opening an input by its content, whatever its name."""

import re
from pathlib import Path

from ..base.errors import PoolError
from . import sidecars
from .catalog import BIN, CSV, FORMATS, HEX, NPY, ROWS, ZARR, Format, Holds, by_suffix, is_store
from .protocol import Contents, ReadOptions, Source, Survey, codec_of
from .reading import decoding

_NOT_READ = {
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": ("HEIC", "PNG or TIFF"),
    rb"....jP  |\xff\x4f\xff\x51": ("JPEG 2000", "TIFF"),
    rb"\xff\x0a|....JXL ": ("JPEG XL", "PNG or TIFF"),
    rb"\x89HDF": ("HDF5", ".npy or Zarr"),
    rb"\x80[\x02-\x05]": ("a pickle, which is never loaded", ".npy"),
    rb"\x1f\x8b": ("gzip", "its unpacked form"),
    rb"P[7Ff]\s": ("PAM or PFM", "PNG or TIFF"),
    rb".{0,400}<OME[ >]": ("an OME companion", "one of the TIFF files that it lists"),
    rb"%PDF": ("PDF", "PNG or TIFF"),
}


def detect(path: Path, options: ReadOptions) -> Format:
    """The format of a file or store. Whatever has no signature is taken for a matrix in text."""
    if path.is_dir():
        if not is_store(path):
            raise PoolError("this folder is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
        return ZARR
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise PoolError("the file is empty (0 bytes)", "copy, download or export it again")
    claimed = by_suffix(path)
    if claimed and claimed.is_headerless and (options.raw or claimed is HEX):  # Its bytes may look like anything.
        return claimed
    for kind in ROWS:
        if kind.signature and re.match(kind.signature, start, re.DOTALL):
            return kind
    if (options.raw and not claimed) or (claimed is BIN and re.search(rb"[^\s -~]", start)):
        return BIN
    for signature, (name, instead) in _NOT_READ.items():
        if re.match(signature, start, re.DOTALL):
            raise PoolError(f"unsupported format: the file is {name}", f"give poolcli {instead} instead")
    return claimed if claimed and claimed.holds is Holds.MATRIX else CSV


def open_source(path: Path, options: ReadOptions) -> Source:
    """Read a file's header. Its values are read when they are asked for."""
    kind = detect(path, options)
    codec = codec_of(kind)
    with decoding(kind.title):
        source = codec.open_source(path, options)
        if kind.holds is Holds.PIXELS:
            source = sidecars.with_metadata(source, path)
        return sidecars.with_mask_and_world_file(source, path) if kind.sidecars else source


def contents(path: Path, options: ReadOptions) -> Contents:
    kind = detect(path, options)
    with decoding(kind.title):
        return codec_of(kind).contents(path, options)


def survey(path: Path, options: ReadOptions) -> tuple[Survey, Format]:
    """What a batch must know of an input, and the format that its result takes in a folder."""
    kind, found = by_suffix(path), Survey([path])
    try:
        real = detect(path, options)
        kind = kind if kind and real.is_written else real
        codec = codec_of(real)
        with decoding(real.title):
            found = codec.survey(path, options)
        if real.sidecars:
            found = found._replace(files=[*found.files, *sidecars.files_of(path)])
    except (PoolError, OSError):  # Opening the input will report what is wrong with it.
        kind = kind or NPY
    if kind.stand_in:
        kind = FORMATS[found.lossless or kind.stand_in]
    return found, kind
