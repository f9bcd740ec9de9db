"""FILE:KEY, wherever a file is read."""

import ntpath
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import poolcli
from poolcli.base.keys import split_key

from support import IS_WINDOWS, answer, assert_same, blocks, files, noise, pooled, refuse, succeed

X = noise((4, 6), "float32")
HALF = blocks(X).max((1, 3))
MASK = np.arange(24).reshape(4, 6) % 3 > 0


@pytest.fixture(autouse=True)
def archive(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, half=HALF, mask=MASK, zones=MASK + 1, found=[[0, 0, 2, 2]])


def test_inputs_weights_labels_and_boxes():
    assert answer("max a.npz:x -k 2 --key mask -o y.npy")["key"] == "x"
    assert_same(np.load("y.npy"), HALF)
    np.testing.assert_allclose(pooled("avg a.npz:x --global --weights a.npz:mask"), [[X[MASK].mean()]], rtol=1e-5)
    (record,) = poolcli.files.zonal("a.npz:x", Path("a.npz:zones"), "max")
    assert record.table["max"].tolist() == [X[~MASK].max(), X[MASK].max()]
    assert_same(pooled("roi a.npz:x --boxes a.npz:found").squeeze(), X[:2, :2])


def test_questions():
    succeed("check a.npz:x a.npz:half --op max -k 2")
    assert "max -k 2" in succeed("explain a.npz:x a.npz:half").out
    assert answer("info a.npz:half")["shape"] == [2, 3]
    assert answer("shape a.npz:x -k 2")["output_shape"] == [2, 3]


def test_a_grid():
    def axis(name, count, unit):
        return name, (np.arange(count) + 0.5) * 12 / count, {"units": f"degrees_{unit}"}

    coordinates = {"lat": axis("lat", 4, "north"), "lon": axis("lon", 6, "east")}
    coordinates |= {"y": axis("y", 2, "north"), "x": axis("x", 3, "east")}
    xarray.Dataset({"fine": (("lat", "lon"), X), "coarse": (("y", "x"), HALF)}, coordinates).to_netcdf("d.nc")
    assert_same(pooled("max d.nc:fine --grid d.nc:coarse"), HALF)


@pytest.mark.parametrize(
    "line",
    [
        "avg a.npz:x -k 2 --weights {} -o y.npy",
        "zonal a.npz:x --labels {}",
        "roi a.npz:x --boxes {} -o y.npy",
        "check a.npz:x {} --op max -k 2",
        "explain a.npz:x {}",
    ],
)
def test_the_advice_is_a_key_that_reaches_the_file(line):
    for word in ("a.npz", "a.npz:other"):
        assert "--key" not in refuse(line.format(word), "a.npz:x; it has x, half", status=(1, 2)).err
    np.save("one.npy", X)
    refuse(line.format("one.npy:x"), "holds only one", status=(1, 2))


def test_results_are_named_after_the_file():
    Path("runs").mkdir()
    shutil.copy("a.npz", "runs/b.npz")
    succeed("max runs:x -k 2 -o folder/")
    succeed("max *.npz:x -k 2 -o pattern/")
    succeed("max a.npz:x a.npz:half -k 2 -o both/")
    assert [files(name) for name in ("folder", "pattern", "both")] == [["b.npz"], ["a.npz"], ["a_half.npz", "a_x.npz"]]
    assert_same(np.load("both/a_x.npz")["x"], HALF)
    assert_same(pooled("max a.npz:zones a.npz:mask --stack N -k 1 --dtype int64")[0], MASK + 1)


@pytest.mark.parametrize(
    "line", ["max a.npz:x -k 2", "avg x.npy -k 2 --weights a.npz:mask", "roi x.npy --boxes a.npz:found"]
)
def test_the_file_of_a_key_is_never_replaced(line):
    np.save("x.npy", X)
    refuse(f"{line} -o a.npz -f", "is an input", status=2)


def test_colons_in_names_and_keys():
    with h5py.File("g.h5", "w") as file:
        file["layer/kernel:0"], file["other"] = X, HALF
    assert_same(pooled("max g.h5:layer/kernel:0 -k 2"), HALF)
    if not IS_WINDOWS:
        shutil.copy("a.npz", "12:30.npz")
        assert_same(pooled("max 12:30.npz:x -k 2"), HALF)
        with open("a.npz:x", "wb") as file:
            np.save(file, -X)
        assert_same(pooled("min a.npz:x -k 2"), -HALF)


def test_a_drive_letter_is_no_file(monkeypatch):
    monkeypatch.setattr(os.path, "splitdrive", ntpath.splitdrive)
    exists = {"C", r"C:\a.npz"}.__contains__
    assert split_key(r"C:\a.npz:x", exists) == (r"C:\a.npz", "x")
    assert split_key(r"C:\b.npz", exists) == (r"C:\b.npz", None)
