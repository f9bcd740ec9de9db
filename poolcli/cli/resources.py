"""The flags that say how files are read and written, and with how much of the machine."""

from ..engine import backend
from ..engine.threads import usable_cores
from ..formats.protocol import ReadOptions, WriteOptions
from ..geometry import notation
from ..geometry.errors import UsageError
from ..geometry.operations import Operation
from ..jobs.memory import default_budget
from .options import PALETTE_RULES


def thread_count(jobs: str | None) -> int:
    backend.current()  # A wrong POOLCLI_ENGINE is a wrong call, not a failure of each file.
    return notation.integer("--jobs", jobs, least=1) if jobs else usable_cores()


def read_options(op: Operation | None, key: str | None, palette: str | None, max_memory: str | None) -> ReadOptions:
    rule = notation.choice("--palette", palette, PALETTE_RULES) if palette else None
    indices = rule == "index" if rule else op is not None and op.for_labels
    budget = notation.byte_count("--max-memory", max_memory) if max_memory else default_budget()
    return ReadOptions(key, indices, budget, expand=rule == "expand")


def write_options(quality: str | None, budget: int) -> WriteOptions:
    level = notation.integer("--quality", quality, least=1) if quality else None
    if level and level > 100:
        raise UsageError(f"--quality runs from 1 to 100, not to {level}")
    return WriteOptions(level, budget)
