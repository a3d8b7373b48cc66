"""A binary classifier's decisions in counts and hours."""

from typing import Any

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.views.confusion import counts
from heldonce.core.views.records import OperatingPoint
from heldonce.core.views.thresholds import Sweep, own_threshold

RECALLS = (0.5, 0.8, 0.95)


def operating_points(
    model: str,
    sample: Sample,
    weights: Floats,
    prediction: Prediction,
    sweep: Sweep | None,
    minutes_per_flag: float | None,
) -> list[OperatingPoint]:
    """The model's own rule, then the highest thresholds that reach a few recalls on these rows."""
    rules: list[tuple[str, float | None, Floats]] = []
    if prediction.decisions is not None:
        table = counts(sample, weights, prediction.decisions)
        rules.append(("own", own_threshold(sample.problem, prediction), table))
    if sweep:
        totals = np.array([sweep.false_alarms[-1], sweep.caught[-1]])
        for at in np.unique(np.searchsorted(sweep.caught / totals[1] + 1e-12, RECALLS)):
            flagged = np.array([sweep.false_alarms[at], sweep.caught[at]])
            table = np.column_stack([totals - flagged, flagged])
            rules.append(("descriptive", float(sweep.scores[at]), table))
    costs = sample.problem.costs
    return [
        OperatingPoint(
            model,
            rule,
            threshold,
            weighted=sample.is_weighted,
            **_point(table, costs, minutes_per_flag),
        )
        for rule, threshold, table in rules
    ]


def _point(table: Floats, costs: Floats | None, minutes: float | None) -> dict[str, Any]:
    """`table` is truth by decision. A decision that is no class refers the row to someone."""
    caught, false_alarms, referred = table[1, 1], table[0, 1], table[:, 2:].sum()
    flagged, positives = caught + false_alarms, table[1].sum()
    point = {
        "caught": caught,
        "missed": table[1, 0],
        "false_alarms": false_alarms,
        "flagged": flagged,
        "recall": caught / positives if positives else None,
        "precision": caught / flagged if flagged else None,
    }
    if table.shape[1] > 2:
        point["referred"] = referred
    if costs is not None:
        point["cost"] = (table * costs[:, : table.shape[1]]).sum() / table.sum()
    if minutes is not None:
        point["false_alarm_hours"] = false_alarms * minutes / 60
        point["review_hours"] = (flagged + referred) * minutes / 60
    return {key: None if value is None else float(value) for key, value in point.items()}
