"""The last look as the reference: its holdout, and its finalists."""

from functools import partial
from pathlib import Path

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_record
from heldonce.adapters.stored_tables import get_rows
from heldonce.core.monitoring.logged import Logged
from heldonce.core.prediction import Prediction
from heldonce.errors import SettingError, listed
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.schema import NAIVE, Candidate
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.final_model import in_service
from heldonce.study.look.finalists import stored_candidate, stored_finalists, stored_holdout
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Models, Reference, watched_model
from heldonce.study.ownership import own_looks
from heldonce.study.plan.candidates import fitted_candidate
from heldonce.study.request import Request
from heldonce.study.study import Study, study_of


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


def look_reference(request: Request) -> Reference:
    monitor, store, look = monitor_of(request.protocol), request.store, last_look(request)
    result = get_record(store, Evaluation, str(look.result))
    study = study_of(request, get_rows(store, result.artifacts["data"]))
    rows, sample, stored = stored_holdout(study, result)
    scores = {
        each.model: each
        for each in result.scores
        if (each.metric, each.set, each.slice) == (study.metric.name, "holdout", None)
    }
    names = _watched_names(result, monitor.model)
    watched = {
        name: watched_model(study, rows, sample, stored[name], scores[name]) for name in names
    }
    final = ["final_model"] * (in_service(study, result) is not result)
    watch = digest_of([look.id, monitor.window, *final])[:12]
    load, notes = partial(_models, study, result, names, stored[names[-1]]), []
    if monitor.predictions and len(names) > 1:
        notes.append(
            f"The logged {listed(monitor.predictions)} is taken as the output of `{names[-1]}`, "
            "which the look left in service. If it is not, set `monitor.model`."
        )
    return Reference(
        study, watch, rows, watched, load, look.id, result.pair, result.digests, notes=tuple(notes)
    )


def _watched_names(result: Evaluation, declared: str | None) -> list[str]:
    """A challenger that did not pass leaves the baseline in service."""
    challenger, baseline = result.pair
    if declared is None:
        beaten = result.verdict == "pass" and not result.reused
        return [challenger] if beaten or baseline == NAIVE else [challenger, baseline]
    if declared in result.pair:
        return [declared]
    if result.fresh and declared == result.fresh.champion.model:
        return [baseline]
    raise SettingError(
        "monitor.model",
        f"`{declared}` is no finalist of the look. Choose `{challenger}` or `{baseline}`.",
    )


def _models(study: Study, result: Evaluation, watched: list[str], before: Prediction) -> Models:
    challenger, serving = result.pair[0], watched[-1]
    models = stored_finalists(study, result)
    if (served := in_service(study, result)) is not result:
        final = stored_candidate(study, served, challenger, "model")
        models[challenger] = fitted_candidate(study, challenger, final, Path(str(final.model)))
    if challenger not in watched:
        del models[challenger]
    if not (columns := monitor_of(study.protocol).predictions):
        return Models(models)
    stored = models[serving]
    declared = study.protocol.candidates.get(serving, stored.candidate).fixed_threshold
    threshold = result.thresholds.get(serving, declared)
    threshold = threshold if stored.problem.binary else None
    logged = Logged(serving, Candidate(predictions=columns, threshold=threshold), stored.problem)
    logged.knows_rule = logged.repeats_decisions(before)
    return Models(models | {serving: logged}, stored if stored.model else None)
