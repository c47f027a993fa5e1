# Every target sets up what it needs in .venv. It takes only Python 3.11 or later, and make.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := $(patsubst %/py.typed,%,$(wildcard */py.typed))
# A strict editable install links each file, so it is made again when one comes or goes.
FILES := $(shell find $(PACKAGES) protos -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d' ' -f1)
INSTALLED := $(VENV)/installed-$(FILES)
STUBS_VENV := .venv-stubs
# The tests start hundreds of processes, each of which would compile nnhal again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: conformance check check-full mutants lint test bench generated stubs cases promises clean

conformance: $(INSTALLED)
	$(BIN)/hal-vts $(ARGS)

# Every kind of test, on samples of the large corpora.
check: lint test

check-full: lint
	$(MAKE) test ARGS="--full $(ARGS)"
	$(MAKE) mutants ARGS="--least 99"
	$(MAKE) mutants ARGS="--quick --kind value --least 90 --confirm 2"

# The share of derived faults that hal-vts catches. See docs/mutation.md.
mutants: $(INSTALLED)
	$(BIN)/python -m tools.mutants $(ARGS)

lint: $(VENV)/dev $(STUBS_VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(VENV) && bin/mypy --config-file ../pyproject.toml $(addprefix -p nnhal.,$(PACKAGES))
	$(BIN)/lint-imports
	$(STUBS_VENV)/bin/python tools/generate_stubs.py --check
	$(BIN)/python -m tools.generate --check

test: $(VENV)/dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# The table of docs/performance.md.
bench: $(VENV)/dev
	$(BIN)/python -m benchmarks.ratios $(ARGS)

# docs/operations.md and the builder's type stub, from the operation definitions.
generated: $(INSTALLED)
	$(BIN)/python -m tools.generate

# hal_*/stubs, from protos/.
stubs: $(STUBS_VENV)/ready
	$(STUBS_VENV)/bin/python tools/generate_stubs.py

# client/vts/cases, from tools/cases. ARGS names families.
cases: $(VENV)/dev
	$(BIN)/python -m tools.cases $(ARGS)

# Adds this release's public names, flags, fields, keys and test ids to tests/released.
promises: $(VENV)/dev
	$(BIN)/python -m tools.promises

clean:
	rm -rf $(VENV) $(STUBS_VENV) build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nnhal needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py | $(BIN)/python
	rm -f $(VENV)/installed-*
	$(BIN)/pip install --quiet --editable . --config-settings editable_mode=strict
	touch $@

$(VENV)/dev: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]' --config-settings editable_mode=strict
	touch $@

$(STUBS_VENV)/ready: tools/requirements-stubs.txt
	$(PYTHON) -m venv $(STUBS_VENV)
	$(STUBS_VENV)/bin/pip install --quiet --requirement $<
	touch $@
