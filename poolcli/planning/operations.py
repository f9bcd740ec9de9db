"""The operations, and what each does to values.

The rest of the program asks a row of this table, and never compares names. No column has a default,
so a new operation must answer every question. What an answer means is also said here, so that a new
kind of answer changes no other file.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from ..base.dtypes import INTEGER_RANGES, is_float, itemsize, narrowest
from ..base.notation import choice
from .options import OWN_FLAGS


class Values(Enum):
    """What the results are."""

    PICKED = auto()  # Each is one of its window's cells.
    WHOLE = auto()  # New values, which are whole numbers if the cells are.
    FRACTIONS = auto()  # New values, which an integer dtype has to round.


class Scale(Enum):
    """How the results relate to the scale of the cells."""

    KEPT = auto()
    SUMMED = auto()  # A result adds up its cells.
    MAGNITUDE = auto()  # A result is a distance from 0.
    SPREAD = auto()  # A result is a distance among the cells.
    COUNTED = auto()  # A result counts cells, so it has no scale and is never missing.

    @property
    def counts_cells(self) -> bool:
        return self is Scale.COUNTED

    @property
    def is_amount(self) -> bool:
        """Whether a result is the same kind of quantity as its cells. A mean of alphas is an alpha; a count is not."""
        return self not in (Scale.SPREAD, Scale.COUNTED)


class Widening(Enum):
    """How the dtype of the result follows from that of the input."""

    NONE = auto()
    BOOL_TO_FLOAT = auto()
    TO_64_BITS = auto()  # For integers.
    TO_FLOAT = auto()  # The narrowest that holds the input's integers.
    TO_COUNT = auto()
    TO_SHARE = auto()  # There is a float32 for each class.


class Zeros(Enum):
    """What padding that holds zeros does to a result."""

    COMPETE = auto()  # A zero is a candidate like any cell.
    DILUTE = auto()  # They raise the divisor.
    VANISH = auto()


class Channels(Enum):
    """How the channels of a picture are pooled."""

    APART = auto()
    BY_ALPHA = auto()  # Each colour is weighted by its pixel's alpha.
    AS_COLOUR = auto()  # A pixel is one value.


class Angles(Enum):
    """What an operation does with directions, of which 359 degrees lie beside 0."""

    AS_NUMBERS = auto()
    AS_ARROWS = auto()
    REFUSED = auto()  # It looks for a middle in the order of the values, and a circle has no order.


class Weighing(Enum):
    """What an operation does with the weights of cells. A cell of weight 0 is missing for all."""

    BY_SIZE = auto()  # They count in a mean. Unless the call gives others, they are the sizes of the cells.
    AS_FACTORS = auto()
    ABOVE_ZERO = auto()  # It asks only whether a cell has any weight.
    ONLY_MASKS = auto()  # Weights other than 0 and 1 have no meaning for it.

    @property
    def multiplies(self) -> bool:
        return self in (Weighing.BY_SIZE, Weighing.AS_FACTORS)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Operation:
    name: str
    summary: str
    examples: tuple[str, ...]
    mergeable: bool  # Whether a window can be folded part by part.
    values: Values
    scale: Scale
    widening: Widening
    zeros: Zeros
    channels: Channels
    angles: Angles
    weighing: Weighing
    for_labels: bool
    mirror: str | None  # The operation that picks the same cell when the order of the values is reversed.
    cf_method: str  # Its word in CF's cell_methods.

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's worker gets its own row of this name, since rows are told apart by identity."""
        return any_operation_named, (self.name,)

    @cached_property
    def own_flags(self) -> tuple[str, ...]:
        """The settings that it takes, and some other operations do not."""
        return tuple(name for name, owners in OWN_FLAGS.items() if self.name in owners)

    @property
    def has_classes(self) -> bool:
        return self.widening is Widening.TO_SHARE

    @property
    def can_be_missing(self) -> bool:
        """Whether a window without valid cells has no result. Its count is just 0."""
        return self.has_classes or not self.scale.counts_cells

    @property
    def makes_new_values(self) -> bool:
        return self.values is not Values.PICKED

    @property
    def mixes_labels(self) -> bool:
        """Whether it would turn labels into numbers that look like labels, and are none."""
        return self.makes_new_values and not self.scale.counts_cells

    @property
    def is_extreme(self) -> bool:
        """Whether the result is the first or last cell in the order of the values."""
        return self.values is Values.PICKED and self.mergeable

    @property
    def goes_by_order(self) -> bool:
        """Whether reversing the order of the values changes the result. A mode breaks its ties by that order."""
        return self.mirror is not None or self.for_labels

    def result_dtype(self, dtype: str) -> str:
        if self.has_classes:
            return "float32"
        if self.widening is Widening.TO_64_BITS and not is_float(dtype):
            return "uint64" if dtype.startswith("u") else "int64"
        if self.widening is Widening.BOOL_TO_FLOAT and dtype == "bool":
            return "float32"
        if self.widening is Widening.TO_FLOAT and not is_float(dtype):
            return "float32" if itemsize(dtype) <= 2 else "float64"
        return "int64" if self.widening is Widening.TO_COUNT else dtype

    def picture_dtype(self, dtype: str, area: int, zero: int, has_floats: bool) -> str | None:
        """For a format of pictures: a narrower type that holds any result of so many cells, if there is one."""
        if self.widening is Widening.TO_64_BITS and not is_float(dtype):
            low, high = ((edge - zero) * area + zero for edge in INTEGER_RANGES[dtype])
            return narrowest(low, high)
        if self.widening is Widening.TO_COUNT:
            return narrowest(0, area)
        return dtype if self.widening is Widening.TO_FLOAT and not has_floats and dtype != "bool" else None


MAX = Operation(
    name="max",
    summary="Keep the largest value of each window.",
    examples=(
        "photo.png -k 2 -o half.png",
        "x.npy -k 3 -s 2 -p 1 --like torch -o y.npy",
        "stack.tif --global --axes Z -o projection.tif",
    ),
    mergeable=True,
    values=Values.PICKED,
    scale=Scale.KEPT,
    widening=Widening.NONE,
    zeros=Zeros.COMPETE,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.ONLY_MASKS,
    for_labels=False,
    mirror="min",
    cf_method="maximum",
)
AVG = Operation(
    name="avg",
    summary="Average each window.",
    examples=(
        "photo.png -k 4 -o small.png",
        "images/ --max-side 100 -o small/",
        "stacks/ -k 2x4x4 -o binned/",
        "x.npy -k 3 -s 2 -p same --like tensorflow -o y.npy",
    ),
    mergeable=True,
    values=Values.FRACTIONS,
    scale=Scale.KEPT,
    widening=Widening.BOOL_TO_FLOAT,
    zeros=Zeros.DILUTE,
    channels=Channels.BY_ALPHA,
    angles=Angles.AS_ARROWS,
    weighing=Weighing.BY_SIZE,
    for_labels=False,
    mirror=None,
    cf_method="mean",
)
MIN = Operation(
    name="min",
    summary="Keep the smallest value of each window.",
    examples=("photo.png -k 3 -s 1 -p same -o eroded.png", "x.npy -k 2 --indices where.npy -o y.npy"),
    mergeable=True,
    values=Values.PICKED,
    scale=Scale.KEPT,
    widening=Widening.NONE,
    zeros=Zeros.COMPETE,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.ONLY_MASKS,
    for_labels=False,
    mirror="max",
    cf_method="minimum",
)
SUM = Operation(
    name="sum",
    summary="Add up each window, in a type that holds the total.",
    examples=("counts.tif -k 2 -o binned.tif", "stacks/ -k 2x2x2 -o binned/"),
    mergeable=True,
    values=Values.WHOLE,
    scale=Scale.SUMMED,
    widening=Widening.TO_64_BITS,
    zeros=Zeros.VANISH,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.AS_FACTORS,
    for_labels=False,
    mirror=None,
    cf_method="sum",
)
MEDIAN = Operation(
    name="median",
    summary="Keep the middle value of each window.",
    examples=("photo.png -k 3 -s 1 -p same -o smooth.png", "stack.tif --global --axes Z -o background.tif"),
    mergeable=False,
    values=Values.FRACTIONS,
    scale=Scale.KEPT,
    widening=Widening.NONE,
    zeros=Zeros.COMPETE,
    channels=Channels.APART,
    angles=Angles.REFUSED,
    weighing=Weighing.ONLY_MASKS,
    for_labels=False,
    mirror=None,
    cf_method="median",
)
MODE = Operation(
    name="mode",
    summary="Keep the most frequent value of each window, for label masks.",
    examples=("masks/ -k 2 -o binned-masks/", "mask.png -k 4 --nodata 0 -o small.png"),
    mergeable=False,
    values=Values.PICKED,
    scale=Scale.KEPT,
    widening=Widening.NONE,
    zeros=Zeros.COMPETE,
    channels=Channels.AS_COLOUR,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.ONLY_MASKS,
    for_labels=True,
    mirror=None,
    cf_method="mode",
)
LP = Operation(
    name="lp",
    summary="Take the p-norm of each window.",
    examples=(
        "x.npy -k 2 -o y.npy",
        "x.npy -k 3 -s 2 --norm 1 --like onnx -o y.npy",
        "x.npy --layout NCHW --global --norm 3 --mean --squeeze -o y.npy",
    ),
    mergeable=True,
    values=Values.FRACTIONS,
    scale=Scale.MAGNITUDE,
    widening=Widening.BOOL_TO_FLOAT,
    zeros=Zeros.VANISH,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.ONLY_MASKS,
    for_labels=False,
    mirror=None,
    cf_method="norm",
)
STD = Operation(
    name="std",
    summary="Take the standard deviation of each window.",
    examples=("terrain.tif -k 3 -s 1 -p same -o roughness.tif", "movie.tif --global --axes T -o activity.tif"),
    mergeable=True,
    values=Values.FRACTIONS,
    scale=Scale.SPREAD,
    widening=Widening.TO_FLOAT,
    zeros=Zeros.COMPETE,
    channels=Channels.APART,
    angles=Angles.AS_ARROWS,
    weighing=Weighing.BY_SIZE,
    for_labels=False,
    mirror=None,
    cf_method="standard_deviation",
)
COUNT = Operation(
    name="count",
    summary="Count the valid cells of each window.",
    examples=("terrain.tif -k 8 -o coverage.tif", "mask.png -k 16 --nodata 0 -o area.csv"),
    mergeable=True,
    values=Values.WHOLE,
    scale=Scale.COUNTED,
    widening=Widening.TO_COUNT,
    zeros=Zeros.VANISH,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.ABOVE_ZERO,
    for_labels=False,
    mirror=None,
    cf_method="count",
)
PERCENTILE = Operation(
    name="percentile",
    summary="Take a percentile of each window.",
    examples=("terrain.tif -k 8 --percent 95 -o high.tif", "movie.tif --global --axes T --percent 10 -o baseline.tif"),
    mergeable=False,
    values=Values.FRACTIONS,
    scale=Scale.KEPT,
    widening=Widening.NONE,
    zeros=Zeros.COMPETE,
    channels=Channels.APART,
    angles=Angles.REFUSED,
    weighing=Weighing.ONLY_MASKS,
    for_labels=False,
    mirror="percentile",
    cf_method="percentile",
)
SHARES = Operation(
    name="shares",
    summary="Give each class a channel that holds its share of each window.",
    examples=("cover.tif -k 10 -o shares.tif", "cover.tif --resolution 1km --classes 1,2,5 -o shares.tif"),
    mergeable=True,
    values=Values.FRACTIONS,
    scale=Scale.COUNTED,
    widening=Widening.TO_SHARE,
    zeros=Zeros.VANISH,
    channels=Channels.APART,
    angles=Angles.AS_NUMBERS,
    weighing=Weighing.BY_SIZE,
    for_labels=False,
    mirror=None,
    cf_method="mean",
)

# Those that give one number for each window.
OPERATIONS = {op.name: op for op in (MAX, AVG, MIN, SUM, MEDIAN, MODE, LP, STD, COUNT, PERCENTILE)}
ALL_OPERATIONS = OPERATIONS | {SHARES.name: SHARES}
# The operations whose results can stand in for the input when a viewer zooms out.
PYRAMID_OPERATIONS = tuple(op.name for op in (AVG, MODE, MAX, MIN, SUM, MEDIAN))
ALIASES = {
    **dict.fromkeys(("mean", "average", "avgpool", "avg-pool", "averagepool"), AVG.name),
    **dict.fromkeys(("maximum", "maxpool", "max-pool"), MAX.name),
    **dict.fromkeys(("lppool", "lp-pool"), LP.name),
    **dict.fromkeys(("stddev", "stdev"), STD.name),
    "minimum": MIN.name,
    "majority": MODE.name,
}


def operation_named(name: object, what: str = "the operation") -> Operation:
    return OPERATIONS[choice(what, name, tuple(OPERATIONS), ALIASES)]


def any_operation_named(name: object) -> Operation:
    return ALL_OPERATIONS[choice("the operation", name, tuple(ALL_OPERATIONS), ALIASES)]
