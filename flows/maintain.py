"""The loop: monitor, and after a fall in performance retrain, judge and promote."""

from dataclasses import replace

from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Look, StudyRecord
from heldonce.errors import HeldonceError, LockError
from heldonce.flows import evaluate, monitor
from heldonce.results.evaluation import Evaluation
from heldonce.results.maintenance import Step
from heldonce.results.result import Result, record_of
from heldonce.study.monitor.attendance import watched_study
from heldonce.study.publish.gate import enforce
from heldonce.study.publish.results import result_of
from heldonce.study.request import Request, opened
from heldonce.study.serve.maintenance import (
    outcome,
    require_maintainable,
    too_early,
    waiting,
    with_step,
)
from heldonce.study.study import Study
from heldonce.tasks import look as looking
from heldonce.tasks import maintain as steps
from heldonce.tasks.engine import begin_work, entrypoint, scheduled_time
from heldonce.tasks.monitor import report_failed_run
from heldonce.tasks.plan import check_contract, freeze_split
from heldonce.tasks.services import require_services


def method(
    protocol_path: str, *, as_of: str | int | float | None = None, gate: bool = False
) -> Result:
    """Take the loop's next step. An open incident is a completed run, unless `gate` is set."""
    flags = {"as_of": None if as_of is None else str(as_of), "now": scheduled_time()}
    with opened(protocol_path, maintains=True, **flags) as request:
        require_maintainable(request.protocol)
        require_services(request, monitoring=True)
        owner = watched_study(request)
        with ledger.exclusive(request.store, f"maintain-{owner.id}"):
            seen = monitor.attend(request)
            shown = result_of(request.store, seen)
            # A look that a kill left open comes first, even if its promotion ended the incident.
            if steps.find_unfinished(request) or not (
                step := steps.reason_not_to(request, owner, seen)
            ):
                step, look = attempt(request, owner, shown)
            else:
                look = None
            steps.record_step(request, owner, step)
            if step.action == "promoted":
                shown = result_of(request.store, monitor.attend(request))
    result = with_step(shown, step, look)
    return enforce(result) if gate else result


def attempt(request: Request, owner: StudyRecord, shown: Result) -> tuple[Step, Evaluation | None]:
    """Retrain and judge. A fault is a step too, which is told once however often it recurs."""
    begin_work()
    fresh = replace(request.flags, looks=True, fresh=True, yes=True, scheduled=True)
    try:
        with replace(request, flags=fresh).active() as looking_at:
            require_services(looking_at)
            study = looking.read_study(looking_at)
            if isinstance(look := looking.find_look(study) or take_look(study), Step):
                return look, None
            result = record_of(evaluate.finish(study, look))
    except LockError:
        raise
    except HeldonceError as error:
        step = waiting("fault", f"until this is mended: {without_secrets(str(error))[:600]}")
        steps.record_step(request, owner, step)
        error.result = error.result or with_step(shown, step, None)
        raise
    assert isinstance(result, Evaluation)
    return outcome(request, owner, result), result


def take_look(study: Study) -> Look | Step:
    """As `evaluate --fresh` does, but only once the holdout can probably decide."""
    looking.refuse_known_holdout(study)
    plan = check_contract(study)
    if not plan.awaits_rows:
        looking.refuse_used_holdout(plan)
        if plan.leak:
            return waiting("leak", f"for a person, since target_leak warns. {plan.leak}")
        chosen = looking.choose_window(freeze_split(plan))
        if study.retraining and not (chosen.power and chosen.power.suffices):
            return too_early(plan, chosen.power)
        if isinstance(look := evaluate.develop_and_claim(chosen.plan), Look):
            return look
    return too_early(plan, None)


__getattr__ = entrypoint("maintain", method, report_failed_run)
