# Each target sets up the environment that it needs, in a .venv folder.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard poolcli/engine/native/*.[ch]pp)
PEERS = torch torchvision onnxruntime onnxscript tensorflow ai-edge-litert tflite opencv-python-headless tinybrain acquire-zarr tensorstore pyvips pyvips-binary

.PHONY: demo test lint test-frameworks test-lowest sanitize bench

demo: $(VENV)/.run
	$(BIN)/poolcli max samples/photos/cat.png -k 8 -o pooled/cat.png --preview pooled/preview.png

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict poolcli

test-frameworks: .venv-peers/.installed
	.venv-peers/bin/pytest -q -m frameworks $(ARGS)

bench: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks $(ARGS)

# The oldest release of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q ".[all,test]" $$(grep -oE '"[a-z-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | grep -v setuptools | sed 's/>=/==/' | sort -u)
	.venv-lowest/bin/pytest -q -n auto $(ARGS)

# The kernel tests on a build with AddressSanitizer and UBSan. Needs GCC on Linux.
sanitize:
	$(PYTHON) -m venv --clear .venv-sanitize
	rm -rf build
	POOLCLI_SANITIZE=1 .venv-sanitize/bin/pip install -q ".[test]"
	rm -rf build
	.venv-sanitize/bin/poolcli --version 2>&1 | grep -q ASan
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
		.venv-sanitize/bin/pytest -q -n auto -s -k 'not numpy' tests/test_windows.py tests/test_roi.py tests/test_conformance.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e ".[all,test,lint]"
	touch $@ $(VENV)/.run

.venv-peers/.installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -e ".[all,test]" $(PEERS)
	touch $@
