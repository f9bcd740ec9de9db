"""What the programs that build on HDF5 expect of a pooled file."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from support import answer, assert_same, noise, pooled, refuse, succeed, valid_ome_zarr

FRAMES = noise((3, 4, 8), "uint16")


def radar(values, **what):
    with h5py.File("x.h5", "w") as file:
        file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        file["dataset1/data1/data"] = np.uint8(values)
        file["dataset1/data1/data"].attrs["CLASS"] = np.bytes_("IMAGE")
        file.create_group("dataset1/what").attrs.update(gain=0.5, offset=-32.0)
        file.create_group("dataset1/data1/what").attrs.update(nodata=255.0, **what)
        file.create_group("dataset1/where").attrs.update(nrays=2, nbins=len(values[0]), rscale=250.0, a1gate=1)
        file.create_group("dataset1/how").attrs.update(startazA=[0.0, 180], stopazA=[180.0, 360])


def read_radar(path):
    """As ODIM prescribes. A cell without an echo is -inf."""
    with h5py.File(path) as file:
        what = {**file["dataset1/what"].attrs, **file["dataset1/data1/what"].attrs}
        stored = file["dataset1/data1/data"]
        assert list(stored.attrs) == ["CLASS"]
        cells = stored[...]
    values = np.where(cells == what["undetect"], -np.inf, cells * what["gain"] + what["offset"])
    return np.where(cells == what["nodata"], np.nan, values)


@pytest.mark.parametrize("flags", ["", "--key dataset1/data1/data", "--dtype float32"])
def test_a_radar_keeps_its_scale_its_markers_and_its_beams(flags):
    radar([[100, 255, 255, 255, 254, 254], [120, 254, 255, 255, 254, 254]], quantity="VRADH", undetect=254.0)
    assert not succeed(f"avg x.h5 -k 2 {flags} -o y.h5").err
    assert_same(read_radar("y.h5"), np.array([[23, np.nan, -np.inf]], read_radar("y.h5").dtype))
    with h5py.File("y.h5") as file:
        assert dict(file["dataset1/where"].attrs) == {"nrays": 1, "nbins": 3, "rscale": 500, "a1gate": 0}
        assert {key: value.tolist() for key, value in file["dataset1/how"].attrs.items()} == {
            "startazA": [0],
            "stopazA": [360],
        }


def test_no_echo_is_the_weakest_reflectivity():
    radar([[0, 100], [0, 100]], quantity="DBZH", undetect=0.0)
    assert pooled("avg x.h5 -k 2").item() == -7
    succeed("sum x.h5 -k 2 -o y.h5")
    assert read_radar("y.h5").item() == -28


@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 2)}])
@pytest.mark.parametrize("more", [{}, {"element_size_um": [1, 1]}])
@pytest.mark.parametrize("names", [("scale_factor", "add_offset"), ("Slope", "Intercept")])
def test_a_packed_array_stays_packed(storage, more, names):
    with h5py.File("x.h5", "w") as file:
        array = file.create_dataset("v", data=np.int16([[2, 4], [6, 8]]), **storage)
        array.attrs.update(dict(zip(names, (0.5, 10), strict=True)) | more)
    assert pooled("avg x.h5 -k 2").item() == 12.5
    for op, want in (("avg", (np.int16, 12.5)), ("sum", (np.float64, 50))):
        succeed(f"{op} x.h5 -k 2 -o y.h5")
        with h5py.File("y.h5") as file:
            array = file["v"]
            assert (array.dtype, array[0, 0] * array.attrs.get(names[0], 1) + array.attrs.get(names[1], 0)) == want


def test_ilastik_finds_its_axes_where_they_now_lie():
    tags = [{"key": key, "typeFlags": 2, "resolution": step} for key, step in zip("zxy", (5, 2, 1), strict=True)]
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("exported_data", data=FRAMES).attrs["axistags"] = json.dumps({"axes": tags})
    assert not succeed("max x.h5 -k x=2,y=4 --out-layout YXZ -o y.h5").err
    with h5py.File("y.h5") as file:
        array = file["exported_data"]
        axes = [(axis["key"], axis["resolution"]) for axis in json.loads(array.attrs["axistags"])["axes"]]
        assert (array.shape, axes) == ((2, 2, 3), [("y", 4), ("x", 4), ("z", 5)])


def test_a_scale_of_one_number_is_the_size_of_a_voxel():
    with h5py.File("x.h5", "w") as file:
        image = file.create_dataset("Image", data=FRAMES)
        for axis, label in zip(image.dims, "ZYX", strict=True):
            axis.label = label
            scale = file.create_dataset(f"DimensionScale{label}", data=0.25)
            scale.make_scale(label)
            scale.attrs["UNIT"] = "um"
            axis.attach_scale(scale)
    assert not succeed("max x.h5 -k 2x4 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert [(axis.label, axis[0][()]) for axis in file["Image"].dims] == [("Z", 0.25), ("Y", 0.5), ("X", 1)]
    succeed("max x.h5 -k 2x4 -o y.ome.zarr")
    assert valid_ome_zarr("y.ome.zarr").images[0].scale == {"z": 0.25, "y": 0.5, "x": 1}


@pytest.mark.parametrize("key", ["", "--key entry/data/counts"])
def test_nexus_pools_its_signal_and_moves_its_axes(key):
    with h5py.File("x.nxs", "w") as file:
        detector = file.create_group("entry/a_detector")
        detector.attrs["NX_class"] = "NXdetector"
        detector.update(counts=FRAMES[0], x_pixel_size=0.25, beam_center_x=6.0)
        data = file.create_group("entry/data")
        data.attrs.update(NX_class="NXdata", signal="counts", axes=["angle", "time"])
        data.update(counts=detector["counts"], errors=np.ones((4, 8)), angle=[10, 20, 30, 40], time=np.arange(9.0))
        file["entry/sample/orientation"] = np.eye(3)
    assert "entry/data/errors" in succeed(f"sum x.nxs -k 2x4 {key} -o y.h5").err
    with h5py.File("y.h5") as file:
        data = file["entry/data"]
        assert data["counts"][...].tolist() == FRAMES[0].reshape(2, 2, 2, 4).sum(axis=(1, 3)).tolist()
        assert (data["angle"][...].tolist(), data["time"][...].tolist()) == ([15, 35], [0, 4, 8])
        assert (file["entry/a_detector/x_pixel_size"][()], file["entry/a_detector/beam_center_x"][()]) == (1, 1.5)
        assert "errors" not in data
        if not key:
            assert_same(file["entry/sample/orientation"][...], np.eye(3))
            assert data["counts"] == file["entry/a_detector/counts"]
    assert pooled("max x.nxs -k 2").shape == (2, 4)


def test_the_axes_of_emd_and_hyperspy_move():
    with h5py.File("x.h5", "w") as file:
        file.create_group("emd").attrs["emd_group_type"] = 1
        file["emd"].update(data=FRAMES[0], dim1=[10.0, 11], dim2=np.arange(8.0))
        file["spy/data"] = FRAMES[0]
        for axis, size in enumerate(FRAMES[0].shape):
            file.create_group(f"spy/axis-{axis}").attrs.update(size=size, scale=0.5, offset=10.0)
    assert not succeed("max x.h5 -k 2x4 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert (file["emd/dim1"][...].tolist(), file["emd/dim2"][...].tolist()) == ([10.5, 12.5], [1.5, 5.5])
        assert dict(file["spy/axis-1"].attrs) == {"size": 2, "scale": 2, "offset": 10.75}


@pytest.mark.parametrize("key", ["", "--key image"])
def test_an_image_keeps_its_palette(key):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("colours", data=noise((4, 3))).attrs["CLASS"] = np.bytes_("PALETTE")
        file.create_dataset("image", data=FRAMES[0] % 4).attrs.update(CLASS="IMAGE", PALETTE=file["colours"].ref)
    assert not succeed(f"mode x.h5 -k 2 {key} -o y.h5").err
    with h5py.File("y.h5") as file:
        assert_same(file[file["image"].attrs["PALETTE"]][...], noise((4, 3)))


def test_an_enum_goes_by_mode():
    classes = h5py.enum_dtype({"sea": 1, "land": 5}, "u1")
    with h5py.File("x.h5", "w") as file:
        file.update(cover=np.array([[1, 5], [5, 5]], classes), height=np.float32([[0, 2], [4, 6]]))
    refuse("avg x.h5 --key cover -k 2 -o y.h5", "mode")
    succeed("avg x.h5 -k 2 -o y.h5")
    with h5py.File("y.h5") as file:
        assert (file["cover"][0, 0], file["height"][0, 0]) == (5, 3)
        assert h5py.check_enum_dtype(file["cover"].dtype) == {"sea": 1, "land": 5}


def test_a_list_that_fits_no_side_of_the_frames_is_copied():
    with h5py.File("x.h5", "w") as file:
        file.update(
            frames=FRAMES.repeat(2, 1), labels=[7, 8, 9], exposure=[0.5], log=np.ones((8, 0)), profile=np.ones(8)
        )
    succeed("max x.h5 -k 2 -o y.h5")
    with h5py.File("y.h5") as file:
        assert (file["frames"].shape, file["profile"].shape) == ((3, 4, 4), (4,))
        assert (file["labels"][...].tolist(), file["exposure"][0]) == ([7, 8, 9], 0.5)


def test_the_arrays_of_a_linked_group_are_members():
    with h5py.File("frames.h5", "w") as file:
        file.update({"all/first": FRAMES[0], "all/again": h5py.SoftLink("/all/first")})
    with h5py.File("x.h5", "w") as file:
        file.update(data=h5py.ExternalLink("frames.h5", "all"), mask=np.zeros((4, 8), "u1"))
    assert answer("info x.h5")["members"] == ["data/again", "mask"]
    refuse("max x.h5 -k 2 -o frames.h5 -f", "is an input", status=2)
    succeed("max x.h5 -k 1 -o y.h5")
    Path("frames.h5").unlink()
    with h5py.File("y.h5") as file:
        assert_same(file["data/first"][...], FRAMES[0])


def test_a_type_that_numpy_lacks_is_no_damage():
    wide = h5py.h5t.STD_U64BE.copy()
    wide.set_size(16)
    with h5py.File("x.h5", "w") as file:
        file["v"] = FRAMES[0]
        h5py.h5d.create(file.id, b"ticks", wide, h5py.h5s.create_simple((2,)))
        h5py.h5d.create(file.id, b"bits", h5py.h5t.STD_B8BE, h5py.h5s.create_simple((4, 8)))
        h5py.h5a.create(file["v"].id, b"start", wide, h5py.h5s.create_simple((1,)))
    assert not succeed("max x.h5 -k 2 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert file["ticks"].id.get_type() == file["v"].attrs.get_id("start").get_type() == wide


def test_an_older_radar_and_one_without_a_gain():
    radar([[255, 100], [120, 110]], quantity="DBZ", undetect=0.0)
    with h5py.File("x.h5", "r+") as file:
        del file.attrs["Conventions"]
        file.create_group("what").attrs["version"] = "H5rad 1.2"
    assert pooled("avg x.h5 -k 2").item() == 23
    with h5py.File("x.h5", "r+") as file:
        file["dataset1/what"].attrs.update(gain=0.0, offset=0.0)
    assert pooled("avg x.h5 -k 2").item() == 110
