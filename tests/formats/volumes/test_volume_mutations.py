"""Damaged headers of NIfTI, MRC and FITS end in a result or a clear error, within a cap on time and memory."""

import gzip
import struct
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
from astropy.io import fits

from mutation import Mutation, assert_survives, mutations
from support import noise

VOLUME = noise((4, 6, 8), "int16")


def with_number(sound, place, layout, number):
    field = struct.pack(layout, number)
    return Mutation(f"{number} at {place}", sound[:place] + field + sound[place + len(field) :])


def with_card(sound, key, value):
    place = sound.rindex(f"{key:8}=".encode()) + 10
    return Mutation(f"{key} = {value}", sound[:place] + f"{value:>20}".encode() + sound[place + 20 :])


def test_nifti():
    image = nibabel.Nifti1Image(VOLUME, np.diag([-2, 2, 2, 1]))
    image.set_qform(image.affine, 1)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b"a remark"))
    image.to_filename("x.nii")
    sound = Path("x.nii").read_bytes()
    changes = [with_number(sound, 352, "<i", 2**31 - 16), with_number(sound, 108, "<f", 1e12)]
    changes += [with_number(sound, 260, "<f", 2)]  # Of the quaternion.
    changes += mutations(sound, range(368), "little") + mutations(sound, range(368), "little", gzip.compress, seed=1)
    assert_survives("x.nii", changes)


def test_mrc():
    with mrcfile.new("x.mrc", VOLUME) as file:
        file.voxel_size, file.header.ispg, file.header.cellb.beta, file.nstart = 2, 4, 100, -2
        file.set_extended_header(np.array([b"X,Y,Z * -X,Y+1/2,-Z".ljust(80)]))
    sound = Path("x.mrc").read_bytes()
    changes = [with_number(sound, 92, "<i", 2**30)]
    changes += mutations(sound, range(224), "little") + mutations(sound, range(224), "little", gzip.compress, seed=1)
    assert_survives("x.mrc", changes)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_fits():
    cards = {"CTYPE1": "RA---TAN", "CRPIX1": 1, "CD1_1": 2, "A_2_0": 1, "LTV1": 0, "CCDSUM": "1 1", "BLANK": -1}
    image = fits.PrimaryHDU(VOLUME, fits.Header(cards | {"DATASEC": "[1:8,1:6]", "XORGSUBF": 3}))
    table = fits.BinTableHDU.from_columns([fits.Column("FLUX", "E", array=[1])])
    mask = fits.ImageHDU(np.zeros_like(VOLUME), name="DQ")
    fits.HDUList([image, mask, table, fits.CompImageHDU(VOLUME)]).writeto("x.fits")
    sound = Path("x.fits").read_bytes()
    changes = [with_card(sound, *card) for card in [("NAXIS1", -2880), ("NAXIS", 10**9), ("PCOUNT", -2900)]]
    with fits.open("x.fits") as file:
        starts = [unit.fileinfo()["hdrLoc"] for unit in file]
    for start in starts:
        changes += mutations(sound, range(start, sound.index(b"END  ", start)), "text", seed=start)[::2]
    assert_survives("x.fits", changes)
