PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.dev-ready

.PHONY: up down test check format docs bench lock
.PHONY: test-lifecycle test-upgrades test-swarm test-charts test-capi test-heat test-web test-faults test-postgres
.PHONY: test-clients test-manual test-install test-cgroup2

up: $(READY) ## Set up, start the server, and make a cluster
	@$(BIN)/moorage up $(ARGS)

down: $(READY) ## Delete every local cluster, and stop the server
	@$(BIN)/moorage down --all

test: $(DEV_READY) ## Unit, API and contract tests, and real clusters
	$(BIN)/pytest $(ARGS)

check: $(DEV_READY) ## Lint, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV_READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(DEV_READY) ## Rewrite the table of settings from the code
	$(BIN)/python -m moorage.config.settings_page docs/settings.md

bench: $(DEV_READY) ## The figures of docs/performance.md
	$(BIN)/python -m bench.clusters
	$(BIN)/python -m bench.api
	$(BIN)/python -m bench.charts
	$(BIN)/python -m bench.upgrades
	$(BIN)/python -m bench.capi
	$(BIN)/python -m bench.scale
	$(BIN)/python -m bench.dashboard

test-lifecycle: $(DEV_READY) ## Real clusters against kills, reboots and bad input; up and down; image pulls
	$(BIN)/pytest tests/lifecycle $(ARGS)

test-upgrades: $(DEV_READY) ## Upgrades, CA rotation and healing of real clusters, under load
	$(BIN)/pytest tests/upgrades $(ARGS)

test-capi: $(DEV_READY) ## The Cluster API driver: a real API server with the real CRDs, and a stand-in controller
	$(BIN)/pytest tests/capi $(ARGS)

test-heat: $(DEV_READY) ## The Heat driver: real Keystone and Heat, with stand-ins for the rest of the cloud
	$(BIN)/pytest tests/heat $(ARGS)

test-swarm: $(DEV_READY) ## Real Docker Swarm clusters on the local driver
	$(BIN)/pytest tests/swarm $(ARGS)

test-web: $(DEV_READY) ## The dashboard in Chromium, which must be on PATH
	$(BIN)/pytest tests/web $(ARGS)

test-faults: $(DEV_READY) ## Replicas on PostgreSQL, killed and frozen at every step
	$(BIN)/pytest tests/faults $(ARGS)

test-postgres: $(DEV_READY) ## The API's and the store's tests again, on PostgreSQL
	$(BIN)/pytest --postgres tests/api tests/unit/test_store.py tests/unit/test_runner.py $(ARGS)

test-charts: $(DEV_READY) ## Armada manifests on a real cluster, with Helm 3 and 4
	$(BIN)/pytest tests/charts $(ARGS)

test-clients: $(DEV_READY) ## Magnum's real clients, Keystone, our Ansible collection and schemathesis
	$(BIN)/pytest tests/clients $(ARGS)

test-manual: $(DEV_READY) ## The manual's examples and links
	$(BIN)/pytest tests/manual $(ARGS)

test-install: $(DEV_READY) ## A cluster from a wheel and from a git URL, outside the checkout
	$(BIN)/pytest tests/install $(ARGS)

test-cgroup2: $(DEV_READY) ## Clusters on cgroup v2 under QEMU, with and without root
	$(BIN)/pytest tests/cgroup2 $(ARGS)

lock: $(DEV_READY) ## Pin the dependencies of pyproject.toml; ARGS=--upgrade moves the pins
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --output-file requirements.txt $(ARGS)
	for pins in tests/support/pins/*.txt; do \
		$(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
			--group $$(basename $$pins .txt) --output-file $$pins $(ARGS) || exit; \
	done

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Moorage needs Python 3.11 or later: make PYTHON=/path/to/it")'
	@echo "Installing Moorage into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(DEV_READY): $(READY)
	@echo "Installing the development tools into .venv"
	@$(BIN)/pip install --quiet --requirement requirements.txt
	@touch $@
