PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest -n 2 --dist loadfile

.PHONY: example test test-slow test-exhaustive test-versions test-lowest test-newest lint

example: .venv/installed
	$(BIN)/jaxcount fit configs/example.yaml --out runs/example

test: .venv/installed-dev
	$(BIN)/$(PYTEST) -m "not slow and not exhaustive"

test-slow: .venv/installed-dev
	$(BIN)/$(PYTEST) --dist load -m slow

test-exhaustive: .venv/installed-dev
	$(BIN)/$(PYTEST) --dist load -m exhaustive

test-versions: test-lowest test-newest

test-lowest: .venv/installed-dev
	scripts/test_install.sh lowest-direct $(PYTHON) $(PYTEST)

test-newest: .venv/installed-dev
	scripts/test_install.sh highest $(PYTHON) $(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
