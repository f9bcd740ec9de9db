"""An installation without its kernels, and the names at the native boundary."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import poolcli
from poolcli.engine import backend

ROOT = Path(__file__).parents[2]
needs_kernels = pytest.mark.skipif(backend.available() == ("numpy",), reason="the kernels are not built")


def run_in(folder, *words, **variables):
    environment = {name: value for name, value in os.environ.items() if name != backend.VARIABLE} | variables
    return subprocess.run([sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def unbuilt(tmp_path):
    shutil.copytree(Path(poolcli.__file__).parent, tmp_path / "poolcli", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    np.save(tmp_path / "x.npy", np.arange(4, dtype=np.uint8).reshape(2, 2))
    return tmp_path


def test_kernels_that_do_not_load_are_said_and_the_job_is_done(unbuilt):
    call = "-m poolcli max x.npy -k 2 -o y.npy --overwrite".split()
    assert "warning" not in run_in(unbuilt, *call).stderr
    assert "not built" in run_in(unbuilt, "-m", "poolcli", "--version").stdout

    suffix = importlib.machinery.EXTENSION_SUFFIXES[-1]
    (unbuilt / f"poolcli/engine/native/_baseline{suffix}").write_bytes(b"damaged")
    done = run_in(unbuilt, *call)
    assert done.returncode == 0
    assert done.stderr.count("warning: the C++ kernels were built but do not load") == 1
    assert np.load(unbuilt / "y.npy").tolist() == [[3]]
    assert "warning" not in run_in(unbuilt, *call, POOLCLI_ENGINE="numpy").stderr


@needs_kernels
def test_a_kernel_names_the_argument_that_it_lacks():
    native = importlib.import_module("poolcli.engine.native._baseline")
    with pytest.raises(TypeError, match="output is missing"):
        native.fold(input=np.zeros(1))
    with pytest.raises(TypeError, match="by name"):
        native.fold(np.zeros(1))


@needs_kernels
def test_a_build_fails_if_the_compiler_works_and_a_kernel_does_not_compile(unbuilt):
    pytest.importorskip("setuptools")
    shutil.copy(ROOT / "setup.py", unbuilt)
    for source in (ROOT / "poolcli/engine/native").glob("*.cpp"):
        (unbuilt / source.relative_to(ROOT)).write_text("#error broken\n")
    build = ("setup.py", "build_ext")
    failed = run_in(unbuilt, *build)
    assert failed.returncode != 0
    assert "POOLCLI_ENGINE=numpy" in failed.stderr
    assert run_in(unbuilt, *build, POOLCLI_ENGINE="numpy").returncode == 0
    assert run_in(unbuilt, *build, CC="absent", CXX="absent").returncode == 0
