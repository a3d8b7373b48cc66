"""Rows whose outcome is not known yet: undeclared, or declared and tied to the risk.

This check guesses, so it only warns, unless the weights for censoring are shown to be wrong.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, generator
from heldonce.core.censoring import (
    LEAST_Z,
    WAY,
    WAY_IF_UNEVEN,
    excess_events,
    lost_together,
    undeclared_pair,
)
from heldonce.core.checks.checked import MOST_PROBED, TOO_FEW, Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.checks.probe import Probe, as_ranks
from heldonce.core.dataset import named_columns
from heldonce.core.tables.times import as_numbers
from heldonce.core.units import time_blocks
from heldonce.errors import listed
from heldonce.protocols.tasks import OWN_UNITS

# A relation counts from this hazard ratio a standard deviation.
LEAST_RATIO, MOST_CATEGORIES = 1.2, 10


@check(place=75, never=OWN_UNITS)
def censoring(e: Checked) -> Finding:
    if e.probe is None:
        return skipped("censoring", TOO_FEW)
    if e.data.sample.durations is not None:
        return _uneven(e) or _related(e)
    probe, problem = e.probe, e.data.sample.problem
    said = None
    if problem.binary or not problem.classes:
        said = undeclared_pair(probe.table, e.spec.target, problem.binary)
    if problem.binary:
        said = said or _falling_rate(e, probe)
    if said:
        return Finding(
            "censoring", "warned", 1, f"{said} Otherwise waive censoring.", e.probe_examples
        )
    return Finding("censoring", "passed", 0, "No sign that some outcomes are not known yet.")


def _falling_rate(e: Checked, probe: Probe) -> str | None:
    """The latest rows have had the least time for the event, so its rate falls toward the end."""
    dates = [name for name in probe.table if probe.table[name].dtype.kind == "M"]
    for name in dict.fromkeys(filter(None, [e.spec.columns.time, *dates])):
        known = probe.table[name].notna().to_numpy()
        y, times = probe.sample.y[known], as_numbers(probe.table[name])[known]
        if len(np.unique(times)) < 10:
            continue
        fifth = time_blocks(times, 5)
        rows, events = np.bincount(fifth), np.bincount(fifth, y)
        rates, before = events / rows, events[:3].sum() / rows[:3].sum()
        error = np.sqrt(y.var() * (1 / rows[4] + 1 / rows[:3].sum()))
        falls = rates[4] < min(0.75 * before, rates[:4].min()) and rates[3] < before
        if falls and before - rates[4] > (LEAST_Z - 1) * error:
            return (
                f"The share of positives falls from {before:.0%} to {rates[4]:.0%} toward the last "
                f"`{name}`, as it does when recent rows have not had time for the event. {WAY}"
            )
    return None


def _uneven(e: Checked) -> Finding | None:
    """A model can see the features and its own predictions, so none of them may tell who is
    lost."""
    sample, found = e.data.sample, []
    ready = [name for key, name in named_columns(e.spec) if "predictions" in key]
    for side in (e.development, e.holdout):
        rows = np.flatnonzero(side & sample.kind.labelled(sample))
        rows = np.sort(generator(0, "censoring").permutation(rows)[: 10 * MOST_PROBED])
        part = sample.take(rows)
        if (weights := part.truth_weights) is not None and weights.any():
            columns = (e.data.frame[name].iloc[rows] for name in (*e.data.features, *ready))
            found += [each.name for each in columns if lost_together(each, weights, part.groups)]
    if not (names := list(dict.fromkeys(found))):
        return None
    said = (
        f"Who is lost before {sample.problem.horizon:g} can be told from "
        f"{listed(f'`{name}`' for name in names)}, so a worse model could score better. "
        f"{WAY_IF_UNEVEN} Or exclude such a column, above all if it is filled in after the start."
    )
    return Finding("censoring", "failed", len(names), said)


def _related(e: Checked) -> Finding:
    """The weights assume that the rows which were lost had the same risk as those which stayed."""
    sample, roles = e.data.sample, e.spec.columns
    rows = np.flatnonzero(e.development & sample.kind.labelled(sample))
    rows = np.sort(generator(0, "censoring").permutation(rows)[:MOST_PROBED])
    sample, at = sample.take(rows), sample.problem.horizon
    times = np.minimum(np.asarray(sample.durations), at or np.inf)
    outcomes = sample.y == 1, (sample.y == 0) & (times < at)
    units = np.arange(len(rows)) if sample.groups is None else sample.groups + 1
    excesses = [(excess_events(times, each), int(each.sum())) for each in outcomes]

    def bears_on_both(x: Floats) -> bool:
        x = (x - x.mean()) / (x.std() or 1)
        pulls = [(np.bincount(units, x * each), count) for each, count in excesses]
        return all(
            abs(each.sum()) > max(LEAST_Z * np.linalg.norm(each), np.log(LEAST_RATIO) * count)
            for each, count in pulls
        )

    names = dict.fromkeys(filter(None, (*e.data.features, roles.time, roles.site)))
    found = [n for n in names if any(map(bears_on_both, _as_numbers(e.data.frame[n].iloc[rows])))]
    if not found:
        return Finding("censoring", "passed", 0, "No column predicts both censoring and the event.")
    said = (
        f"Both the event and who is lost before {at:g} go with "
        f"{listed(f'`{name}`' for name in found)}, so the risks and the scores may be biased. "
        f"{WAY_IF_UNEVEN}"
    )
    return Finding("censoring", "warned", len(found), said, e.probe_examples)


def _as_numbers(column: pd.Series) -> Iterator[Floats]:
    from scipy.stats import rankdata

    if column.dtype.kind == "O":
        common = column.value_counts().index[:MOST_CATEGORIES]
        yield from ((column == each).to_numpy(float, na_value=0) for each in common)
    else:
        yield rankdata(as_ranks(column))
