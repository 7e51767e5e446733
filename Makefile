PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready
RUN := PYTHONPATH=.:tests:collections $(BIN)/python
BENCHMARKS ?= recover far save checkpoints snapshots volume_snapshots unstick cycle reset diagnose adopt manifests
PYTEST := $(BIN)/pytest -n 6 --dist loadfile --no-loadscope-reorder

export PATH := $(BIN):$(PATH)
# Many container images set this, and each ansible-playbook would then compile Ansible again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup lint prepare test test-extended test-full test-node test-cloud bench demo demo-namespace demo-reset lab-up lab-down lab-stage specs

setup: $(READY)

$(READY): requirements-dev.txt constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=...")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -r requirements-dev.txt -c constraints.txt
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/ansible-lint --offline

# Everything that needs a download, since the tests themselves reach loopback only.
prepare: $(READY)
	$(RUN) -m lab install
	$(RUN) tools/prepare_tests.py

test: $(READY)
	$(MAKE) --no-print-directory -j2 prepare lint
	$(PYTEST) -m 'core and not full'

test-extended: prepare
	$(PYTEST) -m 'not core and not full'

test-full: prepare
	$(RUN) tools/test_full.py

# Real kubelets in two emulated machines: see docs/lab-node.md. It is part of no other target.
test-node: $(READY)
	$(RUN) -m lab.node
	$(BIN)/pytest -s -v tests/node/cases.py

# The one target that leaves loopback. It does nothing without CONFIRM=yes: see docs/clouds.md.
test-cloud: export CONTRACT_CLOUD = $(CLOUD)
test-cloud: export CONTRACT_ZONE = $(ZONE)
test-cloud: export CONTRACT_GROUP = $(GROUP)
test-cloud: export CONTRACT_SWEEP = $(SWEEP)
test-cloud: export CONTRACT_CONFIRM = $(if $(filter command line,$(origin CONFIRM)),$(CONFIRM))
test-cloud: $(READY)
	$(BIN)/pytest --noconftest --timeout=0 -s -v tests/account/contract.py

# One missed target does not keep the other benchmarks from running.
bench: $(READY)
	@status=0; for name in $(BENCHMARKS); do echo "== $$name"; $(RUN) -m bench.$$name || status=1; done; exit $$status

demo: $(READY)
	$(RUN) -m lab demo

demo-namespace: $(READY)
	$(RUN) -m lab demo-namespace

demo-reset: $(READY)
	$(RUN) -m lab demo-reset

lab-up: $(READY)
	$(RUN) -m lab up

lab-down: $(READY)
	$(RUN) -m lab down

lab-stage: $(READY)
	$(RUN) -m lab stage $(INCIDENT)

specs: $(READY)
	$(RUN) tools/return_docs.py
	$(RUN) tools/role_specs.py
	$(RUN) tools/reference.py
