PYTHON ?= python3
# The environment to work in. With conda: make book VENV="$CONDA_PREFIX" INSTALL=no
VENV ?= .venv
INSTALL ?= yes
BIN := $(VENV)/bin
NOTEBOOKS ?= notebooks

# Once `make data` has finished, everything uses its files. SGDBAYES_DATA= builds without them.
DATA := data/uci
export SGDBAYES_DATA ?= $(shell test -f $(DATA)/.complete && echo "$(CURDIR)/$(DATA)")

# PyTorch is in no extra but its own, and not in the lock, because its default build for Linux brings
# and pins gigabytes of CUDA. To avoid that, set TORCH_INDEX to an index of its CPU builds.
TORCH := torch==2.13.0
TORCH_INDEX ?=

.PHONY: book pdf tex-packages data table test test-frameworks test-built lint bench lab lock clean

# A stamp for each extra of pyproject.toml and for PyTorch, so a target installs only what it needs.
extra = $(if $(filter yes,$(INSTALL)),$(VENV)/.installed-$(1))

# Without --all, a second build would pass over the warnings of the first.
BUILD := $(BIN)/jupyter-book build . --all --warningiserror --nitpick --keep-going

book: $(call extra,book)
	$(BUILD)

# The site links to the PDF if it finds one there, so for both: make pdf book
pdf: tex-packages $(call extra,book)
	$(BUILD) --builder latex
	$(BIN)/python chapters/_ext/pdf/typeset.py _build/latex/sgdbayes.tex
	$(BIN)/python chapters/_ext/pdf/typeset.py _build/latex/sgdbayes-brief.tex
	mkdir -p _build/html
	cp _build/latex/sgdbayes.pdf _build/latex/sgdbayes-brief.pdf _build/html/
	@echo "The PDFs are sgdbayes.pdf and sgdbayes-brief.pdf, in _build/html"

tex-packages:
	@$(PYTHON) chapters/_ext/pdf/tex_packages.py

# The paper's three data sets. No other target downloads anything but packages.
data: $(call extra,book)
	$(BIN)/python -m sgdbayes.book.uci $(DATA)
	touch $(DATA)/.complete

# Rewrites the stored copy of the paper's comparison, which a build without the data shows.
table: $(call extra,book) $(filter data,$(MAKECMDGOALS))
	$(BIN)/python -m sgdbayes.book.table1

# A process for each core, up to four, so each gets one thread of BLAS.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest \
	--numprocesses auto --maxprocesses 4 --dist loadfile

test: $(call extra,test)
	$(PYTEST)

# With JAX installed, mypy also checks the benchmarks' calls to it.
test-frameworks: $(call extra,dev) $(call extra,bench) $(call extra,torch)
	$(PYTEST) tests/frameworks
	$(BIN)/mypy

test-built: pdf book $(call extra,dev)
	$(PYTEST) tests/built

lint: $(call extra,dev)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	for page in $$(grep -rl --include='*.md' '^kernelspec:' chapters); do \
		$(BIN)/jupytext --quiet --to ipynb --output - $$page | \
		$(BIN)/ruff check --quiet --stdin-filename $$page.ipynb || exit; \
	done
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(call extra,bench)
	$(BIN)/python -m benchmarks $(BENCH_FLAGS)

# The reader's own copies of the site's notebooks. The site is built first if there is none.
lab: $(call extra,lab)
	@test -f _build/html/results.json || $(MAKE) book
	$(BIN)/python -P chapters/_ext/notebooks/copies.py _build/html "$(NOTEBOOKS)"
	$(BIN)/jupyter-lab "$(NOTEBOOKS)" $(LAB_FLAGS)

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra lab --extra bench --universal \
		--python-version 3.11 --no-header --no-annotate --quiet --output-file requirements.lock

clean:
	rm -rf _build

$(VENV)/.installed-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[$*]"
	touch $@

# After the locked packages, so that PyTorch finds those it shares with them already there.
$(VENV)/.installed-torch: Makefile $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet $(addprefix --extra-index-url=,$(TORCH_INDEX)) $(TORCH)
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
