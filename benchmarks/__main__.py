"""Check that results agree, time poolcli beside each peer on two threads, and print Markdown tables."""

import argparse
import compileall
import importlib
import os
import platform
import re
from pathlib import Path

SECTIONS = ("drawn", "kernels", "commands", "pyramids", "science", "cliffs", "scaling", "large")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--only", default="", help="keep the rows whose group or name contains this")
    parser.add_argument("--seed", type=int, default=1, help="what the section drawn draws its rows with")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Every peer and child gets the same two cores.

    import poolcli
    from poolcli.engine import backend

    compileall.compile_dir(poolcli.__path__[0], quiet=1)  # As an install does.

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cpu[1] if cpu else platform.machine()}, Python {platform.python_version()}, engine {backend.current()}")
    for name in arguments.sections or SECTIONS:
        section = importlib.import_module(f"benchmarks.{name}")
        if name == "drawn":
            section.run(arguments.only, arguments.seed)
        else:
            section.run(arguments.only)


main()
