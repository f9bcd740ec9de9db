"""`max`, `avg` and the other operations on windows, which share one function."""

from functools import partial
from typing import Any

from ...api.file_keywords import Inputs, PoolFiles
from ...api.keywords import Kernel
from ...planning.operations import ALL_OPERATIONS, Channels, Operation
from ...planning.settings import foreign_flags, frameworks_with
from ..habits import require_no_output_among
from . import Command, Display

_MAIN_FLAGS = (
    *("kernel", "norm", "mean", "percent", "classes", "stride", "padding", "size", "max_side", "global_", "squeeze"),
    *("like", "layout", "output", "recursive"),
)


def pool(op: str, inputs: Inputs, kernel: Kernel, keywords: PoolFiles, display: Display) -> None:
    from ...api import files
    from ..show.reporting import Reporter

    require_no_output_among(inputs, keywords)
    files.pool(inputs, op, kernel, listener=Reporter(**display), **keywords)


def _reworded(op: Operation) -> dict[str, dict[str, Any]]:
    """The flags of which this operation takes only some values."""
    frameworks = tuple(frameworks_with(op))
    like = f"Give a framework's exact numbers. It is one of {', '.join(frameworks)}."
    changes: dict[str, dict[str, Any]] = {"like": {"help": like, "values": frameworks}}
    if not op.weighing.multiplies:
        changes["weights"] = {"metavar": "PATH", "help": "A mask, whose cells of 0 are left out.", "values": ()}
    if op.channels is not Channels.BY_ALPHA:
        changes["alpha"] = {"help": "channel pools alpha like the other channels.", "values": ("channel",)}
    if op.has_classes:
        changes["pad_mode"] = {"help": "What padding holds: only ignore.", "values": ("ignore",)}
    return changes


def _command(op: Operation) -> Command:
    foreign = foreign_flags(op)
    return Command(
        op.name,
        partial(pool, op.name),
        "Pool",
        [name for name in _MAIN_FLAGS if name not in foreign],
        op.examples,
        op.summary,
        hidden=foreign,
        reworded=_reworded(op),
    )


COMMANDS = list(map(_command, ALL_OPERATIONS.values()))
