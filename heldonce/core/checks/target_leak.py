"""Nothing should give the target away. This check guesses, so it only warns."""

import json

import numpy as np
import pandas as pd

from heldonce.core.checks.checked import TOO_FEW, Checked, check
from heldonce.core.checks.finding import DOMINATES, Finding, skipped
from heldonce.core.checks.probe import Probe, as_bins, as_ranks, explained
from heldonce.core.logistic import logistic
from heldonce.errors import listed

# Among a few features, one that dominates is no surprise.
FEWEST_FOR_DOMINANCE, MOST_CATEGORIES = 8, 31
STRONG_MEASUREMENT = 0.92
MOST_COPIES, MOST_ROWS_ALIKE = 20, 0.95


@check(place=50, leak=True)
def target_leak(e: Checked) -> Finding:
    if e.probe is None or not e.data.features:
        return skipped("target_leak", TOO_FEW if e.data.features else "There is no feature.")
    probe, limit = e.probe, e.data.sample.kind.gives_away
    alone = {name: probe.alone(probe.table[name]) for name in e.data.features}
    ranked = sorted(alone, key=lambda name: -alone[name])
    single = [name for name in ranked if alone[name] >= _limit(probe, name, limit)]
    if not single and (copies := _copies_of_follow_up(probe, ranked)):
        return _warning(e, copies, "repeats the event or its time in nearly all rows")
    # An exact sum is the whole story, even where its largest term is nearly enough.
    exact = _combination(probe, ranked) if not single or not probe.sample.problem.classes else []
    if len(exact) > 1 or (exact and not single):
        return _warning(
            e, exact, "together give the target away" if exact[1:] else "gives the target away"
        )
    if copies := [name for name in ranked[:MOST_COPIES] if not single and _is_copy(probe, name)]:
        return _warning(e, copies, "repeats the target in nearly all rows")
    if single:
        share = f"{alone[single[0]]:.0%} of its variation"
        return _warning(e, single, f"alone would all but give the target away ({share})")
    # A category or a calendar's number that dominates, as the hour does for traffic, is usual.
    dominant = alone[ranked[0]] >= 0.1 and probe.table[ranked[0]].nunique() > MOST_CATEGORIES
    if len(ranked) >= FEWEST_FOR_DOMINANCE and dominant and (folds := e.probe_folds):
        full, rest = (probe.predicted(columns, folds, leaf=5) for columns in (ranked, ranked[1:]))
        lost = probe.losses(rest) - probe.losses(full)
        clear = (
            probe.skill(full) > 0.1 and np.nanmean(lost) > 3 * np.nanstd(lost) / len(lost) ** 0.5
        )
        if clear and probe.skill(rest) < min(0.5 * probe.skill(full), alone[ranked[0]]):
            scores = f"{probe.score(full)} with it, and {probe.score(rest)} without"
            return _warning(e, ranked[:1], f"{DOMINATES}: a quick model has {scores}")
    order = {f"The id `{name}`": probe.table[name] for name in filter(None, [e.spec.columns.id])}
    order["The order of the rows"] = pd.Series(probe.table.index)
    for what, column in order.items():
        if probe.alone(column) >= limit:
            message = (
                f"{what} gives the target away. No model sees it here, but a feature that was "
                "computed from it would leak. List any such under `columns: {exclude: [...]}`."
            )
            return Finding("target_leak", "warned", 1, message, e.probe_examples)
    return Finding(
        "target_leak", "passed", 0, "No column or simple combination gives the target away."
    )


def _limit(probe: Probe, name: str, limit: float) -> float:
    """A good measurement can nearly part the classes. A noisy copy of the label has few values."""
    column = probe.table[name]
    measured = column.dtype.kind in "fi" and column.nunique() > 2 * probe.targets.shape[1] + 2
    return max(limit, STRONG_MEASUREMENT) if measured and not column.hasnans else limit


def _copies_of_follow_up(probe: Probe, names: list[str]) -> list[str]:
    """Events after the horizon hide such a copy from a comparison with the label."""
    from scipy.stats import rankdata

    times, events = probe.sample.durations, probe.sample.events
    if times is None or events is None:
        return []
    outcomes = events[:, None].astype(float), rankdata(times)[:, None]
    bins = {name: as_bins(probe.table[name]) for name in names}
    return [n for n in names if max(explained(bins[n], each) for each in outcomes) >= 0.8]


def _is_copy(probe: Probe, name: str) -> bool:
    """A copy with a few wrong cells explains little variance if those are far off, or if a class
    is rare. So count the rows that agree."""
    column, y = probe.table[name], probe.sample.y
    if probe.sample.problem.classes:
        counts = np.unique(y, return_counts=True)[1]
        if column.nunique() > 2 * len(counts) + 2 or counts.min() < 20:
            return False
        table = pd.crosstab(as_bins(column), y)
        shares = (table / table.sum()).to_numpy()
        caught = np.bincount(shares.argmax(axis=1), shares.max(axis=1), shares.shape[1])
        return bool(caught.min() >= MOST_ROWS_ALIKE - 0.02)
    if column.dtype.kind not in "fi":
        return False
    # Two columns that are mostly 0 agree without telling anything.
    rows = (y != pd.Series(y).mode()[0]) & column.notna().to_numpy()
    x, y = column.to_numpy(float)[rows], y[rows]
    if rows.sum() < max(40, len(rows) / 10) or not (moves := np.diff(x) != 0).any():
        return False
    left = y - np.median(np.diff(y)[moves] / np.diff(x)[moves]) * x
    near = np.abs(left - np.median(left)) < 0.01 * np.ptp(np.quantile(y, [0.25, 0.75]))
    return bool(near.mean() >= MOST_ROWS_ALIKE)


def _warning(e: Checked, columns: list[str], finding: str) -> Finding:
    excluded = json.dumps([*e.spec.columns.exclude, *columns[:10]], ensure_ascii=False)
    message = (
        f"{listed(f'`{name}`' for name in columns)} {finding}. Is that known when the prediction "
        f"is made? If not, set `columns: {{exclude: {excluded}}}`. If it is, waive target_leak "
        "with a reason."
    )
    return Finding("target_leak", "warned", len(columns), message, e.probe_examples)


def _combination(probe: Probe, ranked: list[str]) -> list[str]:
    """The columns of a sum, or of a rule of a few steps, that is right on rows it did not see."""
    from sklearn.tree import DecisionTreeClassifier

    fit, test = (np.arange(len(probe.table)) % 2 == half for half in (0, 1))
    y, names = probe.sample.y, ranked[: min(50, len(probe.table) // 10)]
    numbers = [name for name in names if probe.table[name].dtype.kind in "fib"]
    table = probe.table[numbers].astype(float)
    inputs = ((table - table.mean()) / table.std()).fillna(0).to_numpy()
    if not probe.sample.problem.classes:
        # A few blanks in a term must not hide the sum.
        complete = table.loc[:, table.isna().mean() < 0.1].notna().all(axis=1).to_numpy()
        if complete.mean() > 0.5:
            fit, test = fit & complete, test & complete
        inputs = np.column_stack([inputs, np.ones(len(y))])
        weights = np.linalg.lstsq(inputs[fit], y[fit])[0]
        exact = np.mean((inputs[test] @ weights - y[test]) ** 2) < 1e-4 * y.var()
        return [
            n for n, w in zip(numbers, weights, strict=False) if exact and abs(w) > 0.01 * y.std()
        ]
    errors_of_a_constant = np.sum(y[test] != np.bincount(y[fit]).argmax())
    if errors_of_a_constant < 20 or len(np.unique(y[fit])) < 2:
        return []
    ranks = np.column_stack([as_ranks(probe.table[name]) for name in names])
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(ranks[fit], y[fit])
    if np.sum(tree.predict(ranks[test]) != y[test]) <= 0.03 * errors_of_a_constant:
        return [n for n, w in zip(names, tree.feature_importances_, strict=True) if w > 0.02]
    if numbers:
        linear = logistic(0.01, max_iter=1000).fit(inputs[fit], y[fit])
        if np.sum(linear.predict(inputs[test]) != y[test]) <= 0.03 * errors_of_a_constant:
            sizes = np.abs(linear.coef_).max(axis=0)
            return [n for n, w in zip(numbers, sizes, strict=True) if w > 0.2 * sizes.max()]
    return []
