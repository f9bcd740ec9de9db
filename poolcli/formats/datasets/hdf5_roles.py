"""Which arrays of an HDF5 file are its data, and which describe those, by the conventions that are built on HDF5."""

import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from ..meaning import cf
from .followers import Follower, Holds
from .hdf5_nodes import Nodes

Attributes = Mapping[str, Mapping[str, Any]]  # By the path of each group and array.

_EMD_AXIS = re.compile(r"dim(\d+)")
_OF_A_DETECTOR = {  # NeXus's, each with its axis of the frames.
    "x_pixel_size": (-1, Holds.STEP),
    "y_pixel_size": (-2, Holds.STEP),
    "beam_center_x": (-1, Holds.POINT),
    "beam_center_y": (-2, Holds.POINT),
}
_EOS_GRIDS = "HDFEOS INFORMATION/StructMetadata.0"


def _names(value: Any) -> list[str]:
    """NeXus lists names in an array, or in one text."""
    texts = value if isinstance(value, list) else [value]
    return [name.strip() for text in texts if isinstance(text, str) for name in re.split("[:,]", text.strip("[]"))]


class Roles:
    """`followers` move with the grid of another array. `pooled` are those that a call on the whole file pools."""

    def __init__(self, nodes: Nodes, attributes: Attributes, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """`shapes` has those of the arrays that can be read."""
        self._nodes = nodes
        self._attributes = attributes
        self._shapes = shapes
        self._children: dict[str, dict[str, str]] = {}  # The first path of each array in a group, by its name there.
        for path in nodes.paths:
            first = nodes.first_path(path)
            if first is not None and first in shapes:
                folder, name = posixpath.split(path)
                self._children.setdefault(folder, {})[name] = first
        self.followers: dict[str, Follower] = {}
        signals = [signal for folder in self._children for signal in self._signals_in(folder)]
        self.signals = self._of_most_use([signal for signal in dict.fromkeys(signals) if shapes[signal]])
        self._planes = {shapes[signal][-2:] for signal in self.signals}
        self._follow_whole_file()
        self.pooled = set(filter(self._is_pooled, shapes))

    def _of_most_use(self, signals: list[str]) -> list[str]:
        """Beside frames, a series is only a monitor."""
        return [signal for signal in signals if len(self._shapes[signal]) > 1] or signals

    def follow(self, path: str | None, leader: str, axes: list[int], holds: Holds = Holds.PLACES) -> None:
        """Note a follower, if its shape fits these axes of the leader."""
        if path is None or path == leader or path not in self._shapes:
            return
        shape = self._shapes[leader]
        if not all(-len(shape) <= axis < len(shape) for axis in axes):
            return
        lengths = zip(self._shapes[path], (shape[axis] for axis in axes), strict=False)
        fits = len(self._shapes[path]) == len(axes) and all(has in (2, needs, needs + 1) for has, needs in lengths)
        if fits or holds is not Holds.PLACES:
            from_the_end = tuple(axis % len(shape) - len(shape) for axis in axes)
            self.followers.setdefault(path, Follower(leader, from_the_end, holds))

    def _signals_in(self, folder: str) -> Iterator[str]:
        children = self._children[folder]
        stated = self._attributes.get(folder, {})
        named = [*_names(stated.get("signal")), *_names(stated.get("auxiliary_signals"))]
        for name, path in children.items():
            attributes = self._attributes[path]
            if name in named or cf.numbers_in(attributes.get("signal")) == [1]:
                self._follow_nexus(folder, name)
            elif "emd_group_type" in stated and not _EMD_AXIS.fullmatch(name):
                self._follow_emd(folder, path)
            elif name == "data" and posixpath.join(folder, "axis-0") in self._attributes:  # HyperSpy's.
                for axis in range(len(self._shapes[path])):
                    self.follow(posixpath.join(folder, f"axis-{axis}/axis"), path, [axis])
            elif attributes.get("CLASS") != "IMAGE":
                continue
            yield path

    def _follow_nexus(self, folder: str, name: str) -> None:
        children = self._children[folder]
        signal = children[name]
        shape = self._shapes[signal]
        stated = self._attributes.get(folder, {})
        axes = _names(stated.get("axes")) or _names(self._attributes[signal].get("axes"))
        for other, path in children.items():
            indices = cf.numbers_in(stated.get(f"{other}_indices"))
            number = cf.numbers_in(self._attributes[path].get("axis"))
            if other in ("errors", f"{name}_errors", stated.get("uncertainties")):
                self.follow(path, signal, list(range(len(shape))), Holds.UNMOVABLE)
            elif indices:
                self.follow(path, signal, list(map(int, indices)))
            elif other in axes:
                self.follow(path, signal, [axes.index(other)])
            elif number and number[0] > 0:  # Older files count the axes from either end.
                self.follow(path, signal, [int(number[0]) - 1])
                self.follow(path, signal, [-int(number[0])])

    def _follow_emd(self, folder: str, signal: str) -> None:
        children = self._children[folder]
        first = 0 if "dim0" in children else 1
        for axis in range(len(self._shapes[signal])):
            self.follow(children.get(f"dim{axis + first}"), signal, [axis])

    def _follow_whole_file(self) -> None:
        frames = [signal for signal in self.signals if len(self._shapes[signal]) > 1]
        for folder, children in self._children.items():
            if self._attributes.get(folder, {}).get("NX_class") != "NXdetector":
                continue
            entry = folder.partition("/")[0]
            near = [frame for frame in frames if frame in children.values()]
            near += [frame for frame in frames if frame.startswith(f"{entry}/")]
            for name in _OF_A_DETECTOR.keys() & children.keys() if near else ():
                axis, holds = _OF_A_DETECTOR[name]
                unit = self._attributes[children[name]].get("units", "pixel")
                if holds is Holds.STEP or unit in ("pixel", "pixels"):
                    self.follow(children[name], near[0], [axis], holds)
        field = next((path for path, shape in self._shapes.items() if "/Data Fields/" in path and shape[1:]), None)
        if field:
            self.follow(_EOS_GRIDS, field, list(range(len(self._shapes[field]))), Holds.UNMOVABLE)

    def _is_pooled(self, path: str) -> bool:
        shape = self._shapes[path]
        if path in self.followers or self._attributes[path].get("CLASS") == "PALETTE" or math.prod(shape) <= 1:
            return False
        if self.signals:  # Masks and dark frames go with them.
            return shape[-2:] in self._planes
        return len(shape) > 1 or not self._sides or (posixpath.dirname(path), shape[0]) in self._sides

    @cached_property
    def _sides(self) -> set[tuple[str, int]]:
        """The group and the sides of each plane. Beside planes, a list that fits none is a setting or a label."""
        planes = {path: shape[-2:] for path, shape in self._shapes.items() if len(shape) > 1 and min(shape[-2:]) > 1}
        return {(posixpath.dirname(path), side) for path, plane in planes.items() for side in plane}
