"""Clocks, memory gauges, inputs and tables for all sections. Linux only."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

THREADS = 2
POOLCLI = str(Path(sys.executable).with_name("poolcli"))
SAMPLES = Path(__file__).resolve().parents[1] / "samples"
# A child's peak memory starts at its parent's, so a small process launches each command.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1], shell=True, check=True, stdout=subprocess.DEVNULL)
print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000]))
"""


def best_times(calls: Mapping[str, Callable[[], object]], rounds: int = 3, seconds: float = 0.25) -> dict[str, float]:
    """The least time of each call. They take turns, so that a noisy moment hits them all."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1 * (len(calls) > 1))  # The last one's threads may still be spinning.
            deadline = time.perf_counter() + seconds
            while (start := time.perf_counter()) < deadline:
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def _status(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def added_megabytes(call: Callable[[], object]) -> float:
    """How far a call raises this process's resident memory, its result included."""
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


def launch(line: str, folder: Path) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a shell command."""
    done = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, line], cwd=folder, check=True, stdout=subprocess.PIPE)
    return tuple(json.loads(done.stdout))


def read_once(array: np.ndarray) -> None:
    """One pass over the input on both threads: the floor for any pooling."""
    from poolcli.engine.threads import run_all

    run_all(np.max, np.array_split(array.reshape(-1).view(np.uint8), THREADS), THREADS)


def noise(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.standard_normal(shape, np.float32).astype(dtype)
    return random.integers(0, 2 if dtype == "bool" else min(np.iinfo(dtype).max, 2**40), shape, dtype)


def photograph(width: int, height: int, seed: int = 0) -> np.ndarray:
    """A sample photograph, enlarged, with a sensor's grain."""
    picture = Image.open(sorted((SAMPLES / "photos").iterdir())[seed % 2]).resize(
        (width, height), Image.Resampling.BICUBIC
    )
    grain = np.random.default_rng(seed).integers(-4, 5, (height, width, 3), np.int16)
    return (np.asarray(picture) + grain).clip(0, 255).astype(np.uint8)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.{0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 2 if seconds >= 0.0001 else 3}f}"
