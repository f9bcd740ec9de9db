"""Stores of many OME-Zarr images: a plate with its wells, or the series that bioformats2raw writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...base.errors import PoolError
from ...base.serial import JsonObject
from ..catalog import is_store
from . import chunks, nodes, ome_image
from .ownership import OWN_ARRAYS, OWN_ATTRIBUTES, OWN_NAMES, arrays_under

_SERIES = "bioformats2raw.layout"


class Plate(NamedTuple):
    version: int  # Of Zarr.
    images: Sequence[str]  # Their paths.
    groups: Mapping[str, Mapping[str, Any]]  # The attributes of all groups above them.
    unread: Sequence[str]


def _listed(root: Path, folder: str, entries: Sequence[Mapping[str, Any]]) -> list[str]:
    found = [f"{folder}/{entry['path']}".strip("/") for entry in entries]
    for key in found:
        if ".." in key.split("/") or "\\" in key or Path(key).drive or not is_store(root / key):
            raise PoolError(f"the plate lists {key}, which is missing", "copy, download or export it again")
    return found


def read(root: Path) -> Plate | None:
    top = nodes.node(root)
    said = nodes.ome_attributes(top) if nodes.is_group(top) else {}
    if said.keys() & {"plate", "well"} and "multiscales" not in said:
        wells = _listed(root, "", said["plate"]["wells"]) if "plate" in said else [""]
        fields = (nodes.ome_attributes(nodes.node(root / well))["well"]["images"] for well in wells)
        images = [key for well, entries in zip(wells, fields, strict=True) for key in _listed(root, well, entries)]
    elif _SERIES in said:
        found = (path.name for path, child in nodes.children(root) if "multiscales" in nodes.ome_attributes(child))
        images = sorted(found, key=lambda name: (len(name), name))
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
    said = {key: value for key, value in attributes.items() if key not in OWN_NAMES}
    ome = dict(
        said.pop("ome", None) or {key: said.pop(key) for key in ("plate", "well", "series", _SERIES) if key in said}
    )
    ome.pop("version", None)
    for key in ome.keys() & {"plate", "well"}:
        ome[key] = {name: value for name, value in ome[key].items() if name != "version"} | (
            {"version": "0.4"} if version == 2 else {}
        )
    return said | (ome_image.versioned(ome, version) if ome else {})


def write_groups(plate: Plate, root: Path, version: int) -> None:
    """Complete a store whose images are written."""
    for key, attributes in plate.groups.items():
        said = _in_version(attributes, version)
        if not key:
            said |= {OWN_ATTRIBUTES: list(said), OWN_ARRAYS: [*arrays_under(root), *filter(None, plate.groups)]}
        chunks.create_group(root / key, version, said)


def list_labels(image: Path, names: Sequence[str], version: int) -> None:
    chunks.create_group(image / "labels", version, ome_image.versioned({"labels": list(names)}, version))
