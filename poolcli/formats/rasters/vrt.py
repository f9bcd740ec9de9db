"""The files that a VRT reads. GDAL lists only one level of them, and would go wherever they lead."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...base.errors import PoolError, errors_about
from .. import markup, raw_files
from ..catalog import DRIVERS, Holds
from ..meaning import offline
from ..neighbours import Listings
from ..opening import detect
from ..protocol import ReadOptions
from . import bare, grib

_SUBCLASSES = ("", "vrtwarpeddataset", "vrtpansharpeneddataset")
_PATHS = ("sourcefilename", "sourcedataset", "dempath")
_NOT_FOLLOWED = ("geoloctransformer", "arraysource", "group", "vrtdataset", "root_path")
_DEEPEST = 30  # GDAL's own limit.

_NO = ("0", "no", "false", "off")


def _attributes(element: Element) -> dict[str, str]:
    return {name.lower(): value for name, value in element.attrib.items()}


class _Extent(NamedTuple):
    width: int
    height: int
    bands: int


class _Named(NamedTuple):
    """A file that a VRT names, and the element that does so."""

    path: Path
    element: Element

    @property
    def is_raw(self) -> bool:
        return _is_raw_band(self.element)


def _setting(element: Element, name: str, default: str = "") -> str:
    """GDAL takes an attribute and a child of the same name alike."""
    return _attributes(element).get(name, element.findtext(name, default)).strip()


def _is_raw_band(element: Element) -> bool:
    return _setting(element, "subclass").lower() == "vrtrawrasterband"


def _is_relative(parent: Element, name: str) -> bool:
    child = None if name in _attributes(parent) else parent.find(name)
    setting = "" if child is None else _setting(child, "relativetovrt")
    if _is_raw_band(parent):
        return setting.lower() not in _NO
    return bool(re.match(r"[-+]?0*[1-9]", setting))


def _raw_bytes(band: Element, root: Element) -> int:
    """How long the file of a raw band must be."""
    width, height = (int(_setting(root, name)) for name in ("rasterxsize", "rasterysize"))
    datatype = _setting(band, "datatype", "Byte")
    cell = int(re.sub(r"\D", "", datatype) or 8) // 8 * (2 if datatype.startswith("C") else 1)
    across = int(_setting(band, "pixeloffset", str(cell)))
    down = int(_setting(band, "lineoffset", str(across * width)))
    return int(_setting(band, "imageoffset", "0")) + max(across, 0) * (width - 1) + max(down, 0) * (height - 1) + cell


def _require_as_described(source: Element, extent: _Extent) -> None:
    """The cells that a source has lost since the VRT was made would be zeros."""
    band = _setting(source, "sourceband", "1").removeprefix("mask,")
    stated = source.find("sourceproperties")
    sizes = [0, 0] if stated is None else [int(_setting(stated, name, "0")) for name in ("rasterxsize", "rasterysize")]
    if sizes[0] > extent.width or sizes[1] > extent.height or (band.isdigit() and int(band) > extent.bands):
        raise PoolError("it has fewer cells or bands than the VRT says", "make the VRT again")


def _sources(root: Element, folder: Path) -> Iterator[_Named]:
    for parent in root.iter():
        # GDAL takes an attribute and a child of the same name alike.
        settings = [(name, text, dict[str, str]()) for name, text in _attributes(parent).items()]
        settings += [(child.tag, (child.text or "").strip(), _attributes(child)) for child in parent]
        for name, text, attributes in settings:
            if name == "pixelfunctioncode" or (name == "pixelfunctionlanguage" and text.upper() != "C"):
                raise PoolError("the VRT has a pixel function in Python, and poolcli runs no code for a file")
            if name in _NOT_FOLLOWED or attributes.get("key", "").lower() in _NOT_FOLLOWED:
                raise offline.online(f"the VRT has a {attributes.get('key', name)}, which could lead GDAL anywhere")
            if name in _PATHS:
                offline.require_local(text, "a source of the VRT")
                yield _Named(folder / text if _is_relative(parent, name) else Path(text).absolute(), parent)


def _require_read_by_gdal(source: Path) -> None:
    """GDAL is kept from the other formats, since their files can name yet others."""
    file_format = detect(source, ReadOptions())
    if file_format.name == "grib":
        grib.require_one_grid(source)
    elif not file_format.drivers and file_format.holds in (Holds.ARRAYS, Holds.VOLUMES):
        raise PoolError(
            f"the VRT has a source in {file_format.title}, which poolcli reads only by itself",
            "pool that file directly, or save the VRT as a GeoTIFF with gdal_translate",
        )


def files_of(path: Path) -> list[Path]:
    """The VRT and all that it reads. Refuses one that would go online, run code, or miss any of its cells."""
    files: dict[Path, None] = {path: None}
    extents: dict[Path, _Extent] = {}
    listings = Listings()

    def visit(path: Path, depth: int) -> _Extent:
        if depth > _DEEPEST:
            raise PoolError("the VRT refers to itself, or is nested too deeply")
        if b"<VRTDataset" not in offline.start_of(path).partition(b"\0")[0]:
            _require_read_by_gdal(path)
            with offline.opened(path, DRIVERS, listings.neighbours(path)) as dataset:
                bare.require_whole(dataset)
                files.update(dict.fromkeys(map(Path, dataset.files)))
                return _Extent(dataset.width, dataset.height, dataset.count)
        root = markup.parse(path.read_text("utf-8-sig", "replace"))
        subclass = _setting(root, "subclass")
        if subclass.lower() not in _SUBCLASSES:
            raise offline.online(f"the VRT is a {subclass}, which could lead GDAL anywhere")
        for source in _sources(root, (path.resolve() if path.is_symlink() else path).parent):
            files[source.path] = None
            if source.is_raw:
                raw_files.require_usable(source.path, path, _raw_bytes(source.element, root))
                continue
            if not source.path.is_file():  # GDAL would leave its cells empty.
                raise PoolError(f"the VRT reads {source.path}, which is missing", "put it back, or make the VRT again")
            with errors_about(source.path.name):
                if source.path not in extents:
                    extents[source.path] = visit(source.path, depth + 1)
                _require_as_described(source.element, extents[source.path])
        # A pansharpened VRT may leave its size to GDAL.
        width, height = (int(_setting(root, name) or sys.maxsize) for name in ("rasterxsize", "rasterysize"))
        return _Extent(width, height, len(root.findall("vrtrasterband")) or sys.maxsize)

    visit(path, 0)
    return list(files)
