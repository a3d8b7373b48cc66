PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

# Where .ci/run puts the programs that some tests need.
export PATH := $(PATH):$(CURDIR)/.venv-tools/bin

.PHONY: demo test test-core test-floors test-versions lint docs bench lab install lock schema

demo: $(READY)
	$(BIN)/heldonce demo

# Threads that spin for a busy core would only slow the other tests.
test test-core test-floors test-versions: export OMP_NUM_THREADS = 1

# One more worker than CI has cores, since some tests wait for a schedule or a server.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test-core: $(READY)
	$(BIN)/pytest -n 2 tests/core tests/protocols

# The oldest Python with the lowest versions that we allow, and the newest with the locked ones.
OLDEST ?= 3.11
NEWEST ?= 3.15
QUICK := tests/core tests/protocols tests/adapters tests/study tests/docs tests/cli/test_init.py \
	tests/cli/test_demos.py
FLOOR_TOOLS := hypothesis lightgbm psutil pytest pytest-xdist statsmodels xgboost-cpu
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python

# The locked versions, except for the oldest pandas and scikit-learn that we allow.
test-floors: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-floors
	grep -Ev '^(pandas|scikit-learn|scikit-survival)==' requirements.lock >.venv-floors/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-floors -c .venv-floors/pins.txt -e . \
		pandas==2.2.3 scikit-learn==1.5.2 $(FLOOR_TOOLS)
	.venv-floors/bin/pytest -n 2 tests/flows/test_floors.py tests/core tests/protocols \
		tests/study/test_log.py::test_a_corrected_reference_is_taken_up_and_a_bad_cell_spoils_one_window

test-versions: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(OLDEST) .venv-oldest
	$(UV_INSTALL) .venv-oldest --resolution lowest-direct -e ".[dask,postgres,s3]"
	$(UV_INSTALL) .venv-oldest --group dev
	.venv-oldest/bin/pytest -n 2 --dist loadfile $(QUICK)
	$(BIN)/uv venv --quiet --clear --python $(NEWEST) .venv-newest
	$(UV_INSTALL) .venv-newest -r requirements.lock -e .
	.venv-newest/bin/pytest -n 2 --dist loadfile $(QUICK)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python tools/api_reference.py
	$(BIN)/mkdocs build --quiet

bench:
	$(MAKE) -C benchmarks

lab: $(READY)
	$(BIN)/python -m lab $(ARGS)

install: $(READY)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# Without compiled bytecode every command would spend seconds longer on its imports.
$(READY): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	$(BIN)/python -m compileall -q heldonce flows tasks protocols
	touch $@

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --all-extras \
		--custom-compile-command "make lock" --group dev pyproject.toml -o requirements.lock

schema: $(READY)
	$(BIN)/python tools/protocol_schema.py
