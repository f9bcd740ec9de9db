"""What an MRC result keeps of its cell, its place and its extended header."""

import io
import struct
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import zarr

from support import answer, noise, pooled, refuse, succeed

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
VOLUME = noise((8, 12, 16), "float32")
SCREW = b"X,Y,Z".ljust(80) + b"-X, Y+1/2, -Z".ljust(80)


def save(name="x.mrc", values=VOLUME, extended=b"", **fields):
    with mrcfile.new(name, values) as file:
        file.voxel_size = 2
        file.set_extended_header(np.frombuffer(extended, "u1"))
        for key, value in fields.items():
            file.header[key] = value


def header_of(name):
    with mrcfile.open(name) as file:
        return file.header.copy()


def imod(flags):
    return bytes(40) + struct.pack("<ii", 1146047817, flags) + bytes(36)


@pytest.mark.parametrize(("version", "flags", "sign"), [(0, 1, -1), (0, 5, 1), (20140, 1, 1)])
def test_the_origin_of_older_imod_files_has_the_other_sign(version, flags, sign):
    save(origin=(-400, -400, -400), nversion=version, extra2=imod(flags))
    assert answer("info x.mrc")["origin"]["X"] == -400 * sign
    succeed("avg x.mrc -k 2x2x2 -o y.mrc")
    header = header_of("y.mrc")
    assert (header.origin.x, header.extra2.tobytes()) == (-400 + sign, imod(flags))
    assert (header.nversion == 0) == (sign < 0)


def test_start_indices_move_and_the_origin_says_the_rest():
    save(nxstart=-8, nystart=-4, nzstart=2)
    assert not succeed("avg x.mrc -k 2x2x2 -o y.mrc").err
    header = header_of("y.mrc")
    assert (header.nxstart, header.nystart, header.nzstart, header.origin.item()) == (-4, -2, 1, (-15, -7, 5))
    succeed("roi x.mrc --box 3,2,9,8 -o crop.mrc")
    header = header_of("crop.mrc")
    assert (header.nxstart, header.nystart, header.nzstart, header.origin.item()) == (-5, -2, 2, (0, 0, 0))


def test_a_crystal_keeps_its_cell_and_symmetry():
    save(extended=SCREW, ispg=4, cellb=(90, 120, 90), mx=20, cella=(40, 24, 16), nzstart=4, nversion=0)
    assert "0.25 voxels" in succeed("avg x.mrc -k 2x2x2 -o y.mrc").err
    assert mrcfile.validate("y.mrc", io.StringIO())
    with mrcfile.open("y.mrc") as file:
        header = file.header
        assert (header.cella.item(), header.cellb.item(), header.ispg) == ((40, 24, 16), (90, 120, 90), 4)
        assert ((header.mx, header.my, header.mz), file.extended_header.tobytes()) == ((10, 6, 4), SCREW)
        # The first voxel lies 1, 1 and 9 angstroms along the edges, and the third edge leans back by 30 degrees.
        np.testing.assert_allclose(header.origin.item(), (1 - 9 / 2, 1, 9 * 3**0.5 / 2), 1e-6)
    assert "angles" in succeed("avg x.mrc -k 2 -o y.zarr").err


@pytest.mark.parametrize("extended", [SCREW, b""])
@pytest.mark.parametrize("window", ["4x4x4", "1x5x1"])
def test_symmetry_goes_if_the_new_voxels_do_not_fit_it(extended, window):
    save(extended=extended, ispg=4)
    assert "symmetry" in succeed(f"avg x.mrc -k {window} -o y.mrc").err
    with mrcfile.open("y.mrc") as file:
        assert (file.header.ispg, file.header.nsymbt, file.voxel_size.y) == (1, 0, 2 * int(window[2]))


@pytest.mark.parametrize(("group", "window", "kept"), [(155, "2x2x2", 155), (1146, "2x2x2", 1146), (1146, "3x3x3", 1)])
def test_a_space_group_without_operators_is_judged_by_its_number(group, window, kept):
    save(ispg=group, mx=36, my=36, mz=12, cellb=(90, 90, 120))
    succeed(f"avg x.mrc -k {window} -o y.mrc")
    assert header_of("y.mrc").ispg == kept


@pytest.mark.parametrize(("name", "fields"), [("x.mrc", {"ispg": 0}), ("x.mrcs", {})])
def test_a_pyramid_keeps_each_image_of_a_stack(name, fields):
    save(name, np.arange(8, dtype="f4").repeat(256).reshape(8, 16, 16), **fields)
    succeed(f"pyramid {name} --levels 3 -o y.zarr")
    assert zarr.open_array("y.zarr/2", mode="r")[:, 0, 0].tolist() == list(range(8))


def test_an_older_volume_without_a_space_group_is_no_stack():
    save("x.map", ispg=0, nversion=0)
    assert answer("info x.map")["layout"] == "ZYX"


def test_records_and_angles_of_tilts_stay_with_their_images():
    records = np.zeros(8, mrcfile.dtypes.get_ext_header_dtype(b"FEI1"))
    records["Metadata size"], records["Alpha tilt"], records["Pixel size X"] = records.itemsize, range(8), 2e-10
    save(extended=records.tobytes(), exttyp=b"FEI1", ispg=0)
    Path("x.rawtlt").write_text("0\n1\n")
    assert not succeed("avg x.mrc -k 2 -o y.mrc").err
    with mrcfile.open("y.mrc") as file:
        moved = file.indexed_extended_header
        assert (moved["Alpha tilt"].tolist(), set(moved["Pixel size X"])) == (list(range(8)), {4e-10})
    assert Path("y.rawtlt").read_text() == "0\n1\n"
    warning = succeed("avg x.mrc -k T=2 -o z.mrc").err
    assert "extended header" in warning and "x.rawtlt" in warning
    assert header_of("z.mrc").nsymbt == 0 and not Path("z.rawtlt").exists()


def test_older_bytes_are_unsigned_if_their_range_says_so():
    save(values=np.int8([[-56, 100]]), nversion=0, dmin=100, dmax=200)
    assert pooled("max x.mrc --global").item() == 200


def test_another_kind_of_map_is_not_called_damaged_mrc():
    Path("x.map").write_bytes(b"a map of another program" * 99)
    refuse("max x.map -k 2 -o y.npy", "not MRC")
