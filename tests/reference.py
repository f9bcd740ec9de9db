"""Pooling by plain loops and exact fractions. It shares no code with poolcli, window arithmetic included."""

import itertools
import math
import statistics
from collections import Counter
from fractions import Fraction

import numpy as np

PADDING, OVERHANG = "padding", "overhang"


class Refused(Exception):
    pass


def sliding(n, k, s, d, padding, ceil):
    """For each window, its taps: a position, PADDING or OVERHANG."""
    span = d * (k - 1) + 1
    if padding in ("same", "same-lower"):
        total = max((math.ceil(n / s) - 1) * s + span - n, 0)
        padding = (total // 2, total - total // 2)[:: 1 if padding == "same" else -1]
    before, after = padding
    line = [PADDING] * before + list(range(n)) + [PADDING] * after + [OVERHANG] * (s - 1 if ceil else 0)
    starts = list(range(0, len(line) - span + 1, s))
    if ceil and starts and starts[-1] >= before + n:
        starts.pop()
    if not starts:
        raise Refused
    return [line[start : start + span : d] for start in starts]


def adaptive(n, m):
    return [list(range(math.floor(Fraction(i * n, m)), math.ceil(Fraction((i + 1) * n, m)))) for i in range(m)]


def rounded(value, rule):
    half = Fraction(1, 2)
    return {
        "even": round,
        "floor": math.floor,
        "trunc": math.trunc,
        "up": lambda v: math.floor(v + half),
        "away": lambda v: math.floor(v + half) if v >= 0 else math.ceil(v - half),
    }[rule](value)


def _exact(value):
    return Fraction(value) if math.isfinite(value) else value


def _reduce(op, values, divisor, norm, percent, mean):
    if any(value != value for value in values):
        return math.nan
    if op in ("max", "min"):
        return max(values) if op == "max" else min(values)
    if op == "mode":
        counts = Counter(values)
        return min(counts, key=lambda value: (-counts[value], value))
    if op == "median":
        ordered = sorted(values)
        return (_exact(ordered[(len(values) - 1) // 2]) + _exact(ordered[len(values) // 2])) / 2
    if op == "percentile":
        ordered, place = sorted(values), (len(values) - 1) * Fraction(str(percent)) / 100
        low, high = _exact(ordered[math.floor(place)]), _exact(ordered[math.ceil(place)])
        return low if low == high else low * (1 - place % 1) + high * (place % 1)
    if op == "std":
        return statistics.pstdev(map(Fraction, values)) if all(map(math.isfinite, values)) else math.nan
    if op == "lp":
        sizes = [abs(value) for value in values]
        if norm == math.inf:
            return max(sizes, default=0)
        return (sum(size**norm for size in sizes) / (len(sizes) if mean else 1)) ** (1 / norm)
    return sum(map(_exact, values), Fraction(0)) / (1 if op == "sum" else divisor)


def _stored(value, dtype, rule):
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            stored = dtype.type(float(value))
        if math.isfinite(value) and not np.isfinite(stored):
            raise Refused
        return stored
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not math.isfinite(value) or not low <= (whole := rounded(Fraction(value), rule)) <= high:
        raise Refused
    return whole


def pool(
    x,
    op,
    windows,
    *,
    zero=False,
    nodata=None,
    skip_nan=False,
    divisor=None,
    norm=2,
    mean=False,
    dtype=None,
    rule="even",
    percent=None,
    min_valid=0,
):
    """`windows` maps each pooled axis to its taps. Gives the values, and indices within the pooled axes."""
    if dtype is None and op in ("count", "std"):
        dtype = "int64" if op == "count" else np.result_type(x.dtype, "float32" if x.dtype.kind != "f" else x.dtype)
    if dtype is None:
        widened = {"i": "int64", "b": "int64", "u": "uint64"}.get(x.dtype.kind, x.dtype)
        dtype = widened if op == "sum" else "float32" if x.dtype == bool and op in ("avg", "lp") else x.dtype
    per_axis = [windows.get(axis, [[i] for i in range(n)]) for axis, n in enumerate(x.shape)]
    out = np.zeros([len(axis) for axis in per_axis], dtype)
    indices = np.full(out.shape, -1, np.int64)
    masks = nodata is not None or (skip_nan and x.dtype.kind == "f")
    for place in np.ndindex(out.shape):
        cells, pads, real = [], 0, 0
        for tap in itertools.product(*(axis[i] for axis, i in zip(per_axis, place, strict=True))):
            if OVERHANG in tap:
                continue
            if PADDING in tap:
                pads += zero and (nodata != 0 or op == "avg" or mean)
                continue
            real += 1
            value = x[tap].item()
            if value != nodata and not (skip_nan and value != value):
                cells.append((value, tap))
        values = [value for value, _ in cells] + [0] * pads
        if op == "count":
            value = sum(value == value for value, _ in cells)
        elif masks and (not cells or len(cells) < Fraction(str(min_valid)) * real):
            cells = []
            value = math.nan if nodata is None else nodata
        elif not values and op in ("max", "min"):
            ends = (0, 1) if x.dtype == bool else (-math.inf, math.inf)
            ends = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else ends
            value = ends[op == "min"]
        elif not values and (mean or op not in ("sum", "lp")) and not divisor:
            value = math.nan
        else:
            value = _reduce(op, values, divisor or len(values), norm, percent, mean)
        out[place] = _stored(value, out.dtype, rule)
        sources = [tap for cell, tap in cells if cell == value] or [tap for cell, tap in cells if cell != cell][::-1]
        if sources:
            pooled = sorted(windows)
            indices[place] = np.ravel_multi_index([sources[0][a] for a in pooled], [x.shape[a] for a in pooled])
    return out, indices


def _bilinear(plane, y, x):
    """The four weighted terms of one sample."""
    height, width = plane.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return [0]
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    top, left = int(y), int(x)
    return [
        (y - top if down else 1 - y + top)
        * (x - left if right else 1 - x + left)
        * float(plane[min(top + down, height - 1), min(left + right, width - 1)])
        for down in (0, 1)
        for right in (0, 1)
    ]


def roi_align(x, boxes, size, scale, ratio, aligned, reduce):
    """For NCHW input. `reduce` is avg, max, or term for the largest weighted term."""
    out = np.zeros((len(boxes), x.shape[1], *size))
    for box, channel, row, column in np.ndindex(out.shape):
        item, *corners = boxes[box]
        x1, y1, x2, y2 = (corner * scale - aligned / 2 for corner in corners)
        axes = []
        for start, end, bins, index in ((y1, y2, size[0], row), (x1, x2, size[1], column)):
            step = (end - start if aligned else max(end - start, 1)) / bins
            count = ratio or math.ceil(step)
            axes.append([start + index * step + (j + 0.5) * step / count for j in range(count)])
        samples = [_bilinear(x[int(item), channel], *point) for point in itertools.product(*axes)]
        if samples:
            values = list(map(max if reduce == "term" else sum, samples))
            out[box, channel, row, column] = sum(values) / len(values) if reduce == "avg" else max(values)
    return out


def roi_pool(x, boxes, size, scale):
    out = np.zeros((len(boxes), x.shape[1], *size), x.dtype)
    for box, channel, row, column in np.ndindex(out.shape):
        item, *corners = boxes[box]
        x1, y1, x2, y2 = (rounded(Fraction(corner * scale), "away") for corner in corners)
        ranges = []
        for start, end, bins, index in ((y1, y2, size[0], row), (x1, x2, size[1], column)):
            step = max(end - start + 1, 1) / bins
            ranges.append(
                slice(max(start + math.floor(index * step), 0), max(start + math.ceil((index + 1) * step), 0))
            )
        cells = x[int(item), channel][tuple(ranges)]
        out[box, channel, row, column] = cells.max() if cells.size else 0
    return out
