"""A result's JSON as a page and as a summary."""

import numpy as np
import pandas as pd
from scipy.special import expit

import heldonce
from heldonce.core.records import parsed
from heldonce.core.views.records import Drawings
from heldonce.report import outlines
from heldonce.report.render.html import as_html
from heldonce.report.render.markdown import as_markdown
from heldonce.results.evaluation import Evaluation


def report_page(parts, drawings, spec):
    result = parsed(Evaluation, parts)
    return as_html(result, outlines.page(result, drawings or Drawings(), spec))


def summary(parts):
    result = parsed(Evaluation, parts)
    return as_markdown(result, outlines.summary(result))


DAY = pd.Timedelta(days=1)
KINDS = ("classification", "regression", "survival", "forecast", "retrieval", "items", "judged")


def compared(kind, noises, rows=240, *, guarded=False, **keys):
    """A simulated baseline whose errors have a spread of 1, and a challenger for each noise."""
    rng = np.random.default_rng(0)
    truth, number = rng.normal(size=rows), np.arange(rows)
    spreads = {"old": 1, **{f"new{at}": each for at, each in enumerate(noises)}}
    models = {name: truth + rng.normal(0, each, rows) for name, each in spreads.items()}
    chances = {name: expit(2 * each) for name, each in models.items()}
    scores = {name: -abs(each - truth) for name, each in models.items()}
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(number, "D")
    labelled = rng.random(rows) < 0.5
    labels = {name: np.where(labelled, each, np.nan) for name, each in scores.items()}
    y, given, metric, own = {
        "classification": (truth > 0, chances, "brier", {}),
        "regression": (truth, models, "mae", {}),
        "survival": (2 * np.exp(-truth), chances, "brier", {"event": number % 5 > 0, "at": 1.5}),
        "forecast": (truth, models, "mae", {"time": days, "origin": days[number // 4 * 4] - DAY}),
        "retrieval": ((truth > 0.3) * 1, models, "map", {"query": number // 6}),
        "items": (None, scores, "mean_score", {}),
        "judged": (None, scores, "mean_score", {"human": labels}),
    }[kind]
    if guarded:
        keys["guardrails"] = [{"metric": metric, "at_most": 0.15}]
    return heldonce.compare(y, given, metric=metric, resamples=200, **own | keys)
