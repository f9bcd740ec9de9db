"""What the recorders share: a description of one call, random inputs, and the files.

Arrays are channels-first and batched everywhere in the recorders; `Suite`
moves them to the layout of the case when it stores them.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array = NDArray[Any]
Ints = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]

FLOATS = ("float32", "float32", "float32", "float64", "float16")
INTEGERS = ("uint8", "int8", "int32")
FINITE = ("normal", "normal", "negative", "ties")
TOLERANCE = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}
CHANNELS_LAST = ("tensorflow", "modular", "rlgraph")


@dataclass
class Call:
    """One poolcli command. None means that the flag is left out."""

    op: str
    x: Array
    kernel: Ints | None = None
    stride: Ints | None = None
    dilation: Ints | None = None
    padding: Pads | str | None = None
    ceil: bool = False
    pad_mode: str | None = None
    divisor: int | None = None
    norm: float | None = None
    size: Ints | None = None
    whole: bool = False
    scale: float | None = None
    zero_point: int | None = None
    indices: bool = False
    boxes: Array | None = None
    method: str | None = None
    reduce: str | None = None
    spatial_scale: float | None = None
    sampling_ratio: int | None = None
    aligned: bool | None = None

    @property
    def rank(self) -> int:
        return self.x.ndim - 2

    @property
    def pads(self) -> Pads:
        return self.padding if isinstance(self.padding, tuple) else ((0, 0),) * self.rank

    def flags(self) -> list[str]:
        padding = self.padding
        if isinstance(padding, tuple):
            even = all(a == b for a, b in padding)
            padding = dims([a for a, _ in padding]) if even else "x".join(f"{a}:{b}" for a, b in padding)
        values = {
            "-k": dims(self.kernel),
            "-s": dims(self.stride),
            "-d": dims(self.dilation),
            "-p": padding,
            "--pad-mode": self.pad_mode,
            "--divisor": self.divisor,
            "--norm": self.norm,
            "--size": "x".join(map(str, self.size)) if self.size else None,
            "--quant-scale": self.scale,
            "--zero-point": self.zero_point,
            "--method": self.method,
            "--reduce": self.reduce,
            "--spatial-scale": self.spatial_scale,
            "--sampling-ratio": self.sampling_ratio,
        }
        switches = {
            "--ceil": self.ceil,
            "--global": self.whole,
            "--aligned": self.aligned is True,
            "--no-aligned": self.aligned is False,
        }
        words = [word for flag, value in values.items() if value is not None for word in (flag, str(value))]
        return words + [flag for flag, on in switches.items() if on]

    def taps(self, axis: int) -> list[list[int]]:
        """Input positions under each window of one axis, before a last window is dropped."""
        assert self.kernel is not None
        n, k, (before, after) = self.x.shape[2 + axis], self.kernel[axis], self.pads[axis]
        s = self.stride[axis] if self.stride else 1
        d = self.dilation[axis] if self.dilation else 1
        room = n + before + after - d * (k - 1) - 1 + (s - 1 if self.ceil else 0)
        starts = range(-before, room - before + 1, s)
        return [[i for i in range(start, start + d * k, d) if 0 <= i < n] for start in starts]

    def has_empty_window(self) -> bool:
        return any(not taps for axis in range(self.rank) for taps in self.taps(axis))

    def has_negative_grid(self) -> bool:
        """Whether an inverted box, if aligned, could ask for a negative number of samples."""
        assert self.boxes is not None
        return not self.sampling_ratio and bool((self.boxes[:, 3:] < self.boxes[:, 1:3]).any())


@dataclass
class Result:
    """What a framework returned. `tolerance` overrides the usual one for the dtype."""

    source: str
    y: Array
    indices: Array | None = None
    tolerance: float | None = None


def dims(values: Sequence[int] | None) -> str | None:
    if values is None:
        return None
    return str(values[0]) if len(set(values)) == 1 else "x".join(map(str, values))


def given(**options: Any) -> dict[str, Any]:
    """Drop what the call leaves out, so that the framework's own default applies."""
    return {name: value for name, value in options.items() if value is not None}


def row(values: Sequence[float], dtype: str = "float32", rank: int = 2) -> Array:
    """One batch item and one channel, with all values along the last axis."""
    return np.array(values, dtype).reshape((1,) * (rank + 1) + (-1,))


def arrange(array: Array, layout: str) -> Array:
    names = "NC" + {3: "L", 4: "HW", 5: "DHW"}[array.ndim]
    array = array.squeeze(tuple(i for i, name in enumerate(names) if name not in layout))
    kept = [name for name in names if name in layout]
    return np.ascontiguousarray(array.transpose([kept.index(name) for name in layout]))


class Suite:
    """The cases of one group, and the random draws that make them."""

    def __init__(self, group: str, like: str | None, seed: int) -> None:
        self.group, self.like = group, like
        self.rng = np.random.default_rng([seed, zlib.crc32(group.encode())])
        self.cases: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}

    def pick(self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def ints(self, rank: int, low: int, high: int) -> Ints:
        if self.chance(0.35):
            return (self.between(low, high),) * rank
        return tuple(self.between(low, high) for _ in range(rank))

    def rank(self) -> int:
        return self.pick(1, 2, 2, 2, 3)

    def data(self, extent: Sequence[int], dtype: str = "float32", kind: str = "normal") -> Array:
        """Kinds: normal, negative, positive, ties, inf, nan."""
        shape = (self.pick(1, 1, 2), self.pick(1, 2, 3), *extent)
        if kind == "ties":
            low = 0 if dtype == "uint8" else -1
            return self.rng.integers(low, low + 3, shape).astype(dtype)
        if np.dtype(dtype).kind in "iu":
            info = np.iinfo(dtype)
            low = 0 if kind == "positive" else info.min
            high = -1 if kind == "negative" and low < 0 else info.max
            return self.rng.integers(low, high, shape, endpoint=True).astype(dtype)
        x = 2 * self.rng.standard_normal(shape)
        if kind in ("negative", "positive"):
            x = (np.abs(x) + 0.1) * (-1 if kind == "negative" else 1)
        for special in {"inf": (np.inf, -np.inf), "nan": (np.nan, np.nan, np.inf)}.get(kind, ()):
            x.flat[self.rng.integers(x.size, size=1 + x.size // 25)] = special
        return x.round(3).astype(dtype)

    def window(
        self,
        op: str,
        rank: int,
        dtype: str = "float32",
        kind: str = "normal",
        *,
        padding: str | None = None,
        dilate: float = 0.0,
        ceil: float = 0.0,
        default_stride: float = 0.2,
    ) -> Call:
        """Draw a sliding-window call; `dilate`, `ceil` and `default_stride` are chances.

        `padding` is a padding word, or how to draw numbers: "half" (up to half
        the kernel), "wide" (up to the kernel and one more) or "uneven" (each
        side below the kernel).
        """
        top = {1: 5, 2: 4, 3: 3}[rank]
        kernel = self.ints(rank, 1, top)
        if max(kernel) == 1:
            kernel = self.ints(rank, 2, top)
        dilation = self.ints(rank, 1, 5 - max(rank, 2)) if self.chance(dilate) else None
        spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation or (1,) * rank, strict=False)]
        extent = [span + self.between(0, {1: 14, 2: 6, 3: 3}[rank]) for span in spans]
        call = Call(op, self.data(extent, dtype, kind), kernel, dilation=dilation, ceil=self.chance(ceil))
        call.stride = None if self.chance(default_stride) else self.ints(rank, 1, 3)
        if padding == "uneven":
            call.padding = tuple((self.between(0, k - 1), self.between(0, k - 1)) for k in kernel)
        elif padding in ("half", "wide"):
            limits = [k // 2 if padding == "half" else k + 1 for k in kernel]
            call.padding = tuple((self.pick(limit, self.between(0, limit)),) * 2 for limit in limits)
        else:
            call.padding = padding
        return call

    def adaptive(self, op: str, dtype: str = "float32", kind: str = "normal", *, whole: bool = False) -> Call:
        rank = self.rank()
        x = self.data(self.ints(rank, 2, {1: 23, 2: 11, 3: 6}[rank]), dtype, kind)
        return Call(op, x, whole=whole, size=None if whole else self.ints(rank, 1, 8 - rank))

    def roi(self, dtype: str = "float32", kind: str = "normal", **flags: Any) -> Call:
        """Draw boxes that are inside, partly outside, far outside, tiny, empty or inverted."""
        call = Call("roi", self.data(self.ints(2, 3, 11), dtype, kind), size=self.ints(2, 1, 4), **flags)
        call.spatial_scale = self.pick(None, None, 0.5, 0.25, 0.0625, 2.0)
        if call.method != "pool":
            call.sampling_ratio = self.pick(None, None, 0, 1, 2, 3)
        boxes: list[list[float]] = []
        count = self.between(2, 6)
        while len(boxes) < count:
            style = self.pick("in", "in", "in", "partly", "partly", "partly", "far", "tiny", "empty", "inverted")
            step = self.pick(1, 2, 8)
            ys, xs = (self._side(n, style, step) for n in call.x.shape[2:])
            if call.method == "pool" or not self._on_a_cliff(call, ys, xs):
                corners = [v / (call.spatial_scale or 1) for v in (xs[0], ys[0], xs[1], ys[1])]
                boxes.append([self.between(0, len(call.x) - 1), *corners])
        call.boxes = np.array(boxes, dtype)
        return call

    def _side(self, n: int, style: str, step: int) -> tuple[float, float]:
        margin = 4 if style == "partly" else 0
        low, high = sorted(self.between(-margin * step, (n + margin) * step) / step for _ in range(2))
        special = {
            "far": (low + n + 2, high + n + 2),
            "tiny": (low, low + self.between(1, 7) / 8),
            "empty": (low, self.pick(low, low, high)),
            "inverted": self.pick((high, low), (high, low), (low, high)),
        }
        return special.get(style, (low, high))

    @staticmethod
    def _on_a_cliff(call: Call, *sides: tuple[float, float]) -> bool:
        """Whether rounding error alone would decide if a sample lies outside the image."""
        assert call.size is not None
        for (low, high), n, bins in zip(sides, call.x.shape[2:], call.size, strict=False):
            for shift, length in ((0.5, high - low), (0.0, max(high - low, 1.0))):
                count = bins * (call.sampling_ratio or math.ceil(length / bins))
                points = {Fraction(low - shift) + Fraction(length) * (2 * i + 1) / (2 * count) for i in range(count)}
                if count & (count - 1) and points & {-1, n}:
                    return True
        return False

    def record(self, run: Callable[[Call], Result], call: Call) -> None:
        self.add(call, run(call))

    def add(self, call: Call, result: Result, *, native: bool = False) -> None:
        flat_indices = call.indices and self.like in ("onnx", "tensorflow")
        case, layout = self._begin(call, result.source, native or flat_indices)
        self._store(case, "expect", arrange(result.y, layout))
        if result.indices is not None:
            self._store(case, "indices", arrange(result.indices, layout))
        selects = call.op in ("max", "min", "mode") or call.method == "pool"
        tolerance = result.tolerance or TOLERANCE.get(result.y.dtype.name, 0)
        if call.op == "roi" and result.y.dtype == np.float32:
            tolerance = max(tolerance, 5e-5)
        case["rtol"] = case["atol"] = 0 if selects else tolerance

    def refuse(self, run: Callable[[Call], object], call: Call, source: str, message: str) -> None:
        """Record a refusal, after seeing the framework raise an error that matches `message`."""
        try:
            run(call)
        except Exception as error:
            if not re.search(message, f"{type(error).__name__}: {error}", re.DOTALL):
                raise
        else:
            raise AssertionError(f"{source} accepted {call.op} {call.flags()}")
        case, _ = self._begin(call, source, native=True)
        if call.indices:
            self._store(case, "indices", np.zeros(0, np.int64))
        case["refuse"] = True

    def _begin(self, call: Call, source: str, native: bool) -> tuple[dict[str, Any], str]:
        space = ("L", "HW", "DHW")[call.rank - 1]
        layouts = [f"NC{space}", f"N{space}C"]
        layout = usual = layouts[self.like in CHANNELS_LAST]
        if call.rank == 2 and call.op != "roi" and len(call.x) == 1:
            layouts += ["CHW", "HWC"] + ["HW"] * (call.x.shape[1] == 1)
        if not native and (self.like is None or self.chance(0.4)):
            layout = self.pick(*layouts)
        argv = [call.op, *(["--like", self.like] if self.like else []), *call.flags()]
        if self.like is None or layout != usual or call.rank == 1:
            argv += ["--layout", layout]
        case = {"id": f"{self.group}-{call.op}-{len(self.cases):03}", "source": source, "argv": argv}
        self.cases.append(case)
        self._store(case, "input", arrange(call.x, layout))
        if call.boxes is not None:
            self._store(case, "boxes", call.boxes)
        return case, layout

    def _store(self, case: dict[str, Any], field: str, array: Array) -> None:
        case[field] = f"{case['id']}.{field}"
        self.arrays[case[field]] = array

    def save(self, folder: Path) -> None:
        """Replace this group's cases in `folder` and keep those of the other groups."""
        cases_path, arrays_path = folder / "cases.jsonl", folder / "arrays.npz"
        cases, arrays = list(self.cases), dict(self.arrays)
        if cases_path.exists():
            old = map(json.loads, cases_path.read_text().splitlines())
            kept = [case for case in old if case["id"].rsplit("-", 2)[0] != self.group]
            with np.load(arrays_path) as stored:
                for case, field in itertools.product(kept, ("input", "expect", "indices", "boxes")):
                    if field in case:
                        arrays[case[field]] = stored[case[field]]
            cases += kept
        cases.sort(key=lambda case: case["id"].rsplit("-", 2)[::2])
        folder.mkdir(parents=True, exist_ok=True)
        cases_path.write_text("".join(json.dumps(case) + "\n" for case in cases))
        np.savez_compressed(arrays_path, allow_pickle=False, **dict(sorted(arrays.items())))
        print(f"{self.group}: {len(self.cases)} cases")


def main(*recorders: Callable[[int], Suite]) -> None:
    parser = argparse.ArgumentParser(description="Record cases, replacing only this recorder's own.")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True, help="folder of cases.jsonl and arrays.npz")
    args = parser.parse_args()
    for recorder in recorders:
        recorder(args.seed).save(args.out)
