"""Opening an input by its content, whatever its name."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import PoolError
from ..base.keys import split_key
from . import catalog, neighbours
from .catalog import (
    BIN,
    CSV,
    ENVI,
    FOREIGN,
    FORMATS,
    GZIP,
    HDF5,
    HEX,
    HGT,
    MRC,
    NETCDF,
    NIFTI,
    NPY,
    ROWS,
    ZARR,
    Format,
    Holds,
    by_suffix,
    is_store,
)
from .protocol import Contents, ReadOptions, Source, Survey, codec_of
from .reading import decoding

if TYPE_CHECKING:
    from .variables import FileVariables
_SHARED_SUFFIXES = ("", ".dat", ".img")  # Many kinds of file have these.
_START_BYTES = 1024


def _by_header_file(path: Path) -> Format | None:
    """The format of a file of bare values, by the .hdr beside it."""
    for header in (path.with_name(start + end) for start in (path.stem, path.name) for end in (".hdr", ".HDR")):
        if header != path and header.is_file():
            with header.open("rb") as file:
                start = file.read(_START_BYTES)
            if _by_signature(start) is NIFTI:
                return NIFTI
            return ENVI if re.match(rb"ENVI|(?is:.*nrows)", start) else None
    return None


def _gzipped_volume(path: Path) -> Format | None:
    import gzip

    with decoding("gzip"), gzip.open(path) as file:
        packed = _by_signature(file.read(_START_BYTES))
    return packed if packed and packed.holds is Holds.VOLUMES else None


def _by_signature(start: bytes) -> Format | None:
    return next((row for row in ROWS if row.signature and re.match(row.signature, start, re.DOTALL)), None)


def detect(path: Path, options: ReadOptions) -> Format:
    """The format of a file or store. Whatever has no signature is taken for a matrix in text."""
    if path.is_dir():
        if not is_store(path):
            raise PoolError("this folder is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
        return ZARR
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise PoolError("the file is empty (0 bytes)", "copy, download or export it again")
    claimed = by_suffix(path)
    if claimed and claimed.is_headerless and (options.raw or claimed is HEX):  # Its bytes may look like anything.
        return claimed
    signed = _by_signature(start)
    if signed:
        return NETCDF if signed is HDF5 and claimed is NETCDF else signed
    if options.raw and not claimed:
        return BIN
    if start.startswith(GZIP) and (volume := _gzipped_volume(path)):
        return volume
    if claimed in (None, BIN) and (described := _by_header_file(path)):
        return described
    if claimed is BIN and re.search(rb"[^\s -~]", start):
        return BIN
    named = catalog.read_by_suffix(path)
    if named and named in (HGT, MRC):  # Old MRC files have no signature.
        return named
    foreign = next((row for row in FOREIGN if re.match(row.signature, start, re.DOTALL)), None)
    foreign = foreign or catalog.foreign_by_suffix(path)
    if foreign:
        raise PoolError(f"unsupported format: the file is {foreign.title}", foreign.way_out)
    if named is ENVI:
        raise PoolError(f"the file has no header: {path.stem}.hdr is missing", "put it beside this one, or give --raw")
    if named and named.holds is not Holds.MATRIX and not named.is_headerless:
        raise PoolError(
            f"unsupported format: the file is not {named.title}, or is damaged at its start",
            "copy, download or export it again",
        )
    return claimed if claimed and claimed.holds is Holds.MATRIX else CSV


def format_in_folder(path: Path) -> Format | None:
    """The format that a folder's file seems to have. Its content is looked at only if its suffix does not tell."""
    if path.suffix.lower() not in _SHARED_SUFFIXES:
        return catalog.read_by_suffix(path)
    try:
        file_format = detect(path, ReadOptions())
    except (PoolError, OSError):
        return None
    return None if file_format is CSV else file_format


def with_key(path: Path, key: str | None, options: ReadOptions) -> ReadOptions:
    """The options that read this array of a file. Without a key, they stay as they are."""
    if key is None:
        return options
    file_format = detect(path, options)
    if not codec_of(file_format).has_members:
        raise PoolError(
            f"a key picks one of several arrays, and {file_format.title} holds only one", f"leave out :{key} or --key"
        )
    return options._replace(key=key)


def open_named(word: str, options: ReadOptions) -> Source:
    """Open FILE or FILE:KEY."""
    file, key = split_key(word)
    return open_source(Path(file), with_key(Path(file), key, options))


def open_source(path: Path, options: ReadOptions) -> Source:
    """Read a file's header. Its values are read when they are asked for."""
    source = _open(path, options)
    meta = source.header.meta
    if meta.labels and meta.labels.is_mask and meta.is_expanded and not options.expand:  # Its colours only show it.
        return _open(path, options._replace(indices=True))
    return source


def _open(path: Path, options: ReadOptions) -> Source:
    file_format = detect(path, options)
    codec = codec_of(file_format)
    with decoding(file_format.title):
        source = codec.open_source(path, options)
        if file_format.holds is Holds.PIXELS:
            from .pictures.common import as_placed

            return as_placed(source, path, file_format, options)
        if options.raw and file_format.holds is Holds.MATRIX:
            from .arrays.raw import from_decimals

            return from_decimals(source, *options.raw)
        return source


def open_variables(path: Path, options: ReadOptions) -> "FileVariables | None":
    """All variables of a file, if it is a dataset."""
    file_format = detect(path, options)
    if not file_format.datasets:
        return None
    from .datasets.results import dataset_codec
    from .variables import FileVariables

    with decoding(file_format.title):
        tree = dataset_codec(file_format).open(path, options)
        return FileVariables(tree) if tree else None


def contents(path: Path, options: ReadOptions) -> Contents:
    file_format = detect(path, options)
    with decoding(file_format.title):
        return codec_of(file_format).contents(path, options)


def survey(path: Path, options: ReadOptions) -> tuple[Survey, Format]:
    """What a batch must know of an input, and the format that its result takes in a folder."""
    result_format = by_suffix(path)
    surveyed = Survey([path])
    try:
        real = detect(path, options)
        result_format = result_format if result_format and real.is_written and not result_format.is_headerless else real
        codec = codec_of(real)
        with decoding(real.title):
            surveyed = codec.survey(path, options)
        if real.drivers or real.sidecars:
            surveyed = surveyed._replace(files=[*surveyed.files, *neighbours.sidecars_among(path, options.neighbours)])
    except (PoolError, OSError):  # Opening the input will report what is wrong with it.
        result_format = result_format or NPY
    if result_format.stand_in or result_format.holds is Holds.VOLUMES:
        result_format = FORMATS[surveyed.lossless or result_format.stand_in or result_format.name]
    return surveyed, result_format
