# Each target makes the virtual environment that it needs. Options:
#   make test PYTHON=python3.13 VENV=.venv-3.13 ARGS="-k cache"
#   make install WITH=pymc
#   make benchmark BENCHMARKS=benchmarks/NAME.py

PYTHON ?= $(shell .ci/find-python 11)
VENV ?= .venv
BENCHMARKS ?= $(filter-out benchmarks/gpu%,$(shell grep -l __main__ benchmarks/*.py))
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test quick compare api lint format notebooks benchmark gpu gpu-kit install clean

demo: $(VENV)/installed
	$(BIN)/python -m ppl demo

# One BLAS thread each, because pytest already has a worker on every core.
test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

# For the edit loop. It keeps its kernels from one run to the next.
QUICK = tests/ppl/model tests/ppl/sampling tests/ppl/prediction tests/ppl/gallery \
  tests/ppl/centring tests/ppl/discrete \
  tests/ppl_core/test_staging.py tests/ppl_core/test_kernels.py tests/samplers/test_engine.py
quick: install
	PPL_CACHE_DIR=$(CURDIR)/build/kernels $(MAKE) test ARGS="-q -m 'not pymc' $(QUICK) $(ARGS)"

# Show that the working tree has the kernels and draws of HEAD, or of the commit in ARGS.
compare: install
	$(BIN)/python tools/compare.py $(ARGS)

api: install
	$(BIN)/pdoc --docformat numpy --no-show-source --output-directory build/api ppl

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Run the notebooks, or those in ARGS, and store their outputs.
notebooks: install
	$(BIN)/python -m tests.support.notebooks $(ARGS)

benchmark: install
	for script in $(BENCHMARKS); do $(BIN)/python $$script $(ARGS) || exit; done

# On a machine with an NVIDIA GPU; ARGS may name stages. If it has no network, bring it the folder
# that `make gpu-kit` fills elsewhere.
gpu:
	$(PYTHON) tools/gpu.py run $(ARGS)

gpu-kit:
	$(PYTHON) tools/gpu.py kit $(ARGS)

install: $(VENV)/installed-dev

clean:
	rm -rf .venv* build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache
	rm -rf ppl_core/native/prebuilt

$(BIN)/pip:
	$(or $(PYTHON),$(error ppl needs Python 3.11 or later: make PYTHON=/path/to/python)) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(BIN)/pip
	$(INSTALL) .
	command -v $(firstword $(CC)) >/dev/null || $(INSTALL) '.[compiler]'
	touch $@

$(VENV)/installed-dev: setup.cfg | $(BIN)/pip
	$(INSTALL) '.[dev]' $(WITH)
	touch $@ $(VENV)/installed
