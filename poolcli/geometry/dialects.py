"""Each framework's defaults, edge rules and limits, as a row of data."""

from collections.abc import Mapping
from typing import NamedTuple


class Dialect(NamedTuple):
    """The defaults are poolcli's own. `support.py` explains the words in `offers` and `limits`."""

    name: str
    offers: Mapping[str, str]  # Operation -> the features it has, separated by spaces.
    channels: str | None = None  # "first" or "last".
    ranks: tuple[int, ...] = (1, 2, 3)
    limits: tuple[str, ...] = ()
    unit_stride_ranks: tuple[int, ...] = ()  # Where the stride defaults to 1, and not to the kernel.
    keeps_last_window: bool = False  # Under ceil mode, even if it starts past the input.
    max_padding: str = "ignore"
    max_skips_nan: bool = False
    max_floor: str | None = None  # What max starts from, and gives for only NaN: "infinite" or "finite".
    avg_padding: str | None = None  # None: zero for numbers, ignore for words.
    counts_overhang: bool = False
    rounding: str = "even"  # Of an unquantized integer average.
    scaled_norm: bool = False  # lp is (mean(x^p) * area)^(1/p), without an absolute value.
    index_origin: str = "plane"  # An index counts from the start of its "plane", "item" or "batch".
    roi_aligned: bool = False
    roi_max: str = "sample"  # The largest "sample", weighted "term", or "unclamped" term.
    roi_pool_skips_nan: bool = False

    def has(self, op: str, feature: str) -> bool:
        return feature in self.offers.get(op, "").split()


_EVERYTHING = (
    "global adaptive dilation ceil padding uneven same same-lower pad-zero pad-ignore "
    "divisor indices quantized nan-propagate nan-ignore nodata"
)
PLAIN = Dialect(
    "poolcli",
    dict.fromkeys(("max", "avg", "min", "sum", "median", "mode", "lp"), _EVERYTHING)
    | {"roi": "align align-max pool nodata"},
)

_ONNX_WINDOWS = "global dilation ceil padding uneven same same-lower pad-ignore nan-propagate"
_TENSORFLOW = Dialect(
    "tensorflow",
    {
        "max": "global dilation padding uneven same pad-ignore indices nan-ignore",
        "avg": "global dilation same pad-ignore nan-propagate",
    },
    channels="last",
    limits=("pad-below-kernel", "numbers-up-to-2d", "dilation-alone", "plain-2d-indices"),
    unit_stride_ranks=(1, 2, 3),
    max_skips_nan=True,
    avg_padding="ignore",
    index_origin="item",
)

_ROWS = (
    Dialect(
        "torch",
        {
            "max": "global adaptive dilation ceil padding pad-ignore indices quantized nan-propagate",
            "avg": "global adaptive ceil padding pad-zero pad-ignore divisor quantized nan-propagate",
            "lp": "global ceil pad-ignore nan-propagate",
            "roi": "align pool",
        },
        channels="first",
        limits=("pad-half-kernel", "3d-avg-fits"),
        avg_padding="zero",
        rounding="trunc",
        scaled_norm=True,
        roi_pool_skips_nan=True,
    ),
    _TENSORFLOW,
    _TENSORFLOW._replace(name="keras", unit_stride_ranks=()),
    Dialect(
        "onnx",
        {
            "max": f"{_ONNX_WINDOWS} indices",
            "avg": f"{_ONNX_WINDOWS} pad-zero",
            "lp": _ONNX_WINDOWS,
            "roi": "align align-max pool",
        },
        channels="first",
        limits=("pad-below-kernel", "whole-norm"),
        unit_stride_ranks=(1, 2, 3),
        avg_padding="ignore",
        index_origin="batch",
        roi_aligned=True,
        roi_max="term",
        roi_pool_skips_nan=True,
    ),
    Dialect(
        "modular",
        {
            "max": "dilation ceil padding pad-ignore nan-ignore",
            "avg": "dilation ceil padding pad-zero pad-ignore nan-propagate",
            "roi": "align align-max",
        },
        channels="last",
        ranks=(2,),
        unit_stride_ranks=(2,),
        keeps_last_window=True,
        max_skips_nan=True,
        max_floor="infinite",
        avg_padding="zero",
        counts_overhang=True,
        rounding="trunc",
        roi_max="unclamped",
    ),
    Dialect(
        "aitemplate",
        {"max": "padding pad-ignore nan-ignore", "avg": "padding pad-zero nan-propagate"},
        channels="last",
        ranks=(2,),
        limits=("square",),
        max_skips_nan=True,
        max_floor="finite",
        avg_padding="zero",
    ),
    Dialect(
        "tensorplay",
        {"max": "dilation ceil padding pad-ignore quantized nan-propagate"},
        channels="first",
        limits=("pad-half-kernel", "integers"),
    ),
    Dialect(
        "flint",
        {"max": "dilation padding pad-zero nan-propagate"},
        channels="first",
        ranks=(1, 2),
        unit_stride_ranks=(1,),
        max_padding="zero",
    ),
    Dialect(
        "rlgraph",
        {"max": "same pad-ignore nan-ignore"},
        channels="last",
        ranks=(2,),
        limits=("stride-within-kernel",),
        max_skips_nan=True,
    ),
)
DIALECTS = {row.name: row for row in _ROWS}
