"""The origins of a backtest, and the rows that are forecast from each."""

from dataclasses import replace
from math import ceil

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.series import Layout, Panel


def axes_of(sample: Sample) -> tuple[Layout, Integers, Integers]:
    """Return a forecast's layout, and each row's series and step of the grid."""
    layout = sample.problem.layout
    assert layout is not None and sample.series is not None and sample.ticks is not None
    return layout, sample.series, sample.ticks


def seen_from(sample: Sample, rows: Integers, steps: Integers) -> Sample:
    """Take rows as forecasts made so many steps before, each scaled by what was known then."""
    layout, series, ticks = axes_of(sample)
    scales = Panel(series, ticks).scales(sample.y, layout.season, series[rows], ticks[rows] - steps)
    return replace(sample.take(rows), steps=steps, scales=scales)


def _begun(series: Integers, ticks: Integers) -> Integers:
    """Return for each row the first step of its series."""
    return np.asarray(Panel(series, ticks).first[series])


def held_out(sample: Sample, holdout: Integers) -> tuple[Integers, Sample]:
    """Return the rows that a look scores, and their sample.

    A forecast's row comes once for each origin whose horizon reaches it. The last horizon ends on
    the holdout's last row.
    """
    if sample.problem.layout is None or not len(holdout):
        return holdout, sample.take(holdout)
    layout, series, ticks = axes_of(sample)
    holdout = holdout[np.lexsort((series[holdout], ticks[holdout]))]
    own, begun = ticks[holdout], _begun(series, ticks)[holdout]
    known = ticks[ticks < own[0]].max(initial=ticks.min())
    rows, steps = [holdout[:0]], [own[:0]]
    for origin in range(own[-1] - layout.horizon, known - 1, -layout.every)[::-1]:
        at = np.arange(*np.searchsorted(own, [origin, origin + layout.horizon], side="right"))
        at = at[begun[at] <= origin]
        rows.append(holdout[at])
        steps.append(own[at] - origin)
    scored = np.concatenate(rows)
    return scored, seen_from(sample, scored, np.concatenate(steps))


def with_origins(sample: Sample) -> Sample:
    """Give a forecast's development rows origins whose horizons do not overlap.

    They keep the rhythm of the holdout's. A row that none of them forecasts has the step 0.
    """
    if sample.problem.layout is None:
        return sample
    layout, series, ticks = axes_of(sample)
    spacing = layout.every * ceil(layout.horizon / layout.every)
    steps = (ticks - ticks.max() - 1) % spacing + 1
    steps[(steps > layout.horizon) | (_begun(series, ticks) > ticks - steps)] = 0
    return seen_from(sample, np.arange(len(sample)), steps)


def step_column(sample: Sample) -> dict[str, Integers]:
    """Return what a table of predictions needs, beside the row, to identify a forecast."""
    return {} if sample.steps is None else {STEP_AHEAD: sample.steps}
