# Every target does its own set-up, and needs only Python 3.11+ and make. `lint` and `packages` also need npm.
# `cluster` needs PostgreSQL, and SeaweedFS or micromamba to install it with.

MAKEFLAGS += --no-print-directory

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
NEED_PYTHON = $(or $(PYTHON),$(error computerd needs Python 3.11 or later; name one with PYTHON=/path/to/python))

PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
BIN := .venv/bin
ESLINT := .ci/eslint
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
# Set-up neither reads the input that is meant for the REPL nor writes among its output.
ASIDE := </dev/null >&2

.PHONY: run test bench soak cluster seaweedfs packages lint install uninstall

run: .venv/.has-run
	@$(BIN)/computerd repl $(ARGS)

# Many tests wait for a timeout, a lease or the disk, so there are more workers than a small machine has cores.
test: .venv/.has-dev
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

bench: .venv/.has-dev
	@$(BIN)/python -m bench $(ARGS)

soak: .venv/.has-dev
	@$(BIN)/python -m tests.soak $(ARGS)

cluster: .venv/.has-dev
	@command -v weed >/dev/null || $(MAKE) seaweedfs
	@$(BIN)/python -m tests.cluster.demo $(ARGS)

seaweedfs: .venv/seaweedfs/bin/weed

packages: .venv/.has-dev
	@$(BIN)/python -m tests.packages $(ARGS)

lint: .venv/.has-dev $(ESLINT)/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(ESLINT)/node_modules/.bin/eslint --config $(ESLINT)/config.mjs --max-warnings 0 .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install:
	@PREFIX="$(PREFIX)" SYSCONFDIR="$(SYSCONFDIR)" DESTDIR="$(DESTDIR)" deploy/install "$(NEED_PYTHON)"

# Leaves the configuration and the workspaces.
uninstall:
	cd "$(DESTDIR)$(PREFIX)" && rm -rf bin/computerd lib/computerd lib/sysusers.d/computerd.conf \
		lib/systemd/system/computerd.service lib/systemd/system/computerd.socket

$(BIN)/pip:
	@echo "Creating .venv" >&2
	@"$(NEED_PYTHON)" -m venv .venv $(ASIDE)

# Isolates cannot write bytecode, so it is compiled here, on every core, where pip would use one.
# As with pip, a dependency's file that does not compile is no error.
.venv/.has-dev: EXTRAS = [lint,test]
.venv/.has-run .venv/.has-dev: pyproject.toml $(wildcard npm/*/package.json) | $(BIN)/pip
	@echo "Installing computerd$(EXTRAS) into .venv" >&2
	@$(BIN)/python $(PIP_INSTALL) --no-compile --editable '.$(EXTRAS)' $(ASIDE)
	@$(BIN)/python -m compileall -qq -j 0 computerd .venv/lib $(ASIDE) || true
	@touch .venv/.has-run $@

$(ESLINT)/node_modules/.installed: $(ESLINT)/package.json
	cd $(ESLINT) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error
	@touch $@

# The S3 store of the tests. Release 4.18 takes no writes for 15 seconds after each start.
.venv/seaweedfs/bin/weed:
	@command -v micromamba >/dev/null || { \
		echo "SeaweedFS comes from conda-forge. Install micromamba, or put SeaweedFS's weed on the PATH." >&2; exit 1; }
	@echo "Installing SeaweedFS into .venv" >&2
	@micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/seaweedfs" \
		--override-channels --channel conda-forge seaweedfs=4.09 $(ASIDE)
