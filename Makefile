PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# MONAI Label needs NumPy 1, so its tests have an environment of their own.
LABEL_VENV ?= .venv-label
LABEL_INSTALLED := $(LABEL_VENV)/.installed
QUICK := transforms io phantom data networks measure inference bundle/test_config.py evaluation/test_scores.py
FROM ?= wheel
VERSIONS ?= pinned

.PHONY: install demo test test-quick test-label lint check-install

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(LABEL_INSTALLED): pyproject.toml tests/label/constraints.txt
	$(PYTHON) -m venv $(LABEL_VENV)
	$(LABEL_VENV)/bin/pip install --quiet --constraint tests/label/constraints.txt --editable ".[label]" pytest
	touch $@

demo: $(INSTALLED)
	$(BIN)/octwave demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(addprefix tests/,$(QUICK))

test-label: $(LABEL_INSTALLED)
	$(LABEL_VENV)/bin/pytest tests/label

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install:
	PYTHON=$(PYTHON) .ci/check-install $(FROM) $(VERSIONS) $(TESTS)
