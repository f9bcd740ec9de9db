"""What planning must know of dtypes, by their NumPy names."""

INTEGER_RANGES = {"bool": (0, 1)} | {
    f"{sign}int{bits}": (0, 2**bits - 1) if sign else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for bits in (8, 16, 32, 64)
    for sign in ("u", "")
}
NAMES = (*INTEGER_RANGES, "float16", "float32", "float64")
# NumPy lacks it. Its values are held as float32, and only results and files are narrowed to it.
BFLOAT16 = "bfloat16"


def carrier(dtype: str) -> str:
    """The NumPy dtype that holds such values in memory."""
    return "float32" if dtype == BFLOAT16 else dtype


def is_float(dtype: str) -> bool:
    return dtype not in INTEGER_RANGES


def itemsize(dtype: str) -> int:
    return 1 if dtype == "bool" else int(dtype.lstrip("buintfloa")) // 8


def holds(dtype: str, value: float) -> bool:
    """Whether an integer dtype has this very value."""
    low, high = INTEGER_RANGES[dtype]
    return low <= value <= high and value == int(value)


def narrowest(low: int, high: int) -> str | None:
    """The smallest integer dtype that holds a range, if any does."""
    return next((name for name in INTEGER_RANGES if name != "bool" and holds(name, low) and holds(name, high)), None)
