# Each target makes the virtual environment that it needs. Options:
#   make test PYTHON=python3.13 VENV=.venv-3.13 ARGS="-k cache"
#   make benchmark BENCHMARKS=benchmarks/NAME.py

PYTHON ?= $(shell .ci/find-python 11)
VENV ?= .venv
BENCHMARKS ?= $(shell grep -l __main__ benchmarks/*.py)
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint format benchmark install clean

demo: $(VENV)/installed
	$(BIN)/python -m ppl demo

# One BLAS thread each, because pytest already has a worker on every core.
test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

benchmark: install
	for script in $(BENCHMARKS); do $(BIN)/python $$script $(ARGS) || exit; done

install: $(VENV)/installed-dev

clean:
	rm -rf .venv* build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(or $(PYTHON),$(error ppl needs Python 3.11 or later: make PYTHON=/path/to/python)) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(BIN)/pip
	$(INSTALL) .
	command -v $(firstword $(CC)) >/dev/null || $(INSTALL) '.[compiler]'
	touch $@

$(VENV)/installed-dev: setup.cfg | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed
