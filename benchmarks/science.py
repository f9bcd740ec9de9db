"""The whole commands of scientists, each beside the tool or script that it replaces."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2
import netCDF4
import nibabel
import numpy as np
import rasterio
import tifffile

import poolcli

from .measure import POOLCLI, THREADS, best_times, heading, launch, noise, photograph, row

_ROUNDS = 5


class Job(NamedTuple):
    name: str
    make: Callable[[Path, int], None]  # Writes the input at so many times its size.
    flags: str
    peers: dict[str, str]  # Each writes the file theirs, with the suffix of ours. A script is Python.
    load: Callable[[Path], np.ndarray]
    tolerance: float


def _dataset(folder: Path, times: int) -> None:
    with netCDF4.Dataset(folder / "a.nc", "w") as file:
        axes = {"time": np.arange(32 * times), "lat": np.arange(720) / 4 - 89.875, "lon": np.arange(1440) / 4}
        for (name, values), unit in zip(
            axes.items(), ("hours since 2020-01-01", "degrees_north", "degrees_east"), strict=True
        ):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = unit
        field = noise((32, 720, 1440)) / 100 + np.cos(np.radians(axes["lat"]))[:, None].astype("f4")
        for name in "uvw":
            own = file.createVariable(name, "f4", tuple(axes), fill_value=np.float32(np.nan))
            for part in range(times):
                own[32 * part : 32 * part + 32] = field


def _volume(folder: Path, times: int) -> None:
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1), "i2"), np.eye(4)).header
    header.set_data_shape((512, 512, 800 * times))
    header.set_data_offset(352)
    planes = noise((100, 512, 512), "int16") // 16
    with (folder / "a.nii").open("wb") as file:
        header.write_to(file)
        for _ in range(8 * times):
            file.write(planes.data)


def _cells(folder: Path, times: int) -> None:
    """Boxes of 14x24x24 cells, which fill three fifths of the stack."""
    labels = np.zeros((64, 1024, 1024), "u2")
    corners = np.random.default_rng(0).permutation(list(np.ndindex(4, 36, 36)))[:5000]
    for label, (z, y, x) in enumerate(corners * [16, 28, 28], 1):
        labels[z : z + 14, y : y + 24, x : x + 24] = label
    for name, planes in (("a.tif", noise(labels.shape, "uint16")), ("labels.tif", labels)):
        pages = (plane for _ in range(times) for plane in planes)
        tifffile.imwrite(folder / name, pages, shape=(64 * times, 1024, 1024), dtype="u2")


def _raster(folder: Path, times: int) -> None:
    rows, place = noise((1000, 10000)), rasterio.Affine(25, 0, 500_000, 0, -25, 6_000_000)
    sizes = {"width": 10000, "height": 10000 * times, "count": 1, "dtype": "float32"}
    with rasterio.open(folder / "a.tif", "w", crs="EPSG:32633", transform=place, **sizes) as raster:
        for top in range(0, raster.height, 1000):
            raster.write(rows, 1, window=((top, top + 1000), (0, 10000)))


def _shifted(folder: Path, times: int) -> None:
    _raster(folder, times)
    place = rasterio.Affine(90, 0, 500_037, 0, -90, 5_999_947)
    sizes = {"width": 2776, "height": 2776 * times, "count": 1, "dtype": "uint8"}
    rasterio.open(folder / "grid.tif", "w", crs="EPSG:32633", transform=place, sparse_ok=True, **sizes).close()


def _years(folder: Path, times: int) -> None:
    """A file for each year, of days on a grid of one degree."""
    days = noise((365, 180, 360))
    for year in range(20 * times):
        axes = {"time": np.arange(365) + 0.5, "lat": np.arange(180) - 89.5, "lon": np.arange(360) + 0.5}
        units = (f"days since {1900 + year}-01-01", "degrees_north", "degrees_east")
        with netCDF4.Dataset(folder / f"tas_{1900 + year}.nc", "w") as file:
            for (name, values), unit in zip(axes.items(), units, strict=True):
                file.createDimension(name, None if name == "time" else len(values))
                file.createVariable(name, "f8", name)[:] = values
                file[name].units = unit
            file["time"].calendar = "noleap"
            file.createVariable("w", "f4", tuple(axes), fill_value=np.float32(1e20))[:] = days


_MEASURE = "import numpy as np, tifffile; x, labels = map(tifffile.imread, ('a.tif', 'labels.tif')); "
_SAVE = "; np.savetxt('theirs.csv', np.column_stack(columns), delimiter=',', header='table')"


def _variable(path: Path) -> np.ndarray:
    with netCDF4.Dataset(path) as file:
        return file["w"][:]


_JOBS = [
    Job(
        "avg 4x4 by area, 400 MB NetCDF-4 of three variables",
        _dataset,
        "avg a.nc -k 4 -o ours.nc",
        {"CDO": "cdo -s -P 2 gridboxmean,4,4 a.nc theirs.nc"},
        _variable,
        1e-5,
    ),
    Job(
        "monthly means of 20 yearly NetCDF files, 1.9 GB",
        _years,
        "avg 'tas_*.nc' --stack T -k time=month -o ours.nc",
        {"CDO": "cdo -s -P 2 monmean -mergetime tas_*.nc theirs.nc"},
        _variable,
        1e-5,
    ),
    Job(
        "avg 2x2x2, 800x512x512 int16 NIfTI",
        _volume,
        "avg a.nii -k 2x2x2 -o ours.nii",
        {
            "SimpleITK script": "import SimpleITK as s; "
            "s.WriteImage(s.BinShrink(s.ReadImage('a.nii'), [2] * 3), 'theirs.nii')"
        },
        lambda path: np.asarray(nibabel.load(path).dataobj),
        1,  # Halves are rounded in another way.
    ),
    Job(
        "count, mean, min and max of 5,000 labels, 64x1024x1024 uint16",
        _cells,
        "zonal a.tif --labels labels.tif --stats count,avg,min,max -o ours.csv",
        {
            "regionprops_table script": f"{_MEASURE}from skimage.measure import regionprops_table; "
            "names = ['area', 'intensity_mean', 'intensity_min', 'intensity_max']; "
            f"columns = list(regionprops_table(labels, x, names).values()){_SAVE}",
            "SciPy script": f"{_MEASURE}from scipy import ndimage as n; index = np.arange(1, 5001); "
            "columns = [np.bincount(labels.ravel())[1:], n.mean(x, labels, index), *n.extrema(x, labels, index)[:2]]"
            + _SAVE,
        },
        lambda path: np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(-4, 0)),
        0,
    ),
    Job(
        "avg from 25 m to 90 m, 10000x10000 float32 GeoTIFF",
        _raster,
        "avg a.tif --resolution 90m -o ours.tif",
        {"gdalwarp": "gdalwarp -q -r average -tr 90 90 -multi -wo NUM_THREADS=2 a.tif theirs.tif"},
        lambda path: tifffile.imread(path)[:-1, :-1],  # GDAL repeats the edge in a partial window.
        1e-5,
    ),
    Job(
        "avg of the same onto a shifted grid of 90 m",
        _shifted,
        "avg a.tif --grid grid.tif -o ours.tif",
        {
            "gdalwarp": "gdalwarp -q -r average -te 500037 5750107 749877 5999947 -tr 90 90 -multi -wo NUM_THREADS=2 "
            "a.tif theirs.tif"
        },
        tifffile.imread,
        1e-5,
    ),
]


def _compare(job: Job, folder: Path) -> None:
    job.make(folder, 1)
    lines = {"poolcli": f"{POOLCLI} {job.flags} -q"}
    lines |= {peer: f'{sys.executable} -c "{line}"' if "script" in peer else line for peer, line in job.peers.items()}
    runs, ours = {peer: [] for peer in lines}, folder / job.flags.split()[-1]
    for turn in range(_ROUNDS):
        for peer, line in lines.items():
            (ours if peer == "poolcli" else ours.with_stem("theirs")).unlink(missing_ok=True)
            runs[peer].append(launch(line, folder))
            if turn == 0 and peer != "poolcli":
                np.testing.assert_allclose(
                    job.load(ours), job.load(ours.with_stem("theirs")), 1e-6, job.tolerance, err_msg=peer
                )
    times = {peer: median(seconds for seconds, _ in found) for peer, found in runs.items()}
    own, peers = times.pop("poolcli"), sorted(times, key=times.get)
    job.make(folder, 10)
    ours.unlink()
    seconds, peak = launch(lines["poolcli"], folder)
    others = ", ".join(f"{times[peer]:.2f} {peer}" for peer in peers)
    peaks = f"{runs['poolcli'][0][1]:.0f}, {runs[peers[0]][0][1]:.0f}"
    row(job.name, f"{own:.2f}", others, f"{times[peers[0]] / own:.2f}x", peaks, f"{seconds:.1f} s, {peak:.0f} MB")


def run(only: str) -> None:
    columns = "poolcli s", "Peers s", "Speed", "Peak MB: poolcli, fastest peer", "At ten times the size"
    heading("Scientific jobs", "Job", *columns)
    for job in _JOBS:
        if only in job.name:
            with tempfile.TemporaryDirectory() as scratch:
                _compare(job, Path(scratch))
    if only in (name := "avg with split cells, 12-megapixel photograph to 640x480, as a function"):
        cv2.setNumThreads(THREADS)
        photo = photograph(4000, 3000)
        calls = {
            "poolcli": lambda: poolcli.avg_pool(photo, size=(480, 640), split_cells=True),
            "OpenCV": lambda: cv2.resize(photo, (640, 480), interpolation=cv2.INTER_AREA),
        }
        np.testing.assert_allclose(*(call() for call in calls.values()), atol=1)
        own, peer = best_times(calls).values()
        row(name, f"{own:.4f}", f"{peer:.4f} OpenCV", f"{peer / own:.2f}x", "", "")
