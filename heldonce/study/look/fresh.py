"""`evaluate --fresh`: the study on grown data, with the stored champion as its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record, get_table
from heldonce.adapters.storage.stored_tables import get_rows
from heldonce.core.arrays import Integers, Mask
from heldonce.core.dataset import has_outcome
from heldonce.core.hashing import frame_hashes
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.core.tables.times import as_numbers, duration, instant
from heldonce.errors import SettingError, counted
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol, name_of
from heldonce.protocols.schema import Diagnostics
from heldonce.results.evaluation import Evaluation, Fresh
from heldonce.results.result import Result
from heldonce.study.history import past_of, sides_when_fresh
from heldonce.study.look.champion import against, champion_of, origin, require_same_baseline
from heldonce.study.look.finalists import stored_candidate
from heldonce.study.look.grown_table import grown_table
from heldonce.study.look.records import full_claim
from heldonce.study.plan.contract import Plan
from heldonce.study.publish.results import plan_result
from heldonce.study.request import Request
from heldonce.study.study import Continued, Study, read_study, study_of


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
    if unfinished := _unfinished(request):
        return unfinished
    protocol, grown = request.protocol, grown_table(request)
    table = grown.cells
    labelled, final = (
        has_outcome(protocol, table),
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
        tries=_tries(list(results.values())),
    )
    last = [look for look in looks if look.id in results][-1]
    undecided = results[last.id]
    # A planned look goes on only against the model that its first look met.
    same_champion = undecided.fresh is None or undecided.fresh.champion.look == champion.look
    if undecided.can_continue and last.protocol == study.digests["protocol"] and same_champion:
        return _continued(study, last, results[last.id], fresh)
    return replace(study, protocol=against(protocol, name, candidate), fresh=fresh)


def _unfinished(request: Request) -> Study | None:
    """Return the study of a look that a crash left open. It comes before any new rows do."""
    digest = digest_of(hashed_spec(request.protocol))
    with ledger.reading(request.store) as book:
        looks = [each for each in book.all(ledger.Look, protocol=digest) if not each.result]
    for parts in (full_claim(request.store, each).parts for each in looks):
        if parts.name == name_of(request.protocol):
            study = study_of(request, get_rows(request.store, parts.artifacts["data"]))
            return replace(study, fresh=parts.fresh)
    return None


def _tries(results: Sequence[Evaluation]) -> int:
    """Count the first looks since the last pass, and the one that is about to be taken."""
    since = takewhile(lambda each: not each.passed, reversed(results))
    return 1 + sum(bool(each.look and each.look.number == 1 and not each.reused) for each in since)


def _continued(study: Study, look: ledger.Look, result: Evaluation, fresh: Fresh) -> Study:
    """Return the study of the next planned look, whose candidates are the stored finalists."""
    protocol, (challenger, baseline) = study.protocol, result.pair
    candidates = {
        name: stored_candidate(study, result, name, artifact)
        for name, artifact in ((challenger, "model"), (baseline, "baseline_model"))
    }
    changes = {"challenger": challenger, "baseline": baseline, "extra_sets": {}}
    frozen = protocol.model_copy(
        update={
            "candidates": candidates,
            "compare": protocol.compare.model_copy(update=changes),
            "diagnostics": Diagnostics(minutes_per_flag=protocol.diagnostics.minutes_per_flag),
        }
    )
    before = result.fresh or replace(fresh, tries=1)
    return replace(
        study,
        protocol=frozen,
        fresh=replace(fresh, champion=before.champion, tries=before.tries),
        continues=Continued(result, full_claim(study.store, look).chosen, protocol),
    )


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
    if 0 < len(rows) < plan.fewest_rows:
        lacking = f"a scheduled look waits for {plan.fewest_rows:,}, half as many as the last had"
    if plan.lacks_labels:
        lacking = "too many of the rows among them have no label yet, so these may be a biased few"
    lacking = lacking or found.message.split(". ")[0]
    said = f"{counted(len(rows), 'new labelled row')}: {lacking}. No look was spent."
    return Result(replace(plan_result(plan), verdict=Verdict.INSUFFICIENT_DATA, conclusion=said))
