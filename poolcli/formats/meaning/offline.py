"""Opening local files with GDAL, and nothing else. It can also fetch URLs and run Python, if a file asks for that."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.windows import Window

from ...base.errors import PoolError
from ...planning.tiles import Region
from .. import markup
from ..catalog import SERVICE, TIFF
from ..libraries import quietly

_OPTIONS = {
    "GTIFF_REPORT_COMPD_CS": "YES",  # Otherwise the system of the heights is left out.
    "AAIGRID_DATATYPE": "Float64",
    "GRIB_NORMALIZE_UNITS": "NO",  # Otherwise kelvins are read as degrees Celsius.
    "GRIB_ADJUST_LONGITUDE_RANGE": "NO",  # Otherwise a global grid is turned, and may end up out of its place.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",  # Otherwise a JPEG in a mosaic may be cut short.
    # The checks below refuse by name. These settings stop what they might miss.
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
}
_NOT_A_PATH = re.compile(r"^(\w\w+:|[/\\]vsi|[/\\]{2})|://|<", re.IGNORECASE)


def online(what: str) -> PoolError:
    return PoolError(f"{what}, and poolcli reads only local files", "save a local copy with gdal_translate")


def require_local(name: str, what: str) -> None:
    if _NOT_A_PATH.search(name):
        raise online(f"{what} is {name[:120]!r}")


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(1024)
    if re.match(SERVICE, start):
        raise online(f"{path.name} describes a service or an index of tiles")
    return start


@contextmanager
def environment() -> Iterator[None]:
    with quietly(), rasterio.Env(**_OPTIONS):
        yield


def _require_sound(sidecar: Path) -> None:
    """GDAL opens a mask or overview with any driver, and passes over an .aux.xml that it cannot parse."""
    name = sidecar.name.lower()
    if name.endswith((".msk", ".ovr")) and not re.match(TIFF.signature or b"", start_of(sidecar)):
        raise PoolError(f"{sidecar.name} is not a TIFF file", "make it again with GDAL, or remove it")
    if name.endswith(".aux.xml"):
        try:
            markup.parse(sidecar.read_text("utf-8-sig", "replace"))
        except PoolError as error:
            raise error.about(sidecar.name) from None


@contextmanager
def opened(path: Path, drivers: Sequence[str], neighbours: Sequence[str] = ()) -> Iterator[Any]:
    for name in neighbours:
        _require_sound(path.with_name(name))
    with environment(), rasterio.io.DatasetReader(str(path.absolute()), driver=list(drivers)) as dataset:
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise online("its item OVERVIEW_FILE could lead GDAL anywhere")
        yield dataset


def window(region: Region) -> Any:
    return Window.from_slices(*region[:2])
