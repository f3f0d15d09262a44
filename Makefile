PYTHON ?= python3
JOBS ?= 2
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: figures paper test export benchmarks docs

# Every experiment, shrunk, on the embedded digits: writes quick-figures/.
figures: .venv/.runtime
	$(BIN)/comes-nb reproduce --profile quick

# The real protocols: redraws figures/ from figures/runs/, and trains only what is missing.
paper: .venv/.runtime
	$(BIN)/comes-nb reproduce --profile paper --jobs $(JOBS)

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	bash scripts/check_sync.sh
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses $(JOBS) --dist worksteal

# After editing a notebook: format and clean it, and write comes_nb/ anew.
export: .venv/.dev
	$(BIN)/ruff format --quiet .
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

# Needs the real data and a quiet machine: writes figures/benchmark_*.
benchmarks: .venv/.dev
	$(BIN)/jupyter execute --inplace nbs/benchmarks/speed.ipynb nbs/benchmarks/scale.ipynb
	$(BIN)/nbdev-clean

docs: .venv/.dev
	@command -v quarto >/dev/null || { echo "make docs needs Quarto on PATH: https://quarto.org"; exit 1; }
	$(BIN)/python scripts/build_docs.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime
