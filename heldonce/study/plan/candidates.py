"""Preparing the candidates, so that a fault in one shows before any is fitted."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from heldonce.adapters.mlflow.models import (
    fetch_model,
    load_model,
    other_versions,
    training_fingerprint,
)
from heldonce.adapters.mlflow.registry import require_registrable
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_fingerprint
from heldonce.core.arrays import Mask
from heldonce.core.fitting.candidates import any_recipe
from heldonce.core.fitting.fixed import Fixed, fixed_model
from heldonce.core.fitting.recipes import (
    Recipe,
    blamed,
    require_threshold,
)
from heldonce.core.fitting.unreached import unreached
from heldonce.core.forecaster import Forecaster
from heldonce.core.prediction import Form, Prediction
from heldonce.core.ready_made import require_graded
from heldonce.core.series import Layout
from heldonce.core.splitting.history import relate
from heldonce.core.splitting.partition import Partition
from heldonce.core.splitting.splits import DEVELOPMENT
from heldonce.errors import DataError, SettingError, counted, listed
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.protocols.protocol import origin_of
from heldonce.protocols.schema import NAIVE, Candidate
from heldonce.study.study import Study

# A fitted model that ranks the classes backwards by this many standard errors is misread.
PLAINLY_BACKWARDS = 3.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """`ready` holds the predictions, for all rows, of the candidates that need no fitting.
    `blank` marks the rows that a column of predictions leaves out."""

    recipes: dict[str, Recipe] = field(default_factory=dict)
    ready: dict[str, Prediction] = field(default_factory=dict)
    blank: dict[str, Mask] = field(default_factory=dict)
    fixed: dict[str, Fixed] = field(default_factory=dict)
    forms: dict[str, set[Form]] = field(default_factory=dict)
    pins: dict[str, ledger.Pin] = field(default_factory=dict)
    trained_on: dict[str, Mask | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def prepare_candidates(study: Study, *, record: bool) -> Candidates:
    protocol, found = study.protocol, Candidates()
    problem, metric = study.data.sample.problem, study.metric
    if metric.needs == "bounds" and protocol.compare.baseline == NAIVE:
        raise SettingError("compare.baseline", f"is required: `naive` has no {metric.name}.")
    for name, candidate in sorted(protocol.candidates.items()):
        if candidate.code is not None:
            recipe = any_recipe(name, candidate, study.features, problem, metric, protocol.seed)
            found.recipes[name], found.forms[name] = recipe, recipe.forms(problem)
            if recipe.as_given:
                found.notes.append(
                    f"`{name}` prepares or names its own columns, so it gets the table as given."
                )
            if candidate.forecaster is None:
                found.notes.extend(unreached(recipe, protocol, study.data.sample))
        else:
            require_threshold(name, candidate, problem, probabilities=False)
            fixed = Fixed(name, candidate, problem)
            found.fixed[name] = _fitted(study, name, found, record) if candidate.model else fixed
            if problem.layout and candidate.model:
                found.forms[name] = {"values"}  # what it says of a row depends on the origin
            else:
                _predict_all_rows(study, found.fixed[name], found)
        found.notes.extend(_shortcomings(study, name, found))
    return found


def _predict_all_rows(study: Study, fixed: Fixed, found: Candidates) -> None:
    name, candidate, rows, metric = (
        fixed.name,
        fixed.candidate,
        study.inputs(slice(None)),
        study.metric,
    )
    blank = np.zeros(len(rows), bool)
    if candidate.predictions:
        blank = rows.cells[list(candidate.predictions)].isna().all(axis=1).to_numpy()
    if blank.any() and not blank.all():
        # The blank rows borrow a filled one's values, which are never scored.
        found.blank[name] = blank
        rows = rows.take(np.where(blank, blank.argmin(), np.arange(len(rows))))
        whole = [n for n in candidate.predictions or () if _is_whole(rows.cells[n])]
        rows = rows.with_cells({each: rows.cells[each].astype(int) for each in whole})
    ready = found.ready[name] = fixed.prediction(rows)
    require_threshold(name, candidate, fixed.problem, probabilities=ready.offers("probabilities"))
    forms = found.forms[name] = set(filter(ready.offers, get_args(Form)))
    if candidate.threshold is not None and "scores" not in forms:
        raise SettingError((*fixed.key, "threshold"), "has no effect: the model gives only labels.")
    if candidate.predictions and name == study.protocol.compare.baseline:
        require_graded(name, ready, metric)
    if metric.needs not in forms:
        fix = "Choose another metric"
        if metric.needs == "decisions":
            fix += ", or add a `threshold`"
        elif candidate.model and forms == {"decisions"}:
            fix = (
                "It gives only labels. Log it in its own flavour, such as `mlflow.sklearn`, have "
                "its `predict` return probabilities, or choose a metric such as `f1`"
            )
        raise SettingError(
            fixed.key, f"gives no {metric.needs}, which `{metric.name}` needs. {fix}."
        )


def _is_whole(column: pd.Series) -> bool:
    return bool(column.dtype.kind == "f" and (column % 1 == 0).all())


def _shortcomings(study: Study, name: str, found: Candidates) -> Iterator[str]:
    """Say what the protocol asks for that this candidate cannot give, and what was assumed."""
    problem, forms, fixed = study.data.sample.problem, found.forms[name], found.fixed.get(name)
    if "probabilities" not in forms and study.protocol.candidates[name].threshold is None:
        for key in ("costs", "priors"):
            if getattr(problem, key) is not None:
                yield f"`{name}` gives no probabilities, so its decisions ignore `{key}`."
    elif fixed and problem.priors is not None:
        yield f"`{name}` was not fitted here, so its probabilities are not corrected to `priors`."
    for other in study.metrics[1:]:
        if other.needs not in forms:
            yield f"`{name}` gives no {other.needs}, so it has no {other.name}."
    if fixed and fixed.assumed_positive:
        yield (
            f"`{name}` does not name its classes, so its class 1 is taken as "
            f"`{problem.classes[1]}`. Say so, or otherwise, with `classes`."
        )
    ranked = study.metric.needs in ("scores", "probabilities") and "probabilities" in forms
    if fixed and ranked and np.isin(found.ready[name].get("probabilities"), (0, 1)).all():
        yield (
            f"`{name}` gives only 0 and 1. If those are labels, its {study.metric.name} is far "
            "worse than its probabilities' would be."
        )


def require_usable(study: Study, candidates: Candidates, partition: Partition) -> None:
    """Refuse what shows only once the sides are known. No holdout label is read."""
    from scipy.stats import ranksums

    scored = partition.holdout if study.protocol.has_holdout else partition.development
    for name, blank in candidates.blank.items():
        if (lacking := np.sort(study.data.rows[scored[blank[scored]]])).size:
            raise DataError(
                f"`{name}` is missing in {counted(len(lacking), 'row')} to be scored (from 0: "
                f"{listed(lacking)}). Fill or remove those rows."
            )
    y = study.data.sample.y[partition.development]
    for name, fixed in candidates.fixed.items():
        if fixed.may_be_inverted and y.any() and not y.all():
            ready = candidates.ready[name].take(partition.development)
            said = ready.get("scores")[:, 1] if ready.offers("scores") else ready.get("decisions")
            if ranksums(said[y == 1], said[y == 0]).statistic < -PLAINLY_BACKWARDS:
                raise SettingError(
                    fixed.key,
                    f"the model's classes are only numbers, and as the target's they would rank "
                    f"the development rows backwards for `{fixed.problem.classes[1]}`. "
                    "Add `classes`, with the target's labels in the model's order.",
                )


def _fitted(study: Study, name: str, found: Candidates, record: bool) -> Fixed:
    candidate, store = study.protocol.candidates[name], study.store
    uri = str(candidate.model)
    wanted = {"protocol": study.digests["protocol"], "uri": uri}
    with ledger.reading(store) as book:
        pins = book.all(ledger.Pin, **wanted)
    with tempfile.TemporaryDirectory() as scratch:
        if not pins:
            folder = origin_of(study.protocol).folder
            path, version = fetch_model(
                store, uri, folder, Path(scratch), ("candidates", name, "model")
            )
            if record:
                kept = store.put("model", lambda target: shutil.copytree(path, target))
                with ledger.writing(store) as book:
                    pin = ledger.Pin(version=version, model=kept, **wanted)
                    pins = book.all(ledger.Pin, **wanted) or [book.add(pin)]
        if pins:
            found.pins[name], path = pins[0], store.verified(pins[0].model)
            if not Path(uri).is_relative_to(store.root):
                found.notes.append(f"`{name}` is pinned to {pins[0].version}, as first found.")
        if study.protocol.compare.promote and name in possible_challengers(study.protocol):
            require_registrable(store, name, path)
        found.trained_on[name] = _training_rows(study, training_fingerprint(path))
        return fitted_candidate(study, name, candidate, path)


def fitted_candidate(study: Study, name: str, candidate: Candidate, path: Path) -> Fixed:
    advice = other_versions(path)
    with blamed(name, "loading the model", advice):
        model = load_model(path)
    problem, table = study.data.sample.problem, study.table.without(study.protocol.outcomes)
    if problem.layout:
        _require_forecaster(name, model, problem.layout)
        return Fixed(name, candidate, problem, model, advice=advice)
    fixed = fixed_model(name, candidate, problem, model, table, study.data.features)
    return replace(fixed, advice=advice)


def _require_forecaster(name: str, model: object, ours: Layout) -> None:
    if not isinstance(model, Forecaster):
        raise SettingError(
            ("candidates", name, "model"),
            "is no forecaster that heldonce has fitted. Call it from a `forecaster` of your own.",
        )
    theirs = model.layout
    ahead = set(theirs.known) & set(model.features) <= set(ours.known)
    if (theirs.keys, theirs.target, theirs.grid.step) != (
        ours.keys,
        ours.target,
        ours.grid.step,
    ) or not ahead:
        raise SettingError(
            ("candidates", name, "model"),
            "was fitted for other columns, other known columns or another step. Restore them.",
        )


def _training_rows(study: Study, reference: str | None) -> Mask | None:
    if reference is None or study.store.fault(reference):
        return None
    rows, sides = get_fingerprint(study.store, reference)
    earlier = relate("", {}, rows, sides, study.fingerprint(), study.data.rows)
    if earlier is None:
        return study.data.rows < 0
    return earlier.on(DEVELOPMENT, by_group=study.protocol.tests_new_groups)
