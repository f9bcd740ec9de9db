"""The shapes that have compiled kernels of their own, which small random cases seldom reach."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.lib.stride_tricks import sliding_window_view

import poolcli
from poolcli.engine import compiled
from poolcli.engine.pooling import Schedule
from poolcli.planning.operations import AVG
from poolcli.planning.plan import Traits
from poolcli.planning.planner import make_plan
from poolcli.planning.settings import Settings
from poolcli.planning.tiles import Tile, tile_steps

from strategies import randoms
from support import assert_same, noise, pooled, succeed

ROUNDINGS = {
    "even": np.rint,
    "up": lambda x: np.floor(x + 0.5),
    "away": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "floor": np.floor,
    "trunc": np.trunc,
}
few = settings(max_examples=40)


def windows(x, kernel, stride, pad, fill=np.nan):
    """The taps of each window of an NCHW array, as floats along a last axis."""
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    views = sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
    return views.reshape(*views.shape[:4], -1)


def cells(random, shape, dtype):
    generator = np.random.default_rng(random.getrandbits(32))
    if np.dtype(dtype).kind == "f":
        return generator.integers(-40, 40, shape).astype(dtype)
    low, high = random.choice([(0, 5), (np.iinfo(dtype).min, np.iinfo(dtype).max)])
    return generator.integers(low, high, shape, dtype, endpoint=True)


def in_layout(layout, x, op, *args, **options):
    """Pools an NCHW array that is stored in this layout, and gives the results as NCHW."""
    order = ["NCHW".index(axis) for axis in layout]
    got = poolcli.pool(np.ascontiguousarray(x.transpose(order)), op, *args, layout=layout, **options)
    back = np.argsort(order)
    return [part.transpose(back) for part in got] if isinstance(got, tuple) else got.transpose(back)


def layer(random, dtype):
    """Small planes or wide pixels, as networks have them."""
    kernel = random.choice([2, 3, 3, 5, 7])
    size = [random.choice([kernel, 7, 8, 13, 14, 35]) for _ in "HW"]
    x = cells(random, (random.choice([1, 3]), random.choice([1, 8, 17, 32, 70]), *size), dtype)
    return x, random.choice(["NCHW", "NHWC"]), kernel, random.choice([1, 2, kernel]), random.choice([0, kernel // 2])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32"])
@pytest.mark.parametrize("op", ["max", "min"])
@few
@given(randoms)
def test_extremes_of_layers(engine, op, dtype, random):
    x, layout, kernel, stride, pad = layer(random, dtype)
    if dtype == "float32" and random.random() < 0.5:
        x.flat[random.randrange(x.size)] = np.nan
    taps = windows(x, kernel, stride, pad, -np.inf if op == "max" else np.inf)
    places = np.broadcast_to(np.arange(x[0, 0].size).reshape(x.shape[2:]), x.shape)
    chosen = getattr(taps, f"arg{op}")(-1, keepdims=True)
    want = getattr(taps, op)(-1).astype(dtype)
    options = {"stride": stride, "padding": pad, "jobs": random.choice([1, 2, 3])}
    assert_same(in_layout(layout, x, op, kernel, **options), want)
    values, indices = in_layout(layout, x, op, kernel, return_indices=True, **options)
    assert_same(values, want)
    assert_same(indices, np.take_along_axis(windows(places, kernel, stride, pad), chosen, -1)[..., 0].astype(np.int64))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize(("kernel", "pad"), [(2, 0), (3, 0), (3, 1)])
@pytest.mark.parametrize("width", [17, 18, 33, 67, 68, 129])
def test_a_lone_extreme_or_nan_in_each_column_of_a_halving(engine, width, kernel, pad, dtype):
    for op, lone in [("max", 9), ("min", 1), *[("max", np.nan)] * dtype.startswith("float")]:
        for column in range(width):
            x = np.full((1, 1, 5, width), 5, dtype)
            x[0, 0, column % 5, column] = lone
            got = poolcli.pool(x, op, kernel, stride=2, padding=pad, ceil=True, layout="NCHW")
            ample = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=5)
            want = getattr(windows(ample, kernel, 2, pad, 5), op)(-1)[..., : got.shape[2], : got.shape[3]]
            assert_same(got, want.astype(dtype))


def spans_of_axis(random, length, is_adaptive):
    """Some options for one axis, and the cells of each window that they give."""
    if is_adaptive:
        size = random.randint(length // 8 + 1, length + 2)
        return {"size": size}, [slice(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]
    stride = random.randint(3, 8)
    kernel = random.randint(1, min(stride + 2, length))
    pad = random.randint(0, kernel // 2)
    starts = range(-pad, length + pad - kernel + 1, stride)
    return {"kernel": kernel, "stride": stride, "padding": pad}, [slice(max(at, 0), at + kernel) for at in starts]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("odd", [1, np.nan, np.inf, -np.inf, 2.0**127])
@pytest.mark.parametrize("op", ["max", "avg"])
@few
@given(randoms)
def test_narrow_windows_that_share_few_cells(engine, op, odd, random):
    lengths = [random.choice([4, 7, 8, 17, 30]) for _ in "HW"] if random.random() < 0.7 else [random.randint(4, 700)]
    x = cells(random, (random.choice([1, 3]), random.choice([8, 45]), *lengths), "float32")
    x.flat[random.randrange(x.size)] = odd
    is_adaptive = random.random() < 0.4
    options, spans = zip(*(spans_of_axis(random, length, is_adaptive) for length in lengths), strict=True)
    want = x.astype(float)
    for axis, own in enumerate(spans, 2):
        fold = np.max if op == "max" else np.mean
        want = np.stack([fold(want[(slice(None),) * axis + (span,)], axis) for span in own], axis)
    keywords = {name: tuple(axis[name] for axis in options) for name in options[0]}
    if op == "avg" and not is_adaptive:
        keywords["pad_mode"] = "ignore"
    got = poolcli.pool(x, op, layout="NCHW" if len(lengths) == 2 else "NCL", jobs=random.choice([1, 2]), **keywords)
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("op", ["max", "avg", "median"])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2], np.s_[:, :50], np.s_[:, ::2], np.s_[::-1, ::-1]], ids=str)
def test_a_small_batch_whose_planes_may_not_lie_back_to_back(engine, view, op):
    x = np.random.default_rng(0).integers(-40, 40, (5, 96, 14, 14)).astype(np.float32)[view]
    want = {"max": np.max, "avg": np.mean, "median": np.median}[op](windows(x, 2, 2, 0), -1)
    assert_same(poolcli.pool(x, op, 2, layout="NCHW", jobs=2), want.astype(np.float32))


@pytest.mark.parametrize("odd", [1, np.nan, np.inf, -np.inf])
@few
@given(randoms)
def test_a_max_with_a_floor(engine, odd, random):
    x, layout, kernel, stride, _ = layer(random, "float32")
    kernel = min(kernel, *x.shape[2:])
    x[-1, -1, -random.choice([1, 99]) :, -random.choice([1, 99]) :] = odd
    want = np.fmax.reduce(windows(x, kernel, stride, 0), -1, initial=np.finfo("float32").min)
    got = in_layout(layout, x, "max", kernel, stride=stride, like="tflite", jobs=random.choice([1, 2]))
    assert_same(got, want.astype("float32"))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 4), ("uint16", 3), ("uint16", 4), ("float32", 3)])
def test_the_mode_of_whole_colours(engine, dtype, channels):
    palette = noise((5, channels), dtype)
    palette = palette[np.lexsort(palette.T[::-1])]
    labels = noise((30, 42), "uint8") % 5
    votes = (labels.reshape(10, 3, 14, 3, 1) == np.arange(5)).sum((1, 3))
    pytest.importorskip("tifffile").imwrite("x.tif", palette[labels], photometric="rgb")
    assert_same(pooled("mode x.tif -k 3"), palette[votes.argmax(-1)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "float32"])
@few
@given(randoms)
def test_averages_of_layers_under_each_rounding_rule(engine, dtype, random):
    x, layout, kernel, stride, pad = layer(random, dtype)
    rule, nodata = random.choice(list(ROUNDINGS)), random.choice([None, 3])
    pad_mode, valid = random.choice(["ignore", "zero"]), np.where(x == nodata, np.nan, x.astype(float))
    means = np.nanmean(windows(valid, kernel, stride, pad, 0 if pad_mode == "zero" else np.nan), -1)
    means[np.isnan(windows(valid, kernel, stride, pad)).all(-1)] = np.nan
    options = {"stride": stride, "padding": pad, "pad_mode": pad_mode, "nodata": nodata, "round": rule}
    got = in_layout(layout, x, "avg", kernel, jobs=random.choice([1, 2]), **options)
    want = means if dtype == "float32" else ROUNDINGS[rule](means)
    np.testing.assert_allclose(got, np.nan_to_num(want, nan=3), rtol=1e-6 * (dtype == "float32"))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int64"])
@few
@given(randoms)
def test_halving_with_nodata(engine, dtype, random):
    depth, rule = random.choice([1, 2]), random.choice(list(ROUNDINGS))
    x = cells(random, (4, 6, 2 * random.randint(1, 70)), "int16" if dtype == "int64" else dtype).astype(dtype)
    nodata = int(random.choice([2, x.min(), x.max()]))
    x[:, :2, : random.randrange(9)] = nodata
    want = np.ma.masked_equal(x, nodata).reshape(-1, depth, 3, 2, x.shape[2] // 2, 2).mean((1, 3, 5))
    got = poolcli.avg_pool(x, (depth, 2, 2), layout="DHW", nodata=nodata, round=rule)
    assert_same(got, ROUNDINGS[rule](want.filled(nodata)).astype(dtype))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "float32"])
@few
@given(randoms)
def test_averages_under_a_mask(engine, dtype, random):
    kernel, stride, pad = random.choice([(2, 2, 0), (2, 2, 0), (3, 1, 1), (3, 2, 0), (9, 1, 4)])
    x, layout = (
        cells(random, (1, random.choice([1, 3]), 12, random.randint(9, 99)), dtype),
        random.choice(["NCHW", "NHWC"]),
    )
    gone = noise(x.shape, "uint8", random.getrandbits(32)) < random.choice([0, 4, 128])
    gone[..., :5, :5] = True
    order = ["NCHW".index(axis) for axis in layout]
    masked = np.ma.MaskedArray(x, gone).transpose(order).copy()
    if random.random() < 0.3:  # One mask for all bands, as most rasters have.
        gone = np.broadcast_to(gone[:, :1], x.shape)
        masked = np.ma.MaskedArray(masked.data, gone.transpose(order))
    settings = Settings.parse(AVG, kernel=kernel, stride=stride, padding=pad, pad_mode="ignore", layout=layout)
    plan = make_plan(settings, masked.shape, dtype, Traits(mask="mask"))
    got = Schedule(plan, tile := Tile.of(plan.windows), 1).run(masked[tile.inputs])
    want = np.nanmean(windows(np.where(gone, np.nan, x.astype(float)), kernel, stride, pad), -1).transpose(order)
    assert_same(got.blank, np.isnan(want))
    np.testing.assert_allclose(got.values, want if dtype == "float32" else np.rint(np.nan_to_num(want)), rtol=1e-6)


@pytest.mark.parametrize("gaps", [0, 1])
def test_a_halved_mean_that_looks_missing_is_reported(engine, gaps):
    x = np.full((2, 64), 9, np.uint8)
    x[:, 40:42] = [[4, 6], [5, 5]] if gaps else [[4, 6], [6, 4]]
    np.save("x.npy", x)
    assert "nodata" in succeed("avg x.npy -k 2 --nodata 5 -o y.npy").err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "uint32", "int32", "float32", "float64"])
@few
@given(randoms)
def test_deviations_of_layers(engine, dtype, random):
    x, layout, kernel, stride, pad = layer(random, dtype)
    nodata, result = random.choice([None, 3]), random.choice(["float32", "float64"])
    if x.dtype.kind != "f":
        x[..., ::3, :5] = np.iinfo(dtype).min  # The kernel also gives this value to taps in the padding.
    want = np.nanstd(windows(np.where(x == nodata, np.nan, x.astype(float)), kernel, stride, pad), -1)
    options = {"stride": stride, "padding": pad, "pad_mode": "ignore", "nodata": nodata, "dtype": result}
    got = in_layout(layout, x, "std", kernel, **options)
    np.testing.assert_allclose(got, np.nan_to_num(want, nan=3), rtol=1e-6 if result == "float32" else 1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int64", "float32", "float64"])
@pytest.mark.parametrize("op", ["median", "percentile", "mode"])
@settings(max_examples=20)
@given(randoms)
def test_sliding_ranks(engine, monkeypatch, op, dtype, random):
    monkeypatch.setattr(compiled, "_MOST_CODES", random.choice([700, 2**16 - 1]))
    kernel = random.choice([3, 3, 4, 5, 5, 7, 9, 12, 16])
    shape = (1, random.choice([1, 3]), kernel + random.randrange(14), kernel + random.randrange(70))
    x = cells(random, shape, "int32" if dtype == "int64" else dtype).astype(dtype)
    pad, nodata, fill = random.choice([0, kernel // 2]), random.choice([None, None, 3]), random.choice([np.nan, 0])
    rule, skips_nan, stride = random.choice(list(ROUNDINGS)), random.random() < 0.5, random.choice([1, 1, 1, 2])
    if x.dtype.kind == "f" and random.random() < 0.5:
        x.flat[random.randrange(x.size)] = np.nan
    valid = np.where(x == nodata, np.nan, x.astype(float))
    taps, options = windows(valid, kernel, stride, pad, fill), {"percent": 25} if op == "percentile" else {}
    want = np.nanmedian(taps, -1) if op == "median" else np.nanpercentile(taps, 25, -1) if options else modes(taps)
    want = np.nan_to_num(want, nan=3)
    if not skips_nan:
        want[windows(np.isnan(x), kernel, stride, pad, 0).any(-1)] = np.nan
    options |= {"stride": stride, "padding": pad, "nodata": nodata, "jobs": random.choice([1, 2]), "round": rule}
    options |= {"pad_mode": "zero" if fill == 0 else "ignore", "nan": "ignore" if skips_nan else None}
    got = in_layout(random.choice(["NCHW", "NHWC"]), x, op, kernel, **options)
    assert_same(got, (want if x.dtype.kind == "f" else ROUNDINGS[rule](want)).astype(dtype))


def modes(taps):
    ordered = np.sort(taps, -1)
    votes = (ordered[..., None] == ordered[..., None, :]).sum(-1)
    return np.take_along_axis(ordered, votes.argmax(-1, keepdims=True), -1)[..., 0]


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "float16"])
@pytest.mark.parametrize("nodata", [None, 3])
def test_the_mode_of_large_blocks(engine, nodata, dtype):
    x = np.random.default_rng(0).integers(-9, 9, (1, 2, 66, 99)).astype(dtype)
    want = modes(windows(np.where(x == nodata, np.nan, x.astype(float)), 33, 33, 0))
    assert_same(poolcli.pool(x, "mode", 33, nodata=nodata, layout="NCHW"), want.astype(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])
def test_the_mode_of_eight_labels(engine, dtype):
    x = (noise((4, 6, 150), "uint8") % 5).astype(dtype) - 2
    taps = x.reshape(2, 2, 3, 2, 75, 2).transpose(0, 2, 4, 1, 3, 5).reshape(2, 3, 75, 8)
    assert_same(poolcli.pool(x, "mode", (2, 2, 2), layout="DHW"), modes(taps))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("rule", ROUNDINGS)
@pytest.mark.parametrize("kernel", [1, 2, 3, 6, 7, 10, 127, 254, 255, 2**14, 2**14 + 2])
def test_every_remainder_of_a_mean(engine, kernel, rule, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    levels = [low, low + 1, (low + high) // 2, (low + high) // 2 + 1, high, high - 1, high]
    x = np.repeat(levels, kernel + 40).astype(dtype)
    sums = np.concatenate([[0], x.cumsum(dtype=np.int64)])
    want = ROUNDINGS[rule]((sums[kernel:] - sums[:-kernel]) / kernel).astype(dtype)
    assert_same(poolcli.avg_pool(x, kernel, stride=1, layout="L", round=rule), want)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float16", "float32"])
@given(randoms)
def test_long_rows_and_volumes(engine, dtype, random):
    rank, pad = random.choice([1, 3]), random.choice([0, 1])
    longer = [(3, 3), (4, 4), (5, 5), (7, 3), (6, 2), (8, 4), (10, 10), (12, 6), (32, 32)]
    kernel, stride = random.choice([(2, 2), (3, 1), (3, 2), *longer * (rank == 1)])
    width = random.choice([40, 67, 113, 20_000] if rank == 1 else [7, 14, 28, 67, 200])
    x = cells(
        random, (random.choice([2, 2, 40 if width < 50 else 4]), *[random.randint(3, 6)] * (rank - 1), width), dtype
    )
    if x.dtype.kind == "f" and random.random() < 0.3:
        x.flat[random.randrange(x.size)] = np.nan

    def taps(values, fill):
        padded = np.pad(values.astype(float), [(0, 0), *[(pad, pad)] * rank], constant_values=fill)
        views = sliding_window_view(padded, (kernel,) * rank, range(1, rank + 1))
        return views[:, *[slice(None, None, stride)] * rank]

    each = tuple(range(-rank, 0))
    means = taps(x, 0).sum(each) / taps(np.ones_like(x), 0).sum(each)
    wants = {"max": taps(x, -np.inf).max(each), "min": taps(x, np.inf).min(each), "avg": means}
    place, axes = random.choice([0, 0, -1]), "L" if rank == 1 else "DHW"
    options = {"stride": stride, "padding": pad, "pad_mode": "ignore", "layout": f"{axes}C" if place else f"C{axes}"}
    for op, want in wants.items():
        got = poolcli.pool(np.moveaxis(x, 0, place).copy(), op, (kernel,) * rank, jobs=2, **options)
        want, error = (want, np.finfo(dtype).eps) if x.dtype.kind == "f" else (np.rint(want), 0)
        np.testing.assert_allclose(np.moveaxis(got, place, 0), want, rtol=error)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("op", ["max", "min", "sum", "avg"])
@settings(max_examples=15)
@given(randoms)
def test_windows_far_wider_than_tall(engine, op, dtype, random):
    tall, wide, pad = random.choice([1, 2]), random.randint(33_000, 36_000), random.choice([0, 16_400])
    x = cells(random, (2, random.choice([1, 3]), 3, 2 * wide + random.choice([0, 1, 700])), dtype)
    x.flat[random.randrange(x.size)] = 100
    nodata, step = random.choice([None, 3]), random.choice([wide, 20_000])
    valid = np.where(x == nodata, np.nan, x.astype(float))
    padded = np.pad(valid, [(0, 0), (0, 0), (tall - 1, tall - 1), (pad, pad)], constant_values=np.nan)
    taps = sliding_window_view(padded, (tall, wide), (2, 3))[:, :, :, ::step]
    want = getattr(np, "nanmean" if op == "avg" else f"nan{op}")(taps, (4, 5))
    options = {"stride": (1, step), "padding": (tall - 1, pad), "pad_mode": "ignore", "nodata": nodata}
    got = in_layout(random.choice(["NCHW", "NHWC"]), x, op, (tall, wide), **options)
    np.testing.assert_allclose(got, want if dtype == "float32" else np.rint(want), rtol=1e-6)


@pytest.mark.parametrize(
    "shape", [(70, 1), (70, 2, 2), (9, 7), (9, 64), (9, 65), (5, 400), (3, 224, 224), (2, 100_003)]
)
def test_global_pooling_of_planes(engine, shape):
    x, each, layout = noise(shape, "float32") + 3, tuple(range(1, len(shape))), "CL" if len(shape) == 2 else "CHW"
    assert_same(poolcli.max_pool(x, size=1, layout=layout), x.max(each, keepdims=True))
    np.testing.assert_allclose(poolcli.avg_pool(x, size=1, layout=layout), x.mean(each, float, keepdims=True), 1e-6)


@pytest.mark.parametrize("odd", [1, np.nan, np.inf, -np.inf, 2.0**127])
@pytest.mark.parametrize("op", ["max", "avg"])
@few
@given(randoms)
def test_global_pooling_of_pixels_on_threads(engine, op, odd, random):
    shape = random.choice([1, 3, 9]), random.choice([4, 8, 13, 96, 515]), random.randint(1, 30), random.randint(2, 30)
    x = cells(random, shape, "float32")
    x[-1, random.randrange(shape[1]), -1, -2:] = odd
    want = x.max((2, 3), keepdims=True) if op == "max" else x.mean((2, 3), float, keepdims=True)
    got = in_layout("NHWC", x, op, size=1, jobs=random.choice([1, 2, 5]))
    np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("op", ["max", "avg", "median"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("view", [np.s_[::2], np.s_[:, :9], np.s_[:, :, :9], np.s_[..., :9], np.s_[:, ::-1]], ids=str)
def test_global_pooling_of_a_view_with_gaps(engine, view, layout, op):
    x = np.random.default_rng(0).integers(-40, 40, (5, 12, 13, 14)).astype(np.float32)[view]
    axes = layout.index("H"), layout.index("W")
    want = {"max": np.max, "avg": np.mean, "median": np.median}[op](x.astype(float), axes, keepdims=True)
    np.testing.assert_allclose(poolcli.pool(x, op, size=1, layout=layout), want, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@few
@given(randoms)
def test_sliding_deviations_of_flat_and_smooth_cells(engine, dtype, random):
    kernel, nodata = random.choice([7, 12, 15]), random.choice([None, 3])
    x = (noise((1, 1, 40, 50), "uint8") % 2).astype(dtype) + np.array([2**60 if dtype == "int64" else 10**7], dtype)
    x[..., 25:, :] = x[0, 0, -1, -1]
    far = x.min()
    x[..., 0, 0], x[..., 10, 10] = 0, 3
    pad, stride = random.choice([0, kernel // 2]), random.choice([1, 1, 2])
    want = np.nanstd(windows(np.where(x == nodata, np.nan, x - far), kernel, stride, pad), -1)
    options = {"stride": stride, "padding": pad, "pad_mode": "ignore", "nodata": nodata, "dtype": "float64"}
    np.testing.assert_allclose(in_layout("NCHW", x, "std", kernel, **options), want, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize(("kernel", "rule"), [*((2, rule) for rule in ROUNDINGS), (3, "even"), (10, "even")])
def test_alpha_in_long_rows(engine, kernel, rule, channels, dtype):
    x = noise((1, channels, 21, 131), dtype)
    x[:, -1, :10, :20] = 0
    taps = windows(x, kernel, kernel, 0)
    want = (taps * taps[:, -1:]).sum(-1) / np.maximum(taps[:, -1:].sum(-1), 1)
    want[:, -1] = taps[:, -1].mean(-1)
    assert_same(in_layout("NHWC", x, "avg", kernel, alpha="weight", round=rule), ROUNDINGS[rule](want).astype(dtype))


@pytest.mark.parametrize("kernel", [181, 182])
def test_alpha_where_sums_reach_32_bits(engine, kernel):
    x = np.full((kernel, 2 * kernel, 4), 255, np.uint8)
    assert_same(poolcli.avg_pool(x, kernel, layout="HWC", alpha="weight", jobs=1), x[:1, :2])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_indices_of_wide_windows(engine, dtype):
    x = noise((1, 2, 40, 50), dtype)
    values, indices = in_layout("NCHW", x, "max", 15, stride=1, return_indices=True)
    row, column = np.divmod(windows(x, 15, 1, 0).argmax(-1), 15)
    assert_same(values, windows(x, 15, 1, 0).max(-1).astype(dtype))
    assert_same(indices, (row + np.arange(26)[:, None]) * 50 + column + np.arange(36))


@pytest.mark.parametrize("fill", [None, 255])
def test_the_mean_of_a_photograph(engine, fill):
    x = noise((1031, 203, 3), "uint8") if fill is None else np.full((1031, 203, 3), fill, np.uint8)
    got = poolcli.avg_pool(x, x.shape[:2], layout="HWC", dtype="float64")
    np.testing.assert_allclose(got.ravel(), x.mean((0, 1)), rtol=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("op", ["max", "min", "sum", "avg"])
@few
@given(randoms)
def test_one_window_that_threads_share(engine, monkeypatch, op, dtype, random):
    monkeypatch.setattr(compiled, "_LEAST_IN_STRIPS", random.choice([0, 0, 2**30]))
    x = cells(random, (random.choice([1, 2]), 3, random.randint(200, 230), 451), dtype)
    nodata, size = random.choice([None, 3]), (1, random.choice([1, 11]))
    taps = np.ma.masked_equal(x.astype(float), nodata).reshape(*x.shape[:2], 1, x.shape[2], size[1], -1)
    want = getattr(taps, "mean" if op == "avg" else op)((3, 5))
    got = in_layout(random.choice(["NCHW", "NHWC"]), x, op, size=size, nodata=nodata, jobs=random.choice([2, 5]))
    np.testing.assert_allclose(got, want if dtype == "float32" else np.rint(want), rtol=1e-6)


def test_brief_calls_from_many_threads(engine):
    def agrees(x):
        return np.array_equal(poolcli.max_pool(x, 2, jobs=2), x.reshape(8, 64, 7, 2, 7, 2).max((3, 5)))

    x = noise((8, 64, 14, 14), "float32")
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(agrees, (x + n for n in range(40))))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_brief_calls_in_a_forked_child():
    x = noise((32, 64, 14, 14), "float32")
    want = poolcli.max_pool(x, 2, jobs=2)
    if not (child := os.fork()):
        os._exit(not np.array_equal(poolcli.max_pool(x, 2, jobs=2), want))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("op", ["max", "avg", "median", "mode"])
def test_out_is_filled_and_returned(engine, op):
    x = noise((2, 3, 20, 22), "uint8")
    want, spaced = poolcli.pool(x, op, 2), np.zeros((2, 3, 10, 22), np.uint8)
    for out in (np.empty_like(want), np.empty_like(want, order="F"), spaced[..., ::2]):
        assert poolcli.pool(x, op, 2, out=out) is out
        assert_same(out, want)
    assert not spaced[..., 1::2].any()


def test_an_unfit_out_is_refused():
    x = noise((8, 8), "uint8")
    before = x.copy()
    frozen = np.frombuffer(bytes(16), np.uint8).reshape(4, 4)
    for out in (np.empty((4, 5), np.uint8), np.empty((4, 4), np.int8), x[:4, :4], frozen, [0] * 16):
        with pytest.raises(poolcli.PoolError, match="out"):
            poolcli.max_pool(x, 2, out=out)
    assert_same(x, before)


@pytest.mark.parametrize("items", range(2, 20))
def test_tiles_hold_whole_items_while_one_fits(items):
    plan = make_plan(Settings.parse(AVG, kernel=2, layout="NHW"), (items, 64, 64), "float32")
    for target in range(64 * 64, items * 64 * 64, 701):
        assert tile_steps(plan, plan.counts, target)[1:] == [32, 32]
