# From the repository's root: make -f benchmarks/monitoring.mk alarms
BIN := .venv/bin
PEERS := .venv-nannyml .venv-evidently

export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
# Both peers report their use unless told not to.
export NML_DISABLE_USAGE_LOGGING := 1
export DO_NOT_TRACK := 1
export EVIDENTLY_DISABLE_TELEMETRY := 1

.PHONY: alarms flags drift-speed peers project

alarms flags: project
	$(BIN)/python -m benchmarks.monitoring $@ $(ARGS)

drift-speed: peers
	$(BIN)/python -m benchmarks.drift_speed

peers: $(PEERS:=/.ready)

project:
	$(MAKE) -s install

# The peers' requirements conflict with the project's, so each gets an environment of its own.
.venv-nannyml/.ready: PACKAGES := nannyml==0.13.1 statsmodels
.venv-evidently/.ready: PACKAGES := evidently==0.7.23 "pandas==3.0.*"
$(PEERS:=/.ready): %/.ready: | project
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $*
	$(BIN)/uv pip install --quiet --python $*/bin/python $(PACKAGES)
	touch $@
