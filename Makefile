PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu-check install

demo: install
	$(BIN)/agls --config=digits

test: install
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check

install: .venv/.installed

.venv/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
