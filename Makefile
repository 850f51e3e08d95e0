PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-services test-models bench lint constraints

install: .venv/installed

# uv installs in seconds. Bytecode is compiled ahead, since Prefect starts twice as slowly without it.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/groundscore demo

# Hundreds of tests start the command, so its bytecode is compiled ahead too.
test: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses auto --dist worksteal

test-services: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -m services --numprocesses auto --dist worksteal

# Each torchvision works with one build of torch, so the two are pinned and installed together.
.venv/models-installed: .venv/installed
	$(BIN)/python -m pip install --quiet torch==2.14.1 torchvision==0.29.1
	$(BIN)/python -m pip install --quiet --constraint constraints.txt transformers==5.27.1 accelerate==1.16.0 tensorboard
	touch $@

test-models: .venv/models-installed
	$(BIN)/pytest -m models

# ONLY="kernel score-l" picks groups.
bench: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/run.py $(ONLY)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins for every Python version and platform. Add UPGRADE=--upgrade to move them forward.
constraints: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header $(UPGRADE) \
		--extra dev --extra bench --output-file constraints.txt pyproject.toml
