"""The commands as functions. Each job is imported only when it is asked for, since start-up time counts.

The keywords are the commands' flags. `listener` is how the command line hears of a call while it runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

from ..base.errors import PoolError, UsageError, counted, explain_failure
from ..base.keys import split_key
from ..formats.catalog import NPY
from ..jobs.files.inputs import Selection
from ..jobs.files.outputs import Destination, Role
from ..jobs.records import Record
from ..jobs.run import Listener, run
from ..planning import variables
from ..planning.operations import MAX, any_operation_named, operation_named
from ..planning.settings import Settings
from . import calls
from .file_keywords import (
    Boxes,
    CheckFiles,
    ExplainFiles,
    Inputs,
    PathLike,
    PoolFiles,
    PyramidFiles,
    RoiFiles,
    Selecting,
    ZonalFiles,
)
from .keywords import Kernel, Sizes, Stats
from .messages import public, require_known, warn
from .parsing import settings_in, thread_count, tolerances, window_settings

if TYPE_CHECKING:
    from ..jobs.inspecting import Info
    from ..verify.check.verdict import Verdict
    from ..verify.explain.answer import Explanation

_Record = TypeVar("_Record", Record, "Info")
_SILENT = Listener()


@contextmanager
def _failing_plainly() -> Iterator[None]:
    """A file that cannot be opened is bad input like any other."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise PoolError(explain_failure(error)) from error


def _concluded(records: list[_Record]) -> list[_Record]:
    """Pass the warnings on, and fail if any input did."""
    for record in records:
        warn(record.warnings, record.input)
    if failed := [record for record in records if record.error]:
        more = f"{counted(len(failed) - 1, 'other input')} failed too; see .records" if len(failed) > 1 else ""
        error = PoolError(*(failed[0].error or "").split("\n"), more).about(failed[0].input)
        error.records = records
        raise error
    return records


@public
@_failing_plainly()
def pool(
    inputs: Inputs, op: str, kernel: Kernel = None, *, listener: Listener = _SILENT, **keywords: Unpack[PoolFiles]
) -> list[Record]:
    """Pool files with `op`: max, avg, min, sum, median, mode, lp, std, count, percentile or shares.

    It gives a record for each input. If one fails, the rest are done before a `PoolError` with `records` is raised.
    """
    from ..jobs.windows.job import WindowJob

    require_known(keywords, PoolFiles)
    given = settings_in(keywords, Settings) | {"kernel": kernel, "layout": calls.stacked_layout(keywords)}
    settings = Settings.parse(any_operation_named(op), **given)
    calls.require_path("weights", keywords.get("weights"))
    overrules = variables.parse_overrules(keywords.get("op_for"))
    variables.require_usable(settings, overrules)
    call = calls.call_of(inputs, keywords)
    resources = calls.resources_of(keywords, settings.op)
    indices = None
    if place := keywords.get("indices"):
        if place == "-":
            raise UsageError("--indices cannot write to standard output", "give it an .npy file or a folder")
        indices = Destination.parse("--indices", calls.word_for(place), Role.INDICES, call.if_exists)
        indices = replace(indices, kind=indices.kind or NPY)
    reads = [Path(split_key(settings.grid.name).file).absolute()] if settings.grid else []
    return _concluded(
        run(call, resources, lambda values: WindowJob(settings, values, indices, overrules, reads), listener)
    )


@public
@_failing_plainly()
def roi(
    inputs: Inputs,
    boxes: Boxes = None,
    size: Sizes | None = None,
    *,
    listener: Listener = _SILENT,
    **keywords: Unpack[RoiFiles],
) -> list[Record]:
    """Cut boxes out, at one `size` or each at its own. See `pool`.

    `boxes` is a file, a folder, an array, or a list with an array or a detector's dict for each image.
    """
    from ..jobs.roi.job import RoiJob
    from ..planning.regions import RoiSettings

    require_known(keywords, RoiFiles)
    given = settings_in(keywords, RoiSettings) | {"size": size, "layout": calls.stacked_layout(keywords)}
    settings = RoiSettings.parse(False, **given)
    source, options = calls.boxes_of(boxes, keywords)
    call = calls.call_of(inputs, keywords)
    resources = calls.resources_of(keywords, None)
    reading = resources.read
    return _concluded(run(call, resources, lambda crops: RoiJob(settings, crops, source, options, reading), listener))


@public
@_failing_plainly()
def pyramid(
    inputs: Inputs,
    op: str | None = None,
    kernel: Kernel = None,
    *,
    listener: Listener = _SILENT,
    **keywords: Unpack[PyramidFiles],
) -> list[Record]:
    """Write ever smaller levels of each image. Without `op`, that is by avg, or by mode for labels. See `pool`."""
    from ..jobs.pyramid.job import PyramidJob
    from ..planning.pyramids import PyramidSettings

    require_known(keywords, PyramidFiles)
    given = settings_in(keywords, Settings) | {"kernel": kernel, "layout": calls.stacked_layout(keywords)}
    settings = PyramidSettings.parse(op, keywords.get("levels"), **given)
    labels = calls.words_for(keywords.get("labels"))
    call = calls.call_of(inputs, keywords)
    resources = calls.resources_of(keywords, settings.pooling.op)
    return _concluded(run(call, resources, lambda place: PyramidJob(settings, place, labels, resources.read), listener))


@public
@_failing_plainly()
def zonal(
    inputs: Inputs,
    labels: PathLike | None,
    stats: Stats = None,
    *,
    listener: Listener = _SILENT,
    **keywords: Unpack[ZonalFiles],
) -> list[Record]:
    """Measure each label. A record has its columns as `table`, and `output` saves those of all. See `pool`."""
    from ..jobs.zonal.job import ZonalJob
    from ..jobs.zonal.table import plain_columns
    from ..planning.zones import ZonalSettings

    require_known(keywords, ZonalFiles)
    calls.require_path("labels", labels)
    calls.require_path("weights", keywords.get("weights"))
    if not labels:
        raise UsageError("zonal needs --labels", "give it a label image, or a folder of them")
    given = settings_in(keywords, ZonalSettings) | {"stats": stats, "layout": calls.stacked_layout(keywords)}
    settings = ZonalSettings.parse(**given)
    call = calls.call_of(inputs, keywords)
    resources = calls.resources_of(keywords, None)
    table_path = None if call.output == "-" else call.output
    table = calls.extra_output("-o", table_path, Role.RESULT, (".csv", ".tsv"), keywords)
    if not table:
        listener.accept_table()
    job = ZonalJob(settings, calls.word_for(labels), resources.read, str(table.label) if table else None)
    records = run(call._replace(output=None, table=table), resources, lambda _: job, listener)
    if not table:
        listener.on_table(records)
    for record in records:
        if record.table:
            record.table = plain_columns(record.table)
    return _concluded(records)


@public
@_failing_plainly()
def info(inputs: Inputs, *, listener: Listener = _SILENT, **keywords: Unpack[Selecting]) -> "list[Info]":
    """How each file will be read: its axes, spacing, missing cells and channels. See `pool`."""
    from ..jobs.inspecting import inspect_all

    require_known(keywords, Selecting)
    selection = Selection(keywords.get("recursive", False), calls.words_for(keywords.get("include")))
    return _concluded(inspect_all(calls.input_words(inputs), selection, calls.read_options(keywords), listener.on_info))


@public
@_failing_plainly()
def check(
    input: PathLike, output: PathLike, op: str | None = None, kernel: Kernel = None, **keywords: Unpack[CheckFiles]
) -> "Verdict":
    """Whether the file `output` is what `op` gives for the file `input`. The verdict is true if so."""
    from ..planning.regions import RoiSettings
    from ..verify.check.files import Files, check_files
    from ..verify.check.settings import parse_settings

    require_known(keywords, CheckFiles)
    settings = parse_settings(op, kernel=kernel, **settings_in(keywords, Settings, RoiSettings) | {"indices": None})
    if isinstance(settings, RoiSettings):
        boxes = calls.boxes_of(keywords.get("boxes"), keywords)
        reading = calls.read_options(keywords)
    elif keywords.get("boxes") is not None or keywords.get("box"):
        raise UsageError("boxes are for --op roi", "leave out --boxes and --box, or give --op roi")
    else:
        boxes = None
        reading = calls.read_options(keywords, settings.op)
    preview = calls.extra_output("--preview", keywords.get("preview"), Role.PREVIEW, (".png",), keywords)
    input_word, output_word = calls.input_words([input, output])
    indices = next(iter(calls.words_for(keywords.get("indices"))), None)
    files = Files(input_word, output_word, keywords.get("output_key"), boxes, preview, indices)
    verdict = check_files(files, settings, reading, *tolerances(keywords), thread_count(keywords))
    warn(verdict.warnings)
    return verdict


@public
@_failing_plainly()
def explain(
    input: PathLike, output: PathLike, op: str | None = None, kernel: Kernel = None, **keywords: Unpack[ExplainFiles]
) -> "Explanation":
    """Find the pooling that turned the file `input` into the file `output`. Settings say what you expected."""
    from ..verify.explain.evidence import Question
    from ..verify.explain.files import explain_files

    require_known(keywords, ExplainFiles)
    operation = operation_named(op, "--op") if op else None
    expected = window_settings(operation or MAX, kernel, keywords)
    question = Question(expected, operation, *tolerances(keywords), thread_count(keywords))
    input_word, output_word = calls.input_words([input, output])
    answer = explain_files(input_word, output_word, question, calls.read_options(keywords, operation))
    # A match repeats the flags that say how the input is read, so that it can be run as it is.
    flags = {"--key": keywords.get("key"), "--palette": keywords.get("palette"), "--raw": keywords.get("raw")}
    read_as = [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]
    return replace(answer, matches=[replace(match, argv=[*match.argv, *read_as]) for match in answer.matches])
