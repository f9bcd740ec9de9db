"""The formats by name and suffix. It imports none of them, so the command line can use it at once."""

from pathlib import Path
from typing import NamedTuple

from ..geometry.notation import choice


class Format(NamedTuple):
    name: str  # Also its usual suffix.
    module: str
    aliases: tuple[str, ...] = ()
    picture: bool = True
    lossy: bool = False


FORMATS = {
    row.name: row
    for row in (
        Format("png", "png", ("apng",)),
        Format("tif", "tiff", ("tiff", "btf", "tf8")),
        Format("npy", "npy", picture=False),
        Format("npz", "npz", picture=False),
        Format("zarr", "zarr_store", picture=False),
        Format("csv", "matrix", picture=False),
        Format("tsv", "matrix", picture=False),
        Format("txt", "matrix", picture=False),
        Format("jpg", "pillow", ("jpeg", "jpe", "jfif", "mpo"), lossy=True),
        Format("webp", "pillow"),
        Format("avif", "pillow", lossy=True),
        Format("gif", "pillow"),
        Format("bmp", "pillow"),
        Format("pgm", "pnm"),
        Format("ppm", "pnm"),
        Format("pnm", "pnm", ("pbm",)),
    )
}
_BY_SUFFIX = {suffix: row for row in FORMATS.values() for suffix in (row.name, *row.aliases)}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def named(name: str) -> Format:
    word = name.lower().lstrip(".")
    return _BY_SUFFIX.get(word) or FORMATS[choice("--format", word, tuple(FORMATS))]


def by_suffix(path: Path) -> Format | None:
    return _BY_SUFFIX.get(path.suffix[1:].lower())


def is_selected(path: Path) -> bool:
    """Whether a file in a folder counts as an input. Text files there are mostly labels and notes."""
    found = by_suffix(path)
    return found is not None and found.module != "matrix"


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)
