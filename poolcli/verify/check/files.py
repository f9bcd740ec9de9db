"""Checking an output that lies in a file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, errors_about
from ...boxes.library import BoxLibrary
from ...boxes.model import Boxes, BoxOptions
from ...formats.opening import open_source
from ...formats.protocol import ReadOptions
from ...formats.spilling import spilling
from ...jobs.files.inputs import Input, Selection
from ...jobs.files.outputs import Output
from ...jobs.files.safety import require_safe
from ...jobs.files.staging import scratch_folder
from ...jobs.files.watching import unchanged
from ...planning.regions import RoiSettings
from ...planning.settings import Settings
from .guesses import Case, Guess
from .operands import Found
from .verdict import Verdict, judge


class Files(NamedTuple):
    given: str
    found: str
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


def _found(item: Input, key: str | None, options: ReadOptions) -> Found:
    with errors_about(item.label):
        if options.key and not key:  # An output that lies alone in its file needs no name.
            with suppress(PoolError):
                return Found.at(item.path, options._replace(key=None))
        return Found.at(item.path, options._replace(key=key or options.key))


def check_files(
    files: Files,
    settings: Settings | RoiSettings,
    options: ReadOptions,
    rtol: float | None,
    atol: float | None,
    jobs: int,
) -> Verdict:
    with scratch_folder() as scratch:
        given, found = (
            _one_input(word, scratch / str(i), options) for i, word in enumerate((files.given, files.found))
        )
        read, boxes = [given.path, found.path, *given.files, *found.files], None
        indices = _one_input(files.indices, scratch / "indices", options) if files.indices else None
        read += [indices.path, *indices.files] if indices else []
        if files.boxes:
            path = Path(given.label).absolute()
            library = BoxLibrary(*files.boxes, options.budget, [path])
            read, boxes = read + library.files, library.boxes_for(path, given.relative)
            if (boxes := library.only_image() if boxes is None else boxes) is None:
                raise PoolError(f"no boxes are listed for {given.label}", library.how_boxes_are_matched)
        require_safe([(files.preview, "the preview")] if files.preview else [], read)
        with unchanged(read):
            with errors_about(given.label):
                source = spilling(open_source(given.path, options))
            case = Case(source, _found(found, files.output_key, options), boxes, rtol, atol, options.budget, jobs)
            case = case._replace(indices=indices and _found(indices, None, options))
            verdict, mismatch = judge(Guess(case, settings))
    if files.preview and mismatch:
        from .error_map import save_error_map

        save_error_map(files.preview, verdict, mismatch)
    elif files.preview:
        return replace(verdict, warnings=[*verdict.warnings, "the shapes differ, so there is no map of the errors"])
    return verdict
