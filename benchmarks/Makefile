# From the repository's root: make -C benchmarks coverage
ROOT := $(abspath ..)
BIN := $(ROOT)/.venv/bin
RUN := cd $(ROOT) && $(BIN)/python -m

export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
export POLARS_MAX_THREADS := 1
export RAYON_NUM_THREADS := 1
# NannyML and Evidently report their use unless told not to.
export NML_DISABLE_USAGE_LOGGING := 1
export DO_NOT_TRACK := 1
export EVIDENTLY_DISABLE_TELEMETRY := 1

PLAIN := conformance coverage hard_errors judges retrieval loop designs findings recognition contract nested_cv whole_runs long_history scaling
ALL := compare-peers compare-scaling compare-startup compare-trials compare-ranking drift-speed estimate alarms flags survival-coverage survival-speed forecast-errors forecast-speed $(PLAIN)
.PHONY: all project $(ALL)

all: $(ALL)

$(PLAIN): project
	$(RUN) benchmarks.$@ $(ARGS)

alarms flags: project
	$(RUN) benchmarks.monitoring $@ $(ARGS)

compare-scaling compare-startup compare-trials compare-ranking: compare-%: project
	$(RUN) benchmarks.compare_speed $*

compare-peers: $(ROOT)/.venv-peers/.ready
	cd $(ROOT) && .venv-peers/bin/python -m benchmarks.compare_speed peers

survival-coverage: project
	$(RUN) benchmarks.survival coverage $(ARGS)

survival-speed: $(ROOT)/.venv-survival/.ready
	cd $(ROOT) && .venv-survival/bin/python -m benchmarks.survival speed

forecast-errors: project
	$(RUN) benchmarks.forecasts errors $(ARGS)

forecast-speed: $(ROOT)/.venv-forecast/.ready
	$(RUN) benchmarks.forecasts speed

drift-speed: $(ROOT)/.venv-nannyml/.ready $(ROOT)/.venv-evidently/.ready
	$(RUN) benchmarks.drift_speed

estimate: $(ROOT)/.venv-nannyml/.ready
	$(RUN) benchmarks.estimate

project:
	$(MAKE) -s -C $(ROOT) install

# Peers are no dependency of the project, and some conflict with it, so each has its own environment.
$(ROOT)/.venv-peers/.ready: PACKAGES := -r $(ROOT)/requirements.lock rapidstats==0.4.2
$(ROOT)/.venv-survival/.ready: PACKAGES := -r $(ROOT)/requirements.lock survival==2.0.0
$(ROOT)/.venv-forecast/.ready: PACKAGES := mlforecast==1.1.0 lightgbm==4.7.0 pyarrow
$(ROOT)/.venv-nannyml/.ready: PACKAGES := nannyml==0.13.1 statsmodels
$(ROOT)/.venv-evidently/.ready: PACKAGES := evidently==0.7.23 "pandas==3.0.*"
$(ROOT)/.venv-%/.ready: $(ROOT)/requirements.lock | project
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(PACKAGES)
	touch $@
