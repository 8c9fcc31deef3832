# Everything here needs only Python 3.11+ and make.
#   make run [FILE=path]           hash, encrypt and decrypt a file on the best device
#   make test [TESTS="--slow"]     run the tests; TESTS goes to pytest
#   make lint                      check style, types and the order of imports

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# CUDA 13 needs driver 580 and compute capability 7.5, or later. With no driver, CUDA is empty.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '/^[0-9]/ { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5 ? "cuda13" : "cuda12"); exit }')

# Without a GPU the tests still compile every kernel with NVRTC, which macOS does not have.
TEST_CUDA := $(or $(CUDA),$(if $(filter Linux,$(shell uname)),cuda13))
# This PyTorch is built for CUDA 13, so it is left out beside CUDA 12, and its tests are skipped.
TEST_ARRAYS := $(if $(filter cuda12,$(CUDA)),,torch==2.13.0 accelerate) $(if $(CUDA),cupy-$(CUDA)x)

.PHONY: run test lint clean

run: $(VENV)/.run
	$(BIN)/python examples/tour.py $(if $(FILE),"$(FILE)")

# Each worker loads PyTorch and JAX, so memory bounds their number.
test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 12 $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf $(VENV) .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lanecrypt needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.$(if $(CUDA),[$(CUDA)])'
	@touch $@

# Few of these libraries' modules are ever imported, and compiling them all takes minutes.
$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(INSTALL) --no-compile --editable '.[test$(TEST_CUDA:%=,%)]' $(TEST_ARRAYS)
	@touch $@

$(VENV)/.lint: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[lint]'
	@touch $@
