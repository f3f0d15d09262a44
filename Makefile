PYTHON ?= python3
JOBS ?= 2
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses $(JOBS) --dist worksteal
# In a container the only user is often root, and Jupyter then asks for this flag.
AS_ROOT := $(if $(filter 0,$(shell id -u)),--allow-root)
.DEFAULT_GOAL := figures
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: lab figures paper test export benchmarks docs site

# JupyterLab, open at the tour. It listens on this machine only, behind a token.
lab: .venv/.lab
	$(BIN)/jupyter lab --ServerApp.root_dir=. --LabApp.default_url=/lab/tree/nbs/index.ipynb \
		--config=$(CURDIR)/scripts/lab_config.py $(AS_ROOT) $(LAB_FLAGS)

# Every experiment, shrunk, on the embedded digits: writes quick-figures/.
figures: .venv/.runtime
	$(BIN)/comes-nb reproduce --profile quick --jobs $(JOBS)

# The real protocols: redraws figures/ from figures/runs/, and trains only what is missing.
paper: .venv/.runtime
	$(BIN)/comes-nb reproduce --profile paper --jobs $(JOBS)
	$(BIN)/python scripts/fill_figures.py
	$(BIN)/python scripts/index_figures.py

# Library notebooks define the library's classes anew as they run, so they get processes of their own.
test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	bash scripts/check_sync.sh
	$(PYTEST) --ignore tests/test_notebooks.py
	$(PYTEST) tests/test_notebooks.py

# After editing a notebook: format and clean it, and write comes_nb/ anew.
export: .venv/.dev
	$(BIN)/ruff format --quiet .
	$(BIN)/python scripts/strip_widgets.py
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

# Needs the real data and a quiet machine: writes figures/timings/.
benchmarks: .venv/.dev
	$(BIN)/jupyter execute --inplace nbs/benchmarks/*.ipynb
	$(BIN)/nbdev-clean
	$(BIN)/python scripts/fill_figures.py

# The site, in _docs/html/, with its links checked. The first build takes some minutes to draw its frames.
docs: .venv/.dev
	$(BIN)/python scripts/build_docs.py $(DOCS_FLAGS)

site: DOCS_FLAGS += --open
site: docs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.lab: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[lab]"
	touch $@ .venv/.runtime

.venv/.dev: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime .venv/.lab
