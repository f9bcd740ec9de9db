"""Explaining an output that lies in a file."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...base.dtypes import is_float
from ...base.errors import errors_about
from ...base.keys import without_key_flag
from ...formats.header import Array, require_memory
from ...formats.opening import open_named
from ...formats.protocol import ReadOptions, Source
from ...jobs.unpacking import unpacked
from ...planning.planner import make_plan
from ...planning.tiles import whole
from .answer import Explanation, explain_arrays
from .evidence import Question

_BYTES_PER_INPUT_VALUE = 2
_BYTES_PER_OUTPUT_VALUE = 48  # Results are compared as float64.


class _File(NamedTuple):
    name: str
    source: Source

    @classmethod
    def open(cls, name: str, options: ReadOptions) -> "_File":
        with errors_about(name):
            return cls(name, open_named(name, options))

    @property
    def is_packed(self) -> bool:
        return self.source.header.meta.is_packed

    def values(self, budget: int, working_bytes_per_value: int) -> Array:
        header = self.source.header
        with errors_about(self.name):
            needed = header.nbytes + math.prod(header.shape) * working_bytes_per_value
            require_memory("explain", needed, budget, "give it a crop")
            if not header.shape:
                return np.zeros(())
            return np.ascontiguousarray(self.source.read(whole(header.shape)), header.dtype)


def _explained(input_file: _File, output_file: _File, question: Question, budget: int) -> Explanation:
    cells = input_file.values(budget, _BYTES_PER_INPUT_VALUE)
    output = output_file.values(budget, _BYTES_PER_OUTPUT_VALUE)
    return explain_arrays(cells, output, input_file.source.header.traits, question)


def _explained_physically(input_file: _File, output_file: _File, question: Question, budget: int) -> Explanation:
    """The answer for the values that the stored numbers stand for."""
    given_nodata = question.expected.nodata
    flags = []
    if input_file.is_packed:
        declared = input_file.source.header.meta.nodata
        markers = [marker for marker in (declared, given_nodata) if isinstance(marker, int | float)]
        cells = unpacked(input_file.source, markers=[] if given_nodata == "none" else markers)
        input_file = input_file._replace(source=cells)
        if given_nodata not in (None, "none"):
            question = question._replace(expected=replace(question.expected, nodata=None))
            flags = ["--nodata", str(given_nodata)]
    if output_file.is_packed:
        header = output_file.source.header
        output_file = output_file._replace(source=unpacked(output_file.source))
        if question.atol is None and not is_float(header.dtype):  # Packing rounds to the nearest step.
            question = question._replace(atol=max(abs(scale.factor) for scale in header.meta.scales) / 2)
    answer = _explained(input_file, output_file, question, budget)
    answer = replace(answer, matches=[replace(match, argv=[*match.argv, *flags]) for match in answer.matches])
    return answer.with_note("the physical values are compared, and not the numbers that they are packed into")


def _wrong_values(answer: Explanation) -> float:
    if answer.matches:
        return 0
    return answer.nearest.differing if answer.nearest else math.inf


def explain_files(input_name: str, output_name: str, question: Question, options: ReadOptions) -> Explanation:
    """A kernel pools the stored numbers of a packed file, and a library their physical values, so both are tried."""
    input_file = _File.open(input_name, options)
    if options.raw and question.expected.window_values:  # An output without a header is read in the expected shape.
        header = input_file.source.header
        plan = make_plan(question.expected, header.shape, header.dtype, header.traits)
        options = options._replace(raw=(plan.out_shape, plan.facts().output_dtype or ""))
    with without_key_flag(output_name):
        output_file = _File.open(output_name, options)
    stored = _explained(input_file, output_file, question, options.budget)
    if stored.matches or not (input_file.is_packed or output_file.is_packed):
        return stored
    physical = _explained_physically(input_file, output_file, question, options.budget)
    return min(stored, physical, key=_wrong_values)
