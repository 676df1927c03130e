PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-browser test-install lint

install: .venv/dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The demo does without the tools of development. pip compiles on one core and compileall on all; like pip,
# we pass over the files that packages ship for other versions of Python.
.venv/demo: EXTRAS := cluster,grib
.venv/dev: EXTRAS := dev
.venv/demo .venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/(tests|testing|transformers/models)/' .venv/lib soil_pipeline || true
	touch .venv/demo $@

run: .venv/demo
	test -f demo/soil.toml || $(BIN)/soil-pipeline init demo --template demo
	$(BIN)/soil-pipeline run --home demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-browser: install
	$(BIN)/pytest -m browser

test-install: install
	$(BIN)/pytest -m install --numprocesses 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
