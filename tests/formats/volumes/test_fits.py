"""What a FITS result keeps of its cards, units and other extensions, and which way up it is."""

import itertools

import numpy as np
import pytest
import tifffile
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.wcs import WCS, DistortionLookupTable
from PIL import Image

from support import answer, blocks, noise, pooled, refuse, succeed

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
IMAGE = noise((12, 18), "float64") + 9
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 5, "CRPIX2": 7, "CRVAL1": 80, "CRVAL2": 30}
SKY |= {"CDELT1": -1e-3, "CDELT2": 1e-3}


def save(cards, *others, values=IMAGE):
    fits.HDUList([fits.PrimaryHDU(values, fits.Header(cards)), *others]).writeto("x.fits")


def assert_in_place(flags=""):
    """For windows and for a crop."""
    cells = np.array(list(itertools.product(range(3), range(4))))
    for call, old_cells in [
        ("avg -k 2x3", cells * [3, 2] + [1, 0.5]),
        ("roi --box 5,3,15,9", cells + np.array([5, 3])),
    ]:
        assert not succeed(f"{call} x.fits {flags} -o y.fits").err
        with fits.open("x.fits") as before, fits.open("y.fits") as after:
            want = WCS(before[0].header, before).all_pix2world(old_cells, 0)
            np.testing.assert_allclose(WCS(after[0].header, after).all_pix2world(cells, 0), want, 0, 1e-8)


def test_the_cards_of_a_camera_move():
    cards = {"XBINNING": 2, "YPIXSZ": 4.5, "CCDSUM": "1 1", "LTV1": -2.0, "TRIMSEC": "[4:18,2:12]", "EXPOSEC": 30}
    save(cards | {"SECPIX": 0.3, "CCDSEC": "[1:18,1:12]", "DATAMAX": 99})
    assert not succeed("avg x.fits -k 2 -o y.fits").err
    header = fits.getheader("y.fits")
    assert [header[key] for key in cards] == [4, 9, "2 2", -0.75, "[3:9,2:6]", 30]
    assert [header[key] for key in ("LTM1_1", "SECPIX", "CCDSEC", "DATAMAX")] == [0.5, 0.6, "[1:18,1:12]", 99]
    assert "(SECPIX, CCDSEC)" in succeed("sum x.fits -k 2x4 -o y.fits").err
    assert not {"SECPIX", "CCDSEC", "DATAMAX"} & set(fits.getheader("y.fits"))


@pytest.mark.parametrize(
    ("call", "holds"),
    [
        ("avg -k 2", False),
        ("median -k 3 -s 1 -p same", False),
        ("roi --box 1,2,7,8", False),
        ("roi --box 2,2,8,8", True),
    ],
)
def test_a_colour_mosaic_is_declared_only_while_it_is_one(call, holds):
    save({"BAYERPAT": "RGGB"})
    assert ("BAYERPAT" in succeed(f"{call} x.fits -o y.fits").err) != holds
    assert ("BAYERPAT" in fits.getheader("y.fits")) == holds


@pytest.mark.parametrize("unit", ["MJy/sr", "Jy/beam", "Jy arcsec-2", "Jy/pixel", "ct / (s pix)"])
@pytest.mark.parametrize("call", ["avg -k 2", "sum -k 2", "sum -k 2x3", "max -k 3", "roi --box 0,0,18,12 --size 6"])
def test_a_source_keeps_its_flux(unit, call):
    def flux(name):
        values, header = fits.getdata(name, header=True)
        area = 1 if "pix" in unit else abs(header["CDELT1"] * header["CDELT2"])
        return (values.sum() * area * units.Unit(header["BUNIT"])).to_value(unit)

    save(SKY | {"BUNIT": unit}, values=np.ones((12, 18)))
    warning = succeed(f"{call} x.fits -o y.fits").err
    assert flux("y.fits") == pytest.approx(flux("x.fits"))
    assert ("BUNIT" in warning) == (call.startswith("sum") != ("pix" in unit))


def test_a_unit_stays_along_other_axes_and_goes_where_no_factor_mends_it():
    save({"BUNIT": "mag/arcsec2"}, values=np.ones((2, 4, 4)))
    assert not succeed("avg x.fits -k 2 -o y.fits").err + succeed("sum x.fits -k Z=2 -o y.fits").err
    assert "BUNIT" in succeed("sum x.fits -k 2 -o y.fits").err
    assert "BUNIT" not in fits.getheader("y.fits")


@pytest.mark.parametrize("flags", ["", "--key 0"])
def test_tables_of_distortion_move(flags):
    system = WCS(fits.Header(SKY))
    shifts = [noise((8, 10), "float32", seed) for seed in range(4)]
    tables = [DistortionLookupTable(shift, (2, 1), (1, -1), (3, 2.5)) for shift in shifts]
    system.cpdis1, system.cpdis2, system.det2im1, system.det2im2 = tables
    file = system.to_fits()
    file[0].data = IMAGE
    file.writeto("x.fits")
    assert_in_place(flags)


def test_the_solution_of_a_scanned_plate_moves():
    cards = {"PLTRAH": 5, "PLTRAM": 40, "PLTRAS": 1.0, "PLTDECSN": "+", "PLTDECD": 2, "PLTDECM": 0, "PLTDECS": 0.0}
    cards |= {"CNPIX1": 1201, "CNPIX2": 907, "XPIXELSZ": 25.0, "YPIXELSZ": 25.0, "PPO3": 177500.0, "PPO6": 177500.0}
    cards |= {f"PPO{number}": 0.0 for number in (1, 2, 4, 5)}
    terms = {1: 67.2, 2: 0.02, 3: 30.0, 4: 1e-5, 8: 2e-6}
    save(cards | {f"AMD{axis}{number}": terms.get(number, 0.0) for axis in "XY" for number in range(1, 21)})
    assert_in_place()


def test_coordinates_in_a_table_stay_in_place():
    cards = {"CTYPE1": "WAVE-TAB", "CUNIT1": "m", "CRPIX1": 1, "CRVAL1": 1, "PS1_0": "WCS-TAB", "PS1_1": "WAVE"}
    column = fits.Column("WAVE", "18D", unit="m", dim="(1,18)", array=np.arange(1.0, 19).reshape(1, 18, 1) ** 2)
    save(cards, fits.BinTableHDU.from_columns([column], name="WCS-TAB"))
    assert_in_place("--key 0")


def test_a_distortion_that_is_not_understood_stops_only_a_new_grid():
    save(SKY | {"CPDIS1": "Polynomial"})
    refuse("avg x.fits -k 2 -o y.fits", "CPDIS1")
    succeed("max x.fits -k 1 -o y.fits")


@pytest.mark.parametrize("uncertainty_type", [StdDevUncertainty, VarianceUncertainty, InverseVariance])
@pytest.mark.parametrize("op", ["avg", "sum"])
def test_masked_cells_are_missing_and_errors_propagate(op, uncertainty_type):
    mask, deviation = noise(IMAGE.shape, "bool"), IMAGE / 7
    uncertainty = StdDevUncertainty(deviation, unit="adu").represent_as(uncertainty_type)
    CCDData(IMAGE, unit="adu", mask=mask, uncertainty=uncertainty).write("x.fits")
    assert not succeed(f"{op} x.fits -k 2 -o y.fits").err
    result = CCDData.read("y.fits")
    cells, variances = (blocks(np.ma.MaskedArray(values, mask)) for values in (IMAGE, deviation**2))
    divisor = cells.count(axis=(1, 3)) if op == "avg" else 1
    want, want_deviation = cells.sum(axis=(1, 3)) / divisor, np.ma.sqrt(variances.sum(axis=(1, 3))) / divisor
    assert want.mask.any() and (result.mask == want.mask).all()
    np.testing.assert_allclose(result.data, want.filled(np.nan))
    with np.errstate(divide="ignore"):
        got_deviation = result.uncertainty.represent_as(StdDevUncertainty).array
    np.testing.assert_allclose(got_deviation[~want.mask], want_deviation.compressed())


def test_an_uncertainty_that_does_not_follow_is_named_and_a_crop_cuts_it():
    mask = np.zeros(IMAGE.shape, bool)
    mask[:3, :3] = True
    CCDData(IMAGE, unit="adu", mask=mask, uncertainty=StdDevUncertainty(IMAGE / 7)).write("x.fits")
    assert "UNCERT" in succeed("median x.fits -k 3 -s 1 -o y.fits").err
    result = CCDData.read("y.fits")
    assert result.uncertainty is None and np.argwhere(result.mask).tolist() == [[0, 0]]
    assert not succeed("roi x.fits --box 2,1,7,5 -o crop.fits").err
    crop = CCDData.read("crop.fits")
    np.testing.assert_equal([crop.data, crop.uncertainty.array], [IMAGE[1:5, 2:7], IMAGE[1:5, 2:7] / 7])
    np.testing.assert_equal(crop.mask, mask[1:5, 2:7])
    np.testing.assert_allclose(pooled("avg x.fits -k 2 --nodata none"), blocks(IMAGE).mean(axis=(1, 3)))


@pytest.mark.parametrize(("telescope", "mean", "flags"), [("HST", 1, 0), ("JWST", 3, 6)])
def test_each_image_has_its_own_flags(telescope, mean, flags):
    values = np.int16([[[1, 3, 7, 7], [5, 90, 7, 7]]])
    quality = np.uint32([[[0, 2, 1, 1], [4, 1, 1, 9]]])
    chips = [fits.ImageHDU(values, name="SCI", ver=1), fits.ImageHDU(quality, name="DQ", ver=1)]
    chips += [fits.ImageHDU(values, name="SCI", ver=2), fits.ImageHDU(0 * quality, name="DQ", ver=2)]
    save({"TELESCOP": telescope}, *chips, values=None)
    assert not succeed("avg x.fits -k 2 -o y.fits").err
    with fits.open("y.fits") as file:
        np.testing.assert_equal([unit.data.ravel() for unit in file[1:]], [[mean, np.nan], [flags, 9], [25, 7], [0, 0]])
    refuse("avg x.fits --key 2 -k 2 -o z.fits", "labels")


def test_tables_and_lists_are_copied_while_they_hold():
    table = fits.BinTableHDU.from_columns([fits.Column("FLUX", "E", array=[1.5, 2])], name="STARS")
    save({}, table, fits.ImageHDU(np.arange(4.0), name="WAVE"), values=np.ones((4, 6, 8)))
    assert not succeed("avg x.fits -k 2 -o y.fits").err
    assert fits.getdata("y.fits", "STARS")["FLUX"].tolist() == [1.5, 2]
    assert fits.getdata("y.fits", "WAVE").tolist() == [0, 1, 2, 3]
    assert "WAVE" in succeed("avg x.fits -k 2x2x2 -o y.fits").err
    assert "STARS, WAVE" in succeed("avg x.fits -k 2 -o y.npy").err


@pytest.mark.parametrize("result", ["y.png", "y.tif", "y.tif --chunks 16 --compress deflate"])
def test_a_picture_of_a_fits_image_is_not_mirrored(result):
    save({}, values=noise((70, 40)))
    succeed(f"max x.fits -k 2 -o {result}")
    name = result.split()[0]
    with Image.open("x.fits") as before, Image.open(name) as after:
        np.testing.assert_equal(np.asarray(after), blocks(np.asarray(before)).max(axis=(1, 3)))
    assert answer(f"check x.fits {name} --op max -k 2")["ok"]


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_a_picture_as_fits_is_not_mirrored(name):
    values = noise((6, 8))
    Image.fromarray(values).save(name)
    succeed(f"max {name} -k 1 -o y.fits")
    with Image.open("y.fits") as result:
        np.testing.assert_equal(np.asarray(result), values)


def test_labels_and_weights_that_are_drawn_on_its_picture_fit_a_fits_image():
    save({}, values=np.float32([[1, 1], [9, 9]]))
    Image.fromarray(np.uint8([[1, 1], [0, 0]])).save("top.png")
    assert succeed("zonal x.fits --labels top.png --stats max").out.split()[-1].endswith(("9", "9.0"))
    assert pooled("avg x.fits --global --weights top.png").item() == 9


def test_rows_keep_their_order_in_arrays_and_if_the_file_starts_at_the_top():
    save({"ROWORDER": "TOP-DOWN"})
    succeed("max x.fits -k 1 -o y.tif")
    np.testing.assert_equal(tifffile.imread("y.tif"), IMAGE)
    np.save("x.npy", IMAGE)
    succeed("max x.npy -k 1 -o y.fits")
    np.testing.assert_equal([fits.getdata("y.fits"), pooled("max y.fits -k 1")], [IMAGE, IMAGE])
