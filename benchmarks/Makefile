# From the repository's root: make -C benchmarks coverage
ROOT := $(abspath ..)
BIN := $(ROOT)/.venv/bin
PEERS := $(ROOT)/.venv-peers

export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
export POLARS_MAX_THREADS := 1
export RAYON_NUM_THREADS := 1

.PHONY: coverage compare-peers compare-scaling compare-startup project

coverage: project
	cd $(ROOT) && $(BIN)/python -m benchmarks.coverage $(ARGS)

compare-peers: $(PEERS)/.ready
	cd $(ROOT) && $(PEERS)/bin/python -m benchmarks.compare_speed peers

compare-scaling compare-startup: compare-%: project
	cd $(ROOT) && $(BIN)/python -m benchmarks.compare_speed $*

project:
	$(MAKE) -s -C $(ROOT) install

# The peers are no dependency of the project, so they get an environment of their own.
$(PEERS)/.ready: $(ROOT)/requirements.lock | project
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --python $(PEERS)/bin/python -r $< rapidstats==0.4.2
	touch $@
