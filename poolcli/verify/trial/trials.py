"""Running a user's program on test vectors."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, listed
from ...base.serial import Inlining, inline
from ...formats.arrays.memory import ArraySource
from ...formats.description import Description
from ...formats.header import Header
from ...formats.protocol import ReadOptions
from ...jobs.files.outputs import IfExists
from ...jobs.files.staging import scratch_folder
from ..check.guesses import Case, Guess
from ..check.operands import KernelOutput
from ..check.verdict import Verdict, judge
from . import vector_files
from .vectors import Vector

_FIELD = re.compile(r"\{(input|output|[A-Z]{1,2})\}")
_LAST_WORDS = 400  # Bytes.
_ENOUGH_VALUES = 50  # With fewer values than this, a cause may fit by chance.


class Program(NamedTuple):
    words: Sequence[str]
    suffix: str
    timeout: float
    rtol: float | None
    atol: float | None

    def output_in(self, folder: Path) -> Path:
        return folder / f"output.{self.suffix}"


@dataclass(frozen=True, kw_only=True)
class Failure(Inlining):
    name: str
    purpose: str
    input_shape: Sequence[int]
    ok: bool = False
    error: str | None = None  # Why there is no output to judge.
    said: str | None = None  # The end of what the program printed, in that case.
    kept: str | None = None  # The folder that has the case.
    verdict: Verdict | None = inline()

    @property
    def is_inconclusive(self) -> bool:
        """Whether the output is not shown to be wrong, but rounding could hide it if it were."""
        return self.verdict is not None and not self.verdict.conclusive


@dataclass(frozen=True, kw_only=True)
class Trial:
    ok: bool
    conclusive: bool = True
    cases: int  # Those that were run.
    failed: Failure | None = None
    open_shapes: Sequence[Sequence[int]] = ()  # The shapes of which no case gave a sharp verdict.

    def __bool__(self) -> bool:
        return self.ok


def _filled(words: Sequence[str], vector: Vector, input_path: Path, output_path: Path) -> list[str]:
    """The command with its fields filled in for one case."""
    plan = vector.plan
    fields = {"input": str(input_path), "output": str(output_path)}
    fields |= {letter: str(size) for letter, size in zip(plan.layout, plan.shape, strict=True)}
    fields |= {f"O{letter}": str(size) for letter, size in zip(plan.out_layout, plan.out_shape, strict=True)}
    unknown = [name for word in words for name in _FIELD.findall(word) if name not in fields]
    if unknown:
        choices = listed(f"{{{name}}}" for name in fields)
        raise UsageError(f"the command has no field {{{unknown[0]}}}", f"use {choices}")
    return [_FIELD.sub(lambda match: fields[match[1]], word) for word in words]


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End a program and, where the system can, its children."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    process.wait()


def _run(words: Sequence[str], timeout: float, log: Path) -> str | None:
    """Run a program, and say what went wrong, if anything. It gets a session, so that its children can be stopped."""
    with log.open("wb") as file:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        except OSError as error:
            raise PoolError(
                f"{words[0]} cannot be run: {error.strerror}", "for a program in this folder, write ./ before it"
            ) from None
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"the program took longer than the --timeout of {timeout:g} s"
    finally:
        _stop(process)
    if status < 0:
        return f"the program crashed: {signal.strsignal(-status)}"
    return f"the program ended with status {status}" if status else None


def _last_words(log: Path) -> str | None:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LAST_WORDS, 0))
        return file.read().decode(errors="replace").strip() or None


def _verdict(program: Program, vector: Vector, output_path: Path) -> Verdict:
    meta = Description(is_bfloat16=vector.plan.from_bfloat16)
    source = ArraySource(Header(vector.input.shape, vector.input.dtype.name, meta=meta), vector.input)
    case = Case(source, KernelOutput.at(output_path, ReadOptions()), rtol=program.rtol, atol=program.atol)
    verdict, _ = judge(Guess(case, vector.plan.settings))
    return verdict


def _failure(program: Program, vector: Vector, folder: Path) -> Failure | None:
    """Run the program on one case. The answer is None if it passes."""
    input_path = folder / f"input.{program.suffix}"
    output_path = program.output_in(folder)
    log = folder / "log"
    output_path.unlink(missing_ok=True)
    vector_files.write(input_path, program.suffix, vector, vector_files.Part.INPUT)
    error = _run(_filled(program.words, vector, input_path, output_path), program.timeout, log)
    failure = Failure(name=vector.name, purpose=vector.purpose, input_shape=vector.input.shape)
    if error or not output_path.is_file():
        return replace(failure, error=error or "the program wrote no output", said=_last_words(log))
    try:
        verdict = _verdict(program, vector, output_path)
    except PoolError as damage:
        return replace(failure, error=f"the output cannot be read: {damage.lines[0]}")
    return None if verdict.ok else replace(failure, verdict=verdict)


def _with_sure_causes(failure: Failure, program: Program, later: Sequence[Vector], folder: Path) -> Failure:
    """A tiny case keeps only those causes that a larger one confirms, or else takes over the larger one's."""
    if failure.verdict is None or failure.verdict.values >= _ENOUGH_VALUES:
        return failure
    for vector in later:
        if vector.expected.size < _ENOUGH_VALUES:
            continue
        larger = _failure(program, vector, folder)
        if larger is None or larger.is_inconclusive:
            continue
        if larger.verdict is None:
            break
        confirmed = [cause for cause in failure.verdict.causes if cause in larger.verdict.causes]
        causes = confirmed or [f"in {vector.name}, {cause}" for cause in larger.verdict.causes]
        return replace(failure, verdict=replace(failure.verdict, causes=causes))
    return failure


def try_on(program: Program, vectors: Sequence[Vector], keep: Path | None, if_exists: IfExists) -> Trial:
    """A program passes if it fails no case, and has a sharp verdict for each shape."""
    proven_shapes = set()
    doubted_shapes = []
    with scratch_folder() as scratch:
        for count, vector in enumerate(vectors, 1):
            failure = _failure(program, vector, scratch)
            if failure is None:
                if vector.is_finite and vector.expected.any():  # Zeros and NaN prove nothing.
                    proven_shapes.add(vector.input.shape)
            elif failure.is_inconclusive:
                doubted_shapes.append(vector.input.shape)
            else:
                if keep:
                    output_path = program.output_in(scratch)
                    output = output_path.read_bytes() if output_path.is_file() else None
                    vector_files.save([vector], keep, program.suffix, if_exists, output)
                    failure = replace(failure, kept=str(keep))
                failure = _with_sure_causes(failure, program, vectors[count:], scratch)
                return Trial(ok=False, cases=count, failed=failure)
    open_shapes = [shape for shape in dict.fromkeys(doubted_shapes) if shape not in proven_shapes]
    return Trial(ok=not open_shapes, conclusive=not open_shapes, cases=len(vectors), open_shapes=open_shapes)
