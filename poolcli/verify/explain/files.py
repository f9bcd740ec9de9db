"""Explaining an output that lies in a file."""

import math
from pathlib import Path

import numpy as np

from ...base.errors import errors_about
from ...formats.header import Array, Header, require_memory
from ...formats.opening import open_source
from ...formats.protocol import ReadOptions
from ...planning.operations import Operation
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.tiles import whole
from .search import Explanation, explain

_BYTES_PER_INPUT_VALUE = 2
_BYTES_PER_OUTPUT_VALUE = 48  # Results are compared as float64.


def _load(name: str, options: ReadOptions, per_value: int) -> tuple[Array, Header]:
    with errors_about(name):
        source = open_source(Path(name), options)
        header = source.header
        require_memory("explain", header.nbytes + math.prod(header.shape) * per_value, options.budget, "give it a crop")
        if not header.shape:
            return np.zeros(()), header
        return np.ascontiguousarray(source.read(whole(header.shape)), header.dtype), header


def explain_files(
    given: str,
    found: str,
    expected: Settings,
    op: Operation | None,
    options: ReadOptions,
    rtol: float | None,
    atol: float | None,
    jobs: int,
) -> Explanation:
    x, header = _load(given, options, _BYTES_PER_INPUT_VALUE)
    if options.raw and expected.window_values:  # An output without a header is read in the expected shape.
        plan = make_plan(expected, header.shape, header.dtype, header.traits)
        options = options._replace(raw=(plan.out_shape, plan.facts().output_dtype or ""))
    y, _ = _load(found, options, _BYTES_PER_OUTPUT_VALUE)
    return explain(x, y, expected, op, header.traits, rtol, atol, jobs)
