"""A log's own first part as the reference, for a team that has no look."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Service, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.adapters.storage.stored_tables import get_rows, put_rows
from heldonce.core.arrays import Mask
from heldonce.core.column_contract import column_outcomes
from heldonce.core.dataset import has_outcome, reading_of
from heldonce.core.hashing import digest_of_arrays, frame_hashes
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.judged import JUDGE, MODEL
from heldonce.core.inference.randomness import unlike_rest
from heldonce.core.inference.scoring import Scoring
from heldonce.core.monitoring.logged import Logged
from heldonce.core.monitoring.window_summary import without_single_time
from heldonce.core.ready_made import holds_labels
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.cells import ABSENT, tidy
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers, duration, instant
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError, counted
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate, Compare, Diagnostics, ReferencePeriod, Split
from heldonce.results.record import now
from heldonce.study.monitor.clock import instant_in
from heldonce.study.monitor.fresh_rows import monitor_of, read_log, require_dates
from heldonce.study.monitor.labels import as_corrected
from heldonce.study.monitor.look_reference import look_reference
from heldonce.study.monitor.reference import (
    Models,
    Reference,
    Watched,
    judged_scores,
    require_useful_cut,
    watch_id,
    watched_model,
)
from heldonce.study.ownership import note_owner
from heldonce.study.request import Request
from heldonce.study.serve.record import LOG, enter, new_service
from heldonce.study.study import Study, fingerprint_of, study_of

KEY = "monitor.reference"
STILL_THE_SAME = 0.99
# A column of numbers may have this share of other cells. One of few values may hold codes.
MOST_STRAY, MANY_VALUES = 0.01, 20


def log_reference(request: Request, owner: StudyRecord, service: Service | None) -> Reference:
    monitor, declared = monitor_of(request.protocol), request.protocol
    look = None
    if declared.candidates and service and service.look:
        look = look_reference(request, owner, service)
    request = replace(request, protocol=log_protocol(declared))
    [name] = request.protocol.candidates
    series = [hashed_spec(request.protocol), monitor.reference, monitor.window]
    watch = watch_id(owner, declared, owner.former, series)
    # The rows outlast an edit that starts another series.
    kept_as = digest_of([owner.id, monitor.reference, declared.target])[:12]
    table, saved, set_aside = _first_part(request, owner, (watch, kept_as))
    study = study_of(request, table.take(_is_usable(request.protocol, table)).renumbered())
    model = Logged(name, request.protocol.candidates[name], study.data.sample.problem)
    watched = _scored(study, model)
    require_useful_cut(study, watched[name], model)
    if not saved:
        _save(request.store, owner, kept_as, table, set_aside)
    note_owner(request.store, owner, watch)
    if service is None:
        with ledger.writing(request.store) as book:
            service = enter(book, owner, new_service(owner, LOG, name))

    def load_models() -> Models:
        return (
            replace(look.models, scored={name: model})
            if look
            else Models(dict.fromkeys(watched, model))
        )

    unlabelled = table.cells.drop(columns=declared.outcomes)
    basis = [digest_of_arrays(np.sort(frame_hashes(unlabelled))), look and look.watch]
    return Reference(
        study,
        owner,
        service,
        watch,
        np.arange(len(study.data)),
        watched,
        load_models,
        watch,
        (name, None),
        study.digests,
        basis,
        tuple(_notes(study, model, set_aside)),
        table,
    )


def log_protocol(protocol: Protocol) -> Protocol:
    """Return the protocol as one whose only candidate is the logged predictions."""
    monitor, roles = monitor_of(protocol), protocol.columns
    columns, own_time = monitor.predictions or (), None if monitor.labels else monitor.label_time
    exclude = tuple(dict.fromkeys(filter(None, (*roles.exclude, monitor.version, own_time))))
    changes = {
        "candidates": {
            MODEL if protocol.task == "items" else ", ".join(columns): Candidate(
                predictions=columns, threshold=monitor.threshold
            )
        },
        "columns": roles.model_copy(update={"exclude": exclude}),
        "contract": protocol.contract.model_copy(update={"duplicates": "allow", "nuisance": ()}),
        "compare": Compare(),
        "diagnostics": Diagnostics(),
        "split": Split(),
        "slices": (),
    }
    return protocol.model_copy(update=changes)


def _period(protocol: Protocol) -> ReferencePeriod:
    period = monitor_of(protocol).reference
    assert period is not None
    return period


def _first_part(
    request: Request, owner: StudyRecord, keys: tuple[str, str]
) -> tuple[Table, bool, dict[str, int]]:
    """Return the reference's rows, whether the store has them as they are, and its stray cells.

    They are taken from the log while it holds them all, and from the store once they leave it.
    """
    protocol = request.protocol
    with ledger.reading(request.store) as book:
        events = [e for e in book.all(ledger.Event, kind="reference") if e.watch in keys]
    detail = (events[-1].detail or {}) if events else {}
    if not detail:
        kept = None
    else:
        kept = get_rows(request.store, detail["rows"])
        as_kept = kept, events[-1].watch == keys[-1], detail.get("set_aside", {})
    if (sent := read_log(request, kept, has_history=kept is not None)) is None:
        if kept is None:
            raise SettingError("monitor.data", "has no rows yet, so there is no reference.")
        return as_kept
    require_dates(protocol, sent if kept is None else kept)
    log = as_corrected(request, owner, sent, watching=True)
    part = log.take(in_first_part(protocol, log, kept))
    if kept is None:
        _require_complete(request, log, part)
    elif (
        len(part) < len(kept)
        or has_outcome(protocol, part.cells).sum() < has_outcome(protocol, kept.cells).sum()
    ):
        return as_kept
    part, set_aside = _typed(protocol, part)
    if kept is not None and part.columns.keys() < kept.columns.keys():
        return as_kept  # a column has gone from the whole log, which the feed rules report
    return part, kept is not None and as_kept[1] and _content(part) == _content(kept), set_aside


def in_first_part(protocol: Protocol, log: Table, known: Table | None) -> Mask:
    """Mark the log's rows that are the reference's, which an earlier run may have `known`."""
    period, roles, cells = _period(protocol), protocol.columns, log.cells
    times = as_numbers(cells[roles.time]) if roles.time else np.zeros(len(log))
    if period.until:
        dated = cells if known is None else known.cells
        return np.asarray(times < instant(period.until, dated[roles.time], f"{KEY}.until"))
    order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()][: period.rows]
    if known is not None and roles.id:
        return np.asarray(as_text(cells[roles.id]).isin(as_text(known.cells[roles.id])))
    if known is not None and len(order):
        old, new = (
            each.drop(columns=protocol.outcomes) for each in (known.cells, cells.iloc[order])
        )
        same = recognise(fingerprint_of(protocol, new), fingerprint_of(protocol, old)) >= 0
        if same.mean() < STILL_THE_SAME:
            order = order[: same.argmin()]  # the log has rolled on, and begins with what is left
    return np.isin(np.arange(len(log)), order)


def _require_complete(request: Request, log: Table, part: Table) -> None:
    protocol, period = request.protocol, _period(request.protocol)
    roles, wanted = protocol.columns, period.rows or 1
    if len(part) < wanted:
        found = f"only {counted(len(part), 'row')}" if period.rows else "no row before that time"
        raise SettingError(KEY, f"the log has {found}. Correct it, or wait for more rows.")
    if not roles.time:
        return
    column = log.cells[roles.time]
    end = as_numbers(part.cells[roles.time]).max()
    delay = duration(roles.label_delay, column, "columns.label_delay") if roles.label_delay else 0
    present = float(np.nanmax(as_numbers(column)))
    if request.flags.as_of or column.dtype.kind == "M":
        zone = monitor_of(protocol).timezone
        present = instant_in(request.flags.as_of or request.flags.now, zone, "as_of", column)
    if end + delay > present:
        raise SettingError(
            KEY, "its labels are not final until `label_delay` has passed. End it earlier, or wait."
        )


def _typed(protocol: Protocol, part: Table) -> tuple[Table, dict[str, int]]:
    """Read the rows apart from the rest, in which one bad cell leaves a whole column as text.

    Also count, by column, the stray cells among these rows, which are left blank.
    """
    reading = reading_of(protocol)
    filled = (n for n in part.columns if n in reading.needed or part.cells[n].notna().any())
    part = part.select(name for name in filled if not name.startswith(ABSENT)).renumbered()
    roles = {*reading.categorical, *reading.keys, *reading.labels, *reading.ignored, reading.time}
    texts = (n for n in part.columns if part.cells[n].dtype.kind == "O" and n not in roles)
    strays = {name: found for name in texts if (found := _strays(part.cells[name])).any()}
    part = part.with_cells({name: part.cells[name].mask(each) for name, each in strays.items()})
    try:
        cells = tidy(part.cells, reading).cells
    except DataError as error:
        raise SettingError(KEY, f"among its rows: {error}") from None
    spoilt = [n for n in cells if part.cells[n].dtype.kind == "O" and n not in reading.categorical]
    table = tidy(part.given.assign(**{name: cells[name] for name in spoilt}), reading)
    return table, {name: int(each.sum()) for name, each in strays.items()}


def _strays(column: pd.Series) -> pd.Series:
    """Mark the few cells, such as #DIV/0!, that keep a column of numbers from being read as one."""
    text = column.astype(TEXT)
    stray = text.notna() & ~text.str.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", na=False)
    if text[~stray].nunique() <= MANY_VALUES:
        stray &= bool(text[stray].str.startswith("#", na=False).all())
    return stray & (stray.sum() <= max(1, MOST_STRAY * text.count()) < text.count())


def _content(table: Table) -> str:
    return digest_of_arrays(np.sort(frame_hashes(table.cells)))


def _is_usable(protocol: Protocol, table: Table) -> Mask:
    """Mark the rows that have a label and a prediction, which nearly all must."""
    monitor = monitor_of(protocol)
    logged = table.cells[list(monitor.predictions or ())].notna().all(axis=1)
    usable = logged & has_outcome(protocol, table.cells)
    if usable.mean() + 1e-9 < monitor.min_labelled:
        raise SettingError(
            KEY,
            f"only {usable.sum():,} of its {len(table):,} rows have a label and a prediction. "
            "End it earlier, wait for the labels, or lower `monitor.min_labelled`.",
        )
    for outcome in column_outcomes(protocol, table.cells[usable], ()):
        if outcome.status == "failed":
            raise SettingError(KEY, outcome.message)
    return np.asarray(usable)


def _scored(study: Study, model: Logged) -> dict[str, Watched]:
    sample, metric = study.data.sample, study.metric
    if len(sample.problem.classes) == 1:
        raise SettingError(KEY, "its labels are all of one class. Make it longer.")
    predicted = model.prediction(study.inputs(slice(None)))
    if not predicted.offers(metric.needs):
        raise SettingError(
            "monitor.predictions",
            f"holds no {metric.needs}, which `{metric.name}` needs. Name another column or metric.",
        )
    said = dict.fromkeys([*[JUDGE] * (sample.rated is not None), model.name], predicted)
    if sample.rated is not None and (differing := unlike_rest(sample, {model.name: predicted})):
        raise SettingError(
            KEY,
            f"the items that humans scored differ from the rest in {differing}. Log only the "
            "scores of items that were picked at random.",
        )
    if lacking := shortfall(sizes(sample := without_single_time(sample), metric)):
        raise SettingError(KEY, f"has {lacking}. Make it longer.")
    scoring = Scoring.of("reference", sample, said, [metric], (), Compare(), study.protocol.seed)
    return {
        each.model: watched_model(study, np.arange(len(sample)), study.data.sample, predicted, each)
        for each in (judged_scores(scoring) if JUDGE in said else scoring.scores())
    }


def _notes(study: Study, model: Logged, set_aside: dict[str, int]) -> Iterator[str]:
    for name, cells in set_aside.items():
        yield f"Set aside in the reference: {counted(cells, 'cell')} of `{name}` with no number."
    columns = study.table.cells[list(model.candidate.predictions or ())]
    declared = model.candidate.threshold is not None or holds_labels(columns, model.problem)
    if study.metric.needs == "decisions" and not declared:
        cut = model.problem.threshold
        rule = "by the lowest expected cost" if cut is None else f"at a threshold of {cut:.3g}"
        yield f"Decisions are made {rule}. To cut elsewhere, set `monitor.threshold`."


def _save(store: Store, owner: StudyRecord, key: str, table: Table, strays: dict[str, int]) -> None:
    detail = {"rows": put_rows(store, "reference", table), "set_aside": strays}
    note_owner(store, owner, key)
    with ledger.writing(store) as book:
        book.add(ledger.Event(key, "reference", 0, now(), detail))
