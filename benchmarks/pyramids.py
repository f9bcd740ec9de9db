"""Whole pyramid commands beside their peers. It needs 10 GB of free space in the temporary folder."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import rasterio
import tifffile
import zarr
from PIL import Image

from .measure import POOLCLI, SAMPLES, heading, launch, row

_ROUNDS = 5
_PEERS = f"{sys.executable} {Path(__file__).with_name('pyramid_peers.py')}"
_CORNER = 64


def _write_volume(folder: Path, scale: int) -> np.ndarray:
    """A photograph that drifts from plane to plane, with a camera's shot noise. Gives the corner."""
    photo = Image.open(SAMPLES / "photos/cat.png").convert("L").resize((1280, 1280), Image.Resampling.BICUBIC)
    light, random = np.asarray(photo) * 8.0, np.random.default_rng(0)
    planes = [random.poisson(light[z : z + 1024, z : z + 1024]).astype(np.uint16) for z in range(192)]
    said = {"axes": "ZYX", **{f"PhysicalSize{axis}": 0.5 for axis in "XYZ"}}
    shape = (192 * scale, 1024, 1024)
    tifffile.imwrite(
        folder / "a.ome.tif", iter(planes * scale), shape=shape, dtype="uint16", metadata=said, bigtiff=True
    )
    return np.array([plane[:_CORNER, :_CORNER] for plane in planes[:_CORNER]])


def _write_terrain(folder: Path, scale: int) -> np.ndarray:
    """Smooth hills, with a little roughness. Gives the corner."""
    side = 4 * round(2500 * scale**0.5)  # Level 2 then holds whole cells, and can be checked exactly.
    random = np.random.default_rng(0)
    hills = Image.fromarray(random.random((side // 250, side // 250), np.float32) * 600 + 200)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_000_000)}
    with rasterio.open(folder / "a.tif", "w", "GTiff", side, side, 1, dtype="uint16", **place) as raster:
        for top in range(0, side, 1000):
            rows, zoom = min(1000, side - top), hills.height / side
            box = (0, top * zoom, hills.width, min((top + rows) * zoom, hills.height))
            band = np.asarray(hills.resize((side, rows), Image.Resampling.BICUBIC, box))
            raster.write(
                (band + random.normal(0, 3, band.shape)).astype(np.uint16), 1, window=((top, top + rows), (0, side))
            )
    with rasterio.open(folder / "a.tif") as raster:
        return raster.read(1, window=((0, _CORNER), (0, _CORNER)))


def _level_2(out: Path) -> np.ndarray:
    if (out / "a.zarr").exists():
        return zarr.open_array(out / "a.zarr/2", mode="r")[: _CORNER // 4, : _CORNER // 4, : _CORNER // 4]
    with tifffile.TiffFile(out / "a.tif") as tiff:
        return tiff.pages[2].asarray()[: _CORNER // 4, : _CORNER // 4]


class Job(NamedTuple):
    name: str
    write: Callable[[Path, int], np.ndarray]
    lines: dict[str, str]


_JOBS = (
    Job(
        "192x1024x1024 uint16 OME-TIFF to 4 levels of OME-Zarr",
        _write_volume,
        {
            "poolcli": f"{POOLCLI} pyramid a.ome.tif --levels 4 -o out/a.zarr",
            "acquire-zarr": f"{_PEERS} acquire-zarr",
            "tensorstore": f"{_PEERS} tensorstore",
        },
    ),
    Job(
        "10000x10000 uint16 GeoTIFF to COG",
        _write_terrain,
        {
            "poolcli": f"{POOLCLI} pyramid a.tif -o out/a.tif",
            "GDAL": "gdal_translate -q -of COG -co COMPRESS=DEFLATE -co LEVEL=1 -co PREDICTOR=YES "
            "-co RESAMPLING=AVERAGE -co NUM_THREADS=2 a.tif out/a.tif",
            "libvips": f"VIPS_CONCURRENCY=2 {_PEERS} libvips 2>/dev/null",
        },
    ),
)


class Outcome(NamedTuple):
    seconds: float
    peak: float
    size: int


def _once(peer: str, line: str, folder: Path, corner: np.ndarray) -> Outcome:
    """poolcli's level 2 must be the exact mean, and a peer's near it."""
    out = folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    seconds, peak = launch(line, folder)
    means = corner.reshape([_CORNER // 4, 4] * corner.ndim).mean(tuple(range(1, 2 * corner.ndim, 2)))
    if np.abs(_level_2(out) - np.rint(means)).max() > (0 if peer == "poolcli" else 4):
        raise SystemExit(f"the pyramid of {peer} is wrong")
    return Outcome(seconds, peak, sum(path.stat().st_size for path in out.rglob("*") if path.is_file()))


def run(only: str) -> None:
    columns = "poolcli s", "Peers s", "Speed", "Size over the smallest peer's", "Peak MB", "At ten times the size"
    heading("Pyramids", "Job", *columns)
    for name, write, lines in (job for job in _JOBS if only in job.name):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            corner = write(folder, 1)
            rounds = [{peer: _once(peer, line, folder, corner) for peer, line in lines.items()} for _ in range(_ROUNDS)]
            large = _once("poolcli", lines["poolcli"], folder, write(folder, 10))
        peers = {peer: Outcome(*map(median, zip(*(turn[peer] for turn in rounds), strict=True))) for peer in lines}
        ours = peers.pop("poolcli")
        row(
            name,
            f"{ours.seconds:.2f}",
            ", ".join(f"{outcome.seconds:.2f} {peer}" for peer, outcome in peers.items()),
            f"{min(peer.seconds for peer in peers.values()) / ours.seconds:.2f}x",
            f"{ours.size / min(peer.size for peer in peers.values()):.2f}",
            f"{ours.peak:.0f}",
            f"{large.seconds:.1f} s, {large.peak:.0f} MB",
        )
