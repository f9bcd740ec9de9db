"""Memory and time on files of gigabytes. It needs 11 GB of free space in the temporary folder."""

import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr

from .measure import POOLCLI, heading, launch, noise, row

_SIDE = 2000


def _write_npy(path: Path, size: float, block: np.ndarray) -> None:
    planes = round(size / block.nbytes)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<u2", "fortran_order": False, "shape": (planes, _SIDE, _SIDE)}
        )
        file.writelines(block.data for _ in range(planes))


def _write_tiff(path: Path, size: float, block: np.ndarray) -> None:
    across = round((size / 2) ** 0.5 / 512)
    tiles = (block[:512, :512] for _ in range(across**2))
    tifffile.imwrite(path, tiles, shape=(across * 512,) * 2, dtype="uint16", tile=(512, 512), bigtiff=True)


def _write_zarr(path: Path, size: float, block: np.ndarray) -> None:
    shape = (round(size / block.nbytes), _SIDE, _SIDE)
    array = zarr.create_array(path, shape=shape, dtype="uint16", chunks=(5, 250, 250), shards=(5, 1000, 1000))
    for start in range(0, shape[0], 5):
        array[start : start + 5] = np.broadcast_to(block, (5, *block.shape))


def _corner(path: Path) -> np.ndarray:
    """The start of the last plane."""
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            return next(tiff.pages[0].segments(maxworkers=1, buffersize=1))[0][0, :64, :64, 0]
    return (np.load(path, mmap_mode="r") if path.suffix == ".npy" else zarr.open_array(path, mode="r"))[-1, :64, :64]


def _read_seconds(path: Path) -> float:
    start, buffer = time.perf_counter(), bytearray(1 << 22)
    for part in filter(Path.is_file, [path, *path.rglob("*")]):
        with part.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def run(only: str) -> None:
    heading("avg 2/2 of large uint16 files", "Input", "Seconds", "Peak MB", "One read of the file, seconds")
    block = noise((_SIDE, _SIDE), "uint16") >> 4
    want = np.rint(block[:128, :128].reshape(64, 2, 64, 2).mean((1, 3)))
    for name, suffix, write, size, flags in (
        (".npy", "npy", _write_npy, 8e9, "--layout CHW"),
        ("tiled BigTIFF", "tif", _write_tiff, 4e9, ""),
        ("sharded Zarr", "zarr", _write_zarr, 2e9, "--layout CHW"),
        ("sharded Zarr, --cluster local", "zarr", _write_zarr, 2e9, "--layout CHW --cluster local"),
    ):
        for share in (0.1, 1) if only in name else ():
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                write(folder / f"a.{suffix}", size * share, block)
                read = _read_seconds(folder / f"a.{suffix}")
                seconds, peak = launch(f"{POOLCLI} avg a.{suffix} -k 2 -o out.{suffix} {flags}", folder)
                if not np.array_equal(_corner(folder / f"out.{suffix}"), want):
                    raise SystemExit(f"{name}: the result is wrong")
                row(f"{size * share / 1e9:g} GB {name}", f"{seconds:.1f}", f"{peak:.0f}", f"{read:.1f}")
