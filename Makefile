# On a fresh Debian machine, each target first gets what it needs, with sudo where it must.

PYTHON ?= python3
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo env PYTHONDONTWRITEBYTECODE=1)
PYTEST := $(BIN)/pytest -q -p no:cacheprovider

.PHONY: demo deb test test-unit test-lab test-page test-system test-releases test-simulator torture torture-upgrade torture-postgres torture-two-hosts torture-units soak saturate bench model lint dev clean
.NOTPARALLEL:

demo: .venv/installed
	@$(BIN)/hactl demo

deb: .venv/installed-deb
	@$(BIN)/python packaging/build_deb.py

# Of the system tests, those that fit in CI's half hour.
IN_CI := agent_companions api attributes engines package pgsqlms postgres postgres_adoption postgres_manual real_resources redis redis_example replicas shutdown two_hosts units

# The labs leave a third of the CPU unused, and the scenarios run in that.
test: dev
	@mkdir -p build
	tests/in-idle-time $(PYTEST) tests/scenarios > build/scenarios.log 2>&1 & \
	$(MAKE) --no-print-directory test-unit test-lab test-page test-system UNIT=tests/unit \
		SYSTEM='$(IN_CI:%=tests/system/test_%.py)' SIDE_BY_SIDE='-n 2 --dist loadfile'; status=$$?; \
	wait $$! || status=1; cat build/scenarios.log; exit $$status

test-unit: dev
	$(PYTEST) -n auto $(or $(UNIT),tests/unit tests/scenarios)

# Lab tests mostly wait for timers, so more of them run at once than there are cores.
test-lab: dev
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(PYTEST) -n 3 tests/lab

test-page: dev
	$(PYTEST) -n 2 --dist loadfile tests/page

test-system: dev
	$(AS_ROOT) $(PYTEST) $(SIDE_BY_SIDE) $(or $(SYSTEM),tests/system)

# Not part of `test`: it builds an image of each Debian release, and upgrades three containers from one to the next.
test-releases: dev
	$(AS_ROOT) $(PYTEST) tests/system/test_releases.py

# The simulator leans on asyncio's insides. ON is another Python: a version that uv can find or get, or a path.
ON ?= 3.14
test-simulator: .venv/installed-dev
	$(BIN)/uv --quiet --system-certs venv --clear --python '$(ON)' build/other-python
	$(BIN)/uv --quiet --system-certs pip install --python build/other-python --editable . \
		hypothesis jsonschema pytest pytest-asyncio
	nice build/other-python/bin/pytest -q -p no:cacheprovider tests/unit/hactl/sim \
		tests/unit/hactl/commands/test_plan_agrees.py tests/scenarios/test_command.py tests/scenarios/test_scenarios.py

# Long runs in the lab. ARGS takes their options, as in: make torture ARGS='--seed 7 --faults 200'
torture soak saturate: dev
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(BIN)/python -m tests.torture.$@ $(ARGS)

torture-upgrade torture-postgres torture-two-hosts torture-units: dev
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) $(BIN)/python -m tests.torture.$(subst -,_,$(@:torture-%=%)) $(ARGS)

# Not part of `test`: it needs a quiet machine, and Pacemaker. ROWS="move idle" runs only those.
# For ROWS=postgres, SAMPLES=5 takes more than three of each, and SIDES=hacrm-postgres leaves the other jobs out.
bench: dev $(if $(filter postgres,$(or $(ROWS),postgres)),build/patroni/installed)
	@tests/get-packages < tests/bench/packages.txt
	@$(BIN)/python -m compileall -q hacore hacrm halrm hactl
	$(AS_ROOT) env SAMPLES='$(SAMPLES)' SIDES='$(SIDES)' $(BIN)/python -m tests.bench $(ROWS)

# Patroni runs as the user postgres, who can use the system's Python but perhaps not one in a home folder.
build/patroni/installed: | .venv/installed-dev
	@echo python3-venv | tests/get-packages
	/usr/bin/python3 -m venv --clear build/patroni
	build/patroni/bin/pip install --quiet --disable-pip-version-check 'patroni[etcd3,psycopg3]==4.1.5'
	@touch $@

# Not part of `test`: it takes up to three quarters of an hour, and its result changes only when the model does.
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

.venv/installed-deb: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[deb]'
	@touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed
