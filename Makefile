# Every target does its own set-up, and needs only Python 3.11+ and make. `lint` and `packages` also need npm.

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

.PHONY: run test bench soak packages lint install uninstall

run: .venv/.has-run
	@$(BIN)/computerd repl $(ARGS)

test: .venv/.has-test
	$(BIN)/python -m pytest -n 2 $(ARGS)

bench: .venv/.has-test
	@$(BIN)/python -m bench $(ARGS)

soak: .venv/.has-test
	@$(BIN)/python -m tests.soak $(ARGS)

packages: .venv/.has-test
	@$(BIN)/python -m tests.packages $(ARGS)

lint: .venv/.has-lint $(ESLINT)/node_modules/.installed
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

# Isolates cannot write bytecode, so each would compile anew what it imports on first use.
.venv/.has-run: pyproject.toml $(wildcard npm/*/package.json) | $(BIN)/pip
	@echo "Installing computerd into .venv" >&2
	@$(BIN)/python $(PIP_INSTALL) --editable . $(ASIDE)
	@$(BIN)/python -m compileall -q computerd $(ASIDE)
	@touch $@

.venv/.has-%: .venv/.has-run
	@echo "Installing the $* tools into .venv" >&2
	@$(BIN)/python $(PIP_INSTALL) --editable '.[$*]' $(ASIDE)
	@touch $@

$(ESLINT)/node_modules/.installed: $(ESLINT)/package.json
	cd $(ESLINT) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error
	@touch $@
