PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready
LAB := PYTHONPATH=tests:collections $(BIN)/python -m lab

export PATH := $(BIN):$(PATH)

.PHONY: specs setup lint test demo lab-up lab-down lab-stage

setup: $(READY)

$(READY): requirements-dev.txt constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=...")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -c constraints.txt
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/ansible-lint --offline

test: lint
	$(LAB) install
	$(BIN)/pytest -n 3 --dist loadfile

demo: $(READY)
	$(LAB) demo

lab-up: $(READY)
	$(LAB) up

lab-down: $(READY)
	$(LAB) down

lab-stage: $(READY)
	$(LAB) stage $(INCIDENT)

specs: $(READY)
	PYTHONPATH=collections $(BIN)/python tools/role_specs.py
