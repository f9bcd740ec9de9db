"""safetensors: the length of a JSON index, the index, and the arrays as they lie in memory.

The format's own library cannot be installed on free-threaded Python, and it holds a whole file to write it.
"""

import json
import math
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base import dtypes
from ...base.errors import PoolError
from ...planning.tiles import whole
from ..catalog import Format
from ..contiguous import RawArray, RawSource
from ..description import Description, Extras, Part
from ..header import Header
from ..protocol import Codec, Contents, Readable, ReadOptions, Sink, Source, WriteOptions, Written
from ..reading import View, choose_member, damaged
from ..unread import named
from ..writing import BufferedSink
from .buffers import from_stored, stored_dtype, to_stored

_DTYPES = {"BOOL": "bool", "BF16": dtypes.BFLOAT16} | {
    f"{name[0].upper()}{8 * dtypes.itemsize(name)}": name for name in dtypes.NAMES if name != "bool"
}
_CODES = {name: code for code, name in _DTYPES.items()}
_FORMAT = "safetensors"
_METADATA = "__metadata__"
_LARGEST_INDEX = 100_000_000  # The format's own limit.


def _index(path: Path) -> tuple[dict[str, Any], int, dict[str, str]]:
    """The entry of each tensor, where their bytes start, and the metadata."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        index = json.loads(file.read(min(length, _LARGEST_INDEX)))
    metadata = index.pop(_METADATA, None) or {}
    return dict(sorted(index.items())), 8 + length, metadata


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents({name: tuple(entry["shape"]) for name, entry in _index(path)[0].items()})


def open_source(path: Path, options: ReadOptions) -> Source:
    index, offset, metadata = _index(path)
    name = choose_member("safetensors file", list(index), options.key)
    entry = index[name]
    shape = tuple(entry["shape"])
    dtype = _DTYPES.get(entry["dtype"])
    start, end = entry["data_offsets"]
    if not dtype:
        raise PoolError(f"unsupported dtype: the tensor {name} is {entry['dtype']}", "save it as float32")
    extras = Extras(_FORMAT, metadata, named((key for key in metadata if key != "format"), "metadata field"))
    meta = Description(name=name, is_bfloat16=dtype == dtypes.BFLOAT16, extras=extras)
    header = Header(shape, dtypes.carrier(dtype), meta=meta)
    stored = stored_dtype(header)
    if any(number < 0 for number in (start, *shape)) or end - start != math.prod(shape) * stored.itemsize:
        raise damaged("safetensors", f"the bytes of {name} do not fit its shape")
    array = RawArray(path, offset + start, shape, stored)
    return View(RawSource(header, "safetensors", array), header, partial(from_stored, header=header))


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    keeps = {Part.BFLOAT16, Part.EXTRAS} if header.meta.extras_of(_FORMAT) else {Part.BFLOAT16}
    return BufferedSink(header, partial(_write, header), frozenset(keeps))


def _encoded(entries: Mapping[str, Any], metadata: Mapping[str, str]) -> bytes:
    if _METADATA in entries:
        raise PoolError(f"safetensors cannot hold an array named {_METADATA}", "rename it, or write .npz")
    index = json.dumps({_METADATA: metadata, **entries} if metadata else entries).encode()
    index += b" " * (-len(index) % 8)  # Readers map the arrays, so they must be aligned.
    return len(index).to_bytes(8, "little") + index


def _write(header: Header, path: Path, values: Readable) -> None:
    meta = header.meta
    array = to_stored(values.read(whole(header.shape)), header)
    name = meta.name if meta.name and not meta.flavour else "output"
    entry = {"dtype": _CODES[header.stored_dtype], "shape": header.shape, "data_offsets": [0, array.nbytes]}
    extras = meta.extras_of(_FORMAT)
    with path.open("wb") as file:
        file.write(_encoded({name: entry}, extras.content if extras else {}))
        file.write(array.reshape(-1).view(np.uint8).data)


def join(parts: Mapping[str, Written], path: Path) -> None:
    entries = {}
    starts = {}
    metadata: dict[str, str] = {}
    for name, part in parts.items():
        index, starts[name], metadata = _index(part.path)
        (entries[name],) = index.values()
    # The widest go first, so that each array is aligned.
    names = sorted(parts, key=lambda name: -dtypes.itemsize(_DTYPES[entries[name]["dtype"]]))
    end = 0
    for name in names:
        start = end
        end += entries[name]["data_offsets"][1]
        entries[name]["data_offsets"] = [start, end]
    with path.open("wb") as file:
        file.write(_encoded(entries, metadata))
        for name in names:
            with parts[name].path.open("rb") as single:
                single.seek(starts[name])
                shutil.copyfileobj(single, file)


CODEC = Codec(open_source, sink_for, contents=contents, join=join)
