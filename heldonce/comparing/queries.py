"""A ranking metric taken within each query, so that a query is one item with one score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.comparing.columns import Columns
from heldonce.comparing.sample import prepared
from heldonce.comparing.settings import Settings
from heldonce.errors import DataError, SettingError
from heldonce.protocols.schema import MetricSpec

_RANKING = ("average_precision", "roc_auc")


def by_query(
    columns: Columns, settings: Settings, query: pd.Series
) -> tuple[Columns, Settings, list[str]]:
    """Return each model's score for each query, the settings that average them, and notes."""
    others = (
        columns.groups or columns.slices or columns.pair or settings.also or settings.guardrails
    )
    if settings.metric.name not in _RANKING:
        raise SettingError("query", f"needs the metric {' or '.join(_RANKING)}.")
    if others or any(
        each is not None for each in (columns.time, columns.sites, columns.weights, columns.event)
    ):
        raise SettingError(
            "query", "takes one metric, and no groups, slices, time, event or weights."
        )
    if query.isna().any():
        raise DataError(f"The query `{query.name}` is blank in some rows. Fill or remove them.")
    sample, predictions, [metric] = prepared(columns, settings)[0]
    rows = query.groupby(query.to_numpy()).indices.values()
    values = np.array(
        [[metric.value(sample.take(at), p.take(at)) for p in predictions.values()] for at in rows]
    )
    if not (defined := ~np.isnan(values).any(axis=1)).any():
        raise DataError(f"No `{query.name}` has both relevant and other rows. Check `--query`.")
    notes = [f"Each score is the mean {metric.name} over the queries ({defined.sum():,})."]
    if left := int((~defined).sum()):
        notes.append(f"It is undefined for {left:,} more, which are left out for all models.")
    models = {
        name: pd.DataFrame(each) for name, each in zip(predictions, values[defined].T, strict=True)
    }
    mean = {"metric": MetricSpec(name="mean_score"), "positive": None, "failed": None}
    return replace(columns, target=None, models=models), settings.model_copy(update=mean), notes
