PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# The checkers cannot follow setuptools' mapping of folders, so they get the package as links.
LINKED := build/linked

.PHONY: install demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q conf libs ray_jobs serve
	touch $@

demo: install
	$(BIN)/mucosa demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(LINKED)/mucosa
	touch $(LINKED)/mucosa/__init__.py
	ln -sf $(abspath conf libs ray_jobs serve) $(LINKED)/mucosa/
	cd $(LINKED) && $(BIN)/mypy --config-file ../../pyproject.toml --package mucosa
	cd $(LINKED) && $(BIN)/lint-imports ../../pyproject.toml
