"""The default budget and threads, under control groups that are laid out in a folder."""

import os
from pathlib import Path

import pytest

from poolcli.base import machine
from poolcli.engine.threads import usable_cores
from poolcli.jobs.memory import default_budget

MB = 1 << 20
V2 = "30 20 0:26 {top} groups rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 20 0:27 {top} groups/ram rw - cgroup cgroup rw,memory\n"
    "32 20 0:28 {top} groups/time rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "33 20 0:29 {top} groups/other rw - cgroup cgroup rw,cpuset\n"
)


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(machine, "_PROCESS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    machine.memory_limit.cache_clear(), machine.core_limit.cache_clear()
    yield
    machine.memory_limit.cache_clear(), machine.core_limit.cache_clear()


def lay_out(membership, mounts, files):
    Path("cgroup").write_text(membership)
    Path("mountinfo").write_text(f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}")
    for name, text in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{text}\n")


@pytest.mark.parametrize("limited", [".", "job", "job/step"])
@pytest.mark.parametrize("name", ["memory.max", "memory.high"])
def test_the_tightest_of_nested_groups_counts(limited, name):
    files = {"job/step/memory.max": "max", "job/step/cpu.max": "max 100000", "rival/memory.max": MB}
    files |= {"job/memory.max": 900 * MB, "job/cpu.max": "800000 100000"}
    files |= {f"{limited}/{name}": 200 * MB, f"{limited}/cpu.max": "125000 50000"}
    lay_out("0::/job/step\n", V2.format(top="/"), files)
    assert (default_budget(), usable_cores()) == (100 * MB, 3)


@pytest.mark.parametrize(("top", "own"), [("/", "box/job"), ("/box", "job"), ("/box/job", "."), ("/elsewhere", ".")])
def test_groups_of_the_first_version_under_any_mount(top, own):
    files = {"ram/memory.limit_in_bytes": 2**63 - 4096, "time/cpu.cfs_quota_us": -1, "time/cpu.cfs_period_us": 100000}
    files |= {f"ram/{own}/memory.limit_in_bytes": 200 * MB}
    files |= {f"time/{own}/cpu.cfs_quota_us": 50000, f"time/{own}/cpu.cfs_period_us": 100000}
    lay_out("5:cpuset:/\n4:memory:/box/job\n3:cpu,cpuacct:/box/job\n0::/\n", V1.format(top=top), files)
    assert (default_budget(), usable_cores()) == (100 * MB, 1)


@pytest.mark.parametrize(
    ("share", "cores"),
    [
        ({"MEM_PER_NODE": "200", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2"}, 2),
        ({"MEM_PER_CPU": "50", "CPUS_ON_NODE": "4"}, 4),
        ({"MEM_PER_NODE": "200", "CPUS_ON_NODE": "128", "CPUS_PER_TASK": "many"}, 64),
    ],
)
def test_a_slurm_job_without_groups(monkeypatch, share, cores):
    for name, value in share.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (default_budget(), usable_cores()) == (100 * MB, cores)


def test_without_limits_the_whole_machine_counts(monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert (default_budget(), usable_cores()) == (psutil.virtual_memory().total // 2, 64)
