"""Every reducer, dtype and option on one size, to show any that is far behind its neighbours."""

from functools import partial

import numpy as np

import poolcli

from .measure import THREADS, best_times, heading, noise, row

DTYPES = ("bool", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
CALLS = {
    **{op: {"op": op, "kernel": 2} for op in ("max", "min", "avg", "sum", "median", "mode")},
    "lp": {"op": "lp", "kernel": 2, "dtype": "float32"},
    "std": {"op": "std", "kernel": 2},
    "count": {"op": "count", "kernel": 2, "nodata": 0},
    "percentile": {"op": "percentile", "kernel": 2, "percent": 90},
    "max 3/1": {"op": "max", "kernel": 3, "stride": 1, "padding": 1},
    "avg 3/2": {"op": "avg", "kernel": 3, "stride": 2, "padding": "same"},
    "avg 3/3": {"op": "avg", "kernel": 3},
    "median 3/1": {"op": "median", "kernel": 3, "stride": 1, "padding": 1},
    "mode 8/8": {"op": "mode", "kernel": 8},
    "max, indices": {"op": "max", "kernel": 2, "return_indices": True},
    **{f"{op}, nodata": {"op": op, "kernel": 2, "nodata": 0} for op in ("max", "avg", "mode")},
    "avg, min valid": {"op": "avg", "kernel": 2, "nodata": 0, "min_valid": 0.5},
    "avg, round up": {"op": "avg", "kernel": 2, "round": "up"},
    "avg to float32": {"op": "avg", "kernel": 2, "dtype": "float32"},
    "adaptive avg": {"op": "avg", "size": 300},
    **{f"global {op}": {"op": op, "size": 1} for op in ("max", "avg", "median")},
    "global, indices": {"op": "max", "size": 1, "return_indices": True},
}
SHAPES = {
    **{f"HWC, C={c}": ("HWC", (2048, 4096 // c, c)) for c in (2, 3, 4, 5, 7, 17, 33)},
    **{f"NCHW, {n}x{n}": ("NCHW", (2**23 // (256 * n * n), 256, n, n)) for n in (7, 14, 28)},
    "NCL": ("NCL", (8, 16, 2**16)),
}
WINDOWS = {
    "2/2": {"kernel": 2},
    "3/3": {"kernel": 3},
    "3/1/1": {"kernel": 3, "stride": 1, "padding": 1},
    "8/8": {"kernel": 8},
}
OPTIONS = [
    ("rounded up", "uint8", (4000, 4000), {"round": "up"}),
    *(("nodata", dtype, (4000, 4000), {"nodata": 0}) for dtype in ("uint8", "uint16", "float32")),
    *(("a mask", dtype, (4000, 4000), {}) for dtype in ("uint8", "uint16", "float32")),
    ("nodata", "uint8", (3000, 4000, 3), {"nodata": 0}),
    ("alpha", "uint8", (3000, 4000, 4), {"alpha": "weight"}),
]


def _cost(x: np.ndarray, **options: object) -> str:
    call = partial(poolcli.pool, x, jobs=THREADS, **options)
    return f"{best_times({'': call}, 2, 0.1)[''] / x.size * 1e9:.2f}"


def _options() -> None:
    heading("An average with an option, as a multiple of the plain one", "Input and option", *WINDOWS)
    for name, dtype, shape, options in OPTIONS:
        x, cells = noise(shape, dtype), []
        marked = np.ma.MaskedArray(x, noise(shape, "uint8") < 1) if name == "a mask" else x
        for window in WINDOWS.values():
            average = partial(poolcli.avg_pool, layout="HWC"[: x.ndim], jobs=THREADS, **window)
            times = best_times({"plain": partial(average, x), "option": partial(average, marked, **options)}, 2, 0.1)
            cells.append(f"{times['option'] / times['plain']:.1f}")
        row(f"{'x'.join(map(str, shape))} {dtype}, {name}", *cells)


def run(only: str) -> None:
    _options()
    heading("Nanoseconds per input cell, on 8x1024x1024 (2/2 unless named)", "Work", *DTYPES)
    arrays = [noise((8, 1024, 1024), dtype) for dtype in DTYPES]
    for name, options in CALLS.items():
        if only in name:
            row(name, *(_cost(x, layout="CHW", **options) for x in arrays))
    names = ("max", "avg", "avg 3/2", "median", "max, indices", "global avg")
    heading("The same by shape, for uint8 and float32", "Shape", *names)
    for title, (layout, shape) in SHAPES.items():
        arrays = [noise(shape, dtype) for dtype in ("uint8", "float32")]
        row(title, *(", ".join(_cost(x, layout=layout, **CALLS[name]) for x in arrays) for name in names))
