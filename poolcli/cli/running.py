"""The commands that write files: the poolings and `roi`."""

import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine import backend
from ..formats import catalog
from ..geometry import notation, planner
from ..geometry.errors import PoolError, UsageError, listed
from ..geometry.regions import BOX_FORMATS, RoiSettings
from ..geometry.settings import Settings
from ..jobs.batch import AnySettings, Batch, Outputs, plan_tasks
from ..jobs.inputs import Selection
from ..jobs.outputs import DEFAULT_FOLDER, Destination
from ..jobs.tasks import Resources, Task
from . import terminal
from .common import Flags, given, read_options, threads
from .reporting import REPORT_SUFFIXES, Reporter, left_out, save_report

if TYPE_CHECKING:
    from ..formats.boxes.library import BoxLibrary


def pool(op: str, flags: Flags) -> int:
    settings = Settings.parse(op, whole=flags["whole"], **given(flags))
    planner.check(settings)
    return _run(settings, flags, _resources(flags, op))


def roi(op: str, flags: Flags) -> int:
    from ..formats.boxes.library import BoxLibrary, typed_boxes

    settings = RoiSettings.parse(**given(flags, RoiSettings) | {"size": flags["roi_size"], "aligned": flags["aligned"]})
    if bool(flags["boxes"]) == bool(flags["box"]):
        raise UsageError("roi takes its boxes from one of --boxes FILE and --box X1,Y1,X2,Y2")
    box_format = flags["box_format"] and notation.choice("--box-format", flags["box_format"], BOX_FORMATS)
    resources = _resources(flags, op)
    source = Path(flags["boxes"]) if flags["boxes"] else typed_boxes(flags["box"], box_format)
    return _run(settings, flags, resources, BoxLibrary(source, box_format, resources.read.budget))


def _resources(flags: Flags, op: str) -> Resources:
    backend.current()  # A wrong POOLCLI_ENGINE is a wrong call, not a failure of each file.
    quality = flags["quality"] and notation.integer("--quality", flags["quality"], least=1)
    if quality and quality > 100:
        raise UsageError(f"--quality runs from 1 to 100, not to {quality}")
    return Resources(read_options(flags, op), threads(flags), quality or None, flags["dry_run"])


def _outputs(flags: Flags, scratch: Path) -> Outputs:
    if flags["overwrite"] and flags["skip_existing"]:
        raise UsageError("--overwrite and --skip-existing cannot be combined")
    if flags["output"] == "-":
        kind = catalog.named(flags["format"] or "npy")
        if flags["json"]:
            raise UsageError("-o - and --json would both write to standard output", "save the record with --report")
        if kind.name == "zarr" or (flags["format"] and sys.stdout.isatty() and kind.module != "matrix"):
            raise UsageError(f"{kind.name} cannot be printed here", "write it to a file with -o")
        destination = Destination(scratch / f"result.{kind.name}", False, kind)
    else:
        destination = Destination.parse("-o", flags["output"] or f"{DEFAULT_FOLDER}/", flags["format"])
    extras = []
    for name, suffixes in (("report", REPORT_SUFFIXES), ("preview", (".png",))):
        if flags[name]:
            if Path(flags[name]).suffix.lower() not in suffixes:
                raise UsageError(f"--{name} writes {listed(suffixes)}, not {flags[name]}")
            extras.append((Path(flags[name]), f"--{name}"))
    if flags.get("indices") == "-":
        raise UsageError("--indices takes a file or a folder")
    indices = Destination.parse("--indices", flags["indices"]) if flags.get("indices") else None
    return Outputs(
        destination, indices, "skip" if flags["skip_existing"] else "overwrite" if flags["overwrite"] else None, extras
    )


def _run(settings: AnySettings, flags: Flags, resources: Resources, library: "BoxLibrary | None" = None) -> int:
    piped = flags["output"] == "-"
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolcli-")))
        outputs = _outputs(flags, scratch)
        avoid = [place.path for place in (outputs.destination, outputs.indices) if place and place.is_folder]
        selection = Selection(flags["recursive"], flags["include"] or (), avoid).gather(flags["inputs"], scratch)
        if not selection.inputs:
            raise PoolError(f"no input was found in {listed(flags['inputs'], 'and')}", *left_out(selection))
        tasks = plan_tasks(selection, outputs, library)
        if piped and len(tasks[0].written) > 1 + bool(tasks[0].indices):
            raise UsageError(
                f"-o - takes one result, but {tasks[0].kind.name} needs a file for each box", "use --format npy"
            )
        cluster = None
        if flags["cluster"] and not resources.dry_run:
            from ..jobs.cluster import connect

            cluster = stack.enter_context(connect(flags["cluster"], resources.threads))
            cluster.require_ready(tasks[0].input.path)

        reporter = Reporter(selection, sys.stderr if piped else sys.stdout, flags["json"], flags["quiet"], piped)
        try:
            with reporter.progress():
                Batch(tasks, settings, resources, reporter.add, reporter.advance).run(cluster)
        except KeyboardInterrupt:
            terminal.error("interrupted\nfinished files are whole; --skip-existing does the rest")
            raise
        finally:
            if flags["report"]:
                save_report(Path(flags["report"]), reporter.records)
        reporter.summarize()
        done = [
            (task, record)
            for task, record in zip(tasks, reporter.records, strict=True)
            if record["status"] == "ok" and task.written
        ]
        if done and flags["preview"]:
            from .preview import save_preview

            save_preview(Path(flags["preview"]), *done[0], resources.read)
        if done and piped:
            _send(done[0][0], done[0][1]["output_layout"])
    return int(any(record["status"] == "failed" for record in reporter.records))


def _send(task: Task, layout: str) -> None:
    if sys.stdout.isatty() and task.kind.name == "npy":
        from .values import print_values

        print_values(task.output, layout)
        return
    sys.stdout.flush()
    with task.output.open("rb") as result:
        shutil.copyfileobj(result, sys.stdout.buffer)
    sys.stdout.buffer.flush()
