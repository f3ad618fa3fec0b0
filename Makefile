# Each target sets up what it needs in .venv/, given Python 3.11 or later and a C compiler.
PYTHON ?= python3
VENV ?= .venv
PRIMDNN_ONEDNN ?= $(CURDIR)/.peers/onednn
# On Linux, PyPI's PyTorch brings gigabytes of CUDA: add PyTorch's CPU index to TORCH to avoid that.
TORCH ?= torch==2.13.0
export PRIMDNN_ONEDNN

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CONDA := $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
# Tests run in one process for each core, up to four. PARALLEL= runs them in one.
PARALLEL ?= --numprocesses=auto --maxprocesses=4
C_SOURCES = $(shell find cdefs tests -name '*.[ch]')

.PHONY: test test-long test-address test-thread test-planted fuzz demo test-isas test-peers compare bench lint format build clean

test: build $(VENV)/.test
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

# CASES is for each of 54 properties.
CASES ?= 2000
test-long: build $(VENV)/.test
	$(BIN)/python -m pytest tests/guarantees tests/properties --long --cases=$(CASES) $(ARGS)

# A sanitizer changes how a process allocates, forks and starts threads, which some tests measure.
UNSANITIZED := --deselect tests/guarantees/test_processes.py -k "not at_once"
TESTS ?= tests
test-address: build $(VENV)/.test
	$(BIN)/python -m tests.tools.sanitize address $(TESTS) $(UNSANITIZED) $(ARGS)

test-thread: build $(VENV)/.test
	$(BIN)/python -m tests.tools.sanitize thread tests/engine/runtime/test_stream.py \
		tests/api/test_cache.py::test_many_threads tests/properties/test_oracle.py $(ARGS)

test-planted: build $(VENV)/.test
	$(BIN)/python -m tests.tools.plant $(ARGS)

# For each parser.
FUZZ_SECONDS ?= 60
fuzz: build $(VENV)/.fuzz
	$(BIN)/python -m tests.tools.fuzz $(FUZZ_SECONDS) $(ARGS)

demo: build $(VENV)/.demo
	$(BIN)/python examples/resnet50.py $(ARGS)

test-peers: build $(VENV)/.test $(VENV)/.demo $(VENV)/.peers $(VENV)/.export
	$(BIN)/python -m pytest tests/peers $(ARGS)

# ONE_IN=1 runs every case of each test. This needs clang, aarch64-linux-gnu-gcc and qemu-aarch64.
ONE_IN ?= 8
STAND_INS := $(addprefix stand-in-,avx512 arm arm_dot)
.PHONY: $(STAND_INS)
test-isas: $(STAND_INS)
stand-in-avx512: RANDOM_TESTS = tests/properties/test_oracle.py
# These two share a build.
stand-in-arm_dot: | stand-in-arm
$(STAND_INS): stand-in-%: build $(VENV)/.test $(VENV)/.isas
	$(BIN)/python -m pytest -q -p tests.stand_ins.plugin --stand-in=$* --one-in=$(ONE_IN) \
		tests/primitives tests/cdefs/test_elementary.py tests/test_dispatch_table.py \
		$(RANDOM_TESTS) $(ARGS)

compare: build $(VENV)/.demo $(VENV)/.peers $(VENV)/.export $(PRIMDNN_ONEDNN)/lib
	$(BIN)/python -m perf.compare $(ARGS)

bench: build $(VENV)/.demo $(VENV)/.perf
	$(BIN)/python -m pytest perf --benchmark-columns=min,median,rounds $(ARGS)

# mypy and import-linter read the folders under the names that they install as, with nothing built.
lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	rm -rf build/typing && mkdir -p build/typing/primdnn
	ln -s $(abspath $(filter-out %/__pycache__,$(wildcard api/*)) graph engine primitives cdefs) \
		build/typing/primdnn
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache --no-logo
	MYPYPATH=build/typing:examples $(BIN)/mypy -p primdnn -p perf \
		$(patsubst examples/%.py,-m %,$(wildcard examples/*.py))

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_SOURCES)

# Compiles only what has changed.
build: $(VENV)/.build
	$(BIN)/python setup.py --quiet build_ext --inplace --build-temp build/objects

clean:
	rm -rf build dist *.egg-info cdefs/*.so $(VENV)/.build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.build: pyproject.toml setup.py | $(BIN)/python
	$(INSTALL) 'setuptools>=77' cffi
	$(INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/.peers: pyproject.toml | $(BIN)/python
	$(INSTALL) $(TORCH)
	$(INSTALL) $(call extra,peers)
	$(BIN)/python -m pip uninstall --quiet --yes openvino-telemetry
	touch $@

# The packages of one extra in pyproject.toml, without building the library again.
extra = $$($(BIN)/python -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$(1)'])")

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) $(call extra,$*)
	touch $@

$(PRIMDNN_ONEDNN)/lib:
	@test -n "$(CONDA)" || { echo "oneDNN comes from conda-forge: install micromamba, or set" \
		"PRIMDNN_ONEDNN to a prefix that holds lib/libdnnl.so.3"; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(PRIMDNN_ONEDNN) --override-channels \
		--channel conda-forge 'onednn>=3.13=omp*'
