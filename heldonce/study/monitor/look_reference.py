"""The look of the model in service as the reference: its holdout, and its finalists."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Service, StudyRecord
from heldonce.adapters.storage.stored_tables import get_rows
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.monitoring.logged import Logged
from heldonce.core.problem import Problem
from heldonce.errors import HeldonceError, SettingError, listed
from heldonce.protocols.consistency import contradictions
from heldonce.protocols.digest import hashed_spec
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate, Spec
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.final_model import as_served
from heldonce.study.look.finalists import stored_candidate, stored_finalists, stored_holdout
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import (
    Models,
    Reference,
    Watched,
    require_useful_cut,
    watch_id,
    watched_model,
)
from heldonce.study.plan.candidates import fitted_candidate
from heldonce.study.request import Request
from heldonce.study.serve.record import BASELINE, FINAL, FIRST_LOOK, result_of_look
from heldonce.study.study import Study, study_of

# The keys that say what the model is and how it was scored. Monitoring takes them from its look.
_FROZEN = (
    "positive",
    "columns",
    "split",
    "seed",
    "metric",
    "costs",
    "priors",
    "aggregate",
    "forecast",
)
_FROZEN_CANDIDATE = ("predictions", "interval", "features", "threshold")


def look_reference(request: Request, owner: StudyRecord, service: Service) -> Reference:
    store = request.store
    with ledger.reading(store) as book:
        [look] = book.all(ledger.Look, id=service.look)
    result = result_of_look(store, look.id)
    protocol, edited = _as_evaluated(request.protocol, look)
    monitor = monitor_of(protocol)
    study = study_of(replace(request, protocol=protocol), get_rows(store, result.artifacts["data"]))
    rows, sample, stored = stored_holdout(study, result)
    scores = {
        each.model: each
        for each in result.scores
        if (each.metric, each.set, each.slice) == (study.metric.name, "holdout", None)
    }
    names, notes = _watched_names(result, service, monitor.model), []
    names = names[-1:] if protocol.forecast else names  # only the logged forecasts are scored
    serving = names[-1]
    if monitor.threshold is not None and study.metric.needs == "decisions":
        if not stored[serving].offers("scores"):
            raise SettingError(
                "monitor.threshold", f"`{serving}` gives no scores to cut. Remove it."
            )
        stored[serving] = _logged(study, result, serving, sample.problem).decided(stored[serving])
        scoring = study.scoring("holdout", sample, {serving: stored[serving]}, (serving, serving))
        scores[serving] = scoring.scores()[0]
    watched = {
        name: watched_model(study, rows, replace(sample, steps=None), stored[name], scores[name])
        for name in names
    }
    if monitor.predictions and not protocol.watches_log:
        require_useful_cut(study, watched[serving], _logged(study, result, serving, sample.problem))
    if monitor.predictions and len(names) > 1:
        notes.append(
            f"The logged {listed(monitor.predictions)} is taken as the output of `{serving}`, "
            "which the look left in service. If it is not, set `monitor.model`."
        )
    if edited:
        notes.append(
            f"The protocol's {listed(edited)} changed after the look of the model in service, "
            "which is still watched as it was evaluated."
        )
    final = [FINAL] * (service.artifact == FINAL)
    return Reference(
        study,
        owner,
        service,
        watch_id(owner, protocol, look.id, monitor.window, *final),
        rows,
        watched,
        partial(_models, study, result, service, watched),
        look.id,
        result.pair,
        result.digests,
        notes=tuple(notes),
    )


def _as_evaluated(protocol: Protocol, look: ledger.Look) -> tuple[Protocol, list[str]]:
    """Return the protocol with the look's own settings put back, and name those that differed."""
    then, current = look.spec, hashed_spec(protocol)
    edited = [key for key in (*_FROZEN, "candidates") if then.get(key) != current.get(key)]
    if not edited:
        return protocol, []
    keys = {key: then[key] for key in (*_FROZEN, "task", "target") if key in then}
    keys["candidates"] = {
        name: {key: each[key] for key in _FROZEN_CANDIDATE if key in each}
        for name, each in then["candidates"].items()
    }
    stored = Spec.model_validate(keys)
    changes = {key: getattr(stored, key) for key in edited}
    if "columns" in changes:
        # These two describe the fresh rows as much as the model.
        free = {key: getattr(protocol.columns, key) for key in ("time_format", "label_delay")}
        changes["columns"] = stored.columns.model_copy(update=free)
    # They may name columns that the look's table never had.
    changes["slices"] = ()
    changes["compare"] = protocol.compare.model_copy(update={"guardrails": ()})
    restored = protocol.model_copy(update=changes)
    edited = [key for key in edited if getattr(restored, key) != getattr(protocol, key)]
    for fault in contradictions(restored):
        if fault.key[:1] == ("monitor",):
            raise SettingError(fault.key, f"{fault.problem} The look of the model had none.")
    return restored, [f"`{key}`" for key in edited]


def _watched_names(result: Evaluation, service: Service, declared: str | None) -> list[str]:
    """A challenger that did not pass a first look is watched beside the baseline that serves."""
    challenger, baseline = result.pair
    if declared is None:
        if service.artifact != BASELINE:
            return [challenger]
        undecided = service.why == FIRST_LOOK and not result.passed
        return [challenger, baseline] if undecided else [baseline]
    if declared == "champion":
        return [result.pair[service.artifact == BASELINE]]
    if declared in result.pair:
        return [declared]
    if result.fresh and declared == result.fresh.champion.model:
        return [baseline]
    raise SettingError(
        "monitor.model",
        f"`{declared}` is no finalist of the look. Choose `{challenger}` or `{baseline}`.",
    )


def _logged(study: Study, result: Evaluation, name: str, problem: Problem) -> Logged:
    """Return production's predictions as a model, cut where the protocol or the look says."""
    monitor, artifact = monitor_of(study.protocol), BASELINE if name == result.pair[1] else "model"
    candidate = study.protocol.candidates.get(name) or stored_candidate(
        study, result, name, artifact
    )
    threshold = result.thresholds.get(name, candidate.fixed_threshold)
    threshold = threshold if monitor.threshold is None else monitor.threshold
    cut = threshold if problem.binary else None
    return Logged(name, Candidate(predictions=monitor.predictions, threshold=cut), problem)


def _models(
    study: Study, result: Evaluation, service: Service, watched: dict[str, Watched]
) -> Models:
    challenger, serving = result.pair[0], list(watched)[-1]
    if study.protocol.forecast:
        return Models({serving: _logged(study, result, serving, study.data.sample.problem)})
    models = stored_finalists(study, result)
    if service.artifact == FINAL:
        models[challenger] = _model_of(study, service)
    if challenger not in watched:
        del models[challenger]
    if not monitor_of(study.protocol).predictions:
        return Models(models)
    stored = models[serving]
    logged = _logged(study, result, serving, stored.problem)
    declared = monitor_of(study.protocol).threshold is not None
    logged.knows_rule = declared or logged.repeats_decisions(watched[serving].predicted)
    if not stored.model:
        return Models(models | {serving: logged})
    return Models(models | {serving: logged}, stored, _predecessor(study, service))


def _model_of(study: Study, service: Service) -> Fixed:
    result = as_served(study, result_of_look(study.store, str(service.look)), service)
    is_baseline = service.artifact == BASELINE
    name = result.pair[is_baseline]
    candidate = stored_candidate(study, result, name, BASELINE if is_baseline else "model")
    if not candidate.model:
        return Fixed(name, candidate, study.data.sample.problem)
    return fitted_candidate(study, name, candidate, Path(candidate.model))


def _predecessor(study: Study, service: Service) -> Fixed | None:
    """Load the model that served before. Without it, the rows that it served show as skew."""
    with ledger.reading(study.store) as book:
        earlier = book.all(Service, study=service.study)[-2:-1]
    with suppress(HeldonceError):
        if earlier and earlier[0].look and (found := _model_of(study, earlier[0])).model:
            return found
    return None
