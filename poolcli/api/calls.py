"""The flags that say how files are read and written, and with how much of the machine."""

from ..base import notation
from ..base.errors import UsageError
from ..engine import backend
from ..engine.threads import usable_cores
from ..formats.catalog import COMPRESSIONS
from ..formats.meaning.spacing import parse as parse_spacing
from ..formats.protocol import ReadOptions, WriteOptions
from ..jobs.memory import default_budget
from ..planning import layout as layouts
from ..planning.operations import Operation
from ..planning.settings import dtype_name
from ..cli.options import PALETTE_RULES, STACK_AXES


def thread_count(jobs: str | None) -> int:
    backend.current()  # A wrong POOLCLI_ENGINE is a wrong call, not a failure of each file.
    return notation.integer("--jobs", jobs, least=1) if jobs else usable_cores()


def read_options(
    op: Operation | None,
    key: str | None,
    palette: str | None,
    max_memory: str | None,
    layout: str | None = None,
    spacing: str | None = None,
    raw: str | None = None,
) -> ReadOptions:
    rule = notation.choice("--palette", palette, PALETTE_RULES) if palette else None
    indices = rule == "index" if rule else op is not None and op.for_labels
    budget = notation.byte_count("--max-memory", max_memory) if max_memory else default_budget()
    steps = tuple(parse_spacing(spacing).items()) if spacing else ()
    return ReadOptions(
        key, indices, budget, expand=rule == "expand", layout=layout, spacing=steps, raw=_raw(raw) if raw else None
    )


def _raw(text: str) -> tuple[tuple[int, ...], str]:
    shape, colon, dtype = text.rpartition(":")
    if not colon:
        raise UsageError(f"--raw cannot be {text!r}", "give a shape and a dtype, as in 1x14x14x16:int8")
    return notation.sizes("--raw", shape), dtype_name("the dtype of --raw", dtype)


def write_options(
    quality: str | None, budget: int, compress: str | None, chunks: str | None, zarr_format: str | None
) -> WriteOptions:
    level = notation.integer("--quality", quality, least=1) if quality else None
    if level and level > 100:
        raise UsageError(f"--quality runs from 1 to 100, not to {level}")
    if compress:
        compress = notation.choice("--compress", compress, COMPRESSIONS, {"zlib": "deflate", "gzip": "deflate"})
    return WriteOptions(
        level,
        budget,
        compress=compress,
        chunks=notation.sizes("--chunks", chunks) if chunks else None,
        zarr_format=int(notation.choice("--zarr-format", zarr_format, ("2", "3"))) if zarr_format else None,
    )


def stack_axis(stack: str | None) -> str | None:
    return stack and notation.choice("--stack", stack, [letter.lower() for letter in STACK_AXES]).upper()


def stacked_layout(layout: str | None, stack: str | None) -> str | None:
    """--layout may name the axes of one file of a stack, or of the whole stack."""
    letter, given = stack_axis(stack), layout and layouts.parse("--layout", layout)
    return letter + given if letter and given and given not in layouts.SIDES and letter not in given else given
