"""The law of identity: after `max -k 1`, each format's own library sees the file that it saw before."""

import struct
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings

from strategies import randoms
from support import noise, succeed

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning", "ignore::RuntimeWarning")
NIFTI_STORAGE = {"magic", "vox_offset", "scl_slope", "scl_inter"}
MRC_STORAGE = {"dmin", "dmax", "dmean", "rms", "nversion", "exttyp", "machst", "map"}
FITS_STORAGE = {"SIMPLE", "XTENSION", "EXTEND", "PCOUNT", "GCOUNT", "CHECKSUM", "DATASUM", "BSCALE", "BZERO"}


def seen_by_nibabel(path):
    image = nibabel.load(path)
    fields = {name: image.header[name] for name in image.header.keys() if name not in NIFTI_STORAGE}  # noqa: SIM118
    extensions = [(extension.get_code(), extension.content.rstrip(b"\0")) for extension in image.header.extensions]
    return fields | {"values": np.asarray(image.dataobj), "affine": image.affine, "extensions": extensions}


def seen_by_mrcfile(path):
    with mrcfile.open(path, permissive=True) as file:
        fields = {name: file.header[name].item() for name in set(file.header.dtype.names) - MRC_STORAGE - {"label"}}
        extended = file.extended_header.tobytes()
        return fields | {"label": file.header.label.tolist(), "values": file.data.copy(), "extended": extended}


def seen_by_astropy(path):
    seen = {}
    with fits.open(path, memmap=False) as file:
        for number, unit in enumerate(file):
            unit.verify("silentfix+ignore")
            cards = [card for card in unit.header.cards if card.keyword not in FITS_STORAGE]
            ignored = {"BLANK"} if unit.header["BITPIX"] < 0 else set()
            cards = [(card.keyword, str(card.value)) for card in cards if card.keyword not in {"", *ignored}]
            seen[f"cards {number}"] = sorted(cards, key=lambda card: card[0])
            data = unit.data
            is_table = data is not None and data.dtype.names
            seen[f"values {number}"] = repr(data.tolist()) if is_table else data
    return seen


def assert_identity(source, result, read):
    done = succeed("max -k 1", source, "-o", result)
    np.testing.assert_equal(read(result), read(source))
    return done


def some_shape(random, least, most):
    return [random.randint(1, 5) for _ in range(random.randint(least, most))]


def save_nifti(random):
    dtype = random.choice(["uint8", "int8", "int16", "uint16", "int32", "uint32", "float32", "float64"])
    name = random.choice(["x.nii", "x.nii.gz", "x.img"])
    version = random.choice([nibabel.Nifti1Image, nibabel.Nifti2Image])
    values = noise(some_shape(random, 2, 7), dtype, random.randrange(99))
    image = version(values, None, version.header_class(endianness=random.choice("<>")), dtype=dtype)
    header, numbers = image.header, np.random.default_rng(random.randrange(99))
    header.set_zooms(numbers.uniform(0.5, 3, values.ndim))
    for place in (header.set_qform, header.set_sform):
        turn = np.linalg.qr(numbers.normal(size=(3, 3)))[0] * numbers.uniform(0.5, 3, 3)
        if code := random.choice([0, 1, 2, 4]):
            place(nibabel.affines.from_matvec(turn, numbers.uniform(-90, 90, 3)), code)
    header.set_slope_inter(*random.choice([(1, 0), (0.25, 7), (-3, 0)]))
    header["intent_code"], header["intent_p1"] = random.choice([0, 3, 1002, 1003, 1006]), 17
    header["xyzt_units"], header["dim_info"] = random.choice([0, 10, 19, 34, 7]), random.choice([0, 57])
    header["descrip"], header["aux_file"], header["toffset"] = b"rest", b"colours", random.choice([0, 1.5])
    header["slice_code"], header["slice_end"], header["slice_duration"] = 3, 4, 0.05
    header["cal_min"], header["cal_max"] = random.choice([(0, 0), (2, 90)])
    for code in random.sample([4, 6, 14, 20, 30], random.randint(0, 3)):
        header.extensions.append(nibabel.nifti1.Nifti1Extension(code, b"text" * random.randint(1, 9)))
    nibabel.save(image, name)
    return name


def save_mrc(random):
    dtype = np.dtype(random.choice(["int8", "int16", "uint16", "float16", "float32"]))
    values = noise(some_shape(random, 2, 4), dtype, random.randrange(99))
    name = random.choice(["x.mrc", "x.map.gz", "x.mrcs"])
    with mrcfile.new(name, overwrite=True, compression="gzip" if name.endswith("gz") else None) as file:
        file.set_data(values.astype(dtype.newbyteorder(random.choice("<>"))))
        header = file.header
        if values.ndim == 3:
            header.ispg = random.choice([0, 1, 4, 19])
        header.mx, header.my = random.choice([(header.nx, header.ny), (24, 36)])
        header.cella = random.choice([(0, 0, 0), (31.7, 40.1, 9.3), (-8, -8, 0)])
        header.cellb = random.choice([(90, 90, 90), (90, 104.5, 90), (70, 80, 120)])
        header.mapc, header.mapr, header.maps = random.sample([1, 2, 3], 3)
        header.origin, file.nstart = random.choice([(0, 0, 0), (1.5, -40, 7)]), random.choice([0, (-3, 5, 2)])
        header.nversion, header.exttyp = random.choice([0, 20140]), random.choice([b"", b"SERI", b"CCP4"])
        stamp = struct.pack(f"{header.mode.dtype.byteorder}ii", 1146047817, random.choice([1, 5]))
        header.extra2 = bytes(40) + random.choice([bytes(8), stamp]) + bytes(36)
        file.set_extended_header(noise(random.choice([0, 80, 160])))
        file.add_label("a label")
    return name


def some_fits_image(random, shape, name, is_first):
    dtype = random.choice(["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"])
    is_compressed = not is_first and dtype in ("int16", "int32") and random.random() < 0.5
    unit_type = fits.PrimaryHDU if is_first else fits.CompImageHDU if is_compressed else fits.ImageHDU
    unit = unit_type(noise(shape, dtype, random.randrange(99)))
    cards = {
        "EXTNAME": name,
        "EXTVER": 1,
        "BUNIT": random.choice(["MJy/sr", "Jy/pixel", "adu"]),
        "CTYPE1": "RA---TAN",
        "CRPIX1": 1 / 3,
        "PC001001": 0.9,
        "DATASEC": "[2:3,1:1]",
        "BAYERPAT": "RGGB",
        "LTV1": -4.0,
        "XBINNING": 2,
        "DATAMAX": 1e9,
        "HISTORY": "flattened",
        "HIERARCH ESO DET CHIP NAME": "north",
        "OBJECT": "a name that is too long for one card " * 3,
    }
    unit.header.update({key: value for key, value in cards.items() if key == "EXTNAME" or random.random() < 0.6})
    if dtype == "int16" and random.random() < 0.5:
        unit.header.update(BLANK=int(unit.data.flat[0]), BSCALE=0.5, BZERO=100)
    return unit


def save_fits(random):
    units = [fits.PrimaryHDU(header=fits.Header({"TELESCOP": "T", "CCDSUM": "1 1"}))][: random.randint(0, 1)]
    for _ in range(random.randint(1, 3)):
        shape = some_shape(random, 1, 4)
        units.append(some_fits_image(random, shape, random.choice(["SCI", "CHIP"]), not units))
        for name in random.sample(["ERR", "DQ", "MASK", "WHT"], random.randint(0, 2)):
            values = noise(shape, "float32") if name in ("ERR", "WHT") else noise(shape, "uint16") % 3
            units.append(fits.ImageHDU(values, name=name))
        if table_type := random.choice([None, fits.BinTableHDU, fits.TableHDU]):
            units.append(table_type.from_columns([fits.Column("FLUX", "E", array=[1.5, 2])], name="STARS"))
    name = random.choice(["x.fits", "x.fits.gz"])
    fits.HDUList(units).writeto(name, overwrite=True, checksum=random.random() < 0.3)
    return name


@pytest.mark.parametrize(
    ("save", "result", "read"),
    [
        (save_nifti, "y.nii", seen_by_nibabel),
        (save_mrc, "y.mrc", seen_by_mrcfile),
        (save_fits, "y.fits", seen_by_astropy),
    ],
)
@settings(max_examples=max(settings().max_examples // 5, 20))
@given(randoms)
def test_a_file_comes_back_whole(save, result, read, random):
    assert not assert_identity(Path(save(random)), result, read).err
