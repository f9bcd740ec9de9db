"""Builds the C++ kernels. They are optional: without a compiler, poolcli installs and runs on NumPy."""

import os
import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = "poolcli/engine/native"
FLAGS = ["-std=c++17", "-O2", "-g0", "-fno-tree-vectorize", "-fvisibility=hidden", "-Wno-psabi"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64") and sys.maxsize > 2**32:
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
SANITIZERS = (
    ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if os.environ.get("POOLCLI_SANITIZE") else []
)


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = len(INSTRUCTION_SETS)


setup(
    ext_modules=[
        Extension(
            f"poolcli.engine.native._{name}",
            [f"{NATIVE}/{name}.cpp"],
            depends=sorted(glob(f"{NATIVE}/*.hpp")),
            extra_compile_args=[*FLAGS, *flags, *SANITIZERS],
            extra_link_args=SANITIZERS,
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
