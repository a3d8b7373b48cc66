"""What monitoring compares with: the last look's models, and their holdout."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_json
from heldonce.adapters.stored_tables import get_rows
from heldonce.core.arrays import Integers
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.hashing import cell_hashes
from heldonce.core.monitoring.window_summary import Summary, summarise
from heldonce.core.prediction import Prediction
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.errors import SettingError
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.tasks.arrivals import monitor_of
from heldonce.tasks.candidates import fitted_candidate
from heldonce.tasks.final_model import in_service
from heldonce.tasks.finalists import stored_candidate, stored_finalists, stored_predictions
from heldonce.tasks.ownership import own_looks
from heldonce.tasks.request import Request
from heldonce.tasks.step import step
from heldonce.tasks.study import Study, study_of


@dataclass(frozen=True, eq=False)
class Reference:
    """`watch` names the series: one look, cut into windows of one length."""

    study: Study
    look: dict[str, Any]
    watch: str
    models: dict[str, Fixed]
    holdout: Table
    predicted: Prediction
    summary: Summary

    @property
    def challenger(self) -> str:
        return str(self.look["challenger"])


def group_keys(study: Study, frame: pd.DataFrame) -> Integers | None:
    column = study.protocol.columns.group
    return cell_hashes(as_text(frame[column])) if column else None


def last_look(request: Request) -> ledger.Look:
    looks = [look for look in own_looks(request.store, request.protocol) if look.result]
    digest = digest_of(hashed_spec(request.protocol))
    if found := [look for look in looks if look.protocol == digest]:
        return found[-1]
    if looks:
        raise SettingError(
            (),
            "this protocol was edited since its look, other than under `monitor`. Restore it, or "
            "evaluate it on new rows with `--fresh`.",
        )
    raise SettingError((), "this protocol has no finished look. Run `heldonce evaluate` first.")


@step
def load_reference(request: Request) -> Reference:
    monitor, store, look = monitor_of(request.protocol), request.store, last_look(request)
    parts = get_json(store, str(look.result))
    study = study_of(request, get_rows(store, parts["artifacts"]["data"]))
    data = study.data
    rows, stored = stored_predictions(study, parts)
    holdout, models = study.table.take(data.rows[rows]), stored_finalists(study, parts)
    watched = [look.id, monitor.window]
    if (served := in_service(study, parts)) is not parts:
        name = parts["challenger"]
        final = stored_candidate(study, served, name, "model")
        models[name] = fitted_candidate(study, name, final, Path(str(final.model)))
        watched.append("final_model")
    predicted = stored[parts["challenger"]]
    summary = summarise(
        data.sample.take(rows), predicted, study.metric, group_keys(study, holdout.cells)
    )
    if summary is None:
        raise SettingError(
            "metric", "has no value or no error on the holdout, so it cannot be monitored."
        )
    watch = digest_of(watched)[:12]
    return Reference(study, parts, watch, models, holdout, predicted, summary)


def recorded_windows(reference: Reference) -> dict[int, ledger.WindowRecord]:
    """The latest record of each step."""
    with ledger.reading(reference.study.store) as book:
        return {each.step: each for each in book.all(ledger.WindowRecord, watch=reference.watch)}
