"""What monitoring compares with: the last look's models, and their holdout."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_record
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
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.final_model import in_service
from heldonce.study.look.finalists import stored_candidate, stored_finalists, stored_predictions
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.ownership import own_looks
from heldonce.study.plan.candidates import fitted_candidate
from heldonce.study.request import Request
from heldonce.study.study import Study, study_of


@dataclass(frozen=True, eq=False)
class Reference:
    """`watch` names the series: one look, cut into windows of one length."""

    study: Study
    look: Evaluation
    watch: str
    holdout: Table
    predicted: Prediction
    summary: Summary

    @property
    def challenger(self) -> str:
        return self.look.pair[0]

    @cached_property
    def models(self) -> dict[str, Fixed]:
        """Loaded on first use, since a run with nothing due needs none."""
        study, name = self.study, self.challenger
        models = stored_finalists(study, self.look)
        if (served := in_service(study, self.look)) is not self.look:
            final = stored_candidate(study, served, name, "model")
            models[name] = fitted_candidate(study, name, final, Path(str(final.model)))
        return models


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


def load_reference(request: Request) -> Reference:
    return request.once("reference", lambda: _reference(request))


def _reference(request: Request) -> Reference:
    monitor, store, look = monitor_of(request.protocol), request.store, last_look(request)
    result = get_record(store, Evaluation, str(look.result))
    study = study_of(request, get_rows(store, result.artifacts["data"]))
    data, (rows, stored) = study.data, stored_predictions(study, result)
    holdout, predicted = study.table.take(data.rows[rows]), stored[result.pair[0]]
    watched = [
        look.id,
        monitor.window,
        *["final_model"] * (in_service(study, result) is not result),
    ]
    summary = summarise(
        data.sample.take(rows), predicted, study.metric, group_keys(study, holdout.cells)
    )
    if summary is None:
        raise SettingError(
            "metric", "has no value or no error on the holdout, so it cannot be monitored."
        )
    watch = digest_of(watched)[:12]
    return Reference(study, result, watch, holdout, predicted, summary)


def recorded_windows(reference: Reference) -> dict[int, ledger.WindowRecord]:
    """The latest record of each step."""
    with ledger.reading(reference.study.store) as book:
        return {each.step: each for each in book.all(ledger.WindowRecord, watch=reference.watch)}


def recorded_window(reference: Reference, step: int) -> ledger.WindowRecord:
    with ledger.reading(reference.study.store) as book:
        return book.all(ledger.WindowRecord, watch=reference.watch, step=step)[-1]
