"""`evaluate --fresh`: the study on grown data, with the stored champion as its baseline."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_record, get_table
from heldonce.core.arrays import Integers, Mask
from heldonce.core.hashing import frame_hashes
from heldonce.core.inference.decision import Verdict
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.core.tables.times import as_numbers, duration, instant
from heldonce.errors import SettingError, counted
from heldonce.protocols.protocol import Protocol
from heldonce.results.evaluation import Evaluation, Fresh
from heldonce.results.result import Result
from heldonce.study.history import past_of, sides_when_fresh
from heldonce.study.look.champion import against, champion_of, origin, require_same_baseline
from heldonce.study.look.grown_table import grown_table
from heldonce.study.plan.contract import Plan
from heldonce.study.publish.results import plan_result
from heldonce.study.request import Request
from heldonce.study.study import Study, read_study, study_of


def read_for_look(request: Request) -> Study:
    """Read the study that `evaluate` looks at: with `--fresh`, on the data as it has grown."""
    if not request.protocol.has_holdout:
        raise SettingError(
            "split.holdout", "is 0, so there is nothing to look at. Use `heldonce develop`."
        )
    return (
        request.once("grown", lambda: _grown(request))
        if request.flags.fresh
        else read_study(request)
    )


def _grown(request: Request) -> Study:
    protocol, grown = request.protocol, grown_table(request)
    table = grown.cells
    labelled, final = (
        table[protocol.target].notna().to_numpy(),
        _is_final(protocol, table, request.flags.now),
    )
    study = study_of(request, grown.take(labelled & final).renumbered())
    _, looks = past_of(study)
    results = {
        look.id: get_record(study.store, Evaluation, look.result)
        for look in looks
        if look.result and all(look.spec[key] == study.spec[key] for key in ("task", "target"))
    }
    if not results:
        raise SettingError(
            (),
            "`--fresh` follows a look at these rows with this target. Evaluate without it first.",
        )
    name, candidate, champion = champion_of(study, list(results.values()))
    declaring = origin(champion.look, results)
    for look in looks:
        if look.id == declaring:
            require_same_baseline(study, look)

    holdout = sides_when_fresh(study) == HOLDOUT
    held = np.flatnonzero(labelled & final)[study.data.rows[holdout]]
    fresh = Fresh(
        champion,
        earlier_looks=len(looks),
        monitored_rows=_monitored(study, holdout, looks),
        unlabelled_rows=int((~(labelled & final)).sum()),
        labelled_share=_labelled_share(protocol, table, held, final & ~labelled),
    )
    return replace(study, protocol=against(protocol, name, candidate), fresh=fresh)


def _labelled_share(
    protocol: Protocol, table: pd.DataFrame, held: Integers, missing: Mask
) -> float:
    """Among the rows from the holdout's first to its last. Later ones can wait their turn."""
    if not len(held):
        return 1.0
    time = protocol.columns.time
    order = as_numbers(table[time]) if time else np.arange(len(table))
    among = (order >= order[held].min()) & (order <= order[held].max())
    return 1 - float(missing[among].sum() / among.sum()) if among.any() else 1.0


def _is_final(protocol: Protocol, table: pd.DataFrame, as_of: str) -> Mask:
    """Before `label_delay` has passed, the labels that have arrived are a biased few."""
    columns = protocol.columns
    if not columns.label_delay:
        return np.ones(len(table), bool)
    column = table[columns.time]
    times = as_numbers(column)
    # Numeric time has no clock, so the present is the latest row.
    present = instant(as_of, column, "as_of") if column.dtype.kind == "M" else np.nanmax(times)
    return np.asarray(
        ~(times + duration(columns.label_delay, column, "columns.label_delay") > present)
    )


def _monitored(study: Study, holdout: Mask, looks: list[ledger.Look]) -> int:
    """How many of the new holdout's rows `monitor` has already shown a score for."""
    with ledger.reading(study.store) as book:
        windows = [each for look in looks for each in book.all(ledger.WindowRecord, look=look.id)]
    rows = study.data.frame[holdout]
    by_columns: dict[tuple[str, ...], list[Integers]] = {}
    for reference in {window.scored_rows for window in windows if window.scored_rows}:
        keys, facts = get_table(study.store, reference)
        by_columns.setdefault(tuple(facts["columns"]), []).append(keys["key"].to_numpy())
    seen = np.zeros(len(rows), bool)
    for columns, keys in by_columns.items():
        if set(columns) <= set(rows.columns):
            seen |= np.isin(frame_hashes(rows[list(columns)]), np.concatenate(keys))
    return int(seen.sum())


def too_few_new_rows(plan: Plan) -> Result:
    study, rows = plan.study, plan.partition.holdout
    found = next(finding for finding in plan.findings if finding.id == "enough_units")
    lacking = (
        shortfall(sizes(study.data.sample.take(rows), study.metric))
        if len(rows)
        else "a verdict needs 50"
    )
    if plan.lacks_labels:
        lacking = "too many of the rows among them have no label yet, so these may be a biased few"
    lacking = lacking or found.message.split(". ")[0]
    said = f"{counted(len(rows), 'new labelled row')}: {lacking}. No look was spent."
    return Result(replace(plan_result(plan), verdict=Verdict.INSUFFICIENT_DATA, conclusion=said))
