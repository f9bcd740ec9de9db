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
from ...formats.protocol import UNLIMITED, ReadOptions
from ...jobs.files.outputs import IfExists
from ...jobs.files.staging import scratch_folder
from ..check.guesses import Case, Guess
from ..check.operands import Found
from ..check.verdict import Verdict, judge
from . import vector_files
from .vectors import Vector

_FIELD = re.compile(r"\{(input|output|[A-Z]{1,2})\}")
_LAST_WORDS = 400  # Bytes.
_TELLING = 50  # With fewer values than this, a cause may fit by chance.


class Program(NamedTuple):
    words: Sequence[str]
    suffix: str
    timeout: float
    rtol: float | None
    atol: float | None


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
    def is_open(self) -> bool:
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


def _filled(words: Sequence[str], vector: Vector, given: Path, made: Path) -> list[str]:
    plan = vector.plan
    fields = {"input": str(given), "output": str(made), **dict(zip(plan.layout, map(str, plan.shape), strict=True))}
    fields |= {f"O{letter}": str(size) for letter, size in zip(plan.out_layout, plan.out_shape, strict=True)}
    if unknown := [name for word in words for name in _FIELD.findall(word) if name not in fields]:
        raise UsageError(
            f"the command has no field {{{unknown[0]}}}", f"use {listed(f'{{{name}}}' for name in fields)}"
        )
    return [_FIELD.sub(lambda found: fields[found[1]], word) for word in words]


def _run(words: Sequence[str], timeout: float, log: Path) -> str | None:
    """What went wrong, if anything did. The program gets a session of its own, so that its children can be stopped."""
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
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        process.wait()
    if status < 0:
        return f"the program crashed: {signal.strsignal(-status)}"
    return f"the program ended with status {status}" if status else None


def _failure(program: Program, vector: Vector, folder: Path) -> Failure | None:
    given, made, log = folder / f"input.{program.suffix}", folder / f"output.{program.suffix}", folder / "log"
    made.unlink(missing_ok=True)
    vector_files.write(given, program.suffix, vector, "input")
    error = _run(_filled(program.words, vector, given, made), program.timeout, log)
    failure = Failure(name=vector.name, purpose=vector.purpose, input_shape=vector.input.shape)
    if error or not made.is_file():
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - _LAST_WORDS, 0))
            said = file.read().decode(errors="replace").strip()
        return replace(failure, error=error or "the program wrote no output", said=said or None)
    header = Header(
        vector.input.shape, vector.input.dtype.name, meta=Description(is_bfloat16=vector.plan.from_bfloat16)
    )
    try:
        case = Case(
            ArraySource(header, vector.input),
            Found.at(made, ReadOptions()),
            None,
            program.rtol,
            program.atol,
            UNLIMITED,
            1,
        )
        verdict, _ = judge(Guess(case, vector.plan.settings))
    except PoolError as damage:
        return replace(failure, error=f"the output cannot be read: {damage.lines[0]}")
    return None if verdict.ok else replace(failure, verdict=verdict)


def _explained(failure: Failure, program: Program, later: Sequence[Vector], folder: Path) -> Failure:
    """A tiny case keeps only those causes that a larger one confirms, or else takes over the larger one's."""
    if failure.verdict is None or failure.verdict.values >= _TELLING:
        return failure
    for vector in (vector for vector in later if vector.expected.size >= _TELLING):
        larger = _failure(program, vector, folder)
        if larger and not larger.is_open:
            if larger.verdict is None:
                break
            own, telling = failure.verdict.causes, larger.verdict.causes
            causes = [cause for cause in own if cause in telling] or [f"in {vector.name}, {cause}" for cause in telling]
            return replace(failure, verdict=replace(failure.verdict, causes=causes))
    return failure


def try_on(program: Program, vectors: Sequence[Vector], keep: Path | None, if_exists: IfExists) -> Trial:
    """A program passes if it fails no case, and has a sharp verdict for each shape."""
    proven: set[tuple[int, ...]] = set()
    doubted: dict[tuple[int, ...], None] = {}
    with scratch_folder() as scratch:
        for count, vector in enumerate(vectors, 1):
            failure = _failure(program, vector, scratch)
            if not failure:
                if vector.expected.any():  # Zeros prove nothing.
                    proven.add(vector.input.shape)
            elif not failure.is_open:
                if keep:
                    made = scratch / f"output.{program.suffix}"
                    output = made.read_bytes() if made.is_file() else None
                    vector_files.save([vector], keep, program.suffix, if_exists, output)
                failure = _explained(failure, program, vectors[count:], scratch)
                return Trial(ok=False, cases=count, failed=replace(failure, kept=str(keep) if keep else None))
            else:
                doubted[vector.input.shape] = None
    open_shapes = [shape for shape in doubted if shape not in proven]
    return Trial(ok=not open_shapes, conclusive=not open_shapes, cases=len(vectors), open_shapes=open_shapes)
