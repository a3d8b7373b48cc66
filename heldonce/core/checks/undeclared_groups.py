"""A column that looks like a subject, site or time that the split ignores, and what that costs."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.checks.checked import TOO_FEW, Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.checks.probe import Probe, as_ranks, is_clear

GROUP_NAMES = re.compile(
    r"(?i)(?<![a-z])(id|subject|patient|person|user|customer|client|account|speaker|session|site|"
    r"hospital|clinic|center|centre|school|store|shop|device|batch|household)(id)?(?![a-z])"
)
MOST_PRICED = 3
FEWEST_GROUPS = 10


@check(place=60, leak=True, never=("forecast",))
def undeclared_groups(e: Checked) -> Finding:
    if e.probe is None or not e.probe_folds or not e.data.features:
        return skipped("undeclared_groups", TOO_FEW if e.data.features else "There is no feature.")
    roles = e.spec.columns
    declared = (*e.spec.outcomes, roles.group, roles.site, roles.time, e.spec.split.column)
    suspects = {
        name: _suspicion(e.probe, name, e.data.features)
        for name in e.probe.table
        if name not in declared
    }
    for name in sorted(suspects, key=lambda each: -suspects[each])[:MOST_PRICED]:
        if suspects[name] and (finding := _priced(e, e.probe, name)):
            return finding
    return Finding(
        "undeclared_groups",
        "passed",
        0,
        "No column looks like a subject, site or time that the split ignores.",
    )


def _suspicion(probe: Probe, name: str, features: tuple[str, ...]) -> float:
    """Above 0 if the column is more like a name than a measure, and its rows are alike.

    In an experiment every subject has every label, so there only the features show it.
    """
    column, named = probe.table[name], bool(GROUP_NAMES.search(name))
    if column.isna().mean() > 0.1:
        return 0  # a role must be known for every row
    if column.dtype.kind == "M":
        return max(probe.alone(column) - 0.02, 0)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    levels = codes.max() + 1
    fractional = column.dtype.kind == "f" and (column.dropna() % 1).any()
    if fractional or not (3 if named else FEWEST_GROUPS) <= levels <= 0.9 * len(codes):
        return 0
    label = _alike(codes, probe.targets)
    others = [as_ranks(probe.table[each]) for each in features[:50] if each != name]
    likeness = np.mean([_alike(codes, each[:, None]) for each in others]) if others else 0
    many_names = column.dtype.kind == "O" and levels >= 30
    if label < 0.05:
        return max(float(likeness), 0.01) if named or likeness > 0.25 else 0
    return label + max(float(likeness), 0) if named or many_names or likeness > 0.25 else 0


def _alike(codes: Floats, values: Floats) -> float:
    """The correlation of two rows with the same code."""
    centred, sizes = values - values.mean(axis=0), np.bincount(codes)
    mates = sizes[codes] - 1
    means = np.column_stack(
        [(np.bincount(codes, v)[codes] - v) / np.maximum(mates, 1) for v in centred.T]
    )
    spread = np.sum(centred[mates > 0] ** 2)
    return float(np.sum(centred * means) / spread) if spread else 0.0


def _priced(e: Checked, probe: Probe, name: str) -> Finding | None:
    codes = as_ranks(probe.table[name]) + 1
    role = "time" if probe.table[name].dtype.kind == "M" else "group"
    if role == "time":
        sample, folding = (
            replace(probe.sample, times=codes),
            replace(e.folding, by_time=True, label_delay=0),
        )
    else:
        sample, folding = (
            replace(probe.sample, groups=codes.astype(int)),
            replace(e.folding, by_group=True),
        )
    if not (folds := e.folds_of(sample, folding)):
        return None
    features = list(e.data.features)
    if role == "group" and not GROUP_NAMES.search(name):
        # Holding out a category's values loses what that category says, which shows no group.
        features = [each for each in features if not _recodes(probe.table[each], codes)]
    if not features:
        return None
    now, apart = (probe.predicted(features, each) for each in (e.probe_folds, folds))
    rows = ~np.isnan(now[:, 0] + apart[:, 0])
    now[~rows] = apart[~rows] = np.nan
    price = (probe.losses(apart) - probe.losses(now))[rows]
    if not is_clear(price, codes[rows].astype(int), 0.05):
        return None
    whole = e.table[name].to_numpy()[e.data.rows]
    units = pd.factorize(whole)[0]
    shared = e.holdout & np.isin(units, units[e.development]) if role == "group" else e.holdout
    if role == "group" and units.max() + 1 < FEWEST_GROUPS:
        role = "site"
    line = f"columns: {{{role}: {json.dumps(name, ensure_ascii=False)}}}"
    message = (
        f"`{name}` looks like a {'time' if role == 'time' else 'subject or site'} that the split "
        f"ignores. A quick model has {probe.score(now)} as split now, and {probe.score(apart)} "
        f"split by it. Excluding it does not help: if the model will meet new ones, add `{line}`."
    )
    return e.about(
        "undeclared_groups", "warned", shared if e.holdout.any() else e.development, message
    )


def _recodes(column: pd.Series, codes: Floats) -> bool:
    """Tell whether a column is this one, perhaps under other names."""
    pairs = pd.DataFrame({"own": as_ranks(column), "codes": codes}).drop_duplicates()
    return bool(pairs.own.is_unique and pairs.codes.is_unique)
