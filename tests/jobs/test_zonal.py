"""`zonal`, against a plain loop and against SciPy."""

import csv
import io
import statistics
from pathlib import Path

import nibabel
import numpy as np
import pandas
import pytest
import rasterio
import tifffile
import xarray
from hypothesis import given, settings
from scipy import ndimage

import poolcli

from strategies import randoms
from support import ROOT, answer, noise, refuse, run, save_raster, succeed

BY_LOOP = {
    "count": len,
    "sum": sum,
    "avg": lambda cells: sum(cells) / len(cells),
    "std": statistics.pstdev,
    "min": min,
    "max": max,
    "median": statistics.median,
    "mode": lambda cells: min(statistics.multimode(cells)),
    "p30": lambda cells: np.percentile(np.array(cells, float), 30),
    "lp": lambda cells: sum(cell**2 for cell in cells) ** 0.5,
}


def rows_of(line):
    return list(csv.DictReader(io.StringIO(succeed(line).out)))


@settings(max_examples=settings().max_examples // 2)
@given(randoms)
def test_agreement_with_a_plain_loop(engine, random):
    dtype = random.choice(["uint8", "int8", "int16", "uint32", "int64", "uint64", "float32", "float64", "bool"])
    layout, seed = random.choice(["HW", "CHW", "HWC", "TZYX"]), random.randrange(99)
    sizes = {letter: random.randint(2, 6) for letter in layout}
    own = [letter for letter in layout if letter not in "CT"]
    values = noise(list(sizes.values()), dtype, seed)
    if random.random() < 0.4 and dtype != "bool":  # Far from zero, and with ties.
        values = (noise(values.shape, "uint8", seed) % 4).astype(dtype) + np.array(
            min(10**17, np.abs(values).max() // 2), dtype
        )
    names = random.choice([[0, 1, 2, 3], [-5, 0, 7, 2**40], [0.0, 1.0, 3e6, 5.0], [-(2**63), 0, 1, 2**63 - 1]])
    labels = np.array(names)[noise([sizes[letter] for letter in own], "uint8", seed) % 4]
    nodata = values.flat[0].item() if random.random() < 0.5 else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("poolcli.jobs.zonal.measuring._TILE_CELLS", 1)
        patch.setattr("poolcli.jobs.zonal.measuring._LEAST_CELLS", random.choice([1, 7, 9999]))
        patch.setattr("poolcli.jobs.zonal.measuring._FEW_BYTES", random.choice([0, 1 << 20]))
        table = poolcli.zonal(
            values, labels, list(BY_LOOP), layout=layout, nodata=None if nodata is None else nodata + 0
        )
    other = next((letter for letter in layout if letter not in own), None)
    planes = np.moveaxis(values, layout.index(other), 0) if other else [values]
    want = [(label, plane[labels == label].tolist()) for label in np.unique(labels) if label for plane in planes]
    assert table["label"].tolist() == [label for label, _ in want]
    for row, (_, cells) in enumerate(want):
        cells = [cell + 0 for cell in cells if cell != nodata]
        for name, function in BY_LOOP.items():
            got = table[name].tolist()[row]
            if not cells and name != "count":
                assert got is None or np.isnan(got)
            elif name in ("count", "min", "max", "mode") or (name == "sum" and "float" not in dtype):
                assert got == function(cells), name
            else:
                assert got == pytest.approx(function(cells), rel=1e-9, abs=1e-9), name


def test_scipy_agrees_on_the_sample():
    stack, masks = ROOT / "samples/stacks/cells.ome.tif", ROOT / "samples/masks/cells.ome.tif"
    record = answer(f"zonal {stack} --labels {masks} --stats avg,std,median -o t.csv --preview p.png")
    table, labels = pandas.read_csv("t.csv"), tifffile.imread(masks)
    assert list(table) == ["input", "label", "channel", "avg", "std", "median"] and record["output_shape"][0] == len(
        table
    )
    for values, name in zip(tifffile.imread(stack).swapaxes(0, 1), table.channel.unique(), strict=True):
        own = table[table.channel == name]
        for column, function in {
            "avg": ndimage.mean,
            "std": ndimage.standard_deviation,
            "median": ndimage.median,
        }.items():
            np.testing.assert_allclose(own[column], function(values.astype(float), labels, own.label))


def test_physical_values_missing_cells_weights_and_names():
    save_raster("x.tif", np.int16([[10, 30, -1], [20, 7, 7]]), nodata=-1)
    with rasterio.open("x.tif", "r+") as raster:
        raster.scales, raster.offsets = [-0.5], [100]
    save_raster("l.tif", np.uint8([[1, 1, 2], [1, 9, 0]]), nodata=9)
    names = "".join(f"<Category>{name}</Category>" for name in ("", "=1+1", "b"))
    Path("l.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand></PAMDataset>'
    )
    first, second = rows_of("zonal x.tif --labels l.tif --stats count,max,sum")
    assert list(first.values()) == ["x.tif", "1", "'=1+1", "3", "95.0", "270.0"]
    assert list(second.values()) == ["x.tif", "2", "b", "0", "", ""]
    np.save("w.npy", [[3, 1, 1], [0, 1, 1]])
    rows = rows_of("zonal x.tif --labels l.tif --stats avg --weights w.npy --background none")
    assert [row["avg"] for row in rows] == ["96.5", "92.5", ""]
    assert answer("zonal x.tif --labels l.tif")["table"]["count"] == [3, 0]


def test_nan_spreads_unless_it_is_ignored():
    values, labels = np.array([[1, np.nan, 3]]), [[1, 1, 2]]
    stats = ["avg", "min", "max", "median", "std"]
    assert all(
        np.isnan(column[0]) and column[1] >= 0 for column in list(poolcli.zonal(values, labels, stats).values())[1:]
    )
    assert poolcli.zonal(values, labels, stats, nan="ignore")["median"].tolist() == [1, 3]


def test_a_batch_gives_one_table_and_goes_on_after_a_failure():
    for folder in ("in", "masks"):
        Path(folder).mkdir()
        for value, name in enumerate("abc", 1):
            np.save(f"{folder}/{name}", np.full((2, 2), value))
    Path("masks/b.npy").unlink()
    assert run("zonal in --labels masks --stats sum -o t.tsv").status == 1
    table = pandas.read_csv("t.tsv", sep="\t", index_col="input")
    assert table[["label", "sum"]].dropna().values.tolist() == [[1, 4], [3, 12]]
    assert table.error.dropna().to_dict() == {str(Path("in/b.npy")): "masks has no labels with this file's name"}
    assert "error" not in succeed("zonal in --labels masks/a.npy").out
    records = poolcli.files.zonal("in", "masks/a.npy", "sum")
    assert [record.table["sum"].item() for record in records] == [4, 8, 12]


def test_labels_on_another_grid_are_refused_by_cause():
    save_raster("x.tif", noise((4, 4)))
    save_raster("moved.tif", noise((4, 4)))
    with rasterio.open("moved.tif", "r+") as raster:
        raster.transform *= rasterio.Affine.translation(9, 0)
    np.save("small.npy", np.ones((2, 4), int)), np.save("soft.npy", np.full((4, 4), 0.5))
    for name, words in {"moved.tif": "lie elsewhere", "small.npy": "shape", "soft.npy": "not whole numbers"}.items():
        refuse(f"zonal x.tif --labels {name} -o t.csv", words)
    for name, steps in {"a": [1, 1, 2], "bare": [1, 1, 1]}.items():
        nibabel.Nifti1Image(noise((4, 4, 4)), np.diag([*steps, 1])).to_filename(f"{name}.nii")
    refuse("zonal a.nii --labels bare.nii", "one affine is the identity")
    for name, step in {"a": 2, "b": 3}.items():
        tifffile.imwrite(
            f"{name}.ome.tif",
            noise((4, 4, 5)),
            metadata={"axes": "ZYX", "PhysicalSizeZ": step},
            photometric="minisblack",
        )
    refuse("zonal a.ome.tif --labels b.ome.tif", "another spacing on Z")
    with rasterio.open("moved.tif", "r+") as raster:
        raster.crs = "EPSG:3857"
    for command in ("zonal x.tif", "pyramid x.tif -o y.zarr"):
        refuse(f"{command} --labels moved.tif", "another coordinate system", "gdalwarp")
        for suffix in ("shp", "gpkg", "geojson"):
            refuse(f"{command} --labels districts.{suffix}", "gdal_rasterize", "exactextract")


def test_shares_count_by_weight_and_a_batch_has_all_classes():
    Path("in").mkdir()
    classes = {"a": noise((300, 300)) % 3 * 5, "b": noise((300, 300), seed=1) % 2 + 9}
    labels, weights = noise((300, 300), seed=2) % 3, noise((300, 300), seed=3)
    for name, values in {"in/a": classes["a"], "in/b": classes["b"], "l": labels, "w": weights}.items():
        np.save(f"{name}.npy", values)
    rows = rows_of("zonal in --labels l.npy --weights w.npy --stats shares,count --nodata 0 --max-memory 4M")
    assert list(rows[0]) == ["input", "label", "share_5", "share_9", "share_10", "count"]
    assert len(rows) == 4
    for row in rows:
        values = classes[Path(row["input"]).stem]
        cells = (labels == int(row["label"])) & (values > 0)
        for code in (5, 9, 10):
            assert float(row[f"share_{code}"]) == pytest.approx(
                np.average(values[cells] == code, weights=weights[cells])
            )
    succeed("zonal in/a.npy --labels l.npy --stats shares -o t.csv --preview p.png")
    np.save("soft.npy", noise((300, 300), "float32"))
    refuse("zonal soft.npy --labels l.npy --stats shares -o u.csv", "the classes are not whole numbers")


@pytest.mark.parametrize(
    ("unit", "calendar", "dates"),
    [
        ("days", "360_day", ["2021-02-28", "2021-02-29", "2021-02-30"]),
        ("hours", "standard", ["2021-02-28T00:00:00", "2021-02-28T01:00:00", "2021-02-28T02:00:00"]),
    ],
)
def test_dates_stand_beside_the_steps(unit, calendar, dates):
    time = ("time", [0, 1, 2], {"units": f"{unit} since 2021-02-28", "calendar": calendar})
    xarray.Dataset({"v": (("time", "y", "x"), noise((3, 2, 2)))}, {"time": time}).to_netcdf("x.nc")
    np.save("l.npy", np.ones((2, 2), "uint8"))
    rows = rows_of("zonal x.nc --labels l.npy --stats avg")
    assert list(rows[0])[-3:] == ["T", "date", "avg"]
    assert [row["date"] for row in rows] == dates
    assert poolcli.zonal(xarray.load_dataset("x.nc").v, np.load("l.npy"))["date"].tolist() == dates


@pytest.mark.parametrize("budget", ["4MB", "1GB"])
def test_frames_with_labels_of_their_own_and_unlabelled_tiles(engine, budget):
    values = noise((40, 3, 20, 20), "int16")
    labels = (noise((40, 20, 20)) % 3).astype("float32")
    labels[5:30] = -1
    np.save("x.npy", values)
    xarray.DataArray(labels, dims=("time", "y", "x"), attrs={"_FillValue": -1}).to_netcdf("l.nc")
    rows = rows_of(f"zonal x.npy --layout TCYX --labels l.nc --stats sum,median --max-memory {budget}")
    zones = [
        (label, frame, channel) for label in (1, 2) for frame in (*range(5), *range(30, 40)) for channel in range(3)
    ]
    assert [(int(row["label"]), int(row["T"]), int(row["channel"])) for row in rows] == zones
    for row, (label, frame, channel) in zip(rows, zones, strict=True):
        cells = values[frame, channel][labels[frame] == label]
        assert (int(row["sum"]), float(row["median"])) == (cells.sum(), np.median(cells))


def test_a_median_that_needs_too_much_memory_says_so():
    np.save("x.npy", noise((300, 300), "float64")), np.save("l.npy", np.ones((300, 300), "uint8"))
    succeed("zonal x.npy --labels l.npy --max-memory 1MB")
    refuse("zonal x.npy --labels l.npy --max-memory 1MB --stats median", "each value of each label")
