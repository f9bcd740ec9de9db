"""Builds the C++ kernels. Without a compiler for them, poolcli installs and runs on NumPy."""

import os
import sys
import sysconfig
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

NATIVE = "poolcli/engine/native"
FLAGS = ["-std=c++17", "-O2", "-g0", "-pthread", "-fno-tree-vectorize", "-fvisibility=hidden", "-Wno-psabi"]
if sysconfig.get_platform().endswith("x86_64") and sys.maxsize > 2**32:
    INSTRUCTION_SETS = {
        "avx2": ["-mavx2", "-mfma", "-mf16c"],
        "baseline": ["-O1"],  # Only processors from before 2013 run it, and this halves the time to compile it.
        "avx512": ["-mavx2", "-mfma", "-mavx512bw", "-mavx512vl"],
    }
else:
    INSTRUCTION_SETS = {"baseline": []}
SANITIZERS = (
    ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if os.environ.get("POOLCLI_SANITIZE") else []
)
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = min(len(INSTRUCTION_SETS), os.cpu_count() or 1)

    def build_extensions(self):
        if os.environ.get("POOLCLI_ENGINE") == "numpy" or not self.has_compiler():
            self.warn("the kernels are not built, so poolcli will run on NumPy")
            self.extensions = []
            return
        try:
            super().build_extensions()
        except Exception as error:
            # pip hides the warnings of a build that succeeds, so only a failure is heard.
            raise CompileError(f"{error}\nSet POOLCLI_ENGINE=numpy to install without the C++ kernels.") from error

    def has_compiler(self):
        """Whether a module can be built that has Python's headers, C++17 and the vector types of GCC and Clang."""
        with TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text("#include <Python.h>\n#include <optional>\nint v __attribute__((vector_size(16)));\n")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=FLAGS)
                self.compiler.link_shared_object(objects, "probe", folder, target_lang="c++")
            except Exception:  # Each way to lack a compiler has its own.
                return False
        return True


setup(
    ext_modules=[
        Extension(
            f"poolcli.engine.native._{name}",
            [f"{NATIVE}/{name}.cpp"],
            depends=sorted(glob(f"{NATIVE}/*.hpp")),
            extra_compile_args=[*FLAGS, *flags, *SANITIZERS],
            extra_link_args=["-pthread", *SANITIZERS],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if HAS_STABLE_ABI else [],
            py_limited_api=HAS_STABLE_ABI,
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
