# On a fresh Debian or Ubuntu machine, each target first gets what it needs, with sudo where it must.

PYTHON ?= python3
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo env PYTHONDONTWRITEBYTECODE=1)
PYTEST := $(BIN)/pytest -q -p no:cacheprovider

.PHONY: demo deb test test-unit test-lab test-system torture soak saturate bench model lint dev clean
.NOTPARALLEL:

demo: .venv/installed
	@$(BIN)/hactl demo

deb: .venv/installed
	@$(BIN)/python packaging/build_deb.py

# Of the system tests, those that fit in CI's half hour.
test: SYSTEM = $(addprefix tests/system/,test_agent_companions.py test_package.py test_real_resources.py test_units.py)
test: test-unit test-lab test-system

test-unit: dev
	$(PYTEST) -n auto tests/unit tests/scenarios

# Lab tests mostly wait for timers, so more of them run at once than there are cores.
test-lab: dev
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(PYTEST) -n 3 tests/lab

test-system: dev
	$(AS_ROOT) $(PYTEST) $(or $(SYSTEM),tests/system)

# Long runs in the lab. ARGS takes their options, as in: make torture ARGS='--seed 7 --faults 200'
torture soak saturate: dev
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(BIN)/python -m tests.torture.$@ $(ARGS)

# Not part of `test`: it needs a quiet machine, and Pacemaker. ROWS="move idle" runs only those.
bench: dev
	@tests/get-packages < tests/bench/packages.txt
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(BIN)/python -m tests.bench $(ROWS)

# Not part of `test`: it takes a quarter of an hour, and its result changes only when the model does.
model:
	@printf 'spin\ngcc\nlibc6-dev\n' | tests/get-packages
	model/check

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/installed-dev
	@tests/get-packages < tests/packages.txt

clean:
	rm -rf .venv build dist .*_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || echo python3-venv | tests/get-packages
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("hacrm needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed
