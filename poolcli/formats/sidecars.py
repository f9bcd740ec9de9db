"""The files beside a picture or raster that say more about it."""

from dataclasses import replace
from pathlib import Path

from .catalog import TIFF
from .protocol import ReadOptions, Source, codec_of
from .reading import described


def _beside(path: Path, *endings: str) -> list[Path]:
    return [other for ending in endings if (other := path.with_name(path.name + ending)).is_file()]


def _world_files(path: Path) -> list[Path]:
    suffix = path.suffix[1:]
    endings = (f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld") if suffix else ()
    return [other for ending in endings if (other := path.with_suffix(f".{ending}")).is_file()]


def by_stem(path: Path) -> list[Path]:
    """The sidecars that are named after a raster's stem, and so might belong to another file with that stem."""
    return _world_files(path) + [other for other in [path.with_suffix(".aux")] if other.is_file()]


def files_of(path: Path) -> list[Path]:
    return _beside(path, ".aux.xml", ".msk")


def with_metadata(source: Source, path: Path) -> Source:
    """Apply the .aux.xml of a picture. A TIFF's reader does that itself, together with its tags."""
    if not _beside(path, ".aux.xml"):
        return source
    from .meaning import gdal

    header, root = source.header, gdal.sidecar_of(path)
    assert root is not None
    dataset = gdal.Dataset.with_bands(1 if header.samples is None else header.shape[header.samples])
    dataset.read_sidecar(root)
    meta = gdal.with_sidecar(header.meta, root)
    source = dataset.applied_to(described(source, meta))
    if not (meta.georeference and meta.alpha):
        return source
    from . import masks

    return masks.by_alpha(source)  # GDAL also keeps a PNG's nodata value as a transparent colour.


def with_mask_and_world_file(source: Source, path: Path) -> Source:
    """Apply a .msk file. A world file is not read, so its georeference is noted as lost."""
    meta = source.header.meta
    if not (meta.georeference and meta.georeference.transform):
        lost = [f"the georeference in {other.name}" for other in _world_files(path)]
        source = described(source, replace(meta, lost=(*meta.lost, *lost))) if lost else source
    for other in _beside(path, ".msk"):
        from . import masks

        source = masks.by_other(source, codec_of(TIFF).open_source(other, ReadOptions()))
    return source
