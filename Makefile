# Each target sets up the environment that it needs, in a .venv folder.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard poolcli/engine/native/*.[ch]pp)
PEERS = torch torchvision onnxruntime onnxscript tensorflow ai-edge-litert tflite openvino opencv-python-headless tinybrain acquire-zarr tensorstore pyvips pyvips-binary SimpleITK scikit-image bottleneck numbagg

KERNEL_TESTS = $(addprefix tests/engine/test_,windows.py kernels.py layers.py running.py roi.py) tests/planning/test_frameworks.py
NATIVE = poolcli/engine/native
# The packages of some extras, or the plain `dependencies`. Installing those by name does not compile the kernels again.
extras = $$($(or $(2),$(BIN))/python -c 'import sys, tomllib; \
	project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(package for name in sys.argv[1:] for package in (project | project["optional-dependencies"])[name]))' $(1))

WINDOWS = .venv-windows/python
# Under Wine, Python does not start if a standard stream is a file, so they all are pipes.
# The plugins of netCDF4's wheel do not load there, and after some thousand attempts the process aborts.
WINE = WINEPREFIX="$(CURDIR)/.venv-windows/wine" WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml=' \
	HDF5_PLUGIN_PATH=none bash -o pipefail -c ': | wine "$$@" 2>&1 | cat' wine
WINDOWS_TESTS = $(KERNEL_TESTS) tests/formats tests/jobs/files tests/jobs/roi tests/jobs/test_batches.py tests/base tests/cli
WHEEL_PIP = .venv-wheels/bin/pip -q --disable-pip-version-check
WINDOWS_PIP = $(WHEEL_PIP) install --target $(WINDOWS)/Lib/site-packages --upgrade --no-compile \
	--platform win_amd64 --python-version 3.11 --only-binary :all:
# The build folders keep the kernels from one wheel to the next, but would also keep modules that are gone.
CLEAR_BUILD = mkdir -p build && find build -path 'build/lib.*.py' -delete
PHOTO = avg samples/photos/coffee.jpg -k 2 --overwrite -o

.PHONY: demo test test-quick format lint lint-clang test-frameworks test-lowest test-arm sanitize sanitize-memory sanitize-threads bench
.PHONY: wheels wheel-linux wheel-windows test-windows

demo: $(VENV)/.run
	$(BIN)/poolcli max samples/stacks/cells.ome.tif -k 4 -o pooled/cells.ome.tif --preview pooled/preview.png --overwrite

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto $(ARGS)

# With a prime step, the sample does not keep to one engine or dtype.
test-quick: $(VENV)/.test
	POOLCLI_EXAMPLES=25 $(BIN)/pytest -q -n auto --every 11 $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict poolcli

format: $(VENV)/.test
	$(BIN)/ruff check -q --fix-only .
	$(BIN)/ruff format -q .
	$(BIN)/clang-format -i $(NATIVE)/*.[ch]pp

lint-clang: | $(BIN)/python
	for source in $(NATIVE)/*.cpp; do \
		clang++ -std=c++17 -fsyntax-only -Wall -Werror -Wno-psabi -mavx2 -mfma -mf16c $$source \
			-I"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" || exit 1; \
	done

test-frameworks: .venv-peers/.installed
	.venv-peers/bin/pytest -q -m frameworks $(ARGS)

bench: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks $(ARGS)

# The oldest release of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q ".[all,test]" $$(grep -oE '"[A-Za-z0-9-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | grep -v setuptools | sed 's/>=/==/' | sort -u)
	.venv-lowest/bin/pytest -q -n auto $(ARGS)

# The kernel tests on builds with AddressSanitizer and UBSan, and with ThreadSanitizer. Needs GCC on Linux.
sanitize: sanitize-memory sanitize-threads

define build_sanitized
	$(PYTHON) -m venv --clear .venv-sanitize
	rm -rf build
	POOLCLI_SANITIZE=$(1) .venv-sanitize/bin/pip install -q ".[test]"
	rm -rf build
	ldd .venv-sanitize/lib/*/site-packages/$(NATIVE)/_baseline*.so | grep $(2)
endef
preload = LD_PRELOAD="$$(g++ -print-file-name=$(1).so) $$(g++ -print-file-name=libstdc++.so)"
MEMORY_SANITIZERS = address,undefined

sanitize-memory:
	$(call build_sanitized,$(MEMORY_SANITIZERS),libasan)
	$(call preload,libasan) ASAN_OPTIONS=detect_leaks=0 .venv-sanitize/bin/pytest -q -n auto -s -k 'not numpy' $(KERNEL_TESTS)

sanitize-threads:
	$(call build_sanitized,thread,libtsan)
	$(call preload,libtsan) TSAN_OPTIONS=halt_on_error=1 .venv-sanitize/bin/python .venv-sanitize/bin/pytest -q -s \
		-k 'not numpy and (threads or long_rows)' tests/engine/test_kernels.py

# The kernel tests on an emulated 64-bit Arm. Needs micromamba, and Debian's qemu-user and g++-aarch64-linux-gnu.
test-arm: .venv-arm/bin/python
	rm -rf build/arm && mkdir -p build/arm
	cp -r poolcli tests samples pyproject.toml build/arm && rm -f build/arm/$(NATIVE)/*.so
	aarch64-linux-gnu-g++ -std=c++17 -O2 -pthread -fno-tree-vectorize -fvisibility=hidden -Wno-psabi -shared -fPIC \
		-I.venv-arm/include/python3.13 $(NATIVE)/baseline.cpp -o build/arm/$(NATIVE)/_baseline.so
	aarch64-linux-gnu-objdump -d build/arm/$(NATIVE)/_baseline.so | grep -cE '(umax|fadd)\s+v[0-9]+\.(16b|4s)'  # NEON
	cd build/arm && POOLCLI_EXAMPLES=40 qemu-aarch64 -L /usr/aarch64-linux-gnu ../../.venv-arm/bin/python -m pytest -q \
		-k baseline $(KERNEL_TESTS) $(ARGS)

.venv-arm/bin/python:
	micromamba create -y -q --no-pyc -p ./.venv-arm --platform linux-aarch64 -c conda-forge --override-channels \
		python=3.13 numpy pillow typer rich pytest hypothesis

# Each wheel is installed with no compiler, and must pool a photo on its kernels. Needs all that test-windows does.
# The Linux one has no library to bundle, so it needs no patchelf. auditwheel fails if that ever changes.
wheels: wheel-linux wheel-windows

wheel-linux: .venv-wheels/.installed
	$(CLEAR_BUILD) && rm -rf build/unrepaired dist/*linux*.whl
	$(WHEEL_PIP) wheel --no-deps --no-build-isolation -w build/unrepaired .
	.venv-wheels/bin/auditwheel repair --patcher none -w dist build/unrepaired/*.whl
	$(WHEEL_PIP) uninstall -y poolcli
	$(WHEEL_PIP) install --only-binary :all: dist/*linux*.whl
	.venv-wheels/bin/poolcli --version | grep "engine: compiled"
	.venv-wheels/bin/poolcli $(PHOTO) build/linux.png

wheel-windows: $(WINDOWS)/.run
	$(CLEAR_BUILD) && rm -f dist/*win_amd64.whl
	POOLCLI_WINDOWS_PYTHON=$(WINDOWS) _PYTHON_HOST_PLATFORM=win-amd64 $(WHEEL_PIP) wheel --no-deps --no-build-isolation -w dist .
	$(WINE) $(WINDOWS)/python.exe -m pip -q install --no-index --no-deps --force-reinstall --no-warn-script-location dist/*win_amd64.whl
	$(WINE) $(WINDOWS)/Scripts/poolcli.exe --version | grep "engine: compiled"
	$(WINE) $(WINDOWS)/Scripts/poolcli.exe $(PHOTO) build/windows.png

# Tests the Windows wheel under Wine. Needs micromamba, and Debian's wine, wine64 and g++-mingw-w64-x86-64-posix.
test-windows: wheel-windows $(WINDOWS)/.test
	POOLCLI_EXAMPLES=40 $(WINE) $(WINDOWS)/python.exe -P -m pytest -q -rs -n auto $(WINDOWS_TESTS) $(ARGS)

.venv-wheels/.installed:
	$(PYTHON) -m venv .venv-wheels
	$(WHEEL_PIP) install --upgrade 'auditwheel>=6.8' pip setuptools
	touch $@

# Python 3.12 calls a function that Wine 8 lacks. NumPy needs this folder's ucrtbase.dll, but Wine's own api-ms-win-*.dll.
$(WINDOWS)/python.exe:
	micromamba create -y -q --no-pyc -p ./$(WINDOWS) --platform win-64 -c conda-forge --override-channels python=3.11
	rm -f $(WINDOWS)/api-ms-win-*.dll
	$(WINE) winecfg -v win10

# pip takes the conditions on dependencies from the system that it runs on, so those for Windows are named.
$(WINDOWS)/.run: pyproject.toml | $(WINDOWS)/python.exe .venv-wheels/.installed
	$(WINDOWS_PIP) pip colorama $(call extras,dependencies,.venv-wheels/bin)
	touch $@

# Some of the tests' packages are written in Rust, which takes its random numbers from a library that Wine 8 lacks.
$(WINDOWS)/bcryptprimitives.dll: | $(WINDOWS)/python.exe
	echo 'EXPORTS ProcessPrng = advapi32.SystemFunction036' > $@.def
	x86_64-w64-mingw32-g++ -shared $@.def -o $@

$(WINDOWS)/.test: $(WINDOWS)/.run | $(WINDOWS)/bcryptprimitives.dll
	$(WINDOWS_PIP) tzdata $(call extras,dependencies all test,.venv-wheels/bin)
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The dependencies are installed while the kernels compile.
$(VENV)/.run: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q $(call extras,dependencies) & $(BIN)/pip install -q --no-deps -e . && wait $$!
	touch $@

$(VENV)/.test: $(VENV)/.run
	$(BIN)/pip install -q $(call extras,all test lint)
	touch $@

.venv-peers/.installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -e ".[all,test]" $(PEERS)
	touch $@
