PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors

.PHONY: install demo test test-services test-models test-soak test-floors check-resolution bench lint constraints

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
	$(BIN)/pytest -m "services and not soak" --numprocesses auto --dist worksteal

# Each torchvision works with one build of torch, so the two are pinned and installed together.
# The tests import few of these packages' modules, so compiling them all ahead would take longer.
.venv/models-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile torch==2.14.1 torchvision==0.29.1
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt transformers==5.27.1 accelerate==1.16.0 tensorboard datasets
	touch $@

test-models: .venv/models-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "models and not soak" --numprocesses 2 --dist worksteal

test-soak: .venv/models-installed
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -m soak --numprocesses auto --dist worksteal

# Prefect 3.7's server does not start with a later FastAPI, although it allows one. vLLM sets the same bound.
$(FLOORS)/installed: pyproject.toml | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	echo "fastapi<0.137" > $(FLOORS)/constraints.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--constraint $(FLOORS)/constraints.txt --editable ".[dask,hf,local,s3]"
	$(BIN)/uv pip install --quiet --python $(FLOORS) faster-coco-eval pytest pytest-xdist uv
	touch $@

FLOOR_TESTS ?= tests/geometry tests/files tests/scoring tests/store tests/training tests/sources/test_logits.py \
	tests/sources/test_maps.py tests/sources/test_saved_files.py tests/models/test_worker_values.py \
	tests/explorer/test_awkward_projects.py tests/project/test_notes.py tests/reports/test_plots.py tests/reports/test_show.py
FLOOR_SLOW_TESTS ?= tests/flows/test_prefect.py tests/models/test_local_vlms.py tests/models/test_segmenters.py \
	-k "test_prefect or own_replies or own_processor or lacks"

# The kernels get a cache of their own, since two versions of numba would overwrite each other's.
test-floors: export NUMBA_CACHE_DIR := $(abspath $(FLOORS))/numba
test-floors: $(FLOORS)/installed
	$(FLOORS)/bin/python tests/floors.py dask hf local s3
	$(FLOORS)/bin/pytest --numprocesses auto --dist worksteal $(FLOOR_TESTS)
	$(FLOORS)/bin/pytest -m "services or models" --numprocesses 2 --dist loadfile $(FLOOR_SLOW_TESTS)

RESOLVE := $(BIN)/uv pip compile --quiet --python-version 3.11 --python-platform x86_64-manylinux_2_35 pyproject.toml -

# groundscore must be installable beside the packages that models need.
check-resolution: install
	printf '%s\n' 'vllm>=0.11' | $(RESOLVE) | grep '^vllm=='
	printf '%s\n' vllm==0.11.0 | $(RESOLVE) | grep '^vllm=='
	printf '%s\n' numpy==1.26.4 transformers==4.46.3 | $(RESOLVE) | grep '^pyarrow==2[45]'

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
