"""Builds the C++ kernels. Without a compiler for them, poolcli installs and runs on NumPy."""

import os
import subprocess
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
WINDOWS_PYTHON = os.environ.get("POOLCLI_WINDOWS_PYTHON")  # The folder of one, to build for it on another system.
PLATFORM = "win-amd64" if WINDOWS_PYTHON else sysconfig.get_platform()
if PLATFORM.endswith(("x86_64", "amd64")) and sys.maxsize > 2**32:
    AVX2 = ["-mavx2", "-mfma", "-mf16c"]
    MODULES = {  # The slowest to compile come first, so that two cores finish together.
        "avx2_folds": AVX2,
        "baseline": ["-O1"],  # Few processors since 2013 need it, and this shortens the time to compile it.
        "avx2": AVX2,
    }
else:
    MODULES = {"baseline": []}
SANITIZE = os.environ.get("POOLCLI_SANITIZE")  # Such as `address,undefined` or `thread`.
SANITIZERS = ["-O0", f"-fsanitize={SANITIZE}", "-fno-sanitize-recover=all"] if SANITIZE else []
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
MACROS = [("Py_LIMITED_API", "0x030B0000")] if HAS_STABLE_ABI else []
MINGW = "x86_64-w64-mingw32-g++"
PROBE = """#include <Python.h>
#include <optional>
#include <thread>
std::optional<std::thread> helper;
int lanes __attribute__((vector_size(16)));
"""


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = min(len(MODULES), os.cpu_count() or 1)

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
        """Whether a module can be built that has Python's headers, C++17, threads and GCC's vector types."""
        with TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(PROBE)
            try:
                self.build_probe(str(source), folder)
            except Exception:  # Each way to lack a compiler has its own.
                return False
        return True

    def build_probe(self, source, folder):
        objects = self.compiler.compile([source], folder, extra_postargs=FLAGS)
        self.compiler.link_shared_object(objects, "probe", folder, target_lang="c++")


class BuildWithMinGW(BuildKernels):
    """MSVC lacks the vector types. The same command serves on Windows and for it, which setuptools' own does not."""

    def get_ext_filename(self, name):
        return os.path.join(*name.split(".")) + ".pyd"

    def build_extension(self, extension):
        module = self.get_ext_fullpath(extension.name)
        changed = max(map(os.path.getmtime, [*extension.sources, *extension.depends]))
        if self.force or not os.path.exists(module) or os.path.getmtime(module) <= changed:
            self.mkpath(os.path.dirname(module))
            self.compile(extension.sources, module, extension.extra_compile_args)

    def build_probe(self, source, folder):
        self.compile([source], os.path.join(folder, "probe.pyd"), FLAGS)

    def compile(self, sources, module, flags):
        python = Path(WINDOWS_PYTHON or sys.base_prefix)
        macros = ["-DMS_WIN64", *(f"-D{name}={value}" for name, value in MACROS)]
        aligning = "-Wa,-muse-unaligned-vector-move"  # On Windows, GCC does not align the stack for AVX.
        linking = ["-shared", "-static", "-s", python / "python3.dll", "-o", module]
        subprocess.run([MINGW, *flags, aligning, *macros, f"-I{python / 'include'}", *sources, *linking], check=True)


setup(
    ext_modules=[
        Extension(
            f"poolcli.engine.native._{name}",
            [f"{NATIVE}/{name}.cpp"],
            depends=["setup.py", *sorted(glob(f"{NATIVE}/*.hpp"))],
            extra_compile_args=[*FLAGS, *flags, *SANITIZERS],
            extra_link_args=["-pthread", *SANITIZERS],
            define_macros=MACROS,
            py_limited_api=HAS_STABLE_ABI,
        )
        for name, flags in MODULES.items()
    ],
    cmdclass={"build_ext": BuildWithMinGW if PLATFORM == "win-amd64" and HAS_STABLE_ABI else BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
