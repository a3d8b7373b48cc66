"""The error and CPU time of estimating AUC without labels, beside NannyML's CBPE.

Both get the census log's first year as the reference, and windows of 2,500 rows. Each runs this
file in its own environment. Imports and a first small call are not timed.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

REFERENCE_ROWS, WINDOW, ROUNDS = 17_197, 2500, 5


def ours(reference: pd.DataFrame, fresh: pd.DataFrame) -> list[float]:
    from heldonce.core.metrics import CATALOG
    from heldonce.core.monitoring.estimate import Estimator
    from heldonce.core.monitoring.window_summary import summarise
    from heldonce.core.prediction import Prediction, two_columns
    from heldonce.core.problem import Problem
    from heldonce.core.sample import Sample

    def predicted(rows: pd.DataFrame) -> Prediction:
        return Prediction(probabilities=two_columns(rows.score.to_numpy(float)))

    metric, problem = CATALOG["roc_auc"], Problem((0, 1))
    sample = Sample(problem, reference.employed.to_numpy(np.int16))
    summary = summarise(sample, predicted(reference), metric, None)
    estimator = Estimator(metric, sample, predicted(reference), summary)
    unlabelled = Sample(problem, np.zeros(WINDOW, np.int16))
    return [estimator.estimate(unlabelled, predicted(each))[0] for each in windows(fresh)]


def nannyml(reference: pd.DataFrame, fresh: pd.DataFrame) -> list[float]:
    from nannyml import CBPE

    columns = {"y_pred_proba": "score", "y_pred": "decision", "y_true": "employed"}
    estimator = CBPE(
        ["roc_auc"], problem_type="classification_binary", chunk_size=WINDOW, **columns
    )
    found = estimator.fit(reference).estimate(fresh.drop(columns="employed"))
    return found.filter(period="analysis").to_df()["roc_auc", "value"].tolist()


def windows(fresh: pd.DataFrame) -> list[pd.DataFrame]:
    return [fresh[start : start + WINDOW] for start in range(0, len(fresh), WINDOW)]


def measure(tool: str) -> dict[str, float]:
    log = pd.read_parquet(Path(os.environ["PUBLIC_DATA_DIR"], "census_log.parquet"))
    log = log[["score", "employed"]].assign(decision=(log.score > 0.5).astype(int))
    reference, fresh = log[:REFERENCE_ROWS], log[REFERENCE_ROWS:].reset_index(drop=True)
    fresh, call, seconds = fresh[: len(fresh) // WINDOW * WINDOW], globals()[tool], []
    call(reference, fresh[:WINDOW])
    for _ in range(ROUNDS):
        start = time.process_time()
        estimates = call(reference, fresh)
        seconds.append(time.process_time() - start)
    errors = np.abs(
        np.subtract(estimates, [roc_auc_score(w.employed, w.score) for w in windows(fresh)])
    )
    return {
        "mean error": errors.mean(),
        "largest error": errors.max(),
        "seconds": np.median(seconds),
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1])))
    else:
        for name, python in (("ours", sys.executable), ("nannyml", ".venv-nannyml/bin/python")):
            said = subprocess.check_output([python, "-m", "benchmarks.estimate", name], text=True)
            print(name, said.splitlines()[-1])
