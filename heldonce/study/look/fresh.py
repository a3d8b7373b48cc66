"""`evaluate --fresh`: the study on grown data, with the stored champion as its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
from heldonce.core.retraining import confidence_at
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.core.tables.times import as_numbers, duration, instant
from heldonce.errors import SettingError, counted
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol, name_of
from heldonce.protocols.schema import Diagnostics
from heldonce.results.evaluation import Champion, Evaluation, Fresh
from heldonce.results.maintenance import STEP
from heldonce.results.result import Result
from heldonce.study.history import past_of, sides_when_fresh
from heldonce.study.look.champion import against, champion_of, origin, require_same_baseline
from heldonce.study.look.finalists import stored_candidate
from heldonce.study.look.grown_table import grown_table
from heldonce.study.look.records import full_claim
from heldonce.study.look.watched_rows import watched_rows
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
    if unfinished := unfinished_study(request):
        return unfinished
    protocol, grown = request.protocol, grown_table(request)
    table = grown.cells
    watched, time = watched_rows(request), protocol.columns.time
    times = as_numbers(table[time]) if time else np.zeros(len(table))
    labelled, sound = has_outcome(protocol, table), watched.sound(times)
    final = _is_final(protocol, table, request.flags.as_of or request.flags.now) & sound
    if protocol.monitor:
        final &= watched.well_labelled(times, labelled | ~final, protocol.monitor.min_labelled)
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

    last = [look for look in looks if look.id in results][-1]
    undecided = results[last.id]
    # A planned look goes on only against the model that its first look met.
    same_champion = undecided.fresh is None or undecided.fresh.champion.look == champion.look
    continues = (
        undecided.can_continue and last.protocol == study.digests["protocol"] and same_champion
    )
    # Models that were fitted before a change are no answer to it.
    continues &= not watched.change or bool(undecided.fresh and undecided.fresh.after_change)
    if not continues:
        study = replace(study, retraining=watched.retraining(study.data.sample.times))
    holdout = sides_when_fresh(study) == HOLDOUT
    held = np.flatnonzero(labelled & final)[study.data.rows[holdout]]
    fresh = Fresh(
        champion,
        earlier_looks=len(looks),
        monitored_rows=_monitored(study, holdout, looks),
        unlabelled_rows=int((sound & ~(labelled & final)).sum()),
        labelled_share=_labelled_share(protocol, table, held, final & ~labelled),
        tries=(tries := _tries(list(results.values()), champion)),
        confidence=confidence_at(tries, protocol.compare.confidence) if tries > 1 else None,
        after_change=bool(watched.change),
        broken_rows=int((~sound & (times < watched.checked)).sum()),
        by_maintain=request.flags.maintains,
    )
    if continues:
        return _continued(study, last, results[last.id], fresh)
    tried = undecided.fresh and undecided.fresh.by_maintain and not undecided.passed
    same_try = same_champion and last.protocol == study.digests["protocol"]
    if request.flags.maintains and tried and same_try and undecided.split:
        # As many rows again would most likely end the same way, and use up a try.
        study = replace(study, fewest_rows=2 * undecided.split.holdout_rows)
    return replace(study, protocol=against(protocol, name, candidate), fresh=fresh).as_tried(fresh)


def unfinished_study(request: Request) -> Study | None:
    """Return the study of a look that a crash left open. It comes before any new rows do.

    One that `maintain` took is open until the loop has recorded what came of it.
    """
    digest, store = digest_of(hashed_spec(request.protocol)), request.store
    with ledger.reading(store) as book:
        looks = book.all(ledger.Look, protocol=digest)
        told = {(each.detail or {}).get("look") for each in book.all(ledger.Event, kind=STEP)}
    for look in looks:
        if look.result and (look.id in told or not request.flags.maintains):
            continue
        parts = full_claim(store, look).parts
        is_open = not look.result or bool(parts.fresh and parts.fresh.by_maintain)
        if is_open and parts.name == name_of(request.protocol):
            study = study_of(request, get_rows(store, parts.artifacts["data"]))
            return replace(study, fresh=parts.fresh)
    return None


def _tries(results: Sequence[Evaluation], champion: Champion) -> int:
    """Count the first looks against the champion, and the one that is about to be taken."""
    against = (
        each
        for each in results
        if (each.fresh and each.fresh.champion.look == champion.look)
        or (each.id == champion.look and not each.passed)
    )
    return 1 + sum(bool(e.look and e.look.number == 1 and not e.reused) for e in against)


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
    before = result.fresh or replace(fresh, tries=1, confidence=None)
    kept: Any = {
        name: getattr(before, name) for name in ("champion", "tries", "confidence", "trained_from")
    }
    return replace(
        study,
        protocol=frozen,
        fresh=replace(fresh, **kept),
        continues=Continued(result, full_claim(study.store, look).chosen, protocol),
    ).as_tried(before)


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
    study, rows, scored = plan.study, plan.partition.holdout, plan.scored[1]
    found = next(finding for finding in plan.findings if finding.id == "enough_units")
    lacking: str | None = "a verdict needs " + ("3 origins" if study.protocol.forecast else "50")
    if len(scored):
        lacking = shortfall(sizes(scored, study.metric))
    if 0 < len(rows) < plan.fewest_rows:
        lacking = f"a scheduled look waits for {plan.fewest_rows:,}, half as many as the last had"
    if plan.lacks_labels:
        lacking = "too many of the rows among them have no label yet, so these may be a biased few"
    lacking = lacking or found.message.split(". ")[0]
    said = f"{counted(len(rows), 'new labelled row')}: {lacking}. No look was spent."
    return Result(replace(plan_result(plan), verdict=Verdict.INSUFFICIENT_DATA, conclusion=said))
