"""What the tiles of an input notice on the way: labels that `mode` loses, and results that look missing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..base.errors import MarkerTaken, counted, some_of
from ..engine.cells import packed_colours
from ..formats.header import Array, Header
from ..planning.plan import Plan

MOST_LABELS = 1 << 20  # With more distinct values than this, they are measurements and not labels.
_SHOWN = 8


def _without_repeats(flat: Array) -> Array:
    kept: Array = flat[np.concatenate([[True], flat[1:] != flat[:-1]])] if flat.size else flat
    return kept


def distinct(values: Array) -> Array:
    # Masks are mostly long runs, which are cheaper to drop than to sort. For narrow types, a stable sort is a
    # radix sort.
    return _without_repeats(np.sort(_without_repeats(values.ravel()), kind="stable" if values.itemsize < 4 else None))


def _labels(values: Array, plan: Plan) -> Array | None:
    if plan.joint_axis is None:
        found = distinct(np.ma.compressed(values) if plan.mask else values)
        numbers: Array = found[found == found]
        return numbers
    planes = np.moveaxis(np.asarray(values, plan.dtype), plan.joint_axis, 0)
    if plan.mask:
        planes = planes[:, ~np.ma.getmaskarray(values).all(axis=plan.joint_axis)]
    if planes.dtype.kind != "u" or len(planes) * planes.itemsize > 8:
        return None
    return distinct(packed_colours(planes, np.dtype(np.uint32 if len(planes) * planes.itemsize <= 4 else np.uint64)))


def _lost(before: Array, after: Array, plan: Plan) -> tuple[int, str]:
    """How many labels a result lacks, and the first of them."""
    with np.errstate(all="ignore"):  # The nodata value need not fit the result.
        lost = before[~np.isin(before.astype(after.dtype), after)]
    if plan.joint_axis is None:
        lost = lost if plan.nodata is None else lost[lost != plan.nodata]
        names = [str(label) for label in lost[: _SHOWN + 1]]
    else:
        digits = 2 * np.dtype(plan.dtype).itemsize
        if plan.nodata is not None:
            lost = lost[lost != int(f"{int(plan.nodata):0{digits}x}" * plan.shape[plan.joint_axis], 16)]
        names = [f"#{label:0{digits * plan.shape[plan.joint_axis]}x}" for label in lost[: _SHOWN + 1].tolist()]
    return len(lost), some_of(names, _SHOWN)


@dataclass
class Findings:
    """Level 0 is the input. Its result is level 1, and a pyramid has further ones."""

    labels: dict[int, Array | None] = field(default_factory=dict)  # By level. None if they cannot be counted.
    hit_nodata: bool = False

    @classmethod
    def about(cls, header: Header) -> "Findings":
        """Nothing yet. The values of a bit field are sets of flags, so one that a result lacks is no lost label."""
        return cls({0: None}) if "flag_masks" in header.meta.attributes else cls()

    def see(self, level: int, values: Array, plan: Plan) -> None:
        is_dequantized = plan.quantization and plan.out_dtype != plan.dtype
        if plan.op.for_labels and not is_dequantized:
            self._add(level, _labels(values, plan))

    def see_marker(self, is_hit: bool, plan: Plan) -> None:
        """Note whether a valid result equals the marker of missing cells."""
        if is_hit and plan.guards_marker:
            raise MarkerTaken
        self.hit_nodata |= is_hit

    def join(self, other: "Findings") -> None:
        self.hit_nodata |= other.hit_nodata
        for level, labels in other.labels.items():
            self._add(level, labels)

    def _add(self, level: int, labels: Array | None) -> None:
        if level in self.labels and labels is not None:
            known = self.labels[level]
            labels = None if known is None else distinct(np.concatenate([known, labels]))
        self.labels[level] = None if labels is None or len(labels) > MOST_LABELS else labels

    def _losses(self, plan: Plan) -> Iterator[tuple[int, int, str]]:
        """Each level that lacks more labels than the one before, their number, and the first of them."""
        first = self.labels.get(0)
        most = 0
        for level, labels in sorted(self.labels.items()):
            if level and first is not None and labels is not None:
                count, names = _lost(first, labels, plan)
                if count > most:
                    most = count
                    yield level, count, names

    def warnings(self, plan: Plan, names_levels: bool = False) -> list[str]:
        warnings = []
        losses = list(self._losses(plan))
        if losses and names_levels:
            by_level = (f"{count:,} from level {level} ({names})" for level, count, names in losses)
            warnings.append(f"labels are lost: {'; '.join(by_level)}")
        elif losses:
            _, count, names = losses[0]
            way_out = "a smaller kernel keeps more"
            if plan.nodata is None:
                way_out = "--nodata 0 keeps thin structures on a background of 0"
            warnings.append(f"{counted(count, 'label')} of the input missing from the result: {names}; {way_out}")
        if self.hit_nodata:
            warnings.append(f"some true results equal the nodata value {plan.out_nodata}, and will look missing")
        return warnings
