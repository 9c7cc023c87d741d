PYTHON ?= python3
BIN := .venv/bin
FOLDERS := optimizers service sweeps workers

.PHONY: run test test-slow lint format bench

run: .venv/installed
	$(BIN)/stepsweep run examples/breast_cancer.yaml

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow" $(ARGS)

test-slow: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m slow $(ARGS)

# mypy cannot see how pyproject.toml maps the folders into one package, so it is given a folder of links.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .typecheck/stepsweep && for folder in $(FOLDERS); do ln -sfn ../../$$folder .typecheck/stepsweep/$$folder; done
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml -p stepsweep
	$(BIN)/lint-imports --no-cache

format: .venv/installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/installed
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
