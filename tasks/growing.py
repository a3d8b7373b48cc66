"""`evaluate --fresh`: the study on grown data, with the stored champion as its baseline."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_json, get_table
from heldonce.core.cells import tidy
from heldonce.core.dataset import reading_of, require_columns
from heldonce.core.decision import Verdict
from heldonce.core.floors import shortfall, sizes
from heldonce.core.fresh import fresh_sides
from heldonce.core.hashing import frame_hashes
from heldonce.core.recognition import recognise
from heldonce.core.splits import HOLDOUT
from heldonce.core.times import as_numbers, duration, instant
from heldonce.errors import SettingError, counted
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate
from heldonce.results import Result
from heldonce.tasks.arrivals import read_arrivals
from heldonce.tasks.finalists import stored_candidate
from heldonce.tasks.past import Past
from heldonce.tasks.planning import Plan
from heldonce.tasks.publishing import plan_parts
from heldonce.tasks.request import Request
from heldonce.tasks.step import step
from heldonce.tasks.study import Study, fingerprint_of, read_data, study_of


@step
def read_grown_study(request: Request, as_of: str) -> Study:
    table = _grown(request.protocol, read_data(request))
    usable = _has_final_label(request.protocol, table, as_of)
    study = study_of(request, table[usable].reset_index(drop=True))
    with ledger.reading(study.store) as book:
        splits, looks = book.all(ledger.FrozenSplit), book.all(ledger.Look)
        windows = book.all(ledger.WindowRecord)
    history = Past(study).related(splits)
    looks = [look for look in looks if look.split in {earlier.id for earlier in history}]
    results = [get_json(study.store, look.result) for look in looks if look.result]
    if not results:
        raise SettingError(
            (), "`--fresh` follows an earlier look at these rows. Evaluate without it first."
        )
    name, candidate, champion = _champion(study, results)
    holdout = (
        fresh_sides(study.protocol, study.data, history, {look.split for look in looks}) == HOLDOUT
    )
    fresh = {
        "champion": champion,
        "earlier_looks": len(looks),
        "monitored_rows": _monitored(
            study, holdout, [w for w in windows if w.look in {look.id for look in looks}]
        ),
        "unlabelled_rows": int((~usable).sum()),
    }
    return replace(study, protocol=_against(study.protocol, name, candidate), fresh=fresh)


def _grown(protocol: Protocol, table: pd.DataFrame) -> pd.DataFrame:
    require_columns(protocol, table)
    if protocol.monitor is None:
        return table
    arrived = read_arrivals(protocol, table)
    if arrived.empty:
        return table
    if column := protocol.split.column:
        arrived = arrived.assign(
            **{column: table[column].iloc[0]}
        )  # the sides are not read from it
    # A growing file may be both `data` and `monitor.data`; the labels may be in the latter alone.
    match = recognise(fingerprint_of(protocol, arrived), fingerprint_of(protocol, table))
    unlabelled = table[protocol.target].isna().to_numpy()
    superseded = np.isin(np.arange(len(table)), match) & unlabelled
    both = pd.concat(
        [table[~superseded], arrived[(match < 0) | unlabelled[match]]], ignore_index=True
    )
    return tidy(both, reading_of(protocol))


def _has_final_label(protocol: Protocol, table: pd.DataFrame, as_of: str) -> Any:
    """Before `label_delay` has passed, the labels that have arrived are a biased few."""
    usable, columns = table[protocol.target].notna().to_numpy(), protocol.columns
    if columns.label_delay and table[columns.time].dtype.kind == "M":
        times = table[columns.time]
        final = as_numbers(times) + duration(columns.label_delay, times, "columns.label_delay")
        return usable & ~(final > instant(as_of, times, "as_of"))
    return usable


def _champion(study: Study, results: list[dict[str, Any]]) -> tuple[str, Candidate, dict[str, Any]]:
    """The last challenger that passed a first look, else the baseline."""
    passed = [r for r in results if (r["verdict"], r["look"]["status"]) == ("pass", "first")]
    parts = (passed or results)[-1]
    role, artifact = ("challenger", "model") if passed else ("baseline", "baseline_model")
    name, about = parts[role], {"model": parts[role], "look": parts["id"]}
    if not passed and "fresh" in parts:
        about = parts["fresh"]["champion"]
    candidate = stored_candidate(study, parts, name, artifact)
    if candidate.predictions:
        return name, candidate, about
    label = "champion"
    while label in study.protocol.candidates:
        label = f"stored_{label}"
    return label, candidate, about


def _against(protocol: Protocol, name: str, champion: Candidate) -> Protocol:
    rule = protocol.compare
    challenger = None if rule.challenger == name else rule.challenger
    candidates = protocol.candidates | {name: champion}
    if len(candidates) < 2:
        raise SettingError(
            "candidates", f"`{name}` is the champion, and `--fresh` has nothing to retrain."
        )
    rule = rule.model_copy(update={"baseline": name, "challenger": challenger})
    return protocol.model_copy(update={"candidates": candidates, "compare": rule})


def _monitored(study: Study, holdout: Any, windows: list[ledger.WindowRecord]) -> int:
    """How many of the new holdout's rows `monitor` has already shown a score for."""
    rows, by_columns = study.data.frame[holdout], {}  # type: ignore[var-annotated]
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
    lacking = lacking or found.message.split(". ")[0]
    said = f"{counted(len(rows), 'new labelled row')}: {lacking}. No look was spent."
    return Result(plan_parts("evaluate", plan, verdict=Verdict.INSUFFICIENT_DATA, conclusion=said))
