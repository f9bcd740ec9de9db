"""The Python functions on work that a seed draws, so that no list of shapes can be tuned to."""

import math
import statistics
import warnings
from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

import bottleneck
import cv2
import numbagg
import numpy as np
import torch
from scipy import ndimage

import poolcli

from .measure import THREADS, best_times, heading, ms, noise, row
from .peers import Call, window_peers

cv2.setNumThreads(THREADS)
pool = partial(poolcli.pool, jobs=THREADS)
_MOST_CELLS = 12_000_000


class Drawn(NamedTuple):
    name: str
    ours: Call
    peers: dict[str, Call]
    tolerance: float


def _sizes(x: np.ndarray) -> str:
    return "x".join(map(str, x.shape))


def layer(random: Random) -> Drawn:
    op = random.choice(["max", "avg"])
    layout = random.choice(["NCL", "NCHW", "NCHW", "NHWC", "NHWC", "NCDHW"])
    rank = len(layout) - 2
    kernel = random.choice([2, 2, 3, 3, 3, 4, 5, 7])
    stride = random.randint(1, min(kernel, 4))
    padding = random.choice([0, (kernel - 1) // 2])
    side = random.randint(*[(40, 6000), (7, 130), (8, 40)][rank - 1])
    batch = random.choice([1, 1, 4, 16])
    channels = min(random.choice([3, 16, 32, 48, 64, 128, 256, 384]), _MOST_CELLS // (batch * side**rank))
    x = noise(tuple({"N": batch, "C": channels}.get(axis, side) for axis in layout))
    ours = partial(pool, x, op, kernel, stride=stride, padding=padding, layout=layout)
    peers = window_peers(x, op, kernel, stride, padding, layout == "NHWC")
    return Drawn(f"{op} {kernel}/{stride}/{padding}, {_sizes(x)} {layout}", ours, peers, 1e-4)


def running_window(random: Random) -> Drawn:
    op = random.choice(["avg", "avg", "sum", "max", "std", "median"])
    kernel = round(math.exp(random.uniform(math.log(4), math.log(400))))
    layout, shape = random.choice(
        [("L", (4_000_000,)), ("CL", (200, 30_000)), ("LC", (1460, 4320)), ("LC", (100_000, 40))]
    )
    x = noise(shape, random.choice(["float32", "float64"]))
    has_gaps = random.random() < 0.5
    if has_gaps:
        x[noise(shape, "uint8") < 5] = np.nan
    axis = layout.index("L")
    whole = (*[slice(None)] * axis, slice(kernel - 1, None))
    function = "move_mean" if op == "avg" else f"move_{op}"

    def by(library: object) -> np.ndarray:
        return getattr(library, function)(x, window=kernel, min_count=1, axis=axis)[whole]

    peers = {"bottleneck": partial(by, bottleneck)}
    if op in ("avg", "sum"):
        peers["numbagg"] = partial(by, numbagg)
    ours = partial(pool, x, op, kernel, stride=1, layout=layout, nan="ignore" if has_gaps else None)
    name = f"{op} {kernel}, {_sizes(x)} {layout} {x.dtype}{' with NaN' * has_gaps}"
    return Drawn(name, ours, peers, 0.1)  # The peers' sums drift.


def picture_filter(random: Random) -> Drawn:
    op = random.choice(["avg", "max", "min", "median"])
    dtype = random.choice(["uint8", "uint16", "float32", "float64"])
    layout, shape = random.choice([("HW", (1400, 1500)), ("HW", (1400, 1500)), ("DHW", (48, 150, 160))])
    kernel = random.choice([3, 5] if op == "median" else [3, 5, 7, 11, 19, 41])
    x = noise(shape, "uint8").astype(dtype)
    square = np.ones((kernel, kernel), np.uint8)
    if layout == "DHW" or (op, dtype) == ("median", "float64"):
        filters = {"avg": "uniform", "max": "maximum", "min": "minimum", "median": "median"}
        output = np.result_type(x, np.float32) if op == "avg" else x.dtype  # SciPy rounds after each axis.
        peer, call = "SciPy", partial(getattr(ndimage, f"{filters[op]}_filter"), x, kernel, output=output)
    else:
        functions = {"avg": cv2.blur, "max": cv2.dilate, "min": cv2.erode, "median": cv2.medianBlur}
        window = {"avg": square.shape, "median": kernel}.get(op, square)
        peer, call = "OpenCV", partial(functions[op], x, window)
    whole = (slice(kernel // 2, -(kernel // 2)),) * x.ndim
    ours = partial(pool, x, op, (kernel,) * x.ndim, stride=1, layout=layout)
    return Drawn(f"{op} {kernel}, {_sizes(x)} {dtype}", ours, {peer: lambda: call()[whole]}, 1)


def masked_tokens(random: Random) -> Drawn:
    op = random.choice(["avg", "max"])
    batch, length = random.choice([1, 8, 32, 64]), random.randint(16, 384)
    x = noise((batch, length, random.choice([384, 768, 1024])))
    lengths = np.array([length, *(random.randint(length // 4, length) for _ in range(batch - 1))])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    tensor, marks = torch.from_numpy(x), torch.from_numpy(mask)
    if op == "avg":
        peers = {
            "PyTorch": lambda: (torch.bmm(marks[:, None].float(), tensor)[:, 0] / marks.sum(1, keepdim=True)).numpy(),
            "NumPy": lambda: (mask[:, None].astype(x.dtype) @ x)[:, 0] / mask.sum(1, x.dtype, keepdims=True),
        }
    else:
        peers = {
            "PyTorch": lambda: tensor.masked_fill(marks[..., None] == 0, -math.inf).amax(1).numpy(),
            "NumPy": lambda: x.max(1, where=mask[..., None] != 0, initial=-math.inf),
        }
    ours = partial(pool, x, op, size=1, layout="NTC", weights=mask, squeeze=True)
    return Drawn(f"{op}, {_sizes(x)}", ours, peers, 1e-4)


class Group(NamedTuple):
    title: str
    draw: Callable[[Random], Drawn]
    rows: int
    mean_goal: float
    least_goal: float


GROUPS = (
    Group("Network layers", layer, 60, 2.3, 0.9),
    Group("Running windows", running_window, 24, 2.5, 0.8),
    Group("Filters of pictures and volumes", picture_filter, 24, 5, 1.0),
    Group("Token embeddings under a mask", masked_tokens, 16, 1.5, 1.0),
)


def run(only: str, seed: int) -> None:
    warnings.simplefilter("ignore", poolcli.PoolWarning)
    for group in GROUPS:
        if only.lower() not in group.title.lower():
            continue
        heading(f"{group.title}, drawn with seed {seed}", "Work", "poolcli ms", "Fastest peer ms", "Speed")
        random, ratios = Random(seed), []
        for _ in range(group.rows):
            name, ours, peers, tolerance = group.draw(random)
            result = ours().astype(float)
            for peer, call in peers.items():
                np.testing.assert_allclose(result, call(), rtol=0, atol=tolerance, err_msg=f"{name}: {peer}")
            times = best_times({"poolcli": ours, **peers}, 2, 0.1)
            peer = min(peers, key=times.get)
            ratios.append(times[peer] / times["poolcli"])
            row(name, ms(times["poolcli"]), f"{ms(times[peer])} {peer}", f"{ratios[-1]:.2f}x")
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.2f}x (goal {group.mean_goal}x);", end=" ")
        print(f"worst row {min(ratios):.2f}x (goal {group.least_goal}x).")
