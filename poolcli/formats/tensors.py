"""safetensors, through its own library."""

import math
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
from safetensors import safe_open

from ..geometry import dtypes
from ..geometry.errors import PoolError
from ..geometry.tiles import Region, shape_of, whole
from .catalog import Format
from .description import Description, Part
from .model import Array, Header
from .protocol import Readable, ReadOptions, Sink, Source, WriteOptions, one_file
from .reading import choose_member, decoding
from .writing import Gathering

_DTYPES = {"BOOL": "bool", "BF16": dtypes.BFLOAT16} | {
    f"{name[0].upper()}{8 * dtypes.itemsize(name)}": name for name in dtypes.NAMES if name != "bool"
}

survey = one_file


class _Tensor(Source):
    """The library maps the file, so it is opened for each read, lest all that was read stay in memory."""

    def __init__(self, header: Header, path: Path) -> None:
        self.header, self._path = header, path
        self.chunks = (*[1] * (len(header.shape) - 1), *header.shape[-1:])

    def read(self, region: Region) -> Array:
        if not math.prod(shape_of(region)):
            return np.empty(shape_of(region), self.header.dtype)
        with decoding("safetensors"), safe_open(self._path, "numpy") as file:
            return np.asarray(file.get_slice(self.header.meta.name)[region], self.header.dtype)


def open_source(path: Path, options: ReadOptions) -> Source:
    with safe_open(path, "numpy") as file:
        names = list(file.keys())
        name = choose_member("safetensors file", names, options.key)
        tensor = file.get_slice(name)
        shape, dtype = tuple(tensor.get_shape()), _DTYPES.get(tensor.get_dtype())
        if not dtype:
            raise PoolError(f"unsupported dtype: the tensor {name} is {tensor.get_dtype()}", "save it as float32")
    meta = Description(name=name, is_bfloat16=dtype == dtypes.BFLOAT16)
    source = _Tensor(Header(shape, dtypes.carrier(dtype), meta=meta), path)
    source.members = names
    return source


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    return Gathering(header, partial(_write, header), frozenset([Part.BFLOAT16]))


def _write(header: Header, path: Path, values: Readable) -> None:
    meta, array = header.meta, values.read(whole(header.shape))
    name = meta.name if meta.name and not meta.flavour else "output"
    path.write_bytes(safetensors.numpy.save({name: array.astype(ml_dtypes.bfloat16) if meta.is_bfloat16 else array}))
