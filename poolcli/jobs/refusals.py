"""Poolings that are right for the numbers, but wrong for what the numbers stand for."""

from ..base.errors import PoolError, some_of
from ..formats.description import Description
from ..formats.meaning.directions import full_turn_of
from ..planning.operations import Angles, Operation
from ..planning.plan import Plan


def require_amounts(meta: Description, op: Operation, mode_flag: str | None = None) -> None:
    """Refuse to make new values of declared labels. `mode_flag` names the operation, where the command does not."""
    if meta.labels is None or meta.labels.is_mask or not op.mixes_labels:
        return
    is_variable = meta.group_attributes is not None and meta.name
    overrule = f"--op-for {meta.name}={op}" if is_variable and not mode_flag else "--palette index"
    choose_mode = f"give {mode_flag} mode" if mode_flag else "use mode"
    raise PoolError(
        f"the values are labels, and {op} would make classes that are not there",
        f"{choose_mode} to keep the most frequent one; {overrule} takes them as plain numbers",
    )


def require_order(meta: Description, op: Operation, way_out: str) -> None:
    """Refuse to look for the middle of directions as if they were plain numbers."""
    if op.angles is Angles.REFUSED and full_turn_of(meta):
        raise PoolError(f"the values are directions, and their {op} would be wrong where they pass 0", way_out)


def require_like_columns(meta: Description, plan: Plan) -> None:
    """Refuse to pool across a table's columns of different quantities, unless the call names that axis."""
    kinds = {name.strip("0123456789_-. ") for name in meta.columns}  # V1, V2, V3 are one kind.
    if len(kinds) > 1 and plan.windows[-1].kernel > 1 and not plan.settings.axes:
        raise PoolError(
            f"columns with different names ({some_of(meta.columns, 4)}) would be pooled together",
            f"-k {max(plan.windows[0].kernel, 2)}x1 or --axes H pools only down each, and --axes HW across them too",
        )
