"""Settings and plans for pooling regions of interest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..base.dtypes import BFLOAT16, carrier, is_float
from ..base.errors import PoolError, UsageError
from ..base.notation import Sizes, choice, integer, number, positive, show_shape, sizes, tolerance
from . import layout as layouts
from .facts import Facts, Row
from .fields import one_of, parse_fields, setting, switch
from .frameworks import support
from .operations import ALIASES, AVG, MAX, MODE, OPERATIONS, Operation
from .plan import Packed, Traits, stored_dtype
from .planner import NO_TRAITS, outcome_of, require_axes, require_cells
from .rules import resolve_mask, resolve_nodata, weighs_by_alpha
from .settings import BOX_FORMATS, FITS, METHODS, REDUCTIONS, SharedSettings


def box_format_named(name: str | None) -> str | None:
    return choice("--box-format", name, BOX_FORMATS) if name else None


def _reduction(flag: str, value: Any) -> Operation:
    return OPERATIONS[choice(flag, value, REDUCTIONS, ALIASES)]


def _sampling_ratio(flag: str, value: Any) -> int:
    return max(integer(flag, value, least=-1), 0)  # torchvision spells the adaptive ratio -1.


class Margin(NamedTuple):
    """How far a box grows on every side: by pixels, or by a share of its own width and height."""

    pixels: float = 0
    share: float = 0

    @classmethod
    def parse(cls, flag: str, value: Any) -> "Margin":
        text = str(value).strip()
        amount = tolerance(flag, text.removesuffix("%")) or 0
        return cls(share=amount / 100) if text.endswith("%") else cls(pixels=amount)


@dataclass(frozen=True)
class RoiSettings(SharedSettings):
    """One pooling of boxes."""

    size: Sizes = setting(sizes, ())
    method: str = setting(one_of(METHODS), "align")
    reduce: Operation | None = setting(_reduction)
    spatial_scale: float = setting(positive, 1.0)
    sampling_ratio: int = setting(_sampling_ratio, 0)
    aligned: bool | None = setting(switch)
    margin: Margin | None = setting(Margin.parse)
    fit: str = setting(one_of(FITS), FITS[0])
    min_score: float | None = setting(number)
    min_size: float | None = setting(positive)
    is_scale_given: bool = False

    @classmethod
    def parse(cls, needs_size: bool = True, /, **given: object) -> "RoiSettings":
        """Read values as they were typed or passed in Python."""
        settings = cls(**parse_fields(cls, given), is_scale_given=given.get("spatial_scale") is not None)
        settings.require_no_idle_flag()
        if not (settings.size or needs_size):
            resamples = settings.like or settings.sampling_ratio or settings.aligned is False or settings.fit == "pad"
            if not (resamples or given.get("method") or given.get("reduce")):
                return replace(settings, aligned=True)
        if len(settings.size) not in (1, 2):
            raise UsageError("roi needs --size, with one or two values", "for example --size 7, or --size 14x7")
        needs = [settings.method]
        if settings.method == "pool":
            if settings.reduce not in (None, MAX) or settings.sampling_ratio or settings.aligned:
                raise UsageError(
                    "--method pool takes the max of whole pixels",
                    "--reduce avg or mode, --sampling-ratio and --aligned are for --method align",
                )
        elif settings.reduce not in (None, AVG):
            needs = [f"align-{settings.reduce}"]
        if settings.alpha == "weight" and (settings.method == "pool" or settings.reduce not in (None, AVG)):
            raise UsageError("--alpha weight is for --reduce avg")
        if settings.nodata not in (None, "none"):
            needs.append("nodata")
        support.require_roi_features(settings.dialect, needs)
        return settings


@dataclass(frozen=True, kw_only=True)
class RoiFacts(Facts):
    """What `roi` reports. The first axis of its output counts the boxes."""

    size: Sizes | None  # None if each crop has its own.
    method: str
    reduce: str
    spatial_scale: float
    sampling_ratio: int
    aligned: bool

    def phrases(self) -> list[str]:
        if self.size is None:
            return ["each box at its own size", f"scale {self.spatial_scale:g}"]
        phrases = [f"roi {show_shape(self.size)}", self.method]
        if self.method == "align":
            phrases.append(self.reduce)
            if self.reduce != MODE.name:
                phrases.append(f"sampling ratio {self.sampling_ratio or 'adaptive'}")
            phrases.append("aligned" if self.aligned else "not aligned")
        return [*phrases, f"scale {self.spatial_scale:g}"]

    def detail_rows(self) -> list[Row]:
        return [("boxes", str(self.output_shape[0]))]


@dataclass(frozen=True)
class RoiPlan:
    """How boxes are pooled from one input. Axes other than N, H and W are all treated as channels."""

    settings: RoiSettings
    layout: str
    layout_source: str
    shape: tuple[int, ...]
    dtype: str
    out_dtype: str
    bins: tuple[int, int]
    defaults: str
    reduce: Operation
    rule: str  # "mean", "pool", "vote", or one of RoiOffer.largest.
    aligned: bool
    skip_nan: bool
    nodata: float | None
    mask: str | None
    weighted: bool
    is_colour: bool
    from_bfloat16: bool
    notes: tuple[str, ...]
    packed: Packed | None
    # These mean what they do in `Plan`.
    other_marker: float | None = None
    guards_marker: bool = False
    propagates_nan = takes_stored_numbers = has_own_bounds = mixes_channels = is_mirrored = False

    @property
    def op(self) -> Operation:
        """The operation on windows that does the same to values. A plain crop is the average of one cell."""
        return self.reduce

    @property
    def out_nodata(self) -> float | None:
        return self.nodata if self.other_marker is None else self.other_marker

    @property
    def adds_zeros(self) -> bool:
        """Whatever lies outside the input is 0."""
        return bool(self.settings.size)

    @property
    def to_bfloat16(self) -> bool:
        return self.settings.dtype == BFLOAT16 or (self.from_bfloat16 and not self.settings.dtype)

    @property
    def picks_cells(self) -> bool:
        """Whether each result is one of the input's cells."""
        return self.rule in ("pool", "vote") or not self.settings.size

    @property
    def as_drawn(self) -> "RoiPlan":
        """The plan that leaves each box as its file has it."""
        return replace(self, settings=replace(self.settings, margin=None, fit=FITS[0]))

    @property
    def plane(self) -> tuple[int, int]:
        """The axes of height and width."""
        return layouts.find(self.layout, "H"), layouts.find(self.layout, "W")

    @property
    def extent(self) -> tuple[int, int]:
        return self.shape[self.plane[0]], self.shape[self.plane[1]]

    @property
    def items(self) -> int:
        return self.shape[self.layout.index("N")] if "N" in self.layout else 1

    @property
    def crop_layout(self) -> str:
        return self.layout.replace("N", "")

    @property
    def crop_shape(self) -> tuple[int, ...]:
        sizes = dict(enumerate(self.shape)) | dict(zip(self.plane, self.bins, strict=True))
        return tuple(size for axis, size in sizes.items() if self.layout[axis] != "N")

    @property
    def out_order(self) -> tuple[int, ...]:
        wanted = self.settings.out_layout
        if wanted and wanted not in layouts.SIDES and "N" not in wanted:
            wanted = "N" + wanted
        order = layouts.transposition("N" + self.crop_layout, wanted)
        if order[0]:
            raise PoolError(f"--out-layout {wanted} must keep the boxes, N, first")
        return order

    @property
    def out_layout(self) -> str:
        return "".join(("N" + self.crop_layout)[axis] for axis in self.out_order)

    def out_shape(self, boxes: int) -> tuple[int, ...]:
        return tuple((boxes, *self.crop_shape)[axis] for axis in self.out_order)

    def facts(self, boxes: int) -> RoiFacts:
        settings = self.settings
        return RoiFacts(
            op="roi",
            like=settings.like,
            defaults=self.defaults if settings.size else None,
            layout=self.layout,
            layout_source=self.layout_source,
            dtype=stored_dtype(self.dtype, self.packed, self.from_bfloat16),
            input_shape=self.shape,
            output_layout=self.out_layout,
            output_dtype=BFLOAT16 if self.to_bfloat16 else self.out_dtype,
            output_shape=self.out_shape(boxes) if settings.size else self._open_shape(boxes),
            size=self.bins if settings.size else None,
            method=settings.method,
            reduce=self.reduce.name,
            spatial_scale=settings.spatial_scale,
            sampling_ratio=settings.sampling_ratio,
            aligned=self.aligned,
            rules=self._rules(),
        )

    def _open_shape(self, boxes: int) -> tuple[int | None, ...]:
        names = layouts.roles(self.out_layout)
        return tuple(None if role in "HW" else size for role, size in zip(names, self.out_shape(boxes), strict=True))

    def _rules(self) -> dict[str, float | str]:
        rules: dict[str, float | str] = {} if self.settings.fit == FITS[0] else {"fit": self.settings.fit}
        if not self.settings.size:
            return rules
        if self.settings.round or (not is_float(self.out_dtype) and (not self.picks_cells or is_float(self.dtype))):
            rules["round"] = self.settings.round or "even"
        if self.nodata is not None:
            rules["nodata"] = self.nodata
        if self.mask:
            rules["mask"] = self.mask
        if self.weighted or self.settings.alpha:
            rules["alpha"] = "weight" if self.weighted else "channel"
        return rules


def _reduction_for(settings: RoiSettings, traits: Traits) -> Operation:
    if settings.method == "pool":
        return MAX
    is_for_labels = traits.is_labels and settings.size and not settings.like
    reduce = settings.reduce or (MODE if is_for_labels else AVG)
    if reduce.for_labels and settings.sampling_ratio:
        raise PoolError("--reduce mode counts all pixels of a bin, and takes no samples", "leave --sampling-ratio out")
    return reduce


def _result_dtype(dtype: str, traits: Traits, makes_fractions: bool) -> str:
    if makes_fractions and traits.is_untyped:
        return "float64"
    return "float32" if makes_fractions and dtype == "bool" else dtype


def make_roi_plan(settings: RoiSettings, shape: Sequence[int], dtype: str, traits: Traits = NO_TRAITS) -> RoiPlan:
    require_axes(shape)
    dialect = settings.defaults_for(traits.is_measurement, bool(traits.horizontal))
    offer = dialect.roi
    assert offer is not None
    outcome = outcome_of(lambda layout: make_roi_plan(replace(settings, layout=layout), shape, dtype).crop_shape)
    layout, source = layouts.resolve(shape, settings.layout, dialect, 2, traits.hints, outcome)
    if not {"H", "W"} <= set(layouts.roles(layout)):
        raise PoolError(f"roi needs a height and a width, but the layout is {layout}", "name the axes with --layout")
    require_cells(shape, [axis for axis, name in enumerate(layout) if name != "N"])

    reduce = _reduction_for(settings, traits)
    rule = "pool" if settings.method == "pool" else {AVG: "mean", MAX: offer.largest, MODE: "vote"}[reduce]
    interpolates = bool(settings.size) and rule not in ("pool", "vote")
    nodata, notes = resolve_nodata(settings.nodata, settings.like, dtype, traits)
    traits, mask_notes = resolve_mask(settings, traits)
    return RoiPlan(
        settings,
        layout,
        source,
        tuple(shape),
        dtype,
        carrier(settings.dtype or _result_dtype(dtype, traits, interpolates)),
        bins=(settings.size[0], settings.size[-1]) if settings.size else (1, 1),
        defaults=dialect.name,
        reduce=reduce,
        rule=rule,
        aligned=rule != "pool" and (offer.aligned if settings.aligned is None else settings.aligned),
        skip_nan=rule == "pool" and offer.pool_skips_nan,
        nodata=nodata,
        weighted=rule == "mean" and weighs_by_alpha(settings.alpha, settings.like, layout, shape, traits),
        is_colour=traits.colour,
        mask=traits.mask,
        from_bfloat16=traits.is_bfloat16,
        notes=notes + mask_notes,
        packed=traits.packed,
    )
