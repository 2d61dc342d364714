# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint

run: .venv/installed
	$(BIN)/kg2rules run

test: lint
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kg2rules needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/installed-test: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, with the test tools. The first time takes a few minutes."
	$(INSTALL) '.[test]'
	@touch .venv/installed $@
