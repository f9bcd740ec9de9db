"""What ten times the pixels, files or boxes costs, and what a thousand times the frames does."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import poolcli

from .kernels import random_boxes
from .measure import POOLCLI, THREADS, best_times, heading, launch, ms, noise, photograph, row


def _pixels(factor: int) -> float:
    x = noise((4000 * factor, 4000))
    return best_times({"": partial(poolcli.max_pool, x, 3, stride=2, jobs=THREADS)})[""]


def _boxes(factor: int) -> float:
    x, boxes = noise((1, 256, 100, 136)), random_boxes(1000 * factor)
    return best_times({"": partial(poolcli.roi_align, x, boxes, 7, layout="NCHW", jobs=THREADS)})[""]


def _files(factor: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        Image.fromarray(photograph(256, 256)).save(folder / "0.png")
        for number in range(1, 500 * factor):
            shutil.copy(folder / "0.png", folder / f"{number}.png")
        return min(launch(f"{POOLCLI} avg . -k 2 -o out{turn}", folder)[0] for turn in range(3))


def _box_rows(factor: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "x.npy", noise((1, 8, 100, 136)))
        np.savetxt(folder / "boxes.csv", random_boxes(20_000 * factor), "%.2f", ",")
        return min(
            launch(f"{POOLCLI} roi x.npy --layout NCHW --boxes boxes.csv --size 7 -f -o y.npy", folder)[0]
            for _ in range(3)
        )


def _frames(count: int) -> float:
    """The same 41 million cells in so many frames, in each of which 16 labels lie as bands."""
    side = round((10_000 * 64 * 64 / count) ** 0.5)
    movie = noise((count, side, side))
    labels = np.repeat(1 + 16 * np.arange(side) // side, side).reshape(side, side).astype("uint16")
    return best_times({"": partial(poolcli.zonal, movie, labels, layout="TYX", jobs=THREADS)})[""]


def run(only: str) -> None:
    heading("Ten times the work", "Work", "ms", "Ten times as much, ms", "Ratio")
    for name, cost in (
        ("max 3/2 of 16 megapixels", _pixels),
        ("ROI align of 1,000 boxes", _boxes),
        ("a command on 500 PNG files", _files),
        ("a command on 20,000 boxes in CSV", _box_rows),
    ):
        if only in name:
            small, large = cost(1), cost(10)
            row(name, ms(small), ms(large), f"{large / small:.1f}")
    if only in (name := "zonal of 41 million cells"):
        heading("The same cells in more frames", "Work", "10 frames, ms", "10,000 frames, ms", "Ratio")
        few, many = _frames(10), _frames(10_000)
        row(name, ms(few), ms(many), f"{many / few:.1f}")
