"""The docs' examples, and the direction of imports."""

import ast
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest

from poolcli.cli.app import COMMANDS
from poolcli.planning.operations import OPERATIONS

from support import COMMAND, ROOT, pooled, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAY_IMPORT = {
    "geometry": set(),
    "engine": {"geometry"},
    "formats": {"geometry"},
    "jobs": {"geometry", "engine", "formats"},
    "porting": {"geometry", "engine"},
    "checking": {"geometry", "engine", "formats", "jobs"},
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    """Each line that is shown under a command must be in its output, up to any `...`."""
    shutil.copytree(ROOT / "samples", "samples")
    text = page.read_text()
    for kind, block in re.findall(r"```(console|python)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(block, {})
        for command, shown in re.findall(r"^\$ poolcli (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            if " | " in command:
                subprocess.run(f"poolcli {command}".replace("poolcli", COMMAND[0]), shell=True, check=True)
                continue
            done = run(command.partition("  # ")[0])
            assert done.status == shown.startswith("failed"), (command, done.err)
            assert all(line.removesuffix("...") in done.out for line in shown.splitlines()), done.out
    for target, section in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not section or f"# {section.replace('-', ' ')}\n" in path.read_text().lower(), section


def test_the_table_of_differences():
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \| (.*) \|$", (ROOT / "docs/frameworks.md").read_text(), re.MULTILINE)
    assert len(rows) > 5
    for values, call, results in rows:
        np.save("a.npy", np.array([values.split()], np.float32))
        for names, want in re.findall(r"([\w, ]+): `(.*?)`", results):
            for name in names.split(","):
                got = pooled(f"{call} a.npy --like {name}").ravel()
                np.testing.assert_allclose(got, np.array(want.split(), np.float32), atol=1e-3, strict=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_are_correct_calls(name):
    for example in COMMANDS[name].examples:
        done = run(f"{name} {example}")
        assert done.status == 0 or "no such file" in done.err, (example, done.err)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_text_or_a_switch(name):
    """The app hands values on unconverted, so an option of another type would get a string."""
    for owner in (COMMANDS[name].function, *COMMANDS[name].groups):
        kinds = {kind for key, kind in get_type_hints(owner).items() if key not in ("context", "return")}
        assert kinds <= {str, str | None, bool, bool | None, list[str], list[str] | None}


def imported_by(path):
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join([*base, *filter(None, [node.module]), alias.name]) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    paths = list(Path(ROOT, "poolcli", folder).rglob("*.py"))
    names = {name for path in paths for name in imported_by(path)}
    own = {name.split(".")[1] for name in names if name.startswith("poolcli.")}
    assert folder in own
    assert own <= {folder, "__version__", *MAY_IMPORT[folder]}
    outside = {name.split(".")[0] for name in names}
    assert not outside & {"rich", "typer", *(["numpy"] if folder == "geometry" else [])}
    assert not any(re.search(r"\bprint\(", path.read_text()) for path in paths)


def test_only_the_table_of_operations_knows_their_names():
    """Code that compared a name would give a new operation a silent default."""
    for path in Path(ROOT, "poolcli").rglob("*.py"):
        for comparison in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Compare)):
            words = {node.value for node in ast.walk(comparison) if isinstance(node, ast.Constant)}
            assert not words & set(OPERATIONS), f"{path}:{comparison.lineno}"


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_runs(name):
    np.save("a.npy", np.ones((4, 4), np.float32))
    assert pooled(f"{name} a.npy -k 2", *["--percent=9"] * ("percent" in OPERATIONS[name].own_flags)).shape == (2, 2)
