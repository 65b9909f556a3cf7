PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.dev-ready

# With MAIN_PATH=1 a slower suite runs only its main path. pytest fails if that leaves no test.
SUITE := $(BIN)/pytest $(if $(MAIN_PATH),-m main_path)
# The longest first, so that the processors finish together.
SUITES := test test-upgrades test-heat test-hosts test-clients test-faults test-charts test-lifecycle test-capi test-compat
SUITES += test-import test-web test-manual test-postgres test-install test-swarm
# Every suite starts the same programs many times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: up down check format docs bench lock test-all test-autoscaler test-capi-real test-cgroup2 test-sid $(SUITES)

up: $(READY) ## Set up, start the server, and make a cluster
	@$(BIN)/moorage up $(ARGS)

down: $(READY) ## Delete every local cluster, and stop the server
	@$(BIN)/moorage down --all

test: $(DEV_READY) ## Unit, API and contract tests, the simulation, and a real cluster
	$(BIN)/pytest $(ARGS)

test-all: $(DEV_READY) ## check, and every suite that needs nothing but this machine, side by side
	@TEST_PATIENCE_SECONDS=$${TEST_PATIENCE_SECONDS:-300} exec $(BIN)/python .ci/side_by_side.py $(SUITES) check

check: $(DEV_READY) ## Lint, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV_READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(DEV_READY) ## Rewrite the references of commands, settings and labels, and the cluster file's schema, from the code
	$(BIN)/moorage up --schema > docs/cluster.schema.json
	$(BIN)/python docs/commands_page.py docs/reference/commands.md
	$(BIN)/python docs/settings_page.py docs/reference/settings.md
	$(BIN)/python docs/labels_page.py docs/reference/labels.md

bench: $(DEV_READY) ## The figures of docs/reference/performance.md
	$(BIN)/python -m bench.clusters
	$(BIN)/python -m bench.snapshots
	$(BIN)/python -m bench.hosts
	$(BIN)/python -m bench.api
	$(BIN)/python -m bench.charts
	$(BIN)/python -m bench.upgrades
	$(BIN)/python -m bench.capi
	$(BIN)/python -m bench.importing
	$(BIN)/python -m bench.scale
	$(BIN)/python -m bench.dashboard

test-lifecycle: $(DEV_READY) ## Real clusters against kills, reboots and bad input; up and down; image pulls
	$(SUITE) tests/lifecycle $(ARGS)

test-upgrades: $(DEV_READY) ## Upgrades, CA rotation and healing of real clusters, under load
	$(SUITE) tests/upgrades $(ARGS)

test-capi: $(DEV_READY) ## The Cluster API driver: a real API server with the real CRDs, and a stand-in controller
	$(SUITE) tests/capi $(ARGS)

# The webhooks listen on every address, so they get a network of their own. Nothing can be fetched from inside it.
test-capi-real: $(DEV_READY) ## Cluster API's real controllers and the add-ons' real charts, from folders that you name
	$(BIN)/python -m tests.capi_real.fetch
	unshare --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest tests/capi_real $(ARGS)

test-autoscaler: $(DEV_READY) ## The real cluster-autoscaler on a local cluster; CLUSTER_AUTOSCALER is its path
	$(BIN)/pytest tests/autoscaler $(ARGS)

test-heat: $(DEV_READY) ## The Heat driver: real Keystone and Heat, with stand-ins for the rest of the cloud
	$(SUITE) tests/heat $(ARGS)

test-hosts: $(DEV_READY) ## The hosts driver, on servers with a real systemd and sshd in namespaces
	$(SUITE) tests/hosts $(ARGS)

test-swarm: $(DEV_READY) ## Real Docker Swarm clusters on the local driver
	$(SUITE) tests/swarm $(ARGS)

test-web: $(DEV_READY) ## The dashboard in Chromium, which must be on PATH
	$(SUITE) tests/web $(ARGS)

test-faults: $(DEV_READY) ## Replicas on PostgreSQL, killed and frozen at every step
	$(SUITE) tests/faults $(ARGS)

test-postgres: $(DEV_READY) ## The API's and the store's tests again, on PostgreSQL
	$(SUITE) --postgres tests/api tests/unit/test_store.py tests/simulation/test_controller.py $(ARGS)

test-charts: $(DEV_READY) ## Armada manifests on a real cluster, with Helm 3 and 4
	$(SUITE) tests/charts $(ARGS)

test-clients: $(DEV_READY) ## Magnum's real clients, Keystone, our Ansible collection and schemathesis
	$(SUITE) tests/clients $(ARGS)

test-import: $(DEV_READY) ## The import from two real Magnums, with MariaDB and Barbican
	$(SUITE) tests/importing $(ARGS)

test-manual: $(DEV_READY) ## The manual's examples and links
	$(SUITE) tests/manual $(ARGS)

test-install: $(DEV_READY) ## A cluster from a wheel and from a git URL, outside the checkout
	$(SUITE) tests/install $(ARGS)

test-compat: $(DEV_READY) ## What release 191dd51 offered and stored, with today's code
	$(SUITE) tests/compat $(ARGS)

test-cgroup2: $(DEV_READY) ## Clusters on cgroup v2 under QEMU, with and without root
	$(SUITE) tests/cgroup2 $(ARGS)

test-sid: $(DEV_READY) ## Clusters in a root of Debian's sid, with containerd 2 and a current etcd
	$(SUITE) tests/sid $(ARGS)

lock: $(DEV_READY) ## Pin the dependencies of pyproject.toml; ARGS=--upgrade moves the pins
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --output-file requirements.txt $(ARGS)
	for pins in tests/support/pins/*.txt; do \
		$(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
			$$([ $${pins##*/} != magnum-heat.txt ] || echo --exclude-newer=2023-03-25) \
			--group $$(basename $$pins .txt) --output-file $$pins $(ARGS) || exit; \
	done

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Moorage needs Python 3.11 or later: make PYTHON=/path/to/it")'
	@$(PYTHON) -m venv .venv

# Users get pip, which follows their pip.conf.
$(READY): pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing Moorage into .venv"
	@$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(DEV_READY): pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing Moorage and the development tools into .venv"
	@$(BIN)/pip install --quiet --constraint requirements.txt uv
	@$(BIN)/uv pip install --quiet --python .venv --requirement requirements.txt --editable .
	@$(BIN)/python -m compileall -q src
	@touch $(READY) $@
