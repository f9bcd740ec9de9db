"""Settings and plans for pooling regions of interest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import layout as layouts
from . import support
from .dialects import DIALECTS, PLAIN, Dialect
from .errors import PoolError, UsageError
from .notation import Sizes, choice, integer
from .plan import Traits
from .planner import NO_TRAITS, outcome_of, require_cells, resolve_nodata, weighs_by_alpha
from .settings import parse_fields, positive

METHODS = ("align", "pool")
REDUCTIONS = ("avg", "max")
BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "yolo")


@dataclass(frozen=True)
class RoiSettings:
    size: Sizes
    method: str = "align"
    reduce: str = "avg"
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    aligned: bool | None = None
    like: str | None = None
    layout: str | None = None
    out_layout: str | None = None
    dtype: str | None = None
    round: str | None = None
    nodata: float | str | None = None
    alpha: str | None = None

    @classmethod
    def parse(
        cls,
        *,
        method: str | None = None,
        reduce: str | None = None,
        spatial_scale: Any = None,
        sampling_ratio: Any = None,
        aligned: bool | None = None,
        **given: Any,
    ) -> "RoiSettings":
        values = parse_fields(given)
        if len(values.get("size", ())) not in (1, 2):
            raise UsageError("roi needs --size, with one or two values", "for example --size 7, or --size 14x7")
        method = choice("--method", method or "align", METHODS)
        reduce = choice("--reduce", reduce or ("max" if method == "pool" else "avg"), REDUCTIONS)
        # torchvision spells the adaptive ratio -1.
        ratio = max(integer("--sampling-ratio", sampling_ratio or 0, least=-1), 0)
        if method == "pool" and (reduce == "avg" or ratio or aligned):
            raise UsageError(
                "--method pool takes the max of whole pixels",
                "--reduce avg, --sampling-ratio and --aligned are for --method align",
            )
        scale = 1.0 if spatial_scale is None else positive("--spatial-scale", spatial_scale)
        settings = cls(
            method=method, reduce=reduce, spatial_scale=scale, sampling_ratio=ratio, aligned=aligned, **values
        )
        needs = ["align-max" if (method, reduce) == ("align", "max") else method]
        support.require_features(settings.dialect, "roi", needs + ["nodata"] * (settings.nodata not in (None, "none")))
        return settings

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.like] if self.like else PLAIN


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
    rule: str  # "mean", "pool", or one of Dialect.roi_max.
    aligned: bool
    skip_nan: bool
    nodata: float | None
    weighted: bool
    notes: tuple[str, ...]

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

    def facts(self, boxes: int) -> dict[str, Any]:
        """The plan's part of a record."""
        settings = self.settings
        return {
            "op": "roi",
            "like": settings.like,
            "layout": self.layout,
            "layout_source": self.layout_source,
            "dtype": self.dtype,
            "input_shape": list(self.shape),
            "output_layout": self.out_layout,
            "output_dtype": self.out_dtype,
            "output_shape": list(self.out_shape(boxes)),
            "size": list(self.bins),
            "method": settings.method,
            "reduce": settings.reduce,
            "spatial_scale": settings.spatial_scale,
            "sampling_ratio": settings.sampling_ratio,
            "aligned": self.aligned,
        }


def make_roi_plan(settings: RoiSettings, shape: Sequence[int], dtype: str, traits: Traits = NO_TRAITS) -> RoiPlan:
    require_cells(shape)
    dialect = settings.dialect
    outcome = outcome_of(lambda layout: make_roi_plan(replace(settings, layout=layout), shape, dtype).crop_shape)
    layout, source = layouts.resolve(shape, settings.layout, dialect, 2, outcome, traits.axes, traits.samples)
    if not {"H", "W"} <= set(layouts.roles(layout)):
        raise PoolError(f"roi needs a height and a width, but the layout is {layout}", "name the axes with --layout")
    rule = "pool" if settings.method == "pool" else "mean" if settings.reduce == "avg" else dialect.roi_max
    nodata, notes = resolve_nodata(settings.nodata, settings.like, dtype, traits)
    return RoiPlan(
        settings,
        layout,
        source,
        tuple(shape),
        dtype,
        settings.dtype or ("float32" if dtype == "bool" and rule != "pool" else dtype),
        bins=(settings.size[0], settings.size[-1]),
        rule=rule,
        aligned=rule != "pool" and (dialect.roi_aligned if settings.aligned is None else settings.aligned),
        skip_nan=rule == "pool" and dialect.roi_pool_skips_nan,
        nodata=nodata,
        weighted=rule == "mean" and weighs_by_alpha(settings.alpha, settings.like, layout, shape, traits),
        notes=notes,
    )
