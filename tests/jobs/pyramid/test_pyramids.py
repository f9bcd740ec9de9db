"""Pyramids, held to a plain reference and opened by the programs that they are for."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from astropy.io import fits
from hypothesis import given, settings
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from PIL import Image
from rio_cogeo import cog_validate

import poolcli

import reference
from strategies import randoms
from support import (
    answer,
    assert_same,
    files,
    noise,
    program,
    refuse,
    save_raster,
    succeed,
    valid_ome_tiff,
    valid_ome_zarr,
)


def plain_levels(x, op, factors, **rules):
    """mode and median pool the level before, and the others level 0."""
    levels = [x]
    for before, level in pairwise(factors):
        source, kernel = (levels[-1], np.array(level) // before) if op in ("mode", "median") else (x, level)
        windows = {axis: reference.sliding(source.shape[axis], k, k, 1, (0, 0), True) for axis, k in enumerate(kernel)}
        levels.append(reference.pool(source, op, windows, **rules)[0])
    return levels


def stretched(before, op, shape):
    """A level that covers the same ground as the one before, in which -1 is missing."""
    sizes = list(zip(before.shape, shape, strict=True))
    if op not in ("avg", "sum"):
        windows = {axis: reference.adaptive(n, m) for axis, (n, m) in enumerate(sizes)}
        return reference.pool(before.astype("int16"), op, windows, nodata=-1)[0]
    # With each cell cut into as many parts as there are windows, a window holds whole parts.
    parts = np.kron(np.ma.masked_equal(before, -1), np.ones(shape))
    parts = parts.reshape(shape[0], before.shape[0], shape[1], before.shape[1])
    if op == "sum":
        return (parts.sum((1, 3)) / np.prod(shape)).filled(-1)
    return np.rint(parts.mean((1, 3))).filled(-1)


def stored_levels(path, count, key=""):
    if path.endswith(".zarr"):
        return [zarr.open_array(f"{path}/{key}/{level}", mode="r")[...] for level in range(count)]
    with tifffile.TiffFile(path) as tiff:
        return [level.asarray() for level in tiff.series[0].levels]


def assert_levels(got, want):
    for mine, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(mine.reshape(theirs.shape), theirs, rtol=1e-7, atol=1e-12)
        else:
            assert mine.ravel().tolist() == theirs.ravel().tolist()


def small_tiles(monkeypatch, random):
    monkeypatch.setattr("poolcli.jobs.pyramid.levels._TILE_BYTES", random.choice([1, 200]))
    monkeypatch.setattr("poolcli.jobs.pyramid.levels._LARGEST_USUAL_TILE", random.choice([1, 300, 10**6]))
    monkeypatch.setattr("poolcli.engine.cascade.BLOCK_BYTES", random.choice([32, 10**6]))
    monkeypatch.setattr("poolcli.engine.cascade.SHORTEST_ROW", 1)


@given(randoms)
def test_every_level_equals_the_reference_whatever_the_tiles(monkeypatch, random):
    small_tiles(monkeypatch, random)
    op, count = random.choice(["avg", "avg", "sum", "max", "min", "mode", "median"]), random.randint(1, 5)
    dtype = random.choice(["uint8", "int8", "uint16", "int32", "float32", "float64", *["uint64"] * (op != "sum")])
    shape, step = (
        (random.randint(1, 5), random.randint(1, 19), random.randint(1, 21)),
        random.choice(["2x2x2", "1x2x2", "2x1x3"]),
    )
    x, nodata = noise(shape, dtype, random.randrange(99)), random.choice([None, 7])
    if nodata and op == "median" and x.dtype.kind != "f":  # The reference would take a median of 7 for missing.
        nodata = int(np.iinfo(dtype).max)
    if nodata:
        x[noise(shape, seed=1) > random.choice([30, 200])] = nodata
    chunks = [random.randint(1, size) for size in shape]
    zarr.create_array("x.zarr", data=x, chunks=chunks, dimension_names="zyx", overwrite=True)
    flags = f"--op {op} -k {step} --levels {count} --chunks {random.choice([3, 4, 8])} --nodata {nodata or 'none'}"
    record = answer(f"pyramid x.zarr {flags} --zarr-format {random.choice('23')} -o y.zarr")
    factors = [[int(k) ** level for k in step.split("x")] for level in range(count)]
    want = plain_levels(x, op, factors, nodata=nodata)
    assert record["levels"] == [{"shape": list(y.shape), "factors": f} for y, f in zip(want, factors, strict=True)]
    stored = stored_levels("y.zarr", count)
    if nodata and x.dtype.kind != "f":  # If a valid result is 7, the file gets another marker.
        marker = zarr.open_array("y.zarr/0", mode="r").fill_value
        stored = [np.where(level == marker, nodata, level) for level in stored]
    assert_levels(stored, want)
    assert_levels(poolcli.pyramid(x, op, step, levels=count, nodata=nodata), want)


@settings(max_examples=40)
@given(randoms)
def test_every_overview_leaves_out_masked_cells(monkeypatch, random):
    small_tiles(monkeypatch, random)
    op, shape = (
        random.choice(["avg", "sum", "max", "min", "mode", "median"]),
        (random.randint(9, 45), random.randint(9, 45)),
    )
    x, valid = noise(shape, seed=random.randrange(99)) // 32, noise(shape, seed=1) > random.choice([30, 230])
    save_raster("x.tif", x, valid, blockysize=random.randint(1, 9), compress="lzw")
    succeed(f"pyramid x.tif --op {op} --levels 3 --chunks 16 -o y.tif")
    cells = np.where(valid, x.astype("int16"), -1)
    before = cells
    for level, want in enumerate(plain_levels(cells, op, [(1, 1), (2, 2), (4, 4)], nodata=-1)):
        if any(size % 2**level for size in shape):
            want = stretched(before, op, want.shape)
        with rasterio.open("y.tif", **{"overview_level": level - 1} if level else {}) as raster:
            before = raster.read(1, masked=True).astype(float).filled(-1)
        np.testing.assert_allclose(before, want, atol=1e-9)


@pytest.mark.parametrize("shape", [(129, 75), (100, 36), (7, 255)])
def test_overviews_of_odd_sizes_are_those_of_gdal(shape):
    save_raster("x.tif", noise(shape, "float32"))
    succeed("pyramid x.tif --levels 3 -o y.tif")
    for level in range(2):
        with rasterio.open("y.tif", **{"overview_level": level - 1} if level else {}) as before:
            size = [-(-length // 2) for length in before.shape]
            save_raster("before.tif", before.read(1))
            ground = before.bounds
        program(f"gdalwarp -q -overwrite -r average -ts {size[1]} {size[0]} before.tif want.tif")
        with rasterio.open("y.tif", overview_level=level) as got, rasterio.open("want.tif") as want:
            np.testing.assert_allclose(got.bounds, ground)
            np.testing.assert_allclose(got.read(), want.read(), atol=1e-5)


def test_colours_are_weighted_by_alpha_at_every_level():
    x = noise((21, 19, 4))
    x[:8, :8, 3] = 0
    Image.fromarray(x).save("x.png")
    succeed("pyramid x.png --levels 4 -o y.tif")
    first, *smaller = stored_levels("y.tif", 4)
    assert_same(first, x)
    for level, got in enumerate(smaller, 1):
        k = 2**level
        for row, column in np.ndindex(got.shape[:2]):
            cells = x[row * k : (row + 1) * k, column * k : (column + 1) * k].reshape(-1, 4).astype(int)
            colour = cells[:, 3] @ cells[:, :3] / max(cells[:, 3].sum(), 1)
            assert got[row, column].tolist() == np.rint([*colour, cells[:, 3].mean()]).tolist()


STACK = noise((6, 2, 37, 41), "uint16")  # ZCYX
CELLS = noise((6, 37, 41), seed=3) // 64


def save_stack(depth=1.0):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": depth}
    tifffile.imwrite("x.ome.tif", STACK, metadata={"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes})
    tifffile.imwrite("cells.tif", CELLS, photometric="minisblack")


@pytest.mark.parametrize(
    ("flags", "version"), [("", "0.5"), ("--zarr-format 2", "0.4"), ("--cluster local -j 2", "0.5")]
)
def test_ome_zarr_opens_in_its_readers(flags, version):
    save_stack()
    succeed(f"pyramid x.ome.tif --levels 3 --labels cells.tif --chunks 4x16x16 -o y.zarr {flags}")
    factors = [(1, 1, 1), (1, 2, 2), (2, 4, 4)]
    want = plain_levels(STACK.swapaxes(0, 1), "avg", [(1, *level) for level in factors])
    said = zarr.open_group("y.zarr", mode="r").attrs
    assert (said["ome"] if "ome" in said else said["multiscales"][0])["version"] == version
    pyramid = valid_ome_zarr("y.zarr")
    assert [channel.label for channel in pyramid.metadata.omero.channels] == ["DAPI", "GFP"]
    assert_levels([np.asarray(image.data) for image in pyramid.images], want)
    last = pyramid.images[2]
    assert [last.scale[axis] for axis in "zyx"] == [2, 2, 2]
    assert [last.translation[axis] for axis in "zyx"] == [0.5, 0.75, 0.75]
    assert last.axes_units["z"] == "micrometer"
    image, _, labels = Reader(parse_url("y.zarr"))()
    assert_levels(map(np.asarray, image.data), want)
    assert_levels(map(np.asarray, labels.data), plain_levels(CELLS, "mode", factors))
    assert valid_ome_zarr("y.zarr/labels/cells").images[2].scale["z"] == 2


@pytest.mark.parametrize(
    ("flags", "depths"),
    [
        ("--spacing Z=0.5um", [1, 2, 4, 8]),
        ("--spacing Z=1000nm", [1, 1, 2, 4]),
        ("--spacing Z=3um", [1, 1, 1, 2]),
        ("--spacing Z=1mm", [1, 1, 1, 1]),
        ("-k 2", [1, 1, 1, 1]),
        ("-k 3x2x2", [1, 3, 9, 27]),
    ],
)
def test_depth_is_halved_where_voxels_get_nearer_to_cubes(flags, depths):
    save_stack()
    assert [
        level["factors"][1] for level in answer(f"pyramid x.ome.tif --levels 4 -o y.zarr {flags}")["levels"]
    ] == depths


def test_levels_go_on_down_to_256_cells():
    assert [level.shape for level in poolcli.pyramid(noise((1025, 40)))] == [(1025, 40), (513, 20), (257, 10), (129, 5)]
    volume = noise((4, 300, 300))
    assert poolcli.pyramid(volume)[1].shape == (4, 150, 150)
    assert poolcli.pyramid(volume, spacing={"Z": 1, "Y": 1, "X": 1})[1].shape == (2, 150, 150)


@pytest.mark.parametrize("compression", ["deflate", "none", "lzw", "zstd"])
def test_ome_tiff_opens_in_tifffile_and_libvips(compression):
    save_stack(depth=0.5)
    done = succeed(f"pyramid x.ome.tif --levels 3 --chunks 16 --compress {compression} -o y.tif --preview y.png")
    assert "cannot shrink in Z" in done.err
    want = plain_levels(STACK, "avg", [(1, 1, k, k) for k in (1, 2, 4)])
    assert_levels(stored_levels("y.tif", 3), want)
    pixels, _ = valid_ome_tiff("y.tif")
    assert (pixels.physical_size_x, pixels.channels[1].name) == (0.5, "GFP")
    program("vips rawsave y.tif[page=3,subifd=1] level.raw")
    assert_same(np.fromfile("level.raw", "uint16"), want[2][1, 1].ravel())
    assert answer("info y.tif")["levels"] == [list(level.shape) for level in want]


@pytest.mark.parametrize(
    ("dtype", "bands", "marking"), [("uint16", 1, "nodata"), ("float32", 2, "nodata"), ("uint8", 3, "mask")]
)
def test_a_raster_becomes_a_cloud_optimized_geotiff(dtype, bands, marking):
    x, valid = noise((bands, 1030, 600), dtype), np.indices((1030, 600)).sum(axis=0) > 99
    x[x == 0] = 1
    if marking == "mask":
        save_raster("x.tif", x, valid)
    else:
        save_raster("x.tif", np.where(valid, x, 0), nodata=0)
    succeed("pyramid x.tif --op max -o y.tif --preview y.png")
    assert cog_validate("y.tif", strict=True) == (True, [], [])
    assert "Overviews: 300x515, 150x258, 75x129" in program("gdalinfo y.tif").decode()
    with rasterio.open("x.tif") as before, rasterio.open("y.tif") as after:
        assert (after.crs, after.transform, after.nodata) == (before.crs, before.transform, before.nodata)
        assert_same(after.read(), before.read())
    with rasterio.open("y.tif", overview_level=0) as overview:
        want = np.ma.MaskedArray(x, np.broadcast_to(~valid, x.shape)).reshape(bands, 515, 2, 300, 2).max((2, 4))
        assert overview.read(masked=True).tolist() == want.tolist()


def test_declared_labels_are_pooled_by_mode_and_losses_are_reported():
    x = np.ones((8, 8), "uint8")
    x[0, 0], x[4:6, 4:6] = 2, 3
    save_raster("x.tif", x)
    with rasterio.open("x.tif", "r+") as raster:
        raster.write_colormap(1, {1: (0, 99, 0, 255), 2: (0, 0, 200, 255)})
    record = answer("pyramid x.tif --levels 3 -o y.tif")
    assert (record["op"], record["warnings"]) == (
        "mode",
        ["labels are lost: 1 from level 1 (2); 2 from level 2 (2, 3)"],
    )
    assert_same(stored_levels("y.tif", 3)[0], x)


def test_the_labels_of_a_store_go_along():
    save_stack()
    succeed("pyramid x.ome.tif --levels 1 --labels cells.tif -o y.zarr")
    assert answer("pyramid y.zarr --levels 2 -o z.zarr")["label_images"] == ["cells"]
    assert_levels(stored_levels("z.zarr", 2, "labels/cells"), plain_levels(CELLS, "mode", [(1, 1, 1), (1, 2, 2)]))
    assert "label images (cells)" in succeed("pyramid y.zarr -o z.tif").err


def test_only_our_own_pyramid_is_replaced():
    save_stack()
    succeed("pyramid x.ome.tif --levels 3 --labels cells.tif -o y.zarr")
    succeed("pyramid x.ome.tif --levels 2 -o y.zarr")
    assert sorted(path.name for path in Path("y.zarr").iterdir()) == ["0", "1", "zarr.json"]
    zarr.create_array("y.zarr/mine", data=np.ones(3))
    refuse("pyramid x.ome.tif -o y.zarr", "holds other data", status=2)
    refuse("pyramid x.ome.tif --labels cells.tif -o cells.tif", "is an input", status=2)


def test_a_folder_of_images_with_a_folder_of_labels():
    save_stack()
    for folder, name in (("in", "x.ome.tif"), ("masks", "cells.tif")):
        Path(folder).mkdir()
        for stem in "ab":
            shutil.copy(name, f"{folder}/{stem}.tif")
    line = "pyramid in --labels masks --levels 2 -o out --json"
    assert [record["status"] for record in succeed(line, "--dry-run").records] == ["planned"] * 2
    assert not Path("out").exists()
    succeed(line)
    shutil.rmtree("out/b.zarr")
    assert [record["status"] for record in succeed(line, "--skip-existing").records] == ["skipped", "ok"]
    assert_same(stored_levels("out/b.zarr", 1, "labels/masks")[0], CELLS)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--labels small.npy -o y.zarr", "small.npy: the labels are 6x37x40, but their image is 6x2x37x41"),
        ("--labels fractions.npy -o y.zarr", "not all values of int32"),
        ("--labels cells.tif -o y.tif", "TIFF cannot hold label images"),
        ("--compress lzw -o y.zarr", "x.ome.tif: Zarr has no --compress lzw"),
        ("--chunks 100 -o y.tif", "multiples of 16"),
        ("-k 2x2x2 --levels 2 -o y.tif", "only in height and width"),
        ("-o y.png", "PNG cannot hold a pyramid"),
        ("--op lp -o y.zarr", "--op cannot be 'lp'"),
    ],
)
def test_what_cannot_be_built_is_refused(flags, words):
    save_stack()
    np.save("small.npy", CELLS[..., 1:])
    np.save("fractions.npy", CELLS / 2)
    refuse(f"pyramid x.ome.tif {flags}", words, status=(1, 2))


@pytest.mark.parametrize("result", ["y.zarr", "y.tif"])
def test_the_input_is_read_once(monkeypatch, result):
    from poolcli.formats.tiff.pages import Page

    tifffile.imwrite("x.tif", noise((1500, 1100), "uint16"), compression="zlib", tile=(80, 96))
    decoded, decode = [], Page._segment
    monkeypatch.setattr(Page, "_segment", lambda page, data, index: decoded.append(index) or decode(page, data, index))
    succeed(f"pyramid x.tif --max-memory 12MB -o {result}")
    assert sorted(decoded) == list(range(19 * 12))
    assert [name for name in files() if "/" not in name] == ["x.tif", result]


def test_an_attribute_that_was_added_to_a_pyramid_is_not_lost():
    save_stack()
    succeed("pyramid x.ome.tif -o y.zarr")
    zarr.open_group("y.zarr").attrs["notes"] = "mine"
    refuse("pyramid x.ome.tif -o y.zarr", "holds other data", status=2)


def test_labels_over_time_are_not_taken_for_depth():
    tifffile.imwrite("x.tif", noise((5, 5, 8, 8)), imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite("cells.ome.tif", noise((5, 8, 8)), metadata={"axes": "TYX"})
    refuse("pyramid x.tif --labels cells.ome.tif -o y.zarr", "their axes are TYX")


def test_a_raster_keeps_its_credits_and_the_colours_of_its_bands():
    save_raster("x.tif", noise((4, 40, 40), "uint16"), photometric="minisblack")
    roles = [rasterio.enums.ColorInterp[name] for name in ("blue", "green", "red", "undefined")]
    with rasterio.open("x.tif", "r+") as raster:
        raster.colorinterp = roles
        raster.update_tags(TIFFTAG_COPYRIGHT="CC BY 4.0")
    succeed("pyramid x.tif --levels 2 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert (list(raster.colorinterp), raster.tags()["TIFFTAG_COPYRIGHT"]) == (roles, "CC BY 4.0")
        assert "TIFFTAG_IMAGEDESCRIPTION" not in raster.tags()


def test_a_photo_keeps_its_colours_in_ome_zarr():
    Image.fromarray(noise((8, 8, 4))).save("x.png")
    assert "OME has no alpha" in succeed("pyramid x.png -o y.zarr").err
    colours = [channel.color for channel in valid_ome_zarr("y.zarr").metadata.omero.channels]
    assert colours == ["FF0000", "00FF00", "0000FF", "000000"]


def test_a_pyramid_of_one_level_says_how_to_get_more():
    np.save("a.npy", noise((40, 40)))
    assert "--levels" in succeed("pyramid a.npy -o a.zarr").err
    assert not succeed("pyramid a.npy --levels 1 -o b.zarr").err


def test_a_fits_image_is_shown_with_its_first_row_at_the_bottom():
    rows = np.repeat(np.arange(4, dtype="uint8")[:, None], 4, axis=1)
    fits.writeto("x.fits", rows)
    succeed("pyramid x.fits --levels 2 -o y.tif")
    assert_same(stored_levels("y.tif", 2)[0], rows[::-1])
    Image.fromarray(rows[::-1]).save("as_shown.png")
    succeed("pyramid x.fits --labels as_shown.png --levels 2 -o y.zarr")
    assert_same(stored_levels("y.zarr", 1, "labels/as_shown")[0], stored_levels("y.zarr", 1)[0])
