"""Storage does not matter: labels and weights go with their input by place, however each of them is stored."""

import itertools
import tempfile
from contextlib import chdir

import nibabel
import numpy as np
import pytest
import rasterio
import xarray
import zarr
from hypothesis import given, settings
from nibabel.processing import resample_from_to

import poolcli

from strategies import randoms
from support import ROOT, assert_same, noise, program, refuse, succeed

FEW = settings(max_examples=max(settings().max_examples // 10, 10))
STATS = "count,avg,max,sum"
UNITS = {"lat": {"units": "degrees_north"}, "lon": {"units": "degrees_east"}}


def table_of(path, labels, stats=STATS, **keywords):
    (record,) = poolcli.files.zonal(path, labels, stats, **keywords)
    return record.table


def assert_same_table(got, want):
    for name in ("label", *STATS.split(",")):
        np.testing.assert_allclose(got[name], want[name], rtol=1e-6, err_msg=name)


def draw_values(random, shape, classes):
    return noise(shape, seed=random.randrange(1000)) % classes


def on_globe(values):
    rows, columns = values.shape[-2:]
    places = {"lat": (np.arange(rows) + 0.5) * 180 / rows - 90, "lon": (np.arange(columns) + 0.5) * 360 / columns}
    coordinates = {name: (name, centres, UNITS[name]) for name, centres in places.items()}
    return xarray.DataArray(values, coordinates, ("time", "lat", "lon")[-values.ndim :], "v")


def save_map(random, array, stem):
    """Store a map in a drawn way, and give the name of its file."""
    if random.random() < 0.5:
        array = array.assign_coords(lon=("lon", (array.lon.values + 180) % 360 - 180, UNITS["lon"]))
        array = array.sortby("lon")
    array = array.isel({name: slice(None, None, random.choice((1, -1))) for name in UNITS})
    if array.ndim == 2 and random.random() < 0.4:
        (left, width), (top, height) = ((axis[0], axis[1] - axis[0]) for axis in (array.lon.values, array.lat.values))
        place = rasterio.Affine(width, 0, left - width / 2, 0, height, top - height / 2)
        with rasterio.open(f"{stem}.tif", "w", "GTiff", *array.shape[::-1], 1, "EPSG:4326", place, array.dtype) as file:
            file.write(array.values, 1)
        return f"{stem}.tif"
    array = array.transpose(..., *random.sample(list(UNITS), 2))
    encoding = {"chunksizes": [random.randint(1, size) for size in array.shape]}
    if random.random() < 0.4:
        array = array.astype("float64")
        encoding |= {"dtype": "int16", "scale_factor": 0.25, "add_offset": 3.0, "_FillValue": -999}
    array.to_netcdf(f"{stem}.nc", encoding={"v": encoding})
    return f"{stem}.nc"


@FEW
@given(randoms)
def test_maps_give_one_table_and_one_result(random):
    def draw_shape():
        return random.choice((4, 6, 12)), random.choice((4, 8, 12))

    shape = draw_shape()
    is_mask = random.random() < 0.5
    arrays = {
        "x": on_globe(draw_values(random, (2, *shape), 200).astype("float32")),
        "labels": on_globe(draw_values(random, draw_shape(), 4)),
        "weights": on_globe(draw_values(random, draw_shape(), 2) if is_mask else draw_values(random, shape, 5)),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, array in arrays.items():
            array.to_netcdf(f"plain-{name}.nc")
        x, labels, weights = (save_map(random, array, name) for name, array in arrays.items())
        want = table_of("plain-x.nc", "plain-labels.nc", weights="plain-weights.nc")
        assert_same_table(table_of(x, labels, weights=weights), want)

        succeed("avg plain-x.nc -k lat=2,lon=2 --weights plain-weights.nc -o want.nc")
        succeed(f"avg {x} -k lat=2,lon=2 --weights {weights} --dtype float32 -o got.nc")
        got, want = (xarray.load_dataset(f"{name}.nc").v for name in ("got", "want"))
        got = got.assign_coords(lon=got.lon % 360).sortby(["lat", "lon"]).transpose(*want.dims)
        xarray.testing.assert_allclose(got, want)


def save_volume(random, image, path):
    orientation = [[axis, random.choice((1, -1))] for axis in random.sample(range(3), 3)]
    turned = image.as_reoriented(np.array(orientation))
    if random.random() < 0.4:
        turned = nibabel.Nifti1Image(np.asarray(turned.dataobj).astype("int16") * 2 - 6, turned.affine)
        turned.header.set_slope_inter(0.5, 3)
    turned.to_filename(path)


@FEW
@given(randoms)
def test_volumes_give_one_table_and_one_pyramid(random):
    tilt = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(x=random.choice((0, 0.3))), [-9, 4, 7])

    def draw_volume(classes):
        """Its cells may be finer or coarser than the others', so that centres fall on edges."""
        steps = np.array([random.choice((1, 2, 4)) for _ in range(3)])
        affine = tilt @ nibabel.affines.from_matvec(np.diag(steps * 1.0), steps / 2)
        return nibabel.Nifti1Image(draw_values(random, tuple(np.array([8, 12, 8]) // steps), classes), affine)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, classes in {"x": 200, "labels": 4, "mask": 2}.items():
            image = draw_volume(classes)
            image.to_filename(f"plain-{name}.nii")
            save_volume(random, image, f"{name}.nii")
        want = table_of("plain-x.nii", "plain-labels.nii", weights="plain-mask.nii")
        assert_same_table(table_of("x.nii", "labels.nii", weights="mask.nii"), want)

        succeed("pyramid plain-x.nii --labels labels.nii --levels 1 -o y.zarr")
        image, labels = (zarr.open_array(f"y.zarr/{key}")[:] for key in ("0", "labels/labels/0"))
        assert_same_table(poolcli.zonal(image, labels, STATS), table_of("plain-x.nii", "plain-labels.nii"))


def test_an_oblique_atlas_is_taken_as_nibabel_resamples_it():
    turn = nibabel.eulerangles.euler2mat(0.3, 0.2, 0.1) * 1.7
    scan = nibabel.Nifti1Image(noise((70, 70, 60), "float32"), nibabel.affines.from_matvec(turn, [3.1, -20.2, 1.3]))
    labels = np.pad(np.kron(noise((6, 6, 6)) % 5, np.ones((15, 15, 15), "uint8")), 1)
    atlas = nibabel.Nifti1Image(labels, np.diag([1.0, 1.1, 0.9, 1]))
    scan.to_filename("x.nii"), atlas.to_filename("atlas.nii")
    want = np.bincount(np.asarray(resample_from_to(atlas, scan, order=0).dataobj).ravel())[1:]
    # Within a thousandth of a cell, a centre counts as lying on an edge.
    np.testing.assert_allclose(table_of("x.nii", "atlas.nii")["count"], want, rtol=1e-3)


def test_a_mirrored_atlas_fits_a_converted_scan_but_not_one_in_another_space():
    scan, atlas = (nibabel.load(ROOT / "samples" / f"{name}.nii.gz") for name in ("bold", "atlas"))
    succeed("max -k 1 -o x.ome.tif", scan.get_filename())
    assert_same_table(table_of("x.ome.tif", atlas.get_filename()), table_of(scan.get_filename(), atlas.get_filename()))
    scan.set_sform(scan.affine, "scanner"), atlas.set_sform(atlas.affine, "mni")
    scan.to_filename("x.nii"), atlas.to_filename("atlas.nii")
    refuse("zonal x.nii --labels atlas.nii", "MNI space, and not scanner space")


def test_a_tilted_projection_is_not_taken_for_degrees():
    on_globe(noise((4, 8))).to_netcdf("x.nc")
    save_raster_at("l.tif", noise((2, 2)), rasterio.Affine(180, 1, 0, 1, -90, 90))
    refuse("zonal x.nc --labels l.tif", "EPSG:32633, and not degrees", "gdalwarp")


def save_raster_at(path, values, transform):
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, "EPSG:32633", transform, values.dtype) as file:
        file.write(values, 1)


@pytest.mark.parametrize(
    ("step", "left", "angle"), [(5, 0, 0), (20, 5, 0), (33, 41, 0), (90_000, -89_930, 0), (17, 30.3, 20)]
)
def test_labels_on_another_raster_are_taken_as_gdalwarp_takes_them(step, left, angle):
    save_raster_at("x.tif", noise((12, 14)), rasterio.Affine(10, 0, 0, 0, -10, 120))
    place = rasterio.Affine(step, 0, left, 0, -step, 120 - left) * rasterio.Affine.rotation(angle)
    save_raster_at("l.tif", noise((8, 8), seed=1) % 5, place)
    program("gdalwarp -q -r near -te 0 0 140 120 -tr 10 10 l.tif warped.tif")
    assert_same_table(table_of("x.tif", "l.tif"), table_of("x.tif", "warped.tif"))


def test_labels_without_a_cell_are_named_and_finer_weights_are_refused():
    save_raster_at("x.tif", noise((2, 2)), rasterio.Affine(30, 0, 0, 0, -30, 60))
    labels = np.ones((6, 6), "uint8")
    labels[0, :3] = 7, 0, 9
    save_raster_at("l.tif", labels, rasterio.Affine(10, 0, 0, 0, -10, 60))
    for command in ("zonal x.tif", "pyramid x.tif -o y.zarr"):
        assert "in 2 labels: 7, 9" in succeed(f"{command} --labels l.tif").err
    save_raster_at("w.tif", labels * 2, rasterio.Affine(10, 0, 0, 0, -10, 60))
    refuse("avg x.tif -k 2 --weights w.tif -o y.tif", "the weights lie on another grid")


def test_a_curved_grid_takes_its_own_turned_labels_or_those_of_a_map():
    rows, columns = np.mgrid[:4, :4]
    places = {"lat": rows * 1.5 + columns / 3 - 2.1, "lon": columns * 1.5 - rows / 3 - 2.1}
    coordinates = {name: (("j", "i"), values, UNITS[name]) for name, values in places.items()}
    quarters = (1 + 2 * (places["lat"] > 0) + (places["lon"] < 0)).astype("uint8")
    x, labels = (xarray.DataArray(values, coordinates, ("j", "i"), "v") for values in (noise((4, 4)), quarters))
    want = poolcli.zonal(x.values, quarters, STATS)
    for down, across in itertools.product((1, -1), repeat=2):
        assert_same_table(poolcli.zonal(x, labels[::down, ::across].T, STATS), want)
    assert_same_table(poolcli.zonal(x, on_globe(np.uint8([[1, 2], [3, 4]])), STATS), want)
    with pytest.raises(poolcli.PoolError, match="another curved grid"):
        poolcli.zonal(x, labels.assign_coords(lat=labels.lat + 1))


def test_steps_and_counters_are_paired_by_their_values():
    days = np.datetime64("2021-01-01", "ns") + np.arange(3) * np.timedelta64(1, "D")
    x, labels = (on_globe(noise((3, 2, 4), seed=seed) % 3).assign_coords(time=days) for seed in (0, 1))
    assert_same_table(poolcli.zonal(x, labels[::-1], STATS), poolcli.zonal(x, labels, STATS))
    with pytest.raises(poolcli.PoolError, match="lack 2021-01-03"):
        poolcli.zonal(x, labels[:2])
    counted = xarray.DataArray(noise((3, 3)), {"y": [0, 1, 2], "x": [0, 1, 2]})
    with pytest.raises(poolcli.PoolError, match="other values of the coordinate x"):
        poolcli.zonal(counted, counted.assign_coords(x=[1, 2, 3]))


def test_a_level_of_a_pyramid_labels_the_whole_image():
    image, labels = noise((8, 8)), noise((2, 2), seed=1) % 3 + 1
    np.save("x.npy", image), np.save("l.npy", labels)
    succeed("max x.npy -k 1 --layout YX --spacing Y=0.5um,X=0.5um -o x.ome.tif")
    succeed("max l.npy -k 1 --layout YX --spacing Y=2um,X=2um -o l.zarr")
    want = poolcli.zonal(image, np.kron(labels, np.ones((4, 4), int)), "sum")
    assert_same(table_of("x.ome.tif", "l.zarr")["sum"], want["sum"])
