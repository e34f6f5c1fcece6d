# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := -m pytest -q -n auto --maxprocesses 4

.PHONY: demo test lint test-full test-oldest bench

demo: .venv/plain
	$(BIN)/handful demo

test: .venv/test
	$(BIN)/python $(PYTEST)

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What `make test` leaves out: the report in Chromium (which must be on PATH), real models, and installing.
test-full: .venv/test .venv/full
	$(BIN)/python -m pytest -q -m "browser or models or install"

test-oldest: .venv-oldest/ready
	.venv-oldest/bin/python $(PYTEST)

# make bench DATA=folder [ONLY="select smrs"]
bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks "$(DATA)" $(ONLY)

.venv/plain: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	$(PIP) --editable .
	touch $@

.venv/test .venv/lint .venv/full: .venv/plain
	$(PIP) --group $(@F)
	touch $@

# The oldest libraries and the benchmarks' peers pin versions, so each gets its own environment.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=25.1"
	$(@D)/bin/python -m pip install --quiet --editable . --group test --group $*
	touch $@
