"""Further labelled tables, scored in the same look. They inform; the verdict is the holdout's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldonce.adapters.storage.formats import (
    get_table,
    prediction_columns,
    predictions_from,
    put_fingerprint,
    put_table,
)
from heldonce.core.arrays import Integers
from heldonce.core.dataset import sample_of
from heldonce.core.inference.scoring import Scoring
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.splitting.history import relate
from heldonce.core.splitting.splits import DEVELOPMENT, HOLDOUT
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, Key, SettingError, counted, listed
from heldonce.protocols.schema import Source
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.records import ExtraSetEntry
from heldonce.study.sources import read_like
from heldonce.study.study import Study, fingerprint_of


@dataclass(frozen=True, eq=False)
class ExtraSet:
    name: str
    table: Table


def read_extra_sets(study: Study) -> list[ExtraSet]:
    return [
        ExtraSet(name, _read(study, ("compare", "extra_sets", name), source))
        for name, source in sorted(study.protocol.compare.extra_sets.items())
    ]


def _read(study: Study, key: Key, source: Source) -> Table:
    protocol = study.protocol
    rows = read_like(protocol, key, source, study.table)
    table = rows.cells
    roles = protocol.columns
    for name in filter(None, (*protocol.outcomes, roles.group, roles.time, roles.weight)):
        if blank := int(table[name].isna().sum()):
            raise SettingError(
                key, f"`{name}` is blank in {counted(blank, 'row')}. Fill or remove those."
            )
    try:
        sample = _sample(study, table)
    except DataError as error:
        raise SettingError(key, str(error)) from None
    if (invalid := ~sample.kind.labelled(sample)).any():
        labels = listed(table[protocol.outcomes[-1]][invalid].unique())
        raise SettingError(key, f"has targets that `data` does not ({labels}). Correct them.")
    if sample.weights is not None and not (sample.weights.min() >= 0 < sample.weights.max()):
        raise SettingError(key, f"`{roles.weight}` is negative, or 0 throughout. Correct it.")
    return rows


def _sample(study: Study, table: pd.DataFrame) -> Sample:
    return sample_of(study.protocol, table, study.data.sample.problem)


def pin_extra_set(
    study: Study,
    extra: ExtraSet,
    number: int,
    predictions: Mapping[str, Prediction],
    sides: Integers,
) -> tuple[ExtraSetEntry, dict[str, str]]:
    """The set's entry in the claim, and its artifacts. `sides` are those of the study's rows."""
    store, rows = study.store, np.arange(len(extra.table))
    fingerprint = fingerprint_of(study.protocol, extra.table.cells)
    known = relate("", {}, study.fingerprint(), study.data.as_read(sides), fingerprint, rows)
    by_group = study.protocol.tests_new_groups
    developed = int(known.on(DEVELOPMENT, by_group=by_group).sum()) if known else 0
    stored = put_fingerprint(store, fingerprint, np.full(len(rows), HOLDOUT, np.int8))
    entry = ExtraSetEntry(extra.name, number, developed, stored)
    columns = prediction_columns(predictions, study.data.sample.problem.decisions)
    data, predicted = _artifact_names(number)
    return entry, {
        data: put_table(store, data, extra.table.cells),
        predicted: put_table(
            store, predicted, pd.DataFrame({"row": rows, **columns}), models=list(predictions)
        ),
    }


def _artifact_names(number: int) -> tuple[str, str]:
    return f"extra_data_{number}", f"extra_predictions_{number}"


def extra_set_scoring(study: Study, entry: ExtraSetEntry, result: Evaluation) -> Scoring:
    (table, _), (predicted, facts) = (
        get_table(study.store, result.artifacts[name]) for name in _artifact_names(entry.number)
    )
    problem = study.data.sample.problem
    models = predictions_from(predicted, facts["models"], len(problem.classes), problem.decisions)
    return study.scoring(entry.name, _sample(study, table), models, result.pair)


def overlap_note(entry: ExtraSetEntry) -> list[str]:
    if not entry.developed_rows:
        return []
    return [
        f"{counted(entry.developed_rows, 'row')} of the extra set `{entry.name}`, or their "
        "groups, were development data. Its scores flatter the fitted models."
    ]
