"""Reading the keywords of a call on files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base import notation
from ..base.errors import UsageError, listed
from ..formats.catalog import COMPRESSIONS
from ..formats.meaning.spacing import parse as parse_spacing
from ..formats.protocol import ReadOptions, WriteOptions
from ..jobs.files.outputs import IfExists, Output, Role
from ..jobs.memory import default_budget
from ..jobs.run import Call
from ..jobs.tasks import Resources
from ..planning import layout as layouts
from ..planning.operations import Operation
from ..planning.options import dtype_name
from .file_keywords import PALETTE_RULES, STACK_AXES, BoxReading, PathLike, Running
from .parsing import thread_count

if TYPE_CHECKING:
    from ..boxes.model import Boxes, BoxOptions


def word_for(path: PathLike) -> str:
    """A path as it would be typed. Only the text `-` means a stream."""
    return f".{os.sep}-" if not isinstance(path, str) and os.fspath(path) == "-" else os.fspath(path)


def words_for(given: PathLike | Sequence[PathLike] | None) -> list[str]:
    return list(map(word_for, [given] if isinstance(given, str | os.PathLike) else given or ()))


def input_words(inputs: PathLike | Sequence[PathLike]) -> list[str]:
    try:
        words = [] if hasattr(inputs, "shape") else words_for(inputs)
    except TypeError:
        words = []
    if not words:
        raise UsageError("poolcli.files takes a path or a list of them", "for an array, call poolcli.pool and its kin")
    return words


def require_path(name: str, given: object) -> None:
    if not isinstance(given, str | os.PathLike | None):
        raise UsageError(f"with files, --{name} takes a path", f"save the {name} as .npy")


def read_options(keywords: Mapping[str, Any], op: Operation | None = None, layout: str | None = None) -> ReadOptions:
    key, palette, memory, spacing, raw = map(keywords.get, ("key", "palette", "max_memory", "spacing", "raw"))
    rule = notation.choice("--palette", palette, PALETTE_RULES) if palette else None
    takes_labels = op is not None and (op.for_labels or op.has_classes)
    return ReadOptions(
        key=None if key is None else str(key),
        indices=(rule == "index") if rule else takes_labels,
        budget=default_budget() if memory in (None, "") else notation.byte_count("--max-memory", str(memory)),
        expand=rule == "expand",
        ignores_labels=rule is not None,
        layout=layout,
        spacing=tuple(parse_spacing(spacing).items()) if spacing else (),
        raw=_raw(str(raw)) if raw else None,
    )


def _raw(text: str) -> tuple[tuple[int, ...], str]:
    shape, colon, dtype = text.rpartition(":")
    if not colon:
        raise UsageError(f"--raw cannot be {text!r}", "give a shape and a dtype, as in 1x14x14x16:int8")
    return notation.sizes("--raw", shape), dtype_name("the dtype of --raw", dtype)


def _write_options(keywords: Mapping[str, Any], budget: int) -> WriteOptions:
    quality, compress, chunks, version = map(keywords.get, ("quality", "compress", "chunks", "zarr_format"))
    level = None if quality in (None, "") else notation.integer("--quality", quality, least=1)
    if level and level > 100:
        raise UsageError(f"--quality runs from 1 to 100, not to {level}")
    if compress:
        compress = notation.choice(
            "--compress", compress, COMPRESSIONS, {"zlib": "deflate", "gzip": "deflate", "jpg": "jpeg"}
        )
    if (shards := keywords.get("shards")) and str(version) == "2":
        raise UsageError("version 2 of Zarr has no shards", "leave out --shards or --zarr-format")
    return WriteOptions(
        level,
        budget,
        compress=compress,
        chunks=notation.sizes("--chunks", chunks) if chunks else None,
        shards=notation.sizes("--shards", shards) if shards else None,
        zarr_format=int(notation.choice("--zarr-format", version, ("2", "3"))) if version else None,
    )


def resources_of(keywords: Running, op: Operation | None) -> Resources:
    reading = read_options(keywords, op, stacked_layout(keywords))
    writing = _write_options(keywords, reading.budget)
    return Resources(reading, writing, thread_count(keywords), keywords.get("dry_run", False))


def _stack_axis(keywords: Running) -> str | None:
    stack = keywords.get("stack")
    letters = str(stack or "").strip().upper()
    is_grid = 1 < len(letters) == len(set(letters) & set("TZC"))
    if keywords.get("keep_order") and (is_grid or not letters):
        raise UsageError(
            "--keep-order is for --stack with one letter", "with several, the numbers in the names place the files"
        )
    if is_grid or not letters:
        return letters or None
    return notation.choice("--stack", stack, [axes.lower() for axes in STACK_AXES]).upper()


def stacked_layout(keywords: Running) -> str | None:
    """--layout may name the axes of one file of a stack, or of the whole stack."""
    letters = _stack_axis(keywords)
    layout = keywords.get("layout")
    if not layout:
        return layout
    layout = layouts.parse("--layout", layout)
    if letters and layout not in layouts.SIDES and letters[0] not in layout:
        return letters + layout
    return layout


def extra_output(
    flag: str, path: PathLike | None, role: Role, suffixes: Sequence[str], keywords: Mapping[str, Any]
) -> Output | None:
    """A file about the whole call. One that resumes another writes it again."""
    if not path:
        return None
    if Path(path).suffix.lower() not in suffixes:
        raise UsageError(f"{flag} writes {listed(suffixes)}, not {path}")
    rule = IfExists.REFUSE if if_exists(keywords) is IfExists.REFUSE else IfExists.REPLACE
    return Output.at(Path(path), None, role, rule)


def if_exists(keywords: Mapping[str, Any]) -> IfExists:
    if keywords.get("overwrite") and keywords.get("skip_existing"):
        raise UsageError("--overwrite and --skip-existing cannot be combined")
    if keywords.get("skip_existing"):
        return IfExists.KEEP
    return IfExists.REPLACE if keywords.get("overwrite") else IfExists.REFUSE


def call_of(inputs: PathLike | Sequence[PathLike], keywords: Running) -> Call:
    output = keywords.get("output")
    return Call(
        inputs=input_words(inputs),
        recursive=keywords.get("recursive", False),
        include=words_for(keywords.get("include")),
        stack=_stack_axis(keywords),
        keeps_order=keywords.get("keep_order", False),
        output=word_for(output) if output else None,
        format_name=dict[str, Any](keywords).get("format"),
        if_exists=if_exists(keywords),
        report=extra_output("--report", keywords.get("report"), Role.REPORT, (".jsonl", ".json", ".csv"), keywords),
        preview=extra_output("--preview", keywords.get("preview"), Role.PREVIEW, (".png",), keywords),
        cluster=keywords.get("cluster"),
    )


def boxes_of(boxes: object, keywords: BoxReading) -> "tuple[Path | Boxes, BoxOptions]":
    """A box file or folder, or the boxes that the call itself holds, and how to read them."""
    from ..boxes.library import typed_boxes
    from .detections import box_options, boxes_in

    typed = words_for(keywords.get("box"))
    has_boxes = boxes != "" if isinstance(boxes, str) else boxes is not None
    if has_boxes == bool(typed):
        raise UsageError("roi takes its boxes from one of --boxes FILE and --box X1,Y1,X2,Y2")
    options = box_options(keywords)
    if typed:
        return typed_boxes(typed, options), options
    if isinstance(boxes, str | os.PathLike):
        return Path(boxes), options
    return boxes_in(boxes, options), options
