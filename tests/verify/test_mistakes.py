"""`check` and `explain` draw on one list of mistakes, and judge by one comparison."""

import numpy as np
import pytest
import rasterio
import xarray
from PIL import Image

import poolcli
from poolcli.verify import mistakes
from poolcli.verify.mistakes import InExplain, Mistake, Rule, Topic

from support import answer, noise, run, succeed


def test_a_new_row_serves_both_commands():
    def clamp_from_above(_plan, _symptoms):
        yield Mistake(Topic.ACTIVATION, {"clamp": "-inf:0.5"}, "the results stop at a half")

    x = noise((1, 2, 8, 8), "float32")
    x[:, 1] += 1
    y = x.mean((2, 3), keepdims=True).clip(max=0.5)
    assert not poolcli.check(x, y, "avg", size=1, layout="NCHW").causes
    assert not poolcli.explain(x, y, layout="NCHW").matches
    mistakes.RULES.append(Rule(clamp_from_above, InExplain.COMBINED))
    try:
        assert poolcli.check(x, y, "avg", size=1, layout="NCHW").causes[0].startswith("the results stop at a half")
        assert "--clamp" in poolcli.explain(x, y, layout="NCHW").matches[0].argv
    finally:
        mistakes.RULES.pop()


@pytest.mark.parametrize(
    ("dtype", "op", "window", "mistake", "flags"),
    [
        ("float32", "max", {"kernel": 3, "padding": 1}, {"pad_mode": "zero"}, "--pad-mode zero"),
        ("float32", "avg", {"size": 5}, {"split_cells": True}, "--split-cells"),
        ("int16", "avg", {"kernel": 2}, {"round": "floor"}, "--round floor"),
        ("float32", "avg", {"kernel": 2}, {"divisor": 3}, "--divisor 3"),
        ("float32", "avg", {"kernel": 2}, {"nan": "ignore"}, "--nan ignore"),
    ],
)
def test_both_commands_name_the_same_flags(dtype, op, window, mistake, flags):
    x = noise((1, 3, 14, 14), dtype)
    if op == "max":
        x -= 2
    if "nan" in mistake:
        x[..., ::4, ::4] = np.nan
    y = poolcli.pool(x, op, layout="NCHW", **window, **mistake)
    assert f"{flags} gives" in poolcli.check(x, y, op, layout="NCHW", **window).causes[0]
    assert flags in " ".join(poolcli.explain(x, y, layout="NCHW").matches[0].argv)


@pytest.mark.parametrize("cell", [-128, -120, 110, 127])
def test_an_overflow_comes_before_a_divisor_that_fits_by_chance(cell):
    x = np.full((1, 17, 18, 5), cell, "int8")
    y = np.rint(x.sum((1, 2), "int16", keepdims=True) / 306).astype("int8")
    (cause,) = poolcli.check(x, y, "avg", global_=True, like="tflite").causes
    assert "--accumulator int16" in cause


@pytest.mark.parametrize(("divisor", "is_named"), [(8, True), (23, True), (-9, False), (5000, False)])
def test_only_a_plausible_divisor_is_named(divisor, is_named):
    x = noise((1, 2, 3, 3), "float32")
    y = x.sum((2, 3), keepdims=True) / divisor
    assert bool(poolcli.check(x, y, "avg", 3, layout="NCHW").causes) == is_named


def test_both_commands_see_that_alpha_was_not_a_weight():
    Image.fromarray(noise((16, 20, 4))).save("a.png")
    succeed("avg a.png -k 2 --alpha channel -o b.png")
    (verdict,) = run("check a.png b.png --op avg -k 2 --json").records
    assert verdict["causes"] == ["the colours are not weighted by alpha: --alpha channel gives this output"]
    assert "--alpha channel" in " ".join(answer("explain a.png b.png")["matches"][0]["argv"])


def test_both_commands_see_float32_in_a_float64_output():
    x = noise((1, 3, 12, 12), "float64")
    y = poolcli.avg_pool(x, 3, layout="NCHW").astype("float32").astype("float64")
    assert "computed in float32" in poolcli.check(x, y, "avg", 3, layout="NCHW").causes[0]
    explanation = poolcli.explain(x, y)
    assert explanation.matches[0].argv[:3] == ["avg", "-k", "3"]
    assert "is a float32," in explanation.notes[-1]


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_both_commands_locate_the_same_damage(dtype):
    x = noise((1, 3, 12, 12), "int16").astype(dtype)
    y = poolcli.max_pool(x, 2, layout="NCHW")
    y[0, 1, 2, 3] += 7
    y[0, 2, 4, 1] -= 90
    verdict = poolcli.check(x, y, "max", 2, layout="NCHW")
    nearest = poolcli.explain(x, y, "max", 2, layout="NCHW").nearest
    assert (verdict.differing, verdict.max_error, verdict.worst.index) == (2, 90, [0, 2, 4, 1])
    assert (nearest.differing, nearest.max_error, nearest.at) == (2, 90, [0, 2, 4, 1])


def save_packed(name, stored, factor, offset, **attributes):
    attributes |= {"scale_factor": factor, "add_offset": offset}
    xarray.Dataset({"v": (("y", "x"), stored, attributes)}).to_netcdf(name)


@pytest.mark.parametrize("factor", [0.01, -0.01])
@pytest.mark.parametrize("flags", ["avg -k 2", "max -k 3", "sum -k 2", "lp -k 2"])
def test_explain_matches_what_check_passes_on_a_packed_file(flags, factor):
    save_packed("x.nc", noise((12, 18), "int16") // 8, factor, 280.0)
    succeed(f"{flags} x.nc --key v -o y.nc")
    assert answer(f"check x.nc y.nc --key v --op {flags}")["ok"]
    assert answer("explain x.nc y.nc --key v")["matches"][0]["argv"][:3] == flags.split()


@pytest.mark.parametrize("is_declared", [True, False])
def test_explain_finds_a_mean_of_physical_values(is_declared):
    stored = noise((12, 18), "int16") // 8
    stored[::4, ::6] = -32767
    save_packed("x.nc", stored, 0.01, 280.0, **({"_FillValue": -32767} if is_declared else {}))
    physical = np.where(stored == -32767, np.nan, stored * 0.01 + 280)
    np.save("y.npy", np.nanmean(physical.reshape(6, 2, 9, 2), (1, 3)))
    record = answer("explain x.nc y.npy" + ("" if is_declared else " --nodata=-32767"))
    argv = record["matches"][0]["argv"]
    assert (argv[:3], "--nodata" in argv) == (["avg", "-k", "2"], not is_declared)
    assert "physical values" in record["notes"][-1]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_explain_allows_half_a_step_in_a_packed_output():
    x = noise((12, 18), "float64") + 280
    np.save("x.npy", x)
    stored = np.rint((x.reshape(6, 2, 9, 2).mean((1, 3)) - 280) / 0.001).astype("int16")
    with rasterio.open("y.tif", "w", "GTiff", 9, 6, 1, dtype="int16") as raster:
        raster.write(stored, 1)
        raster.scales = [0.001]
        raster.offsets = [280]
    record = answer("explain x.npy y.tif")
    assert (record["matches"][0]["argv"][:3], record["atol"]) == (["avg", "-k", "2"], 0.0005)
