# Or name one: make test PYTHON=/path/to/python
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install

.PHONY: install demo test lint

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	@command -v $(PYTHON) >/dev/null || { echo "propensity needs Python $$(cat $<). Install it, or set PYTHON."; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	sh scripts/install-cpu-torch.sh $(BIN)/python --quiet
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[dev]"
	$(INSTALL) --quiet --no-deps --group lightautoml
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
