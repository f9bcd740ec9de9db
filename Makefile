# Each target sets up the environment that it needs, in a .venv folder.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard poolcli/engine/native/*.[ch]pp)
PEERS = torch torchvision onnxruntime onnxscript tensorflow ai-edge-litert tflite openvino opencv-python-headless tinybrain acquire-zarr tensorstore pyvips pyvips-binary SimpleITK scikit-image

KERNEL_TESTS = tests/engine/test_windows.py tests/engine/test_kernels.py tests/engine/test_roi.py tests/planning/test_frameworks.py
NATIVE = poolcli/engine/native
# The packages of some extras. Installing those by name does not compile the kernels again.
extras = $$($(BIN)/python -c 'import sys, tomllib; \
	extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; \
	print(*(package for name in sys.argv[1:] for package in extras[name]))' $(1))

.PHONY: demo test lint lint-clang test-frameworks test-lowest test-arm sanitize bench

demo: $(VENV)/.run
	$(BIN)/poolcli max samples/stacks/cells.ome.tif -k 4 -o pooled/cells.ome.tif --preview pooled/preview.png

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict poolcli

lint-clang: | $(BIN)/python
	for source in $(NATIVE)/*.cpp; do \
		clang++ -std=c++17 -fsyntax-only -Wall -Werror -Wno-psabi -mavx2 -mfma -mf16c -mavx512bw -mavx512vl $$source \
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

# The kernel tests on a build with AddressSanitizer and UBSan. Needs GCC on Linux.
sanitize:
	$(PYTHON) -m venv --clear .venv-sanitize
	rm -rf build
	POOLCLI_SANITIZE=1 .venv-sanitize/bin/pip install -q ".[test]"
	rm -rf build
	.venv-sanitize/bin/poolcli --version 2>&1 | grep -q ASan
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
		.venv-sanitize/bin/pytest -q -n auto -s -k 'not numpy' $(KERNEL_TESTS)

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

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test: $(VENV)/.run
	$(BIN)/pip install -q $(call extras,all test lint)
	touch $@

.venv-peers/.installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -e ".[all,test]" $(PEERS)
	touch $@
