"""Pairing the inputs with the files that --labels names."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from ...base.errors import UsageError
from ...base.keys import split_key
from ...formats.catalog import is_store, split_name
from ...formats.protocol import Member, ReadOptions
from .inputs import Input, Selection


def _stem(path: PurePath) -> PurePath:
    return path.with_name(split_name(path)[0].removesuffix(".ome"))


def _node_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name).strip("._") or "labels"


def with_labels(
    word: str, images: Sequence[Input], options: ReadOptions, serves_all: bool = False
) -> list[Input | None]:
    """Each image with the member that one --labels gives it, or None if that has none for it."""
    return [
        labels and image.with_member(labels.main._replace(name=name, is_labels=True), [labels.path, *labels.files])
        for image, (name, labels) in zip(
            images, _paired(word, images, options._replace(key=None), serves_all), strict=True
        )
    ]


def _stacked_like(image: Member, slices: Selection, word: str) -> Input:
    """A folder of slices as one array. Where the image's files were put in an order of their own, so are these."""
    from .counters import order

    names = image.stacked_files
    if len(image.letters) == 1 and len(slices.inputs) == len(names):
        counted = [slices.inputs[at] for at in order([item.label for item in slices.inputs])]
        slices.inputs = [item._replace(word=place) for item, place in zip(counted, order(names), strict=True)]
    return slices.stacked(image.letters.replace("C", "") or "C", [word], keeps_order=True).inputs[0]


def _paired(
    word: str, images: Sequence[Input], options: ReadOptions, serves_all: bool
) -> list[tuple[str, Input | None]]:
    """The labels of each image, and their name. They are a file, a folder of slices, or a folder paired by name."""
    file, key = split_key(word)
    path = Path(file)
    if not (path.is_file() or path.is_dir()):
        raise UsageError(f"--labels {word}: no such file or folder")
    found = Selection(recursive=True).gather([word], Path(), options)
    if not path.is_dir() or is_store(path):
        if len(images) > 1 and not serves_all:
            raise UsageError(
                f"--labels {word} is for one image, but there are {len(images)}", "give a folder of labels"
            )
        return [(_node_name(key or _stem(found.inputs[0].relative).name), found.inputs[0])] * len(images)
    name = _node_name(path.resolve().name)
    if images[0].main.stack and found.inputs:
        return [(name, _stacked_like(images[0].main, found, word))]
    by_stem = {_stem(item.relative): item for item in found.inputs}
    if len(by_stem) < len(found.inputs):
        raise UsageError(f"--labels {word} has files whose names differ only in their suffix", "keep one of each")
    return [(name, by_stem.get(_stem(image.relative))) for image in images]
