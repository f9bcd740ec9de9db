"""The files that a VRT reads. GDAL lists only one level of them, and would go wherever they lead."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ...base.errors import PoolError, errors_about
from .. import markup
from ..catalog import DRIVERS
from ..meaning import offline
from ..neighbours import Listings

_KINDS = ("", "vrtwarpeddataset", "vrtpansharpeneddataset")
_PATHS = ("sourcefilename", "sourcedataset", "dempath")
_NOT_FOLLOWED = ("geoloctransformer", "arraysource", "group", "vrtdataset", "root_path")
_DEEPEST = 30  # GDAL's own limit.


def _attributes(element: Element) -> dict[str, str]:
    return {name.lower(): value for name, value in element.attrib.items()}


def _sources(root: Element, folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file that is named, and whether its bytes are read raw."""
    for parent in root.iter():
        # GDAL takes an attribute and a child of the same name alike.
        said = [(name, text, dict[str, str]()) for name, text in _attributes(parent).items()]
        said += [(child.tag, (child.text or "").strip(), _attributes(child)) for child in parent]
        for name, text, attributes in said:
            if name == "pixelfunctioncode" or (name == "pixelfunctionlanguage" and text.upper() != "C"):
                raise PoolError("the VRT has a pixel function in Python, and poolcli runs no code for a file")
            if name in _NOT_FOLLOWED or attributes.get("key", "").lower() in _NOT_FOLLOWED:
                raise offline.online(f"the VRT has a {attributes.get('key', name)}, which could lead GDAL anywhere")
            if name in _PATHS:
                offline.require_local(text, "a source of the VRT")
                is_raw = _attributes(parent).get("subclass", "").lower() == "vrtrawrasterband"
                is_relative = attributes.get("relativetovrt", "1" if is_raw else "0") != "0"
                yield folder / text if is_relative else Path(text).absolute(), is_raw


def files_of(path: Path) -> list[Path]:
    """The VRT and all that it reads. Refuses one that would go online, run code, or miss a file."""
    found, listings = dict[Path, None](), Listings()

    def visit(path: Path, depth: int) -> None:
        if depth > _DEEPEST:
            raise PoolError("the VRT refers to itself, or is nested too deeply")
        if b"<VRTDataset" not in offline.start_of(path).partition(b"\0")[0]:
            with offline.opened(path, DRIVERS, listings.neighbours(path)) as dataset:
                found.update(dict.fromkeys(map(Path, dataset.files)))
            return
        root = markup.parse(path.read_text("utf-8-sig", "replace"))
        if (kind := _attributes(root).get("subclass", "")).lower() not in _KINDS:
            raise offline.online(f"the VRT is a {kind}, which could lead GDAL anywhere")
        for source, is_raw in _sources(root, (path.resolve() if path.is_symlink() else path).parent):
            if not source.is_file():  # GDAL would leave its cells empty.
                raise PoolError(f"the VRT reads {source}, which is missing", "put it back, or make the VRT again")
            if not (is_raw or source in found):
                with errors_about(source.name):
                    visit(source, depth + 1)
            found[source] = None

    visit(path, 0)
    return [path, *found]
