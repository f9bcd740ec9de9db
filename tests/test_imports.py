"""Which module may import which, and that importing changes nothing."""

import ast
import graphlib
import re
import subprocess
import sys
from importlib import import_module

import pytest

from poolcli.formats.catalog import ROWS
from poolcli.formats.containers import PyramidCodec
from poolcli.formats.protocol import Codec, codec_of

from support import ROOT

MAY_IMPORT = {
    "base": "",
    "planning": "base",
    "engine": "base planning",
    "formats": "base planning",
    "boxes": "base planning formats",
    "jobs": "base planning engine formats boxes",
    "porting": "base planning engine formats",
    "verify": "base planning engine formats boxes jobs",
    "api": "base planning engine formats boxes jobs porting verify",
    "cli": "base planning engine formats jobs porting verify api",
}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "poolcli").rglob("*.py")
}


def imported_by(path):
    """Every module that a file imports, also late or only for its types."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ".".join(
                [*(package[: len(package) - node.level + 1] if node.level else ()), *filter(None, [node.module])]
            )
            yield from (f"{base}.{alias.name}" if f"{base}.{alias.name}" in PATHS else base for alias in node.names)


IMPORTS = {name: set(imported_by(path)) - {"poolcli"} for name, path in PATHS.items()}


def test_every_folder_has_a_rule():
    assert {path.parent.name for path in ROOT.glob("poolcli/*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    modules = [name for name in PATHS if name.startswith(f"poolcli.{folder}.")]
    names = {name for module in modules for name in IMPORTS[module]}
    own = {name.split(".")[1] for name in names if name.startswith("poolcli.")}
    assert folder in own
    assert own <= {folder, *MAY_IMPORT[folder].split()}
    outside = {name.split(".")[0] for name in names - {"numpy.typing"}}  # Only type checkers import that.
    assert "numpy" not in outside or folder not in ("base", "planning")
    if folder != "cli":
        assert not outside & {"rich", "typer"}
        assert not [name for name in modules if re.search(r"\bprint\(|sys\.std(out|err)", PATHS[name].read_text())]


def test_no_modules_import_each_other():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("poolcli.formats.protocol") < order.index("poolcli.formats.tiff.codec")


def test_no_subfolders_import_each_other():
    def subfolder(name):
        return PATHS[name].parent if name in PATHS and len(PATHS[name].relative_to(ROOT).parts) == 4 else None

    graph = {}
    for name, imported in IMPORTS.items():
        if own := subfolder(name):
            graph.setdefault(own, set()).update(set(map(subfolder, imported)) - {own, None})
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 10


@pytest.mark.parametrize("kind", ROWS, ids=lambda kind: kind.name)
def test_the_catalog_names_real_codecs(kind):
    assert isinstance(codec_of(kind), Codec)
    assert not kind.pyramids or isinstance(import_module(f"poolcli.formats.{kind.pyramids}").CODEC, PyramidCodec)


def test_neither_imports_nor_calls_change_the_process():
    script = f"""
import gc, importlib, logging, os, signal, warnings
import imagecodecs, numpy, tifffile, zarr
from PIL import Image

def state():
    loggers = [(logger.level, logger.disabled) for logger in map(logging.getLogger, ("", "tifffile", "imagecodecs"))]
    process = dict(os.environ), gc.get_threshold(), signal.getsignal(signal.SIGTERM)
    return Image.MAX_IMAGE_PIXELS, list(warnings.filters), loggers, process, numpy.geterr()

Image.MAX_IMAGE_PIXELS = 100
before = state()
for name in {[name for name in PATHS if "__main__" not in name]}:
    importlib.import_module(name)
assert state() == before
import poolcli
for folder, kind in (("photos", "png"), ("stacks", "zarr")):
    poolcli.files.pool({str(ROOT / "samples")!r} + "/" + folder, "avg", 2, format=kind)
assert state() == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
