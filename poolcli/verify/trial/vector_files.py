"""Test vectors as files: raw bytes, hex, .npy or C headers."""

import json
import math
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

import numpy as np

from ...base.serial import JsonObject
from ...formats.arrays.buffers import to_stored
from ...formats.catalog import FORMATS
from ...formats.description import Description
from ...formats.header import Array, Header
from ...formats.protocol import WriteOptions
from ...formats.writing import sink_for
from ...jobs.files.outputs import IfExists, Output, Role
from ...jobs.files.safety import require_safe
from ...jobs.files.staging import staged
from ...planning.tiles import whole
from .vectors import Vector

_IN_A_LINE = 12


class Part(StrEnum):
    """One of the two arrays of a case."""

    INPUT = "input"
    EXPECTED = "expected"


def _c_float(value: float, suffix: str) -> str:
    """A float in C's hexadecimal, which loses no digit."""
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return value.hex() + suffix


def _c_literals(cells: Array) -> tuple[str, list[str]]:
    """The C type of some cells, and their text. 16-bit floats have no type in C, so they are given as their bits."""
    if cells.dtype == np.float32:
        return "float", [_c_float(cell, "f") for cell in cells.tolist()]
    if cells.dtype == np.float64:
        return "double", [_c_float(cell, "") for cell in cells.tolist()]
    if cells.dtype.kind not in "iu":
        cells = cells.view(f"u{cells.itemsize}")
    suffix = "u" if cells.dtype == np.uint64 else ""
    return f"{cells.dtype.name}_t", [f"{cell}{suffix}" if cell > -(2**63) else "INT64_MIN" for cell in cells.tolist()]


def _c_header(name: str, values: Array, header: Header, layout: str) -> str:
    c_type, words = _c_literals(to_stored(values, header).ravel())
    lines = (", ".join(words[start : start + _IN_A_LINE]) for start in range(0, len(words), _IN_A_LINE))
    sizes = "".join(
        f"#define {name.upper()}_{letter} {size}\n" for letter, size in zip(layout, values.shape, strict=True)
    )
    guard = f"{name.upper()}_INCLUDED"
    body = ",\n    ".join(lines)
    return (
        f"#ifndef {guard}\n#define {guard}\n\n#include <math.h>\n#include <stdint.h>\n\n{sizes}\n"
        f"static const {c_type} {name}[{len(words)}] = {{\n    {body}\n}};\n\n#endif\n"
    )


def write(path: Path, suffix: str, vector: Vector, part: Part) -> None:
    plan = vector.plan
    is_input = part is Part.INPUT
    values = vector.input if is_input else vector.expected
    layout = plan.layout if is_input else plan.out_layout
    meta = Description(is_bfloat16=plan.from_bfloat16 if is_input else plan.to_bfloat16)
    header = Header(values.shape, values.dtype.name, layout, meta=meta)
    if suffix == "h":
        path.write_text(_c_header(f"{vector.name}_{part}", values, header, layout))
        return
    sink = sink_for(FORMATS[suffix], header, WriteOptions())
    sink.open(path).write(whole(values.shape), values)
    sink.finish()


def _file_name(vector: Vector, part: Part, suffix: str) -> str:
    return f"{vector.name}_{part}.{suffix}"


def listed(vector: Vector, suffix: str) -> JsonObject:
    """The line of a case in cases.jsonl."""
    facts = vector.plan.facts()
    return {
        "name": vector.name,
        "purpose": vector.purpose,
        **{part.value: _file_name(vector, part, suffix) for part in Part},
        **{key: getattr(facts, key) for key in ("input_shape", "output_shape", "layout", "dtype", "output_dtype")},
    }


def save(
    vectors: Sequence[Vector], folder: Path, suffix: str, if_exists: IfExists, kernel_output: bytes | None = None
) -> None:
    """Write the cases and their list, and what a kernel gave for the first case if that is known."""
    names = ["cases.jsonl", *(_file_name(vector, part, suffix) for vector in vectors for part in Part)]
    if kernel_output is not None:
        names.append(f"{vectors[0].name}_output.{suffix}")
    outputs = [Output.at(folder / name, None, Role.RESULT, if_exists) for name in names]
    require_safe([(output, output.label.name) for output in outputs], [])
    with staged() as staging:
        paths = map(staging.path_for, outputs)
        next(paths).write_text("".join(json.dumps(listed(vector, suffix)) + "\n" for vector in vectors))
        for vector in vectors:
            for part in Part:
                write(next(paths), suffix, vector, part)
        if kernel_output is not None:
            next(paths).write_bytes(kernel_output)
