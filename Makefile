PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

demo: .venv/installed-core
	$(BIN)/qreverb recall entanglement --delay 5

test: .venv/installed-test
	$(MAKE) --jobs 2 --output-sync docs lint
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-test
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
