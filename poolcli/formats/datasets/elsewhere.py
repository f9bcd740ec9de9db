"""The values of an HDF5 or NetCDF-4 file that lie in other files: behind links, as virtual arrays, or as raw bytes.

HDF5 gives zeros for most of these if they are absent or cut short, so each is followed here before any is read.
"""

import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...base.errors import PoolError
from .. import raw_files
from ..libraries import optional

_DEEPEST = 64


def library() -> Any:
    return optional("h5py", "HDF5")


def open_file(path: Path) -> Any:
    # Tiles take whole chunks, so a cache for each array would only hold memory.
    return library().File(path, "r", locking=False, rdcc_nbytes=0)


def _file_of(node: Any) -> Path:
    return Path(node.file.filename).absolute()


def _prefixes(variable: str, owner: Path) -> list[Path]:
    """The folders that one of HDF5's environment variables names."""
    text = os.environ.get(variable, "").replace("${ORIGIN}", str(owner.parent))
    return [Path(folder) for folder in text.split(os.pathsep) if folder]


def _find(name: str, owner: Path, variable: str) -> Path | None:
    """The file that a link or a virtual array means, from the places that HDF5 tries, in its order."""
    path = Path(name)
    relative = path.name if path.is_absolute() else path
    folders = [*_prefixes(variable, owner), owner.parent, Path.cwd(), owner.resolve().parent]
    places = [path] if path.is_absolute() else []
    places += [folder / relative for folder in folders]
    return next((place for place in places if place.is_file()), None)


def _missing(name: str, owner: Path) -> PoolError:
    return PoolError(f"the values lie in {name}, which is missing", f"put it beside {owner.name}")


class _Segment(NamedTuple):
    path: Path
    offset: int
    size: int


def _segments(array: Any, may_look_beside: bool) -> list[_Segment]:
    """Where the raw bytes of an array lie. HDF5 itself looks in the working folder, and not beside the file."""
    owner = _file_of(array)
    searched = next(iter(_prefixes("HDF5_EXTFILE_PREFIX", owner)), Path.cwd())
    segments = []
    remaining = array.nbytes
    for name, offset, reserved in array.external:
        size = min(reserved, remaining)
        remaining -= size
        if not size:
            continue
        path = searched / name
        beside = owner.parent / name
        is_found = path.is_file() and raw_files.is_beside(path, owner)
        if not is_found and beside.is_file() and raw_files.is_beside(beside, owner):
            if not may_look_beside:
                raise PoolError(f"HDF5 looks for {name} in the working folder", f"run poolcli in {owner.parent}")
            path = beside
        elif not path.is_file():
            path = beside
        raw_files.require_usable(path, owner, offset + size)
        segments.append(_Segment(path.absolute(), offset, size))
    return segments


def readable(array: Any) -> Any:
    """The array, or a twin in memory that names its raw bytes by the paths at which they were found."""
    if not array.external:
        return array
    segments = [(str(path), offset, size) for path, offset, size in _segments(array, may_look_beside=True)]
    description = io.BytesIO()
    with library().File(description, "w") as file:
        file.create_dataset("twin", array.shape, array.dtype, external=segments)
    return library().File(description, "r")["twin"]


def _is_unlimited(selection: Any) -> bool:
    h5s = library().h5s
    if selection.get_select_type() != h5s.SEL_HYPERSLABS or not selection.is_regular_hyperslab():
        return False
    _, _, counts, blocks = selection.get_regular_hyperslab()
    return h5s.UNLIMITED in (*counts, *blocks)


def _covers(source: Any, mapping: Any) -> bool:
    """Whether a source has all the cells that a virtual array takes from it."""
    if _is_unlimited(mapping.vspace):  # The array is then as long as its sources.
        return True
    if mapping.src_space.get_select_type() == library().h5s.SEL_ALL:
        return bool(source.size >= mapping.vspace.get_select_npoints())
    _, last = mapping.src_space.get_select_bounds() or (None, ())
    return all(index < size for index, size in zip(last, source.shape, strict=False))


class Trail:
    """Follows arrays to their values, and notes every file on the way."""

    def __init__(self) -> None:
        self.files: dict[Path, None] = {}
        self._followed: set[tuple[Path, str]] = set()

    def follow(self, file: Any, key: str) -> None:
        """Follow an array that will be read through `readable`."""
        self._follow(self._node(file, key, 0), 0, may_look_beside=True)

    def follow_all(self, group: Any, depth: int = 0) -> None:
        """Follow every array in a group, as another library will read it."""
        for name in group:
            node = self._node(group, name, depth)
            if isinstance(node, library().Group):
                self.follow_all(node, depth + 1)
            else:
                self._follow(node, depth)

    def _node(self, group: Any, key: str, depth: int) -> Any:
        """What a path leads to, link by link."""
        if depth > _DEEPEST:
            raise PoolError(f"{key} refers to itself, or is nested too deeply")
        h5py = library()
        owner = _file_of(group)
        self.files[owner] = None
        node = group.file if key.startswith("/") else group
        for name in (name for name in key.split("/") if name not in ("", ".")):
            link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                raise PoolError(f"the values lie in {key} of {owner.name}, which has no such array")
            if isinstance(link, h5py.SoftLink):
                node = self._node(node, link.path, depth + 1)
            elif isinstance(link, h5py.ExternalLink):
                path = _find(link.filename, _file_of(node), "HDF5_EXT_PREFIX")
                if not path:
                    raise _missing(link.filename, _file_of(node))
                node = self._node(self._opened(path), link.path, depth + 1)
            else:
                node = node[name]
        return node

    def _opened(self, path: Path) -> Any:
        try:
            return open_file(path)
        except OSError as error:
            raise PoolError(f"the values lie in {path}, which is truncated or damaged: {error}") from None

    def _follow(self, array: Any, depth: int, may_look_beside: bool = False) -> None:
        if not isinstance(array, library().Dataset):
            return
        place = _file_of(array).resolve(), array.name
        if place in self._followed:
            return
        if array.external:
            self.files.update(dict.fromkeys(segment.path for segment in _segments(array, may_look_beside)))
        for mapping in array.virtual_sources() if array.is_virtual else ():
            for source in self._sources(array, mapping, depth + 1):
                if not (isinstance(source, library().Dataset) and _covers(source, mapping)):
                    raise PoolError(f"the values lie in {source.name} of {_file_of(source).name}, which is cut short")
                self._follow(source, depth + 1)
        if not may_look_beside:
            self._followed.add(place)

    def _sources(self, array: Any, mapping: Any, depth: int) -> Iterator[Any]:
        """The arrays that one mapping names. With `%b` in a name, there is one for each number from 0 on."""
        owner = _file_of(array)
        is_series = "%b" in mapping.file_name + mapping.dset_name
        for number in itertools.count() if is_series else [0]:
            file_name, key = (
                name.replace("%b", str(number)).replace("%%", "%") for name in (mapping.file_name, mapping.dset_name)
            )
            path = owner if file_name == "." else _find(file_name, owner, "HDF5_VDS_PREFIX")
            file = self._opened(path) if path else None
            if number and not (file and key in file):
                return
            if not file:
                raise _missing(file_name, owner)
            yield self._node(file, key, depth)
