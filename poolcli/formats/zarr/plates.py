"""Stores of many OME-Zarr images: a plate with its wells, or the series that bioformats2raw writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...base.errors import PoolError
from ...base.serial import JsonObject
from ..catalog import is_store
from ..meaning import cf
from . import chunks, nodes, ome_image
from .ownership import OWN_ARRAYS, OWN_ATTRIBUTES, OWN_NAMES, arrays_under

_SERIES = "bioformats2raw.layout"


class Plate(NamedTuple):
    version: int  # Of Zarr.
    images: Sequence[str]  # Their paths.
    groups: Mapping[str, Mapping[str, Any]]  # The attributes of all groups above them.
    unread: Sequence[str]


def _listed(root: Path, folder: str, entries: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = [f"{folder}/{entry['path']}".strip("/") for entry in entries]
    for key in keys:
        if ".." in key.split("/") or "\\" in key or Path(key).drive or not is_store(root / key):
            raise PoolError(f"the plate lists {key}, which is missing", "copy, download or export it again")
    return keys


def read(root: Path) -> Plate | None:
    top = nodes.node(root)
    stated = nodes.ome_attributes(top) if nodes.is_group(top) else {}
    if stated.keys() & {"plate", "well"} and "multiscales" not in stated:
        wells = _listed(root, "", stated["plate"]["wells"]) if "plate" in stated else [""]
        fields = (nodes.ome_attributes(nodes.node(root / well))["well"]["images"] for well in wells)
        images = [key for well, entries in zip(wells, fields, strict=True) for key in _listed(root, well, entries)]
    elif _SERIES in stated:
        names = (path.name for path, child in nodes.children(root) if "multiscales" in nodes.ome_attributes(child))
        images = sorted(names, key=lambda name: (len(name), name))
        if len(images) < 2:
            return None
    else:
        return None
    above = {"/".join(key.split("/")[:depth]) for key in images for depth in range(key.count("/") + 1)}
    above |= {"OME"} if is_store(root / "OME") else set()
    groups = {key: dict(nodes.node(root / key).attrs) if is_store(root / key) else {} for key in sorted(above)}
    inside = (
        nodes.key_of(path, root)
        for key in groups
        for path in sorted((root / key).glob("[!.]*"))
        if path.name != "zarr.json"
    )
    known = {*groups, *images}
    return Plate(
        top.metadata.zarr_format, list(dict.fromkeys(images)), groups, [key for key in inside if key not in known]
    )


def _in_version(attributes: Mapping[str, Any], version: int) -> JsonObject:
    """OME-Zarr 0.5 keeps its attributes and their version under one key, where 0.4 has a version in each."""
    others = cf.without(attributes, *OWN_NAMES)
    ome = others.pop("ome", None)
    if not ome:
        ome = {key: others.pop(key) for key in ("plate", "well", "series", _SERIES) if key in others}
    ome = cf.without(ome, "version")
    for key in ome.keys() & {"plate", "well"}:
        ome[key] = cf.without(ome[key], "version")
        if version == 2:
            ome[key]["version"] = "0.4"
    return others | (ome_image.versioned(ome, version) if ome else {})


def write_groups(plate: Plate, root: Path, version: int) -> None:
    """Complete a store whose images are written."""
    for key, attributes in plate.groups.items():
        document = _in_version(attributes, version)
        if not key:
            document |= {OWN_ATTRIBUTES: list(document), OWN_ARRAYS: [*arrays_under(root), *filter(None, plate.groups)]}
        chunks.create_group(root / key, version, document)


def list_labels(image: Path, names: Sequence[str], version: int) -> None:
    chunks.create_group(image / "labels", version, ome_image.versioned({"labels": list(names)}, version))
