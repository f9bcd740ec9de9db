"""How much of the machine this process may use, in a container or a Slurm job too.

The libraries that know of control groups look only at the topmost one, or take long to import.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of all above them, since each one's limit holds."""
    groups: dict[str, Path] = {}  # By controller. Version 2 has one group for all, under an empty name.
    for line in _lines(_PROCESS / "cgroup"):
        _, names, path = line.split(":", 2)
        groups |= dict.fromkeys(names.split(","), Path(path))
    for line in _lines(_PROCESS / "mountinfo"):
        if " - cgroup" not in line:
            continue
        _, _, _, top, mount, *_, version, _, options = line.split(" ")
        group = None
        if version == "cgroup2":
            group = groups.get("")
        elif controller in options.split(","):
            group = groups.get(controller)
        if group:
            below = group.relative_to(top) if group.is_relative_to(top) else Path()
            yield from (mount / folder for folder in (below, *below.parents))


def _numbers(*paths: Path) -> list[int]:
    """The limits in some files. Where there is none, they hold `max` or -1."""
    return [int(word) for path in paths for line in _lines(path) for word in line.split() if word.isdecimal()]


def _slurm(name: str) -> int:
    """Not every cluster holds its jobs to their share by control groups. This gives 0 if no share is stated."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _installed_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX, which starts with its own size.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    with suppress(ValueError, OSError):
        return max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), 0)
    return 0


@cache
def memory_limit() -> int | None:
    """In bytes."""
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    limits = [_installed_memory(), megabytes << 20]
    for group in _groups("memory"):
        limits += _numbers(group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes")
    return min(filter(None, limits), default=None)


@cache
def core_limit() -> int | None:
    """How many cores' worth of time the process gets, rounded up."""
    limits = [_slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")]
    for group in _groups("cpu"):
        times = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(times) == 2:
            limits.append(math.ceil(times[0] / times[1]))
    return min(filter(None, limits), default=None)
