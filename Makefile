PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin

.PHONY: run test pytest quick lint bytecode docs bench

# make run ARGS="/var/log/clusteruse --timezone Europe/Berlin"
run: .venv/installed
	$(BIN)/clusteruse serve --open $(ARGS)

test: lint pytest

pytest: bytecode
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

quick: .venv/installed-dev lint bytecode
	$(BIN)/pytest -q -n $(WORKERS) -m "not browser and not slurm and not slow" $(ARGS)

# Or with PYTHONDONTWRITEBYTECODE set, each command that a test runs would compile its modules again.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q clusteruse logparse plots

docs: .venv/installed
	$(BIN)/python docs/fields.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "clusteruse needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv; this takes a minute or two."
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv; this takes a minute or two."
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@ .venv/installed-dev .venv/installed
