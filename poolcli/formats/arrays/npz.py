"""NumPy's .npz."""

import math
import re
import shutil
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from numpy.lib import format as npy_format

from ...base.errors import PoolError
from ...planning.tiles import whole
from ..catalog import Format
from ..description import Description
from ..header import Array, Header
from ..protocol import Codec, Contents, Readable, ReadOptions, Sink, Source, WriteOptions, Written
from ..reading import DEFLATE_RATIO, Decoded, choose_member, require_plausible
from ..writing import BufferedSink
from .npy import parse_header, read_header

_BEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: DEFLATE_RATIO}


def _names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def contents(path: Path, options: ReadOptions) -> Contents:
    with zipfile.ZipFile(path) as archive:
        return Contents({name: _shape(archive, name) for name in _names(archive)})


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as member:
        return parse_header(member)[0]


def open_source(path: Path, options: ReadOptions) -> Source:
    with zipfile.ZipFile(path) as archive:
        names = _names(archive)
        if not names:
            raise PoolError(
                "unsupported format: the file is a zip archive with no .npy array in it",
                "save a tensor with numpy.save, and a spreadsheet as CSV",
            )
        name = choose_member(".npz file", names, options.key)
        entry = archive.getinfo(f"{name}.npy")
        with archive.open(entry) as member:
            shape, _, dtype = read_header(member)
    compressed = entry.compress_type != zipfile.ZIP_STORED
    require_plausible("NPZ", math.prod(shape) * dtype.itemsize, entry.file_size, best_ratio=1)
    if entry.compress_type in _BEST_RATIOS:
        require_plausible("NPZ", entry.file_size, path.stat().st_size, _BEST_RATIOS[entry.compress_type])

    def decode() -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
            return npy_format.read_array(member, allow_pickle=False)

    meta = Description(compressed=compressed, name=name)
    return Decoded(Header(shape, dtype.name, meta=meta), "NPZ", decode)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    return BufferedSink(header, partial(_write, header))


def _member_name(name: str) -> str:
    """Unzipping the result must not write outside its folder."""
    return "/".join(part for part in re.split(r"[/\\]", f"{name}.npy") if part not in ("", ".."))


def join(parts: Mapping[str, Written], path: Path) -> None:
    if len(set(map(_member_name, parts))) < len(parts):
        raise PoolError("two arrays would have one name in the result", "pool them one by one with --key")
    with zipfile.ZipFile(path, "w", compresslevel=1) as archive:
        for name, part in parts.items():
            with zipfile.ZipFile(part.path) as single:
                (entry,) = single.infolist()
                archive.compression = entry.compress_type
                with single.open(entry) as values, archive.open(_member_name(name), "w", force_zip64=True) as member:
                    shutil.copyfileobj(values, member)


def _write(header: Header, path: Path, values: Readable) -> None:
    method = zipfile.ZIP_DEFLATED if header.meta.compressed else zipfile.ZIP_STORED
    meta = header.meta
    member_name = _member_name(meta.name if meta.name and not meta.flavour else "arr_0")
    with (
        zipfile.ZipFile(path, "w", method, compresslevel=1) as archive,
        archive.open(member_name, "w", force_zip64=True) as member,
    ):
        npy_format.write_array(member, values.read(whole(header.shape)), allow_pickle=False)


CODEC = Codec(open_source, sink_for, contents=contents, join=join)
