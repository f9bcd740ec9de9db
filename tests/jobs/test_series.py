"""Files that are stacked by their dates and places."""

import shutil
import subprocess
from itertools import permutations
from pathlib import Path

import nibabel
import numpy as np
import pytest
import xarray as xr
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings

from strategies import randoms
from support import assert_same, noise, refuse, save_raster, succeed

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 2.0, "CRPIX2": 3.0, "CRVAL1": 10.0, "CRVAL2": 20.0}
SKY |= {"CDELT1": -1e-3, "CDELT2": 1e-3}
LEFTWARD = np.array([[-2.0, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])


def series(steps=12, calendar="standard"):
    edges = xr.date_range("2021-02-25", periods=steps + 1, calendar=calendar, use_cftime=True).values
    values = np.random.default_rng(0).uniform(250, 300, (2, steps, 3, 3)).astype("float32")
    variables = {
        "tas": (("time", "lat", "lon"), values[0], {"units": "K"}),
        "pr": (("time", "lat", "lon"), values[1]),
        "height": (("lat", "lon"), values[0, 0]),
        "time_bnds": (("time", "bnds"), np.stack([edges[:-1], edges[1:]], 1)),
    }
    places = {
        "time": ("time", edges[:-1], {"bounds": "time_bnds"}),
        "lat": ("lat", [0.0, 1, 2], {"units": "degrees_north"}),
        "lon": ("lon", [5.0, 6, 7], {"units": "degrees_east"}),
    }
    return xr.Dataset(variables, places)


def save(data, path, units="days since 2021-01-01", **encoding):
    data = data.copy()
    data.time.encoding = {"units": units, "dtype": "float64"}
    if path.endswith(".zarr"):
        data.to_zarr(path, encoding=encoding, consolidated=False)
    else:
        data.to_netcdf(path, encoding=encoding)


def load(path):
    return xr.load_dataset(path, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))


@settings(max_examples=12)
@given(randoms)
def test_how_a_series_is_cut_and_stored_does_not_matter(random):
    whole = series(calendar=random.choice(["standard", "noleap", "360_day"]))
    owners = sorted(random.randrange(3) for _ in range(12))
    if random.random() < 0.3:
        random.shuffle(owners)
    names = []
    for owner in set(owners):
        part = whole.isel(time=np.flatnonzero(np.equal(owners, owner)))
        if owner != owners[0]:
            part = part.isel(lat=slice(None, None, random.choice([1, -1])))
            part = part.transpose(*random.sample(["time", "lat", "lon"], 3), "bnds")
        names.append(f"{random.randrange(10**6)}x{owner}.{random.choice(['nc', 'nc', 'zarr'])}")
        units = f"{random.choice(['days', 'hours'])} since {random.choice(['1850-01-01', '2021-03-01 06:00'])}"
        save(part, names[-1], units, pr={"_FillValue": random.choice([-1.0, 1e20])})
    succeed(f"max {' '.join(names)} --stack T -k time=3 -o y.nc --max-memory", random.choice(["1G", "20kB"]))
    result = load("y.nc")
    for name in ("tas", "pr"):
        assert_same(result[name].values, whole[name].coarsen(time=3).max().values)
    assert_same(result.height.values, whole.height.values)
    assert result.time_bnds.values.tolist() == whole.time_bnds.values.reshape(4, 6)[:, [0, -1]].tolist()


@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
@pytest.mark.parametrize("flags", ["", "--key tas", "--cluster local -j 2"])
def test_a_series_agrees_with_cdo(flags):
    whole = series().drop_vars("height")
    save(whole.isel(time=slice(5)), "b.nc")
    save(whole.isel(time=slice(5, None)), "a.nc", "hours since 2021-03-02")
    assert not succeed(f"avg '?.nc' --stack T -k time=4 -o ours.nc {flags}").err
    subprocess.run("cdo -s timselmean,4 -mergetime a.nc b.nc theirs.nc".split(), check=True, capture_output=True)
    ours, theirs = load("ours.nc"), load("theirs.nc")
    np.testing.assert_allclose(ours.tas, theirs.tas, 1e-6)
    assert ours.time_bnds.values.tolist() == theirs.time_bnds.values.tolist()


def test_files_that_are_packed_differently_give_physical_values():
    whole = series(4)
    whole.tas[1:3, 0, 0] = np.nan
    for name, start, factor, fill in (("a.nc", 0, 0.01, -32768), ("b.nc", 2, 0.5, 999)):
        packing = {"dtype": "int16", "scale_factor": factor, "add_offset": 270 + start, "_FillValue": fill}
        part = whole.isel(time=slice(start, start + 2))
        save(part.assign_attrs(title="T", id=name, time_coverage_start=name, time_coverage_end=name), name, tas=packing)
    succeed("max a.nc b.nc --stack T -k time=1 -o y.nc")
    result = load("y.nc")
    np.testing.assert_allclose(result.tas, np.concatenate([load("a.nc").tas, load("b.nc").tas]))
    assert result.attrs == {"title": "T", "time_coverage_start": "a.nc", "time_coverage_end": "b.nc"}


def test_files_of_one_date_each_are_ordered_by_it():
    whole = series(4)
    for step, name in enumerate("dbca"):
        save(whole.isel(time=step), f"{name}.nc", f"days since 2021-01-0{step + 1}")
    succeed("max '?.nc' --stack T -k time=2 -o out.nc")
    assert_same(load("out.nc").pr.values, whole.pr.coarsen(time=2).max().values)
    assert load("out.nc").time_bnds.values.tolist() == whole.time_bnds.values.reshape(2, 4)[:, [0, -1]].tolist()


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: series(3).isel(time=[1, 2]), "in both a.nc and b.nc"),
        (lambda: series(3, "noleap").isel(time=[2]), "its calendar is noleap"),
        (lambda: series(3).isel(time=[2]).assign_coords(lon=[6.0, 7, 8]), "other values of the coordinate lon"),
        (lambda: series(3).isel(time=[2]).assign(tas=lambda data: data.tas.assign_attrs(units="degC")), "in degC"),
        (lambda: series(3).isel(time=[2]).drop_vars("tas"), "lacks the variable tas"),
    ],
)
def test_a_file_that_does_not_continue_the_series_is_named(other, words):
    save(series(2), "a.nc")
    save(other(), "b.nc")
    refuse("max a.nc b.nc --stack T -k time=2 -o y.nc", "b.nc", words)
    if "tas" in words or "degC" in words:
        succeed("max a.nc b.nc --stack T -k time=2 --key pr -o y.nc")


@pytest.mark.parametrize(
    ("names", "dates"),
    [
        ("S2B_20200103 S2A_20200108 S2B_20200113", "2020-01-03 2020-01-08 2020-01-13"),
        ("LC09_20191231_20220505 LC08_20200108_20200823", "2019-12-31 2020-01-08"),
        ("b_2020-01-03T0630 a_2020-01-03T1800", "2020-01-03T06:30 2020-01-03T18:00"),
        ("b_20200103_0600 a_20200103_1200 a_20200104_0000", "2020-01-03T06 2020-01-03T12 2020-01-04"),
        ("MYD.A2020366.h18v04.2021100123456 MOD.A2021008.h18v04.2021050123456", "2020-12-31 2021-01-08"),
        ("rain.2019.12 rain.2020.01", "2019-12-01 2020-01-01"),
        ("run_20200103_0001 run_20200103_0002", ""),
    ],
)
def test_names_give_the_order_and_the_dates(names, dates):
    for place, name in enumerate(names.split()):
        save_raster(f"{name}.tif", np.full((2, 2), place, "uint8"))
    succeed("max '*.tif' --stack T -k T=1 -o y.nc")
    result = xr.load_dataset("y.nc")
    assert result["values"].values[:, 0, 0].tolist() == list(range(len(names.split())))
    assert list(result.time.values if "time" in result else []) == list(np.array(dates.split(), "datetime64[ns]"))


def test_two_files_of_one_date_are_refused():
    for name in ("a_20200101", "b_20200101", "a_20200102"):
        np.save(f"{name}.npy", np.ones((2, 2)))
    refuse("max . --stack T -k 2 -o y.tif", "a_20200101.npy and", "b_20200101.npy", "--keep-order")
    succeed("max . --stack T -k 2 --keep-order -o y.tif")


def save_scan(path, affine):
    image = nibabel.Nifti1Image(noise((4, 4, 4), "float32"), affine)
    image.header["descrip"] = path
    nibabel.save(image, path)


def test_scans_keep_their_common_affine_and_others_are_refused():
    save_scan("a.nii", LEFTWARD)
    save_scan("b.nii", LEFTWARD)
    assert not succeed("avg a.nii b.nii --stack T -k T=2 -o y.nii").err
    np.testing.assert_allclose(nibabel.load("y.nii").affine, LEFTWARD)
    flipped, moved = LEFTWARD * [-1, 1, 1, 1], LEFTWARD + np.eye(4, k=3)
    tilted = LEFTWARD + np.diag([0.01, 0, 0], 1)
    for affine, words in ((flipped, "flipped"), (tilted, "orientation"), (moved, "position")):
        save_scan("b.nii", affine)
        refuse("avg a.nii b.nii --stack T -k T=2 -o z.nii", "b.nii does not fit", words, "--stack N")
    succeed("avg a.nii b.nii --stack N --global --axes N -o z.npy")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_scan_that_is_stored_in_another_order_is_turned(order):
    values = noise((4, 6, 8), "float32")
    first = nibabel.Nifti1Image(values, LEFTWARD * [1, 1.5, 2, 1])
    nibabel.save(first, "a.nii")
    nibabel.save(first.as_reoriented(np.array([order, [-1, (-1) ** order[0], 1]]).T), "b.nii")
    assert not succeed("min a.nii b.nii --stack T -k T=2 -o y.nii --max-memory 2kB").err
    assert_same(np.asarray(nibabel.load("y.nii").dataobj)[..., 0], values)
    np.testing.assert_allclose(nibabel.load("y.nii").affine, first.affine)


def test_exposures_keep_the_cards_on_which_they_agree():
    for day in (1, 2):
        cards = fits.Header({**SKY, "OBJECT": "M31", "DATE-OBS": f"2020-01-0{day}"})
        fits.writeto(f"a{day}.fits", noise((4, 4), "float32"), cards)
    succeed("avg a1.fits a2.fits --stack Z -k 2x2x2 -o y.fits")
    result = fits.getheader("y.fits")
    assert (result["OBJECT"], result.get("DATE-OBS")) == ("M31", None)
    place = WCS(result, naxis=2).pixel_to_world_values(0, 0)
    np.testing.assert_allclose(place, WCS(fits.Header(SKY)).pixel_to_world_values(0.5, 0.5), 1e-10)
    Path("a2.fits").unlink()
    fits.writeto("a2.fits", noise((4, 4), "float32"), fits.Header({**SKY, "CRVAL1": 11.0}))
    refuse("avg a1.fits a2.fits --stack Z -k 2x2x2 -o z.fits", "a2.fits does not fit", "CRVAL1 is 11.0")
