# The first of these that is Python 3.11 or 3.12. Or name one: make test PYTHON=/path/to/python
PYTHON ?= $(shell for python in python3 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PIP_OPTIONS :=

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "propensity needs Python 3.11 or 3.12. Install one, or set PYTHON."; exit 1; }
	$(PYTHON) -m venv .venv
	sh scripts/install-cpu-torch.sh $(BIN)/python --quiet $(PIP_OPTIONS)
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/propensity demo .

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadscope --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
