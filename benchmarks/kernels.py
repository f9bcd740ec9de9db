"""The Python functions against the fastest library for each job."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import tinybrain
import torch

import poolcli

from .measure import THREADS, added_megabytes, best_times, heading, ms, noise, photograph, read_once, row
from .peers import Call, adaptive_peers, litert, roi_peers, runtime_peers, window_peers

cv2.setNumThreads(THREADS)
pool = partial(poolcli.pool, jobs=THREADS)


class Row(NamedTuple):
    name: str
    x: np.ndarray
    ours: Call
    peers: dict[str, Call]
    agrees: Callable[[np.ndarray, np.ndarray], bool] = lambda a, b: np.allclose(a, b, rtol=0, atol=1e-4)


def networks() -> Iterator[Row]:
    for op, k, s, p, shape, layout in [
        ("max", 3, 2, 1, (32, 64, 112, 112), "NCHW"),
        ("max", 3, 2, 1, (32, 112, 112, 64), "NHWC"),
        ("max", 2, 2, 0, (8, 64, 224, 224), "NCHW"),
        ("avg", 3, 1, 1, (32, 288, 35, 35), "NCHW"),
        ("avg", 2, 2, 0, (32, 56, 56, 128), "NHWC"),
        ("max", 5, 1, 2, (16, 256, 20, 20), "NCHW"),
        ("max", 2, 2, 0, (2, 32, 64, 64, 64), "NCDHW"),
    ]:
        x = noise(shape)
        ours = partial(pool, x, op, k, stride=s, padding=p, layout=layout)
        yield Row(
            f"{op} {k}/{s}/{p}, {'x'.join(map(str, shape))} {layout}",
            x,
            ours,
            window_peers(x, op, k, s, p, layout == "NHWC"),
        )


def _nearly(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=0, atol=2e-3 if a.dtype == np.float16 else 1e-4)


def single_layers() -> Iterator[Row]:
    """From LeNet, ResNet, SqueezeNet, DenseNet, Inception, VGG, M5, ResNet-D, C3D, I3D, PSPNet, CBAM and SENet."""
    for op, k, s, p, ceil, shape, dtype in [
        ("max", 2, 2, 0, False, (1, 16, 28, 28), "float32"),
        ("max", 3, 2, 1, False, (1, 64, 112, 112), "float32"),
        ("max", 3, 2, 0, True, (1, 128, 56, 56), "float32"),
        ("avg", 2, 2, 0, False, (1, 128, 56, 56), "float32"),
        ("avg", 3, 1, 1, False, (1, 768, 17, 17), "float32"),
        ("max", 2, 2, 0, False, (1, 512, 14, 14), "float32"),
        ("max", 4, 4, 0, False, (8, 128, 8000), "float32"),
        ("avg", 3, 2, 1, False, (16, 256, 500), "float32"),
        ("max", 2, 2, 0, False, (1, 128, 16, 56, 56), "float32"),
        ("max", 3, 2, 1, False, (1, 64, 16, 56, 56), "float32"),
        ("max", 3, 2, 1, False, (8, 64, 112, 112), "float16"),
        ("avg", 2, 2, 0, False, (8, 128, 56, 56), "float16"),
    ]:
        x, layout = noise(shape, dtype), {3: "NCL", 4: "NCHW", 5: "NCDHW"}[len(shape)]
        ours = partial(pool, x, op, (k,) * (x.ndim - 2), stride=s, padding=p, ceil=ceil, layout=layout)
        name = f"{op} {k}/{s}/{p}{' ceil' * ceil}, {'x'.join(map(str, shape))} {dtype}"
        yield Row(name, x, ours, window_peers(x, op, k, s, p, False, ceil), _nearly)
    for op, size, shape in [
        ("avg", 1, (1, 2048, 7, 7)),
        ("max", 1, (1, 256, 56, 56)),
        ("avg", 6, (1, 512, 65, 65)),
        ("avg", 7, (1, 512, 10, 10)),
    ]:
        x = noise(shape)
        name = f"{op} to {size}x{size}, {'x'.join(map(str, shape))} float32"
        yield Row(name, x, partial(pool, x, op, size=size, layout="NCHW"), adaptive_peers(x, op, size))
    x = noise((1, 56, 56, 96))
    ours = partial(pool, x, "avg", size=1, layout="NHWC")
    yield Row("avg to 1x1, 1x56x56x96 NHWC float32", x, ours, window_peers(x, "avg", 56, 1, 0, True))


def _into_kept_memory(x: np.ndarray, *arguments: object, **options: object) -> Call:
    return partial(pool, x, *arguments, out=pool(x, *arguments, **options), **options)


def runtimes() -> Iterator[Row]:
    for op, stride, shape, dtype in [
        ("max", 2, (24, 114, 110, 72), "float32"),
        ("avg", 1, (24, 35, 37, 256), "float32"),
        ("max", 2, (24, 114, 110, 72), "int8"),
        ("avg", 2, (8, 114, 110, 72), "int8"),
    ]:
        x = noise(shape, dtype)
        peers, window = {"LiteRT": litert(x, op, 3, stride)}, {"kernel_shape": [3, 3], "strides": [stride] * 2}
        if (op, dtype) != ("avg", "int8"):  # Only LiteRT averages plain integers.
            peers |= runtime_peers(
                x, "MaxPool" if op == "max" else "AveragePool", True, auto_pad="SAME_UPPER", **window
            )
        if dtype == "float32":
            own = {"ceil_mode": True} if op == "max" else {"padding": 1, "count_include_pad": False}
            function = partial(getattr(torch.nn.functional, f"{op}_pool2d"), torch.from_numpy(x).permute(0, 3, 1, 2))
            peers["PyTorch"] = lambda f=function, s=stride, own=own: f(3, s, **own).permute(0, 2, 3, 1).numpy()
        ours = _into_kept_memory(x, op, 3, stride=stride, padding="same", like="tflite")
        yield Row(f"{op} 3/{stride} same, {'x'.join(map(str, shape))} NHWC {dtype}", x, ours, peers)
    for k, s, p, shape in ((2, 2, 0, (32, 512, 14, 14)), (3, 1, 1, (32, 832, 7, 7))):
        x = noise(shape)
        peers = window_peers(x, "max", k, s, p, False)
        peers |= runtime_peers(x, "MaxPool", False, kernel_shape=[k, k], strides=[s, s], pads=[p] * 4)
        ours = _into_kept_memory(x, "max", k, stride=s, padding=p, like="torch")
        yield Row(f"max {k}/{s}/{p}, {'x'.join(map(str, shape))} NCHW", x, ours, peers)
    x = noise((48, 1280, 7, 7))
    peers = runtime_peers(x, "GlobalAveragePool", False)
    peers["PyTorch"] = lambda tensor=torch.from_numpy(x): tensor.mean((2, 3), keepdim=True).numpy()  # noqa: B008
    yield Row("global avg, 48x1280x7x7 NCHW", x, _into_kept_memory(x, "avg", size=1, like="torch"), peers)
    x = noise((12, 114, 110, 72))
    with_indices = partial(torch.nn.functional.max_pool2d, torch.from_numpy(x).permute(0, 3, 1, 2), 3, 2, 1)
    yield Row(
        "max 3/2/1 with indices, 12x114x110x72 NHWC",
        x,
        lambda: pool(x, "max", 3, stride=2, padding=1, layout="NHWC", return_indices=True)[1],
        {"PyTorch": lambda: with_indices(return_indices=True)[1].permute(0, 2, 3, 1).numpy()},
    )


def options() -> Iterator[Row]:
    gray, rgb = np.ascontiguousarray(photograph(1700, 1500)[..., 1]), photograph(4000, 3000)
    for k in (3, 5, 25):
        ours, peer = partial(pool, gray, "median", k, stride=1, padding="same"), partial(cv2.medianBlur, gray, k)
        yield Row(f"median {k}/1, 1500x1700 uint8", gray, ours, {"OpenCV": peer}, _inside(k))
    peers = {"OpenCV": partial(cv2.resize, rgb, (2000, 1500), interpolation=cv2.INTER_AREA)}
    yield Row("avg 2/2 rounded up, 12 megapixels RGB", rgb, partial(pool, rgb, "avg", 2, round="up"), peers)
    peers = {"OpenCV": lambda: np.rint(cv2.mean(rgb)[:3]).reshape(1, 1, 3)}
    yield Row("global avg, 12 megapixels RGB", rgb, partial(pool, rgb, "avg", size=1), peers)


def _within_one(a: np.ndarray, b: np.ndarray) -> bool:
    """The peers round halves up or down, where poolcli rounds them to even."""
    return np.abs(a.astype(np.int32) - b).max() <= 1


def pictures() -> Iterator[Row]:
    rgb, gray = photograph(6000, 4000), noise((4000, 6000), "uint16")
    square = np.ones((2, 2), np.uint8)
    peers = {"OpenCV": lambda: cv2.dilate(rgb, square, anchor=(0, 0))[::2, ::2]}
    yield Row("max 2/2, RGB uint8", rgb, partial(pool, rgb, "max", 2), peers)
    for name, x, k in (("RGB uint8", rgb, 2), ("RGB uint8", rgb, 4), ("gray uint16", gray, 2)):
        peers = {"OpenCV": partial(cv2.resize, x, (6000 // k, 4000 // k), interpolation=cv2.INTER_AREA)}
        if x is gray:  # tinybrain wants Fortran order, which the transposed view has.
            peers["tinybrain"] = lambda: tinybrain.downsample_with_averaging(gray.T[..., None], (2, 2, 1))[0][..., 0].T
        yield Row(f"avg {k}/{k}, {name}", x, partial(pool, x, "avg", k), peers, _within_one)

    labels = _labels((4000, 6000))
    peers = {"tinybrain": lambda: tinybrain.downsample_segmentation(labels.T[..., None], (2, 2, 1))[0][..., 0].T}
    yield Row("mode 2/2, uint32 labels", labels, partial(pool, labels, "mode", 2), peers, _as_frequent(labels))


def _labels(shape: tuple[int, ...]) -> np.ndarray:
    """Blocks of 13 cells a side."""
    blocks = np.kron(noise([size // 13 + 1 for size in shape], "uint32"), np.ones([13] * len(shape), np.uint32))
    return blocks[tuple(map(slice, shape))].copy()


def _as_frequent(labels: np.ndarray) -> Callable[[np.ndarray, np.ndarray], bool]:
    """tinybrain breaks ties in another way, so the winners must only be equally frequent."""

    def votes(result: np.ndarray) -> np.ndarray:
        corners = itertools.product((slice(0, None, 2), slice(1, None, 2)), repeat=labels.ndim)
        return sum(labels[corner] == result for corner in corners)

    return lambda a, b: (votes(a) == votes(b)).all()


def _inside(kernel: int, agrees: Callable = np.array_equal) -> Callable[[np.ndarray, np.ndarray], bool]:
    """OpenCV repeats the edge, where poolcli leaves the padding out."""
    inner = (slice(kernel // 2, -(kernel // 2)),) * 2
    return lambda a, b: agrees(a[inner], b[inner])


def science() -> Iterator[Row]:
    floats, rgb, gray = noise((2048, 2048)), photograph(4000, 3000), noise((2048, 2048), "uint16")
    for k in (3, 5):
        ours, peer = partial(pool, floats, "median", k, stride=1, padding="same"), partial(cv2.medianBlur, floats, k)
        yield Row(f"median {k}/1, 2048x2048 float32", floats, ours, {"OpenCV": peer}, _inside(k))
    for name, x, k in (("12 megapixels RGB", rgb, 5), ("2048x2048 uint16", gray, 15)):
        ours, peer = partial(pool, x, "avg", k, stride=1, padding="same"), partial(cv2.blur, x, (k, k))
        yield Row(f"avg {k}/1, {name}", x, ours, {"OpenCV": peer}, _inside(k, _within_one))
    for dtype, k, agrees in (("float32", 10, _nearly), ("uint16", 32, _within_one)):
        x = noise((4800, 4800), dtype)
        peers = {"OpenCV": partial(cv2.resize, x, (4800 // k, 4800 // k), interpolation=cv2.INTER_AREA)}
        yield Row(f"avg {k}/{k}, 4800x4800 {dtype}", x, partial(pool, x, "avg", k), peers, agrees)
    stack, labels = noise((128, 512, 512), "uint16"), _labels((128, 512, 512))
    peers = {"tinybrain": lambda: tinybrain.downsample_with_averaging(stack.T, (2, 2, 2))[0].T}
    yield Row("avg 2x2x2, 128x512x512 uint16", stack, partial(pool, stack, "avg", (2, 2, 2)), peers, _within_one)
    peers = {"tinybrain": lambda: tinybrain.downsample_segmentation(labels.T, (2, 2, 2))[0].T}
    ours = partial(pool, labels, "mode", (2, 2, 2))
    yield Row("mode 2x2x2, 128x512x512 uint32 labels", labels, ours, peers, _as_frequent(labels))
    for op, function, agrees in (("max", np.max, np.array_equal), ("avg", np.mean, _within_one)):
        ours = partial(pool, stack, op, size=1, layout="ZYX", axes="Z")
        peers = {"NumPy": partial(function, stack, axis=0, keepdims=True)}
        yield Row(f"{op} over Z, 128x512x512 uint16", stack, ours, peers, agrees)


def wide_windows() -> Iterator[Row]:
    gray, floats = noise((3000, 4000), "uint8"), noise((3000, 4000))
    for k in (31, 101):
        peers = {"OpenCV": partial(cv2.dilate, gray, np.ones((k, k), np.uint8))}
        yield Row(f"max {k}, uint8", gray, partial(pool, gray, "max", k, stride=1, padding=k // 2), peers)
    peers = {"OpenCV": partial(cv2.blur, floats, (31, 31), borderType=cv2.BORDER_CONSTANT)}
    yield Row("avg 31, float32", floats, partial(pool, floats, "avg", 31, stride=1, padding=15), peers)


def random_boxes(count: int) -> np.ndarray:
    """From 4 to 60 cells a side, on a map of 100x136."""
    random = np.random.default_rng(0)
    sizes = random.uniform(4, 60, (count, 2))
    corners = random.uniform(0, (136, 100) - sizes)
    return np.column_stack([np.zeros(count), corners, corners + sizes]).astype(np.float32)


def roi_align() -> Iterator[Row]:
    first, boxes = noise((1, 256, 100, 136)), random_boxes(500)
    for layout, order in (("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))):
        x = np.ascontiguousarray(first.transpose(order))
        for ratio in (2, 0):
            ours = partial(
                poolcli.roi_align, x, boxes, 7, sampling_ratio=ratio, aligned=True, layout=layout, jobs=THREADS
            )
            yield Row(f"{layout}, sampling ratio {ratio or 'adaptive'}", x, ours, roi_peers(first, boxes, ratio, order))


# Each group, with its goals for the geometric mean and for the worst row.
GROUPS = (
    ("Single layers", single_layers, 2, 0.9),
    ("Science", science, 2, 1.0),
    ("Runtimes, into memory that is kept", runtimes, 1.5, 0.9),
    ("Options", options, 1.2, 0.9),
    ("Networks, float32", networks, 2, 0.9),
    ("Pictures, 24 megapixels", pictures, 2, 0.9),
    ("Wide windows at stride 1, 12 megapixels", wide_windows, 1.5, 0.9),
    ("ROI align, 500 boxes to 7x7 on 1x256x100x136", roi_align, 6, 4),
)


def run(only: str) -> None:
    for title, rows, mean_goal, least_goal in GROUPS:
        if only.lower() not in title.lower():
            continue
        heading(title, "Work", "poolcli ms", "Fastest peer ms", "Speed", "One read ms", "Added MB: poolcli, peer")
        ratios = []
        for name, x, ours, peers, agrees in rows():
            result = ours()
            for peer, call in peers.items():
                if (theirs := call()).shape != result.shape or not agrees(result, theirs):
                    raise SystemExit(f"{name}: the result differs from that of {peer}")
            times = best_times({"poolcli": ours, "read": partial(read_once, x), **peers})
            peer = min(peers, key=times.get)
            ratios.append(times[peer] / times["poolcli"])
            memory = f"{added_megabytes(ours):.0f}, {added_megabytes(peers[peer]):.0f}"
            row(
                name, ms(times["poolcli"]), f"{ms(times[peer])} {peer}", f"{ratios[-1]:.2f}x", ms(times["read"]), memory
            )
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.2f}x (goal {mean_goal}x); worst row {min(ratios):.2f}x (goal {least_goal}x).")

    if only.lower() in "a small call":
        _small_call()


def _small_call() -> None:
    """Its kernel has four cells to pool, so the time is that of everything around it."""
    heading("A small call, repeated", "Work", "Microseconds")
    x = noise((1, 1, 2, 2))
    for op in ("max", "avg"):
        call = partial(poolcli.pool, x, op, 2, like="torch")
        row(f"{op} 2/2, 1x1x2x2 float32", f"{best_times({op: call})[op] * 1e6:.1f}")
