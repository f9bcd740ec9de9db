"""Checking an output that lies in a file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, errors_about
from ...base.keys import split_key, without_key_flag
from ...boxes.library import BoxLibrary
from ...boxes.model import Boxes, BoxOptions
from ...formats.opening import open_source, with_key
from ...formats.protocol import ReadOptions
from ...formats.rows import in_order_of
from ...formats.spilling import spilling
from ...jobs.files.inputs import Input, Selection
from ...jobs.files.outputs import Output
from ...jobs.files.safety import require_safe
from ...jobs.files.staging import scratch_folder
from ...jobs.files.watching import unchanged
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from .guesses import Case, Guess
from .operands import KernelOutput
from .verdict import Verdict, judge


class Files(NamedTuple):
    input: str
    output: str
    output_key: str | None
    boxes: tuple[Path | Boxes, BoxOptions] | None
    preview: Output | None
    indices: str | None = None


def _one_input(word: str, scratch: Path, options: ReadOptions) -> Input:
    scratch.mkdir()
    selection = Selection().gather([word], scratch, options)
    if selection.is_batch:
        raise UsageError(f"check takes one input and one output, but {word} stands for several files")
    return selection.inputs[0]


def _kernel_output(file: Input, key: str | None, options: ReadOptions) -> KernelOutput:
    with errors_about(file.label), without_key_flag(file.label):
        key_in_name = split_key(file.label).key
        if key_in_name:
            return KernelOutput.at(file.path, with_key(file.path, key_in_name, options))
        if options.key and not key:  # An output that lies alone in its file needs no name.
            with suppress(PoolError):
                return KernelOutput.at(file.path, options._replace(key=None))
        return KernelOutput.at(file.path, options._replace(key=key or options.key))


def _boxes_for(image: Input, listing: Path | Boxes, options: BoxOptions, budget: int) -> tuple[Boxes, list[Path]]:
    """The boxes of an image, and the files that were read for them."""
    path = image.named_path
    library = BoxLibrary(listing, options, budget, [path])
    box_files = list(library.files)
    boxes = library.boxes_for(path, image.relative)
    if boxes is None:
        boxes = library.only_image()
    if boxes is None:
        raise PoolError(f"no boxes are listed for {image.label}", library.how_boxes_are_matched)
    return boxes, box_files


def check_files(
    files: Files,
    settings: Settings | RoiSettings,
    options: ReadOptions,
    rtol: float | None,
    atol: float | None,
    threads: int,
) -> Verdict:
    with scratch_folder() as scratch:
        input_file = _one_input(files.input, scratch / "input", options)
        output_file = _one_input(files.output, scratch / "output", options)
        paths_read = [input_file.path, output_file.path, *input_file.files, *output_file.files]
        index_file = None
        if files.indices:
            index_file = _one_input(files.indices, scratch / "indices", options)
            paths_read += [index_file.path, *index_file.files]
        boxes = None
        if files.boxes:
            boxes, box_files = _boxes_for(input_file, *files.boxes, options.budget)
            paths_read += box_files
        require_safe([(files.preview, "the preview")] if files.preview else [], paths_read)
        input_key = split_key(files.input).key
        with unchanged(paths_read):
            with errors_about(input_file.label):
                source = spilling(open_source(input_file.path, with_key(input_file.path, input_key, options)))
            output = _kernel_output(output_file, files.output_key, options)
            if output.source:
                output = output._replace(source=in_order_of(source.header, output.source))
            indices = _kernel_output(index_file, None, options) if index_file else None
            case = Case(source, output, boxes, indices, rtol, atol, options.budget, threads)
            verdict, mismatch = judge(Guess(case, settings))
    if not files.preview:
        return verdict
    if not mismatch:
        return replace(verdict, warnings=[*verdict.warnings, "the shapes differ, so there is no map of the errors"])
    from .error_map import save_error_map

    save_error_map(files.preview, verdict, mismatch)
    return verdict
