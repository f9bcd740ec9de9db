"""Two laws that hold for any file: every way in gives the same values, and nothing is made up.

Each input is written by its format's own library, and each result is read by it.
"""

import csv
import warnings
from pathlib import Path
from typing import NamedTuple

import h5py
import mrcfile
import netCDF4
import nibabel
import numpy as np
import pytest
import rasterio
import xarray
import zarr
from astropy.io import fits
from hypothesis import given

import poolcli

from strategies import randoms
from support import run, save_raster, succeed

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore::poolcli.PoolWarning", "ignore::rasterio.errors.NotGeoreferencedWarning"
)
SIDE = 4  # Of a window. An input is 2 by 3 windows.
SHAPE = (2 * SIDE, 3 * SIDE)
BY_NUMPY = {
    "avg": np.nanmean,
    "sum": np.nansum,
    "max": np.nanmax,
    "min": np.nanmin,
    "median": np.nanmedian,
    "std": np.nanstd,
}


class Stored(NamedTuple):
    numbers: np.ndarray
    factor: float
    offset: float
    marker: float | None
    is_missing: np.ndarray

    @property
    def physical(self):
        return np.where(self.is_missing, np.nan, self.numbers.astype(float) * self.factor + self.offset)

    @property
    def packing(self):
        is_packed = (self.factor, self.offset) != (1, 0)
        return {"scale_factor": float(self.factor), "add_offset": float(self.offset)} if is_packed else {}


def draw(random, choices=None):
    """Numbers from `choices` or at random, with a scale, and missing cells that fill one window."""
    dtype = random.choice(["uint8", "int16", "uint16", "int32", "float32", "float64"])
    rng = np.random.default_rng(random.getrandbits(32))
    marker = random.choice([None, 0, 100, 255])
    usable = [number for number in choices or range(0 if dtype[0] == "u" else -40, 60) if number != marker]
    numbers = rng.choice(usable, SHAPE).astype(dtype)
    is_missing = np.zeros(SHAPE, bool)
    if marker is not None:
        is_missing = rng.random(SHAPE) < 0.2
        is_missing[:SIDE, :SIDE] = True
        numbers[is_missing] = marker
    factor, offset = random.choice([(1, 0), (1, 0), (0.25, 0), (0.01, 273.15), (-2, 5), (3, -7)])
    return Stored(numbers, factor, offset, marker, is_missing)


def as_variable(stored):
    fill = {} if stored.marker is None else {"_FillValue": stored.numbers.dtype.type(stored.marker)}
    places = {
        "lat": ("lat", 0.01 * np.arange(SHAPE[0])[::-1], {"units": "degrees_north"}),
        "lon": ("lon", 0.01 * np.arange(SHAPE[1]), {"units": "degrees_east"}),
    }
    return xarray.DataArray(stored.numbers, places, ("lat", "lon"), "v", stored.packing | fill)


def save(random, stored):
    """The words that name the input."""
    container = random.choice(["tif", "masked", "nc", "dataset", "zarr"])
    if container in ("tif", "masked"):
        is_masked = container == "masked" and stored.marker is not None
        valid = ~stored.is_missing if is_masked else None
        save_raster("x.tif", stored.numbers, valid, nodata=None if is_masked else stored.marker)
        with rasterio.open("x.tif", "r+") as raster:
            raster.scales, raster.offsets = [stored.factor], [stored.offset]
        return "x.tif"
    variable = as_variable(stored)
    if container == "zarr":
        variable.to_dataset().to_zarr("x.zarr", mode="w", zarr_format=2)
        return "x.zarr"
    if container == "nc":
        variable.to_netcdf("x.nc")
        return "x.nc"
    xarray.Dataset({"v": variable, "other": variable}).to_netcdf("x.nc")
    return "x.nc --key v"


class Read(NamedTuple):
    values: np.ndarray
    step: float  # Of the stored numbers. It is 0 for floats.
    knows_missing: bool = True


def _step(dtype, factor=1):
    return 0 if np.dtype(dtype).kind == "f" else abs(factor)


def by_gdal(path, **more):
    with rasterio.open(path) as raster:
        scales, offsets = raster.scales, raster.offsets
    with rasterio.open(path, **more) as raster:
        numbers = raster.read(1, masked=True)
    return Read((numbers.astype(float) * scales[0] + offsets[0]).filled(np.nan), _step(numbers.dtype, scales[0]))


def by_netcdf(path):
    with netCDF4.Dataset(path) as file:
        variable = next(variable for variable in file.variables.values() if variable.ndim >= 2)
        step = _step(variable.dtype, getattr(variable, "scale_factor", 1))
        return Read(np.ma.filled(variable[...].astype(float), np.nan), step)


def by_zarr(path):
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group) and "v" in node:
        variable = xarray.load_dataset(path, engine="zarr").v
        return Read(variable.values, _step(node["v"].dtype, variable.encoding.get("scale_factor", 1)))
    array = node if isinstance(node, zarr.Array) else node["0"]
    read = _bare(array[...])
    if "_FillValue" not in array.attrs:
        return read
    return Read(np.where(read.values == array.fill_value, np.nan, read.values), read.step)


def by_h5py(path):
    with h5py.File(path) as file:
        array = next(array for array in file.values() if array.ndim >= 2)
        factor, offset = (np.ravel(array.attrs.get(*pair))[0] for pair in (("scale_factor", 1), ("add_offset", 0)))
        values = np.where(array[...] == array.attrs.get("_FillValue"), np.nan, array[...] * float(factor) + offset)
        return Read(values, _step(array.dtype, factor), "_FillValue" in array.attrs or array.dtype.kind == "f")


def by_nibabel(path):
    image = nibabel.load(path)
    step = _step(image.get_data_dtype(), image.dataobj.slope)
    return Read(image.get_fdata().squeeze().T, step, not step)


def by_astropy(path):
    with fits.open(path, do_not_scale_image_data=True) as file:
        header, numbers = file[0].header, file[0].data
        factor = header.get("BSCALE", 1)
        values = np.where(numbers == header.get("BLANK"), np.nan, numbers * float(factor) + header.get("BZERO", 0))
        return Read(values, _step(numbers.dtype, factor), "BLANK" in header or numbers.dtype.kind == "f")


def _bare(values):
    return Read(values.astype(float), _step(values.dtype), values.dtype.kind == "f")


def by_text(path):
    return Read(np.loadtxt(path, delimiter=",", ndmin=2), "." not in Path(path).read_text())


READERS = {
    "tif": by_gdal,
    "nc": by_netcdf,
    "zarr": by_zarr,
    "h5": by_h5py,
    "nii": by_nibabel,
    "fits": by_astropy,
    "mrc": lambda path: _bare(mrcfile.read(path)),
    "npy": lambda path: _bare(np.load(path)),
    "csv": by_text,
}


def windows_of(values):
    return values.reshape(2, SIDE, 3, SIDE).swapaxes(1, 2).reshape(2, 3, -1)


def expected_of(op, physical):
    cells = windows_of(physical)
    with warnings.catch_warnings(action="ignore"):  # Of windows without a cell.
        return np.where(np.isnan(cells).all(-1), np.nan, BY_NUMPY[op](cells, axis=-1))


def assert_agrees(read, expected, way):
    values = np.reshape(read.values, expected.shape)
    judged = read.knows_missing | ~np.isnan(expected)
    np.testing.assert_allclose(values[judged], expected[judged], 1e-5, 0.501 * read.step + 1e-4, err_msg=way)


def in_some_format(random, call):
    suffix = random.choice(list(READERS))
    succeed(f"{call} -o y.{suffix}")
    return READERS[suffix](f"y.{suffix}"), f"y.{suffix}"


@given(randoms)
def test_every_way_agrees(random):
    stored, op = draw(random), random.choice(list(BY_NUMPY))
    expected, name = expected_of(op, stored.physical), save(random, stored)
    zones = np.arange(1, 7).reshape(2, 3).repeat(SIDE, 0).repeat(SIDE, 1)

    read, result = in_some_format(random, f"{op} {name} -k {SIDE}")
    assert_agrees(read, expected, f"{name} to {result}")
    if read.knows_missing and not result.endswith((".csv", ".mrc", ".nii")):  # Those change the dtype or the axes.
        verdict = run(f"check {name} {result} --op {op} -k {SIDE}")
        # A coarse packing leaves it inconclusive.
        assert verdict.status == 0 or "no value is out of tolerance" in verdict.out, verdict.out + verdict.err

    np.save("zones.npy", zones)
    rows = csv.DictReader(succeed(f"zonal {name} --labels zones.npy --stats {op}").out.splitlines())
    assert_agrees(Read(np.array([float(row[op] or "nan") for row in rows]), 0), expected, "zonal")

    if op in ("avg", "sum", "max", "min"):
        wide = "--dtype float64" if op == "sum" else ""  # OME-TIFF has no int64.
        succeed(f"pyramid {name} --op {op} {wide} --levels 3 -o levels.tif")
        assert_agrees(by_gdal("levels.tif", overview_level=1), expected, "pyramid")
    if op in ("avg", "max"):
        box = (
            f"--box {SIDE},0,{2 * SIDE},{SIDE}"
            if op == "avg"
            else f"--box {SIDE},0,{2 * SIDE - 1},{SIDE - 1} --method pool"
        )
        read, result = in_some_format(random, f"roi {name} {box} --size 1")
        assert_agrees(read, expected[:1, 1:2], f"roi to {result}")

    variable = as_variable(stored)
    for data in (variable, variable.chunk(3), xarray.decode_cf(variable.to_dataset()).v):
        raw = poolcli.coarsen(data, op, SIDE).compute()
        step = _step(raw.dtype, raw.attrs.get("scale_factor", 1))
        assert_agrees(Read(xarray.decode_cf(raw.to_dataset()).v.values, step), expected, "coarsen")
        assert_agrees(_bare(poolcli.pool(data, op, SIDE)), expected, "pool")
        assert_agrees(Read(poolcli.zonal(data, zones, [op])[op], 0), expected, "the function zonal")
    masked = poolcli.pool(np.ma.masked_invalid(stored.physical), op, SIDE)
    assert_agrees(Read(masked.filled(np.nan), 0), expected, "a masked array")


def some_windows(random):
    return random.choice(["-k 2", "-k 3", "-k 5", "-k 3 -s 2 -p 1", "-k 3 -s 1 -p same", "--size 3x5", "--global"])


def valid_cells(read):
    return read.values[~np.isnan(read.values)]


@given(randoms)
def test_a_constant_stays_that_constant(random):
    stored = draw(random, [random.choice([1, 37])])
    op = random.choice(["avg", "max", "min", "median", "mode", "percentile --percent 30"])
    read, result = in_some_format(random, f"{op} {save(random, stored)} {some_windows(random)}")
    cells = valid_cells(read)
    if not read.knows_missing:
        cells = cells[cells != stored.marker] if stored.is_missing.any() and not stored.packing else cells
        cells = cells[cells != 0]  # What lies under a mask that the format lacks.
    assert cells.size
    np.testing.assert_allclose(cells, np.nanmax(stored.physical), 1e-6, err_msg=result)


@given(randoms)
def test_labels_stay_among_those_of_the_input(random):
    stored = draw(random, [1, 2, 17, 40])
    read, result = in_some_format(random, f"mode {save(random, stored)} {some_windows(random)}")
    labels = np.unique(stored.physical[~stored.is_missing])
    if not read.knows_missing:
        labels = np.append(labels, [stored.marker or 0, 0])
    distances = np.abs(valid_cells(read)[:, None] - labels).min(axis=1)
    assert distances.size
    assert distances.max() < 1e-4, result


@given(randoms)
def test_the_sums_of_a_map_keep_its_total(random):
    stored = draw(random)
    windows = random.choice(["-k 2", "-k 3", "-k 5x7", "--size 3x5", "--global"])
    read, result = in_some_format(random, f"sum {save(random, stored)} {windows}")
    if read.knows_missing or not stored.is_missing.any():
        np.testing.assert_allclose(np.nansum(read.values), np.nansum(stored.physical), 1e-5, 1e-2, err_msg=result)
