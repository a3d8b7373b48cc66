"""Corrections, and labels that arrive apart from their rows. A label once seen is kept."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_table, put_table
from heldonce.adapters.storage.store import Store
from heldonce.core.dataset import reading_of
from heldonce.core.tables.cells import Reading, tidy
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.core.text import TEXT
from heldonce.errors import SettingError, counted, listed
from heldonce.protocols.files import files_of
from heldonce.protocols.protocol import Protocol, origin_of
from heldonce.protocols.schema import Source
from heldonce.results.record import now
from heldonce.study.monitor.fresh_rows import label_times, monitor_of, unfinished_files
from heldonce.study.request import Request
from heldonce.study.sources import read_source, require_named

KEY = "monitor.labels"
# The kept labels are stored as additions, and as one table again after so many.
MOST_ADDITIONS = 30


def as_corrected(
    request: Request, study: ledger.StudyRecord | None, table: Table, *, watching: bool = False
) -> Table:
    """Return the last row sent for each id, with its latest label. A missing label is blank.

    While `watching`, a bad label spoils only its window, and new labels are kept in the store.
    """
    protocol = request.protocol
    key, source = protocol.columns.id, monitor_of(protocol).labels
    if key is None or not len(table):
        return table
    ids = table.cells[key]
    table = table.take(~(ids.duplicated(keep="last") & ids.notna()).to_numpy())
    for target in protocol.outcomes if source else ():
        labels = request.once((KEY, target), partial(_labels, request, study, target, watching))
        joined = labels.reindex(as_text(table.cells[key])).set_axis(table.cells.index)
        merged = joined.where(joined.notna(), table.cells[target].astype(object))
        only = (key,) if watching else (key, target)
        reading = Reading((key, target), labels=reading_of(protocol).labels, only=only)
        typed = tidy(pd.DataFrame({key: 0, target: merged}), reading).cells[target]
        table = table.with_cells({target: typed.set_axis(table.cells.index)})
    return table.renumbered()


def _labels(
    request: Request, study: ledger.StudyRecord | None, target: str, watching: bool
) -> pd.Series:
    """Return each id's label: the source's, or else the one that an earlier run kept."""
    sent = _sent(request, target, watching)
    kind = "labels" if target == request.protocol.target else f"labels {target}"
    kept, additions = _kept(request.store, study, kind)
    text = as_text(sent)
    new = text[kept.reindex(text.index).fillna("").to_numpy() != text.to_numpy()]
    gone = kept[~kept.index.isin(sent.index)]
    if watching and study and len(new):
        whole = additions >= MOST_ADDITIONS
        _keep(request.store, study, kind, pd.concat([gone, text]) if whole else new, whole)
    return pd.concat([gone, text]).astype(object) if len(gone) else sent.astype(object)


def _sent(request: Request, target: str, watching: bool) -> pd.Series:
    protocol, monitor = request.protocol, monitor_of(request.protocol)
    key, source, time = str(protocol.columns.id), monitor.labels, monitor.label_time
    assert source is not None
    needed = tuple(filter(None, (key, target, time)))
    reading = Reading(needed, (key,), reading_of(protocol).labels, only=(key,), in_order=True)
    if (when := protocol.columns.time) in reading.parts:
        reading = replace(reading, time=when, time_format=protocol.columns.time_format)
    unfinished = unfinished_files(request) if watching else None
    if (table := read_source(protocol, KEY, source, reading, unfinished=unfinished)) is None:
        return pd.Series([], pd.Index([], TEXT), TEXT)
    require_named(KEY, table.cells, (key, target))
    if time:
        table = table.take(np.argsort(label_times(protocol, KEY, table), kind="stable"))
    rows = table.cells.dropna(subset=[key, target])
    if not time:
        _require_known_order(protocol, source, rows, (key, target))
    labels = rows[target].set_axis(as_text(rows[key]))
    return labels[~labels.index.duplicated(keep="last")]


def _require_known_order(
    protocol: Protocol, source: Source, rows: pd.DataFrame, names: tuple[str, str]
) -> None:
    """Refuse two labels for an id, where the one that comes last may not be the later."""
    key, target = names
    rows = rows[rows[key].duplicated(keep=False)]
    rows = rows[rows.groupby(key)[target].transform("nunique") > 1]
    if rows.empty:
        return
    dates = (name for name in rows if rows[name].dtype.kind == "M")
    backwards = [n for n in dates if (rows.groupby(key)[n].diff() < pd.Timedelta(0)).any()]
    doubt = f"by `{backwards[0]}` the last is not the latest" if backwards else None
    if source.sql and not re.search(r"(?i)\border\s+by\b", source.sql):
        doubt = "a query without ORDER BY gives its rows in any order"
    elif source.path:
        files = [each.name for each in files_of(source, origin_of(protocol).folder)]
        stems = {re.sub(r"[\d_\W]", "", name.split(".")[0]) for name in files}
        year_last = any(re.search(r"(?<!\d)\d\d?[-_.]20\d\d(?![-_.]?\d)", name) for name in files)
        if len(stems) > 1 or (year_last and len(files) > 1):
            doubt = f"the names {listed(files, 3)} do not say which file is later"
    if doubt:
        raise SettingError(
            KEY,
            f"gives different labels to {counted(rows[key].nunique(), 'id')}, and {doubt}. Name "
            "the column that says when each was given, under `monitor.label_time`.",
        )


def _kept(store: Store, study: ledger.StudyRecord | None, kind: str) -> tuple[pd.Series, int]:
    with ledger.reading(store) as book:
        events = book.all(ledger.Event, watch=study.id, kind=kind) if study else []
    first = max((at for at, each in enumerate(events) if (each.detail or {})["whole"]), default=0)
    parts = [get_table(store, (each.detail or {})["labels"])[0] for each in events[first:]]
    frame = pd.concat([pd.DataFrame({"id": [], "label": []}, dtype=TEXT), *parts])
    return frame.drop_duplicates("id", keep="last").set_index("id")["label"], len(parts)


def _keep(
    store: Store, study: ledger.StudyRecord, kind: str, labels: pd.Series, whole: bool
) -> None:
    frame = pd.DataFrame({"id": labels.index, "label": labels.to_numpy()}, dtype=TEXT)
    detail = {"labels": put_table(store, "labels", frame), "whole": whole}
    with ledger.writing(store) as book:
        book.add(ledger.Event(study.id, kind, 0, now(), detail))
