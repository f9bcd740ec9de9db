"""What the tiles of an input notice on the way: labels that `mode` loses, and results that look missing."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..base.errors import counted, some_of
from ..engine.cells import packed_colours
from ..formats.header import Array
from ..planning.plan import Plan

MOST_LABELS = 1 << 20  # With more distinct values than this, they are measurements and not labels.
_SHOWN = 8


def _without_repeats(flat: Array) -> Array:
    kept: Array = flat[np.concatenate([[True], flat[1:] != flat[:-1]])] if flat.size else flat
    return kept


def _distinct(values: Array) -> Array:
    # Masks are mostly long runs, which are cheaper to drop than to sort. For narrow types, a stable sort is a
    # radix sort.
    return _without_repeats(np.sort(_without_repeats(values.ravel()), kind="stable" if values.itemsize < 4 else None))


def _labels(values: Array, plan: Plan) -> Array | None:
    if plan.joint_axis is None:
        found = _distinct(np.ma.compressed(values) if plan.mask else values)
        numbers: Array = found[found == found]
        return numbers
    planes = np.moveaxis(np.asarray(values), plan.joint_axis, 0)
    if plan.mask:
        planes = planes[:, ~np.ma.getmaskarray(values).all(axis=plan.joint_axis)]
    if values.dtype.kind != "u" or len(planes) * values.itemsize > 8:
        return None
    return _distinct(packed_colours(planes, np.dtype(np.uint32 if len(planes) * values.itemsize <= 4 else np.uint64)))


class Census(NamedTuple):
    """The labels of some input and of its result."""

    before: Array
    after: Array

    @classmethod
    def take(cls, plan: Plan, slab: Array, result: Array) -> "Census | None":
        if plan.quantization and plan.out_dtype != plan.dtype:
            return None
        before = _labels(slab, plan)
        after = _labels(result if plan.joint_axis is None else result.astype(plan.dtype, copy=False), plan)
        return None if before is None or after is None or len(before) > MOST_LABELS else cls(before, after)

    def joined(self, other: "Census") -> "Census | None":
        before, after = (_distinct(np.concatenate(pair)) for pair in zip(self, other, strict=True))
        return None if len(before) > MOST_LABELS else Census(before, after)

    def lost(self, plan: Plan) -> tuple[int, str]:
        """How many labels the result lacks, and the first of them."""
        lost = self.before[~np.isin(self.before.astype(self.after.dtype), self.after)]
        if plan.joint_axis is None:
            lost = lost if plan.nodata is None else lost[lost != plan.nodata]
            names = [str(label) for label in lost[: _SHOWN + 1]]
        else:
            digits = 2 * np.dtype(plan.dtype).itemsize
            if plan.nodata is not None:
                lost = lost[lost != int(f"{int(plan.nodata):0{digits}x}" * plan.shape[plan.joint_axis], 16)]
            names = [f"#{label:0{digits * plan.shape[plan.joint_axis]}x}" for label in lost[: _SHOWN + 1].tolist()]
        return len(lost), some_of(names, _SHOWN)

    def warnings(self, plan: Plan) -> list[str]:
        count, names = self.lost(plan)
        if not count:
            return []
        way = (
            "--nodata 0 keeps thin structures on a background of 0"
            if plan.nodata is None
            else "a smaller kernel keeps more"
        )
        return [f"{counted(count, 'label')} of the input missing from the result: {names}; {way}"]


class Findings(NamedTuple):
    census: Census | None
    hit_nodata: bool

    def joined(self, other: "Findings") -> "Findings":
        census = self.census and other.census and self.census.joined(other.census)
        return Findings(census or None, self.hit_nodata or other.hit_nodata)

    def warnings(self, plan: Plan) -> list[str]:
        found = self.census.warnings(plan) if self.census else []
        if self.hit_nodata:
            found.append(f"some true results equal the nodata value {plan.nodata}, and will look missing")
        return found


@dataclass
class LevelFindings:
    """The findings of a pyramid, whose labels are kept for each level."""

    labels: dict[int, Array | None] = field(default_factory=dict)  # By level. None if they cannot be counted.
    hit_nodata: bool = False

    def see(self, level: int, values: Array, plan: Plan) -> None:
        if plan.op.for_labels:
            self._add(level, _labels(values, plan))

    def join(self, other: "LevelFindings") -> None:
        self.hit_nodata |= other.hit_nodata
        for level, labels in other.labels.items():
            self._add(level, labels)

    def _add(self, level: int, labels: Array | None) -> None:
        known = self.labels.get(level, labels)
        both = None if known is None or labels is None else _distinct(np.concatenate([known, labels]))
        self.labels[level] = None if both is None or len(both) > MOST_LABELS else both

    def warnings(self, plan: Plan) -> list[str]:
        first = self.labels.get(0)
        losses: dict[int, str] = {}  # By their number, so that a level is named only if it loses more.
        for level, labels in sorted(self.labels.items()):
            if first is not None and labels is not None:
                count, names = Census(first, labels).lost(plan)
                if count:
                    losses.setdefault(count, f"{count:,} from level {level} ({names})")
        found = [f"labels are lost: {'; '.join(losses.values())}"] if losses else []
        return found + Findings(None, self.hit_nodata).warnings(plan)
