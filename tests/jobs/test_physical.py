"""A result stands for the operation on the physical values, as GDAL or xarray reads them."""

import warnings

import numpy as np
import pytest
import rasterio
import tifffile
import xarray
from hypothesis import given

import poolcli

import reference
from strategies import randoms
from support import answer, noise, pooled, run, save_raster, succeed

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore::poolcli.PoolWarning")
BY_NUMPY = {
    "max": np.max,
    "min": np.min,
    "avg": np.mean,
    "sum": np.sum,
    "median": np.median,
    "std": np.std,
    "lp": np.linalg.norm,
    "percentile --percent 80": lambda cells: np.percentile(cells, 80),
    "mode": lambda cells: min(cells, key=lambda cell: (-(cells == cell).sum(), cell)),
}


def save(name, stored, factor, offset, marker):
    if name.endswith(".tif"):
        save_raster(name, stored, nodata=marker)
        with rasterio.open(name, "r+") as raster:
            raster.scales, raster.offsets = [factor], [offset]
        return
    attributes = {"scale_factor": factor, "add_offset": offset} | ({} if marker is None else {"_FillValue": marker})
    xarray.Dataset({"v": (("y", "x"), stored, attributes)}).to_zarr(name, mode="w")


def physical(name, **level):
    if name.endswith(".zarr"):
        return xarray.load_dataset(name, engine="zarr").v.values.astype("float64")
    with rasterio.open(name, **level) as raster, rasterio.open(name) as whole:
        return raster.read(1, masked=True).astype("float64").filled(np.nan) * whole.scales[0] + whole.offsets[0]


def by_numpy(values, op, kernel, pad=0):
    padded = np.pad(values, pad)
    windows = [reference.sliding(n, kernel, kernel, 1, (0, 0), False) for n in padded.shape]
    result = np.full([len(axis) for axis in windows], np.nan)
    for y, x in np.ndindex(result.shape):
        cells = padded[y * kernel : (y + 1) * kernel, x * kernel : (x + 1) * kernel].ravel()
        if not np.isnan(cells).all():
            result[y, x] = BY_NUMPY[op](cells[~np.isnan(cells)])
    return result


def random_file(random, name):
    dtype, marker = random.choice(["uint8", "int16", "int32", "float32"]), random.choice([None, 0, 7, 255])
    stored = (noise((8, 12), seed=random.randrange(99)) % random.choice([3, 9, 255])).astype(dtype)
    if marker is not None:
        stored[:4, :4] = stored[5, ::3] = marker
    factor = random.choice([1.0, 0.25, -0.5])
    save(name, stored, factor, random.choice([0.0, -20.0, 270.0]), marker)
    return abs(factor)


@given(randoms)
def test_a_result_stands_for_the_physical_values(random):
    suffix, op, kernel = random.choice([".tif", ".zarr"]), random.choice(list(BY_NUMPY)), random.choice([2, 4])
    step, flags = random_file(random, f"x{suffix}"), random.choice(["", "--dtype float64", "--dtype float32"])
    values = physical(f"x{suffix}")
    pad = int(random.random() < 0.3 and not np.isnan(values).any())
    done = run(f"{op} x{suffix} -k {kernel} -p {pad} --pad-mode zero {flags} -o y{suffix} -f --json")
    if done.status:
        assert op == "lp" and "--dtype" in done.records[0]["error"]
    elif "will look missing" not in str(record := done.records[0]):
        rounding = step * 0.501 if "int" in record["output_dtype"] else 1e-3
        got, want = physical(f"y{suffix}"), by_numpy(values, op, kernel, pad)
        if not (pad and "nodata" in record):  # Padding that equals the nodata value is left out.
            np.testing.assert_allclose(got, want, 1e-6, rounding)
        assert record["op"] == op.split()[0]
    else:  # Only where the result has no room for another marker.
        assert "int" in record["output_dtype"] or record["dtype"] == "float32"


@given(randoms)
def test_every_level_of_a_pyramid_does_too(random):
    op, step = random.choice(["max", "min", "avg", "sum", "median"]), random_file(random, "x.tif")
    record = answer(f"pyramid x.tif --op {op} --levels 3 {random.choice(['', '--dtype float32'])} -o y.tif")
    if "will look missing" not in str(record):
        values, rounding = physical("x.tif"), step * 0.501 if "int" in record["output_dtype"] else 1e-3
        np.testing.assert_allclose(physical("y.tif"), values, 1e-6)
        first, second = (physical("y.tif", overview_level=level) for level in (0, 1))
        np.testing.assert_allclose(first, by_numpy(values, op, 2), 1e-6, rounding)
        want = by_numpy(first, op, 2) if op == "median" else by_numpy(values, op, 4)
        np.testing.assert_allclose(second, want, 1e-6, rounding)


@pytest.mark.parametrize("op", ["max", "sum", "std"])
@pytest.mark.parametrize("chunks", [None, 3])
def test_coarsen_takes_packed_values_as_the_command_does(op, chunks):
    save("x.zarr", np.int16([[1, 2, 0, 0], [0, 5, 0, 0]]), -0.5, 270.0, 0)
    packed = xarray.open_dataset("x.zarr", engine="zarr", mask_and_scale=False, chunks=chunks).v
    got = xarray.decode_cf(poolcli.coarsen(packed, op, 2).to_dataset()).v
    np.testing.assert_allclose(got, by_numpy(physical("x.zarr"), op, 2), 1e-6)


def test_bands_with_their_own_scales_and_boxes_under_a_negative_one():
    save_raster("x.tif", np.uint8([[[1, 2]], [[3, 4]]]))
    with rasterio.open("x.tif", "r+") as raster:
        raster.scales = [-1, 10]
    assert pooled("avg x.tif --global --axes C").ravel().tolist() == [14.5, 19]
    assert pooled("max x.tif --global").ravel().tolist() == [-1, 40]
    assert pooled("roi x.tif --box 0,0,1,0 --size 1 --method pool").ravel().tolist() == [-1, 40]


def test_a_calibrated_imagej_picture_becomes_physical_in_floats():
    tifffile.imwrite("x.tif", np.uint16([[1, 2], [3, 4]]), imagej=True, metadata={"cf": 0, "c0": -1000, "c1": 2})
    succeed("avg x.tif -k 2 --dtype float32 -o y.tif")
    assert tifffile.imread("y.tif").item() == -995


@pytest.mark.parametrize(
    ("values", "flags", "want"),
    [
        (np.float32([[-3.4e38, 1]]), "--nodata=-3.4e38 --dtype float64", [None, 1]),
        (np.float16([[-9999, 1]]), "--nodata=-9999", [None, 1]),
        (np.float32([[np.nan, 1]]), "--nan ignore --nodata 0 --dtype uint8", [None, 1]),
    ],
)
def test_a_missing_cell_stays_missing_in_another_dtype(values, flags, want):
    np.save("x.npy", values)
    for command in ("pyramid --levels 2", "max -k 1" + " --dtype float32" * ("dtype" not in flags)):
        succeed(f"{command} x.npy {flags} -o y.tif")
        with warnings.catch_warnings(action="ignore"), rasterio.open("y.tif") as raster:
            assert raster.read(1, masked=True).tolist() == [want]


def test_a_cell_of_level_0_that_rounds_to_nodata_stays_valid():
    save_raster("x.tif", np.float32([[0.3, 5], [5, 0]]), nodata=0)
    succeed("pyramid x.tif --dtype uint8 --levels 2 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert raster.read(1, masked=True).tolist() == [[0, 5], [5, None]]
