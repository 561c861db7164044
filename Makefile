PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
COMPILE := $(BIN)/python -m compileall -q testbed
UV := $(BIN)/python -m uv --quiet
OLDEST_PYTHON := 3.11
NEWEST_PYTHON := 3.15

.PHONY: install demo test test-quick test-engines test-versions test-versions-quick test-pairs
.PHONY: test-everywhere lint check check-simulated check-live bench league

# Using testbed

install: .venv/installed

demo: .venv/installed
	@engine=docker; \
	$(BIN)/testbed doctor || { engine=process; \
	  echo "Docker cannot be used, so the demo runs on the process engine: child processes, no containers."; }; \
	$(BIN)/testbed compare demo --policy ch-p2c --policy cas --policy adaptive --repeats 1 --engine $$engine

# Tests

# Each worker takes whole files, since a file's tests may share a testbed. Files go in order, so
# that the long ones in tests/e2e start early.
BY_FILE := --numprocesses 3 --dist loadfile --no-loadscope-reorder
test: .venv/installed-tools
	$(BIN)/pytest $(BY_FILE)

# Needs no Docker, and takes about a minute.
QUICK := --ignore tests/e2e -m 'not docker and not slow' --numprocesses auto --dist worksteal
test-quick: .venv/installed-tools
	$(BIN)/pytest $(QUICK)

# Each protocol with each feature: locally, with stem cells, on a platform and under Compose.
test-pairs: .venv/installed-tools
	$(BIN)/pytest tests/e2e/feature_pairs.py

# A current Docker and Podman, each on a private daemon, and then the rarer set-ups.
test-engines: .venv/installed-tools
	$(BIN)/python -m tests.support.run_on_engine docker
	$(BIN)/python -m tests.support.run_on_engine podman
	$(BIN)/pytest tests/e2e/other_engines.py

# The oldest Python with the lowest dependencies, and the newest Python with the newest.
OLDEST := .venv/oldest
NEWEST := .venv/newest
# These depend most on the versions of Python, Locust, docker-py, aiohttp, httptools and typer.
VERSIONED_TESTS := tests/conformance tests/e2e/test_functions.py tests/e2e/test_gateway.py \
  tests/e2e/test_images.py tests/e2e/test_locustfiles.py tests/e2e/test_runs.py \
  tests/e2e/test_servers.py tests/e2e/test_tls.py tests/e2e/test_workers.py
# The usage errors, and one run that sends Locust's load to real containers.
SMOKE_TESTS := tests/cli/test_help.py::test_a_command_that_lacks_its_arguments_gives_a_usage_error \
  tests/e2e/test_runs.py::test_load_is_open_loop

test-versions: $(OLDEST)/installed $(NEWEST)/installed
	$(BIN)/mypy --platform darwin --cache-dir .venv/mypy-darwin
	for platform in aarch64-apple-darwin aarch64-unknown-linux-gnu; do \
	  $(UV) pip compile pyproject.toml --extra figures --python-version $(NEWEST_PYTHON) \
	    --python-platform $$platform --only-binary :all: >/dev/null || exit; \
	done
	$(BIN)/pytest tests/e2e/other_pythons.py
	for environment in $(OLDEST) $(NEWEST); do \
	  $$environment/bin/pytest $(QUICK) || exit; \
	  $$environment/bin/pytest $(BY_FILE) $(VERSIONED_TESTS) || exit; \
	done

test-versions-quick: $(OLDEST)/installed $(NEWEST)/installed
	$(OLDEST)/bin/pytest --quiet $(SMOKE_TESTS)
	$(NEWEST)/bin/pytest --quiet $(SMOKE_TESTS)

test-everywhere: test-versions test-engines

lint: .venv/installed-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Checks and benchmarks of the scheduler

# `adaptive` must keep its lead over `cas`. It may use more memory, for its spare containers.
CHECK := $(BIN)/testbed check --platform hosts --baseline cas --candidate adaptive \
  --tolerance memory_gib_s=20%
TWO_BURSTS := load=[{function: f1, pattern: bursts, size: 10, spread: 500ms, every: 3s, duration: 4s}]

check: check-simulated check-live

# `steady` has about a dozen cold starts, of which `adaptive` has two or three more than `cas`.
check-simulated: .venv/installed
	for workload in quick bursty overload mixed roomy; do \
	  $(CHECK) $$workload --sim --repeats 10 || exit; \
	done
	$(CHECK) steady --sim --repeats 10 --tolerance cold_starts=5

# Three repeats can show a clear regression, but may be too few to prove a pass.
check-live: .venv/installed
	$(CHECK) quick --repeats 3 --allow-inconclusive --set '$(TWO_BURSTS)'

bench: .venv/installed-tools
	$(BIN)/python -m benchmarks

league: .venv/installed
	@$(BIN)/python -m benchmarks.league

# The virtual environments

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "testbed needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing testbed into .venv, which takes about a minute"
	@$(INSTALL) '.[figures]'
	@$(COMPILE)
	@touch $@

.venv/installed-tools: pyproject.toml | $(BIN)/pip
	@echo "Installing testbed and its development tools into .venv"
	@$(INSTALL) '.[lint,test]'
	@$(COMPILE)
	@touch $@ .venv/installed

# Each bound is pinned as it is written, so one that another package rules out fails the install.
$(OLDEST)/installed: pyproject.toml | .venv/installed-tools
	$(UV) venv --clear --python $(OLDEST_PYTHON) $(OLDEST)
	$(UV) pip compile pyproject.toml --extra figures --extra flow --python $(OLDEST) \
	  --resolution lowest-direct --no-deps >$(OLDEST)/lowest.txt
	$(UV) pip install --python $(OLDEST) --editable '.[test]' --constraint $(OLDEST)/lowest.txt
	@touch $@

# uv downloads a Python that the machine lacks, unless micromamba has put one on the path.
CONDA_PYTHON := $(CURDIR)/.venv/python$(NEWEST_PYTHON)
$(NEWEST)/installed: pyproject.toml | .venv/installed-tools
	if command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix "$(CONDA_PYTHON)" --channel conda-forge \
	    python=$(NEWEST_PYTHON); \
	fi
	PATH="$(CONDA_PYTHON)/bin:$$PATH" $(UV) venv --clear --python $(NEWEST_PYTHON) $(NEWEST)
	$(UV) pip install --python $(NEWEST) --upgrade --editable '.[test]'
	@touch $@
