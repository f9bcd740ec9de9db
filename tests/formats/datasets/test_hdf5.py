"""Plain HDF5, written and judged by h5py."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from support import answer, assert_same, noise, pooled, refuse, succeed, valid_ome_zarr

VOLUME = noise((4, 6, 8), "uint16")
PEAKS = VOLUME.reshape(2, 2, 3, 2, 4, 2).max(axis=(1, 3, 5))


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_an_array_keeps_its_path_attributes_and_compression(dtype):
    with h5py.File("x.h5", "w") as file:
        own = file.create_dataset("scan/raw", data=VOLUME.astype(dtype), compression="gzip", chunks=(1, 3, 3))
        own.attrs.update(element_size_um=[2, 0.5, 0.5], dye=np.bytes_("DAPI"))
        file["scan"].attrs["operator"], file["other"] = "B", [1, 2]
    refuse("max x.h5 -k 2 -o y.h5", "--key", "scan/raw")
    assert answer("info x.h5")["member_shapes"] == {"other": [2], "scan/raw": [4, 6, 8]}
    for _ in range(2):
        assert not succeed("max x.h5 --key /scan/raw -k 2x2x2 -o y.h5").err
    with h5py.File("y.h5") as file:
        own = file["scan/raw"]
        assert_same(own[...], PEAKS)
        assert (own.compression, own.attrs["dye"], file["scan"].attrs["operator"]) == ("gzip", "DAPI", "B")
        assert own.attrs["element_size_um"].tolist() == [4, 1, 1]
    succeed("max x.h5 --key scan/raw -k 2 -o y.ome.zarr")
    assert valid_ome_zarr("y.ome.zarr").images[0].scale == {"z": 2, "y": 1, "x": 1}
    refuse("max y.h5 -k 1 -o x.h5", "holds other data", status=2)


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
