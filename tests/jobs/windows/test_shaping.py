"""--max-side, --squeeze, sequences and the generalized mean."""

from pathlib import Path

import dask.array
import h5py
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from PIL import Image, ImageOps

import poolcli

from support import answer, assert_same, noise, pooled, refuse, succeed


def area_means(picture, height, width):
    """By repeating each pixel until the windows hold whole ones."""
    fine = picture.astype(float).repeat(height, 0).repeat(width, 1)
    return fine.reshape(height, picture.shape[0], width, picture.shape[1], -1).mean((1, 3))


@pytest.mark.parametrize(
    ("shape", "want"), [((30, 41), (7, 10)), ((45, 20), (10, 4)), ((3, 200), (1, 10)), ((6, 9), (6, 9))]
)
def test_the_longest_side_is_a_mean_by_area(shape, want):
    Image.fromarray(picture := noise((*shape, 3))).save("a.png")
    record = answer("avg a.png --max-side 10 -o b.png")
    np.testing.assert_allclose(np.asarray(Image.open("b.png")), area_means(picture, *want), atol=0.501)
    assert record["max_side"] == 10
    assert answer("shape a.png --max-side 10")["output_shape"] == [*want, 3]
    assert poolcli.output_shape((None, 3, *shape), max_side=10, layout="NCHW") == (None, 3, *want)
    assert poolcli.max_pool(picture, max_side=10, layout="HWC").shape == (*want, 3)


def test_the_longest_side_of_photos_animations_and_alpha():
    Path("in").mkdir()
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(noise((20, 50, 3))).save("in/turned.jpg", exif=exif)
    first, *others = (Image.fromarray(frame) for frame in noise((14, 12, 24)))
    first.save("in/film.png", save_all=True, append_images=others)
    Image.fromarray(np.tile(np.uint8([[200, 0, 0, 255], [0, 90, 0, 0]]), (9, 13, 1))).save("in/clear.png")
    succeed("avg in --max-side 10 -o out/")
    upright = np.asarray(ImageOps.exif_transpose(Image.open("in/turned.jpg")))
    np.testing.assert_allclose(np.asarray(Image.open("out/turned.png")), area_means(upright, 10, 4), atol=0.501)
    with Image.open("out/film.png") as film:
        assert (film.size, film.n_frames) == ((10, 5), 14)
    assert (np.asarray(Image.open("out/clear.png"))[..., :3] == (200, 0, 0)).all()


def test_all_variables_shrink_by_one_factor():
    values = noise((2, 6, 12), "float64")
    data = xarray.Dataset({"map": (("time", "y", "x"), values), "rows": ("y", values[0, :, 0])})
    small = poolcli.coarsen(data, "avg", max_side=4)
    xarray.testing.assert_allclose(small, data.coarsen(y=3, x=3).mean())


@pytest.mark.parametrize("other", ["-k 2", "--size 3", "--global", "-s 2", "-p 1", "--ceil", "--resolution 2"])
def test_the_longest_side_chooses_the_windows_alone(other):
    refuse(f"avg a.npy --max-side 4 {other}", "cannot be combined with --max-side", status=2)


def test_only_pooled_axes_are_squeezed():
    np.save("x.npy", x := noise((1, 3, 4, 6), "float32"))
    assert_same(pooled("max x.npy --layout NCHW --global --squeeze --indices i.npy"), x.max((2, 3)))
    assert_same(np.load("i.npy"), x.reshape(1, 3, -1).argmax(2))
    for layout in ("WCN", "WHCN"):
        rows = pooled(f"max x.npy --layout NCHW -k 4x1 --squeeze --out-layout {layout}")
        assert_same(rows, x.max(2).T)
    refuse("max x.npy --layout NCHW -k 2 --squeeze --out-layout NCW -o y.npy", "not a reordering")
    record = answer("shape ?x3x4x6 --layout NCHW -k 4x2 --squeeze")
    assert (record["output_shape"], record["output_layout"]) == ([None, 3, 3], "NCW")
    succeed("max x.npy --layout NCHW --global --squeeze -o y.npy --preview p.png")


READERS = {
    "npy": np.load,
    "npz": lambda name: np.load(name)["arr_0"],
    "h5": lambda name: next(iter(h5py.File(name).values()))[...],
    "zarr": lambda name: zarr.open_array(name)[...],
}


@pytest.mark.parametrize("suffix", READERS)
def test_squeezed_arrays_in_each_format(suffix):
    np.save("x.npy", x := noise((5, 4, 6), "int16"))
    succeed(f"max x.npy --layout NTC --global --squeeze -o y.{suffix}")
    assert_same(READERS[suffix](f"y.{suffix}"), x.max(1))


def test_the_preview_of_a_sequence():
    np.save("x.npy", noise((2, 9, 40), "float32"))
    succeed("avg x.npy --layout NTC -k 3 -o y.npy --preview p.png")


def test_a_single_number():
    np.save("x.npy", x := noise((4, 6), "int16"))
    assert_same(pooled("max x.npy --global --squeeze --preview p.png"), np.array(x.max()))
    succeed("max x.npy --global --squeeze -o y.csv")
    assert int(Path("y.csv").read_text()) == x.max()


def test_squeezed_pictures_and_datasets():
    tifffile.imwrite("stack.tif", stack := noise((3, 8, 9)), imagej=True, metadata={"axes": "ZYX", "spacing": 2})
    succeed("max stack.tif --global --axes Z --squeeze -o top.tif")
    assert_same(tifffile.imread("top.tif"), stack.max(0))
    refuse("max stack.tif --global --squeeze -o dot.png", "--squeeze", ".npy")
    assert_same(pooled("max stack.tif --global --squeeze"), stack.max((1, 2)))
    data = xarray.Dataset({"rain": (("time", "y", "x"), stack)}, {"time": [1.0, 2, 3]})
    data.to_netcdf("rain.nc")
    refuse("max rain.nc --global --axes time --squeeze -o top.nc", "--squeeze", ".npy")
    assert_same(pooled("max rain.nc --global --axes time --squeeze"), stack.max(0))
    top = poolcli.coarsen(data, "max", size={"time": 1}, squeeze=True)
    assert (top.rain.dims, top.time.item()) == (("y", "x"), 2)


def test_squeezed_arrays_in_python():
    x = noise((2, 5, 3), "float32")
    flags = {"layout": "NTC", "global_": True, "squeeze": True}
    out = np.empty((3, 2), "float32").T
    values, indices = poolcli.max_pool(x, return_indices=True, out=out, **flags)
    assert values is out
    assert_same(out, x.max(1))
    assert_same(indices, x.argmax(1))
    assert_same(poolcli.coarsen(dask.array.from_array(x, 2), "max", **flags).compute(), x.max(1))
    masked = np.ma.masked_greater(x, -0.5)
    assert poolcli.max_pool(masked, **flags).tolist() == masked.max(1).tolist()
    assert poolcli.max_pool(x, 2, layout="NTC", out_layout="channels_first").shape == (2, 3, 2)


def test_the_generalized_mean():
    x = noise((2, 5, 3), "float32")
    mask = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    want = np.average(np.abs(x) ** 3, 1, np.broadcast_to(mask[..., None], x.shape)) ** (1 / 3)
    got = poolcli.pool(x, "lp", global_=True, norm=3, mean=True, layout="NTC", weights=mask, squeeze=True)
    np.testing.assert_allclose(got, want, rtol=1e-5)
    squares = np.pad(x[0, :, 0] ** 2, 1)  # A tensor's padding counts, as it does in avg.
    want = np.sqrt(np.convolve(squares, np.ones(3) / 3, "valid"))
    np.testing.assert_allclose(poolcli.pool(x[0, :, 0], "lp", 3, stride=1, padding=1, mean=True), want, rtol=1e-5)
    assert poolcli.pool(np.full(6, 255, "uint8"), "lp", 3, norm=3, mean=True, round="floor").tolist() == [255, 255]
    refuse("max x.npy -k 2 --mean", "--mean is for lp", status=2)
    refuse("lp x.npy -k 2 --mean --like torch", "leave out --like", status=2)
