"""Running the command, in this process or as a real one."""

import contextlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from poolcli.cli.app import main

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [str(Path(sysconfig.get_path("scripts"), "poolcli"))]
IS_WINDOWS = sys.platform == "win32"


def _can_link():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        os.symlink("a", Path(folder, "link"))
        return Path(folder, "link").is_symlink()
    return False


CAN_LINK = _can_link()


def symlink(target, name):
    if not CAN_LINK:
        pytest.skip("symbolic links cannot be made here")
    os.symlink(target, name)


def resource_limits():
    return pytest.importorskip("resource", reason="Windows has no limit on the size of a file")


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(line, *more):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*shlex.split(line), *map(str, more)])
    return Run(status, out.getvalue(), err.getvalue())


def succeed(line, *more):
    """Run a call that must work. It may reuse the name of an earlier result of its test."""
    words = [*shlex.split(line), *map(str, more)]
    output = Path(words[words.index("-o") + 1] if "-o" in words else "")
    if output.suffix and output.exists() and not {"--overwrite", "-f", "--skip-existing", "--"} & set(words):
        more = (*more, "--overwrite")
    done = run(line, *more)
    assert done.status == 0, done.err
    return done


def answer(line, *more):
    (record,) = succeed(line, *more, "--json").records
    return record


def pooled(line, *more):
    """The array that a call gives."""
    succeed(line, *more, "-o", "result.npy")
    return np.load("result.npy")


def read(path, flags=""):
    """The array that poolcli finds in a file."""
    return pooled(f"max -k 1 {flags}", path)


def files(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


def refuse(line, *words, status=1):
    """Check that a call fails with these words in its message, and changes no file."""
    before = files()
    done = run(line)
    assert done.status in np.atleast_1d(status), done
    for word in words:
        assert word in done.err, done.err
    assert files() == before
    return done


def program(line):
    """Run another program, such as one of GDAL's. Only outside CI may it be missing."""
    if not shutil.which(line.split()[0]) and not os.environ.get("CI"):
        pytest.skip(f"needs {line.split()[0]}")
    return subprocess.run(line.split(), capture_output=True, check=True).stdout


def noise(shape, dtype="uint8", seed=0):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def blocks(array, size=2):
    """An HW or HWC array with each block's cells on axes 1 and 3."""
    height, width = array.shape[0] // size, array.shape[1] // size
    return array[: height * size, : width * size].reshape(height, size, width, size, *array.shape[2:])


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def save_raster(path, values, valid=None, **options):
    """Have GDAL write a GeoTIFF of 30 m cells. Bands come first, and `valid` becomes its mask."""
    import rasterio

    bands = values.reshape(-1, *values.shape[-2:])
    sizes = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **sizes, **place, **options) as raster:
        raster.write(bands)
        if valid is not None:
            raster.write_mask(valid)


def valid_ome_tiff(path):
    """The pixels as ome-types describes them after checking the schema, and tifffile's series."""
    import ome_types
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return ome_types.from_xml(tiff.ome_metadata, validate=True).images[0].pixels, tiff.series[0]


def valid_ome_zarr(path):
    """The image as ngff-zarr reads it, after it and ome-zarr-models have checked it."""
    import ngff_zarr
    import zarr
    from ome_zarr_models import open_ome_zarr

    open_ome_zarr(zarr.open_group(path, mode="r"))
    return ngff_zarr.from_ngff_zarr(path, validate=True)
