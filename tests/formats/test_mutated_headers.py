"""A damaged header of a picture, an array or a TIFF gives a result or a clear error, quickly and in little memory."""

from pathlib import Path

import numpy as np

from mutation import assert_survives, mutations
from support import noise


def test_npy():
    np.save("a.npy", noise((6, 8), "uint16"))
    assert_survives("a.npy", mutations(Path("a.npy").read_bytes(), range(128), "text"))
