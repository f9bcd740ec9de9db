"""NIfTI, MRC and FITS, written and judged by their own libraries."""

import gzip
import io
import itertools
from pathlib import Path

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import xarray
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings

from strategies import randoms
from support import answer, assert_same, noise, pooled, refuse, succeed, valid_ome_tiff, valid_ome_zarr

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning", "ignore:numpy.ndarray size")
VOLUME = noise((4, 6, 8), "int16")


def peaks(values):
    return values.reshape(2, 2, 3, 2, 4, 2).max(axis=(1, 3, 5))


def save(name, values, random):
    """Write a ZYX volume at a random place."""
    numbers = np.random.default_rng(random.randrange(1000))
    steps, origin = numbers.uniform(0.5, 3, 3), numbers.uniform(-50, 50, 3)
    turn = np.linalg.qr(numbers.normal(size=(3, 3)))[0]
    if ".nii" in name:
        kind = random.choice([nibabel.Nifti1Image, nibabel.Nifti2Image])
        image = kind(values.T, affine := nibabel.affines.from_matvec(turn * steps, origin))
        codes = random.choice([(1, 0), (0, 2), (1, 4)])
        image.set_qform(affine, codes[0]), image.set_sform(affine, codes[1])
        kind(values.T, None, image.header).to_filename(name)
    elif name.endswith(".mrc"):
        with mrcfile.new(name, values, overwrite=True) as file:
            file.voxel_size, said = tuple(steps), file.header
            said.mapc, said.mapr, said.maps = random.sample([1, 2, 3], 3)
            said.origin, file.nstart = random.choice([(tuple(origin), 0), ((0, 0, 0), (-3, 5, 2))])
    elif name.endswith(".fits"):
        cards = {
            "CTYPE1": "RA---TAN",
            "CTYPE2": "DEC--TAN",
            "CRVAL1": 80,
            "CRVAL2": 30,
            "CRPIX1": origin[0],
            "CRPIX2": 2,
        }
        plane, pairs = np.array([[0.8, -0.6], [0.6, 0.8]]), list(itertools.product((1, 2), repeat=2))
        cards |= random.choice([
            {f"CD{i}_{j}": plane[i - 1, j - 1] * steps[j] / 100 for i, j in pairs},
            {f"PC{i}_{j}": plane[i - 1, j - 1] for i, j in pairs} | {"CDELT1": -0.02, "CDELT2": 0.01, "CDELT3": 5},
            {"CROTA2": 25, "CDELT1": -0.02, "CDELT2": 0.01},
        ])  # fmt: skip
        fits.writeto(name, values, fits.Header(cards), overwrite=True)
    else:
        axes = zip("zyx", origin, steps, values.shape, strict=True)
        data = xarray.Dataset(
            {"v": (list("zyx"), values)}, {n: at + step * np.arange(size) for n, at, step, size in axes}
        )
        data.to_zarr(name, mode="w", consolidated=False) if name.endswith("zarr") else data.to_netcdf("x.nc")
        if name.endswith("h5"):
            Path("x.nc").replace(name)


def world(name, cells):
    """Where the library places these cells, which are given as X, Y and Z."""
    if ".nii" in name:
        return nibabel.affines.apply_affine(nibabel.load(name).affine, cells)
    if name.endswith(".fits"):
        return WCS(fits.getheader(name)).all_pix2world(cells, 0)
    if name.endswith(".mrc"):
        assert mrcfile.validate(name, io.StringIO())
        with mrcfile.open(name) as file:
            order = np.argsort([file.header.mapc, file.header.mapr, file.header.maps])
            origin = file.header.origin.item()
            starts = 0 if any(origin) else file.nstart.item()
            return (cells + starts)[:, order] * file.voxel_size.item() + origin
    if name.endswith("h5"):
        with h5py.File(name) as file:
            axes = [axis[0][...] for axis in file["v"].dims][::-1]
    else:
        data = xarray.load_dataset(name, **({"engine": "zarr", "consolidated": False} if name.endswith("zarr") else {}))
        axes = [data[letter].values for letter in "xyz"]
    return np.column_stack(
        [np.interp(along, np.arange(len(own)), own) for along, own in zip(cells.T, axes, strict=True)]
    )


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "mrc", "fits", "nc", "h5", "zarr"])
@settings(max_examples=12)
@given(randoms)
def test_a_voxel_lies_at_the_centre_of_its_window(suffix, random):
    values = noise([random.randint(8, 12) for _ in "zyx"], random.choice(["int16", "uint16", "float32"]))
    save(f"x.{suffix}", values, random)
    kernel, stride = (np.array([random.randint(1, 4) for _ in "xyz"]) for _ in "ks")
    flags = [
        ",".join(f"{letter}={size}" for letter, size in zip("XYZ", sizes, strict=True)) for sizes in (kernel, stride)
    ]
    record = answer(f"max x.{suffix} -k {flags[0]} -s {flags[1]} -o y.{suffix}")
    assert not record["warnings"]
    shape = record["output_shape"]
    cells = np.array(list(np.ndindex(*shape[::-1])))
    np.testing.assert_allclose(
        world(f"y.{suffix}", cells),
        world(f"x.{suffix}", cells * stride + (kernel - 1) / 2),
        atol=1e-4 if suffix != "fits" else 1e-9,
    )
    windows = np.lib.stride_tricks.sliding_window_view(values, kernel[::-1])[:: stride[2], :: stride[1], :: stride[0]]
    assert_same(pooled(f"max y.{suffix} -k 1"), windows.max(axis=(3, 4, 5)))


@pytest.mark.parametrize("name", ["x.nii", "x.nii.gz", "x.img"])
@pytest.mark.parametrize("order", "<>")
def test_nifti_keeps_its_scale_time_and_description(name, order):
    series = np.stack([VOLUME, VOLUME // 2]).T
    image = nibabel.Nifti1Image(series, np.diag([1.0, 2, 3, 1]), nibabel.Nifti1Header(endianness=order), dtype="int16")
    image.header.set_slope_inter(-2, 10), image.header.set_xyzt_units("mm", "sec")
    image.header["descrip"], image.header["pixdim"][4] = b"rest", 0.8
    nibabel.save(image, name)
    record = answer(f"max {name} -k 2x2x2 -o out/")
    got, want = nibabel.load(record["output"]), nibabel.load(name).get_fdata()
    assert not record["warnings"] and record["output"].endswith(name.replace("img", "img.nii"))
    assert_same(got.get_fdata()[..., 1].T, peaks(want[..., 1].T))
    assert (got.get_data_dtype(), got.header["descrip"], got.header.get_zooms()) == (
        "int16",
        b"rest",
        pytest.approx((2, 4, 6, 0.8)),
    )
    succeed(f"max {name} -k 2x2x2 -o y.ome.tif")
    assert valid_ome_tiff("y.ome.tif")[0].physical_size_z == 6
    assert (tifffile.imread("y.ome.tif")[1] == peaks(want[..., 1].T)).all()


def test_calibration_crosses_or_is_named():
    with mrcfile.new("x.mrc", VOLUME) as file:
        file.voxel_size = 2
    assert not succeed("avg x.mrc -k 2x2x2 -o y.ome.zarr").err + succeed("avg y.ome.zarr -k 1 -o y.mrc").err
    assert valid_ome_zarr("y.ome.zarr").images[0].scale == dict.fromkeys("zyx", 4)
    with mrcfile.open("y.mrc") as file:
        assert (file.voxel_size.item(), file.header.origin.item()) == ((4, 4, 4), (1, 1, 1))
    succeed("avg x.mrc -k 2 -o y.nii")
    assert nibabel.load("y.nii").header.get_zooms() == pytest.approx((4e-4, 4e-4, 2e-4))
    nibabel.Nifti1Image(VOLUME.T, np.diag([-1, 1, 2, 1])).to_filename("x.nii")
    assert "orientation" in succeed("pyramid x.nii --levels 2 -o p.zarr --preview p.png").err
    assert "rounded to float32" in succeed("sum x.mrc -k 2 -o s.mrc").err


def test_bytes_of_imod_are_unsigned():
    with mrcfile.new("x.mrc", np.int8([[-56, 100]])):
        pass
    assert pooled("max x.mrc --global").item() == 100
    with open("x.mrc", "r+b") as file:
        file.seek(152), file.write(b"IMOD" + bytes(4))
    assert pooled("max x.mrc --global").item() == 200


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float64"])
def test_fits_holds_every_dtype(dtype):
    values = noise((4, 6, 8), dtype)
    fits.writeto("x.fits", values, fits.Header({"OBJECT": "M 31", "BUNIT": "adu"}), checksum=True)
    assert not succeed("max x.fits -k 2x2x2 -o y.fits").err
    with fits.open("y.fits", checksum=True) as file:
        file.verify("exception")
        assert (file[0].header["OBJECT"], file[0].header["BUNIT"]) == ("M 31", "adu")
        np.testing.assert_array_equal(file[0].data, peaks(values))


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("name", ["x.fits", "x.fits.gz"])
def test_fits_extensions_with_blanks_and_a_scale(kind, name):
    unit = kind(np.int16([[1, 3, -9, -9], [-9, 8, -9, -9]]), name="SCI")
    unit.header.update(BLANK=-9, BSCALE=0.5, BZERO=100)
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"TELESCOP": "T"})), unit, kind(VOLUME, name="DQ")]).writeto(name)
    refuse(f"avg {name} -k 2 -o y.fits", "DQ", "labels")
    for key in ("sci", 1):
        succeed(f"avg {name} --key {key} -k 2 -o y.fits")
        np.testing.assert_array_equal(fits.getdata("y.fits"), [[102, np.nan]])
        assert fits.getval("y.fits", "TELESCOP") == "T"


def test_sip_follows_unequal_factors_and_a_crop():
    cards = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "CRPIX1": 9, "CRPIX2": 4, "CD1_1": 1e-3, "CD2_2": 1e-3}
    cards |= {
        "CD1_2": 2e-4,
        "A_ORDER": 2,
        "B_ORDER": 2,
        "A_2_0": 1e-3,
        "A_1_1": 2e-3,
        "B_0_2": -3e-3,
        "DATASEC": "[1:9,1:9]",
    }
    fits.writeto("x.fits", noise((24, 24), "int16"), fits.Header(cards))
    cells = np.array([[0, 0], [3, 2]])
    assert not succeed("avg x.fits -k 2x3 -o y.fits").err
    assert fits.getval("y.fits", "DATASEC") == "[1:3,1:4]"
    np.testing.assert_allclose(world("y.fits", cells), world("x.fits", cells * [3, 2] + [1, 0.5]))
    succeed("roi x.fits --box 4,6,12,14 --size 4 --aligned -o crop.fits")
    np.testing.assert_allclose(world("crop.fits", cells), world("x.fits", cells * 2 + [4.5, 6.5]))


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "mrc", "fits", "h5"])
@pytest.mark.parametrize("share", [0.01, 0.1, 0.8])
def test_a_truncated_file_is_refused(suffix, share):
    np.save("x.npy", noise((8, 32, 32), "int16"))
    succeed(f"max x.npy -k 1x1x1 -o x.{suffix}")
    data = Path(f"x.{suffix}").read_bytes()
    Path(f"x.{suffix}").write_bytes(data[: int(len(data) * share)])
    refuse(f"max x.{suffix} -k 2x2x2 -o y.npy", "damaged")


def test_a_wrong_checksum_is_noticed():
    nibabel.Nifti1Image(noise((32, 32, 32)), np.eye(4)).to_filename("x.nii")
    packed = bytearray(gzip.compress(Path("x.nii").read_bytes(), 0))
    packed[-100] ^= 1
    Path("x.nii.gz").write_bytes(packed)
    refuse("max x.nii.gz -k 2 -o y.nii", "damaged")
