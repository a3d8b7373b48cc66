"""Results made by hand around real views, with markup wherever a user can write."""

import numpy as np
import pytest
from scipy.special import expit

from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.records import as_json
from heldonce.core.sample import Sample
from heldonce.core.views.describe import describe
from simulated import protocol

MODEL, COLUMN, LABEL = "<i id=user>new</i>", '"><i id=user>ward</i>', "</text><i id=user>ill"
CLAIM = "<script>console.error(1)</script><i id=user>It helps</i> & more"
SPAN = {"estimate": 0.4, "low": 0.3, "high": 0.5, "reason": None}
GAIN = {"gain": 0.05, "low": 0.03, "high": 0.07, "reason": None}


def _views(task, names, rows):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=rows)
    if task == "regression":
        sample, reach = Sample(Problem(), 9 + signal + rng.normal(size=rows)), rng.random(rows)
        one = Prediction(values=9 + signal, bounds=np.column_stack([8 - reach, 10 + reach]))
    else:
        problem, chances = Problem(("well", LABEL)), two_columns(expit(signal))
        sample = Sample(problem, (rng.random(rows) < chances[:, 1]).astype(int))
        one = Prediction(problem.decide(chances), chances)
    slices = [({COLUMN: LABEL}, np.arange(100))]
    return describe(sample, dict.fromkeys(names, one), slices=slices, minutes_per_flag=15)


def _evaluation(task="classification", rows=300, models=2, columns=1, values=2, metrics=2):
    names = [MODEL, *(f"old{'_' * 60}{at}" for at in range(1, models))]
    measures = [f"metric_{at}" for at in range(metrics)]
    labels = [{f"{COLUMN}{c}": f"{LABEL}{v}"} for c in range(columns) for v in range(values)]
    places = [
        {"set": name, "slice": label, "rows": rows}
        for name in ("holdout", "development", "abroad")
        for label in (None, *labels)
    ]
    pair = {"challenger": MODEL, "baseline": names[1], "metric": measures[0]}
    judged = {"verdict": "pass", "reason": "above the margin"}
    own, point = {"model": MODEL, "metric": measures[0]}, {"training": 0.2, **SPAN}
    views = _views(task, names, rows)
    parts = dict(
        kind="evaluate",
        name=COLUMN,
        created_at="2026-01-01T00:00:00Z",
        positive=LABEL,
        digests={"protocol": "a" * 64},
        metrics=[{"name": name, "higher_is_better": False, "params": {}} for name in measures],
        checks=[
            {
                "id": "labels",
                "status": "waived",
                "count": 1,
                "message": f"`{COLUMN}`",
                "reason": CLAIM,
            }
        ],
        split={
            "by": "random",
            "development_rows": rows,
            "holdout_rows": rows,
            "gap_rows": 0,
            "resplit": None,
        },
        look={"status": "first", "reason": None},
        leaderboard=[{"model": name, "metric": measures[0], **SPAN} for name in names],
        scores=[
            {"model": name, "metric": metric, **place, **SPAN}
            for place in places
            for metric in measures
            for name in (names[:2] if place["slice"] else names)
        ],
        gains=[pair | place | GAIN for place in places[1:]],
        comparisons=[pair | GAIN | judged | {"margin": 0.02}],
        conditions=[
            {
                "kind": "guardrail",
                "metric": "recall",
                "slice": label,
                "requirement": "",
                **SPAN,
                **judged,
            }
            for label in labels
        ],
        bootstrap={"unit": "row", "units": rows, "resamples": 2000, "confidence": 0.95},
        verdict="pass",
        conclusion=f"`{MODEL}` is better.",
        by_group=[
            own
            | {"groups": 9, "defined": 8, "pooled": SPAN, "equal_groups": SPAN}
            | {"worst": 0.9, "median": 0.4, "best": 0.1}
        ],
        refits={"count": 2, "resample_training": True, "gains": [0.04, 0.06], "model_gain": 0.05},
        tuning=[
            {
                "model": name,
                "trials": 3,
                "search": {COLUMN: LABEL},
                "edges": [COLUMN],
                "best": {},
                "fit_seconds": 1,
            }
            | dict.fromkeys(["inner_score", "nested_score", "optimism", "model_bytes"])
            for name in names
        ],
        ablation=own
        | {
            "variants": [{"without": [COLUMN], **SPAN}],
            "effects": [{"component": COLUMN, **GAIN}],
            "interaction": None,
        },
        curves=own
        | {
            "more_data_helps": None,
            "reading": "",
            "learning": [{"rows": size, **point} for size in (50, 100)],
            "validation": [{"parameter": COLUMN, "points": [{"value": LABEL, **point}]}],
        },
        **as_json(views.tables),
    )
    study = {"claim": CLAIM, "boundary": [{"dimension": COLUMN}]}
    return parts, views.drawings, protocol(study=study)


@pytest.fixture
def evaluation():
    """Makes the three arguments of `report_page`."""
    return _evaluation


@pytest.fixture
def markup():
    return MODEL, COLUMN, LABEL, CLAIM
