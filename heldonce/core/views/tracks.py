"""Forecasts over what happened, for a few series."""

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.sample import Sample
from heldonce.core.splitting.origins import axes_of
from heldonce.core.views.describe import Subject
from heldonce.core.views.records import Track

MOST_POINTS, MOST_MODELS = 400, 2


def tracks(subject: Subject) -> list[Track]:
    """Draw the series on which the first model does best, about as usual, and worst."""
    sample, models = subject.sample, dict(list(subject.models.items())[:MOST_MODELS])
    layout, series, _ = axes_of(sample)
    errors = [
        np.bincount(series, np.abs(each.get("values") - sample.y)) for each in models.values()
    ]
    against = errors[1] if errors[1:] else np.bincount(series, np.abs(sample.y))
    present = np.flatnonzero(np.bincount(series))
    order = present[np.argsort(errors[0][present] / np.maximum(against[present], 1e-300))]
    chosen = {order[len(order) // 2]: "typical", order[0]: "best", order[-1]: "worst"}
    found = []
    for number, standing in chosen.items():
        rows = _latest(sample, np.flatnonzero(series == number))
        origins, times = sample.origins[rows], np.asarray(sample.times)[rows]
        found.append(
            Track(
                sample.series_names[number],
                standing if len(order) > 1 else "",
                [layout.grid.shown(each) for each in times],
                np.flatnonzero(np.diff(origins, prepend=origins[0])).tolist(),
                sample.y[rows].tolist(),
                {name: each.get("values")[rows].tolist() for name, each in models.items()},
            )
        )
    return found


def _latest(sample: Sample, rows: Integers) -> Integers:
    """Keep the latest forecasts of one series whose horizons do not overlap, in time's order."""
    ticks, origins, kept = axes_of(sample)[2], sample.origins[rows], [rows[:0]]
    for origin in np.unique(origins)[::-1]:
        own = rows[origins == origin]
        if not len(kept[0]) or ticks[own].max() < ticks[kept[0][0]]:
            kept.insert(0, own[np.argsort(ticks[own])])
        if sum(map(len, kept)) >= MOST_POINTS:
            break
    return np.concatenate(kept)[-MOST_POINTS:]
