"""Each framework's defaults, edge rules and limits, as a row of data."""

from collections.abc import Mapping
from typing import NamedTuple

from ..operations import ALL_OPERATIONS, AVG, LP, MAX, Operation, Zeros


class Offer(NamedTuple):
    """How a framework does one operation. The defaults are poolcli's own."""

    features: str  # Separated by spaces. `support.py` explains the words.
    pad_mode: str | None = "ignore"  # None is zero for padding by numbers, and ignore for words such as `same`.
    skips_nan: bool = False
    floor: str | None = None  # What a max starts from, and gives for only NaN: "infinite" or "finite".
    counts_overhang: bool = False
    rounding: str = "even"  # Of unquantized integers.
    knows_zero_point: bool = True  # If not, it averages the stored integers as if they were not quantized.
    sums_in_dtype: bool = False  # Whether it adds 16-bit floats without widening them.
    bins_volumes_in_dtype: bool = False  # The same, but only in adaptive windows over three axes.
    requantizes: str = "exact"  # Its arithmetic for --out-scale.
    scaled_norm: bool = False  # The norm is (mean(x^p) * area)^(1/p), without an absolute value.


class RoiOffer(NamedTuple):
    """How a framework pools boxes."""

    features: str
    aligned: bool = False
    largest: str = "sample"  # What a max takes: the largest "sample", weighted "term", or "unclamped" term.
    pool_skips_nan: bool = False


class Dialect(NamedTuple):
    name: str
    offers: Mapping[Operation, Offer]
    roi: RoiOffer | None = None
    channels: str | None = None  # "first" or "last".
    ranks: tuple[int, ...] = (1, 2, 3)
    limits: tuple[str, ...] = ()  # Keys of the limits in `support.py`.
    unit_stride_ranks: tuple[int, ...] = ()  # The ranks at which the stride defaults to 1, and not to the kernel.
    keeps_last_window: bool = False  # Whether ceil mode keeps a last window that starts past the input.
    index_origin: str = "plane"  # An index counts from the start of its "plane", "item" or "batch".
    splits_cells: bool = False  # Whether a size that does not divide the input splits cells. If not, windows overlap.
    keeps_edges: bool = False  # Whether a partial last window is kept on the horizontal axes.

    def has(self, op: Operation, feature: str) -> bool:
        return op in self.offers and feature in self.offers[op].features.split()


_EVERYTHING = (
    "global adaptive dilation ceil padding uneven same same-lower pad-zero pad-ignore "
    "divisor indices mean quantized requantized nan-propagate nan-ignore nodata"
)

_EVERY_ROI = "align align-max align-mode pool nodata"
# Without --like, an input takes one of these three rows. A bare array has the rules of networks.
TENSOR = Dialect(
    "tensor",
    {op: Offer(_EVERYTHING, pad_mode=None if op.zeros is Zeros.DILUTE else "ignore") for op in ALL_OPERATIONS.values()},
    RoiOffer(_EVERY_ROI),
)
MEASUREMENT = Dialect(
    "measurement",
    dict.fromkeys(ALL_OPERATIONS.values(), Offer(_EVERYTHING, pad_mode="ignore")),
    RoiOffer(_EVERY_ROI, aligned=True),
    splits_cells=True,
)
MAP = MEASUREMENT._replace(name="map", keeps_edges=True)


_ONNX_WINDOWS = "global dilation ceil padding uneven same same-lower pad-ignore nan-propagate"
_TFLITE_WINDOWS = "global same pad-ignore quantized nan-propagate"
_TENSORFLOW = Dialect(
    "tensorflow",
    {
        MAX: Offer("global dilation padding uneven same pad-ignore indices nan-ignore", skips_nan=True),
        AVG: Offer("global dilation same pad-ignore nan-propagate", sums_in_dtype=True),
    },
    channels="last",
    limits=("pad-below-kernel", "numbers-up-to-2d", "dilation-alone", "plain-2d-indices"),
    unit_stride_ranks=(1, 2, 3),
    index_origin="item",
)

_ROWS = (
    Dialect(
        "torch",
        {
            MAX: Offer("global adaptive dilation ceil padding pad-ignore indices quantized nan-propagate"),
            AVG: Offer(
                "global adaptive ceil padding pad-zero pad-ignore divisor quantized nan-propagate",
                pad_mode="zero",
                rounding="trunc",
                bins_volumes_in_dtype=True,
            ),
            LP: Offer("global ceil pad-ignore nan-propagate", scaled_norm=True),
        },
        RoiOffer("align pool", pool_skips_nan=True),
        channels="first",
        limits=("pad-half-kernel", "3d-avg-fits"),
    ),
    _TENSORFLOW,
    Dialect(
        "keras",
        {
            MAX: Offer("global same pad-ignore nan-ignore", skips_nan=True),
            AVG: Offer("global same pad-ignore nan-propagate", sums_in_dtype=True),
        },
        channels="last",
    ),
    Dialect(
        "onnx",
        {
            MAX: Offer(f"{_ONNX_WINDOWS} indices"),
            AVG: Offer(f"{_ONNX_WINDOWS} pad-zero requantized", requantizes="float32"),
            LP: Offer(_ONNX_WINDOWS),
        },
        RoiOffer("align align-max pool", aligned=True, largest="term", pool_skips_nan=True),
        channels="first",
        limits=("pad-below-kernel", "whole-norm", "requantized-bytes"),
        unit_stride_ranks=(1, 2, 3),
        index_origin="batch",
    ),
    Dialect(
        "modular",
        {
            MAX: Offer("dilation ceil padding pad-ignore nan-ignore", skips_nan=True, floor="infinite"),
            AVG: Offer(
                "dilation ceil padding pad-zero pad-ignore nan-propagate",
                pad_mode="zero",
                counts_overhang=True,
                sums_in_dtype=True,
                rounding="trunc",
            ),
        },
        RoiOffer("align align-max", largest="unclamped"),
        channels="last",
        ranks=(2,),
        unit_stride_ranks=(2,),
        keeps_last_window=True,
    ),
    Dialect(
        "aitemplate",
        {
            MAX: Offer("padding pad-ignore nan-ignore", skips_nan=True, floor="finite"),
            AVG: Offer("padding pad-zero nan-propagate", pad_mode="zero"),
        },
        channels="last",
        ranks=(2,),
        limits=("square",),
    ),
    Dialect(
        "tensorplay",
        {MAX: Offer("dilation ceil padding pad-ignore quantized nan-propagate")},
        channels="first",
        limits=("pad-half-kernel", "integers"),
    ),
    Dialect(
        "flint",
        {MAX: Offer("dilation padding pad-zero nan-propagate", pad_mode="zero")},
        channels="first",
        ranks=(1, 2),
        unit_stride_ranks=(1,),
    ),
    Dialect(
        "rlgraph",
        {MAX: Offer("same pad-ignore nan-ignore", skips_nan=True)},
        channels="last",
        ranks=(2,),
        limits=("stride-within-kernel",),
    ),
    Dialect(
        "tflite",
        {
            MAX: Offer(f"{_TFLITE_WINDOWS} nan-ignore", skips_nan=True, floor="finite"),
            AVG: Offer(f"{_TFLITE_WINDOWS} requantized", rounding="away", knows_zero_point=False, requantizes="fixed"),
        },
        limits=("requantized-bytes", "requantized-global"),
        channels="last",
        ranks=(2,),
    ),
)
DIALECTS = {row.name: row for row in _ROWS}
ALIASES = {
    "pytorch": "torch",
    "torchvision": "torch",
    "tf": "tensorflow",
    "onnxruntime": "onnx",
    "ort": "onnx",
    "litert": "tflite",
}
