"""Seeded changes to a sound file's header, and a check that each ends in a result or a clear error.

    assert_survives("a.mrc", mutations(Path("a.mrc").read_bytes(), range(1024), "little"))

The calls run in one child process, so that its time and memory can be capped and a signal can be seen.
"""

import os
import pickle
import random
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from support import resource_limits, run

COUNT = max(int(os.environ.get("POOLCLI_EXAMPLES", 200)) // 8, 10)
CPU_SECONDS = 5  # For each call.
MEMORY_BYTES = 200 << 20  # Beyond what the sound file takes.
FILE_BYTES = 64 << 20
SIGNS_OF_A_FAULT = ("Traceback", "fault in poolcli", "not enough memory", "Unable to allocate", "MemoryError")


class Mutation(NamedTuple):
    description: str
    content: bytes


def _change_byte(draw, sound, header):
    place, value = draw.choice(header), draw.choice([0, 0x7F, 0xFF, draw.randrange(256)])
    return Mutation(f"byte {place} set to {value}", sound[:place] + bytes([value]) + sound[place + 1 :])


def _cut(draw, sound, header):
    length = draw.choice(draw.choice([header, range(len(sound))]))
    return Mutation(f"cut to {length} bytes", sound[:length])


def _change_binary_number(draw, sound, header, byte_order):
    width = draw.choice([2, 4, 4, 8])
    # Half of the changes go to the last digit of a number that is not 0, since sizes and offsets are among those.
    digits = [place for place in header if sound[place]]
    if digits and draw.random() < 0.5:
        place = max(draw.choice(digits) - (width - 1 if byte_order == "big" else 0), header.start)
    else:
        place = draw.choice(header[:: min(width, 4)])
    value = draw.choice([0, -1, 2 ** (8 * width - 1) - 1, 2 ** (8 * width - 2), 2 ** (6 * width)])
    number = value.to_bytes(width, byte_order, signed=True)
    return Mutation(f"{width} bytes at {place} set to {value}", sound[:place] + number + sound[place + width :])


def _change_written_number(draw, sound, header):
    """Blanks before the number make room for it, so that fields of a fixed width keep their places."""
    numbers = re.compile(rb" *(-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)").finditer(sound, header.start, header.stop)
    number = draw.choice(list(numbers))
    value = draw.choice([0, -1, 30_000, 10**7, 2**31, 10**12, 10**30])
    separator = " " if number[0].startswith(b" ") else ""
    text = f"{separator}{value}".encode().rjust(len(number[0]) if separator else 0)
    description = f"the number {number[1].decode()} at {number.start(1)} set to {value}"
    return Mutation(description, sound[: number.start()] + text + sound[number.end() :])


def mutations(sound, header, numbers, pack=bytes, count=COUNT, seed=0):
    """Changes to the bytes of `sound` in the range `header`, whose numbers are "little", "big" or "text".

    `pack` makes the file from the changed bytes. It can mend a checksum or a length, or compress them.
    """
    draw, drawn = random.Random(seed), []
    for _ in range(count):
        share = draw.random()
        if share < 0.1:
            mutation = _cut(draw, sound, header)
        elif share < 0.35:
            mutation = _change_byte(draw, sound, header)
        elif numbers == "text":
            mutation = _change_written_number(draw, sound, header)
        else:
            mutation = _change_binary_number(draw, sound, header, numbers)
        drawn.append(mutation._replace(content=pack(mutation.content)))
    return drawn


def assert_survives(path, changes, source=None, result=None):
    """Put each mutation in place of the sound file at `path`, and run `info` and `max -k 2` on it.

    `source` is the input, if `path` is only a part of it. The `result` has the input's suffix unless it is named.
    """
    resource_limits()
    source = Path(source or path)
    sound = Mutation("no change", Path(path).read_bytes())
    faults, waiting = [], list(changes)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        output = Path(folder, "results", result or source.name)
        calls = [["info", source], ["max", source, "-k", "2", "-o", output]]
        log = Path(folder, "log")
        while waiting:
            order = pickle.dumps((Path(path), [tuple(change) for change in (sound, *waiting)], calls, log))
            child = subprocess.run([sys.executable, __file__], input=order, capture_output=True)
            Path(path).write_bytes(sound.content)
            verdicts = log.read_text("utf-8").split("\0")[:-1] if log.exists() else []
            assert verdicts[:1] == [""], f"the sound file failed: {verdicts[:1]} {child.stderr.decode()}"
            if child.returncode:
                verdicts.append(f"the process ended with status {child.returncode}: {child.stderr[-500:]}")
            judged = list(zip(waiting, verdicts[1:], strict=False))
            faults += [f"{change.description}: {verdict}" for change, verdict in judged if verdict]
            waiting = waiting[len(judged) :]
    assert not faults, f"{len(faults)} of {len(changes)} mutations of {path} failed:\n" + "\n".join(faults)


def _cap(resource, limit, value):
    resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))


def _peak_bytes(resource):
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _cap_memory(resource):
    """A huge array that is never filled does not show in the peak, so Linux is asked to refuse it."""
    if sys.platform == "linux":
        kilobytes = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        _cap(resource, resource.RLIMIT_DATA, int(kilobytes) * 1024 + 2 * MEMORY_BYTES)


def _fault_of(call, must_succeed):
    """What is wrong with the way that a call ends, or an empty text."""
    try:
        done = run("", *call)
    except Exception:
        return f"{call[0]} raised {traceback.format_exc(-3)}"
    said = done.out + done.err
    is_clear = done.status == 0 or (done.status in (1, 2) and done.err.strip() and not must_succeed)
    if not is_clear or any(sign in said for sign in SIGNS_OF_A_FAULT):
        return f"{call[0]} ended with status {done.status}: {said[-500:]}"
    return ""


def _serve(path, changes, calls, log):
    """The child's work. The first change is the sound file, which loads the libraries before the caps hold."""
    resource = resource_limits()
    results = calls[-1][-1].parent
    _cap(resource, resource.RLIMIT_CORE, 0)
    _cap(resource, resource.RLIMIT_FSIZE, FILE_BYTES)
    with log.open("w", encoding="utf-8", errors="replace") as verdicts:
        for number, (_, content) in enumerate(changes):
            path.write_bytes(content)
            shutil.rmtree(results, ignore_errors=True)
            results.mkdir()
            peak, fault = _peak_bytes(resource), ""
            for call in calls:
                if number:
                    _cap(resource, resource.RLIMIT_CPU, int(sum(os.times()[:2])) + 1 + CPU_SECONDS)
                fault = fault or _fault_of(call, must_succeed=not number)
            growth = _peak_bytes(resource) - peak
            if not number:
                _cap_memory(resource)
            elif growth > MEMORY_BYTES:
                fault = fault or f"it took {growth >> 20} MB more than the sound file"
            print(fault.replace("\0", ""), end="\0", file=verdicts, flush=True)
            if number and growth > MEMORY_BYTES:
                return  # This peak would hide later ones, so a new child goes on.


if __name__ == "__main__":
    _serve(*pickle.load(sys.stdin.buffer))
