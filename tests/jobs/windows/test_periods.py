"""Windows that follow a calendar, judged by xarray and CDO."""

import numpy as np
import pytest
import xarray
from hypothesis import given, settings

import poolcli

from strategies import randoms
from support import answer, noise, pooled, program, refuse, succeed

FREQUENCIES = {"day": "D", "month": "MS", "season": "QS-DEC", "year": "YS"}
BY_XARRAY = {"avg": "mean", "sum": "sum", "max": "max", "median": "median", "std": "std", "count": "count"}


def save_series(start, count, step="D", calendar="standard", side=2):
    time = xarray.date_range(start, periods=count, freq=step, calendar=calendar, use_cftime=True)
    values = noise((count, side, side), "float64")
    values[1::7, 0, 0] = np.nan
    axes = {
        "time": time,
        "lat": ("lat", 0.001 * np.arange(side), {"units": "degrees_north"}),
        "lon": ("lon", 0.001 * np.arange(side), {"units": "degrees_east"}),
    }
    series = xarray.Dataset({"v": (("time", "lat", "lon"), values), "height": (("lat", "lon"), values[0])}, axes)
    series.to_netcdf("x.nc")
    return series


@settings(max_examples=settings().max_examples // 8)
@given(randoms)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_operation_follows_each_calendar(monkeypatch, random):
    monkeypatch.setattr("poolcli.jobs.windows.tiling.TILE_BYTES", random.choice([4096, 1 << 20]))
    word, op = random.choice(list(FREQUENCIES)), random.choice(list(BY_XARRAY))
    start, calendar = (
        f"2019-{random.randint(1, 12):02}-{random.randint(1, 28):02}",
        random.choice(["standard", "noleap", "360_day"]),
    )
    step, count = ("6h", 60) if word == "day" else ("D", random.randint(400, 800))
    series = save_series(start, count, step, calendar, random.choice([2, 12]))
    want = getattr(series.v.resample(time=FREQUENCIES[word]), BY_XARRAY[op])()
    succeed(f"{op} x.nc -k time={word} --ceil -o y.nc")
    got = xarray.load_dataset("y.nc", decode_times=xarray.coders.CFDatetimeCoder(use_cftime=True))
    np.testing.assert_allclose(np.nan_to_num(got.v), np.nan_to_num(want), atol=1e-9)
    assert got.time_bnds.values[:, 0].tolist() == want.time.values.tolist()
    lazy = poolcli.coarsen(series.v.chunk(time=50), op, {"time": word}, ceil=True)
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), got.v, atol=1e-9)


def test_monthly_means_of_large_fields_leave_out_gaps():
    series = save_series("2021-01-01", 90, side=40)
    series.v[:31, 3, 4] = np.nan
    series.to_netcdf("gaps.nc", encoding={"v": {"_FillValue": -9999.0}})
    succeed("avg gaps.nc -k time=month -o y.nc")
    np.testing.assert_allclose(xarray.load_dataset("y.nc").v, series.v.resample(time="MS").mean(), atol=1e-12)


def test_partial_periods_are_dropped_and_named():
    want = save_series("2021-01-01", 365).v.resample(time="QS-DEC").sum()
    (warning,) = answer("sum x.nc -k time=season -o y.nc")["warnings"]
    assert "2020-12-01 and 2021-12-01" in warning
    np.testing.assert_allclose(xarray.load_dataset("y.nc").v, want[1:-1])
    refuse("sum x.nc -k time=year,lat=month -o z.nc", "one axis", status=2)
    refuse("sum x.nc -k lat=month -o z.nc", "no dates")


@pytest.mark.parametrize(("word", "operator"), [("month", "ymonmean"), ("day", "ydaymean")])
def test_a_cycle_is_the_climatology_of_cdo(word, operator):
    series = save_series("2018-07-01", 1096)
    succeed(f"avg x.nc -k time={word} --cycle -o y.nc")
    program(f"cdo -s {operator} x.nc want.nc")
    got, want = xarray.load_dataset("y.nc"), xarray.load_dataset("want.nc")
    np.testing.assert_allclose(got.v, want.v)
    assert got.time.dt.month.values.tolist() == want.time.dt.month.values.tolist()
    assert got.time.attrs.get("climatology") and (np.diff(got.time.values) > np.timedelta64(0)).all()
    lazy = poolcli.coarsen(series.v.chunk(time=100), "avg", {"time": word}, cycle=True)
    np.testing.assert_allclose(lazy, want.v)


def test_months_count_by_their_days_beside_a_kernel_in_space():
    series = save_series("2019-01-01", 731).fillna(0)
    series.to_netcdf("x.nc")
    succeed("avg x.nc -k time=month -o months.nc")
    want = series.v.resample(time="YS").mean().mean(["lat", "lon"])
    np.testing.assert_allclose(pooled("avg months.nc --key v -k time=year,lat=2,lon=2").ravel(), want)
    months = poolcli.coarsen(series, "avg", {"time": "month"})
    years = poolcli.coarsen(months, "avg", {"time": "year", "lat": 2, "lon": 2})
    np.testing.assert_allclose(years.v.values.ravel(), want)
    assert years.time_bnds.dt.year.values.tolist() == [[2019, 2020], [2020, 2021]]


def test_an_absent_step_counts_as_missing():
    series = save_series("2021-01-01", 90).fillna(0)
    series.drop_isel(time=range(35, 50)).to_netcdf("x.nc")
    for op in ("avg", "max"):
        result = pooled(f"{op} x.nc --key v -k time=month --min-valid 0.8")
        assert np.isnan(result[:, 1, 1]).tolist() == [False, True, False]


def test_shape_knows_periods_and_the_other_commands_refuse_them():
    save_series("2021-01-01", 90)
    for key in ("", "--key v"):
        members = answer(f"shape x.nc {key} -k time=month,lat=2")["members"]
        assert members[0]["output_shape"] == [3, 1, 2]
    refuse("shape 90x2x2 --layout TYX -k T=month", "no dates")
    refuse("pyramid x.nc --key v -k time=month,lat=2,lon=2 -o y.zarr", "calendar", status=2)
    refuse("avg x.nc -k time=months -o y.nc", "month", status=2)
