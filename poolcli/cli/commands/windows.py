"""`max`, `avg` and the other operations on windows, which share one function."""

from functools import partial

from ...api.file_keywords import Inputs, PoolFiles
from ...api.keywords import Kernel
from ...planning.operations import ALL_OPERATIONS, Operation
from ...planning.options import OWN_FLAGS
from . import Command, Display


def pool(op: str, inputs: Inputs, kernel: Kernel, keywords: PoolFiles, display: Display) -> None:
    from ...api import files
    from ..show.reporting import Reporter

    files.pool(inputs, op, kernel, listener=Reporter(**display), **keywords)


def _command(op: Operation) -> Command:
    own = [name for name in op.own_flags if name in ("norm", "percent", "classes")]
    return Command(
        op.name,
        partial(pool, op.name),
        "Pool",
        ("kernel", *own, "stride", "padding", "size", "global_", "like", "layout", "output", "recursive"),
        op.examples,
        op.summary,
        hidden=[name for name in OWN_FLAGS if name not in op.own_flags],
    )


COMMANDS = list(map(_command, ALL_OPERATIONS.values()))
