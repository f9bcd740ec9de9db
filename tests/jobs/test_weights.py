"""Split cells, weights and shares, against a plain loop and against GDAL, OpenCV, CDO and xarray."""

import math
from fractions import Fraction

import cv2
import dask.array
import numpy as np
import pytest
import rasterio
import xarray
from hypothesis import given, settings
from PIL import Image

import poolcli

from strategies import randoms
from support import ROOT, answer, assert_same, noise, pooled, program, refuse, run, save_raster, succeed

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size")
WEATHER = ROOT / "samples/weather.nc"


def by_loop(op, values, valid, weights, spans, least):
    """Each axis has a list of windows, which are spans of fractions. A missing result is NaN."""
    result = np.full(list(map(len, spans)), np.nan)
    for place in np.ndindex(result.shape):
        total = mass = extent = whole = Fraction(0)
        edges = [own[index] for own, index in zip(spans, place, strict=True)]
        for cell in np.ndindex(values.shape):
            share = math.prod(
                max(min(end, at + 1) - max(start, at), 0) for at, (start, end) in zip(cell, edges, strict=True)
            )
            whole += share
            if share and valid[cell] and weights[cell]:
                weight = share * Fraction(weights[cell].item())
                total, mass, extent = total + weight * Fraction(values[cell].item()), mass + weight, extent + share
        if extent and extent >= Fraction(least) * whole:
            result[place] = total if op == "sum" else total / mass
    return result


@settings(max_examples=settings().max_examples // 4)
@given(randoms)
def test_agreement_with_a_plain_loop(engine, random):
    op, dtype = (
        random.choice(["avg", "sum", "shares"]),
        random.choice(["uint8", "int16", "int32", "float32", "float64"]),
    )
    shape, seed = [random.randint(1, 3), random.randint(2, 9), random.randint(2, 9)], random.randrange(99)
    values = noise(shape, "uint8", seed) % 4 if op == "shares" else noise(shape, dtype, seed)
    values, flags, valid, weights = values.astype(dtype), ["--layout ZYX"], np.ones(shape, bool), np.ones(shape)
    if random.random() < 0.6:
        values[noise(shape, "bool", seed + 1)] = 3
        values[0, 0, 0], least = 1, random.choice([0, 0.5])
        flags, valid = [*flags, "--nodata 3", f"--min-valid {least}"], values != 3
    else:
        least = 0
    how = random.choice(["size", "resolution", "kernel"])
    if how == "kernel" or random.random() < 0.4:
        np.save("w.npy", own := noise(random.choice([shape, shape[1:]]), "uint8", seed) % 3 / 4)
        flags, weights = [*flags, "--weights w.npy"], np.broadcast_to(own, shape)
    if how == "kernel":
        flags.append("-k 2 -s 1 -p 1")
        spans = [[(at - 1, at + 1) for at in range(size + 1)] for size in shape[1:]]
    else:
        counts, step = [random.randint(1, 11) for _ in "yx"], random.choice([5, 10, 25, 36])
        cells = [
            Fraction(n, count) if how == "size" else Fraction(step, 10)
            for n, count in zip(shape[1:], counts, strict=True)
        ]
        flags.append(
            f"--size {counts[0]}x{counts[1]} --split-cells"
            if how == "size"
            else f"--spacing Y=1mm,X=1mm --resolution {step}00um"
        )
        spans = [
            [(at * cell, (at + 1) * cell) for at in range(math.ceil(n / cell))]
            for n, cell in zip(shape[1:], cells, strict=True)
        ]
    spans.insert(0, [(at, at + 1) for at in range(shape[0])])
    np.save("x.npy", values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("poolcli.jobs.windows.tiling.TILE_BYTES", random.choice([16, 64, 1 << 20]))
        patch.setattr("poolcli.jobs.footprint._LARGEST_HELD", random.choice([0, 9999]))
        got = pooled(f"{op} x.npy {' '.join(flags)} --dtype float64")
    if op == "shares":
        want = np.stack(
            [by_loop(op, values == code, valid, weights, spans, least) for code in np.unique(values[valid])], 1
        )
    else:
        want = by_loop(op, values, valid, weights, spans, least)
        want = np.where(np.isnan(want), 3, want) if "--nodata 3" in flags else want
    np.testing.assert_allclose(got, want, 1e-11, 1e-11)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_opencv_agrees(engine, dtype, channels):
    values = noise((203, 301, channels), dtype)
    got = poolcli.avg_pool(values, size=(48, 64), split_cells=True, layout="HWC")
    want = np.dstack([cv2.resize(plane, (64, 48), interpolation=cv2.INTER_AREA) for plane in values.transpose(2, 0, 1)])
    np.testing.assert_allclose(got, want, atol=1e-6 if dtype == "float32" else 1)
    lazy = poolcli.coarsen(dask.array.from_array(values, 50), "avg", size=(48, 64), split_cells=True, layout="HWC")
    np.testing.assert_allclose(lazy.compute(), got, atol=1e-6)


def test_halves_are_rounded_by_the_rule():
    row = np.uint8([0, 0, 5, 0, 0, 0, 0, 15, 0, 0])  # Both windows of each half get a half of its middle cell.
    assert poolcli.avg_pool(row, size=4, split_cells=True).tolist() == [1, 1, 3, 3]
    assert poolcli.avg_pool(np.uint8([1, 4, 2]), size=2, split_cells=True, round="floor").tolist() == [2, 2]


@pytest.mark.parametrize("op", ["avg", "sum"])
def test_gdal_agrees_and_a_sum_keeps_its_total(op):
    values = noise((50, 50), "uint8").astype("float32") + 1
    values[noise((50, 50)) < 40 * (op == "avg")] = -1
    save_raster("x.tif", values, nodata=-1)
    assert not succeed(f"{op} x.tif --resolution 0.125km -o y.tif").err
    program(f"gdalwarp -r {op.replace('avg', 'average')} -tr 125 125 x.tif want.tif")
    with rasterio.open("y.tif") as got, rasterio.open("want.tif") as want:
        assert got.transform == want.transform
        np.testing.assert_allclose(got.read(), want.read(), 1e-6)
    if op == "sum":
        assert pooled("sum x.tif --resolution 110").sum() == pytest.approx(values.sum())
    assert "--split-cells" in succeed(f"{op} x.tif --size 7 --no-split-cells -o y.tif").out


def test_colours_count_by_alpha_too():
    Image.fromarray(np.uint8([[[90, 255], [200, 0], [10, 0]]])).save("x.png")
    assert pooled("avg x.png --size 1x2 --split-cells").tolist() == [[[90, 170], [0, 0]]]


def test_a_dataset_at_a_new_resolution_has_bounds_that_meet():
    data = xarray.load_dataset(WEATHER).drop_vars("surface")
    got = poolcli.coarsen(data, "sum", resolution="12deg")
    assert (got.lat.values.tolist(), got.lat_bnds[1].values.tolist()) == (list(range(-84, 90, 12)), [-78, -66])
    assert got.tp.sum() == pytest.approx(data.tp.sum())
    np.testing.assert_allclose(poolcli.coarsen(data.tp, "avg", resolution=2).lon[[0, -1]], [1, 359])


def test_area_weights_agree_with_xarray_and_cdo():
    data = xarray.load_dataset(WEATHER)
    want = data.t2m.weighted(np.cos(np.radians(data.lat))).mean(("lat", "lon"))
    for given_as in (data.t2m, data.t2m.chunk(lat=7)):
        for weights in (None, "area", np.cos(np.radians(data.lat))):
            np.testing.assert_allclose(poolcli.coarsen(given_as, "avg", global_=True, weights=weights).squeeze(), want)
    succeed(f"avg {WEATHER} -k 4 --weights area --dtype float64 -o y.nc")
    program(f"cdo -s -b F64 gridboxmean,4,4 -selname,tp {WEATHER} want.nc")
    np.testing.assert_allclose(xarray.load_dataset("y.nc").tp, xarray.load_dataset("want.nc").tp, 2e-3)
    ones = xarray.ones_like(data.tp[0])
    assert poolcli.coarsen(ones.drop_attrs(deep=False), "sum", global_=True, weights="area").item() == pytest.approx(
        5.10064e14, 1e-5
    )


def test_declared_areas_come_first_and_are_summed():
    cells = ("y", "x")
    data = xarray.Dataset({"v": (cells, [[1.0, 5]], {"cell_measures": "area: size"}), "size": (cells, [[3.0, 1]])})
    data.to_netcdf("x.nc")
    succeed("avg x.nc -k 1x2 --weights area -o y.nc")
    for got in (xarray.load_dataset("y.nc"), poolcli.coarsen(data, "avg", (1, 2), weights="area")):
        assert (got.v.item(), got["size"].item()) == (2, 4)


def test_a_masked_mean_of_tokens():
    tokens, mask = noise((2, 5, 3), "float32"), np.array([[1, 1, 0, 0, 0], [1, 1, 1, 1, 0]], bool)
    tokens[~mask] = np.nan
    np.save("x.npy", tokens), np.save("mask.npy", mask)
    got = pooled("avg x.npy --layout NLC --global --weights mask.npy")
    np.testing.assert_allclose(got[:, 0], np.nanmean(tokens, axis=1), 1e-6)
    assert_same(poolcli.avg_pool(tokens, size=1, layout="NLC", weights=mask), got)
    refuse("avg x.npy --layout NLC --global --weights mask.npy -o mask.npy", "is an input", status=2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("avg -k 2 --weights negative.npy", "negative"),
        ("avg -k 2 --weights nan.npy", "NaN"),
        ("avg -k 2 --weights small.npy", "another shape"),
        ("max -k 2 --weights nan.npy", "a weight is NaN"),
        ("avg -k 2 --weights nan.npy --like torch", "cannot be combined"),
        ("avg -k 2 --split-cells", "is for --size"),
        ("median --resolution 45m", "cannot split"),
        ("avg --resolution 1deg", "does not compare"),
        ("avg --resolution 1e-9m", "proportion"),
        ("shares -k 2", "more than 4,096 classes"),
    ],
)
def test_refusals(call, words):
    save_raster("x.tif", noise((80, 80), "int32"))
    for name, values in {
        "negative": -np.ones((80, 80)),
        "nan": np.full((80, 80), np.nan),
        "small": np.ones((8, 8)),
    }.items():
        np.save(name, values)
    refuse(f"{call} x.tif -o y.tif", words, status=(1, 2))


def test_shares_have_a_named_channel_for_each_class():
    save_raster("x.tif", np.uint8([[1, 5, 0, 0], [5, 7, 0, 0]]), nodata=0)
    assert answer("shares x.tif -k 2 --classes 5,1 -o y.tif --preview p.png")["classes"] == [1, 5]
    with rasterio.open("y.tif") as raster:
        assert (raster.descriptions, raster.res, np.isnan(raster.nodata)) == (("class 1", "class 5"), (60, 60), True)
        assert_same(raster.read()[:, 0], np.float32([[0.25, np.nan], [0.5, np.nan]]))
    assert run(f"shares {WEATHER} --key surface -k 4 -o y.nc").err == ""
    surface, stored = xarray.load_dataset(WEATHER).surface, xarray.load_dataset("y.nc").surface
    for got in (stored, poolcli.coarsen(surface, "shares", 4), poolcli.coarsen(surface.chunk(lat=5), "shares", 4)):
        areas = np.cos(np.radians(surface.lat)) * xarray.ones_like(surface)
        want = (surface * areas).coarsen(lat=4, lon=4).sum() / areas.coarsen(lat=4, lon=4).sum()
        xarray.testing.assert_allclose(got.sel({"class": 1}, drop=True), want.astype("f4"))
    assert poolcli.pool(np.array([[2, 9], [9, 9]]), "shares", 2).tolist() == [[[0.25, 0.75]]]
