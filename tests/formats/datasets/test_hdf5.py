"""Plain HDF5, written and judged by h5py."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from poolcli import PoolError
from poolcli.formats.catalog import by_suffix
from poolcli.formats.opening import open_source, open_variables
from poolcli.formats.protocol import Opened, ReadOptions, WriteOptions
from poolcli.planning.tiles import whole

from support import answer, assert_same, noise, pooled, refuse, succeed, valid_ome_zarr

VOLUME = noise((4, 6, 8), "uint16")
PEAKS = VOLUME.reshape(2, 2, 3, 2, 4, 2).max(axis=(1, 3, 5))


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_an_array_keeps_its_path_attributes_and_compression(dtype):
    with h5py.File("x.h5", "w") as file:
        own = file.create_dataset("scan/raw", data=VOLUME.astype(dtype), compression="gzip", chunks=(1, 3, 3))
        own.attrs.update(element_size_um=[2, 0.5, 0.5], dye=np.bytes_("DAPI"))
        file["scan"].attrs["operator"], file["other"] = "B", [1, 2]
    refuse("max x.h5 -k 2 -o y.npy", "--key", "scan/raw")
    assert answer("info x.h5")["member_shapes"] == {"other": [2], "scan/raw": [4, 6, 8]}
    for _ in range(2):
        assert not succeed("max x.h5 --key /scan/raw -k 2x2x2 -o y.h5").err
    with h5py.File("y.h5") as file:
        own = file["scan/raw"]
        assert_same(own[...], PEAKS.astype(dtype))
        assert (own.compression, own.attrs["dye"], file["scan"].attrs["operator"]) == ("gzip", b"DAPI", "B")
        assert own.attrs["element_size_um"].tolist() == [4, 1, 1]
    succeed("max x.h5 --key scan/raw -k 2 -o y.ome.zarr")
    assert valid_ome_zarr("y.ome.zarr").images[0].scale == {"z": 2, "y": 1, "x": 1}
    refuse("max y.h5 -k 1 -o x.h5 -f", "holds other data")


def test_values_in_other_files_are_inputs_and_must_exist():
    with h5py.File("part.h5", "w") as file:
        file["v"] = VOLUME
    layout = h5py.VirtualLayout(VOLUME.shape, VOLUME.dtype)
    layout[...] = h5py.VirtualSource("part.h5", "v", VOLUME.shape)
    with h5py.File("x.h5", "w") as file:
        file.create_virtual_dataset("joined", layout)
        file["link"] = h5py.ExternalLink("part.h5", "v")
    for key in ("joined", "link"):
        assert_same(pooled(f"max x.h5 --key {key} -k 2x2x2"), PEAKS)
        refuse(f"max x.h5 --key {key} -k 2x2x2 -o part.h5", "is an input", status=2)
    Path("part.h5").unlink()
    refuse("max x.h5 --key joined -k 2x2x2 -o y.npy", "part.h5, which is missing")


def pool_whole(keys, output="y.h5"):
    """Store these arrays of x.h5 with their first two cells along the last axis, and give the notes."""
    options = ReadOptions(opened=Opened())
    variables = open_variables(Path("x.h5"), options)
    sources = {key: open_source(Path("x.h5"), options._replace(key=key)) for key in keys}
    headers = {key: replace(each.header, shape=(*each.header.shape[:-1], 2)) for key, each in sources.items()}
    sink = variables.sink(by_suffix(Path(output)), headers, (), WriteOptions())
    for key, (canvas,) in zip(keys, sink.open(Path(output).absolute(), False), strict=True):
        region = whole(headers[key].shape)
        canvas.write(region, sources[key].read(region))
    sink.finish()
    return " ".join(sink.notes)


def test_all_arrays_are_pooled_into_one_file():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("scan/raw", data=VOLUME, compression="gzip").attrs["element_size_um"] = [2, 0.5, 0.5]
        file["plane"] = VOLUME[0, :4]
        file["scan"].attrs["operator"] = "B"
        file.create_group("notes").attrs["day"] = 3
    assert not open_variables(Path("x.h5"), ReadOptions()).share_dimensions
    assert not succeed("max x.h5 -k 2 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert_same(file["scan/raw"][...], VOLUME.reshape(4, 3, 2, 4, 2).max(axis=(2, 4)))
        assert_same(file["plane"][...], VOLUME[0, :4].reshape(2, 2, 4, 2).max(axis=(1, 3)))
        assert file["scan/raw"].attrs["element_size_um"].tolist() == [2, 1, 1]
        assert (file["scan/raw"].compression, file["plane"].compression) == ("gzip", None)
        assert (file["scan"].attrs["operator"], file["notes"].attrs["day"]) == ("B", 3)
    refuse("max x.h5 --key plane -k 2 -o y.h5 -f --dry-run", "holds other data, such as scan/raw")
    with h5py.File("more.h5", "w") as file:
        file.update(plane=VOLUME[0], other=VOLUME[1])
    refuse("max more.h5 -k 2 -o y.h5 -f", "holds other data, such as scan/raw")
    succeed("max x.h5 -k 4 -o y.h5 -f")
    with h5py.File("y.h5") as file:
        assert file["plane"].shape == (1, 2)


def test_the_other_arrays_are_copied_whatever_they_hold():
    others = {
        "table": np.array([(1, 2.5), (3, 4.5)], [("id", "i2"), ("size", "f8")]),
        "names": np.array(["é", "bc"], h5py.string_dtype()),
        "codes": np.array([b"ab", b"cde"]),
        "ragged": np.array([np.arange(2), np.arange(3)], h5py.vlen_dtype(np.int64)),
        "state": np.array([0, 1], h5py.enum_dtype({"off": 0, "on": 1}, "u1")),
        "title": "one text",
        "count": 7,
        "none": np.zeros((0, 3)),
    }
    with h5py.File("x.h5", "w") as file:
        file.update({"raw": VOLUME, **others})
        file.create_dataset("log", data=[1, 2], maxshape=(None,), chunks=(64,), compression="gzip")
        file["parts"] = np.array([file["raw"].regionref[:2]], h5py.regionref_dtype)
        file.attrs["part"] = file["raw"].regionref[:2]
    assert "(parts, @part)" in pool_whole(["raw"])
    with h5py.File("x.h5") as given, h5py.File("y.h5") as made:
        assert_same(made["raw"][...], VOLUME[..., :2])
        for key in [*others, "log"]:
            assert repr(made[key][()]) == repr(given[key][()])
            assert made[key].dtype.metadata == given[key].dtype.metadata
    with pytest.raises(PoolError, match="Zarr cannot hold the values of ragged"):
        pool_whole(["raw"], "y.zarr")
    with pytest.raises(PoolError, match="NetCDF needs a name"):
        pool_whole(["raw"], "y.nc")


def test_arrays_with_scales_share_their_dimensions():
    with h5py.File("x.h5", "w") as file:
        file.update(a=VOLUME[0], b=VOLUME[1], y=np.arange(6.0), x=np.arange(8.0))
        for axis, name in enumerate("yx"):
            file[name].make_scale(name)
            for key in "ab":
                file[key].dims[axis].attach_scale(file[name])
    assert open_variables(Path("x.h5"), ReadOptions()).share_dimensions
    assert not succeed("max x.h5 -k x=4 -o y.h5").err
    with h5py.File("y.h5") as file:
        for key in "ab":
            assert [axis[0][...].tolist() for axis in file[key].dims] == [[0, 1, 2, 3, 4, 5], [1.5, 5.5]]


def test_a_file_that_any_of_several_arrays_needs_is_an_input():
    with h5py.File("part.h5", "w") as file:
        file["v"] = [1, 2]
    with h5py.File("x.h5", "w") as file:
        file["raw"] = VOLUME
        file["link"] = h5py.ExternalLink("part.h5", "v")
    refuse("max x.h5 -k 2 -o part.h5", "is an input", status=2)
    Path("part.h5").unlink()
    refuse("max x.h5 -k 2 -o y.h5", "part.h5, which is missing")
