"""Random pooling calls and tables, which are awkward on purpose."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import reference
from support import noise

OPS = ("max", "avg", "min", "sum", "median", "mode", "lp", "std", "count", "percentile")
DTYPES = (
    "float32",
    "uint8",
    "float64",
    "float16",
    "bool",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
)
# Each layout with its pooled axes.
LAYOUTS = (
    *("HW:HW", "HWC:HW", "CHW:HW", "NCHW:HW", "NHWC:HW", "L:L", "NCL:L", "NLC:L"),
    *("DHW:DHW", "NDHWC:DHW", "NCDHW:DHW", "ZCYX:ZYX", "ZYX:Z", "HWC:C"),
)
# Around the widths of the vectors.
LONG = (15, 16, 17, 31, 33, 63, 64, 65, 70)


class Case(NamedTuple):
    x: np.ndarray
    op: str
    options: dict
    windows: object  # A function, since the reference may refuse.
    rules: dict

    def expected(self):
        return reference.pool(self.x, self.op, self.windows(), **self.rules)

    def flags(self):
        words = []
        for name, value in self.options.items():
            if isinstance(value, list):
                value = "x".join(":".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in value)
            flag = "--" + name.replace("_", "-")
            words += [] if value is None or value is False else [flag] if value is True else [flag, str(value)]
        return words


def awkward_array(random, shape, dtype):
    x = noise(shape, dtype, random.getrandbits(32))
    cells = np.random.default_rng(random.getrandbits(32))
    kind = random.choice(["plain", "ties", "negative", "special"])
    if kind == "ties":
        x = cells.integers(0, 3, shape).astype(dtype)
    elif kind == "negative" and x.dtype.kind in "if":
        x = -np.abs(x // 2 if x.dtype.kind == "i" else x) - 1
    elif kind == "special" and x.dtype.kind != "b":
        ends = (np.nan, np.inf, -np.inf) if x.dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for value in ends:
            x[cells.random(shape) < random.choice([0.02, 0.4])] = value
    return x


def awkward_storage(random, x):
    kind = random.choice(["plain", "plain", "plain", "fortran", "swapped", "strided", "reversed", "unaligned"])
    if kind == "strided":
        return np.repeat(x, 2, axis=-1)[..., ::2]
    if kind == "reversed":
        return x[::-1].copy()[::-1]
    if kind == "unaligned":
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    return np.asfortranarray(x) if kind == "fortran" else x.astype(x.dtype.newbyteorder()) if kind == "swapped" else x


def _windows(random, lengths, long_axis):
    """The options, and a function that gives the reference's windows for them."""
    if random.random() < 0.2:
        size = [random.choice([1, 1, 2, 3, 5, 7]) for _ in lengths]
        return {"size": size}, lambda: list(map(reference.adaptive, lengths, size))
    kernel = [random.randint(1, 4 if len(lengths) < 3 else 3) for _ in lengths]
    if long_axis is not None and random.random() < 0.4:
        kernel[long_axis] = random.randint(5, 40)
    stride = [random.choice([1, 1, 2, 2, 3, k]) for k in kernel]
    dilation = [random.choice([1, 1, 1, 2, 3]) for _ in kernel]
    sides = [(random.randint(0, k), random.randint(0, k)) for k in kernel]
    padding, ceil = random.choice([None, "same", "same-lower", sides, sides]), random.random() < 0.3
    pads = padding if isinstance(padding, list) else [padding or (0, 0)] * len(kernel)
    options = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding, "ceil": ceil}
    return options, lambda: [
        reference.sliding(*axis, ceil) for axis in zip(lengths, kernel, stride, dilation, pads, strict=True)
    ]


def random_case(random, ops=OPS):
    layout, axes = random.choice(LAYOUTS).split(":")
    op, dtype = random.choice(ops), random.choice(DTYPES)
    shape = [random.randint(2, 8 - len(axes)) if name in axes else random.randint(1, 3) for name in layout]
    long = random.randrange(len(layout))
    shape[long] = random.choice(LONG)
    pooled = [layout.index(name) for name in axes]
    x = awkward_array(random, shape, dtype)
    options, windows = _windows(
        random, [shape[axis] for axis in pooled], pooled.index(long) if long in pooled else None
    )
    options |= {"layout": layout, "axes": axes, "pad_mode": random.choice(["ignore", "ignore", "zero"])}
    if random.random() < 0.25:
        cell = x.flat[random.randrange(x.size)].item()
        options["nodata"] = cell + 0 if cell == cell else 0
    if random.random() < 0.25:
        options["nan"] = "ignore"
    if random.random() < 0.25:
        options["dtype"] = random.choice(
            ["float64", "float32", *(["int32"] if x.dtype.kind != "f" and op != "lp" else [])]
        )
    if op == "lp":
        options |= {
            "norm": random.choice([1, 2, 3, 1.5, math.inf]),
            "mean": random.choice([False, True]),
            "dtype": "float64" if x.dtype.kind != "f" else None,
        }
    if op == "percentile":
        options["percent"] = random.choice([0, 10, 25, 33.3, 50, 90, 99.99, 100])
    if op == "std" and options.get("dtype") == "int32":
        del options["dtype"]
    has_missing_cells = "nodata" in options or ("nan" in options and x.dtype.kind == "f")
    if op != "count" and has_missing_cells and random.random() < 0.6:
        options["min_valid"] = random.choice([0.1, 0.5, 0.75, 1])
    if op == "avg" and random.random() < 0.2:
        options["divisor"] = random.choice([1, 3, 4, -2])
    if options.get("dtype") not in ("float32", "float64"):
        options["round"] = random.choice([None, None, None, "away", "up", "floor", "trunc"])
    rules = {name: options.get(name) for name in ("nodata", "divisor", "dtype", "percent")}
    rules["min_valid"] = options.get("min_valid", 0)
    rules |= {"zero": options["pad_mode"] == "zero", "skip_nan": "nan" in options}
    rules |= {
        "norm": options.get("norm", 2),
        "mean": options.get("mean", False),
        "rule": options.get("round") or "even",
    }
    return Case(x, op, options, lambda: dict(zip(pooled, windows(), strict=True)), rules)


randoms = st.randoms(use_true_random=True)


def assert_close(got, want, case):
    """Equal, but for the rounding of float arithmetic."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind != "f" or case.op in ("max", "min", "mode"):
        np.testing.assert_array_equal(got, want)
        return
    epsilon = max(float(np.finfo(dtype).eps) for dtype in (want.dtype, case.x.dtype) if dtype.kind == "f")
    scale = 64 if case.x.dtype.kind == "f" and want.dtype != np.float16 else 1
    if case.op == "percentile":  # A point between cells of opposite signs has their error, however near it is to 0.
        scale = max(scale, 4 * np.abs(np.nan_to_num(case.x.astype(float), posinf=0, neginf=0)).max())
    np.testing.assert_allclose(
        got,
        want,
        rtol=({"lp": 32, "std": 1024}.get(case.op, 8) if epsilon < 1e-10 else 8) * epsilon,
        atol=scale * epsilon,
    )


def save_somehow(random, heading, rows):
    """One table, in one of the ways that people and spreadsheets save it."""
    separator = random.choice([",", ";", "\t", " ", ", ", "|"])
    comma = random.random() < 0.5 and separator != ", "
    quote = '"{}"'.format if (comma and separator == ",") or random.random() < 0.2 else str
    lines = [separator.join(quote(str(cell).replace(".", "," if comma else ".")) for cell in row) for row in rows]
    if random.random() < 0.3:
        lines.insert(random.randint(0, len(lines)), random.choice(["", separator.strip() * 3]))
    if heading:
        lines.insert(0, separator.join(map(random.choice([str, str.upper, str.title]), heading)))
        if random.random() < 0.4:
            lines[:0] = [
                random.choice(["Messung M\u00e4rz 2024", "Survey, part two", "# made by hand"]),
                *[""] * random.randint(0, 1),
            ]
    end = random.choice(["\n", "\r\n", "\r"])
    encoding = random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    Path("table.csv").write_bytes((end.join(lines) + end * random.randint(0, 2)).encode(encoding))
