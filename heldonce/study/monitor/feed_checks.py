"""The feed checks of one window, and the reference's windows that the feed rules learn from."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from heldonce.adapters.expectations import contract_expectations, expectations_finding, validate
from heldonce.core.arrays import Mask
from heldonce.core.checks.finding import Finding, with_waivers
from heldonce.core.column_contract import column_outcomes, columns_finding
from heldonce.core.dataset import truth_of
from heldonce.core.monitoring.drift_bins import percent
from heldonce.core.monitoring.feed import Feed, FeedFinding
from heldonce.core.monitoring.profiles import Profile, Values
from heldonce.core.monitoring.skew import MOST_DIFFERING, differing_rows, served_by_other
from heldonce.core.monitoring.windows import Calendar, longest_gap, reference_windows
from heldonce.core.prediction import Prediction
from heldonce.core.tables.cells import ABSENT
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers
from heldonce.errors import DataError, ProtocolError, counted, listed
from heldonce.protocols.digest import read_suite
from heldonce.study.monitor.clock import instant_in
from heldonce.study.monitor.fresh_rows import absent_columns, monitor_of
from heldonce.study.monitor.reference import Reference
from heldonce.study.study import Study

# The reference's latest windows, as far as these limits reach. Daily ones still span a year.
MOST_WINDOWS, MOST_CELLS, FEWEST_WINDOWS = 400, 20_000_000, 12


def _values(study: Study, table: Table) -> dict[str, Values]:
    """The features, and the columns of predictions that the reference has too."""
    candidates = study.protocol.candidates.values()
    names = [*study.data.features, *(n for each in candidates for n in each.predictions or ())]
    return {
        name: Values(table.cells[name], study.table.columns[name].plain().dtype.kind in "biuf")
        for name in dict.fromkeys(names)
    }


def profiles_of(study: Study, table: Table) -> dict[str, Profile]:
    return {name: each.profile(slice(None)) for name, each in _values(study, table).items()}


def reference_feed(reference: Reference, cut: Calendar | int) -> Feed:
    """Return the feed rules, with what the evaluated table or the log's first part has shown."""
    study, table = reference.study, reference.first_part or reference.study.table
    time = study.protocol.columns.time
    times = as_numbers(table.cells[time]) if time else None
    windows = reference_windows(times, len(table), cut)
    affordable = MOST_CELLS * len(windows) // table.cells.size
    windows = windows[-int(np.clip(affordable, FEWEST_WINDOWS, MOST_WINDOWS)) :]
    values = _values(study, table.take(np.concatenate([each.rows for each in windows])))
    feed = Feed(
        {name: each.traits() for name, each in values.items()},
        by_calendar=isinstance(cut, Calendar),
        gap=0 if times is None else longest_gap(times),
    )
    start = 0
    for window in windows:
        rows = slice(start, start := start + len(window.rows))
        profiles = {name: each.profile(rows) for name, each in values.items()}
        feed.learn(profiles, len(window.rows), whole=window.full)
    return feed


def missing(table: Table) -> list[FeedFinding]:
    return [
        FeedFinding(
            name, "missing", f"`{name}` is absent from {listed(files, 3)}, perhaps renamed."
        )
        for name, files in absent_columns(table).items()
    ]


def contract(study: Study, table: Table) -> tuple[list[Finding], list[FeedFinding]]:
    """Return the contract's findings, and a feed finding for each expectation that fails.

    A failure of `monitor.expect` is only a feed finding, so its window is still scored.
    """
    protocol, features = study.protocol, study.data.features
    table = table.select(name for name in table.columns if not name.startswith(ABSENT))
    declared = contract_expectations(protocol, read_suite(protocol))
    agreed = validate(declared, table, protocol.outcomes, window=True)
    own = [(("monitor", "expect", n), each) for n, each in enumerate(monitor_of(protocol).expect)]
    outcomes = validate(own, table, protocol.outcomes, window=True)
    outcomes += [] if "expectations" in protocol.contract.waive else agreed
    required = list(column_outcomes(protocol, table.cells, features, window=True))
    findings = [
        columns_finding(required, table, features, window=True),
        expectations_finding(agreed),
        *_unknown_labels(study, table),
    ]
    return with_waivers(findings, protocol.contract.waive), [
        FeedFinding(next(iter(each.columns), None), "expectation", each.message)
        for each in outcomes
        if each.status == "failed"
    ]


def _unknown_labels(study: Study, table: Table) -> Iterator[Finding]:
    protocol = study.protocol
    if (rows := table.cells[protocol.outcomes].dropna()).empty:
        return
    truth = truth_of(protocol, rows, study.data.sample.problem)
    if len(new := rows[~truth.kind.labelled(truth)]):
        found = listed(", ".join(map(str, each)) for each in new.drop_duplicates().to_numpy(object))
        message = f"{counted(len(new), 'row')} with an unknown label ({found}). Correct them."
        yield Finding("labels", "failed", len(new), message, tuple(sorted(new.index)[:5]))


def by_predecessor(
    reference: Reference, table: Table, logged: Prediction, begins: float | None
) -> Mask:
    """Mark the rows that the previous model served, while the change can explain that."""
    protocol, models, none = reference.study.protocol, reference.models, np.zeros(len(table), bool)
    assert models.stored is not None and models.earlier is not None
    try:
        ours, theirs = (
            differing_rows(logged, each.prediction(table.without(protocol.outcomes)))
            for each in (models.stored, models.earlier)
        )
    except (DataError, ProtocolError):
        return none  # the check for skew says so
    if ours is None or theirs is None:
        return none
    column = monitor_of(protocol).version
    versions = pd.factorize(table.cells[column], use_na_sentinel=False)[0] if column else None
    others = served_by_other(ours, theirs, versions)
    if (theirs & ~ours).mean() > MOST_DIFFERING or not others.any():
        return others
    # No row is plainly this model's. After it entered service, production should have had it.
    entered = instant_in(reference.service.created_at, "UTC", "since")
    return ~theirs if begins is not None and begins < entered else none


def skew(reference: Reference, table: Table, logged: Prediction) -> Sequence[FeedFinding]:
    """Compare the logged predictions with the stored model's, where there are both."""
    protocol, stored = reference.study.protocol, reference.models.stored
    if stored is None:
        return []
    column = (monitor_of(protocol).predictions or [""])[0]
    try:
        differing = differing_rows(logged, stored.prediction(table.without(protocol.outcomes)))
        problem = "they are of another kind than its output" if differing is None else None
    except (DataError, ProtocolError) as error:
        differing, problem = None, str(error).rstrip(".")
    if differing is None:
        said = f"The logged predictions cannot be compared with `{stored.name}`: {problem}."
        return [FeedFinding(column, "skew", said)]
    if differing.mean() <= MOST_DIFFERING:
        return []
    said = (
        f"The logged `{column}` differs from what the stored `{stored.name}` predicts in "
        f"{percent(differing.mean())} of rows. Production has another model or other inputs."
    )
    return [FeedFinding(column, "skew", said)]
